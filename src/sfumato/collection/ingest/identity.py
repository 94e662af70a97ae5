"""Decide which picture a file holds after files have been renamed, copied, edited, rotated or scanned again."""

import contextlib
import json
from collections import defaultdict
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Literal

import numpy as np

from sfumato.arrays import Pixels
from sfumato.collection.ingest.encoding import IngestItem
from sfumato.collection.model.identity_groups import get_filename, read_identity_groups
from sfumato.collection.model.locations import get_local_path, read_file_stat_signature
from sfumato.errors import PictureError
from sfumato.evaluation.duplicates import downsample_to_grey, is_same_painting
from sfumato.pictures import comparison
from sfumato.pictures.borders import Crop
from sfumato.pictures.discovery import is_url
from sfumato.pictures.transforms import compute_content_hash
from sfumato.progress import track_progress
from sfumato.store.database import Database
from sfumato.store.decisions import Decision, list_active_decisions
from sfumato.store.features import copy_duplicate_pairs, read_thumbnail
from sfumato.store.pictures import (
    ContentRow,
    PictureRow,
    delete_file_row,
    find_picture_by_path,
    find_pictures_by_canonical_hash,
    find_pictures_by_ids,
    find_pictures_by_stem,
    find_similar_contents,
    insert_picture,
    list_pictures_with_copies,
    list_pictures_with_crop_decisions,
    list_unmeasured_contents,
    read_content,
    reassign_references,
    update_content_hash,
    update_picture_crop,
    upsert_file,
    write_content,
)

MAX_COMPARED_CONTENTS = 20
# How far the plain borders of two files may differ, as a fraction of a side, for one crop to fit both.
BORDER_CROP_TOLERANCE = 0.02
ASPECT_RATIO_TOLERANCE = 0.01

# The result of ingesting one file. "exported" means that Sfumato wrote the file itself, and so skipped it.
Outcome = Literal["added", "unchanged", "moved", "rescanned", "removed", "unreadable", "exported"]


def assign_file_to_picture(database: Database, collection_directory: Path, item: IngestItem) -> Outcome:
    """Store the file of `item` under a known or a new picture, and return the outcome."""
    previous_picture = find_picture_by_path(database, item.location)
    outcome: Outcome
    if previous_picture and previous_picture.content_hash == item.content_hash:
        picture = previous_picture
        outcome = "unchanged"
    else:
        previous_picture = previous_picture or _find_converted_picture(database, item.location)
        picture, outcome = _find_or_insert_picture(database, collection_directory, item, previous_picture)
        update_content_hash(database, picture.id, item.content_hash)
        if picture.crop and picture.content_hash != item.content_hash:
            # `reconcile_derived_data` fits the crop to the new file and encodes it.
            update_picture_crop(database, picture.id, None)
    upsert_file(database, item.location, item.directory_label, item.stat_signature, picture.id)
    return "removed" if picture.removal_decision_id else outcome


def _find_converted_picture(database: Database, location: str) -> PictureRow | None:
    """Return the only picture whose file is missing and differed from `location` only in its suffix, if any."""
    if is_url(location):
        return None
    stem = location.removesuffix(Path(location).suffix)
    candidates = []
    for picture in find_pictures_by_stem(database, stem):
        path = Path(str(picture.path))
        if path.stem == Path(stem).name and not path.exists():
            candidates.append(picture)
    return candidates[0] if len(candidates) == 1 else None


def _find_or_insert_picture(
    database: Database, collection_directory: Path, item: IngestItem, previous_picture: PictureRow | None
) -> tuple[PictureRow, Outcome]:
    """Identify the picture in `item`. `previous_picture` is the one that was stored at its location."""
    content = read_content(database, item.content_hash) or _insert_content(database, item, previous_picture)
    filename = Path(item.location).name
    # Of several identical pictures that moved together, each goes to the file that has its name.
    identical_pictures = sorted(
        find_pictures_by_canonical_hash(database, content.canonical_hash),
        key=lambda picture: (
            picture != previous_picture,
            picture.content_hash != item.content_hash,
            get_filename(picture) != filename,
            bool(picture.removal_decision_id),
        ),
    )
    for picture in identical_pictures:
        if picture == previous_picture or not _is_file_intact(collection_directory, picture):
            if picture.content_hash != item.content_hash:
                copy_duplicate_pairs(database, picture.content_hash, item.content_hash)
            if picture == previous_picture:
                return picture, "rescanned"
            return picture, "moved" if picture.path else "added"
    if previous_picture:
        quarter_turns = _find_rescan_rotation(database, previous_picture.content_hash, item.content_hash)
        if quarter_turns is not None:
            return previous_picture, "rescanned"
    if identical_pictures:
        original = identical_pictures[0]
        picture_id = insert_picture(database, item.content_hash, original.original_hash, original.removal_decision_id)
    else:
        picture_id = insert_picture(database, item.content_hash, item.content_hash, None)
    return find_pictures_by_ids(database, [picture_id])[0], "added"


