"""Prediction of a picture's kind and tradition from its pooled features, using only NumPy."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sfumato.arrays import Floats, iter_chunks, softmax
from sfumato.evaluation.splits import Mask
from sfumato.recognition.kinds.prompt_classes import FAMILY_BY_KIND, KINDS, OTHER_TRADITION, TRADITIONS
from sfumato.store.model_directories import ModelArrays, ModelMetadata, load_model, save_model
from sfumato.store.paths import BUNDLED_MODELS_DIRECTORY

MODEL_KIND = "kinds"
# Below this probability, the kind's family is reported instead of the kind.
MIN_KIND_PROBABILITY = 0.6
# Below this probability, no tradition is reported.
MIN_TRADITION_PROBABILITY = 0.55

StringArray = NDArray[np.object_]


@dataclass(frozen=True)
class TopLabel:
    """The predicted label of each picture.

    Attributes:
        labels: Shape (pictures,), with "" where the model abstains.
        probabilities: Shape (pictures,), with NaN where the model abstains.
    """

    labels: StringArray
    probabilities: Floats

    def describe_row(self, row: int) -> dict[str, Any]:
        """Return the label and the probability at `row` as JSON data, with None for an abstention."""
        probability = float(self.probabilities[row])
        return {
            "label": self.labels[row] or None,
            "probability": None if np.isnan(probability) else round(probability, 6),
        }


@dataclass(frozen=True, eq=False)
class KindModel:
    """A linear softmax classifier over prompt classes, marginalized to kinds and to traditions.

    The array "outcomes", shape (prompt classes, kinds + traditions), marks the kind and the tradition of each class.
    """

    card: ModelMetadata
    arrays: ModelArrays

    def save(self, directory: Path) -> None:
        """Write the card and the arrays to `directory`."""
        save_model(directory, MODEL_KIND, self.card, self.arrays)

    def predict_probabilities(self, features: Floats) -> Floats:
        """Return shape (pictures, kinds + traditions): a distribution over `KINDS`, then one over `TRADITIONS`."""
        weights = self.arrays["weights"].astype(np.float32)
        outcomes = self.arrays["outcomes"].astype(np.float32)
        # The empty first chunk gives the result its shape when there are no pictures.
        probability_chunks: list[Floats] = [outcomes[:0]]
        for chunk in iter_chunks(features):
            if len(chunk):
                pooled_features = chunk[:, : len(weights)]
                probability_chunks.append(softmax(pooled_features @ weights + self.arrays["bias"]) @ outcomes)
        return np.concatenate(probability_chunks)


@functools.cache
def load_shipped_kind_model() -> KindModel:
    """Load the bundled kind model, once per process."""
    return KindModel(*load_model(BUNDLED_MODELS_DIRECTORY / MODEL_KIND, MODEL_KIND))


def select_top_kinds(probabilities: Floats) -> TopLabel:
    """Return the most probable family, or its most probable kind if that reaches `MIN_KIND_PROBABILITY`.

    `probabilities` is the output of `KindModel.predict_probabilities`.
    """
    kinds = np.array(KINDS, object)
    families = np.array(list(FAMILY_BY_KIND.values()), object)
    kind_probabilities = probabilities[:, : len(KINDS)]
    # Shape (pictures, kinds): the total probability of each kind's family.
    family_probabilities = kind_probabilities @ (families[:, None] == families).astype(np.float32)
    is_in_top_family = families == families[family_probabilities.argmax(axis=1), None]
    top_indices = np.where(is_in_top_family, kind_probabilities, 0).argmax(axis=1)

    rows = np.arange(len(probabilities))
    top_kinds = kinds[top_indices]
    top_families = families[top_indices]
    top_probabilities = kind_probabilities[rows, top_indices]
    reports_kind = (top_probabilities >= MIN_KIND_PROBABILITY) & (top_kinds != top_families)
    return TopLabel(
        np.where(reports_kind, top_kinds, top_families),
        np.where(reports_kind, top_probabilities, family_probabilities[rows, top_indices]),
    )


def select_top_traditions(kind_probabilities: Floats) -> TopLabel:
    """Return the most probable tradition, or abstain if it is `OTHER_TRADITION` or under `MIN_TRADITION_PROBABILITY`.

    `kind_probabilities` is the output of `KindModel.predict_probabilities`.
    """
    tradition_probabilities = kind_probabilities[:, len(KINDS) :]
    labels = np.array(TRADITIONS, object)[tradition_probabilities.argmax(axis=1)]
    top_probabilities = tradition_probabilities.max(axis=1)
    is_reported = (top_probabilities >= MIN_TRADITION_PROBABILITY) & (labels != OTHER_TRADITION)
    return TopLabel(np.where(is_reported, labels, ""), np.where(is_reported, top_probabilities, np.nan))


def apply_catalogue_constraints(probabilities: Floats, allowed_kinds: Mask, allowed_traditions: Mask) -> Floats:
    """Condition the kind model's `probabilities` on the kinds and traditions that the catalogue allows.

    Args:
        probabilities: Shape (pictures, kinds + traditions).
        allowed_kinds: Shape (pictures, kinds). A row that is all False allows every kind.
        allowed_traditions: Shape (pictures, traditions), likewise.
    """
    kind_probabilities, tradition_probabilities = np.split(probabilities + np.float32(1e-30), [len(KINDS)], axis=1)
    return np.hstack(
        [
            _restrict_distribution(kind_probabilities, allowed_kinds),
            _restrict_distribution(tradition_probabilities, allowed_traditions),
        ]
    )


def _restrict_distribution(probabilities: Floats, allowed: Mask) -> Floats:
    """Renormalize each row over its `allowed` columns, or over all columns if none is allowed."""
    is_unconstrained = ~allowed.any(axis=1, keepdims=True)
    masked = probabilities * (allowed | is_unconstrained)
    return masked / masked.sum(axis=1, keepdims=True)
