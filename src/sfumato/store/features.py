"""Thumbnails, encoder features and duplicate pairs.

All are stored by crop key, which is a content hash followed by an optional space and crop. The schema's name for a
crop key is `view`. The SQL range `BETWEEN hash AND hash || '~'` selects every crop key of one content hash.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sfumato.errors import SfumatoError
from sfumato.store.database import Database, fetch_scalar


class EncoderConfig(NamedTuple):
    """The name of an encoder and the precision in which it runs. The database stores it as "encoder/precision"."""

    encoder: str
    precision: str

    def __str__(self) -> str:
        return f"{self.encoder}/{self.precision}"


# The key of the patch features that detail search uses. The name identifies their projection. They are stored as int8,
# whatever precision the encoder ran in.
PATCH_FEATURES_CONFIG = EncoderConfig("details-1", "int8")


def read_encoder_config(database: Database) -> EncoderConfig | None:
    """Return the collection's encoder configuration, or None if none has been stored."""
    text = fetch_scalar(database, "SELECT value FROM settings WHERE name = 'encoder'")
    if not text:
        return None
    encoder, precision = text.rsplit("/", 1)
    return EncoderConfig(encoder, precision)


def write_encoder_config(database: Database, encoder_config: EncoderConfig) -> None:
    """Make `encoder_config` the collection's configuration, and delete that encoder's features in other precisions.

    The features of other encoders are kept, because a model that was trained in this collection may use them.
    """
    database.execute(
        "DELETE FROM features WHERE setting GLOB ? AND setting != ?",
        [f"{encoder_config.encoder}/*", str(encoder_config)],
    )
    database.execute("REPLACE INTO settings VALUES ('encoder', ?)", [str(encoder_config)])


def write_thumbnail(database: Database, crop_key: str, size_and_crop: tuple[int, int, str], jpeg: bytes) -> None:
    """Store the thumbnail of `crop_key`. A new crop key is registered as not yet analysed.

    `size_and_crop` has the width and the height of the original, and the region of it that the thumbnail shows.
    """
    database.execute("INSERT OR IGNORE INTO views VALUES (?, ?, ?, ?, 0, 0)", [crop_key, *size_and_crop])
    database.execute("REPLACE INTO thumbnails VALUES (?, ?)", [crop_key, jpeg])


def mark_analysed(database: Database, crop_key: str) -> None:
    """Record that the features of `crop_key` have been stored."""
    database.execute("UPDATE views SET analysed = 1 WHERE view = ? AND NOT analysed", [crop_key])


def read_crop_keys(database: Database) -> set[str]:
    """Return every crop key that has a thumbnail, whether or not it has features."""
    return {crop_key for (crop_key,) in database.execute("SELECT view FROM views")}


def has_pending_pictures(database: Database) -> bool:
    """Return whether a picture that has not been removed has a thumbnail but no features."""
    query = "SELECT 1 FROM views CROSS JOIN pictures USING (view) WHERE NOT analysed AND removal IS NULL"
    return bool(fetch_scalar(database, query))


def delete_derived_data(database: Database, content_hash: str) -> None:
    """Delete every crop key of `content_hash`, and by cascade their thumbnails, features and duplicate pairs."""
    database.execute("DELETE FROM views WHERE view BETWEEN ?1 AND ?1 || '~'", [content_hash])


def read_encoded_crop_keys(database: Database, encoder_config: EncoderConfig) -> set[str]:
    """Return the crop keys that have features for `encoder_config`."""
    rows = database.execute("SELECT view FROM features WHERE setting = ?", [str(encoder_config)])
    return {crop_key for (crop_key,) in rows}


def write_features(database: Database, crop_key: str, encoder_config: EncoderConfig, features: NDArray[Any]) -> None:
    """Store `features` as float16, or as int8 if they are patch features. Nothing is stored for an unknown crop key."""
    statement = "REPLACE INTO features SELECT view, ?, ? FROM views WHERE view = ?"
    blob = features.astype(_get_storage_dtype(encoder_config)).tobytes()
    database.execute(statement, [str(encoder_config), blob, crop_key])


