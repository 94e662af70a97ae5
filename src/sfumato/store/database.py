"""Open and migrate a collection's SQLite database, and convert its errors to `SfumatoError`."""

import contextlib
import functools
import os
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from pathlib import Path, PurePath
from typing import Any, Concatenate, NamedTuple
from urllib.parse import quote

from filelock import FileLock, Timeout

from sfumato.errors import SfumatoError
from sfumato.hints import ADD_PICTURES
from sfumato.progress import log_status
from sfumato.store.filesystems import can_create_files, is_on_network_drive
from sfumato.store.paths import create_temporary_directory
from sfumato.store.schema import MIGRATIONS

DATABASE_FILENAME = "collection.sqlite"
BUSY_TIMEOUT_SECONDS = 60
FETCH_BATCH_SIZE = 20_000

Database = sqlite3.Connection

# The low byte of an extended SQLite result code is the primary result code.
_PRIMARY_RESULT_CODE_MASK = 0xFF
_HINTS_BY_RESULT_CODE = {
    sqlite3.SQLITE_FULL: "Free some disk space and try again; finished work is kept.",
    sqlite3.SQLITE_IOERR: "Check the disk and its free space, and try again; finished work is kept.",
    sqlite3.SQLITE_BUSY: "Wait for the other job to end, and try again.",
    sqlite3.SQLITE_READONLY: "Check the folder's permissions.",
    sqlite3.SQLITE_CANTOPEN: "Check the folder's permissions and the free disk space.",
    sqlite3.SQLITE_NOTADB: "Restore a backup into a new folder.",
    sqlite3.SQLITE_CORRUPT: "Restore a backup into a new folder.",
}


class Revisions(NamedTuple):
    """Change counters for cache invalidation. Each increases whenever that part of the collection is modified."""

    pictures: int
    records: int
    decisions: int
    # This counts changes to triplet answers and saved sets, on which no snapshot depends.
    answers: int

    @property
    def snapshot_revision(self) -> int:
        """A counter that increases whenever a picture, a record or a decision is modified."""
        return self.pictures + self.records + self.decisions


def is_collection(directory: Path) -> bool:
    """Return whether `directory` contains a collection's database."""
    return (directory / DATABASE_FILENAME).is_file()


def is_writable(collection_directory: Path) -> bool:
    """Return whether the collection in `collection_directory` can be changed."""
    # The database file is not opened to test it: closing any descriptor of it would release SQLite's POSIX locks.
    path = collection_directory / DATABASE_FILENAME
    if path.exists() and not os.access(path, os.W_OK, effective_ids=os.access in os.supports_effective_ids):
        return False
    return can_create_files(collection_directory)


@contextlib.contextmanager
def connect(collection_directory: Path) -> Iterator[Database]:
    """Open an existing collection in autocommit mode, for reads and short writes. The job lock is not acquired.

    Raises:
        SfumatoError: There is no collection, a newer release created it, or SQLite reports a storage or locking error.
    """
    if not is_collection(collection_directory):
        raise SfumatoError(f"There is no collection in {collection_directory}.", ADD_PICTURES)
    with _open_database(collection_directory) as database:
        yield database


@contextlib.contextmanager
def connect_exclusive(collection_directory: Path) -> Iterator[Database]:
    """Open or create a collection for a long job, and hold its job lock. This blocks while another job holds it.

    The lock excludes only other jobs. `connect` can still read and write.

    Raises:
        SfumatoError: The directory is not writable, a newer release created the collection, or SQLite reports a
            storage or locking error.
    """
    job_lock = FileLock(collection_directory / "job.lock")
    try:
        if is_collection(collection_directory):
            # Opening rejects a collection from a newer release before even a lock file is added to it.
            with _open_database(collection_directory):
                pass
        collection_directory.mkdir(parents=True, exist_ok=True)
        try:
            job_lock.acquire(blocking=False)
        except Timeout:
            log_status("Waiting for another job in this collection to end")
            job_lock.acquire()
    except OSError as error:
        raise SfumatoError(
            f"{collection_directory} cannot hold a collection ({error.strerror}).", "Choose another folder."
        ) from error
    try:
        with _open_database(collection_directory) as database:
            yield database
    finally:
        job_lock.release()


