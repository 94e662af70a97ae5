"""Training of a space on the collection: adaptation of a style space, or one of the portrait paper's models."""

import hashlib
import shutil
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from sfumato.arrays import Integers, truncate_hashes
from sfumato.collection.features.feature_store import FeatureStore
from sfumato.collection.features.vectors import load_initial_style_space
from sfumato.collection.model.answers import read_triplets
from sfumato.collection.model.labels import encode_labels
from sfumato.collection.model.models import resolve_model_output_directory
from sfumato.collection.model.notebooks import ModelCard
from sfumato.collection.model.snapshot import Snapshot
from sfumato.collection.train.configs import SpaceConfig
from sfumato.encoders.encoder import Encoder
from sfumato.encoders.train_extra import require_train_extra
from sfumato.encoders.trained import VAE_BASE_NAME, write_network
from sfumato.errors import SfumatoError
from sfumato.evaluation.splits import Mask, make_folds
from sfumato.evaluation.triplets import (
    assign_triplet_folds,
    compute_triplet_margins,
    split_triplets,
    summarize_proportion,
)
from sfumato.hints import Hint
from sfumato.progress import report_status
from sfumato.similarity.adaptation import TrainingData, adapt_space
from sfumato.similarity.spaces import (
    LEAVE_ANSWER_OUT,
    NOT_EVALUATED,
    PAPER_MODELS,
    TRAINED_ON,
    TRAINING_PICTURES,
    Space,
    compute_answer_keys,
)
from sfumato.store.model_directories import ModelMetadata, read_model_card, sanitize_model_name

MIN_ANSWERS = 10
MIN_TRAINING_ANSWERS = 4
MIN_PICTURES = 10
# One of this many folds is held out for early stopping. A plain VAE uses twice as many.
VALIDATION_FOLD_COUNT = 12
DEFAULT_SPACE_NAME = "my-style"

_ADD_ANSWERS_HINT = Hint(
    cli="Import some with `sfumato triplets import FILE`, answer some in the app, or give --label.",
    python="Import some with `Collection.import_triplets()`, answer some in the app, or pass `label`.",
    app="Answer some under Label, or import some under Collection.",
)
_CHANGE_SPLIT_HINT = Hint(
    cli="Add answers, or use --split paper.", python='Add answers, or pass split="paper".', app="Add answers."
)


def train_space(feature_store: FeatureStore, name: str | None, config: SpaceConfig) -> ModelCard:
    """Train a space, save it as `name`, and return its card.

    If adaptation does not improve on the starting space, an existing adapted space `name` is left unchanged, and the
    card's `kept_earlier` is True.
    """
    snapshot = feature_store.snapshot
    if not name:
        name = config.model if config.model in PAPER_MODELS else DEFAULT_SPACE_NAME
    model_directory = resolve_model_output_directory(snapshot.collection_directory, name, "space")
    triplets = read_triplets(snapshot, config.annotator)
    usable_triplets = triplets if config.answers else triplets[:0]
    if config.model != "vae" and not config.label and len(usable_triplets) < MIN_ANSWERS:
        source = config.annotator or "the collection"
        raise SfumatoError(
            f"This needs at least {MIN_ANSWERS} answers that choose a work, and {source} has {len(triplets)}.",
            _ADD_ANSWERS_HINT,
        )
    checkpoint_directory = _get_checkpoint_directory(snapshot, triplets, config)
    if config.model == "style":
        space = _adapt_style_space(feature_store, usable_triplets, config)
    else:
        space = _train_paper_model(feature_store, triplets, config, checkpoint_directory)
    serializable_config = replace(config, start=str(config.start)) if config.start else config
    space.card["recipe"] = asdict(serializable_config)

    report_status("Saving")
    keeps_existing = (
        space.card.get("adapted") is False
        and model_directory.is_dir()
        and read_model_card(model_directory).get("adapted", True)
    )
    if not keeps_existing:
        space.save(model_directory)
    shutil.rmtree(checkpoint_directory, ignore_errors=True)
    return ModelCard(name=name, kept_earlier=keeps_existing, **space.card)


