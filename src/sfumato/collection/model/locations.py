"""Resolve locations (stored paths or URLs) to local files, and users' references to pictures."""

import hashlib
from numbers import Integral
from pathlib import Path

from sfumato.collection.model.aliases import find_aliased_files
from sfumato.errors import SfumatoError
from sfumato.hints import Hint
from sfumato.pictures.discovery import PathLike, escape_path, is_url
from sfumato.store.database import Database
from sfumato.store.pictures import FileRow, list_files_under, list_picture_files

# A picture's id, path or URL.
PictureReference = int | PathLike


def get_local_path(collection_directory: Path, location: str) -> Path:
    """Return the file that holds the bytes of `location`. For a URL, that is its download in the collection."""
    if is_url(location):
        return collection_directory / "downloads" / hashlib.sha256(location.encode()).hexdigest()
    return Path(location)


def read_file_stat_signature(path: Path) -> str | None:
    """Return the file's size, mtime and ctime as one string, or None if the file is inaccessible.

    The ctime reveals a swap of two files that have the same size and mtime.
    """
    try:
        stat_result = path.stat()
    except OSError:
        return None
    return f"{stat_result.st_size} {stat_result.st_mtime_ns} {stat_result.st_ctime_ns}"


def normalize_location(path: PathLike) -> str:
    """Return the canonical spelling under which a file, directory or URL is stored."""
    return str(path) if is_url(path) else escape_path(resolve_path(path))


def resolve_path(path: PathLike) -> Path:
    """Return the absolute path with symbolic links to directories resolved. A link to a file keeps its own name."""
    path = Path(path).expanduser()
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def find_referenced_files(database: Database, reference: PictureReference) -> list[FileRow]:
    """Return the file that `reference` names, or every file under it if it is a directory.

    A string of digits is treated as a picture id if it matches no path. The files of removed pictures are omitted.
    """
    files: list[FileRow] = []
    if not isinstance(reference, Integral):
        location = normalize_location(str(reference))
        files = list_files_under(database, location)
        if not files or files[0].path != location:
            files = list(dict.fromkeys([*files, *find_aliased_files(database, location)]))
    if not files and str(reference).isdecimal():
        files = list_picture_files(database, reference)
    return [file for file in files if not file.removal_decision_id]


def resolve_picture_reference(database: Database, reference: PictureReference) -> tuple[str, int]:
    """Return the location and the id of the picture that `reference` names.

    Raises:
        SfumatoError: If `reference` does not name exactly one picture.
    """
    match find_referenced_files(database, reference):
        case [FileRow(path=location, picture_id=int(picture_id))]:
            return location, picture_id
    raise SfumatoError(
        f"{reference} is not one picture in the collection.",
        Hint(cli="Give a path or id from `sfumato list`.", python="Give a path or id from `Collection.works()`."),
    )
