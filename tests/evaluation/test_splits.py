"""Cross-validation folds, train/validation/test splits, and classification metrics."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sfumato import SfumatoError
from sfumato.evaluation.metrics import compute_classification_metrics, compute_paired_difference
from sfumato.evaluation.splits import (
    TEST,
    TRAIN,
    UNUSED,
    VALIDATION,
    find_connected_components,
    make_folds,
    make_stratified_split,
    parse_split_column,
    remove_group_leakage,
    subsample_stratified,
)

LABEL_GROUP_PAIRS = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 15)), min_size=1, max_size=80)
SEEDS = st.integers(0, 99)


@given(LABEL_GROUP_PAIRS, st.integers(2, 6), SEEDS)
def test_folds_are_deterministic_and_assign_each_group_to_one_fold(pairs, fold_count, seed):
    labels, groups = np.array(pairs).T
    folds = make_folds(labels, groups, fold_count, seed)
    assert len(set(zip(groups, folds, strict=True))) == len(set(groups))
    assert np.array_equal(folds, make_folds(labels, groups, fold_count, seed))


@given(LABEL_GROUP_PAIRS, st.integers(2, 6), SEEDS)
def test_folds_of_ungrouped_rows_are_stratified(pairs, fold_count, seed):
    labels = np.array(pairs)[:, 0]
    folds = make_folds(labels, np.arange(len(labels)), fold_count, seed)
    for label in set(labels):
        fold_sizes = np.bincount(folds[labels == label], minlength=fold_count)
        assert np.ptp(fold_sizes) <= 1


@given(st.lists(st.tuples(st.sampled_from(["Train", " val", "TEST", ""]), st.integers(0, 9))))
def test_remove_group_leakage_keeps_test_rows_and_leaves_each_group_in_one_split(pairs):
    values, groups = zip(*pairs, ("TEST", 0), strict=True)
    groups = np.array(groups)
    split_ids = remove_group_leakage(parse_split_column(values, "split"), groups)
    assert (split_ids == TEST).tolist() == [value == "TEST" for value in values]
    for group in groups:
        assert len(set(split_ids[groups == group]) - {UNUSED}) <= 1


@given(st.lists(st.integers(1, 6), min_size=2, max_size=5), SEEDS)
def test_stratified_split_is_80_10_10_for_every_label(tens_per_label, seed):
    labels = np.repeat(np.arange(len(tens_per_label)), 10 * np.array(tens_per_label))
    split_ids = make_stratified_split(labels, np.arange(len(labels)), seed)
    for split_id, tenths in ((TRAIN, 8), (VALIDATION, 1), (TEST, 1)):
        assert np.bincount(labels[split_ids == split_id]).tolist() == [tenths * tens for tens in tens_per_label]


@given(st.integers(4, 300), SEEDS)
def test_subsample_keeps_every_label_and_the_entire_test_split(max_rows, seed):
    labels = np.arange(300) % 2
    split_ids = make_stratified_split(labels, np.arange(300), seed)
    subsampled_ids = subsample_stratified(split_ids, labels, max_rows, seed)
    assert np.array_equal(subsampled_ids == TEST, split_ids == TEST)
    assert np.isin(subsampled_ids, (TRAIN, VALIDATION)).sum() == min(max_rows, 270)
    assert set(labels[subsampled_ids == TRAIN]) == {0, 1}
    assert set(labels[subsampled_ids == VALIDATION]) == {0, 1}


def test_unknown_split_value_is_rejected():
    with pytest.raises(SfumatoError, match="'holdout'"):
        parse_split_column(["train", "holdout"], "split")


def test_connected_components_are_transitive_across_columns():
    components = find_connected_components(np.array([7, 7, -1, -1, -1]), np.array([-1, 2, 2, -1, -1]))
    assert components.tolist() == [0, 0, 0, 3, 4]


def test_classification_metrics_match_hand_computed_values():
    probabilities = np.array([[0.8, 0.2], [0.8, 0.2], [0.4, 0.6], [0.4, 0.6]])
    y_true = np.array([0, 0, 0, -1])
    metrics = compute_classification_metrics(probabilities, y_true, ["a", "b"], conformal_threshold=0.3)
    assert metrics["accuracy"] == 0.5
    assert metrics["top3"] == 0.75
    assert metrics["macro_f1"] == 0.8
    assert metrics["classes"] == {"a": {"pictures": 3, "precision": 1, "recall": 0.6667, "f1": 0.8}}
    assert metrics["set_coverage"] == 0.75
    assert metrics["set_size"] == 1.5
    assert metrics["calibration_error"] == 0.4
    assert metrics["accuracy_interval"] == pytest.approx([0.15, 0.85], abs=0.001)


def test_paired_interval_depends_on_the_pictures_where_two_models_disagree():
    first_is_correct = np.arange(1000) < 500
    second_is_correct = np.arange(1000) < 520
    result = compute_paired_difference(first_is_correct, second_is_correct)
    assert result["difference"] == 0.02
    assert result["difference_interval"] == pytest.approx([0.011, 0.029], abs=0.001)
