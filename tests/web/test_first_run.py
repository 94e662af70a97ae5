"""Browser tests of a new user's workflow: from an empty collection to a published site, and accessibility."""

import json

import pandas as pd
import pytest
from axe_playwright_python.sync_playwright import Axe
from browser_helpers import (  # noqa: F401
    DESKTOP_VIEWPORT,
    PHONE_VIEWPORT,
    TIMEOUT_MS,
    browser,
    click_button,
    install_pause_hook,
    page,
    serve_directory,
    set_route,
    web_app,
)
from file_helpers import find_words_in_files, get_values_by_stem, read_published_works
from playwright.sync_api import expect
from test_iiif import iiif_server  # noqa: F401

from sfumato.collection.ingest import encoding, files

pytestmark = pytest.mark.browser

MAX_TAB_PRESSES = 120
REVIEW_LISTS = ("labels", "attributions", "duplicates", "files", "artists", "crops", "rows", "decisions")
# For each route, a selector that matches once its data has loaded.
READY_SELECTOR_BY_ROUTE = {
    "atlas?layout=grid&filter=column:artist&is=Synthetic Dots&colour=style": ".results .card",
    "work/12": ".evidence",
    "label": ".triplet",
    "compare?first=1": ".card",
    "compare?first=1&second=25": "section .card",
    "models": ".item",
    "artist?name=Synthetic+Dots": ".card",
    "detail/1?region=0.2,0.2,0.6,0.6": ".card",
    **{f"review/{name}": ".item" for name in REVIEW_LISTS},
}


def move_focus_to(locator):
    """Press Tab until `locator` has the focus."""
    expect(locator).to_be_visible()
    for _ in range(MAX_TAB_PRESSES):
        if locator.evaluate("element => element === document.activeElement"):
            return
        locator.page.keyboard.press("Tab")
    raise AssertionError(f"{locator} does not have the focus after {MAX_TAB_PRESSES} presses of Tab.")


def activate_control(page, name, role="button"):
    """Focus the first control with this `role` and `name` by pressing Tab, and press Enter."""
    move_focus_to(page.get_by_role(role, name=name, exact=True).first)
    page.keyboard.press("Enter")


def fill_with_keyboard(page, textbox_name, value):
    move_focus_to(page.get_by_role("textbox", name=textbox_name))
    page.keyboard.insert_text(str(value))


def upload_with_keyboard(page, button_name, path):
    with page.expect_file_chooser() as chooser_info:
        activate_control(page, button_name)
    chooser_info.value.set_files(path)


def find_serious_violations(page):
    """Return (URL, rule id, HTML) for up to three elements of each serious or critical axe violation."""
    violations = Axe().run(page, options={"resultTypes": ["violations"]}).response["violations"]
    return [
        (page.url, violation["id"], node["html"][:200])
        for violation in violations
        if violation["impact"] in ("serious", "critical")
        for node in violation["nodes"][:3]
    ]


