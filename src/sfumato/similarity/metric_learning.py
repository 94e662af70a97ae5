"""Learning of a low-rank Mahalanobis metric from triplets, with a logistic triplet loss."""

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit
from threadpoolctl import threadpool_limits

from sfumato.arrays import Floats, Integers

METRIC_RANK = 32
L2_PENALTY = 4.0
# Added to each squared distance, so that its square root is differentiable at zero.
EPSILON = 0.1
MAX_ITERATIONS = 60


def make_initial_metric(input_dimension: int) -> Floats:
    """Return a metric, shape (input_dimension, METRIC_RANK), that weights the leading principal components equally."""
    return 3 * np.eye(input_dimension, METRIC_RANK, dtype=np.float32)


def fit_metric(
    metric_inputs: Floats, triplets: Integers, initial_metric: Floats, l2_penalty: float, shrink_to_initial: bool = True
) -> Floats:
    """Fit a linear projection by L-BFGS, so that each triplet's anchor is nearer to the chosen picture.

    The log odds of an answer are distance(anchor, other) - distance(anchor, chosen), as in a Bradley-Terry model.

    Args:
        metric_inputs: Shape (pictures, input dimension).
        triplets: Rows of `metric_inputs` as (anchor, chosen, other), shape (triplets, 3).
        initial_metric: The starting point, shape (input dimension, rank), which is also the shape of the result.
        l2_penalty: The strength of the L2 penalty.
        shrink_to_initial: Whether the penalty is centred on `initial_metric` rather than on zero.
    """
    triplet_count = len(triplets)
    used_rows, compact_triplets = np.unique(triplets, return_inverse=True)
    inputs = metric_inputs[used_rows]
    difference_operator = _build_difference_operator(compact_triplets.reshape(-1, 3), len(inputs))
    prior = initial_metric.ravel() if shrink_to_initial else np.zeros_like(initial_metric.ravel())

    def compute_loss_and_gradient(flat_metric: Floats) -> tuple[float, Floats]:
        metric = flat_metric.reshape(initial_metric.shape).astype(np.float32)
        differences = difference_operator @ (inputs @ metric)
        distances = np.sqrt(np.square(differences).sum(axis=1) + np.float32(EPSILON))
        log_odds = distances[triplet_count:] - distances[:triplet_count]
        error_probabilities = expit(-log_odds)
        pair_weights = np.concatenate([error_probabilities, -error_probabilities]) / distances
        gradient = inputs.T @ (difference_operator.T @ (differences * pair_weights[:, None]))
        offset_from_prior = flat_metric - prior
        negative_log_likelihood = np.logaddexp(0, -log_odds).sum(dtype=float)
        loss = negative_log_likelihood + l2_penalty * (offset_from_prior @ offset_from_prior) / 2
        return loss, gradient.ravel() + l2_penalty * offset_from_prior

    with threadpool_limits(1):
        result = minimize(
            compute_loss_and_gradient,
            initial_metric.ravel().astype(float),
            jac=True,
            method="L-BFGS-B",
            options={"maxiter": MAX_ITERATIONS},
        )
    return result.x.reshape(initial_metric.shape).astype(np.float32)


def _build_difference_operator(triplets: Integers, point_count: int) -> sparse.csr_array:
    """Return a matrix, shape (2 * triplets, points), that maps points to anchor - chosen, then to anchor - other."""
    anchors, positives, negatives = triplets.T
    pair_count = 2 * len(triplets)
    signs = np.repeat(np.array([1, -1], np.float32), pair_count)
    row_indices = np.tile(np.arange(pair_count), 2)
    column_indices = np.concatenate([anchors, anchors, positives, negatives])
    return sparse.csr_array((signs, (row_indices, column_indices)), shape=(pair_count, point_count))
