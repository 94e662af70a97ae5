"""Commands that list what needs review, and record or undo the user's decisions."""

from typing import Annotated

import typer

import sfumato
from sfumato.cli.app import CollectionOption, FormatOption, OutputFormat, PictureArgument, add_command_group, app
from sfumato.cli.output import get_caption_columns, print_frame, print_json, print_lines, print_message, print_rows

artists_app = add_command_group("artists", "Show an artist, or review the merged spellings of names.")

SpellingArgument = Annotated[str, typer.Argument(help="A spelling from `sfumato artists list`.")]


@app.command("problems")
def list_problems(collection: CollectionOption = None, format: FormatOption = OutputFormat.table) -> None:
    """List the files and records that need attention.

    These are unreadable and missing files, rows and pictures that were not joined, unparsed dates, flagged scans and
    conflicts.
    """
    print_frame(sfumato.Collection(collection).problems(), format)


@app.command("duplicates")
def list_duplicates(collection: CollectionOption = None, format: FormatOption = OutputFormat.table) -> None:
    """List the groups of scans and crops of one painting."""
    duplicates = sfumato.Collection(collection).duplicates()
    print_frame(duplicates, format, ["duplicate_group", "picture_id", *get_caption_columns()])


@app.command("doubts")
def list_doubts(collection: CollectionOption = None, format: FormatOption = OutputFormat.table) -> None:
    """List the records whose date or artist is doubtful.

    A date is doubtful if it is outside the artist's life or far from the dates of similar works. An artist is doubtful
    if the work is atypical.
    """
    doubts = sfumato.Collection(collection).doubts()
    print_frame(doubts, format, ["picture_id", "reason", "strength", get_caption_columns()[0], "explanation"])
    if len(doubts):
        print_message("A doubt is no finding. Answer each with `sfumato correct`, or with `sfumato keep ID REASON`.")


@app.command("correct")
def correct_value(
    picture: PictureArgument,
    column: Annotated[str, typer.Argument(help="The column: style, artist, date, title or any catalogue column.")],
    value: Annotated[str | None, typer.Argument(help="The new value. Omit it to revoke the correction.")] = None,
    collection: CollectionOption = None,
) -> None:
    """Correct a value in a work's record.

    The catalogue's value is kept beside the correction.
    """
    sfumato.Collection(collection).correct(picture, column, value)
    print_message("Correction taken back." if value is None else "Corrected.")


@app.command("crop")
def crop_picture(
    picture: PictureArgument,
    edges: Annotated[
        str | None,
        typer.Argument(
            help="The edges left,top,right,bottom as fractions, where 0,0,1,1 is the whole picture. "
            "Omit them to trim borders automatically."
        ),
    ] = None,
    collection: CollectionOption = None,
) -> None:
    """Set the part of a picture that is analysed.

    The file is not changed.
    """
    sfumato.Collection(collection).crop(picture, edges)
    print_message("Analysed again with this crop.")


@app.command("keep")
def dismiss_problem(
    picture: PictureArgument,
    problem: Annotated[
        str,
        typer.Argument(help="A problem from `sfumato problems`, such as flagged, or a reason from `sfumato doubts`."),
    ],
    collection: CollectionOption = None,
) -> None:
    """Dismiss a problem or a doubt."""
    sfumato.Collection(collection).keep(picture, problem)
    print_message("Dismissed.")


@app.command("decisions")
def list_decisions(collection: CollectionOption = None, format: FormatOption = OutputFormat.table) -> None:
    """List your active decisions.

    These are the corrections, crops, merges, matches, removals, dismissals and pictures marked as not duplicates.
    """
    print_frame(sfumato.Collection(collection).decisions(), format)


@app.command("undo")
def undo_decisions(
    ids: Annotated[list[int], typer.Argument(help="The ids from `sfumato decisions`.")],
    collection: CollectionOption = None,
) -> None:
    """Undo decisions, and restore those that they replaced."""
    sfumato.Collection(collection).undo(*ids)
    print_message("Undone.")


@artists_app.command("show")
def show_artist(
    name: Annotated[str, typer.Argument(help="Any spelling of the artist's name, or a part of it.")],
    collection: CollectionOption = None,
    format: FormatOption = OutputFormat.table,
) -> None:
    """Show an artist's works and the most similar artists.

    The works are in date order, each with its typicality. The output also says how the artist's style changed.
    """
    page = sfumato.Collection(collection).artist(name)
    if format is OutputFormat.json:
        print_json(page)
        return
    secure_works = [work | {"likely_date": _format_date_estimate(work["likely_date"])} for work in page["works"]]
    qualified_works = [work | {"likely_date": _format_date_estimate(work["likely_date"])} for work in page["qualified"]]
    if format is OutputFormat.csv:
        print_rows(secure_works + qualified_works, format)
        return
    print_lines(f"{page['name']}  {page['life']}".rstrip())
    similar_artists = [{key: artist[key] for key in ("artist", "life", "works", "likeness")} for artist in page["near"]]
    rows_by_title = {"Secure works": secure_works, "Qualified works": qualified_works, "Near in look": similar_artists}
    for title, rows in rows_by_title.items():
        if rows:
            print(f"\n{title}")
            print_rows(rows, format)
    print_lines("", *page["changes"])
    if page["dating"]:
        print_lines(page["dating"]["in_words"])
    print_message(page["caution"])


def _format_date_estimate(estimate: dict[str, int] | None) -> str | None:
    """Format an estimated year with its interval, or return None if there is no estimate."""
    return "{year} ({start} to {end})".format_map(estimate) if estimate else None


@artists_app.command("list")
def list_artists(
    everyone: Annotated[bool, typer.Option("--all", help="Include the artists who have only one spelling.")] = False,
    collection: CollectionOption = None,
    format: FormatOption = OutputFormat.table,
) -> None:
    """List the spellings that were merged, or that you decided on."""
    print_frame(sfumato.Collection(collection).artists(everyone), format)


@artists_app.command("merge")
def merge_spelling(
    spelling: SpellingArgument,
    same_as: Annotated[str, typer.Argument(help="The artist to whom the spelling refers.")],
    collection: CollectionOption = None,
) -> None:
    """Merge a spelling into another artist's name."""
    sfumato.Collection(collection).merge_artist(spelling, same_as)
    print_message("Merged.")


@artists_app.command("separate")
def separate_spelling(spelling: SpellingArgument, collection: CollectionOption = None) -> None:
    """Keep a spelling as a separate artist."""
    sfumato.Collection(collection).merge_artist(spelling, spelling)
    print_message("Separated.")


@artists_app.command("reset")
def reset_spelling(spelling: SpellingArgument, collection: CollectionOption = None) -> None:
    """Revoke your decision to merge or separate a spelling."""
    sfumato.Collection(collection).merge_artist(spelling, None)
    print_message("Decision taken back.")
