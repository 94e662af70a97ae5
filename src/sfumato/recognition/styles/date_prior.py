"""A prior over styles given a work's date, with tails that allow for revivals and wrong dates."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sfumato.arrays import Floats

MIN_YEAR = 0
MAX_YEAR = 2100
# The floor on a style's weight before its period, where only a wrong date can explain it.
MIN_WEIGHT_BEFORE_PERIOD = 0.001
# The floor after its period, where a revival can also explain it.
MIN_WEIGHT_AFTER_PERIOD = 0.004
# The assumed length of a date range with one open end, such as "after 1650".
OPEN_RANGE_YEARS = 40


class StylePeriod(NamedTuple):
    """The years in which a style has weight 1, and the exponential decay of its weight outside them.

    Attributes:
        start: The first year.
        end: The last year.
        rise_years: The number of years over which the weight falls by a factor of e, before `start`.
        decay_years: The same, after `end`.
    """

    start: int
    end: int
    rise_years: int
    decay_years: int


STYLE_PERIODS = {
    "Byzantine": StylePeriod(500, MAX_YEAR, 100, 1),
    "Western Medieval": StylePeriod(600, 1420, 100, 35),
    "Proto-Renaissance": StylePeriod(1260, 1410, 25, 15),
    "Early Renaissance": StylePeriod(1410, 1492, 12, 8),
    "Northern Renaissance": StylePeriod(1420, 1570, 12, 18),
    "High Renaissance": StylePeriod(1492, 1530, 8, 14),
    "Mannerism": StylePeriod(1527, 1598, 7, 9),
    "Baroque": StylePeriod(1600, 1715, 8, 16),
    "Ukiyo-e": StylePeriod(1660, 1915, 25, 20),
    "Rococo": StylePeriod(1718, 1782, 9, 10),
    "Neoclassicism": StylePeriod(1768, 1822, 10, 14),
    "Romanticism": StylePeriod(1798, 1860, 10, 18),
    "Academic Art": StylePeriod(1840, 1900, 12, 12),
    "Realism": StylePeriod(1848, 1905, 9, 45),
    "Impressionism": StylePeriod(1870, 1920, 5, 22),
    "Symbolism": StylePeriod(1880, 1920, 10, 18),
    "Post-Impressionism": StylePeriod(1886, 1925, 4, 18),
    "Pointillism": StylePeriod(1885, 1912, 2, 12),
    "Naive Art": StylePeriod(1885, MAX_YEAR, 50, 1),
    "Art Nouveau": StylePeriod(1890, 1920, 5, 14),
    "Fauvism": StylePeriod(1904, 1915, 3, 20),
    "Expressionism": StylePeriod(1905, 1950, 7, 35),
    "Cubism": StylePeriod(1908, 1930, 2, 18),
    "Surrealism": StylePeriod(1923, 1965, 4, 40),
    "Abstract Expressionism": StylePeriod(1945, 1970, 5, 40),
    "Color Field": StylePeriod(1950, 1980, 3, 30),
    "Pop Art": StylePeriod(1958, 1985, 4, 50),
    "Minimalism": StylePeriod(1959, 1985, 5, 50),
}


@functools.cache
def _compute_cumulative_weights(styles: tuple[str, ...]) -> Floats:
    """Return the exclusive prefix sums of each style's weight over the years, shape (years + 1, styles)."""
    starts, ends, rise_years, decay_years = np.array([STYLE_PERIODS[style] for style in styles]).T
    years = np.arange(MIN_YEAR, MAX_YEAR + 1)[:, None]
    years_before = np.maximum(starts - years, 0)
    years_after = np.maximum(years - ends, 0)
    weights = np.exp(-years_before / rise_years - years_after / decay_years)
    weights = np.maximum(weights, np.where(years < starts, MIN_WEIGHT_BEFORE_PERIOD, MIN_WEIGHT_AFTER_PERIOD))
    return np.vstack([np.zeros(len(styles)), weights.cumsum(axis=0)])


def compute_date_weights(styles: Sequence[str], start_years: Floats, end_years: Floats) -> Floats:
    """Return each style's mean weight over each work's date range, shape (works, styles).

    An open end of a range is NaN. A work with two NaN ends is undated, and gets weight 1 for every style.
    """
    first_years = np.where(np.isnan(start_years), end_years - OPEN_RANGE_YEARS, start_years)
    last_years = np.where(np.isnan(end_years), start_years + OPEN_RANGE_YEARS, end_years)
    year_indices = np.nan_to_num([first_years, last_years]).clip(MIN_YEAR, MAX_YEAR).astype(int) - MIN_YEAR
    first_indices, last_indices = np.sort(year_indices, axis=0)
    cumulative_weights = _compute_cumulative_weights(tuple(styles))
    year_counts = last_indices + 1 - first_indices
    mean_weights = (cumulative_weights[last_indices + 1] - cumulative_weights[first_indices]) / year_counts[:, None]
    return np.where(np.isnan(first_years)[:, None], 1, mean_weights).astype(np.float32)


def apply_date_weights(probabilities: Floats, weights: Floats) -> Floats:
    """Multiply `probabilities` by `weights`, both of shape (works, styles), and renormalize each row."""
    weighted = probabilities * weights
    return weighted / weighted.sum(axis=1, keepdims=True)
