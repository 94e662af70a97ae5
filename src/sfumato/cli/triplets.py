"""Commands that import, export and select triplets for experts to answer."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import sfumato
from sfumato.cli.app import (
    CollectionOption,
    CountOption,
    FormatOption,
    OutputFormat,
    OverwriteOption,
    SpaceOption,
    add_command_group,
)
from sfumato.cli.output import print_frame, print_json, print_message, print_rows

triplets_app = add_command_group("triplets", "Import, export and select similarity questions.")


@triplets_app.command("import")
def import_triplets(
    file: Annotated[Path, typer.Argument(help="The portrait paper's JSON file, or a table with the same columns.")],
    annotator: Annotated[
        str, typer.Option(metavar="NAME", help="Use this annotator for the rows that name none.")
    ] = "",
    encoding: Annotated[
        str | None, typer.Option(help="Decode a text file that is not Unicode with this encoding, such as cp1250.")
    ] = None,
    collection: CollectionOption = None,
    format: FormatOption = OutputFormat.table,
) -> None:
    """Import answers, except those that are already stored."""
    report = sfumato.Collection(collection).import_triplets(file, annotator, encoding)
    if format is OutputFormat.json:
        print_json(asdict(report))
    else:
        print_rows([{"added": report.added, "known": report.known, "rejected": len(report.rejected)}], format)
        for rejection in report.rejected:
            print_message(f"{file}, {rejection['row']}: {rejection['cause']}")
    if report.rejected:
        print_message("Add the missing pictures or correct those rows, and import the file again.")
        raise typer.Exit(0 if report.added or report.known else 1)


@triplets_app.command("export")
def export_triplets(
    file: Annotated[Path, typer.Argument(help="The .json, .csv or .xlsx file to write.")],
    overwrite: OverwriteOption = False,
    collection: CollectionOption = None,
) -> None:
    """Write every answer, with its annotator and note."""
    answer_count = sfumato.Collection(collection).export_triplets(file, overwrite)
    print_message(f"Wrote {answer_count:,} answers to {file}")


@triplets_app.command("next")
def list_next_triplets(
    count: CountOption = 20,
    chosen: Annotated[
        bool, typer.Option("--chosen/--random", help="Select the questions by active learning, or at random.")
    ] = True,
    annotator: Annotated[str, typer.Option(metavar="NAME", help="Select the questions for this annotator.")] = "",
    space: SpaceOption = "style",
    collection: CollectionOption = None,
    format: FormatOption = OutputFormat.table,
) -> None:
    """List the questions to ask next.

    To answer them in a spreadsheet, save the list with --format csv, fill in the column Positive, and import the file.
    """
    works = sfumato.Collection(collection)
    triplets = works.next_triplets(count, chosen, annotator, space)
    print_frame(works.question_sheet(triplets, annotator), format)


@triplets_app.command("annotators")
def list_annotators(collection: CollectionOption = None, format: FormatOption = OutputFormat.table) -> None:
    """List the annotators and their rates of agreement.

    Each annotator is compared with their own repeated answers, and with the answers of the others.
    """
    print_frame(sfumato.Collection(collection).annotators(), format)
