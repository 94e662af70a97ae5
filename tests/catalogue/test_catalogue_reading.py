"""Reading catalogue files: formats, encodings, separators, header detection and errors."""

import csv
import io
import json
import zipfile
from datetime import datetime

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sfumato import SfumatoError
from sfumato.catalogue.readers import read_catalogue

ROWS = [
    {"file": "007.jpg", "artist": "Dürer, Albrecht", "title": 'Été; "à midi"', "year": "1500"},
    {"file": "b.jpg", "artist": "NA", "title": "Two\nlines", "year": "1642"},
]


def format_csv(rows, separator=","):
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, list(rows[0]), delimiter=separator)
    writer.writeheader()
    writer.writerows(rows)
    return buffer.getvalue()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("preamble", ["", "Paintings, by artist\n\n", "Title:{0}Loans{0}{0}\n{0}{0}{0}\n", "sep={0}\n"])
def test_csv_encoding_separator_and_preamble_are_detected(write_text_file, encoding, separator, preamble):
    text = preamble.format(separator) + format_csv(ROWS, separator) + f"\n{separator * 4}\n"
    [table] = read_catalogue(write_text_file(text, encoding=encoding))
    assert table.rows == ROWS


def test_xlsx_parquet_and_json_yield_the_same_rows(tmp_path, write_text_file):
    frame = pd.DataFrame(ROWS).astype({"year": float})
    frame.to_excel(tmp_path / "c.xlsx", index=False, startrow=2, startcol=1)
    frame.to_parquet(tmp_path / "c.parquet")
    write_text_file(json.dumps({"count": 2, "data": ROWS}), "c.json")
    write_text_file("\n\n".join(map(json.dumps, ROWS)), "c.jsonl")
    for suffix in ("xlsx", "parquet", "json", "jsonl"):
        assert read_catalogue(tmp_path / f"c.{suffix}")[0].rows == ROWS


def test_ods_file_is_read(tmp_path):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = "".join(
        f"<table:table-row>{cell.format(left)}{cell.format(right)}</table:table-row>"
        for left, right in [("x", "y"), ("1", "2")]
    )
    with zipfile.ZipFile(tmp_path / "c.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<doc><table:table table:name="S">{rows}</table:table></doc>')
    assert read_catalogue(tmp_path / "c.ods")[0].rows == [{"x": "1", "y": "2"}]


def test_date_cells_become_iso_text_and_duplicate_headers_are_numbered(tmp_path):
    frame = pd.DataFrame([["a", datetime(1964, 11, 2), "x"]], columns=["file", "date", "Date"])
    frame.to_excel(tmp_path / "c.xlsx", index=False)
    assert read_catalogue(tmp_path / "c.xlsx")[0].rows == [{"file": "a", "date": "1964-11-02", "Date (2)": "x"}]


def test_vertically_merged_cell_applies_to_every_row_that_it_spans(tmp_path):
    workbook = openpyxl.Workbook()
    sheet = workbook.active
    for row in (["Loans"], ["file", "artist"], ["a", "Hals"], ["b"], ["c"]):
        sheet.append(row)
    sheet.merge_cells("A1:B1")
    sheet.merge_cells("B3:B4")
    workbook.save(tmp_path / "c.xlsx")
    assert read_catalogue(tmp_path / "c.xlsx")[0].get_column("artist") == ["Hals", "Hals", ""]


@pytest.mark.parametrize("titles", [['"Blue', "Pink"], ['"Blue', 'Pink"'], ['"Blue" boy', '12 x 9"']])
def test_quotation_marks_in_unquoted_tsv_are_literal(write_text_file, titles):
    text = "file\ttitle\tartist\na.jpg\t{}\tOne\nb.jpg\t{}\tTwo\n".format(*titles)
    [table] = read_catalogue(write_text_file(text, "c.tsv"))
    assert table.get_column("title") == titles
    assert table.get_column("artist") == ["One", "Two"]


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("dc.identifier,dc.title\na.jpg,Artist\nb.jpg,The Painter's Date\n", ["dc.identifier", "dc.title"]),
        ('Titolo#File\n"Aurora, 1"#"a.jpg"\n"Sibilla"#b.jpg\n', ["Titolo", "File"]),
        ("a.jpg,Owl #1\nb.jpg,Owl #2\n", ["column 1", "column 2"]),
    ],
)
def test_data_row_is_not_detected_as_the_header(write_text_file, text, columns):
    [table] = read_catalogue(write_text_file(text))
    assert table.columns == columns
    assert len(table.rows) == 2


@pytest.mark.parametrize("file_names", [("a.jpg", "b.jpg"), ("SK-12", "SK-345")])
def test_sheet_without_a_header_continues_the_previous_sheet(tmp_path, file_names):
    workbook = openpyxl.Workbook()
    workbook.active.append(["File", "Artist"])
    workbook.active.append([file_names[0], "Hals"])
    continuation_sheet = workbook.create_sheet()
    continuation_sheet.append([file_names[1], "Steen"])
    notes_sheet = workbook.create_sheet()
    notes_sheet.append(["Checked", "By"])
    notes_sheet.append(["May", "AB"])
    workbook.save(tmp_path / "c.xlsx")
    tables = read_catalogue(tmp_path / "c.xlsx")
    assert [table.get_column("Artist") for table in tables] == [["Hals"], ["Steen"], [""]]


def test_explicit_encoding_is_used(write_text_file):
    path = write_text_file("file,artist\na.jpg,Репин\n", encoding="cp1251")
    assert read_catalogue(path, "cp1251")[0].rows[0]["artist"] == "Репин"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("c.csv", "", "no rows"),
        ("c.csv", "file,artist\n", "no rows"),
        ("c.csv", "file,artist\na.jpg,Hals\nb.jpg,Hals, Frans\n", "row 3: more cells"),
        ("c.csv", 'file,title\na.jpg,"Open\nb.jpg,Shut\n', "line 2: a quotation mark"),
        ("c.csv", 'file,title,by\na.jpg,"Open,A\nb.jpg,Shut",B\n', "line 2: a quotation mark"),
        ("c.json", '[{"file": }]', "line 1"),
        ("c.json", "[1, 2]", "list of records"),
        ("c.xlsx", "words", "cannot be read"),
        ("c.parquet", "words", "cannot be read"),
        ("c.pdf", "words", "not a catalogue"),
    ],
)
def test_error_for_an_invalid_catalogue_names_the_file_and_the_cause(write_text_file, name, text, message):
    with pytest.raises(SfumatoError, match=f"{name}.*{message}"):
        read_catalogue(write_text_file(text, name))


CELLS = st.text("ab é,;\t|\"'\n=", min_size=1).map(str.strip).filter(bool)


@given(
    rows=st.lists(st.fixed_dictionaries({"file": CELLS, "title": CELLS, "note": CELLS}), min_size=1, max_size=6),
    separator=st.sampled_from(",;\t|"),
)
def test_cells_round_trip_with_any_separator(tmp_path_factory, rows, separator):
    path = tmp_path_factory.mktemp("catalogue") / "c.csv"
    path.write_bytes(format_csv(rows, separator).encode("utf-8-sig"))
    assert read_catalogue(path)[0].rows == rows
