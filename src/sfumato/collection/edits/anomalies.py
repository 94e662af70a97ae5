"""Dismissal of the doubts that `queries.anomalies` raises about a record."""

from sfumato.collection.model.locations import PictureReference, resolve_picture_reference
from sfumato.collection.model.snapshot import Snapshot
from sfumato.errors import SfumatoError
from sfumato.hints import suggest_listing
from sfumato.store.database import write_transaction
from sfumato.store.decisions import insert_decision

LIFETIME_REASON = "lifetime"
DATE_REASON = "date"
ATYPICAL_REASON = "atypical"
FIELD_BY_DOUBT_REASON = {LIFETIME_REASON: "date", DATE_REASON: "date", ATYPICAL_REASON: "artist"}


def dismiss_doubt(snapshot: Snapshot, picture: PictureReference, reason: str) -> None:
    """Record that the field that `reason` questions is correct for `picture`.

    The decision stores the field's current value, so that a different value can be doubted again.
    """
    images = snapshot.images
    field = FIELD_BY_DOUBT_REASON[reason]
    with write_transaction(snapshot.collection_directory) as database:
        _, picture_id = resolve_picture_reference(database, picture)
        row = snapshot.find_row(picture_id)
        value = images.frame[field].iat[row] if row is not None and field in images.field_names else None
        if not isinstance(value, str):
            raise SfumatoError(f"{picture} has no {field} to keep.", suggest_listing("doubts", "doubts"))
        insert_decision(database, "keep", picture_id, reason, value)
