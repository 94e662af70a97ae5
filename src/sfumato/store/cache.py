"""The cache of derived data, in memory and on disk. Disk entries are checksummed, and rebuilt on a mismatch."""

import contextlib
import functools
import hashlib
import io
import json
import threading
import weakref
import zlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow
from filelock import FileLock
from numpy.typing import NDArray

from sfumato.arrays import ROWS_PER_CHUNK, Integers, Matrix, find_indices, split_rows, truncate_hashes
from sfumato.errors import SfumatoError
from sfumato.progress import track_progress
from sfumato.store.database import is_writable
from sfumato.store.paths import create_temporary_directory

# Nested dicts whose leaves are pandas Series and one-dimensional arrays, which may differ in length.
ColumnTree = dict[str, Any]
# Takes indices into the row keys, and returns a matrix with one row for each.
ComputeRows = Callable[[Integers], NDArray[Any]]

# Increment this when a release computes different values for the same cache key.
FORMAT_VERSION = 3
COMPUTE_BATCH_SIZE = 2 * ROWS_PER_CHUNK
CONTENT_HASH_LENGTH = 64

_CRC32_BYTES = 4
_UINT64 = np.dtype("<u8")
# An entry in the index file of a matrix consists of a row's key and the row's checksum.
_INDEX_ENTRY_BYTES = 2 * _UINT64.itemsize


def hash_crop_keys(crop_keys: Sequence[str]) -> Integers:
    """Return a uint64 row key for each crop key, which is a content hash followed by an optional crop."""
    crop_checksums = [zlib.crc32(crop_key[CONTENT_HASH_LENGTH:].encode()) for crop_key in crop_keys]
    return truncate_hashes(crop_keys) ^ np.array(crop_checksums, _UINT64)


def compute_digest(value: object) -> str:
    """Return 16 hexadecimal digits of the SHA-256 of `value`: of its data if an array or bytes, else of its `repr`."""
    if isinstance(value, np.ndarray):
        content = value.tobytes()
    elif isinstance(value, bytes):
        content = value
    else:
        content = repr(value).encode()
    return hashlib.sha256(content).hexdigest()[:16]


