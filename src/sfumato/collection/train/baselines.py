"""Baselines that predict a label from the catalogue alone. A model must beat them to show that it uses the pictures."""

import itertools
from collections.abc import Iterator

import numpy as np
import pandas as pd

from sfumato.arrays import Integers
from sfumato.collection.model.image_table import ImageTable, compute_midpoint_years

# Only columns with at most this many values, such as the source or the century, are tried in pairs.
MAX_PAIRED_CARDINALITY = 100
MAX_PAIRED_COLUMNS = 8
FOLD_COUNT = 3
MAX_TRAIN_ROWS = 20_000
MAJORITY_BASELINE = "the commonest label"


def compute_baselines(images: ImageTable, column: str, test_rows: Integers) -> pd.DataFrame:
    """Return the accuracy on `test_rows` of the majority label, the best other column and the best pair of columns.

    Each baseline is a lookup table from values to labels. It is fitted, and selected by cross-validation, on the
    labelled works outside the groups of `test_rows`.
    """
    labels, _ = pd.factorize(pd.Series(images.get_labels(column)).replace("", None))
    train_rows = np.flatnonzero((labels >= 0) & ~np.isin(images.group_ids, images.group_ids[test_rows]))
    train_rows = np.random.default_rng(0).permutation(train_rows)[:MAX_TRAIN_ROWS]
    folds = pd.factorize(images.group_ids[train_rows])[0] % FOLD_COUNT
    if len(set(folds.tolist())) < FOLD_COUNT:
        majority_fraction = np.bincount(labels[test_rows]).max() / len(test_rows)
        return pd.DataFrame({"baseline": [MAJORITY_BASELINE], "accuracy": [round(float(majority_fraction), 4)]})
    codes_by_name = {name: pd.factorize(values)[0] for name, values in _iter_predictor_columns(images, column)}

    def compute_accuracy(names: tuple[str, ...], fit_rows: Integers, query_rows: Integers) -> float:
        predictions = _predict_by_lookup([codes_by_name[name] for name in names], labels, fit_rows, query_rows)
        return float((predictions == labels[query_rows]).mean())

    def sum_fold_accuracies(names: tuple[str, ...]) -> float:
        return sum(
            compute_accuracy(names, train_rows[folds != fold], train_rows[folds == fold]) for fold in range(FOLD_COUNT)
        )

    ranked_singles = sorted(((name,) for name in codes_by_name), key=sum_fold_accuracies, reverse=True)
    pairable_names = [name for (name,) in ranked_singles if codes_by_name[name].max() < MAX_PAIRED_CARDINALITY]
    pairs = itertools.combinations(pairable_names[:MAX_PAIRED_COLUMNS], 2)
    ranked_pairs = sorted(pairs, key=sum_fold_accuracies, reverse=True)
    rows = [
        (" and ".join(names) or MAJORITY_BASELINE, round(compute_accuracy(names, train_rows, test_rows), 4))
        for names in [(), *ranked_singles[:1], *ranked_pairs[:1]]
    ]
    return pd.DataFrame(rows, columns=["baseline", "accuracy"])


def _iter_predictor_columns(images: ImageTable, label_column: str) -> Iterator[tuple[str, pd.Series]]:
    """Yield the name and values of each column that does not restate `label_column`.

    A column of URLs is reduced to their source, and the date to its century.
    """
    label_field = images.resolve_field(label_column)
    directory_columns = [name for name in images.frame if name.startswith("folder")]
    names = [*images.list_catalogue_columns(), *directory_columns]
    if "artist" in images.field_names:
        names.append("artist_name")
    for name in names:
        if images.resolve_field(images.column_info[name].base_column) in (label_field, "date"):
            continue
        if name in directory_columns and label_column in directory_columns:
            continue
        values = images.frame[name].astype("str")
        sorted_urls = values[values.str.match(r"https?://")].sort_values()
        if len(sorted_urls) > values.count() / 2:
            yield f"the source in {name}", values.str.split("/").str[_find_source_segment(sorted_urls)]
        else:
            yield name, values
    if label_field != "date" and "date" in images.field_names:
        yield "the century", pd.Series(compute_midpoint_years(images) // 100)


def _find_source_segment(sorted_urls: pd.Series) -> int:
    """Return the index of the first "/"-separated segment in which the URLs differ, ignoring 5% at each end."""
    outlier_count = len(sorted_urls) // 20
    first_segments = sorted_urls.iat[outlier_count].split("/")
    last_segments = sorted_urls.iat[-1 - outlier_count].split("/")
    segment_pairs = zip(first_segments, last_segments, strict=False)
    return next((index for index, (first, last) in enumerate(segment_pairs) if first != last), 0)


def _predict_by_lookup(
    columns: list[Integers], labels: Integers, train_rows: Integers, query_rows: Integers
) -> Integers:
    """Predict the most frequent label of the training rows that match in all `columns`, backing off to fewer."""
    predictions = np.full(len(query_rows), np.bincount(labels[train_rows]).argmax())
    keys = np.zeros(len(labels), np.int64)
    for codes in columns:
        # A mixed-radix key. The codes are shifted by 1, because a missing value is -1.
        keys = keys * (codes.max() + 2) + codes + 1
        counts = pd.DataFrame({"key": keys[train_rows], "label": labels[train_rows]}).value_counts().reset_index()
        labels_by_key = counts.drop_duplicates("key").set_index("key")["label"]
        matches = pd.Series(keys[query_rows]).map(labels_by_key)
        predictions = np.where(matches.notna(), matches, predictions)
    return predictions