def get_default_space_name(annotator: str | None) -> str:
    """Return the name for a space that is adapted to `annotator`, or to all answers if that is None."""
    if annotator is None:
        return DEFAULT_SPACE_NAME
    return sanitize_model_name(f"Eye of {annotator.strip() or 'unnamed'}")


def _get_checkpoint_directory(snapshot: Snapshot, triplets: Integers, config: SpaceConfig) -> Path:
    """Return a directory named by a digest of the options and the data, so that an identical run can resume."""
    answers = [] if config.model == "vae" else triplets.tolist()
    description = repr((replace(config, devices=None), snapshot.images.crop_keys, answers))
    # The names of stored checkpoint directories spell `SpaceConfig` as "SpaceRecipe".
    description = description.replace("SpaceConfig(", "SpaceRecipe(", 1)
    return snapshot.collection_directory / "checkpoints" / hashlib.sha256(description.encode()).hexdigest()[:16]


def _adapt_style_space(feature_store: FeatureStore, triplets: Integers, config: SpaceConfig) -> Space:
    """Adapt the space `config.start` to `triplets`, and to the column `config.label` if there is one."""
    snapshot = feature_store.snapshot
    images = snapshot.images
    initial_space = load_initial_style_space(config.start, snapshot.collection_directory)
    labels = np.full(len(snapshot), -1)
    if config.label:
        _, labels, _ = encode_labels(images.get_labels(config.label), images.resolve_column(config.label))
    fine_vectors, metric_inputs = initial_space.compute_components_chunked(
        feature_store.get_or_compute_features([initial_space.encoder])[initial_space.encoder]
    )
    short_hashes = truncate_hashes(images.original_hashes)
    training_data = TrainingData(triplets, short_hashes, labels, images.group_ids)
    space = adapt_space(initial_space, fine_vectors, metric_inputs, training_data, config.seed)

    # For the answers that the initial space was trained on, report the cross-validated agreement that it stores.
    if LEAVE_ANSWER_OUT in initial_space.arrays:
        answer_indices = initial_space.find_answer_indices(short_hashes[triplets])
        agreement = initial_space.arrays[LEAVE_ANSWER_OUT][answer_indices[answer_indices >= 0]]
        agreement = agreement[agreement < NOT_EVALUATED]
        if len(agreement):
            space.card["known_agreement"] = summarize_proportion(agreement > 0)
    return space


