"""Stacked generalization: fit a fusion model to the out-of-fold probabilities of an ensemble's members."""

import numpy as np

from sfumato.arrays import Floats, Integers, softmax
from sfumato.evaluation.splits import Mask, make_folds
from sfumato.recognition.calibration import fit_coefficients
from sfumato.recognition.fusion import STACK, build_stacking_inputs, centered_log_probabilities, compute_fused_logits
from sfumato.store.model_directories import ModelArrays

DROPOUT = 0.3
HIDDEN_DIMENSION = 64
LEARNING_RATE = 2e-3
WEIGHT_DECAY = 1.0
MAX_STEPS = 150
# Training stops after this many steps without a lower validation loss.
PATIENCE = 30
# One of this many folds is the validation set for early stopping.
VALIDATION_FOLD_COUNT = 5


def fit_fusion(
    member_probabilities: Floats,
    labels: Integers,
    groups: Integers,
    sample_weights: Floats,
    fusion: str,
    layer_count: int,
    seed: int,
) -> ModelArrays:
    """Return the arrays for `fuse_probabilities`: the stacking model if `fusion` is `STACK`, and the temperature.

    Args:
        member_probabilities: Out-of-fold probabilities, shape (members, rows, labels).
        labels: The true label indices, shape (rows,).
        groups: The group ids that the validation split keeps whole, shape (rows,).
        sample_weights: Shape (rows,). They affect only the temperature scaling.
        fusion: One of `FUSIONS`.
        layer_count: The number of dense layers in a stacking model: 0, 1 or 2.
        seed: The seed for the validation split, the initialization and dropout.
    """
    arrays = _fit_stacking_model(member_probabilities, labels, groups, layer_count, seed) if fusion == STACK else {}
    logits = compute_fused_logits(member_probabilities, fusion, arrays)
    gain = fit_coefficients(logits[None], labels, [1.0], sample_weights)
    return arrays | {"gain": gain.astype(np.float32)}


def _fit_stacking_model(
    member_probabilities: Floats, labels: Integers, groups: Integers, layer_count: int, seed: int
) -> ModelArrays:
    """Fit a logarithmic opinion pool (a weighted product of experts), and then dense layers as a residual on it."""
    member_count, _, class_count = member_probabilities.shape
    uniform_exponents = [1 / member_count] * member_count
    exponents = fit_coefficients(centered_log_probabilities(member_probabilities), labels, uniform_exponents)
    pool_weights = np.kron(exponents[:, None], np.eye(class_count)).astype(np.float32)
    validation_mask = make_folds(labels, groups, VALIDATION_FOLD_COUNT, seed) == 0
    if not layer_count or validation_mask.all():
        return {"stack_weights": pool_weights, "stack_bias": np.zeros(class_count, np.float32)}
    inputs = build_stacking_inputs(member_probabilities)
    residual = _train_residual_layers(inputs, pool_weights, labels, validation_mask, layer_count, seed)
    return residual | {"stack_weights": pool_weights + residual["stack_weights"]}


def _initialize_weights(
    input_dimension: int, class_count: int, layer_count: int, rng: np.random.Generator
) -> ModelArrays:
    """Return float32 weights for the residual layers, whose output is initially zero."""
    weights = {"stack_weights": np.zeros((input_dimension, class_count)), "stack_bias": np.zeros(class_count)}
    if layer_count == 2:
        weights["hidden_weights"] = rng.normal(size=(input_dimension, HIDDEN_DIMENSION)) / input_dimension**0.5
        weights["hidden_bias"] = np.zeros(HIDDEN_DIMENSION)
        weights["output_weights"] = np.zeros((HIDDEN_DIMENSION, class_count))
    return {name: array.astype(np.float32) for name, array in weights.items()}


