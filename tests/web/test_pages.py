"""Browser tests of the main flow of the Atlas, Work and Compare pages, and of a published site."""

import re

import numpy as np
import pandas as pd
import pytest
from browser_helpers import browser, click_button, page, serve_directory, set_route, submit_correction, web_app  # noqa: F401
from conftest import MARKUP
from PIL import Image
from playwright.sync_api import expect

from sfumato.pictures.synthetic import generate_picture

pytestmark = pytest.mark.browser


def draw_lasso_around_canvas(page, margin=3):
    """Drag the mouse through the four corners of the canvas, `margin` pixels inside its edges."""
    box = page.locator("canvas").bounding_box()
    left = box["x"] + margin
    top = box["y"] + margin
    right = box["x"] + box["width"] - margin
    bottom = box["y"] + box["height"] - margin
    page.mouse.move(left, top)
    page.mouse.down()
    page.mouse.move(right, top)
    page.mouse.move(right, bottom)
    page.mouse.move(left, bottom)
    page.mouse.up()


def count_works_with_style(collection, style):
    return (collection.works()["style"] == style).sum()


# The region labels come from the shipped classifier, which has to predict Pointillism.
@pytest.mark.real_encoder
def test_atlas_renders_filters_searches_and_restores_its_state_on_reload(catalogued_collection, web_app, tmp_path):
    page = web_app.open_page(catalogued_collection, "atlas")
    work_count = page.locator(".count")
    expect(page.locator(".stage")).to_have_attribute("data-works", "50")
    expect(work_count).to_have_text("50 works")
    expect(page.locator(".names")).to_contain_text("Pointillism")
    page.get_by_label("Arrange by").select_option("grid")
    expect(page.locator(".names")).to_contain_text("Cubism")
    screenshot_path = tmp_path / "map.png"
    page.locator("canvas").screenshot(path=screenshot_path)
    channel_deviations = np.asarray(Image.open(screenshot_path)).std(axis=(0, 1))
    assert channel_deviations.min() > 30

    page.get_by_label("Colour by").select_option("column:title")
    expect(page.locator(".legend")).to_contain_text(MARKUP)
    page.get_by_label("Colour by").select_option("column:artist")
    page.locator(".legend").get_by_text("Synthetic Dots").click()
    expect(work_count).to_have_text("10 of 50 works")
    click_button(page, "Filter")
    page.get_by_label("To year").fill("1")
    page.keyboard.press("Tab")
    expect(work_count).to_have_text("0 of 50 works")
    click_button(page, "Clear filters")

    page.get_by_label("Search by").select_option("records")
    page.get_by_label("Search", exact=True).fill("SYNTHETIC halftone")
    page.keyboard.press("Enter")
    expect(page.locator(".results")).to_contain_text("10 records")

    page.get_by_label("Arrange by").select_option("date")
    click_button(page, "Zoom in")
    expect(page).to_have_url(re.compile("z="))
    url_before_reload = page.url
    page.reload()
    expect(work_count).to_have_text("10 of 50 works")
    expect(page).to_have_url(url_before_reload)


def test_lasso_selection_can_be_exported_relabelled_and_saved_as_a_set(catalogued_collection, web_app):
    page = web_app.open_page(catalogued_collection, "atlas?layout=grid&filter=column:artist&is=Synthetic Dots")
    expect(page.locator(".stage")).to_have_attribute("data-works", "50")
    click_button(page, "Lasso")
    draw_lasso_around_canvas(page)
    expect(page.locator(".results")).to_contain_text("10 works selected")

    with page.expect_download() as download_info:
        click_button(page, "Export to Excel")
    exported_works = pd.read_excel(download_info.value.path(), engine="calamine")
    assert set(exported_works["artist"]) == {"Synthetic Dots"}

    click_button(page, "Relabel")
    submit_correction(page, "Divisionism")
    assert count_works_with_style(catalogued_collection, "Divisionism") == 10
    click_button(page, "Undo")
    expect(page.locator(".toast")).to_have_count(0)
    assert count_works_with_style(catalogued_collection, "Divisionism") == 0

    click_button(page, "Save as a set")
    page.get_by_label("Name").fill("Dots")
    click_button(page, "Save")
    expect(page.locator(".filters")).to_contain_text("Set")
    assert len(catalogued_collection.sets()["Dots"]) == 10


