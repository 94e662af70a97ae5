"""Artist centroids: the mean direction of each artist's securely attributed works, compared by cosine similarity."""

import functools

import numpy as np

from sfumato.arrays import Floats, Integers, Matrix, find_indices, l2_normalize, split_rows
from sfumato.similarity.attribution.gallery import sample_rows

# At full weight, the coarse dimensions of the style space make all artists of one period and country similar.
COARSE_WEIGHT = 0.2
# Typicality is undefined for a work whose artist has fewer other works than this.
MIN_OTHER_WORKS = 2
IMPOSTOR_SAMPLE_SIZE = 2000
# The pseudocount that shrinks the mean over artists toward zero, so that it is fully subtracted only for many artists.
MEAN_SHRINKAGE_COUNT = 10


class ArtistCentroids:
    """The centroid of each artist, to which each identity group contributes one picture.

    Attributes:
        work_counts: The number of distinct works of each artist, shape (artists,).
    """

    def __init__(self, vectors: Matrix, fine_dimension: int, artist_ids: Integers, group_ids: Integers) -> None:
        """Sum the unit vectors of each artist's works.

        Args:
            vectors: Shape (pictures, dimension).
            fine_dimension: The number of leading columns that keep their full weight.
            artist_ids: Shape (pictures,), with -1 for a work that is not securely attributed.
            group_ids: Shape (pictures,). The pictures of a group count as one work.
        """
        from scipy.sparse import csr_array

        self._vectors = vectors
        self._fine_dimension = fine_dimension
        self._artist_ids = artist_ids
        self._group_ids = group_ids
        secure_rows = np.flatnonzero(artist_ids >= 0)
        _, first_indices = np.unique([artist_ids[secure_rows], group_ids[secure_rows]], axis=1, return_index=True)
        self._distinct_rows = np.sort(secure_rows[first_indices])
        self.work_counts = np.bincount(artist_ids[self._distinct_rows])
        self._vector_sums = np.zeros((len(self.work_counts), vectors[:1].shape[1]), np.float32)
        for rows in split_rows(self._distinct_rows):
            chunk_artist_ids, artist_indices = np.unique(artist_ids[rows], return_inverse=True)
            indicator_matrix = csr_array(
                (np.ones(len(rows), np.float32), (artist_indices, np.arange(len(rows)))),
                shape=(len(chunk_artist_ids), len(rows)),
            )
            self._vector_sums[chunk_artist_ids] += indicator_matrix @ self.compute_unit_vectors(rows)

    def compute_unit_vectors(self, rows: Integers) -> Floats:
        """Return the vectors at `rows` with their coarse dimensions down-weighted, at unit length."""
        return self._normalize_vectors(self._vectors[rows])

    def _normalize_vectors(self, vectors: Floats) -> Floats:
        """Return a copy of `vectors` with the coarse dimensions scaled by `COARSE_WEIGHT`, at unit length."""
        weighted = np.array(vectors, np.float32)
        weighted[:, self._fine_dimension :] *= COARSE_WEIGHT
        return l2_normalize(weighted)

    def get_distinct_rows(self, artist_id: int) -> Integers:
        """Return the first row of each of the artist's identity groups."""
        return self._distinct_rows[self._artist_ids[self._distinct_rows] == artist_id]

    def compute_typicality(self, artist_id: int, rows: Integers) -> Floats:
        """Return the cosine similarity of each of `rows` to the artist's leave-one-out centroid.

        The result is NaN where the artist has fewer than `MIN_OTHER_WORKS` other works.
        """
        artist_rows = self.get_distinct_rows(artist_id)
        same_work_indices = find_indices(self._group_ids[rows], self._group_ids[artist_rows])
        is_in_centroid = same_work_indices >= 0
        contributions = np.where(is_in_centroid[:, None], self.compute_unit_vectors(artist_rows[same_work_indices]), 0)
        centroids = l2_normalize(self._vector_sums[artist_id] - contributions)
        cosines = np.vecdot(self.compute_unit_vectors(rows), centroids)
        other_work_counts = len(artist_rows) - is_in_centroid
        return np.where(other_work_counts >= MIN_OTHER_WORKS, cosines, np.nan)

    def compute_centroid_similarity(self, vector: Floats, rows: Integers) -> Floats:
        """Return the cosine similarity of `vector` to the centroid of `rows`, shape (1,)."""
        centroid = l2_normalize(self.compute_unit_vectors(rows).sum(axis=0))
        return self._normalize_vectors(vector[None]) @ centroid

    def compute_false_match_rate(self, artist_id: int, thresholds: Floats) -> Floats:
        """Return the fraction of other artists' works whose cosine to the artist's centroid reaches each threshold."""
        rows, unit_vectors = self._impostor_sample
        centroid = l2_normalize(self._vector_sums[artist_id])
        cosines = np.sort((unit_vectors @ centroid)[self._artist_ids[rows] != artist_id])
        return (len(cosines) - np.searchsorted(cosines, thresholds)) / max(len(cosines), 1)

    @functools.cached_property
    def _impostor_sample(self) -> tuple[Integers, Floats]:
        """The rows and the unit vectors of a fixed sample of the securely attributed works."""
        rows = sample_rows(self._artist_ids >= 0, IMPOSTOR_SAMPLE_SIZE)
        return rows, self.compute_unit_vectors(rows)

    def find_similar_artists(self, artist_id: int, count: int) -> tuple[Integers, Floats]:
        """Return the ids and the cosines of up to `count` artists with similar centred centroids, most similar first.

        Only positive cosines count. One work is a poor estimate of a centroid, so an artist with one work is included
        only if there are too few others.
        """
        centroids = np.divide(self._vector_sums, self.work_counts[:, None].astype(np.float32))
        shrunk_mean = centroids.sum(axis=0) / (len(centroids) + MEAN_SHRINKAGE_COUNT)
        directions = l2_normalize(centroids - shrunk_mean)
        cosines = directions @ directions[artist_id]
        order = np.lexsort((-cosines, self.work_counts < 2))
        similar_ids = order[(order != artist_id) & (cosines[order] > 0)][:count]
        similar_ids = similar_ids[np.argsort(-cosines[similar_ids], kind="stable")]
        return similar_ids, cosines[similar_ids]
