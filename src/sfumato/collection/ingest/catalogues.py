"""Store catalogue rows and link them to pictures. A link refers to the picture, so it survives a renamed file."""

import itertools
import json
import os
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple, TypedDict

import pandas as pd

from sfumato.catalogue.fields import list_populated_fields
from sfumato.catalogue.iiif.manifests import is_manifest_table
from sfumato.catalogue.joining import FileIndex, FileMatch, match_rows_to_files, split_file_names
from sfumato.catalogue.records import build_records
from sfumato.catalogue.table import Record, Table
from sfumato.collection.ingest.catalogue_versions import (
    MIN_OVERLAP_TO_MATCH,
    CatalogueVersion,
    RowContent,
    RowPairs,
    find_previous_version,
    pair_rows,
    read_catalogues_by_source,
)
from sfumato.collection.model.locations import normalize_location
from sfumato.errors import SfumatoError
from sfumato.hints import suggest_listing
from sfumato.pictures.discovery import PathLike
from sfumato.store.database import Database, connect_existing_exclusive
from sfumato.store.decisions import list_active_decisions, reassign_corrections
from sfumato.store.pictures import find_picture_by_path, find_pictures_by_ids, read_files
from sfumato.store.records import (
    CatalogueRow,
    RecordLink,
    Roles,
    count_records,
    delete_catalogue,
    insert_catalogue,
    insert_record,
    list_unjoined_records,
    read_applied_match_ids,
    read_catalogues,
    read_links,
    read_records,
    read_sources_by_picture,
    update_catalogue_source,
    write_links,
    write_record_problem,
)

PICTURE_TAKEN_MESSAGE = "names a picture that belongs to another row"
# The record id of a link whose record has not been inserted yet.
_UNASSIGNED_ID = 0


class CatalogueImport(NamedTuple):
    """The sheets of one file or manifest with their roles, and the roles that the user chose."""

    sheets: list[tuple[Table, Roles]]
    role_overrides: Roles


class SheetSummary(TypedDict):
    """An imported sheet, with its number of `rows`, the number `joined` to a picture, and the column for each role."""

    source: str
    sheet: str
    rows: int
    joined: int
    columns: Roles


