"""k-nearest-neighbour search for many rows at once, by brute force or with an inverted file (IVF) index."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from sfumato.arrays import ROWS_PER_CHUNK, Floats, Integers, Matrix, l2_normalize, split_rows
from sfumato.evaluation.splits import Mask
from sfumato.progress import track_progress
from sfumato.similarity.search.index import VectorIndex

# k-means is fitted to a sample of this many rows per cluster.
_SAMPLES_PER_CLUSTER = 30
# This many queries estimate an accuracy to within one percentage point. Querying every row would take quadratic time.
MAX_QUERIES = 10_000


def find_nearest_rows(
    vectors: Matrix,
    query_rows: Integers,
    neighbour_count: int,
    max_exact_pairs: float = np.inf,
    probe_count: int = 0,
    groups: Integers | None = None,
) -> tuple[Integers, Floats]:
    """Find the nearest neighbours of `query_rows` among all rows of `vectors`.

    Args:
        vectors: Shape (rows, dimension).
        query_rows: The rows to find neighbours for.
        neighbour_count: The number of neighbours per query.
        max_exact_pairs: If queries * rows exceeds this, the search is approximate: the rows are divided into about
            √rows clusters, and each query is compared only with the nearest clusters.
        probe_count: The number of clusters per query in an approximate search.
        groups: Rows in a query's own group are excluded. By default, only the query itself is.

    Returns:
        The neighbours' rows, the nearest first, and their squared distances. Both have shape (queries,
        neighbour_count), and are padded with -1 and infinity.
    """
    if groups is None:
        groups = np.arange(len(vectors))
    neighbour_rows = np.full((len(query_rows), neighbour_count), -1)
    squared_distances = np.full(neighbour_rows.shape, np.inf, np.float32)
    # A block is some rows, and the indices in `query_rows` of the queries to compare them with.
    blocks: list[tuple[Integers, Integers]]
    if len(query_rows) * len(vectors) <= max_exact_pairs:
        all_query_indices = np.arange(len(query_rows))
        blocks = [(rows, all_query_indices) for rows in split_rows(np.arange(len(vectors)))]
    else:
        blocks = _build_ivf_blocks(vectors, query_rows, probe_count)
    for block_rows, block_query_indices in track_progress(blocks, len(blocks), "Finding neighbours"):
        if not len(block_rows):
            continue
        index = VectorIndex(vectors[block_rows])
        for query_indices in split_rows(block_query_indices):
            rows = query_rows[query_indices]
            is_same_group = groups[rows, None] == groups[block_rows]
            new_indices, new_distances = index.find_nearest_batch(vectors[rows], neighbour_count, is_same_group)
            # The sort is stable, so the padding stays ahead of excluded rows, whose distance is also infinite.
            merged_distances = np.hstack([squared_distances[query_indices], new_distances])
            merged_rows = np.hstack([neighbour_rows[query_indices], block_rows[new_indices]])
            order = merged_distances.argsort(axis=1, kind="stable")[:, :neighbour_count]
            squared_distances[query_indices] = np.take_along_axis(merged_distances, order, 1)
            neighbour_rows[query_indices] = np.take_along_axis(merged_rows, order, 1)
    return neighbour_rows, squared_distances


def _build_ivf_blocks(vectors: Matrix, query_rows: Integers, probe_count: int) -> list[tuple[Integers, Integers]]:
    """Cluster the rows by k-means, and pair each chunk of a cluster with the indices of the queries that probe it."""
    from sklearn.cluster import KMeans

    cluster_count = round(len(vectors) ** 0.5)
    probe_count = min(probe_count, cluster_count)
    train_rows = np.sort(np.random.default_rng(0).permutation(len(vectors))[: _SAMPLES_PER_CLUSTER * cluster_count])
    sample = vectors[train_rows]
    mean = sample.mean(axis=0)
    kmeans = KMeans(cluster_count, init="random", n_init=1, max_iter=6, random_state=0).fit(sample)
    # Rows are assigned by direction, because by distance a centroid near the mean would be the nearest to every row.
    directions = l2_normalize(kmeans.cluster_centers_ - mean)
    assignments = np.empty(len(vectors), np.int32)
    probed_clusters = np.empty((len(vectors), probe_count), np.int32)
    for start in range(0, len(vectors), ROWS_PER_CHUNK):
        chunk = slice(start, start + ROWS_PER_CHUNK)
        similarities = (vectors[chunk] - mean) @ directions.T
        assignments[chunk] = similarities.argmax(axis=1)
        probed_clusters[chunk] = np.argpartition(-similarities, probe_count - 1, axis=1)[:, :probe_count]
    rows_by_cluster = _group_indices_by_value(assignments, cluster_count)
    probes_by_cluster = _group_indices_by_value(probed_clusters[query_rows].ravel(), cluster_count)
    return [
        (chunk_rows, probe_indices // probe_count)
        for cluster_rows, probe_indices in zip(rows_by_cluster, probes_by_cluster, strict=True)
        for chunk_rows in split_rows(cluster_rows)
    ]


def _group_indices_by_value(values: Integers, value_count: int) -> list[Integers]:
    """Return the indices at which `values` equals 0, then 1, and so on up to `value_count` - 1."""
    boundaries = np.cumsum(np.bincount(values, minlength=value_count))[:-1]
    return np.split(np.argsort(values, kind="stable"), boundaries)


def evaluate_knn(vectors: Floats, labels: Integers, groups: Integers, k_values: Sequence[int]) -> dict[int, Mask]:
    """Return, for each k, whether leave-one-group-out k-nearest-neighbour classification is correct for each query.

    The queries are up to `MAX_QUERIES` of the rows whose label also occurs in another group. A tied vote goes to the
    label of the nearest neighbour among the tied labels.
    """
    group_counts_by_label = np.bincount(np.unique([labels, groups], axis=1)[0])
    eligible_rows = np.flatnonzero(group_counts_by_label[labels] > 1)
    query_rows = np.sort(np.random.default_rng(0).permutation(eligible_rows)[:MAX_QUERIES])
    neighbour_rows, _ = find_nearest_rows(vectors - vectors.mean(axis=0), query_rows, max(k_values), groups=groups)
    neighbour_labels = [labels[rows[rows >= 0]].tolist() for rows in neighbour_rows]
    is_correct = {}
    for k in k_values:
        predictions = np.array([Counter(votes[:k]).most_common(1)[0][0] for votes in neighbour_labels])
        is_correct[k] = predictions == labels[query_rows]
    return is_correct
