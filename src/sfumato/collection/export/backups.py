"""Backups: zip files that hold a collection's database, models and downloads."""

import contextlib
import math
import shutil
import tempfile
import time
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from sfumato.errors import SfumatoError
from sfumato.hints import Hint
from sfumato.progress import report_status, track_progress
from sfumato.store.atomic_writes import TEMPORARY_PREFIX, atomic_write, replace_path
from sfumato.store.database import (
    DATABASE_FILENAME,
    Database,
    connect,
    connect_existing_exclusive,
    copy_database,
    is_collection,
    read_revisions,
    replace_database,
    reset_restored_database,
    run_query,
)
from sfumato.store.pictures import read_files

# The patterns exclude hidden entries, such as the temporary files of unfinished writes.
BACKUP_GLOBS_BY_DIRECTORY = {"models": "[!.]*/*.*", "downloads": "[!.]*"}
COPY_CHUNK_BYTES = 2**24

_USE_NEW_DIRECTORY = Hint(
    cli="Restore with --collection NEW_FOLDER.",
    python="Restore into a `Collection` in a new or empty directory.",
)
_USE_BACKUP_FILE = Hint(
    cli="Use a file made by `sfumato backup`.",
    python="Use a file made by `Collection.backup()`.",
    app="Use a file made by “Back up”.",
)


def write_backup(collection_directory: Path, backup_path: Path) -> None:
    """Write a backup of the collection to `backup_path` atomically.

    Raises:
        SfumatoError: If `backup_path` exists.
    """
    if backup_path.exists():
        raise SfumatoError(f"{backup_path} exists, and a backup never replaces a file.", "Choose another name.")
    with (
        connect(collection_directory) as database,
        atomic_write(backup_path) as temporary_path,
        zipfile.ZipFile(temporary_path, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive,
    ):
        database_copy_path = temporary_path.with_name(f"{temporary_path.name}.sqlite")
        copy_database(database, database_copy_path)
        _pack_database(archive, database_copy_path)
        paths = sorted(
            path
            for directory_name, pattern in BACKUP_GLOBS_BY_DIRECTORY.items()
            for path in (collection_directory / directory_name).glob(pattern)
        )
        for path in track_progress(paths, len(paths), "Packing models and downloads"):
            archive.write(path, path.relative_to(collection_directory), zipfile.ZIP_STORED)


def _pack_database(archive: zipfile.ZipFile, database_path: Path) -> None:
    """Compress the file at `database_path` into `archive`, reporting progress after each chunk."""
    chunk_count = math.ceil(database_path.stat().st_size / COPY_CHUNK_BYTES)
    with database_path.open("rb") as source, archive.open(DATABASE_FILENAME, "w", force_zip64=True) as member:
        for _ in track_progress(range(chunk_count), chunk_count, "Packing the records"):
            member.write(source.read(COPY_CHUNK_BYTES))


def write_timestamped_backup(collection_directory: Path, output_directory: Path, prefix: str = "Sfumato") -> Path:
    """Write a backup to a new file in `output_directory`, named with `prefix` and the time, and return its path."""
    stem = f"{prefix} {time.strftime('%Y-%m-%d %H.%M')}"
    backup_path = output_directory / f"{stem}.zip"
    copy_number = 1
    while backup_path.exists():
        copy_number += 1
        backup_path = output_directory / f"{stem} ({copy_number}).zip"
    write_backup(collection_directory, backup_path)
    return backup_path


def restore_backup(collection_directory: Path, backup_path: Path, replace: bool) -> Path | None:
    """Restore a backup into a new or empty `collection_directory`, or over an existing collection if `replace`.

    Returns:
        The path of a backup of the replaced collection, or None if no data was replaced.

    Raises:
        SfumatoError: If the directory is in use, the backup is missing or invalid, or the disk has too little space.
    """
    if replace and is_collection(collection_directory):
        return _replace_collection(collection_directory, backup_path)
    if collection_directory.exists() and (not collection_directory.is_dir() or any(collection_directory.iterdir())):
        raise SfumatoError(f"{collection_directory} is not empty, and is left as it is.", _USE_NEW_DIRECTORY)
    with _open_backup(backup_path) as archive, atomic_write(collection_directory) as temporary_directory:
        _extract_backup(archive, temporary_directory)
    return None


def _replace_collection(collection_directory: Path, backup_path: Path) -> Path | None:
    """Replace a collection with a backup, and return the path of a safety backup, or None if it had no data.

    Nothing changes until the backup has been extracted without error and the safety backup has been written.
    """
    with (
        connect_existing_exclusive(collection_directory) as database,
        tempfile.TemporaryDirectory(dir=collection_directory, prefix=TEMPORARY_PREFIX) as temporary_directory,
    ):
        restored_directory = Path(temporary_directory, "restored")
        with _open_backup(backup_path) as archive:
            _extract_backup(archive, restored_directory)
        report_status("Keeping what is here")
        safety_backup_path = None
        if _has_user_data(database, collection_directory):
            safety_backup_path = write_timestamped_backup(
                collection_directory, collection_directory / "backups", "Before restoring"
            )
        with connect(restored_directory) as restored_database:
            replace_database(database, restored_database)
        for directory_name in BACKUP_GLOBS_BY_DIRECTORY:
            restored_path = restored_directory / directory_name
            current_path = collection_directory / directory_name
            if restored_path.exists():
                replace_path(restored_path, current_path)
            elif current_path.exists():
                # It is deleted with the temporary directory.
                replace_path(current_path, Path(temporary_directory, directory_name))
    return safety_backup_path


def _has_user_data(database: Database, collection_directory: Path) -> bool:
    """Return whether the collection has any file, any model, or a revision other than that of its pictures."""
    return bool(read_files(database)) or any(read_revisions(database)[1:]) or (collection_directory / "models").exists()


@contextlib.contextmanager
def _open_backup(backup_path: Path) -> Iterator[zipfile.ZipFile]:
    """Open a backup, and convert a zip error, including one from the `with` block, to a `SfumatoError`."""
    if not backup_path.is_file():
        raise SfumatoError(f"{backup_path} does not exist.", "Check the path.")
    try:
        with zipfile.ZipFile(backup_path) as archive:
            archive.getinfo(DATABASE_FILENAME)  # Raises KeyError if the archive has no database.
            yield archive
    except (zipfile.BadZipFile, KeyError, zlib.error) as error:
        raise SfumatoError(f"{backup_path} is not a whole Sfumato backup.", _USE_BACKUP_FILE) from error


def _extract_backup(archive: zipfile.ZipFile, output_directory: Path) -> None:
    """Extract `archive` into `output_directory`, and prepare its database for use as a restored collection."""
    members = archive.infolist()
    required_bytes = sum(member.file_size for member in members)
    if required_bytes > shutil.disk_usage(output_directory.parent).free:
        raise SfumatoError(f"{archive.filename} needs more room than the collection's disk has.", "Free some space.")
    for member in track_progress(members, len(members), "Unpacking"):
        archive.extract(member, output_directory)
    run_query(output_directory, reset_restored_database, output_directory)
