"""Decode picture files to upright sRGB pixels. All reading of a user's pictures goes through this module."""

import logging
import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyvips
from PIL.ExifTags import Base as Tag

from sfumato.arrays import Pixels
from sfumato.errors import PictureError
from sfumato.pictures.discovery import has_icloud_placeholder
from sfumato.pictures.pillow_formats import DAMAGED_FILE_MESSAGE, open_with_pillow, read_tiff_tags

MAX_PIXELS = 2_000_000_000

# libvips selects a loader by the file's content, and also has loaders for SVG, numeric tables and other formats.
_ALLOWED_LOADERS = ("jpeg", "png", "tiff", "webp", "gif", "heif", "uhdr", "jp2k")
# The fragments of the error that libvips raises when no loader accepts a file.
_NO_LOADER_MESSAGE = "unable to load from source"
_NO_LOADER_DETAIL = "not in a known format"

_JPEG_START_OF_IMAGE = b"\xff\xd8"
_JPEG_START_OF_SCAN = b"\xff\xda"
_JPEG_END_OF_IMAGE = b"\xff\xd9"
# A JPEG is read into memory to be checked or repaired only up to this size.
_MAX_REPAIRABLE_BYTES = 1_000_000_000
# A JPEG counts as zero-padded if it ends in this many zero bytes.
_MIN_ZERO_PADDING_BYTES = 64

_TIFF_PHOTOMETRIC_YCBCR = 6
_TIFF_JPEG_COMPRESSIONS = (6, 7)
# The value of ExtraSamples for a band that is not alpha.
_TIFF_UNSPECIFIED_SAMPLE = 0
_TIFF_COLOUR_TAGS = (
    Tag.PhotometricInterpretation,
    Tag.SamplesPerPixel,
    Tag.ExtraSamples,
    Tag.Compression,
    Tag.YCbCrSubSampling,
    Tag.YCbCrCoefficients,
    Tag.ReferenceBlackWhite,
)
_BT601_LUMA_COEFFICIENTS = (0.299, 0.587, 0.114)
# EXIF orientations from 5 to 8 swap the width and the height.
_MIN_TRANSPOSED_ORIENTATION = 5
_MAX_UINT16 = 65535
# Converting a 16-bit image to 8 bits gives values below this if its samples use only the low 12 bits.
_NEARLY_BLACK_LEVEL = 16

# Each file is read once, so the operation cache of libvips would only retain memory and open files.
pyvips.cache_set_max(0)
# libvips logs a warning for every private TIFF tag. Real errors are raised as exceptions.
logging.getLogger("pyvips").addHandler(logging.NullHandler())


@dataclass(frozen=True)
class DecodedImage:
    """The pixels of a file, and the `width` and `height` of its upright image before any downscaling."""

    pixels: Pixels
    width: int
    height: int


def load_image(path: str | os.PathLike[str], max_side: int | None = None) -> Pixels:
    """Read a picture file as upright sRGB pixels.

    The EXIF orientation and any ICC profile are applied, and transparent areas become white.

    Args:
        path: The picture file.
        max_side: The maximum width and height in pixels. A larger picture is downscaled while it is decoded, with its
            aspect ratio preserved. If None, the picture is read at full size.

    Returns:
        A uint8 array of shape (height, width, 3).

    Raises:
        PictureError: The file is missing, damaged, truncated or in an unsupported format.
        ValueError: `max_side` is less than 1.
    """
    if max_side is not None and max_side < 1:
        raise ValueError(f"max_side must be at least 1, got {max_side}.")

    def get_max_side(width: int, height: int) -> int:
        return max(width, height) if max_side is None else max_side

    return decode_image(Path(path), get_max_side).pixels


def decode_image(path: Path, get_max_side: Callable[[int, int], int]) -> DecodedImage:
    """Decode the file at `path`, downscaled so that its longer side is at most `get_max_side(width, height)`.

    libvips is tried first, then the repair of a JPEG that lacks its end marker, and then Pillow.

    Raises:
        PictureError: The file cannot be decoded completely.
    """
    try:
        with path.open("rb") as file:
            if not file.read(1):
                raise PictureError(path, "the file is empty; copy or export it again")
        if _is_zero_padded_incomplete_jpeg(path):
            if repaired := _decode_with_appended_end_marker(path, get_max_side):
                return repaired
            raise PictureError(path, DAMAGED_FILE_MESSAGE)
        try:
            return _decode_with_vips(path, get_max_side)
        except pyvips.Error as error:
            if repaired := _decode_with_appended_end_marker(path, get_max_side):
                return repaired
            pillow_result = open_with_pillow(path, get_max_side)
            if pillow_result is None:
                raise PictureError(path, _describe_vips_error(error)) from error
            image, width, height = pillow_result
            downscaled = _downscale_in_memory(image, get_max_side(width, height))
            return _build_decoded_image(image, downscaled, width, height)
    except OSError as error:
        raise build_read_error(path, error) from error


