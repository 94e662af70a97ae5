"""Run an `add` request from validation to its report, and preview the catalogues that it would import."""

import re
import shutil
from collections import Counter
from collections.abc import Container, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

from sfumato.catalogue.datasets import build_dataset_table
from sfumato.catalogue.iiif.local_files import IIIF_FILE_SUFFIXES, is_iiif_file, read_iiif_file
from sfumato.catalogue.iiif.manifests import parse_manifest
from sfumato.catalogue.iiif.nodes import Node
from sfumato.catalogue.joining import FileIndex
from sfumato.catalogue.readers import read_catalogue
from sfumato.catalogue.roles import describe_ambiguous_columns, infer_roles
from sfumato.catalogue.table import Table
from sfumato.collection.ingest.catalogues import CatalogueImport, RecordLinker, SheetSummary
from sfumato.collection.ingest.cluster import RayCluster, connect_cluster
from sfumato.collection.ingest.embedded_metadata import import_embedded_metadata
from sfumato.collection.ingest.encoding import IngestItem
from sfumato.collection.ingest.files import ingest_items, select_changed_items
from sfumato.collection.ingest.identity import Outcome, reassign_missing_to_copies
from sfumato.collection.ingest.manifests import build_manifest_imports, read_stored_manifest
from sfumato.collection.ingest.reconcile import reconcile_derived_data
from sfumato.collection.ingest.roles import plan_catalogue_import
from sfumato.collection.model.aliases import find_catalogue_source, find_file_aliases
from sfumato.collection.model.identity_groups import read_pictures_without_record
from sfumato.collection.model.locations import normalize_location, resolve_path
from sfumato.errors import NotListedError, PictureError, SfumatoError
from sfumato.hints import Hint, Note, suggest_listing
from sfumato.pictures.discovery import PathLike, escape_path, find_pictures, get_suffix_label, is_url
from sfumato.pictures.transforms import compute_content_hash
from sfumato.progress import log_status
from sfumato.store.atomic_writes import atomic_write
from sfumato.store.database import Database, connect_exclusive, is_collection, run_query, transaction
from sfumato.store.decisions import list_active_decisions, revoke_decisions
from sfumato.store.pictures import delete_unreadable_file_rows, list_files_under, read_files, update_picture_removal
from sfumato.store.records import count_records

PREVIEW_ROW_COUNT = 5
MAX_FILENAME_LENGTH = 60


class UnreadableFile(TypedDict):
    """The path or URL of a file that could not be read, and the cause."""

    path: str
    cause: str


@dataclass(frozen=True)
class AddReport:
    """The result of `Collection.add`.

    Attributes:
        added: The number of new pictures, including removed pictures that were restored.
        unchanged: The number of files that were already in the collection.
        moved: The number of known pictures that were found at a new path.
        rescanned: The number of known pictures whose file was edited or scanned again.
        unreadable: The `path` and the `cause` of each file that could not be read.
        catalogues: For each imported sheet or manifest, its `source`, its `sheet`, the number of `rows`, the number
            of rows `joined` to a picture, and the `columns` chosen for each role.
        skipped_sheets: The names of the sheets in which no column names picture files.
        removed: The number of files that were left out because their pictures had been removed.
        urls_not_fetched: The number of URLs in the catalogue that were not fetched because no file column was named.
        other_files: The number of files in the given directories that are not pictures, by suffix.
        notes: Non-fatal messages, such as an ambiguous column or a download that differs from the one requested.
        unjoined_rows: The number of catalogue rows in the whole collection that are joined to no picture.
        pictures_without_record: The number of pictures in the whole collection that have no record.
    """

    added: int
    unchanged: int
    moved: int
    rescanned: int
    unreadable: list[UnreadableFile]
    catalogues: list[SheetSummary]
    skipped_sheets: list[str]
    removed: int
    urls_not_fetched: int
    other_files: dict[str, int]
    notes: list[str]
    unjoined_rows: int
    pictures_without_record: int


@dataclass
class _AddPlan:
    """The files and catalogues of one request. Each planning step extends it in place."""

    has_sources: bool
    has_catalogue: bool
    requested_urls: set[str]
    # The URLs (with None) and the saved IIIF documents (with their content) from which crawling starts.
    crawl_roots: dict[str, Node | None]
    items: list[IngestItem]
    other_file_counts: dict[str, int]
    # The sheets of the catalogue, or the one table of a data set.
    tables: list[Table] = field(default_factory=list)
    imports: list[CatalogueImport] = field(default_factory=list)
    # The URLs in the catalogue's file columns that are to be downloaded.
    picture_urls: list[str] = field(default_factory=list)
    unfetched_url_count: int = 0
    notes: list[str] = field(default_factory=list)

    def get_locations(self) -> set[str]:
        """Return the location of every item."""
        return {item.location for item in self.items}


