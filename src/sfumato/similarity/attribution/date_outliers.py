"""Detection of works whose appearance contradicts their recorded date, given all the other dated works."""

import numpy as np

from sfumato.arrays import Floats, Integers, Matrix, split_rows
from sfumato.evaluation.splits import Mask
from sfumato.similarity.attribution.gallery import sample_rows
from sfumato.similarity.search.index import VectorIndex

# The standard deviation of the Gaussian soft label around a work's year, and the spacing of the years that are scored.
BANDWIDTH_YEARS = 40
STEP_YEARS = 10
L2_PENALTY = 3.0
MAX_TRAIN_ROWS = 20_000
# A work is a candidate if some decade scores this much higher than its date, and is this far from its date.
MIN_OUTLIER_SCORE = 0.2
MIN_GAP_YEARS = 40
MAX_OUTLIER_CANDIDATES = 5000
# A candidate is confirmed by its nearest neighbours. The range from the 20th to the 80th percentile of their years
# must be at most this long, and at least this far from the candidate's date.
NEIGHBOUR_COUNT = 12
MAX_NEIGHBOUR_RANGE_YEARS = 100
MIN_NEIGHBOUR_GAP_YEARS = 25
# Candidates are confirmed in this many batches, which bounds the size of the distance matrix.
CANDIDATE_BATCH_COUNT = 10


def compute_leave_one_out(fitted: Floats, targets: Floats, leverage: Floats) -> Floats:
    """Return a ridge regression's leave-one-out predictions in closed form. `leverage` is the hat matrix's diagonal."""
    return (fitted - leverage * targets) / (1 - leverage)


def compute_period_scores(vectors: Matrix, start_years: Floats, end_years: Floats, train_mask: Mask) -> Floats:
    """Score each work against each decade, by ridge regression from the vectors to Gaussian soft labels.

    Training works get leave-one-out scores, so no work's score depends on its own date.

    Args:
        vectors: Shape (works, dimension).
        start_years: The start of each date range, or NaN if it is open.
        end_years: The end of each date range, or NaN if it is open.
        train_mask: The precisely dated works, of which there must be at least two.

    Returns:
        Shape (works, 3): the best-scoring decade, its score, and the score of the recorded date.
    """
    years = (start_years + end_years) / 2
    train_rows = sample_rows(train_mask, MAX_TRAIN_ROWS)
    decades = np.unique((years[train_rows] / STEP_YEARS).round()) * STEP_YEARS

    def compute_soft_labels(rows: Integers) -> Floats:
        return _compute_year_kernel(years[rows, None] - decades).astype(np.float32)

    train_vectors = vectors[train_rows]
    mean_vector = train_vectors.mean(axis=0)
    train_vectors = train_vectors - mean_vector
    targets = compute_soft_labels(train_rows)
    intercept = targets.mean(axis=0)
    inverse_gram = np.linalg.inv(
        train_vectors.T @ train_vectors + L2_PENALTY * np.eye(len(mean_vector), dtype=np.float32)
    )
    weights = inverse_gram @ (train_vectors.T @ (targets - intercept))

    period_scores = np.empty((len(vectors), 3), np.float32)
    for rows in split_rows(np.arange(len(vectors))):
        centred = vectors[rows] - mean_vector
        scores = centred @ weights + intercept
        is_train = np.isin(rows, train_rows)
        leverage = np.vecdot(centred[is_train] @ inverse_gram, centred[is_train])[:, None] + 1 / len(train_rows)
        scores[is_train] = compute_leave_one_out(scores[is_train], compute_soft_labels(rows[is_train]), leverage)
        recorded_scores = _score_recorded_dates(scores, decades, start_years[rows], end_years[rows])
        period_scores[rows] = np.column_stack([decades[scores.argmax(axis=1)], scores.max(axis=1), recorded_scores])
    return period_scores


def _compute_year_kernel(year_differences: Floats) -> Floats:
    """Return a Gaussian of `year_differences` with peak 1 and standard deviation `BANDWIDTH_YEARS`."""
    return np.exp(-np.square(year_differences / BANDWIDTH_YEARS) / 2)


def _score_recorded_dates(scores: Floats, decades: Floats, start_years: Floats, end_years: Floats) -> Floats:
    """Return the best of `scores`, shape (works, decades), within each date range.

    A range that contains none of `decades` gets the score of the nearest one, discounted by its distance.
    """
    years_outside = np.fmax(np.fmax(start_years[:, None] - decades, decades - end_years[:, None]), 0)
    min_years_outside = years_outside.min(axis=1)
    is_in_range = years_outside <= min_years_outside[:, None] + STEP_YEARS / 2
    recorded_scores = (scores * is_in_range).max(axis=1)
    recorded_scores *= _compute_year_kernel(min_years_outside)
    return recorded_scores


def find_date_outliers(
    vectors: Matrix, start_years: Floats, end_years: Floats, train_mask: Mask, groups: Integers
) -> Floats:
    """Return the works that both `compute_period_scores` and their nearest neighbours assign to another period.

    Neighbours in a work's own group are excluded.

    Returns:
        Shape (outliers, 4), by descending score: the row, the outlier score, and the 20th and the 80th percentile of
        the neighbours' years.
    """
    best_decades, best_scores, recorded_scores = compute_period_scores(vectors, start_years, end_years, train_mask).T
    outlier_scores = best_scores - recorded_scores
    gap_years = np.fmax(start_years - best_decades, best_decades - end_years)
    candidate_rows = np.flatnonzero((outlier_scores >= MIN_OUTLIER_SCORE) & (gap_years >= MIN_GAP_YEARS))
    candidate_rows = candidate_rows[np.argsort(-outlier_scores[candidate_rows])[:MAX_OUTLIER_CANDIDATES]]

    train_rows = sample_rows(train_mask, MAX_TRAIN_ROWS)
    train_years = (start_years + end_years)[train_rows] / 2
    index = VectorIndex(vectors[train_rows])
    neighbour_count = int(np.clip(len(train_rows) // 10, NEIGHBOUR_COUNT // 2, NEIGHBOUR_COUNT))
    outliers = []
    for rows in np.array_split(candidate_rows, CANDIDATE_BATCH_COUNT):
        is_same_group = groups[rows, None] == groups[train_rows]
        neighbour_indices, _ = index.find_nearest_batch(vectors[rows], neighbour_count, is_same_group)
        low_years, high_years = np.quantile(train_years[neighbour_indices], [0.2, 0.8], axis=1, method="nearest")
        is_narrow = high_years - low_years <= MAX_NEIGHBOUR_RANGE_YEARS
        is_distant = np.fmax(start_years[rows] - high_years, low_years - end_years[rows]) >= MIN_NEIGHBOUR_GAP_YEARS
        outliers.append(np.column_stack([rows, outlier_scores[rows], low_years, high_years])[is_narrow & is_distant])
    return np.concatenate(outliers)
