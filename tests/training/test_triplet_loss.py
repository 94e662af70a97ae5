"""The triplet loss, against hand-computed values."""

import pytest

pytest.importorskip("torch", reason="needs the train extra")

import torch

from sfumato.training.triplet_loss import compute_triplet_loss

pytestmark = pytest.mark.train


def build_vectors(*rows):
    return torch.tensor(rows, dtype=torch.float32, requires_grad=True)


def test_loss_is_the_mean_over_violating_triplets_only():
    anchor = build_vectors([0, 0], [0, 0], [1, 1])
    positive = build_vectors([3, 4], [1, 0], [1, 2])
    negative = build_vectors([0, 2], [3, 0], [2, 1])
    # The squared distances are 25 and 4, 1 and 9, and 1 and 1, so the violations at margin=1 are 22, none and 1.
    assert compute_triplet_loss(anchor, positive, negative, margin=1).item() == 23 / 2
    assert compute_triplet_loss(anchor, positive, negative, margin=1, weight=0.5).item() == 23 / 4
    # At margin=8 the second triplet is exactly on the margin, and is excluded from the mean.
    assert compute_triplet_loss(anchor, positive, negative, margin=8).item() == (29 + 8) / 2


def test_loss_and_gradient_are_zero_without_violations():
    anchor = build_vectors([0, 0])
    loss = compute_triplet_loss(anchor, build_vectors([1, 0]), build_vectors([5, 0]), margin=1)
    loss.backward()
    assert loss.item() == 0
    assert anchor.grad.tolist() == [[0, 0]]
