"""Search for a detail of one picture in others, by coarse-to-fine, multi-scale template matching on patch features."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sfumato.arrays import ROWS_PER_CHUNK, Floats, Integers, Matrix, l2_normalize
from sfumato.pictures.borders import Crop
from sfumato.similarity.search.index import argsmallest
from sfumato.store.model_directories import ModelArrays, load_model
from sfumato.store.paths import BUNDLED_MODELS_DIRECTORY

MODEL_KIND = "details"
# A picture has GRID_SIZE * GRID_SIZE patches, each with a vector of PATCH_DIMENSION values.
GRID_SIZE = 7
PATCH_DIMENSION = 32
# Each patch's unit vector is multiplied by this and stored as int8.
QUANTIZATION_SCALE = 127
# Every picture is scored with the coarse settings, and the shortlist again with the fine ones. Strides are in patches.
COARSE_SCALES = (1.0,)
COARSE_STRIDE = 1.0
FINE_SCALES = (0.6, 0.72, 0.85, 1.0, 1.18, 1.4, 1.67)
FINE_STRIDE = 1 / 3
SHORTLIST_SIZE = 2000
# A smaller window has fewer patches, so it scores high by chance more often. This is subtracted per halving of scale.
SMALL_SCALE_PENALTY = 0.1

PatchFeatures = NDArray[np.int8]


class DetailQuery(NamedTuple):
    """One picture's patch features, from `compress_patch_tokens`, and the region of that picture to search for."""

    patch_features: PatchFeatures
    box: Crop


class _Templates(NamedTuple):
    """A template for each combination of query, scale and window position.

    Attributes:
        weights: Shape (templates, GRID_SIZE² * PATCH_DIMENSION). The dot product of a template with a picture's patch
            features is their mean cosine similarity over the window.
        boxes: The window of each template.
        scale_penalties: The amount to subtract from each template's score, shape (templates,).
    """

    weights: Floats
    boxes: list[Crop]
    scale_penalties: Floats


class _AxisWindow(NamedTuple):
    """One position of a sliding window along one axis.

    Attributes:
        start: The start of the window, as a fraction of the picture.
        end: The end of the window, likewise.
        patch_weights: The fraction of the window that each patch covers, shape (GRID_SIZE,).
        resampling_matrix: Shape (GRID_SIZE, GRID_SIZE). Item [i, j] is the length of query patch j that falls on
            patch i when the detail is mapped onto the window.
    """

    start: float
    end: float
    patch_weights: Floats
    resampling_matrix: Floats


@functools.cache
def load_shipped_projection() -> ModelArrays:
    """Load the bundled projection for patch tokens ("axes") and the projected mean at each grid position ("usual")."""
    _, arrays = load_model(BUNDLED_MODELS_DIRECTORY / MODEL_KIND, MODEL_KIND)
    return arrays


def compress_patch_tokens(tokens: Floats, projection: ModelArrays | None = None) -> PatchFeatures:
    """Project, centre, normalize and quantize one picture's patch tokens, to shape (GRID_SIZE² * PATCH_DIMENSION,).

    `projection` defaults to the result of `load_shipped_projection`.
    """
    arrays = projection or load_shipped_projection()
    projected = tokens.reshape(GRID_SIZE**2, -1).astype(np.float32) @ arrays["axes"] - arrays["usual"]
    return (l2_normalize(projected) * QUANTIZATION_SCALE).round().astype(np.int8).ravel()


def find_detail(
    patch_features: Matrix, rows: Integers, queries: Sequence[DetailQuery], count: int
) -> tuple[Integers, Floats, list[Crop]]:
    """Return the `count` best-matching `rows`, the best first, with the score and the box of each match.

    `queries` are variants of one detail, and a picture gets the score of the variant that matches it best.
    """
    shortlist_size = max(SHORTLIST_SIZE, count)
    if len(rows) > shortlist_size:
        coarse_templates = _build_templates(queries, COARSE_SCALES, COARSE_STRIDE)
        coarse_scores, _ = _match_templates(patch_features, rows, coarse_templates.weights)
        rows = rows[argsmallest(-coarse_scores, shortlist_size)]
    templates = _build_templates(queries, FINE_SCALES, FINE_STRIDE)
    scores, template_indices = _match_templates(patch_features, rows, templates.weights, templates.scale_penalties)
    order = np.argsort(-scores, kind="stable")[:count]
    return rows[order], scores[order], [templates.boxes[index] for index in template_indices[order]]


