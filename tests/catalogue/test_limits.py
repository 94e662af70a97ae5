"""Catalogue files that would need excessive memory or time are rejected before they are expanded."""

import json
import zipfile

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
import python_calamine
import xlsxwriter

from sfumato import SfumatoError
from sfumato.catalogue.joining import split_file_names
from sfumato.catalogue.readers import limits, read_catalogue, workbooks
from sfumato.catalogue.triplets import read_answer_file

parametrize_readers = pytest.mark.parametrize("read_file", [read_catalogue, read_answer_file])


@pytest.fixture
def disabled_workbook_loader(monkeypatch):
    """Make any attempt to load a workbook fail, so that a test passes only if the file is rejected before that."""
    monkeypatch.setattr(python_calamine, "CalamineWorkbook", None)


@parametrize_readers
@pytest.mark.parametrize("cell", ["x" * 1_100_000, "a" + " " * 1_000_000 + "b", "x" * 200_001], ids=len)
@pytest.mark.parametrize("suffix", ["csv", "json", "jsonl", "parquet"])
def test_oversized_cell_is_rejected(tmp_path, read_file, cell, suffix):
    path = tmp_path / f"c.{suffix}"
    row = {"file": "a.jpg", "title": cell}
    if suffix == "parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist([row]), path)
    else:
        texts = {"csv": f"file,title\na.jpg,{cell}\n", "json": json.dumps([row]), "jsonl": json.dumps(row)}
        path.write_text(texts[suffix])
    with pytest.raises(SfumatoError, match=r"row \d: a cell has over 200,000 characters"):
        read_file(path)


def test_cell_of_maximum_length_is_read_and_split(write_text_file):
    cell = "a" + " " * (limits.MAX_CELL_CHARACTERS - 2) + "b"
    assert read_catalogue(write_text_file(f"file,title\na.jpg,{cell}\n"))[0].get_column("title") == [cell]
    assert split_file_names(cell) == [cell]
    assert split_file_names(f"http://{cell}") == [f"http://{cell}"]


@parametrize_readers
def test_sheet_with_a_value_in_a_distant_cell_is_rejected(tmp_path, read_file, disabled_workbook_loader):
    workbook = openpyxl.Workbook()
    sheet = workbook.active
    sheet["A1"] = "file"
    sheet["A2"] = "a.jpg"
    sheet["CQ1048576"] = "x"
    workbook.save(tmp_path / "c.xlsx")
    with pytest.raises(SfumatoError, match="row 1,048,576 and column 95"):
        read_file(tmp_path / "c.xlsx")


def test_distant_cell_with_only_formatting_is_ignored(tmp_path):
    workbook = openpyxl.Workbook()
    sheet = workbook.active
    sheet["A1"] = "file"
    sheet["A2"] = "a.jpg"
    sheet["CQ1048576"].number_format = "0.00"
    workbook.save(tmp_path / "c.xlsx")
    assert read_catalogue(tmp_path / "c.xlsx")[0].rows == [{"file": "a.jpg"}]


@pytest.mark.parametrize("block_bytes", [1 << 22, 500])
def test_xlsx_that_repeats_a_long_shared_string_is_rejected(
    tmp_path, disabled_workbook_loader, monkeypatch, block_bytes
):
    monkeypatch.setattr(workbooks, "_BLOCK_BYTES", block_bytes)
    with xlsxwriter.Workbook(tmp_path / "c.xlsx") as workbook:
        workbook.add_worksheet().write_column(0, 0, ["file"] + ["x" * 32_000] * 5000)
    with pytest.raises(SfumatoError, match="unpacks to over"):
        read_catalogue(tmp_path / "c.xlsx")


@pytest.mark.parametrize("is_nested", [False, True])
def test_parquet_that_repeats_a_long_dictionary_value_is_rejected(tmp_path, is_nested):
    cells = pyarrow.DictionaryArray.from_arrays([0] * 50_000, ["x" * 100_000])
    if is_nested:
        cells = pyarrow.ListArray.from_arrays([0, len(cells)], cells)
    pyarrow.parquet.write_table(pyarrow.table({"file": cells}), tmp_path / "c.parquet", store_schema=False)
    with pytest.raises(SfumatoError, match="unpacks to over"):
        read_catalogue(tmp_path / "c.parquet")


@pytest.mark.parametrize(
    ("row_count", "column_count", "text", "message"),
    [
        (10**6, 30, "x", "nearly empty"),
        (10**5, 1, "x" * 9000, "unpacks"),
        (1, 1, '<text:s text:c="999999999"/>', "unpacks"),
    ],
    ids=["cells", "text", "spaces"],
)
def test_ods_with_excessive_repeat_counts_is_rejected(
    tmp_path, disabled_workbook_loader, row_count, column_count, text, message
):
    cell = f'<table:table-cell office:value-type="string" table:number-columns-repeated="{column_count}">{text}'
    row = f'<table:table-row table:number-rows-repeated="{row_count}">{cell}</table:table-cell></table:table-row>'
    with zipfile.ZipFile(tmp_path / "c.ods", "w") as archive:
        archive.writestr("content.xml", f"<table:table>{row}</table:table>")
    with pytest.raises(SfumatoError, match=message):
        read_catalogue(tmp_path / "c.ods")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("c.json", "[" * 100_000, "levels deep"),
        ("c.json", '[{"file": ' + '{"a": ' * 50 + "1" + "}" * 51 + "]", "levels deep"),
        ("c.json", '[{"file": ' + "9" * 5000 + "}]", "thousands of digits"),
        ("c.json", json.dumps([{f"key {number}": 1} for number in range(3000)]), "2,000 columns"),
        ("c.csv", "file" + ",x" * 3000 + "\na.jpg\n", "2,000 columns"),
        ("c.csv", "file,a,b,c\na.jpg" + ("," + "x" * 190_000) * 3, "row 2: over 500,000"),
    ],
    ids=["nested arrays", "nested objects", "long integer", "JSON columns", "CSV columns", "long row"],
)
def test_excessive_depth_width_or_length_is_rejected(write_text_file, name, text, message):
    with pytest.raises(SfumatoError, match=f"{name}.*{message}"):
        read_catalogue(write_text_file(text, name))


def test_lone_surrogate_becomes_the_replacement_character(write_text_file):
    text = r'[{"file": "a.jpg", "t\ud83d": ["cut \ud83d"], "whole": "\ud83d\ude00"}]'
    [table] = read_catalogue(write_text_file(text, "c.json"))
    assert table.rows == [{"file": "a.jpg", "t\ufffd": "cut \ufffd", "whole": "\U0001f600"}]
