"""Raster figures: rows of images, and maps of a collection with thumbnails."""

import io
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageOps

from sfumato.arrays import Floats, Integers
from sfumato.reports.rendering import COLOURS, ThumbnailReader, create_figure, render_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

GAP_PIXELS = 6
MAP_PIXELS = 1800
TILE_BORDER_PIXELS = 4
TILE_GAP_PIXELS = 2
MAX_LEGEND_LABEL_LENGTH = 40
NEUTRAL_COLOUR = "#d5d0c8"


def compose_image_rows(rows: Sequence[Sequence[Image.Image]], height: int) -> Image.Image:
    """Scale every image to `height` pixels, and return `rows` as one left-aligned image on white."""
    scaled_rows = [[_scale_to_height(image, height) for image in row] for row in rows]
    row_pitch = height + GAP_PIXELS
    canvas_width = max(sum(image.width + GAP_PIXELS for image in row) for row in scaled_rows) - GAP_PIXELS
    canvas = Image.new("RGB", (canvas_width, len(rows) * row_pitch - GAP_PIXELS), "white")
    for row_index, row in enumerate(scaled_rows):
        left = 0
        for image in row:
            canvas.paste(image, (left, row_index * row_pitch))
            left += image.width + GAP_PIXELS
    return canvas


def _scale_to_height(image: Image.Image, height: int) -> Image.Image:
    """Resize `image` to `height` pixels, preserving its aspect ratio."""
    width = max(1, image.width * height // image.height)
    return image.resize((width, height), Image.Resampling.LANCZOS)


def encode_image(image: Image.Image, suffix: str) -> bytes:
    """Return `image` encoded in the format of a file `suffix`, such as ".jpg"."""
    buffer = io.BytesIO()
    image.save(buffer, Image.registered_extensions()[suffix.lower()], quality=88)
    return buffer.getvalue()


def save_image(image: Image.Image, path: Path) -> None:
    """Write `image` to `path` in the format of its suffix."""
    path.write_bytes(encode_image(image, path.suffix))


def draw_map(
    coordinates: Floats,
    values: Sequence[str] | Floats,
    max_categories: int,
    read_thumbnails: ThumbnailReader,
    title: str,
    grid_size: int,
) -> Image.Image:
    """Draw a scatter plot of the works, with the thumbnail of one work in each occupied cell of a grid.

    Args:
        coordinates: Shape (works, 2). A work with NaN is not drawn.
        values: The value to colour each work by. An array of numbers gets a colour scale, and text gets a legend.
        max_categories: The number of most frequent text values that get a colour.
        read_thumbnails: Returns the JPEG thumbnails for rows of `coordinates`.
        title: The title of the figure.
        grid_size: The number of cells along each side of the grid.
    """
    positions = _scale_to_pixels(coordinates, grid_size)
    with create_figure(13 * grid_size / 36 + 1.5, 11 * grid_size / 36 + 0.8) as figure:
        axes = figure.subplots()
        if isinstance(values, np.ndarray):
            colours = _add_colour_bar(figure, axes, values)
        else:
            colours = _add_legend(figure, values, max_categories)
        has_position = ~np.isnan(positions[:, 0])
        is_coloured = has_position & (colours != "")
        is_neutral = has_position & ~is_coloured
        x, y = positions.T
        axes.scatter(x[is_neutral], y[is_neutral], s=3, color=NEUTRAL_COLOUR, linewidths=0)
        for colour in np.unique(colours[is_coloured]).tolist():
            has_colour = colours == colour
            axes.scatter(x[has_colour], y[has_colour], s=7, color=colour, linewidths=0)
        candidate_rows = np.flatnonzero(is_coloured if is_coloured.any() else has_position)
        tiles = _draw_tiles(positions, candidate_rows, colours, read_thumbnails, MAP_PIXELS // grid_size)
        axes.imshow(tiles, zorder=2)
        axes.set_title(title)
        axes.set_axis_off()
        return Image.open(io.BytesIO(render_figure(figure, "png"))).convert("RGB")


def _scale_to_pixels(coordinates: Floats, grid_size: int) -> Floats:
    """Scale `coordinates` uniformly and centre them in a square of `MAP_PIXELS`, with a margin of half a cell."""
    unit_positions = coordinates - np.nanmin(coordinates, axis=0)
    unit_positions /= np.nanmax(unit_positions) + 1e-9
    centred_positions = unit_positions + (1 - np.nanmax(unit_positions, axis=0)) / 2
    return (centred_positions * (grid_size - 1) + 0.5) * MAP_PIXELS / grid_size


def _add_colour_bar(figure: Figure, axes: Axes, values: Floats) -> np.ndarray:
    """Add a colour bar from the 1st to the 99th percentile, and return each value's hex colour, or "" for NaN."""
    from matplotlib import colormaps
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import Normalize, to_hex

    low, high = np.nanpercentile(values, [1, 99])
    scale = ScalarMappable(Normalize(low, high), colormaps["viridis"])
    distinct_values, value_indices = np.unique(values, return_inverse=True)
    distinct_colours = np.array([to_hex(rgba) for rgba in scale.to_rgba(distinct_values)])
    colours = distinct_colours[value_indices]
    colours[np.isnan(values)] = ""
    figure.colorbar(scale, ax=axes, shrink=0.4)
    return colours


def _add_legend(figure: Figure, values: Sequence[str], max_categories: int) -> np.ndarray:
    """Add a legend of the most frequent non-empty `values`, and return each value's hex colour, or "" for others."""
    from matplotlib.lines import Line2D

    value_counts = Counter(value for value in values if value)
    categories = [category for category, _ in value_counts.most_common(max_categories)]
    colour_by_category = dict(zip(categories, COLOURS, strict=False))
    handles = [Line2D([], [], color=colour, marker="s", linestyle="") for colour in colour_by_category.values()]
    labels = [f" {category[:MAX_LEGEND_LABEL_LENGTH]}" for category in colour_by_category]
    figure.legend(handles, labels, loc="outside right upper")
    return np.array([colour_by_category.get(value, "") for value in values])


def _draw_tiles(
    positions: Floats, candidate_rows: Integers, colours: np.ndarray, read_thumbnails: ThumbnailReader, cell_size: int
) -> Image.Image:
    """Return a transparent layer with a bordered thumbnail in each cell that contains any of `candidate_rows`."""
    cells, cell_ids = np.unique(positions[candidate_rows] // cell_size, axis=0, return_inverse=True)
    _, colour_ids = np.unique(colours[candidate_rows], return_inverse=True)
    tile_rows = candidate_rows[select_representatives(cell_ids.ravel(), colour_ids)]
    corners = cells.astype(int) * cell_size
    tile_size = cell_size - 2 * TILE_BORDER_PIXELS - TILE_GAP_PIXELS
    canvas = Image.new("RGBA", (MAP_PIXELS, MAP_PIXELS))
    for corner, row, jpeg in zip(corners, tile_rows, read_thumbnails(tile_rows), strict=True):
        tile = ImageOps.fit(Image.open(io.BytesIO(jpeg)), (tile_size, tile_size), centering=(0.5, 0.3))
        border_colour = str(colours[row]) or NEUTRAL_COLOUR
        canvas.paste(ImageOps.expand(tile, TILE_BORDER_PIXELS, border_colour), tuple(corner.tolist()))
    return canvas


def select_representatives(cell_ids: Integers, colour_ids: Integers) -> Integers:
    """Return the index of one item from each cell, in the order of the cells.

    Each colour gets a number of cells in proportion to its items. Linear assignment gives it the cells in which it is
    most prevalent, and the item is drawn at random, with a fixed seed, from those of that colour in the cell.

    Args:
        cell_ids: The cell of each item. Every id from 0 to the maximum must occur.
        colour_ids: The colour of each item, as a non-negative integer.
    """
    from scipy.optimize import linear_sum_assignment

    cell_count = cell_ids.max() + 1
    counts = np.zeros((cell_count, colour_ids.max() + 1))
    np.add.at(counts, (cell_ids, colour_ids), 1)
    # Systematic sampling of the sorted colours gives one slot for each cell.
    sample_indices = ((np.arange(cell_count) + 0.5) * len(colour_ids) / cell_count).astype(int)
    slot_colours = np.sort(colour_ids)[sample_indices]
    # The second term makes the presence of a colour in a cell outweigh any sum of fractions.
    scores = counts / counts.sum(axis=1, keepdims=True) + cell_count * (counts > 0)
    _, slot_indices = linear_sum_assignment(scores[:, slot_colours], maximize=True)
    cell_colours = slot_colours[slot_indices]
    # A cell that has no item of its assigned colour uses its most frequent colour.
    has_assigned_colour = counts[np.arange(cell_count), cell_colours] > 0
    cell_colours = np.where(has_assigned_colour, cell_colours, counts.argmax(axis=1))
    eligible_indices = np.random.default_rng(0).permutation(np.flatnonzero(colour_ids == cell_colours[cell_ids]))
    _, first_in_cell = np.unique(cell_ids[eligible_indices], return_index=True)
    return eligible_indices[first_in_cell]