def _insert_content(database: Database, item: IngestItem, previous_picture: PictureRow | None) -> ContentRow:
    """Store the content of `item`, under the canonical hash of any stored content that has the same pixels."""
    content, downsampled_image = measure_content(database, item.content_hash, *item.size_and_crop)
    replaced_content = read_content(database, previous_picture.content_hash) if previous_picture else None
    for stored_content, quarter_turns in _iter_content_matches(database, content, downsampled_image, replaced_content):
        if quarter_turns is not None:
            total_turns = (stored_content.quarter_turns + quarter_turns) % 4
            content = content._replace(canonical_hash=stored_content.canonical_hash, quarter_turns=total_turns)
            break
    write_content(database, content)
    return content


def _iter_content_matches(
    database: Database, content: ContentRow, downsampled_image: Pixels, replaced_content: ContentRow | None
) -> Iterator[tuple[ContentRow, int | None]]:
    """Yield each candidate for `content`, strictest test first, with its quarter turns or None if it does not match."""
    candidates = find_similar_contents(database, content, comparison.CONTRAST_TOLERANCE, MAX_COMPARED_CONTENTS)
    if replaced_content:
        candidates.insert(0, replaced_content)
    for candidate in candidates:
        yield candidate, _find_rotation(database, candidate, content, downsampled_image, strict=True)
    if not replaced_content:
        return
    quarter_turns = _find_rescan_rotation(database, replaced_content.content_hash, content.content_hash)
    # Rotation may change the detected border, but a new scan would not have exactly the old size rotated.
    if quarter_turns and _get_rotated_size(replaced_content, quarter_turns) == (content.width, content.height):
        yield replaced_content, quarter_turns
    if replaced_content.downsampled_image or quarter_turns is not None:
        yield replaced_content, _find_rotation(database, replaced_content, content, downsampled_image, strict=False)


def measure_content(
    database: Database, content_hash: str, width: int, height: int, border_crop: str
) -> tuple[ContentRow, Pixels]:
    """Return a content row that is its own canonical content, and the downsampled thumbnail that it was measured on."""
    downsampled_image = comparison.downsample_thumbnail(read_thumbnail(database, content_hash))
    brightness, contrast = comparison.compute_tone_signature(downsampled_image)
    content = ContentRow(content_hash, content_hash, 0, width, height, border_crop, brightness, contrast, None)
    return content, downsampled_image


def backfill_content_measurements(database: Database) -> None:
    """Measure and store the contents that a migrated collection has no rows for."""
    rows = list_unmeasured_contents(database)
    for row in track_progress(rows, len(rows), "Measuring stored pictures"):
        content, _ = measure_content(database, *row)
        write_content(database, content)


def _find_rotation(
    database: Database, old_content: ContentRow, new_content: ContentRow, new_image: Pixels, strict: bool
) -> int | None:
    """Return the quarter turns that align `old_content` with `new_content`, or None if none do.

    `strict` requires the same size and nearly identical pixels. Otherwise the same aspect ratio is enough.
    """
    if old_content.downsampled_image:
        old_image = np.frombuffer(old_content.downsampled_image, np.uint8).reshape(new_image.shape)
    else:
        old_image = comparison.downsample_thumbnail(read_thumbnail(database, old_content.content_hash))
    differences = {}
    for quarter_turns in range(4):
        width, height = _get_rotated_size(old_content, quarter_turns)
        rotated_border = Crop.parse(old_content.border_crop).rotate_quarter_turns(quarter_turns)
        border_offsets = np.subtract(rotated_border, Crop.parse(new_content.border_crop))
        if strict:
            has_same_shape = (width, height) == (new_content.width, new_content.height)
        else:
            aspect_quotient = width * new_content.height / (height * new_content.width)
            has_same_shape = abs(aspect_quotient - 1) < ASPECT_RATIO_TOLERANCE
        if has_same_shape and np.abs(border_offsets).max() <= BORDER_CROP_TOLERANCE:
            rotated_image = np.rot90(old_image, quarter_turns)
            differences[quarter_turns] = comparison.compute_image_difference(rotated_image, new_image, strict)
    if not differences:
        return None
    best_turns = min(differences, key=differences.__getitem__)
    max_difference = comparison.MAX_IDENTICAL_DIFFERENCE if strict else comparison.MAX_ALIGNED_DIFFERENCE
    return best_turns if differences[best_turns] <= max_difference else None


