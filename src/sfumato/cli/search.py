"""Commands that list, search, classify and map pictures."""

from itertools import zip_longest
from pathlib import Path
from typing import Annotated, Any

import typer

import sfumato
from sfumato.cli.app import (
    ClassifierOption,
    CollectionOption,
    CountOption,
    FormatOption,
    ImageOutputOption,
    OutputFormat,
    OverwriteOption,
    PictureArgument,
    SpaceOption,
    app,
)
from sfumato.cli.options import SELECTION_OPTIONS, to_selection_kwargs, with_options
from sfumato.cli.output import get_caption_columns, print_frame, print_json, print_message, print_rows

_RANK_COLUMNS = ("best", "second", "third")


@app.command("list")
def list_works(collection: CollectionOption = None, format: FormatOption = OutputFormat.table) -> None:
    """List every picture with its record and predictions."""
    table_columns = ["picture_id", "predicted_kind", "predicted_tradition", "predicted_style", *get_caption_columns()]
    print_frame(sfumato.Collection(collection).works(), format, table_columns)


@app.command("similar")
@with_options(*SELECTION_OPTIONS)
def find_similar_works(
    image: PictureArgument,
    space: SpaceOption = "style",
    region: Annotated[
        str | None,
        typer.Option(metavar="L,T,R,B", help="Search for this detail: its left, top, right and bottom as fractions."),
    ] = None,
    count: CountOption = 10,
    collection: CollectionOption = None,
    format: FormatOption = OutputFormat.table,
    **options: Any,
) -> None:
    """List the works that are most similar to a picture.

    The picture does not have to be in the collection.
    """
    matches = sfumato.Collection(collection).similar(image, space, count, region=region, **to_selection_kwargs(options))
    table_columns = ["rank", "distance", "score", "region", "duplicate", "photograph", *get_caption_columns()]
    print_frame(matches, format, table_columns)


@app.command("search")
@with_options(*SELECTION_OPTIONS)
def search_by_text(
    text: Annotated[str, typer.Argument(help='A description of the picture, such as "a man in armour".')],
    count: CountOption = 10,
    collection: CollectionOption = None,
    format: FormatOption = OutputFormat.table,
    **options: Any,
) -> None:
    """List the works that best match a description."""
    matches = sfumato.Collection(collection).search(text, count, **to_selection_kwargs(options))
    print_frame(matches, format, ["rank", "score", *get_caption_columns()])


@app.command("classify")
def classify_pictures(
    paths: Annotated[list[Path], typer.Argument(help="The pictures, or folders of pictures, to classify.")],
    model: ClassifierOption = "styles",
    collection: CollectionOption = None,
    format: FormatOption = OutputFormat.table,
) -> None:
    """Predict the kind, tradition and style of pictures.

    The prediction uses only the pixels, and does not need a collection.
    """
    results = sfumato.classify(paths, model, collection)
    if format is OutputFormat.json:
        print_json(results)
    elif format is OutputFormat.csv:
        print_rows([_build_csv_row(result) for result in results], format)
    else:
        print_rows([_build_table_row(result) for result in results], format)
        if any(label["provisional"] for result in results for label in _get_top_labels(result)):
            print_message("* Provisional: learned from fewer than five painters.")
    if all(result["error"] for result in results):
        raise typer.Exit(1)


def _get_top_labels(result: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the labels of a classification that a table shows. There are none if no style applies."""
    return result["labels"][: len(_RANK_COLUMNS)] if result["style"] else []


def _format_label(label: dict[str, Any]) -> str:
    """Format a label with its probability, and mark it with an asterisk if it is provisional."""
    marker = "*" if label["provisional"] else ""
    return f"{label['label']}{marker} {label['probability']:.0%}"


def _build_table_row(result: dict[str, Any]) -> dict[str, Any]:
    """Summarise a classification by its most probable labels."""
    top_labels = _get_top_labels(result)
    return {
        "path": result["path"],
        "kind": result["kind"]["label"],
        "tradition": result["tradition"]["label"],
        **dict(zip_longest(_RANK_COLUMNS, map(_format_label, top_labels))),
        "unfamiliar": bool(top_labels) and result["unfamiliar"],
        "error": result["error"],
    }


def _build_csv_row(result: dict[str, Any]) -> dict[str, Any]:
    """Flatten a classification, with a column for the probability of each label."""
    top_label = result["labels"][0] if result["style"] else dict.fromkeys(("label", "probability", "provisional"))
    row = {
        "path": result["path"],
        "model": result["model"],
        **top_label,
        "likely_set": "; ".join(result["likely_set"]),
        "unfamiliar": result["unfamiliar"],
        "error": result["error"],
    }
    for name in ("kind", "tradition"):
        row[name] = result[name]["label"]
        row[f"{name}_probability"] = result[name]["probability"]
    probabilities = {f"p({label['label']})": label["probability"] for label in result["labels"]}
    return row | dict(sorted(probabilities.items()))


@app.command("map")
def draw_map(
    space: SpaceOption = "style",
    colour: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN", help="Colour by this column. By default, the five commonest artists are coloured."
        ),
    ] = None,
    output: ImageOutputOption = Path("map.png"),
    afresh: Annotated[
        bool, typer.Option("--afresh", help="Recompute the layout, including the works that were added since.")
    ] = False,
    overwrite: OverwriteOption = False,
    collection: CollectionOption = None,
    format: FormatOption = OutputFormat.table,
) -> None:
    """Draw a t-SNE map of the collection, with thumbnails.

    With --format json or csv, the command also prints the coordinates of each picture.
    """
    coordinates = sfumato.Collection(collection).map(space, colour, output, overwrite, afresh)
    if format is not OutputFormat.table:
        print_frame(coordinates, format)
    print_message(f"Drew {len(coordinates):,} pictures in {output}")
