"""Download one picture, and validate the size and aspect ratio of the response against the request."""

import contextlib
import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from sfumato.catalogue.iiif.fetching import Fetcher, FetchError
from sfumato.catalogue.iiif.images import MIN_SIDE, TARGET_SIDE, RemotePicture, Size, build_image_request, parse_region
from sfumato.errors import PictureError
from sfumato.pictures.decode import decode_image, load_image

# Smaller sizes to request from a server that has an undeclared limit.
FALLBACK_SIDES = (1000, 800, 500)

# What an unavailable or malformed info.json can raise.
_INFO_ERRORS = (FetchError, LookupError, TypeError, ValueError, ArithmeticError)
# The accepted difference between the logarithms of two aspect ratios, in addition to rounding.
_ASPECT_RATIO_TOLERANCE = 0.05
# The accepted fraction of a request's `min_side`.
_MIN_SIDE_FRACTION = 0.9
# The side at which a file is decoded if only its validity and its dimensions are needed.
_VALIDATION_SIDE = 32


@dataclass(frozen=True)
class _Request:
    """One URL from which a picture may be obtained.

    Attributes:
        url: The URL to fetch.
        reference_size: A size with the aspect ratio that the result must have, or None if that is unknown.
        min_side: The length of the longer side that is sufficient.
        source_size: The size of the whole image, to which the region's coordinates refer, or None if it is unknown.
        needs_crop: Whether the URL serves the whole image, which must be cropped and rotated locally.
        is_fallback: Whether this requests one of `FALLBACK_SIDES`.
    """

    url: str
    reference_size: Size | None
    min_side: float
    source_size: Size | None = None
    needs_crop: bool = False
    is_fallback: bool = False


@dataclass(frozen=True)
class _Candidate:
    """A response that failed validation. Its `score` is whether the aspect ratio is correct, then the pixel count."""

    score: tuple[bool, int]
    content: bytes
    note: str


def download_picture(fetcher: Fetcher, picture: RemotePicture, output_path: Path) -> str | None:
    """Write the first valid response for `picture` to `output_path`, or else the best invalid one.

    Returns:
        None, or a note for the user if the picture is smaller than requested or has another aspect ratio.

    Raises:
        FetchError: No request yielded a picture.
    """
    best: _Candidate | None = None
    last_error = FetchError(picture.url, "has an image service that offers no usable image; check the manifest")
    for request in _build_requests(fetcher, picture):
        # A smaller size can help only if the server has responded.
        if request.is_fallback and not best and not last_error.is_rejected:
            break
        try:
            width, height = _fetch_image(fetcher, picture, request, output_path)
        except FetchError as error:
            last_error = error
            continue
        # A server may ignore the region, or send a placeholder. The shape of a rotated picture is not checked.
        has_expected_shape = picture.rotation != "0" or _has_aspect_ratio(width, height, request.reference_size)
        if has_expected_shape and max(width, height) >= _MIN_SIDE_FRACTION * request.min_side:
            return None
        score = (has_expected_shape, width * height)
        if best is None or score > best.score:
            mismatch = "smaller than" if has_expected_shape else "not the shape of"
            note = f"{picture.url}: the server sent {width} × {height} pixels, which is {mismatch} what was asked for."
            best = _Candidate(score, output_path.read_bytes(), note)
    if best is None:
        raise last_error
    output_path.write_bytes(best.content)
    return best.note


def _has_aspect_ratio(width: int, height: int, reference_size: Size | None) -> bool:
    """Return whether `width` by `height` has the aspect ratio of `reference_size`, or True if that is None."""
    if not reference_size:
        return True
    reference_width, reference_height = reference_size
    log_ratio = np.log(width * reference_height / (height * reference_width))
    rounding_tolerance = 2 / min(width, height)
    return bool(abs(log_ratio) < _ASPECT_RATIO_TOLERANCE + rounding_tolerance)


