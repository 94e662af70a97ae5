"""Kernel ridge regression with the Nyström approximation, whose cost is linear in the number of pictures."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import linalg

from sfumato.arrays import ROWS_PER_CHUNK, Floats, Integers, iter_chunks, split_rows
from sfumato.encoders.encoder import Encoder
from sfumato.recognition.heads import compress_scores
from sfumato.recognition.nystrom import fit_nystrom_basis

MAX_DIMENSION = 512
MAX_CENTRES = 8192
L2_PENALTY = 0.15
# Added to the diagonal of the centres' kernel matrix, so that its Cholesky factorization succeeds in float32.
JITTER = 1e-3


class ConsistencyRegularization(NamedTuple):
    """The hyperparameters of a head that is trained to score a picture and its augmented copy alike.

    Attributes:
        weight: The cost of a difference between the two scores, relative to a residual of the same size.
        max_centres: Replaces `MAX_CENTRES`.
        l2_penalty: Replaces `L2_PENALTY`.
    """

    weight: float
    max_centres: int
    l2_penalty: float


# Fewer centres and a stronger penalty make the head smoother. Otherwise it is consistent only on the training pictures.
DEFAULT_CONSISTENCY = ConsistencyRegularization(weight=1.0, max_centres=4096, l2_penalty=0.5)


class KernelRidgeHead:
    """A classifier head that fits centred one-hot or soft targets by weighted least squares, with an RBF kernel.

    Let K be the weighted kernel between the pictures and the centres, Y the weighted targets, and C the kernel among
    the centres. The weights solve (KᵀK + l2_penalty * C) weights = KᵀY.

    Attributes:
        fitted_basis: The Nyström basis, and the projections of the training pictures.
        arrays: The arrays to store: those of the basis, and "weights", shape (centres, labels).
    """

    # The inverse temperature that calibration finds on large data sets. It is the prior mean for small ones.
    prior_gain = 2.0

    def __init__(
        self,
        features: Floats,
        labels: Integers | Floats,
        sample_weights: Floats,
        encoder: Encoder,
        seed: int,
        augmented_features: Floats | None,
        consistency: ConsistencyRegularization = DEFAULT_CONSISTENCY,
    ) -> None:
        """Fit the head.

        Args:
            features: Shape (pictures, dimension).
            labels: Class indices, shape (pictures,), or soft labels, shape (pictures, labels).
            sample_weights: Shape (pictures,).
            encoder: The encoder that produced the features.
            seed: The seed for sampling the centres.
            augmented_features: The features of an augmented copy of each picture, or None for no consistency
                regularization.
            consistency: The hyperparameters that apply if there are `augmented_features`.
        """
        if augmented_features is None:
            max_centres = MAX_CENTRES
            l2_penalty = L2_PENALTY
        else:
            max_centres = consistency.max_centres
            l2_penalty = consistency.l2_penalty
        self.fitted_basis = fit_nystrom_basis(features, encoder, sample_weights, (max_centres, MAX_DIMENSION), seed)
        basis = self.fitted_basis.basis
        self._augmented_points: Floats | None = None
        if augmented_features is not None:
            self._augmented_points = np.concatenate(
                [basis.project(chunk)[0] for chunk in iter_chunks(augmented_features)]
            )
        soft_labels = labels if labels.ndim == 2 else np.eye(int(labels.max()) + 1)[labels.astype(int)]
        self._targets = (soft_labels - 1 / soft_labels.shape[1]).astype(np.float32)
        self._sqrt_weights = np.sqrt(sample_weights / sample_weights.mean()).astype(np.float32)[:, None]

        # The normal equations are first whitened by the Cholesky factor of C, so that float32 is precise enough.
        # The transpose is in Fortran order, which LAPACK factorizes in place.
        self._cholesky_factor = _factorize_in_place(np.exp(-basis.compute_squared_distances(basis.centres)).T, JITTER)
        gram, moments = self._accumulate_normal_equations(consistency.weight)
        gram_factor = _factorize_in_place(gram, l2_penalty)
        self._whitened_weights = linalg.solve_triangular(gram_factor, moments, lower=True, check_finite=False)
        # The product of the two factors is the factor of the whole system, which `predict_out_of_fold` whitens by.
        self._cholesky_factor = linalg.blas.strmm(1.0, self._cholesky_factor, gram_factor, lower=True, overwrite_b=True)
        weights = linalg.solve_triangular(
            self._cholesky_factor, self._whitened_weights, lower=True, trans="T", check_finite=False
        )
        self.arrays = self.fitted_basis.arrays | {"weights": weights}

    def _accumulate_normal_equations(self, consistency_weight: float) -> tuple[Floats, Floats]:
        """Return the lower triangle of the whitened KᵀK, shape (centres, centres), and KᵀY, shape (centres, labels)."""
        gram = np.zeros_like(self._cholesky_factor, order="F")
        moments = np.zeros((len(gram), self._targets.shape[1]), dtype=np.float32)
        for rows in split_rows(np.arange(len(self._targets))):
            original_kernel, design = self._compute_design(rows)
            gram = linalg.blas.ssyrk(1.0, design, beta=1.0, c=gram, lower=True, overwrite_c=True)
            moments += design @ (self._targets[rows] * self._sqrt_weights[rows])
            if self._augmented_points is not None:
                # Twice the offset from the mean is the difference between the original and the augmented copy.
                gram = linalg.blas.ssyrk(
                    consistency_weight, 2 * (original_kernel - design), beta=1.0, c=gram, lower=True, overwrite_c=True
                )
        return gram, moments

    def predict_out_of_fold(self, groups: Integers) -> Floats:
        """Return leave-one-group-out scores, shape (pictures, labels), in closed form and without refitting.

        The projection and the centres remain those of the full fit, and so does the consistency term.
        """
        scores = np.empty_like(self._targets)
        for batch in _iter_group_batches(groups):
            boundaries = np.cumsum([len(rows) for rows in batch])[:-1]
            batch_kernel, batch_design = self._compute_design(np.concatenate(batch))
            group_kernels = np.split(batch_kernel.T, boundaries)
            group_designs = np.split(batch_design.T, boundaries)
            for rows, kernel, design in zip(batch, group_kernels, group_designs, strict=True):
                residuals = self._targets[rows] * self._sqrt_weights[rows] - design @ self._whitened_weights
                held_out_residuals = _compute_held_out_residuals(residuals, design)
                group_influence = np.linalg.multi_dot([kernel, design.T, held_out_residuals])
                scores[rows] = (kernel @ self._whitened_weights - group_influence) / self._sqrt_weights[rows]
        return compress_scores(scores)

    def _compute_design(self, rows: Integers) -> tuple[Floats, Floats]:
        """Return the whitened kernel of the original pictures and the design matrix, each of shape (centres, rows).

        The design matrix is the mean of the kernels of the original and the augmented copy, if there is one.
        """
        original_kernel = self._compute_whitened_kernel(self.fitted_basis.points, rows)
        if self._augmented_points is None:
            return original_kernel, original_kernel
        augmented_kernel = self._compute_whitened_kernel(self._augmented_points, rows)
        return original_kernel, (original_kernel + augmented_kernel) / 2

    def _compute_whitened_kernel(self, points: Floats, rows: Integers) -> Floats:
        """Return the weighted kernel between the centres and `points[rows]`, whitened by the current factor."""
        kernel = np.exp(-self.fitted_basis.basis.compute_squared_distances(points[rows])) * self._sqrt_weights[rows]
        return linalg.solve_triangular(
            self._cholesky_factor, kernel.T, lower=True, overwrite_b=True, check_finite=False
        )


def _factorize_in_place(matrix: Floats, ridge: float) -> Floats:
    """Return the lower Cholesky factor of `matrix + ridge * I`, overwriting `matrix`."""
    matrix[np.diag_indices_from(matrix)] += ridge
    return linalg.cholesky(matrix, lower=True, overwrite_a=True, check_finite=False)


def _compute_held_out_residuals(residuals: Floats, design: Floats) -> Floats:
    """Return one group's residuals under the fit that excludes it: (I - H)⁻¹ residuals.

    H is the group's block of the hat matrix, `design @ design.T`, where `design` has shape (rows, centres). For a group
    with more rows than centres, the Woodbury identity gives a smaller system.
    """
    row_count, centre_count = design.shape
    if row_count <= centre_count:
        return np.linalg.solve(np.eye(row_count, dtype=np.float32) - design @ design.T, residuals)
    capacitance = np.eye(centre_count, dtype=np.float32) - design.T @ design
    return residuals + design @ np.linalg.solve(capacitance, design.T @ residuals)


def _iter_group_batches(groups: Integers) -> Iterator[list[Integers]]:
    """Yield the rows of each group, in batches of whole groups that have about `ROWS_PER_CHUNK` rows in total."""
    order = np.argsort(groups, kind="stable")
    boundaries = np.flatnonzero(np.diff(groups[order])) + 1
    batch: list[Integers] = []
    row_count = 0
    for rows in np.split(order, boundaries):
        batch.append(rows)
        row_count += len(rows)
        if row_count >= ROWS_PER_CHUNK:
            yield batch
            batch = []
            row_count = 0
    if batch:
        yield batch
