"""The Typer application, the layout of its help, and the parameter types that commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, override

import typer
from typer.core import TyperGroup

# The sections of `sfumato --help`, in order. One module of this package defines the commands of each section.
COMMAND_NAMES_BY_TASK = {
    "Start the app": ("open", "demo", "serve"),
    "Manage the collection": ("add", "catalogues", "remove", "relink", "upgrade", "backup", "restore"),
    "Search and classify": ("list", "similar", "search", "classify", "map"),
    "Analyse works": ("attribute", "attributions", "describe", "explain", "interpolate"),
    "Review and correct": (
        "problems",
        "duplicates",
        "doubts",
        "artists",
        "correct",
        "crop",
        "keep",
        "decisions",
        "undo",
    ),
    "Collect expert answers": ("triplets",),
    "Train models": ("train", "models", "encoders"),
    "Evaluate models": ("evaluate", "disagreements", "table"),
    "Export and publish": ("export", "dossier", "publish", "vectors"),
}


class TaskGroupedCommands(TyperGroup):
    """A command group whose plain-text help has a section for each task.

    Typer draws its own panels only with Rich, which takes time to import and parses square brackets as markup.
    """

    @override
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        name_width = max(map(len, self.commands))
        for task, names in COMMAND_NAMES_BY_TASK.items():
            # Padding the names aligns the summaries across sections.
            rows = [(name.ljust(name_width), self.commands[name].get_short_help_str(formatter.width)) for name in names]
            with formatter.section(task):
                formatter.write_dl(rows)


app = typer.Typer(
    cls=TaskGroupedCommands,
    help="Classify, compare and attribute artworks by their style. Without a command, Sfumato opens the app.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def add_command_group(name: str, help_text: str) -> typer.Typer:
    """Register the command `sfumato {name}`, and return the Typer application that takes its subcommands."""
    group = typer.Typer(help=help_text, no_args_is_help=True, rich_markup_mode=None)
    app.add_typer(group, name=name)
    return group


class OutputFormat(StrEnum):
    """The values of `--format`."""

    table = "table"
    json = "json"
    csv = "csv"


FormatOption = Annotated[OutputFormat, typer.Option("--format", help="Print the results in this format.")]
CollectionOption = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR",
        help="Use the collection in this folder. The default is SFUMATO_COLLECTION, or a folder in your user data.",
    ),
]
PictureArgument = Annotated[str, typer.Argument(help="The path of a picture, or its id in the collection.")]
CountOption = Annotated[int, typer.Option("--count", "-n", min=1, help="List this many results.")]
SpaceOption = Annotated[
    str, typer.Option(help="Compare pictures in this space: a name from `sfumato models`, or a model folder.")
]
ClassifierOption = Annotated[
    str, typer.Option(help="Use this classifier: a name from `sfumato models`, or a model folder.")
]
OverwriteOption = Annotated[
    bool, typer.Option("--overwrite", help="Replace output that Sfumato did not write, or that has changed since.")
]
ImageOutputOption = Annotated[
    Path, typer.Option("--output", "-o", metavar="FILE", help="Write the image to this .png or .jpg file.")
]
