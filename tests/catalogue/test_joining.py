"""Matching the file names in catalogue rows to picture files."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sfumato import SfumatoError
from sfumato.catalogue.joining import FileIndex, choose_file_column, match_rows_to_files
from sfumato.catalogue.readers import build_table_from_objects

FILES = ["/s/0007.JPG", "/s/e\u0301te\u0301.tif", "/s/x/1.jpg", "/s/y/1.jpg", "/s/1999.10.jpg", "/s/a; b.jpg"]


def match_paths(cells, rows, paths):
    """Return the subset of `paths` that each row joins. `cells` holds each row's file name."""
    return [match.paths for match in match_rows_to_files(cells, rows, FileIndex(paths))]


@pytest.mark.parametrize(
    ("cell", "expected_indices"),
    [
        ("0007.jpg", [0]),
        ("7", [0]),
        ("C:\\Scans\\0007.tif", [0]),
        ("ÉTÉ", [1]),
        ("D:\\old\\X\\1.jpg", [2]),
        ("y/1", [3]),
        ("1999.10", [4]),
        ("a; b.jpg", [5]),
        ("x/1.jpg; y/1.jpg", [2, 3]),
        ("0007.jpg, été.tif", [0, 1]),
    ],
)
def test_cell_matches_despite_case_suffix_directory_and_padding(cell, expected_indices):
    match = FileIndex(FILES).match_cell(cell)
    assert match.paths == tuple(FILES[index] for index in expected_indices)
    assert match.problem is None


@pytest.mark.parametrize(("cell", "problem"), [("1.jpg", "any of 2"), ("1999.1", "no picture"), ("", "no file")])
def test_ambiguous_unknown_or_empty_cell_matches_no_file(cell, problem):
    match = FileIndex(FILES).match_cell(cell)
    assert not match.paths
    assert problem in match.problem


def test_rows_that_name_one_file_join_only_if_identical_or_more_specific():
    paths = ("/s/x/1.jpg",)
    assert match_paths(["1.jpg", "1.jpg"], ["one", "other"], paths) == [(), ()]
    assert match_paths(["1.jpg", "1.jpg"], ["same", "same"], paths) == [paths, paths]
    assert match_paths(["y/1.jpg", "x/1.jpg"], ["one", "other"], paths) == [(), paths]


def test_cell_does_not_match_the_same_name_in_another_directory():
    assert not FileIndex(["/s/x/1.jpg", "/s/y/2.jpg"]).match_cell("y/1.jpg").paths


def test_file_column_is_selected_by_header_then_by_content():
    file_index = FileIndex(["/s/1.jpg", "/s/2.jpg", "/s/SK-A.jpg"])

    def select_column(row):
        return choose_file_column(build_table_from_objects("c", [row]), file_index)

    assert select_column({"row": 1, "File": "2.jpg"}) == "File"
    assert select_column({"row": 1, "File": "9.jpg"}) == "File"
    assert select_column({"row": 1, "Object": "sk-a"}) == "Object"
    with pytest.raises(SfumatoError, match=r'columns=\{"file": '):
        select_column({"row": 1, "number": 2})


@given(st.sets(st.from_regex(r"([xy]/)?0?[aA1]{1,2}\.(jpg|tif)", fullmatch=True), min_size=1))
def test_absolute_path_matches_exactly_that_file(names):
    paths = [f"/s/{name}" for name in names]
    file_index = FileIndex(paths)
    assert [file_index.match_cell(path).paths for path in paths] == [(path,) for path in paths]


@pytest.mark.parametrize("cell", ["7.1", "7.1.tif", "7.1.jpg"])
@pytest.mark.parametrize("paths", [("/s/7.1.jpg", "/s/7.1.tif"), ("/s/masters/7.1.tif", "/s/web/7.1.jpg")])
def test_master_and_derivative_join_the_same_row(cell, paths):
    [matched_paths] = match_paths([cell], ["row"], paths)
    assert sorted(matched_paths) == list(paths)


def test_unrelated_files_with_the_same_stem_do_not_join_the_same_row():
    assert not FileIndex(["/s/prints/1.tif", "/s/oils/1.jpg"]).match_cell("1").paths
    assert "name it in full" in FileIndex(["/s/1.png", "/s/1.jpg"]).match_cell("1").problem
    matched_paths = match_paths(["1.tif", "1.jpg"], ["one", "other"], ["/s/1.tif", "/s/1.jpg"])
    assert matched_paths == [("/s/1.tif",), ("/s/1.jpg",)]
