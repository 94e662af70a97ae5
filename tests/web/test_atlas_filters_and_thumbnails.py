"""Browser tests of the atlas's filters, and of the cache invalidation of thumbnails."""

import pytest
from browser_helpers import browser, page, web_app  # noqa: F401
from file_helpers import resave_image, rotate_image
from playwright.sync_api import expect

from sfumato import Collection

pytestmark = pytest.mark.browser


def get_thumbnail_orientations(page):
    """Wait for the thumbnails of a work's two neighbours, and return the orientation of each."""
    thumbnails = page.locator(".card img")
    expect(thumbnails).to_have_count(2)
    thumbnails.last.scroll_into_view_if_needed()
    for thumbnail in thumbnails.all():
        expect(thumbnail).not_to_have_js_property("naturalWidth", 0)
    return thumbnails.evaluate_all(
        "images => images.map(image => image.naturalWidth > image.naturalHeight ? 'landscape' : 'portrait')"
    )


def test_atlas_applies_filters_before_limiting_search_results(indexed_collection, gallery, tmp_path, web_app):
    crop_directory = tmp_path / "crops"
    crop_directory.mkdir()
    for path in [*gallery.glob("dots/*"), *gallery.glob("halftone/* [0-4].jpg")]:
        resave_image(path, lambda image: image.crop((0, 0, 250, 200)), crop_directory / path.name)
    indexed_collection.add(crop_directory)
    # The filters match only the lowest-ranked results, which an unfiltered search omits.
    lowest_ranked_ids = indexed_collection.search("dotted trees", 65)["picture_id"].tolist()[-3:]
    indexed_collection.correct_all("style", dict.fromkeys(lowest_ranked_ids, "Dutch"))
    indexed_collection.correct_all("date", dict(zip(lowest_ranked_ids, ("1630", "1650", "1700"), strict=True)))
    indexed_collection.save_set("Show", lowest_ranked_ids[:1])

    expected_count_by_filter = {"filter=column:style&is=Dutch": 3, "from=1620&to=1680": 2, "set=Show": 1}
    for filter_query, expected_count in expected_count_by_filter.items():
        page = web_app.open_page(indexed_collection, f"atlas?layout=grid&q=dotted trees&{filter_query}")
        expect(page.locator(".count")).to_contain_text("of 65 works")
        assert page.locator(".count").inner_text() == f"{expected_count} of 65 works"


def test_atlas_year_filter_includes_overlapping_open_ended_dates(indexed_collection, web_app):
    dates = {1: "after 1647", 2: "before 1625", 3: "1670-1750", 4: "1650", 5: "after 1700"}
    indexed_collection.correct_all("date", dates)

    page = web_app.open_page(indexed_collection, "atlas?layout=grid&from=1620&to=1680")

    expect(page.locator(".count")).to_contain_text("of 50 works")
    assert page.locator(".count").inner_text() == "4 of 50 works"


def test_browser_does_not_reuse_thumbnails_of_another_collection_or_crop(
    collection, scans, drawings, tmp_path, web_app
):
    collection.add(scans)
    for path in drawings.iterdir():
        rotate_image(path)
    other_collection = Collection(tmp_path / "other")
    other_collection.add(drawings)

    page = web_app.open_page(collection, "work/1")
    assert get_thumbnail_orientations(page) == ["landscape", "landscape"]

    page = web_app.open_page(other_collection, "work/1")
    assert get_thumbnail_orientations(page) == ["portrait", "portrait"]

    other_collection.crop(2, "0,0,1,0.5")
    other_collection.crop(3, "0,0,1,0.5")
    page = web_app.open_page(other_collection, "work/1")
    assert get_thumbnail_orientations(page) == ["landscape", "landscape"]
