"""Path validation and directory listings for the app's directory browser."""

import os
import string
from collections.abc import Iterable
from pathlib import Path
from typing import TypedDict

from sfumato.errors import SfumatoError
from sfumato.pictures.discovery import PICTURE_SUFFIXES, escape_path, is_url

MAX_LISTED_ENTRIES = 2000
# Where macOS, Linux and Windows mount drives.
_MOUNT_DIRECTORIES = (
    "/Volumes",
    "/media",
    "/run/media",
    "/mnt",
    *(f"{letter}:\\" for letter in string.ascii_uppercase[2:]),
)


class PathEntry(TypedDict):
    """A path and the name to display for it."""

    name: str
    path: str


class DirectoryListing(TypedDict):
    """The contents of a directory.

    Attributes:
        path: The directory.
        trail: Its ancestors from the root down, followed by itself.
        places: Shortcuts to the home directory and to mounted drives.
        folders: Its subdirectories.
        zips: Its zip files, which may be backups.
        pictures: The number of picture files in it.
        refused: Why it cannot be read, or None.
    """

    path: str
    trail: list[PathEntry]
    places: list[PathEntry]
    folders: list[PathEntry]
    zips: list[PathEntry]
    pictures: int
    refused: str | None


def parse_absolute_path(text: str) -> str:
    """Return `text` with `~` expanded, and without the quotes that Windows' "Copy as path" adds.

    Raises:
        SfumatoError: If the path is invalid, or relative, since a page has no working directory.
    """
    unquoted = text.strip().strip('"')
    path = os.path.expanduser(unquoted)  # noqa: PTH111 (`Path.expanduser` raises for an unknown user)
    if "\0" in path or escape_path(path) != path or not Path(path).is_absolute():
        raise SfumatoError(f"{text!r} is not a whole path.", "Choose one with Browse.")
    return path


def parse_path_or_url(text: str) -> str:
    """Return `text` stripped if it is a URL, and otherwise parse it as an absolute path."""
    return text.strip() if is_url(text.strip()) else parse_absolute_path(text)


def list_directory(path_text: str) -> DirectoryListing:
    """List the nearest existing directory at or above `path_text`, without hidden entries or undecodable names."""
    directory = _find_existing_directory(path_text)
    read_error = None
    try:
        entries = [entry for entry in os.scandir(directory) if not entry.name.startswith(".")]
    except OSError as error:
        entries = []
        read_error = f"This folder cannot be read ({error.strerror})."
    paths = [Path(entry) for entry in entries if escape_path(entry.path) == entry.path]
    paths.sort(key=lambda path: path.name.casefold())
    mount_directories = filter(os.path.isdir, map(Path, _MOUNT_DIRECTORIES))
    return {
        "path": str(directory),
        "trail": _to_entries([*reversed(directory.parents), directory]),
        "places": [{"name": "Home", "path": str(Path.home())}, *_to_entries(mount_directories)],
        "folders": _to_entries(filter(os.path.isdir, paths)),
        "zips": _to_entries(path for path in paths if path.suffix.lower() == ".zip"),
        "pictures": sum(path.suffix.lower() in PICTURE_SUFFIXES for path in paths),
        "refused": read_error,
    }


def _find_existing_directory(path_text: str) -> Path:
    """Return the nearest existing directory at or above `path_text`, or the home directory if the path is invalid."""
    try:
        requested_path = Path(parse_absolute_path(path_text)).resolve()
        return next(path for path in (requested_path, *requested_path.parents) if path.is_dir())
    except SfumatoError, OSError, StopIteration:
        return Path.home()


def _to_entries(paths: Iterable[Path]) -> list[PathEntry]:
    """Convert the first `MAX_LISTED_ENTRIES` of `paths` to entries. A root has no name, so it displays its path."""
    return [{"name": path.name or str(path), "path": str(path)} for path in list(paths)[:MAX_LISTED_ENTRIES]]
