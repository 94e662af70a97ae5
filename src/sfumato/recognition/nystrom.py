"""The basis of the Nyström approximation of an RBF kernel: a PCA projection, and centres sampled from the data."""

from dataclasses import dataclass

import numpy as np

from sfumato.arrays import Floats, Integers, iter_chunks, split_rows
from sfumato.encoders.encoder import Encoder
from sfumato.encoders.projection import fit_pca
from sfumato.store.model_directories import ModelArrays

# The RBF kernel's gamma. It is folded into the feature scale, so the mean squared distance between two pictures is
# 2 * GAMMA and the kernel is exp(-squared_distance).
GAMMA = 0.35
INT8_MAX = 127


class NystromBasis:
    """A PCA projection and the kernel centres (landmarks) in its subspace.

    It reads the projection from the arrays "mean", "scale" and "axes", and dequantizes the int8 "centres" with
    "centre_step".

    Attributes:
        centres: Shape (centres, components).
    """

    def __init__(self, arrays: ModelArrays) -> None:
        self._mean = arrays["mean"]
        self._scale = arrays["scale"]
        self._axes = arrays["axes"].astype(np.float32)
        self.centres = arrays["centres"] * arrays["centre_step"]
        self._centre_squared_norms = np.square(self.centres).sum(axis=1)

    def project(self, features: Floats) -> tuple[Floats, Floats]:
        """Return the PCA coordinates, shape (pictures, components), and each picture's squared reconstruction error."""
        return _project_features(features, self._mean, self._scale, self._axes)

    def compute_squared_distances(self, points: Floats) -> Floats:
        """Return the squared Euclidean distances from projected `points` to the centres, shape (points, centres)."""
        squared_distances = points @ self.centres.T
        squared_distances *= -2
        squared_distances += self._centre_squared_norms
        squared_distances += np.square(points).sum(axis=1, keepdims=True)
        return squared_distances


def _project_features(features: Floats, mean: Floats, scale: Floats, axes: Floats) -> tuple[Floats, Floats]:
    """Standardize `features`, and return their coordinates on the orthonormal `axes` and their squared residuals."""
    standardized = (features - mean) * scale
    points = standardized @ axes
    squared_residuals = np.square(standardized).sum(axis=1) - np.square(points).sum(axis=1)
    return points, np.maximum(squared_residuals, 0)


@dataclass(frozen=True)
class FittedNystromBasis:
    """A Nyström basis, with the projections of the rows that it was fitted to.

    Attributes:
        arrays: The arrays to store.
        basis: The basis that those arrays define.
        points: The PCA coordinates of the training rows, shape (rows, components).
        squared_residuals: Their squared reconstruction errors, shape (rows,).
        centre_rows: The training row of each centre, shape (centres,).
    """

    arrays: ModelArrays
    basis: NystromBasis
    points: Floats
    squared_residuals: Floats
    centre_rows: Integers

    def compute_novelty_scores(self, groups: Integers) -> Floats:
        """Return each training row's squared distance to the nearest centre of another group, plus its residual.

        The distance is capped at twice the mean squared distance between pictures.
        """
        centre_groups = groups[self.centre_rows]
        nearest_distances = [
            self.basis.compute_squared_distances(self.points[rows]).min(
                axis=1, where=groups[rows, None] != centre_groups, initial=4 * GAMMA
            )
            for rows in split_rows(np.arange(len(groups)))
        ]
        return np.concatenate(nearest_distances) + self.squared_residuals


def fit_nystrom_basis(
    features: Floats, encoder: Encoder, sample_weights: Floats, max_shape: tuple[int, int], seed: int
) -> FittedNystromBasis:
    """Fit a PCA projection to `features`, and sample centres without replacement, in proportion to `sample_weights`.

    `max_shape` is the maximum number of centres and of principal components.
    """
    max_centres, max_components = max_shape
    pca = fit_pca(features, encoder, max_components)
    scale = pca.scale * np.float32(GAMMA**0.5)
    # The training rows are projected with the axes as they are stored, so that inference gives the same coordinates.
    axes = pca.axes.astype(np.float16)
    projections = [
        _project_features(chunk, pca.mean, scale, axes.astype(np.float32)) for chunk in iter_chunks(features)
    ]
    point_chunks, residual_chunks = zip(*projections, strict=True)
    points = np.concatenate(point_chunks)
    squared_residuals = np.concatenate(residual_chunks)

    rng = np.random.default_rng(seed)
    centre_count = min(max_centres, len(points))
    centre_rows = np.sort(rng.choice(len(points), centre_count, replace=False, p=sample_weights / sample_weights.sum()))
    quantization_scales = np.abs(points[centre_rows]).max(axis=0) / INT8_MAX + np.float32(1e-12)
    arrays: ModelArrays = {
        "mean": pca.mean,
        "scale": scale,
        "axes": axes,
        "centre_step": quantization_scales,
        "centres": np.round(points[centre_rows] / quantization_scales).astype(np.int8),
    }
    return FittedNystromBasis(arrays, NystromBasis(arrays), points, squared_residuals, centre_rows)
