"""Listing and undoing of the active decisions."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from sfumato.collection.ingest.catalogues import RecordLinker
from sfumato.collection.ingest.reconcile import reconcile_derived_data
from sfumato.collection.model.corrections import iter_conflicting_corrections
from sfumato.collection.model.snapshot import Snapshot
from sfumato.errors import SfumatoError
from sfumato.hints import suggest_listing
from sfumato.progress import log_status
from sfumato.store.database import connect, connect_existing_exclusive, write_transaction
from sfumato.store.decisions import list_active_decisions, undo_decision

BULK_DECISION_KINDS = ("correction", "keep")
MAX_BULK_GAP_SECONDS = 1


def build_decision_table(snapshot: Snapshot) -> pd.DataFrame:
    """Return one row for each active decision, oldest first. `conflict` marks corrections that contradict another."""
    with connect(snapshot.collection_directory) as database:
        decisions = list_active_decisions(database)
    conflicting_ids = {
        correction.id
        for _, corrections in iter_conflicting_corrections(snapshot.images.corrections)
        for correction in corrections
    }
    rows = [
        (
            decision.id,
            decision.kind,
            decision.picture_id,
            decision.name,
            decision.value,
            decision.created_at,
            decision.id in conflicting_ids,
        )
        for decision in decisions
    ]
    columns = ["decision_id", "kind", "picture_id", "name", "value", "made", "conflict"]
    table = pd.DataFrame(rows, columns=columns).astype({"decision_id": int, "picture_id": "Int64", "conflict": bool})
    paths_by_id = snapshot.images.frame.set_index("picture_id")["path"]
    return table.assign(path=table["picture_id"].map(paths_by_id))


def group_decisions_by_action(snapshot: Snapshot) -> pd.DataFrame:
    """Return one row for each user action, newest first, with the ids of its decisions in `decision_ids`.

    Consecutive corrections or dismissals with equal content that were made at the same time count as one bulk action.
    """
    table = build_decision_table(snapshot)
    content = table[["kind", "name", "value"]]
    gap_seconds = pd.to_datetime(table["made"]).diff() / pd.Timedelta(seconds=1)
    continues_action = (
        content.eq(content.shift()).all(axis=1)
        & table["decision_id"].diff().eq(1)
        & gap_seconds.le(MAX_BULK_GAP_SECONDS)
        & table["kind"].isin(BULK_DECISION_KINDS)
    )
    action_ids = (~continues_action).cumsum()
    aggregates = table.groupby(action_ids).agg(decision_ids=("decision_id", list), conflict=("conflict", "any"))
    actions = table[~action_ids.duplicated()].assign(**{name: column.to_numpy() for name, column in aggregates.items()})
    return actions[::-1]


def undo_decisions(collection_directory: Path, decision_ids: Sequence[int]) -> None:
    """Undo the decisions in one transaction, then update the joins and derived data that depended on them."""
    undone_kinds = set()
    with write_transaction(collection_directory) as database:
        for decision_id in decision_ids:
            decision = undo_decision(database, int(decision_id))
            if not decision:
                raise SfumatoError(
                    f"There is no decision {decision_id} to undo.", suggest_listing("decisions", "decisions")
                )
            undone_kinds.add(decision.kind)
        if "match" in undone_kinds:
            RecordLinker(database, set()).retry_unjoined()
    if undone_kinds & {"crop", "removal"}:
        with connect_existing_exclusive(collection_directory) as database:
            for failure in reconcile_derived_data(database, collection_directory):
                log_status(f"{failure}. It returns when you add it again.")
