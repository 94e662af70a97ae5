"""Date estimation within a career, date outliers, and the two-stage detail search, on synthetic vectors."""

import numpy as np
import pytest

from sfumato.arrays import l2_normalize
from sfumato.pictures.borders import Crop
from sfumato.similarity.attribution.career_dates import CareerDateEstimator
from sfumato.similarity.attribution.date_outliers import find_date_outliers
from sfumato.similarity.search import patches


def sample_vectors(years, bandwidth_years, rng):
    """Return noisy radial basis features of `years`, so that works with similar dates have similar vectors."""
    centres = np.linspace(years.min(), years.max(), 24)
    features = np.exp(-np.square((years[:, None] - centres) / bandwidth_years))
    return features + rng.normal(0, 0.1, features.shape)


def test_leave_one_out_errors_predict_the_error_on_held_out_works():
    rng = np.random.default_rng(0)
    years = rng.uniform(1630, 1670, 400)
    vectors = sample_vectors(years, 8, rng)
    estimator = CareerDateEstimator(vectors[:100], years[:100])
    estimates = [estimator.estimate_date(vector) for vector in vectors[100:]]
    predicted_years, start_years, end_years = np.array(estimates).T
    true_years = years[100:]

    leave_one_out_error = np.median(estimator.leave_one_out_errors)
    assert np.median(abs(predicted_years - true_years)) == pytest.approx(leave_one_out_error, abs=0.5)
    assert leave_one_out_error < 2
    coverage = ((start_years <= true_years) & (true_years <= end_years)).mean()
    assert 0.75 < coverage < 0.97

    noise_estimator = CareerDateEstimator(rng.normal(size=(100, 300)), years[:100])
    assert np.median(noise_estimator.leave_one_out_errors) > 7


def test_shifted_dates_are_outliers_and_open_or_missing_dates_are_not():
    rng = np.random.default_rng(1)
    years = rng.uniform(1500, 1900, 300)
    vectors = sample_vectors(years, 40, rng).astype(np.float32)
    start_years = years.copy()
    start_years[:5] += 120
    end_years = start_years.copy()
    start_years[[5, 7]] = np.nan
    end_years[[6, 7]] = np.nan
    outliers = find_date_outliers(
        vectors, start_years, end_years, train_mask=start_years == end_years, groups=np.arange(300)
    )
    assert set(outliers[:, 0]) == set(range(5))


def test_detail_search_finds_a_copied_region_with_a_small_shortlist(monkeypatch):
    monkeypatch.setattr(patches, "SHORTLIST_SIZE", 10)
    patch_grids = (127 * l2_normalize(np.random.default_rng(2).normal(size=(200, 7, 7, 32)))).astype(np.int8)
    patch_grids[150, 4:6, 3:6] = patch_grids[0, 1:3, 0:3]
    patch_features = patch_grids.reshape(200, -1)
    query = patches.DetailQuery(patch_features[0], Crop(0, 1 / 7, 3 / 7, 3 / 7))
    rows, scores, boxes = patches.find_detail(patch_features, np.arange(1, 200), [query], 3)
    assert rows[0] == 150
    assert scores[0] > 0.95
    assert scores[1] < 0.4
    assert boxes[0] == pytest.approx((3 / 7, 4 / 7, 6 / 7, 6 / 7), abs=0.002)
