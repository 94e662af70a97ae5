"""Tables with one row for each picture, holding its record and its predictions."""

from collections.abc import Sequence

import pandas as pd

from sfumato.catalogue.writers import TABLE_SUFFIXES
from sfumato.collection.features.feature_store import FeatureStore
from sfumato.collection.features.filtering import select_output_rows
from sfumato.collection.features.predictions import build_result_columns
from sfumato.collection.model.notebooks import to_works_frame
from sfumato.collection.model.selection import Selection
from sfumato.pictures.discovery import PathLike
from sfumato.store.output_files import OutputFile

# The columns that a notebook displays before the caption.
_LEADING_COLUMNS = ("predicted_kind", "predicted_tradition", "predicted_style", "predicted_style_probability")


def join_result_columns(feature_store: FeatureStore, models: Sequence[str]) -> pd.DataFrame:
    """Return the record of every picture with the default result columns, plus those of the classifiers `models`."""
    return feature_store.snapshot.images.frame.assign(**build_result_columns(feature_store, models))


def build_works_table(feature_store: FeatureStore, include_results: bool, models: Sequence[str]) -> pd.DataFrame:
    """Return the record of every picture, and its results if `include_results`, as a frame that shows thumbnails."""
    snapshot = feature_store.snapshot
    frame = join_result_columns(feature_store, models) if include_results else snapshot.images.frame.copy(deep=False)
    return to_works_frame(frame, snapshot.collection_directory, _LEADING_COLUMNS)


def export_table(
    feature_store: FeatureStore, path: PathLike, overwrite: bool, models: Sequence[str], selection: Selection
) -> int:
    """Write the records and results of the pictures in `selection` to `path`, and return the number of rows."""
    collection_directory = feature_store.snapshot.collection_directory
    output_file = OutputFile(collection_directory, path, "an export of works", TABLE_SUFFIXES, overwrite)
    rows = select_output_rows(feature_store, selection)
    frame = join_result_columns(feature_store, models)
    output_file.write_table(frame if len(rows) == len(frame) else frame.iloc[rows])
    return len(rows)
