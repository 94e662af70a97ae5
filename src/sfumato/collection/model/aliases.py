"""Find the stored location of a file or catalogue that a user names by another path.

A file keeps the location under which it was first added.
"""

import os
from collections.abc import Iterable
from pathlib import Path

from sfumato.pictures.aliases import find_aliases, fold_name
from sfumato.pictures.discovery import is_url
from sfumato.store.database import Database
from sfumato.store.pictures import FileRow, find_files_by_name_or_size, read_files
from sfumato.store.records import read_catalogues


def find_file_aliases(database: Database, locations: Iterable[str]) -> dict[str, str]:
    """Map each local path in `locations` that is an alias to the location under which its file is or will be stored."""
    files = read_files(database)
    new_paths = [Path(location) for location in locations if location not in files]
    if not new_paths:
        return {}
    # Only plausible stored files are looked up on disk, since the others may be on a slow or disconnected drive.
    names = {fold_name(path.name) for path in new_paths}
    sizes = {_get_file_size(path) for path in new_paths}

    def is_candidate(file: FileRow) -> bool:
        name = file.path.rpartition(os.sep)[2]
        size = (file.stat_signature or "").partition(" ")[0]
        return fold_name(name) in names or size in sizes

    candidates = [location for location, file in files.items() if not is_url(location) and is_candidate(file)]
    return find_aliases(map(str, new_paths), candidates)


def find_aliased_files(database: Database, location: str) -> list[FileRow]:
    """Return the stored files that `location`, a file or a directory, reaches under another spelling."""
    if is_url(location):
        return []
    path = Path(location)
    if path.is_dir():
        prefix = fold_name(location.rstrip(os.sep) + os.sep)
        depth = len(path.parts)
        candidates = {
            file: str(Path(*Path(file.path).parts[:depth]))
            for file in read_files(database).values()
            if fold_name(file.path).startswith(prefix)
        }
    elif size := _get_file_size(path):
        candidates = {
            file: file.path
            for file in find_files_by_name_or_size(database, path.name, int(size))
            if not is_url(file.path)
        }
    else:
        return []
    aliases = find_aliases(set(candidates.values()), [location])
    return [file for file, spelling in candidates.items() if aliases.get(spelling) == location]


def find_catalogue_source(database: Database, location: str) -> str:
    """Return the location under which the catalogue at `location` is stored, or `location` if it is new."""
    sources = [catalogue.source for catalogue in read_catalogues(database) if not is_url(catalogue.source)]
    if is_url(location) or location in sources:
        return location
    return find_aliases([location], sources).get(location, location)


def _get_file_size(path: Path) -> str | None:
    """Return the size in bytes as it appears in a stored stat signature, or None if the file is inaccessible."""
    try:
        return str(path.stat().st_size)
    except OSError, ValueError:
        return None
