"""Attribution and date estimation, for one picture or for all the unattributed works of a collection."""

import io
from collections.abc import Container, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

from sfumato.arrays import Floats, Integers
from sfumato.catalogue.artists.lifespans import PLAUSIBLE_CAREER
from sfumato.catalogue.dates import parse_date
from sfumato.collection.features.feature_store import FeatureStore
from sfumato.collection.features.vectors import SpaceVectors
from sfumato.collection.model.image_table import ImageTable, get_year_ranges, map_distinct
from sfumato.collection.model.notebooks import AttributionResult, join_records
from sfumato.collection.model.snapshot import Snapshot, check_not_empty
from sfumato.collection.queries.query_images import QueryImage
from sfumato.collection.queries.search import detect_duplicate_matches
from sfumato.errors import SfumatoError
from sfumato.evaluation.splits import Mask
from sfumato.progress import track_progress
from sfumato.recognition.kinds.catalogue_terms import parse_country
from sfumato.reports.heat_maps import encode_pixel_arrays
from sfumato.similarity.attribution.attributor import (
    MIN_ARTISTS,
    TIGHT_CROP,
    Attributor,
    Candidate,
    apply_crop_check,
    has_accepted_candidate,
)
from sfumato.similarity.attribution.career_dates import (
    MAX_CAREER_DATE_RANGE_YEARS,
    MAX_WORKS,
    MIN_WORKS,
    CareerDateEstimator,
)
from sfumato.similarity.attribution.careers import MetadataTable, WorkMetadata
from sfumato.similarity.attribution.date_estimation import DATE_COVERAGE, DateEstimate, DateEstimator
from sfumato.similarity.attribution.gallery import batch_by_similarity, sample_rows
from sfumato.similarity.spaces import Space
from sfumato.store.cache import compute_digest
from sfumato.store.output_files import OutputFile

MAX_REPORTED_ARTISTS = 5
MAX_SUPPORTING_WORKS = 4
MIN_REPORTED_PROBABILITY = 0.01
MAX_REPORTED_PROBABILITY = 0.99
CAREER_VALIDATION_SAMPLE_SIZE = 30
# The number of nearest neighbours of an external picture that are checked for being the same work.
DUPLICATE_CANDIDATE_COUNT = 3
ATTRIBUTION_CAUTION = (
    "This finds a manner, not a hand: a workshop's picture or a good copy is given to its master. "
    "It does not authenticate a work."
)
_ATTRIBUTION_TABLE_DTYPES = {
    "row": "int",
    "likely_artist": "str",
    "artist_probability": "float",
    "named": "bool",
    "repeats_catalogue": "bool",
    "second_artist": "str",
    "likely_year": "Int64",
    "likely_from": "Int64",
    "likely_to": "Int64",
    "supporting_works": "str",
}


@dataclass(frozen=True)
class AttributionModels:
    """The calibrated attribution and dating models of one space, with the metadata that they were fitted to.

    Attributes:
        artist_names: The name for each value of `metadata.artist_ids`.
        countries: The country for each value of `metadata.place_ids`.
        is_unattributed: Marks the rows that have a vector and no securely attributed artist.
    """

    artist_names: list[str]
    countries: list[str]
    metadata: MetadataTable
    is_unattributed: Mask
    attributor: Attributor
    date_estimator: DateEstimator