def build_read_error(path: Path, error: OSError) -> PictureError:
    """Return the `PictureError` that explains why reading `path` raised `error`."""
    if isinstance(error, FileNotFoundError) and has_icloud_placeholder(path):
        return PictureError(path, "is in iCloud and not on this computer; choose Download Now in Finder")
    return PictureError(path, f"cannot be opened ({error.strerror}); check the path and the drive")


def _is_zero_padded_incomplete_jpeg(path: Path) -> bool:
    """Return whether `path` is a JPEG that ends in zero bytes and lacks its end marker.

    An interrupted copy can have the full length of the original, and libjpeg would decode its zeros as image data.
    """
    with path.open("rb") as file:
        if file.read(2) != _JPEG_START_OF_IMAGE:
            return False
        if not _MIN_ZERO_PADDING_BYTES < path.stat().st_size <= _MAX_REPAIRABLE_BYTES:
            return False
        file.seek(-_MIN_ZERO_PADDING_BYTES, os.SEEK_END)
        if any(file.read()):
            return False
    data = path.read_bytes()
    is_last_scan_unterminated = data.rfind(_JPEG_END_OF_IMAGE) < data.rfind(_JPEG_START_OF_SCAN)
    return is_last_scan_unterminated and data.count(_JPEG_END_OF_IMAGE) < data.count(_JPEG_START_OF_IMAGE)


def _decode_with_appended_end_marker(path: Path, get_max_side: Callable[[int, int], int]) -> DecodedImage | None:
    """Decode a JPEG that lacks only its two-byte end marker, which some cameras and servers omit.

    Returns:
        The image, or None if the file is not a JPEG, is too large to repair, or also lacks image data.
    """
    with path.open("rb") as file:
        if file.read(2) != _JPEG_START_OF_IMAGE or path.stat().st_size > _MAX_REPAIRABLE_BYTES:
            return None
    data = path.read_bytes()
    if data.endswith(bytes(_MIN_ZERO_PADDING_BYTES)):
        data = data.rstrip(b"\0")
    try:
        repaired = _decode_with_vips(path, get_max_side, data + _JPEG_END_OF_IMAGE, fail_on="warning")
        # libvips misses a warning in the last rows. If the image data is complete, extra bytes change no pixel.
        padded = _decode_with_vips(path, get_max_side, data + bytes(range(1, 255)) + _JPEG_END_OF_IMAGE)
    except pyvips.Error:
        return None
    return repaired if np.array_equal(repaired.pixels, padded.pixels) else None


