"""Cache directories that are checksummed, locked while they are written, and rebuilt on a mismatch."""

import contextlib
import json
import shutil
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

import safetensors.numpy
from filelock import FileLock, Timeout

from sfumato.encoders.weights.int8 import Tensors
from sfumato.errors import SfumatoError
from sfumato.progress import log_status
from sfumato.store.paths import get_cache_directory

# This file is written last, so an incomplete directory does not have it.
CHECKSUMS_FILENAME = "checksums.json"
TENSORS_FILENAME = "tensors.safetensors"
# Other files are ignored, because Finder and Explorer add metadata files to a directory that a user opens.
CHECKSUMMED_SUFFIXES = (".safetensors", ".xml", ".bin", ".json")
READ_CHUNK_BYTES = 2**20


def ensure_prepared(name: str, prepare: Callable[[Path], None]) -> Path:
    """Return the cache directory `name`, calling `prepare(directory)` to fill it if it is missing or corrupt.

    Every call verifies the checksums of the whole directory, at about 5 GB per second.
    """
    directory = _get_prepared_directory(name)
    if _has_valid_checksums(directory):
        return directory
    with lock_for_writing(directory):
        if not _has_valid_checksums(directory):
            if is_prepared(name):
                log_status(f"{directory} is damaged, and is being made again")
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir(exist_ok=True)
            try:
                prepare(directory)
                (directory / CHECKSUMS_FILENAME).write_bytes(_build_checksums_json(directory))
            except BaseException:
                shutil.rmtree(directory, ignore_errors=True)
                raise
    return directory


def is_prepared(name: str) -> bool:
    """Return whether the cache directory `name` was completed, without verifying its checksums."""
    return (_get_prepared_directory(name) / CHECKSUMS_FILENAME).exists()


def save_tensors(tensors: Tensors, path: Path) -> None:
    """Write `tensors` as a safetensors file. Unlike `safetensors.numpy.save_file`, raise `OSError` on a full disk."""
    path.write_bytes(safetensors.numpy.save(dict(tensors)))


@contextlib.contextmanager
def lock_for_writing(target_path: Path) -> Iterator[None]:
    """Hold an inter-process lock for `target_path`, and convert an `OSError` in the block to a `SfumatoError`."""
    lock = FileLock(target_path.with_name(f"{target_path.name}.lock"))
    try:
        target_path.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(timeout=1)
        except Timeout:
            log_status(f"Waiting for {target_path.name}, which another run is preparing")
            lock.acquire()
        yield
    except OSError as error:
        raise SfumatoError(
            f"Cannot write {target_path} ({error.strerror or error}).",
            "Free some disk space, or set SFUMATO_CACHE to a folder on another disk.",
        ) from error
    finally:
        lock.release()


def _get_prepared_directory(name: str) -> Path:
    """Return the path of the cache directory `name`, which may not exist."""
    return get_cache_directory() / "prepared" / name


def _has_valid_checksums(directory: Path) -> bool:
    """Return whether the files in `directory` are readable and match its checksums file."""
    try:
        return (directory / CHECKSUMS_FILENAME).read_bytes() == _build_checksums_json(directory)
    except OSError:
        return False


def _build_checksums_json(directory: Path) -> bytes:
    """Return a JSON object that maps the name of each data file in `directory` to its CRC-32."""
    paths = sorted(path for path in directory.iterdir() if path.suffix in CHECKSUMMED_SUFFIXES)
    checksums = {path.name: _compute_crc32(path) for path in paths if path.name != CHECKSUMS_FILENAME}
    return json.dumps(checksums).encode()


def _compute_crc32(path: Path) -> int:
    """Return the CRC-32 of the file at `path`, reading it in chunks."""
    checksum = 0
    with path.open("rb") as file:
        while chunk := file.read(READ_CHUNK_BYTES):
            checksum = zlib.crc32(chunk, checksum)
    return checksum
