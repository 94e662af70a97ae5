"""Decode with Pillow the formats that the libvips wheel lacks: JPEG 2000, HEIC, BMP, and Lab or packed 12-bit TIFF."""

import contextlib
import math
import struct
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyvips
from PIL import ExifTags, Image, Jpeg2KImagePlugin, TiffImagePlugin, UnidentifiedImageError

from sfumato.errors import PictureError

DAMAGED_FILE_MESSAGE = "is damaged or cut short; copy or export it again"

_VIPS_INTERPRETATIONS_BY_MODE = {"L": "b-w", "RGB": "srgb", "RGBA": "srgb", "CMYK": "cmyk", "I;16": "grey16"}
_HEIC_BRANDS = (b"ftyphei", b"ftyphev", b"ftypmif1")
_HEADER_BYTES = 1 << 20
# The header of an ISO base media box has a size, a type and, if that size is 1, a 64-bit size.
_BOX_HEADER = struct.Struct(">I4sQ")
# The methods of a JPEG 2000 colour specification box that embed an ICC profile.
_JP2_ICC_METHODS = (2, 3)
_MAX_JP2_REDUCTION_LEVELS = 5


def open_with_pillow(path: Path, get_max_side: Callable[[int, int], int]) -> tuple[pyvips.Image, int, int] | None:
    """Decode the file at `path` with Pillow.

    Args:
        path: The picture file.
        get_max_side: A function of the width and height that returns the longer side that the caller needs. A JPEG 2000
            file is decoded at the lowest resolution level that provides it.

    Returns:
        The image with its ICC profile and orientation, and its full width and height. None if the format is not one of
        those that this module reads.

    Raises:
        PictureError: The file is damaged or too large, or is HEIC and pillow-heif is not installed.
    """
    with path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
    formats = ["JPEG2000", "BMP", "TIFF"]
    if header[4:].startswith(_HEIC_BRANDS):
        _register_heic_plugin(path)
        if _is_truncated_heic(path):
            raise PictureError(path, DAMAGED_FILE_MESSAGE)
        formats = ["HEIF"]
    try:
        with Image.open(path, formats=formats) as image:
            width, height = image.size
            if isinstance(image, Jpeg2KImagePlugin.Jpeg2KImageFile):
                image.info.setdefault("icc_profile", _extract_jp2_icc_profile(header))
                # If the file has fewer resolution levels than requested, it is decoded at full size below.
                with contextlib.suppress(OSError):
                    return _decode_reduced_jp2(path, image, get_max_side(width, height)), width, height
            return _convert_to_vips(image), width, height
    except UnidentifiedImageError:
        return None
    except Image.DecompressionBombError as error:
        raise PictureError(path, "is too large for this format; save it as an RGB TIFF") from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        raise PictureError(path, DAMAGED_FILE_MESSAGE) from error


def read_tiff_tags(path: Path, *tag_ids: int) -> Mapping[int, Any]:
    """Return the values of those `tag_ids` that the first page of a TIFF has.

    libvips exposes neither the photometric interpretation nor whether an extra band is alpha.
    """
    with path.open("rb") as file:
        header = file.read(16)
        byte_order = header[:2]
        is_bigtiff = b"+" in header[2:4]
        # Pillow recognises BigTIFF only by its little-endian signature, so the byte order is passed separately.
        little_endian_header = b"II+\0" + header[4:] if is_bigtiff else b"II*\0" + header[4:8]
        tags = TiffImagePlugin.ImageFileDirectory_v2(little_endian_header, prefix=byte_order)
        file.seek(tags.next)
        tags.load(file)
        return {tag_id: tags[tag_id] for tag_id in tag_ids if tag_id in tags}


def _register_heic_plugin(path: Path) -> None:
    """Register pillow-heif with Pillow, or raise a `PictureError` for `path` if it is not installed."""
    try:
        import pillow_heif
    except ImportError as error:
        raise PictureError(path, "is HEIC, which needs an extra: pip install pillow-heif") from error
    pillow_heif.register_heif_opener()


def _is_truncated_heic(path: Path) -> bool:
    """Return whether a box extends past the end of the file. libheif would leave the missing tiles blank."""
    file_size = path.stat().st_size
    offset = 0
    with path.open("rb") as file:
        while offset + _BOX_HEADER.size <= file_size:
            file.seek(offset)
            box_size, _box_type, large_box_size = _BOX_HEADER.unpack(file.read(_BOX_HEADER.size))
            if box_size == 1:
                box_size = large_box_size
            # A size of 0 means that the box extends to the end of the file.
            if box_size == 0:
                break
            offset += box_size
    return offset > file_size


def _extract_jp2_icc_profile(header: bytes) -> bytes | None:
    """Return the ICC profile in the `colr` box of a JPEG 2000 `header`, if it has one. Pillow does not read it."""
    codestream_offset = header.find(b"jp2c")
    type_offset = header.find(b"colr", 0, codestream_offset)
    # The box has a four-byte size, the four-byte type, three one-byte fields starting with the method, and the profile.
    box_offset = type_offset - 4
    method_offset = type_offset + 4
    if box_offset < 0 or header[method_offset] not in _JP2_ICC_METHODS:
        return None
    box_size = int.from_bytes(header[box_offset:type_offset])
    return header[method_offset + 3 : box_offset + box_size]


def _decode_reduced_jp2(path: Path, full_image: Image.Image, max_side: int) -> pyvips.Image:
    """Decode a JPEG 2000 file at the lowest resolution level whose longer side is at least `max_side`.

    The file is opened again, so that `full_image`, which supplies the size and the profile, is usable if this fails.
    """
    with Jpeg2KImagePlugin.Jpeg2KImageFile(path) as image:
        image.info = full_image.info
        halving_count = int(math.log2(max(full_image.size) / max_side))
        reduction_levels = max(0, min(_MAX_JP2_REDUCTION_LEVELS, halving_count))
        image.reduce = reduction_levels
        # Pillow rounds the reduced size to the nearest integer, and fails if the decoder, which rounds up, disagrees.
        factor = 1 << reduction_levels
        image._size = (math.ceil(full_image.width / factor) * factor, math.ceil(full_image.height / factor) * factor)
        return _convert_to_vips(image)


def _convert_to_vips(image: Image.Image) -> pyvips.Image:
    """Decode a Pillow `image` into a libvips image with the same EXIF orientation and ICC profile."""
    image.load()
    icc_profile = image.info.get("icc_profile")
    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    if image.mode not in _VIPS_INTERPRETATIONS_BY_MODE:
        # A Lab profile does not describe the samples after their conversion to RGB.
        if image.mode == "LAB":
            icc_profile = None
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    interpretation = _VIPS_INTERPRETATIONS_BY_MODE[image.mode]
    vips_image = pyvips.Image.new_from_array(np.asarray(image)).copy(interpretation=interpretation)
    vips_image.set_type(pyvips.GValue.gint_type, "orientation", orientation)
    if icc_profile:
        vips_image.set_type(pyvips.GValue.blob_type, "icc-profile-data", icc_profile)
    return vips_image
