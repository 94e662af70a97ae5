"""Convert grids of cells to tables, detecting the header row or its absence."""

import re
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from typing import Any

from sfumato.catalogue.headers import MAX_HEADER_LENGTH, MatchLevel, classify_header
from sfumato.catalogue.readers.limits import SizeLimits
from sfumato.catalogue.table import FIELD_ROLES, Table, format_cell, normalize_name
from sfumato.errors import SfumatoError
from sfumato.pictures.discovery import PICTURE_SUFFIXES

HEADER_SEARCH_ROW_COUNT = 50

_SUFFIXES = tuple(PICTURE_SUFFIXES)
_MAX_SUFFIX_LENGTH = len(".jpeg")
_MIN_EXPECTED_HEADERS = 3
_MAX_HEADER_CANDIDATES = 5
# A header row fills more than this fraction of the median row's cells.
_MIN_HEADER_FILL_RATIO = 0.6
# A cell is data, or is wrongly split, if it has a long number ("Date 1650") or a delimiter ("file;artist"). A "#" is
# allowed at its end ("Object #") and in Tropy's property URIs.
_NOT_A_HEADER = re.compile(r"\d{3}|[,;\t|]|(?<!/tropy)#.")

Grid = Iterable[Sequence[Any]]
# Pairs of a 1-based line number and the cells of that row.
NumberedRows = list[tuple[int, list[str]]]


def build_tables_from_grids(
    grids: Iterable[tuple[str, Grid]], limits: SizeLimits, expected_headers: Container[str]
) -> list[Table]:
    """Return a table for each non-empty grid. A sheet that continues the previous one inherits its header.

    Args:
        grids: Pairs of a sheet name, which is "" for a delimited file, and the sheet's cells.
        limits: The size limits of the file.
        expected_headers: Normalized column names that identify the header row.
    """
    tables = []
    header: list[str] = []
    body: NumberedRows = []
    for sheet_name, grid in grids:
        numbered_rows = _collect_nonempty_rows(grid, limits)
        if not numbered_rows:
            continue
        top_rows = [row for _, row in numbered_rows[:HEADER_SEARCH_ROW_COUNT]]
        header_index = _find_header_index(top_rows, expected_headers)
        first_row = top_rows[header_index]
        width = max(map(len, top_rows))
        if body and _is_continuation(first_row, header, previous_row=body[-1][1]):
            header = header + [""] * (width - len(header))
            body = numbered_rows
        elif any(map(has_picture_suffix, first_row)):  # The sheet has no header.
            header = [""] * width
            body = numbered_rows[header_index:]
        else:
            header = first_row
            body = [(line_number, row) for line_number, row in numbered_rows[header_index + 1 :] if row != header]
        tables.append(_build_table(sheet_name, header, body, limits))
    return tables


def has_picture_suffix(cell: str) -> bool:
    """Return whether `cell` ends like the name of a picture file."""
    return cell[-_MAX_SUFFIX_LENGTH:].lower().endswith(_SUFFIXES)


def count_header_roles(row: Sequence[str]) -> int:
    """Return the number of distinct field roles that the cells of `row` match, at least strongly, as headers."""
    matches = (classify_header(cell) for cell in row if not _NOT_A_HEADER.search(cell))
    roles = {match.role for match in matches if match and match.level <= MatchLevel.STRONG}
    return len(roles.intersection(FIELD_ROLES))


def _collect_nonempty_rows(grid: Grid, limits: SizeLimits) -> NumberedRows:
    """Return the non-empty rows of `grid` as text, checking each against `limits`."""
    numbered_rows = []
    for line_number, cells in enumerate(grid, 1):
        if cells.count("") == len(cells):
            continue
        limits.check_row(line_number, [cell for cell in cells if isinstance(cell, str)])
        row = [format_cell(cell) for cell in cells]
        if any(row):
            numbered_rows.append((line_number, row))
            limits.check_shape(len(numbered_rows), 1)
    return numbered_rows


def _find_header_index(rows: list[list[str]], expected_headers: Container[str]) -> int:
    """Return the index of the header, or of the first data row if there is no header.

    Titles and notes above a header fill fewer cells than it does, or match fewer roles.
    """
    for index, row in enumerate(rows):
        if sum(normalize_name(cell) in expected_headers for cell in set(row)) >= _MIN_EXPECTED_HEADERS:
            return index
    cell_counts = [sum(map(bool, row)) for row in rows]
    median_count = sorted(cell_counts)[len(cell_counts) // 2]
    wide_indices = [
        index
        for index, count in enumerate(cell_counts)
        if count >= min(2, median_count) and count > _MIN_HEADER_FILL_RATIO * median_count
    ]
    first_data_index = next((index for index in wide_indices if any(map(has_picture_suffix, rows[index]))), len(rows))
    candidates = [index for index in wide_indices[:_MAX_HEADER_CANDIDATES] if index < first_data_index]
    best_index = max(candidates or wide_indices[:1], key=lambda index: (count_header_roles(rows[index]), -index))
    has_file_header = any(match and match.role == "file" for match in map(classify_header, rows[best_index]))
    return best_index if count_header_roles(rows[best_index]) > 1 or has_file_header else wide_indices[0]


def _is_continuation(first_row: list[str], header: list[str], previous_row: list[str]) -> bool:
    """Return whether a sheet's `first_row` is data that resembles `previous_row`, the last row of the sheet before."""
    if any(first_row[len(header) :]) or count_header_roles(first_row) > 1:
        return False
    cell_pairs = list(zip(first_row, previous_row, strict=False))
    if any(map(has_picture_suffix, first_row + previous_row)):
        return any(has_picture_suffix(cell) and has_picture_suffix(previous) for cell, previous in cell_pairs)
    # Otherwise some column must have the same pattern of numbers in both rows, such as "A-12" and "A-345".
    masked_pairs = [(re.sub(r"\d+", "0", cell), re.sub(r"\d+", "0", previous)) for cell, previous in cell_pairs]
    return len(first_row) == len(header) and any(cell == previous and "0" in cell for cell, previous in masked_pairs)


def _build_table(sheet_name: str, header: list[str], body: NumberedRows, limits: SizeLimits) -> Table:
    """Return the table of one sheet, without the columns that have neither a header nor a value."""
    column_names = _build_column_names(header)
    rows = []
    for line_number, row in body:
        if not sheet_name and any(row[len(header) :]):
            raise SfumatoError(
                f"{limits.source}, row {line_number}: more cells than the header has columns.",
                "Put quotation marks around any cell that holds the separator.",
            )
        rows.append({name: cell for name, cell in zip(column_names, row, strict=False) if cell})
    nonempty_columns = set().union(*rows)
    columns = [name for name, cell in zip(column_names, header, strict=True) if cell or name in nonempty_columns]
    limits.check_shape(len(rows), len(columns))
    return Table(limits.source, sheet_name, columns, rows, [line_number for line_number, _ in body])


def _build_column_names(header: list[str]) -> list[str]:
    """Return a name for each cell of `header`, such as "column 3" for an empty one and "Title (2)" for a repeat."""
    names = []
    counts: Counter[str] = Counter()
    for position, cell in enumerate(header, 1):
        name = " ".join(cell.split())[:MAX_HEADER_LENGTH] or f"column {position}"
        key = normalize_name(name)
        counts[key] += 1
        names.append(name if counts[key] == 1 else f"{name} ({counts[key]})")
    return names