class RecordLinker:
    """Imports catalogues and links their rows to the collection's pictures. The caller manages the transaction."""

    def __init__(self, database: Database, requested_locations: set[str], unread_locations: Iterable[str] = ()) -> None:
        """Read the stored files and catalogues.

        Args:
            database: The collection's database.
            requested_locations: The files of the same request, which are preferred when a name is ambiguous.
            unread_locations: The files that are yet to be read. Any picture that they held before is ignored.
        """
        files = read_files(database)
        self._database = database
        self._requested_locations = requested_locations
        self._ids_by_path = {path: file.picture_id for path, file in files.items()} | dict.fromkeys(unread_locations)
        self._removed_paths = {path for path, file in files.items() if file.removal_decision_id}
        self._ids_with_file = set(self._ids_by_path.values())
        self._catalogues_by_source = read_catalogues_by_source(database)
        self._pending_record_ids: dict[str, list[int]] = defaultdict(list)
        applied_ids = read_applied_match_ids(database)
        # Manual matches whose rows were deleted, with a forgotten catalogue or by a revision.
        self._orphaned_matches = [
            decision for decision in list_active_decisions(database, "match") if decision.id not in applied_ids
        ]

    def import_catalogue(self, catalogue_import: CatalogueImport) -> list[SheetSummary]:
        """Store the sheets, replacing their previous version if they supersede it, and return a summary of each."""
        tables = [table for table, _ in catalogue_import.sheets]
        source = tables[0].source
        is_manifest = is_manifest_table(tables[0].columns)
        previous = find_previous_version(self._database, tables, self._catalogues_by_source)
        records_by_sheet = [build_records(table, roles) for table, roles in catalogue_import.sheets]

        rows: list[RowContent] = []
        matches: list[FileMatch] = []
        for records in records_by_sheet:
            file_cells = [record.file_names for record in records]
            if is_manifest:
                file_index = self._build_manifest_index(file_cells)
            else:
                file_index = self._build_catalogue_index(previous.source or source, self._requested_locations or None)
            rows += [RowContent(record.file_names, record.cells) for record in records]
            matches += match_rows_to_files(file_cells, [record.cells for record in records], file_index)

        pairs = pair_rows(previous.rows, rows) if previous.rows else {}
        if not is_manifest and not self._is_same_catalogue(previous, source, rows, pairs, matches):
            self._archive_source(source)
            previous = CatalogueVersion()
            pairs = {}
        elif previous.source != source:
            self._archive_source(source)
        links_by_row = self._compute_links(previous, rows, pairs, matches)

        ids_by_sheet = {}
        if previous.source and (previous.source == source or previous.is_superseded_by(tables, rows, pairs)):
            self._move_corrections(previous, rows, pairs, links_by_row)
            delete_catalogue(self._database, previous.source)
            ids_by_sheet = {sheet.sheet: sheet.id for sheet in self._catalogues_by_source.pop(previous.source)}

        summaries = []
        row_results = zip(matches, links_by_row, strict=True)
        for (table, roles), records in zip(catalogue_import.sheets, records_by_sheet, strict=True):
            catalogue = CatalogueRow(
                id=ids_by_sheet.get(table.sheet),
                source=table.source,
                sheet=table.sheet,
                columns=table.columns,
                roles=roles,
                role_overrides=catalogue_import.role_overrides,
                fields=list_populated_fields(roles),
            )
            summaries.append(self._write_sheet(catalogue, records, itertools.islice(row_results, len(records))))
        return summaries

    def _is_same_catalogue(
        self, previous: CatalogueVersion, source: str, rows: list[RowContent], pairs: RowPairs, matches: list[FileMatch]
    ) -> bool:
        """Return whether `rows` continue `previous`.

        Another department's catalogue may have the same path, headers and file names, but not the same pictures.
        """
        old_ids = {link.picture_id for links in previous.links for link in links}
        matched_ids = (self._ids_by_path[path] for match in matches for path in match.paths)
        new_ids = {picture_id for picture_id in matched_ids if picture_id}
        if not old_ids or old_ids & new_ids:
            return True
        if previous.compute_overlap(rows, pairs) >= MIN_OVERLAP_TO_MATCH and (previous.source == source or not new_ids):
            return True
        old_hashes = {picture.original_hash for picture in find_pictures_by_ids(self._database, old_ids)}
        new_hashes = {picture.original_hash for picture in find_pictures_by_ids(self._database, new_ids)}
        return bool(old_hashes & new_hashes)

    def _archive_source(self, source: str) -> None:
        """Rename any catalogue stored under `source` to "`source` (earlier N)", so that the name becomes free."""
        if source in self._catalogues_by_source:
            names = (f"{source} (earlier {number})" for number in itertools.count(1))
            archive_name = next(name for name in names if name not in self._catalogues_by_source)
            update_catalogue_source(self._database, source, archive_name)
            self._catalogues_by_source = read_catalogues_by_source(self._database)

    def _compute_links(
        self, previous: CatalogueVersion, rows: list[RowContent], pairs: RowPairs, matches: list[FileMatch]
    ) -> list[list[RecordLink]]:
        """Return the links of each row.

        In order of priority, a row gets its manual matches, the picture that it had before two files were swapped,
        the pictures that it names, and the pictures that it had before.
        """
        links_by_row = self._recover_orphaned_matches(rows)
        named_pictures = [{path: self._ids_by_path[path] for path in match.paths} for match in matches]
        same_file_pairs = {
            index: old_index
            for index, old_index in pairs.items()
            if previous.rows[old_index].file_names == rows[index].file_names
        }
        for index, old_index in pairs.items():
            for link in previous.links[old_index]:
                is_same_row = index in same_file_pairs and previous.rows[old_index].is_similar_to(rows[index])
                is_still_named = link.path in named_pictures[index] and link.picture_id in self._ids_with_file
                if link.decision_id or (is_same_row and is_still_named):
                    links_by_row[index].append(link)
                    named_pictures[index].pop(link.path, None)
        for index, links in enumerate(links_by_row):
            # A manual match overrides the row's only file name.
            if any(link.decision_id for link in links) and len(split_file_names(rows[index].file_names)) < 2:
                named_pictures[index].clear()

        owner_rows = {link.picture_id: rows[index] for index, links in enumerate(links_by_row) for link in links}
        for row, links, ids_by_path in zip(rows, links_by_row, named_pictures, strict=True):
            for path, picture_id in ids_by_path.items():
                if picture_id and owner_rows.get(picture_id, row) == row:
                    links.append(RecordLink(_UNASSIGNED_ID, picture_id, path))

        claimed_ids = {link.picture_id for links in links_by_row for link in links}
        for index, old_index in same_file_pairs.items():
            # The row's file has been renamed, or replaced by another painting.
            if matches[index].has_missing_file or not links_by_row[index]:
                links_by_row[index] += [
                    link for link in previous.links[old_index] if link.picture_id not in claimed_ids
                ]
        return links_by_row

    def _recover_orphaned_matches(self, rows: list[RowContent]) -> list[list[RecordLink]]:
        """Return, for each of `rows`, the link of any orphaned manual match that was made for a similar row."""
        links_by_row: list[list[RecordLink]] = [[] for _ in rows]
        if not self._orphaned_matches:
            return links_by_row
        orphaned_rows = [RowContent(*json.loads(decision.detail)) for decision in self._orphaned_matches]
        for index, orphan_index in pair_rows(orphaned_rows, rows).items():
            if orphaned_rows[orphan_index].is_similar_to(rows[index]):
                decision = self._orphaned_matches[orphan_index]
                links_by_row[index].append(RecordLink(_UNASSIGNED_ID, decision.picture_id, "", decision.id))
        return links_by_row

    def _move_corrections(
        self, previous: CatalogueVersion, rows: list[RowContent], pairs: RowPairs, links_by_row: list[list[RecordLink]]
    ) -> None:
        """Move the corrections of each row that names other pictures than before, since they belong to the work."""
        successor_ids: dict[int, int] = {}
        for index, old_index in pairs.items():
            new_ids = [link.picture_id for link in links_by_row[index]]
            if new_ids and previous.rows[old_index].is_similar_to(rows[index]):
                unlinked_ids = {link.picture_id for link in previous.links[old_index]} - set(new_ids)
                successor_ids |= dict.fromkeys(unlinked_ids & self._ids_with_file, new_ids[0])
        if successor_ids:
            sources = read_sources_by_picture(self._database)
            # A picture that another catalogue also describes keeps its corrections.
            moves = {old_id: new_id for old_id, new_id in successor_ids.items() if old_id and len(sources[old_id]) == 1}
            reassign_corrections(self._database, moves)

    def _write_sheet(
        self, catalogue: CatalogueRow, records: list[Record], row_results: Iterable[tuple[FileMatch, list[RecordLink]]]
    ) -> SheetSummary:
        """Insert `catalogue` and its `records`, each with its file match and links from `row_results`."""
        catalogue_id = insert_catalogue(self._database, catalogue)
        self._catalogues_by_source.setdefault(catalogue.source, []).append(catalogue._replace(id=catalogue_id))
        joined_count = 0
        for record, (match, links) in zip(records, row_results, strict=True):
            problem = self._describe_problem(match, [link for link in links if not link.decision_id])
            record_id = insert_record(self._database, catalogue_id, record, problem)
            write_links(self._database, [link._replace(record_id=record_id) for link in links])
            if links:
                joined_count += 1
            if problem:
                for path in match.paths:
                    self._pending_record_ids[path].append(record_id)
        return SheetSummary(
            source=catalogue.source,
            sheet=catalogue.sheet,
            rows=len(records),
            joined=joined_count,
            columns=catalogue.roles,
        )

    def _describe_problem(self, match: FileMatch, links: list[RecordLink]) -> str | None:
        """Return why a row with these automatic `links` is not fully joined, or None if it is."""
        if any(link.path not in match.paths for link in links):
            return None
        if match.problem:
            return match.problem
        if any(self._ids_by_path[path] is None for path in match.paths):
            return "names a file that has not been read"
        return None if links else PICTURE_TAKEN_MESSAGE

    def link_pending_records(self, location: str) -> None:
        """Link the rows that were imported while the file at `location` was unread."""
        if location in self._pending_record_ids and (picture := find_picture_by_path(self._database, location)):
            links = [RecordLink(record_id, picture.id, location) for record_id in self._pending_record_ids[location]]
            write_links(self._database, links)

    def has_previous_version(self, catalogue_import: CatalogueImport) -> bool:
        """Return whether a version of the catalogue is already stored."""
        tables = [table for table, _ in catalogue_import.sheets]
        return bool(find_previous_version(self._database, tables, self._catalogues_by_source).catalogues)

    def retry_unjoined(self) -> None:
        """Link the stored rows whose pictures were added after their catalogue."""
        catalogue_ids_by_record = {record.id: record.catalogue_id for record in list_unjoined_records(self._database)}
        incomplete_catalogue_ids = set(catalogue_ids_by_record.values())
        for catalogue in read_catalogues(self._database):
            if catalogue.id in incomplete_catalogue_ids:
                self._retry_catalogue(catalogue, catalogue_ids_by_record.keys())

    def _retry_catalogue(self, catalogue: CatalogueRow, unjoined_record_ids: Collection[int]) -> None:
        """Link each unjoined row of `catalogue` whose pictures no other row has claimed."""
        records = read_records(self._database, catalogue.id)
        file_cells = {record.id: record.file_names for record in records}
        # For each linked picture, the id of its manual match, or else the file cell of its row.
        claims = {
            link.picture_id: link.decision_id or file_cells[link.record_id]
            for link in read_links(self._database, catalogue.id)
        }
        if is_manifest_table(catalogue.columns):
            file_index = self._build_manifest_index(file_cells.values())
        else:
            file_index = self._build_catalogue_index(catalogue.source, ())
        matches = match_rows_to_files(list(file_cells.values()), [record.cells for record in records], file_index)
        for record, match in zip(records, matches, strict=True):
            if record.id not in unjoined_record_ids:
                continue
            ids_by_path = {path: self._ids_by_path[path] for path in match.paths}
            links = [RecordLink(record.id, picture_id, path) for path, picture_id in ids_by_path.items() if picture_id]
            if links and all(claims.get(link.picture_id, record.file_names) == record.file_names for link in links):
                write_record_problem(self._database, record.id, self._describe_problem(match, links))
                write_links(self._database, links)

    def _build_manifest_index(self, file_cells: Iterable[str]) -> FileIndex:
        """Index only the manifest's own URLs, so that its rows never match a file with a similar name."""
        return FileIndex(name for cell in file_cells for name in split_file_names(cell) if name in self._ids_by_path)

    def _build_catalogue_index(self, source: str, requested_locations: Collection[str] | None) -> FileIndex:
        """Index all files if `requested_locations` is None, and otherwise those and the files that seem unclaimed.

        Two departments may each have a 001.jpg, so the pictures and directories of other catalogues are excluded.
        """
        sources = read_sources_by_picture(self._database)
        # For each file that has a record, whether `source` describes it.
        is_described = {
            path: source in sources[picture_id]
            for path, picture_id in self._ids_by_path.items()
            if picture_id and picture_id in sources
        }
        described_paths = {path for path in is_described if is_described[path]}
        if requested_locations is None:
            return FileIndex(self._ids_by_path, (described_paths or self._ids_by_path.keys()) - self._removed_paths)
        directories = {path: path.rpartition(os.sep)[0] for path in self._ids_by_path}
        described_directories = {directories[path] for path in described_paths}
        foreign_directories = {directories[path] for path in is_described} - described_directories
        eligible_paths = (
            path
            for path, directory in directories.items()
            if path in requested_locations or is_described.get(path, directory not in foreign_directories)
        )
        return FileIndex(eligible_paths, set(requested_locations) - self._removed_paths)


def remove_catalogue(collection_directory: Path, source: PathLike) -> None:
    """Delete the catalogue `source` with its records, or raise `SfumatoError` if it is not stored."""
    with connect_existing_exclusive(collection_directory) as database:
        if not delete_catalogue(database, normalize_location(source)):
            raise SfumatoError(
                f"{source} is not one of this collection's catalogues.", suggest_listing("catalogues", "catalogues")
            )


def build_catalogue_summary(database: Database) -> pd.DataFrame:
    """Return the source, row counts and roles of each stored sheet or manifest that has rows."""
    counts = count_records(database)
    rows = []
    for catalogue in read_catalogues(database):
        if catalogue.id in counts:
            row_count, unjoined_count = counts[catalogue.id]
            roles = ", ".join(f"{role}: {column}" for role, column in catalogue.roles.items())
            is_manifest = is_manifest_table(catalogue.columns)
            rows.append((catalogue.source, catalogue.sheet, row_count, unjoined_count, roles, is_manifest))
    return pd.DataFrame(rows, columns=["source", "sheet", "rows", "unjoined", "columns", "manifest"])
