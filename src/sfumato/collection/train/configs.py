"""The options for training a classifier or a space.

The `repr` of each config is hashed into stored fingerprints and checkpoint names, so the names, order and defaults of
its fields must not change. The TypedDicts declare the same fields as keyword arguments, and document them.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

from sfumato.errors import SfumatoError
from sfumato.hints import Hint
from sfumato.pictures.transforms import TRANSFORMS
from sfumato.similarity.spaces import PAPER_MODELS
from sfumato.training.config import TrainingConfig

SPLIT_STRATEGIES = ("stratified", "artist")
AUGMENTATION_LEVELS = range(1, 5)
MIN_LIMIT = 4
VAE_INPUT_SIZES = (32, 64, 128, 256)
VAE_BATCH_SIZE = 36
TRIPLET_BATCH_SIZE = 12


@dataclass(frozen=True)
class ClassifierConfig:
    """The validated options of a classifier for the column `label`. See `ClassifierOptions` for the other fields."""

    label: str
    encoder: str | Path | None = None
    view: str | None = None
    head: str = "kernel"
    class_weights: bool = False
    steady: bool = False

    split: str = "stratified"
    split_column: str | None = None
    split_of: str | Path | None = None
    limit: int | None = None
    refit: bool = False
    seed: int = 0

    fine_tune: int | str | None = None
    augment: int = 2
    epochs: int = 10
    batch_size: int = 16
    learning_rate: float = 1e-4
    patience: int = 3
    devices: int | None = None

    def __post_init__(self) -> None:
        self._validate_split()
        if self.view not in (None, *TRANSFORMS):
            raise SfumatoError(f"view must be one of {', '.join(TRANSFORMS)}, got {self.view!r}.")
        if self.head not in ("kernel", "linear"):
            raise SfumatoError(f"head must be kernel or linear, got {self.head!r}.")
        self._validate_fine_tuning()
        if self.steady and (self.head != "kernel" or self.fine_tune or self.view not in (None, "resize")):
            raise SfumatoError(
                "steady needs a kernel head on whole pictures without fine-tuning, got "
                f"head={self.head!r}, view={self.view!r} and fine_tune={self.fine_tune!r}."
            )
        if self.limit is not None and self.limit < MIN_LIMIT:
            raise SfumatoError(f"limit must be at least {MIN_LIMIT} pictures, got {self.limit}.")
        _validate_seed(self.seed)
        self.to_training_config()  # Validates the remaining fields.

    def _validate_split(self) -> None:
        """Check that `split` is valid, and that at most one option defines the split."""
        if self.split not in SPLIT_STRATEGIES:
            raise SfumatoError(f"split must be {' or '.join(SPLIT_STRATEGIES)}, got {self.split!r}.")
        if sum([self.split != "stratified", bool(self.split_column), bool(self.split_of)]) > 1:
            raise SfumatoError(
                f"Several splits were given: split={self.split!r}, split_column={self.split_column!r} and "
                f"split_of={self.split_of!r}.",
                "Choose one split: stratified, artist, a split column, or another model's.",
            )

    def _validate_fine_tuning(self) -> None:
        """Check `fine_tune` and `augment`, and that fine-tuning is not combined with `refit`."""
        blocks = str(self.fine_tune)
        is_block_count = blocks.isdecimal() and int(blocks) > 0
        if blocks not in ("None", "all") and not is_block_count:
            raise SfumatoError(f"fine_tune must be 'all' or a positive number of last blocks, got {self.fine_tune!r}.")
        if self.augment not in AUGMENTATION_LEVELS:
            raise SfumatoError(f"augment must be a level from 1 to {AUGMENTATION_LEVELS[-1]}, got {self.augment!r}.")
        if self.refit and self.fine_tune:
            raise SfumatoError(
                "A fine-tuned network cannot be refitted.",
                Hint(cli="Omit --refit or --fine-tune.", python="Omit `refit` or `fine_tune`."),
            )

    def to_training_config(self) -> TrainingConfig:
        """Return the options of the training loop."""
        return TrainingConfig(self.epochs, self.batch_size, self.learning_rate, self.patience, self.seed, self.devices)


@dataclass(frozen=True)
class SpaceConfig:
    """The validated options of a space. See `SpaceOptions` for the fields."""

    model: str = "style"
    label: str | None = None
    answers: bool = True
    annotator: str | None = None
    start: str | Path | None = None
    split: str = "paper"
    side: int = 64
    epochs: int = 20
    batch_size: int | None = None
    learning_rate: float = 1e-3
    patience: int = 3
    devices: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if self.model not in ("style", *PAPER_MODELS):
            raise SfumatoError(
                f"model must be one of style, {', '.join(PAPER_MODELS)}, got {self.model!r}.",
                "vgg16 needs no training.",
            )
        if self.split not in ("paper", "disjoint"):
            raise SfumatoError(f"split must be paper or disjoint, got {self.split!r}.")
        if self.side not in VAE_INPUT_SIZES:
            raise SfumatoError(f"side must be one of {', '.join(map(str, VAE_INPUT_SIZES))}, got {self.side!r}.")
        if self.model != "style" and self.label:
            raise SfumatoError(f"Only the model style learns from a label, got model={self.model!r}.")
        if self.model != "style" and not self.answers:
            raise SfumatoError(f"Only the model style can ignore the answers, got model={self.model!r}.")
        if self.model == "vgg16-triplet" and self.start:
            raise SfumatoError(f"vgg16-triplet always starts from VGG-16, got start={self.start!r}.")
        _validate_seed(self.seed)

    def to_training_config(self) -> TrainingConfig:
        """Return the options of the training loop, with the model's default batch size if none is set."""
        default_batch_size = VAE_BATCH_SIZE if self.model == "vae" else TRIPLET_BATCH_SIZE
        batch_size = self.batch_size or default_batch_size
        return TrainingConfig(self.epochs, batch_size, self.learning_rate, self.patience, self.seed, self.devices)


