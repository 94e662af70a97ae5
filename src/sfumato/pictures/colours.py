"""Tone and colour statistics and the palette of a thumbnail."""

import io

import numpy as np
from PIL import Image

from sfumato.arrays import Floats

SAMPLE_SIDE = 48
PALETTE_SIZE = 5
# The standard deviation of luma and the mean chroma that are scaled to 1. Few pictures reach these values.
CONTRAST_SCALE = 0.35
CHROMA_SCALE = 0.4
# A monochrome picture, tinted or not, is below both limits: on the standard deviation of Cb and Cr, and on mean chroma.
MAX_MONOCHROME_DEVIATION = 0.0095
MAX_MONOCHROME_CHROMA = 0.15
COLOUR_STATISTICS = ("lightness", "contrast", "colourfulness", "warmth")

# The value of Cb and Cr for grey, on a scale from 0 to 1.
_NEUTRAL_CHROMA = 128 / 255


def compute_colour_statistics(thumbnail: bytes) -> Floats:
    """Return the `COLOUR_STATISTICS` of a JPEG thumbnail, each from 0 to 1, followed by 1 if it is monochrome or 0."""
    ycbcr_pixels = np.asarray(_decode_sample(thumbnail).convert("YCbCr"), np.float32)
    luma, cb, cr = ycbcr_pixels.reshape(-1, 3).T / 255
    blue_difference = cb - _NEUTRAL_CHROMA
    red_difference = cr - _NEUTRAL_CHROMA
    mean_chroma = 2 * np.hypot(blue_difference, red_difference).mean()
    # Warmth is 0 if all the colour is blue, 0.5 for grey, and 1 if all the colour is orange.
    warmth = 0.5 + (red_difference - blue_difference).mean() / (2**0.5 * mean_chroma + 0.05)
    chroma_deviation = np.hypot(blue_difference.std(), red_difference.std())
    is_monochrome = chroma_deviation < MAX_MONOCHROME_DEVIATION and mean_chroma < MAX_MONOCHROME_CHROMA
    statistics = [luma.mean(), luma.std() / CONTRAST_SCALE, mean_chroma / CHROMA_SCALE, warmth, is_monochrome]
    return np.array(statistics).clip(0, 1)


def extract_palette(thumbnail: bytes) -> list[dict[str, str | float]]:
    """Return up to `PALETTE_SIZE` dominant colours of a JPEG thumbnail, most frequent first.

    Each is a dict with `colour`, as "#rrggbb", and `share`, the fraction of the pixels that it represents.
    """
    quantized = _decode_sample(thumbnail).quantize(PALETTE_SIZE, Image.Quantize.MAXCOVERAGE, kmeans=4).convert("RGB")
    colours, pixel_counts = np.unique(np.asarray(quantized).reshape(-1, 3), axis=0, return_counts=True)
    return [
        {"colour": f"#{colours[index].tobytes().hex()}", "share": round(int(pixel_counts[index]) / SAMPLE_SIDE**2, 2)}
        for index in np.argsort(-pixel_counts, kind="stable")
    ]


def _decode_sample(thumbnail: bytes) -> Image.Image:
    """Decode a JPEG thumbnail to an RGB square of `SAMPLE_SIDE` pixels."""
    size = (SAMPLE_SIDE, SAMPLE_SIDE)
    image = Image.open(io.BytesIO(thumbnail))
    # Draft mode makes libjpeg decode at a reduced scale, which is faster.
    image.draft("RGB", size)
    return image.convert("RGB").resize(size, Image.Resampling.BOX)
