"""Detecting and cropping the uniform borders of a scan."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from sfumato.pictures.borders import Crop
from sfumato.pictures.synthetic import generate_picture
from sfumato.pictures.transforms import load_working_image


def detect_crop(picture, directory):
    """Save `picture` as scan.jpg in `directory`, and return the crop that loading it applies."""
    picture.save(directory / "scan.jpg", quality=85)
    return load_working_image(directory / "scan.jpg").crop


@pytest.mark.parametrize(
    ("margins", "colour"),
    [((40, 60, 80, 30), "white"), ((0, 0, 200, 120), "black"), ((90, 0, 90, 0), "grey"), ((70,) * 4, "darkred")],
)
def test_uniform_borders_are_cropped(tmp_path, margins, colour):
    scan = ImageOps.expand(generate_picture("dots", 1), margins, colour)
    left, top, right, bottom = np.divide(margins, [scan.width, scan.height, scan.width, scan.height])
    assert detect_crop(scan, tmp_path) == pytest.approx((left, top, 1 - right, 1 - bottom), abs=0.02)


def test_nested_borders_are_cropped_without_losing_resolution(tmp_path):
    matted_picture = ImageOps.expand(generate_picture("facets", 1), 110, "ivory")
    scan = ImageOps.expand(matted_picture, 60, "black")
    assert detect_crop(scan, tmp_path).left == pytest.approx(170 / scan.width, abs=0.02)
    assert min(load_working_image(tmp_path / "scan.jpg").pixels.shape[:2]) >= 200


def test_paintings_with_uniform_areas_are_not_cropped(tmp_path):
    black_square = Image.new("RGB", (400, 400), "white")
    ImageDraw.Draw(black_square).rectangle((70, 70, 330, 330), "black")
    oval_on_black = Image.new("RGB", (560, 448), "black")
    oval_mask = Image.new("L", oval_on_black.size)
    ImageDraw.Draw(oval_mask).ellipse((120, 50, 440, 400), 255)
    oval_on_black.paste(generate_picture("dots", 1), mask=oval_mask)
    monochrome = Image.new("RGB", (300, 300), "blue")
    for picture in (black_square, oval_on_black, monochrome, generate_picture("colour fields", 1)):
        assert detect_crop(picture, tmp_path) == Crop()


@pytest.mark.parametrize("size", [(1, 1), (3000, 2), (2, 3000)])
def test_degenerate_sizes_are_not_cropped(tmp_path, size):
    assert detect_crop(Image.new("RGB", size, "red"), tmp_path) == Crop()
