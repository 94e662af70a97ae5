"""Shortlists: Excel sheets of selected works, with a thumbnail in each row."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from sfumato.catalogue.writers import write_xlsx
from sfumato.collection.export.tables import join_result_columns
from sfumato.collection.features.feature_store import FeatureStore
from sfumato.errors import SfumatoError
from sfumato.pictures.discovery import PathLike
from sfumato.store.output_files import OutputFile

MAX_SHORTLIST_ROWS = 5000
_CAPTION_COLUMNS = ("title", "artist", "date")
_PREDICTION_COLUMNS = ("predicted_style", "predicted_style_probability")


def write_shortlist(
    feature_store: FeatureStore, works: pd.DataFrame | Sequence[int], path: PathLike, overwrite: bool
) -> int:
    """Write `works` to the .xlsx file `path` in the order given, and return the number of rows.

    `works` is a sequence of picture ids, or a table with a `picture_id` column. The columns of a table that the
    collection does not have, such as a likely artist, are written after the caption.

    Raises:
        SfumatoError: If `works` is empty, has more than `MAX_SHORTLIST_ROWS` items, or has an unknown picture id.
    """
    snapshot = feature_store.snapshot
    output_file = OutputFile(snapshot.collection_directory, path, "a shortlist", (".xlsx",), overwrite)
    requested = works if isinstance(works, pd.DataFrame) else pd.DataFrame({"picture_id": works})
    rows = snapshot.images.find_rows(np.asarray(requested["picture_id"], int))
    if not 0 < len(rows) <= MAX_SHORTLIST_ROWS:
        raise SfumatoError(
            f"A shortlist holds 1 to {MAX_SHORTLIST_ROWS:,} works, got {len(rows):,}.",
            "Choose fewer, or export without pictures." if len(rows) else "Choose some works.",
        )
    if (rows < 0).any():
        unknown_id = requested["picture_id"].iat[rows.argmin()]
        raise SfumatoError(f"There is no picture {unknown_id}.", "Choose the works again.")

    records = join_result_columns(feature_store, ()).iloc[rows].reset_index(drop=True)
    extra_columns = [name for name in requested if name not in records]
    column_order = [
        *_CAPTION_COLUMNS,
        *extra_columns,
        *snapshot.images.field_names,
        *_PREDICTION_COLUMNS,
        "path",
        "picture_id",
    ]
    table = records.join(requested[extra_columns].reset_index(drop=True))
    table = table.filter(dict.fromkeys(column_order))
    table = table.rename(columns=lambda name: name.replace("_", " ").capitalize())
    output_file.write(lambda temporary_path: write_xlsx(table, temporary_path, snapshot.read_thumbnails(rows)))
    return len(rows)
