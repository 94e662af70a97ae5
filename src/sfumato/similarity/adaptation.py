"""Refit a style space's metric to a user's answers and labels, if cross-validation shows a significant gain."""

from dataclasses import dataclass, replace

import numpy as np

from sfumato.arrays import Floats, Integers
from sfumato.evaluation.splits import Mask, make_folds
from sfumato.evaluation.triplets import assign_triplet_folds, compute_triplet_margins, summarize_proportion
from sfumato.progress import track_progress
from sfumato.similarity.metric_learning import fit_metric
from sfumato.similarity.spaces import (
    LEAVE_ANSWER_OUT,
    LEAVE_PICTURES_OUT,
    NOT_EVALUATED,
    TRAINED_ON,
    TRAINING_PICTURES,
    Space,
    compute_answer_keys,
)
from sfumato.store.model_directories import ModelArrays, ModelMetadata
from sfumato.threads import WORKER_COUNT, map_in_threads

FOLD_COUNT = 5
# The penalties on the change to the metric, from the smallest change to the largest.
L2_PENALTIES = (8.0, 1.0, 0.15)
MAX_LABEL_TRIPLETS = 6000
MAX_TRIPLETS_PER_ANCHOR = 8
# The z-score that a gain must exceed in McNemar's test. Without the test, noise would often be accepted as a gain.
Z_THRESHOLD = 1.5


@dataclass(frozen=True)
class TrainingData:
    """The supervision for adapting a space.

    Attributes:
        triplets: The answers as picture rows (anchor, chosen, other), shape (answers, 3).
        short_hashes: The truncated content hash of each picture.
        labels: The label index of each picture, or -1 if it has none.
        groups: The group id of each picture, which its duplicates share.
    """

    triplets: Integers
    short_hashes: Integers
    labels: Integers
    groups: Integers


def adapt_space(
    space: Space, fine_vectors: Floats, metric_inputs: Floats, training_data: TrainingData, seed: int
) -> Space:
    """Select an L2 penalty by k-fold cross-validation, and refit the metric of `space` to all the data with it.

    Args:
        space: The style space to start from.
        fine_vectors: The first result of `Space.compute_components` for each picture.
        metric_inputs: The second result of `Space.compute_components` for each picture.
        training_data: The answers and the labels.
        seed: The seed for the folds, the label triplets and the initialization.

    Returns:
        A space whose card holds the cross-validated agreement before and after under "agreement". If no penalty gives
        a significant gain, its metric is unchanged and "adapted" is False.
    """
    rng = np.random.default_rng(seed)
    # Answers that already trained the space are useless for both training and testing.
    answers = training_data.triplets[~space.seen_in_training(training_data.short_hashes[training_data.triplets])]
    folds = _TripletFolds(answers, training_data, seed, rng)
    test_triplets = folds.sample_test_triplets()
    original_metric = space.arrays["metric"]
    # A zero column of the metric has a zero gradient, so it needs noise before it can grow.
    initial_metric = original_metric + rng.normal(0, 0.01, original_metric.shape).astype(np.float32)
    train_triplets = [folds.sample_train_triplets(fold) for fold in range(FOLD_COUNT)]

    def refit_metric(task: tuple[Integers, float]) -> Floats:
        triplets, l2_penalty = task
        return fit_metric(metric_inputs, triplets, initial_metric, l2_penalty) if len(triplets) else original_metric

    def evaluate_metrics(fold_metrics: list[Floats]) -> dict[str, Mask]:
        coarse_vectors: list[Floats] = [
            metric_inputs @ metric * space.arrays["coarse_scale"] for metric in fold_metrics
        ]
        return {
            source: _evaluate_folds(fine_vectors, coarse_vectors, fold_triplets)
            for source, fold_triplets in test_triplets.items()
        }

    correct_before = evaluate_metrics([original_metric] * FOLD_COUNT)
    correct_after = correct_before
    best_penalty = None
    best_gain = 0.0
    for l2_penalty in track_progress(L2_PENALTIES, len(L2_PENALTIES), "Trying changes"):
        tasks = [(triplets, l2_penalty) for triplets in train_triplets]
        is_correct = evaluate_metrics(list(map_in_threads(refit_metric, tasks, WORKER_COUNT, FOLD_COUNT)))
        gain = _compute_significant_gain(correct_before, is_correct)
        if gain > best_gain:
            best_penalty = l2_penalty
            best_gain = gain
            correct_after = is_correct

    card: ModelMetadata = {key: space.card[key] for key in ("model", "encoder", "width", "terms") if key in space.card}
    card["adapted"] = best_penalty is not None
    card["known_answers"] = len(training_data.triplets) - len(answers)
    card["agreement"] = {
        source: {
            "before": summarize_proportion(correct_before[source]),
            "after": summarize_proportion(correct_after[source]),
        }
        for source in test_triplets
        if len(correct_before[source])
    }
    if best_penalty is None:
        return replace(space, card=card)
    arrays = space.arrays | {"metric": refit_metric((folds.sample_train_triplets(test_fold=-1), best_penalty))}
    answer_hashes = training_data.short_hashes[np.vstack(test_triplets["answers"])]
    return Space(card, _extend_training_record(arrays, answer_hashes, correct_after["answers"]), space.encoder)


