"""Two-dimensional map layouts of vectors, by PCA followed by t-SNE."""

import math
from collections.abc import Callable

import numpy as np

from sfumato.arrays import Floats, Integers, Matrix, split_rows
from sfumato.progress import track_progress
from sfumato.similarity.search.index import VectorIndex
from sfumato.threads import WORKER_COUNT

PCA_DIMENSION = 50
PERPLEXITY = 30
# Above this count, t-SNE runs on a sample, and the other points are positioned by their nearest neighbours.
MAX_TSNE_POINTS = 20_000
# Below this count, the first two principal components are the layout.
MIN_TSNE_POINTS = 8
NEIGHBOUR_COUNT = 5


def compute_layout(vectors: Matrix, rows: Integers) -> Floats:
    """Return map coordinates for `vectors[rows]`, shape (rows, 2), scaled to leave about one unit square per point."""
    if len(rows) < 2:
        return np.zeros((len(rows), 2), np.float32)
    is_sampled = np.zeros(len(rows), bool)
    is_sampled[np.random.default_rng(0).permutation(len(rows))[:MAX_TSNE_POINTS]] = True
    sample = vectors[rows[is_sampled]]
    apply_pca = _fit_pca_transform(sample)
    embedding = _embed_in_plane(apply_pca(sample))
    coordinates = np.empty((len(rows), 2), np.float32)
    coordinates[is_sampled] = (embedding - embedding.mean(axis=0)) * 0.45 * len(rows) ** 0.5 / (embedding.std() + 1e-9)
    if not is_sampled.all():
        coordinates[~is_sampled] = project_new_points(
            vectors, rows[~is_sampled], rows[is_sampled], coordinates[is_sampled]
        )
    return coordinates


def _embed_in_plane(points: Floats) -> Floats:
    """Return the Barnes-Hut t-SNE embedding of `points`, or their first two columns if they are few or identical."""
    leading_components = np.pad(points, ((0, 0), (0, 2)))[:, :2]
    if len(points) < MIN_TSNE_POINTS or not leading_components.any():
        return leading_components
    from openTSNE import TSNE

    tsne = TSNE(
        perplexity=min(PERPLEXITY, (len(points) - 1) / 3),
        n_iter=300,
        early_exaggeration_iter=150,
        neighbors="exact",
        n_jobs=WORKER_COUNT,
        random_state=0,
        negative_gradient_method="bh",
    )
    return np.array(tsne.fit(points))


def project_new_points(vectors: Matrix, new_rows: Integers, existing_rows: Integers, coordinates: Floats) -> Floats:
    """Return coordinates for `new_rows`, shape (rows, 2), on the map whose `existing_rows` are at `coordinates`.

    Each new point goes to the medoid of its nearest neighbours on the map, plus Gaussian jitter. The mean of the
    neighbours could fall between two clusters.
    """
    stride = math.ceil(len(existing_rows) / MAX_TSNE_POINTS)
    sample = vectors[existing_rows[::stride]]
    sample_coordinates = coordinates[::stride]
    apply_pca = _fit_pca_transform(sample)
    index = VectorIndex(apply_pca(sample))
    chunks = split_rows(new_rows)
    medoids = []
    for rows in track_progress(chunks, len(chunks), "Placing works on the map"):
        neighbour_indices, _ = index.find_nearest_batch(apply_pca(vectors[rows]), NEIGHBOUR_COUNT)
        neighbour_coordinates = sample_coordinates[neighbour_indices]
        pairwise_distances = np.linalg.norm(neighbour_coordinates[:, :, None] - neighbour_coordinates[:, None], axis=3)
        medoid_indices = pairwise_distances.sum(axis=2).argmin(axis=1)
        medoids.append(neighbour_coordinates[np.arange(len(rows)), medoid_indices])
    # The more points there are per sampled point, the more room they need around it.
    jitter_scale = max(1, 0.25 * ((len(new_rows) + len(existing_rows)) / len(sample)) ** 0.5)
    jitter = np.random.default_rng(0).normal(0, jitter_scale, (len(new_rows), 2)).astype(np.float32)
    return np.concatenate(medoids) + jitter


def _fit_pca_transform(sample: Floats) -> Callable[[Floats], Floats]:
    """Fit PCA to `sample` by randomized SVD, and return a function that projects vectors onto the components."""
    from sklearn.utils.extmath import randomized_svd

    mean = sample.mean(axis=0)
    _, _, components = randomized_svd(sample - mean, min(PCA_DIMENSION, *sample.shape), n_iter=3, random_state=0)
    return lambda vectors: (vectors - mean) @ components.T