def _train_residual_layers(
    inputs: Floats, pool_weights: Floats, labels: Integers, validation_mask: Mask, layer_count: int, seed: int
) -> ModelArrays:
    """Train layers that add to the logits `inputs @ pool_weights`, by full-batch AdamW with dropout.

    Training stops early, and returns the weights with the lowest validation loss.
    """
    rng = np.random.default_rng(seed)
    input_dimension, class_count = pool_weights.shape
    weights = _initialize_weights(input_dimension, class_count, layer_count, rng)

    def select_batch(mask: Mask) -> tuple[Floats, Floats, Integers]:
        return inputs[mask], inputs[mask] @ pool_weights, labels[mask]

    train_batch = select_batch(~validation_mask)
    validation_batch = select_batch(validation_mask)
    first_moments = {name: np.zeros_like(array) for name, array in weights.items()}
    second_moments = {name: np.zeros_like(array) for name, array in weights.items()}
    best_weights = weights
    best_loss = np.inf
    best_step = 0
    for step in range(1, MAX_STEPS + 1):
        validation_loss, _ = compute_loss_and_gradients(weights, *validation_batch, 0, rng)
        if validation_loss < best_loss:
            best_weights = dict(weights)
            best_loss = validation_loss
            best_step = step
        elif step - best_step > PATIENCE:
            break
        _, gradients = compute_loss_and_gradients(weights, *train_batch, DROPOUT, rng)
        # AdamW, with beta1 = 0.9 and beta2 = 0.999.
        for name, gradient in gradients.items():
            first_moments[name] = 0.9 * first_moments[name] + 0.1 * gradient
            second_moments[name] = 0.999 * second_moments[name] + 0.001 * gradient**2
            corrected_first_moment = first_moments[name] / (1 - 0.9**step)
            corrected_second_moment = second_moments[name] / (1 - 0.999**step)
            update = corrected_first_moment / (np.sqrt(corrected_second_moment) + 1e-8)
            # This is not an in-place update, because `best_weights` shares the arrays.
            weights[name] = weights[name] - LEARNING_RATE * (update + WEIGHT_DECAY * weights[name])
    return best_weights


def compute_loss_and_gradients(
    weights: ModelArrays, inputs: Floats, logits: Floats, labels: Integers, dropout: float, rng: np.random.Generator
) -> tuple[float, ModelArrays]:
    """Return the mean cross-entropy, and its gradient with respect to each array in `weights`.

    Args:
        weights: The residual layers.
        inputs: Shape (rows, members * labels).
        logits: The base logits that the layers add to, shape (rows, labels).
        labels: The true label indices, shape (rows,).
        dropout: The rate of inverted dropout on the linear layer's inputs and on the hidden units.
        rng: The source of the dropout masks.
    """

    def sample_dropout_mask(shape: tuple[int, ...]) -> Floats:
        return (rng.random(shape, np.float32) >= dropout) / np.float32(1 - dropout)

    has_hidden_layer = "hidden_weights" in weights
    dropped_inputs = inputs * sample_dropout_mask(inputs.shape)
    logits = logits + dropped_inputs @ weights["stack_weights"] + weights["stack_bias"]
    if has_hidden_layer:
        preactivations = inputs @ weights["hidden_weights"] + weights["hidden_bias"]
        # ReLU and dropout together are one multiplicative mask.
        hidden_mask = (preactivations > 0) * sample_dropout_mask(preactivations.shape)
        activations = preactivations * hidden_mask
        logits += activations @ weights["output_weights"]
    probabilities = softmax(logits)
    rows = np.arange(len(labels))
    loss = -np.log(probabilities[rows, labels] + 1e-30).mean()

    # The gradient, (probabilities - one-hot labels) / rows, overwrites the probabilities.
    logit_gradients = probabilities
    logit_gradients[rows, labels] -= 1
    logit_gradients /= len(labels)
    gradients = {"stack_weights": dropped_inputs.T @ logit_gradients, "stack_bias": logit_gradients.sum(axis=0)}
    if has_hidden_layer:
        hidden_gradients = logit_gradients @ weights["output_weights"].T * hidden_mask
        gradients["hidden_weights"] = inputs.T @ hidden_gradients
        gradients["hidden_bias"] = hidden_gradients.sum(axis=0)
        gradients["output_weights"] = activations.T @ logit_gradients
    return float(loss), gradients
