"""Write tables as CSV, xlsx or Parquet, so that a spreadsheet does not turn text into numbers or formulas."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from sfumato.errors import SfumatoError
from sfumato.progress import track_progress

if TYPE_CHECKING:
    import pandas as pd

TABLE_SUFFIXES = (".csv", ".xlsx", ".parquet")
WRITE_BATCH_SIZE = 10_000

_THUMBNAIL_CELL_PIXELS = 136
_THUMBNAIL_MARGIN_PIXELS = 4
_MAX_EXCEL_ROWS = 1_048_576
_MAX_EXCEL_COLUMNS = 16_384
_MAX_EXCEL_CELL_CHARACTERS = 32_767
_ZIP64_ROW_THRESHOLD = 500_000
_WIDTH_SAMPLE_ROW_COUNT = 200
_MAX_COLUMN_WIDTH = 50
_COLUMN_PADDING = 3
# Text that Excel displays unchanged as a number, such as "1650". Other text, such as "007" or "1999.10", stays text.
_PLAIN_INTEGER = re.compile(r"0|-?[1-9]\d{0,10}")
# Text that a spreadsheet would evaluate, such as "=1+1" or "@name", but not a negative number such as "-1.5".
_FORMULA = re.compile(r"(?!-[\d.]*\Z)(?:[\t\r]|\s*[=+@-])")


def to_row_dicts(frame: pd.DataFrame) -> list[dict[str, Any]]:
    """Return the rows of `frame` as dicts of plain Python values, with None for missing values."""
    column_values = [column.to_numpy(object, na_value=None).tolist() for _, column in frame.items()]
    column_names = list(frame.columns)
    return [dict(zip(column_names, row, strict=True)) for row in zip(*column_values, strict=True)]


def iter_row_dicts(frame: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """Yield the rows that `to_row_dicts` returns, converting one batch at a time and reporting progress."""
    batch_starts = range(0, len(frame), WRITE_BATCH_SIZE)
    for start in track_progress(batch_starts, len(batch_starts), "Writing"):
        yield from to_row_dicts(frame.iloc[start : start + WRITE_BATCH_SIZE])


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """Write `frame` as Parquet or xlsx if `path` has that suffix, and otherwise as CSV."""
    if path.suffix.lower() == ".parquet":
        frame.to_parquet(path, index=False, row_group_size=10 * WRITE_BATCH_SIZE)
    elif path.suffix.lower() == ".xlsx":
        write_xlsx(frame, path)
    else:
        # Excel decodes a CSV file as UTF-8 only if it starts with a byte order mark.
        with path.open("w", encoding="utf-8-sig", newline="") as file:
            write_csv(list(frame.columns), iter_row_dicts(frame), file, "\r\n")


def write_csv(columns: Sequence[str], rows: Iterable[dict[str, Any]], file: TextIO, newline: str) -> None:
    """Write a header and `rows` to `file`, escaping cells against formula injection."""
    writer = csv.writer(file, lineterminator=newline)
    writer.writerow(map(_escape_formula, columns))
    writer.writerows([_escape_formula(row.get(column)) for column in columns] for row in rows)


def _escape_formula(cell: Any) -> Any:
    """Return `cell` with a leading apostrophe if a spreadsheet would evaluate it."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def write_xlsx(frame: pd.DataFrame, path: Path, thumbnails: Sequence[bytes] = ()) -> None:
    """Write `frame` as an Excel workbook.

    Args:
        frame: The table. A text column is written as numbers only if all its values are plain integers.
        path: The output file. Temporary files are created in its directory.
        thumbnails: One JPEG for each row, shown in an additional first column.

    Raises:
        SfumatoError: The table exceeds Excel's limits.
        OSError: The file cannot be created.
    """
    import xlsxwriter

    if thumbnails:
        frame = frame.reindex(columns=["Picture", *frame.columns])
    is_integer_column, max_text_length = _inspect_text_cells(frame)
    if (
        len(frame) >= _MAX_EXCEL_ROWS
        or len(frame.columns) > _MAX_EXCEL_COLUMNS
        or max_text_length > _MAX_EXCEL_CELL_CHARACTERS
    ):
        raise SfumatoError(f"{path.name}: this is more than Excel holds in a sheet or a cell.", "Use .csv or .parquet.")

    options = {"constant_memory": True, "tmpdir": path.parent, "use_zip64": len(frame) > _ZIP64_ROW_THRESHOLD}
    workbook = xlsxwriter.Workbook(path, options)
    sheet = workbook.add_worksheet("Works")
    _write_header(sheet, frame, workbook.add_format({"bold": True}))
    if thumbnails:
        sheet.set_column_pixels(0, 0, _THUMBNAIL_CELL_PIXELS)
    thumbnail_row_format = workbook.add_format({"valign": "vcenter", "text_wrap": True})
    for row_index, row in enumerate(iter_row_dicts(frame), 1):
        if thumbnails:
            sheet.set_row_pixels(row_index, _THUMBNAIL_CELL_PIXELS, thumbnail_row_format)
            _insert_thumbnail(sheet, row_index, thumbnails[row_index - 1])
        for column_index, cell in enumerate(row.values()):
            if isinstance(cell, str) and not is_integer_column[column_index]:
                sheet.write_string(row_index, column_index, cell)
            elif cell is not None and cell != "":
                sheet.write(row_index, column_index, int(cell) if isinstance(cell, str) else cell)
    try:
        workbook.close()
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from error  # XlsxWriter wraps the original OSError.


def _inspect_text_cells(frame: pd.DataFrame) -> tuple[list[bool], int]:
    """Return whether each column's text cells are all plain integers, and the length of the longest text cell."""
    is_integer_column = []
    max_text_length = 0
    for _, column in frame.items():
        texts = [cell for cell in column.dropna().unique().tolist() if isinstance(cell, str) and cell]
        is_integer_column.append(all(map(_PLAIN_INTEGER.fullmatch, texts)))
        max_text_length = max(max_text_length, max(map(len, texts), default=0))
    return is_integer_column, max_text_length


def _write_header(sheet: Any, frame: pd.DataFrame, header_format: Any) -> None:
    """Write a frozen header row with filters, and size each column to its name and first rows."""
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, len(frame), len(frame.columns) - 1)
    sample_rows = to_row_dicts(frame.iloc[:_WIDTH_SAMPLE_ROW_COUNT])
    for column_index, name in enumerate(frame.columns):
        cells = [name, *(row[name] for row in sample_rows)]
        text_width = max(len(str(cell or "")) for cell in cells)
        sheet.set_column(column_index, column_index, min(_MAX_COLUMN_WIDTH, _COLUMN_PADDING + text_width))
        sheet.write_string(0, column_index, name, header_format)


def _insert_thumbnail(sheet: Any, row_index: int, jpeg: bytes) -> None:
    """Insert `jpeg` entirely inside the row's first cell, so that it moves with the row on sorting or filtering."""
    from PIL import Image

    scale = (_THUMBNAIL_CELL_PIXELS - 2 * _THUMBNAIL_MARGIN_PIXELS) / max(Image.open(io.BytesIO(jpeg)).size)
    options = {
        "image_data": io.BytesIO(jpeg),
        "decorative": True,
        "x_scale": scale,
        "y_scale": scale,
        "x_offset": _THUMBNAIL_MARGIN_PIXELS,
        "y_offset": _THUMBNAIL_MARGIN_PIXELS,
        "object_position": 1,  # Move and size with the cell.
    }
    sheet.insert_image(row_index, 0, "picture.jpg", options)
