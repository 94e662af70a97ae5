"""Join the pictures to their catalogue records, with one row for each picture and no corrections applied."""

import functools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow

from sfumato.arrays import Integers, find_indices
from sfumato.catalogue.joining import FileIndex
from sfumato.catalogue.table import FIELD_ROLES, normalize_name
from sfumato.collection.model.columns import build_catalogue_column_name
from sfumato.collection.model.identity_groups import IdentityGroups, compute_duplicate_groups, read_identity_groups
from sfumato.evaluation.splits import Mask, find_connected_components
from sfumato.store.cache import Cache, ColumnTree, hash_crop_keys
from sfumato.store.database import Database
from sfumato.store.pictures import read_active_pictures
from sfumato.store.records import (
    CatalogueRow,
    list_picture_captions,
    read_catalogues,
    read_embedded_fields,
    read_linked_values,
)

FIELD_NAMES = ("title", *(role for role in FIELD_ROLES if role not in ("file", "title")))
RESERVED_COLUMNS = (
    *("picture_id", "work_id", "path", "folder", "pixel_width", "pixel_height", "crop", "duplicate_group"),
    "picture_label",
    *("artist_name", "artist_qualifier", "year_start", "year_end", "year_circa"),
    *("rank", "distance", "score", "share", "duplicate", "flag", "likely_set", "style_by_look", "unfamiliar"),
)

Columns = dict[str, pd.Series]
# The values of one column in each catalogue that has it, by the catalogue's index.
_ColumnParts = dict[int, pyarrow.ChunkedArray]


@dataclass(frozen=True, eq=False)
class CatalogueTable:
    """The uncorrected data of the active pictures, in order of picture id.

    Attributes:
        pictures: The columns `id`, `path`, `folder`, `width`, `height`, `crop`, `view` (the crop key), `look` (the
            original hash), `analysed`, `row_key`, `duplicate_group`, `work_id` and `group_id`, and `picture_label` if
            any picture has one.
        identity_groups: The groups of copies and of works.
        fields: The values of each field, taken from the column that has that role in each catalogue.
        columns: The catalogues' columns. Catalogues that have a header in common share its column.
        column_role_masks: For each column and role, the rows described by a catalogue in which the column has that
            role. The role "" means none.
        headers: For each column, its header in the first catalogue that has it.
    """

    pictures: pd.DataFrame
    identity_groups: IdentityGroups
    fields: Columns
    columns: Columns
    column_role_masks: dict[str, dict[str, Mask]]
    headers: dict[str, str]

    def get_column_role(self, column: str, row: int | None = None) -> str:
        """Return the role of `column` in the catalogues that describe `row`, or else in all catalogues that have it.

        The result is "" if the column has no role in one of those catalogues.
        """
        role_masks = self.column_role_masks.get(column, {})
        roles = [role for role, mask in role_masks.items() if row is not None and mask[row]]
        if not roles:
            roles = list(role_masks)
        return roles[0] if roles and all(roles) else ""


class _RecordValues(NamedTuple):
    """The attributes of a `CatalogueTable` that are read from records."""

    fields: Columns
    columns: Columns
    column_role_masks: dict[str, dict[str, Mask]]
    headers: dict[str, str]


def load_cached_catalogue_table(database: Database, cache: Cache, cache_key: object) -> CatalogueTable:
    """Return the table through the disk cache, which is much faster than the database for a large collection."""

    def build_column_tree() -> ColumnTree:
        table = read_catalogue_table(database, include_pending=False)
        # The cache has no nullable integers, so 0, which is never a picture id, stands for a missing group.
        pictures = table.pictures.assign(duplicate_group=table.pictures["duplicate_group"].fillna(0).astype(int))
        return vars(table) | {
            "pictures": dict(pictures.items()),
            "identity_groups": table.identity_groups._asdict(),
            "headers": {column: pd.Series([header], dtype="str") for column, header in table.headers.items()},
        }

    tree = cache.get_or_compute_columns("the catalogued pictures", cache_key, build_column_tree)
    pictures = pd.DataFrame(tree.pop("pictures"), copy=False)
    pictures["duplicate_group"] = pictures["duplicate_group"].astype("Int64").replace(0, pd.NA)
    # The cache omits empty dictionaries.
    return CatalogueTable(
        pictures=pictures,
        identity_groups=IdentityGroups(**tree["identity_groups"]),
        fields=tree.get("fields", {}),
        columns=tree.get("columns", {}),
        column_role_masks=tree.get("column_role_masks", {}),
        headers={column: values.iat[0] for column, values in tree.get("headers", {}).items()},
    )


