"""Similarity and text search, export of tables, and export and import of vectors."""

import csv

import numpy as np
import openpyxl
import pandas as pd
import pytest
from PIL import Image

import sfumato
from sfumato import SfumatoError
from sfumato.pictures.synthetic import generate_picture

TITLES = ["=HYPERLINK(A1)", "Été à Łódź", "+1"]
CATALOGUE = f"""file,title,inv,year
a,{TITLES[0]},000,1900
b,{TITLES[1]},001,1910
c,{TITLES[2]},002,1920"""


@pytest.fixture
def collection_with_titles(collection, scans, write_text_file):
    collection.add(scans, write_text_file(CATALOGUE))
    return collection


@pytest.mark.parametrize("space", ["style", "subject"])
def test_similar_returns_pictures_of_the_same_manner(indexed_collection, gallery, tmp_path, space):
    generate_picture("facets", 99).save(tmp_path / "new.png")
    external_neighbours = indexed_collection.similar(tmp_path / "new.png", space)
    assert set(external_neighbours["folder"]) == {"facets"}
    assert external_neighbours["distance"].is_monotonic_increasing

    indexed_path = gallery / "dots" / "dots 3.jpg"
    neighbours = indexed_collection.similar(indexed_path, space, count=9)
    assert set(neighbours["path"]) == set(map(str, (gallery / "dots").iterdir())) - {str(indexed_path)}
    query_vector, nearest_vector = sfumato.embed([indexed_path, neighbours["path"][0]], space)
    assert neighbours["distance"][0] == pytest.approx(np.linalg.norm(query_vector - nearest_vector), abs=0.002)


def test_similar_flags_a_duplicate_of_the_query(indexed_collection, gallery, tmp_path):
    Image.open(gallery / "drips" / "drips 4.jpg").reduce(2).save(tmp_path / "small.jpg")
    assert indexed_collection.similar(tmp_path / "small.jpg", count=3)["duplicate"].tolist() == [True, False, False]


@pytest.mark.real_encoder
def test_text_search_matches_content_and_accepts_a_long_query(indexed_collection):
    assert set(indexed_collection.search("a landscape with trees", count=5)["folder"]) == {"dots"}
    assert len(indexed_collection.search("very " * 500, count=999)) == 50


@pytest.mark.real_encoder
def test_excel_export_preserves_cell_types(collection_with_titles, tmp_path):
    assert collection_with_titles.export(tmp_path / "out.xlsx") == 3
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    cells_by_header = {header.value: cells for header, *cells in sheet.columns}
    assert [cell.value for cell in cells_by_header["title"]] == TITLES
    assert {cell.data_type for cell in cells_by_header["title"]} == {"s"}
    assert cells_by_header["inv"][1].value == "001"
    assert cells_by_header["year"][1].value == 1910
    assert cells_by_header["predicted_style"][1].value == "Pointillism"


def test_csv_export_escapes_formulas_and_parquet_export_does_not(collection_with_titles, tmp_path):
    collection_with_titles.export(tmp_path / "out.csv")
    collection_with_titles.export(tmp_path / "out.parquet")
    text = (tmp_path / "out.csv").read_text(encoding="utf-8")
    assert text.startswith("\ufeff")
    assert [row["title"] for row in csv.DictReader(text.splitlines())] == ["'=HYPERLINK(A1)", TITLES[1], "'+1"]
    assert pd.read_parquet(tmp_path / "out.parquet")["title"].tolist() == TITLES


def test_export_replaces_only_an_unmodified_earlier_export(collection_with_titles, tmp_path):
    (tmp_path / "link.csv").symlink_to(tmp_path / "catalogue.csv")
    for name in ("catalogue.csv", "link.csv"):
        with pytest.raises(SfumatoError, match="sources"):
            collection_with_titles.export(tmp_path / name, overwrite=True)

    output_path = tmp_path / "out.csv"
    collection_with_titles.export(output_path)
    collection_with_titles.export(output_path)
    output_path.write_text("my notes")
    with pytest.raises(SfumatoError, match="overwrite=True"):
        collection_with_titles.export(output_path)
    assert output_path.read_text() == "my notes"
    assert collection_with_titles.export(output_path, overwrite=True) == 3


@pytest.mark.parametrize("filename", ["v.parquet", "v.npy"])
def test_vectors_round_trip_through_export_and_import(indexed_collection, tmp_path, filename):
    assert indexed_collection.export_vectors(tmp_path / filename) == 50
    assert indexed_collection.import_vectors(tmp_path / filename, "mine") == 50
    pd.testing.assert_frame_equal(indexed_collection.similar(7, "mine"), indexed_collection.similar(7))


def test_imported_vectors_join_by_filename_and_may_cover_a_subset(collection_with_titles, tmp_path):
    path = tmp_path / "vectors.parquet"
    pd.DataFrame({"File": ["C", "a.jpg"], "vector": [[0, 0], [3, 4]]}).to_parquet(path)
    collection_with_titles.import_vectors(path, "mine")
    neighbours = collection_with_titles.similar(1, "mine")
    assert neighbours["picture_id"].tolist() == [3]
    assert neighbours["distance"].tolist() == [5]
    with pytest.raises(SfumatoError, match="no vector"):
        collection_with_titles.similar(2, "mine")

    pd.DataFrame({"File": ["z"], "vector": [[0, 0]]}).to_parquet(path)
    with pytest.raises(SfumatoError, match="'z' is not one picture"):
        collection_with_titles.import_vectors(path, "mine")
    assert len(collection_with_titles.similar(1, "mine")) == 1
