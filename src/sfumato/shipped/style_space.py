"""Build the `style` space.

A vector has two parts. The fine part is whitened features, which distinguish artists. The coarse part is a low-rank
metric that is learned from an expert's triplets.
"""

from dataclasses import dataclass, replace

import numpy as np

from sfumato.arrays import Floats, Integers, iter_chunks, l2_normalize
from sfumato.encoders.encoder import Encoder
from sfumato.encoders.projection import fit_pca
from sfumato.evaluation.splits import Mask
from sfumato.evaluation.triplets import assign_triplet_folds, compute_triplet_margins, find_disjoint_triplets
from sfumato.similarity.metric_learning import L2_PENALTY, METRIC_RANK, fit_metric, make_initial_metric
from sfumato.similarity.spaces import (
    LEAVE_ANSWER_OUT,
    LEAVE_PICTURES_OUT,
    TRAINED_ON,
    TRAINING_PICTURES,
    Space,
    compute_answer_keys,
)
from sfumato.threads import WORKER_COUNT, map_in_threads

PCA_DIMENSION = 1536
# The number of whitened components in the fine part.
FINE_DIMENSION = 992
# The metric's inputs are this many leading components, followed by this many that predict period and country.
LEADING_DIMENSION = 384
PERIOD_PLACE_DIMENSION = 32
# The weight of the non-portraits in the mean and covariance for whitening. The portraits have the remaining weight.
NON_PORTRAIT_WEIGHT = 0.1
# The root of the total variance of the coarse part. The fine part has unit length.
COARSE_SCALE = 0.75
PERIOD_PLACE_SCALE = 1.0
PERIOD_PLACE_L2_PENALTY = 2.0
# The spacing and width of the Gaussian basis functions that encode a year.
PERIOD_YEARS = 40
# A year so distant that every basis function is zero.
UNKNOWN_YEAR = -1e4
WHITENING_EXPONENT = 0.6
FOLD_COUNT = 5
DISJOINT_FOLD_COUNT = 10


@dataclass(frozen=True)
class PortraitDataset:
    """The portraits and the expert's answers.

    Attributes:
        features: Shape (picture_count, dimension).
        years: The midpoint of each portrait's date range, or NaN.
        countries: The country of each portrait.
        short_hashes: The truncated hash of each portrait.
        triplets: Shape (triplet_count, 3): the rows of each anchor, positive and negative.
    """

    features: Floats
    years: Floats
    countries: list[str]
    short_hashes: Integers
    triplets: Integers


def build_untrained_space(portraits: PortraitDataset, other_features: Floats, encoder: Encoder) -> tuple[Space, Floats]:
    """Fit the parts of a style space that do not depend on the triplets.

    Args:
        portraits: The portraits. Their triplets are not used.
        other_features: The features of pictures in other genres.
        encoder: The encoder of both sets of features.

    Returns:
        The space with an initial metric, and the metric inputs of the portraits. The period and country components of
        those inputs are leave-one-out predictions, as they would be for a new picture.
    """
    mean, projection, component_scales = _fit_whitening(portraits.features, other_features, encoder)
    whitened = _project_in_chunks(portraits.features, mean, projection.astype(np.float32))
    period_place_weights, leave_one_out = _fit_period_and_place(whitened * component_scales, portraits)
    leading_scales = component_scales[:LEADING_DIMENSION]
    # The keys are stored. "setting" means period and country.
    arrays = {
        "mean": mean,
        "projection": projection,
        "spread": leading_scales,
        "setting": (component_scales[:, None] * period_place_weights).astype(np.float32),
        "setting_scale": np.array([PERIOD_PLACE_SCALE], np.float32),
        "metric": make_initial_metric(len(leading_scales) + period_place_weights.shape[1]),
        "coarse_scale": np.array([COARSE_SCALE / 3], np.float32),
    }
    leading_components = whitened[:, :LEADING_DIMENSION] * leading_scales
    period_place_components = l2_normalize(leave_one_out) * PERIOD_PLACE_SCALE
    metric_inputs = np.hstack([leading_components, period_place_components]).astype(np.float32)
    card = {"model": "style", "encoder": str(encoder), "width": len(component_scales) + METRIC_RANK}
    return Space(card, arrays, encoder), metric_inputs


def _project_in_chunks(features: Floats, mean: Floats, projection: Floats) -> Floats:
    """Return `(features - mean) @ projection`, without converting all of `features` to float32 at once."""
    return np.vstack([(chunk - mean) @ projection for chunk in iter_chunks(features)])


