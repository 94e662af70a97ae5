"""Browser tests of the Label page: storing answers, recovering from failed requests, and training a space."""

import pytest
from api_helpers import TOKEN
from browser_helpers import (  # noqa: F401
    browser,
    click_button,
    create_page,
    ignore_console_errors,
    install_pause_hook,
    page,
    set_route,
    web_app,
)
from conftest import MARKUP
from playwright.sync_api import expect

from sfumato.collection.train import spaces

pytestmark = pytest.mark.browser


def start_session(page, annotator="Anna"):
    page.get_by_label("Your name").fill(annotator)
    click_button(page, "Begin")
    expect(page.locator(".triplet figure")).to_have_count(3)


def press_answer_key(page, key, expected_count):
    """Press `key`, and wait until the header shows `expected_count` answers."""
    page.keyboard.press(key)
    expect(page.locator("header.row")).to_contain_text(f"{expected_count} answer")


def get_displayed_triplet(page):
    """Return the picture ids [anchor, first, second] of the current question."""
    image_urls = page.locator(".viewer img:first-child").evaluate_all("images => images.map(image => image.src)")
    first, anchor, second = (int(url.split("/")[-2]) for url in image_urls)
    return [anchor, first, second]


def read_answers(collection, *columns):
    return collection.triplets()[list(columns)].to_numpy().tolist()


def add_learnable_answers(collection, annotator):
    """Answer random triplets as if the even-numbered manners were one style, and the odd-numbered ones another."""
    for picture_ids in collection.next_triplets(300, chosen=False, seed=0).to_numpy().tolist():
        # Each manner has ten consecutive picture ids.
        anchor_group, first_group, second_group = ((picture_id - 1) // 10 % 2 for picture_id in picture_ids)
        if first_group != second_group:
            choice = 1 if first_group == anchor_group else 2
            collection.answer(*picture_ids, choice, annotator)


def start_training(page, annotator_option=None):
    click_button(page, "Learn from my answers")
    if annotator_option:
        page.get_by_label("Whose answers").select_option(label=annotator_option)
    click_button(page, "Learn")


def test_each_input_answers_the_displayed_triplet_regardless_of_focus(catalogued_collection, web_app):
    page = web_app.open_page(catalogued_collection, "label")
    start_session(page, MARKUP)
    assert "Synthetic" not in page.locator("main").inner_html()

    # An arrow key in a note that has text is not an answer.
    page.get_by_label("Note").fill("a note")
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("Enter")
    press_answer_key(page, "ArrowLeft", 1)
    press_answer_key(page, "ArrowDown", 2)
    press_answer_key(page, "ArrowRight", 3)
    press_answer_key(page, "u", 2)
    assert read_answers(catalogued_collection, "choice", "note") == [[1, "a note"], [0, ""]]

    page.get_by_label("Note").click()
    press_answer_key(page, "ArrowRight", 3)
    clicked_triplet = get_displayed_triplet(page)
    click_button(page, "← This one")
    expect(page.locator("header.row")).to_contain_text("4 answers")
    # The second click of a double-click arrives after the next question, and must not answer it.
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)

    click_button(page, MARKUP)
    page.get_by_label("Questions").select_option("random")
    click_button(page, "Go on")
    expect(page.locator("header.row")).to_contain_text("0 answers")
    expect(page.locator(".triplet figure")).to_have_count(3)
    press_answer_key(page, "ArrowDown", 1)
    assert read_answers(catalogued_collection, "choice") == [[1], [0], [2], [1], [0]]
    assert read_answers(catalogued_collection, "anchor", "first", "second")[3] == clicked_triplet


@pytest.mark.parametrize("reaches_server", [False, True], ids=["request lost", "response lost"])
def test_latest_action_on_an_unsaved_answer_is_stored(indexed_collection, web_app, reaches_server):
    page = web_app.open_page(indexed_collection, "label")
    start_session(page)
    alert = page.locator("footer [role=alert]")

    def abort_request(route):
        if reaches_server:
            route.fetch()
        route.abort()

    def send_failing_answer(key):
        page.route("**/api/answers", abort_request)
        page.keyboard.press(key)
        expect(alert).to_contain_text("not saved yet")
        page.unroute("**/api/answers")
        return get_displayed_triplet(page)

    changed_triplet = send_failing_answer("ArrowLeft")
    page.get_by_label("Note").fill("the hands")
    page.keyboard.press("Enter")
    press_answer_key(page, "ArrowRight", 1)

    skipped_triplet = send_failing_answer("ArrowLeft")
    page.keyboard.press("s")
    expect(alert).to_have_count(0)
    assert get_displayed_triplet(page) != skipped_triplet

    retried_triplet = send_failing_answer("ArrowDown")
    page.reload()
    expect(page.locator(".triplet figure")).to_have_count(3)

    stored_answers = read_answers(indexed_collection, "anchor", "first", "second", "choice", "note")
    assert stored_answers == [[*changed_triplet, 2, "the hands"], [*retried_triplet, 0, ""]]
    ignore_console_errors(page, "ERR_FAILED")


