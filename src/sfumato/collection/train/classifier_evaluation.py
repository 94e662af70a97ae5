"""Evaluation of classifiers on held-out pictures, and their disagreements with the catalogue."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sfumato.arrays import Floats, Integers
from sfumato.collection.features.feature_store import FeatureStore
from sfumato.collection.features.predictions import (
    compute_constrained_kind_probabilities,
    get_field_columns,
    predict_collection,
)
from sfumato.collection.model.labels import find_label_indices
from sfumato.collection.model.models import compute_seen_in_training
from sfumato.collection.model.notebooks import join_records, to_works_frame
from sfumato.collection.model.snapshot import Snapshot
from sfumato.collection.train.baselines import compute_baselines
from sfumato.errors import SfumatoError
from sfumato.evaluation.metrics import (
    MIN_METRIC_SAMPLE_SIZE,
    build_metrics_row,
    compute_classification_metrics,
    compute_paired_difference,
)
from sfumato.evaluation.splits import Mask
from sfumato.hints import Hint
from sfumato.recognition.classifier import TESTED_ON, Classifier
from sfumato.recognition.prediction import Prediction
from sfumato.recognition.styles.gating import gate_predictions
from sfumato.reports.classifier_report import ScoredModel, render_classifier_report
from sfumato.reports.rendering import wrap_in_iframe
from sfumato.store.model_directories import find_model_directory

_CHOOSE_LABEL_HINT = Hint(cli="Choose another column with --label.", python="Pass another column as `label`.")
_HOLD_OUT_PICTURES_HINT = Hint(
    cli="Add labelled pictures, or train without --refit, and with --split-of so that the models share a split.",
    python="Add labelled pictures, or train without `refit`, and with `split_of` so that the models share a split.",
    app="Add labelled pictures.",
)


@dataclass(frozen=True)
class Evaluation:
    """The scores of classifiers on pictures that none of them was trained on. Jupyter displays it as a report.

    Attributes:
        scores: One row for each model and each subset of the pictures. Every model after the first also has its
            paired difference in accuracy from the first, with a 95% interval.
        classes: The metrics for each model and each label.
        predictions: One row for each picture, with its label and each model's prediction and probabilities.
        baselines: The accuracy on the same pictures of predicting the label from the catalogue alone.
    """

    scores: pd.DataFrame
    classes: pd.DataFrame
    predictions: pd.DataFrame
    baselines: pd.DataFrame
    _scored_models: list[ScoredModel] = field(repr=False)
    _read_thumbnails: Callable[[Any], list[bytes]] = field(repr=False)

    def html(self) -> str:
        """Render the report.

        Returns:
            A self-contained HTML page.
        """
        return render_classifier_report(self.scores, self.baselines, self._scored_models, self._read_thumbnails)

    def _repr_html_(self) -> str:
        return wrap_in_iframe(self.html())


def evaluate_classifiers(
    feature_store: FeatureStore, models: Mapping[str, Classifier], label: str | None
) -> Evaluation:
    """Score `models` on the same held-out pictures. The column `label` defaults to that of the first model."""
    snapshot = feature_store.snapshot
    images = snapshot.images
    first_model = next(iter(models.values()))
    column = images.resolve_column(label or first_model.card["label"])
    labels = np.array(images.get_labels(column))
    rows, subsets = _select_test_rows(snapshot, models, column, labels != "")
    encoders = [encoder for model in models.values() for encoder in model.encoders]
    features = feature_store.get_or_compute_features(encoders, rows)

    score_rows = []
    scored_models: list[ScoredModel] = []
    predictions = images.frame.iloc[rows][["picture_id", "path"]].assign(label=labels[rows]).reset_index(drop=True)
    for name, model in models.items():
        prediction = model.predict(features)
        y_true = find_label_indices(labels[rows].tolist(), model.labels)
        if (y_true < 0).all():
            raise SfumatoError(f"{name} knows none of the labels in {column!r}.", _CHOOSE_LABEL_HINT)
        metrics_by_subset = {
            subset: compute_classification_metrics(
                prediction.probabilities[mask], y_true[mask], model.labels, prediction.conformal_threshold
            )
            for subset, mask in subsets.items()
        }
        overall_metrics = next(iter(metrics_by_subset.values()))
        scored_model = ScoredModel(name, model.card, prediction.probabilities, y_true, overall_metrics)
        for subset, metrics in metrics_by_subset.items():
            score_row = {"model": name, "scored_on": subset, **build_metrics_row(metrics)}
            if scored_models:
                score_row |= _build_difference_columns(scored_models[0], scored_model, subsets[subset])
            score_rows.append(score_row)
        if unseen_metrics := model.card.get("unseen_artists"):
            score_rows.append(
                {"model": name, "scored_on": "unseen artists, cross-validated", **build_metrics_row(unseen_metrics)}
            )
        scored_models.append(scored_model)
        predictions = predictions.join(_build_prediction_columns(name, prediction, y_true))

    class_rows = [
        {"model": scored_model.name, "label": class_name, **class_metrics}
        for scored_model in scored_models
        for class_name, class_metrics in scored_model.metrics["classes"].items()
    ]
    leading_columns = ["label", *(f"{name}: predicted" for name in models)]
    return Evaluation(
        scores=pd.DataFrame(score_rows),
        classes=pd.DataFrame(class_rows),
        predictions=to_works_frame(predictions, snapshot.collection_directory, leading_columns),
        baselines=compute_baselines(images, column, rows),
        _scored_models=scored_models,
        _read_thumbnails=lambda indices: snapshot.read_thumbnails(rows[indices]),
    )


def _select_test_rows(
    snapshot: Snapshot, models: Mapping[str, Classifier], column: str, is_labelled: Mask
) -> tuple[Integers, dict[str, Mask]]:
    """Return the rows to score, and named masks over those rows, of which the first selects them all.

    The rows are the labelled pictures that no model was trained on, restricted to a saved test split if the
    collection contains one.
    """
    images = snapshot.images
    classifiers = list(models.values())
    is_eligible = is_labelled & ~_compute_seen_group_mask(snapshot, images.group_ids, classifiers)
    test_masks = [model.is_in_split(TESTED_ON, images.original_hashes) for model in classifiers]
    saved_test_mask = next((mask for mask in test_masks if (mask & is_eligible).any()), None)
    rows = np.flatnonzero(is_eligible if saved_test_mask is None else is_eligible & saved_test_mask)
    if not len(rows):
        raise SfumatoError(
            f"No picture has a {column!r} and is new to {' and '.join(models)}.", _HOLD_OUT_PICTURES_HINT
        )
    if saved_test_mask is None:
        # The models come from another collection, so the artists that they have seen are unknown.
        return rows, {"new pictures": np.ones(len(rows), bool)}

    subsets = {"test": np.ones(len(rows), bool)}
    if images.artist_group_ids is not None and not images.is_artist_column(column):
        has_artist = images.frame["artist_name"].notna().to_numpy()
        is_unseen_artist = (has_artist & ~_compute_seen_group_mask(snapshot, images.artist_group_ids, classifiers))[
            rows
        ]
        if MIN_METRIC_SAMPLE_SIZE <= is_unseen_artist.sum() < len(rows):
            subsets["test, by artists not trained on"] = is_unseen_artist
    return rows, subsets


def _compute_seen_group_mask(snapshot: Snapshot, group_ids: Integers, models: list[Classifier]) -> Mask:
    """Mark every row whose group contains a training picture of any of `models`."""
    seen_in_training = np.any([compute_seen_in_training(snapshot, model) for model in models], axis=0)
    return np.isin(group_ids, group_ids[seen_in_training])


def _build_difference_columns(reference: ScoredModel, model: ScoredModel, mask: Mask) -> dict[str, float]:
    """Return the paired difference in accuracy between `model` and `reference` on `mask`, with its interval."""
    paired = compute_paired_difference(reference.is_correct[mask], model.is_correct[mask])
    low, high = paired["difference_interval"]
    return {"difference": paired["difference"], "difference_low": low, "difference_high": high}


def _build_prediction_columns(model_name: str, prediction: Prediction, y_true: Integers) -> pd.DataFrame:
    """Return one model's columns of `Evaluation.predictions`, prefixed with `model_name`."""
    probabilities = prediction.probabilities.astype(float).round(4)
    columns = {
        "predicted": prediction.get_top_labels(),
        "right": prediction.probabilities.argmax(axis=1) == y_true,
        "likely_set": prediction.format_prediction_sets(),
        "unfamiliar": prediction.is_unfamiliar,
    }
    probability_columns = {f"p({label})": probabilities[:, index] for index, label in enumerate(prediction.labels)}
    return pd.DataFrame(columns | probability_columns).add_prefix(f"{model_name}: ")


