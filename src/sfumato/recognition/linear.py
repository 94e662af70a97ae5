"""A linear probe: multinomial logistic regression on frozen features, which is the ensemble paper's head."""

import numpy as np
from scipy.optimize import minimize
from threadpoolctl import threadpool_limits

from sfumato.arrays import Floats, Integers, softmax
from sfumato.encoders.encoder import Encoder
from sfumato.encoders.projection import fit_standardisation
from sfumato.evaluation.splits import Mask, make_folds
from sfumato.recognition.nystrom import fit_nystrom_basis
from sfumato.store.model_directories import ModelArrays
from sfumato.threads import WORKER_COUNT, map_in_threads

FOLD_COUNT = 5
# The regularization path, from the strongest penalty to the weakest.
L2_PENALTIES = (3.0, 1.0, 0.3, 0.1, 0.03, 0.01, 0.003)
# The maximum (centres, dimensions) of the Nyström basis, which a linear head uses only for novelty detection.
NOVELTY_BASIS_SHAPE = (1024, 64)
# The bias is fitted as the weight of a constant feature with this value, which is small like the other features.
INTERCEPT_SCALING = np.float32(0.1)


class LinearHead:
    """Multinomial logistic regression with an L2 penalty that is selected on a validation fold.

    Attributes:
        fitted_basis: The Nyström basis for novelty detection.
        arrays: The arrays to store: those of the basis, and those that `compute_linear_logits` reads.
    """

    # The prior mean of the inverse temperature in calibration.
    prior_gain = 1.0

    def __init__(
        self, features: Floats, labels: Integers, sample_weights: Floats, encoder: Encoder, seed: int, groups: Integers
    ) -> None:
        """Fit the head to `features`, shape (pictures, dimension). The validation fold keeps `groups` whole."""
        self.fitted_basis = fit_nystrom_basis(features, encoder, sample_weights, NOVELTY_BASIS_SHAPE, seed)
        mean, scale = fit_standardisation(features, encoder)
        self._standardized_features = (features - mean) * scale
        self._labels = labels
        self._sample_weights = (sample_weights / sample_weights.mean()).astype(np.float32)
        self._seed = seed
        # NumPy and SciPy have separate BLAS thread pools, which contend when short calls alternate between them.
        with threadpool_limits(1):
            validation_mask = make_folds(labels, groups, FOLD_COUNT, seed) == 0
            self._l2_penalty = self._select_l2_penalty(validation_mask)
            parameters = self._fit_parameters(np.ones(len(labels), bool), self._l2_penalty)
        self.arrays: ModelArrays = self.fitted_basis.arrays | {
            "linear_mean": mean,
            "linear_scale": scale,
            "linear_weights": parameters[:-1],
            "linear_bias": parameters[-1],
        }

    def predict_out_of_fold(self, groups: Integers) -> Floats:
        """Return out-of-fold logits, shape (pictures, labels), from stratified k-fold that keeps `groups` whole.

        The mean, the weights and the bias are refitted for each fold. The scale and the penalty are not.
        """
        folds = make_folds(self._labels, groups, FOLD_COUNT, self._seed)
        logits = np.empty((len(folds), self._labels.max() + 1), dtype=np.float32)
        test_masks = [folds == fold for fold in np.unique(folds)]

        def fit_fold(test_mask: Mask) -> Floats:
            return self._fit_parameters(~test_mask, self._l2_penalty)

        with threadpool_limits(1):
            fold_parameters = map_in_threads(fit_fold, test_masks, WORKER_COUNT, FOLD_COUNT)
            for test_mask, parameters in zip(test_masks, fold_parameters, strict=True):
                logits[test_mask] = self._compute_logits(test_mask, parameters)
        return logits

    def _select_l2_penalty(self, validation_mask: Mask) -> float:
        """Follow `L2_PENALTIES` with warm starts, and return the last penalty that lowers the validation log loss."""
        validation_labels = self._labels[validation_mask]
        best_penalty = L2_PENALTIES[0]
        best_loss = np.inf
        parameters = None
        for l2_penalty in L2_PENALTIES:
            parameters = self._fit_parameters(~validation_mask, l2_penalty, parameters)
            probabilities = softmax(self._compute_logits(validation_mask, parameters))
            loss = -np.log(probabilities[np.arange(len(validation_labels)), validation_labels] + 1e-9).mean()
            if loss >= best_loss:
                break
            best_penalty = l2_penalty
            best_loss = loss
        return best_penalty

    def _compute_logits(self, mask: Mask, parameters: Floats) -> Floats:
        """Return the logits of the rows in `mask`, given the `parameters` that were fitted to all the other rows."""
        return self._centre_features(mask, train_mask=~mask) @ parameters[:-1] + parameters[-1]

    def _centre_features(self, mask: Mask, train_mask: Mask) -> Floats:
        """Return the rows in `mask`, centred on the mean of the rows in `train_mask`.

        Rows that are centred on the overall mean sum to zero, so the training rows would reveal the held-out ones.
        """
        features = self._standardized_features[mask]
        if train_mask.any() and not train_mask.all():
            features -= self._standardized_features.mean(axis=0, where=train_mask[:, None])
        return features

    def _fit_parameters(self, train_mask: Mask, l2_penalty: float, warm_start: Floats | None = None) -> Floats:
        """Minimize the penalized cross-entropy with L-BFGS, and return shape (dimension + 1, labels), the bias last.

        scikit-learn's `LogisticRegression` is unsuitable, because it drops a class that is absent from a fold.
        """
        features = self._centre_features(train_mask, train_mask)
        sample_weights = self._sample_weights[train_mask, None]
        targets = np.eye(self._labels.max() + 1, dtype=np.float32)[self._labels[train_mask]]
        shape = (features.shape[1] + 1, targets.shape[1])

        def compute_loss_and_gradient(flat_parameters: Floats) -> tuple[float, Floats]:
            parameters = flat_parameters.reshape(shape).astype(np.float32)
            probabilities = softmax(features @ parameters[:-1] + INTERCEPT_SCALING * parameters[-1])
            logit_gradients = (probabilities - targets) * sample_weights
            weight_gradient = (logit_gradients.T @ features).T
            bias_gradient = INTERCEPT_SCALING * logit_gradients.sum(axis=0)
            gradient = np.vstack([weight_gradient, bias_gradient]) + l2_penalty * parameters
            cross_entropy = -(sample_weights * targets * np.log(probabilities + 1e-12)).sum(dtype=float)
            loss = cross_entropy + l2_penalty * (flat_parameters @ flat_parameters) / 2
            return loss, gradient.ravel().astype(float)

        if warm_start is None:
            initial_parameters = np.zeros(shape)
        else:
            initial_parameters = np.vstack([warm_start[:-1], warm_start[-1] / INTERCEPT_SCALING])
        result = minimize(
            compute_loss_and_gradient,
            initial_parameters.ravel(),
            jac=True,
            method="L-BFGS-B",
            options={"ftol": 1e-4, "maxiter": 200},
        )
        parameters = result.x.reshape(shape).astype(np.float32)
        parameters[-1] *= INTERCEPT_SCALING
        return parameters
