"""Distinguish other scans and crops of one painting from paintings that only look similar.

Encoder features propose candidate pairs. This module verifies a pair by coarse-to-fine template matching: the
gradients at the centre of one image must correlate with those in some window of the other.
"""

import functools
import io

import numpy as np
from PIL import Image

from sfumato.arrays import Floats
from sfumato.pictures.borders import Crop

# An interval along one axis, as fractions of the image side.
Span = tuple[float, float]

MIN_CORRELATION = 0.7
# The search stops after any stage whose best correlation is below this.
EARLY_EXIT_CORRELATION = 0.6
DOWNSAMPLED_SIZE = 96

# The template is this span on both axes, which excludes frames and the edges of a scan.
_TEMPLATE_SPAN = (0.12, 0.88)
CENTRE_CROP = Crop(_TEMPLATE_SPAN[0], _TEMPLATE_SPAN[0], _TEMPLATE_SPAN[1], _TEMPLATE_SPAN[1])

# The first stage tries these spans on each axis. The shortest matches a crop that keeps three fifths of a side.
_COARSE_STRIDE = 0.055
_COARSE_SPANS = tuple(
    (start, start + length)
    for length in (0.46, 0.55, 0.65, 0.76, 0.88)
    for start in np.linspace(0, 1 - length, round((1 - length) / _COARSE_STRIDE) + 1).tolist()
)
# A resolution is the side, in samples, to which the template and each window are resampled.
_COARSE_RESOLUTION = 10
# Each later stage has a step, by which it moves the edges of the best window, and a resolution.
_REFINEMENT_STAGES = ((0.03, 16), (0.015, 24), (0.008, 40), (0.004, 40))


def downsample_to_grey(thumbnail: bytes) -> Floats:
    """Decode a JPEG thumbnail to a float32 square of `DOWNSAMPLED_SIZE` pixels: the square roots of its grey levels."""
    image = Image.open(io.BytesIO(thumbnail)).convert("L")
    image = image.resize((DOWNSAMPLED_SIZE, DOWNSAMPLED_SIZE), Image.Resampling.BILINEAR)
    # The square root brightens the shadows, where two scans differ most in exposure.
    return np.sqrt(np.asarray(image, dtype=np.float32))


def is_same_painting(first: Floats, second: Floats) -> bool:
    """Return whether the centre of either result of `downsample_to_grey` matches a region of the other."""
    return max(compute_correlation(first, second), compute_correlation(second, first)) >= MIN_CORRELATION


def compute_correlation(template_image: Floats, search_image: Floats) -> float:
    """Return the correlation between the centre of `template_image` and the best window of `search_image`."""
    correlation, _ = find_best_alignment(template_image, search_image)
    return correlation


def find_best_alignment(template_image: Floats, search_image: Floats) -> tuple[float, Crop]:
    """Find the window of `search_image` that best matches the `CENTRE_CROP` of `template_image`.

    Returns:
        The normalized cross-correlation of their gradients, from -1 to 1, and the window. Its edges can lie slightly
        outside the range from 0 to 1.
    """
    y_span, x_span, correlation = _find_best_window(
        template_image, search_image, _COARSE_SPANS, _COARSE_SPANS, _COARSE_RESOLUTION
    )
    for step, resolution in _REFINEMENT_STAGES:
        if correlation < EARLY_EXIT_CORRELATION:
            break
        y_spans = _list_neighbouring_spans(y_span, step)
        x_spans = _list_neighbouring_spans(x_span, step)
        y_span, x_span, correlation = _find_best_window(template_image, search_image, y_spans, x_spans, resolution)
    top, bottom = y_span
    left, right = x_span
    return correlation, Crop(left, top, right, bottom)


def _list_neighbouring_spans(span: Span, step: float) -> tuple[Span, ...]:
    """Return the nine spans that result from moving each end of `span` by `-step`, 0 or `step`."""
    start, end = span
    offsets = (-step, 0, step)
    return tuple(
        (round(start + start_offset, 3), round(end + end_offset, 3))
        for start_offset in offsets
        for end_offset in offsets
    )


def _find_best_window(
    template_image: Floats, search_image: Floats, y_spans: tuple[Span, ...], x_spans: tuple[Span, ...], resolution: int
) -> tuple[Span, Span, float]:
    """Return the y span, the x span and the correlation of the best window among all pairs of the given spans."""
    template = _compute_window_gradients(template_image, (_TEMPLATE_SPAN,), (_TEMPLATE_SPAN,), resolution)
    windows = _compute_window_gradients(search_image, y_spans, x_spans, resolution)
    squared_window_norms = np.einsum("ij,ij->j", windows, windows)
    squared_template_norm = (template**2).sum()
    correlations = template[:, 0] @ windows / np.sqrt(squared_window_norms * squared_template_norm + 1e-9)
    y_index, x_index = divmod(int(correlations.argmax()), len(x_spans))
    return y_spans[y_index], x_spans[x_index], float(correlations.max())


def _compute_window_gradients(
    image: Floats, y_spans: tuple[Span, ...], x_spans: tuple[Span, ...], resolution: int
) -> Floats:
    """Return the vertical and horizontal gradients of `image` in the window of each pair of a y span and an x span.

    Returns:
        An array of shape (2 * resolution * (resolution - 1), len(y_spans) * len(x_spans)), with one column for each
        window. The x span varies fastest.
    """
    y_weights = _build_resampling_weights(y_spans, resolution)
    x_weights = _build_resampling_weights(x_spans, resolution)
    windows = ((y_weights @ image)[:, None] @ x_weights.swapaxes(1, 2)).reshape(resolution, resolution, -1)
    gradients_per_axis = resolution * (resolution - 1)
    gradients = np.concatenate([np.diff(windows, axis=axis).reshape(gradients_per_axis, -1) for axis in (0, 1)])
    # The softsign function saturates large gradients, so that a strong outline does not outweigh faint detail.
    denominators = np.abs(gradients)
    denominators += denominators.mean(axis=0) + 0.02
    gradients /= denominators
    return gradients


@functools.lru_cache(maxsize=256)
def _build_resampling_weights(spans: tuple[Span, ...], resolution: int) -> Floats:
    """Return the triangle-filter weights that resample each of `spans` along one axis to `resolution` samples.

    The shape of the result is (resolution, len(spans), DOWNSAMPLED_SIZE).
    """
    starts, ends = np.array(spans, dtype=np.float32).T * DOWNSAMPLED_SIZE
    sample_spacings = (ends - starts) / resolution
    sample_centres = starts + (np.arange(resolution, dtype=np.float32)[:, None] + 0.5) * sample_spacings
    sample_centres = np.clip(sample_centres, 0.5, DOWNSAMPLED_SIZE - 0.5)
    pixel_centres = np.arange(DOWNSAMPLED_SIZE, dtype=np.float32) + 0.5
    distances = np.abs(pixel_centres - sample_centres[..., None])
    filter_radii = np.maximum(sample_spacings, 1)
    weights = np.maximum(0, filter_radii[:, None] - distances)
    return weights / weights.sum(axis=-1, keepdims=True)
