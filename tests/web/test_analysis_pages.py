"""Browser tests of dossiers, artist pages, detail search, doubts and traits."""

import contextlib
import re
import sqlite3

import pytest
from browser_helpers import browser, click_button, click_undo, page, set_route, submit_correction, web_app  # noqa: F401
from playwright.sync_api import expect

pytestmark = pytest.mark.browser


def delete_last_patch_features(collection):
    """Delete one picture's patch features, so that the detail page has to offer to compute them."""
    database_path = collection.path / "collection.sqlite"
    with contextlib.closing(sqlite3.connect(database_path, autocommit=True)) as database:
        database.execute(
            "DELETE FROM features WHERE rowid = (SELECT max(rowid) FROM features WHERE setting GLOB 'details*')"
        )


def move_mouse_along_diagonal(page, box, fraction):
    """Move the mouse to `fraction` of the way from the top left corner of `box` to its bottom right corner."""
    page.mouse.move(box["x"] + fraction * box["width"], box["y"] + fraction * box["height"], steps=3)


def test_work_page_leads_to_its_dossier_its_artist_and_a_detail_search(catalogued_collection, web_app):
    delete_last_patch_features(catalogued_collection)
    page = web_app.open_page(catalogued_collection, "work/1")
    expected_summary = catalogued_collection.describe(1)["summary"]
    expect(page.locator("section", has_text="In words")).to_contain_text(expected_summary)

    with page.expect_download() as download_info:
        click_button(page, "Dossier")
    assert "Who may have painted it" in download_info.value.path().read_text(encoding="utf-8")

    page.get_by_role("link", name="The artist").click()
    expect(page.locator("h1")).to_have_text("Synthetic Colour Fields")
    expect(page.locator("section", has_text="Secure works").locator(".card")).to_have_count(10)

    set_route(page, "detail/1")
    click_button(page, "Read them now")
    expect(page.locator(".toast")).to_contain_text("can be searched")
    image_box = page.locator(".drawable").bounding_box()
    move_mouse_along_diagonal(page, image_box, 0.7)
    page.mouse.down()
    move_mouse_along_diagonal(page, image_box, 0.2)
    page.mouse.up()
    expect(page.locator(".card .boxed i")).to_have_count(24)
    expect(page.get_by_label("Left %")).to_have_value("20")

    page.get_by_label("Right %").fill("50")
    click_button(page, "Find")
    expect(page).to_have_url(re.compile(r"region=0\.2%2C0\.2%2C0\.5%2C0\.7"))
    best_match_id = catalogued_collection.similar(1, region="0.2,0.2,0.5,0.7")["picture_id"][0]
    expect(page.locator(".card").first).to_have_attribute("href", f"#/work/{best_match_id}")


def test_doubt_can_be_dismissed_restored_and_corrected(catalogued_collection, web_app):
    catalogued_collection.correct(1, "artist", "Old Master (1500-1560)")
    page = web_app.open_page(catalogued_collection, "review/doubts?reason=lifetime")
    doubt_item = page.locator(".item")
    expect(doubt_item).to_contain_text("lived from 1500 to 1560")

    click_button(doubt_item, "Keep")
    expect(doubt_item).to_have_count(0)
    click_undo(page, "Kept")

    click_button(doubt_item, "Correct")
    submit_correction(page, "1540")
    expect(doubt_item).to_have_count(0)
    assert catalogued_collection.works(results=False)["date"][0] == "1540"


def test_traits_describe_a_comparison_and_arrange_colour_and_filter_the_atlas(catalogued_collection, web_app):
    page = web_app.open_page(catalogued_collection, "compare?first=1&second=25")
    expected_summary = catalogued_collection.describe(1, 25)["summary"]
    expect(page.locator("section", has_text="What they share")).to_contain_text(expected_summary)

    set_route(page, "atlas")
    page.get_by_label("Arrange by").select_option("trait:lightness")
    page.get_by_label("Colour by").select_option("trait:lightness")
    expect(page.locator(".map").get_by_text("Most dark")).to_have_count(2)
    page.locator(".legend button", has_text="Most light").click()
    expect(page.locator(".count")).to_contain_text(re.compile(r"^(9|1[01]) of 50"))
