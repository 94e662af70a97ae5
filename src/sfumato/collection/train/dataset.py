"""The pictures that a column labels, and their split into training, validation and test sets."""

import hashlib
from dataclasses import dataclass

import numpy as np

from sfumato.arrays import Integers, truncate_hashes
from sfumato.collection.model.labels import encode_labels
from sfumato.collection.model.snapshot import Snapshot
from sfumato.collection.train.configs import ClassifierConfig
from sfumato.errors import SfumatoError
from sfumato.evaluation import splits
from sfumato.recognition.classifier import TESTED_ON, TRAINED_ON, VALIDATED_ON, Classifier
from sfumato.store.model_directories import find_model_directory


@dataclass(frozen=True)
class LabelledDataset:
    """The labelled pictures of a collection. Every array has one element for each of them.

    Attributes:
        column: The column that holds the labels.
        class_names: The distinct labels that are used.
        singleton_labels: The labels that are left out because they have only one picture.
        unlabelled_count: The number of pictures that have no label.
        rows: The rows in the snapshot.
        labels: Indices into `class_names`.
        short_hashes: The truncated hashes by which a model records its pictures.
        groups: The ids of the groups that a split must keep together.
        artist_groups: The ids of the groups by artist, or None if unseen artists cannot be evaluated.
        split_ids: `TRAIN`, `VALIDATION`, `TEST` or `UNUSED`.
    """

    column: str
    class_names: list[str]
    singleton_labels: list[str]
    unlabelled_count: int
    rows: Integers
    labels: Integers
    short_hashes: Integers
    groups: Integers
    artist_groups: Integers | None
    split_ids: Integers

    def compute_fingerprint(self, *extra_values: object) -> str:
        """Return a digest of the pictures, labels, groups and split, and of the `repr` of `extra_values`."""
        arrays = (self.labels, self.short_hashes, self.groups, self.artist_groups, self.split_ids)
        array_bytes = b"".join(array.tobytes() for array in arrays if array is not None)
        # Stored fingerprints spell `ClassifierConfig` as "Recipe".
        description = repr((self.class_names, extra_values)).replace("ClassifierConfig(", "Recipe(", 1)
        return hashlib.sha256(description.encode() + array_bytes).hexdigest()[:16]


def read_labelled_dataset(snapshot: Snapshot, config: ClassifierConfig) -> LabelledDataset:
    """Return the pictures that `config.label` labels, split as `config` specifies, with no group in two sets."""
    images = snapshot.images
    column = images.resolve_column(config.label)
    values = images.get_labels(config.label)
    class_names, all_labels, singleton_labels = encode_labels(values, column)
    rows = np.flatnonzero(all_labels >= 0)
    labels = all_labels[rows]
    # The groups come from the whole collection, because an unlabelled picture may link two labelled ones.
    groups = images.group_ids[rows]
    artist_groups = None
    # The name of an unseen artist cannot be predicted, so an artist label has no evaluation on unseen artists.
    if images.artist_group_ids is not None and not images.is_artist_column(column):
        artist_groups = images.artist_group_ids[rows]
    if config.split == "artist":
        if artist_groups is None:
            raise SfumatoError("No artists are known to hold out.", "Add an artist column, or choose another split.")
        groups = artist_groups

    original_hashes = [images.original_hashes[row] for row in rows]
    if config.split_of:
        classifier = Classifier.load(find_model_directory(config.split_of, snapshot.collection_directory))
        split_ids = get_saved_split(classifier, original_hashes)
        if splits.TEST not in split_ids:
            raise SfumatoError(f"None of {config.split_of}'s test pictures is labelled here.", "Choose another split.")
    elif config.split_column:
        split_names = np.array(images.get_values(config.split_column))[rows].tolist()
        split_ids = splits.parse_split_column(split_names, config.split_column)
    else:
        split_ids = splits.make_stratified_split(labels, groups, config.seed)
    split_ids = splits.remove_group_leakage(split_ids, groups)
    split_ids = splits.ensure_validation_split(split_ids, labels, groups, config.seed)
    if config.limit:
        split_ids = splits.subsample_stratified(split_ids, labels, config.limit, config.seed)
    return LabelledDataset(
        column=column,
        class_names=class_names,
        singleton_labels=singleton_labels,
        unlabelled_count=values.count(""),
        rows=rows,
        labels=labels,
        short_hashes=truncate_hashes(original_hashes),
        groups=groups,
        artist_groups=artist_groups,
        split_ids=split_ids,
    )


def get_saved_split(classifier: Classifier, original_hashes: list[str]) -> Integers:
    """Return the split id that `classifier` recorded for each picture, or `UNUSED`."""
    # The order matters: a model's `TRAINED_ON` also contains its validation pictures, and the first match is used.
    split_ids_by_key = {TESTED_ON: splits.TEST, VALIDATED_ON: splits.VALIDATION, TRAINED_ON: splits.TRAIN}
    masks = [classifier.is_in_split(key, original_hashes) for key in split_ids_by_key]
    return np.select(masks, list(split_ids_by_key.values()), splits.UNUSED)
