"""A classifier's output for a batch of pictures."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sfumato.arrays import Floats, Integers, iter_chunks
from sfumato.evaluation.splits import Mask


@dataclass(frozen=True)
class Prediction:
    """Calibrated class probabilities, from which conformal prediction sets are derived.

    Attributes:
        labels: The class names.
        probabilities: Shape (pictures, labels).
        conformal_threshold: The labels that reach this probability include the true label 90% of the time.
        is_unfamiliar: Whether each picture is out of distribution, shape (pictures,).
        provisional_labels: The labels that the model's card marks as provisional.
    """

    labels: list[str]
    probabilities: Floats
    conformal_threshold: float
    is_unfamiliar: Mask
    provisional_labels: list[str]

    def select_rows(self, rows: Integers) -> Prediction:
        """Return the prediction for the pictures at `rows`."""
        return replace(self, probabilities=self.probabilities[rows], is_unfamiliar=self.is_unfamiliar[rows])

    def get_top_labels(self) -> list[str]:
        """Return the most probable label of each picture."""
        return [self.labels[index] for index in self.probabilities.argmax(axis=1).tolist()]

    def rank_labels(self, row: int) -> list[tuple[str, float]]:
        """Return the (label, probability) pairs of the picture at `row`, the most probable first."""
        return sorted(zip(self.labels, self.probabilities[row].tolist(), strict=True), key=lambda pair: -pair[1])

    def format_prediction_sets(self) -> list[str]:
        """Return each picture's conformal prediction set as semicolon-separated text."""
        return [
            "; ".join(prediction_set)
            for chunk in iter_chunks(self.probabilities)
            for prediction_set in self._iter_prediction_sets(chunk)
        ]

    def _iter_prediction_sets(self, probabilities: Floats) -> Iterator[list[str]]:
        """Yield each row's labels that reach the conformal threshold, the most probable first, and at least one."""
        set_sizes = np.maximum((probabilities >= self.conformal_threshold).sum(axis=1), 1)
        rankings = np.argsort(-probabilities, axis=1, kind="stable")
        for ranking, set_size in zip(rankings.tolist(), set_sizes.tolist(), strict=True):
            yield [self.labels[index] for index in ranking[:set_size]]

    def describe_row(self, row: int) -> dict[str, Any]:
        """Return the ranked labels, the prediction set and the novelty flag of the picture at `row`, as JSON data."""
        return {
            "labels": [
                {"label": label, "probability": round(probability, 6), "provisional": label in self.provisional_labels}
                for label, probability in self.rank_labels(row)
            ],
            "likely_set": next(self._iter_prediction_sets(self.probabilities[row][None])),
            "unfamiliar": bool(self.is_unfamiliar[row]),
        }
