"""Apply users' corrections to the catalogues' values."""

import functools
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow
from pyarrow import compute

from sfumato.catalogue.table import find_column
from sfumato.collection.model.catalogue_table import FIELD_NAMES, CatalogueTable, Columns, get_field_order
from sfumato.collection.model.columns import build_catalogue_column_name
from sfumato.evaluation.splits import Mask
from sfumato.store.cache import Cache
from sfumato.store.database import Database
from sfumato.store.decisions import Decision, list_active_decisions

# Decisions by field or column, then by work id, oldest first. Those of works that were merged may disagree.
Corrections = dict[str, dict[int, list[Decision]]]


class _CorrectionLayer(NamedTuple):
    """One set of corrections to apply to a column."""

    decisions_by_work: dict[int, list[Decision]]
    # The rows to which they may apply, or None for all rows.
    row_mask: Mask | None


def resolve_correction_target(
    catalogue_table: CatalogueTable, column_name: str, picture_id: int, use_other_catalogues: bool = True
) -> str:
    """Return the field or column to which a correction of `column_name` applies for `picture_id`.

    A header resolves to the field that it fills in the picture's catalogue. If no catalogue with that header describes
    the picture and `use_other_catalogues` is true, it resolves to the field that it fills in all the others.
    """
    if column_name in FIELD_NAMES:
        return column_name
    column = find_column(column_name, list(catalogue_table.columns)) or column_name
    picture_ids = catalogue_table.pictures["id"].to_numpy()
    index = int(np.searchsorted(picture_ids, picture_id))
    row = index if picture_id in picture_ids[index : index + 1] else None
    role_masks = catalogue_table.column_role_masks.get(column, {})
    is_described = row is not None and any(mask[row] for mask in role_masks.values())
    if not (use_other_catalogues or is_described):
        return column
    return catalogue_table.get_column_role(column, row) or column


def read_corrections(database: Database, catalogue_table: CatalogueTable) -> Corrections:
    """Read the active corrections, grouped by their target and their work."""
    corrections: Corrections = defaultdict(lambda: defaultdict(list))
    for decision in list_active_decisions(database, "correction"):
        work_id = int(catalogue_table.identity_groups.work_ids[decision.picture_id])
        # A corrected donor's name must not become the artist when the only remaining catalogue has its artists under
        # the same header.
        target = resolve_correction_target(
            catalogue_table, decision.name, decision.picture_id, use_other_catalogues=False
        )
        corrections[target][work_id].append(decision)
    return dict(corrections)


def apply_corrections(
    catalogue_table: CatalogueTable, corrections: Corrections, cache: Cache, directory_columns: Columns
) -> tuple[Columns, dict[str, str]]:
    """Return the fields, the catalogues' columns and `directory_columns`, in that order, with `corrections` applied.

    Returns:
        The columns, and a mapping from each corrected column to the column beside it that holds its original values.
    """
    corrected_fields = [name for name in corrections if name in FIELD_NAMES]
    field_names = sorted({*catalogue_table.fields, *corrected_fields}, key=get_field_order)
    uncorrected_columns = {name: catalogue_table.fields.get(name) for name in field_names}
    for name, values in catalogue_table.columns.items():
        if name not in catalogue_table.fields:
            column = f"{name} (column)" if name in field_names else name
            uncorrected_columns[column] = values
    uncorrected_columns |= directory_columns

    columns: Columns = {}
    original_columns: dict[str, str] = {}
    for name in uncorrected_columns | corrections:
        # A field's correction also applies to the column that fills the field.
        role_masks = {} if name in field_names else catalogue_table.column_role_masks.get(name, {})
        layers = [_CorrectionLayer(corrections[role], mask) for role, mask in role_masks.items() if role in corrections]
        if name in corrections:
            layers.append(_CorrectionLayer(corrections[name], None))
        original_values = uncorrected_columns.get(name)
        if original_values is not None and not layers:
            columns[name] = original_values
            continue
        decision_ids = [[decisions[-1].id for decisions in layer.decisions_by_work.values()] for layer in layers]
        compute_column = functools.partial(_apply_layers, catalogue_table, original_values, layers)
        columns[name] = cache.get_or_compute(("corrected", name), (catalogue_table, decision_ids), compute_column)
        if original_values is not None:
            original_columns[name] = build_catalogue_column_name(name, {*uncorrected_columns, *corrections, *columns})
            columns[original_columns[name]] = original_values
    return columns, original_columns


def _apply_layers(
    catalogue_table: CatalogueTable, original_values: pd.Series | None, layers: list[_CorrectionLayer]
) -> pd.Series:
    """Overwrite `original_values`, or an empty column if it is None, with each work's latest correction."""
    string_type = pyarrow.large_string()
    work_ids = catalogue_table.pictures["work_id"].to_numpy()
    if original_values is None:
        values = pyarrow.nulls(len(work_ids), string_type)
    else:
        values = pyarrow.array(original_values, string_type)
    for decisions_by_work, row_mask in layers:
        is_work_corrected = np.zeros(len(catalogue_table.identity_groups.work_ids), bool)
        is_work_corrected[list(decisions_by_work)] = True
        is_row_corrected = is_work_corrected[work_ids]
        if row_mask is not None:
            is_row_corrected &= row_mask
        new_values = [decisions_by_work[work_id][-1].value or None for work_id in work_ids[is_row_corrected].tolist()]
        new_value_indices = pyarrow.array(np.cumsum(is_row_corrected) - 1, mask=~is_row_corrected)
        replacements = pyarrow.array(new_values, string_type).take(new_value_indices)
        values = compute.if_else(is_row_corrected, replacements, values)
    return pd.Series(values, dtype="str")


def iter_conflicting_corrections(corrections: Corrections) -> Iterator[tuple[str, list[Decision]]]:
    """Yield the target and the decisions of each work whose corrections of that target disagree."""
    for name, decisions_by_work in corrections.items():
        for decisions in decisions_by_work.values():
            if len({decision.value for decision in decisions}) > 1:
                yield name, decisions
