"""Training of a classifier on a column of the collection, with scores on held-out pictures."""

import shutil
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from sfumato.arrays import truncate_hashes
from sfumato.collection.features.feature_store import FeatureStore
from sfumato.collection.model.labels import find_label_indices
from sfumato.collection.model.models import attach_training_pixel_hashes, resolve_model_output_directory
from sfumato.collection.model.snapshot import Snapshot
from sfumato.collection.train.configs import ClassifierConfig
from sfumato.collection.train.dataset import LabelledDataset, read_labelled_dataset
from sfumato.encoders.encoder import Encoder
from sfumato.encoders.registry import get_encoder
from sfumato.encoders.train_extra import require_train_extra
from sfumato.encoders.trained import read_training_hashes, write_network
from sfumato.errors import SfumatoError
from sfumato.evaluation.metrics import compute_classification_metrics
from sfumato.evaluation.splits import TEST, TRAIN, UNUSED, VALIDATION, Mask
from sfumato.hints import Hint
from sfumato.progress import log_status, report_status
from sfumato.recognition.classifier import TESTED_ON, TRAINED_ON, VALIDATED_ON, Classifier
from sfumato.recognition.fitting import (
    HeadConfig,
    TrainingExamples,
    build_fine_tuned_classifier,
    compute_class_weights,
    fit_classifier,
)
from sfumato.recognition.linear import LinearHead
from sfumato.store.model_directories import ModelMetadata, list_model_directories, read_model_card

# The number of training pictures that a fine-tuned network encodes as the reference for novelty detection.
LANDMARK_COUNT = 256


def train_and_save_classifier(
    feature_store: FeatureStore, config: ClassifierConfig, name: str, reuse: bool = False
) -> Classifier:
    """Train a classifier, save it as `name`, and return it as loaded from disk.

    With `reuse`, training is skipped if the saved model `name` has the same fingerprint of options and pictures.
    """
    snapshot = feature_store.snapshot
    model_directory = resolve_model_output_directory(snapshot.collection_directory, name, "classifier")
    trainer = ClassifierTrainer(feature_store, config)
    is_reusable = (
        reuse
        and model_directory.is_dir()
        and read_model_card(model_directory).get("fingerprint") == trainer.fingerprint
    )
    if not is_reusable:
        classifier = attach_training_pixel_hashes(snapshot, trainer.train())
        report_status("Saving")
        classifier.save(model_directory)
        shutil.rmtree(trainer.checkpoint_directory, ignore_errors=True)
    return Classifier.load(model_directory)


def resolve_encoder(snapshot: Snapshot, config: ClassifierConfig) -> Encoder:
    """Return the encoder of `config` with its transform: a trained model's network, or else a named encoder."""
    spec = str(config.encoder or snapshot.encoder)
    model_directory = list_model_directories(snapshot.collection_directory).get(spec, Path(spec))
    card = read_model_card(model_directory) if any(model_directory.glob("network-*.safetensors")) else {}
    encoder = get_encoder(card["encoder"], model_directory) if "encoder" in card else get_encoder(spec)
    return encoder.with_transform(config.view or encoder.transform)


def suggest_split_of(model: object) -> Hint:
    """Return the hint to train on the saved split of `model`."""
    return Hint(cli=f"Train it with --split-of {model}.", python=f"Train it with split_of={str(model)!r}.")


