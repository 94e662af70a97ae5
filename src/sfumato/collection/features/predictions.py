"""Compute and cache the classifiers' predictions for every picture."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from sfumato import hints
from sfumato.arrays import Floats, Integers
from sfumato.catalogue.records import is_verso_label
from sfumato.collection.features.feature_store import FeatureStore
from sfumato.collection.model.image_table import ImageTable, get_year_ranges
from sfumato.collection.model.models import compute_seen_in_training
from sfumato.collection.model.snapshot import UPGRADE_REQUIRED_MESSAGE
from sfumato.encoders.encoder import FeaturesByEncoder
from sfumato.encoders.registry import DEFAULT_ENCODER
from sfumato.evaluation.splits import Mask
from sfumato.hints import Note
from sfumato.progress import log_status
from sfumato.recognition.classifier import MODEL_KIND, Classifier
from sfumato.recognition.flags import find_nearest_prompt, resolve_flag_names
from sfumato.recognition.kinds.catalogue_terms import parse_kinds, parse_traditions
from sfumato.recognition.kinds.model import apply_catalogue_constraints, load_shipped_kind_model
from sfumato.recognition.kinds.prompt_classes import KINDS, TRADITIONS
from sfumato.recognition.prediction import Prediction
from sfumato.recognition.styles.gating import StylePredictions, gate_predictions
from sfumato.store.model_directories import (
    compute_model_digest,
    find_model_directory,
    list_model_directories,
    read_model_card,
)

# The categorical columns of `build_style_columns`, by which works can be filtered and maps coloured.
PREDICTED_LABEL_COLUMNS = ("predicted_kind", "predicted_tradition", "predicted_style", "style_by_look")
PROBABILITY_DECIMALS = 4
# The fields that a prediction may use, by name.
FieldColumns = Mapping[str, pd.Series]


def predict_collection(feature_store: FeatureStore, model: str | Path) -> Prediction:
    """Return the prediction for every picture from the classifier whose name or directory is `model`."""
    snapshot = feature_store.snapshot
    classifier = Classifier.load(find_model_directory(model, snapshot.collection_directory))

    def predict_batch(features: FeaturesByEncoder) -> Floats:
        """Return the class probabilities, with `is_unfamiliar` as a last column."""
        prediction = classifier.predict(features)
        return np.column_stack([prediction.probabilities, prediction.is_unfamiliar]).astype(np.float32)

    def load_prediction() -> Prediction:
        # The key is a digest of the loaded model, since its directory may have been overwritten after loading.
        cache_key = compute_model_digest(classifier.card, classifier.arrays)
        outputs = feature_store.get_or_compute_matrix(
            f"predictions by {model}", cache_key, classifier.encoders, predict_batch
        )[:]
        return classifier.build_prediction(outputs[:, :-1], outputs[:, -1] > 0)

    memory_key = snapshot.pictures_cache_key, classifier
    return snapshot.cache.get_or_compute(("predictions", model), memory_key, load_prediction)


def compute_kind_probabilities(feature_store: FeatureStore) -> Floats:
    """Return the shipped kind model's probabilities for every picture, ignoring the records."""
    snapshot = feature_store.snapshot
    model = load_shipped_kind_model()

    def predict_batch(features: FeaturesByEncoder) -> Floats:
        return model.predict_probabilities(features[DEFAULT_ENCODER])

    def load_probabilities() -> Floats:
        cache_key = compute_model_digest(model.card, model.arrays)
        return feature_store.get_or_compute_matrix("kinds", cache_key, [DEFAULT_ENCODER], predict_batch)[:]

    return snapshot.cache.get_or_compute("kind chances", snapshot.pictures_cache_key, load_probabilities)


def predict_styles_without_metadata(feature_store: FeatureStore) -> StylePredictions:
    """Predict the kind, tradition and style of every picture from its pixels alone, as `classify` does."""
    return gate_predictions(predict_collection(feature_store, "styles"), compute_kind_probabilities(feature_store))


def predict_styles_with_metadata(
    feature_store: FeatureStore, rows: Integers | None = None, fields: FieldColumns | None = None
) -> StylePredictions:
    """Predict the kind, tradition and style of `rows`, using each work's object type, place and date.

    Args:
        feature_store: The collection's features.
        rows: The rows to predict, or None for all.
        fields: The fields to use, or None for all. A site passes only those that it publishes, so that no other
            field leaks through a prediction.
    """
    images = feature_store.snapshot.images
    if rows is None:
        rows = np.arange(len(feature_store.snapshot))
    if fields is None:
        fields = get_field_columns(images)
    predictions = gate_predictions(
        predict_collection(feature_store, "styles").select_rows(rows),
        compute_constrained_kind_probabilities(feature_store, rows, fields),
    )
    if "date" not in fields:
        return predictions
    has_date = fields["date"].iloc[rows].notna()
    start_years, end_years = get_year_ranges(images, rows)
    return predictions.apply_date_prior(np.where(has_date, start_years, np.nan), np.where(has_date, end_years, np.nan))


def get_field_columns(images: ImageTable) -> FieldColumns:
    """Return the corrected values of every field, by name."""
    return {name: images.frame[name] for name in images.field_names}


