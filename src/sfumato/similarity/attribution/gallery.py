"""A gallery (reference set) of works, and the local kernel ridge regression weights of a picture's neighbours in it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sfumato.arrays import Floats, Integers, Matrix, split_rows
from sfumato.evaluation.splits import Mask
from sfumato.similarity.search.index import VectorIndex, argsmallest

NEIGHBOUR_COUNT = 256
# The RBF kernel's gamma, for squared distances in units of their mean among the neighbours.
KERNEL_GAMMA = 0.6
L2_PENALTY = 0.2
CALIBRATION_SAMPLE_SIZE = 600
# A batch of up to this many queries is compared with every work.
SMALL_BATCH_SIZE = 128
# More queries than this are clustered into batches of about `LARGE_BATCH_SIZE`.
CLUSTERING_THRESHOLD = 2000
LARGE_BATCH_SIZE = 400
# A large batch is compared only with this many works, the nearest to its mean.
MAX_COMPARED_ROWS = 16_000
# k-means is fitted to a sample of this many rows per cluster.
SAMPLES_PER_CLUSTER = 50


class KernelWeights(NamedTuple):
    """A picture's neighbours, the nearest first. Every array has shape (neighbours,).

    Attributes:
        rows: The rows of the neighbours.
        distances: Their Euclidean distances to the picture.
        weights: Their kernel ridge regression weights, which can be negative.
        similarities: 1 - squared distance / mean squared distance between neighbours.
    """

    rows: Integers
    distances: Floats
    weights: Floats
    similarities: Floats


class Gallery:
    """The rows of a vector index that can serve as evidence, which `member_mask` marks."""

    def __init__(self, index: VectorIndex, member_mask: Mask) -> None:
        self._index = index
        self.member_mask = member_mask

    def find_neighbours(self, vector: Floats, excluded: Mask) -> Integers:
        """Return the rows of up to `NEIGHBOUR_COUNT` members that are not `excluded`, the nearest to `vector` first."""
        rows, _ = self._index.find_nearest(vector, NEIGHBOUR_COUNT, self.member_mask & ~excluded)
        return rows

    def iter_neighbours(self, vectors: Floats, groups: Integers, excluded_groups: Sequence[int]) -> Iterator[Integers]:
        """Yield the neighbour rows of each query in one batch from `batch_by_similarity`.

        Args:
            vectors: The queries, shape (queries, dimension).
            groups: The group id of every row in the index.
            excluded_groups: The group id to exclude for each query.
        """
        index = self._index
        member_mask = self.member_mask
        searched_rows: Integers = np.arange(len(groups))
        if len(vectors) > SMALL_BATCH_SIZE:
            squared_distances = index.prepare_query(vectors.mean(axis=0)).estimated_squared_distances
            searched_rows = argsmallest(np.where(member_mask, squared_distances, np.float32("nan")), MAX_COMPARED_ROWS)
            index = VectorIndex(index.vectors[searched_rows])
            member_mask = member_mask[searched_rows]
            groups = groups[searched_rows]
        queries = index.prepare_queries(vectors) if len(vectors) else ()
        for query, excluded_group in zip(queries, excluded_groups, strict=True):
            indices, _ = index.rerank_shortlist(query, NEIGHBOUR_COUNT, member_mask & (groups != excluded_group))
            yield searched_rows[indices]

    def compute_kernel_weights(self, vector: Floats, neighbour_rows: Integers) -> KernelWeights:
        """Return the weights (K + L2_PENALTY * I)⁻¹ k of kernel ridge regression at `vector`.

        K is the RBF kernel among the neighbours, and k is the kernel between them and `vector`. Similar neighbours
        share one weight, so what a whole period has in common counts for little. With under two neighbours, the weights
        and the similarities are zero.
        """
        count = len(neighbour_rows)
        offsets = self._index.vectors[neighbour_rows].reshape(count, len(vector)) - vector
        squared_distances = np.vecdot(offsets, offsets)
        distances = np.sqrt(squared_distances)
        if count < 2:
            return KernelWeights(neighbour_rows, distances, np.zeros(count), np.zeros(count))
        pairwise_squared_distances = squared_distances[:, None] + squared_distances - 2 * (offsets @ offsets.T)
        mean_squared_distance = pairwise_squared_distances.sum() / (count * (count - 1)) + 1e-9
        kernel = np.exp(-KERNEL_GAMMA * pairwise_squared_distances / mean_squared_distance)
        query_kernel = np.exp(-KERNEL_GAMMA * squared_distances / mean_squared_distance)
        weights = np.linalg.solve(kernel + L2_PENALTY * np.eye(count, dtype=kernel.dtype), query_kernel)
        return KernelWeights(neighbour_rows, distances, weights, 1 - squared_distances / mean_squared_distance)


def sample_rows(mask: Mask, count: int = CALIBRATION_SAMPLE_SIZE) -> Integers:
    """Return a reproducible random sample of up to `count` of the rows in `mask`, in ascending order."""
    return np.sort(np.random.default_rng(0).permutation(np.flatnonzero(mask))[:count])


def batch_by_similarity(vectors: Matrix, rows: Integers) -> list[Integers]:
    """Split query `rows` into small consecutive batches, or into k-means clusters if works and queries are many."""
    if len(vectors) <= MAX_COMPARED_ROWS or len(rows) <= CLUSTERING_THRESHOLD:
        return np.array_split(rows, 1 + len(rows) // SMALL_BATCH_SIZE)
    from sklearn.cluster import KMeans

    # With fewer clusters, a batch could span more works than the `MAX_COMPARED_ROWS` that it is compared with.
    min_cluster_count = 4 * len(vectors) // MAX_COMPARED_ROWS
    cluster_count = min(max(len(rows) // LARGE_BATCH_SIZE, min_cluster_count), len(rows))
    train_rows = np.sort(np.random.default_rng(0).permutation(rows)[: SAMPLES_PER_CLUSTER * cluster_count])
    kmeans = KMeans(cluster_count, init="random", n_init=1, max_iter=6, random_state=0).fit(vectors[train_rows])
    assignments = np.concatenate([kmeans.predict(vectors[chunk_rows]) for chunk_rows in split_rows(rows)])
    return np.split(rows[np.argsort(assignments, kind="stable")], np.cumsum(np.bincount(assignments))[:-1])