def _validate_seed(seed: int) -> None:
    """Raise `SfumatoError` if `seed` is negative."""
    if seed < 0:
        raise SfumatoError(f"seed must be at least 0, got {seed}.")


class TrainingOptions(TypedDict, total=False):
    """The keyword arguments that classifiers and spaces share.

    All but `seed` apply only when a network is trained: to a classifier with `fine_tune`, and to a space other than
    `"style"`.

    Attributes:
        epochs: The maximum number of passes over the training data. Defaults to 10 for a classifier and 20 for a space.
        batch_size: The number of examples in each step. Defaults to 16 for a classifier, 36 for `"vae"`, and 12 for
            `"vae-triplet"` and `"vgg16-triplet"`.
        learning_rate: The peak learning rate, between 0 and 1. Defaults to 1e-4 for a classifier and 1e-3 for a space.
        patience: Training stops after this many epochs without a better validation score. Defaults to 3.
        devices: The number of processes that share each batch. Defaults to None, which is one for each GPU.
        seed: The non-negative random seed of the split and of training. Defaults to 0.
    """

    epochs: int
    batch_size: int
    learning_rate: float
    patience: int
    devices: int | None
    seed: int


class ClassifierOptions(TrainingOptions, total=False):
    """The keyword arguments for training a classifier.

    At most one of `split="artist"`, `split_column` and `split_of` may be given.

    Attributes:
        encoder: The name of a built-in, registered or timm encoder, or the name or directory of a model with a trained
            network. Defaults to None, which is the collection's encoder.
        view: The transform that is applied to each picture before encoding: `"resize"`, `"centre"`, `"random"`,
            `"mirror"` or `"rescan"`. Defaults to None, which keeps the encoder's transform, normally `"resize"`.
        head: `"kernel"` for kernel ridge regression, or `"linear"` for softmax regression. A fine-tuned network always
            has a linear head. Defaults to `"kernel"`.
        class_weights: Whether to weight the examples so that every label counts equally. Defaults to False.
        steady: Whether to apply consistency regularisation, which encodes a simulated rescan of each picture and fits
            both to one prediction. It needs a kernel head, the `"resize"` view and no fine-tuning. Defaults to False.
        split: How to split the pictures 80/10/10 into training, validation and test sets. `"stratified"` balances the
            labels, and `"artist"` also keeps each artist in one set. Defaults to `"stratified"`.
        split_column: A column that assigns each picture to train, validation or test. Defaults to None.
        split_of: The name or directory of a model whose saved split is reused. Defaults to None.
        limit: The maximum number of pictures to train and validate on, at least 4. Defaults to None, which is no limit.
        refit: Whether to fit the model again after scoring it, with the test pictures included. It cannot be combined
            with `fine_tune`. Defaults to False.
        fine_tune: `"all"` to fine-tune the whole network, or the number of last blocks to fine-tune. It needs the
            `train` extra. Defaults to None, which keeps the encoder frozen.
        augment: The ensemble paper's augmentation level for fine-tuning. Level 1 is none, 2 adds flips and shear,
            3 adds rotation, shift and zoom, and 4 adds brightness and colour changes. Defaults to 2.
    """

    encoder: str | Path | None
    view: str | None
    head: str
    class_weights: bool
    steady: bool
    split: str
    split_column: str | None
    split_of: str | Path | None
    limit: int | None
    refit: bool
    fine_tune: int | str | None
    augment: int


class SpaceOptions(TrainingOptions, total=False):
    """The keyword arguments for training a space.

    Attributes:
        model: `"style"` to adapt a style space, or one of the portrait paper's models, which need the `train` extra:
            `"vae"`, `"vae-triplet"` or `"vgg16-triplet"`. Defaults to `"style"`.
        label: For `"style"`, a column whose labels the space learns from. Defaults to None.
        answers: For `"style"`, whether the space learns from the triplet answers. Defaults to True.
        annotator: Use only this annotator's answers. Defaults to None, which uses all answers.
        start: The name or directory of the space to start from, or `"untrained"` for a style space without its learned
            metric. `"vgg16-triplet"` takes none. Defaults to None, which is the shipped space for `"style"` and random
            weights for a VAE.
        split: How the paper's triplet models split the answers. `"paper"` is 70/30 by triplet, and `"disjoint"` shares
            no picture between the training and test sets. Defaults to `"paper"`.
        side: The input size of a new VAE in pixels: 32, 64, 128 or 256. Defaults to 64.
    """

    model: str
    label: str | None
    answers: bool
    annotator: str | None
    start: str | Path | None
    split: str
    side: int
