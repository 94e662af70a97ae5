"""Compute and store the 2D layout of a space, so that its points stay fixed as pictures are added."""

from pathlib import Path

import numpy as np

from sfumato.arrays import Floats, Integers, find_indices
from sfumato.collection.features.feature_store import FeatureStore
from sfumato.collection.features.vectors import SpaceVectors
from sfumato.progress import log_status
from sfumato.similarity.layout import compute_layout, project_new_points
from sfumato.store.cache import hash_crop_keys
from sfumato.store.database import Database, connect, is_writable, transaction
from sfumato.store.spaces import read_coordinates, write_coordinates

# The layout is recomputed only when less than this fraction of the pictures took part in the last full layout.
MIN_LAYOUT_FRACTION = 0.2


def get_or_compute_coordinates(feature_store: FeatureStore, space: str | Path, force_recompute: bool = False) -> Floats:
    """Return the `(pictures, 2)` coordinates in `space`, with NaN for a picture that has no vector.

    New pictures are projected into the stored layout. New coordinates are stored if the collection is writable.
    """
    snapshot = feature_store.snapshot
    space_vectors = SpaceVectors(feature_store, space)
    fingerprint = space_vectors.fingerprint
    has_vector = space_vectors.has_vector
    crop_keys = snapshot.images.crop_keys
    row_keys = snapshot.images.row_keys
    with snapshot.cache.get_lock(("places", space)), connect(snapshot.collection_directory) as database:
        # Each row holds x, y, and 1 if the picture took part in the last full layout.
        points = np.full((len(crop_keys), 3), [np.nan, np.nan, 0], np.float32)
        if not force_recompute:
            _fill_stored_points(points, database, str(space), fingerprint, row_keys)
        coordinates = points[:, :2]
        lacks_coordinates = np.isnan(coordinates[:, 0])
        new_rows = np.flatnonzero(lacks_coordinates & has_vector)
        if not len(new_rows):
            return coordinates

        vectors = space_vectors.vectors
        needs_full_layout = bool(points[:, 2].sum() < MIN_LAYOUT_FRACTION * has_vector.sum())
        if needs_full_layout:
            log_status(f"Laying out {has_vector.sum():,} pictures in {space}")
            new_rows = np.flatnonzero(has_vector)
            coordinates[new_rows] = compute_layout(vectors, new_rows)
        else:
            fixed_rows = np.flatnonzero(~lacks_coordinates & has_vector)
            coordinates[new_rows] = project_new_points(vectors, new_rows, fixed_rows, coordinates[fixed_rows])

        if is_writable(snapshot.collection_directory):
            # SQLite inserts fastest in the order of the table's key.
            new_rows = new_rows[np.argsort(row_keys[new_rows])]
            new_keys = (crop_keys[row] for row in new_rows)
            with transaction(database):
                write_coordinates(database, str(space), fingerprint, new_keys, coordinates[new_rows], needs_full_layout)
    return coordinates


def _fill_stored_points(points: Floats, database: Database, space: str, fingerprint: str, row_keys: Integers) -> None:
    """Overwrite, in place, each row of `points` whose key in `row_keys` has a stored point."""
    batches = [
        (hash_crop_keys(crop_keys), batch_points)
        for crop_keys, batch_points in read_coordinates(database, space, fingerprint)
    ]
    if not batches:
        return
    stored_keys = np.concatenate([batch_keys for batch_keys, _ in batches])
    stored_points = np.concatenate([batch_points for _, batch_points in batches])
    indices = find_indices(row_keys, stored_keys)
    is_stored = indices >= 0
    points[is_stored] = stored_points[indices[is_stored]]
