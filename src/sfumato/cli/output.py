"""Print results to stdout as a table, JSON or CSV, and messages to stderr.

Rich and pandas are imported inside the functions, so that `sfumato --help` does not load them.
"""

import json
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from sfumato.catalogue.writers import to_row_dicts, write_csv
from sfumato.cli.app import OutputFormat

if TYPE_CHECKING:
    import pandas as pd


MAX_CELL_WIDTH = 40
_UNTRUNCATED_COLUMNS = (
    "explanation",
    "photograph",
    "path",
    "where",
    "cause",
    "source",
    "error",
    "columns",
    "value",
    "model",
    "method",
    "supporting_works",
)


def print_frame(frame: pd.DataFrame, output_format: OutputFormat, table_columns: Sequence[str] = ()) -> None:
    """Print `frame`. A table is limited to `table_columns`, if there are any. JSON and CSV have every column."""
    if table_columns and output_format is OutputFormat.table:
        frame = frame[[name for name in dict.fromkeys(table_columns) if name in frame.columns]]
    print_rows(to_row_dicts(frame), output_format, list(frame.columns))


def print_rows(rows: list[dict[str, Any]], output_format: OutputFormat, columns: Sequence[str] = ()) -> None:
    """Print `rows`. By default, `columns` are the keys of all rows, in order of first appearance."""
    columns = columns or list(dict.fromkeys(name for row in rows for name in row))
    if output_format is OutputFormat.json:
        print_json(rows)
    elif output_format is OutputFormat.csv:
        write_csv(columns, rows, sys.stdout, "\n")
    else:
        _print_table(rows, columns)


def print_json(value: Any) -> None:
    """Print `value` as indented JSON, without escaping non-ASCII characters."""
    print(json.dumps(value, ensure_ascii=False, indent=1))


def print_lines(*lines: str) -> None:
    """Print `lines` to stdout, with their control characters replaced."""
    from sfumato.progress import replace_control_characters

    print("\n".join(map(replace_control_characters, lines)))


def print_message(message: str) -> None:
    """Print `message` to stderr, which keeps it out of piped results."""
    from sfumato.progress import log_status

    log_status(message)


def get_caption_columns() -> tuple[str, ...]:
    """Return the columns that identify a work in a table."""
    from sfumato.collection.model.image_table import CAPTION_COLUMNS

    return CAPTION_COLUMNS


def _print_table(rows: list[dict[str, Any]], columns: Sequence[str]) -> None:
    """Print `rows` in aligned columns, and omit the columns that are empty."""
    # Rich's own tables take seconds over thousands of rows, and wrap the paths that users copy.
    from rich.cells import cell_len

    from sfumato.progress import replace_control_characters

    def format_cell(column: str, value: Any) -> str:
        if value is None or value is False:
            return ""
        if value is True:
            return "yes"
        text = replace_control_characters(str(value))
        if column in _UNTRUNCATED_COLUMNS or len(text) <= MAX_CELL_WIDTH:
            return text
        return f"{text[: MAX_CELL_WIDTH - 1]}…"

    if not rows:
        print_message("Nothing to list.")
        return
    text_columns = []
    for column in columns:
        cells = [format_cell(column, row.get(column)) for row in rows]
        if any(cells):
            text_columns.append([replace_control_characters(column), *cells])
    widths = [max(map(cell_len, cells)) for cells in text_columns]
    for line_cells in zip(*text_columns, strict=True):
        padded_cells = [cell + " " * (width - cell_len(cell)) for cell, width in zip(line_cells, widths, strict=True)]
        print("  ".join(padded_cells).rstrip())
