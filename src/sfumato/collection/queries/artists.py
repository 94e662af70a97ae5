"""The data of an artist's page: the works, how their style changed, and similar artists."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np
import pandas as pd

from sfumato.arrays import Floats, Integers
from sfumato.catalogue.artists import parse_artist
from sfumato.catalogue.artists.lifespans import Lifespan
from sfumato.catalogue.table import fold_text
from sfumato.catalogue.writers import to_row_dicts
from sfumato.collection.edits.records import LIST_ARTISTS_HINT
from sfumato.collection.features.feature_store import FeatureStore
from sfumato.collection.features.traits import compute_traits_for_rows
from sfumato.collection.features.vectors import SpaceVectors, load_initial_style_space
from sfumato.collection.model.image_table import ImageTable, compute_midpoint_years
from sfumato.collection.model.snapshot import Snapshot
from sfumato.collection.queries.attribution import fit_career_date_model
from sfumato.errors import NotListedError, SfumatoError
from sfumato.recognition.traits.vocabulary import TRAIT_SCALES
from sfumato.similarity.attribution.career_dates import MAX_CAREER_DATE_RANGE_YEARS, MIN_WORKS
from sfumato.similarity.attribution.careers import HALF_CAREER_YEARS
from sfumato.similarity.attribution.centroids import ArtistCentroids

MAX_SIMILAR_ARTISTS = 10
MAX_TYPICALITY_EXAMPLES = 4
MIN_WORKS_TO_RANK = 4
# A partial name resolves to the artist who has at least this fraction of the matching works.
MIN_DOMINANT_FRACTION = 0.8
MAX_SUGGESTED_NAMES = 10
PHASE_COUNT = 3
# A change in a trait is reported if its p-value is below this level, and its size is at least this fraction of the
# scale's `min_difference`.
SIGNIFICANCE_LEVEL = 0.01
MIN_RELATIVE_CHANGE = 0.25
ARTIST_PAGE_CAUTION = (
    "This rests on the photographs in this collection alone. Near means alike in look, and says nothing of "
    "influence or training. An atypical work is not a false one."
)


def aggregate_lifespans(images: ImageTable, use_extremes: bool = False) -> dict[str, Lifespan]:
    """Return each artist's lifespan by canonical name, taking the most frequent value where records differ.

    With `use_extremes`, take the earliest birth and the latest death instead.
    """
    artist_index = images.artist_index
    counters_by_name: dict[str, list[Counter[Any]]] = defaultdict(lambda: [Counter() for _ in Lifespan._fields])
    for artist, picture_count in zip(artist_index.artists, np.bincount(artist_index.codes).tolist(), strict=True):
        for field_index, value in enumerate(artist.lifespan):
            if value and artist in artist_index.canonical_names:
                counters_by_name[artist_index.canonical_names[artist]][field_index][value] += picture_count

    lifespans = {}
    for name, counters in counters_by_name.items():
        lifespan = Lifespan(*(max(counter, key=counter.__getitem__, default=None) for counter in counters))
        if use_extremes:
            birth_years, death_years, _ = counters
            lifespan = lifespan._replace(born=min(birth_years, default=None), died=max(death_years, default=None))
        lifespans[name] = lifespan
    return lifespans


def compute_artist_centroids(feature_store: FeatureStore) -> tuple[list[str], ArtistCentroids]:
    """Return the names of the artists with a securely attributed work, and their centroids, indexed like the names."""
    snapshot = feature_store.snapshot

    def build_centroids() -> tuple[list[str], ArtistCentroids]:
        artists = pd.Series(snapshot.images.get_unqualified_artists(), dtype="str").replace("", None)
        artist_ids, names = pd.factorize(artists)
        fine_dimension = load_initial_style_space("style", snapshot.collection_directory).arrays["projection"].shape[1]
        vectors = SpaceVectors(feature_store, "style").vectors
        return list(names), ArtistCentroids(vectors, fine_dimension, artist_ids, snapshot.images.group_ids)

    return snapshot.get_or_compute("manners", None, build_centroids)


def resolve_artist_name(snapshot: Snapshot, text: str) -> str:
    """Return the canonical name of the artist whom `text` names, by any spelling or by some words of the name.

    Raises:
        NotListedError: No artist matches.
        SfumatoError: The collection has no artists, or `text` is ambiguous.
    """
    images = snapshot.images
    canonical_names = images.artist_index.canonical_names
    if not canonical_names:
        raise SfumatoError("No work has an artist.", "Add a catalogue with an artist column.")
    if text in canonical_names.values():
        return text
    query_words = set(fold_text(parse_artist(text).name or text).split())
    candidates = [
        (set(fold_text(spelling or "").split()), name)
        for artist, name in canonical_names.items()
        for spelling in (artist.name, name)
    ]
    matches = {name for words, name in candidates if query_words == words}
    if query_words and not matches:
        matches = {name for words, name in candidates if query_words < words}
    if not matches:
        raise NotListedError(f"No artist is spelled {text!r}.", LIST_ARTISTS_HINT)
    work_counts = images.frame["artist_name"].value_counts()
    work_counts = work_counts.loc[work_counts.index.isin(matches)]
    if work_counts.iloc[0] < MIN_DOMINANT_FRACTION * work_counts.sum():
        suggestions = "; ".join(work_counts.index[:MAX_SUGGESTED_NAMES])
        raise SfumatoError(f"{text!r} may mean {suggestions}.", "Give the whole name.")
    return work_counts.index[0]


def build_artist_page(feature_store: FeatureStore, text: str) -> dict[str, Any]:
    """Return the JSON-compatible data of the page of the artist whom `text` names."""
    snapshot = feature_store.snapshot
    images = snapshot.images
    name = resolve_artist_name(snapshot, text)
    names, centroids = compute_artist_centroids(feature_store)
    lifespans = aggregate_lifespans(images)
    rows = np.flatnonzero(images.frame["artist_name"] == name)
    rows = rows[np.argsort(compute_midpoint_years(images)[rows], kind="stable")]
    # An artist whose works are all qualified ("follower of") has no centroid.
    artist_id = names.index(name) if name in names else None
    typicality = np.full(len(rows), np.nan) if artist_id is None else centroids.compute_typicality(artist_id, rows)
    works = _serialize_works(snapshot, rows, typicality)
    page: dict[str, Any] = {
        "name": name,
        **lifespans.get(name, Lifespan()).to_dict(),
        "works": [work for work in works if not work["qualifier"]],
        "qualified": [work for work in works if work["qualifier"]],
        "most_typical": [],
        "least_typical": [],
        "phases": [],
        "changes": [],
        "near": [],
        "dating": None,
        "caution": ARTIST_PAGE_CAUTION,
    }
    if artist_id is None:
        return page

    distinct_rows = centroids.get_distinct_rows(artist_id)
    if len(distinct_rows) >= MIN_WORKS_TO_RANK:
        order = np.argsort(-centroids.compute_typicality(artist_id, distinct_rows), kind="stable")
        ranked_ids = images.picture_ids[distinct_rows[order]].tolist()
        example_count = min(MAX_TYPICALITY_EXAMPLES, len(ranked_ids) // 3)
        page["most_typical"] = ranked_ids[:example_count]
        page["least_typical"] = ranked_ids[::-1][:example_count]
    else:
        noun = "works" if len(distinct_rows) > 1 else "work"
        page["caution"] = (
            f"With only {len(distinct_rows)} secure {noun} here, little can be said of a manner. {ARTIST_PAGE_CAUTION}"
        )

    similar_ids, similarities = centroids.find_similar_artists(artist_id, MAX_SIMILAR_ARTISTS)
    page["near"] = [
        {
            "artist": names[other_id],
            "likeness": round(similarity, 3),
            **lifespans.get(names[other_id], Lifespan()).to_dict(),
            "works": int(centroids.work_counts[other_id]),
            "picture_id": _find_closest_picture(
                snapshot, centroids, centroids.get_distinct_rows(other_id), distinct_rows
            ),
        }
        for other_id, similarity in zip(similar_ids.tolist(), similarities.tolist(), strict=True)
    ]

    precise_years = compute_midpoint_years(images, MAX_CAREER_DATE_RANGE_YEARS)
    dated_rows = distinct_rows[~np.isnan(precise_years[distinct_rows])]
    if len(dated_rows) >= MIN_WORKS:
        years_from_median = abs(precise_years[dated_rows] - np.median(precise_years[dated_rows]))
        career_rows = dated_rows[years_from_median <= HALF_CAREER_YEARS]
        page["phases"], page["changes"] = _analyze_development(feature_store, centroids, career_rows, precise_years)

    space_vectors = SpaceVectors(feature_store, "style")
    if career_model := fit_career_date_model(snapshot, space_vectors, name, None):
        page["dating"] = career_model.validation_summary
        for work, row in zip(works, rows.tolist(), strict=True):
            if np.isnan(precise_years[row]) and not work["qualifier"]:
                work["likely_date"] = career_model.estimate_date(space_vectors.vectors[row : row + 1][0])
    return page


def _serialize_works(snapshot: Snapshot, rows: Integers, typicality: Floats) -> list[dict[str, Any]]:
    """Return the page's entry for each of `rows`, with `likely_date` left as None."""
    frame = snapshot.images.frame.iloc[rows].reindex(columns=["picture_id", "title", "date", "artist_qualifier"])
    frame = frame.rename(columns={"artist_qualifier": "qualifier"}).assign(
        year=pd.array(compute_midpoint_years(snapshot.images)[rows].round(), "Int64"),
        typicality=typicality.astype(float).clip(0, 1).round(3),
        likely_date=None,
    )
    return to_row_dicts(frame)


