"""Write results to paths that a user chooses, without overwriting source files or the user's own data."""

import glob
import shutil
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from sfumato.catalogue.writers import write_table
from sfumato.errors import SfumatoError
from sfumato.hints import RENAME_OR_OVERWRITE
from sfumato.pictures.discovery import PathLike, escape_path, is_url
from sfumato.pictures.transforms import compute_content_hash
from sfumato.store.atomic_writes import TEMPORARY_PREFIX, atomic_write
from sfumato.store.database import Database, connect, fetch_scalar, is_collection, is_writable
from sfumato.store.pictures import find_files_by_name_or_size
from sfumato.store.records import read_catalogues


class OutputFile:
    """A validated destination for a result. Create it before a long computation, so that a bad path fails early.

    A picture or catalogue of the collection is never replaced. Another non-empty file is replaced only if `overwrite`
    is true, or if the collection wrote it for the same `purpose` and it has not changed since.

    Args:
        collection_directory: The collection that records the written file. It need not exist.
        path: The file to write.
        purpose: A noun phrase for the kind of output. It is stored in the database, and appears in error messages.
        suffixes: The allowed suffixes of `path`, in lowercase.
        overwrite: Whether to replace an existing file that is not a source of the collection.

    Raises:
        SfumatoError: `path` has another suffix, is a directory, or must not be replaced.
    """

    def __init__(
        self, collection_directory: Path, path: PathLike, purpose: str, suffixes: tuple[str, ...], overwrite: bool
    ) -> None:
        self.path = require_suffix(path, suffixes)
        self._collection_directory = collection_directory
        self._purpose = purpose
        self._overwrite = overwrite
        self._check_replaceable()

    @classmethod
    def from_optional_path(
        cls, collection_directory: Path, path: PathLike | None, purpose: str, suffixes: tuple[str, ...], overwrite: bool
    ) -> OutputFile | None:
        """Return an `OutputFile` for `path`, or None if `path` is None."""
        return None if path is None else cls(collection_directory, path, purpose, suffixes, overwrite)

    def write(self, write_content: Callable[[Path], object]) -> None:
        """Call `write_content` with a temporary path, record that file in the collection, and move it to `self.path`.

        Raises:
            SfumatoError: The file cannot be written, or `self.path` has come to hold a file that must not be replaced.
        """
        # A killed process leaves its temporary directory behind.
        for stale_path in self.path.parent.glob(f"{TEMPORARY_PREFIX}*/{glob.escape(self.path.name)}"):
            shutil.rmtree(stale_path.parent, ignore_errors=True)
        with atomic_write(self.path) as temporary_path:
            write_content(temporary_path)
            self._check_replaceable()
            if is_collection(self._collection_directory) and is_writable(self._collection_directory):
                with connect(self._collection_directory) as database:
                    row = (compute_content_hash(temporary_path), escape_path(self.path.resolve()), self._purpose)
                    database.execute("REPLACE INTO written VALUES (?, ?, ?)", row)

    def write_table(self, frame: pd.DataFrame) -> None:
        """Write `frame` in the table format that the suffix of `self.path` selects."""
        self.write(lambda temporary_path: write_table(frame, temporary_path))

    def _check_replaceable(self) -> None:
        """Raise `SfumatoError` if `self.path` is a directory or a file that must not be replaced."""
        path = self.path
        if path.is_dir():
            raise SfumatoError(f"{path} is a folder.", "Give a file name.")
        if not path.exists():
            return
        recorded_purpose = None
        if is_collection(self._collection_directory):
            with connect(self._collection_directory) as database:
                if _is_source_file(database, path):
                    raise SfumatoError(f"{path} is one of this collection's sources.", "Export to another name.")
                recorded_purpose = self._read_recorded_purpose(database)
        if self._overwrite or recorded_purpose == self._purpose or path.stat().st_size == 0:
            return
        if recorded_purpose:
            raise SfumatoError(f"{path} holds {recorded_purpose}.", RENAME_OR_OVERWRITE)
        raise SfumatoError(f"{path} exists and may hold someone's work.", RENAME_OR_OVERWRITE)

    def _read_recorded_purpose(self, database: Database) -> str | None:
        """Return the purpose for which the collection wrote the existing file, or None if it has no record of it."""
        if recorded_purpose := read_output_purpose(database, self.path):
            return recorded_purpose
        # The reports inside a collection move with it, so they are recognised by their content alone.
        reports_directory = self._collection_directory.resolve() / "reports"
        is_report = self.path.resolve().is_relative_to(reports_directory)
        if is_report and is_recorded_output(database, compute_content_hash(self.path)):
            return self._purpose
        return None


def _is_source_file(database: Database, path: Path) -> bool:
    """Return whether the existing file `path` is a picture or catalogue of the collection, under any of its paths."""
    picture_files = find_files_by_name_or_size(database, path.name, path.stat().st_size)
    sources = [file.path for file in picture_files] + [catalogue.source for catalogue in read_catalogues(database)]
    return any(not is_url(source) and Path(source).exists() and path.samefile(source) for source in sources)


def read_output_purpose(database: Database, path: Path) -> str | None:
    """Return the purpose for which the collection wrote `path`, or None if it did not or the file has changed since."""
    query = "SELECT purpose FROM written WHERE hash = ? AND path = ?"
    return fetch_scalar(database, query, compute_content_hash(path), escape_path(path.resolve()))


def is_recorded_output(database: Database, content_hash: str) -> bool:
    """Return whether the collection has written a file with `content_hash`, at any path."""
    return bool(fetch_scalar(database, "SELECT 1 FROM written WHERE hash = ?", content_hash))


def require_suffix(path: PathLike, suffixes: tuple[str, ...]) -> Path:
    """Return `path` with `~` expanded, or raise `SfumatoError` if its lowercase suffix is not in `suffixes`."""
    expanded_path = Path(path).expanduser()
    if expanded_path.suffix.lower() not in suffixes:
        raise SfumatoError(
            f"{expanded_path} does not have a supported file ending.", f"End the name in one of {', '.join(suffixes)}."
        )
    return expanded_path
