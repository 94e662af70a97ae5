"""Incremental writes to a site's directory, which replace only unmodified files that this collection wrote."""

import contextlib
import errno
import json
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock

from sfumato.collection.model.snapshot import Snapshot
from sfumato.errors import SfumatoError
from sfumato.hints import Hint
from sfumato.store.atomic_writes import TEMPORARY_PREFIX, atomic_write, replace_path
from sfumato.store.cache import compute_digest
from sfumato.store.database import get_or_create_collection_id, is_writable, run_query

# Holds the id of the collection, and `ManifestEntries` for the files that it wrote.
MANIFEST_FILENAME = "sfumato-site.json"
# The only relative paths that may be replaced or deleted, whatever a manifest lists.
_SITE_FILE_PATTERN = re.compile(r"index\.html|(api|static)(/[\w-][\w.-]*)+")
_USE_NEW_DIRECTORY_OR_OVERWRITE = Hint(
    cli="Give a new folder, or pass --overwrite.",
    python="Give a new folder, or pass overwrite=True.",
    app="Give a new folder.",
)

# By relative path: `[content digest, size, mtime in nanoseconds, cache key]`, or None while the file is being replaced.
ManifestEntries = dict[str, list[Any] | None]
_DIGEST_INDEX = 0
_SIZE_AND_MTIME_SLICE = slice(1, 3)
_CACHE_KEY_INDEX = 3