# The shipped classifier has to predict Pointillism.
@pytest.mark.real_encoder
def test_work_page_opens_by_keyboard_shows_a_heat_map_and_saves_a_correction(catalogued_collection, web_app):
    page = web_app.open_page(catalogued_collection, "atlas?show=12")
    expect(page.locator(".results")).to_contain_text("1 work selected")
    page.keyboard.press("Tab")
    page.locator("canvas").press("+")
    expect(page.locator(".tip")).to_contain_text(f"{MARKUP} dots 1")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text(f"{MARKUP} dots 1")
    expect(page.locator(".card")).to_have_count(8)
    expect(page.locator("aside")).to_contain_text("Likeliest: Synthetic Dots")

    click_button(page, "Show what speaks for Pointillism")
    expect(page.get_by_alt_text("Heat map")).to_be_visible()
    expect(page.locator(".heat-legend")).to_contain_text("Hiding a lit part weakens the case for Pointillism")

    click_button(page, "Correct the artist")
    submit_correction(page, "Synthetic Other")
    expect(page.locator(".byline")).to_contain_text("Synthetic Other")
    corrected_work = catalogued_collection.works().loc[11]
    assert corrected_work["artist"] == "Synthetic Other"
    assert corrected_work["artist (catalogue)"] == "Synthetic Dots"


def test_uploaded_picture_has_a_page_and_can_be_compared_without_being_added(catalogued_collection, web_app, tmp_path):
    upload_path = tmp_path / "new.png"
    generate_picture("facets", 50).save(upload_path)
    page = web_app.open_page(catalogued_collection, "atlas")
    page.locator("input[type=file]").set_input_files(upload_path)
    expect(page.locator("aside")).to_contain_text("has not joined the collection")

    page.get_by_text("Compare with…").click()
    page.get_by_label("Find a work").fill("halftone")
    click_button(page, "Find")
    page.locator(".card", has_text="halftone 3").click()
    expect(page.locator("section .card")).to_have_count(7)
    expect(page.locator("h2").nth(1)).to_contain_text(MARKUP)

    click_button(page, "Show what makes them alike")
    expect(page.get_by_alt_text("Heat map").last).to_be_visible()
    expect(page.locator(".heat-legend")).to_contain_text("their likeness")
    assert len(catalogued_collection.works(results=False)) == 50


@pytest.mark.train
def test_vae_slider_interpolates_between_two_works(catalogued_collection, web_app):
    catalogued_collection.train_space(model="vae", side=32, epochs=2, batch_size=8)
    page = web_app.open_page(catalogued_collection, "compare?first=1&second=25")
    decoded_image = page.locator(".painted img")
    midpoint_url = decoded_image.get_attribute("src", timeout=90_000)

    page.get_by_role("slider").press("End")

    expect(decoded_image).not_to_have_attribute("src", midpoint_url)


def test_open_command_serves_an_atlas_that_updates_during_the_add(gallery, start_server_process, page):
    url, _ = start_server_process("open", gallery, "--no-browser")
    page.goto(url)
    expect(page.locator(".count")).to_have_text("50 works")
    page.goto("about:blank")


def test_every_page_has_an_empty_state(collection, web_app):
    collection.create()
    page = web_app.open_page(collection, "atlas")
    expected_text_by_route = {
        "atlas": "No pictures yet",
        "review/files": "Nothing to review",
        "models": "Train a",
        "compare": "From a file",
        "collection": "A backup file",
        "nowhere": "no such page",
    }
    for route, expected_text in expected_text_by_route.items():
        set_route(page, route)
        expect(page.locator("main")).to_contain_text(expected_text)


def test_published_site_works_under_a_url_prefix_and_escapes_html(catalogued_collection, page, tmp_path, cli):
    cli("publish", "www/art", "--title", MARKUP)
    with serve_directory(tmp_path / "www") as base_url:
        page.goto(f"{base_url}art/")
        expect(page.locator(".stage")).to_have_attribute("data-works", "50")
        expect(page).to_have_title(MARKUP)

        page.get_by_label("Search").fill("facets 4")
        page.keyboard.press("Enter")
        page.locator(".results a").first.click()
        expect(page.locator("h1")).to_contain_text(f"{MARKUP} facets")
        expect(page.locator(".card")).to_have_count(8)
        assert "secret" not in page.content()
        # A request that is pending when the server stops would log a console error.
        page.wait_for_load_state("networkidle")