def test_keyboard_only_workflow_from_empty_collection_to_published_site_and_restored_backup(
    collection, scans, write_text_file, start_server_process, page, tmp_path
):
    catalogue_path = write_text_file(
        "scan,Titel,Made by,date,creditLine,value\n"
        "a,Tangle,Jan Steen,1660,Gift,secret\n"
        "b,Lake,Frans Hals,1630,Loan,secret\n"
        "c,Town,,1640,Gift,secret"
    )
    url, _ = start_server_process("--no-browser")
    page.goto(url)

    # Add a directory and its catalogue.
    fill_with_keyboard(page, "A folder of pictures", tmp_path)
    activate_control(page, "Browse: A folder of pictures")
    activate_control(page, "scans")
    expect(page.locator("dialog")).to_contain_text("3 pictures")
    violations = find_serious_violations(page)
    activate_control(page, "Choose this folder")
    upload_with_keyboard(page, "Choose a catalogue", catalogue_path)
    move_focus_to(page.get_by_role("combobox", name="Artist"))
    page.keyboard.type("Made")
    violations += find_serious_violations(page)
    activate_control(page, "Add")
    expect(page.locator("#toasts")).to_contain_text("Added 3 pictures. Joined 3 of 3 rows.")
    expect(page.locator(".count")).to_have_text("3 works")

    # Answer one triplet.
    activate_control(page, "Label", role="link")
    fill_with_keyboard(page, "Your name", "Anna")
    page.keyboard.press("Enter")
    expect(page.locator(".triplet figure")).to_have_count(3)
    page.keyboard.press("ArrowLeft")
    expect(page.locator("header.row")).to_contain_text("1 answer")

    # Export the answer, and import it under another annotator's name.
    activate_control(page, "Collection", role="link")
    with page.expect_download() as download_info:
        activate_control(page, "Export answers as JSON")
    answers_path = tmp_path / "answers.json"
    download_info.value.save_as(answers_path)
    exported_answers = json.loads(answers_path.read_text())
    answers_path.write_text(json.dumps([answer | {"Annotator": "Ben"} for answer in exported_answers]))
    upload_with_keyboard(page, "Import answers", answers_path)
    expect(page.locator("main")).to_contain_text("holds 2 answers")

    # Publish a site, which must contain exactly the previewed values.
    move_focus_to(page.get_by_role("checkbox", name="Credit line"))
    page.keyboard.press("Space")
    preview_rows = page.locator(".preview tbody tr")
    expect(preview_rows.first).to_contain_text("Gift")
    previewed_values = preview_rows.evaluate_all(
        "rows => rows.map(row => [...row.cells].slice(1, -1).map(cell => cell.textContent).filter(Boolean))"
    )
    site_directory = tmp_path / "site"
    fill_with_keyboard(page, "A new folder for the site", site_directory)
    page.keyboard.press("Enter")
    expect(page.locator("main")).to_contain_text(f"Published 3 works in {site_directory}.")
    published_works = [work for _, work in sorted(read_published_works(site_directory).items())]
    published_values = [[value for _, value in work["record"]] for work in published_works]
    assert published_values == previewed_values
    assert find_words_in_files(site_directory, "secret", "Anna", str(tmp_path)) == []

    # Create a backup, and then relabel every work.
    backup_directory = tmp_path / "backups"
    fill_with_keyboard(page, "A folder for the backup", backup_directory)
    page.keyboard.press("Enter")
    expect(page.locator("main")).to_contain_text("Saved ")
    [backup_path] = backup_directory.iterdir()
    works_at_backup = collection.works()
    activate_control(page, "Atlas", role="link")
    activate_control(page, "Filter")
    activate_control(page, "Select all that are shown")
    activate_control(page, "Relabel")
    move_focus_to(page.get_by_label("New value"))
    page.keyboard.type("Mistake\n")
    expect(page.locator("dialog")).to_have_count(0)
    assert set(get_values_by_stem(collection, "style").values()) == {"Mistake"}

    # Restore the backup.
    activate_control(page, "Collection", role="link")
    fill_with_keyboard(page, "A backup file", backup_directory)
    activate_control(page, "Browse: A backup file")
    activate_control(page, backup_path.name)
    activate_control(page, "Restore")
    with page.expect_event("load", timeout=TIMEOUT_MS):
        activate_control(page, "Replace")
    expect(page.locator("main")).to_contain_text("What was here before is kept in")
    pd.testing.assert_frame_equal(collection.works(), works_at_backup)
    assert collection.triplets()["annotator"].tolist() == ["Anna", "Ben"]
    expect(page.locator(".preview")).to_be_visible()
    expect(page.get_by_role("checkbox", name="Style")).to_have_count(0)
    violations += find_serious_violations(page)

    # Open the published site in a phone's viewport.
    with serve_directory(site_directory) as site_url:
        page.set_viewport_size(PHONE_VIEWPORT)
        page.goto(site_url)
        expect(page.locator(".stage")).to_have_attribute("data-works", "3")
        assert page.locator("canvas").bounding_box()["height"] > 0.8 * PHONE_VIEWPORT["height"]
        violations += find_serious_violations(page)
        set_route(page, "work/1")
        expect(page.locator("dt")).to_have_text(["Title", "Artist", "Date", "Credit line"])
        page.goto("about:blank")
    assert violations == []


