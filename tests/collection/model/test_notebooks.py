"""Rich display of results in a notebook, and the attribution shortlist."""

import html
import pickle

import pandas as pd
from conftest import MARKUP
from IPython.core.formatters import DisplayFormatter


def format_mime_bundle(result):
    return DisplayFormatter().format(result)[0]


def render_html(result):
    return format_mime_bundle(result)["text/html"]


def test_result_frames_show_thumbnails_and_escape_markup(catalogued_collection):
    neighbours = catalogued_collection.similar(11, count=3)
    for frame, thumbnail_count in (
        (neighbours, 3),
        (neighbours[neighbours["rank"] > 1], 2),
        (catalogued_collection.works(), 12),
        (neighbours.iloc[:0], 0),
    ):
        page = render_html(frame)
        assert page.count("<img") == thumbnail_count
        assert "<b>" not in page
    assert html.escape(MARKUP[:10]) in render_html(neighbours)
    assert "distance" in render_html(neighbours)
    assert "<img" not in render_html(neighbours[["rank", "distance"]])
    assert render_html(neighbours.groupby("artist_name").size().to_frame())
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(neighbours)), neighbours)


def test_every_result_type_has_a_rich_display(catalogued_collection):
    assert "accuracy" in render_html(catalogued_collection.train_classifier("folder", "manner"))
    evaluation = catalogued_collection.evaluate("manner")
    assert "<iframe sandbox" in render_html(evaluation)
    assert "manner: predicted" in render_html(evaluation.predictions)
    assert "artist top-1" in render_html(catalogued_collection.evaluate("style", "subject")).lower()
    assert "<img" in render_html(catalogued_collection.attribute(11))
    assert "image/jpeg" in format_mime_bundle(catalogued_collection.explain(11))
    assert "image/png" in format_mime_bundle(catalogued_collection.draw_map())


def test_attributions_lists_a_likely_artist_for_unattributed_works(catalogued_collection, tmp_path, cli):
    catalogued_collection.correct_all("artist", {12: "Anonymous", 23: "circle of Synthetic Dots"})
    cli("attributions", "--output", "shortlist.xlsx")
    shortlist = pd.read_excel(tmp_path / "shortlist.xlsx", engine="calamine").set_index("picture_id")
    # Picture 30 has no record.
    assert shortlist["likely_artist"].to_dict() == {12: "Synthetic Dots", 23: "Synthetic Drips", 30: "Synthetic Drips"}
    assert shortlist["artist_probability"].is_monotonic_decreasing
    assert shortlist["artist_probability"][12] == catalogued_collection.attribute(12)["candidates"][0]["probability"]
    assert catalogued_collection.attributions(least=1).empty
