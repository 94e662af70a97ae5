"""Detection of records that deserve a second look. A doubt does not assert that a record is wrong."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from sfumato.arrays import Floats
from sfumato.catalogue.artists.lifespans import POSSIBLE_CAREER, Lifespan, compute_working_years
from sfumato.collection.edits.anomalies import ATYPICAL_REASON, DATE_REASON, FIELD_BY_DOUBT_REASON, LIFETIME_REASON
from sfumato.collection.features.feature_store import FeatureStore
from sfumato.collection.features.traits import compute_traits_for_rows
from sfumato.collection.features.vectors import SpaceVectors
from sfumato.collection.model.image_table import ImageTable, get_year_ranges
from sfumato.collection.model.notebooks import join_records
from sfumato.collection.model.snapshot import Snapshot, check_not_empty
from sfumato.collection.queries.artists import aggregate_lifespans, compute_artist_centroids
from sfumato.evaluation.splits import Mask
from sfumato.recognition.traits.descriptions import join_with_and, list_photograph_artifacts
from sfumato.similarity.attribution.careers import HALF_CAREER_YEARS, MAX_DATE_RANGE_YEARS
from sfumato.similarity.attribution.date_outliers import BANDWIDTH_YEARS, find_date_outliers
from sfumato.store.cache import compute_digest

# The tolerance of a date with "c.".
CIRCA_YEARS = 5
# Under any other qualifier, a work may be much later than the artist, or slightly earlier.
CONTEMPORARY_QUALIFIERS = (None, "attributed to")
# The strength of a lifetime doubt rises from 0.5 towards 1 on this scale.
LIFETIME_GAP_SCALE_YEARS = 25

MIN_DATED_WORKS = 30
MIN_CONTEMPORARY_WORKS = 5
MIN_CAREER_WORKS = 3
MIN_DATE_STRENGTH = 0.2
MAX_DATE_STRENGTH = 0.95

MIN_ARTIST_WORKS = 8
MIN_FALSE_MATCH_RATE = 0.15
# Some artists are hard to distinguish in all their works, so an atypical work must also exceed the artist's median.
MIN_RATIO_TO_MEDIAN_RATE = 4


class Doubt(NamedTuple):
    """One reason to review the record of a snapshot row, with a strength from 0 to 1."""

    row: int
    reason: str
    strength: float
    explanation: str


class WorkingYearBounds(NamedTuple):
    """The years in which each row's artist can have made the work, according to the catalogue.

    Attributes:
        first_years: The earliest year for each row, or NaN if there is no bound.
        last_years: The latest year for each row, or NaN if there is no bound.
        is_from_other_records: Marks the rows whose lifespan comes from other records, which may be a namesake's.
        lifespans: The lifespan of each artist, indexed by `artist_index.codes`.
    """

    first_years: Floats
    last_years: Floats
    is_from_other_records: Mask
    lifespans: list[Lifespan]


def find_doubts(feature_store: FeatureStore) -> pd.DataFrame:
    """Return the doubts that have not been dismissed, strongest first, joined to their records."""
    snapshot = feature_store.snapshot
    check_not_empty(snapshot)
    return snapshot.get_or_compute("doubts", None, lambda: _build_doubt_table(feature_store)).copy()


def _build_doubt_table(feature_store: FeatureStore) -> pd.DataFrame:
    """Compute the table that `find_doubts` caches."""
    snapshot = feature_store.snapshot
    images = snapshot.images
    bounds = _compute_working_year_bounds(images)
    doubts: list[Doubt] = []
    if "artist" in images.field_names and "date" in images.field_names:
        doubts += _iter_lifetime_doubts(images, bounds)
    doubts += _iter_date_doubts(feature_store, bounds)
    doubts += _iter_atypical_doubts(feature_store)

    table = pd.DataFrame(doubts, columns=Doubt._fields).astype({"row": int, "strength": float})
    table = table.assign(
        field=table["reason"].map(FIELD_BY_DOUBT_REASON), work=images.frame["work_id"].to_numpy()[table["row"]]
    )
    # Each field of a work is doubted once. Lifetime doubts come first, so they take precedence over date doubts.
    table = table.drop_duplicates(["work", "field"])
    dismissed_fields = _find_dismissed_fields(snapshot)
    is_open = [key not in dismissed_fields for key in zip(table["work"], table["field"], strict=True)]
    table = table[np.array(is_open, bool)]
    table = table.round({"strength": 3}).sort_values(["strength", "row"], ascending=[False, True], ignore_index=True)
    return join_records(snapshot, table["row"].to_numpy(), {name: table[name] for name in Doubt._fields[1:]})


def _find_dismissed_fields(snapshot: Snapshot) -> set[tuple[int, str]]:
    """Return the `(work_id, field)` pairs whose doubt was dismissed and whose value has not changed since."""
    images = snapshot.images
    decisions = [
        decision for decision in snapshot.dismissals if FIELD_BY_DOUBT_REASON.get(decision.name) in images.field_names
    ]
    rows = images.find_rows(np.array([decision.picture_id for decision in decisions], int))
    dismissed_fields = set()
    for decision, row in zip(decisions, rows, strict=True):
        field = FIELD_BY_DOUBT_REASON[decision.name]
        if row >= 0 and images.frame[field].iat[row] == decision.value:
            dismissed_fields.add((images.frame["work_id"].iat[row], field))
    return dismissed_fields


def _compute_working_year_bounds(images: ImageTable) -> WorkingYearBounds:
    """Return the bounds from each record's lifespan, or else from the widest lifespan in the artist's other records."""
    artist_index = images.artist_index
    widest_lifespans = aggregate_lifespans(images, use_extremes=True)
    lifespans = []
    bounds = []
    for artist in artist_index.artists:
        lifespan = artist.lifespan
        if not any(lifespan):
            lifespan = widest_lifespans.get(artist_index.canonical_names.get(artist, ""), lifespan)
        lifespans.append(lifespan)
        born, died = lifespan.infer_life_dates(POSSIBLE_CAREER)
        first_year, last_year = compute_working_years(born, died, POSSIBLE_CAREER)
        if artist.qualifier not in CONTEMPORARY_QUALIFIERS:
            first_year -= POSSIBLE_CAREER.activity_margin
            last_year = np.inf
        if artist.name:
            bounds.append((first_year, last_year, lifespan != artist.lifespan))
        else:
            bounds.append((-np.inf, np.inf, False))
    bounds_by_artist = np.array(bounds, float).reshape(-1, 3)
    bounds_by_artist[np.isinf(bounds_by_artist)] = np.nan
    first_years, last_years, is_from_other_records = bounds_by_artist[artist_index.codes].T
    return WorkingYearBounds(first_years, last_years, is_from_other_records > 0, lifespans)


def _iter_lifetime_doubts(images: ImageTable, bounds: WorkingYearBounds) -> Iterator[Doubt]:
    """Yield a doubt for each work that is dated outside its artist's working years."""
    start_years, end_years = get_year_ranges(images)
    years_outside = np.fmax(start_years - bounds.last_years, bounds.first_years - end_years)
    years_outside -= CIRCA_YEARS * images.frame["year_circa"].fillna(False).to_numpy(bool)
    # If most of the works that take a lifespan from other records lie outside it, they are by a namesake.
    uses_other_records = bounds.is_from_other_records & ~np.isnan(years_outside)
    is_outside_by_artist = pd.Series(years_outside > 0)[uses_other_records].groupby(images.frame["artist_name"])
    is_namesake = is_outside_by_artist.transform("sum").gt(1) & is_outside_by_artist.transform("mean").gt(0.5)

    for row in np.setdiff1d(np.flatnonzero(years_outside > 0), is_namesake.index[is_namesake]).tolist():
        name = images.frame["artist_name"].iat[row]
        lifespan = bounds.lifespans[images.artist_index.codes[row]]
        strength = 1 - 0.5 * np.exp(-years_outside[row] / LIFETIME_GAP_SCALE_YEARS)
        source = "its record says"
        if bounds.is_from_other_records[row]:
            strength *= 0.9
            source = "other records say"
        explanation = f"{_quote_date(images, row)}, but {source} that {name} {lifespan.format_sentence()}."
        yield Doubt(row, LIFETIME_REASON, strength, explanation)


