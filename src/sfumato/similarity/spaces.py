"""Embedding spaces, which map encoder features to vectors that are compared by Euclidean distance."""

import functools
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sfumato.arrays import Floats, Integers, find_indices, iter_chunks, l2_normalize
from sfumato.encoders.encoder import Encoder, FeaturesByEncoder
from sfumato.encoders.registry import DEFAULT_ENCODER, get_encoder, is_registered_name
from sfumato.errors import SfumatoError
from sfumato.hints import Hint
from sfumato.store.model_directories import (
    ModelArrays,
    ModelMetadata,
    find_model_directory,
    list_model_directories,
    load_model,
    read_stat_signature,
    save_model,
)

MODEL_KIND = "space"
# The encoder's pooled output, which reflects a picture's subject more than its style.
SUBJECT_SPACE = "subject"
# The cards of the spaces that need no training.
BUILT_IN_SPACES: dict[str, ModelMetadata] = {
    SUBJECT_SPACE: {"model": SUBJECT_SPACE, "encoder": DEFAULT_ENCODER.name},
    "vgg16": {"model": "vgg16", "encoder": "vgg16-fc7"},
}
# The trainable models of the portrait paper.
PAPER_MODELS = ("vae", "vae-triplet", "vgg16-triplet")

# The array of the answers that trained a space, as keys from `compute_answer_keys`.
TRAINED_ON = "trained_on"
# The array of the short hashes of the pictures in those answers.
TRAINING_PICTURES = "pictures"
# Arrays with an item for each training answer: 1 if a fit without that answer, or without any of its pictures, agreed
# with it, 0 if it disagreed, and `NOT_EVALUATED` if there was no such fit.
LEAVE_ANSWER_OUT = "without_answer"
LEAVE_PICTURES_OUT = "without_pictures"
NOT_EVALUATED = 2


@dataclass(frozen=True, eq=False)
class Space:
    """A mapping from one encoder's features to vectors.

    Attributes:
        card: The model card, whose "model" is a key of `SPACE_TYPES`.
        arrays: The parameters and the training record.
        encoder: The encoder whose features are the input.
    """

    card: ModelMetadata
    arrays: ModelArrays
    encoder: Encoder

    @classmethod
    def from_name(cls, name: str | Path, collection_directory: Path | None) -> Space:
        """Resolve `name` as a built-in space, then as a saved model, then as the raw features of a registered encoder.

        A `Path` is always a saved model.

        Raises:
            SfumatoError: If there is no such space.
        """
        if isinstance(name, str):
            if name in BUILT_IN_SPACES:
                card = BUILT_IN_SPACES[name]
                return cls(card, {}, get_encoder(card["encoder"]))
            is_saved = name in list_model_directories(collection_directory) or (Path(name) / "model.json").exists()
            if not is_saved and name in PAPER_MODELS:
                raise SfumatoError(
                    f"{name} is not trained yet.",
                    Hint(
                        cli=f"Run `sfumato train space --model {name}`.",
                        python=f'Call `Collection.train_space(model="{name}")`.',
                    ),
                )
            if not is_saved and is_registered_name(name):
                return cls({"model": "features", "encoder": name}, {}, get_encoder(name))
        directory = find_model_directory(name, collection_directory)
        return _load_cached_space(directory.resolve(), read_stat_signature(directory))

    @property
    def space_type(self) -> SpaceType:
        """The behaviour of this space's type of model."""
        return SPACE_TYPES[self.card["model"]]

    @functools.cached_property
    def fingerprint(self) -> str:
        """A cache key that changes with the encoder and with the content of the arrays."""
        checksums = (zlib.crc32(np.ascontiguousarray(array).data) for array in self.arrays.values() if array.size)
        return f"{self.encoder} {sum(checksums)}"

    @functools.cached_property
    def _whitening_matrix(self) -> Floats:
        """A style space's stored projection as float32, shape (feature dimension, fine dimension)."""
        return self.arrays["projection"].astype(np.float32)

    def save(self, directory: Path) -> None:
        """Write the space to `directory`, with its encoder's weights file if there is one."""
        weights_files = [self.encoder.weights_file] if self.encoder.weights_file else []
        save_model(directory, MODEL_KIND, self.card, self.arrays, weights_files)

    def embed(self, features: FeaturesByEncoder) -> Floats:
        """Return the vector of each picture, shape (pictures, dimension)."""
        encoder_features = features[self.encoder]
        if not len(encoder_features):
            return np.empty((0, self.card.get("width", 0)), np.float32)
        return np.concatenate([self.space_type.embed(self, chunk) for chunk in iter_chunks(encoder_features)])

    def compute_components(self, features: Floats) -> tuple[Floats, Floats]:
        """Return a style space's fine vectors and metric inputs, each with a row for each picture.

        The fine vectors are the partly whitened features at unit length. The metric inputs are the leading principal
        components, followed by a projection that predicts the period and the place.
        """
        arrays = self.arrays
        whitened = (features - arrays["mean"]) @ self._whitening_matrix
        leading_components = whitened[:, : len(arrays["spread"])] * arrays["spread"]
        period_and_place = l2_normalize(whitened @ arrays["setting"]) * arrays["setting_scale"]
        return l2_normalize(whitened), np.hstack([leading_components, period_and_place])

    def compute_components_chunked(self, features: Floats) -> tuple[Floats, Floats]:
        """Return the result of `compute_components`, converting only one chunk of `features` to float32 at a time."""
        components = [self.compute_components(chunk) for chunk in iter_chunks(features)]
        fine_chunks, metric_input_chunks = zip(*components, strict=True)
        return np.concatenate(fine_chunks), np.concatenate(metric_input_chunks)

    def _compute_hidden_activations(self, features: Floats) -> Floats:
        """Return the ReLU activations of the hidden layer of an MLP head."""
        return np.maximum(features @ self.arrays["hidden_weights"] + self.arrays["hidden_bias"], 0)

    def backpropagate_gradient(self, features: Floats, gradient: Floats) -> Floats:
        """Convert a `gradient` with respect to the vectors into one with respect to `features`, for Grad-CAM.

        This is valid only for the portrait paper's models, which have either an MLP head or no head.
        """
        if self.space_type.embed is not _embed_with_mlp:
            return gradient
        is_active = self._compute_hidden_activations(features) > 0
        hidden_gradient = gradient @ self.arrays["output_weights"].T * is_active
        return hidden_gradient @ self.arrays["hidden_weights"].T

    def find_answer_indices(self, triplet_hashes: Integers) -> Integers:
        """Return each answer's index in the training record, or -1. `triplet_hashes` has shape (answers, 3)."""
        return find_indices(compute_answer_keys(triplet_hashes), self.arrays.get(TRAINED_ON, np.empty(0, np.uint64)))

    def seen_in_training(self, triplet_hashes: Integers) -> np.ndarray:
        """Return whether the space was trained on each triplet's question, with either answer."""
        has_same_answer = self.find_answer_indices(triplet_hashes) >= 0
        has_opposite_answer = self.find_answer_indices(triplet_hashes[:, [0, 2, 1]]) >= 0
        return has_same_answer | has_opposite_answer