class _TripletFolds:
    """Cross-validation folds over the answers and over the labelled pictures, from which it samples triplets."""

    def __init__(self, answers: Integers, training_data: TrainingData, seed: int, rng: np.random.Generator) -> None:
        self._answers = answers
        self._answer_folds = assign_triplet_folds(answers, FOLD_COUNT, seed)
        self._labels = training_data.labels
        self._groups = training_data.groups
        self._rng = rng
        rows = np.flatnonzero(self._labels >= 0)
        self._labelled_rows = rows
        self._label_folds: Integers = np.empty(0, np.int64)
        if len(rows):
            self._label_folds = make_folds(self._labels[rows], self._groups[rows], FOLD_COUNT, seed)

    def sample_train_triplets(self, test_fold: int) -> Integers:
        """Return the answers and a sample of label triplets from outside `test_fold`, or from all folds if it is -1."""
        train_rows = self._labelled_rows[self._label_folds != test_fold]
        label_triplets = self._sample_label_triplets(train_rows, train_rows, MAX_LABEL_TRIPLETS)
        return np.vstack([self._answers[self._answer_folds != test_fold], label_triplets])

    def sample_test_triplets(self) -> dict[str, list[Integers]]:
        """Return each fold's test triplets from the two sources, "answers" and "labels".

        A label triplet compares a held-out anchor with training pictures, as a new work would be compared.
        """
        answer_triplets = []
        label_triplets = []
        for fold in range(FOLD_COUNT):
            answer_triplets.append(self._answers[self._answer_folds == fold])
            test_rows = self._labelled_rows[self._label_folds == fold]
            train_rows = self._labelled_rows[self._label_folds != fold]
            label_triplets.append(self._sample_label_triplets(test_rows, train_rows, MAX_LABEL_TRIPLETS // FOLD_COUNT))
        return {"answers": answer_triplets, "labels": label_triplets}

    def _sample_label_triplets(self, anchor_rows: Integers, candidate_rows: Integers, max_count: int) -> Integers:
        """Sample up to `max_count` rows of (anchor, positive, negative), shape (triplets, 3).

        The positive has the anchor's label but another group, and the negative has another label.
        """
        if not len(anchor_rows) or not len(candidate_rows):
            return np.empty((0, 3), np.int64)
        labels = self._labels
        count = min(max_count, MAX_TRIPLETS_PER_ANCHOR * len(anchor_rows))
        anchors = np.resize(self._rng.permutation(anchor_rows), count)
        # Each positive is drawn uniformly from the run of candidates that have the anchor's label.
        sorted_candidates = candidate_rows[np.argsort(labels[candidate_rows], kind="stable")]
        run_starts = np.searchsorted(labels[sorted_candidates], labels[anchors], "left")
        run_ends = np.searchsorted(labels[sorted_candidates], labels[anchors], "right")
        offsets = (self._rng.random(count) * (run_ends - run_starts)).astype(int)
        positives = sorted_candidates[np.minimum(run_starts + offsets, len(sorted_candidates) - 1)]
        negatives = self._rng.choice(candidate_rows, count)
        is_valid = (
            (labels[positives] == labels[anchors])
            & (labels[negatives] != labels[anchors])
            & (self._groups[positives] != self._groups[anchors])
        )
        return np.column_stack([anchors, positives, negatives])[is_valid]


def _evaluate_folds(fine_vectors: Floats, coarse_vectors: list[Floats], test_triplets: list[Integers]) -> Mask:
    """Return whether each test triplet is ordered correctly, concatenated over the folds that the two lists hold."""
    return np.concatenate(
        [
            compute_triplet_margins(fine_vectors, triplets) + compute_triplet_margins(vectors, triplets) > 0
            for vectors, triplets in zip(coarse_vectors, test_triplets, strict=True)
        ]
    )


def _compute_significant_gain(correct_before: dict[str, Mask], correct_after: dict[str, Mask]) -> float:
    """Return the gain in accuracy, summed over the sources of triplets.

    The result is 0 unless some source improves significantly by McNemar's test, and none gets worse.
    """
    changes = [correct_after[source].astype(int) - before for source, before in correct_before.items() if len(before)]
    is_significant = any(change.sum() > Z_THRESHOLD * np.abs(change).sum() ** 0.5 for change in changes)
    has_regression = any(change.sum() < 0 for change in changes)
    if has_regression or not is_significant:
        return 0.0
    return sum(change.mean() for change in changes)


def _extend_training_record(arrays: ModelArrays, answer_hashes: Integers, is_correct: Mask) -> ModelArrays:
    """Return `arrays` with new training answers, shape (answers, 3), and their out-of-fold results recorded."""
    previous_keys = arrays.get(TRAINED_ON, np.empty(0, np.uint64))
    previous_pictures = arrays.get(TRAINING_PICTURES, np.empty(0, np.uint64))
    # The earlier out-of-fold results describe another metric, so they are discarded.
    results = np.concatenate([np.full(len(previous_keys), NOT_EVALUATED), is_correct]).astype(np.uint8)
    arrays = arrays | {
        TRAINED_ON: np.concatenate([previous_keys, compute_answer_keys(answer_hashes)]),
        TRAINING_PICTURES: np.union1d(previous_pictures, answer_hashes),
        LEAVE_ANSWER_OUT: results,
    }
    arrays.pop(LEAVE_PICTURES_OUT, None)
    return arrays