@contextlib.contextmanager
def connect_existing_exclusive(collection_directory: Path) -> Iterator[Database]:
    """Open a collection like `connect_exclusive`, but raise `SfumatoError` instead of creating a missing one."""
    with connect(collection_directory), connect_exclusive(collection_directory) as database:
        yield database


@contextlib.contextmanager
def transaction(database: Database, mode: str = "IMMEDIATE") -> Iterator[None]:
    """Run the block in a transaction, which is committed at the end and rolled back on an exception.

    The `mode` "IMMEDIATE" acquires the write lock at the start. "DEFERRED" gives a reader a consistent snapshot.
    """
    database.execute(f"BEGIN {mode}")
    with database:
        yield


@contextlib.contextmanager
def write_transaction(collection_directory: Path) -> Iterator[Database]:
    """Open an existing collection, and run the block in one write transaction."""
    with connect(collection_directory) as database, transaction(database):
        yield database


def run_query[**Arguments, Result](
    collection_directory: Path,
    query: Callable[Concatenate[Database, Arguments], Result],
    *args: Arguments.args,
    **kwargs: Arguments.kwargs,
) -> Result:
    """Return `query(database, *args, **kwargs)`, using a new connection that is closed afterwards."""
    with connect(collection_directory) as database:
        return query(database, *args, **kwargs)


def fetch_scalar(database: Database, statement: str, *parameters: object) -> Any:
    """Execute `statement`, and return the first column of its first row, or None if it returns no row."""
    row = database.execute(statement, parameters).fetchone()
    return None if row is None else row[0]


def read_revisions(database: Database) -> Revisions:
    """Return the current change counters."""
    numbers_by_name = dict(database.execute("SELECT name, number FROM revisions"))
    return Revisions(**numbers_by_name)


def get_or_create_collection_id(database: Database) -> str:
    """Return the collection's random identifier, which is generated and stored on the first call."""
    query = "SELECT value FROM settings WHERE name = 'id'"
    if not fetch_scalar(database, query):
        database.execute("INSERT OR IGNORE INTO settings VALUES ('id', lower(hex(randomblob(16))))")
    return fetch_scalar(database, query)


def copy_database(database: Database, path: Path) -> None:
    """Write a consistent, compacted copy of `database` to a new file at `path`."""
    database.execute("VACUUM INTO ?", [str(path)])


def replace_database(database: Database, source_database: Database) -> None:
    """Atomically replace the contents of `database` with those of `source_database`, even while it has readers."""
    source_database.backup(database)


def reset_restored_database(database: Database, directory: Path) -> None:
    """Prepare a database that was restored from a backup for use in `directory`.

    Its revisions increase by a random amount, so that no running process mistakes it for a state that it has cached.
    """
    enable_write_ahead_log(database, directory)
    database.execute("UPDATE revisions SET number = number + 1 + abs(random() % 1000000000)")


def enable_write_ahead_log(database: Database, directory: Path) -> None:
    """Switch to write-ahead logging, in which readers do not block a writer, unless on a network drive."""
    if not is_on_network_drive(directory):
        database.execute("PRAGMA journal_mode = WAL")


def build_immutable_uri(path: PurePath) -> str:
    """Return the SQLite URI that opens `path` read-only and without locking."""
    # `Path.as_uri` turns the server of a UNC path into the URI's authority, which SQLite rejects.
    return f"file:{quote(os.fsencode(path), safe='')}?immutable=1"


