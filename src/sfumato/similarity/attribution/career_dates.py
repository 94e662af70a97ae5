"""Estimation of a work's date within its artist's career, from that artist's dated works."""

import numpy as np

from sfumato.arrays import Floats
from sfumato.similarity.attribution.careers import HALF_CAREER_YEARS
from sfumato.similarity.attribution.date_estimation import DATE_COVERAGE, DateEstimate
from sfumato.similarity.attribution.date_outliers import compute_leave_one_out

# The bounds on the number of dated works that an estimator is fitted to.
MIN_WORKS = 8
MAX_WORKS = 500
# A work with a wider date range cannot distinguish one part of a career from another.
MAX_CAREER_DATE_RANGE_YEARS = 20
L2_PENALTY = 0.1
# The prior variance of the intercept, in units of the kernel. It is large, so that the mean year is barely penalized.
INTERCEPT_VARIANCE = 100.0


class CareerDateEstimator:
    """Kernel ridge regression from vectors to years with a linear kernel, and jackknife prediction intervals.

    Attributes:
        leave_one_out_errors: The absolute leave-one-out error of each training work, in years.
    """

    def __init__(self, vectors: Floats, years: Floats) -> None:
        """Fit the regression to `vectors`, shape (works, dimension), and `years`, shape (works,)."""
        self._mean_vector = vectors.mean(axis=0)
        self._median_year = float(np.median(years))
        self._centred_vectors = (vectors - self._mean_vector).astype(float)
        self._total_variance = max(np.square(self._centred_vectors).sum() / len(years), 1e-9)
        year_offsets = years - self._median_year
        # Clipping keeps a catalogue date in the wrong century from distorting the whole fit.
        targets = year_offsets.clip(-HALF_CAREER_YEARS, HALF_CAREER_YEARS)
        self._target_range = (targets.min(), targets.max())
        kernel = self._compute_kernel(self._centred_vectors)
        regularized_inverse = np.linalg.inv(kernel + L2_PENALTY * np.eye(len(years)))
        self._dual_coefficients = regularized_inverse @ targets
        leverage = np.vecdot(kernel, regularized_inverse)
        held_out_offsets = compute_leave_one_out(kernel @ self._dual_coefficients, targets, leverage)
        self.leave_one_out_errors = np.abs(held_out_offsets - year_offsets)

    def _compute_kernel(self, centred_vectors: Floats) -> Floats:
        """Return the linear kernel between `centred_vectors` and the training works, shape (..., works)."""
        return centred_vectors @ self._centred_vectors.T / self._total_variance + INTERCEPT_VARIANCE

    def estimate_date(self, vector: Floats) -> DateEstimate:
        """Return the predicted year, clipped to the range of the training years, and its prediction interval."""
        year_offset = self._compute_kernel(vector - self._mean_vector) @ self._dual_coefficients
        year = self._median_year + np.clip(year_offset, *self._target_range)
        quantile = min(1, DATE_COVERAGE * (1 + 1 / len(self.leave_one_out_errors)))
        margin = np.quantile(self.leave_one_out_errors, quantile)
        return round(year), int(np.floor(year - margin)), int(np.ceil(year + margin))
