"""The HTML evaluation report for classifiers."""

from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from sfumato.arrays import Floats, Integers
from sfumato.evaluation.splits import Mask
from sfumato.reports.rendering import ThumbnailReader, create_figure, render_figure, render_template
from sfumato.store.model_directories import ModelMetadata

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_CONFUSED_PAIRS = 5
MAX_EXAMPLES = 4
# With more labels than this, the confusion matrix shows only the most frequent.
MAX_MATRIX_LABELS = 40
MAX_CALIBRATION_BINS = 10
MIN_CALIBRATION_BIN_SIZE = 10


@dataclass(frozen=True)
class ScoredModel:
    """A classifier's predictions on the test pictures.

    Attributes:
        name: The name of the classifier.
        card: Its model card.
        probabilities: Shape (pictures, labels), in the order of `card["labels"]`.
        y_true: Each picture's index into `card["labels"]`, or -1 for a label that the classifier does not have.
        metrics: Its scores, with the precision, recall and F1 of each label under "classes".
    """

    name: str
    card: ModelMetadata
    probabilities: Floats
    y_true: Integers
    metrics: dict[str, Any]

    @property
    def y_pred(self) -> Integers:
        """The index of each picture's most probable label."""
        return self.probabilities.argmax(axis=1)

    @property
    def is_correct(self) -> Mask:
        """Whether each picture's most probable label is its true label."""
        return self.y_pred == self.y_true


class _ConfusionMatrix(NamedTuple):
    """A confusion matrix, with true labels as rows and predicted labels as columns.

    Attributes:
        labels: The labels of the rows and of the columns.
        rows: For each cell, the number of pictures and their fraction of all pictures with that true label.
        is_truncated: Whether less frequent labels are omitted.
    """

    labels: list[str]
    rows: list[list[tuple[int, float]]]
    is_truncated: bool


class _Misclassification(NamedTuple):
    """The pictures with one true label that were given another, and `thumbnails` of the most confident errors."""

    true_label: str
    predicted_label: str
    picture_count: int
    thumbnails: list[bytes]


class _ConfusedPair(NamedTuple):
    """Two labels, the number of pictures that confuse them, and the errors in each direction that has any."""

    labels: list[str]
    error_count: int
    directions: list[_Misclassification]


def render_classifier_report(
    scores: pd.DataFrame, baselines: pd.DataFrame, models: list[ScoredModel], read_thumbnails: ThumbnailReader
) -> str:
    """Return a self-contained HTML page with the score tables and a section for each of `models`.

    Args:
        scores: A row for each model and test set. With a `difference` column, the page is a paired comparison.
        baselines: The accuracy of each baseline that predicts from the catalogue alone.
        models: The predictions of each model.
        read_thumbnails: Returns the JPEG thumbnails for indices into the test pictures.
    """
    sections = [
        {
            "name": model.name,
            "card": model.card,
            "class_metrics": model.metrics["classes"],
            "matrix": _build_confusion_matrix(model),
            "confused_pairs": _find_confused_pairs(model, read_thumbnails),
            "plots": _render_plots(model),
        }
        for model in models
    ]
    return render_template(
        "classifier.html",
        scores=scores.to_dict("records"),
        baselines=baselines.to_dict("records"),
        is_paired="difference" in scores,
        models=sections,
    )


def _build_confusion_matrix(model: ScoredModel) -> _ConfusionMatrix:
    """Return the confusion matrix of the `MAX_MATRIX_LABELS` labels that are most often true or predicted."""
    has_label = model.y_true >= 0
    label_counts = Counter([*model.y_true[has_label].tolist(), *model.y_pred[has_label].tolist()])
    label_indices = sorted(label_index for label_index, _ in label_counts.most_common(MAX_MATRIX_LABELS))
    pair_counts = Counter(zip(model.y_true.tolist(), model.y_pred.tolist(), strict=True))
    class_sizes = Counter(model.y_true.tolist())
    rows = []
    for true_index in label_indices:
        class_size = max(class_sizes[true_index], 1)
        counts = [pair_counts[true_index, predicted_index] for predicted_index in label_indices]
        rows.append([(count, count / class_size) for count in counts])
    return _ConfusionMatrix(
        labels=[model.card["labels"][label_index] for label_index in label_indices],
        rows=rows,
        is_truncated=len(label_counts) > len(label_indices),
    )


