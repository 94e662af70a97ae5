"""Commands that add and remove pictures, and maintain the collection."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import sfumato
from sfumato.cli.app import CollectionOption, FormatOption, OutputFormat, app
from sfumato.cli.options import CATALOGUE_OPTIONS, to_add_kwargs, with_options
from sfumato.cli.output import print_frame, print_json, print_message, print_rows
from sfumato.hints import Interface, render_note
from sfumato.pictures.discovery import format_suffix_counts

if TYPE_CHECKING:
    from sfumato.collection.ingest.add import AddReport

MAX_LISTED_ITEMS = 20


@app.command("add")
@with_options(*CATALOGUE_OPTIONS, "dataset", "ray", "removed")
def add_sources(
    sources: Annotated[
        list[str] | None, typer.Argument(help="The folders, pictures, IIIF URLs and saved manifests to add.")
    ] = None,
    collection: CollectionOption = None,
    format: FormatOption = OutputFormat.table,
    **options: Any,
) -> None:
    """Add pictures and their catalogue to the collection.

    Run the same command again to resume or to update. The catalogue's columns are detected from their headers. The
    column options override that choice.
    """
    report = sfumato.Collection(collection).add(sources or (), **to_add_kwargs(options))
    report = replace(report, notes=[render_note(note, Interface.CLI) for note in report.notes])
    counts = {name: getattr(report, name) for name in ("added", "unchanged", "moved", "rescanned")}
    if format is OutputFormat.json:
        print_json(asdict(report))
    else:
        print_rows([counts | {"unreadable": len(report.unreadable)}], format)
        _print_report_details(report)
    if report.unreadable and not any(counts.values()):
        raise typer.Exit(1)


def _print_report_details(report: AddReport) -> None:
    """Print how the catalogues were joined, and everything that was skipped or needs attention."""
    for failure in report.unreadable[:MAX_LISTED_ITEMS]:
        print_message(f"{failure['path']}: {failure['cause']}")
    for summary in report.catalogues[-MAX_LISTED_ITEMS:]:
        roles = ", ".join(f"{role} from {column!r}" for role, column in summary["columns"].items())
        source = f"{summary['source']} {summary['sheet']}".strip()
        print_message(f"{source}: joined {summary['joined']:,} of {summary['rows']:,} rows; {roles}.")
    for sheet in report.skipped_sheets:
        print_message(f"Passed over the sheet {sheet!r}, where no column names picture files.")
    for note in report.notes[:MAX_LISTED_ITEMS]:
        print_message(note)
    if len(report.notes) > MAX_LISTED_ITEMS:
        print_message(f"There are {len(report.notes):,} such notes. --format json gives all.")
    if report.other_files:
        suffix_counts = format_suffix_counts(report.other_files)
        print_message(f"Did not read {suffix_counts}. Save any that are pictures as JPEG, PNG or TIFF.")
    if report.removed:
        print_message(f"Left out {report.removed:,} pictures that you had removed. --removed takes them back in.")
    if report.urls_not_fetched:
        print_message(
            f"Did not fetch {report.urls_not_fetched:,} URLs. If they are pictures, give their --file-column."
        )
    if report.unreadable or report.unjoined_rows or report.pictures_without_record:
        print_message(
            f"{len(report.unreadable):,} unreadable files, {report.unjoined_rows:,} rows not joined, "
            f"{report.pictures_without_record:,} pictures with no record. See `sfumato problems`."
        )


@app.command("catalogues")
def list_catalogues(
    forget: Annotated[
        str | None, typer.Option(metavar="SOURCE", help="Delete the records of this catalogue before listing.")
    ] = None,
    collection: CollectionOption = None,
    format: FormatOption = OutputFormat.table,
) -> None:
    """List the imported catalogues and manifests."""
    works = sfumato.Collection(collection)
    if forget:
        works.forget_catalogue(forget)
    print_frame(works.catalogues(), format)


@app.command("remove")
def remove_pictures(
    pictures: Annotated[list[str], typer.Argument(help="The ids, paths or folders of the pictures to remove.")],
    collection: CollectionOption = None,
) -> None:
    """Remove pictures from the collection.

    Their files are not changed. `sfumato add` skips them from then on, unless you pass --removed.
    """
    removed_count = sfumato.Collection(collection).remove(*pictures)
    print_message(f"Removed {removed_count:,} from the collection.")


@app.command("relink")
def relink_directory(
    old: Annotated[str, typer.Argument(help="The previous path of the folder.")],
    new: Annotated[Path, typer.Argument(help="The current path of the folder.")],
    collection: CollectionOption = None,
    format: FormatOption = OutputFormat.table,
) -> None:
    """Update the paths of pictures whose folder has moved."""
    print_rows([sfumato.Collection(collection).relink(old, new)], format)


@app.command("upgrade")
def upgrade_encoder(collection: CollectionOption = None) -> None:
    """Encode the pictures with this computer's best setting."""
    encoder_config = sfumato.Collection(collection).upgrade()
    print_message(f"The collection now uses {encoder_config}.")


@app.command("backup")
def write_backup(
    file: Annotated[Path, typer.Argument(help="The .zip file to create.")], collection: CollectionOption = None
) -> None:
    """Save the collection in one zip file.

    The backup has the database, the trained models and the downloaded pictures, but not your original files.
    """
    sfumato.Collection(collection).backup(file)
    print_message(f"Wrote {file}")


@app.command("restore")
def restore_backup(
    file: Annotated[Path, typer.Argument(help="A file that `sfumato backup` wrote.")],
    collection: CollectionOption = None,
) -> None:
    """Unpack a backup into a new or empty collection folder."""
    works = sfumato.Collection(collection)
    works.restore(file)
    print_message(f"Restored to {works.path}")
