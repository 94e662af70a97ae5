"""Probability calibration from out-of-fold scores: temperature scaling, label smoothing and conformal prediction."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from threadpoolctl import threadpool_limits

from sfumato.arrays import Floats, Integers, softmax

CONFORMAL_COVERAGE = 0.9
# A new picture may be by a known or an unseen artist. Overconfidence is the worse error, so leave-artist-out
# predictions weigh more than leave-work-out predictions.
UNSEEN_ARTIST_WEIGHT = 3.0
# The lower bound on the coefficient of the first logit term, which is the inverse temperature.
MIN_GAIN = 0.05


@dataclass(frozen=True)
class Calibration:
    """The parameters of `softmax(sum(coefficient * logit_term)) @ mixing_matrix`.

    Attributes:
        coefficients: The coefficient of each logit term, shape (terms,).
        mixing_matrix: A row-stochastic matrix, shape (labels, labels), that moves a little of each label's
            probability to the labels that it is confused with.
    """

    coefficients: Floats
    mixing_matrix: Floats


def compute_scheme_weights(scheme_count: int, picture_count: int) -> Floats:
    """Return sample weights, shape (scheme_count * picture_count,), for concatenated out-of-fold predictions.

    The leave-work-out rows come first, followed by the leave-artist-out rows if `scheme_count` is 2.
    """
    return np.repeat([1, UNSEEN_ARTIST_WEIGHT][:scheme_count], picture_count)


def fit_calibration(
    logit_terms: Floats, labels: Integers, sample_weights: Floats, prior: Sequence[float]
) -> Calibration:
    """Fit temperature scaling, followed by label smoothing along the soft confusion matrix.

    A first fit without smoothing gives the confusion matrix. The coefficients are then refitted with smoothing.

    Args:
        logit_terms: Out-of-fold terms whose weighted sum is the logits, shape (terms, rows, labels). The first term
            is the head's scores.
        labels: The true label indices, shape (rows,).
        sample_weights: Shape (rows,).
        prior: The prior mean of each coefficient.
    """
    identity = np.eye(logit_terms.shape[2], dtype=np.float32)
    initial_coefficients = fit_coefficients(logit_terms, labels, prior, sample_weights)
    probabilities = softmax(np.tensordot(initial_coefficients, logit_terms, 1))

    confusions = (probabilities.T @ identity[labels] + 1e-3) * (1 - identity)
    error_rate = (probabilities.argmax(axis=1) != labels).mean()
    smoothing = error_rate / 4 + 1 / (len(labels) + 2)
    off_diagonal = smoothing * confusions / confusions.sum(axis=1, keepdims=True)
    mixing_matrix = ((1 - smoothing) * identity + off_diagonal).astype(np.float32)

    coefficients = fit_coefficients(logit_terms, labels, prior, sample_weights, mixing_matrix)
    return Calibration(coefficients, mixing_matrix)


def fit_coefficients(
    logit_terms: Floats,
    labels: Integers,
    prior: Sequence[float],
    sample_weights: Floats | None = None,
    mixing_matrix: Floats | None = None,
) -> Floats:
    """Return the maximum a posteriori coefficient of each logit term, shape (terms,).

    With one term, this is temperature scaling. The prior is a unit-variance Gaussian centred on `prior`, which matters
    only when there are few rows. `fit_calibration` and `Calibration` describe the arguments.
    """
    prior_mean = np.array(prior, dtype=float)
    if mixing_matrix is None:
        mixing_matrix = np.eye(logit_terms.shape[2])
    # Shape (rows, labels): the fraction of each label's probability that is mixed into the row's true label.
    mixing_to_true_label = mixing_matrix.T[labels]
    row_weights = np.ones(len(labels)) if sample_weights is None else sample_weights / sample_weights.mean()

    def compute_loss_and_gradient(coefficients: Floats) -> tuple[float, Floats]:
        probabilities = softmax(np.tensordot(coefficients, logit_terms, 1))
        joint = probabilities * mixing_to_true_label
        likelihood = joint.sum(axis=1, keepdims=True) + 1e-300
        logit_gradients = (probabilities - joint / likelihood) * row_weights[:, None]
        offset_from_prior = coefficients - prior_mean
        loss = offset_from_prior @ offset_from_prior / 2 - row_weights @ np.log(likelihood[:, 0])
        return loss, np.tensordot(logit_terms, logit_gradients, 2) + offset_from_prior

    bounds = [(MIN_GAIN, None)] + [(None, None)] * (len(logit_terms) - 1)
    with threadpool_limits(1):
        return minimize(compute_loss_and_gradient, prior_mean, jac=True, bounds=bounds).x


def compute_conformal_threshold(probabilities: Floats, labels: Integers) -> float:
    """Return the split conformal prediction threshold for held-out `probabilities`, shape (rows, labels).

    A new picture's true label reaches the threshold with probability `CONFORMAL_COVERAGE`. The threshold is 0 if there
    are too few rows to guarantee that.
    """
    true_label_probabilities = np.sort(probabilities[np.arange(len(labels)), labels])
    rank = math.floor(round((1 - CONFORMAL_COVERAGE) * (len(labels) + 1), 9))
    return float(true_label_probabilities[rank - 1]) if rank else 0.0