class _LinkResult(NamedTuple):
    """The result of linking the stored files to known pictures and to records."""

    moved_to_copy_count: int
    restored_count: int
    still_removed_count: int
    summaries: list[SheetSummary]


def add_sources(
    collection_directory: Path,
    sources: list[PathLike],
    catalogue_path: PathLike | None,
    role_overrides: Mapping[str, str],
    encoding: str | None,
    dataset: str | None,
    ray_address: str | None,
    restore_removed: bool,
    defer_encoding: bool,
) -> AddReport:
    """Add pictures and a catalogue to the collection, creating the collection if it does not exist.

    Args:
        collection_directory: The collection's directory.
        sources: Directories, picture files, URLs and saved IIIF documents.
        catalogue_path: A catalogue whose rows are joined to the pictures.
        role_overrides: The column for each role that the user chose, or "" for none.
        encoding: The catalogue's text encoding, or None to detect it.
        dataset: The name of a data set whose directory layout supplies the records.
        ray_address: The address of a Ray cluster to encode on.
        restore_removed: Whether to restore the removed pictures among `sources`.
        defer_encoding: Whether to store all thumbnails and records before any picture is encoded.

    Raises:
        SfumatoError: If the request is invalid. It is validated before the long work starts.
    """
    plan = _parse_request(sources, catalogue_path, role_overrides, encoding, dataset)
    with (
        connect_cluster(ray_address) if ray_address else nullcontext() as cluster,
        connect_exclusive(collection_directory) as database,
    ):
        _replace_aliases(database, plan, is_dataset=bool(dataset))
        if plan.tables:
            _plan_catalogue(database, plan, role_overrides)
        if plan.crawl_roots or plan.picture_urls:
            _fetch_remote_sources(database, collection_directory, plan, role_overrides, restore_removed)
        outcomes = _store_files(database, collection_directory, plan, cluster, defer_encoding)
        link_result = _link_pictures(database, collection_directory, plan, restore_removed)
        import_embedded_metadata(database, collection_directory, plan.get_locations())
        encoding_errors = reconcile_derived_data(database, collection_directory)
        return _build_report(database, plan, outcomes, link_result, encoding_errors)


def _parse_request(
    sources: list[PathLike],
    catalogue_path: PathLike | None,
    role_overrides: Mapping[str, str],
    encoding: str | None,
    dataset: str | None,
) -> _AddPlan:
    """Validate the request, list its local files and read its catalogue, without opening the collection."""
    if not sources and not catalogue_path:
        hint = Hint(
            cli="Give a folder, a picture, a IIIF URL or a --catalogue.",
            python="Pass `sources` or `catalogue`.",
            app="Choose a folder, a IIIF link or a catalogue.",
        )
        raise SfumatoError("There is nothing to add.", hint)
    check_sources_exist(sources)
    if catalogue_path and is_iiif_file(Path(catalogue_path).expanduser()):
        if sources:
            raise SfumatoError(f"{catalogue_path} is a IIIF manifest, which brings its own pictures.", "Add it alone.")
        sources = [catalogue_path]
        catalogue_path = None

    urls = [str(source) for source in sources if is_url(source)]
    local_sources = [source for source in sources if not is_url(source)]
    iiif_files = [source for source in local_sources if _has_iiif_suffix(resolve_path(source))]
    crawl_roots: dict[str, Node | None] = dict.fromkeys(urls)
    crawl_roots |= {normalize_location(source): read_iiif_file(resolve_path(source)) for source in iiif_files}
    if role_overrides and not catalogue_path and not crawl_roots:
        hint = Hint(cli="Give one with --catalogue.", python="Pass one as `catalogue`.")
        raise SfumatoError("Columns can be chosen only in a catalogue or a manifest.", hint)

    picture_sources = [source for source in local_sources if source not in iiif_files]
    items, other_file_counts = _discover_local_items(picture_sources, catalogue_path)
    plan = _AddPlan(bool(sources), bool(catalogue_path), set(urls), crawl_roots, items, other_file_counts)
    if dataset:
        if catalogue_path or crawl_roots or len(sources) != 1:
            raise SfumatoError("A data set is one folder, with no catalogue.", "Add anything else afterwards.")
        _plan_dataset(plan, dataset, resolve_path(sources[0]))
    if catalogue_path:
        location = normalize_location(catalogue_path)
        tables = read_catalogue(Path(catalogue_path).expanduser(), encoding)
        plan.tables = [replace(table, source=location) for table in tables]
    return plan


