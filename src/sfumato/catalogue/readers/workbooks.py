"""Read Excel and OpenDocument workbooks.

Calamine allocates each sheet as a dense grid and copies every repeated string, so a tiny file can make it allocate
gigabytes. The XML formats are therefore measured before Calamine opens them.
"""

import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any
from xml.parsers import expat

from sfumato.catalogue.readers.grids import Grid
from sfumato.catalogue.readers.limits import MAX_CELLS, SPLIT_FILE_HINT, SizeLimits
from sfumato.errors import SfumatoError

# The sheets of a workbook may span a base number of cells, plus a number for each filled cell.
BASE_AREA_LIMIT = 5_000_000
MAX_AREA_PER_FILLED_CELL = 50

_BLOCK_BYTES = 1 << 22
# A row's start tag, `<row r="2">`, or that of a non-empty cell with any integer value, `<c r="B2" t="s"><v>7<`.
# The groups are the row's attributes, the cell's attributes and the integer. A tag may have a namespace prefix.
_ROW_OR_CELL_TAG = re.compile(
    rb"<(?:\w+:)?(?:row\b([^<>]*+)>|c\b([^<>]*+)(?<!/)>(?:\s*+<(?:\w+:)?v>\s*+(\d{1,9})\s*+<)?)"
)
# The reference of a cell, `r="B2"`, or of a row, `r="2"`. The groups are the column letters and the row number.
_REFERENCE_ATTRIBUTE = re.compile(rb"""\br\s*=\s*["']([A-Za-z]{0,7})(\d{1,10})""")
# `t="s"`, which marks a cell's value as an index into the shared strings.
_SHARED_STRING_ATTRIBUTE = re.compile(rb"""\bt\s*=\s*["']s["']""")

# The 0-based (row, column) of the first and of the last cell.
_CellRange = tuple[tuple[int, int], tuple[int, int]]


def read_sheets(path: Path, limits: SizeLimits) -> Iterator[tuple[str, Grid]]:
    """Yield the name and cells of each sheet. Raise `SfumatoError` if the file is unreadable or exceeds `limits`."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if zipfile.is_zipfile(path):
            _check_archive_size(path, limits)
        with CalamineWorkbook.from_path(path) as workbook:
            supports_merged_cells = path.suffix.lower() != ".ods"
            area_counter = _AreaCounter(limits)
            for name in workbook.sheet_names:
                sheet = workbook.get_sheet_by_name(name, load_merged_cells=supports_merged_cells)
                if sheet.end:
                    last_row, last_column = sheet.end
                    # In the binary formats a filled cell takes several bytes, so the file size bounds their number.
                    area_counter.add_sheet(last_row + 1, last_column + 1, filled_count=path.stat().st_size)
                grid = sheet.to_python(skip_empty_area=False)
                if supports_merged_cells:
                    _fill_merged_cells(grid, sheet.merged_cell_ranges, limits)
                yield name, grid
    except (CalamineError, zipfile.BadZipFile, zlib.error, expat.ExpatError, RuntimeError, ValueError) as error:
        raise SfumatoError(f"{path} cannot be read ({error}).", "Save it again, with no password.") from error


def _fill_merged_cells(grid: list[list[Any]], merged_ranges: list[_CellRange], limits: SizeLimits) -> None:
    """Copy each cell that is merged down one column, such as an artist beside several works, into all its rows."""
    vertical_ranges = [
        (top, min(bottom, len(grid)), left) for (top, left), (bottom, right) in merged_ranges if left == right
    ]
    limits.check_character_count(sum(bottom - top for top, bottom, _ in vertical_ranges))
    for top, bottom, column in vertical_ranges:
        for row in grid[top + 1 : bottom + 1]:
            # Slices tolerate a range that lies outside the grid.
            row[column : column + 1] = grid[top][column : column + 1]


class _AreaCounter:
    """A running total of the cells that the sheets of a workbook span."""

    def __init__(self, limits: SizeLimits) -> None:
        self._limits = limits
        self._area = 0
        self._filled_count = 0

    def add_sheet(self, row_count: int, column_count: int, filled_count: int) -> None:
        """Add a sheet with `filled_count` non-empty cells. Raise `SfumatoError` if the total is too large or sparse."""
        self._area += row_count * column_count
        self._filled_count += filled_count
        source = self._limits.source
        if self._area > BASE_AREA_LIMIT + MAX_AREA_PER_FILLED_CELL * self._filled_count:
            raise SfumatoError(
                f"{source}: a sheet reaches to row {row_count:,} and column {column_count:,}, but is nearly empty.",
                "Delete the stray cells beyond the list; Ctrl+End finds them.",
            )
        self._limits.check_shape(row_count, 1)
        if self._area > MAX_CELLS:
            raise SfumatoError(f"{source} has over {MAX_CELLS:,} cells.", SPLIT_FILE_HINT)


def _check_archive_size(path: Path, limits: SizeLimits) -> None:
    """Check the area and the expanded text of a zipped workbook against `limits`, without loading its cells."""
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if "/media/" not in member.filename]
        limits.check_character_count(sum(member.file_size for member in members))
        string_tables = [member for member in members if member.filename.lower().endswith("sharedstrings.xml")]
        string_lengths = _read_shared_string_lengths(archive.open(string_tables[0])) if string_tables else []
        area_counter = _AreaCounter(limits)
        character_count = 0
        for member in members:
            if member.filename == "content.xml":
                _OpenDocumentScanner(area_counter, limits).scan_content(archive.open(member))
            elif member.filename.lower().endswith(".xml") and member not in string_tables:
                character_count += _scan_xlsx_sheet(archive.open(member), string_lengths, area_counter)
                limits.check_character_count(character_count)


def _read_shared_string_lengths(file: IO[bytes]) -> list[int]:
    """Return the length of each string in an xlsx file's `sharedStrings.xml`."""
    lengths: list[int] = []

    def handle_start_tag(tag: str, _attributes: object) -> None:
        if tag.rpartition(":")[2] == "si":
            lengths.append(0)

    def handle_text(text: str) -> None:
        if lengths:
            lengths[-1] += len(text)

    parser = expat.ParserCreate()
    parser.StartElementHandler = handle_start_tag
    parser.CharacterDataHandler = handle_text
    parser.ParseFile(file)
    return lengths