def _get_rotated_size(content: ContentRow, quarter_turns: int) -> tuple[int, int]:
    """Return the width and height of `content` after `quarter_turns`."""
    return (content.height, content.width) if quarter_turns % 2 else (content.width, content.height)


def _find_rescan_rotation(database: Database, old_hash: str, new_hash: str) -> int | None:
    """Return the quarter turns at which the two contents are scans of one painting, or None if they are not."""
    old_thumbnail = read_thumbnail(database, old_hash)
    if not old_thumbnail:
        return None
    old_image = downsample_to_grey(old_thumbnail)
    new_image = downsample_to_grey(read_thumbnail(database, new_hash))
    return next((turns for turns in range(4) if is_same_painting(np.rot90(old_image, turns), new_image)), None)


def _is_file_intact(collection_directory: Path, picture: PictureRow) -> bool:
    """Return whether the file of `picture` exists and still has its content."""
    if not picture.path:
        return False
    path = get_local_path(collection_directory, picture.path)
    with contextlib.suppress(PictureError):
        if stat_signature := read_file_stat_signature(path):
            return stat_signature == picture.stat_signature or compute_content_hash(path) == picture.content_hash
    return False


def reassign_missing_to_copies(
    database: Database, collection_directory: Path, requested_locations: Container[str]
) -> int:
    """Move each picture whose file is missing to a later copy in `requested_locations`, and return how many moved.

    A missing copy instead passes its records, decisions, sets and answers to its original.
    """
    pictures = [picture for picture in list_pictures_with_copies(database) if picture.path]
    missing_pictures = [
        picture for picture in pictures if not get_local_path(collection_directory, str(picture.path)).exists()
    ]
    if not missing_pictures:
        return 0
    identity_groups = read_identity_groups(database)

    def get_group_key(picture: PictureRow) -> tuple[object, ...]:
        original_id = identity_groups.original_ids[picture.id]
        return original_id, identity_groups.work_ids[picture.id], picture.removal_decision_id

    copies_by_key: dict[object, list[PictureRow]] = defaultdict(list)
    for picture in set(pictures) - set(missing_pictures):
        if picture.path in requested_locations:
            copies_by_key[get_group_key(picture)].append(picture)
    earliest_by_key = {key: min(copies, key=lambda copy: copy.id) for key, copies in copies_by_key.items()}

    moved_count = 0
    for picture in missing_pictures:
        key = get_group_key(picture)
        filename = get_filename(picture)
        if later_copies := [copy for copy in copies_by_key[key] if copy.id > picture.id]:
            replacement = min(later_copies, key=lambda copy: (get_filename(copy) != filename, copy.id))
            copies_by_key[key].remove(replacement)
            reassign_references(database, replacement.id, picture.id)
            update_content_hash(database, picture.id, replacement.content_hash)
            moved_count += 1
            if earliest_by_key[key].id > picture.id:
                earliest_by_key[key] = picture
        elif original := earliest_by_key.get(key):
            delete_file_row(database, picture.id)
            reassign_references(database, picture.id, original.id)
    return moved_count


def iter_active_crops(database: Database) -> Iterator[tuple[PictureRow, Decision | None, str | None]]:
    """Yield each picture that may be cropped, its crop decision or else a copy's, and that crop on its current file.

    The crop is None if there is none, or if it does not fit the current file.
    """
    pictures = list_pictures_with_crop_decisions(database)
    decisions_by_picture = {decision.picture_id: decision for decision in list_active_decisions(database, "crop")}
    original_ids = read_identity_groups(database).original_ids if pictures else np.empty(0, int)
    decisions_by_original = {
        original_ids[picture_id]: decision for picture_id, decision in decisions_by_picture.items()
    }
    for picture in pictures:
        decision = decisions_by_picture.get(picture.id) or decisions_by_original.get(original_ids[picture.id])
        crop = _transfer_crop(database, decision, picture.content_hash) if decision and decision.value else None
        yield picture, decision, crop


def _transfer_crop(database: Database, decision: Decision, content_hash: str) -> str | None:
    """Return the crop of `decision` rotated to fit `content_hash`, or None if it was drawn on different pixels."""
    drawn_hash = json.loads(decision.detail)
    if drawn_hash == content_hash:
        return decision.value
    drawn_content = read_content(database, drawn_hash)
    content = read_content(database, content_hash)
    if not drawn_content or not content or drawn_content.canonical_hash != content.canonical_hash:
        return None
    quarter_turns = (content.quarter_turns - drawn_content.quarter_turns) % 4
    return str(Crop.parse(decision.value).rotate_quarter_turns(quarter_turns))