def _quote_date(images: ImageTable, row: int) -> str:
    """Return the opening of an explanation, which quotes the record's date."""
    return f"Dated \u201c{images.frame['date'].iat[row]}\u201d"


def _format_year(year: float) -> str:
    """Return `year` as a whole number, with "BC" if it is negative."""
    return f"{abs(year):.0f} BC" if year < 0 else f"{abs(year):.0f}"


def _format_year_range(first_year: float, last_year: float) -> str:
    """Return "FIRST to LAST", or a single year if both round to it."""
    first_text = _format_year(first_year)
    last_text = _format_year(last_year)
    return first_text if first_text == last_text else f"{first_text} to {last_text}"


def _iter_date_doubts(feature_store: FeatureStore, bounds: WorkingYearBounds) -> Iterator[Doubt]:
    """Yield a doubt for each date that both a regression on the style vectors and the nearest neighbours contradict."""
    snapshot = feature_store.snapshot
    images = snapshot.images
    start_years, end_years = get_year_ranges(images)
    train_mask = (end_years - start_years <= MAX_DATE_RANGE_YEARS) & ~images.frame["work_id"].duplicated().to_numpy()
    if train_mask.sum() < MIN_DATED_WORKS or snapshot.needs_upgrade:
        return
    space_vectors = SpaceVectors(feature_store, "style")
    inputs = (start_years, end_years, train_mask, images.group_ids)
    cache_key = (snapshot.pictures_cache_key, space_vectors.fingerprint, [compute_digest(array) for array in inputs])
    outliers = snapshot.cache.get_or_compute_array(
        "misfits", cache_key, lambda: find_date_outliers(space_vectors.vectors, *inputs)
    )
    rows, strengths, neighbour_first_years, neighbour_last_years = outliers.T

    years = (start_years + end_years) / 2
    sorted_train_years = np.sort(years[train_mask])
    median_years = _compute_artist_median_years(images, np.where(train_mask, years, np.nan))
    # A date that the artist's lifespan or other works support is more likely correct, and the work merely unusual.
    is_in_lifetime = (start_years <= bounds.last_years) & (end_years >= bounds.first_years)
    fits_artist = is_in_lifetime | (abs(years - median_years) <= HALF_CAREER_YEARS / 2)

    for row, strength, first_year, last_year in zip(
        rows.astype(int).tolist(), strengths.tolist(), neighbour_first_years, neighbour_last_years, strict=True
    ):
        neighbour_range = _format_year_range(first_year, last_year)
        explanation = f"{_quote_date(images, row)}, but most of the works that look like it are from {neighbour_range}."
        if fits_artist[row]:
            strength *= 0.4
            explanation += " The date fits its artist."
        if images.artists[row].qualifier not in CONTEMPORARY_QUALIFIERS and start_years[row] > last_year:
            strength *= 0.5
            explanation += " A copy may well look older than it is."
        window = [years[row] - BANDWIDTH_YEARS, years[row] + BANDWIDTH_YEARS]
        [contemporary_count] = np.diff(np.searchsorted(sorted_train_years, window))
        if contemporary_count <= MIN_CONTEMPORARY_WORKS:
            strength *= 0.7
            explanation += " Few works here are of its own time."
        if strength >= MIN_DATE_STRENGTH:
            yield Doubt(row, DATE_REASON, min(strength, MAX_DATE_STRENGTH), explanation)