def read_features(database: Database, crop_keys: Sequence[str], encoder_config: EncoderConfig) -> NDArray[Any]:
    """Return the features of `crop_keys` in their stored dtype, with shape (len(crop_keys), dimension).

    Raises:
        SfumatoError: A crop key has no features for `encoder_config`, because a concurrent job deleted them.
    """
    query = "SELECT vector FROM features WHERE view = ? AND setting = ?"
    buffer = bytearray()
    for crop_key in crop_keys:
        row = database.execute(query, [crop_key, str(encoder_config)]).fetchone()
        if row is None:
            raise SfumatoError("Another job removed a picture while this one was reading it.", "Try again.")
        buffer += row[0]
    shape = (len(crop_keys), -1) if crop_keys else (0, 0)
    return np.frombuffer(buffer, _get_storage_dtype(encoder_config)).reshape(shape)


def _get_storage_dtype(encoder_config: EncoderConfig) -> np.dtype[Any]:
    """Return int8 for patch features, and little-endian float16 for all others."""
    return np.dtype(np.int8 if encoder_config == PATCH_FEATURES_CONFIG else "<f2")


def read_picture_thumbnail(database: Database, picture_id: object) -> bytes:
    """Return the JPEG thumbnail of a picture with its current crop, or empty bytes if there is none."""
    crop_key = fetch_scalar(database, "SELECT view FROM pictures WHERE id = ?", str(picture_id))
    return read_thumbnail(database, crop_key)


def read_thumbnail(database: Database, crop_key: str) -> bytes:
    """Return the JPEG thumbnail of `crop_key`, or empty bytes if it is not stored."""
    return fetch_scalar(database, "SELECT jpeg FROM thumbnails WHERE view = ?", crop_key) or b""


def list_duplicate_candidates(database: Database, encoder_config: EncoderConfig) -> list[tuple[str, bool]]:
    """Return each crop key that has features for `encoder_config`, and whether duplicate detection has processed it.

    The list is in insertion order. It is empty if duplicate detection has processed every crop key.
    """
    query = """SELECT view, compared FROM views JOIN features USING (view)
        WHERE setting = ? AND EXISTS (SELECT 1 FROM views WHERE NOT compared) ORDER BY views.rowid"""
    return database.execute(query, [str(encoder_config)]).fetchall()


def write_duplicates(database: Database, pairs: Iterable[Sequence[str]], compared_crop_keys: Iterable[str]) -> None:
    """Store `pairs` of crop keys as duplicates, and mark `compared_crop_keys` as processed by duplicate detection."""
    sorted_pairs = sorted(sorted(pair) for pair in pairs)
    database.executemany("INSERT OR IGNORE INTO duplicates VALUES (?, ?)", sorted_pairs)
    parameters = ((crop_key,) for crop_key in compared_crop_keys)
    database.executemany("UPDATE views SET compared = 1 WHERE view = ?", parameters)


def list_duplicate_hash_pairs(database: Database) -> list[tuple[str, str]]:
    """Return the duplicate pairs as content hashes, since a pair that was detected with one crop is valid for all."""
    return database.execute("SELECT DISTINCT substr(first, 1, 64), substr(second, 1, 64) FROM duplicates").fetchall()


def copy_duplicate_pairs(database: Database, old_hash: str, new_hash: str) -> None:
    """Give `new_hash` the duplicates of `old_hash`, which is the same image, so that it needs no duplicate detection.

    Nothing is written if duplicate detection has not processed `old_hash`.
    """
    if not fetch_scalar(database, "SELECT compared FROM views WHERE view = ?", old_hash):
        return
    query = """SELECT second AS other FROM duplicates WHERE first BETWEEN ?1 AND ?1 || '~'
            UNION SELECT first FROM duplicates WHERE second BETWEEN ?1 AND ?1 || '~'"""
    pairs = [(new_hash, duplicate_key) for (duplicate_key,) in database.execute(query, [old_hash])]
    write_duplicates(database, pairs, [new_hash])