def _fit_whitening(
    portrait_features: Floats, other_features: Floats, encoder: Encoder
) -> tuple[Floats, Floats, Floats]:
    """Fit regularised PCA whitening to a weighted mixture of both sets of features.

    Returns:
        The mean, the float16 projection to `FINE_DIMENSION` components, and the factor for each component that reverses
        the whitening and normalises the total variance to 1.
    """
    # The features are treated as one block, so that the pooled output has the same weight as each layer.
    pca = fit_pca(np.vstack([portrait_features, other_features[::4]]), replace(encoder, block_count=1), PCA_DIMENSION)
    pca_axes = pca.scale[:, None] * pca.axes
    portrait_covariance = np.cov(_project_in_chunks(portrait_features, pca.mean, pca_axes).T)
    other_covariance = np.cov(_project_in_chunks(other_features, pca.mean, pca_axes).T)
    covariance = (1 - NON_PORTRAIT_WEIGHT) * portrait_covariance + NON_PORTRAIT_WEIGHT * other_covariance
    portrait_mean = portrait_features.mean(0, np.float32)
    other_mean = other_features.mean(0, np.float32)
    mean = (1 - NON_PORTRAIT_WEIGHT) * portrait_mean + NON_PORTRAIT_WEIGHT * other_mean

    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    # `eigh` returns the eigenvalues in ascending order.
    variances = eigenvalues[::-1]
    rotation = eigenvectors[:, ::-1]
    # Adding the mean variance limits the amplification of the weakest components, which are mostly noise.
    divisors = (variances + variances.mean())[:FINE_DIMENSION] ** WHITENING_EXPONENT
    projection = (pca_axes @ rotation[:, :FINE_DIMENSION] / divisors).astype(np.float16)
    component_scales = (divisors / variances[:FINE_DIMENSION].sum() ** 0.5).astype(np.float32)
    return mean, projection, component_scales


def _fit_period_and_place(inputs: Floats, portraits: PortraitDataset) -> tuple[Floats, Floats]:
    """Fit a reduced-rank ridge regression from `inputs` to the period and country of each portrait.

    Returns:
        The weights and the leave-one-out predictions, each with at most `PERIOD_PLACE_DIMENSION` columns.
    """
    years = np.nan_to_num(portraits.years, nan=UNKNOWN_YEAR)
    first_year, last_year = np.nanpercentile(portraits.years, [0.5, 100])
    period_centres = np.arange(first_year, last_year, PERIOD_YEARS)
    period_targets = np.exp(-np.square((years[:, None] - period_centres) / PERIOD_YEARS))
    _, country_ids = np.unique(portraits.countries, return_inverse=True)
    country_targets = np.eye(country_ids.max() + 1)[country_ids] / 2
    targets = np.hstack([period_targets, country_targets])
    targets -= targets.mean(axis=0)

    penalised_gram = inputs.T @ inputs + PERIOD_PLACE_L2_PENALTY * np.eye(inputs.shape[1])
    ridge_operator = np.linalg.solve(penalised_gram, inputs.T)
    weights = ridge_operator @ targets
    predictions = inputs @ weights
    # The leverages, which are the diagonal of the hat matrix, give leave-one-out predictions in closed form.
    leverages = np.einsum("ij,ji->i", inputs, ridge_operator)[:, None]
    leave_one_out = (predictions - leverages * targets) / (1 - leverages)
    output_axes = np.linalg.svd(predictions, full_matrices=False).Vh[:PERIOD_PLACE_DIMENSION].T
    return weights @ output_axes, leave_one_out @ output_axes


def fit_style_space(space: Space, metric_inputs: Floats, portraits: PortraitDataset) -> Space:
    """Return `space` with a metric that is fitted to all triplets, and with the out-of-fold result for each triplet.

    `space` and `metric_inputs` are the results of `build_untrained_space`.
    """
    triplets = portraits.triplets
    fine_vectors, _ = space.compute_components_chunked(portraits.features)

    def fit_scaled_metric(train_mask: Mask) -> tuple[Floats, Floats]:
        """Return the metric for the triplets in `train_mask`, and the factor that scales it to `COARSE_SCALE`."""
        initial_metric = space.arrays["metric"]
        metric = fit_metric(metric_inputs, triplets[train_mask], initial_metric, L2_PENALTY, shrink_to_initial=False)
        total_variance = max((metric_inputs @ metric).var(axis=0).sum(), 1e-12)
        return metric, np.array([COARSE_SCALE / total_variance**0.5], np.float32)

    def evaluate_out_of_fold(fold_count: int, disjoint: bool) -> Integers:
        """Return 1 for each triplet that is predicted correctly out of fold, and 0 for the others.

        With `disjoint`, the training triplets of a fold share no picture with its test triplets.
        """
        fold_ids = assign_triplet_folds(triplets, fold_count, seed=0)
        test_masks = [fold_ids == fold_id for fold_id in range(fold_count)]
        train_masks = (find_disjoint_triplets(triplets, mask) if disjoint else ~mask for mask in test_masks)
        fits = map_in_threads(fit_scaled_metric, train_masks, WORKER_COUNT, buffer_size=fold_count)
        is_correct = np.empty(len(triplets), np.uint8)
        for test_mask, (metric, scale) in zip(test_masks, fits, strict=True):
            fine_margins = compute_triplet_margins(fine_vectors, triplets[test_mask])
            coarse_margins = compute_triplet_margins(metric_inputs @ metric * scale, triplets[test_mask])
            is_correct[test_mask] = fine_margins + coarse_margins > 0
        return is_correct

    metric, scale = fit_scaled_metric(np.ones(len(triplets), bool))
    training_record = {
        TRAINED_ON: compute_answer_keys(portraits.short_hashes[triplets]),
        TRAINING_PICTURES: np.unique(portraits.short_hashes[triplets]),
        LEAVE_ANSWER_OUT: evaluate_out_of_fold(FOLD_COUNT, disjoint=False),
        LEAVE_PICTURES_OUT: evaluate_out_of_fold(DISJOINT_FOLD_COUNT, disjoint=True),
    }
    return replace(space, arrays=space.arrays | training_record | {"metric": metric, "coarse_scale": scale})
