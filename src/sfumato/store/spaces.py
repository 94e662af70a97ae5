"""Vectors that a user imported, and the two-dimensional map layout of each space."""

from collections.abc import Iterable, Iterator

import numpy as np

from sfumato.arrays import ROWS_PER_CHUNK, Floats, Integers
from sfumato.store.database import Database, fetch_scalar

VECTOR_DTYPE = np.dtype("<f4")


def list_imported_spaces(database: Database) -> list[str]:
    """Return the names of the spaces that consist of imported vectors."""
    return [name for (name,) in database.execute("SELECT DISTINCT space FROM own_vectors")]


def read_imported_vectors(database: Database, space_name: str) -> tuple[Integers, Floats]:
    """Return the picture ids in an existing imported space, and a float32 matrix with one row for each."""
    rows = database.execute("SELECT picture_id, vector FROM own_vectors WHERE space = ?", [space_name])
    blobs_by_picture_id = dict(rows)
    picture_ids = np.array(list(blobs_by_picture_id))
    vectors = np.frombuffer(b"".join(blobs_by_picture_id.values()), VECTOR_DTYPE).reshape(len(picture_ids), -1)
    return picture_ids, vectors


def write_imported_vectors(database: Database, space_name: str, picture_ids: Iterable[int], vectors: Floats) -> None:
    """Replace the imported space `space_name` with `vectors`, which has one row for each of `picture_ids`."""
    database.execute("DELETE FROM own_vectors WHERE space = ?", [space_name])
    rows = (
        (space_name, picture_id, vector.tobytes())
        for picture_id, vector in zip(picture_ids, vectors.astype(VECTOR_DTYPE), strict=True)
    )
    database.executemany("INSERT INTO own_vectors VALUES (?, ?, ?)", rows)


def has_layout(database: Database, space_name: str) -> bool:
    """Return whether any map coordinates are stored for `space_name`, whatever their fingerprint."""
    return bool(fetch_scalar(database, "SELECT 1 FROM places WHERE space = ?", space_name))


def read_coordinates(database: Database, space_name: str, fingerprint: str) -> Iterator[tuple[list[str], Floats]]:
    """Yield, in chunks, the map coordinates that are stored for a space with `fingerprint`.

    Yields:
        Crop keys, and a float32 array of shape (len(crop_keys), 3). Its columns are x, y, and a flag that is 1 for a
        point of the full layout and 0 for one that was projected into it later.
    """
    query = "SELECT view, x, y, laid_out FROM places WHERE space = ? AND stamp = ?"
    cursor = database.execute(query, [space_name, fingerprint])
    while rows := cursor.fetchmany(ROWS_PER_CHUNK):
        crop_keys = [row[0] for row in rows]
        yield crop_keys, np.array([row[1:] for row in rows], np.float32)


def write_coordinates(
    database: Database,
    space_name: str,
    fingerprint: str,
    crop_keys: Iterable[str],
    coordinates: Floats,
    is_new_layout: bool,
) -> None:
    """Store map coordinates, and delete those that the space has under another fingerprint.

    Args:
        database: The connection.
        space_name: The space that the map displays.
        fingerprint: The fingerprint of the space when `coordinates` were computed.
        crop_keys: The crop key of each point.
        coordinates: An array of shape (point count, 2).
        is_new_layout: If true, the points replace the whole layout. If false, they were projected into the stored one.
    """
    database.execute(
        "DELETE FROM places WHERE space = ? AND (? OR stamp != ?)", [space_name, is_new_layout, fingerprint]
    )
    rows = (
        (space_name, fingerprint, crop_key, *point.tolist(), is_new_layout)
        for crop_key, point in zip(crop_keys, coordinates, strict=True)
    )
    database.executemany("REPLACE INTO places VALUES (?, ?, ?, ?, ?, ?)", rows)
