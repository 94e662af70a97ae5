"""Inference with one trained head, using only NumPy."""

import numpy as np

from sfumato.arrays import Floats, iter_chunks, softmax
from sfumato.evaluation.splits import Mask
from sfumato.recognition.nystrom import NystromBasis
from sfumato.store.model_directories import ModelArrays, ModelMetadata


class InferenceHead:
    """A stored kernel ridge or linear head, with its calibration, optional zero-shot text prior and novelty tests."""

    def __init__(self, card: ModelMetadata, arrays: ModelArrays) -> None:
        self._card = card
        self._arrays = arrays
        self._basis = NystromBasis(arrays)

    def __call__(self, features: Floats) -> tuple[Floats, Mask]:
        """Return the probabilities, shape (pictures, labels), and a mask of the out-of-distribution pictures."""
        if not len(features):
            return np.empty((0, len(self._card["labels"])), np.float32), np.empty(0, bool)
        outputs = [self._predict_chunk(chunk) for chunk in iter_chunks(features)]
        probability_chunks, unfamiliar_chunks = zip(*outputs, strict=True)
        return np.concatenate(probability_chunks), np.concatenate(unfamiliar_chunks)

    def _predict_chunk(self, features: Floats) -> tuple[Floats, Mask]:
        """Return the result of `__call__` for one chunk of float32 features."""
        arrays = self._arrays
        points, squared_residuals = self._basis.project(features)
        squared_distances = self._basis.compute_squared_distances(points)
        is_kernel_head = "weights" in arrays
        if is_kernel_head:
            scores = compress_scores(np.exp(-squared_distances) @ arrays["weights"])
        else:
            scores = compute_linear_logits(features, arrays)
        logits = scores * arrays["gain"] + arrays["bias"]
        if "text_weights" in arrays:
            pooled_features = features[:, : len(arrays["text_weights"])]
            logits += pooled_features @ arrays["text_weights"]

        novelty_scores = squared_distances.min(axis=1) + squared_residuals
        is_unfamiliar = novelty_scores > self._card["familiar_distance"]
        if "not_art" in arrays:
            is_unfamiliar |= compute_non_art_score(features, arrays) > self._card["familiar_subject"]
        return softmax(logits) @ arrays["mixing"], is_unfamiliar


def compute_linear_logits(features: Floats, arrays: ModelArrays) -> Floats:
    """Standardize `features`, and return the linear head's uncalibrated logits, shape (pictures, labels)."""
    standardized = (features - arrays["linear_mean"]) * arrays["linear_scale"]
    return standardized @ arrays["linear_weights"] + arrays["linear_bias"]


def compress_scores(scores: Floats) -> Floats:
    """Apply an arcsinh transform to kernel ridge scores, which is linear near zero and logarithmic further out.

    A difference between small scores is more informative than the same difference between large scores.
    """
    return np.arcsinh(10 * scores)


def compute_non_art_score(features: Floats, arrays: ModelArrays) -> Floats:
    """Return each picture's highest similarity to a non-art prompt minus its highest similarity to an art prompt."""
    pooled_features = features[:, : arrays["art"].shape[1]]
    non_art_similarity = (pooled_features @ arrays["not_art"].T).max(axis=1)
    art_similarity = (pooled_features @ arrays["art"].T).max(axis=1)
    return non_art_similarity - art_similarity