class SiteWriter:
    """Updates the files of a site, and deletes the stale ones.

    New files are staged in the collection's cache, so a run that fails or is killed leaves none of them in the site.
    """

    def __init__(self, output_directory: Path, snapshot: Snapshot, overwrite: bool) -> None:
        """Read the manifest in `output_directory`.

        Raises:
            SfumatoError: If the directory is neither empty nor a site, or is another's site and `overwrite` is false.
        """
        self._output_directory = output_directory
        self._overwrite = overwrite
        self._staging_directory = snapshot.cache.directory / "site"
        if is_writable(snapshot.collection_directory):
            self._collection_id = run_query(snapshot.collection_directory, get_or_create_collection_id)
        else:
            self._collection_id = compute_digest(snapshot.collection_directory)
        self._old_entries = self._read_manifest()
        self._new_entries: ManifestEntries = {}
        self._staged_paths: set[str] = set()
        self._created_directories: set[str] = set()

    def _read_manifest(self) -> ManifestEntries:
        """Return the entries of the existing site. When overwriting a foreign site, each of its files has None."""
        directory = self._output_directory
        manifest_path = directory / MANIFEST_FILENAME
        # A missing or malformed manifest is treated like another collection's.
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            manifest = json.loads(manifest_path.read_bytes())
            if manifest["collection"] == self._collection_id:
                return {path: entry for path, entry in manifest["files"].items() if _SITE_FILE_PATTERN.fullmatch(path)}
        if not directory.exists():
            return {}
        if directory.is_dir() and all(path.name.startswith(TEMPORARY_PREFIX) for path in directory.iterdir()):
            return {}
        is_site = manifest_path.is_file() or (directory / "api/atlas.json").is_file()
        if not is_site:
            raise SfumatoError(f"{directory} is in use, and is left as it is.", "Give a new or empty folder.")
        if not self._overwrite:
            raise SfumatoError(
                f"{directory} is in use by a site of another collection or an earlier release, and is left as it is.",
                _USE_NEW_DIRECTORY_OR_OVERWRITE,
            )
        relative_paths = (path.relative_to(directory).as_posix() for path in directory.rglob("*") if path.is_file())
        return dict.fromkeys(filter(_SITE_FILE_PATTERN.fullmatch, relative_paths))

    @contextlib.contextmanager
    def stage_and_commit(self) -> Iterator[None]:
        """Lock the staging directory. On success, make the files written or reused in the `with` block the whole site.

        Raises:
            SfumatoError: If a write fails, or a file to replace was modified and `overwrite` is false.
        """
        try:
            self._staging_directory.parent.mkdir(exist_ok=True)
            with FileLock(self._staging_directory.with_suffix(".lock")):
                shutil.rmtree(self._staging_directory, ignore_errors=True)
                try:
                    yield
                    self._commit_staged_files()
                finally:
                    shutil.rmtree(self._staging_directory, ignore_errors=True)
        except OSError as error:
            raise SfumatoError(
                f"{self._output_directory} cannot be written ({error.strerror}).",
                "Check the folder and the free disk space.",
            ) from error

    def try_reuse_file(self, relative_path: str, cache_key: str) -> bool:
        """Keep the existing file if it was written with `cache_key`, and return whether the new site has that path.

        With `overwrite`, a file that was modified since publication is not kept.
        """
        entry = self._old_entries.get(relative_path)
        if entry and entry[_CACHE_KEY_INDEX] == cache_key:
            exists = os.access(f"{self._output_directory}/{relative_path}", os.F_OK)
            if exists and not (self._overwrite and self._is_modified(relative_path)):
                self._new_entries[relative_path] = entry
        return relative_path in self._new_entries

    def write_file(self, relative_path: str, content: bytes, cache_key: str = "") -> None:
        """Stage `content` unless the existing file can be reused. `cache_key` defaults to the digest of `content`."""
        content_digest = compute_digest(content)
        cache_key = cache_key or content_digest
        if self.try_reuse_file(relative_path, cache_key):
            return
        staged_path = f"{self._staging_directory}/{relative_path}"
        parent_directory = staged_path.rpartition("/")[0]
        if parent_directory not in self._created_directories:
            Path(parent_directory).mkdir(parents=True, exist_ok=True)
            self._created_directories.add(parent_directory)
        with open(staged_path, "wb") as file:  # noqa: PTH123 (a Path for each of half a million files is slow)
            file.write(content)
            file.flush()
            mtime_ns = os.fstat(file.fileno()).st_mtime_ns
        self._new_entries[relative_path] = [content_digest, len(content), mtime_ns, cache_key]
        self._staged_paths.add(relative_path)

    def _is_modified(self, relative_path: str) -> bool:
        """Return whether the site has a file at `relative_path` whose content this collection did not write."""
        path = self._output_directory / relative_path
        entry = self._old_entries.get(relative_path)
        is_being_replaced = relative_path in self._old_entries and not entry
        if is_being_replaced or not path.exists():
            return False
        if not entry:
            return True
        stat = path.stat()
        if entry[_SIZE_AND_MTIME_SLICE] == [stat.st_size, stat.st_mtime_ns]:
            return False
        return entry[_DIGEST_INDEX] != compute_digest(path.read_bytes())

    def _commit_staged_files(self) -> None:
        """Delete the stale files, move the staged files into the site, and update the manifest."""
        stale_paths = self._old_entries.keys() - self._new_entries.keys()
        affected_paths = sorted(stale_paths | self._staged_paths)
        if self._old_entries and not self._overwrite:
            self._check_unmodified(affected_paths)
        for temporary_path in self._output_directory.glob(f"{TEMPORARY_PREFIX}*"):
            shutil.rmtree(temporary_path, ignore_errors=True)
        if not affected_paths:
            return
        # Mark the files as being replaced, so that the next run can finish an interrupted commit.
        self._write_manifest(self._old_entries | dict.fromkeys(affected_paths))
        # Delete first, so that an interruption does not leave withdrawn works published.
        self._delete_files(stale_paths)
        if self._staged_paths:
            _move_tree(self._staging_directory, self._output_directory)
        self._write_manifest(self._new_entries)

    def _check_unmodified(self, relative_paths: list[str]) -> None:
        """Raise `SfumatoError` if any of `relative_paths` was modified since publication."""
        modified_paths = [path for path in relative_paths if self._is_modified(path)]
        if modified_paths:
            raise SfumatoError(
                f"{self._output_directory / modified_paths[0]} has been changed since it was published "
                f"({len(modified_paths):,} files in all), so the site is left as it is.",
                _USE_NEW_DIRECTORY_OR_OVERWRITE,
            )

    def _delete_files(self, relative_paths: set[str]) -> None:
        """Delete `relative_paths` from the site, and then the subdirectories that this leaves empty."""
        for relative_path in relative_paths:
            (self._output_directory / relative_path).unlink(missing_ok=True)
        subdirectories = {parent for relative_path in relative_paths for parent in Path(relative_path).parents[:-1]}
        for subdirectory in sorted(subdirectories, reverse=True):
            with contextlib.suppress(OSError):
                (self._output_directory / subdirectory).rmdir()

    def _write_manifest(self, entries: ManifestEntries) -> None:
        """Replace the site's manifest atomically."""
        manifest = {"collection": self._collection_id, "files": entries}
        manifest_path = self._output_directory / MANIFEST_FILENAME
        staged_path = self._staging_directory.with_suffix(".json")
        staged_path.write_text(json.dumps(manifest, separators=(",", ":")), encoding="utf-8")
        self._output_directory.mkdir(parents=True, exist_ok=True)
        try:
            replace_path(staged_path, manifest_path)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            # On another filesystem, an atomic write needs a temporary file inside the site.
            with atomic_write(manifest_path) as temporary_path:
                shutil.move(staged_path, temporary_path)


def _move_tree(source: Path, destination: Path) -> None:
    """Move `source` to `destination`, merging directories that exist in both and replacing files."""
    if source.is_dir() and destination.is_dir():
        for child in source.iterdir():
            _move_tree(child, destination / child.name)
    else:
        destination.unlink(missing_ok=True)
        shutil.move(source, destination)
