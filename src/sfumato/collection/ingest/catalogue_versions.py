"""Recognize a revised or renamed catalogue, and pair its rows with those of its previous version."""

import functools
from collections import defaultdict
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from sfumato.catalogue.iiif.manifests import is_manifest_table
from sfumato.catalogue.records import build_records
from sfumato.catalogue.table import Table, find_column, normalize_name
from sfumato.store.database import Database
from sfumato.store.records import CatalogueRow, RecordLink, Roles, read_catalogues, read_links, read_records

# The fraction of a stored version's rows that must recur for a new catalogue to inherit its overrides and links.
MIN_OVERLAP_TO_MATCH = 0.5
# The fraction that must recur for a catalogue at another path to replace it.
MIN_OVERLAP_TO_REPLACE = 0.9

# For the index of a new row, the index of the corresponding row in the previous version.
RowPairs = dict[int, int]


class RowContent(NamedTuple):
    """A row's file cell, and all its cells by header."""

    file_names: str
    cells: Mapping[str, str]

    def is_similar_to(self, new_row: RowContent) -> bool:
        """Return whether `new_row` has at least half of this row's values, under any headers."""
        values = set(self.cells.values()) - {self.file_names}
        return 2 * len(values & set(new_row.cells.values())) >= len(values)


@dataclass
class CatalogueVersion:
    """The stored sheets of one source, their concatenated rows, and each row's links. It is empty if none is stored."""

    catalogues: list[CatalogueRow] = field(default_factory=list)
    rows: list[RowContent] = field(default_factory=list)
    links: list[list[RecordLink]] = field(default_factory=list)

    @property
    def source(self) -> str | None:
        """The path or URL of the sheets, or None if there are none."""
        return self.catalogues[0].source if self.catalogues else None

    def convert_tables_to_rows(self, tables: list[Table]) -> list[RowContent]:
        """Return the rows of `tables`, assuming that their columns have the same roles as in this version."""
        rows: list[RowContent] = []
        for table in tables:
            roles = {role: find_column(name, table.columns) or "" for role, name in self.catalogues[0].roles.items()}
            if "id" not in roles:  # No rows are merged without an id column, so their fields are not needed.
                roles = {role: name for role, name in roles.items() if role.startswith("file")}
            rows += [RowContent(record.file_names, record.cells) for record in build_records(table, roles)]
        return rows

    def get_applicable_overrides(self, tables: list[Table]) -> Roles:
        """Return this version's role overrides whose columns are in `tables`, or none if no row recurs."""
        overrides = self.catalogues[0].role_overrides if self.catalogues else {}
        if not overrides or not pair_rows(self.rows, self.convert_tables_to_rows(tables)):
            return {}
        columns = [name for table in tables for name in table.columns]
        return {role: name for role, name in overrides.items() if not name or find_column(name, columns)}

    def compute_overlap(self, rows: list[RowContent], pairs: RowPairs) -> float:
        """Return the fraction of this version's rows that are paired with a similar row in `rows`."""
        similar_count = sum(self.rows[old_index].is_similar_to(rows[index]) for index, old_index in pairs.items())
        return similar_count / max(len(self.rows), 1)

    def is_superseded_by(self, tables: list[Table], rows: list[RowContent], pairs: RowPairs) -> bool:
        """Return whether `tables`, from another path, are the next version. In doubt, both versions are kept."""
        cell_pairs = [(self.rows[old_index].cells, rows[index].cells) for index, old_index in pairs.items()]
        is_complete = len(cell_pairs) == len(self.rows) and all(old.keys() <= new.keys() for old, new in cell_pairs)
        if is_complete and all(old.items() <= new.items() for old, new in cell_pairs):
            return True
        old_path = Path(str(self.source))
        is_moved_or_renamed = old_path.name == Path(tables[0].source).name or not old_path.exists()
        has_all_headers = _collect_headers(self.catalogues) <= _collect_headers(tables)
        is_revision = has_all_headers and self.compute_overlap(rows, pairs) >= MIN_OVERLAP_TO_REPLACE
        # Under any name, a file that repeats nearly all cells is a revision, in which a cell may have been cleared.
        repeated_cell_count = sum(len(old.items() & new.items()) for old, new in cell_pairs)
        repeated_fraction = repeated_cell_count / sum(len(row.cells) for row in self.rows)
        if is_revision and repeated_fraction >= MIN_OVERLAP_TO_REPLACE:
            return True
        return is_moved_or_renamed and (is_complete or is_revision)


