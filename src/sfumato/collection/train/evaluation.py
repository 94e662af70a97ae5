"""The entry points that evaluate classifiers or spaces and write their reports."""

from collections.abc import Sequence
from pathlib import Path

from sfumato.catalogue.writers import TABLE_SUFFIXES
from sfumato.collection.features.feature_store import FeatureStore
from sfumato.collection.features.vectors import SpaceVectors
from sfumato.collection.model.answers import read_triplets
from sfumato.collection.model.models import is_classifier
from sfumato.collection.train.classifier_evaluation import Evaluation, evaluate_classifiers
from sfumato.collection.train.space_evaluation import Comparison, compare_spaces
from sfumato.errors import SfumatoError
from sfumato.pictures.discovery import PathLike
from sfumato.recognition.classifier import load_classifiers
from sfumato.reports.rendering import render_template
from sfumato.store.database import is_writable, read_revisions, run_query
from sfumato.store.model_directories import list_model_directories, read_model_card, read_stat_signature
from sfumato.store.output_files import OutputFile, read_output_purpose

REPORT_PURPOSE = "a report"
MAX_REPORT_STEM_LENGTH = 100


def evaluate_models(
    feature_store: FeatureStore,
    names: Sequence[str | Path],
    label: str | None,
    report_path: PathLike | None,
    predictions_path: PathLike | None,
    overwrite: bool,
) -> Evaluation | Comparison:
    """Evaluate `names`, which are all classifiers or all spaces, and write the report and predictions if requested."""
    snapshot = feature_store.snapshot
    collection_directory = snapshot.collection_directory
    report_file = OutputFile.from_optional_path(
        collection_directory, report_path, REPORT_PURPOSE, (".html",), overwrite
    )
    predictions_file = OutputFile.from_optional_path(
        collection_directory, predictions_path, "predictions", TABLE_SUFFIXES, overwrite
    )
    classifier_names = [name for name in names if is_classifier(name, collection_directory)]
    spaces = [SpaceVectors(feature_store, name) for name in dict.fromkeys(names) if name not in classifier_names]
    if classifier_names and spaces:
        raise SfumatoError(
            f"{classifier_names[0]} is a classifier and {spaces[0].name} is a space, which are judged differently.",
            "Evaluate them apart.",
        )
    result: Evaluation | Comparison
    if spaces:
        result = compare_spaces(feature_store, read_triplets(snapshot), spaces, label)
    else:
        result = evaluate_classifiers(feature_store, load_classifiers(collection_directory, names), label)
    if report_file:
        report_file.write(lambda temporary_path: temporary_path.write_bytes(result.html().encode()))
    if predictions_file:
        predictions_file.write_table(result.predictions)
    return result


def get_model_report(feature_store: FeatureStore, name: str) -> str:
    """Return the HTML report on one model, which is cached until the model, the works or the answers change.

    A classifier that cannot be evaluated on this collection gets a page with the held-out scores from its card.
    """
    snapshot = feature_store.snapshot
    model_directory = list_model_directories(snapshot.collection_directory).get(name)
    stat_signature = read_stat_signature(model_directory) if model_directory else None
    answers_revision = run_query(snapshot.collection_directory, read_revisions).answers

    def render_report() -> str:
        try:
            return evaluate_models(feature_store, [name], None, None, None, False).html()
        except SfumatoError:
            if not (model_directory and is_classifier(name, snapshot.collection_directory)):
                raise
            card = read_model_card(model_directory)
            return render_template("card.html", name=name, card=card, score=card["held_out"])

    return snapshot.get_or_compute(("report", name), (stat_signature, answers_revision), render_report)


def choose_report_path(collection_directory: Path, names: Sequence[str | Path]) -> Path:
    """Return a path for a report on `names` that is unused, or holds an earlier report that has not been edited."""
    stem = " and ".join(Path(name).name for name in names)[:MAX_REPORT_STEM_LENGTH]
    parent_directory = collection_directory if is_writable(collection_directory) else Path.cwd()
    report_directory = parent_directory / "reports"
    path = report_directory / f"{stem}.html"
    number = 1
    while path.exists() and run_query(collection_directory, read_output_purpose, path) != REPORT_PURPOSE:
        number += 1
        path = report_directory / f"{stem} {number}.html"
    return path
