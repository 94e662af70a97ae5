"""Triplet answers and saved sets. Both reference picture ids, so they survive the renaming and removal of files."""

import json
from collections.abc import Iterable

import pandas as pd

from sfumato.store.database import Database, fetch_scalar


def read_answers(database: Database) -> pd.DataFrame:
    """Return all triplet answers, oldest first. `anchor`, `first` and `second` are picture ids."""
    query = "SELECT id AS answer_id, anchor, first, second, choice, annotator, note FROM answers ORDER BY id"
    dtypes = dict.fromkeys(("answer_id", "anchor", "first", "second", "choice"), int)
    return pd.read_sql_query(query, database, dtype=dtypes)


def find_answer_id(database: Database, idempotency_key: str | None) -> int | None:
    """Return the id of the answer that was stored with `idempotency_key`, or None. A key of None matches no answer."""
    return fetch_scalar(database, "SELECT id FROM answers WHERE receipt = ?", idempotency_key)


def insert_answer(
    database: Database,
    paths_by_picture_id: dict[int, str],
    choice: int,
    annotator: str,
    note: str,
    idempotency_key: str | None = None,
) -> int:
    """Store a triplet answer and return its id.

    Args:
        database: The connection.
        paths_by_picture_id: The paths of the anchor, the first candidate and the second candidate, in that order.
        choice: 1 or 2 for the candidate that is more similar to the anchor, or 0 for a tie.
        annotator: The name of the person who answered, or an empty string.
        note: The annotator's comment.
        idempotency_key: A unique key from the client, by which `find_answer_id` detects a repeated submission.
    """
    statement = "INSERT INTO answers VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id"
    picture_ids = list(paths_by_picture_id)
    paths_json = json.dumps(list(paths_by_picture_id.values()))
    return fetch_scalar(database, statement, *picture_ids, choice, annotator, note, paths_json, idempotency_key)


def update_answer_note(database: Database, answer_id: int, note: str) -> None:
    """Replace the annotator's comment on an answer."""
    database.execute("UPDATE answers SET note = ? WHERE id = ?", [note, answer_id])


def delete_answer(database: Database, answer_id: int) -> None:
    """Delete an answer permanently, if it exists. Its id is never reused."""
    database.execute("DELETE FROM answers WHERE id = ?", [answer_id])


def read_answer_paths(database: Database) -> dict[int, str]:
    """Return, by picture id, the path that each picture had at the time of the latest answer that includes it."""
    rows = database.execute("SELECT anchor, first, second, names FROM answers ORDER BY id")
    paths_by_picture_id: dict[int, str] = {}
    for *picture_ids, paths_json in rows:
        paths_by_picture_id.update(zip(picture_ids, json.loads(paths_json), strict=True))
    return paths_by_picture_id


def read_sets(database: Database) -> dict[str, list[int]]:
    """Return the picture ids in each saved set, by the name of the set."""
    query = "SELECT name, json_group_array(picture_id) FROM sets GROUP BY name"
    return {name: json.loads(picture_ids_json) for name, picture_ids_json in database.execute(query)}


def write_set(database: Database, name: str, picture_ids: Iterable[int]) -> None:
    """Replace the members of the set `name` with `picture_ids`. A set without members ceases to exist."""
    database.execute("DELETE FROM sets WHERE name = ?", [name])
    rows = [(name, picture_id) for picture_id in picture_ids]
    database.executemany("INSERT OR IGNORE INTO sets VALUES (?, ?)", rows)
