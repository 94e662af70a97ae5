"""Read nested records from JSON and Parquet, and flatten them into rows."""

import itertools
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from sfumato.catalogue.headers import MAX_HEADER_LENGTH
from sfumato.catalogue.readers.grids import count_header_roles
from sfumato.catalogue.readers.limits import MAX_NESTING_DEPTH, SizeLimits
from sfumato.catalogue.table import Table, format_cell
from sfumato.errors import SfumatoError

# A JSON object or a Parquet row, whose keys depend on the file.
Node = dict[str, Any]

_MAX_WRAPPER_DEPTH = 3
# What one value counts against the character limit, before its text is known.
_LIST_CELL_COST = 100
_PARQUET_VALUE_COST = 8


def build_table_from_objects(source: str, objects: Iterable[Node], limits: SizeLimits | None = None) -> Table:
    """Return a table with a row for each non-empty object.

    Nested keys become columns such as `creator.name`. For a list of objects, those columns join the items with `|`.
    """
    limits = limits or SizeLimits(source)
    columns: dict[str, None] = {}  # An ordered set.
    rows = []
    line_numbers = []
    for line_number, node in enumerate(objects, 1):
        try:
            cells = _flatten_value("", node, limits, depth=0)
        except RecursionError as error:
            raise _build_nesting_error(source) from error
        limits.check_row(line_number, itertools.chain(cells, cells.values()))
        columns |= dict.fromkeys(cells)
        limits.check_shape(line_number, len(columns))
        row = {column: cell for column, cell in cells.items() if cell}
        if row:
            rows.append(row)
            line_numbers.append(line_number)
    return Table(source, "", list(columns), rows, line_numbers)


def _flatten_value(column: str, value: Any, limits: SizeLimits, depth: int) -> dict[str, str]:
    """Return the cells for `value`, under the name `column` or under names that start with it."""
    if depth > MAX_NESTING_DEPTH:
        raise _build_nesting_error(limits.source)
    if isinstance(value, dict) and depth and "@value" in value:  # A JSON-LD string with a language.
        return {column: format_cell(value["@value"])}
    if depth and _get_pair_label(value):
        return _flatten_value(column, value["value"], limits, depth + 1)
    if isinstance(value, list) and value and all(map(_get_pair_label, value)):
        # Each label becomes a top-level column.
        values_by_label: dict[str, list[Any]] = defaultdict(list)
        for pair in value:
            values_by_label[_get_pair_label(pair)].append(pair["value"])
        return _flatten_value("", dict(values_by_label), limits, depth + 1)
    if isinstance(value, dict):
        return _flatten_object(column, value, limits, depth)
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        return _flatten_list(column, value, limits, depth)
    return {column: format_cell(value)}


def _flatten_object(column: str, node: Node, limits: SizeLimits, depth: int) -> dict[str, str]:
    """Return the cells for every key of `node`. If two keys yield the same column, the first non-empty cell is kept."""
    row: dict[str, str] = {}
    for key, value in node.items():
        child_column = f"{column}.{format_cell(key)}" if column else format_cell(key)
        cells = _flatten_value(child_column[:MAX_HEADER_LENGTH], value, limits, depth + 1)
        row |= {name: cell for name, cell in cells.items() if not row.get(name)}
    return row


def _flatten_list(column: str, items: list[Any], limits: SizeLimits, depth: int) -> dict[str, str]:
    """Return one cell for each key that any of `items` has, with the items' values joined by "|"."""
    item_rows = [_flatten_value(column, item, limits, depth + 1) for item in items]
    names = dict.fromkeys(name for item_row in item_rows for name in item_row)
    limits.check_shape(1, len(names))
    limits.check_character_count(_LIST_CELL_COST * len(names) * len(item_rows))
    row = {}
    for name in names:
        # An item that lacks the key contributes an empty value, so that the columns stay parallel.
        values = [item_row.get(name, "") for item_row in item_rows]
        row[name] = "|".join(values) if any(values) else ""
    return row


def _get_pair_label(value: Any) -> str:
    """Return the label of a pair such as {"label": "Date", "value": "1650"}, or "" for any other value."""
    if isinstance(value, dict) and "value" in value and value.keys() <= {"value", "label", "key", "language"}:
        return format_cell(value.get("label") or value.get("key"))
    return ""


def _build_nesting_error(source: str | Path) -> SfumatoError:
    """Return the error for a document that exceeds `MAX_NESTING_DEPTH`."""
    return SfumatoError(f"{source} nests over {MAX_NESTING_DEPTH} levels deep.", "Export a flat list of records.")


