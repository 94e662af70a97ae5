"""Read and write files of expert answers: the portrait paper's JSON, or any table with the same content."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from sfumato.catalogue.readers import read_catalogue
from sfumato.catalogue.table import Table, normalize_name
from sfumato.catalogue.writers import write_table
from sfumato.errors import SfumatoError

ANSWER_FILE_SUFFIXES = (".json", ".csv", ".xlsx")
TIE_CHOICE = 0

# The normalized headers that are accepted for each role, in order of preference.
_HEADERS_BY_ROLE = {
    "anchor": ("anchor", "reference"),
    "first": ("1", "first", "candidate1", "left", "a"),
    "second": ("2", "second", "candidate2", "right", "b"),
    "choice": ("positive", "choice", "answer", "chosen", "closer"),
    "negative": ("negative",),
    "note": ("notes", "note", "comment", "comments"),
    "annotator": ("annotator", "rater", "by"),
}
_CHOICE_BY_KEYWORD = (
    dict.fromkeys(("1", "first", "left", "a"), 1)
    | dict.fromkeys(("2", "second", "right", "b"), 2)
    | dict.fromkeys(("0", "tooclose", "tooclosetocall", "tie"), TIE_CHOICE)
)
# The apostrophe that a CSV export puts before text that a spreadsheet would evaluate, as in "'=a.jpg".
_FORMULA_ESCAPE = re.compile(r"^'(?=\s*[=+@-])")
# The decimals of an integer that was saved as a float, as in "1.0" and "2,00".
_ZERO_DECIMALS = re.compile(r"[.,]0+$")


@dataclass(frozen=True)
class AnswerRow:
    """One answer in a file.

    Attributes:
        file_names: The file names of the anchor and of the two candidates.
        choice: 1 or 2 for the candidate that is closer to the anchor, `TIE_CHOICE`, or None if the row names neither.
        annotator: Who answered, or "".
        note: The annotator's comment, or "".
        row_label: The row's position for use in messages, such as "Sheet1 row 4".
    """

    file_names: tuple[str, str, str]
    choice: int | None
    annotator: str
    note: str
    row_label: str = ""


def read_answer_file(path: Path, encoding: str | None = None) -> list[AnswerRow]:
    """Return the answers in every sheet of `path` that has triplet columns. Raise `SfumatoError` if none has."""
    expected_headers = {header for headers in _HEADERS_BY_ROLE.values() for header in headers}
    tables = read_catalogue(path, encoding, expected_headers)
    answers = []
    for table in tables:
        columns_by_role = _find_triplet_columns(table)
        if not columns_by_role:
            continue
        for row, line_number in zip(table.rows, table.line_numbers, strict=True):
            cells = {role: _FORMULA_ESCAPE.sub("", row.get(column, "")) for role, column in columns_by_role.items()}
            answers.append(_parse_answer(cells, f"{table.sheet} row {line_number}".strip()))
    if not answers:
        raise SfumatoError(
            f"{path} holds no triplets. Its columns are: {', '.join(tables[0].columns)}.",
            "Give the columns anchor, 1, 2 and Positive, or anchor, positive and negative.",
        )
    return answers


def _find_triplet_columns(table: Table) -> dict[str, str]:
    """Return the column of each role, or an empty dict if a required column is missing."""
    # Both iterations are reversed, so that the leftmost column and the preferred header are assigned last.
    columns_by_header = {normalize_name(column): column for column in reversed(table.columns)}
    columns_by_role = {
        role: columns_by_header[header]
        for role, headers in _HEADERS_BY_ROLE.items()
        for header in reversed(headers)
        if header in columns_by_header
    }
    roles = columns_by_role.keys()
    is_complete = {"anchor", "choice"} <= roles and ({"first", "second"} <= roles or "negative" in roles)
    return columns_by_role if is_complete else {}


def _parse_answer(cells: dict[str, str], row_label: str) -> AnswerRow:
    """Return the answer in `cells`, which are keyed by role."""
    if "first" in cells and "second" in cells:
        file_names = (cells["anchor"], cells["first"], cells["second"])
        choice = _parse_choice(cells["choice"], file_names[1:])
    else:
        file_names = (cells["anchor"], cells["choice"], cells["negative"])
        choice = 1
    return AnswerRow(file_names, choice, cells.get("annotator", ""), cells.get("note", ""), row_label)


def _parse_choice(cell: str, candidates: tuple[str, str]) -> int | None:
    """Return the choice that `cell` gives as a keyword, or else as the file name of one of `candidates`."""
    keyword = normalize_name(_ZERO_DECIMALS.sub("", cell))
    # Normalization drops a minus sign, and "-1" is not the first candidate.
    if keyword in _CHOICE_BY_KEYWORD and not cell.startswith("-"):
        return _CHOICE_BY_KEYWORD[keyword]
    if cell and cell in candidates:
        return candidates.index(cell) + 1
    return None


def write_answer_file(answers: list[AnswerRow], path: Path) -> None:
    """Write `answers` with the portrait paper's column names, in the format that the suffix of `path` selects."""
    columns = ["anchor", "1", "2", "Positive", "Notes", "Annotator"]
    rows = [(*answer.file_names, answer.choice, answer.note, answer.annotator) for answer in answers]
    if path.suffix.lower() == ".json":
        objects = [dict(zip(columns, row, strict=True)) for row in rows]
        path.write_text(json.dumps(objects, ensure_ascii=False, indent=1) + "\n", encoding="utf-8")
    else:
        write_table(pd.DataFrame(rows, columns=columns), path)
