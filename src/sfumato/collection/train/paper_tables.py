"""The experiments of the ensemble paper's Tables I, III, IV and V, on any labelled collection."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sfumato.collection.features.feature_store import FeatureStore
from sfumato.collection.model.labels import find_label_indices
from sfumato.collection.train.configs import AUGMENTATION_LEVELS, ClassifierConfig
from sfumato.collection.train.ensembles import EnsembleConfig, train_ensemble, train_members, train_preset_members
from sfumato.encoders.registry import PAPER_NETWORKS, UNTRAINED_SUFFIX, get_encoder
from sfumato.encoders.weights.checkpoint import DownloadError
from sfumato.errors import SfumatoError
from sfumato.hints import Note
from sfumato.progress import log_status
from sfumato.recognition.classifier import TESTED_ON, Classifier
from sfumato.recognition.fusion import SIMPLE_FUSIONS, STACK

TableRow = dict[str, Any]
# The network of the paper's Table III, and the augmentation level that scored best there.
SMALL_NETWORK = "densenet121"
BEST_AUGMENTATION_LEVEL = 3


def reproduce_paper_table(
    feature_store: FeatureStore, table_number: int, config: ClassifierConfig, encoders: Sequence[str], preset: str
) -> pd.DataFrame:
    """Run the experiment of one table, saving its models and reusing those that exist.

    Args:
        table_number: 1 for crops, 3 for augmentation, 4 for architectures or 5 for ensembles.
        encoders: Replace the paper's networks. Tables 1 and 3 take at most one, and table 5 takes none.
        preset: The ensemble members of table 5.
    """
    config = replace(config, head="linear")
    if table_number in (1, 3) and len(encoders) > 1:
        raise SfumatoError(f"Table {table_number} takes one encoder, got {len(encoders)}.")
    if table_number == 5 and encoders:
        raise SfumatoError(f"Table 5 takes a preset and no encoder, got {', '.join(encoders)}.")
    fine_tuning_config = replace(
        config, encoder=encoders[0] if encoders else SMALL_NETWORK, fine_tune=config.fine_tune or "all"
    )
    match table_number:
        case 1:
            rows = _iter_crop_rows(feature_store, replace(fine_tuning_config, augment=BEST_AUGMENTATION_LEVEL))
        case 3:
            rows = _iter_augmentation_rows(feature_store, fine_tuning_config)
        case 4:
            rows = _iter_architecture_rows(feature_store, config, encoders or list(PAPER_NETWORKS))
        case 5:
            rows = _iter_ensemble_rows(feature_store, config, preset)
        case _:
            raise SfumatoError(f"The table number must be 1, 3, 4 or 5, got {table_number!r}.")
    return pd.DataFrame(rows)


def _train_or_reuse_model(feature_store: FeatureStore, config: ClassifierConfig) -> tuple[str, Classifier]:
    """Return the generated name and the classifier for `config`."""
    return train_members(feature_store, [config]).popitem()


def _iter_crop_rows(feature_store: FeatureStore, config: ClassifierConfig) -> Iterator[TableRow]:
    """Yield Table I: the accuracy on resized and on cropped pictures, of a model trained on each."""
    images = feature_store.snapshot.images
    for trained_on, train_transform in (("resized", "resize"), ("cropped", "random")):
        name, model = _train_or_reuse_model(feature_store, replace(config, view=train_transform))
        test_rows = np.flatnonzero(model.is_in_split(TESTED_ON, images.original_hashes))
        y_true = find_label_indices(images.get_labels(config.label), model.labels)[test_rows]
        row: TableRow = {"trained_on": trained_on}
        for tested_on, test_transform in (("resized", "resize"), ("cropped", "centre")):
            test_model = model.with_transform(test_transform)
            features = feature_store.get_or_compute_features(test_model.encoders, test_rows)
            y_pred = test_model.predict(features).probabilities.argmax(axis=1)
            row[f"tested_on_{tested_on}"] = round(float((y_pred == y_true).mean()), 4)
        yield row | {"model": name}


def _iter_augmentation_rows(feature_store: FeatureStore, config: ClassifierConfig) -> Iterator[TableRow]:
    """Yield Table III: the accuracies at each augmentation level, for the last epoch with the best validation error."""
    for level in AUGMENTATION_LEVELS:
        name, model = _train_or_reuse_model(feature_store, replace(config, augment=level))
        best_epoch = min(reversed(model.card["history"]), key=lambda epoch: epoch["validation_error"])
        yield {
            "level": level,
            "train": round(1 - best_epoch["error"], 4),
            "validation": round(1 - best_epoch["validation_error"], 4),
            **_get_score_columns(model),
            "best_epoch": best_epoch["epoch"],
            "model": name,
        }


def _iter_architecture_rows(
    feature_store: FeatureStore, config: ClassifierConfig, encoders: Sequence[str]
) -> Iterator[TableRow]:
    """Yield Table IV: the size and accuracy of each encoder. A paper network that fails to download runs untrained."""
    for spec in encoders:
        try:
            name, model = _train_or_reuse_model(feature_store, replace(config, encoder=spec))
        except DownloadError as error:
            if spec not in PAPER_NETWORKS:
                raise
            log_status(Note(f"{error.message.removesuffix('.')}. Going on with {spec} untrained.", error.hint))
            spec += UNTRAINED_SUFFIX
            name, model = _train_or_reuse_model(feature_store, replace(config, encoder=spec))
        head_parameter_count = model.arrays["linear_weights"].size + len(model.labels)
        network_parameter_count = sum(tensor.numel() for tensor in get_encoder(spec).build_network(False).parameters())
        yield {
            "architecture": spec,
            "parameters": head_parameter_count + network_parameter_count,
            "input": model.encoders[0].input_size,
            **_get_score_columns(model),
            "model": name,
        }


def _iter_ensemble_rows(feature_store: FeatureStore, config: ClassifierConfig, preset: str) -> Iterator[TableRow]:
    """Yield Table V: the accuracy of the best member of `preset` by cross-validation, and of each fusion."""
    member_config = replace(config, head="kernel") if preset == "best" else config
    members = train_preset_members(feature_store, preset, member_config)
    best_name = max(members, key=lambda name: members[name].card["cross_validated"]["accuracy"])
    yield {"method": f"best single ({best_name})", **_get_score_columns(members[best_name])}

    methods = [(fusion, fusion, 1) for fusion in SIMPLE_FUSIONS]
    methods += [("stack, one layer", STACK, 1), ("stack, two layers", STACK, 2)]
    for method, fusion, layer_count in methods:
        ensemble_config = EnsembleConfig(fusion, layer_count, should_select_members=False)
        ensemble = train_ensemble(feature_store, members, ensemble_config, config.seed)
        yield {"method": method, **_get_score_columns(ensemble)}


def _get_score_columns(model: Classifier) -> TableRow:
    """Return the test accuracy with its 95% interval, and the accuracy on unseen artists if the card has it."""
    held_out = model.card["held_out"]
    low, high = held_out["accuracy_interval"]
    columns = {"test": held_out["accuracy"], "low_95": low, "high_95": high}
    if unseen_metrics := model.card["unseen_artists"]:
        columns["unseen_artists"] = unseen_metrics["accuracy"]
    return columns
