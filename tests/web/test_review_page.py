"""Browser tests of the Review page: the actions of each list, and undoing them."""

import io
import json

import openpyxl
import pytest
from browser_helpers import browser, click_button, click_undo, get_button, page, set_route, web_app  # noqa: F401
from conftest import MARKUP
from file_helpers import get_values_by_stem
from PIL import Image
from playwright.sync_api import expect
from test_iiif import iiif_server  # noqa: F401

from sfumato.pictures.synthetic import STYLE_GENERATORS

pytestmark = pytest.mark.browser


def get_cell(collection, column, picture_id):
    """Return the value of `column` for `picture_id`, or "" if it is missing."""
    return collection.works(results=False).set_index("picture_id")[column].fillna("")[picture_id]


def upload_catalogue(page, path):
    set_route(page, "review/rows")
    expect(get_button(page, "Attach a catalogue")).to_be_visible()
    page.locator("input[type=file]").set_input_files(path)


def merge_artist(page, search_text, item_text, target_prefix, target_name):
    """Merge the artist whose item contains `item_text` into `target_name`, which `target_prefix` must suggest."""
    page.get_by_label("Find an artist").fill(search_text)
    page.keyboard.press("Enter")
    click_button(page.locator(".item", has_text=item_text), "Merge with…")
    target_input = page.get_by_label("Under this artist's name")
    target_input.fill(target_prefix)
    expect(page.locator("datalist option")).to_have_attribute("value", target_name)
    target_input.fill(target_name)
    click_button(page, "Merge")
    expect(page.locator(".item h2", has_text=target_name)).to_be_visible()


# The shipped classifier has to predict Pointillism.
@pytest.mark.real_encoder
def test_label_duplicate_file_and_crop_decisions_can_be_made_and_undone(
    catalogued_collection, gallery, tmp_path, web_app
):
    image_directory = tmp_path / "more"
    image_directory.mkdir()
    (image_directory / "broken.jpg").write_bytes(b"cut")
    Image.open(gallery / "facets" / "facets 1.jpg").save(image_directory / "again.png")
    bordered_image = Image.new("RGB", (900, 800), "white")
    bordered_image.paste(Image.open(gallery / "dots" / "dots 1.jpg").rotate(180), (120, 120))
    bordered_image.save(image_directory / "mounted.png")
    catalogued_collection.add(image_directory)
    catalogued_collection.correct(3, "date", "16355")
    automatic_crop = get_values_by_stem(catalogued_collection, "crop")["mounted"]

    page = web_app.open_page(catalogued_collection, "review/labels")
    expect(page.locator(".item").first).to_contain_text(f"{MARKUP} dots 0")
    click_button(page, "Change to Pointillism")
    expect(page.locator(".item", has_text="dots 0")).to_have_count(0)
    assert get_cell(catalogued_collection, "style", 11) == "Pointillism"

    set_route(page, "review/duplicates")
    for button_name, toast_text in (("Keep both", "Kept"), ("Remove", "Removed"), ("Not the same", "Set apart")):
        click_button(page, button_name)
        expect(page.locator(".nothing")).to_be_visible()
        click_undo(page, toast_text)
        expect(page.locator(".scan")).to_have_count(2)

    set_route(page, "review/files")
    expect(page.locator("main")).to_contain_text("'16355' is not understood")
    click_button(page, "Forget")
    expect(page.locator(".item", has_text="broken.jpg")).to_have_count(0)

    set_route(page, "review/crops")
    crop_item = page.locator(".item", has_text="mounted")
    click_button(crop_item, "Use the whole picture")
    expect(crop_item).to_contain_text("Kept whole by hand")
    click_button(crop_item, "Set the border")
    page.get_by_label("Left %").fill("10")
    click_button(page, "Cut here")
    expect(crop_item).to_contain_text("Cut by hand")
    assert get_values_by_stem(catalogued_collection, "crop")["mounted"] == "0.1,0,1,1"
    click_button(crop_item, "Leave it to Sfumato")
    expect(crop_item).to_contain_text("Trimmed by Sfumato")
    assert get_values_by_stem(catalogued_collection, "crop")["mounted"] == automatic_crop

    catalogued_collection.correct_all("style", dict.fromkeys(range(1, 6), "Drips"))
    set_route(page, "review/decisions")
    expect(page.locator(".item").first).to_contain_text("Style set to “Drips”, for 5 pictures")
    for item_text in ("Drips", "Pointillism", "broken.jpg"):
        decision_item = page.locator(".item", has_text=item_text)
        click_button(decision_item, "Undo")
        expect(decision_item).to_have_count(0)
    assert catalogued_collection.decisions()["value"].tolist() == ["16355"]