def test_training_uses_one_annotator_can_be_cancelled_and_keeps_an_adapted_space(
    indexed_collection, web_app, monkeypatch
):
    annotator = "Anna Ørsted"
    space_name = f"Eye of {annotator}"
    add_learnable_answers(indexed_collection, annotator)
    learnable_answers = indexed_collection.triplets()
    answer_count = len(learnable_answers)
    for anchor in range(1, 21):
        same_manner_id = anchor + 1 if anchor % 10 else anchor - 1
        indexed_collection.answer(anchor, same_manner_id, anchor + 25, 1, "Ben")
    page = web_app.open_page(indexed_collection, "label")
    start_session(page, annotator)
    dialog = page.locator("dialog")

    # A cancelled job saves no space.
    with monkeypatch.context() as patch:
        resume_event = install_pause_hook(patch, spaces, "adapt_space")
        start_training(page)
        expect(dialog).to_contain_text("Paused")
        click_button(dialog, "Cancel: Learning from the answers")
        expect(dialog).to_contain_text("Cancelling")
        resume_event.set()
        expect(dialog).to_contain_text("Cancelled. Nothing was changed.")
    assert space_name not in indexed_collection.cards()
    click_button(page, "Keep answering")

    # Training uses only the current annotator's answers.
    start_training(page)
    expect(dialog).to_contain_text(f"Agreement with {answer_count} answers")
    page.get_by_text("See the atlas through this eye").click()
    expect(page.get_by_label("Arrange by")).to_have_value(f"space:{space_name}")
    expect(page.locator(".count")).to_have_text("50 works")
    adapted_card = indexed_collection.cards()[space_name]

    # Training on answers that bring no improvement does not overwrite the adapted space.
    for answer_id in indexed_collection.triplets().query("annotator != 'Ben'")["answer_id"]:
        indexed_collection.retract(answer_id)
    for answer in indexed_collection.triplets().itertuples():
        indexed_collection.answer(answer.anchor, answer.first, answer.second, 1, annotator)
    set_route(page, "label")
    start_training(page)
    expect(dialog).to_contain_text(f"{space_name} stays as it was learned before")
    assert indexed_collection.cards()[space_name] == adapted_card
    assert adapted_card["adapted"] is True
    click_button(page, "Keep answering")

    # Simulate a shipped space that was itself trained on the annotator's answers.
    for answer in learnable_answers.itertuples():
        indexed_collection.answer(answer.anchor, answer.first, answer.second, answer.choice, "Cleo")
    initial_space = spaces.load_initial_style_space(space_name, indexed_collection.path)
    monkeypatch.setattr(spaces, "load_initial_style_space", lambda *_: initial_space)
    start_training(page, f"Cleo ({answer_count})")
    expect(dialog).to_contain_text(f"Style was itself learned from {answer_count} of these answers")
    agreement = adapted_card["agreement"]["answers"]["after"]["share"]
    expect(dialog.locator(".figure")).to_contain_text(f"{agreement:.0%}of {answer_count} agreed with Style")
    set_route(page, "models")
    expect(page.locator(".item", has_text="Eye of Cleo")).to_contain_text("The same as Style")
    expect(page.locator(".item", has_text=space_name)).to_contain_text(f"adapted to the answers of {annotator}")


def test_two_annotators_share_the_app_with_a_token_and_cannot_browse_directories(indexed_collection, web_app, browser):
    anna_page = web_app.open_page(indexed_collection, "label", TOKEN)
    start_session(anna_page, "Anna")
    with create_page(browser) as ben_page:
        assert ben_page.request.get(web_app.url).status == 401
        ben_page.goto(f"{web_app.url}?token={TOKEN}#/label")
        start_session(ben_page, "Ben")

        press_answer_key(anna_page, "ArrowLeft", 1)
        press_answer_key(ben_page, "ArrowRight", 1)
        press_answer_key(anna_page, "ArrowDown", 2)
        press_answer_key(ben_page, "u", 0)
        press_answer_key(ben_page, "ArrowLeft", 1)
        assert read_answers(indexed_collection, "annotator", "choice") == [["Anna", 1], ["Anna", 0], ["Ben", 1]]
        click_button(ben_page, "Ben")
        expect(ben_page.locator("tbody tr")).to_contain_text(["Anna2", "Ben1"])

        set_route(ben_page, "collection")
        expect(ben_page.locator("main")).to_contain_text("holds 3 answers")
        expect(ben_page.locator("main")).to_contain_text("Folders are closed while Sfumato is shared")
        expect(ben_page.get_by_text("Browse")).to_have_count(0)
