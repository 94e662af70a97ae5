"""The tables of pictures, of their files, and of the file contents that they have had.

A picture is active unless a decision has removed it. `migrations/current_schema.sql` describes the SQL columns.
"""

import json
import os
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import pandas as pd

from sfumato.store.database import FETCH_BATCH_SIZE, Database, fetch_scalar
from sfumato.store.features import EncoderConfig


class FileRow(NamedTuple):
    """A source file, whether or not it could be read.

    Attributes:
        path: The absolute path or the URL.
        directory_label: The value of the result column `folder`.
        stat_signature: A string that changes whenever the file does. None forces the file to be read again.
        picture_id: The picture in the file, or None if the file has never been read successfully.
        problem: Why the file cannot be read, or None.
        removal_decision_id: The decision that removed the file's picture, or None.
    """

    path: str
    directory_label: str
    stat_signature: str | None
    picture_id: int | None
    problem: str | None
    removal_decision_id: int | None


class PictureRow(NamedTuple):
    """A picture and its file.

    Attributes:
        id: The picture id.
        content_hash: The SHA-256 of the file's current bytes.
        original_hash: The content hash at the first ingestion, which copies of the picture share.
        crop: The manual crop, or None if borders are removed automatically.
        removal_decision_id: The decision that removed the picture, or None if it is active.
        path: The file's path or URL, or None if that file has been assigned to another picture.
        stat_signature: See `FileRow`.
    """

    id: int
    content_hash: str
    original_hash: str
    crop: str | None
    removal_decision_id: int | None
    path: str | None
    stat_signature: str | None


class ContentRow(NamedTuple):
    """The measurements of one file content, which identify its picture after a change of metadata or rotation.

    Attributes:
        content_hash: The SHA-256 of the bytes.
        canonical_hash: The hash of the reference content that shows the same image. It may be `content_hash`.
        quarter_turns: The anticlockwise rotation relative to the reference content.
        width: The width of the upright image in pixels.
        height: The height of the upright image in pixels.
        border_crop: The region inside the uniform border.
        brightness: The brightness bin from `compute_tone_signature`.
        contrast: The contrast from `compute_tone_signature`.
        downsampled_image: The pixels to compare after the thumbnail has been deleted, or None.
    """

    content_hash: str
    canonical_hash: str
    quarter_turns: int
    width: int
    height: int
    border_crop: str
    brightness: int
    contrast: float
    downsampled_image: bytes | None


_SELECT_FILES = (
    "SELECT path, folder, stamp, picture_id, problem, removal FROM files LEFT JOIN pictures ON id = picture_id"
)
_SELECT_PICTURES = "SELECT id, hash, look, crop, removal, path, stamp FROM pictures LEFT JOIN files ON id = picture_id"


def _select_files(database: Database, condition: str, *parameters: object) -> list[FileRow]:
    """Return the files that satisfy the SQL `condition`, ordered by path."""
    rows = database.execute(f"{_SELECT_FILES} WHERE {condition} ORDER BY path", parameters)
    return list(map(FileRow._make, rows))


def _select_pictures(database: Database, condition: str, *parameters: object) -> list[PictureRow]:
    """Return the pictures that satisfy the SQL `condition`, ordered by id."""
    rows = database.execute(f"{_SELECT_PICTURES} WHERE {condition} ORDER BY id", parameters)
    return list(map(PictureRow._make, rows))


def read_files(database: Database) -> dict[str, FileRow]:
    """Return every file, by path."""
    return {file.path: file for file in _select_files(database, "1")}


def list_picture_files(database: Database, picture_id: object) -> list[FileRow]:
    """Return the file of `picture_id` in a list, which is empty if the picture has no file or does not exist."""
    return _select_files(database, "picture_id = ?", str(picture_id))


def list_files_under(database: Database, location: str) -> list[FileRow]:
    """Return the file whose path is `location`, or every file at any depth below that directory."""
    directory = location.rstrip(os.sep)
    # The paths that start with the directory and a separator are those between these bounds, so the index applies.
    lower_bound = directory + os.sep
    upper_bound = directory + chr(ord(os.sep) + 1)
    return _select_files(database, "path = ? OR (path >= ? AND path < ?)", location, lower_bound, upper_bound)


def find_files_by_name_or_size(database: Database, name: str, size: int) -> list[FileRow]:
    """Return the files whose path ends in `name`, or whose recorded size in bytes is `size` or is unknown."""
    # A stat signature starts with the size and a space.
    return _select_files(database, "path LIKE ? OR stamp IS NULL OR stamp GLOB ?", f"%{name}", f"{size} *")


def upsert_file(
    database: Database, path: str, directory_label: str, stat_signature: str | None, picture_id: int
) -> None:
    """Make `path` the file of `picture_id`, replacing both the picture's previous file and the path's previous row."""
    database.execute(
        "REPLACE INTO files VALUES (?, ?, ?, ?, NULL)", [path, directory_label, stat_signature, picture_id]
    )


