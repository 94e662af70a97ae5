"""Comparison of spaces by the portrait paper's analyses: triplet agreement and k-nearest-neighbour accuracy."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from sfumato.arrays import Floats, Integers, truncate_hashes
from sfumato.collection.features.feature_store import FeatureStore
from sfumato.collection.features.layouts import get_or_compute_coordinates
from sfumato.collection.features.vectors import SpaceVectors
from sfumato.collection.model.labels import normalize_label
from sfumato.collection.model.snapshot import Snapshot
from sfumato.collection.queries.heat_maps import compute_explanation
from sfumato.errors import PictureError, SfumatoError
from sfumato.evaluation.metrics import MIN_METRIC_SAMPLE_SIZE
from sfumato.evaluation.triplets import compute_triplet_margins, summarize_proportion
from sfumato.hints import Hint
from sfumato.reports.figures import compose_image_rows, draw_map, encode_image
from sfumato.reports.rendering import wrap_in_iframe
from sfumato.reports.space_report import render_space_report
from sfumato.similarity.generation import decode_vectors, interpolate_images, sample_images
from sfumato.similarity.search.neighbours import evaluate_knn
from sfumato.similarity.spaces import LEAVE_ANSWER_OUT, LEAVE_PICTURES_OUT, NOT_EVALUATED, TRAINING_PICTURES, Space

K_VALUES = (1, 3, 5, 7, 10, 15, 20)
PLACEHOLDER_LABELS = ("unsure", "anonymous", "unknown")
INTERPOLATION_STEPS = 9
FIGURE_ROW_HEIGHT = 160

_ADD_ANSWERS_HINT = Hint(
    cli="Import answers with `sfumato triplets import FILE`, or give --label.",
    python="Import answers with `Collection.import_triplets()`, or pass `label`.",
    app="Answer some questions under Label.",
)


@dataclass(frozen=True)
class Comparison:
    """The scores of spaces on the same held-out answers and labels. Jupyter displays it as a short report.

    Attributes:
        scores: One row for each space and metric (`figure`), with its `count`, its value (`share`) and a 95% interval.
        neighbours: The k-nearest-neighbour accuracy, with one row for each k and one column for each space.
        predictions: One row for each held-out answer, with the paths of its pictures and whether each space agrees.
    """

    scores: pd.DataFrame
    neighbours: pd.DataFrame
    predictions: pd.DataFrame
    _feature_store: FeatureStore = field(repr=False)
    _spaces: Sequence[SpaceVectors] = field(repr=False)
    _labels: list[str] = field(repr=False)
    _held_out_triplets: Integers = field(repr=False)

    def html(self) -> str:
        """Render the report, including a map of each space, which can take minutes to compute.

        Returns:
            A self-contained HTML page.
        """
        sections = [
            _build_report_section(self._feature_store, space_vectors, self._labels, self._held_out_triplets)
            for space_vectors in self._spaces
        ]
        return render_space_report(self.scores, self.neighbours, sections)

    def _repr_html_(self) -> str:
        """Render the report without the maps, which take minutes."""
        return wrap_in_iframe(render_space_report(self.scores, self.neighbours, []), height=640)


def compare_spaces(
    feature_store: FeatureStore, triplets: Integers, spaces: Sequence[SpaceVectors], label: str | None
) -> Comparison:
    """Score `spaces` on the answers that none was trained on, and on retrieving `label`, by default the artist.

    `triplets` holds the snapshot rows of each answer's anchor, positive and negative, with shape `(answers, 3)`.
    """
    snapshot = feature_store.snapshot
    images = snapshot.images
    labels = images.get_labels(label) if label else images.get_unqualified_artists()
    labels = ["" if normalize_label(value) in PLACEHOLDER_LABELS else value for value in labels]
    vectors_by_name = {Path(space.name).name: space.vectors[:] for space in spaces}
    has_vector = np.all([space.has_vector for space in spaces], axis=0)
    triplets = triplets[has_vector[triplets].all(axis=1)]
    agreements = [_compute_held_out_agreement(snapshot, space, triplets) for space in spaces]
    # Every space is scored on the same answers.
    is_held_out, is_disjoint = np.all(np.array(agreements) < NOT_EVALUATED, axis=0)
    if is_disjoint.sum() < MIN_METRIC_SAMPLE_SIZE:
        is_disjoint = np.zeros_like(is_disjoint)

    gallery_rows = np.flatnonzero((np.array(labels, dtype=str) != "") & has_vector)
    label_ids, _ = pd.factorize(np.array(labels)[gallery_rows])
    label_name = images.resolve_column(label) if label else "artist"
    has_repeated_label = len(np.unique(label_ids)) < len(label_ids)
    if not (is_held_out.any() or is_disjoint.any() or has_repeated_label):
        raise SfumatoError("There are no held-out answers, and no artist with two works.", _ADD_ANSWERS_HINT)

    score_rows = []
    knn_accuracies = {}
    agreement_columns = {}
    for (name, vectors), (answer_agreement, disjoint_agreement) in zip(
        vectors_by_name.items(), agreements, strict=True
    ):
        outcomes_by_metric = {
            "agreement": answer_agreement[is_held_out] > 0,
            "agreement, picture-disjoint": disjoint_agreement[is_disjoint] > 0,
        }
        agreement_columns[f"{name}: agrees"] = outcomes_by_metric["agreement"]
        if has_repeated_label:
            outcomes_by_k = evaluate_knn(vectors[gallery_rows], label_ids, np.arange(len(gallery_rows)), K_VALUES)
            knn_accuracies[name] = {k: round(float(is_correct.mean()), 4) for k, is_correct in outcomes_by_k.items()}
            grouped_outcomes_by_k = evaluate_knn(vectors[gallery_rows], label_ids, images.group_ids[gallery_rows], [1])
            outcomes_by_metric[f"{label_name} top-1"] = outcomes_by_k[1]
            outcomes_by_metric[f"{label_name} top-1, without duplicates"] = grouped_outcomes_by_k[1]
        score_rows += [
            {"space": name, "figure": metric, **summarize_proportion(is_correct)}
            for metric, is_correct in outcomes_by_metric.items()
            if len(is_correct)
        ]

    held_out_triplets = triplets[is_held_out]
    held_out_paths = images.frame["path"].to_numpy()[held_out_triplets]
    return Comparison(
        scores=pd.DataFrame(score_rows),
        neighbours=pd.DataFrame(knn_accuracies).rename_axis("k"),
        predictions=pd.DataFrame(held_out_paths, columns=["anchor", "positive", "negative"]).assign(
            **agreement_columns
        ),
        _feature_store=feature_store,
        _spaces=spaces,
        _labels=labels,
        _held_out_triplets=held_out_triplets,
    )


def _compute_held_out_agreement(snapshot: Snapshot, space_vectors: SpaceVectors, triplets: Integers) -> Integers:
    """Return whether the space agrees with each answer, as 0, 1 or `NOT_EVALUATED`, with shape `(2, answers)`.

    The first row is the result without training on the answer, and the second without training on any of its pictures.
    For a training answer, that is the cross-validated result that the space stores, if there is one.
    """
    agrees = compute_triplet_margins(space_vectors.vectors[:], triplets) > 0
    agreement = np.tile(agrees, (2, 1)).astype(np.uint8)
    if space := space_vectors.model:
        short_hashes = truncate_hashes(snapshot.images.original_hashes)[triplets]
        training_hashes = space.arrays.get(TRAINING_PICTURES, np.empty(0, np.uint64))
        agreement[0, space.seen_in_training(short_hashes)] = NOT_EVALUATED
        agreement[1, np.isin(short_hashes, training_hashes).any(axis=1)] = NOT_EVALUATED
        answer_indices = space.find_answer_indices(short_hashes)
        is_stored = answer_indices >= 0
        for scheme_index, scheme in enumerate((LEAVE_ANSWER_OUT, LEAVE_PICTURES_OUT)):
            if scheme in space.arrays:
                agreement[scheme_index, is_stored] = space.arrays[scheme][answer_indices[is_stored]]
    return agreement


def _build_report_section(
    feature_store: FeatureStore, space_vectors: SpaceVectors, labels: list[str], held_out_triplets: Integers
) -> dict[str, Any]:
    """Return one space's name, caption and JPEG figures: its map, a triplet's heat maps, and a VAE's output."""
    snapshot = feature_store.snapshot
    coordinates = get_or_compute_coordinates(feature_store, space_vectors.name)
    figures = {
        "map": draw_map(
            coordinates, labels, max_categories=5, read_thumbnails=snapshot.read_thumbnails, title="", grid_size=26
        )
    }
    caption = ""
    space = space_vectors.model
    if space and len(held_out_triplets):
        try:
            source_images = snapshot.get_source_images(held_out_triplets[0])
            explanation = compute_explanation([source_image.load_pixels for source_image in source_images], space)
            figures["heat"] = explanation.image()
            caption = explanation.about
        except PictureError as error:
            caption = f"No heat map: {error.message}"
    if space and space.space_type.has_decoder:
        figures |= _render_decoder_figures(snapshot, space, space_vectors.vectors[:])
    encoded_figures = {key: encode_image(figure, ".jpg") for key, figure in figures.items()}
    return {"name": Path(space_vectors.name).name, "about": caption, **encoded_figures}


