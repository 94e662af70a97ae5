"""Late fusion of an ensemble's member probabilities, by a fixed rule or by a stacking model."""

from collections.abc import Callable

import numpy as np

from sfumato.arrays import Floats, softmax
from sfumato.store.model_directories import ModelArrays

SIMPLE_FUSIONS: dict[str, Callable[..., Floats]] = {"mean": np.mean, "max": np.max, "min": np.min}
STACK = "stack"
FUSIONS = (STACK, *SIMPLE_FUSIONS)


def fuse_probabilities(member_probabilities: Floats, fusion: str, arrays: ModelArrays) -> Floats:
    """Return the fused, temperature-scaled probabilities, shape (pictures, labels).

    Args:
        member_probabilities: Shape (members, pictures, labels).
        fusion: One of `FUSIONS`.
        arrays: The parameters from `fit_fusion`.
    """
    return softmax(compute_fused_logits(member_probabilities, fusion, arrays) * arrays["gain"])


def compute_fused_logits(member_probabilities: Floats, fusion: str, arrays: ModelArrays) -> Floats:
    """Return the fused logits before temperature scaling, shape (pictures, labels).

    A stacking model is a linear layer, optionally in parallel with a branch that has one ReLU hidden layer.
    """
    if fusion != STACK:
        return centered_log_probabilities(SIMPLE_FUSIONS[fusion](member_probabilities, axis=0))
    inputs = build_stacking_inputs(member_probabilities)
    logits = inputs @ arrays["stack_weights"] + arrays["stack_bias"]
    if "hidden_weights" in arrays:
        activations = np.maximum(inputs @ arrays["hidden_weights"] + arrays["hidden_bias"], 0)
        logits += activations @ arrays["output_weights"]
    return logits


def centered_log_probabilities(probabilities: Floats) -> Floats:
    """Return the centred log-ratio transform: the log probabilities minus their mean over the last axis."""
    log_probabilities = np.log(probabilities.astype(np.float32) + np.float32(1e-5))
    return log_probabilities - log_probabilities.mean(axis=-1, keepdims=True)


def build_stacking_inputs(member_probabilities: Floats) -> Floats:
    """Concatenate the members' centred log probabilities to shape (pictures, members * labels).

    This is the layout of the meta-classifier's input in the ensemble paper.
    """
    return np.concatenate(centered_log_probabilities(member_probabilities), axis=1)
