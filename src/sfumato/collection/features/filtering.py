"""Apply a selection, computing any predictions and traits that it filters by."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from sfumato.arrays import Integers
from sfumato.catalogue.table import find_column
from sfumato.collection.features.feature_store import FeatureStore
from sfumato.collection.features.predictions import PREDICTED_LABEL_COLUMNS, build_result_columns, build_style_columns
from sfumato.collection.features.traits import TRAIT_COLUMNS, compute_trait_mask
from sfumato.collection.model.selection import Selection, match_values
from sfumato.errors import SfumatoError
from sfumato.evaluation.splits import Mask


def compute_selection_mask(feature_store: FeatureStore, selection: Selection) -> Mask | None:
    """Return which rows match `selection`, or None if it has no condition."""
    masks = [_match_column(feature_store, column, values) for column, values in (selection.where or {}).items()]
    masks += selection.build_record_masks(feature_store.snapshot)
    return np.all(masks, axis=0) if masks else None


def select_rows(feature_store: FeatureStore, selection: Selection) -> Integers:
    """Return the rows that match `selection`, in ascending order."""
    mask = compute_selection_mask(feature_store, selection)
    return np.arange(len(feature_store.snapshot)) if mask is None else np.flatnonzero(mask)


def select_output_rows(feature_store: FeatureStore, selection: Selection) -> Integers:
    """Like `select_rows`, but raise `SfumatoError` if the selection has conditions that no row matches."""
    rows = select_rows(feature_store, selection)
    if not len(rows) and selection != Selection():
        raise SfumatoError("No work fits that choice, so nothing was written.", "Check the values and the years.")
    return rows


def _match_column(feature_store: FeatureStore, column: str, requested: str | Sequence[str]) -> Mask:
    """Return which rows hold any of the `requested` values in `column`."""
    requested_values = requested if isinstance(requested, list | tuple | set) else [requested]
    values = [str(value) for value in requested_values]
    if column in TRAIT_COLUMNS:
        return compute_trait_mask(feature_store, column, values)
    return match_values(feature_store.snapshot.images, column, values, _find_result_table(feature_store, column))


def _find_result_table(feature_store: FeatureStore, column: str) -> pd.DataFrame | None:
    """Return the table of model results that has `column`, or None if no model fills that column."""
    snapshot = feature_store.snapshot
    if column in PREDICTED_LABEL_COLUMNS:
        return build_style_columns(feature_store)
    if find_column(column, [*snapshot.images.frame, *snapshot.images.columns_by_role]):
        return None
    results = build_result_columns(feature_store)
    return results if column in results else None
