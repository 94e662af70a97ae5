"""Stratified, grouped data splits, in which related pictures never fall into different splits."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from sfumato.arrays import Integers
from sfumato.errors import SfumatoError

Mask = NDArray[np.bool_]

# An array of split ids assigns one of these to each row. `remove_group_leakage` depends on their order.
UNUSED = -1
TRAIN = 0
VALIDATION = 1
TEST = 2
# One fold each for testing and validation gives the 80/10/10 split of the ensemble paper.
SPLIT_FOLD_COUNT = 10

_SPLIT_IDS_BY_NAME = {
    "": UNUSED,
    "train": TRAIN,
    "training": TRAIN,
    "validation": VALIDATION,
    "valid": VALIDATION,
    "val": VALIDATION,
    "dev": VALIDATION,
    "test": TEST,
    "testing": TEST,
}


def find_connected_components(*columns: Integers, pairs: Integers | None = None) -> Integers:
    """Return, for each row, the lowest row index in its connected component.

    Args:
        *columns: One or more arrays with an integer code for each row. Rows with the same code in any column are
            connected. A negative code connects nothing.
        pairs: Additional edges, as row indices in an array of shape (edge count, 2).
    """
    row_count = len(columns[0])
    edge_arrays = [] if pairs is None else [pairs]
    for codes in columns:
        # Connect each row to the first row that has its code.
        rows = np.flatnonzero(codes >= 0)
        _, first_indices, code_indices = np.unique(codes[rows], return_index=True, return_inverse=True)
        edge_arrays.append(np.column_stack([rows[first_indices][code_indices], rows]))
    sources, targets = np.concatenate(edge_arrays).T
    adjacency = coo_array((np.ones(len(sources), bool), (sources, targets)), shape=(row_count, row_count))
    _, component_ids = connected_components(adjacency, directed=False)
    _, first_rows = np.unique(component_ids, return_index=True)
    return first_rows[component_ids]


def make_folds(labels: Integers, groups: Integers, fold_count: int, seed: int) -> Integers:
    """Assign each row a fold from 0 to `fold_count - 1` by greedy stratified group k-fold.

    Rows with the same value in `groups` share a fold, and each of the non-negative `labels` is spread evenly.
    """
    # A large group tends to occur early among shuffled rows, which leaves the small groups to correct the imbalance.
    rows_by_group: dict[int, list[int]] = {}
    for row in np.random.default_rng(seed).permutation(len(labels)):
        rows_by_group.setdefault(groups[row], []).append(row)

    label_totals = np.bincount(labels)
    label_counts_by_fold = np.zeros((fold_count, len(label_totals)))
    fold_sizes = np.zeros(fold_count)
    folds = np.empty(len(labels), dtype=np.int64)
    for group_rows in rows_by_group.values():
        group_labels = labels[group_rows]
        # Choose the fold that least increases the sum of squared label shares, and of those the smallest.
        costs = (label_counts_by_fold[:, group_labels] / label_totals[group_labels] ** 2).sum(axis=1)
        fold = np.lexsort((fold_sizes, costs))[0]
        np.add.at(label_counts_by_fold[fold], group_labels, 1)
        fold_sizes[fold] += len(group_rows)
        folds[group_rows] = fold
    return folds


def make_stratified_split(labels: Integers, groups: Integers, seed: int) -> Integers:
    """Return the split ids of a random 80/10/10 split that is stratified by `labels` and keeps `groups` whole."""
    folds = make_folds(labels, groups, SPLIT_FOLD_COUNT, seed)
    split_ids = np.where(folds == 0, TEST, TRAIN)
    return ensure_validation_split(split_ids, labels, groups, seed)


def parse_split_column(values: Sequence[str], column: str) -> Integers:
    """Convert the `values` of the catalogue column named `column` to split ids. An empty value is `UNUSED`.

    If no row is marked as test, the validation rows become the test rows.

    Raises:
        SfumatoError: A value is not the name of a split, or no row is marked as test or validation.
    """
    split_names = [value.strip().lower() for value in values]
    if unknown_names := set(split_names) - set(_SPLIT_IDS_BY_NAME):
        raise SfumatoError(f"Column {column!r} holds {min(unknown_names)!r}.", "Use train, validation or test.")
    split_ids = np.array([_SPLIT_IDS_BY_NAME[name] for name in split_names])
    if TEST not in split_ids:
        split_ids[split_ids == VALIDATION] = TEST
    if TEST not in split_ids:
        raise SfumatoError(f"Column {column!r} marks no labelled picture as test or validation.", "Mark some.")
    return split_ids


def remove_group_leakage(split_ids: Integers, groups: Integers) -> Integers:
    """Mark a row `UNUSED` if its group has a row in a later split, in the order train, validation, test."""
    max_split_by_group = np.full(groups.max() + 1, UNUSED)
    np.maximum.at(max_split_by_group, groups, split_ids)
    return np.where(split_ids == max_split_by_group[groups], split_ids, UNUSED)


def ensure_validation_split(split_ids: Integers, labels: Integers, groups: Integers, seed: int) -> Integers:
    """Return a copy of `split_ids` in which, if it has no validation rows, a ninth of the training rows become such.

    Nothing changes if the training rows belong to fewer than two groups.
    """
    split_ids = split_ids.copy()
    train_rows = np.flatnonzero(split_ids == TRAIN)
    if VALIDATION not in split_ids and len(np.unique(groups[train_rows])) > 1:
        folds = make_folds(labels[train_rows], groups[train_rows], SPLIT_FOLD_COUNT - 1, seed)
        split_ids[train_rows[folds == 0]] = VALIDATION
    return split_ids


def subsample_stratified(split_ids: Integers, labels: Integers, max_rows: int, seed: int) -> Integers:
    """Return a copy of `split_ids` with at most `max_rows` training and validation rows, and the excess `UNUSED`.

    The sample is stratified by split and label. Every test row is kept.
    """
    eligible_rows = np.flatnonzero((split_ids == TRAIN) | (split_ids == VALIDATION))
    shuffled_rows = np.random.default_rng(seed).permutation(eligible_rows)
    strata = 2 * labels[shuffled_rows] + split_ids[shuffled_rows]
    # Sorting by the fractional rank within each stratum interleaves the strata in proportion to their sizes.
    fractional_ranks = np.empty(len(shuffled_rows))
    for stratum in np.unique(strata):
        stratum_mask = strata == stratum
        stratum_size = stratum_mask.sum()
        fractional_ranks[stratum_mask] = np.arange(stratum_size) / stratum_size
    excess_rows = shuffled_rows[np.argsort(fractional_ranks, kind="stable")[max_rows:]]
    split_ids = split_ids.copy()
    split_ids[excess_rows] = UNUSED
    return split_ids
