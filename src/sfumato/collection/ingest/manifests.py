"""Import IIIF manifests as catalogues, and change the roles of their columns."""

from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

from sfumato.catalogue.fields import FieldExtractor, list_populated_fields
from sfumato.catalogue.iiif.manifests import FILE_COLUMN, is_manifest_table
from sfumato.catalogue.joining import FileIndex
from sfumato.catalogue.roles import infer_roles, validate_role_overrides
from sfumato.catalogue.table import Table, find_column
from sfumato.collection.ingest.catalogue_versions import read_catalogues_by_source
from sfumato.collection.ingest.catalogues import CatalogueImport
from sfumato.errors import SfumatoError
from sfumato.store.database import Database, connect_existing_exclusive, transaction
from sfumato.store.records import CatalogueRow, Roles, read_catalogues, read_records, update_record_fields


def build_manifest_imports(
    database: Database, tables: list[Table], role_overrides: Mapping[str, str]
) -> list[CatalogueImport]:
    """Return an import for each manifest's table. `role_overrides` take priority over its stored overrides."""
    if role_overrides and not tables:
        raise SfumatoError("Columns can be chosen only in a catalogue or a manifest.", "Give one.")
    validate_role_overrides(tables, role_overrides)
    stored_catalogues = read_catalogues_by_source(database)
    imports = []
    for table in tables:
        stored_overrides = (
            stored_catalogues[table.source][0].role_overrides if table.source in stored_catalogues else {}
        )
        roles, overrides = _infer_manifest_roles(table, stored_overrides | dict(role_overrides))
        imports.append(CatalogueImport([(table, roles)], overrides))
    return imports


def _infer_manifest_roles(table: Table, role_overrides: Mapping[str, str]) -> tuple[Roles, Roles]:
    """Return the roles of a manifest's columns, and those of `role_overrides` that apply to it."""
    overrides = {role: name for role, name in role_overrides.items() if not name or find_column(name, table.columns)}
    return infer_roles(table, overrides | {"file": FILE_COLUMN}, FileIndex([])), overrides


def read_stored_manifest(database: Database, source: str) -> tuple[CatalogueRow, Table]:
    """Return the stored manifest `source` and its table, or raise `SfumatoError` if there is none."""
    catalogue = next((catalogue for catalogue in read_catalogues(database) if catalogue.source == source), None)
    if not catalogue or not is_manifest_table(catalogue.columns):
        raise SfumatoError(f"{source} is not one of this collection's manifests.", "Add a spreadsheet again instead.")
    return catalogue, _read_manifest_table(database, catalogue)


def _read_manifest_table(database: Database, catalogue: CatalogueRow) -> Table:
    """Rebuild the table of `catalogue` from its stored records."""
    records = read_records(database, catalogue.id)
    rows = [record.cells for record in records]
    return Table(catalogue.source, "", catalogue.columns, rows, [record.line_number for record in records])


def update_manifest_roles(collection_directory: Path, source: str, role_overrides: Mapping[str, str]) -> int:
    """Change the roles of the manifest `source`, and return the number of manifests whose roles changed.

    The manifests of one server share their labels, so each override that differs from the current roles of `source`
    is applied to all of them.
    """
    with connect_existing_exclusive(collection_directory) as database, transaction(database):
        manifest, manifest_table = read_stored_manifest(database, source)
        validate_role_overrides([manifest_table], role_overrides)
        changes = {role: name for role, name in role_overrides.items() if name != manifest.roles.get(role, "")}
        changed_count = 0
        for catalogue in read_catalogues(database):
            if not is_manifest_table(catalogue.columns) or urlsplit(catalogue.source).netloc != urlsplit(source).netloc:
                continue
            table = _read_manifest_table(database, catalogue)
            roles, overrides = _infer_manifest_roles(table, catalogue.role_overrides | changes)
            if roles != catalogue.roles:
                updated = catalogue._replace(roles=roles, role_overrides=overrides, fields=list_populated_fields(roles))
                update_record_fields(database, updated, map(FieldExtractor(roles), table.rows))
                changed_count += 1
        return changed_count
