"""The tables and records of a catalogue, and the normalization of their text."""

import json
import math
import re
import unicodedata
from dataclasses import dataclass, field
from datetime import datetime, time
from typing import Any

# The fields of a work. `place` is where it was made, and `kind` is its object type.
FIELD_ROLES = ("file", "artist", "date", "title", "style", "place", "kind")
# A lone surrogate, such as half of a truncated emoji. It cannot be encoded as UTF-8, and so cannot be stored.
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Table:
    """One sheet of a catalogue, with every cell as text.

    Attributes:
        source: The path or URL that the table was read from.
        sheet: The sheet name, or "" for a format without sheets.
        columns: The unique column names, in order.
        rows: The cells of each row by column name. Empty cells may be absent.
        line_numbers: The 1-based position of each row in the source, as a user would see it.
        picture_labels: What a picture shows, such as "verso", by its name in the file column.
    """

    source: str
    sheet: str
    columns: list[str]
    rows: list[dict[str, str]]
    line_numbers: list[int]
    picture_labels: dict[str, str] = field(default_factory=dict)

    def get_column(self, name: str) -> list[str]:
        """Return the cell of each row in column `name`, with "" for an empty cell."""
        return [row.get(name, "") for row in self.rows]


@dataclass(slots=True)
class Record:
    """One work: a catalogue row, merged with any other rows that describe the same work.

    Attributes:
        line_number: The line number of the work's main row.
        cells: The cells by column name.
        fields: The text of each non-empty field, by role.
        file_names: The names of the work's pictures, separated by newlines.
        picture_labels: What a picture shows, such as "verso", by file name.
    """

    line_number: int
    cells: dict[str, str]
    fields: dict[str, str]
    file_names: str
    picture_labels: dict[str, str] = field(default_factory=dict)


def format_cell(cell: Any) -> str:
    """Return `cell` as a person would type it, so that every file format yields the same text."""
    if isinstance(cell, str):
        text = cell.replace("\r\n", "\n").replace("\0", "").strip()
        return text if text.isascii() else unicodedata.normalize("NFC", _SURROGATE.sub("\ufffd", text))
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, datetime) and cell.time() == time():
        return cell.date().isoformat()
    if isinstance(cell, list):
        return "; ".join(format_cell(element) for element in cell)
    if isinstance(cell, dict):
        return format_cell(json.dumps(cell, ensure_ascii=False, default=str))
    return str(cell)


def fold_text(text: str) -> str:
    """Return `text` case-folded and without accents."""
    if text.isascii():
        return text.lower()
    decomposed = unicodedata.normalize("NFKD", text.casefold())
    return "".join(character for character in decomposed if not unicodedata.combining(character))


def normalize_name(name: str) -> str:
    """Return the folded letters and digits of `name`, as a key for comparison: "Date_Made" gives "datemade"."""
    return re.sub(r"[\W_]+", "", fold_text(name))


def find_column(name: str, columns: list[str]) -> str | None:
    """Return the column that equals `name`, or else the first that differs only in case, accents or punctuation."""
    if name in columns:
        return name
    return next((column for column in columns if normalize_name(column) == normalize_name(name)), None)