def test_attributions_can_be_filtered_exported_accepted_and_dismissed(indexed_collection, write_text_file, web_app):
    csv_lines = ["file,artist"]
    for manner in STYLE_GENERATORS:
        for index in range(10):
            artist = "Anonymous" if index < 4 else f"{manner.title()} Painter"
            csv_lines.append(f"{manner} {index},{artist}")
    indexed_collection.add(catalogue=write_text_file("\n".join(csv_lines)))
    page = web_app.open_page(indexed_collection, "review/attributions")
    items = page.locator(".item")

    # Back restores the scroll position.
    last_link = page.get_by_text("See the evidence").last
    last_link.scroll_into_view_if_needed()
    scroll_top = page.locator("main").evaluate("main => main.scrollTop")
    assert scroll_top > 500
    last_link.click()
    expect(page.locator("aside")).to_contain_text("Who and when")
    page.go_back()
    expect(page.locator("main")).to_have_js_property("scrollTop", scroll_top)

    page.get_by_label("In the manner of").select_option("Dots Painter")
    expect(items).to_have_count(4)
    with page.expect_download() as download_info:
        click_button(page, "Excel shortlist")
    worksheet = openpyxl.load_workbook(io.BytesIO(download_info.value.path().read_bytes())).active
    values_by_heading = {heading: values for heading, *values in worksheet.iter_cols(values_only=True)}
    assert values_by_heading["Likely artist"] == ["Dots Painter"] * 4
    assert len(worksheet._images) == 4
    accepted_id, dismissed_id = values_by_heading["Picture id"][:2]

    get_button(page, "Accept as attributed").press("Enter")
    expect(items).to_have_count(3)
    expect(items.first).to_be_focused()
    click_button(items.filter(has=page.locator(f"[href='#/work/{dismissed_id}']")), "Dismiss")
    expect(items).to_have_count(2)
    page.reload()
    expect(items).to_have_count(2)
    assert get_cell(indexed_collection, "artist", accepted_id) == "attributed to Dots Painter"
    assert get_cell(indexed_collection, "artist", dismissed_id) == "Anonymous"


def test_merging_artists_leaves_a_namesake_with_other_dates_unchanged(indexed_collection, web_app):
    artists = {1: "Titian", 2: "Tiziano", 3: "Tintoretto (1518-1594)", 4: "Tintoretto (1560-1635)", 5: "Jacopo Robusti"}
    indexed_collection.correct_all("artist", artists)
    page = web_app.open_page(indexed_collection, "review/artists")

    merge_artist(page, search_text="tiz", item_text="Tiziano", target_prefix="tit", target_name="Titian")
    merge_artist(page, search_text="tintor", item_text="1518", target_prefix="robu", target_name="Jacopo Robusti")

    artist_names = indexed_collection.works(results=False)["artist_name"][:5].tolist()
    assert artist_names == ["Titian", "Titian", "Jacopo Robusti", "Tintoretto", "Jacopo Robusti"]


def test_rows_can_be_matched_manually_and_catalogues_attached_and_removed(
    catalogued_collection, write_text_file, web_app
):
    page = web_app.open_page(catalogued_collection, "review/rows")
    expect(page.locator(".catalogue")).to_contain_text("49 of 50 rows joined")

    # Matching a picture that has a record needs confirmation, and can be undone.
    page.get_by_label("File name").fill("facets 3.jpg")
    page.keyboard.press("Enter")
    click_button(page, "Match with picture 34")
    expect(page.locator("dialog")).to_contain_text(f"has a record already: {MARKUP} facets 3")
    assert catalogued_collection.decisions().empty
    click_button(page, "Replace its record")
    expect(page.locator(".item")).to_contain_text("facets 3")
    assert get_cell(catalogued_collection, "file", 34) == "drps 9"
    click_undo(page, "Matched")
    assert get_cell(catalogued_collection, "file", 34) == "facets 3"
    expect(page.locator(".item")).to_contain_text("drps 9")

    # Match the suggested picture.
    page.get_by_label("File name").fill("")
    page.keyboard.press("Enter")
    click_button(page, "Match with picture 30")
    click_button(page, "Match")
    expect(page.locator(".catalogue")).to_contain_text("50 of 50 rows joined")

    # Attach a second catalogue, and remove it.
    upload_catalogue(page, write_text_file("scan;who\ndots 1;Synthetic Third\nnowhere;Nobody\n", "new.csv"))
    page.get_by_role("combobox", name="Artist").select_option("who")
    click_button(page, "Join 2 rows")
    expect(page.locator(".outcome")).to_contain_text("Joined 1 of 2 rows")
    assert get_cell(catalogued_collection, "artist_name", 12) == "Synthetic Third"
    click_button(page, "Remove new.csv")
    click_button(page.locator("dialog"), "Remove")
    expect(page.locator(".catalogue")).to_have_count(1)
    assert get_cell(catalogued_collection, "artist_name", 12) == "Synthetic Dots"


@pytest.mark.parametrize("catalogue_format", ["CSV with URLs", "IIIF manifest"])
def test_catalogue_images_are_downloaded_only_after_confirmation(
    collection, gallery, write_text_file, iiif_server, web_app, catalogue_format
):
    collection.add(gallery / "dots" / "dots 1.jpg")
    page = web_app.open_page(collection, "review/rows")
    if catalogue_format == "CSV with URLs":
        image_url = iiif_server.picture("/x.jpg")
        upload_catalogue(page, write_text_file(f"link,title\n{image_url},Lake\n"))
        page.get_by_role("combobox", name="File").select_option("link")
    else:
        iiif_server.manifest("Lake")
        manifest = {"@context": "http://iiif.io/api/presentation/3/context.json", **iiif_server.routes["/Lake"]}
        upload_catalogue(page, write_text_file(json.dumps(manifest), "manifest.json"))
    expect(page.locator(".notice")).to_contain_text("will be downloaded")
    assert iiif_server.requests == []

    click_button(page, "Join 1 row")

    expect(page.locator(".outcome")).to_contain_text("Added 1 picture.")
    expect(page.locator(".catalogue")).to_contain_text("1 of 1 row joined")
    assert collection.works(results=False)["title"].dropna().tolist() == ["Lake"]
