"""Dossiers: self-contained HTML reports on one work. They disclose no more of any record than a published site does."""

import datetime
import importlib.metadata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypedDict

import numpy as np

from sfumato.arrays import Floats
from sfumato.catalogue.artists.lifespans import Lifespan
from sfumato.collection.export.page_serializer import PageSerializer
from sfumato.collection.export.payloads import CaptionPayload
from sfumato.collection.export.redaction import build_redacted_table
from sfumato.collection.features.vectors import SpaceVectors
from sfumato.collection.model.image_table import compute_midpoint_years
from sfumato.collection.model.selection import Selection
from sfumato.collection.queries.artists import aggregate_lifespans, compute_artist_centroids
from sfumato.collection.queries.attribution import attribute_picture
from sfumato.collection.queries.descriptions import describe_query_image
from sfumato.collection.queries.query_images import QueryImage
from sfumato.collection.queries.search import find_similar_pictures
from sfumato.encoders.registry import DEFAULT_ENCODER
from sfumato.inference import predict_styles
from sfumato.pictures.transforms import encode_jpeg
from sfumato.recognition.traits.descriptions import compare_traits
from sfumato.recognition.traits.vocabulary import TRAIT_SCALES
from sfumato.reports.rendering import render_template
from sfumato.similarity.attribution.careers import DATE_BANDWIDTH_YEARS, MAX_DATE_RANGE_YEARS
from sfumato.store.model_directories import list_model_directories, read_model_card
from sfumato.store.output_files import OutputFile

MAIN_PICTURE_SIDE = 1200
COMPARISON_PICTURE_SIDE = 480
COMPARISON_JPEG_QUALITY = 80
MAX_CANDIDATES = 3
MAX_COMPARISON_WORKS = 3
SIMILAR_PICTURE_COUNT = 6
# A comparison with fewer of an artist's works counts against the artist.
MIN_COMPARISON_WORKS = 3
# So does a similarity that a larger fraction of other artists' works reach.
MAX_FALSE_MATCH_RATE = 0.03
CITED_MODELS = ("kinds", "styles", "style", "traits")
# `compare_traits` calls its pictures "the first" and "the second". In a dossier they are the work and a comparison.
_DIFFERENCE_REPLACEMENTS = {
    "The first is": "This work is",
    "The second is": "The artist's works shown are",
    "in the first": "here",
    "in the second": "in the artist's works shown",
}


class EvidenceItem(NamedTuple):
    """A sentence that argues for or against attributing the work to an artist."""

    supports_artist: bool
    text: str


class WorkFigure(CaptionPayload):
    """The caption of a work, and its `picture` as a JPEG."""

    picture: bytes


class SimilarWorkFigure(WorkFigure):
    """A nearest neighbour of the work.

    Attributes:
        is_duplicate: Whether it appears to show the same work.
        shared_artifacts: The photographic artifacts that both pictures have, in words, or "".
    """

    is_duplicate: bool
    shared_artifacts: str


class CandidateSection(TypedDict):
    """The section on one possible artist. `probability` is None if only the catalogue suggests the artist."""

    artist: str
    probability: float | None
    lifespan: str
    works: list[WorkFigure]
    evidence_for: list[str]
    evidence_against: list[str]


def render_dossier(query_image: QueryImage, columns: Sequence[str] | None, output_file: OutputFile | None) -> str:
    """Return the dossier on `query_image` as HTML, and write it to `output_file` unless that is None.

    `columns` are the record columns that it may disclose, or None for those that a site publishes by default.
    """
    page = render_template("dossier.html", **_DossierBuilder(query_image, columns).build_template_variables())
    if output_file:
        output_file.write(lambda temporary_path: temporary_path.write_bytes(page.encode()))
    return page