def build_attribution_models(snapshot: Snapshot, space_vectors: SpaceVectors) -> AttributionModels:
    """Return the models for `space_vectors`, which are cached until the works or the space change."""
    index = space_vectors.index
    images = snapshot.images
    fingerprint = space_vectors.fingerprint

    def fit_models() -> AttributionModels:
        has_vector = space_vectors.has_vector
        artists = pd.Series(images.get_unqualified_artists(), dtype="str").replace("", None)
        artist_ids, names = pd.factorize(artists.where(has_vector))
        artist_names = list(names)
        place_ids, countries = _factorize_countries(images)
        lifespans = _compute_narrowest_lifespans(images, artist_names)
        metadata = MetadataTable(artist_ids, images.group_ids, *get_year_ranges(images), place_ids, lifespans)
        artist_group_ids = images.group_ids if images.artist_group_ids is None else images.artist_group_ids
        is_unattributed = has_vector & (artist_ids < 0)
        attributor = Attributor(index, metadata, is_unattributed)
        years = np.where(has_vector, metadata.compute_midpoint_years(), np.nan)
        date_estimator = DateEstimator(index, years, images.group_ids, artist_group_ids)

        # Calibration takes seconds, so it is cached on disk under a digest of all its inputs.
        digests = [compute_digest(array) for array in (*vars(metadata).values(), artist_group_ids, has_vector)]
        cache_key = (snapshot.pictures_cache_key, fingerprint, digests)
        attributor.calibration_samples = snapshot.cache.get_or_compute_array(
            f"the trials of {space_vectors.name}", cache_key, lambda: attributor.calibration_samples
        )
        conformal_multiplier = snapshot.cache.get_or_compute_array(
            f"the dating of {space_vectors.name}", cache_key, lambda: np.array(date_estimator.conformal_multiplier)
        )
        date_estimator.conformal_multiplier = float(conformal_multiplier)
        return AttributionModels(artist_names, countries, metadata, is_unattributed, attributor, date_estimator)

    return snapshot.get_or_compute(("experts", space_vectors.name), fingerprint, fit_models)


def _factorize_countries(images: ImageTable) -> tuple[Integers, list[str]]:
    """Return each row's index into the list of countries, or -1 if its place is unknown, and that list."""
    if "place" in images.field_names:
        places = images.frame["place"]
    else:
        places = pd.Series(index=images.frame.index, dtype="str")
    place_ids, countries = pd.factorize(map_distinct(places, parse_country).replace("", None))
    return place_ids, list(countries)


def _compute_narrowest_lifespans(images: ImageTable, artist_names: list[str]) -> Floats:
    """Return the latest birth and earliest death in each artist's records, with shape `(artists, 2)`."""
    life_dates = [
        (images.artist_index.canonical_names.get(artist), *artist.lifespan.infer_life_dates(PLAUSIBLE_CAREER))
        for artist in images.artist_index.artists
    ]
    table = pd.DataFrame(life_dates, columns=["name", "born", "died"]).astype({"born": float, "died": float})
    return table.groupby("name").agg({"born": "max", "died": "min"}).reindex(artist_names).to_numpy(float)


class CareerDateModel(NamedTuple):
    """A date estimator for one artist, with a summary of its leave-one-out error on that artist's works."""

    date_estimator: CareerDateEstimator
    validation_summary: dict[str, Any]

    def estimate_date(self, vector: Floats) -> dict[str, Any]:
        """Return the estimated `year` of `vector`, with the `start`, `end` and `coverage` of its interval."""
        return _serialize_date_estimate(self.date_estimator.estimate_date(vector))


def _serialize_date_estimate(estimate: DateEstimate) -> dict[str, Any]:
    """Return `estimate` as it appears in JSON results."""
    year, start, end = estimate
    return {"year": year, "start": start, "end": end, "coverage": DATE_COVERAGE}


