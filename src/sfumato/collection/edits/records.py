"""Decisions about records: corrections, merged artist names, and manual links from a record to a picture."""

from collections.abc import Container, Mapping, Sequence
from pathlib import Path

from sfumato.catalogue.artists import parse_artist
from sfumato.catalogue.table import find_column, format_cell
from sfumato.collection.ingest.catalogues import PICTURE_TAKEN_MESSAGE
from sfumato.collection.model.catalogue_table import FIELD_NAMES, RESERVED_COLUMNS
from sfumato.collection.model.corrections import read_corrections, resolve_correction_target
from sfumato.collection.model.image_table import ImageTable
from sfumato.collection.model.locations import PictureReference, resolve_picture_reference
from sfumato.collection.model.snapshot import Snapshot
from sfumato.errors import SfumatoError
from sfumato.hints import Hint
from sfumato.store.database import Database, write_transaction
from sfumato.store.decisions import Decision, insert_decision, list_active_decisions, revoke_decisions
from sfumato.store.records import RecordLink, is_manually_matched, list_unjoined_records, unlink_picture, write_links

MAX_CORRECTION_LENGTH = 100_000
LIST_ARTISTS_HINT = Hint(
    cli="See `sfumato artists list --all`.",
    python="See `Collection.artists()`.",
    app="Choose one of the names that are offered.",
)


def correct_values(
    snapshot: Snapshot, column: str, values: Mapping[PictureReference, str | None]
) -> dict[int, str | None]:
    """Correct `column` for the work of each picture, in one transaction. A value of None revokes the correction.

    Returns:
        The previous correction of each picture by its id, or None. Passing this as `values` reverts the call.
    """
    catalogue_table = snapshot.images.catalogue_table
    work_ids = catalogue_table.identity_groups.work_ids
    if column.lower() in FIELD_NAMES and column not in catalogue_table.columns:
        column = column.lower()
    else:
        column = snapshot.images.resolve_column(column)

    with write_transaction(snapshot.collection_directory) as database:
        values_by_id = {resolve_picture_reference(database, picture)[1]: value for picture, value in values.items()}
        if max(values_by_id, default=0) >= len(work_ids):
            raise SfumatoError("That picture has only just come in.", "Try again.")
        # Another writer may have corrected these works since the snapshot was taken.
        corrections = read_corrections(database, catalogue_table)
        previous_values = {}
        updates_by_work = {}
        for picture_id, value in values_by_id.items():
            # A correction is stored under its field, so that it survives a catalogue that renames the column.
            target = resolve_correction_target(catalogue_table, column, picture_id)
            work_id = int(work_ids[picture_id])
            if _is_read_only(snapshot.images, target):
                raise SfumatoError(
                    f"{column!r} cannot be corrected.", "Choose style, artist, date, title or a catalogue column."
                )
            if value and len(value) > MAX_CORRECTION_LENGTH:
                raise SfumatoError(
                    f"A correction holds up to {MAX_CORRECTION_LENGTH:,} characters, got {len(value):,}.", "Shorten it."
                )
            active_corrections = corrections.get(target, {}).get(work_id, [])
            previous_values[picture_id] = active_corrections[-1].value if active_corrections else None
            updates_by_work[target, work_id] = (picture_id, value, active_corrections)

        for (target, _), (picture_id, value, active_corrections) in updates_by_work.items():
            if value is None:
                revoke_decisions(database, active_corrections)
            else:
                text = format_cell(value)
                insert_decision(database, "correction", picture_id, target, text, supersedes=active_corrections)
    return previous_values


def _is_read_only(images: ImageTable, column: str) -> bool:
    """Return whether `column` is the file name, is reserved, or holds the original values of a corrected column."""
    # "folder" is reserved but can be corrected, because a classifier may use it as the label.
    if column == "file" or (column != "folder" and find_column(column, list(RESERVED_COLUMNS))):
        return True
    return column in images.read_only_columns


def merge_artist_spellings(snapshot: Snapshot, spellings: Sequence[str], target_name: str | None) -> None:
    """Merge each of `spellings` into the artist `target_name`. None revokes their manual merges."""
    images = snapshot.images
    artist_index = images.artist_index
    existing_spellings = set(artist_index.spellings.values())
    resolved_spellings = [_resolve_spelling(images, spelling, existing_spellings) for spelling in spellings]
    if target_name is not None:
        existing_names = existing_spellings | set(artist_index.canonical_names.values())
        target_name = _resolve_spelling(images, target_name, existing_names)

    with write_transaction(snapshot.collection_directory) as database:
        for spelling in resolved_spellings:
            active_merges = _list_active_merges(database, {spelling})
            if target_name is not None:
                insert_decision(database, "merge", None, spelling, target_name, supersedes=active_merges)
                continue
            if not active_merges:
                # A merge that predates the arrival of a namesake is stored under the name without dates.
                bare_names = {artist.name for artist, other in artist_index.spellings.items() if other == spelling}
                active_merges = _list_active_merges(database, bare_names)
            revoke_decisions(database, active_merges)


def _list_active_merges(database: Database, names: Container[str | None]) -> list[Decision]:
    """Return the active merge decisions whose source is one of `names`."""
    return [decision for decision in list_active_decisions(database, "merge") if decision.name in names]


def _resolve_spelling(images: ImageTable, text: str, valid_names: set[str]) -> str:
    """Return the one of `valid_names` that `text` refers to. Life dates in `text` distinguish namesakes."""
    if text in valid_names:
        return text
    query = parse_artist(text)
    namesakes = {
        artist: spelling for artist, spelling in images.artist_index.spellings.items() if artist.name == query.name
    }
    matches: set[str] = set()
    if (query.born, query.died) != (None, None):
        matches = {
            spelling for artist, spelling in namesakes.items() if (artist.born, artist.died) == (query.born, query.died)
        }
    if not matches:
        matches = set(namesakes.values()) or valid_names & {query.name}
    if len(matches) > 1:
        raise SfumatoError(f"Several artists are called {query.name!r}.", f"Say which: {'; '.join(sorted(matches))}.")
    if not matches:
        raise SfumatoError(f"No artist is spelled {text!r}.", LIST_ARTISTS_HINT)
    return matches.pop()


def link_record(collection_directory: Path, record_id: int, picture: PictureReference) -> None:
    """Link an unjoined record to `picture`. Any other record of that catalogue loses it until the link is undone."""
    with write_transaction(collection_directory) as database:
        path, picture_id = resolve_picture_reference(database, picture)
        unjoined_records = list_unjoined_records(database, record_id)
        if not unjoined_records:
            raise SfumatoError(f"No catalogue row {record_id} is waiting for a picture.", "List them again.")
        [record] = unjoined_records
        if is_manually_matched(database, record.catalogue_id, picture_id):
            raise SfumatoError(f"{picture} is matched by hand to another row of this catalogue.", "Undo that first.")
        unlink_picture(database, record.catalogue_id, picture_id, PICTURE_TAKEN_MESSAGE)
        detail = [record.file_names, record.cells]
        decision_id = insert_decision(
            database, "match", picture_id, f"row {record.line_number}", record.file_names, detail
        )
        write_links(database, [RecordLink(record.id, picture_id, path, decision_id)])
