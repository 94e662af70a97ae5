"""Groups of options that several commands share. Each option defaults to None, so the library's default applies."""

import functools
import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from sfumato.errors import SfumatoError
from sfumato.hints import Hint

Command = Callable[..., None]

_SINGLE_YEAR_PATTERN = r"\d{1,5}"
_YEAR_RANGE_PATTERN = r"(-?\d{1,5})?(?:[-\u2013:,]|\.\.|to)(-?\d{1,5})?"


def _build_annotation(value_type: Any, help_text: str, *flags: str, metavar: str | None = None) -> Any:
    """Return the annotation of an optional Typer option. Without `flags`, Typer derives the flag from the name."""
    return Annotated[value_type | None, typer.Option(*flags, help=help_text, metavar=metavar, show_default=False)]


_DESCRIPTIONS_BY_ROLE = {
    "file": "the pictures' file names",
    "artist": "the artists",
    "qualifier": 'qualifiers such as "workshop of"',
    "date": "the dates",
    "start": "the earliest year of each date",
    "end": "the latest year of each date",
    "title": "the titles",
    "style": "the styles",
    "place": "the places of origin",
    "kind": "the object types",
}
_ROLES_BY_OPTION_NAME = {f"{role}_column": role for role in _DESCRIPTIONS_BY_ROLE}
OPTION_ANNOTATIONS = {
    "catalogue": _build_annotation(Path, "Join this spreadsheet, which has a row for each work.", metavar="FILE"),
    **{
        name: _build_annotation(str, f"Read {_DESCRIPTIONS_BY_ROLE[role]} from this column.", metavar="COLUMN")
        for name, role in _ROLES_BY_OPTION_NAME.items()
    },
    "encoding": _build_annotation(
        str, "Decode a text catalogue that is not Unicode with this encoding, such as cp1250.", metavar="NAME"
    ),
    "dataset": _build_annotation(
        str, "Read labels from the folder layout of wikiart, wikiart21 or pandora18k.", metavar="NAME"
    ),
    "ray": _build_annotation(str, "Encode on the Ray cluster at this address: HOST:PORT, or auto.", metavar="ADDRESS"),
    "removed": _build_annotation(bool, "Restore any of these pictures that you had removed.", "--removed"),
    "where": _build_annotation(
        list[str],
        "Select the works with this value. An artist matches in any spelling. You can repeat the option.",
        metavar="COLUMN=VALUE",
    ),
    "set_name": _build_annotation(str, "Select the works in this set from the atlas.", "--set", metavar="NAME"),
    "years": _build_annotation(
        str, "Select the works whose date overlaps these years. You can omit either end.", metavar="FROM-TO"
    ),
    "words": _build_annotation(str, "Select the works whose record contains all of these words.", metavar="TEXT"),
    "encoder": _build_annotation(
        str, "Use this encoder: a name from `sfumato encoders`, a timm model or a fine-tuned model.", metavar="NAME"
    ),
    "view": _build_annotation(
        Literal["resize", "centre", "random", "mirror"],
        "Transform each picture in this way before encoding it. The default is resize.",
    ),
    "head": _build_annotation(
        Literal["kernel", "linear"], "Fit this type of head. The default is kernel, and the ensemble paper uses linear."
    ),
    "class_weights": _build_annotation(bool, "Give every label the same total weight.", "--class-weights"),
    "steady": _build_annotation(
        bool, "Learn to ignore how a picture was scanned. This encodes each picture once more.", "--steady"
    ),
    "refit": _build_annotation(bool, "After scoring, train again with the test pictures included.", "--refit"),
    "split": _build_annotation(
        Literal["stratified", "artist"], "Split the pictures 80/10/10 in this way. The default is stratified."
    ),
    "split_column": _build_annotation(
        str, "Read the split from this column, whose values are train, validation or test.", metavar="COLUMN"
    ),
    "split_of": _build_annotation(str, "Use the split that was saved with this model.", metavar="MODEL"),
    "limit": _build_annotation(int, "Train and validate on at most this many pictures.", metavar="N"),
    "fine_tune": _build_annotation(str, "Fine-tune the whole network, or its last N blocks.", metavar="all|N"),
    "augment": _build_annotation(
        int, "Fine-tune with this augmentation level of the ensemble paper. The default is 2.", metavar="1-4"
    ),
    "epochs": _build_annotation(int, "Train for at most this many epochs.", metavar="N"),
    "batch_size": _build_annotation(int, "Use this many examples in each training step.", metavar="N"),
    "learning_rate": _build_annotation(float, "Use this peak learning rate.", metavar="RATE"),
    "patience": _build_annotation(int, "Stop after this many epochs without a gain. The default is 3.", metavar="N"),
    "devices": _build_annotation(
        int, "Divide each batch among this many processes. The default is one for each GPU.", metavar="N"
    ),
    "seed": _build_annotation(int, "Seed the split and the training with this number. The default is 0.", metavar="N"),
}
CATALOGUE_OPTIONS = ("catalogue", *_ROLES_BY_OPTION_NAME, "encoding")
SELECTION_OPTIONS = ("where", "set_name", "years", "words")
SPLIT_OPTIONS = ("split", "split_column", "split_of", "limit")
TRAINING_OPTIONS = ("epochs", "batch_size", "learning_rate", "patience", "devices", "seed")
FINE_TUNING_OPTIONS = ("fine_tune", "augment", *TRAINING_OPTIONS)