def read_catalogue_table(database: Database, include_pending: bool) -> CatalogueTable:
    """Read the table from the database. `include_pending` includes the pictures that have no features yet."""
    pictures = read_active_pictures(database, include_pending)
    identity_groups = read_identity_groups(database)
    picture_ids = pictures["id"].to_numpy()
    pictures["row_key"] = hash_crop_keys(pictures["view"].tolist())
    pictures["duplicate_group"] = compute_duplicate_groups(database, pictures, identity_groups)
    if labels := _read_picture_labels(database):
        pictures["picture_label"] = pictures["id"].map(labels).astype("str")
    work_ids = identity_groups.work_ids[picture_ids]
    pictures["work_id"] = work_ids
    pictures["group_id"] = find_connected_components(work_ids, pictures["duplicate_group"].to_numpy(int, na_value=-1))
    pictures = pd.DataFrame({name: combine_string_chunks(values) for name, values in pictures.items()}, copy=False)
    record_values = _read_record_values(database, identity_groups.record_owner_ids[picture_ids])
    return CatalogueTable(pictures, identity_groups, *record_values)


def _read_picture_labels(database: Database) -> dict[int, str]:
    """Return the label that a record gives to each picture, such as "verso", by picture id."""
    labels_by_id: dict[int, str] = {}
    for labels_by_name, ids_by_path in list_picture_captions(database):
        has_inexact_names = bool(labels_by_name.keys() - ids_by_path.keys())
        file_index = FileIndex(ids_by_path if has_inexact_names else ())
        for name, label in labels_by_name.items():
            paths = [name] if name in ids_by_path else file_index.match_cell(name).paths
            if label:
                labels_by_id |= {ids_by_path[path]: label for path in paths}
    return labels_by_id


def is_reserved_header(header: str) -> bool:
    """Return whether a catalogue's `header` clashes with the name of a computed column."""
    return header.lower() in RESERVED_COLUMNS or header.startswith(("predicted_", "folder_"))


def get_field_order(name: str) -> int:
    """Return the sort key of a field. Names that are not in `FIELD_NAMES` sort last."""
    return FIELD_NAMES.index(name) if name in FIELD_NAMES else len(FIELD_NAMES)


def _iter_column_names(catalogues: list[CatalogueRow], field_names: set[str]) -> Iterator[dict[str, str]]:
    """Yield, for each catalogue, a mapping from its headers to the names of their columns in the table."""
    first_spellings: dict[str, str] = {}
    for catalogue in catalogues:
        columns_by_header: dict[str, str] = {}
        for header in catalogue.columns:
            safe_name = build_catalogue_column_name(header, catalogue.columns) if is_reserved_header(header) else header
            shared_name = first_spellings.setdefault(normalize_name(header) or header, safe_name)
            column = safe_name if shared_name in columns_by_header.values() else shared_name
            clashes_with_field = column in field_names and catalogue.roles.get(column) != header
            columns_by_header[header] = f"{column} (column)" if clashes_with_field else column
        yield columns_by_header


def _list_field_roles(header: str, catalogue: CatalogueRow) -> list[str]:
    """Return the roles of `header` in `catalogue`, omitting those that only add to a field, such as "qualifier".

    Every file column ("file 2", "file 3" and so on) has the role "file".
    """
    assigned_roles = [role for role, role_header in catalogue.roles.items() if role_header == header]
    roles = ["file" if role.startswith("file") else role for role in assigned_roles]
    return [role for role in roles if role in FIELD_ROLES]


