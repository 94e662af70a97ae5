"""Redaction for publication: keep only the requested columns, without file names or the collection's paths."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pandas as pd

from sfumato.arrays import Integers
from sfumato.collection.export.page_tables import DEFAULT_COLUMNS, PARSED_COLUMNS, PageTable
from sfumato.collection.model.catalogue_table import Columns
from sfumato.collection.model.image_table import ImageTable, map_distinct
from sfumato.collection.model.snapshot import Snapshot
from sfumato.errors import SfumatoError
from sfumato.evaluation.splits import Mask
from sfumato.pictures.discovery import is_url
from sfumato.store.database import connect
from sfumato.store.pictures import read_files
from sfumato.store.records import read_catalogues

# Matches a `file:` scheme, or the position before a drive letter, a UNC path, `/` or `~/` that begins a word.
_PATH_START = re.compile(r"file:/+(?=[A-Za-z]:)|file:(?://)?(?=/)|(?<![\w:/.\\])(?=[A-Za-z]:[\\/]|\\\\\w|/|~[\\/])")
# Matches wherever a path could end: at a separator, whitespace, closing punctuation or the end of the text.
_PATH_END = re.compile(r"[\\/]|$|(?=[\s,;|)\]\"']|\.(?:\s|$))")
MAX_PATH_LENGTH = 1024


def build_redacted_table(snapshot: Snapshot, rows: Integers, column_names: Sequence[str] | None) -> PageTable:
    """Return a table that holds nothing of any other row or column, and no known file path.

    Args:
        snapshot: The collection.
        rows: The rows to publish. The cells of all other rows are empty.
        column_names: The columns to publish, or None for `DEFAULT_COLUMNS`.

    Raises:
        SfumatoError: If a column does not exist or holds file names.
    """
    images = snapshot.images
    redactor = PathRedactor(snapshot.collection_directory)
    is_published = np.zeros(len(snapshot), bool)
    is_published[rows] = True
    columns = {
        name: redactor.redact_column(cells.where(is_published))
        for name, cells in select_public_columns(images, column_names).items()
    }
    fields = {name: columns[name] for name in images.field_names if name in columns}
    parsed_columns = {
        name: redactor.redact_column(images.frame[name].where(cells.notna()))
        for field, cells in fields.items()
        for name in PARSED_COLUMNS.get(field, ())
    }
    return PageTable(
        rows=rows,
        columns=columns,
        record_columns=list(columns),
        parsed_columns=parsed_columns,
        prediction_fields=fields,
    )


def select_public_columns(images: ImageTable, requested_columns: Sequence[str] | None) -> Columns:
    """Return the columns to publish as text, with a missing value in each cell that must stay private.

    A catalogue column that has a role is published as that field, and only in the rows of the catalogues in which it
    has the role. None requests the fields among `DEFAULT_COLUMNS`.

    Raises:
        SfumatoError: If a column does not exist or holds file names.
    """
    column_names: Iterable[str]
    if requested_columns is None:
        column_names = [name for name in DEFAULT_COLUMNS if name in images.field_names]
    else:
        column_names = map(images.resolve_column, requested_columns)

    no_rows = np.zeros(len(images.frame), bool)
    public_masks: dict[str, Mask] = {}
    for column in column_names:
        for name, mask in _resolve_public_masks(images, column).items():
            public_masks[name] = public_masks.get(name, no_rows) | mask

    # A column can be both the file column and, for example, the title. That field then holds file names.
    for role_masks in images.catalogue_table.column_role_masks.values():
        if "file" in role_masks:
            for role in role_masks.keys() & public_masks.keys():
                holds_file_name = role_masks["file"] & role_masks[role]
                public_masks[role] = public_masks[role] & ~holds_file_name
    return {name: images.frame[name].astype("str").where(mask) for name, mask in public_masks.items()}


def _resolve_public_masks(images: ImageTable, column: str) -> dict[str, Mask]:
    """Return the columns that a request for `column` publishes, each with the mask of its published rows."""
    info = images.column_info[column]
    role_masks: dict[str, Mask] = {}
    if info.base_column not in images.field_names:
        role_masks = images.catalogue_table.column_role_masks.get(info.base_column, {})
    if column == "path" or set(role_masks) == {"file"}:
        raise SfumatoError(f"{column!r} names files on this computer, and is never published.", "Leave it out.")

    field_masks = {role: mask for role, mask in role_masks.items() if role in images.field_names}
    if not field_masks:
        holds_file_name = role_masks.get("file", np.zeros(len(images.frame), bool))
        return {column: ~holds_file_name}
    if info.original_of:
        original_columns = images.original_columns
        return {original_columns[field]: mask for field, mask in field_masks.items() if field in original_columns}
    return field_masks


class PathRedactor:
    """Removes from text the paths of a collection's files, of their directories, and of anything below those."""

    def __init__(self, collection_directory: Path) -> None:
        with connect(collection_directory) as database:
            locations = [*read_files(database), *(catalogue.source for catalogue in read_catalogues(database))]
        self._file_paths = {_normalize_path(location) for location in locations if not is_url(location)}
        self._directory_paths = {path.rpartition("/")[0] for path in self._file_paths} - {""}
        self._directory_paths.add(_normalize_path(str(collection_directory)))

    def redact_column(self, cells: pd.Series) -> pd.Series:
        """Return `cells` with the known paths removed from any text. Missing cells stay missing."""
        if not isinstance(cells.dtype, pd.StringDtype):
            return cells
        has_separator = cells.str.contains(r"[/\\]", na=False)
        return cells.mask(has_separator, map_distinct(cells.where(has_separator), self.redact_paths))

    def redact_paths(self, text: str) -> str:
        """Return `text` with every known path removed, along with any `file:` scheme before it."""
        if "/" not in text and "\\" not in text:
            return text
        retained_parts = []
        position = 0
        for match in _PATH_START.finditer(text):
            if match.start() < position:
                continue
            path_length = self._measure_known_path(text[match.end() : match.end() + MAX_PATH_LENGTH])
            if path_length:
                retained_parts.append(text[position : match.start()])
                position = match.end() + path_length
        return "".join(retained_parts) + text[position:]

    def _measure_known_path(self, text: str) -> int:
        """Return the length of the longest known path that `text` starts with, or 0.

        An unknown name below a known directory is included, up to the next whitespace, semicolon or vertical bar.
        """
        candidate_ends = [match.start() for match in _PATH_END.finditer(text)]
        for end in reversed(candidate_ends):
            path = _normalize_path(text[:end])
            if path in self._file_paths:
                return end
            if path in self._directory_paths:
                remainder = text[end:]
                if remainder.startswith(("/", "\\")):
                    return end + len(re.split(r"[\s;|]", remainder)[0])
                return end
        return 0


def _normalize_path(path: str) -> str:
    """Return `path` in a form for comparison: `~` expanded, percent-decoded, NFC, with `/` separators, case-folded."""
    if path.startswith("~"):
        path = str(Path.home()) + path[1:]
    return unicodedata.normalize("NFC", unquote(path)).replace("\\", "/").casefold()
