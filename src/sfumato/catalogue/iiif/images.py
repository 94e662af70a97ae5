"""Build IIIF Image API 2 and 3 requests for a size that the server supports."""

import math
from dataclasses import dataclass
from typing import Any

from sfumato.catalogue.iiif.nodes import Node

# The length of the longer side to request, in pixels.
TARGET_SIDE = 1600
# An image whose longer side is under this is a thumbnail.
MIN_SIDE = 640

# Width and height, in pixels.
Size = tuple[int, int]


@dataclass(frozen=True)
class RemotePicture:
    """A picture on a server, or a region of one.

    Attributes:
        url: The identifier under which the picture is stored.
        link_url: The URL that the manifest links to.
        service_url: The base URL of its Image API service, or None.
        size: The size that the manifest declares for `link_url`, or None.
        region: The region in Image API syntax, such as "full" or "10,20,300,400".
        rotation: The rotation in Image API syntax: clockwise degrees, with a leading "!" for mirroring.
        is_link_uncropped: Whether `link_url` serves the whole image, to which `region` and `rotation` must be applied.
    """

    url: str
    link_url: str
    service_url: str | None = None
    size: Size | None = None
    region: str = "full"
    rotation: str = "0"
    is_link_uncropped: bool = False

    @classmethod
    def from_url(cls, url: str) -> RemotePicture:
        """Return the picture for the URL of an image file, or of a service's info.json."""
        service_url = url.removesuffix("/info.json") if url.endswith("/info.json") else None
        return cls(url, url, service_url)


def parse_region(region: str, size: Size) -> tuple[int, int, int, int]:
    """Return the left, top, width and height in pixels of an Image API `region`, clipped to an image of `size`.

    Raises:
        ValueError: `region` is malformed, empty, or outside the image.
    """
    image_width, image_height = size
    if region == "full":
        return 0, 0, image_width, image_height
    if region == "square":
        side = min(size)
        return (image_width - side) // 2, (image_height - side) // 2, side, side
    x_scale, y_scale = (image_width / 100, image_height / 100) if region.startswith("pct:") else (1, 1)
    scales = (x_scale, y_scale, x_scale, y_scale)
    numbers = region.removeprefix("pct:").split(",")
    left, top, width, height = (round(float(number) * scale) for number, scale in zip(numbers, scales, strict=True))
    width = min(width, image_width - left)
    height = min(height, image_height - top)
    if width < 1 or height < 1:
        raise ValueError(f"region {region!r} selects no pixels of a {image_width} × {image_height} image.")
    return left, top, width, height


def build_image_request(
    service_url: str, info: Node, target_side: int = TARGET_SIDE, region: str = "full", rotation: str = "0"
) -> tuple[str, Size] | None:
    """Return the URL for an image whose longer side is about `target_side` pixels, and its expected size.

    `info` is the service's info.json. Return None if the server cannot apply `region` or `rotation`. A malformed
    `info` or `region` raises `LookupError`, `TypeError`, `ValueError` or `ArithmeticError`.
    """
    is_version_3 = info.get("type") == "ImageService3" or "/image/3/" in str(info.get("@context"))
    profile = info.get("profile", "")
    profiles = profile if isinstance(profile, list) else [profile]
    # Version 2 declares limits and extra features inside the profile, and version 3 at the top level.
    capabilities = info | {key: value for item in profiles if isinstance(item, dict) for key, value in item.items()}
    features = [*capabilities.get("supports", []), *capabilities.get("extraFeatures", [])]
    can_resize = any(level in str(profiles[0]) for level in ("level1", "level2")) or "sizeByW" in features
    if (region, rotation) != ("full", "0") and not can_resize:
        return None

    _, _, width, height = parse_region(region, (int(info["width"]), int(info["height"])))
    max_scale = _compute_max_scale(capabilities, width, height)
    target_width = min(max_scale, target_side / max(width, height)) * width
    advertised_sizes = sorted((size["width"], size["height"]) for size in info.get("sizes", []))
    advertised_sizes = [size for size in advertised_sizes if size[0] <= max_scale * width + 1]

    # An empty parameter stands for the full size, which even a level 0 server must serve if it is within its limits.
    size_parameter = ""
    if can_resize and target_width < width:
        # The server may round the height up, so derive the width from a whole height that is within the limits.
        target_height = math.floor(target_width * height / width + 1e-9)
        size_parameter = f"{max(1, math.floor(target_height * width / height))},"
    elif not can_resize and advertised_sizes and (max(advertised_sizes[-1]) >= MIN_SIDE or max_scale < 1):
        sufficient_sizes = (size for size in advertised_sizes if size[0] >= target_width - 1)
        advertised_width, advertised_height = next(sufficient_sizes, advertised_sizes[-1])
        if advertised_width < width:
            size_parameter = f"{advertised_width},{advertised_height if is_version_3 else ''}"

    expected_width = int(size_parameter.partition(",")[0] or width)
    expected_height = max(1, round(expected_width * height / width))
    if not size_parameter:
        size_parameter = "max" if is_version_3 else "full"
    url = f"{service_url.rstrip('/')}/{region}/{size_parameter}/{rotation}/default.jpg"
    return url, (expected_width, expected_height)


def _compute_max_scale(capabilities: dict[str, Any], width: int, height: int) -> float:
    """Return the largest scale, at most 1, at which the server's limits allow an image of `width` by `height`."""
    max_width = capabilities.get("maxWidth", math.inf)
    max_height = capabilities.get("maxHeight", max_width)
    max_area = capabilities.get("maxArea", math.inf)
    return min(1, max_width / width, max_height / height, math.sqrt(max_area / (width * height)))
