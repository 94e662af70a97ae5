"""Metadata on the columns of the picture table. A column's meaning is never parsed out of its name."""

from collections.abc import Container
from dataclasses import dataclass


@dataclass(frozen=True)
class ColumnInfo:
    """The metadata of one column of the picture table.

    Attributes:
        name: The column's name in the table.
        header: The catalogue's own header for it, or None if it is a field or is computed.
        role: The role that it plays in every catalogue that has it, such as "artist" or "file", or "" for none.
        original_of: The corrected column whose uncorrected values it holds, or None.
    """

    name: str
    header: str | None = None
    role: str = ""
    original_of: str | None = None

    @property
    def base_column(self) -> str:
        """The name of the corrected column if this column holds its original values, and otherwise `name`."""
        return self.original_of or self.name


def build_catalogue_column_name(name: str, existing_names: Container[str]) -> str:
    """Append " (catalogue)" to `name` once or more, until the result is not in `existing_names`."""
    while True:
        name = f"{name} (catalogue)"
        if name not in existing_names:
            return name
