"""Crop rectangles, and conservative detection of uniform scanner borders and mats."""

from typing import NamedTuple

import numpy as np

from sfumato.arrays import Floats, Integers, Pixels

# The largest channel difference, in 8-bit levels, at which a pixel matches the border. It allows for noise and JPEG.
COLOUR_TOLERANCE = 12
# The largest difference between the channels of a colour that counts as grey, in 8-bit levels.
MAX_GREY_CHROMA = 24
# This allows for a scanner bed, a mat and an inner mat.
MAX_BORDER_LAYERS = 3
# Cropping must keep at least this fraction of the image area.
MIN_AREA_FRACTION = 0.15

# The minimum sides, in pixels, of an image that is searched for a border and of the content inside that border.
_MIN_IMAGE_SIDE = 32
_MIN_CONTENT_SIDE = 16
# A row or column is uniform if at least this fraction of its pixels match its median colour.
_MIN_UNIFORM_FRACTION = 0.98
# A row or column contains content if more than this fraction of its pixels differ from the border colour.
_MAX_NOISE_FRACTION = 0.02
# An edge is straight if content covers at least this fraction of some line near it.
_MIN_EDGE_COVERAGE = 0.7
# A pixel is textured if its grey level differs by more than the threshold from the pixels at this offset.
_TEXTURE_OFFSET = 4
_TEXTURE_THRESHOLD = 4
_MIN_TEXTURED_FRACTION = 0.12


class Crop(NamedTuple):
    """A rectangle whose edges are fractions of the upright image's size, measured from its top left corner.

    The default is the whole image. `str(crop)` is the form that the database stores.
    """

    left: float = 0.0
    top: float = 0.0
    right: float = 1.0
    bottom: float = 1.0

    def __str__(self) -> str:
        return ",".join(f"{edge:.4g}" for edge in self)

    @classmethod
    def parse(cls, text: str) -> Crop:
        """Parse a crop of the form "left,top,right,bottom".

        Raises:
            ValueError: `text` is not four numbers from 0 to 1 that enclose a positive area.
        """
        left, top, right, bottom = (float(edge) for edge in text.split(","))
        if not (0 <= left < right <= 1 and 0 <= top < bottom <= 1):
            raise ValueError(f"A crop needs 0 <= left < right <= 1 and 0 <= top < bottom <= 1, got {text!r}.")
        return cls(left, top, right, bottom)

    def rotate_quarter_turns(self, quarter_turns: int) -> Crop:
        """Return the crop of the same region after the image is rotated anticlockwise by `quarter_turns`."""
        crop = self
        for _ in range(quarter_turns % 4):
            crop = Crop(crop.top, 1 - crop.right, crop.bottom, 1 - crop.left)
        return crop

    def to_relative(self, outer: Crop) -> Crop:
        """Convert this crop from fractions of the image to fractions of `outer`, and clip it to `outer`."""
        offsets, scales = _get_edge_offsets_and_scales(outer)
        edges = np.subtract(self, offsets) / scales
        return Crop(*edges.clip(0, 1).round(4).tolist())

    def to_absolute(self, outer: Crop) -> Crop:
        """Convert this crop from fractions of `outer` to fractions of the image."""
        offsets, scales = _get_edge_offsets_and_scales(outer)
        edges = offsets + np.multiply(self, scales)
        return Crop(*edges.round(3).tolist())

    def apply_to(self, pixels: Pixels) -> Pixels:
        """Return the cropped region as a view of `pixels`. It is at least one pixel wide and high."""
        height, width = pixels.shape[:2]
        left = min(round(self.left * width), width - 1)
        top = min(round(self.top * height), height - 1)
        right = max(round(self.right * width), left + 1)
        bottom = max(round(self.bottom * height), top + 1)
        return pixels[top:bottom, left:right]


class _BorderWidths(NamedTuple):
    """The width of a border on each side, in pixels. Side `k` is at the top after `np.rot90(pixels, k)`."""

    top: int = 0
    right: int = 0
    bottom: int = 0
    left: int = 0


def _get_edge_offsets_and_scales(outer: Crop) -> tuple[Floats, Floats]:
    """Return, for each of the four edges of a crop inside `outer`, the origin and size of `outer` along its axis."""
    width = outer.right - outer.left
    height = outer.bottom - outer.top
    return np.array([outer.left, outer.top, outer.left, outer.top]), np.array([width, height, width, height])