def test_iiif_url_is_added_after_a_cancelled_attempt(collection, iiif_server, web_app, monkeypatch):
    collection.create()
    page = web_app.open_page(collection, "collection")
    activity = page.locator("#activity")
    resume_event = install_pause_hook(monkeypatch, files, "track_progress")

    page.get_by_label("Or a IIIF link").fill(iiif_server.manifest("Lake")["id"])
    click_button(page, "Add")
    expect(activity).to_contain_text("Paused")
    click_button(activity, "Cancel: Taking in pictures")
    expect(activity).to_contain_text("Cancelling")
    resume_event.set()
    expect(page.locator(".outcome")).to_contain_text("Cancelled.")
    assert collection.works(results=False).empty

    click_button(page, "Add")
    expect(page.locator(".outcome")).to_contain_text("Joined 1 of 1 row")
    assert collection.works(results=False)["title"].tolist() == ["Lake"]


def test_publish_form_is_hidden_until_a_picture_is_encoded(collection, scans, web_app, monkeypatch):
    collection.create()
    page = web_app.open_page(collection, "collection")
    resume_event = install_pause_hook(monkeypatch, encoding, "track_progress")

    page.get_by_role("textbox", name="A folder of pictures").fill(str(scans))
    click_button(page, "Add")
    expect(page.locator("#activity")).to_contain_text("Paused")
    page.reload()
    expect(page.locator("main")).to_contain_text("3 pictures not analysed yet")
    assert page.get_by_role("heading", name="Publish").count() == 0

    resume_event.set()
    expect(page.locator(".preview tbody tr")).to_have_count(3)


# The list of suspect labels is empty unless the shipped classifier recognises the pictures' styles.
@pytest.mark.real_encoder
def test_every_page_passes_axe_and_fits_a_phone_viewport(catalogued_collection, scans, web_app):
    # Give every review list at least one item.
    (scans / "broken.jpg").write_bytes(b"cut")
    catalogued_collection.add(scans)
    catalogued_collection.crop(5, "0.1,0,1,1")
    catalogued_collection.merge_artist("Synthetic Dots", "Synthetic Dots")
    catalogued_collection.correct(1, "date", "1890")
    page = web_app.open_page(catalogued_collection, "models")
    page.evaluate("localStorage.annotator = 'Anna'")

    violations = []
    for index, (route, ready_selector) in enumerate(READY_SELECTOR_BY_ROUTE.items()):
        page.set_viewport_size(DESKTOP_VIEWPORT)
        page.emulate_media(color_scheme="dark" if index % 2 else "light")
        # Clear the previous page, whose elements could match `ready_selector`.
        set_route(page, "nowhere")
        expect(page.locator("main")).to_contain_text("no such page")
        set_route(page, route)
        expect(page.locator(ready_selector).first).to_be_visible()
        violations += find_serious_violations(page)

        page.set_viewport_size(PHONE_VIEWPORT)
        assert page.locator("main").evaluate("main => main.scrollWidth") <= PHONE_VIEWPORT["width"], route
        if route == "label":
            viewer_boxes = [viewer.bounding_box() for viewer in page.locator(".viewer").all()]
            viewer_area = sum(box["width"] * box["height"] for box in viewer_boxes)
            assert viewer_area > 0.6 * PHONE_VIEWPORT["width"] * PHONE_VIEWPORT["height"]

    page.goto(f"{web_app.url}api/models/classifier/styles/report")
    violations += find_serious_violations(page)
    assert violations == []
