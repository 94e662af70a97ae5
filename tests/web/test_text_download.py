"""Browser test of the first text search on a computer that has not downloaded the text model."""

import threading

import pytest
from browser_helpers import TIMEOUT_SECONDS, browser, page, web_app  # noqa: F401
from playwright.sync_api import expect

from sfumato.collection.features.feature_store import FeatureStore
from sfumato.collection.queries import warmup
from sfumato.encoders import text
from sfumato.encoders.weights.checkpoint import SIGLIP_CHECKPOINT
from sfumato.encoders.weights.parts import CheckpointPart
from sfumato.progress import track_progress

pytestmark = pytest.mark.browser


class FakeDownload:
    """A download whose first attempt fails. Later attempts block at step 1 of 2 until `resume_event` is set."""

    def __init__(self, load_text_tower):
        self.attempt_count = 0
        self.resume_event = threading.Event()
        self._load_text_tower = load_text_tower

    def download_text_tower(self):
        self.attempt_count += 1
        if self.attempt_count == 1:
            raise SIGLIP_CHECKPOINT.build_download_error("ConnectError", "check the network and try again")
        for step in track_progress(range(2), 2, "Downloading the text model, in MB"):
            if step == 1:
                assert self.resume_event.wait(TIMEOUT_SECONDS)
        return self._load_text_tower()


@pytest.fixture
def fake_download(monkeypatch):
    download = FakeDownload(text._get_text_tower)
    monkeypatch.setattr(text, "_get_text_tower", download.download_text_tower)
    monkeypatch.setattr(text, "is_prepared", lambda _: download.resume_event.is_set())
    monkeypatch.setattr(CheckpointPart, "has_local_checkpoint", lambda _: False)
    return download


def test_first_text_search_reports_the_download_and_succeeds_on_retry(indexed_collection, fake_download, web_app):
    # Neither warming the caches nor opening the atlas starts the download.
    warmup.warm_caches(FeatureStore(indexed_collection.snapshot()), 0)
    page = web_app.open_page(indexed_collection, "atlas")
    expect(page.locator(".count")).to_have_text("50 works")
    assert fake_download.attempt_count == 0

    page.get_by_label("Search", exact=True).fill("splattered paint")
    page.keyboard.press("Enter")
    expect(page.locator("#toasts")).to_contain_text("downloads a model of 1,164 MB, once")
    expect(page.locator("#toasts")).to_contain_text("Check the network and try again")

    page.keyboard.press("Enter")
    expect(page.locator("#activity")).to_contain_text("Downloading the text model, in MB: 1 of 2")
    fake_download.resume_event.set()
    expect(page.get_by_text("The 50 works most like")).to_be_visible()
    best_match_id = indexed_collection.search("splattered paint")["picture_id"][0]
    expect(page.locator("main a[href^='#/work/']").first).to_have_attribute("href", f"#/work/{best_match_id}")