def to_add_kwargs(options: dict[str, Any]) -> dict[str, Any]:
    """Convert options to the keyword arguments of `Collection.add`, which takes the column options as one mapping."""
    columns = {role: options[name] for name, role in _ROLES_BY_OPTION_NAME.items() if options.get(name)}
    other_options = {name: value for name, value in options.items() if name not in _ROLES_BY_OPTION_NAME}
    return other_options | {"columns": columns}


def to_selection_kwargs(options: dict[str, Any]) -> dict[str, Any]:
    """Convert options to `SelectionOptions`. Several `--where` values for one column are alternatives."""
    values_by_column: dict[str, list[str]] = {}
    for condition in options.get("where", ()):
        column, separator, value = condition.partition("=")
        if not separator:
            raise SfumatoError(
                f"The condition {condition!r} has no equals sign.",
                Hint(cli="Give each --where as COLUMN=VALUE.", python="Give it as COLUMN=VALUE."),
            )
        values_by_column.setdefault(column, []).append(value)
    years = _parse_year_range(options["years"]) if "years" in options else None
    return options | {"where": values_by_column or None, "years": years}


def _parse_year_range(text: str) -> tuple[int | None, int | None]:
    """Return the first and last year of a range such as "1620-1680", or of a single year. An open end is None."""
    text = text.replace(" ", "")
    if re.fullmatch(_SINGLE_YEAR_PATTERN, text):
        return int(text), int(text)
    match = re.fullmatch(_YEAR_RANGE_PATTERN, text)
    if not match or not any(match.groups()):
        raise SfumatoError(
            f"{text!r} is not a range of years.",
            Hint(cli="Give --years as 1620-1680, 1620- or -1680.", python="Give it as 1620-1680, 1620- or -1680."),
        )
    first_year, last_year = (None if year is None else int(year) for year in match.groups())
    return first_year, last_year


def with_options(*option_names: str) -> Callable[[Command], Command]:
    """Return a decorator that shows Typer the options `option_names` in place of a command's `**options`.

    The command's `**options` receives only those that the user passed.
    """

    def decorate_command(command: Command) -> Command:
        @functools.wraps(command)
        def run_command(**values: Any) -> None:
            command(**{name: value for name, value in values.items() if name not in option_names or value is not None})

        *declared_parameters, _ = inspect.signature(command).parameters.values()
        added_parameters = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=OPTION_ANNOTATIONS[name])
            for name in option_names
        ]
        parameters = [*declared_parameters, *added_parameters]
        run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run_command

    return decorate_command