def _compute_artist_median_years(images: ImageTable, years: Floats) -> Floats:
    """Return the median of `years` over each row's artist, or NaN if the artist has too few dated works."""
    artists = pd.Series(images.get_unqualified_artists(), dtype="str").replace("", None)
    years_by_artist = pd.Series(years).groupby(artists)
    has_enough_works = years_by_artist.transform("count") >= MIN_CAREER_WORKS
    return years_by_artist.transform("median").where(has_enough_works).to_numpy()


def _iter_atypical_doubts(feature_store: FeatureStore) -> Iterator[Doubt]:
    """Yield a doubt for each work that is further from its artist's centroid than many other artists' works are."""
    snapshot = feature_store.snapshot
    if "artist" not in snapshot.images.field_names or snapshot.needs_upgrade:
        return
    names, centroids = compute_artist_centroids(feature_store)
    for artist_id in np.flatnonzero(centroids.work_counts >= MIN_ARTIST_WORKS).tolist():
        rows = centroids.get_distinct_rows(artist_id)
        false_match_rates = centroids.compute_false_match_rate(artist_id, centroids.compute_typicality(artist_id, rows))
        threshold = max(MIN_FALSE_MATCH_RATE, MIN_RATIO_TO_MEDIAN_RATE * float(np.median(false_match_rates)))
        is_atypical = false_match_rates >= threshold
        if not is_atypical.any():
            continue
        artifacts_by_work = list_photograph_artifacts(compute_traits_for_rows(feature_store, rows[is_atypical], False))
        for row, rate, artifacts in zip(
            rows[is_atypical].tolist(), false_match_rates[is_atypical].tolist(), artifacts_by_work, strict=True
        ):
            explanation = (
                f"Unlike the {len(rows) - 1} other works by {names[artist_id]}: {rate:.0%} of other artists' works are "
                "nearer to them. Atypical does not mean false."
            )
            weight = 0.5
            if artifacts:
                weight = 0.25
                explanation += f" The photograph may be the cause ({join_with_and(artifacts)})."
            yield Doubt(row, ATYPICAL_REASON, rate * weight, explanation)