@contextlib.contextmanager
def _open_database(collection_directory: Path) -> Iterator[Database]:
    """Open or create the database, migrate it, and close it after the block.

    An SQLite error that a user can fix is raised as `SfumatoError`, even if it occurs within the block.
    """
    path = collection_directory / DATABASE_FILENAME
    try:
        can_write = is_writable(collection_directory)
        connection = _connect_read_write(path) if can_write else _connect_read_only(path)
        with contextlib.closing(connection) as database:
            if can_write and is_on_network_drive(collection_directory):
                _use_rollback_journal(database)
            _apply_migrations(database, path)
            database.execute("PRAGMA foreign_keys = ON")
            database.execute("PRAGMA synchronous = FULL")
            yield database
    except sqlite3.Error as error:
        result_code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_OK) & _PRIMARY_RESULT_CODE_MASK
        if result_code in _HINTS_BY_RESULT_CODE:
            raise SfumatoError(f"{path}: {error}.", _HINTS_BY_RESULT_CODE[result_code]) from error
        raise


def _connect_read_write(path: Path) -> Database:
    """Connect to the database file at `path` in autocommit mode. A missing file is created."""
    return sqlite3.connect(path, timeout=BUSY_TIMEOUT_SECONDS, isolation_level=None)


def _connect_read_only(path: Path) -> Database:
    """Connect to a database file that is not writable.

    SQLite needs write access to replay a write-ahead log or a journal, and to migrate. In those cases, the connection
    is to a temporary copy.
    """
    candidate_files = (path, Path(f"{path}-wal"), Path(f"{path}-journal"))
    nonempty_files = [file for file in candidate_files if file.exists() and file.stat().st_size]
    has_journal = len(nonempty_files) > 1
    database = sqlite3.connect(build_immutable_uri(path), isolation_level=None, uri=True)
    if has_journal or _read_schema_version(database) < len(MIGRATIONS):
        database.close()
        files_and_mtimes = tuple((file, file.stat().st_mtime_ns) for file in nonempty_files)
        database = _connect_read_write(_create_migrated_copy(files_and_mtimes))
        database.execute("PRAGMA query_only = ON")
    return database


@functools.lru_cache(maxsize=4)
def _create_migrated_copy(files_and_mtimes: tuple[tuple[Path, int], ...]) -> Path:
    """Copy a database's files to a temporary directory, migrate the copy, and return the path of its main file.

    The modification times only serve as part of the memoization key, so that a changed database is copied again.
    """
    temporary_directory = create_temporary_directory()
    for file, _ in files_and_mtimes:
        shutil.copyfile(file, temporary_directory / file.name)
    with _open_database(temporary_directory):
        return temporary_directory / DATABASE_FILENAME


def _use_rollback_journal(database: Database) -> None:
    """Switch off write-ahead logging, whose index needs shared memory and so corrupts data on a network drive."""
    # In exclusive locking mode, SQLite reads an existing log without shared memory.
    database.execute("PRAGMA locking_mode = EXCLUSIVE")
    if _read_schema_version(database) <= len(MIGRATIONS):
        database.execute("PRAGMA journal_mode = DELETE")
    database.execute("PRAGMA locking_mode = NORMAL")


def _apply_migrations(database: Database, path: Path) -> None:
    """Apply the pending migrations to the database at `path`, in one transaction.

    Raises:
        SfumatoError: The database has a later schema version than this release supports. It is not modified.
    """
    if _read_schema_version(database) > len(MIGRATIONS):
        raise SfumatoError(f"{path} was made by a newer release, and is left as it is.", "Upgrade Sfumato.")
    if _read_schema_version(database) == len(MIGRATIONS):
        return
    enable_write_ahead_log(database, path.parent)
    with transaction(database):
        # The version is read again under the write lock, because another process may have migrated in the meantime.
        for migration in MIGRATIONS[_read_schema_version(database) :]:
            for statement in migration.split(";\n"):
                database.execute(statement)
        database.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")


def _read_schema_version(database: Database) -> int:
    """Return the number of migrations that have been applied to `database`."""
    return fetch_scalar(database, "PRAGMA user_version")