def _match_templates(
    patch_features: Matrix, rows: Integers, template_weights: Floats, penalties: Floats | float = 0
) -> tuple[Floats, Integers]:
    """Return the highest penalized score of each of `rows`, and the index of the template that gives it."""

    def match_chunk(chunk_rows: Integers) -> tuple[Floats, Integers]:
        scores = patch_features[chunk_rows].astype(np.float32) @ template_weights.T - penalties
        return scores.max(axis=1), scores.argmax(axis=1)

    chunks = np.array_split(rows, 1 + len(rows) // (ROWS_PER_CHUNK // 4))
    matches = [match_chunk(chunk_rows) for chunk_rows in chunks]
    score_chunks, index_chunks = zip(*matches, strict=True)
    return np.concatenate(score_chunks), np.concatenate(index_chunks)


def _build_templates(queries: Sequence[DetailQuery], scales: Sequence[float], stride: float) -> _Templates:
    """Resample each query's detail onto every window at every scale. `stride` is in patches."""
    weights = []
    boxes = []
    scale_penalties = []
    for query, scale in itertools.product(queries, scales):
        grid = query.patch_features.reshape(GRID_SIZE, GRID_SIZE, PATCH_DIMENSION).astype(np.float32)
        left, top, right, bottom = query.box
        vertical_windows = _iter_axis_windows(top, bottom, scale, stride)
        horizontal_windows = _iter_axis_windows(left, right, scale, stride)
        scale_penalty = SMALL_SCALE_PENALTY * max(-np.log2(scale), 0)
        for vertical, horizontal in itertools.product(vertical_windows, horizontal_windows):
            resampled = l2_normalize(horizontal.resampling_matrix @ np.tensordot(vertical.resampling_matrix, grid, 1))
            patch_weights = np.outer(vertical.patch_weights, horizontal.patch_weights)
            weights.append((resampled * patch_weights[..., None] / QUANTIZATION_SCALE).ravel())
            boxes.append(Crop(horizontal.start, vertical.start, horizontal.end, vertical.end))
            scale_penalties.append(scale_penalty)
    return _Templates(np.array(weights, np.float32), boxes, np.array(scale_penalties, np.float32))


def _iter_axis_windows(start: float, end: float, scale: float, stride: float) -> Iterator[_AxisWindow]:
    """Yield the window positions along one axis for a detail from `start` to `end`, as fractions of its picture."""
    detail_start = start * GRID_SIZE
    detail_size = end * GRID_SIZE - detail_start
    window_size = min(detail_size * scale, GRID_SIZE)
    patch_edges = np.arange(GRID_SIZE + 1)
    # The positions include the detail's own, and are clipped to the picture.
    shifts = np.arange(-GRID_SIZE, GRID_SIZE + stride / 2, stride)
    window_starts = np.unique((detail_start + shifts).clip(0, GRID_SIZE - window_size).round(4))
    for window_start in window_starts.tolist():
        window_end = window_start + window_size
        patch_weights = np.diff(patch_edges.clip(window_start, window_end)) / window_size
        # The patch edges, mapped back to the query picture.
        source_edges = detail_start + (patch_edges - window_start) * detail_size / window_size
        resampling_matrix = np.diff(patch_edges.clip(source_edges[:-1, None], source_edges[1:, None]), axis=1)
        yield _AxisWindow(
            round(window_start / GRID_SIZE, 3), round(window_end / GRID_SIZE, 3), patch_weights, resampling_matrix
        )
