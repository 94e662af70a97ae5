"""The text prior, on synthetic features and text embeddings."""

import numpy as np
import pytest

from sfumato.arrays import softmax
from sfumato.shipped.text_prior import (
    MIN_RECALL,
    calibrate_with_text_prior,
    compute_recall_offsets,
    compute_scarcity,
)


def compute_recall(scores, labels, label):
    return (scores[labels == label].argmax(axis=1) == label).mean()


def test_text_prior_recovers_a_class_with_a_single_painter():
    rng = np.random.default_rng(0)
    text_embeddings = np.eye(4, 8)
    rare_label = 3
    labels = rng.choice(4, 1500, p=[0.32, 0.32, 0.32, 0.04])
    painter_ids = np.where(labels == rare_label, 0, 1 + np.arange(1500) // 5)
    pooled_features = 2 * text_embeddings[labels] + rng.normal(size=(1500, 8))
    # The only painter of `rare_label` is held out, so its out-of-fold scores are zero.
    scores = (np.eye(4)[labels] + rng.normal(0, 0.5, (1500, 4))) * [1, 1, 1, 0]

    arrays, held_out_probabilities = calibrate_with_text_prior(
        text_embeddings, pooled_features, labels, painter_ids, scores, np.zeros(1500, bool)
    )
    assert compute_recall(scores, labels, rare_label) < 0.25
    assert compute_recall(held_out_probabilities, labels, rare_label) > 0.5

    logits = scores * arrays["gain"] + arrays["bias"] + pooled_features @ arrays["text_weights"]
    probabilities = softmax(logits) @ arrays["mixing"]
    is_common = labels != rare_label
    assert probabilities[is_common] == pytest.approx(held_out_probabilities[is_common], abs=0.02)


def test_scarcity_depends_on_the_painter_count_and_not_on_the_picture_count():
    labels = np.repeat([0, 1, -1], [99, 3, 5])
    painter_ids = np.repeat([0, 1, 2, 3, 4], [99, 1, 1, 1, 5])
    scarcity, leave_painter_out_scarcity = compute_scarcity(labels, painter_ids, class_count=3)
    assert scarcity == pytest.approx([2**-0.5, 0.5, 1])
    assert leave_painter_out_scarcity[0] == pytest.approx([1, 0.5, 1])
    assert leave_painter_out_scarcity[99] == pytest.approx([2**-0.5, 3**-0.5, 1])


def test_only_a_class_below_min_recall_gets_a_logit_offset():
    labels = np.arange(600) % 3
    logits = np.diag([3, 3, 0])[labels] + np.random.default_rng(0).normal(size=(600, 3)) - [0, 0, 1]
    offsets = compute_recall_offsets(logits, labels)
    assert offsets[:2].tolist() == [0, 0]
    assert compute_recall(logits + offsets, labels, 2) == pytest.approx(MIN_RECALL, abs=0.01)