def _find_closest_picture(
    snapshot: Snapshot, centroids: ArtistCentroids, candidate_rows: Integers, target_rows: Integers
) -> int:
    """Return the picture id of the candidate with the highest total cosine similarity to `target_rows`."""
    scores = centroids.compute_unit_vectors(candidate_rows) @ centroids.compute_unit_vectors(target_rows).sum(axis=0)
    return int(snapshot.images.picture_ids[candidate_rows[scores.argmax()]])


def _analyze_development(
    feature_store: FeatureStore, centroids: ArtistCentroids, rows: Integers, years: Floats
) -> tuple[list[dict[str, Any]], list[str]]:
    """Split `rows` into phases by quantiles of `years`, and return the phases and sentences on the traits that changed.

    `years` covers the whole snapshot. Both lists are empty if there are too few works or distinct years.
    """
    rows = rows[np.argsort(years[rows], kind="stable")]
    work_years = years[rows]
    if len(rows) < MIN_WORKS or len(np.unique(work_years)) < PHASE_COUNT:
        return [], []
    traits = compute_traits_for_rows(feature_store, rows)[list(TRAIT_SCALES)]
    # Splitting by value keeps the works of one year in one phase.
    boundaries = np.quantile(work_years, np.arange(1, PHASE_COUNT) / PHASE_COUNT)
    phase_ids = np.searchsorted(boundaries, work_years)
    phase_medians = traits.groupby(phase_ids).median().round(2)

    phases = []
    for phase_id, median_traits in zip(phase_medians.index, to_row_dicts(phase_medians), strict=True):
        phase_rows = rows[phase_ids == phase_id]
        phases.append(
            {
                "first": int(years[phase_rows[0]]),
                "last": int(np.ceil(years[phase_rows[-1]])),
                "works": len(phase_rows),
                "picture_id": _find_closest_picture(feature_store.snapshot, centroids, phase_rows, phase_rows),
                "traits": median_traits,
            }
        )
    return phases, _describe_trait_changes(traits, work_years, phase_medians)


def _describe_trait_changes(traits: pd.DataFrame, years: Floats, phase_medians: pd.DataFrame) -> list[str]:
    """Describe each trait that differs between the first and last phase, if Spearman's correlation confirms a trend."""
    from scipy.stats import spearmanr

    changes = []
    for name, scale in TRAIT_SCALES.items():
        has_value = traits[name].notna()
        early, late = phase_medians[name].iloc[[0, -1]]
        if abs(late - early) >= MIN_RELATIVE_CHANGE * scale.min_difference and has_value.sum() >= MIN_WORKS:
            trend = spearmanr(years[has_value], traits[name][has_value])
            if trend.pvalue < SIGNIFICANCE_LEVEL and trend.statistic * (late - early) > 0:
                period = "later" if late > early else "earlier"
                lower, higher = sorted((early, late))
                changes.append(f"The {period} works are {scale.comparative} ({higher:.2f} against {lower:.2f}).")
    return changes
