"""Active learning for a style space: select the triplets whose answers are expected to be the most informative."""

import numpy as np
from scipy.special import expit

from sfumato.arrays import Floats, Integers
from sfumato.similarity.metric_learning import EPSILON

# The Gaussian process is conditioned only on this many of the latest answers.
MAX_ANSWERS = 1500
# The weight of the kernel for small changes to the current metric, relative to the kernel for arbitrary metrics.
LOCAL_KERNEL_WEIGHT = 0.125


def sample_triplets(rows: Integers, groups: Integers, count: int, rng: np.random.Generator) -> Integers:
    """Sample up to `count` distinct triplets of `rows`, shape (triplets, 3), each from three different `groups`."""
    triplets = rng.choice(rows, (2 * count + 50, 3))
    # The order of the two candidates does not distinguish one question from another.
    triplets[:, 1:].sort(axis=1)
    triplets = rng.permutation(np.unique(triplets, axis=0))
    has_distinct_groups = (np.diff(np.sort(groups[triplets], axis=1)) != 0).all(axis=1)
    return triplets[has_distinct_groups][:count]


def select_informative_triplets(
    metric_inputs: Floats, metric: Floats, answered_triplets: Integers, candidate_triplets: Integers, count: int
) -> Integers:
    """Select a batch of triplets by greedy variance reduction, and return their indices in `candidate_triplets`.

    The triplets' log odds are modelled by a Gaussian process, with a Laplace approximation of the logistic likelihood.
    Each step selects the candidate that most reduces the total posterior variance of the other candidates. Uncertainty
    sampling would learn less, because a triplet that is a tie for the model may also be a tie for the annotator.

    Args:
        metric_inputs: Shape (pictures, input dimension).
        metric: The current metric, shape (input dimension, rank).
        answered_triplets: Rows of `metric_inputs`, shape (answers, 3), the oldest first.
        candidate_triplets: Rows of `metric_inputs`, shape (candidates, 3).
        count: The maximum number of triplets to select.
    """
    answered_triplets = answered_triplets[-MAX_ANSWERS:]
    answer_count = len(answered_triplets)
    covariance, log_odds = _compute_prior(metric_inputs, metric, np.vstack([answered_triplets, candidate_triplets]))
    # The log odds are halved because the metric itself is uncertain.
    probabilities = expit(log_odds / 2)
    # An answer is treated as an observation whose noise variance is the inverse of its Fisher information.
    noise_variances = 1 / (probabilities * (1 - probabilities) + np.float32(1e-4))
    if answer_count:
        answer_covariance = covariance[:answer_count, :answer_count] + np.diag(noise_variances[:answer_count])
        cross_covariance = covariance[:answer_count, answer_count:]
        explained_covariance = cross_covariance.T @ np.linalg.solve(answer_covariance, cross_covariance)
        covariance = covariance[answer_count:, answer_count:] - explained_covariance

    selected: list[int] = []
    for _ in range(min(count, len(candidate_triplets))):
        predictive_variances = covariance.diagonal() + noise_variances[answer_count:]
        squared_covariance_sums = np.square(covariance).sum(axis=0) - np.square(covariance.diagonal())
        variance_reductions = squared_covariance_sums / predictive_variances
        variance_reductions[selected] = -np.inf
        best_index = int(variance_reductions.argmax())
        selected.append(best_index)
        covariance -= np.outer(covariance[best_index] / predictive_variances[best_index], covariance[best_index])
    return np.array(selected, dtype=np.int64)


def _compute_prior(metric_inputs: Floats, metric: Floats, triplets: Integers) -> tuple[Floats, Floats]:
    """Return the prior covariance of the triplets' log odds, shape (triplets, triplets), and the current log odds."""
    # Each list has two items: anchor to first candidate, and anchor to second candidate.
    differences = [metric_inputs[triplets[:, 0]] - metric_inputs[triplets[:, column]] for column in (1, 2)]
    distances = [
        np.sqrt(np.square(difference @ metric).sum(axis=1) + np.float32(EPSILON)) for difference in differences
    ]
    directions = [
        difference @ metric / distance[:, None] for difference, distance in zip(differences, distances, strict=True)
    ]

    # The global kernel is the covariance under a random quadratic metric. The local kernel is the inner product of the
    # gradients of the log odds with respect to the current metric.
    global_kernel = np.zeros((len(triplets), len(triplets)), np.float32)
    local_kernel = np.zeros((len(triplets), len(triplets)), np.float32)
    # One cross term is counted twice instead of adding its transpose, and the sum is symmetrized afterwards.
    for first, second, coefficient in ((0, 0, 1), (1, 1, 1), (0, 1, -2)):
        inner_products = differences[first] @ differences[second].T
        global_kernel += coefficient * inner_products**2
        local_kernel += coefficient * inner_products * (directions[first] @ directions[second].T)
    kernel = global_kernel / (global_kernel.diagonal().mean() + 1e-9) + LOCAL_KERNEL_WEIGHT * local_kernel
    return (kernel + kernel.T) / 2, distances[1] - distances[0]
