"""Decisions about pictures: crops, false duplicates, removals and dismissed problems."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from sfumato.collection.features.encoder_config import get_or_create_encoder_config
from sfumato.collection.ingest.encoding import encode_stored_pictures
from sfumato.collection.ingest.identity import iter_active_crops
from sfumato.collection.ingest.reconcile import apply_crops, delete_unused_data, reconcile_derived_data
from sfumato.collection.model.locations import (
    PictureReference,
    find_referenced_files,
    get_local_path,
    normalize_location,
    resolve_picture_reference,
)
from sfumato.collection.model.snapshot import Snapshot
from sfumato.errors import NotListedError, SfumatoError
from sfumato.hints import suggest_listing
from sfumato.pictures.borders import Crop
from sfumato.pictures.discovery import is_url
from sfumato.store.cache import CONTENT_HASH_LENGTH
from sfumato.store.database import Database, connect_existing_exclusive, transaction, write_transaction
from sfumato.store.decisions import insert_decision, list_active_decisions, revoke_decisions
from sfumato.store.pictures import find_pictures_by_ids, update_picture_removal

DISMISSIBLE_PROBLEMS = (
    "flagged",
    "missing",
    "unreadable",
    "unknown date",
    "no record",
    "conflict",
    "duplicate",
    "likely artist",
)
# These can recur for one picture with a new cause, so a dismissal covers only the causes that the user saw.
RECURRING_PROBLEMS = ("unknown date", "conflict")


def crop_picture(collection_directory: Path, picture: PictureReference, edges: str | Sequence[float] | None) -> None:
    """Crop `picture` to `edges` (left, top, right, bottom, as fractions). None restores automatic trimming.

    The cropped picture is encoded before the decision is stored, so an unreadable file leaves the crop unchanged.
    """
    crop_text = None if edges is None else _normalize_crop(edges)
    with connect_existing_exclusive(collection_directory) as database:
        _, picture_id = resolve_picture_reference(database, picture)
        [stored_picture] = find_pictures_by_ids(database, [picture_id])
        if crop_text:
            cropped_picture = stored_picture._replace(crop=crop_text)
            encoder_config = get_or_create_encoder_config(database)
            if failures := encode_stored_pictures(database, collection_directory, [cropped_picture], encoder_config):
                raise failures[0]
        with transaction(database):
            active_crops = [crop for crop in list_active_decisions(database, "crop") if crop.picture_id == picture_id]
            if crop_text:
                insert_decision(database, "crop", picture_id, "", crop_text, stored_picture.content_hash, active_crops)
            else:
                revoke_decisions(database, active_crops)
                # An empty decision stops the picture from inheriting the crop of one of its copies.
                if any(other.id == picture_id and decision for other, decision, _ in iter_active_crops(database)):
                    insert_decision(database, "crop", picture_id, "", "", stored_picture.content_hash, ())
            apply_crops(database)
        reconcile_derived_data(database, collection_directory)


def _normalize_crop(edges: str | Sequence[float]) -> str:
    """Return `edges` as the text that is stored. It is parsed twice, because rounding can make a crop invalid."""
    text = edges if isinstance(edges, str) else ",".join(map(str, edges))
    try:
        rounded_text = str(Crop.parse(text))
        return str(Crop.parse(rounded_text))
    except ValueError as error:
        raise SfumatoError(
            f"{edges!r} is not a crop.", "Give left,top,right,bottom as fractions, such as 0.1,0,0.9,1."
        ) from error


def mark_not_duplicate(snapshot: Snapshot, picture: PictureReference) -> None:
    """Separate `picture` from the members of its duplicate group whose files differ from its own."""
    with write_transaction(snapshot.collection_directory) as database:
        _, picture_id = resolve_picture_reference(database, picture)
        row = snapshot.find_row(picture_id)
        duplicate_groups = snapshot.images.frame["duplicate_group"]
        if row is None or pd.isna(duplicate_groups.iat[row]):
            return
        group_rows = np.flatnonzero(duplicate_groups.eq(duplicate_groups.iat[row]).fillna(False))
        content_hashes = {
            group_row: crop_key[:CONTENT_HASH_LENGTH]
            for group_row, crop_key in zip(group_rows.tolist(), snapshot.get_crop_keys(group_rows), strict=True)
        }
        other_ids = [
            int(snapshot.images.picture_ids[group_row])
            for group_row, content_hash in content_hashes.items()
            if content_hash != content_hashes[row]
        ]
        if not other_ids:
            raise SfumatoError(f"{picture} and its duplicates are identical files.", "Keep them all, or remove some.")
        insert_decision(database, "apart", picture_id, "", ", ".join(map(str, other_ids)), other_ids)


def remove_pictures(collection_directory: Path, references: Sequence[PictureReference]) -> int:
    """Remove the referenced pictures or directories, and return the number of files removed.

    Derived data and downloaded copies are deleted. Records, decisions and answers are kept.
    """
    with connect_existing_exclusive(collection_directory) as database:
        picture_ids_by_path: dict[str, int | None] = {}
        for reference in references:
            files = find_referenced_files(database, reference)
            if not files:
                raise SfumatoError(
                    f"{reference} is not in the collection, so nothing was removed.", suggest_listing("list", "works")
                )
            picture_ids_by_path |= {file.path: file.picture_id for file in files}
        with transaction(database):
            for path, picture_id in picture_ids_by_path.items():
                if picture_id:
                    decision_id = insert_decision(database, "removal", picture_id, "", path)
                    update_picture_removal(database, picture_id, decision_id)
                else:
                    insert_decision(database, "keep", None, "unreadable", path)
            delete_unused_data(database)
    for url in filter(is_url, picture_ids_by_path):
        get_local_path(collection_directory, url).unlink(missing_ok=True)
    return len(picture_ids_by_path)


def dismiss_problem(
    collection_directory: Path, picture: PictureReference, problem: str, list_problems: Callable[[], pd.DataFrame]
) -> None:
    """Hide `problem` for `picture`. `list_problems` supplies the current causes of a recurring problem."""
    if problem not in DISMISSIBLE_PROBLEMS:
        raise SfumatoError(
            f"{problem!r} is not a problem that can be dismissed.", f"Choose from {', '.join(DISMISSIBLE_PROBLEMS)}."
        )
    current_problems = []
    if problem in RECURRING_PROBLEMS:
        current_problems = list_problems()[["problem", "picture_id", "cause"]].dropna().to_numpy().tolist()
    with write_transaction(collection_directory) as database:
        if problem == "unreadable":
            insert_decision(database, "keep", None, problem, resolve_unreadable_path(database, picture))
        else:
            _, picture_id = resolve_picture_reference(database, picture)
            causes = [cause for name, row_id, cause in current_problems if name == problem and row_id == picture_id]
            insert_decision(database, "keep", picture_id, problem, detail=causes)


def resolve_unreadable_path(database: Database, reference: PictureReference) -> str:
    """Return the stored path of the unreadable file or directory that `reference` names, never one of its children."""
    for file in find_referenced_files(database, reference):
        if file.problem and (file.path == normalize_location(str(reference)) or str(file.picture_id) == str(reference)):
            return file.path
    raise NotListedError(f"{reference} is not listed as unreadable.", suggest_listing("problems", "problems"))