def write_file_problem(database: Database, path: str, directory_label: str, problem: str | None) -> None:
    """Record why `path` cannot be read, and clear its stat signature so that the next ingestion reads it again.

    `directory_label` is stored only if the file has no row yet.
    """
    statement = (
        "INSERT INTO files VALUES (?, ?, NULL, NULL, ?3) ON CONFLICT (path) DO UPDATE SET problem = ?3, stamp = NULL"
    )
    database.execute(statement, [path, directory_label, problem])


def update_directory_labels(database: Database, labels_by_path: Mapping[str, str]) -> None:
    """Set the directory label of each file in `labels_by_path`."""
    database.executemany("UPDATE files SET folder = ?2 WHERE path = ?1", labels_by_path.items())


def update_file_paths(database: Database, new_paths: Mapping[str, str]) -> None:
    """Replace each old path in `new_paths` with its new path, in the file's row and in its picture's record links."""
    database.executemany("UPDATE files SET path = ?2 WHERE path = ?1", new_paths.items())
    update_links = (
        "UPDATE links SET path = ?2 WHERE path = ?1 AND picture_id = (SELECT picture_id FROM files WHERE path = ?2)"
    )
    database.executemany(update_links, new_paths.items())


def delete_unreadable_file_rows(database: Database, paths: Iterable[str]) -> None:
    """Delete the rows of those `paths` that have no picture. The files on disk are not affected."""
    parameters = ((path,) for path in paths)
    database.executemany("DELETE FROM files WHERE path = ? AND picture_id IS NULL", parameters)


def delete_file_row(database: Database, picture_id: int) -> None:
    """Detach `picture_id` from its file. The picture's row and the file on disk are not affected."""
    database.execute("DELETE FROM files WHERE picture_id = ?", [picture_id])


def find_picture_by_path(database: Database, path: str) -> PictureRow | None:
    """Return the picture whose file is `path`, or None."""
    pictures = _select_pictures(database, "id = (SELECT picture_id FROM files WHERE path = ?)", path)
    return pictures[0] if pictures else None


def find_pictures_by_stem(database: Database, stem: str) -> list[PictureRow]:
    """Return the pictures whose path is `stem` followed by a dot and any suffix."""
    # "/" is the character after ".", so the range selects that prefix by means of the index.
    condition = "id IN (SELECT picture_id FROM files WHERE path > ?1 || '.' AND path < ?1 || '/')"
    return _select_pictures(database, condition, stem)


def find_pictures_by_canonical_hash(database: Database, canonical_hash: str) -> list[PictureRow]:
    """Return the pictures whose current content is `canonical_hash`, or has it as its reference content."""
    condition = "hash IN (SELECT ?1 UNION SELECT hash FROM contents WHERE framing = ?1)"
    return _select_pictures(database, condition, canonical_hash)


def list_pictures_with_copies(database: Database) -> list[PictureRow]:
    """Return the pictures that share their original hash with another picture."""
    return _select_pictures(database, "look IN (SELECT look FROM pictures GROUP BY look HAVING count(*) > 1)")


def find_pictures_by_ids(database: Database, picture_ids: Iterable[int]) -> list[PictureRow]:
    """Return the pictures with `picture_ids`, ordered by id. Unknown ids are ignored."""
    return _select_pictures(database, "id IN (SELECT value FROM json_each(?))", json.dumps(list(picture_ids)))


def list_pictures_with_crop_decisions(database: Database) -> list[PictureRow]:
    """Return the pictures that have a crop decision, active or not, or share their original hash with one that has."""
    cropped_hashes = "SELECT look FROM decisions JOIN pictures ON pictures.id = picture_id WHERE kind = 'crop'"
    return _select_pictures(database, f"look IN ({cropped_hashes})")


def list_pictures_missing_features(database: Database, encoder_config: EncoderConfig) -> list[PictureRow]:
    """Return the active pictures that have a file, but no features for `encoder_config` with their current crop."""
    matching_features = "SELECT 1 FROM features WHERE features.view = pictures.view AND setting = ?"
    condition = f"path NOT NULL AND removal IS NULL AND NOT EXISTS ({matching_features})"
    return _select_pictures(database, condition, str(encoder_config))


def read_max_picture_id(database: Database) -> int:
    """Return the highest picture id, or 0 if there are no pictures."""
    return fetch_scalar(database, "SELECT coalesce(max(id), 0) FROM pictures")


def insert_picture(database: Database, content_hash: str, original_hash: str, removal_decision_id: int | None) -> int:
    """Store a picture that has no file yet, and return its id."""
    statement = "INSERT INTO pictures (hash, look, removal) VALUES (?, ?, ?) RETURNING id"
    return fetch_scalar(database, statement, content_hash, original_hash, removal_decision_id)