def check_sources_exist(sources: list[PathLike]) -> None:
    """Raise `SfumatoError` if a local path in `sources` does not exist."""
    for path in [Path(source).expanduser() for source in sources if not is_url(source)]:
        if not path.exists():
            raise SfumatoError(f"{path} does not exist.", "Check the path, and that its drive is plugged in.")


def _has_iiif_suffix(path: Path) -> bool:
    """Return whether `path` is a file with the suffix of a saved IIIF document."""
    return path.suffix.lower() in IIIF_FILE_SUFFIXES and path.is_file()


def _discover_local_items(
    sources: list[PathLike], catalogue_path: PathLike | None
) -> tuple[list[IngestItem], dict[str, int]]:
    """Return an item for each picture file in `sources`, and the number of other files by suffix."""
    source_paths = [resolve_path(source) for source in sources]
    other_file_counts = Counter[str]()
    files_by_path = {file.path: file for file in find_pictures(source_paths, other_file_counts)}
    if catalogue_path and any(resolve_path(catalogue_path).is_relative_to(path) for path in source_paths):
        other_file_counts -= Counter([get_suffix_label(resolve_path(catalogue_path))])
    explicit_paths = set(source_paths)
    items = []
    for path, file in files_by_path.items():
        item = IngestItem(escape_path(path), path, escape_path(file.directory_label), path in explicit_paths)
        if item.location != str(path):
            item.problem = "has a name that is not valid Unicode; rename it"
        items.append(item)
    return items, dict(other_file_counts.most_common())


def _plan_dataset(plan: _AddPlan, dataset: str, directory: Path) -> None:
    """Build the table of `dataset` from the layout of `directory`, and drop the items that are not in it."""
    table = build_dataset_table(dataset, directory, [item.path for item in plan.items if not item.problem])
    dataset_locations = set(table.get_column("file"))
    log_status(f"{len(dataset_locations):,} of the {len(plan.items):,} pictures belong to {dataset}")
    plan.tables = [table]
    plan.items = [item for item in plan.items if item.location in dataset_locations]


def _replace_aliases(database: Database, plan: _AddPlan, is_dataset: bool) -> None:
    """Put each file and catalogue of `plan` under its stored location, with one item for each file."""
    aliases = find_file_aliases(database, [item.location for item in plan.items if not item.problem])
    items_by_location = {item.location: item for item in plan.items if item.location not in aliases}
    for item in plan.items:
        if location := aliases.get(item.location):
            target = items_by_location.setdefault(location, replace(item, location=location, path=Path(location)))
            target.is_explicit |= item.is_explicit
    plan.items = list(items_by_location.values())
    plan.tables = [replace(table, source=find_catalogue_source(database, table.source)) for table in plan.tables]
    if is_dataset:
        for row in plan.tables[0].rows:
            row["file"] = aliases.get(row["file"], row["file"])


def _plan_catalogue(database: Database, plan: _AddPlan, role_overrides: Mapping[str, str]) -> None:
    """Add the catalogue's import, the URLs to download and the notes on ambiguous columns to `plan`."""
    catalogue_import, urls, may_fetch = plan_catalogue_import(
        database, plan.tables, role_overrides, plan.get_locations(), plan.has_sources
    )
    plan.imports.append(catalogue_import)
    if may_fetch:
        plan.picture_urls = urls
    else:
        plan.unfetched_url_count = len(urls)
    for table, roles in catalogue_import.sheets:
        notes = describe_ambiguous_columns(table, roles, catalogue_import.role_overrides)
        plan.notes += [_prefix_note(table.source, note) for note in notes]


def _prefix_note(source: str, note: str) -> str:
    """Return `note` prefixed with `source`. A `Note` keeps its hint."""
    return Note(f"{source}: {note.text}", note.hint) if isinstance(note, Note) else f"{source}: {note}"