def parse_json_records(path: Path, text: str) -> list[Node]:
    """Return the records in `text`, which is JSON or JSON Lines according to the suffix of `path`.

    Raises:
        SfumatoError: The text is not valid JSON, or does not hold exactly one list of records.
    """
    records: list[Any] | None
    if path.suffix.lower() in (".jsonl", ".ndjson"):
        lines = re.split(r"\r\n?|\n", text)
        records = [_parse_json(path, line, line_offset) for line_offset, line in enumerate(lines) if line.strip()]
    elif text.strip():
        records = _find_record_list(_parse_json(path, text, line_offset=0))
    else:
        records = []
    if records is None or not all(isinstance(record, dict) for record in records):
        raise SfumatoError(f'{path} must hold one list of records, like [{{"file": "a.jpg", "title": "…"}}].')
    return records


def _parse_json(path: Path, text: str, line_offset: int) -> Any:
    """Return the JSON value in `text`, which follows `line_offset` lines of `path`."""
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line_number = line_offset + error.lineno
        raise SfumatoError(f"{path}, line {line_number}: {error.msg}.", "Correct it, or export it again.") from error
    except RecursionError as error:
        raise _build_nesting_error(path) from error
    except ValueError as error:
        raise SfumatoError(f"{path} holds a number of thousands of digits.", "Export it again.") from error


def _find_record_list(document: Any) -> list[Any] | None:
    """Return the list of works, which may be in a wrapper such as {"response": {"docs": [...]}, "facets": [...]}.

    Of several lists, choose the one whose keys match the most roles, and then the longest. Return None for a tie.
    """
    if isinstance(document, list):
        return document
    if not isinstance(document, dict):
        return None
    candidates = list(_iter_candidate_lists(document, depth=0))
    scores = [(count_header_roles(list(candidate[0])), len(candidate)) for candidate in candidates]
    if candidates and scores.count(max(scores)) == 1:
        return candidates[scores.index(max(scores))]
    return None


def _iter_candidate_lists(wrapper: Node, depth: int) -> Iterator[list[Node]]:
    """Yield each non-empty list of records that `wrapper` contains or can be read as."""
    values = list(wrapper.values())
    scalar_keys = [key for key, value in wrapper.items() if not isinstance(value, list | dict)]
    if count_header_roles(scalar_keys) > 1:
        yield [wrapper]  # It may itself be a single work.
    elif len(values) > 1 and all(isinstance(value, dict) and count_header_roles(list(value)) for value in values):
        yield [{"key": key} | value for key, value in wrapper.items()]  # It maps ids or file names to records.
        return
    for value in values:
        if isinstance(value, list) and value and isinstance(value[0], dict):
            yield value
        elif isinstance(value, dict) and depth < _MAX_WRAPPER_DEPTH:
            yield from _iter_candidate_lists(value, depth + 1)


def read_parquet(path: Path, limits: SizeLimits) -> Iterator[Node]:
    """Yield the rows of a Parquet file. Raise `SfumatoError` if it is corrupt or its content exceeds `limits`."""
    import pyarrow
    import pyarrow.parquet

    try:
        _check_parquet_size(path, limits)
        with pyarrow.parquet.ParquetFile(path) as file:
            for batch in file.iter_batches():
                yield from batch.to_pylist()
    except (pyarrow.ArrowException, ValueError, OverflowError) as error:
        raise SfumatoError(f"{path} cannot be read ({error}).", "Export it again.") from error


def _check_parquet_size(path: Path, limits: SizeLimits) -> None:
    """Check the size that the file's metadata declares, and then the size of its decoded text."""
    import pyarrow.parquet

    metadata = pyarrow.parquet.read_metadata(path)
    row_groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    chunks = [row_group.column(index) for row_group in row_groups for index in range(row_group.num_columns)]
    limits.check_shape(metadata.num_rows, metadata.num_columns)
    declared_size = sum(chunk.total_uncompressed_size + _PARQUET_VALUE_COST * chunk.num_values for chunk in chunks)
    limits.check_character_count(declared_size)
    # Keep every column dictionary-encoded, so that a repeated string is measured without being copied.
    leaf_paths = [metadata.schema.column(index).path for index in range(metadata.num_columns)]
    with pyarrow.parquet.ParquetFile(path, read_dictionary=leaf_paths) as file:
        arrays = (array for column in file.read().columns for array in column.chunks)
        limits.check_character_count(sum(map(_measure_decoded_bytes, arrays)))


def _measure_decoded_bytes(array: Any) -> int:
    """Return the number of bytes that an Arrow array would occupy with its dictionaries decoded."""
    import pyarrow
    import pyarrow.compute

    if isinstance(array, pyarrow.DictionaryArray) and not pyarrow.types.is_primitive(array.type.value_type):
        value_lengths = pyarrow.compute.binary_length(array.dictionary).take(array.indices)
        return pyarrow.compute.sum(value_lengths).as_py() or 0
    if isinstance(array, pyarrow.StructArray):
        return sum(map(_measure_decoded_bytes, array.flatten()))
    return _measure_decoded_bytes(array.values) if hasattr(array, "values") else array.nbytes
