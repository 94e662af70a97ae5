"""Group pictures into copies of one file, pictures of one work, and near-duplicate scans of one painting."""

import json
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from sfumato.arrays import Integers, find_indices
from sfumato.evaluation.splits import find_connected_components
from sfumato.store.cache import CONTENT_HASH_LENGTH
from sfumato.store.database import Database
from sfumato.store.decisions import list_active_decisions
from sfumato.store.features import list_duplicate_hash_pairs
from sfumato.store.pictures import PictureRow, list_pictures_with_copies, read_max_picture_id
from sfumato.store.records import read_catalogues, read_shared_record_pairs, read_unlinked_pictures


class IdentityGroups(NamedTuple):
    """Arrays of picture ids, each indexed by picture id. Removed pictures are included.

    Attributes:
        original_ids: The first of the picture's copies.
        record_owner_ids: The picture itself or, for a copy that has no record, the copy whose record it shares.
        work_ids: The first picture of the picture's work.
    """

    original_ids: Integers
    record_owner_ids: Integers
    work_ids: Integers


def read_not_duplicate_pairs(database: Database) -> list[tuple[int, int]]:
    """Return the pairs of picture ids that a user has marked as not being duplicates."""
    return [
        (decision.picture_id, other_id)
        for decision in list_active_decisions(database, "apart")
        for other_id in json.loads(decision.detail)
    ]


def read_identity_groups(database: Database) -> IdentityGroups:
    """Compute the original, the record owner and the work of every picture."""
    picture_ids = np.arange(read_max_picture_id(database) + 1)
    original_ids = picture_ids.copy()
    record_owner_ids = picture_ids.copy()
    work_ids = find_connected_components(picture_ids, pairs=read_shared_record_pairs(database))
    copy_groups = _read_copy_groups(database)
    if not copy_groups:
        return IdentityGroups(original_ids, record_owner_ids, work_ids)

    unlinked_pictures = read_unlinked_pictures(database)
    for copies in copy_groups:
        original_ids[[picture.id for picture in copies]] = copies[0].id
        owners = [picture for picture in copies if picture.id not in unlinked_pictures] or copies[:1]
        # One placeholder file may serve many works. A copy of it then belongs to the work whose file name it has.
        is_one_work = len({work_ids[owner.id] for owner in owners}) == 1
        owners_by_filename = defaultdict(list)
        for owner in owners:
            owners_by_filename[get_filename(owner)].append(owner)
        for picture in copies:
            candidates = owners[:1] if is_one_work else owners_by_filename[get_filename(picture)]
            if picture.id in unlinked_pictures and len(candidates) == 1:
                record_owner_ids[picture.id] = candidates[0].id
    return IdentityGroups(original_ids, record_owner_ids, find_connected_components(work_ids, record_owner_ids))


def _read_copy_groups(database: Database) -> list[list[PictureRow]]:
    """Return the groups of pictures that share an original hash, each in order of id.

    A user's decision that two files are not copies overrides the pixel comparison: each of the two contents forms a
    group of its own.
    """
    pictures_by_id = {picture.id: picture for picture in list_pictures_with_copies(database)}
    if not pictures_by_id:
        return []
    separated_pairs = [
        (pictures_by_id[first_id], pictures_by_id[second_id])
        for first_id, second_id in read_not_duplicate_pairs(database)
        if first_id in pictures_by_id and second_id in pictures_by_id
    ]
    separated_hashes = {
        first.content_hash
        for first, second in separated_pairs
        if first.original_hash == second.original_hash and first.content_hash != second.content_hash
    }
    groups = defaultdict(list)
    for picture in pictures_by_id.values():
        separated_hash = picture.content_hash if picture.content_hash in separated_hashes else None
        groups[picture.original_hash, separated_hash].append(picture)
    return list(groups.values())


def get_filename(picture: PictureRow) -> str:
    """Return the last component of the picture's path, or "" if it has no file."""
    return Path(picture.path or "").name


def read_pictures_without_record(database: Database) -> dict[int, str]:
    """Return the path of each active picture that has no record, by picture id.

    The result is empty while the collection has no catalogue, since no record is expected then.
    """
    unlinked_paths = read_unlinked_pictures(database) if read_catalogues(database) else {}
    if not unlinked_paths:
        return {}
    record_owner_ids = read_identity_groups(database).record_owner_ids
    return {
        picture_id: path
        for picture_id, path in unlinked_paths.items()
        if path and record_owner_ids[picture_id] in unlinked_paths
    }


def compute_duplicate_groups(database: Database, pictures: pd.DataFrame, identity_groups: IdentityGroups) -> pd.Series:
    """Return, for each row of `pictures`, the first picture id in its group of duplicates, or NA if it has none."""
    picture_ids = pictures["id"].to_numpy()
    original_ids = identity_groups.original_ids[picture_ids]
    content_hashes = pictures["view"].str.slice(0, CONTENT_HASH_LENGTH)
    first_copy_rows = find_connected_components(pd.factorize(content_hashes)[0], original_ids)

    def convert_to_first_copy_pairs(flat_rows: Integers) -> Integers:
        """Pair consecutive rows, drop the pairs that contain -1, and replace each row with its first copy."""
        row_pairs = flat_rows.reshape(-1, 2)
        return first_copy_rows[row_pairs[(row_pairs >= 0).all(axis=1)]]

    paired_hashes = [content_hash for pair in list_duplicate_hash_pairs(database) for content_hash in pair]
    present_hashes = content_hashes[content_hashes.isin(paired_hashes)]
    rows_by_hash = dict(zip(present_hashes.tolist(), present_hashes.index.tolist(), strict=True))
    duplicate_rows = np.array([rows_by_hash.get(content_hash, -1) for content_hash in paired_hashes], int)

    separated_ids = np.array(read_not_duplicate_pairs(database), int).ravel()
    separated_rows = find_indices(identity_groups.original_ids[separated_ids], original_ids)

    pairs = _apply_cannot_link_constraints(
        convert_to_first_copy_pairs(duplicate_rows), convert_to_first_copy_pairs(separated_rows)
    )
    first_rows = find_connected_components(first_copy_rows, pairs=pairs)
    group_sizes = np.bincount(first_rows)[first_rows]
    return pd.Series(picture_ids[first_rows], dtype="Int64").where(group_sizes > 1)


def _apply_cannot_link_constraints(pairs: Integers, cannot_link_pairs: Integers) -> Integers:
    """Return `pairs` without those that would connect the two rows of a cannot-link pair, even transitively."""
    if not len(cannot_link_pairs):
        return pairs
    from scipy.cluster.hierarchy import DisjointSet

    groups = DisjointSet(np.union1d(pairs, cannot_link_pairs).tolist())
    # For the root of each group, the rows that must not join that group.
    excluded_rows = defaultdict(set)
    for first, second in cannot_link_pairs.tolist():
        excluded_rows[first].add(second)
        excluded_rows[second].add(first)
    accepted_pairs = []
    for first, second in pairs.tolist():
        if not any(groups.connected(second, row) for row in excluded_rows[groups[first]]):
            merged_exclusions = excluded_rows[groups[first]] | excluded_rows[groups[second]]
            groups.merge(first, second)
            excluded_rows[groups[first]] = merged_exclusions
            accepted_pairs.append((first, second))
    return np.array(accepted_pairs, int).reshape(-1, 2)