def _decode_with_vips(
    path: Path, get_max_side: Callable[[int, int], int], repaired_data: bytes | None = None, fail_on: str = "error"
) -> DecodedImage:
    """Decode and downscale an image with libvips.

    Args:
        path: The picture file.
        get_max_side: A function of the stored width and height that returns the maximum side of the result.
        repaired_data: The bytes to decode instead of the file's.
        fail_on: The libvips severity, "error" or "warning", at which decoding fails.

    Raises:
        pyvips.Error: libvips has no allowed loader for the format, or the data is damaged.
        PictureError: The image has too many pixels or an unsupported sample format.
    """

    # A source is used because libvips parses [brackets] in a plain file name as options.
    def open_source() -> pyvips.Source:
        if repaired_data:
            return pyvips.Source.new_from_memory(repaired_data)
        return pyvips.Source.new_from_file(os.fsencode(path))

    def open_sequential(severity: str) -> pyvips.Image:
        return pyvips.Image.new_from_source(open_source(), "", access="sequential", fail_on=severity)

    image = open_sequential("error")
    _check_image_header(path, image)
    max_side = get_max_side(image.width, image.height)
    options = _build_thumbnail_options(image, max_side)
    is_tiff = image.get("vips-loader").startswith("tiff")
    is_tiled = bool(image.get_typeof("tile-width"))
    if is_tiled:
        # A missing tile is only a warning. Other formats must tolerate warnings: valid JPEGs warn of stray bytes.
        fail_on = "warning"
    tiff_tags = read_tiff_tags(path, *_TIFF_COLOUR_TAGS) if is_tiff else {}
    extra_samples = tiff_tags.get(Tag.ExtraSamples, ()) if image.hasalpha() else ()

    if _is_unconverted_ycbcr(tiff_tags):
        rgb_image = _convert_ycbcr_to_rgb(open_sequential(fail_on), tiff_tags)
        downscaled = rgb_image.thumbnail_image(max_side, **options)
    elif image.interpretation in ("lab", "labq", "labs") and image.get_typeof("icc-profile-data"):
        # Lab in an ICC workflow is relative to D50, whereas libvips assumes D65 when it downscales.
        lab_image = _remove_unspecified_bands(open_sequential(fail_on).colourspace("lab"), extra_samples)
        downscaled = lab_image.icc_export(output_profile="srgb").thumbnail_image(max_side, **options)
    elif _TIFF_UNSPECIFIED_SAMPLE in extra_samples:
        colour_image = _remove_unspecified_bands(open_sequential(fail_on), extra_samples)
        downscaled = colour_image.thumbnail_image(max_side, **options)
    elif is_tiff and not is_tiled:
        # Shrink-on-load would mistake a second page of half the size for the next level of a pyramid.
        downscaled = image.thumbnail_image(max_side, **options)
    else:
        downscaled = pyvips.Image.thumbnail_source(
            open_source(), max_side, option_string=f"fail_on={fail_on}", **options
        )
    downscaled = downscaled.copy_memory()

    # A nearly black result may come from 12-bit samples in a 16-bit file, which the conversion to 8 bits truncated.
    if image.format == "ushort" and _is_nearly_black(downscaled):
        random_access_image = pyvips.Image.new_from_source(open_source(), "")
        downscaled = _downscale_in_memory(_remove_unspecified_bands(random_access_image, extra_samples), max_side)
    return _build_decoded_image(image, downscaled, image.width, image.height)


def _check_image_header(path: Path, image: pyvips.Image) -> None:
    """Reject an `image` whose loader, size or sample format is unsupported, before any pixels are decoded."""
    if not image.get("vips-loader").startswith(_ALLOWED_LOADERS):
        # This is the error that libvips would raise if it lacked the loader, so the caller falls back to Pillow.
        raise pyvips.Error(_NO_LOADER_MESSAGE, _NO_LOADER_DETAIL)
    if image.width * image.height > MAX_PIXELS:
        raise PictureError(path, f"has over {MAX_PIXELS:,} pixels; save a smaller copy")
    # Outside these colour spaces, 32-bit and floating-point samples have no standard value for white.
    if image.format in ("int", "uint", "float", "double") and image.interpretation not in ("scrgb", "xyz", "lab"):
        raise PictureError(path, "has floating-point or 32-bit samples; save it again as 8 or 16 bit")


def _is_nearly_black(image: pyvips.Image) -> bool:
    """Return whether every colour sample of `image` is below `_NEARLY_BLACK_LEVEL`."""
    colour_bands = image[:-1] if image.hasalpha() else image
    return colour_bands.max() < _NEARLY_BLACK_LEVEL


def _is_unconverted_ycbcr(tiff_tags: Mapping[int, Any]) -> bool:
    """Return whether a TIFF has YCbCr samples that libvips reads as RGB. It converts only subsampled or JPEG data."""
    return (
        tiff_tags.get(Tag.PhotometricInterpretation) == _TIFF_PHOTOMETRIC_YCBCR
        and tiff_tags.get(Tag.SamplesPerPixel) == 3
        and tiff_tags.get(Tag.Compression) not in _TIFF_JPEG_COMPRESSIONS
        and tiff_tags.get(Tag.YCbCrSubSampling) == (1, 1)
    )