class Cache:
    """The derived data of one collection.

    There is one entry for each `name`. Its `cache_key` must include everything that the value depends on, and a
    different key replaces the entry. In memory, keys are compared by equality, and on disk by their `repr`.
    """

    def __init__(self, collection_directory: Path) -> None:
        self._collection_directory = collection_directory
        # Each entry is a cache key and its value.
        self._memory_entries: dict[Hashable, tuple[Any, Any]] = {}
        self._locks: dict[Hashable, threading.RLock] = {}

    @functools.cached_property
    def directory(self) -> Path:
        """The directory of the disk entries. It is a temporary directory if the collection is read-only."""
        if is_writable(self._collection_directory):
            return self._collection_directory / "cache"
        return create_temporary_directory()

    def get_lock(self, name: Hashable) -> threading.RLock:
        """Return the lock that `get_or_compute` holds while it looks up or computes the entry `name`."""
        return self._locks.setdefault(name, threading.RLock())

    def is_in_memory(self, name: Hashable) -> bool:
        """Return whether there is an in-memory entry for `name`, whatever its cache key."""
        return name in self._memory_entries

    def get_or_compute[Value](self, name: Hashable, cache_key: object, compute: Callable[[], Value]) -> Value:
        """Return the result of `compute()`, cached in memory."""
        with self.get_lock(name):
            if name not in self._memory_entries or self._memory_entries[name][0] != cache_key:
                self._memory_entries[name] = (cache_key, compute())
            return self._memory_entries[name][1]

    def get_or_compute_bytes(self, name: str, cache_key: object, compute: Callable[[], bytes]) -> bytes:
        """Return the result of `compute()`, cached on disk in a file that starts with its checksum."""
        with self._lock_entry_files(name, cache_key, "bytes") as [path]:
            # Append mode creates a missing file, which then fails the checksum test.
            with path.open("a+b", buffering=0) as file:
                file.seek(0)
                stored_checksum = file.read(_CRC32_BYTES)
                content = file.read()
            if stored_checksum == _compute_crc32(content):
                return content
            content = compute()
            with path.open("wb") as file:
                file.writelines([_compute_crc32(content), content])
            return content

    def get_or_compute_array(self, name: str, cache_key: object, compute: Callable[[], NDArray[Any]]) -> NDArray[Any]:
        """Return the array that `compute()` returns, cached on disk in the NPY format."""

        def compute_bytes() -> bytes:
            buffer = io.BytesIO()
            np.save(buffer, compute())
            return buffer.getvalue()

        return np.load(io.BytesIO(self.get_or_compute_bytes(name, cache_key, compute_bytes)))

    def get_or_compute_columns(self, name: str, cache_key: object, compute: Callable[[], ColumnTree]) -> ColumnTree:
        """Return the `ColumnTree` that `compute()` returns, cached on disk in the Arrow IPC format."""

        def compute_bytes() -> bytes:
            table = _convert_tree_to_table(compute())
            buffer = io.BytesIO()
            with pyarrow.ipc.new_stream(buffer, table.schema) as writer:
                writer.write_table(table)
            return buffer.getvalue()

        content = self.get_or_compute_bytes(name, cache_key, compute_bytes)
        return _convert_table_to_tree(pyarrow.ipc.open_stream(content).read_all())

    def get_or_compute_rows(self, name: str, cache_key: object, row_keys: Integers, compute: ComputeRows) -> Matrix:
        """Return a matrix with a row for each of `row_keys`, cached on disk row by row.

        The entry consists of two append-only files: the rows, and an index with each row's key and checksum.

        Args:
            name: The name of the entry, which also appears in progress messages.
            cache_key: Everything that the rows depend on, apart from their keys.
            row_keys: The uint64 key of each row. Keys may repeat.
            compute: A function that takes indices into `row_keys` and returns those rows. It is called for the rows
                that are not stored, and later for any that fail their checksum when they are read.
        """
        if not len(row_keys):
            return compute(np.empty(0, int))

        def compute_template_row() -> NDArray[Any]:
            first_row = compute(np.array([0]))[0]
            return np.zeros_like(first_row)

        # The files have no header, so a separate entry records the length and the dtype of a row.
        template_row = self.get_or_compute_array(f"a row of {name}", cache_key, compute_template_row)
        with (
            self._lock_entry_files(name, cache_key, "keys", "rows") as (index_path, data_path),
            data_path.open("ab") as data_file,
            index_path.open("ab") as index_file,
        ):
            # Discard whatever an interrupted process left partly written.
            stored_count = min(data_file.tell() // template_row.nbytes, index_file.tell() // _INDEX_ENTRY_BYTES)
            index_entries: Integers = np.fromfile(index_path, _UINT64, 2 * stored_count).reshape(-1, 2)
            data_file.truncate(stored_count * template_row.nbytes)
            index_file.truncate(index_entries.nbytes)

            file_rows = find_indices(row_keys, index_entries[:, 0])
            missing_rows = _drop_repeated_keys(np.flatnonzero(file_rows < 0), row_keys)
            index_chunks: list[Integers] = [index_entries]
            batch_starts = range(0, len(missing_rows), COMPUTE_BATCH_SIZE)
            for start in track_progress(batch_starts, len(batch_starts), f"Working out {name}"):
                batch_rows = missing_rows[start : start + COMPUTE_BATCH_SIZE]
                batch_keys = row_keys[batch_rows]
                batch_values = np.ascontiguousarray(compute(batch_rows), template_row.dtype)
                data_file.write(batch_values.tobytes())
                batch_entries = np.column_stack([batch_keys, _compute_row_checksums(batch_values, batch_keys)])
                index_file.write(batch_entries.tobytes())
                index_chunks.append(batch_entries)

            index_entries = np.concatenate(index_chunks)
            if len(missing_rows):
                file_rows = find_indices(row_keys, index_entries[:, 0])
            checksums = index_entries[file_rows, 1]
            return _DiskMatrix(data_path, index_path, row_keys, file_rows, checksums, template_row, compute)

    @contextlib.contextmanager
    def _lock_entry_files(self, name: str, cache_key: object, *suffixes: str) -> Iterator[list[Path]]:
        """Lock the entry `name` across processes, delete its files for other keys, and yield a path for each suffix.

        Raises:
            SfumatoError: An `OSError` occurred, here or within the block.
        """
        name_digest = compute_digest(name)
        key_digest = compute_digest((FORMAT_VERSION, cache_key))
        paths = [self.directory / f"{name_digest}-{key_digest}.{suffix}" for suffix in suffixes]
        try:
            self.directory.mkdir(exist_ok=True)
            with FileLock(self.directory / f"{name_digest}.lock"):
                for stale_path in set(self.directory.glob(f"{name_digest}-*")) - set(paths):
                    # Windows cannot delete a file that another process has open.
                    with contextlib.suppress(PermissionError):
                        stale_path.unlink()
                yield paths
        except OSError as error:
            raise SfumatoError(
                f"{self.directory} cannot be written ({error.strerror}).", "Check the folder and the free disk space."
            ) from error


class _DiskMatrix:
    """A `Matrix` that reads and verifies only the indexed rows, so that memory use does not grow with the collection.

    Args:
        data_path: The file of rows.
        index_path: The file of keys and checksums. It is only needed to delete a damaged entry.
        row_keys: The key of each row of the matrix.
        file_rows: For each row of the matrix, its index in the file of rows.
        checksums: The expected checksum of each row of the matrix.
        template_row: An array with the length and the dtype of a row.
        compute: The function that recomputes damaged rows.
    """

    def __init__(
        self,
        data_path: Path,
        index_path: Path,
        row_keys: Integers,
        file_rows: Integers,
        checksums: Integers,
        template_row: NDArray[Any],
        compute: ComputeRows,
    ) -> None:
        self._file = data_path.open("rb", buffering=0)
        self._file_lock = threading.Lock()
        self._undeleted_paths = [data_path, index_path]
        self._row_keys = row_keys
        self._file_rows = file_rows
        self._checksums = checksums
        self._template_row = template_row
        self._compute = compute
        weakref.finalize(self, self._file.close)

    def __len__(self) -> int:
        return len(self._row_keys)

    def __getitem__(self, rows: slice | NDArray[Any], /) -> NDArray[Any]:
        """Read `rows`. Those that fail their checksum are recomputed, and the entry is then deleted from disk."""
        values = self._read_file_rows(self._file_rows[rows])
        if not values.size:
            return values
        actual_checksums = _compute_row_checksums(values, self._row_keys[rows])
        damaged_indices = np.flatnonzero(actual_checksums != self._checksums[rows])
        if len(damaged_indices):
            requested_rows = np.arange(len(self))[rows]
            for batch_indices in split_rows(damaged_indices):
                values[batch_indices] = self._compute(requested_rows[batch_indices])
            self._delete_files()
        return values

    def _read_file_rows(self, file_rows: Integers) -> NDArray[Any]:
        """Read `file_rows` without verifying them. Rows beyond the end of the file are zero."""
        row_count = len(file_rows)
        values = np.zeros((row_count, len(self._template_row)), self._template_row.dtype)
        if not values.size:
            return values
        row_bytes = self._template_row.nbytes
        output_buffer = values.data.cast("B")
        # Each run of consecutive rows in the file, up to `ROWS_PER_CHUNK` long, is read with one call.
        is_run_start = (np.diff(file_rows, prepend=-2) != 1) | (np.arange(row_count) % ROWS_PER_CHUNK == 0)
        run_starts = np.flatnonzero(is_run_start).tolist()
        run_ends = [*run_starts[1:], row_count]
        first_file_rows = file_rows[is_run_start].tolist()
        with self._file_lock:
            for start, end, file_row in zip(run_starts, run_ends, first_file_rows, strict=True):
                self._file.seek(file_row * row_bytes)
                self._file.readinto(output_buffer[start * row_bytes : end * row_bytes])
        return values

    def _delete_files(self) -> None:
        """Try once to delete each of the entry's files, so that the next lookup rebuilds them."""
        # The index is deleted first. Windows cannot delete the open data file, but without an index it gets truncated.
        with contextlib.suppress(OSError):
            while self._undeleted_paths:
                self._undeleted_paths.pop().unlink()


def _drop_repeated_keys(rows: Integers, row_keys: Integers) -> Integers:
    """Return, in ascending order, the first of `rows` for each distinct value of `row_keys[rows]`."""
    _, first_indices = np.unique(row_keys[rows], return_index=True)
    return np.sort(rows[first_indices])


def _convert_tree_to_table(tree: ColumnTree) -> pyarrow.Table:
    """Convert `tree` to an Arrow table with one row, in which each cell is a list that contains a whole leaf.

    A column's name is a JSON array of the leaf's key path and of whether the leaf is a Series.
    """
    columns = {}
    for key_path, leaf in _iter_leaves(tree):
        column_name = json.dumps([key_path, isinstance(leaf, pd.Series)])
        values = pyarrow.array(leaf)
        columns[column_name] = pyarrow.LargeListArray.from_arrays([0, len(values)], values)
    return pyarrow.table(columns)


def _convert_table_to_tree(table: pyarrow.Table) -> ColumnTree:
    """Invert `_convert_tree_to_table`."""
    tree: ColumnTree = {}
    for column_name, column in zip(table.column_names, table.columns, strict=True):
        key_path, is_series = json.loads(column_name)
        *parent_keys, leaf_key = key_path
        parent = tree
        for key in parent_keys:
            parent = parent.setdefault(key, {})
        values = column[0].values
        parent[leaf_key] = _convert_to_series(values) if is_series else values.to_numpy(zero_copy_only=False)
    return tree


def _iter_leaves(tree: ColumnTree, parent_keys: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Yield the key path and the value of each leaf of `tree`, depth first."""
    for key, node in tree.items():
        key_path = (*parent_keys, key)
        if isinstance(node, dict):
            yield from _iter_leaves(node, key_path)
        else:
            yield key_path, node


def _convert_to_series(values: pyarrow.Array) -> pd.Series:
    """Convert an Arrow array to a Series, with the `str` dtype for text and a NumPy dtype otherwise."""
    if pyarrow.types.is_large_string(values.type):
        return pd.Series(values, dtype="str")
    return pd.Series(values.to_numpy())


def _compute_row_checksums(values: NDArray[Any], row_keys: Integers) -> Integers:
    """Return a uint64 checksum for each row of `values`: the sum of its words plus the complement of its key."""
    word_dtype = np.uint32 if values[0].nbytes % 4 == 0 else np.uint8
    words: NDArray[Any] = values.view(word_dtype)
    return words.sum(axis=1, dtype=_UINT64) + ~row_keys.astype(_UINT64)


def _compute_crc32(content: bytes) -> bytes:
    """Return the CRC-32 of `content` as four bytes. The initial value of 1 makes it non-zero for empty content."""
    return zlib.crc32(content, 1).to_bytes(_CRC32_BYTES)