def fit_career_date_model(
    snapshot: Snapshot, space_vectors: SpaceVectors, artist_name: str | None, excluded_group_id: int | None
) -> CareerDateModel | None:
    """Fit a date estimator to the securely attributed works of one artist, without `excluded_group_id`.

    Returns:
        None if the artist has too few dated works, or if the model is no more accurate on them than the estimator
        for the whole collection.
    """
    models = build_attribution_models(snapshot, space_vectors)
    if artist_name not in models.artist_names:
        return None
    metadata = models.metadata
    train_mask = (
        (metadata.artist_ids == models.artist_names.index(artist_name))
        & (metadata.end_years - metadata.start_years <= MAX_CAREER_DATE_RANGE_YEARS)
        & (metadata.group_ids != excluded_group_id)
    )
    rows = sample_rows(train_mask, MAX_WORKS)
    _, first_in_group = np.unique(metadata.group_ids[rows], return_index=True)
    rows = rows[first_in_group]
    if len(rows) < MIN_WORKS:
        return None
    years = metadata.compute_midpoint_years()[rows]
    estimator = CareerDateEstimator(space_vectors.index.vectors[rows], years)

    sample = np.arange(0, len(rows), 1 + len(rows) // CAREER_VALIDATION_SAMPLE_SIZE)
    baseline_errors = [
        abs(estimate[0] - year) if estimate else np.inf
        for estimate, year in zip(models.date_estimator.estimate_dates(rows[sample]), years[sample], strict=True)
    ]
    if estimator.leave_one_out_errors[sample].mean() >= np.mean(baseline_errors):
        return None
    median_error = round(float(np.median(estimator.leave_one_out_errors)), 1)
    description = (
        f"Left out in turn, {len(rows)} dated works by {artist_name} are dated by the rest to a median of "
        f"{median_error:g} years."
    )
    summary = {"artist": artist_name, "works": len(rows), "median_error": median_error, "in_words": description}
    return CareerDateModel(estimator, summary)


def _embed_tight_crops(space: Space, thumbnails: list[bytes]) -> Floats:
    """Return the vectors of tightly cropped `thumbnails`. Using thumbnails means that no original file is needed."""
    crops = [TIGHT_CROP.apply_to(np.asarray(Image.open(io.BytesIO(jpeg)).convert("RGB"))) for jpeg in thumbnails]
    return space.embed(encode_pixel_arrays(crops, [space.encoder]))


def _get_or_compute_crop_vectors(snapshot: Snapshot, space: Space, space_name: str | Path, rows: Integers) -> Floats:
    """Return the vectors of the tight crops of `rows`, which are cached for each picture."""

    def embed_crops(indices: Integers) -> Floats:
        return _embed_tight_crops(space, snapshot.read_thumbnails(rows[indices]))

    return snapshot.cache.get_or_compute_rows(
        f"tight crops in {space_name}", space.fingerprint, snapshot.images.row_keys[rows], embed_crops
    )[:]


def _build_query_metadata(
    models: AttributionModels, row: int | None, date: str | None, place: str | None, allowed_fields: Container[str]
) -> WorkMetadata:
    """Return the metadata of `row`, overridden by `date` and `place`, and restricted to `allowed_fields`."""
    metadata = WorkMetadata() if row is None else models.metadata.get_metadata(row)
    if date:
        years = parse_date(date)
        if not years:
            raise SfumatoError(f"{date!r} is not understood as a date.", 'Give one such as "1650" or "c. 1620-40".')
        # The conversion turns an open end, which is None, into NaN.
        start, end = np.array([years.start, years.end], float).tolist()
        metadata = metadata._replace(start=start, end=end)
    if place:
        country = parse_country(place)
        # A country that no work has gets the next free id.
        place_id = [*models.countries, country].index(country) if country else -1
        metadata = metadata._replace(place=place_id)
    if "date" not in allowed_fields:
        metadata = WorkMetadata(place=metadata.place)
    if "place" not in allowed_fields:
        metadata = metadata._replace(place=-1)
    return metadata


def _find_same_work_row(query_image: QueryImage, space_vectors: SpaceVectors) -> int | None:
    """Return the row of `query_image` or of another scan of it, which must not count as evidence for it."""
    if query_image.row is not None:
        return query_image.row
    rows, _ = query_image.find_nearest(space_vectors, DUPLICATE_CANDIDATE_COUNT)
    for row, is_duplicate in zip(rows, detect_duplicate_matches(query_image, rows), strict=True):
        if is_duplicate:
            return int(row)
    return None


def _get_catalogued_artist(images: ImageTable, row: int | None) -> str | None:
    """Return the canonical name of the artist in the record of `row`, with or without a qualifier."""
    if row is None:
        return None
    artist_index = images.artist_index
    return artist_index.canonical_names.get(artist_index.artists[artist_index.codes[row]])


def attribute_picture(
    query_image: QueryImage,
    space_name: str | Path,
    date: str | None = None,
    place: str | None = None,
    allowed_fields: Container[str] = ("date", "place"),
) -> dict[str, Any]:
    """Return the likely artists of `query_image` with their supporting works, and its estimated date.

    Args:
        date: Overrides the date in the picture's record.
        place: Overrides the place in the picture's record.
        allowed_fields: Which of "date" and "place" may be used as evidence.
    """
    snapshot = query_image.snapshot
    images = snapshot.images
    space_vectors = SpaceVectors(query_image.feature_store, space_name)
    models = build_attribution_models(snapshot, space_vectors)
    vector = query_image.compute_vector(space_vectors)
    row = _find_same_work_row(query_image, space_vectors)
    group_id = None if row is None else int(images.group_ids[row])
    metadata = _build_query_metadata(models, row, date, place, allowed_fields)
    is_unattributed = row is not None and bool(models.is_unattributed[row])

    candidates = models.attributor.rank_candidates(vector, group_id, metadata, is_unattributed)
    survives_crop = None
    if has_accepted_candidate(candidates) and space_vectors.model:
        if query_image.row is None:
            [crop_vector] = _embed_tight_crops(space_vectors.model, [query_image.thumbnail])
        else:
            rows = np.array([query_image.row])
            [crop_vector] = _get_or_compute_crop_vectors(snapshot, space_vectors.model, space_vectors.name, rows)
        crop_candidates = models.attributor.rank_candidates(crop_vector, group_id, metadata, is_unattributed)
        candidates = apply_crop_check(candidates, crop_candidates)
        survives_crop = has_accepted_candidate(candidates)
    artist = models.artist_names[candidates[0].artist_id] if has_accepted_candidate(candidates) else None

    date_estimate = models.date_estimator.estimate_date(vector, group_id)
    catalogued_artist = _get_catalogued_artist(images, row)
    secure_artist = None if is_unattributed else catalogued_artist
    career_model = fit_career_date_model(snapshot, space_vectors, secure_artist or artist, group_id)

    used_fields = []
    if not np.isnan([metadata.start, metadata.end]).all():
        used_fields.append("date")
    if metadata.place >= 0:
        used_fields.append("place")

    def serialize_supporting_work(supporting_row: int) -> dict[str, Any]:
        distance = np.linalg.norm(space_vectors.index.vectors[supporting_row : supporting_row + 1] - vector)
        return {
            "picture_id": int(images.picture_ids[supporting_row]),
            "path": images.frame["path"].iat[supporting_row],
            "distance": round(float(distance), 4),
        }

    result = {
        "picture": query_image.name,
        "same_work_as": None if row is None or row == query_image.row else int(images.picture_ids[row]),
        "artist": artist,
        "repeats_catalogue": artist is not None and artist == catalogued_artist,
        "survives_crop": survives_crop,
        "uses": used_fields,
        "candidates": [
            {
                "artist": models.artist_names[candidate.artist_id],
                "probability": _round_probability(candidate.probability),
                "works": list(map(serialize_supporting_work, candidate.supporting_rows[:MAX_SUPPORTING_WORKS])),
            }
            for candidate in candidates[:MAX_REPORTED_ARTISTS]
            if candidate.probability >= MIN_REPORTED_PROBABILITY
        ],
        "artists_known": len(models.artist_names),
        "date": _serialize_date_estimate(date_estimate) if date_estimate else None,
        "date_in_career": career_model.validation_summary | career_model.estimate_date(vector)
        if career_model
        else None,
        "caution": ATTRIBUTION_CAUTION,
    }
    return AttributionResult(result | {"verdict": _format_verdict(result)}, snapshot.collection_directory)


def _format_verdict(result: dict[str, Any]) -> str:
    """Summarise a result of `attribute_picture` in one or two sentences."""
    if result["survives_crop"] is False:
        return "No artist is named: the closest likeness goes when the picture's edges are cut off."
    if not result["artist"]:
        return "No artist here is close enough to name."
    evidence = f"with its {' and '.join(result['uses'])}" if result["uses"] else "alone"
    verdict = f"Likeliest: {result['artist']}, by its look {evidence}."
    if result["repeats_catalogue"]:
        verdict += " The catalogue gives this name too."
    return verdict


def iter_candidate_batches(
    snapshot: Snapshot, space_vectors: SpaceVectors, rows: Integers, is_unattributed: bool
) -> Iterator[dict[int, list[Candidate]]]:
    """Yield the ranked, crop-checked candidates for each of `rows`, in batches of similar works."""
    attributor = build_attribution_models(snapshot, space_vectors).attributor
    vectors = space_vectors.index.vectors
    batches = batch_by_similarity(vectors, rows)
    for batch in track_progress(batches, len(batches), "Weighing the evidence"):
        rankings = attributor.rank_candidates_batch(batch, vectors[batch], is_unattributed)
        candidates_by_row = dict(zip(batch.tolist(), rankings, strict=True))
        accepted_rows = batch[[has_accepted_candidate(candidates) for candidates in candidates_by_row.values()]]
        if len(accepted_rows) and space_vectors.model:
            crop_vectors = _get_or_compute_crop_vectors(
                snapshot, space_vectors.model, space_vectors.name, accepted_rows
            )
            crop_rankings = attributor.rank_candidates_batch(accepted_rows, crop_vectors, is_unattributed)
            for row, crop_candidates in zip(accepted_rows.tolist(), crop_rankings, strict=True):
                candidates_by_row[row] = apply_crop_check(candidates_by_row[row], crop_candidates)
        yield candidates_by_row


class _AttributionRow(NamedTuple):
    """A row of the attribution table, before it is joined to its record."""

    row: int
    likely_artist: str
    artist_probability: float
    named: bool
    repeats_catalogue: bool
    second_artist: str | None
    likely_year: int | None
    likely_from: int | None
    likely_to: int | None
    supporting_works: str


def build_attribution_table(
    feature_store: FeatureStore, space_name: str | Path, min_probability: float, output_file: OutputFile | None
) -> pd.DataFrame:
    """Return the unattributed works whose best candidate reaches `min_probability`, most probable first."""
    snapshot = feature_store.snapshot
    check_not_empty(snapshot)
    space_vectors = SpaceVectors(feature_store, space_name)
    models = build_attribution_models(snapshot, space_vectors)
    if len(models.artist_names) < MIN_ARTISTS:
        raise SfumatoError(
            "This needs securely attributed works by two or more artists.", "Add a catalogue with an artist column."
        )
    paths = snapshot.images.frame["path"]

    def build_row(row: int, candidates: list[Candidate], date_estimate: DateEstimate | None) -> _AttributionRow:
        best, *alternatives = candidates
        artist = models.artist_names[best.artist_id]
        alternative_artists = (
            models.artist_names[candidate.artist_id]
            for candidate in alternatives
            if candidate.probability >= MIN_REPORTED_PROBABILITY
        )
        year, start, end = date_estimate or (None, None, None)
        file_names = [Path(paths.iat[other]).name for other in best.supporting_rows[:MAX_SUPPORTING_WORKS]]
        return _AttributionRow(
            row=row,
            likely_artist=artist,
            artist_probability=_round_probability(best.probability),
            named=best.is_accepted,
            repeats_catalogue=artist == _get_catalogued_artist(snapshot.images, row),
            second_artist=next(alternative_artists, None),
            likely_year=year,
            likely_from=start,
            likely_to=end,
            supporting_works="; ".join(file_names),
        )

    attributions = []
    for batch in iter_candidate_batches(snapshot, space_vectors, np.flatnonzero(models.is_unattributed), True):
        rows = [row for row, candidates in batch.items() if candidates and candidates[0].probability >= min_probability]
        for row, date_estimate in zip(rows, models.date_estimator.estimate_dates(np.array(rows, int)), strict=True):
            attributions.append(build_row(row, batch[row], date_estimate))
    attributions.sort(key=lambda attribution: (-attribution.artist_probability, attribution.row))
    table = pd.DataFrame(attributions, columns=list(_AttributionRow._fields)).astype(_ATTRIBUTION_TABLE_DTYPES)
    snapshot_rows = table.pop("row").to_numpy()
    table = join_records(snapshot, snapshot_rows, dict(table.items()))
    if output_file:
        output_file.write_table(table)
    return table


def _round_probability(probability: float) -> float:
    """Return `probability` for display, capped so that no attribution appears certain."""
    return round(min(probability, MAX_REPORTED_PROBABILITY), 3)