def update_content_hash(database: Database, picture_id: int, content_hash: str) -> None:
    """Set a picture's content hash. An unchanged value is not written, so that the revision stays the same."""
    database.execute("UPDATE pictures SET hash = ?1 WHERE id = ?2 AND hash != ?1", [content_hash, picture_id])


def update_picture_crop(database: Database, picture_id: int, crop: str | None) -> None:
    """Set a picture's manual crop, or clear it with None. An unchanged value is not written."""
    database.execute("UPDATE pictures SET crop = ?1 WHERE id = ?2 AND crop IS NOT ?1", [crop, picture_id])


def update_picture_removal(database: Database, picture_id: int, decision_id: int | None) -> None:
    """Mark a picture as removed by `decision_id`, or as active if that is None."""
    database.execute("UPDATE pictures SET removal = ? WHERE id = ?", [decision_id, picture_id])


def reassign_references(database: Database, copy_id: int, original_id: int) -> None:
    """Transfer the file, record links, decisions, set memberships and answers of picture `copy_id` to `original_id`."""
    parameters = [original_id, copy_id]
    for table in ("files", "links", "decisions", "sets"):
        database.execute(f"UPDATE OR REPLACE {table} SET picture_id = ?1 WHERE picture_id = ?2", parameters)
    # An answer that already includes the original is not changed, since its three pictures must be distinct.
    for column in ("anchor", "first", "second"):
        database.execute(
            f"UPDATE OR REPLACE answers SET {column} = ?1 WHERE {column} = ?2 AND ?1 NOT IN (anchor, first, second)",
            parameters,
        )


def read_active_pictures(database: Database, include_pending: bool) -> pd.DataFrame:
    """Return a table of the active pictures that have a file, ordered by id, with the SQL column names.

    If `include_pending` is true, the table also has the pictures that have a thumbnail but no features yet.
    """
    query = """SELECT id, path, folder, width, height, views.crop, view, look, analysed
        FROM pictures CROSS JOIN files ON id = picture_id JOIN views USING (view)
        WHERE removal IS NULL AND (analysed OR ?) ORDER BY id"""
    text_dtypes = dict.fromkeys(("path", "folder", "crop", "view", "look"), "str")
    integer_dtypes = dict.fromkeys(("id", "width", "height", "analysed"), "int64")
    chunks = pd.read_sql_query(
        query, database, params=[include_pending], dtype=text_dtypes | integer_dtypes, chunksize=FETCH_BATCH_SIZE
    )
    return pd.concat(chunks, ignore_index=True)


def read_content(database: Database, content_hash: str) -> ContentRow | None:
    """Return the measurements of `content_hash`, or None if it has not been measured."""
    row = database.execute("SELECT * FROM contents WHERE hash = ?", [content_hash]).fetchone()
    return None if row is None else ContentRow(*row)


def find_similar_contents(
    database: Database, content: ContentRow, contrast_tolerance: float, limit: int
) -> list[ContentRow]:
    """Return up to `limit` reference contents that may show the same image as `content`, nearest in contrast first.

    They have the same size in either orientation, the same or an adjacent brightness bin, and a contrast within
    `contrast_tolerance`.
    """
    query = """SELECT * FROM contents WHERE width * height = ?1 * ?2 AND brightness IN (?3 - 1, ?3, ?3 + 1)
        AND contrast BETWEEN ?4 - ?5 AND ?4 + ?5 AND width IN (?1, ?2) AND hash = framing
        ORDER BY abs(contrast - ?4) LIMIT ?6"""
    parameters = (content.width, content.height, content.brightness, content.contrast, contrast_tolerance, limit)
    return [ContentRow(*row) for row in database.execute(query, parameters)]


def write_content(database: Database, content: ContentRow) -> None:
    """Insert or replace the measurements of `content.content_hash`."""
    database.execute("REPLACE INTO contents VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", content)


def list_unmeasured_contents(database: Database) -> list[tuple[str, int, int, str]]:
    """Return the hash, width, height and border crop of each content that has a thumbnail but no `ContentRow`."""
    # A crop key without a space has no manual crop, so it equals the content hash.
    query = """SELECT view, width, height, crop FROM views
        WHERE view NOT LIKE '% %' AND view NOT IN (SELECT hash FROM contents) ORDER BY rowid"""
    return database.execute(query).fetchall()


def list_unused_content_hashes(database: Database) -> list[str]:
    """Return the content hashes that have derived data but do not belong to any active picture."""
    query = """SELECT view FROM views WHERE view NOT LIKE '% %'
        AND NOT EXISTS (SELECT 1 FROM pictures WHERE hash = views.view AND removal IS NULL)"""
    return [content_hash for (content_hash,) in database.execute(query)]