class SpaceType(NamedTuple):
    """The behaviour that depends on a space's type of model.

    Attributes:
        embed: Maps a chunk of float32 features to vectors. The default is the identity.
        uses_grad_cam: Whether heat maps use Grad-CAM, as in the portrait paper, instead of occlusion.
        has_decoder: Whether the encoder's network can also decode vectors to images.
    """

    embed: Callable[[Space, Floats], Floats] = lambda _, features: features
    uses_grad_cam: bool = False
    has_decoder: bool = False


def _embed_style(space: Space, features: Floats) -> Floats:
    """Concatenate the fine vectors and the coarse vectors, which are the metric inputs under the learned metric."""
    fine_vectors, metric_inputs = space.compute_components(features)
    coarse_vectors = metric_inputs @ space.arrays["metric"] * space.arrays["coarse_scale"]
    return np.hstack([fine_vectors, coarse_vectors])


def _embed_subject(space: Space, features: Floats) -> Floats:
    """Return the encoder's pooled output at unit length."""
    return l2_normalize(space.encoder.get_pooled_block(features))


def _embed_with_mlp(space: Space, features: Floats) -> Floats:
    """Apply a multilayer perceptron (MLP) with one hidden layer."""
    return space._compute_hidden_activations(features) @ space.arrays["output_weights"] + space.arrays["output_bias"]


# The keys are the values of "model" on a space's card.
SPACE_TYPES = {
    "style": SpaceType(_embed_style),
    SUBJECT_SPACE: SpaceType(_embed_subject),
    "features": SpaceType(),
    "vgg16": SpaceType(uses_grad_cam=True),
    "vgg16-triplet": SpaceType(_embed_with_mlp, uses_grad_cam=True),
    "vae": SpaceType(uses_grad_cam=True, has_decoder=True),
    "vae-triplet": SpaceType(uses_grad_cam=True, has_decoder=True),
}


@functools.lru_cache(maxsize=4)
def _load_cached_space(directory: Path, _stat_signature: int) -> Space:
    """Load a space. `_stat_signature` only invalidates the cache entry when the model changes."""
    card, arrays = load_model(directory, MODEL_KIND)
    return Space(card, arrays, get_encoder(card["encoder"], directory))


def compute_answer_keys(triplet_hashes: Integers) -> Integers:
    """Combine each row of short hashes (anchor, chosen, other) into one order-dependent uint64 key."""
    return (triplet_hashes * np.array([1, 3, 7], np.uint64)).sum(axis=1, dtype=np.uint64)
