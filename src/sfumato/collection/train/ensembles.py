"""Training of an ensemble from classifiers that share a split, or from the members of a preset."""

import functools
import re
import time
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from sfumato.arrays import Integers, truncate_hashes
from sfumato.collection.features.feature_store import FeatureStore
from sfumato.collection.model.labels import find_label_indices
from sfumato.collection.model.models import attach_training_pixel_hashes, resolve_model_output_directory
from sfumato.collection.model.notebooks import ModelCard
from sfumato.collection.model.snapshot import Snapshot
from sfumato.collection.train.classifiers import resolve_encoder, suggest_split_of, train_and_save_classifier
from sfumato.collection.train.configs import ClassifierConfig
from sfumato.encoders.encoder import Encoder
from sfumato.encoders.registry import PIN_PATTERN
from sfumato.encoders.runtime import list_precisions, load_runtime
from sfumato.errors import SfumatoError
from sfumato.evaluation.metrics import compute_classification_metrics
from sfumato.hints import Hint
from sfumato.recognition.classifier import (
    LEAVE_ARTIST_OUT,
    LEAVE_WORK_OUT,
    TESTED_ON,
    TRAINED_ON,
    VALIDATED_ON,
    Classifier,
    load_classifiers,
)
from sfumato.recognition.ensembles import OutOfFoldPredictions, fit_ensemble, run_forward_selection
from sfumato.recognition.fusion import FUSIONS
from sfumato.store.model_directories import MAX_MODEL_NAME_LENGTH
from sfumato.threads import map_in_threads

_PAPER_MEMBERS: list[dict[str, Any]] = [
    {"encoder": "inception_v3", "head": "linear"},
    {"encoder": "inception_resnet_v2", "head": "linear"},
    {"encoder": "inception_v3", "view": "centre", "head": "linear"},
    {"encoder": "inception_v3", "view": "random", "head": "linear"},
    {"encoder": "inception_v3", "class_weights": True, "head": "linear"},
]
# For each member of a preset, the fields of `ClassifierConfig` that it overrides.
PRESETS: dict[str, list[dict[str, Any]]] = {
    "paper5": _PAPER_MEMBERS,
    "paper4": _PAPER_MEMBERS[:4],
    "best": [{}, {"encoder": "siglip2-224"}, {"encoder": "dinov2-base:182"}],
}
MAX_LABEL_PREFIX_LENGTH = 12
TIMED_BATCHES_PER_STREAM = 4


@dataclass(frozen=True)
class EnsembleConfig:
    """How the members of an ensemble are combined.

    Attributes:
        fusion: One of `FUSIONS`.
        layer_count: The number of layers of the stacking network, 1 or 2.
        should_select_members: Whether forward selection drops the members that do not help.
    """

    fusion: str
    layer_count: int
    should_select_members: bool

    def __post_init__(self) -> None:
        if self.fusion not in FUSIONS:
            raise SfumatoError(f"fusion must be one of {', '.join(FUSIONS)}, got {self.fusion!r}.")
        if self.layer_count not in (1, 2):
            raise SfumatoError(f"layers must be 1 or 2, got {self.layer_count!r}.")


def train_members(feature_store: FeatureStore, configs: Sequence[ClassifierConfig]) -> dict[str, Classifier]:
    """Return a classifier for each config by its generated name, training only those that are not saved already."""
    # All the names are built first, so that an unknown encoder fails before any training.
    names = [build_member_name(feature_store.snapshot, config) for config in configs]
    return {
        name: train_and_save_classifier(feature_store, config, name, reuse=True)
        for name, config in zip(names, configs, strict=True)
    }


