"""The log of user decisions.

Rows are never deleted, and no computed result deactivates one. The column `ended_by` is NULL for an active decision,
the id of its successor for a superseded one, and the row's own id for a revoked one.
"""

import contextlib
import json
from collections.abc import Iterable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any, Literal, NamedTuple

from sfumato.store.database import Database, fetch_scalar

DecisionKind = Literal["correction", "crop", "merge", "match", "removal", "keep", "apart"]


class Decision(NamedTuple):
    """A row of the `decisions` table.

    Attributes:
        id: The primary key, which increases with time.
        kind: The type of decision.
        picture_id: The picture that it applies to. It is None for an artist merge or an unreadable file.
        name: The subject in readable form, such as a field or an artist spelling.
        value: The outcome in readable form, such as the corrected value or the crop.
        detail: JSON with any other data that is needed to apply the decision.
        created_at: The time in UTC, in ISO 8601 format. It is None if the row was migrated from format 2.
    """

    id: int
    kind: DecisionKind
    picture_id: int
    name: str
    value: str
    detail: str
    created_at: str | None


_SELECT_DECISIONS = "SELECT id, kind, picture_id, name, value, detail, made FROM decisions"
_captured_ids: ContextVar[list[int] | None] = ContextVar("captured_decision_ids", default=None)


@contextlib.contextmanager
def capture_decision_ids() -> Iterator[list[int]]:
    """Yield a list that receives the id of each decision that the current thread inserts within the block."""
    decision_ids: list[int] = []
    token = _captured_ids.set(decision_ids)
    try:
        yield decision_ids
    finally:
        _captured_ids.reset(token)


def list_active_decisions(database: Database, kind: DecisionKind | None = None) -> list[Decision]:
    """Return the active decisions of `kind`, or of every kind if it is None, oldest first."""
    kind_condition = "kind = ?" if kind else "? IS NULL"
    query = f"{_SELECT_DECISIONS} WHERE {kind_condition} AND ended_by IS NULL ORDER BY id"
    return [Decision(*row) for row in database.execute(query, [kind])]


def insert_decision(
    database: Database,
    kind: DecisionKind,
    picture_id: int | None,
    name: str = "",
    value: str = "",
    detail: Any = None,
    supersedes: Iterable[Decision] = (),
) -> int:
    """Store an active decision, deactivate those in `supersedes`, and return the new id. `detail` is stored as JSON."""
    statement = "INSERT INTO decisions VALUES (NULL, ?, ?, ?, ?, ?, strftime('%Y-%m-%dT%H:%M:%SZ'), NULL) RETURNING id"
    decision_id = fetch_scalar(database, statement, kind, picture_id, name, value, json.dumps(detail))
    parameters = [(decision_id, superseded.id) for superseded in supersedes]
    database.executemany("UPDATE decisions SET ended_by = ? WHERE id = ?", parameters)
    captured_ids = _captured_ids.get()
    if captured_ids is not None:
        captured_ids.append(decision_id)
    return decision_id


def revoke_decisions(database: Database, decisions: Iterable[Decision]) -> None:
    """Deactivate `decisions`. Unlike `undo_decision`, do not reactivate the decisions that they superseded."""
    parameters = [(decision.id,) for decision in decisions]
    database.executemany("UPDATE decisions SET ended_by = id WHERE id = ?", parameters)


def undo_decision(database: Database, decision_id: int) -> Decision | None:
    """Revoke a decision, and reverse any picture removal or record link that it made.

    The decisions that it superseded become active again, unless it has itself been superseded. In that case its
    successor supersedes them.

    Returns:
        The decision, or None if it does not exist or is already revoked.
    """
    # The id is bound as text, because an integer beyond 64 bits would raise OverflowError.
    query = f"{_SELECT_DECISIONS} WHERE id = ? AND ended_by IS NOT id"
    row = database.execute(query, [str(decision_id)]).fetchone()
    if row is None:
        return None
    decision = Decision(*row)
    successor_id = fetch_scalar(database, "SELECT ended_by FROM decisions WHERE id = ?", decision_id)
    database.execute("UPDATE decisions SET ended_by = ? WHERE ended_by = ?", [successor_id, decision_id])
    revoke_decisions(database, [decision])
    database.execute("UPDATE pictures SET removal = NULL WHERE removal = ?", [decision_id])
    database.execute("DELETE FROM links WHERE decision_id = ?", [decision_id])
    return decision


def reassign_corrections(database: Database, successor_ids: Mapping[int, int]) -> None:
    """Move the corrections of each picture id in `successor_ids` to the picture that replaces it for its work."""
    rows = database.execute("SELECT id, picture_id FROM decisions WHERE kind = 'correction'").fetchall()
    parameters = [
        (successor_ids[picture_id], decision_id) for decision_id, picture_id in rows if picture_id in successor_ids
    ]
    database.executemany("UPDATE decisions SET picture_id = ? WHERE id = ?", parameters)
