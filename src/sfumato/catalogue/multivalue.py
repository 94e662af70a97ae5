"""Split cells that hold several values."""

import re

from sfumato.catalogue.headers import is_header_in_category

# A bar, a semicolon, a newline or "^^", as in "oil|canvas" and "oil^^canvas". Tags are also separated by commas.
_VALUE_SEPARATOR = re.compile(r"[|;\n]|\^\^")
_TAG_SEPARATOR = re.compile(r"[|;\n,]|\^\^")


def split_cell_values(column: str, cell: str) -> list[str]:
    """Return the distinct values in `cell`, in order. A title, date or path is never split.

    Commas separate values only in a column of tags, because "Haarlem, Holland" is one place.
    """
    if column in ("title", "date", "path"):
        return [cell]
    splits_at_commas = is_header_in_category(column, "tags") and "|" not in cell
    separator = _TAG_SEPARATOR if splits_at_commas else _VALUE_SEPARATOR
    values = (value.strip() for value in separator.split(cell))
    return list(dict.fromkeys(value for value in values if value))
