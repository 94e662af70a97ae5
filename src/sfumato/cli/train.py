"""Commands that train and list models."""

import shlex
from typing import Annotated, Any, Literal

import typer

import sfumato
from sfumato.cli.app import CollectionOption, FormatOption, OutputFormat, add_command_group, app
from sfumato.cli.options import FINE_TUNING_OPTIONS, SPLIT_OPTIONS, TRAINING_OPTIONS, with_options
from sfumato.cli.output import print_frame, print_json, print_message, print_rows

train_app = add_command_group("train", "Train a classifier, an ensemble or a similarity space.")

NameOption = Annotated[str, typer.Option(help="Save the model under this name, replacing any model of that name.")]
LABEL_OPTION = typer.Option(metavar="COLUMN", help="Learn this column. Use `folder` for the names of the subfolders.")
EnsemblePreset = Literal["paper5", "paper4", "best"]


@train_app.command("classifier")
@with_options("encoder", "view", "head", "class_weights", "steady", "refit", *SPLIT_OPTIONS, *FINE_TUNING_OPTIONS)
def train_classifier(
    label: Annotated[str, LABEL_OPTION],
    name: NameOption,
    collection: CollectionOption = None,
    format: FormatOption = OutputFormat.table,
    **options: Any,
) -> None:
    """Train a classifier to predict a column.

    The classifier is a head on frozen features, or a fine-tuned network. It is scored on held-out pictures.
    """
    card = sfumato.Collection(collection).train_classifier(label, name, **options)
    _print_classifier_card(card, format)


@train_app.command("ensemble")
@with_options(*SPLIT_OPTIONS, *FINE_TUNING_OPTIONS)
def train_ensemble(
    name: NameOption,
    members: Annotated[list[str] | None, typer.Argument(help="Trained classifiers that share a split.")] = None,
    preset: Annotated[EnsemblePreset | None, typer.Option(help="Train this set of members on --label first.")] = None,
    label: Annotated[str | None, LABEL_OPTION] = None,
    fusion: Annotated[
        Literal["stack", "mean", "max", "min"], typer.Option(help="Combine the members' predictions in this way.")
    ] = "stack",
    layers: Annotated[int, typer.Option(min=1, max=2, help="Give the stacking network this many layers.")] = 1,
    select: Annotated[
        bool | None,
        typer.Option(help="Keep only the members that help. This is the default, except for paper4 and paper5."),
    ] = None,
    collection: CollectionOption = None,
    format: FormatOption = OutputFormat.table,
    **options: Any,
) -> None:
    """Combine classifiers into an ensemble.

    The members are combined by stacking, or by the mean, maximum or minimum of their predictions.
    """
    card = sfumato.Collection(collection).train_ensemble(
        name, members or (), preset=preset, label=label, fusion=fusion, layers=layers, select=select, **options
    )
    if card["selection"] and format is OutputFormat.table:
        print_rows(card["selection"], format)
        print()
    _print_classifier_card(card, format)


@train_app.command("space")
@with_options(*TRAINING_OPTIONS)
def train_space(
    name: Annotated[
        str | None,
        typer.Option(help="Save the space under this name. The default is my-style, or the name of the paper's model."),
    ] = None,
    model: Annotated[
        str, typer.Option(help="Train this model: style, or the portrait paper's vae, vae-triplet or vgg16-triplet.")
    ] = "style",
    label: Annotated[str | None, LABEL_OPTION] = None,
    answers: Annotated[bool, typer.Option(help="Learn from the collection's triplet answers.")] = True,
    annotator: Annotated[str | None, typer.Option(metavar="NAME", help="Use only this annotator's answers.")] = None,
    start: Annotated[str | None, typer.Option(metavar="SPACE", help="Start from this space, or `untrained`.")] = None,
    split: Annotated[
        Literal["paper", "disjoint"], typer.Option(help="Split the answers in this way for the paper's models.")
    ] = "paper",
    side: Annotated[int, typer.Option(help="Set the VAE's input size: 32, 64, 128 or 256 pixels.")] = 64,
    collection: CollectionOption = None,
    format: FormatOption = OutputFormat.table,
    **options: Any,
) -> None:
    """Train a similarity space.

    By default, this adapts the style space to your triplet answers or to a column. With --model, it trains one of the
    portrait paper's models.
    """
    card = sfumato.Collection(collection).train_space(
        name,
        model=model,
        label=label,
        answers=answers,
        annotator=annotator,
        start=start,
        split=split,
        side=side,
        **options,
    )
    _print_metrics(card, format)
    if known_answer_count := card.get("known_answers"):
        print_message(f"The starting space had already learned {known_answer_count:,} of the answers.")
    if card["kept_earlier"]:
        print_message(
            f"No change did surely better on what was held out, so {card['name']} stays as it was learned before."
        )
        return
    if card.get("adapted") is False:
        print_message(
            "No change did surely better on what was held out, so this space equals its start. More answers may help."
        )
    print_message(f"Saved. Use it with `sfumato similar PICTURE --space {shlex.quote(card['name'])}`.")


def _print_metrics(card: dict[str, Any], output_format: OutputFormat) -> None:
    """Print the metrics of a model card, or the whole card if the format is JSON."""
    from sfumato.evaluation.metrics import list_card_metrics

    if output_format is OutputFormat.json:
        print_json(card)
    elif rows := list_card_metrics(card):
        print_rows(rows, output_format)


def _print_classifier_card(card: dict[str, Any], output_format: OutputFormat) -> None:
    """Print a classifier's metrics, what its training excluded, and how to use it."""
    _print_metrics(card, output_format)
    if unlabelled_count := card.get("unlabelled"):
        print_message(f"Left out {unlabelled_count:,} pictures with no label.")
    if singleton_labels := card.get("left_out"):
        print_message(
            f"Left out {len(singleton_labels):,} labels with one picture each, such as {singleton_labels[0]!r}."
        )
    print_message(f"Saved. Use it with `sfumato classify PATH --model {card['name']}`.")


@app.command("models")
def list_models(collection: CollectionOption = None, format: FormatOption = OutputFormat.table) -> None:
    """List the classifiers and similarity spaces."""
    print_frame(sfumato.Collection(collection).models(), format)


@app.command("encoders")
def list_encoders(collection: CollectionOption = None, format: FormatOption = OutputFormat.table) -> None:
    """List the encoders that have a short name.

    You can also use the name of any timm model as an encoder.
    """
    print_rows(sfumato.list_encoders(), format)