def _scan_xlsx_sheet(file: IO[bytes], string_lengths: list[int], area_counter: _AreaCounter) -> int:
    """Add a sheet to `area_counter`, and return the total length of the shared strings that its cells refer to.

    This uses a regex, which is several times faster than an XML parser.
    """
    row_number = 0
    column_number = 0
    row_count = 0
    column_count = 0
    filled_count = 0
    character_count = 0
    for block in _iter_row_blocks(file):
        for match in _ROW_OR_CELL_TAG.finditer(block):
            row_attributes, cell_attributes, value = match.groups()
            # A row or cell without a reference follows the previous one.
            if row_attributes is not None:
                reference = _REFERENCE_ATTRIBUTE.search(row_attributes)
                row_number = int(reference[2]) if reference else row_number + 1
                column_number = 0
                continue
            reference = _REFERENCE_ATTRIBUTE.search(cell_attributes)
            column_number = _parse_column_letters(reference[1]) if reference else column_number + 1
            row_count = max(row_count, int(reference[2]) if reference else row_number)
            column_count = max(column_count, column_number)
            filled_count += 1
            if value and int(value) < len(string_lengths) and _SHARED_STRING_ATTRIBUTE.search(cell_attributes):
                character_count += string_lengths[int(value)]
    area_counter.add_sheet(row_count, column_count, filled_count)
    return character_count


def _iter_row_blocks(file: IO[bytes]) -> Iterator[bytes]:
    """Yield a sheet's XML in blocks of about `_BLOCK_BYTES` that end after a row where possible."""
    remainder = b""
    while block := remainder + file.read(_BLOCK_BYTES):
        block_end = len(block)
        if len(block) >= _BLOCK_BYTES and b"row>" in block:
            block_end = block.rfind(b"row>") + len(b"row>")
        remainder = block[block_end:]
        yield block[:block_end]


def _parse_column_letters(letters: bytes) -> int:
    """Return the 1-based number of a column such as b"AB", in either letter case."""
    number = 0
    for letter in letters:
        number = 26 * number + letter % 32
    return number


class _OpenDocumentScanner:
    """Measures the `content.xml` of an ods file, in which rows, cells and spaces each have a repeat count."""

    def __init__(self, area_counter: _AreaCounter, limits: SizeLimits) -> None:
        self._area_counter = area_counter
        self._limits = limits
        self._character_count = 0
        # The current cell: the last row and column that it covers, and how often it repeats.
        self._row_number = 0
        self._column_number = 0
        self._row_repeats = 1
        self._column_repeats = 1
        # The extent of the filled cells in the current sheet.
        self._row_count = 0
        self._column_count = 0
        self._filled_count = 0

    def scan_content(self, file: IO[bytes]) -> None:
        """Add every sheet to the area counter, and check the length of the expanded text."""
        parser = expat.ParserCreate()
        parser.StartElementHandler = self._handle_start_tag
        parser.CharacterDataHandler = lambda text: self._add_characters(len(text))
        parser.ParseFile(file)
        self._finish_sheet()

    def _handle_start_tag(self, tag: str, attributes: dict[str, str]) -> None:
        """Update the position and the counts for a sheet, a row, a cell or a run of spaces."""
        if tag == "table:table":
            self._finish_sheet()
        elif tag == "table:table-row":
            self._row_repeats = int(attributes.get("table:number-rows-repeated", 1))
            self._row_number += self._row_repeats
            self._column_number = 0
        elif tag in ("table:table-cell", "table:covered-table-cell"):
            self._column_repeats = int(attributes.get("table:number-columns-repeated", 1))
            self._column_number += self._column_repeats
            has_value = any(name.startswith("office:") for name in attributes)
            if has_value:
                self._row_count = self._row_number
                self._column_count = max(self._column_count, self._column_number)
                self._filled_count += 1
                self._add_characters(len(attributes.get("office:string-value", "")))
        elif tag == "text:s":
            self._add_characters(int(attributes.get("text:c", 1)))

    def _add_characters(self, character_count: int) -> None:
        """Count text of the current cell once for each repeat of that cell, and check the total."""
        self._character_count += character_count * self._row_repeats * self._column_repeats
        self._limits.check_character_count(self._character_count)

    def _finish_sheet(self) -> None:
        """Add the current sheet to the area counter, and reset the counts for the next."""
        self._area_counter.add_sheet(self._row_count, self._column_count, self._filled_count)
        self._row_number = 0
        self._row_count = 0
        self._column_count = 0
        self._filled_count = 0
