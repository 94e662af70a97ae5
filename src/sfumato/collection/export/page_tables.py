"""The record data that pages are serialised from."""

from dataclasses import dataclass

import numpy as np

from sfumato.arrays import Integers
from sfumato.collection.features.predictions import get_field_columns
from sfumato.collection.model.catalogue_table import Columns
from sfumato.collection.model.image_table import ImageTable
from sfumato.collection.model.snapshot import Snapshot

DEFAULT_COLUMNS = ("title", "artist", "date", "style")
# The columns that are parsed from each field. They may be shown wherever that field is.
PARSED_COLUMNS = {"artist": ("artist_name", "artist_qualifier"), "date": ("year_start", "year_end")}


@dataclass(frozen=True)
class PageTable:
    """All the record data that a page may show. Each column has a cell for every row of the snapshot.

    Attributes:
        rows: The rows of the works to show.
        columns: The columns that the atlas can filter and colour by.
        record_columns: The names of the columns that a work's record lists.
        parsed_columns: The `PARSED_COLUMNS` of the fields among `columns`.
        prediction_fields: The fields that predictions may use, with a cell for every encoded picture.
    """

    rows: Integers
    columns: Columns
    record_columns: list[str]
    parsed_columns: Columns
    prediction_fields: Columns


def build_full_table(full_snapshot: Snapshot, encoded_snapshot: Snapshot) -> PageTable:
    """Return the unredacted table of `full_snapshot`. `encoded_snapshot` holds its pictures that have features."""
    images = full_snapshot.images
    column_names = [
        name for name in images.list_catalogue_columns() if _get_duplicated_field(images, name) not in DEFAULT_COLUMNS
    ]
    columns = {name: images.frame[name] for name in (*column_names, "folder")}
    parsed_names = [name for field in images.field_names for name in PARSED_COLUMNS.get(field, ())]
    return PageTable(
        rows=np.arange(len(full_snapshot)),
        columns=columns,
        # Users filter by their catalogue's name for the place or kind column, but a record lists the value only once.
        record_columns=[name for name in columns if not _get_duplicated_field(images, name)],
        parsed_columns={name: images.frame[name] for name in parsed_names},
        prediction_fields=dict(get_field_columns(encoded_snapshot.images)),
    )


def _get_duplicated_field(images: ImageTable, column: str) -> str | None:
    """Return the field that holds the values of `column` under another name, or None."""
    base_column = images.column_info[column].base_column
    roles = (role for role, role_column in images.columns_by_role.items() if role_column == base_column)
    return next((role for role in roles if role not in (base_column, "file")), None)