def _find_confused_pairs(model: ScoredModel, read_thumbnails: ThumbnailReader) -> list[_ConfusedPair]:
    """Return the pairs of labels that `model` confuses most often, in either direction."""
    labels = model.card["labels"]
    error_rows = np.flatnonzero(~model.is_correct & (model.y_true >= 0))
    confidence = model.probabilities.max(axis=1)
    error_rows = error_rows[np.argsort(-confidence[error_rows])]
    y_true = model.y_true[error_rows]
    y_pred = model.y_pred[error_rows]
    pair_counts = Counter(tuple(sorted(pair)) for pair in zip(y_true, y_pred, strict=True))
    confused_pairs = []
    for pair, error_count in pair_counts.most_common(MAX_CONFUSED_PAIRS):
        directions = []
        for true_index, predicted_index in (pair, pair[::-1]):
            rows = error_rows[(y_true == true_index) & (y_pred == predicted_index)]
            if len(rows):
                thumbnails = read_thumbnails(rows[:MAX_EXAMPLES])
                directions.append(
                    _Misclassification(labels[true_index], labels[predicted_index], len(rows), thumbnails)
                )
        confused_pairs.append(_ConfusedPair([labels[label_index] for label_index in pair], error_count, directions))
    return confused_pairs


def _render_plots(model: ScoredModel) -> bytes:
    """Return the reliability diagram and the learning curve of `model`, side by side in one SVG."""
    from matplotlib.ticker import PercentFormatter

    with create_figure(10, 3.3) as figure:
        calibration_axes, learning_axes = figure.subplots(1, 2, width_ratios=(2, 3))
        _plot_reliability_diagram(calibration_axes, model)
        _plot_learning_curve(learning_axes, model)
        for axes in (calibration_axes, learning_axes):
            axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        return render_figure(figure)


def _plot_reliability_diagram(axes: Axes, model: ScoredModel) -> None:
    """Plot accuracy against mean confidence, in equal-frequency bins."""
    from matplotlib.ticker import PercentFormatter

    confidence = model.probabilities.max(axis=1)
    is_correct = model.is_correct
    bin_count = min(MAX_CALIBRATION_BINS, max(1, len(confidence) // MIN_CALIBRATION_BIN_SIZE))
    bins = np.array_split(np.argsort(confidence), bin_count)
    mean_confidences, accuracies = np.array([(confidence[rows].mean(), is_correct[rows].mean()) for rows in bins]).T
    axes.plot((0, 1), (0, 1), color="#bbb", linewidth=1)
    axes.plot(mean_confidences, accuracies, "o-")
    axes.set(title="Calibration", xlabel="Probability given", ylabel="Right")
    axes.xaxis.set_major_formatter(PercentFormatter(1))


def _plot_learning_curve(axes: Axes, model: ScoredModel) -> None:
    """Plot accuracy by epoch for a fine-tuned model, or else by training set size. Hide `axes` if neither is known."""
    from matplotlib.ticker import MaxNLocator, NullLocator

    history = model.card.get("history")
    member_cards = model.card.get("members", [model.card | {"name": model.name}])
    curves = {card["name"]: card["learning_curve"] for card in member_cards if "learning_curve" in card}
    if history:
        for split_name, error_key in (("training", "error"), ("validation", "validation_error")):
            epochs, accuracies = np.array([(record["epoch"], 1 - record[error_key]) for record in history]).T
            axes.plot(epochs, accuracies, "o-", label=split_name)
        axes.set(xlabel="Epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    elif curves:
        for name, curve in curves.items():
            # Matplotlib omits a label that starts with an underscore from the legend, hence the space.
            axes.plot(*np.array(curve).T, "o-", label=f" {name}")
        axes.set(xlabel="Training pictures", xscale="log")
        first_curve = next(iter(curves.values()))
        training_sizes = [size for size, _ in first_curve]
        axes.set_xticks(training_sizes, [f"{size:,}" for size in training_sizes])
        axes.xaxis.set_minor_locator(NullLocator())
    axes.set(title="Learning curve", ylabel="Accuracy", visible=bool(axes.lines))
    if axes.lines:
        axes.legend()
