"""The analytic gradients of the stacking network."""

import numpy as np
import pytest

from sfumato.recognition.stacking import compute_loss_and_gradients

SHAPES = {
    "stack_weights": (6, 3),
    "stack_bias": (3,),
    "hidden_weights": (6, 4),
    "hidden_bias": (4,),
    "output_weights": (4, 3),
}


@pytest.mark.parametrize("name", SHAPES)
def test_gradient_matches_central_differences(name):
    rng = np.random.default_rng(0)
    weights = {array_name: rng.normal(size=shape) / 3 for array_name, shape in SHAPES.items()}
    inputs = rng.normal(size=(40, 6))
    logits = rng.normal(size=(40, 3))
    labels = rng.integers(3, size=40)
    perturbation = rng.normal(size=SHAPES[name]) * 1e-3

    def evaluate_with_offset(offset):
        offset_weights = weights | {name: weights[name] + offset}
        # A fixed seed gives every evaluation the same dropout mask.
        return compute_loss_and_gradients(
            offset_weights, inputs, logits, labels, dropout=0.3, rng=np.random.default_rng(1)
        )

    _, gradients = evaluate_with_offset(0)
    forward_loss, _ = evaluate_with_offset(perturbation)
    backward_loss, _ = evaluate_with_offset(-perturbation)
    assert (forward_loss - backward_loss) / 2 == pytest.approx((gradients[name] * perturbation).sum(), rel=0.01)
