"""A trained classifier, which is one head or an ensemble of heads, and the record of its training data."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sfumato.arrays import Floats, find_indices, truncate_hashes
from sfumato.encoders.encoder import Encoder, FeaturesByEncoder
from sfumato.encoders.registry import get_encoder
from sfumato.evaluation.splits import Mask
from sfumato.recognition.fusion import fuse_probabilities
from sfumato.recognition.heads import InferenceHead
from sfumato.recognition.prediction import Prediction
from sfumato.store.model_directories import (
    ModelArrays,
    ModelMetadata,
    find_model_directory,
    load_model,
    read_stat_signature,
    save_model,
)

MODEL_KIND = "classifier"

# The keys of the arrays that hold the short hashes of each split's pictures.
TRAINED_ON = "trained_on"
VALIDATED_ON = "validated_on"
TESTED_ON = "tested_on"
# The key of the short hashes of the pictures that have out-of-fold probabilities, in row order.
HELD_OUT_FOR = "held_out_for"
# The two cross-validation schemes. Each is also the key of its out-of-fold probabilities, shape (pictures, labels).
LEAVE_WORK_OUT = "without_work"
LEAVE_ARTIST_OUT = "without_artist"
TRAINING_RECORD_KEYS = (TRAINED_ON, VALIDATED_ON, TESTED_ON, HELD_OUT_FOR, LEAVE_WORK_OUT, LEAVE_ARTIST_OUT)


@dataclass(frozen=True, eq=False)
class Classifier:
    """A calibrated classifier over encoder features.

    Attributes:
        card: The model card. An ensemble's card lists the cards of its members under "members".
        arrays: The parameters and the training record. An ensemble stores its members' arrays under the keys
            "0/NAME", "1/NAME" and so on.
        encoders: The encoder of each head.
    """

    card: ModelMetadata
    arrays: ModelArrays
    encoders: Sequence[Encoder]

    @classmethod
    def load(cls, directory: Path) -> Classifier:
        """Load the classifier in `directory`. The result is cached until the model changes on disk."""
        return _load_cached_classifier(directory.resolve(), read_stat_signature(directory))

    def save(self, directory: Path) -> None:
        """Write the classifier to `directory`, with the weights file of each encoder that has one."""
        weights_files = [encoder.weights_file for encoder in self.encoders if encoder.weights_file]
        save_model(directory, MODEL_KIND, self.card, self.arrays, weights_files)

    @property
    def labels(self) -> list[str]:
        """The class names, in the order of the probability columns."""
        return self.card["labels"]

    @property
    def is_gated(self) -> bool:
        """Whether the labels are the shipped styles, which apply only to some kinds and traditions."""
        return bool(self.card.get("gated"))

    def with_transform(self, transform: str) -> Classifier:
        """Return a copy whose encoders apply the image transform named `transform`."""
        return replace(self, encoders=[encoder.with_transform(transform) for encoder in self.encoders])

    @property
    def _is_ensemble(self) -> bool:
        """Whether the classifier fuses the heads of several members."""
        return "members" in self.card

    @functools.cached_property
    def _heads(self) -> list[InferenceHead]:
        """The heads, in the order of `encoders`."""
        if not self._is_ensemble:
            return [InferenceHead(self.card, self.arrays)]
        heads = []
        for index, member_card in enumerate(self.card["members"]):
            prefix = f"{index}/"
            arrays = {key.removeprefix(prefix): array for key, array in self.arrays.items() if key.startswith(prefix)}
            heads.append(InferenceHead(member_card, arrays))
        return heads

    def predict(self, features: FeaturesByEncoder) -> Prediction:
        """Return calibrated probabilities. A picture is unfamiliar if at least half of the heads flag it."""
        outputs = [head(features[encoder]) for head, encoder in zip(self._heads, self.encoders, strict=True)]
        head_probabilities = np.stack([probabilities for probabilities, _ in outputs])
        unfamiliar_votes = np.stack([is_unfamiliar for _, is_unfamiliar in outputs])
        if self._is_ensemble:
            probabilities = fuse_probabilities(head_probabilities, self.card["fusion"], self.arrays)
        else:
            probabilities = head_probabilities[0]
        return self.build_prediction(probabilities, unfamiliar_votes.mean(axis=0) >= 0.5)

    def build_prediction(self, probabilities: Floats, is_unfamiliar: Mask) -> Prediction:
        """Attach this classifier's labels and conformal threshold to `probabilities`, shape (pictures, labels)."""
        conformal_threshold = self.card["likely_threshold"]
        provisional_labels = self.card.get("provisional", [])
        return Prediction(self.labels, probabilities, conformal_threshold, is_unfamiliar, provisional_labels)

    def is_in_split(self, split_key: str, content_hashes: Sequence[str]) -> Mask:
        """Return whether each picture is in the split that is recorded under `split_key`, such as `TRAINED_ON`."""
        return np.isin(truncate_hashes(content_hashes), self.arrays.get(split_key, np.empty(0, np.uint64)))

    def get_out_of_fold_probabilities(self, content_hashes: Sequence[str], scheme: str = LEAVE_WORK_OUT) -> Floats:
        """Return the recorded out-of-fold probabilities, shape (pictures, labels), or NaN where there are none."""
        probabilities = np.full((len(content_hashes), len(self.labels)), np.nan, dtype=np.float32)
        if scheme in self.arrays:
            rows = find_indices(truncate_hashes(content_hashes), self.arrays[HELD_OUT_FOR])
            is_recorded = rows >= 0
            probabilities[is_recorded] = self.arrays[scheme][rows[is_recorded]]
        return probabilities


@functools.lru_cache(maxsize=4)
def _load_cached_classifier(directory: Path, _stat_signature: int) -> Classifier:
    """Load a classifier. `_stat_signature` only invalidates the cache entry when the model changes."""
    card, arrays = load_model(directory, MODEL_KIND)
    head_cards = card.get("members", [card])
    return Classifier(card, arrays, [get_encoder(head_card["encoder"], directory) for head_card in head_cards])


def load_classifiers(collection_directory: Path, names: Sequence[str | Path]) -> dict[str, Classifier]:
    """Load classifiers, keyed by directory name, or by full path if two directories have the same name."""
    directories = [find_model_directory(name, collection_directory) for name in names]
    has_name_collision = len({directory.name for directory in directories}) < len(set(directories))
    return {
        str(directory) if has_name_collision else directory.name: Classifier.load(directory)
        for directory in directories
    }