def _convert_ycbcr_to_rgb(image: pyvips.Image, tiff_tags: Mapping[int, Any]) -> pyvips.Image:
    """Convert YCbCr samples to RGB as in section 21 of TIFF 6.0, with the defaults of libtiff for missing tags."""
    max_value = _MAX_UINT16 if image.format == "ushort" else 255
    midpoint = (max_value + 1) // 2
    default_levels = (0, max_value, midpoint, max_value, midpoint, max_value)
    reference_levels = np.array(tiff_tags.get(Tag.ReferenceBlackWhite, default_levels), float)
    black_levels, white_levels = reference_levels.reshape(3, 2).T
    scales = np.array([max_value, midpoint - 1, midpoint - 1]) / np.maximum(white_levels - black_levels, 1)
    offsets = -black_levels * scales
    centred_image = image.linear(scales.tolist(), offsets.tolist())

    luma_red, luma_green, luma_blue = map(float, tiff_tags.get(Tag.YCbCrCoefficients, _BT601_LUMA_COEFFICIENTS))
    cr_to_red = 2 - 2 * luma_red
    cb_to_blue = 2 - 2 * luma_blue
    ycbcr_to_rgb = [
        [1, 0, cr_to_red],
        [1, -luma_blue * cb_to_blue / luma_green, -luma_red * cr_to_red / luma_green],
        [1, cb_to_blue, 0],
    ]
    # The cast truncates, so adding 0.5 rounds to the nearest level.
    return (centred_image.recomb(ycbcr_to_rgb) + 0.5).cast(image.format)


def _remove_unspecified_bands(image: pyvips.Image, extra_samples: tuple[int, ...]) -> pyvips.Image:
    """Remove the bands that the TIFF tag `extra_samples` marks as unspecified, and keep the first alpha band.

    libvips treats any extra band as alpha, even a selection mask that an image editor saved.
    """
    if _TIFF_UNSPECIFIED_SAMPLE not in extra_samples:
        return image
    colour_band_count = {"b-w": 1, "grey16": 1, "cmyk": 4}.get(image.interpretation, 3)
    colour_bands = image[:colour_band_count]
    for band_index, sample_type in zip(range(colour_band_count, image.bands), extra_samples, strict=False):
        if sample_type != _TIFF_UNSPECIFIED_SAMPLE:
            return colour_bands.bandjoin(image[band_index])
    return colour_bands


def _build_thumbnail_options(image: pyvips.Image, max_side: int) -> dict[str, Any]:
    """Return the libvips thumbnail options that limit the height, never enlarge, and apply any ICC profile."""
    options: dict[str, Any] = {"height": max_side, "size": "down"}
    if image.get_typeof("icc-profile-data"):
        options["output_profile"] = "srgb"
    return options


def _downscale_in_memory(image: pyvips.Image, max_side: int) -> pyvips.Image:
    """Downscale a random-access `image`. 16-bit samples that use only 8, 10 or 12 bits are scaled to the full range."""
    if image.format == "ushort":
        # An opaque alpha band would hide the range of the colour samples.
        if image.hasalpha() and image[-1].min() == _MAX_UINT16:
            image = image[:-1]
        used_bit_count = int(image.max()).bit_length()
        bit_depth = max(8, 2 * math.ceil(used_bit_count / 2))
        if bit_depth <= 12:
            image = (image << (16 - bit_depth)).cast("ushort")
    return image.thumbnail_image(max_side, **_build_thumbnail_options(image, max_side))


def _build_decoded_image(original: pyvips.Image, downscaled: pyvips.Image, width: int, height: int) -> DecodedImage:
    """Convert `downscaled`, which is already upright, to sRGB on a white background.

    `width` and `height` are the full size as stored. They are swapped if the orientation of `original` requires it.
    """
    if downscaled.interpretation != "srgb":
        downscaled = downscaled.colourspace("srgb")
    if downscaled.hasalpha():
        downscaled = downscaled.flatten(background=255)
    if original.get_typeof("orientation") and original.get("orientation") >= _MIN_TRANSPOSED_ORIENTATION:
        width, height = height, width
    samples = np.asarray(downscaled.numpy(), dtype=np.uint8).reshape(downscaled.height, downscaled.width, -1)
    return DecodedImage(np.ascontiguousarray(samples[..., :3]), width, height)


def _describe_vips_error(error: pyvips.Error) -> str:
    """Return the cause to report for a file that libvips failed to decode."""
    if _NO_LOADER_MESSAGE in error.message and _NO_LOADER_DETAIL in error.detail:
        return "is not a whole picture in a known format; save it again as JPEG, PNG or TIFF"
    return DAMAGED_FILE_MESSAGE
