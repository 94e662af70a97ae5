"""Atomic writes of files and directories."""

import contextlib
import secrets
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from sfumato.errors import SfumatoError

TEMPORARY_PREFIX = ".sfumato-"
RENAME_RETRY_DELAYS_SECONDS = (0.05, 0.1, 0.25, 0.5, 1.0)


@contextlib.contextmanager
def atomic_write(target_path: Path) -> Iterator[Path]:
    """Yield a temporary path. The file or directory created there replaces `target_path` if the block succeeds.

    Raises:
        SfumatoError: The block or the replacement raised an `OSError`.
    """
    # On Windows, anything created in a `tempfile` directory keeps that directory's private ACL after it is moved.
    temporary_directory = make_temporary_path(target_path.parent)
    temporary_path = temporary_directory / target_path.name
    try:
        temporary_directory.mkdir(parents=True)
        try:
            yield temporary_path
            replace_path(temporary_path, target_path)
        finally:
            shutil.rmtree(temporary_directory, ignore_errors=True)
    except OSError as error:
        raise SfumatoError(
            f"{target_path}: cannot be written ({error.strerror}).",
            "Close it in other programs, and check the folder and the free disk space.",
        ) from error


def make_temporary_path(directory: Path) -> Path:
    """Return an unused hidden path in `directory`. Nothing is created."""
    return directory / f"{TEMPORARY_PREFIX}{secrets.token_hex(4)}"


def replace_path(source: Path, target: Path) -> None:
    """Move the file or directory `source` to `target`. If that fails, the previous `target` is preserved.

    Raises:
        OSError: `source` could not be moved, and `target` is unchanged.
        SfumatoError: The previous directory could not be moved back either. The message gives its location.
    """
    if not (source.is_dir() and target.is_dir()):
        _rename_with_retries(source, target)
        return
    # A rename cannot replace a directory that has contents, so the previous one is moved aside first.
    backup_directory = make_temporary_path(target.parent)
    backup_directory.mkdir()
    # The suffix hides it from the cleanup of temporary files, which looks for `target.name`.
    previous = backup_directory / f"{target.name}.previous"
    try:
        _rename_with_retries(target, previous)
        _rename_with_retries(source, target)
    finally:
        if previous.exists() and not target.exists():
            _restore_previous_directory(previous, target)
        shutil.rmtree(backup_directory, ignore_errors=True)


def _restore_previous_directory(previous: Path, target: Path) -> None:
    """Move the directory `previous` back to `target`, or raise a `SfumatoError` that gives its location."""
    try:
        _rename_with_retries(previous, target)
    except OSError as error:
        raise SfumatoError(
            f"{target}: cannot be written ({error.strerror}). Its previous contents are in {previous}.",
            f"Close it in other programs, and rename that folder to {target}.",
        ) from error


def _rename_with_retries(source: Path, target: Path) -> None:
    """Rename `source` to `target`. Windows refuses while a virus scanner or an indexer has a file in either open."""
    for delay in RENAME_RETRY_DELAYS_SECONDS:
        try:
            source.replace(target)
        except PermissionError:
            time.sleep(delay)
        else:
            return
    source.replace(target)