def detect_border_crop(pixels: Pixels) -> Crop:
    """Return the crop that removes uniform borders from `pixels`, or the whole image if they may be painted."""
    height, width = pixels.shape[:2]
    top = 0
    left = 0
    interior = pixels
    for _ in range(MAX_BORDER_LAYERS):
        border = _measure_border(interior)
        interior_height, interior_width = interior.shape[:2]
        trimmed = interior[border.top : interior_height - border.bottom, border.left : interior_width - border.right]
        if trimmed.size == interior.size or trimmed.size < MIN_AREA_FRACTION * pixels.size:
            break
        interior = trimmed
        top += border.top
        left += border.left
    # Flat shapes on a uniform background are an abstract composition, not a picture in a mat.
    if interior is pixels or _is_untextured(interior):
        return Crop()
    right = left + interior.shape[1]
    bottom = top + interior.shape[0]
    return Crop(left / width, top / height, right / width, bottom / height)


def _measure_border(pixels: Pixels) -> _BorderWidths:
    """Return the widths of the outermost border layer. They are all 0 if there is no border."""
    height, width = pixels.shape[:2]
    if min(height, width) < _MIN_IMAGE_SIDE:
        return _BorderWidths()
    border_colour = _detect_border_colour(pixels)
    if border_colour is None:
        return _BorderWidths()

    content_mask = np.abs(pixels - border_colour).max(axis=2) > COLOUR_TOLERANCE
    content_rows = np.flatnonzero(content_mask.mean(axis=1) > _MAX_NOISE_FRACTION)
    content_columns = np.flatnonzero(content_mask.mean(axis=0) > _MAX_NOISE_FRACTION)
    if min(len(content_rows), len(content_columns)) < _MIN_CONTENT_SIDE:
        return _BorderWidths()

    first_row, last_row = content_rows[[0, -1]].tolist()
    first_column, last_column = content_columns[[0, -1]].tolist()
    bounding_box_mask = content_mask[first_row : last_row + 1, first_column : last_column + 1]
    border_widths = [first_row, width - 1 - last_column, height - 1 - last_row, first_column]
    # A border ends in a straight edge, which may be skewed by this many pixels. A figure on a plain ground does not.
    max_skew = 3 + len(bounding_box_mask) // 30
    for side_index in np.flatnonzero(border_widths).tolist():
        line_coverages = np.rot90(bounding_box_mask, side_index)[:max_skew].mean(axis=1)
        if line_coverages.max() < _MIN_EDGE_COVERAGE:
            return _BorderWidths()
        first_full_line = int(np.argmax(line_coverages >= 0.9 * line_coverages.max()))
        border_widths[side_index] += 1 + first_full_line
    return _BorderWidths(*border_widths)


def _detect_border_colour(pixels: Pixels) -> Integers | None:
    """Return the int16 RGB colour that the uniform edges of `pixels` share, or None if they do not form a border."""
    edge_colours = [_detect_uniform_colour(np.rot90(pixels, side_index)[0]) for side_index in range(4)]
    uniform_colours = [colour for colour in edge_colours if colour is not None]
    if len(uniform_colours) < 2 or np.ptp(uniform_colours, axis=0).max() > 2 * COLOUR_TOLERANCE:
        return None
    # On fewer than four sides, a coloured band is more likely to be a sky or a backdrop than a scanner bed.
    if len(uniform_colours) < 4 and np.ptp(uniform_colours[0]) > MAX_GREY_CHROMA:
        return None
    return np.median(uniform_colours, axis=0).astype(np.int16)


def _detect_uniform_colour(line: Pixels) -> list[float] | None:
    """Return the median colour of `line`, which has shape (length, 3), or None if the line is not uniform."""
    median_colour = np.median(line, axis=0)
    matches_median = np.abs(line - median_colour).max(axis=1) <= COLOUR_TOLERANCE
    return median_colour.tolist() if matches_median.mean() >= _MIN_UNIFORM_FRACTION else None


def _is_untextured(pixels: Pixels) -> bool:
    """Return whether `pixels` consists almost entirely of flat areas or of horizontal or vertical stripes."""
    offset = _TEXTURE_OFFSET
    grey = pixels.mean(axis=2)
    vertical_differences = np.abs(grey[offset:, offset:] - grey[:-offset, offset:])
    horizontal_differences = np.abs(grey[offset:, offset:] - grey[offset:, :-offset])
    # Stripes vary in only one direction, so taking the minimum counts them as flat.
    is_textured = np.minimum(vertical_differences, horizontal_differences) > _TEXTURE_THRESHOLD
    return bool(is_textured.mean() < _MIN_TEXTURED_FRACTION)