def _render_decoder_figures(snapshot: Snapshot, space: Space, vectors: Floats) -> dict[str, Image.Image]:
    """Return a VAE's reconstructions of random works, two interpolations between them, and random samples."""
    column_count = INTERPOLATION_STEPS + 2
    rows = np.random.default_rng(0).choice(len(snapshot), column_count)
    thumbnails = [Image.open(io.BytesIO(jpeg)) for jpeg in snapshot.read_thumbnails(rows)]
    aspect_ratios = [thumbnail.width / thumbnail.height for thumbnail in thumbnails]
    interpolations = []
    for start in (0, 2):
        pair = slice(start, start + 2)
        steps = interpolate_images(space, vectors[rows[pair]], aspect_ratios[pair], INTERPOLATION_STEPS)
        interpolations.append([thumbnails[start], *steps, thumbnails[start + 1]])
    reconstructions = decode_vectors(space, vectors[rows], aspect_ratios)
    samples = sample_images(space, vectors, column_count, seed=0)
    return {
        "reconstructions": compose_image_rows([thumbnails, reconstructions], FIGURE_ROW_HEIGHT),
        "interpolations": compose_image_rows(interpolations, FIGURE_ROW_HEIGHT),
        "samples": compose_image_rows([samples], FIGURE_ROW_HEIGHT),
    }