def build_member_name(snapshot: Snapshot, config: ClassifierConfig) -> str:
    """Return a model name that describes `config`. A name that is too long is truncated and ends in a checksum."""
    # The encoder's pin is omitted, so that the name is the same for every revision of its weights.
    encoder_name = re.sub(rf"\+{PIN_PATTERN.pattern}", "", str(resolve_encoder(snapshot, config)))
    parts = [
        snapshot.images.resolve_column(config.label)[:MAX_LABEL_PREFIX_LENGTH],
        encoder_name,
        f"tuned-{config.fine_tune}-level{config.augment}" if config.fine_tune else config.head,
    ]
    if config.class_weights:
        parts.append("weighted")
    if config.limit:
        parts.append(str(config.limit))
    name = re.sub(r"\W", "-", "-".join(parts)).strip("-")
    if len(name) <= MAX_MODEL_NAME_LENGTH:
        return name
    suffix = f"-{zlib.crc32(name.encode()):08x}"
    return name[: MAX_MODEL_NAME_LENGTH - len(suffix)] + suffix


def train_preset_members(feature_store: FeatureStore, preset: str, config: ClassifierConfig) -> dict[str, Classifier]:
    """Train or reuse the members of `preset`, each with its overrides applied to `config`."""
    if preset not in PRESETS:
        raise SfumatoError(f"There is no preset {preset!r}.", f"Choose from {', '.join(PRESETS)}.")
    return train_members(feature_store, [replace(config, **overrides) for overrides in PRESETS[preset]])


def train_and_save_ensemble(
    feature_store: FeatureStore,
    name: str,
    members: Sequence[str | Path],
    preset: str | None,
    ensemble_config: EnsembleConfig,
    member_config: ClassifierConfig,
) -> ModelCard:
    """Combine the trained `members`, or those of `preset` trained with `member_config`, and save them as `name`."""
    snapshot = feature_store.snapshot
    _validate_member_source(members, preset, member_config)
    model_directory = resolve_model_output_directory(snapshot.collection_directory, name, "classifier")
    if preset:
        classifiers = train_preset_members(feature_store, preset, member_config)
    else:
        classifiers = load_classifiers(snapshot.collection_directory, members)
    ensemble = train_ensemble(feature_store, classifiers, ensemble_config, member_config.seed)
    ensemble = attach_training_pixel_hashes(snapshot, ensemble)
    ensemble.save(model_directory)
    return ModelCard(name=name, **ensemble.card)


def _validate_member_source(members: Sequence[str | Path], preset: str | None, config: ClassifierConfig) -> None:
    """Check that the caller gave either trained members and at most a seed, or a preset and a label."""
    hint = "Name trained members, or else give a preset with a label and any training options."
    if bool(members) == bool(preset):
        raise SfumatoError(f"Expected either members or a preset, got {'both' if members else 'neither'}.", hint)
    if members and config != ClassifierConfig("", seed=config.seed):
        raise SfumatoError("A label and training options do not apply to members that are already trained.", hint)
    if preset and not config.label:
        raise SfumatoError(f"The preset {preset!r} needs a label.", hint)


def train_ensemble(
    feature_store: FeatureStore, members: Mapping[str, Classifier], config: EnsembleConfig, seed: int
) -> Classifier:
    """Fit an ensemble to the out-of-fold predictions of `members`, and score it on their shared test split."""
    snapshot = feature_store.snapshot
    images = snapshot.images
    _validate_members(members)
    names = list(members)
    first_member = members[names[0]]
    y_true = find_label_indices(images.get_labels(first_member.card["label"]), first_member.labels)
    out_of_fold = _collect_out_of_fold_predictions(snapshot, list(members.values()), y_true)

    selection_steps = run_forward_selection(out_of_fold, config.fusion) if config.should_select_members else []
    selected_indices = [step["member"] for step in selection_steps if step["kept"]] or list(range(len(names)))
    selected_members = {names[index]: members[names[index]] for index in selected_indices}
    ensemble = fit_ensemble(
        selected_members, out_of_fold.select_members(selected_indices), config.fusion, config.layer_count, seed
    )
    for step in selection_steps:
        member_name = names[step["member"]]
        step["member"] = member_name
        step["milliseconds"] = _measure_milliseconds_per_picture(
            members[member_name].encoders[0].with_transform("resize")
        )

    test_rows = np.flatnonzero(first_member.is_in_split(TESTED_ON, images.original_hashes) & (y_true >= 0))
    prediction = ensemble.predict(feature_store.get_or_compute_features(ensemble.encoders, test_rows))
    ensemble.card.update(
        label=first_member.card["label"],
        split=first_member.card["split"],
        selection=selection_steps,
        held_out=compute_classification_metrics(
            prediction.probabilities, y_true[test_rows], ensemble.labels, prediction.conformal_threshold
        ),
    )
    ensemble.arrays.update({key: first_member.arrays[key] for key in (VALIDATED_ON, TESTED_ON)})
    return ensemble


