"""Random augmentation that simulates the differences between two scans of one picture."""

import io

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter

_CROP_PROBABILITY = 0.7
_BLUR_PROBABILITY = 0.3
_BLUR_OR_SHARPEN_PROBABILITY = 0.6
_COLOUR_CAST_PROBABILITY = 0.6
_TONE_JITTER_PROBABILITY = 0.3
_JPEG_PROBABILITY = 0.55


def simulate_rescan(picture: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Return the RGB image `picture` at the same size, with a random subset of the distortions of a new scan.

    They are cropped edges, blur or sharpening, a colour cast, saturation and contrast jitter, and JPEG artefacts.
    """
    if rng.random() < _CROP_PROBABILITY:
        left, top, right, bottom = rng.uniform(0, 0.04, 4) * np.tile(picture.size, 2)
        box = (left, top, picture.width - right, picture.height - bottom)
        picture = picture.resize(picture.size, Image.Resampling.LANCZOS, box)

    filter_draw = rng.random()
    if filter_draw < _BLUR_PROBABILITY:
        picture = picture.filter(ImageFilter.GaussianBlur(radius=rng.uniform(0.3, 1)))
    elif filter_draw < _BLUR_OR_SHARPEN_PROBABILITY:
        radius = rng.uniform(1, 2)
        percent = int(rng.uniform(40, 130))
        picture = picture.filter(ImageFilter.UnsharpMask(radius, percent, threshold=0))

    if rng.random() < _COLOUR_CAST_PROBABILITY:
        channel_gains = rng.uniform(0.92, 1.08, 3)
        tinted_pixels = (np.asarray(picture) * channel_gains).clip(0, 255)
        picture = Image.fromarray(tinted_pixels.astype(np.uint8))

    if rng.random() < _TONE_JITTER_PROBABILITY:
        for enhancer_class in (ImageEnhance.Color, ImageEnhance.Contrast):
            picture = enhancer_class(picture).enhance(rng.uniform(0.85, 1.15))

    if rng.random() < _JPEG_PROBABILITY:
        buffer = io.BytesIO()
        picture.save(buffer, "JPEG", quality=int(rng.uniform(45, 80)))
        picture = Image.open(buffer)
    return picture
