"""Classification metrics and their confidence intervals."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sfumato.arrays import Floats, Integers
from sfumato.evaluation.splits import Mask

# A secondary metric is not reported for fewer samples than this, because it would be too noisy to interpret.
MIN_METRIC_SAMPLE_SIZE = 20
METRIC_COLUMNS = (
    "pictures",
    "accuracy",
    "low_95",
    "high_95",
    "top3",
    "macro_f1",
    "calibration_error",
    "set_coverage",
    "set_size",
)

_CALIBRATION_BIN_COUNT = 10
# The standard normal quantile for a two-sided 95% interval.
_Z_95 = 1.96


def compute_classification_metrics(
    probabilities: Floats, y_true: Integers, class_names: Sequence[str], conformal_threshold: float
) -> dict[str, Any]:
    """Score predicted probabilities against the true classes.

    Args:
        probabilities: An array of shape (sample count, len(class_names)).
        y_true: The index of each sample's class in `class_names`. -1 denotes a class that the model lacks, and always
            counts as an error.
        class_names: The name of each class.
        conformal_threshold: The minimum probability of a class in a conformal prediction set. The most probable class
            is always in the set.

    Returns:
        A JSON-serializable dict. `pictures` is the sample count, `accuracy_interval` the 95% Wilson interval of
        `accuracy`, and `classes` the result of `compute_per_class_metrics`. `set_coverage` and `set_size` describe the
        prediction sets. The other keys are `top3`, `macro_f1` and `calibration_error`.
    """
    sample_count = len(y_true)
    rows = np.arange(sample_count)
    ranked_classes = np.argsort(-probabilities, axis=1, kind="stable")
    y_pred = ranked_classes[:, 0]
    is_correct = y_pred == y_true
    is_in_top3 = (ranked_classes[:, :3] == y_true[:, None]).any(axis=1)

    prediction_sets = probabilities >= conformal_threshold
    prediction_sets[rows, y_pred] = True
    is_covered = prediction_sets[rows, y_true] & (y_true >= 0)

    metrics_by_class = compute_per_class_metrics(y_pred, y_true, class_names)
    f1_scores = [class_metrics["f1"] for class_metrics in metrics_by_class.values()]
    macro_f1 = float(np.mean(f1_scores)) if f1_scores else 0.0
    accuracy_interval = compute_wilson_interval(int(is_correct.sum()), sample_count)
    return {
        "pictures": sample_count,
        "accuracy": round(float(is_correct.mean()), 4),
        "accuracy_interval": [round(bound, 4) for bound in accuracy_interval],
        "top3": round(float(is_in_top3.mean()), 4),
        "macro_f1": round(macro_f1, 4),
        "calibration_error": round(compute_calibration_error(probabilities.max(axis=1), is_correct), 4),
        "set_coverage": round(float(is_covered.mean()), 4),
        "set_size": round(float(prediction_sets.sum(axis=1).mean()), 2),
        "classes": metrics_by_class,
    }


def build_metrics_row(metrics: dict[str, Any]) -> dict[str, Any]:
    """Flatten a result of `compute_classification_metrics` to the `METRIC_COLUMNS`. A missing metric is None."""
    low, high = metrics["accuracy_interval"]
    values = metrics | {"low_95": low, "high_95": high}
    return {column: values.get(column) for column in METRIC_COLUMNS}


def list_card_metrics(card: dict[str, Any]) -> list[dict[str, Any]]:
    """Return a table row for each evaluation that is recorded in the `card` of a trained classifier or space."""
    is_classifier = "held_out" in card
    if not is_classifier:
        return [
            {"held_out": test_set, "when": stage, **agreement}
            for test_set, agreements_by_stage in card.get("agreement", {}).items()
            for stage, agreement in agreements_by_stage.items()
        ]
    metrics_by_split = {
        f"held out ({card['split']})": card["held_out"],
        "validation": card["cross_validated"],
        "unseen artists (cross-validated)": card["unseen_artists"],
    }
    return [
        {"scored_on": split_name, **build_metrics_row(metrics)}
        for split_name, metrics in metrics_by_split.items()
        if metrics
    ]


def compute_per_class_metrics(
    y_pred: Integers, y_true: Integers, class_names: Sequence[str]
) -> dict[str, dict[str, float]]:
    """Return the support (`pictures`), `precision`, `recall` and `f1` of each class that occurs in `y_true`."""
    from sklearn.metrics import precision_recall_fscore_support

    metric_arrays = precision_recall_fscore_support(
        y_true, y_pred, labels=np.arange(len(class_names)), average=None, zero_division=0
    )
    return {
        class_name: {
            "pictures": int(support),
            "precision": round(float(precision), 4),
            "recall": round(float(recall), 4),
            "f1": round(float(f1), 4),
        }
        for class_name, precision, recall, f1, support in zip(class_names, *metric_arrays, strict=True)
        if support
    }


def compute_paired_difference(first_correct: Mask, second_correct: Mask) -> dict[str, Any]:
    """Return the second model's accuracy minus the first's on the same samples, with the Agresti-Min 95% interval."""
    first_only_count = int((first_correct & ~second_correct).sum())
    second_only_count = int((second_correct & ~first_correct).sum())
    count_difference = second_only_count - first_only_count
    # The interval is Wald's, after adding 0.5 to each of the four cells of the contingency table.
    adjusted_total = len(first_correct) + 2
    adjusted_discordant_count = first_only_count + second_only_count + 1
    centre = count_difference / adjusted_total
    half_width = _Z_95 * math.sqrt(adjusted_discordant_count - count_difference**2 / adjusted_total) / adjusted_total
    low = max(centre - half_width, -1)
    high = min(centre + half_width, 1)
    return {
        "difference": round(count_difference / len(first_correct), 4),
        "difference_interval": [round(low, 4), round(high, 4)],
    }


def compute_wilson_interval(successes: int, trials: int) -> tuple[float, float]:
    """Return the bounds of the 95% Wilson score interval for a binomial proportion."""
    from scipy.stats import binomtest

    interval = binomtest(successes, trials).proportion_ci(method="wilson")
    return float(interval.low), float(interval.high)


def compute_calibration_error(confidence: Floats, is_correct: Mask) -> float:
    """Return the expected calibration error (ECE), over ten confidence bins of equal width."""
    bin_indices = np.minimum(confidence * _CALIBRATION_BIN_COUNT, _CALIBRATION_BIN_COUNT - 1).astype(int)
    residual_sums = np.bincount(bin_indices, weights=confidence - is_correct)
    return float(np.abs(residual_sums).sum() / len(confidence))