class _DossierBuilder:
    """Computes the contents of a dossier, using only the fields among the disclosed columns."""

    def __init__(self, query_image: QueryImage, columns: Sequence[str] | None) -> None:
        self._query_image = query_image
        self._snapshot = query_image.snapshot
        self._feature_store = query_image.feature_store
        table = build_redacted_table(self._snapshot, np.arange(len(self._snapshot)), columns)
        self._serializer = PageSerializer(self._snapshot, table, self._feature_store)
        self._public_fields = self._serializer.roles

    def build_template_variables(self) -> dict[str, Any]:
        """Return the variables of `dossier.html`."""
        shows_artists = "artist" in self._public_fields
        shows_dates = "date" in self._public_fields
        work = self._serialize_work()
        description = self._describe_traits(self._query_image)
        attribution: dict[str, Any] = {}
        similar_works = []
        if len(self._snapshot):
            attribution = attribute_picture(self._query_image, "style", allowed_fields=self._public_fields)
            similar_works = self._build_similar_work_figures()
        candidates = self._select_candidates(attribution) if shows_artists else []
        return {
            "work": work,
            "main_picture": encode_jpeg(self._query_image.load_for_display(MAIN_PICTURE_SIDE, True)),
            "comparison_picture": _encode_comparison_picture(self._query_image),
            "description": description,
            "scales": TRAIT_SCALES,
            "date": attribution.get("date") if shows_dates else None,
            "career_date": attribution.get("date_in_career") if shows_artists and shows_dates else None,
            "attribution": attribution if shows_artists and attribution.get("artists_known", 0) > 1 else None,
            "candidates": [
                self._build_candidate_section(candidate, attribution, description) for candidate in candidates
            ],
            "similar_works": similar_works,
            "method": self._describe_method(),
        }

    def _serialize_work(self) -> Mapping[str, Any]:
        """Return the title, record and predicted style of the work. An external picture has an empty record."""
        if self._query_image.row is not None:
            return self._serializer.serialize_work(self._query_image.row)
        prediction = predict_styles(self._query_image.load_features([DEFAULT_ENCODER]))
        style = {**prediction.describe_row(0), "uses": []}
        return {"title": "A picture from outside the collection", "record": [], "style": style}

    def _describe_method(self) -> dict[str, Any]:
        """Return the versions, date and collection size that a reader needs to cite the dossier."""
        shipped_models = list_model_directories(None)
        return {
            "version": importlib.metadata.version("sfumato"),
            "date": datetime.date.today(),
            "encoder": self._snapshot.encoder_config,
            "picture_count": len(self._snapshot),
            "model_versions": {name: read_model_card(shipped_models[name])["version"] for name in CITED_MODELS},
        }

    def _describe_traits(self, query_image: QueryImage) -> dict[str, Any]:
        """Return the traits of `query_image`.

        Some traits apply only to a work that has a style. That can depend on its record, so it is decided here from
        the disclosed fields alone.
        """
        style = None if query_image.row is None else self._serializer.serialize_work(query_image.row)["style"]
        has_style = None if style is None else style["style"] is not None
        return describe_query_image(query_image, has_style)

    def _build_figure(self, picture_id: int) -> WorkFigure:
        """Return the caption and picture of another work in the collection."""
        image = QueryImage(self._feature_store, picture_id)
        assert image.row is not None
        return {**self._serializer.serialize_caption(image.row), "picture": _encode_comparison_picture(image)}

    def _build_similar_work_figures(self) -> list[SimilarWorkFigure]:
        """Return a figure for each of the nearest neighbours in the style space."""
        matches = find_similar_pictures(self._query_image, "style", SIMILAR_PICTURE_COUNT, Selection())
        match_rows = matches[["picture_id", "duplicate", "photograph"]].to_numpy().tolist()
        return [
            {
                **self._build_figure(picture_id),
                "is_duplicate": is_duplicate,
                "shared_artifacts": shared_artifacts if isinstance(shared_artifacts, str) else "",
            }
            for picture_id, is_duplicate, shared_artifacts in match_rows
        ]

    def _select_candidates(self, attribution: dict[str, Any]) -> list[dict[str, Any]]:
        """Return the most probable candidates, plus the catalogued artist if that artist has other works here."""
        images = self._snapshot.images
        row = self._query_image.row
        catalogued_artist = None if row is None else images.artist_index.canonical_names.get(images.artists[row])
        candidates = [
            candidate
            for rank, candidate in enumerate(attribution["candidates"])
            if rank < MAX_CANDIDATES or candidate["artist"] == catalogued_artist
        ]
        if row is None or not catalogued_artist:
            return candidates
        if any(candidate["artist"] == catalogued_artist for candidate in candidates):
            return candidates

        is_by_artist = np.array(images.get_unqualified_artists()) == catalogued_artist
        is_other_work = images.group_ids != images.group_ids[row]
        style_vectors = SpaceVectors(self._feature_store, "style")
        nearest_rows = self._query_image.find_nearest(
            style_vectors, MAX_COMPARISON_WORKS, is_by_artist & is_other_work
        )[0]
        nearest_works = [{"picture_id": picture_id} for picture_id in images.picture_ids[nearest_rows].tolist()]
        if nearest_works:
            candidates.append({"artist": catalogued_artist, "probability": None, "works": nearest_works})
        return candidates

    def _build_candidate_section(
        self, candidate: dict[str, Any], attribution: dict[str, Any], description: dict[str, Any]
    ) -> CandidateSection:
        """Compare the work, whose traits are `description`, with the supporting works of `candidate`."""
        artist = candidate["artist"]
        picture_ids = [work["picture_id"] for work in candidate["works"][:MAX_COMPARISON_WORKS]]
        trait_comparisons = [
            compare_traits(description, self._describe_traits(QueryImage(self._feature_store, picture_id)))
            for picture_id in picture_ids
        ]
        evidence = list(self._iter_evidence(artist, attribution, trait_comparisons))
        lifespan = aggregate_lifespans(self._snapshot.images).get(artist, Lifespan())
        return {
            "artist": artist,
            "probability": candidate["probability"],
            "lifespan": lifespan.format_label(),
            "works": [self._build_figure(picture_id) for picture_id in picture_ids],
            "evidence_for": [item.text for item in evidence if item.supports_artist],
            "evidence_against": [item.text for item in evidence if not item.supports_artist],
        }

    def _iter_evidence(
        self, artist: str, attribution: dict[str, Any], trait_comparisons: list[dict[str, Any]]
    ) -> Iterator[EvidenceItem]:
        """Yield the evidence on `artist` from the catalogue, style similarity, date, traits and the crop check."""
        images = self._snapshot.images
        query_row = self._query_image.row
        artist_names, centroids = compute_artist_centroids(self._feature_store)
        artist_id = artist_names.index(artist)
        artist_rows = centroids.get_distinct_rows(artist_id)
        # An external picture may show a work of the collection. No picture of the same work counts as evidence.
        same_work_id = attribution["same_work_as"]
        work_row = query_row if same_work_id is None else self._snapshot.find_row(same_work_id)
        if work_row is not None:
            artist_rows = artist_rows[images.group_ids[artist_rows] != images.group_ids[work_row]]

        catalogued_artist = None if query_row is None else images.get_unqualified_artists()[query_row]
        if catalogued_artist:
            yield EvidenceItem(catalogued_artist == artist, f"The catalogue gives it to {catalogued_artist}.")

        work_count = len(artist_rows)
        if work_count < MIN_COMPARISON_WORKS:
            noun = "work" if work_count == 1 else "works"
            yield EvidenceItem(False, f"The collection has only {work_count} secure {noun} to compare.")
        else:
            query_vector = self._query_image.compute_vector(SpaceVectors(self._feature_store, "style"))
            similarity = centroids.compute_centroid_similarity(query_vector, artist_rows)
            false_match_rate = float(centroids.compute_false_match_rate(artist_id, similarity)[0])
            yield _describe_similarity_evidence(false_match_rate, work_count)

        if "date" in self._public_fields and work_row is not None:
            years = compute_midpoint_years(images, MAX_DATE_RANGE_YEARS)
            yield from _iter_date_evidence(years[work_row], years[artist_rows])

        yield from _iter_trait_evidence(trait_comparisons)

        survives_crop = attribution["survives_crop"]
        if survives_crop is not None and attribution["candidates"][0]["artist"] == artist:
            verb = "holds" if survives_crop else "goes"
            yield EvidenceItem(survives_crop, f"The likeness {verb} when the picture's edges are cut off.")


