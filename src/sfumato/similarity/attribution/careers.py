"""The years and places in which each artist worked according to the catalogue, and how well a work matches them."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sfumato.arrays import Floats, Integers
from sfumato.catalogue.artists.lifespans import PLAUSIBLE_CAREER, compute_working_years

# Without life dates, an artist is assumed to have been active this long before and after the dated works.
MARGIN_YEARS = 10
# That range extends at most this far from the median date, since catalogue dates contain errors.
HALF_CAREER_YEARS = 45
# A wider date range, such as a century, is no evidence of a year.
MAX_DATE_RANGE_YEARS = 50
# The bandwidth of the Gaussian kernel density estimate of an artist's dates.
DATE_BANDWIDTH_YEARS = 8


class WorkMetadata(NamedTuple):
    """The catalogue's date range and place id for one work. An open or unknown end is NaN, and an unknown place -1."""

    start: float = math.nan
    end: float = math.nan
    place: int = -1

    @property
    def is_dated(self) -> bool:
        """Whether both ends of the date range are known."""
        return not math.isnan(self.start + self.end)


@dataclass(frozen=True)
class MetadataTable:
    """The catalogue data that attribution uses. Every array but `lifespans` has shape (works,).

    Attributes:
        artist_ids: The artist, or -1 for a work that is not securely attributed.
        group_ids: The identity group. Works in the same group are never evidence for each other.
        start_years: The start of the date range, or NaN.
        end_years: The end of the date range, or NaN.
        place_ids: The place, or -1.
        lifespans: The years of birth and death, or NaN, shape (artists, 2).
    """

    artist_ids: Integers
    group_ids: Integers
    start_years: Floats
    end_years: Floats
    place_ids: Integers
    lifespans: Floats

    def get_metadata(self, row: int) -> WorkMetadata:
        """Return the date range and the place of the work at `row`."""
        return WorkMetadata(float(self.start_years[row]), float(self.end_years[row]), int(self.place_ids[row]))

    def compute_midpoint_years(self) -> Floats:
        """Return the midpoint of each date range, or NaN if the range is open or exceeds `MAX_DATE_RANGE_YEARS`."""
        is_precise = self.end_years - self.start_years <= MAX_DATE_RANGE_YEARS
        return np.where(is_precise, (self.start_years + self.end_years) / 2, np.nan)


class CareerMatch(NamedTuple):
    """How well a work's metadata matches one artist.

    Attributes:
        work_count: The number of the artist's works outside the excluded group.
        date_log_ratio: The log likelihood ratio of the work's date for this artist against a baseline, or 0 if unknown.
        place_log_ratio: The same for the work's place.
        is_ruled_out: Whether the work's date is outside the artist's active years.
    """

    work_count: int
    date_log_ratio: float
    place_log_ratio: float
    is_ruled_out: bool


class Careers:
    """An index of a `MetadataTable` by artist."""

    def __init__(self, metadata_table: MetadataTable) -> None:
        self._metadata_table = metadata_table
        order = np.argsort(metadata_table.artist_ids, kind="stable")
        # The first bin, which is dropped, holds the works with artist id -1.
        work_counts = np.bincount(metadata_table.artist_ids + 1, minlength=len(metadata_table.lifespans) + 1)
        self._rows_by_artist = np.split(order, np.cumsum(work_counts)[:-1])[1:]

    def get_artist_rows(self, artist_id: int, excluded_group: int | None = None) -> Integers:
        """Return the rows of the artist's works, except those in `excluded_group`."""
        rows = self._rows_by_artist[artist_id]
        return rows if excluded_group is None else rows[self._metadata_table.group_ids[rows] != excluded_group]

    def compute_match(self, artist_id: int, metadata: WorkMetadata, excluded_group: int | None) -> CareerMatch:
        """Compare `metadata` with the artist's lifespan, and with the artist's works outside `excluded_group`."""
        table = self._metadata_table
        rows = self.get_artist_rows(artist_id, excluded_group)
        dated_rows = rows[~np.isnan(table.start_years[rows] + table.end_years[rows])]
        start_years = table.start_years[dated_rows]
        end_years = table.end_years[dated_rows]
        place_ids = table.place_ids[rows]
        birth_year, death_year = table.lifespans[artist_id].tolist()
        first_year, last_year = estimate_active_years(birth_year, death_year, start_years, end_years)
        return CareerMatch(
            work_count=len(rows),
            date_log_ratio=_compute_date_log_ratio(metadata, start_years, end_years),
            place_log_ratio=_compute_place_log_ratio(metadata.place, place_ids[place_ids >= 0]),
            is_ruled_out=metadata.start > last_year or metadata.end < first_year,
        )


def estimate_active_years(
    birth_year: float, death_year: float, start_years: Floats, end_years: Floats
) -> tuple[float, float]:
    """Return the first and the last year in which an artist can have worked, which are infinite without evidence.

    The date ranges of the artist's works, `start_years` to `end_years`, are used only if a life date is NaN.
    """
    first_year = -math.inf
    last_year = math.inf
    if len(start_years) and math.isnan(birth_year + death_year):
        is_precise = end_years - start_years <= MAX_DATE_RANGE_YEARS
        if is_precise.any():
            midpoints = np.sort(start_years[is_precise] + end_years[is_precise]) / 2
            median_year = midpoints[len(midpoints) // 2]
            first_year = max(midpoints[0] - MARGIN_YEARS, median_year - HALF_CAREER_YEARS)
            last_year = min(midpoints[-1] + MARGIN_YEARS, median_year + HALF_CAREER_YEARS)
        else:
            first_year = float(start_years.min())
            last_year = float(end_years.max())
    return compute_working_years(birth_year, death_year, PLAUSIBLE_CAREER, default=(first_year, last_year))


def _compute_date_log_ratio(metadata: WorkMetadata, start_years: Floats, end_years: Floats) -> float:
    """Return the shifted log of an unnormalized kernel density estimate of an artist's dates at the work's date."""
    if not (metadata.is_dated and len(start_years)):
        return 0.0
    # A date range is a uniform distribution, whose variance is its squared length / 12.
    query_variance = DATE_BANDWIDTH_YEARS**2 + (metadata.end - metadata.start) ** 2 / 12
    variances = query_variance + np.square(end_years - start_years) / 12
    midpoint_differences = (start_years + end_years - metadata.start - metadata.end) / 2
    kernel_values = np.exp(-np.square(midpoint_differences) / variances / 2)
    density = kernel_values @ np.sqrt(query_variance / variances) / len(start_years)
    return math.log(density + 0.003) + 1


def _compute_place_log_ratio(place_id: int, artist_place_ids: Integers) -> float:
    """Return the shifted log of the additively smoothed frequency of `place_id` among an artist's works."""
    if place_id < 0 or not len(artist_place_ids):
        return 0.0
    match_count = np.count_nonzero(artist_place_ids == place_id)
    return math.log((match_count + 0.1) / (len(artist_place_ids) + 0.5)) + 0.5
