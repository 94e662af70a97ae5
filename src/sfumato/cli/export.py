"""Commands that write tables, dossiers and sites, and that exchange vectors."""

from pathlib import Path
from typing import Annotated, Any

import typer

import sfumato
from sfumato.cli.app import CollectionOption, OverwriteOption, PictureArgument, SpaceOption, add_command_group, app
from sfumato.cli.options import SELECTION_OPTIONS, to_selection_kwargs, with_options
from sfumato.cli.output import print_message

vectors_app = add_command_group("vectors", "Export the pictures' vectors, or import your own.")

VectorFileArgument = Annotated[
    Path, typer.Argument(help="A .parquet file, or a .npy file with NAME.ids.csv beside it.")
]
VisibleColumnsOption = Annotated[
    list[str] | None,
    typer.Option(help="Show this column. You can repeat the option. The default is title, artist, date and style."),
]


@app.command("export")
@with_options(*SELECTION_OPTIONS)
def export_table(
    file: Annotated[Path, typer.Argument(help="The .csv, .xlsx or .parquet file to write.")],
    model: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Also include this ensemble, or this classifier on another encoder."),
    ] = None,
    overwrite: OverwriteOption = False,
    collection: CollectionOption = None,
    **options: Any,
) -> None:
    """Write a table of each picture's record and predictions."""
    row_count = sfumato.Collection(collection).export(file, overwrite, model or (), **to_selection_kwargs(options))
    print_message(f"Wrote {row_count:,} rows to {file}")


@app.command("dossier")
def write_dossier(
    image: PictureArgument,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="Write this .html file.")],
    column: VisibleColumnsOption = None,
    overwrite: OverwriteOption = False,
    collection: CollectionOption = None,
) -> None:
    """Write an illustrated, printable HTML file about a work."""
    sfumato.Collection(collection).dossier(image, output, columns=column, overwrite=overwrite)
    print_message(f"Wrote {output}")


@app.command("publish")
@with_options(*SELECTION_OPTIONS)
def publish_site(
    folder: Annotated[Path, typer.Argument(help="A new folder, or the folder of an earlier site.")],
    column: VisibleColumnsOption = None,
    max_side: Annotated[int, typer.Option(help="Limit the longer side of each picture to this many pixels.")] = 1200,
    title: Annotated[str, typer.Option(help="Give the site this title.")] = "Collection",
    overwrite: OverwriteOption = False,
    collection: CollectionOption = None,
    **options: Any,
) -> None:
    """Write the atlas and the work pages as a static site."""
    work_count = sfumato.Collection(collection).publish(
        folder, columns=column, max_side=max_side, title=title, overwrite=overwrite, **to_selection_kwargs(options)
    )
    preview_command = f'python -m http.server --bind 127.0.0.1 --directory "{folder}"'
    print_message(f"Published {work_count:,} works. To look at them: {preview_command}")


@vectors_app.command("export")
def export_vectors(
    file: VectorFileArgument,
    space: SpaceOption = "style",
    overwrite: OverwriteOption = False,
    collection: CollectionOption = None,
) -> None:
    """Write each picture's vector with its id."""
    vector_count = sfumato.Collection(collection).export_vectors(file, space, overwrite)
    print_message(f"Wrote {vector_count:,} vectors to {file}")


@vectors_app.command("import")
def import_vectors(
    file: VectorFileArgument,
    name: Annotated[str, typer.Option(help="Save the space under this name.")],
    collection: CollectionOption = None,
) -> None:
    """Import your own vectors as a similarity space."""
    vector_count = sfumato.Collection(collection).import_vectors(file, name)
    print_message(f"Read {vector_count:,} vectors. Use them with --space {name}.")