def predict_out_of_sample(feature_store: FeatureStore, name: str | Path, model: Classifier, rows: Integers) -> Floats:
    """Return probabilities of shape `(len(rows), labels)` that do not depend on each picture's own label.

    A picture in a group that `model` was trained on gets its out-of-fold probabilities, or NaN if it has none.
    """
    snapshot = feature_store.snapshot
    images = snapshot.images
    probabilities = model.get_out_of_fold_probabilities([images.original_hashes[row] for row in rows])
    is_unseen = ~_compute_seen_group_mask(snapshot, images.group_ids, [model])[rows]
    if set(model.encoders) == {snapshot.encoder}:
        probabilities[is_unseen] = predict_collection(feature_store, name).probabilities[rows[is_unseen]]
    elif is_unseen.any():
        # The model needs another encoder, so only the requested pictures are encoded.
        features = feature_store.get_or_compute_features(model.encoders, rows[is_unseen])
        probabilities[is_unseen] = model.predict(features).probabilities
    return probabilities


def find_disagreements(
    feature_store: FeatureStore, name: str | Path, label: str | None, min_probability: float
) -> pd.DataFrame:
    """Return the works to which the model `name` gives another label than the column `label`, most confident first."""
    snapshot = feature_store.snapshot
    images = snapshot.images
    model = Classifier.load(find_model_directory(name, snapshot.collection_directory))
    column = images.resolve_column(label or model.card["label"])
    y_true = find_label_indices(images.get_labels(column), model.labels)
    if (y_true < 0).all():
        raise SfumatoError(f"The model knows none of the labels in {column!r}.", _CHOOSE_LABEL_HINT)
    # The model cannot dispute a label that it lacks, or one that a user has corrected.
    rows = np.flatnonzero((y_true >= 0) & ~images.compute_corrected_mask(column))
    probabilities = np.nan_to_num(predict_out_of_sample(feature_store, name, model, rows))
    if model.is_gated:
        # The date prior is not applied, because the date may be as wrong as the style.
        kind_probabilities = compute_constrained_kind_probabilities(feature_store, rows, get_field_columns(images))
        prediction = model.build_prediction(probabilities, np.zeros(len(rows), bool))
        styles = gate_predictions(prediction, kind_probabilities)
        has_prediction = styles.has_style & probabilities.any(axis=1)
        probabilities = styles.prediction.probabilities * has_prediction[:, None]

    y_pred = probabilities.argmax(axis=1)
    confidence = probabilities.max(axis=1)
    # The positive lower bound excludes rows without a prediction, whose probabilities are all 0.
    disputed = np.flatnonzero((y_pred != y_true[rows]) & (confidence >= max(min_probability, 1e-9)))
    disputed = disputed[np.argsort(-confidence[disputed], kind="stable")]
    disputed_rows = rows[disputed]
    columns = {
        "catalogued_as": np.array(images.get_values(column))[disputed_rows],
        "model_says": np.array(model.labels)[y_pred[disputed]],
        "model_probability": confidence[disputed].astype(float).round(4),
        "catalogued_probability": probabilities[disputed, y_true[disputed_rows]].astype(float).round(4),
    }
    return join_records(snapshot, disputed_rows, columns)
