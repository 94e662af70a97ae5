"""Date estimation by the weighted median year of a picture's neighbours, with normalized conformal intervals."""

import functools
from collections.abc import Iterator

import numpy as np
from threadpoolctl import threadpool_limits

from sfumato.arrays import Floats, Integers
from sfumato.progress import track_progress
from sfumato.similarity.attribution.gallery import Gallery, batch_by_similarity, sample_rows
from sfumato.similarity.search.index import VectorIndex

DATE_COVERAGE = 0.8
# With fewer dated neighbours, an interval cannot be trusted to reach that coverage.
MIN_DATED_WORKS = 10
# The multiplier when there are no calibration scores, which widens an interval to the whole range of years.
UNCALIBRATED_MULTIPLIER = 1e4

# The estimated year, and the first and last year of an interval that has coverage `DATE_COVERAGE`.
DateEstimate = tuple[int, int, int]


class DateEstimator:
    """Estimates a picture's date from a collection's dated works. It calibrates itself on first use."""

    def __init__(self, index: VectorIndex, years: Floats, groups: Integers, artist_groups: Integers) -> None:
        """Store the collection's data, each array of shape (works,).

        Args:
            index: The vectors of all works.
            years: The year of each work, or NaN if it is undated.
            groups: The identity group of each work.
            artist_groups: Group ids that are shared by the works of one artist, which calibration holds out together.
        """
        self._vectors = index.vectors
        self._gallery = Gallery(index, ~np.isnan(years))
        self._years = years
        self._groups = groups
        self._artist_groups = artist_groups
        self._year_range = (np.nanmin(years, initial=np.inf), np.nanmax(years, initial=-np.inf))

    def estimate_date(self, vector: Floats, excluded_group: int | None) -> DateEstimate | None:
        """Estimate a date from the dated works outside `excluded_group`, or return None if there are too few."""
        excluded = self._groups == (-1 if excluded_group is None else excluded_group)
        return self._estimate_interval(vector, self._gallery.find_neighbours(vector, excluded))

    def estimate_dates(self, rows: Integers, exclude_artist: bool = False) -> list[DateEstimate | None]:
        """Apply `estimate_date` to a batch of the collection's `rows`, each without its own group or its artist's."""
        exclusion_groups = self._artist_groups if exclude_artist else self._groups
        return [
            self._estimate_interval(vector, neighbour_rows)
            for vector, neighbour_rows in self._iter_neighbours(rows, exclusion_groups)
        ]

    def _iter_neighbours(self, rows: Integers, exclusion_groups: Integers) -> Iterator[tuple[Floats, Integers]]:
        """Yield each row's vector, and its neighbours among the works with another id in `exclusion_groups`."""
        vectors = self._vectors[rows]
        neighbours = list(self._gallery.iter_neighbours(vectors, exclusion_groups, exclusion_groups[rows].tolist()))
        # The limit applies to the caller's loop, whose linear systems are too small to gain from BLAS threads.
        with threadpool_limits(1):
            yield from zip(vectors, neighbours, strict=True)

    def _estimate_interval(self, vector: Floats, neighbour_rows: Integers) -> DateEstimate | None:
        """Return the year and its conformal interval, clipped to the collection's years, or None for too few rows."""
        if len(neighbour_rows) < MIN_DATED_WORKS:
            return None
        year, deviation = self._estimate_year_and_deviation(vector, neighbour_rows)
        margin = self.conformal_multiplier * deviation
        start_year, end_year = np.clip([year - margin, year + margin], *self._year_range)
        return round(year), int(np.floor(start_year)), int(np.ceil(end_year))

    def _estimate_year_and_deviation(self, vector: Floats, neighbour_rows: Integers) -> tuple[float, float]:
        """Return the kernel-weighted median of the neighbours' years, and their mean absolute deviation plus 1."""
        years = self._years[neighbour_rows]
        weights = np.maximum(self._gallery.compute_kernel_weights(vector, neighbour_rows).weights, 1e-9)
        median_year = np.quantile(years, 0.5, weights=weights, method="inverted_cdf")
        return float(median_year), float(np.average(np.abs(years - median_year), weights=weights) + 1)

    @functools.cached_property
    def conformal_multiplier(self) -> float:
        """The conformal quantile of absolute error / deviation, over a sample of works with their artist held out."""
        batches = batch_by_similarity(self._vectors, sample_rows(self._gallery.member_mask))
        nonconformity_scores = []
        for rows in track_progress(batches, len(batches), "Calibrating dates"):
            neighbours = self._iter_neighbours(rows, self._artist_groups)
            for row, (vector, neighbour_rows) in zip(rows.tolist(), neighbours, strict=True):
                if len(neighbour_rows) < MIN_DATED_WORKS:
                    # Other artists have too few dated works, so only the work's own group is held out.
                    neighbour_rows = self._gallery.find_neighbours(vector, self._groups == self._groups[row])
                if len(neighbour_rows):
                    year, deviation = self._estimate_year_and_deviation(vector, neighbour_rows)
                    nonconformity_scores.append(abs(self._years[row] - year) / deviation)
        if not nonconformity_scores:
            return UNCALIBRATED_MULTIPLIER
        quantile = min(1, DATE_COVERAGE * (1 + 1 / len(nonconformity_scores)))
        return float(np.quantile(nonconformity_scores, quantile, method="higher"))
