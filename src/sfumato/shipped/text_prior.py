"""Calibrate the style classifier with zero-shot text scores, which weigh more for classes with few painters."""

import numpy as np

from sfumato.arrays import Floats, Integers, softmax
from sfumato.evaluation.splits import Mask
from sfumato.recognition.calibration import fit_calibration
from sfumato.recognition.kernel_ridge import KernelRidgeHead
from sfumato.store.model_directories import ModelArrays

# A class with fewer pictures than this is weighted as if it had this many.
MIN_CLASS_SIZE = 30
MIN_RECALL = 0.45


def calibrate_with_text_prior(
    text_embeddings: Floats,
    pooled_features: Floats,
    labels: Integers,
    painter_ids: Integers,
    scores: Floats,
    recall_mask: Mask,
) -> tuple[ModelArrays, Floats]:
    """Fit a calibration that combines kernel ridge scores with zero-shot text scores.

    Args:
        text_embeddings: Shape (class_count, dimension).
        pooled_features: Shape (picture_count, dimension).
        labels: The class index of each picture, or -1 to exclude the picture from the fit.
        painter_ids: The painter of each picture.
        scores: The out-of-fold ridge scores, with shape (picture_count, class_count).
        recall_mask: The pictures among which each common class is raised towards a recall of `MIN_RECALL`.

    Returns:
        The model arrays that convert ridge scores to probabilities, and the probabilities for `scores`.
    """
    is_labelled = labels >= 0
    y_true = labels[is_labelled]
    directions, text_offsets = compute_text_directions(text_embeddings, pooled_features[is_labelled], y_true)
    text_scores = pooled_features @ directions + text_offsets
    scarcity, held_out_scarcity = compute_scarcity(labels, painter_ids, len(text_embeddings))
    logit_terms = np.stack([scores, text_scores, text_scores * held_out_scarcity, held_out_scarcity])
    sample_weights = compute_class_sizes(y_true)[y_true] ** -0.35
    prior = [KernelRidgeHead.prior_gain, 0, 0, 0]
    calibration = fit_calibration(logit_terms[:, is_labelled], y_true, sample_weights, prior)
    logits = np.tensordot(calibration.coefficients, logit_terms, 1)

    logit_offsets = compute_rare_class_offsets(logits[is_labelled], y_true)
    labelled_recall_mask = is_labelled & recall_mask
    logit_offsets += compute_recall_offsets(
        (logits + logit_offsets)[labelled_recall_mask], labels[labelled_recall_mask]
    )

    gain, text_coefficient, interaction_coefficient, scarcity_coefficient = calibration.coefficients
    text_gains = text_coefficient + interaction_coefficient * scarcity
    arrays = {
        "gain": np.array([gain]),
        "bias": text_offsets * text_gains + scarcity_coefficient * scarcity + logit_offsets,
        "text_weights": directions * text_gains,
        "mixing": calibration.mixing_matrix,
    }
    probabilities = softmax(logits + logit_offsets) @ calibration.mixing_matrix
    return {name: array.astype(np.float32) for name, array in arrays.items()}, probabilities


def compute_text_directions(
    text_embeddings: Floats, pooled_features: Floats, labels: Integers
) -> tuple[Floats, Floats]:
    """Return weights (dimension, class_count) and offsets that map pooled features to standardised text scores.

    Each class's score has mean 0 and standard deviation 1 over the class-balanced `pooled_features`.
    """
    directions = (text_embeddings - text_embeddings.mean(axis=0)).T
    scores = pooled_features @ directions
    sample_weights = 1 / compute_class_sizes(labels)[labels]
    mean = np.average(scores, axis=0, weights=sample_weights)
    std = np.sqrt(np.average((scores - mean) ** 2, axis=0, weights=sample_weights))
    return directions / std, -mean / std


def compute_class_sizes(labels: Integers) -> Floats:
    """Return the number of pictures in each class, with a minimum of `MIN_CLASS_SIZE`."""
    return np.maximum(np.bincount(labels), MIN_CLASS_SIZE).astype(float)


def compute_scarcity(labels: Integers, painter_ids: Integers, class_count: int) -> tuple[Floats, Floats]:
    """Return the scarcity of each class, `1 / sqrt(1 + n)`, where n is its effective number of painters.

    n is Kish's effective sample size, so it is about 1 if one painter made most of a class's pictures.

    Returns:
        The scarcity with shape (class_count,), and, with shape (picture_count, class_count), the scarcity when each
        picture's painter is left out.
    """
    _, painter_indices = np.unique(painter_ids, return_inverse=True)
    is_labelled = labels >= 0
    picture_counts = np.zeros((painter_indices.max() + 1, class_count))
    np.add.at(picture_counts, (painter_indices[is_labelled], labels[is_labelled]), 1)

    def convert_to_scarcity(totals: Floats, sums_of_squares: Floats) -> Floats:
        effective_painter_counts = totals**2 / np.maximum(sums_of_squares, 1)
        return 1 / np.sqrt(1 + effective_painter_counts)

    totals = picture_counts.sum(axis=0)
    sums_of_squares = (picture_counts**2).sum(axis=0)
    scarcity_without_painter = convert_to_scarcity(totals - picture_counts, sums_of_squares - picture_counts**2)
    return convert_to_scarcity(totals, sums_of_squares), scarcity_without_painter[painter_indices]


def compute_recall_offsets(logits: Floats, labels: Integers) -> Floats:
    """Return the logit offset that raises the recall of each common class to `MIN_RECALL`, or 0 if it is higher.

    Without it, a class can be absorbed by a similar one, as Neoclassical portraits are by Rococo.
    """
    offsets = np.zeros(logits.shape[1])
    for label in np.flatnonzero(np.bincount(labels) >= 2 * MIN_CLASS_SIZE):
        class_logits = logits[labels == label]
        gaps_to_top = class_logits.max(axis=1) - class_logits[:, label]
        offsets[label] = np.quantile(gaps_to_top, MIN_RECALL)
    return offsets


def compute_rare_class_offsets(logits: Floats, labels: Integers) -> Floats:
    """Return logit offsets with which each class of fewer than `MIN_CLASS_SIZE` pictures is sometimes predicted.

    Such a class becomes the top prediction for `MIN_CLASS_SIZE` pictures, or for 1% of them if that is fewer.
    """
    sorted_gaps_to_top = np.sort(logits.max(axis=1, keepdims=True) - logits, axis=0)
    is_rare = np.bincount(labels, minlength=logits.shape[1]) < MIN_CLASS_SIZE
    prediction_count = min(MIN_CLASS_SIZE, len(labels) // 100)
    return np.where(is_rare, sorted_gaps_to_top[prediction_count], 0)