def _read_record_values(database: Database, record_owner_ids: Integers) -> _RecordValues:
    """Read the record of each picture in `record_owner_ids`. Where several catalogues fill a cell, the latest wins."""
    # Each IIIF manifest is a catalogue, so there may be thousands. Each column is therefore concatenated only once.
    catalogues = read_catalogues(database)
    embedded_records = read_embedded_fields(database)
    embedded_field_names = {field for record in embedded_records.values() for field in record}
    field_names = embedded_field_names.union(*(catalogue.fields for catalogue in catalogues))

    linked_ids: list[Integers] = []
    field_parts: dict[str, _ColumnParts] = defaultdict(dict)
    column_parts: dict[str, _ColumnParts] = defaultdict(dict)
    catalogue_indices_by_role: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    headers: dict[str, str] = {}
    column_names = _iter_column_names(catalogues, field_names)
    for index, (catalogue, columns_by_header) in enumerate(zip(catalogues, column_names, strict=True)):
        picture_ids, cell_values, field_values = read_linked_values(database, catalogue)
        linked_ids.append(picture_ids)
        for field in catalogue.fields:
            field_parts[field][index] = field_values[field]
        for header, column in columns_by_header.items():
            column_parts[column][index] = cell_values[header]
            headers.setdefault(column, header)
            for role in _list_field_roles(header, catalogue) or [""]:
                catalogue_indices_by_role[column][role].append(index)

    # The metadata embedded in the files acts as one more catalogue.
    linked_ids.append(np.array(list(embedded_records), int))
    for field in embedded_field_names:
        values = [record.get(field) for record in embedded_records.values()]
        field_parts[field][len(catalogues)] = pyarrow.chunked_array([values], pyarrow.large_string())

    aligner = _RecordAligner(record_owner_ids, linked_ids)
    column_role_masks = {
        column: {role: aligner.compute_described_mask(indices) for role, indices in indices_by_role.items()}
        for column, indices_by_role in catalogue_indices_by_role.items()
    }
    # Popping frees the parts of each column as soon as they are merged.
    fields = {name: aligner.merge_parts(field_parts.pop(name)) for name in sorted(field_parts, key=get_field_order)}
    columns = {name: aligner.merge_parts(column_parts.pop(name)) for name in list(column_parts)}
    return _RecordValues(fields, columns, column_role_masks, headers)


class _Alignment(NamedTuple):
    """The mapping from the table's rows to the concatenated links of some catalogues."""

    # The picture id of each link.
    linked_ids: Integers
    # For each row, the index of its last link, or -1.
    link_indices: Integers
    # Whether any picture has several links.
    has_overlap: bool


def _compute_alignment(
    record_owner_ids: Integers, linked_ids: list[Integers], catalogue_indices: tuple[int, ...]
) -> _Alignment:
    """Align `record_owner_ids` with the links of the catalogues at `catalogue_indices`."""
    all_ids = np.concatenate([linked_ids[index] for index in catalogue_indices])
    has_overlap = len(np.unique(all_ids)) < len(all_ids)
    return _Alignment(all_ids, find_indices(record_owner_ids, all_ids), has_overlap)


class _RecordAligner:
    """Reorders values from the order of each catalogue's links to the order of the table's rows."""

    def __init__(self, record_owner_ids: Integers, linked_ids: list[Integers]) -> None:
        """`linked_ids` holds, for each catalogue, the picture id of each of its links."""
        self._record_owner_ids = record_owner_ids
        # Consecutive columns usually come from the same catalogues, and so share an alignment.
        compute_alignment = functools.partial(_compute_alignment, record_owner_ids, linked_ids)
        self._get_alignment = functools.lru_cache(maxsize=8)(compute_alignment)

    def compute_described_mask(self, catalogue_indices: list[int]) -> Mask:
        """Return which rows have a record in any of the catalogues at `catalogue_indices`."""
        return self._get_alignment(tuple(catalogue_indices)).link_indices >= 0

    def merge_parts(self, parts: _ColumnParts) -> pd.Series:
        """Return, for each row, its last non-null value in `parts`."""
        chunks = [chunk for part in parts.values() for chunk in part.chunks]
        values = pyarrow.chunked_array(chunks, pyarrow.large_string())
        linked_ids, link_indices, has_overlap = self._get_alignment(tuple(parts))
        if has_overlap:
            link_indices = find_indices(self._record_owner_ids, np.where(values.is_valid(), linked_ids, -1))
        aligned_values = values.take(pyarrow.array(link_indices, mask=link_indices < 0))
        return combine_string_chunks(pd.Series(aligned_values, dtype="str"))


def combine_string_chunks(values: pd.Series) -> pd.Series:
    """Return a string column as one Arrow chunk, and any other column unchanged.

    Arrow would otherwise concatenate the chunks each time that rows are taken from the column.
    """
    if not isinstance(values.dtype, pd.StringDtype):
        return values
    return pd.Series(pyarrow.chunked_array(values).combine_chunks(), dtype="str")