def _fetch_remote_sources(
    database: Database,
    collection_directory: Path,
    plan: _AddPlan,
    role_overrides: Mapping[str, str],
    restore_removed: bool,
) -> None:
    """Crawl the IIIF sources, download the pictures, and add the resulting items, imports and notes to `plan`."""
    from sfumato.collection.ingest.remote import crawl_roots, download_pictures

    crawl_result = crawl_roots(plan.crawl_roots)
    manifest_overrides = {} if plan.has_catalogue else role_overrides
    manifest_imports = build_manifest_imports(database, crawl_result.tables, manifest_overrides)
    excluded_urls: set[str] = set()
    if not restore_removed:
        removed_locations = {location for location, file in read_files(database).items() if file.removal_decision_id}
        excluded_urls = removed_locations - plan.requested_urls
    plan.imports = manifest_imports + plan.imports
    plan.items += download_pictures(crawl_result, plan.picture_urls, collection_directory, excluded_urls)
    plan.notes += crawl_result.notes
    column_notes = [
        note
        for manifest_import in manifest_imports
        for note in describe_ambiguous_columns(*manifest_import.sheets[0], manifest_import.role_overrides)
    ]
    plan.notes += dict.fromkeys(column_notes)
    with transaction(database):  # Clear the stored failures of the manifests that were fetched successfully.
        delete_unreadable_file_rows(database, crawl_result.visited_urls - crawl_result.failures.keys())


def _store_files(
    database: Database, collection_directory: Path, plan: _AddPlan, cluster: RayCluster | None, defer_encoding: bool
) -> Counter[Outcome]:
    """Read and store the new and changed files, and count all the files of `plan` by outcome."""
    changed_items = select_changed_items(database, plan.items)
    on_stored = None
    if defer_encoding:
        # New catalogues are imported first, so that each picture has its record as soon as it is stored.
        with transaction(database):
            linker = RecordLinker(database, plan.get_locations(), [item.location for item in changed_items])
            for catalogue_import in plan.imports:
                if not linker.has_previous_version(catalogue_import):
                    linker.import_catalogue(catalogue_import)
        on_stored = linker.link_pending_records
    outcomes = ingest_items(database, collection_directory, changed_items, cluster, on_stored)
    outcomes["unchanged"] += len(plan.items) - len(changed_items)
    for item in plan.items:
        if item.problem and is_url(item.location):
            item.path.unlink(missing_ok=True)  # The next run then downloads it again.
    return outcomes


def _link_pictures(
    database: Database, collection_directory: Path, plan: _AddPlan, restore_removed: bool
) -> _LinkResult:
    """Move missing pictures to their copies, restore removed pictures and import the catalogues, in one transaction."""
    locations = plan.get_locations()
    with transaction(database):
        moved_to_copy_count = reassign_missing_to_copies(database, collection_directory, locations)
        locations_to_restore = locations if restore_removed else plan.requested_urls
        restored_count, still_removed_count = _restore_removed_pictures(database, plan.items, locations_to_restore)
        linker = RecordLinker(database, locations)
        summaries = []
        for catalogue_import in plan.imports:
            summaries += linker.import_catalogue(catalogue_import)
        linker.retry_unjoined()
    return _LinkResult(moved_to_copy_count, restored_count, still_removed_count, summaries)


def _restore_removed_pictures(
    database: Database, items: list[IngestItem], locations_to_restore: Container[str]
) -> tuple[int, int]:
    """Restore the removed pictures whose item is explicit or is in `locations_to_restore`.

    Returns:
        The number of `items` that were restored, and the number that stay removed.
    """
    removed_files = {location: file for location, file in read_files(database).items() if file.removal_decision_id}
    removed_items = [item for item in items if item.location in removed_files]
    restored_items = [item for item in removed_items if item.is_explicit or item.location in locations_to_restore]
    removals = {decision.picture_id: decision for decision in list_active_decisions(database, "removal")}
    for item in restored_items:
        if picture_id := removed_files[item.location].picture_id:
            update_picture_removal(database, picture_id, None)
            if picture_id in removals:
                revoke_decisions(database, [removals[picture_id]])
    return len(restored_items), len(removed_items) - len(restored_items)


