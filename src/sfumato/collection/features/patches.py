"""Compute and load the patch features that the search for details uses."""

import io

import numpy as np
from PIL import Image

from sfumato import hints
from sfumato.arrays import Floats, Integers, Matrix, Pixels
from sfumato.collection.features.commits import commit_in_batches
from sfumato.collection.features.encoder_config import get_or_create_encoder_config
from sfumato.collection.features.feature_store import FeatureStore
from sfumato.collection.model.snapshot import UPGRADE_REQUIRED_MESSAGE, Snapshot
from sfumato.encoders.pipeline import encode_stream
from sfumato.encoders.registry import DEFAULT_PATCH_ENCODER
from sfumato.errors import PictureError, SfumatoError
from sfumato.progress import track_progress
from sfumato.similarity.search.patches import PatchFeatures, compress_patch_tokens
from sfumato.store.database import connect, is_writable, run_query, transaction
from sfumato.store.features import PATCH_FEATURES_CONFIG, read_encoded_crop_keys, read_features, write_features


def list_rows_missing_patch_features(snapshot: Snapshot) -> list[int]:
    """Return one row for each crop key that has no patch features, as in a collection from an earlier release."""
    stored_keys = run_query(snapshot.collection_directory, read_encoded_crop_keys, PATCH_FEATURES_CONFIG)
    rows_by_key = {key: row for row, key in enumerate(snapshot.images.crop_keys) if key not in stored_keys}
    return list(rows_by_key.values())


def backfill_patch_features(feature_store: FeatureStore) -> int:
    """Compute and store the missing patch features in batches, and return the number of pictures encoded.

    A picture whose original is unavailable is encoded from its thumbnail.

    Raises:
        SfumatoError: If the collection needs an upgrade, or if it lacks patch features and is read-only.
    """
    snapshot = feature_store.snapshot
    if snapshot.needs_upgrade:
        raise SfumatoError(UPGRADE_REQUIRED_MESSAGE, hints.UPGRADE_COLLECTION)
    rows = list_rows_missing_patch_features(snapshot)
    if not rows:
        return 0
    if not is_writable(snapshot.collection_directory):
        raise SfumatoError(
            f"{snapshot.collection_directory} is read-only, and its details are not stored yet.", "Search a copy of it."
        )
    source_images = dict(zip(rows, snapshot.get_source_images(rows), strict=True))

    def read_pixels(row: int, short_side: int) -> tuple[str, Pixels]:
        try:
            pixels = source_images[row].load_pixels(short_side)
        except PictureError:
            thumbnail = snapshot.read_thumbnails([row])[0]
            pixels = np.asarray(Image.open(io.BytesIO(thumbnail)).convert("RGB"))
        return snapshot.images.crop_keys[row], pixels

    with connect(snapshot.collection_directory) as database:

        def write_result(result: tuple[str, list[Floats] | None]) -> None:
            crop_key, tokens = result
            write_features(database, crop_key, PATCH_FEATURES_CONFIG, compress_patch_tokens(np.array(tokens)))

        precision = get_or_create_encoder_config(database).precision
        results = encode_stream(rows, read_pixels, [DEFAULT_PATCH_ENCODER], precision, len(rows))
        commit_in_batches(database, track_progress(results, len(rows), "Reading details (once)"), write_result)
    return len(rows)


def load_patch_features(feature_store: FeatureStore) -> Matrix:
    """Return a disk-backed matrix with the patch features of each picture, storing any missing ones first."""
    snapshot = feature_store.snapshot

    def read_rows(rows: Integers) -> PatchFeatures:
        with connect(snapshot.collection_directory) as database, transaction(database, "DEFERRED"):
            return read_features(database, snapshot.get_crop_keys(rows), PATCH_FEATURES_CONFIG)

    def load_matrix() -> Matrix:
        backfill_patch_features(feature_store)
        return snapshot.cache.get_or_compute_rows("details", PATCH_FEATURES_CONFIG, snapshot.images.row_keys, read_rows)

    return snapshot.cache.get_or_compute("details", snapshot.pictures_cache_key, load_matrix)
