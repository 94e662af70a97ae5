"""Commands that evaluate models."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import sfumato
from sfumato.cli.app import ClassifierOption, CollectionOption, FormatOption, OutputFormat, OverwriteOption, app
from sfumato.cli.options import SPLIT_OPTIONS, TRAINING_OPTIONS, with_options
from sfumato.cli.output import get_caption_columns, print_frame, print_message
from sfumato.cli.train import LABEL_OPTION, EnsemblePreset

TrueLabelOption = Annotated[
    str | None,
    typer.Option(
        metavar="COLUMN",
        help="Read the true labels from this column. The default is a classifier's column, or else the artist.",
    ),
]


@app.command("evaluate")
def evaluate_models(
    models: Annotated[list[str], typer.Argument(help="One or more classifiers, or one or more spaces.")],
    label: TrueLabelOption = None,
    report: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write the HTML report here. The default is in the collection's folder."),
    ] = None,
    predictions: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a table with a row for each picture or answer here.")
    ] = None,
    overwrite: OverwriteOption = False,
    collection: CollectionOption = None,
    format: FormatOption = OutputFormat.table,
) -> None:
    """Score models on held-out data, and write a report."""
    from sfumato.collection.train.classifier_evaluation import Evaluation

    works = sfumato.Collection(collection)
    report = report or works.report_file(*models)
    result = works.evaluate(*models, label=label, report=report, predictions=predictions, overwrite=overwrite)
    print_frame(result.scores, format)
    if isinstance(result, Evaluation):
        baselines = [f"{accuracy:.1%} from {name}" for name, accuracy in result.baselines.to_numpy().tolist()]
        print_message(f"Without a look at any picture: {'; '.join(baselines)}.")
    print_message(f"The report is at {report}")


@app.command("disagreements")
def list_disagreements(
    model: ClassifierOption = "styles",
    label: TrueLabelOption = None,
    least: Annotated[
        float, typer.Option(min=0, max=1, help="List a work only if the model's label reaches this probability.")
    ] = 0.7,
    collection: CollectionOption = None,
    format: FormatOption = OutputFormat.table,
) -> None:
    """List the works where a model contradicts the catalogue."""
    disagreements = sfumato.Collection(collection).disagreements(model, label, least)
    table_columns = ["picture_id", "catalogued_as", "model_says", "model_probability", *get_caption_columns()]
    print_frame(disagreements, format, table_columns)


@app.command("table")
@with_options(*SPLIT_OPTIONS, "fine_tune", *TRAINING_OPTIONS)
def reproduce_paper_table(
    number: Annotated[
        Literal["1", "3", "4", "5"],
        typer.Argument(help="The table: 1 for crops, 3 for augmentation, 4 for architectures or 5 for ensembles."),
    ],
    label: Annotated[str, LABEL_OPTION],
    encoder: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Use this encoder instead of the paper's. Table 4 takes several."),
    ] = None,
    preset: Annotated[EnsemblePreset, typer.Option(help="Use this set of members for table 5.")] = "paper5",
    collection: CollectionOption = None,
    format: FormatOption = OutputFormat.table,
    **options: Any,
) -> None:
    """Run one of the ensemble paper's experiments.

    Run the same command again to resume.
    """
    table = sfumato.Collection(collection).table(int(number), label, encoders=encoder or (), preset=preset, **options)
    print_frame(table, format)
