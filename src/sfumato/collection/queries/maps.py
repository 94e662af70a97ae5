"""The two-dimensional map of a space, as a table or as an image."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from sfumato.arrays import Floats
from sfumato.collection.features.feature_store import FeatureStore
from sfumato.collection.features.layouts import get_or_compute_coordinates
from sfumato.collection.features.predictions import (
    PREDICTED_LABEL_COLUMNS,
    build_style_columns,
    predict_styles_with_metadata,
)
from sfumato.collection.features.traits import TRAIT_COLUMNS, compute_all_traits
from sfumato.collection.model.image_table import compute_midpoint_years
from sfumato.collection.model.notebooks import join_records
from sfumato.collection.model.snapshot import check_not_empty
from sfumato.reports.figures import draw_map, save_image
from sfumato.store.output_files import OutputFile

MAX_CATEGORIES = 10
DEFAULT_MAX_CATEGORIES = 5
# A column gets a continuous colour scale if more than this fraction of its values are numbers, and it has more than
# `MAX_CATEGORIES` distinct values.
MIN_NUMERIC_FRACTION = 0.8
MIN_GRID_SIZE = 16
MAX_GRID_SIZE = 40


def resolve_colour_values(feature_store: FeatureStore, colour_column: str | None) -> tuple[str, list[str] | Floats]:
    """Return the display name and the values of `colour_column`: floats for a colour scale, or strings for categories.

    The default is the artist, or the predicted style if no work has a securely attributed artist.
    """
    images = feature_store.snapshot.images
    if colour_column is None:
        artists = images.get_unqualified_artists()
        if any(artists):
            return "artist", artists
    if colour_column in (None, "predicted_style"):
        return "predicted style", predict_styles_with_metadata(feature_store).format_headings().tolist()
    if colour_column in PREDICTED_LABEL_COLUMNS:
        return colour_column.replace("_", " "), build_style_columns(feature_store)[colour_column].fillna("").tolist()
    if trait_name := TRAIT_COLUMNS.get(colour_column):
        trait = compute_all_traits(feature_store)[trait_name]
        trait_values = trait.to_numpy() if trait.dtype == float else trait.fillna("").tolist()
        return trait_name.replace("_", " "), trait_values

    column = images.resolve_column(colour_column)
    values = images.get_labels(colour_column)
    if images.resolve_field(column) == "date":
        numbers = compute_midpoint_years(images)
    else:
        numbers = pd.to_numeric(values, errors="coerce")
    is_mostly_numeric = (~np.isnan(numbers)).sum() > MIN_NUMERIC_FRACTION * sum(map(bool, values))
    if is_mostly_numeric and len(set(values)) > MAX_CATEGORIES:
        return column, np.asarray(numbers, float)
    return column, values


def build_map_table(
    feature_store: FeatureStore,
    space: str | Path,
    colour_column: str | None,
    force_recompute: bool,
    output_file: OutputFile | None,
) -> pd.DataFrame:
    """Return the `x` and `y` of every picture with its record, and render the map to `output_file`."""
    snapshot = feature_store.snapshot
    check_not_empty(snapshot)
    if colour_column:
        resolve_colour_values(feature_store, colour_column)  # Reject an unknown column before the slow layout.
    x, y = get_or_compute_coordinates(feature_store, space, force_recompute).astype(float).round(3).T
    if output_file:
        output_file.write(
            lambda temporary_path: save_image(render_map_image(feature_store, space, colour_column), temporary_path)
        )
    return join_records(snapshot, np.arange(len(snapshot)), {"x": x, "y": y})


def render_map_image(feature_store: FeatureStore, space: str | Path, colour_column: str | None) -> Image.Image:
    """Return the map of `space` with a grid of thumbnails, coloured as `resolve_colour_values` decides."""
    snapshot = feature_store.snapshot
    check_not_empty(snapshot)
    column, values = resolve_colour_values(feature_store, colour_column)
    grid_size = int(np.clip(2.2 * len(snapshot) ** 0.5, MIN_GRID_SIZE, MAX_GRID_SIZE))
    title = f"{Path(space).name}, by {column}"
    max_categories = MAX_CATEGORIES if colour_column else DEFAULT_MAX_CATEGORIES
    coordinates = get_or_compute_coordinates(feature_store, space)
    return draw_map(coordinates, values, max_categories, snapshot.read_thumbnails, title, grid_size)