def _validate_members(members: Mapping[str, Classifier]) -> None:
    """Check that `members` are two or more single classifiers with the same labels and the same unused test split."""
    if len(members) < 2:
        raise SfumatoError(
            f"An ensemble needs two or more members, got {len(members)}.", "Name trained classifiers, or give a preset."
        )
    first_name, first_member = next(iter(members.items()))
    for name, member in members.items():
        if "members" in member.card:
            raise SfumatoError(f"{name} is an ensemble itself.", "Name its members instead.")
        test_hashes = member.arrays.get(TESTED_ON, np.empty(0))
        if not len(test_hashes) or np.isin(test_hashes, member.arrays[TRAINED_ON]).any():
            hint = Hint(
                cli="Use a member that was trained without --refit.",
                python="Use a member that was trained without `refit`.",
            )
            raise SfumatoError(f"{name} has no test pictures left.", hint)
        if member.labels != first_member.labels:
            raise SfumatoError(f"{name} and {first_name} have different labels.", "Train them on one column and split.")
        if set(test_hashes) != set(first_member.arrays[TESTED_ON]):
            raise SfumatoError(f"{name} has a different split from {first_name}.", suggest_split_of(first_name))


def _collect_out_of_fold_predictions(
    snapshot: Snapshot, members: list[Classifier], y_true: Integers
) -> OutOfFoldPredictions:
    """Return the stored out-of-fold probabilities for the labelled pictures that every member has them for.

    The leave-artist-out probabilities are included if every member has those too.
    """
    images = snapshot.images
    group_ids_by_scheme = {LEAVE_WORK_OUT: images.group_ids}
    strictest_scheme = LEAVE_WORK_OUT
    if images.artist_group_ids is not None and all(LEAVE_ARTIST_OUT in member.arrays for member in members):
        group_ids_by_scheme[LEAVE_ARTIST_OUT] = images.artist_group_ids
        strictest_scheme = LEAVE_ARTIST_OUT
    # Each array has the shape (members, pictures, labels).
    probabilities_by_scheme = {
        scheme: np.stack([member.get_out_of_fold_probabilities(images.original_hashes, scheme) for member in members])
        for scheme in group_ids_by_scheme
    }
    rows = np.flatnonzero(~np.isnan(probabilities_by_scheme[LEAVE_WORK_OUT]).any(axis=(0, 2)) & (y_true >= 0))
    group_count = len(np.unique(group_ids_by_scheme[strictest_scheme][rows]))
    if group_count < 2 or not members[0].is_in_split(TESTED_ON, images.original_hashes).any():
        raise SfumatoError(
            "The members' validation and test pictures are not here.", "Use the collection that trained them."
        )
    return OutOfFoldPredictions(
        {scheme: probabilities[:, rows] for scheme, probabilities in probabilities_by_scheme.items()},
        y_true[rows],
        truncate_hashes(images.original_hashes)[rows],
        {scheme: group_ids[rows] for scheme, group_ids in group_ids_by_scheme.items()},
    )


@functools.cache
def _measure_milliseconds_per_picture(encoder: Encoder) -> float:
    """Measure the milliseconds per picture that `encoder` takes on this computer in a long job."""
    runtime = load_runtime(encoder, list_precisions(encoder)[0], picture_count=1000)
    batch = np.zeros((runtime.batch_size, encoder.input_size, encoder.input_size, 3), dtype=np.uint8)
    runtime(batch)  # The warm-up run is not timed.
    batch_count = TIMED_BATCHES_PER_STREAM * runtime.stream_count
    start_time = time.perf_counter()
    list(map_in_threads(runtime, [batch] * batch_count, runtime.stream_count, batch_count))
    elapsed_seconds = time.perf_counter() - start_time
    return round(1000 * elapsed_seconds / (batch_count * runtime.batch_size), 1)