def read_catalogue_version(database: Database, catalogues: list[CatalogueRow]) -> CatalogueVersion:
    """Read the rows and links of `catalogues`, which are the sheets of one source."""
    records = [record for catalogue in catalogues for record in read_records(database, catalogue.id)]
    links_by_record = defaultdict(list)
    for catalogue in catalogues:
        for link in read_links(database, catalogue.id):
            links_by_record[link.record_id].append(link)
    rows = [RowContent(record.file_names, record.cells) for record in records]
    return CatalogueVersion(catalogues, rows, [links_by_record[record.id] for record in records])


def find_previous_version(
    database: Database, tables: list[Table], catalogues_by_source: Mapping[str, list[CatalogueRow]]
) -> CatalogueVersion:
    """Return the stored version most of whose rows recur in `tables`, preferring the same path and then the latest.

    If there is none, return whatever is stored under the same path, which may be an empty version.
    """
    source = tables[0].source
    if is_manifest_table(tables[0].columns) or catalogues_by_source.keys() == {source}:
        return read_catalogue_version(database, catalogues_by_source.get(source, []))
    new_headers = _collect_headers(tables)
    latest_first = list(catalogues_by_source)[::-1]
    for stored_source in sorted(latest_first, key=lambda candidate: candidate != source):
        catalogues = catalogues_by_source[stored_source]
        stored_headers = _collect_headers(catalogues)
        shares_half_of_headers = 2 * len(stored_headers & new_headers) >= len(stored_headers)
        if not shares_half_of_headers or is_manifest_table(catalogues[0].columns):
            continue
        version = read_catalogue_version(database, catalogues)
        rows = version.convert_tables_to_rows(tables)
        pairs = pair_rows(version.rows, rows)
        is_moved = stored_source != source and Path(stored_source).name == Path(source).name
        are_all_rows_paired = 0 < len(pairs) == len(version.rows)
        if version.compute_overlap(rows, pairs) >= MIN_OVERLAP_TO_MATCH or (is_moved and are_all_rows_paired):
            return version
    return read_catalogue_version(database, catalogues_by_source.get(source, []))


def read_catalogues_by_source(database: Database) -> dict[str, list[CatalogueRow]]:
    """Return the stored sheets grouped by source, oldest first."""
    catalogues_by_source = defaultdict(list)
    for catalogue in read_catalogues(database):
        catalogues_by_source[catalogue.source].append(catalogue)
    return dict(catalogues_by_source)


def _collect_headers(sheets: Sequence[Table | CatalogueRow]) -> set[str]:
    """Return the normalized headers of all `sheets`."""
    return {normalize_name(name) for sheet in sheets for name in sheet.columns}


def pair_rows(old_rows: Sequence[RowContent], new_rows: Sequence[RowContent]) -> RowPairs:
    """Pair new rows with old rows by successively weaker keys. A row's content takes priority over its file name."""
    pairs: RowPairs = {}
    old_headers = {header for row in old_rows for header in row.cells}
    shared_headers = old_headers & {header for row in new_rows for header in row.cells}

    def get_content_key(row: RowContent) -> tuple[tuple[str, str], ...]:
        cells = [(header, value) for header, value in row.cells.items() if header in shared_headers]
        return tuple(sorted((header, value) for header, value in cells if value != row.file_names))

    def pair_by_key(
        get_key: Callable[[RowContent], object], require_unique: bool = True, require_similar: bool = True
    ) -> None:
        old_indices_by_key = _group_unpaired_rows(old_rows, set(pairs.values()), get_key)
        for key, new_indices in _group_unpaired_rows(new_rows, pairs, get_key).items():
            old_indices = old_indices_by_key.get(key, [])
            if require_unique and not len(new_indices) == len(old_indices) == 1:
                continue
            for new_index, old_index in zip(new_indices, old_indices, strict=False):
                if not require_similar or old_rows[old_index].is_similar_to(new_rows[new_index]):
                    pairs[new_index] = old_index

    pair_by_key(lambda row: (row.file_names, get_content_key(row)), require_unique=False)
    pair_by_key(get_content_key)
    pair_by_key(lambda row: row.file_names)
    for header in sorted(shared_headers):
        pair_by_key(functools.partial(_get_cell, header))
    pair_by_key(lambda row: row.file_names, require_similar=False)
    return pairs


def _group_unpaired_rows(
    rows: Sequence[RowContent], paired_indices: Container[int], get_key: Callable[[RowContent], object]
) -> dict[object, list[int]]:
    """Group the indices of the unpaired `rows` by key, omitting the rows whose key is empty."""
    indices_by_key = defaultdict(list)
    for index, row in enumerate(rows):
        if index not in paired_indices and (key := get_key(row)):
            indices_by_key[key].append(index)
    return indices_by_key


def _get_cell(header: str, row: RowContent) -> str | None:
    """Return the cell of `row` under `header`, or None if it is empty."""
    return row.cells.get(header)
