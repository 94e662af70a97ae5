"""Working images, and the encoder inputs and thumbnails that are made from them.

A working image is a picture decoded at a reduced size and cropped. One decoding serves the encoder and the thumbnail.
"""

import hashlib
import io
import math
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from sfumato.arrays import Pixels
from sfumato.errors import PictureError
from sfumato.pictures.augmentation import simulate_rescan
from sfumato.pictures.borders import Crop, detect_border_crop
from sfumato.pictures.decode import DecodedImage, build_read_error, decode_image, load_image

# This is small enough for libjpeg to decode a 24-megapixel scan at an eighth of its size.
WORKING_SHORT_SIDE = 224
MAX_WORKING_LONG_SIDE = 4096
THUMBNAIL_SIDE = 256
CROP_TRANSFORMS = ("centre", "random")
TRANSFORMS = ("resize", *CROP_TRANSFORMS, "mirror", "rescan")

_RANDOM_TRANSFORMS = ("random", "rescan")
# A file is decoded again if removing its border leaves less than this fraction of the requested short side.
_MIN_SHORT_SIDE_FRACTION = 0.8
_THUMBNAIL_QUALITY = 82


@dataclass(frozen=True)
class WorkingImage(DecodedImage):
    """A decoded image to whose `pixels` the `crop` has been applied. `width` and `height` are those before cropping."""

    crop: Crop


@dataclass(frozen=True)
class SourceImage:
    """The file of a picture in a collection, with the content hash and the crop that were recorded for it."""

    path: Path
    content_hash: str
    crop: Crop

    def verify_content(self) -> None:
        """Check the file against its recorded hash. Every method that decodes the file calls this first.

        Raises:
            PictureError: The file is unreadable or its content has changed.
        """
        if compute_content_hash(self.path) != self.content_hash:
            raise PictureError(self.path, "has changed since it was added; add it again first")

    def load_for_display(self, max_side: int, cropped: bool = True) -> Pixels:
        """Verify the file and decode it at up to `max_side` pixels, applying the crop if `cropped`."""
        self.verify_content()
        pixels = load_image(self.path, max_side)
        return self.crop.apply_to(pixels) if cropped else pixels

    def load_pixels(self, short_side: int) -> Pixels:
        """Verify the file and return the pixels of its working image for `short_side`, with the recorded crop."""
        self.verify_content()
        if short_side == WORKING_SHORT_SIDE and self.crop != Crop():
            # Border detection decodes at another scale than an explicit crop does. If it produced the recorded crop,
            # repeat it, so that the pixels equal those of the same file read from outside the collection.
            auto_cropped = load_working_image(self.path)
            if str(auto_cropped.crop) == str(self.crop):
                return auto_cropped.pixels
        return load_working_image(self.path, self.crop, short_side).pixels


def load_working_image(path: Path, crop: Crop | None = None, short_side: int = WORKING_SHORT_SIDE) -> WorkingImage:
    """Decode the file at `path` at a reduced size, and crop it.

    Args:
        path: The picture file.
        crop: The region to keep. If None, uniform borders are detected and removed.
        short_side: The target length in pixels of the shorter side after cropping. An image is never enlarged.

    Raises:
        PictureError: The file cannot be decoded.
    """
    if crop is None and short_side != WORKING_SHORT_SIDE:
        # Detect and round the crop exactly as a collection stores it, so that prediction and training inputs match.
        crop = Crop.parse(str(load_working_image(path).crop))
    decoded = _decode_for_crop(path, Crop() if crop is None else crop, short_side)
    if crop is None:
        crop = detect_border_crop(decoded.pixels)
        is_downscaled = decoded.pixels.shape[1] < decoded.width
        cropped_short_side = min(crop.apply_to(decoded.pixels).shape[:2])
        if is_downscaled and crop != Crop() and cropped_short_side < _MIN_SHORT_SIDE_FRACTION * short_side:
            decoded = _decode_for_crop(path, crop, short_side)
    return WorkingImage(crop.apply_to(decoded.pixels), decoded.width, decoded.height, crop)


def _decode_for_crop(path: Path, crop: Crop, short_side: int) -> DecodedImage:
    """Decode the uncropped image at a scale at which both sides of `crop` have at least `short_side` pixels.

    The scale is limited by the size of the original and by `MAX_WORKING_LONG_SIDE`.
    """
    min_crop_fraction = min(crop.right - crop.left, crop.bottom - crop.top)

    def compute_max_side(width: int, height: int) -> int:
        aspect_ratio = max(width, height) / min(width, height)
        return min(math.ceil(short_side * aspect_ratio / min_crop_fraction), MAX_WORKING_LONG_SIDE)

    return decode_image(path, compute_max_side)


def apply_transform(
    pixels: Pixels, input_size: int, transform: str = "resize", rng: np.random.Generator | None = None
) -> Pixels:
    """Convert `pixels` to an encoder input of shape (input_size, input_size, 3), ignoring the aspect ratio.

    Args:
        pixels: The working image.
        input_size: The side of the result in pixels.
        transform: One of `TRANSFORMS`. "resize" uses the whole image, "mirror" also flips it horizontally, and "rescan"
            also applies `simulate_rescan`. "centre" and "random" use a region of half the width and half the height.
        rng: The generator for "random" and "rescan". If None, it is seeded from `pixels`, so the result is repeatable.
    """
    if rng is None:
        seed = zlib.crc32(pixels.tobytes()) if transform in _RANDOM_TRANSFORMS else 0
        rng = np.random.default_rng(seed)
    height, width = pixels.shape[:2]
    box = (0.0, 0.0, float(width), float(height))
    if transform in CROP_TRANSFORMS:
        left, top = (0.25, 0.25) if transform == "centre" else rng.uniform(0, 0.5, 2)
        box = (left * width, top * height, (left + 0.5) * width, (top + 0.5) * height)
    image = Image.fromarray(pixels).resize((input_size, input_size), Image.Resampling.BICUBIC, box)
    if transform == "rescan":
        image = simulate_rescan(image, rng)
    if transform == "mirror":
        return np.asarray(image)[:, ::-1]
    return np.asarray(image)


def make_thumbnail(pixels: Pixels, max_side: int = THUMBNAIL_SIDE) -> bytes:
    """Return `pixels` as a JPEG, downscaled if its longer side exceeds `max_side`."""
    image = Image.fromarray(pixels)
    image.thumbnail((max_side, max_side))
    return encode_jpeg(np.asarray(image), quality=_THUMBNAIL_QUALITY)


def encode_jpeg(pixels: Pixels, quality: int = 88) -> bytes:
    """Return the bytes of a JPEG file of `pixels`, without metadata."""
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()


def compute_content_hash(path: Path) -> str:
    """Return the hexadecimal SHA-256 digest of the file at `path`.

    Raises:
        PictureError: The file cannot be read.
    """
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise build_read_error(path, error) from error
