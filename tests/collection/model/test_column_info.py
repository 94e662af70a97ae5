"""A column's meaning comes from `ColumnInfo`, whatever its name looks like."""

import pytest

from sfumato import SfumatoError

CATALOGUE = """file,Creator,Creator (catalogue),artist (catalogue),x (catalogue),score
a.jpg,Jan Steen,first note,secret,shelf 1,5
b.jpg,Frans Hals,second note,secret,shelf 2,6
"""


@pytest.fixture
def suffixed_collection(collection, scans, write_text_file):
    collection.add(scans, write_text_file(CATALOGUE), columns={"artist": "Creator"})
    return collection


def test_user_column_with_the_suffix_can_be_corrected(suffixed_collection):
    suffixed_collection.correct(1, "x (catalogue)", "shelf 9")
    row = suffixed_collection.works(results=False).iloc[0]
    assert row["x (catalogue)"] == "shelf 9"
    assert row["x (catalogue) (catalogue)"] == "shelf 1"


def test_original_values_do_not_replace_a_user_column(suffixed_collection):
    suffixed_collection.correct(1, "artist", "Judith Leyster")
    images = suffixed_collection.snapshot().images
    assert images.get_values("Creator (catalogue)")[0] == "first note"
    assert images.get_values(images.original_columns["Creator"])[0] == "Jan Steen"


def test_user_column_with_the_suffix_is_on_the_work_page(suffixed_collection):
    assert ["Creator (catalogue)", "first note"] in suffixed_collection.exhibit().serialize_work(0)["record"]


def test_site_shows_only_the_selected_original_column(suffixed_collection):
    suffixed_collection.correct(1, "artist", "Judith Leyster")
    original_column = suffixed_collection.snapshot().images.original_columns["Creator"]
    record = suffixed_collection.preview_site([original_column]).serialize_work(0)["record"]
    assert [value for _, value in record] == ["Jan Steen"]


def test_generated_columns_cannot_be_corrected(suffixed_collection):
    suffixed_collection.correct(1, "x (catalogue)", "shelf 9")
    for column in ("x (catalogue) (catalogue)", "score (catalogue)"):
        with pytest.raises(SfumatoError, match="cannot be corrected"):
            suffixed_collection.correct(1, column, "7")


def test_column_info_holds_the_header_and_the_role(suffixed_collection):
    column_info = suffixed_collection.snapshot().images.column_info
    assert column_info["score (catalogue)"].header == "score"
    assert column_info["x (catalogue)"].header == "x (catalogue)"
    assert column_info["x (catalogue)"].original_of is None
    assert column_info["Creator"].role == "artist"