def _encode_comparison_picture(image: QueryImage) -> bytes:
    """Return the analysed region of `image` as a JPEG for a row of comparisons."""
    return encode_jpeg(image.load_for_display(COMPARISON_PICTURE_SIDE, True), COMPARISON_JPEG_QUALITY)


def _describe_similarity_evidence(false_match_rate: float, work_count: int) -> EvidenceItem:
    """Describe the fraction of other artists' works that are nearer than this one to the artist's centroid."""
    works = f"the artist's {work_count} secure works"
    if false_match_rate <= MAX_FALSE_MATCH_RATE:
        fraction_further = min(1 - false_match_rate, 0.99)
        return EvidenceItem(True, f"It is nearer to {works} than {fraction_further:.0%} of other artists' works are.")
    return EvidenceItem(False, f"{false_match_rate:.0%} of other artists' works are nearer to {works} than it is.")


def _iter_date_evidence(year: float, artist_years: Floats) -> Iterator[EvidenceItem]:
    """Yield how many of `artist_years` are close to `year`. NaN is an unknown year; without years, yield nothing."""
    artist_years = artist_years[~np.isnan(artist_years)]
    if not len(artist_years) or np.isnan(year):
        return
    first_year = f"{artist_years.min():.0f}"
    last_year = f"{artist_years.max():.0f}"
    year_range = first_year if first_year == last_year else f"{first_year}\u2013{last_year}"
    close_count = int((abs(artist_years - year) <= DATE_BANDWIDTH_YEARS).sum())
    yield EvidenceItem(
        close_count > 0,
        f"Its date is within {DATE_BANDWIDTH_YEARS} years of {close_count or 'none'} of the artist's works here "
        f"({year_range}).",
    )


def _iter_trait_evidence(comparisons: list[dict[str, Any]]) -> Iterator[EvidenceItem]:
    """Yield the traits of the first comparison that a majority of `comparisons` share, and the differences of all."""
    first_comparison = comparisons[0]
    counts = Counter(text for comparison in comparisons for text in (*comparison["shared"], *comparison["differences"]))
    shared_traits = [trait for trait in first_comparison["shared"] if counts[trait] > len(comparisons) / 2]
    if shared_traits:
        yield EvidenceItem(True, f"In common with these comparisons: {', '.join(shared_traits)}.")
    for difference in first_comparison["differences"]:
        if counts[difference] == len(comparisons):
            yield EvidenceItem(False, _format_difference(difference))
    if first_comparison["photograph"]:
        yield EvidenceItem(False, f"The first comparison is weakened. {first_comparison['photograph']}")


def _format_difference(difference: str) -> str:
    """Reword a sentence from `compare_traits` so that it refers to the work and the artist's works."""
    for phrase, replacement in _DIFFERENCE_REPLACEMENTS.items():
        difference = difference.replace(phrase, replacement)
    return difference
