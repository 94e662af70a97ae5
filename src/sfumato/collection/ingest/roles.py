"""Assign roles to a catalogue's columns, and decide which of its URLs may be fetched."""

from collections.abc import Collection, Mapping
from urllib.parse import urlsplit

from sfumato.catalogue.joining import FileIndex, split_file_names
from sfumato.catalogue.roles import get_assigned_columns, infer_roles, validate_role_overrides
from sfumato.catalogue.table import Table, find_column
from sfumato.collection.ingest.catalogue_versions import find_previous_version, read_catalogues_by_source
from sfumato.collection.ingest.catalogues import CatalogueImport
from sfumato.errors import SfumatoError
from sfumato.hints import Hint
from sfumato.pictures.discovery import PICTURE_SUFFIXES, is_url
from sfumato.store.database import Database
from sfumato.store.pictures import read_files
from sfumato.store.records import Roles


def plan_catalogue_import(
    database: Database,
    tables: list[Table],
    role_overrides: Mapping[str, str],
    requested_locations: set[str],
    has_sources: bool,
) -> tuple[CatalogueImport, list[str], bool]:
    """Assign roles to `tables`, reusing the overrides of the catalogue's previous version where they apply.

    Returns:
        The sheets with their roles, the URLs in their file columns, and whether those URLs may be fetched. If they
        may not, the URLs that are already in the collection are omitted.
    """
    stored_files = read_files(database)
    file_index = FileIndex(requested_locations | stored_files.keys(), requested_locations)
    previous_version = find_previous_version(database, tables, read_catalogues_by_source(database))
    overrides = previous_version.get_applicable_overrides(tables) | dict(role_overrides)
    sheets = assign_roles(tables, overrides, file_index)

    sheet_urls = []
    for table, roles in sheets:
        file_columns = get_assigned_columns("file", roles)
        if has_sources:  # If pictures are given too, only the column that the user named may be fetched.
            file_columns = file_columns[:1]
        # A sheet that lacks the named file column has a guessed one, which is never fetched.
        if "file" not in overrides or find_column(overrides["file"], file_columns[:1]):
            sheet_urls.append((table, list_picture_urls(table, file_columns, file_index)))

    local_paths = [location for location in stored_files if not is_url(location)]
    may_fetch = "file" in overrides or (
        not has_sources
        and all(has_only_remote_pictures(table, urls, local_paths) for table, urls in sheet_urls if urls)
    )
    picture_urls = [url for _, urls in sheet_urls for url in urls if may_fetch or url not in stored_files]
    return CatalogueImport(sheets, overrides), picture_urls, may_fetch


def assign_roles(
    tables: list[Table], role_overrides: Mapping[str, str], file_index: FileIndex
) -> list[tuple[Table, Roles]]:
    """Return each sheet that has a file column, with the column for each role.

    Raises:
        SfumatoError: If an override is invalid, or if no sheet has a file column.
    """
    validate_role_overrides(tables, role_overrides)
    all_sheets = [(table, infer_roles(table, role_overrides, file_index)) for table in tables]
    sheets = [(table, roles) for table, roles in all_sheets if "file" in roles]
    if not sheets:
        columns = ", ".join(tables[0].columns)
        hint = Hint(
            cli=f"Choose one with --file-column from: {columns}.",
            python=f'Choose one with columns={{"file": ...}} from: {columns}.',
            app=f"Choose the File column from: {columns}.",
        )
        raise SfumatoError(f"{tables[0].source}: no column names the picture files.", hint)
    return sheets


def list_picture_urls(table: Table, columns: list[str], file_index: FileIndex) -> list[str]:
    """Return the URLs in `columns`, except those that match a local file in `file_index`."""
    names = [name for column in columns for cell in table.get_column(column) for name in split_file_names(cell)]
    return [name for name in names if is_url(name) and file_index.match_cell(name).paths in ((), (name,))]


def has_only_remote_pictures(table: Table, urls: list[str], local_paths: Collection[str]) -> bool:
    """Return whether a catalogue that was given without sources describes no pictures but those at its `urls`."""
    if not local_paths:
        return True
    file_index = FileIndex(local_paths)
    if any(file_index.match_cell(cell).paths for row in table.rows for cell in row.values()):
        return False
    return all(urlsplit(url).path.lower().endswith(tuple(PICTURE_SUFFIXES)) for url in urls)
