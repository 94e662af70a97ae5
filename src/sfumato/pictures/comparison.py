"""Detect whether two files contain the same image, apart from metadata, compression and quarter turns."""

import io

import numpy as np
from PIL import Image

from sfumato.arrays import Floats, Pixels

DOWNSAMPLED_SIDE = 32
# The largest changes, in 8-bit levels, that re-encoding makes to an image's mean and to its standard deviation.
BRIGHTNESS_BIN_WIDTH = 1.5
CONTRAST_TOLERANCE = 0.6
# The upper limits on `compute_image_difference` for the same pixels, and for a new scan with the same framing.
MAX_IDENTICAL_DIFFERENCE = 0.2
MAX_ALIGNED_DIFFERENCE = 0.6
# Re-encoding changes a downsampled pixel by up to 3 levels of 255. A signature or a label changes it by 8 or more.
PIXEL_TOLERANCE = 5

# The largest difference is divided by this to make it comparable to the root mean square difference.
_PEAK_TO_RMS_RATIO = 6


def downsample_thumbnail(thumbnail: bytes) -> Pixels:
    """Decode a JPEG thumbnail to an RGB square of `DOWNSAMPLED_SIDE` pixels."""
    image = Image.open(io.BytesIO(thumbnail)).convert("RGB")
    return np.asarray(image.resize((DOWNSAMPLED_SIDE, DOWNSAMPLED_SIDE), Image.Resampling.BICUBIC))


def compute_tone_signature(downsampled_image: Pixels) -> tuple[int, float]:
    """Return the brightness bin and the contrast (standard deviation), which are invariant to quarter turns."""
    brightness_bin = int(downsampled_image.mean() / BRIGHTNESS_BIN_WIDTH)
    contrast = round(float(downsampled_image.std()), 2)
    return brightness_bin, contrast


def compute_image_difference(old_image: Pixels, new_image: Pixels, same_exposure: bool = True) -> float:
    """Return the difference between two downsampled images, relative to the amount of detail in them.

    The division by the detail prevents two nearly blank sheets from matching.

    Args:
        old_image: A result of `downsample_thumbnail`.
        new_image: Another result of `downsample_thumbnail`, in the same orientation.
        same_exposure: If true, compare the RGB values, and return infinity if the brightness of any pixel differs by
            more than `PIXEL_TOLERANCE`. If false, compare standardised grey levels.
    """
    old_values: Floats = old_image.astype(np.float32)
    new_values: Floats = new_image.astype(np.float32)
    if not same_exposure:
        old_values = _standardize_grey_levels(old_values)
        new_values = _standardize_grey_levels(new_values)
    elif np.abs((old_values - new_values).mean(axis=2)).max() > PIXEL_TOLERANCE:
        return np.inf

    absolute_differences = np.abs(old_values - new_values)
    difference = np.sqrt(np.square(absolute_differences).mean())
    if same_exposure:
        # The largest difference detects a local change, such as another state of a print.
        difference = max(difference, absolute_differences.max() / _PEAK_TO_RMS_RATIO)
    detail = min(_compute_rms_gradient(old_values), _compute_rms_gradient(new_values))
    return float(difference / (detail + 1e-6))


def _standardize_grey_levels(rgb_values: Floats) -> Floats:
    """Convert an RGB image to grey levels with zero mean and unit variance."""
    grey = rgb_values.mean(axis=2)
    return (grey - grey.mean()) / (grey.std() + 1e-3)


def _compute_rms_gradient(values: Floats) -> float:
    """Return the root mean square difference between vertically and horizontally adjacent pixels."""
    vertical_mean_square = np.square(np.diff(values, axis=0)).mean()
    horizontal_mean_square = np.square(np.diff(values, axis=1)).mean()
    return np.sqrt((vertical_mean_square + horizontal_mean_square) / 2)