def _build_requests(fetcher: Fetcher, picture: RemotePicture) -> list[_Request]:
    """Return the requests to try: the service at `TARGET_SIDE`, the manifest's link, then the service at smaller sizes.

    The link is included even if the service fails.

    Raises:
        FetchError: The service's info.json cannot be fetched, and the picture has no other link.
    """
    requests: list[_Request] = []
    has_image_link = not picture.link_url.endswith("/info.json")
    source_size = picture.size if picture.is_link_uncropped or picture.region == "full" else None
    try:
        if picture.service_url:
            info = fetcher.fetch_document(f"{picture.service_url}/info.json")
            source_size = int(info["width"]), int(info["height"])
            for side in (TARGET_SIDE, *FALLBACK_SIDES):
                url_and_size = build_image_request(picture.service_url, info, side, picture.region, picture.rotation)
                if url_and_size is None:
                    continue
                url, size = url_and_size
                if all(request.url != url for request in requests):
                    requests.append(_Request(url, size, min(max(size), MIN_SIDE), is_fallback=bool(requests)))
    except _INFO_ERRORS as error:
        if isinstance(error, FetchError) and not has_image_link:
            raise
    if has_image_link and not (requests and requests[0].url == picture.link_url):
        requests.insert(1, _build_link_request(picture, source_size, has_service=bool(requests)))
    return requests


def _build_link_request(picture: RemotePicture, source_size: Size | None, has_service: bool) -> _Request:
    """Return the request for the manifest's link. Its aspect ratio is checked only if the picture `has_service`."""
    region_size = None
    if source_size and has_service:
        with contextlib.suppress(*_INFO_ERRORS):
            region_size = parse_region(picture.region, source_size)[2:]
    expected_size = region_size or picture.size
    min_side = 0
    # The declared size of an uncropped link says nothing about the size of the region.
    if expected_size and (has_service or not picture.is_link_uncropped):
        min_side = min(max(expected_size), MIN_SIDE)
    return _Request(picture.link_url, region_size, min_side, source_size, needs_crop=picture.is_link_uncropped)


def _fetch_image(fetcher: Fetcher, picture: RemotePicture, request: _Request, output_path: Path) -> Size:
    """Download `request` to `output_path`, crop it if needed, and return its size. Raise `FetchError` on failure."""
    with output_path.open("wb") as file:
        fetcher.download_to_file(request.url, file)
    try:
        if request.needs_crop:
            output_path.write_bytes(_crop_and_rotate(picture, request.source_size, output_path))
        return _read_image_size(output_path)
    except PictureError as error:
        raise FetchError(request.url, error.cause, is_rejected=True) from error
    except (ValueError, ArithmeticError) as error:
        raise FetchError(request.url, "has a region that lies outside it; check the manifest") from error


def _read_image_size(path: Path) -> Size:
    """Return the full size of the picture at `path`. Raise `PictureError` if it cannot be decoded."""
    decoded = decode_image(path, lambda _width, _height: _VALIDATION_SIDE)
    return decoded.width, decoded.height


def _crop_and_rotate(picture: RemotePicture, source_size: Size | None, path: Path) -> bytes:
    """Apply the region and rotation of `picture` to the image at `path`, and return the result as a JPEG.

    The region is scaled from `source_size`, because the link may serve a smaller copy than its coordinates refer to.
    """
    file_size = _read_image_size(path)
    image = Image.fromarray(load_image(path, 4 * TARGET_SIDE))
    source_size = source_size or file_size
    region = parse_region(picture.region, source_size)
    left, top, width, height = (value * image.width / source_size[0] for value in region)
    image = image.crop((round(left), round(top), round(left + width), round(top + height)))
    if picture.rotation.startswith("!"):
        image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    image = image.rotate(-float(picture.rotation.lstrip("!")), expand=True, fillcolor="white")
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=95)
    return buffer.getvalue()
