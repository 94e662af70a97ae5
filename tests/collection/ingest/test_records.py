"""Joining catalogue rows to pictures, and parsing their artists and dates."""

import shutil

import pandas as pd
import pytest

from sfumato import SfumatoError


def get_column(collection, name):
    """Return a column of `collection.works()` as a list, with "" for a null value."""
    return collection.works(results=False)[name].astype(object).fillna("").tolist()


def test_columns_are_preserved_and_dates_and_artists_are_parsed(collection, scans, write_text_file):
    text = 'Inv,File Name,Maker,Date,path\n007,A,"Hals, Frans",c. 1630-5,x\n1.10,B,after Frans Hals,soon,y\n'
    report = collection.add(scans, write_text_file(text))
    assert report.catalogues[0]["columns"] == {"file": "File Name", "artist": "Maker", "date": "Date"}
    assert get_column(collection, "Inv") == ["007", "1.10", ""]
    assert get_column(collection, "path (catalogue)") == ["x", "y", ""]
    assert get_column(collection, "artist_name") == ["Frans Hals", "Frans Hals", ""]
    assert get_column(collection, "artist_qualifier") == ["", "after", ""]
    assert get_column(collection, "Date")[1] == "soon"
    assert get_column(collection, "year_end") == [1635, "", ""]


def test_excel_serial_dates_are_parsed_and_ambiguous_dates_are_reported(collection, scans, write_text_file):
    collection.add(scans, write_text_file("file,date\na,23683\nb,Jan-47\nc,n.d.\n"))
    assert get_column(collection, "year_start") == [1964, "", ""]
    [problem] = collection.problems().itertuples()
    assert problem.problem == "unknown date"
    assert problem.picture_id == 2


def test_explicit_column_roles_override_detection_and_persist(collection, scans, write_text_file):
    catalogue = write_text_file("file,other,artist,hand\na,b,Not this,Frans Hals\n")
    collection.add(scans, catalogue, columns={"file": "Other", "artist": "hand"})
    collection.add(scans, catalogue)
    assert get_column(collection, "artist_name") == ["", "Frans Hals", ""]
    with pytest.raises(SfumatoError, match="no column 'absent'"):
        collection.add(scans, catalogue, columns={"date": "absent"})


def test_unjoined_rows_are_reported_and_join_when_their_file_is_added(collection, scans, gallery, write_text_file):
    collection.add(scans, write_text_file("file,title\na,One\nb,Two\nb,Rival\nlate,Three\n"))
    problems = collection.problems()
    assert problems["problem"].tolist() == ["unjoined row"] * 3 + ["no record"] * 2
    assert problems["where"][2].endswith("row 5")

    shutil.copy(gallery / "halftone" / "halftone 0.jpg", scans / "late.jpg")
    collection.add(scans)
    assert get_column(collection, "title") == ["One", "", "", "Three"]


def test_pictures_of_one_row_share_a_work_and_its_corrections(collection, scans, write_text_file):
    collection.add(scans, write_text_file("file,title\na.jpg; c.jpg,Pair\nb.jpg,Single\n"))
    collection.correct(3, "title", "Diptych")
    assert get_column(collection, "work_id") == [1, 2, 1]
    assert get_column(collection, "title") == ["Diptych", "Single", "Diptych"]
    collection.correct(1, "title", None)
    assert get_column(collection, "title") == ["Pair", "Single", "Pair"]


@pytest.mark.parametrize(("filename", "expected_second_title"), [("catalogue.csv", ""), ("another.csv", "Old")])
def test_revised_catalogue_updates_records_and_keeps_corrections(
    collection, scans, write_text_file, filename, expected_second_title
):
    collection.add(scans, write_text_file("file,title,artist\na,Old,Jan Steen\nb,Old,Jan Steen\n"))
    collection.correct(1, "artist", "circle of Frans Hals")
    collection.add(catalogue=write_text_file("File,Title,Creator\na,New,Jan Steen\nb,,Judith Leyster\n", filename))
    assert get_column(collection, collection.roles()["title"]) == ["New", expected_second_title, ""]
    assert get_column(collection, "artist_name") == ["Frans Hals", "Judith Leyster", ""]
    assert get_column(collection, "Creator (catalogue)") == ["Jan Steen", "Judith Leyster", ""]


def test_catalogue_joins_only_files_of_the_directory_added_with_it(
    collection, scans, gallery, write_text_file, tmp_path
):
    prints_directory = tmp_path / "prints"
    prints_directory.mkdir()
    shutil.copy(gallery / "halftone" / "halftone 0.jpg", prints_directory / "a.jpg")
    prints_catalogue = write_text_file("file,title\na,Print A\nb,Print B\nc,Print C\n", "prints.csv")
    collection.add(scans, write_text_file("file,title\na,Painting A\nb,Painting B\n"))
    report = collection.add(prints_directory, prints_catalogue)
    assert get_column(collection, "title") == ["Painting A", "Painting B", "", "Print A"]
    assert report.unjoined_rows == 2

    collection.forget_catalogue(prints_catalogue)
    assert get_column(collection, "title") == ["Painting A", "Painting B", "", ""]


def test_every_worksheet_with_a_file_column_is_read(collection, scans, tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as workbook:
        pd.DataFrame({"About": ["Loans"]}).to_excel(workbook, sheet_name="Notes", index=False)
        for stem in "ab":
            pd.DataFrame({"file": [stem], "title": [stem * 2]}).to_excel(workbook, sheet_name=stem, index=False)
    assert collection.add(scans, tmp_path / "book.xlsx").skipped_sheets == ["Notes"]
    assert get_column(collection, "title") == ["aa", "bb", ""]


def test_artist_merges_can_be_listed_overridden_and_reset(collection, scans, write_text_file):
    collection.add(scans, write_text_file("file,artist\na,Jan Steen\nb,J. Steen\nc,Tiziano\n"))
    assert collection.artists().query("merged")["spelling"].tolist() == ["J. Steen", "Jan Steen"]

    collection.merge_artist("J. Steen", "J. Steen")
    collection.merge_artist("Tiziano", "Steen, Jan")
    assert get_column(collection, "artist_name") == ["Jan Steen", "J. Steen", "Jan Steen"]

    collection.merge_artist("J. Steen", None)
    collection.merge_artist("Tiziano", None)
    assert get_column(collection, "artist_name") == ["Jan Steen", "Jan Steen", "Tiziano"]
    with pytest.raises(SfumatoError, match="No artist is spelled"):
        collection.merge_artist("Nobody", "Tiziano")
