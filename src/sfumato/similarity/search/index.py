"""Nearest-neighbour search: exact brute force, or SimHash codes with exact reranking for large collections."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sfumato.arrays import Floats, Integers, Matrix, iter_chunks
from sfumato.evaluation.splits import Mask

# Up to this many rows, an exact search is no slower than an approximate search over a million rows.
MAX_EXACT_SEARCH_ROWS = 120_000
CODE_BITS = 1024
# The number of rows, the nearest by their codes, that are reranked by exact distance.
SHORTLIST_SIZE = 2000
QUERY_BATCH_SIZE = 192
_ROWS_PER_SCAN = 65_536
# The estimated cosine between two vectors, indexed by the Hamming distance between their codes.
_COSINE_BY_HAMMING_DISTANCE = np.cos(np.pi * np.arange(CODE_BITS + 1) / CODE_BITS).astype(np.float32)
_BOUND_SAMPLE_STRIDE = 16


class Query(NamedTuple):
    """A query vector and its exact or estimated squared distance to every row of an index, shape (rows,)."""

    vector: Floats
    estimated_squared_distances: Floats


class VectorIndex:
    """An exact Euclidean index that holds its vectors in memory. A search never returns a row of NaN."""

    def __init__(self, vectors: Matrix) -> None:
        self.vectors: Matrix = vectors[:]
        self._squared_norms = np.vecdot(self.vectors[:], self.vectors[:])

    def find_nearest(self, vector: Floats, count: int, allowed: Mask | None = None) -> tuple[Integers, Floats]:
        """Return up to `count` of the `allowed` rows, the nearest to `vector` first, and their distances."""
        return self.rerank_shortlist(self.prepare_query(vector), count, allowed)

    def prepare_query(self, vector: Floats) -> Query:
        """Scan the index for `vector`, so that `rerank_shortlist` can apply several filters to one scan."""
        return next(self.prepare_queries(vector[None]))

    def prepare_queries(self, query_vectors: Floats) -> Iterator[Query]:
        """Yield a `Query` for each row of `query_vectors`, shape (queries, dimension)."""
        for batch in iter_chunks(query_vectors, QUERY_BATCH_SIZE):
            yield from map(Query, batch, self._compute_squared_distances(batch), strict=True)

    def find_nearest_batch(
        self, query_vectors: Floats, count: int, excluded: Mask | None = None
    ) -> tuple[Integers, Floats]:
        """Return each query's nearest rows, unsorted, and their squared distances, both of shape (queries, count).

        `excluded`, shape (queries, rows), makes distances infinite. Such rows are returned only as padding.
        """
        squared_distances = self._compute_squared_distances(query_vectors)
        if excluded is not None:
            squared_distances[excluded] = np.inf
        nearest_rows = np.argpartition(squared_distances, min(count, len(self.vectors)) - 1, axis=1)[:, :count]
        return nearest_rows, np.take_along_axis(squared_distances, nearest_rows, 1)

    def _compute_squared_distances(self, query_vectors: Floats) -> Floats:
        """Return the squared distance from each query to each row, shape (queries, rows)."""
        squared_distances = -2 * query_vectors @ self.vectors[:].T if len(self.vectors) else query_vectors[:, :0]
        squared_distances += self._squared_norms
        squared_distances += np.vecdot(query_vectors, query_vectors)[:, None]
        return squared_distances

    def rerank_shortlist(self, prepared_query: Query, count: int, allowed: Mask | None) -> tuple[Integers, Floats]:
        """Shortlist `allowed` rows by estimated distance, and return the nearest `count` and their exact distances."""
        vector, estimates = prepared_query
        if allowed is not None:
            estimates = np.where(allowed, estimates, np.float32("nan"))
        rows = argsmallest(estimates, self._get_shortlist_size(count))
        differences = self.vectors[rows].reshape(len(rows), len(vector)) - vector
        distances = np.sqrt(np.vecdot(differences, differences))
        order = np.argsort(distances, kind="stable")[:count]
        return rows[order], distances[order]

    def _get_shortlist_size(self, count: int) -> int:
        """Return the number of rows to rerank for `count` results."""
        return count


class SimHashEncoder:
    """Random-hyperplane hashing (SimHash), in which the Hamming distance estimates the angle around `centre`."""

    def __init__(self, centre: Floats) -> None:
        self.centre = centre

    def __call__(self, vectors: Floats) -> Integers:
        """Return uint64 codes, shape (vectors, CODE_BITS / 64 + 1).

        The last word holds the bits of the float64 distance from `centre`.
        """
        offsets = vectors - self.centre
        packed_bits = np.packbits(offsets @ _make_hyperplane_normals(len(self.centre)) > 0, axis=1)
        norms = np.sqrt(np.vecdot(offsets, offsets)).astype(np.float64)
        return np.column_stack([np.ascontiguousarray(packed_bits).view(np.uint64), norms.view(np.uint64)])


@functools.cache
def _make_hyperplane_normals(dimension: int) -> Floats:
    """Return a fixed random matrix, shape (dimension, CODE_BITS), that is orthonormal along its shorter side."""
    # Stored codes depend on this matrix, and NumPy guarantees a stable stream only for the legacy `RandomState`.
    gaussian = np.random.RandomState(0).normal(size=(max(dimension, CODE_BITS), min(dimension, CODE_BITS)))
    orthonormal = np.linalg.qr(gaussian).Q.astype(np.float32)
    return orthonormal if dimension >= CODE_BITS else orthonormal.T


class BinaryCodeIndex(VectorIndex):
    """An approximate index that holds only SimHash codes in memory, and reads just the shortlist's vectors."""

    def __init__(self, vectors: Matrix, hash_encoder: SimHashEncoder, codes: Integers) -> None:
        self.vectors = vectors
        self._hash_encoder = hash_encoder
        # Shape (words, rows), so that a scan reads each word contiguously.
        self._code_words = np.ascontiguousarray(codes[:, :-1].T)
        self._norms = codes[:, -1].view(np.float64).astype(np.float32)

    def prepare_queries(self, query_vectors: Floats) -> Iterator[Query]:
        """Yield queries whose squared distances are estimated from norms and Hamming distances (law of cosines)."""
        for vector, code in zip(query_vectors, self._hash_encoder(query_vectors), strict=True):
            query_words = code[:-1, None]
            query_norm = np.float32(code[-1:].view(np.float64)[0])
            scaled_cosines = 2 * query_norm * _COSINE_BY_HAMMING_DISTANCE
            squared_distances = np.empty_like(self._norms)
            for start in range(0, len(squared_distances), _ROWS_PER_SCAN):
                rows = slice(start, start + _ROWS_PER_SCAN)
                hamming_distances = np.bitwise_count(self._code_words[:, rows] ^ query_words).sum(
                    axis=0, dtype=np.uint16
                )
                norms = self._norms[rows]
                squared_distances[rows] = norms * (norms - scaled_cosines.take(hamming_distances)) + query_norm**2
            yield Query(vector, squared_distances)

    def _get_shortlist_size(self, count: int) -> int:
        return max(SHORTLIST_SIZE, 4 * count)


def argsmallest(values: Floats, count: int) -> Integers:
    """Return the indices of up to `count` of the smallest `values`, ignoring NaN, in ascending order of index."""
    # A strided sample gives an upper bound, which leaves few values to partition.
    sample = values[::_BOUND_SAMPLE_STRIDE]
    bound = np.partition(sample, count)[count] if count < len(sample) else np.inf
    if np.isnan(bound):
        bound = np.inf
    indices = np.flatnonzero(values <= bound)
    if len(indices) <= count:
        return indices
    return np.sort(indices[np.argpartition(values[indices], count)[:count]])
