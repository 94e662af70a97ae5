"""Browser tests that the Work, Atlas, Models and Review pages update after a change to the collection."""

import shutil

import pytest
from browser_helpers import browser, click_button, click_undo, page, set_route, submit_correction, web_app  # noqa: F401
from playwright.sync_api import expect

pytestmark = pytest.mark.browser


def test_work_page_updates_after_corrections_and_out_of_order_undo(catalogued_collection, web_app):
    page = web_app.open_page(catalogued_collection, "work/11")
    sidebar = page.locator("aside")
    expect(sidebar).to_contain_text("Catalogued as Baroque.")

    # The update keeps the focus and the scroll position.
    click_button(page, "Correct the artist")
    submit_correction(page, "Synthetic Other")
    expect(page.locator(".byline")).to_contain_text("Synthetic Other")
    expect(page.get_by_role("button", name="Correct the artist")).to_be_focused()
    assert sidebar.evaluate("sidebar => sidebar.scrollTop") > 0
    click_undo(page, "Synthetic Other")
    expect(page.locator(".byline")).to_contain_text("Synthetic Dots")

    for style in ("Alpha", "Beta"):
        click_button(page, "Correct the style")
        submit_correction(page, style)
    expect(sidebar).to_contain_text("Corrected here to Beta. The catalogue says Baroque.")
    click_undo(page, "Alpha")
    assert catalogued_collection.works(results=False)["style"][10] == "Beta"
    click_undo(page, "Beta")
    expect(sidebar).to_contain_text("Catalogued as Baroque.")
    assert catalogued_collection.decisions().empty


def test_missing_file_is_reported_and_can_be_relinked(indexed_collection, gallery, tmp_path, web_app):
    old_directory = shutil.copytree(gallery, tmp_path / "old")
    indexed_collection.relink(gallery, old_directory)
    new_directory = old_directory.rename(tmp_path / "new")
    page = web_app.open_page(indexed_collection, "work/1")

    page.get_by_text("say where its folder has moved").click()
    expect(page.locator(".catalogue")).to_contain_text("50 pictures, of which 50 cannot be found")
    click_button(page, f"It has moved: {old_directory}")
    page.get_by_role("textbox", name="Its new place").fill(str(new_directory))
    click_button(page, "Relink")
    expect(page.locator(".outcome")).to_have_text("Found 50 files again.")

    page.go_back()
    expect(page.locator("aside")).to_contain_text(str(new_directory))
    expect(page.locator(".notice")).to_have_count(0)


def test_atlas_combines_filters_and_preserves_input_and_selection(catalogued_collection, web_app):
    catalogued_collection.correct_all("artist", {11: "workshop of Synthetic Dots", 12: "after Synthetic Dots"})
    page = web_app.open_page(catalogued_collection, "atlas?layout=grid&set=Gone")
    work_count = page.locator(".count")
    result_cards = page.locator(".results .card")
    expect(work_count).to_have_text("0 of 50 works")
    expect(page.locator(".map")).to_contain_text("There is no set “Gone”.")
    click_button(page, "Clear filters")

    # Applying the first year must not discard the text or the focus of the second field.
    page.get_by_label("From year").click()
    page.keyboard.type("1000")
    page.keyboard.press("Tab")
    page.keyboard.type("3000")
    expect(work_count).to_have_text("49 of 50 works")
    expect(page.get_by_label("To year")).to_have_value("3000")
    expect(page.get_by_label("To year")).to_be_focused()

    for filter_key in ("column:artist", "column:style", "column:valuation"):
        page.get_by_label("Add a filter").select_option(filter_key)
    artist_filter = page.get_by_role("group", name="Artist")
    style_options = page.get_by_role("group", name="Style").locator(".tick")
    expect(artist_filter).to_contain_text("Synthetic Dots10of which 1 workshop of, 1 after")
    artist_filter.get_by_label("Synthetic Dots").check()
    artist_filter.get_by_label("Synthetic Facets").check()
    expect(work_count).to_have_text("20 of 50 works")
    page.get_by_label("Find in Valuation").fill("t 9")
    page.get_by_label("secret 9").check()
    expect(result_cards).to_contain_text(["dots 9", "facets 9"])
    expect(style_options).to_have_text(["Cubism1", "Pointillism1"])
    for style in ("Alpha", "Beta"):
        click_button(page, "Relabel")
        submit_correction(page, style)
        expect(style_options).to_have_text([f"{style}2"])

    # Back restores the selection and its page of results.
    click_button(page, "Clear filters")
    click_button(page, "Select all that are shown")
    expect(page.locator(".results h2")).to_have_text("50 works selected")
    click_button(page, "Next")
    click_button(page, "Next")
    expect(result_cards).to_have_count(2)
    result_cards.first.click()
    expect(page.locator("aside")).to_be_visible()
    page.go_back()
    expect(page.locator(".results")).to_contain_text("49\N{EN DASH}50 of 50")


def test_trained_classifier_appears_on_the_models_atlas_and_work_pages(indexed_collection, web_app):
    model_name = "Écoles du Nord"
    page = web_app.open_page(indexed_collection, "models")
    click_button(page, "Report on styles")
    expect(page.get_by_text("these are its own figures")).to_be_visible()
    page.go_back()

    page.get_by_label("Name").fill("a/b")
    click_button(page, "Train")
    expect(page.locator(".outcome")).to_contain_text("cannot name a model")
    page.get_by_label("Name").fill(model_name)
    click_button(page, "Train")
    # Leaving the page does not stop the job.
    set_route(page, "compare")
    page.go_back()

    page.locator(".item", has_text=model_name).get_by_text("Map").click()
    expect(page.locator(".legend button", has_text="halftone")).to_have_text("halftone10")
    set_route(page, "work/12")
    prediction_section = page.locator("section", has_text=f"Folder, by {model_name}")
    expect(prediction_section.locator(".chance").first).to_contain_text("dots")
    set_route(page, "models")
    click_button(page, f"Report on {model_name}")
    expect(page.get_by_text("Confusion matrix")).to_be_visible()


@pytest.mark.parametrize(("button_name", "expected_label"), [("Change to Dots", "dots"), ("Keep Facets", "facets")])
def test_review_resolves_a_wrong_directory_label_without_moving_the_file(
    indexed_collection, gallery, tmp_path, web_app, button_name, expected_label
):
    image_directory = shutil.copytree(gallery, tmp_path / "scans")
    indexed_collection.relink(gallery, image_directory)
    misfiled_path = (image_directory / "dots" / "dots 1.jpg").rename(image_directory / "facets" / "stray.jpg")
    indexed_collection.add(image_directory)
    indexed_collection.train_classifier("folder", "manners")
    page = web_app.open_page(indexed_collection, "review/labels?model=manners")

    click_button(page, button_name)

    expect(page.locator(".nothing")).to_be_visible()
    misfiled_work = indexed_collection.works(results=False).loc[11]
    assert misfiled_work["folder"] == expected_label
    assert misfiled_work["folder (catalogue)"] == "facets"
    assert misfiled_path.exists()