class ClassifierTrainer:
    """One training run. The constructor resolves the encoder and the dataset, but encodes nothing.

    Attributes:
        seen_in_training: Marks the pictures of `dataset` whose group the encoder itself was trained on.
        fingerprint: A digest of everything that determines the trained model.
        checkpoint_directory: Where fine-tuning saves its progress, so that a run with this fingerprint can resume.
    """

    def __init__(self, feature_store: FeatureStore, config: ClassifierConfig) -> None:
        snapshot = feature_store.snapshot
        self.feature_store = feature_store
        self.snapshot = snapshot
        self.config = config
        self.encoder = resolve_encoder(snapshot, config)
        self.dataset, self.seen_in_training = self._remove_encoder_leakage(read_labelled_dataset(snapshot, config))
        crop_keys = [snapshot.images.crop_keys[row] for row in self.dataset.rows]
        # The label, encoder and view are hashed in their resolved forms, and the device count is left out.
        hashed_config = replace(config, label="", encoder=None, view=None, devices=None)
        self.fingerprint = self.dataset.compute_fingerprint(hashed_config, str(self.encoder), crop_keys)
        self.checkpoint_directory = snapshot.collection_directory / "checkpoints" / self.fingerprint

    def train(self) -> Classifier:
        """Fit a classifier, score it on the test split, and record the scores and the split in it."""
        dataset = self.dataset
        config = self.config
        fit_mask = np.isin(dataset.split_ids, (TRAIN, VALIDATION))
        test_mask = dataset.split_ids == TEST
        classifier = self._fine_tune_network(fit_mask) if config.fine_tune else self._fit_head(fit_mask)

        prediction = classifier.predict(
            self.feature_store.get_or_compute_features(classifier.encoders, dataset.rows[test_mask])
        )
        test_labels = [dataset.class_names[label] for label in dataset.labels[test_mask]]
        y_true = find_label_indices(test_labels, classifier.labels)
        metadata: ModelMetadata = {
            "label": dataset.column,
            "split": _describe_split(config),
            "recipe": {
                name: str(value) if isinstance(value, Path) else value for name, value in asdict(config).items()
            },
            "fingerprint": self.fingerprint,
            "left_out": dataset.singleton_labels,
            "unlabelled": dataset.unlabelled_count,
            "held_out": compute_classification_metrics(
                prediction.probabilities, y_true, classifier.labels, prediction.conformal_threshold
            ),
        }

        if config.refit:
            fit_mask = fit_mask | test_mask
            classifier = self._fit_head(fit_mask)
        classifier.card.update(metadata)
        classifier.arrays[TRAINED_ON] = np.union1d(dataset.short_hashes[fit_mask], read_training_hashes(self.encoder))
        classifier.arrays[VALIDATED_ON] = dataset.short_hashes[dataset.split_ids == VALIDATION]
        classifier.arrays[TESTED_ON] = dataset.short_hashes[test_mask]
        return classifier

    def _remove_encoder_leakage(self, dataset: LabelledDataset) -> tuple[LabelledDataset, Mask]:
        """Drop from validation and test every group that the encoder was trained on.

        Returns:
            The updated dataset, and the mask of all its pictures in those groups.
        """
        images = self.snapshot.images
        is_encoder_picture = np.isin(truncate_hashes(images.original_hashes), read_training_hashes(self.encoder))
        seen_in_training = np.isin(images.group_ids, images.group_ids[is_encoder_picture])[dataset.rows]
        split_ids = np.where(seen_in_training & (dataset.split_ids != TRAIN), UNUSED, dataset.split_ids)
        if seen_in_training.any() and not (TEST in split_ids and VALIDATION in split_ids):
            raise SfumatoError(
                f"{self.config.encoder} learned from the pictures that would score this model.",
                suggest_split_of(self.config.encoder),
            )
        return replace(dataset, split_ids=split_ids), seen_in_training

    def _load_examples(self, mask: Mask) -> TrainingExamples:
        """Encode the pictures in `mask`, and renumber their labels over the classes that are present."""
        dataset = self.dataset
        class_indices, labels = np.unique(dataset.labels[mask], return_inverse=True)
        groups = dataset.groups[mask]
        if len(class_indices) < 2 or len(np.unique(groups)) < 2:
            raise SfumatoError(
                f"This split leaves under two values of {dataset.column!r} to learn from.", "Label more pictures."
            )
        rescan_encoder = self.encoder.with_transform("rescan")
        encoders = [self.encoder, rescan_encoder] if self.config.steady else [self.encoder]
        features = self.feature_store.get_or_compute_features(encoders, dataset.rows[mask])
        log_status(f"Training on {mask.sum():,} pictures with {len(class_indices)} labels")
        artist_groups = None
        # If the encoder was trained on these pictures, none of their artists is unseen.
        if dataset.artist_groups is not None and not self.seen_in_training.any():
            artist_groups = dataset.artist_groups[mask]
        class_names = [dataset.class_names[index] for index in class_indices]
        augmented_features = features[rescan_encoder] if self.config.steady else None
        return TrainingExamples(
            features[self.encoder],
            labels,
            class_names,
            dataset.short_hashes[mask],
            groups,
            artist_groups,
            augmented_features,
        )

    def _fit_head(self, mask: Mask) -> Classifier:
        """Fit a head to the frozen features of the pictures in `mask`."""
        examples = self._load_examples(mask)
        head_config = HeadConfig(self.config.head, self.config.class_weights, self.config.seed)
        is_new_to_encoder = ~self.seen_in_training[mask] if self.seen_in_training.any() else None
        return fit_classifier(examples, self.encoder, head_config, is_new_to_encoder)

    def _fine_tune_network(self, mask: Mask) -> Classifier:
        """Fine-tune the encoder on the pictures in `mask`, starting from a linear head fitted to frozen features."""
        require_train_extra("Fine-tuning")
        from sfumato.training.fine_tuning import FineTuningDataset, FineTuningTask
        from sfumato.training.loop import train_task

        config = self.config
        rows = self.dataset.rows[mask]
        examples = self._load_examples(mask)
        validation_mask = self.dataset.split_ids[mask] == VALIDATION
        # The groups of a label that would have no training picture are moved to the training set.
        lacks_training_picture = ~np.isin(examples.labels, examples.labels[~validation_mask])
        validation_mask &= ~np.isin(examples.groups, examples.groups[lacks_training_picture])
        if not validation_mask.any():
            raise SfumatoError("Fine-tuning needs validation pictures, and there are too few.", "Label more pictures.")
        train_mask = ~validation_mask

        train_examples = examples.select_rows(train_mask)
        if config.class_weights:
            class_weights = compute_class_weights(train_examples.labels)
        else:
            class_weights = np.ones(len(train_examples.class_names))
        initial_head = LinearHead(
            train_examples.features,
            train_examples.labels,
            class_weights[train_examples.labels],
            self.encoder,
            config.seed,
            train_examples.groups,
        )
        fine_tuning_dataset = FineTuningDataset(
            self.snapshot.get_source_images(rows),
            examples.labels,
            np.flatnonzero(train_mask),
            np.flatnonzero(validation_mask),
            class_weights,
        )
        block_count = None if config.fine_tune == "all" else int(str(config.fine_tune))
        task = FineTuningTask(self.encoder, fine_tuning_dataset, initial_head.arrays, block_count, config.augment)
        history = train_task(task, config.to_training_config(), self.checkpoint_directory)

        encoder = write_network(self.checkpoint_directory, task.network, self.encoder, train_examples.short_hashes)
        landmark_rows = np.random.default_rng(config.seed).permutation(rows[train_mask])[:LANDMARK_COUNT]
        landmarks = self.feature_store.get_or_compute_features([encoder], landmark_rows)[encoder]
        validation_features = self.feature_store.get_or_compute_features([encoder], rows[validation_mask])[encoder]
        validation_examples = replace(examples.select_rows(validation_mask), features=validation_features)
        head_config = HeadConfig("linear", config.class_weights, config.seed)
        classifier = build_fine_tuned_classifier(
            task.export_head_arrays(), landmarks, validation_examples, encoder, head_config
        )
        classifier.card.update(trained_on=len(train_examples.labels), history=history, tuned_from=str(self.encoder))
        return classifier


def _describe_split(config: ClassifierConfig) -> str:
    """Return the description of the split that the model card stores."""
    if config.split_of:
        return f"of {Path(config.split_of).name}"
    if config.split_column:
        return f"column {config.split_column}"
    return config.split
