"""Find the picture files in the paths that a user supplies."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from sfumato.errors import SfumatoError

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]

PICTURE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".gif", ".bmp", ".webp", ".avif", ".heic", ".heif"}
    | {".tif", ".tiff", ".ptif", ".btf", ".jp2", ".jpx", ".jpf", ".j2k"}
)
# Archivers and network drives fill these directories with previews, deleted files and earlier versions.
_IGNORED_DIRECTORY_NAMES = frozenset(
    {"__macosx", "$recycle.bin", "system volume information"}
    | {"@eadir", "#recycle", "#snapshot", "@recycle", "@recently-snapshot"}
)
_IGNORED_FILE_NAMES = frozenset({"thumbs.db", "desktop.ini"})
_PHOTOS_LIBRARY_SUFFIX = ".photoslibrary"
# macOS replaces a file that is only in iCloud, such as a.jpg, with the placeholder .a.jpg.icloud.
_ICLOUD_PLACEHOLDER = re.compile(r"\.(.+)\.icloud")
# These files identify a collection or a published site, which contains only pictures that Sfumato generated.
_GENERATED_DIRECTORY_MARKERS = ("collection.sqlite", "sfumato-site.json", "api/atlas.json")
_MAX_DISPLAYED_SUFFIXES = 20


@dataclass(frozen=True)
class DiscoveredFile:
    """A path to read as a picture.

    Attributes:
        path: The file, or a subdirectory that could not be listed.
        directory_label: The file's directory, relative to the directory that the user supplied. If that has no pictures
            in subdirectories, or if the user supplied the file itself, it is the name of the file's directory.
    """

    path: Path
    directory_label: str


def to_path_list(paths: Paths) -> list[PathLike]:
    """Convert a single path or an iterable of paths to a list."""
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def find_pictures(sources: Paths, skipped_suffix_counts: Counter[str] | None = None) -> list[DiscoveredFile]:
    """List the pictures in `sources`, in a deterministic order.

    Args:
        sources: Directories, which are searched recursively, and other paths, which are returned whatever their suffix.
        skipped_suffix_counts: A counter that is incremented, by suffix, for each file in those directories that is not
            a picture.

    Raises:
        SfumatoError: A directory in `sources` cannot be listed, or `sources` has only directories without pictures.
    """
    if skipped_suffix_counts is None:
        skipped_suffix_counts = Counter()
    source_paths = [Path(source).expanduser() for source in to_path_list(sources)]
    files: list[DiscoveredFile] = []
    for source_path in source_paths:
        if not source_path.is_dir():
            files.append(DiscoveredFile(source_path, source_path.parent.name))
            continue
        directory_files = list(_walk_directory(source_path, "", set(), skipped_suffix_counts))
        if any(file.directory_label for file in directory_files):
            files += directory_files
        else:
            files += [DiscoveredFile(file.path, source_path.name) for file in directory_files]

    if source_paths and not files:
        message = f"{source_paths[0]} holds no pictures."
        if skipped_suffix_counts:
            raise SfumatoError(
                f"{message} It has {format_suffix_counts(skipped_suffix_counts)}.",
                "Save them as JPEG, PNG or TIFF, or check the path.",
            )
        raise SfumatoError(message, "Check the path, and that its drive is plugged in.")
    return files


def _walk_directory(
    directory: Path, directory_label: str, visited_directories: set[Path], skipped_suffix_counts: Counter[str]
) -> Iterator[DiscoveredFile]:
    """Yield the pictures under `directory`, depth first and in name order, with symlinks after the other entries.

    Args:
        directory: The directory to search.
        directory_label: Its path relative to the root of the search. It is empty for the root.
        visited_directories: The resolved directories searched so far. They are skipped, which breaks symlink cycles.
        skipped_suffix_counts: A counter that is incremented, by suffix, for each file that is not a picture.
    """
    resolved_directory = directory.resolve()
    if resolved_directory in visited_directories:
        return
    visited_directories.add(resolved_directory)

    is_root = not directory_label
    try:
        entries = sorted(os.scandir(directory), key=lambda entry: (entry.is_symlink(), entry.name))
    except OSError as error:
        if is_root:
            raise SfumatoError(f"{directory}: {error.strerror}.", "Check the folder's permissions.") from error
        # Reading this path as a picture also fails, so it is reported with its cause.
        yield DiscoveredFile(directory, directory_label)
        return
    entry_names = {entry.name for entry in entries}
    if not is_root and _is_generated_directory(directory, entry_names):
        return

    for entry in entries:
        name = entry.name
        placeholder_match = _ICLOUD_PLACEHOLDER.fullmatch(name)
        if placeholder_match and placeholder_match[1] not in entry_names:
            # Reading the absent file fails, so it is reported with its cause.
            name = placeholder_match[1]
        if _is_ignored_name(name):
            continue
        path = directory / name
        # `Path.is_dir` returns False for a symlink that cannot be followed, where `DirEntry.is_dir` may raise.
        is_directory = path.is_dir() if entry.is_symlink() else entry.is_dir()
        if is_directory:
            subdirectory_label = f"{directory_label}/{entry.name}".lstrip("/")
            yield from _walk_directory(path, subdirectory_label, visited_directories, skipped_suffix_counts)
        elif path.suffix.lower() in PICTURE_SUFFIXES:
            yield DiscoveredFile(path, directory_label)
        elif name.lower() not in _IGNORED_FILE_NAMES:
            skipped_suffix_counts[get_suffix_label(path)] += 1


def _is_generated_directory(directory: Path, entry_names: set[str]) -> bool:
    """Return whether `directory`, which contains `entry_names`, is a collection or a published site."""
    return any(
        marker.partition("/")[0] in entry_names and (directory / marker).is_file()
        for marker in _GENERATED_DIRECTORY_MARKERS
    )


def _is_ignored_name(name: str) -> bool:
    """Return whether `name` is that of a hidden entry, a system directory or an Apple Photos library."""
    lowercase_name = name.lower()
    return (
        name.startswith(".")
        or lowercase_name in _IGNORED_DIRECTORY_NAMES
        or lowercase_name.endswith(_PHOTOS_LIBRARY_SUFFIX)
    )


def has_icloud_placeholder(path: Path) -> bool:
    """Return whether macOS has left an iCloud placeholder for the file at `path`."""
    return (path.parent / f".{path.name}.icloud").is_file()


def get_suffix_label(path: Path) -> str:
    """Return the lowercase suffix of `path` for display, or "(no ending)" if it has none."""
    return escape_path(path.suffix.lower()) or "(no ending)"


def format_suffix_counts(counts: Mapping[str, int]) -> str:
    """Format the most frequent suffixes with their file counts, such as "1,200 .cr2, 3 .pdf"."""
    return ", ".join(f"{count:,} {suffix}" for suffix, count in Counter(counts).most_common(_MAX_DISPLAYED_SUFFIXES))


def is_url(source: object) -> bool:
    """Return whether `source` is a string that starts with http:// or https://, in any letter case."""
    return isinstance(source, str) and source[: len("https://")].lower().startswith(("http://", "https://"))


def escape_path(path: PathLike) -> str:
    """Return `path` as a string that can be stored and displayed, with backslash escapes for invalid Unicode."""
    return str(path).encode(errors="backslashreplace").decode()
