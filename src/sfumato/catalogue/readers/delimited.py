"""Parse CSV and similar formats: detect the delimiter, and reject a stray quotation mark that would merge rows."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from sfumato.catalogue.readers.grids import HEADER_SEARCH_ROW_COUNT, count_header_roles, has_picture_suffix
from sfumato.catalogue.readers.limits import MAX_CELL_CHARACTERS, MAX_FILE_BYTES, MAX_ROW_CHARACTERS, SizeLimits
from sfumato.errors import SfumatoError

if TYPE_CHECKING:
    from _csv import Reader

DELIMITERS = ",;\t|#"
SAMPLE_ROW_COUNT = 200

# Excel's declaration of the delimiter on the first line, such as "sep=;".
_DELIMITER_DECLARATION = re.compile(r"\Asep=.")
# A closing quotation mark that is padded with spaces up to the end of its cell.
_PADDED_QUOTE = re.compile(r'" +(?=[\t\r\n]|$)')


def parse_delimited(text: str, limits: SizeLimits) -> Iterator[list[str]]:
    """Yield the rows of `text`. Raise `SfumatoError` for an overlong line or an unclosed quotation mark."""
    csv.field_size_limit(MAX_FILE_BYTES)
    # The declaration leaves an empty line, which preserves the line numbers.
    lines = io.StringIO(_DELIMITER_DECLARATION.sub("", text), newline="").readlines()
    for line_number, line in enumerate(lines, 1):
        if len(line) > 2 * MAX_ROW_CHARACTERS:
            raise limits.build_cell_length_error(line_number)
    delimiter = max(DELIMITERS, key=lambda candidate: _score_delimiter(lines, candidate))
    if delimiter == "\t" and _has_literal_quotes(lines):
        yield from _create_reader(lines, delimiter, quoting=csv.QUOTE_NONE)
        return
    reader = _create_reader(lines, delimiter)
    row_start = 0
    for row in reader:
        row_lines = lines[row_start : reader.line_num]
        if len(row_lines) > 1 and (
            not _is_well_quoted(row_lines, delimiter) or _are_separate_rows(row_lines, delimiter)
        ):
            raise SfumatoError(f"{limits.source}, line {row_start + 1}: a quotation mark is open.", "Close it.")
        yield row
        row_start = reader.line_num


def _create_reader(lines: list[str], delimiter: str, **options: Any) -> Reader:
    """Return a CSV reader that ignores spaces after a delimiter."""
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, **options)


def _score_delimiter(lines: list[str], delimiter: str) -> tuple[bool, int]:
    """Return a sort key: whether `delimiter` yields a known header, then how many rows it gives the same width."""
    sample_rows = list(itertools.islice(_create_reader(lines[:MAX_CELL_CHARACTERS], delimiter), SAMPLE_ROW_COUNT))
    has_header = any(len(row) > 1 and count_header_roles(row) for row in sample_rows[:HEADER_SEARCH_ROW_COUNT])
    if delimiter == "#" and not has_header:  # It is then a number sign.
        return False, -1
    row_counts_by_width = Counter(len(row) for row in sample_rows if len(row) > 1)
    # The width only breaks ties between equal row counts.
    scores = (row_count * 100 + min(width, 99) for width, row_count in row_counts_by_width.items())
    return has_header, max(scores, default=0)


def _is_well_quoted(lines: list[str], delimiter: str) -> bool:
    """Return whether `lines` parse as CSV in strict mode."""
    try:
        for _ in _create_reader(lines, delimiter, strict=True):
            pass
    except csv.Error:
        return False
    return True


def _are_separate_rows(lines: list[str], delimiter: str) -> bool:
    """Return whether two stray quotation marks have merged `lines` into one row.

    That is assumed if the first and the last line have the same width, and name a picture in the same column.
    """
    first_cells = lines[0].split(delimiter)
    last_cells = lines[-1].split(delimiter)
    return len(first_cells) == len(last_cells) > 1 and any(
        has_picture_suffix(first_cell.strip()) and has_picture_suffix(last_cell.strip())
        for first_cell, last_cell in zip(first_cells, last_cells, strict=True)
    )


def _has_literal_quotes(lines: list[str]) -> bool:
    """Return whether the quotation marks in tab-separated `lines` are ordinary text.

    Databases export without quoting. Spreadsheets quote, and do so correctly.
    """
    lines_with_quotes = [line for line in lines if '"' in line]
    if not lines_with_quotes or (lines[0].startswith('"') and _is_well_quoted(lines, "\t")):
        return False
    # Without quoting, every line is a complete row.
    usual_tab_count, _ = Counter(line.count("\t") for line in lines if line.strip()).most_common(1)[0]
    if any(line.count("\t") != usual_tab_count for line in lines_with_quotes):
        return False
    if not _is_well_quoted([_PADDED_QUOTE.sub('"', line) for line in lines], "\t"):
        return True
    # If quoting is wrongly applied, some cell spans two rows, and includes a number or a file name from them.
    spanning_cells = (cell for row in _create_reader(lines, "\t") for cell in row if "\t" in cell and "\n" in cell)
    return any(re.search(r"\d|\.\w", cell) for cell in spanning_cells)
