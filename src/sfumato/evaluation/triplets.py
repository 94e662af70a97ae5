"""Splits of triplet answers, and the agreement of a space with them.

`triplets` is an integer array of shape (n, 3). Each row has the indices of the anchor, of the positive (the candidate
that the annotator chose) and of the negative.
"""

from typing import Any

import numpy as np

from sfumato.arrays import Floats, Integers
from sfumato.evaluation.metrics import compute_wilson_interval
from sfumato.evaluation.splits import Mask

PAPER_TEST_FRACTION = 0.3
DISJOINT_TEST_FRACTION = 0.1
MAX_DISJOINT_TEST_SIZE = 500


def compute_triplet_margins(vectors: Floats, triplets: Integers) -> Floats:
    """Return each anchor's squared distance to its negative minus that to its positive. Above 0 means agreement."""
    anchors = vectors[triplets[:, 0]]
    positives = vectors[triplets[:, 1]]
    negatives = vectors[triplets[:, 2]]
    return np.square(anchors - negatives).sum(axis=1) - np.square(anchors - positives).sum(axis=1)


def summarize_proportion(is_correct: Mask) -> dict[str, Any]:
    """Return the `count` of samples, the `share` that is correct, and its 95% Wilson interval as `low` and `high`.

    If there are no samples, all but `count` are None.
    """
    sample_count = len(is_correct)
    if sample_count == 0:
        return {"count": 0, "share": None, "low": None, "high": None}
    low, high = compute_wilson_interval(int(is_correct.sum()), sample_count)
    return {
        "count": sample_count,
        "share": round(float(is_correct.mean()), 4),
        "low": round(low, 4),
        "high": round(high, 4),
    }


def compute_question_ids(triplets: Integers) -> Integers:
    """Return an id from 0 up for each triplet, shared by those with the same anchor and candidates in either order.

    Splits are made by question id, so that the answers to one question are never separated.
    """
    questions = np.column_stack([triplets[:, 0], np.sort(triplets[:, 1:], axis=1)])
    _, question_ids = np.unique(questions, axis=0, return_inverse=True)
    return question_ids.ravel()


def assign_triplet_folds(triplets: Integers, fold_count: int, seed: int) -> Integers:
    """Assign each triplet a random fold from 0 to `fold_count - 1`. The answers to one question share a fold."""
    question_ids = compute_question_ids(triplets)
    question_count = question_ids.max(initial=0) + 1
    random_ranks = np.random.default_rng(seed).permutation(question_count)[question_ids]
    return random_ranks % fold_count


def find_disjoint_triplets(triplets: Integers, test_mask: Mask) -> Mask:
    """Return a mask of the triplets that share no picture with `triplets[test_mask]`."""
    return np.isin(triplets, triplets[test_mask]).sum(axis=1) == 0


def split_triplets(triplets: Integers, strategy: str, seed: int) -> tuple[Mask, Mask]:
    """Split `triplets` at random by question, and return a training mask and a test mask.

    Args:
        triplets: At least one triplet.
        strategy: "paper" for the 70/30 split of the portrait paper, in which both sets can contain the same picture.
            "disjoint" for a smaller test set, and a training set of only the triplets that share no picture with it.
        seed: The random seed.
    """
    question_ids = compute_question_ids(triplets)
    question_count = question_ids.max() + 1
    random_ranks = np.random.default_rng(seed).permutation(question_count)[question_ids]
    if strategy == "paper":
        test_mask = random_ranks < PAPER_TEST_FRACTION * question_count
        return ~test_mask, test_mask
    test_mask = random_ranks < min(DISJOINT_TEST_FRACTION * question_count, MAX_DISJOINT_TEST_SIZE)
    return find_disjoint_triplets(triplets, test_mask), test_mask