def compute_constrained_kind_probabilities(feature_store: FeatureStore, rows: Integers, fields: FieldColumns) -> Floats:
    """Return the kind probabilities of `rows`, restricted to what each work's object type and place allow."""
    probabilities = compute_kind_probabilities(feature_store)[rows]
    kind_mask, tradition_mask = build_constraint_masks(fields, rows)
    return apply_catalogue_constraints(probabilities, kind_mask, tradition_mask)


def build_constraint_masks(fields: FieldColumns, rows: Integers) -> tuple[Mask, Mask]:
    """Return which of `KINDS` and which of `TRADITIONS` the record of each of `rows` names.

    Each mask has shape `(len(rows), classes)`. A row is all False if its record names none.
    """

    def build_mask(field: str, parse: Callable[[str], set[str]], class_names: Sequence[str]) -> Mask:
        if field not in fields:
            return np.zeros((len(rows), len(class_names)), bool)
        codes, distinct_cells = pd.factorize(fields[field].iloc[rows])
        classes_by_cell = [parse(cell) for cell in distinct_cells]
        classes_by_cell.append(set())  # The code of a missing value is -1, which selects this entry.
        return np.array([[name in classes for name in class_names] for classes in classes_by_cell])[codes]

    return build_mask("kind", parse_kinds, KINDS), build_mask("place", parse_traditions, TRADITIONS)


def build_style_columns(feature_store: FeatureStore) -> pd.DataFrame:
    """Return the result columns of the shipped kind and style models, with one row for each picture."""

    def build_table() -> pd.DataFrame:
        predictions = predict_styles_with_metadata(feature_store)
        top_styles = predictions.get_top_styles()
        columns = {
            "predicted_kind": predictions.kinds.labels,
            "predicted_tradition": predictions.traditions.labels,
            "predicted_style": top_styles.labels,
            "predicted_style_probability": top_styles.probabilities.astype(float).round(PROBABILITY_DECIMALS),
            "likely_set": predictions.format_prediction_sets(),
            "style_by_look": predict_styles_without_metadata(feature_store).get_top_styles().labels,
            "unfamiliar": predictions.prediction.is_unfamiliar,
        }
        text_columns = [*PREDICTED_LABEL_COLUMNS, "likely_set"]
        table = pd.DataFrame(columns).astype(dict.fromkeys(text_columns, "str"))
        return table.assign(**{name: table[name].mask(table[name] == "") for name in text_columns})

    return feature_store.snapshot.get_or_compute("style columns", None, build_table)


def compute_scan_flags(feature_store: FeatureStore) -> list[str | None]:
    """Return what each scan shows, such as "verso", or None if it shows the work or its flag was dismissed."""
    snapshot = feature_store.snapshot
    encoder = snapshot.encoder
    nearest_prompts = feature_store.get_or_compute_matrix(
        "flags", None, [encoder], lambda features: find_nearest_prompt(features[encoder])
    )
    flags = resolve_flag_names(nearest_prompts[:][:, 0], snapshot.images.get_values("path"))
    if "picture_label" in snapshot.images.frame:
        for row, label in enumerate(snapshot.images.get_values("picture_label")):
            if label and is_verso_label(label):
                flags[row] = "verso"
    dismissed_mask = snapshot.compute_dismissed_mask("flagged").tolist()
    return [None if is_dismissed else flag for flag, is_dismissed in zip(flags, dismissed_mask, strict=True)]


def build_result_columns(feature_store: FeatureStore, requested_models: Sequence[str] = ()) -> pd.DataFrame:
    """Return the classifiers' result columns and the `flag` column, with one row for each picture.

    The classifiers are `requested_models`, and all those that need only the collection's own features.
    """
    snapshot = feature_store.snapshot
    model_directories = list_model_directories(snapshot.collection_directory)
    cards = {name: read_model_card(directory) for name, directory in model_directories.items()}
    default_models = [
        name
        for name, card in cards.items()
        if card["kind"] == MODEL_KIND and card.get("encoder") == str(snapshot.encoder)
    ]
    if snapshot.needs_upgrade:
        log_status(Note(UPGRADE_REQUIRED_MESSAGE, hints.UPGRADE_COLLECTION))
    columns: dict[str, object] = {}
    for name in dict.fromkeys([*default_models, *requested_models]):
        classifier = Classifier.load(find_model_directory(name, snapshot.collection_directory))
        if name == "styles":
            label_column = "predicted_style"
            columns |= {column: values.array for column, values in build_style_columns(feature_store).items()}
        else:
            label_column = f"predicted_by_{Path(name).name}"
            prediction = predict_collection(feature_store, name)
            top_probabilities = prediction.probabilities.max(axis=1).astype(float)
            columns[label_column] = pd.array(prediction.get_top_labels(), dtype="str")
            columns[f"{label_column}_probability"] = top_probabilities.round(PROBABILITY_DECIMALS)
        # A prediction for a training picture is not independent evidence.
        seen_in_training = compute_seen_in_training(snapshot, classifier)
        if seen_in_training.any():
            columns[f"{label_column}_trained_on"] = seen_in_training
    columns["flag"] = pd.array(compute_scan_flags(feature_store), dtype="str")
    return pd.DataFrame(columns)
