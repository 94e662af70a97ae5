"""List a collection's classifiers and spaces, and identify the pictures that a classifier was trained on."""

from pathlib import Path

import numpy as np
import pandas as pd

from sfumato.arrays import Integers, truncate_hashes
from sfumato.collection.model.snapshot import Snapshot
from sfumato.errors import SfumatoError
from sfumato.evaluation.splits import Mask
from sfumato.pictures.aliases import fold_name
from sfumato.recognition.classifier import TRAINED_ON, Classifier
from sfumato.similarity.spaces import BUILT_IN_SPACES
from sfumato.store.cache import CONTENT_HASH_LENGTH, compute_digest
from sfumato.store.database import connect, is_collection, run_query
from sfumato.store.features import read_thumbnail
from sfumato.store.model_directories import (
    ModelMetadata,
    list_model_directories,
    read_model_card,
    resolve_new_model_directory,
)
from sfumato.store.spaces import has_layout, list_imported_spaces

TRAINING_PIXEL_HASHES_KEY = "trained_on_pixels"


def read_model_cards(collection_directory: Path) -> dict[str, ModelMetadata]:
    """Return the card of every classifier and space by name, including the built-in and the imported spaces."""
    model_directories = list_model_directories(collection_directory)
    stored_cards = {name: read_model_card(directory) for name, directory in model_directories.items()}
    cards = {name: card for name, card in stored_cards.items() if card["kind"] in ("classifier", "space")}
    cards |= {name: {"kind": "space", **card} for name, card in BUILT_IN_SPACES.items()}
    if is_collection(collection_directory):
        imported_names = run_query(collection_directory, list_imported_spaces)
        cards |= {name: {"kind": "space", "model": "imported"} for name in imported_names}
    return cards


def list_space_names(collection_directory: Path) -> list[str]:
    """Return the names of the spaces, with `style` and `subject` first.

    `vgg16` requires every picture to be encoded again, so it is omitted until it has a stored layout.
    """
    has_vgg16_layout = run_query(collection_directory, has_layout, "vgg16")
    names = [
        name
        for name, card in read_model_cards(collection_directory).items()
        if card["kind"] == "space" and (has_vgg16_layout or name != "vgg16")
    ]
    return sorted(names, key=lambda name: (name != "style", name != "subject"))


def build_model_table(collection_directory: Path) -> pd.DataFrame:
    """Return the name, kind, label count and held-out accuracy of each model."""
    rows = []
    for name, card in read_model_cards(collection_directory).items():
        label_count = len(card.get("labels", [])) or None
        accuracy = card.get("held_out", {}).get("accuracy")
        rows.append((name, card["kind"], label_count, accuracy))
    return pd.DataFrame(rows, columns=["name", "kind", "labels", "held_out_accuracy"]).astype({"labels": "Int64"})


def resolve_model_output_directory(collection_directory: Path, name: str, kind: str) -> Path:
    """Return the directory for a new model of `kind`: "classifier", "space" or "imported".

    Raises:
        SfumatoError: If `name` belongs to a model of another kind, or differs from an existing name only in letter
            case or Unicode form.
    """
    model_directory = resolve_new_model_directory(name, collection_directory)
    existing_cards = read_model_cards(collection_directory)
    existing_card = existing_cards.get(name)
    # These would share a directory on Windows and macOS, where any collection or backup may be opened later.
    collisions = [other for other in existing_cards if fold_name(other) == fold_name(name)]
    if collisions and not existing_card:
        raise SfumatoError(
            f"{name!r} differs from the model {collisions[0]!r} only in letter case or Unicode form.",
            "Choose another name, or use that spelling to replace it.",
        )
    if existing_card:
        existing_kind = "imported" if existing_card.get("model") == "imported" else existing_card["kind"]
        if existing_kind != kind:
            raise SfumatoError(f"{name!r} already names another kind of model.", "Choose another name.")
    return model_directory


def is_classifier(name: str | Path, collection_directory: Path) -> bool:
    """Return whether `name` is the name or the directory of a classifier."""
    model_directory = list_model_directories(collection_directory).get(str(name), Path(name))
    return (model_directory / "model.json").is_file() and read_model_card(model_directory)["kind"] == "classifier"


def compute_pixel_hashes(snapshot: Snapshot) -> Integers:
    """Return a hash of each picture's uncropped thumbnail.

    It identifies the picture in another collection, even if the file's metadata differs.
    """

    def hash_thumbnails(rows: Integers) -> Integers:
        content_hashes = [crop_key[:CONTENT_HASH_LENGTH] for crop_key in snapshot.get_crop_keys(rows)]
        with connect(snapshot.collection_directory) as database:
            thumbnails = [read_thumbnail(database, content_hash) for content_hash in content_hashes]
        return truncate_hashes([compute_digest(thumbnail) for thumbnail in thumbnails])[:, None]

    hashes = snapshot.cache.get_or_compute_rows("hashes of pixels", None, snapshot.images.row_keys, hash_thumbnails)
    return hashes[:][:, 0]


def compute_seen_in_training(snapshot: Snapshot, model: Classifier) -> Mask:
    """Return which rows `model` was trained on, matching by original hash or by pixel hash."""
    seen_in_training = model.is_in_split(TRAINED_ON, snapshot.images.original_hashes)
    if TRAINING_PIXEL_HASHES_KEY not in model.arrays:
        return seen_in_training
    return seen_in_training | np.isin(compute_pixel_hashes(snapshot), model.arrays[TRAINING_PIXEL_HASHES_KEY])


def attach_training_pixel_hashes(snapshot: Snapshot, model: Classifier) -> Classifier:
    """Store the pixel hashes of the training pictures in `model.arrays`, in place, and return `model`."""
    training_hashes = compute_pixel_hashes(snapshot)[compute_seen_in_training(snapshot, model)]
    model.arrays[TRAINING_PIXEL_HASHES_KEY] = np.unique(training_hashes)
    return model