def _build_report(
    database: Database,
    plan: _AddPlan,
    outcomes: Counter[Outcome],
    link_result: _LinkResult,
    encoding_errors: list[PictureError],
) -> AddReport:
    """Summarize a finished request. Errors for files outside the request are not reported."""
    locations = plan.get_locations()
    causes = {item.location: item.problem for item in plan.items if item.problem}
    causes |= {str(error.path): error.cause for error in encoding_errors if error.path in locations}
    moved_to_copy_count, restored_count, still_removed_count, summaries = link_result
    # These files were skipped when stored, but are reported under another count.
    recounted_count = restored_count + still_removed_count + moved_to_copy_count
    imported_sheets = {summary["sheet"] for summary in summaries}
    return AddReport(
        added=outcomes["added"] + restored_count,
        unchanged=max(outcomes["unchanged"] + outcomes["removed"] - recounted_count, 0),
        moved=outcomes["moved"] + moved_to_copy_count,
        rescanned=outcomes["rescanned"],
        unreadable=[UnreadableFile(path=path, cause=cause) for path, cause in causes.items()],
        catalogues=summaries,
        skipped_sheets=[table.sheet for table in plan.tables if table.sheet not in imported_sheets],
        removed=still_removed_count,
        urls_not_fetched=plan.unfetched_url_count,
        other_files=plan.other_file_counts,
        notes=plan.notes,
        unjoined_rows=sum(unjoined_count for _, unjoined_count in count_records(database).values()),
        pictures_without_record=len(read_pictures_without_record(database)),
    )


def preview_catalogue(database: Database, path: Path, encoding: str | None) -> dict[str, Any]:
    """Return a catalogue's `columns`, its number of `rows`, a `sample` of them and the `roles` that `add` would choose.

    A column of URLs that `add` would not fetch is not given the file role.
    """
    if is_iiif_file(path):
        manifest = parse_manifest(normalize_location(path), read_iiif_file(path))
        if not manifest.pictures or not manifest.table:
            hint = Hint(
                cli="Give it to `sfumato add`.",
                python="Pass it to `Collection.add()`.",
                app="Add its link under Collection.",
            )
            raise SfumatoError(f"{path} holds no pictures of its own.", hint)
        [manifest_import] = build_manifest_imports(database, [manifest.table], {})
        return _build_preview(*manifest_import.sheets[0])
    tables = [replace(table, source=normalize_location(path)) for table in read_catalogue(path, encoding)]
    try:
        catalogue_import, urls, may_fetch = plan_catalogue_import(database, tables, {}, set(), has_sources=False)
    except SfumatoError:  # The user has yet to choose the file column.
        return _build_preview(tables[0], infer_roles(tables[0], {"file": ""}, FileIndex([])))
    table, roles = catalogue_import.sheets[0]
    if urls and not may_fetch:
        roles = {role: column for role, column in roles.items() if role != "file"}
    return _build_preview(table, roles)


def preview_manifest(database: Database, source: str) -> dict[str, Any]:
    """Return the preview of a stored manifest, in the format of `preview_catalogue`."""
    catalogue, table = read_stored_manifest(database, source)
    return _build_preview(table, catalogue.roles)


def _build_preview(table: Table, roles: Mapping[str, str]) -> dict[str, Any]:
    """Return the JSON-compatible preview of `table`."""
    return {"columns": table.columns, "rows": len(table.rows), "sample": table.rows[:PREVIEW_ROW_COUNT], "roles": roles}


def store_catalogue_copy(collection_directory: Path, source_path: Path, filename: str) -> Path:
    """Copy a catalogue into the collection and return the copy. Other catalogues with the same name are kept."""
    safe_filename = re.sub(r"[^\w .()-]", "_", filename).strip(". ")[-MAX_FILENAME_LENGTH:] or "catalogue"
    output_path = collection_directory / "catalogues" / compute_content_hash(source_path)[:16] / safe_filename
    with atomic_write(output_path) as temporary_path:
        shutil.copyfile(source_path, temporary_path)
    return output_path


def create_collection(collection_directory: Path) -> None:
    """Create an empty collection, unless `collection_directory` already holds one."""
    if not is_collection(collection_directory):
        with connect_exclusive(collection_directory):
            pass


def retry_unreadable(collection_directory: Path, location: str) -> None:
    """Add a file or directory that is listed as unreadable again.

    Raises:
        NotListedError: If `location` is not listed as unreadable.
        SfumatoError: If it is still unreadable.
    """
    files = run_query(collection_directory, list_files_under, location)
    if not any(file.problem for file in files if file.path == location):
        raise NotListedError(f"{location} is not listed as unreadable.", suggest_listing("problems", "problems"))
    report = add_sources(
        collection_directory,
        [location],
        catalogue_path=None,
        role_overrides={},
        encoding=None,
        dataset=None,
        ray_address=None,
        restore_removed=False,
        defer_encoding=False,
    )
    for file in report.unreadable:
        if file["path"] == location:
            raise SfumatoError(f"Still unreadable: {file['cause']}.")
    if Path(location).is_dir():
        run_query(collection_directory, delete_unreadable_file_rows, [location])
