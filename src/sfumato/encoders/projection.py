"""Standardisation and principal component analysis (PCA) of features."""

from dataclasses import dataclass

import numpy as np

from sfumato.arrays import Floats
from sfumato.encoders.encoder import Encoder

MAX_SAMPLE_ROWS = 20_000


@dataclass(frozen=True)
class PrincipalComponents:
    """A fitted PCA, which is applied as `(features - mean) * scale @ axes`.

    Attributes:
        mean: The mean of each feature.
        scale: The factor that standardises each feature.
        axes: The orthonormal principal axes, with shape (dimension, component_count).
        variances: The variance along each axis.
    """

    mean: Floats
    scale: Floats
    axes: Floats
    variances: Floats


def fit_standardisation(features: Floats, encoder: Encoder) -> tuple[Floats, Floats]:
    """Return the mean and scale that give `(features - mean) * scale` a total variance of 1.

    If `encoder` has several feature blocks, the pooled block gets half of that variance.
    """
    sample = _subsample_rows(features)
    mean = sample.mean(axis=0)
    std = sample.std(axis=0)
    variance_weights = np.ones_like(mean)
    encoder.get_pooled_block(variance_weights)[:] = max(encoder.block_count - 1, 1)
    # In a small or homogeneous set, a feature can be nearly constant by chance.
    min_std = 0.1 * std.mean() + 1e-6
    return mean, np.sqrt(variance_weights / variance_weights.sum()) / np.maximum(std, min_std)


def fit_pca(features: Floats, encoder: Encoder, component_count: int) -> PrincipalComponents:
    """Fit up to `component_count` principal components to the standardised `features` by randomised SVD."""
    from sklearn.utils.extmath import randomized_svd

    mean, scale = fit_standardisation(features, encoder)
    sample = _subsample_rows(features)
    sample -= mean
    sample *= scale
    _, singular_values, axes = randomized_svd(sample, min(component_count, *sample.shape), n_iter=3, random_state=0)
    return PrincipalComponents(mean, scale, axes.T, singular_values**2 / len(sample))


def _subsample_rows(features: Floats) -> Floats:
    """Return a float32 copy of at most `MAX_SAMPLE_ROWS` evenly spaced rows."""
    stride = 1 + len(features) // MAX_SAMPLE_ROWS
    return features[::stride].astype(np.float32)
