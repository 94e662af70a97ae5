"""Selecting the size parameter of a IIIF image request."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sfumato.catalogue.iiif.images import build_image_request


@pytest.mark.parametrize(
    ("info", "size"),
    [
        ({"type": "ImageService3", "profile": "level0"}, "max"),
        ({"profile": ["http://iiif.io/api/image/2/level0.json"]}, "full"),
        ({"profile": ["level0"], "sizes": [{"width": 640, "height": 320}]}, "640,"),
        ({"profile": ["level0"], "sizes": [{"width": 150, "height": 75}]}, "full"),
        ({"profile": ["level0", {"maxWidth": 500}], "sizes": [{"width": 500, "height": 250}]}, "500,"),
        ({"type": "ImageService3", "profile": "level1"}, "1600,"),
        ({"type": "ImageService3", "profile": "level2", "width": 900, "height": 600}, "max"),
    ],
)
def test_size_parameter_depends_on_the_service_profile(info, size):
    url, _ = build_image_request("s/", {"width": 4000, "height": 2000} | info)
    assert url == f"s/full/{size}/0/default.jpg"


@given(st.integers(2000, 9000), st.integers(2000, 9000), st.integers(100, 3000), st.integers(10**5, 10**7))
def test_requested_size_is_within_max_width_and_max_area(width, height, max_width, max_area):
    info = {"profile": "level1", "width": width, "height": height, "maxWidth": max_width, "maxArea": max_area}
    url, _ = build_image_request("s", info)
    requested_width = int(url.split("/")[2].rstrip(","))
    requested_height = math.ceil(requested_width * height / width)
    assert max(requested_width, requested_height) <= max_width
    assert requested_width * requested_height <= max_area
