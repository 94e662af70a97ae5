"""Array types and array functions that every layer uses."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

# An sRGB image of shape (height, width, 3).
Pixels = NDArray[np.uint8]
Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]

ROWS_PER_CHUNK = 2048
_MIN_NORM = 1e-12
_HEX_DIGITS_PER_UINT64 = 16


class Matrix(Protocol):
    """A two-dimensional array that may be stored on disk. Indexing reads the selected rows, and `[:]` reads all."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: slice | NDArray[Any], /) -> NDArray[Any]: ...


def l2_normalize(vectors: Floats) -> Floats:
    """Scale `vectors` to unit length along the last axis. A zero vector stays zero."""
    norms = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.maximum(norms, _MIN_NORM)


def iter_chunks(matrix: Matrix, rows_per_chunk: int = ROWS_PER_CHUNK) -> Iterator[Floats]:
    """Yield consecutive row slices of `matrix` as float32, so that float16 features are never all converted at once.

    An empty matrix yields one empty chunk.
    """
    for start in range(0, max(len(matrix), 1), rows_per_chunk):
        yield np.asarray(matrix[start : start + rows_per_chunk], dtype=np.float32)


def split_rows(rows: Integers) -> list[Integers]:
    """Split `rows` into one or more chunks of nearly equal length, each with at most `ROWS_PER_CHUNK` elements."""
    chunk_count = 1 + len(rows) // ROWS_PER_CHUNK
    return np.array_split(rows, chunk_count)


def softmax(logits: Floats) -> Floats:
    """Convert `logits` to probabilities that sum to 1 along the last axis."""
    exponentials = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return exponentials / exponentials.sum(axis=-1, keepdims=True)


def truncate_hashes(content_hashes: Sequence[str]) -> Integers:
    """Return the first 64 bits of each hexadecimal hash as uint64. Models record their training pictures this way."""
    prefixes = [int(content_hash[:_HEX_DIGITS_PER_UINT64], 16) for content_hash in content_hashes]
    return np.array(prefixes, dtype=np.uint64)


def find_indices(queries: Integers, values: Integers) -> Integers:
    """Return the index of the last occurrence of each of `queries` in `values`, or -1 if it does not occur."""
    if not len(values):
        return np.full(len(queries), -1)
    order = np.argsort(values, kind="stable")
    indices = order[np.searchsorted(values[order], queries, side="right") - 1]
    return np.where(values[indices] == queries, indices, -1)
