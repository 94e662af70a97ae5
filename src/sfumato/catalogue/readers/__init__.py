"""Read a catalogue file of any supported format into tables of text, tolerating irregular layouts and encodings."""

from collections.abc import Container
from pathlib import Path

import charset_normalizer

from sfumato.catalogue.readers.delimited import parse_delimited
from sfumato.catalogue.readers.grids import build_tables_from_grids
from sfumato.catalogue.readers.limits import SizeLimits
from sfumato.catalogue.readers.objects import build_table_from_objects, parse_json_records, read_parquet
from sfumato.catalogue.readers.workbooks import read_sheets
from sfumato.catalogue.table import Table
from sfumato.errors import SfumatoError
from sfumato.hints import Hint, Note
from sfumato.progress import log_status

__all__ = ["build_table_from_objects", "read_catalogue", "read_text"]

CANDIDATE_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "cp1252", "cp1251", "cp932"]

_UNKNOWN_ENCODING_HINT = Hint(
    cli="Save it as UTF-8, or give --encoding.",
    python="Save it as UTF-8, or pass its `encoding`.",
    app="Save it as UTF-8.",
)
_GUESSED_ENCODING_HINT = Hint(
    cli="If accents look wrong, give --encoding.",
    python="If accents look wrong, pass its `encoding`.",
    app="If accents look wrong, save it as UTF-8.",
)


def read_catalogue(path: Path, encoding: str | None = None, expected_headers: Container[str] = ()) -> list[Table]:
    """Return a table for each sheet of `path` that has rows.

    Args:
        path: The file. Its suffix selects the format.
        encoding: The encoding of a text file, or None to detect it.
        expected_headers: Normalized column names that identify the header row, for a file that is not a catalogue.

    Raises:
        SfumatoError: The file cannot be read, exceeds a size limit, or has no rows.
    """
    try:
        tables = _read_tables(path, encoding, expected_headers)
    except OSError as error:
        raise SfumatoError(f"{path} cannot be opened ({error.strerror or error}).", "Check the path.") from error
    tables = [table for table in tables if table.rows]
    if not tables:
        raise SfumatoError(f"{path} has no rows below a header.", "Give a row for each work.")
    return tables


def _read_tables(path: Path, encoding: str | None, expected_headers: Container[str]) -> list[Table]:
    """Dispatch to the reader for the suffix of `path`."""
    suffix = path.suffix.lower()
    limits = SizeLimits(str(path), path.stat().st_size)
    if suffix in (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"):
        return build_tables_from_grids(read_sheets(path, limits), limits, expected_headers)
    if suffix == ".parquet":
        return [build_table_from_objects(str(path), read_parquet(path, limits), limits)]
    if suffix in (".json", ".jsonld", ".jsonl", ".ndjson"):
        records = parse_json_records(path, read_text(path, encoding))
        return [build_table_from_objects(str(path), records, limits)]
    if suffix in (".csv", ".tsv", ".tab", ".txt"):
        grid = parse_delimited(read_text(path, encoding), limits)
        return build_tables_from_grids([("", grid)], limits, expected_headers)
    raise SfumatoError(f"{path} is not a catalogue.", "Save it as CSV, xlsx, ods, JSON or Parquet.")


def read_text(path: Path, encoding: str | None) -> str:
    """Return the text of `path` without a byte order mark. If `encoding` is None, try `CANDIDATE_ENCODINGS`."""
    encodings = [encoding] if encoding else CANDIDATE_ENCODINGS
    # A threshold of 1.0 accepts any text that decodes, however implausible its characters.
    matches = charset_normalizer.from_path(path, cp_isolation=encodings, threshold=1.0 if encoding else 0.5)
    # Text in another encoding is almost never valid UTF-8, so UTF-8 is chosen whatever its score.
    best_match = next((match for match in matches if match.encoding == "utf_8"), matches.best())
    if best_match is None:
        raise SfumatoError(f"{path} is not text in a known encoding.", _UNKNOWN_ENCODING_HINT)
    text = str(best_match)
    if not encoding and best_match.encoding.startswith("cp") and not text.isascii():
        log_status(Note(f"{path} is not Unicode, so it is read as {best_match.encoding}.", _GUESSED_ENCODING_HINT))
    return text.removeprefix("\ufeff")