def _train_paper_model(
    feature_store: FeatureStore, triplets: Integers, config: SpaceConfig, checkpoint_directory: Path
) -> Space:
    """Train "vae", "vae-triplet" or "vgg16-triplet", and record its agreement with the test answers in its card."""
    require_train_extra(f"Training {config.model}")
    import torch

    from sfumato.training.loop import train_task
    from sfumato.training.triplet_head import OUTPUT_DIMENSION, TripletHead

    snapshot = feature_store.snapshot
    torch.manual_seed(config.seed)
    card: ModelMetadata = {"model": config.model, "width": OUTPUT_DIMENSION}
    examples: Integers
    if config.model == "vae":
        if len(snapshot) < MIN_PICTURES:
            raise SfumatoError(
                f"A VAE needs at least {MIN_PICTURES} pictures, got {len(snapshot)}.",
                "It paints well only from thousands.",
            )
        train_triplets = triplets[:0]
        test_triplets = triplets[:0]
        examples = np.arange(len(snapshot))[:, None]
        constant_labels = np.zeros_like(examples[:, 0])
        folds = make_folds(constant_labels, snapshot.images.group_ids, 2 * VALIDATION_FOLD_COUNT, config.seed)
    else:
        train_mask, test_mask = split_triplets(triplets, config.split, config.seed)
        train_triplets = triplets[train_mask]
        test_triplets = triplets[test_mask]
        if len(train_triplets) < MIN_TRAINING_ANSWERS:
            raise SfumatoError(f"The split {config.split!r} leaves too few answers to learn from.", _CHANGE_SPLIT_HINT)
        examples = train_triplets
        folds = assign_triplet_folds(train_triplets, VALIDATION_FOLD_COUNT, config.seed)
    validation_mask = folds == 0

    if config.model == "vgg16-triplet":
        encoder = Space.from_name("vgg16", None).encoder
        rows, indices = np.unique(examples, return_inverse=True)
        head = TripletHead(
            feature_store.get_or_compute_features([encoder], rows)[encoder], indices.reshape(-1, 3), validation_mask
        )
        card["history"] = train_task(head, config.to_training_config(), checkpoint_directory)
        arrays = head.export_arrays()
    else:
        encoder, arrays, history = _train_vae(feature_store, examples, validation_mask, config, checkpoint_directory)
        card["history"] = history

    short_hashes = truncate_hashes(snapshot.images.original_hashes)
    train_hashes = short_hashes[train_triplets]
    no_hashes = np.empty(0, np.uint64)
    arrays[TRAINED_ON] = np.union1d(compute_answer_keys(train_hashes), arrays.get(TRAINED_ON, no_hashes))
    arrays[TRAINING_PICTURES] = np.union1d(train_hashes, arrays.get(TRAINING_PICTURES, no_hashes))
    space = Space(card | {"encoder": str(encoder)}, arrays, encoder)

    # The space that training started from may have been trained on some of the test answers.
    test_triplets = test_triplets[~space.seen_in_training(short_hashes[test_triplets])]
    if len(test_triplets):
        rows, indices = np.unique(test_triplets, return_inverse=True)
        vectors = space.embed(feature_store.get_or_compute_features([encoder], rows))
        is_correct = compute_triplet_margins(vectors, indices.reshape(-1, 3)) > 0
        space.card["agreement"] = {"answers": {"after": summarize_proportion(is_correct)}}
    return space


def _train_vae(
    feature_store: FeatureStore,
    examples: Integers,
    validation_mask: Mask,
    config: SpaceConfig,
    checkpoint_directory: Path,
) -> tuple[Encoder, dict[str, np.ndarray], list[dict[str, float]]]:
    """Train a VAE on thumbnails. `examples` holds snapshot rows, with shape `(n, 1)` or, for triplets, `(n, 3)`.

    Returns:
        The VAE as an encoder, the arrays of the space that it started from, and the metrics of each epoch.
    """
    from sfumato.encoders.networks.vae import Vae
    from sfumato.training.loop import train_task
    from sfumato.training.vae_task import VaeTask

    snapshot = feature_store.snapshot
    initial_space = Space.from_name(config.start, snapshot.collection_directory) if config.start else None
    vae = initial_space.encoder.build_network(True) if initial_space else Vae(config.side)
    if not isinstance(vae, Vae):
        raise SfumatoError(f"{config.start} is not a VAE.", "Start from one that is, or from nothing.")
    input_size = initial_space.encoder.input_size if initial_space else config.side
    task = VaeTask(vae, input_size, snapshot.read_thumbnails(range(len(snapshot))), examples, validation_mask)
    history = train_task(task, config.to_training_config(), checkpoint_directory)

    base_encoder = Encoder(VAE_BASE_NAME, input_size, lambda _: vae)
    # The VAE has seen no labels, so it records no training pictures, and a classifier on it may be scored on any.
    encoder = write_network(checkpoint_directory, vae, base_encoder, np.empty(0, np.uint64))
    # Encode the collection now, so that the first page that uses the space does not have to wait.
    feature_store.get_or_compute_features([encoder])
    initial_arrays = dict(initial_space.arrays) if initial_space else {}
    return encoder, initial_arrays, history
