"""Fields that span several columns, values or files, as museum databases export them."""

from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

from sfumato import SfumatoError

# The three artist columns are parallel lists, separated by "|".
CATALOGUE = """file,Artist Role,Artist Prefix,Artist Display Name,Date,Begin Date,End Date,Tags,Place made
a.jpg,Artist|Artist,After|,Titian|Cornelis Cort,Edo period,1701,1720,"Dogs, Men","Haarlem, Holland"
b.jpg,Publisher|Artist|Artist,|Circle of|,John Boydell|Jan Both|Jan Steen,,-900,-850,Women|Dogs,Holland
"""


def test_correction_overrides_the_auxiliary_columns_of_its_field(collection, scans, write_text_file):
    collection.add(scans, write_text_file(CATALOGUE))
    columns = ["artist_name", "artist_qualifier", "year_start", "year_end"]
    works = collection.works(results=False)[columns].fillna({"artist_qualifier": ""})
    assert works.loc[0].tolist() == ["Cornelis Cort", "", 1701, 1720]
    assert works.loc[1].tolist() == ["Jan Both", "circle of", -900, -850]

    collection.correct(2, "Artist Display Name", "Jan Both")
    collection.correct(2, "date", "1640")
    collection.add(scans, write_text_file(CATALOGUE))
    work = collection.works(results=False).loc[1]
    assert work["artist_name"] == "Jan Both"
    assert pd.isna(work["artist_qualifier"])
    assert work["year_start"] == 1640
    assert work["year_end"] == 1640


def test_filter_matches_each_value_of_a_list_cell(collection, scans, write_text_file, tmp_path):
    def export_stems(**where):
        collection.export(tmp_path / "out.csv", where=where)
        return [Path(path).stem for path in pd.read_csv(tmp_path / "out.csv")["path"]]

    collection.add(scans, write_text_file(CATALOGUE))
    assert export_stems(tags="dogs") == ["a", "b"]
    assert export_stems(tags="Men") == ["a"]
    assert export_stems(place="Holland") == ["b"]
    assert export_stems(artist="Steen, Jan") == ["b"]
    with pytest.raises(SfumatoError, match="No work fits"):
        export_stems(artist="John Boydell")


def test_recto_and_verso_columns_form_one_work_with_labelled_pictures(collection, scans, write_text_file):
    catalogue = write_text_file("Title,Recto,Verso\nOwl,A,b.jpg\nHare,c.jpg,\n")
    for columns in ({}, {"file": "Recto", "title": "Title"}):
        collection.add(scans, catalogue, columns=columns)
        works = collection.works(results=False)
        assert works["work_id"].tolist() == [1, 1, 3]
        assert works["picture_label"].tolist() == ["Recto", "Verso", "Recto"]
    with pytest.raises(SfumatoError, match="never published"):
        collection.publish(scans.parent / "site", columns=["Verso"])


def test_embedded_metadata_is_used_only_for_files_without_a_catalogue_row(collection, scans, write_text_file):
    xmp = """<x xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:dc="http://purl.org/dc/elements/1.1/">
        <rdf:RDF><rdf:Description dc:title="Owl" dc:creator="Jan Both"/></rdf:RDF></x>"""
    for name in ("a.jpg", "b.jpg"):
        Image.open(scans / name).copy().save(scans / name, xmp=xmp.encode())
    collection.add(scans)
    assert collection.works(results=False)["artist_name"].fillna("").tolist() == ["Jan Both", "Jan Both", ""]

    collection.add(catalogue=write_text_file("file,title\na.jpg,Hare\n"))
    works = collection.works(results=False)
    assert works["title"].fillna("").tolist() == ["Hare", "Owl", ""]
    assert works["artist_name"].fillna("").tolist() == ["", "Jan Both", ""]


def test_skipped_file_types_and_unused_date_column_are_reported(collection, scans, tmp_path):
    for name in ("x.PSD", "y.psd", "z.dng", "Thumbs.db"):
        (scans / name).write_bytes(b"0")
    (scans / "list.csv").write_text("file,Date seen\na.jpg,1950\n")
    report = collection.add(scans, scans / "list.csv")
    assert report.other_files == {".psd": 2, ".dng": 1}
    [note] = report.notes
    assert "columns={'date': 'Date seen'}" in note

    (tmp_path / "raw").mkdir()
    (scans / "z.dng").rename(tmp_path / "raw/z.dng")
    with pytest.raises(SfumatoError, match=r"It has 1 \.dng"):
        collection.add(tmp_path / "raw")
