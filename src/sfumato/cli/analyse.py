"""Commands that attribute, describe and explain works."""

from pathlib import Path
from typing import Annotated, Any

import typer

import sfumato
from sfumato.cli.app import (
    CollectionOption,
    FormatOption,
    ImageOutputOption,
    OutputFormat,
    OverwriteOption,
    PictureArgument,
    SpaceOption,
    app,
)
from sfumato.cli.output import get_caption_columns, print_frame, print_json, print_lines, print_message, print_rows


@app.command("attribute")
def attribute_picture(
    image: PictureArgument,
    space: SpaceOption = "style",
    date: Annotated[str | None, typer.Option(help="Use this date, such as c. 1650, instead of the record's.")] = None,
    place: Annotated[str | None, typer.Option(help="Use this country or school instead of the record's.")] = None,
    collection: CollectionOption = None,
    format: FormatOption = OutputFormat.table,
) -> None:
    """List the likely artists of a picture, and a likely date.

    The candidates are the collection's artists. Each is listed with the works that support it.
    """
    result = sfumato.Collection(collection).attribute(image, space, date, place)
    if format is OutputFormat.json:
        print_json(result)
        return
    if result["candidates"]:
        print_rows([_build_candidate_row(candidate, result, format) for candidate in result["candidates"]], format)
    if result["same_work_as"]:
        print_message(f"This is another scan of picture {result['same_work_as']}, which is left out of the evidence.")
    if result["artists_known"] < 2:
        print_message(
            "This needs securely attributed works by two or more artists. Add a catalogue with an artist column."
        )
    else:
        print_message(result["verdict"])
    if date_estimate := result["date"]:
        print_message("About {year}; {start} to {end} with {coverage:.0%} confidence.".format_map(date_estimate))
    if career_estimate := result["date_in_career"]:
        print_message("If it is by {artist}: about {year}; {start} to {end}.".format_map(career_estimate))
    print_message(result["caution"])


def _build_candidate_row(
    candidate: dict[str, Any], result: dict[str, Any], output_format: OutputFormat
) -> dict[str, Any]:
    """Flatten one candidate of the attribution `result`. A CSV row also has the verdict and the date estimate."""
    row = {"artist": candidate["artist"], "probability": candidate["probability"]}
    if output_format is OutputFormat.csv:
        date_estimate = result["date"] or {}
        row["named"] = candidate["artist"] == result["artist"]
        row |= {f"date_{key}": date_estimate.get(key) for key in ("year", "start", "end")}
    row["supporting_works"] = "; ".join(Path(work["path"]).name for work in candidate["works"])
    return row


@app.command("attributions")
def list_attributions(
    space: SpaceOption = "style",
    least: Annotated[
        float, typer.Option(min=0, max=1, help="List a work only if its likeliest artist reaches this probability.")
    ] = 0.3,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write the list to this .csv, .xlsx or .parquet file."),
    ] = None,
    overwrite: OverwriteOption = False,
    collection: CollectionOption = None,
    format: FormatOption = OutputFormat.table,
) -> None:
    """List likely artists for the works without a secure one.

    These are the anonymous works, workshop pieces and copies. The most probable attribution comes first.
    """
    from sfumato.collection.queries.attribution import ATTRIBUTION_CAUTION

    attributions = sfumato.Collection(collection).attributions(space, least, output, overwrite)
    table_columns = [
        "picture_id",
        "likely_artist",
        "artist_probability",
        "named",
        "likely_year",
        *get_caption_columns(),
    ]
    repeats_catalogue = attributions["repeats_catalogue"]
    if output:
        print_message(f"Wrote {len(attributions):,} works to {output}")
    elif format is OutputFormat.table and repeats_catalogue.any():
        print("New names:")
        print_frame(attributions[~repeats_catalogue], format, table_columns)
        print("\nNames that the catalogue already suggests:")
        print_frame(attributions[repeats_catalogue], format, table_columns)
    else:
        print_frame(attributions, format, table_columns)
    print_message(ATTRIBUTION_CAUTION)


@app.command("describe")
def describe_pictures(
    images: Annotated[list[str], typer.Argument(help="The path or id of one picture, or of two to compare.")],
    collection: CollectionOption = None,
    format: FormatOption = OutputFormat.table,
) -> None:
    """Describe a picture's style in words, or compare two.

    The command does not need a collection.
    """
    result = sfumato.Collection(collection).describe(*images)
    if format is OutputFormat.json:
        print_json(result)
        return
    descriptions = result.get("pictures", [result])
    trait_values: list[dict[str, Any]] = [
        description["traits"] | description["measured"] for description in descriptions
    ]
    if format is OutputFormat.csv:
        picture_rows = [
            {"picture": description["picture"], **values, "summary": description["summary"]}
            for description, values in zip(descriptions, trait_values, strict=True)
        ]
        print_rows(picture_rows, format)
        return
    is_comparison = len(descriptions) > 1
    headers = ["first", "second"] if is_comparison else ["value"]
    trait_rows = [
        {"trait": trait} | {header: values[trait] for header, values in zip(headers, trait_values, strict=True)}
        for trait in trait_values[0]
    ]
    print_rows(trait_rows, format)
    print_lines("", result["summary"])
    if is_comparison and result["photograph"]:
        print_lines(result["photograph"])
    print_message(result["caution"])


@app.command("explain")
def draw_heat_maps(
    images: Annotated[list[str], typer.Argument(help="One picture, two pictures, or an anchor and two candidates.")],
    model: Annotated[str, typer.Option(help="Explain this classifier's prediction for one picture.")] = "styles",
    label: Annotated[str | None, typer.Option(help="Explain this label. The default is the most probable one.")] = None,
    space: SpaceOption = "style",
    output: ImageOutputOption = Path("explanation.png"),
    overwrite: OverwriteOption = False,
    collection: CollectionOption = None,
) -> None:
    """Draw heat maps that explain a style or a similarity.

    For one picture, the map shows the regions that support its label. For two or three, it shows the regions that make
    them similar.
    """
    works = sfumato.Collection(collection)
    explanation = works.explain(*images, model=model, label=label, space=space, output=output, overwrite=overwrite)
    print_message(f"{explanation.about}: {output}")


@app.command("interpolate")
def interpolate_pictures(
    images: Annotated[list[str] | None, typer.Argument(help="Two pictures, or none for random samples.")] = None,
    space: Annotated[
        list[str] | None,
        typer.Option(help="Draw a row with this VAE. You can repeat the option. The default is vae and vae-triplet."),
    ] = None,
    steps: Annotated[int, typer.Option(help="Generate this many pictures in each row.")] = 9,
    seed: Annotated[int, typer.Option(min=0, help="Seed the random samples with this number.")] = 0,
    output: ImageOutputOption = Path("interpolation.png"),
    overwrite: OverwriteOption = False,
    collection: CollectionOption = None,
) -> None:
    """Interpolate between two works with a trained VAE."""
    works = sfumato.Collection(collection)
    endpoints = images or ()
    works.interpolate(*endpoints, spaces=space or (), steps=steps, seed=seed, output=output, overwrite=overwrite)
    print_message(f"Wrote {output}")
