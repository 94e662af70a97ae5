"""Storage, import and export of triplet answers, and the agreement between their annotators."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sfumato.catalogue.joining import FileIndex
from sfumato.catalogue.triplets import ANSWER_FILE_SUFFIXES, TIE_CHOICE, AnswerRow, read_answer_file, write_answer_file
from sfumato.collection.model.locations import PictureReference, resolve_picture_reference
from sfumato.errors import SfumatoError
from sfumato.pictures.discovery import PathLike, is_url
from sfumato.store.answers import (
    delete_answer,
    find_answer_id,
    insert_answer,
    read_answer_paths,
    read_answers,
    update_answer_note,
)
from sfumato.store.database import Database, run_query, transaction
from sfumato.store.output_files import OutputFile
from sfumato.store.pictures import find_pictures_by_ids, read_files


@dataclass(frozen=True)
class ImportReport:
    """The result of importing a file of triplet answers.

    Attributes:
        added: The number of answers that were stored.
        known: The number of answers that the collection already had.
        rejected: One dict for each row that could not be imported, with the keys `row` and `cause`.
    """

    added: int
    known: int
    rejected: list[dict[str, str]]


class _AnswerKey(NamedTuple):
    """The identity of an answer, which is independent of the order of its two candidates."""

    anchor_id: int
    candidate_ids: frozenset[int]
    # None for a tie.
    selected_id: int | None
    annotator: str


def _build_answer_key(picture_ids: tuple[int, ...], choice: int, annotator: str) -> _AnswerKey:
    """Return the key of an answer whose `picture_ids` are the anchor and the two candidates."""
    selected_id = None if choice == TIE_CHOICE else picture_ids[choice]
    return _AnswerKey(picture_ids[0], frozenset(picture_ids[1:]), selected_id, annotator.casefold())


def record_answer(
    database: Database,
    pictures: tuple[PictureReference, ...],
    choice: int,
    annotator: str,
    note: str,
    idempotency_key: str | None,
) -> int:
    """Store an answer and return its id, or the id of the answer that already has `idempotency_key`."""
    with transaction(database):
        if existing_id := find_answer_id(database, idempotency_key):
            return existing_id
        resolved_pictures = [resolve_picture_reference(database, picture) for picture in pictures]
        paths_by_id = {picture_id: path for path, picture_id in resolved_pictures}
        if len(paths_by_id) != 3:
            raise SfumatoError(f"An answer needs three different pictures, got {len(paths_by_id)}.")
        if choice not in (TIE_CHOICE, 1, 2):
            raise SfumatoError(f"choice must be 1, 2, or 0 for too close to call, got {choice!r}.")
        return insert_answer(database, paths_by_id, choice, annotator.strip(), note.strip(), idempotency_key)


def withdraw_answer(database: Database, idempotency_key: str) -> None:
    """Delete the answer that has `idempotency_key`, if there is one."""
    if answer_id := find_answer_id(database, idempotency_key):
        delete_answer(database, answer_id)


def import_answers(database: Database, path: PathLike, annotator: str, encoding: str | None) -> ImportReport:
    """Import the answers in the file at `path`. `annotator` is the default for rows that name none.

    Each stored answer matches at most one row, so repeated answers survive an export followed by an import.
    """
    rows = read_answer_file(Path(path).expanduser(), encoding)
    rows = [replace(row, annotator=row.annotator or annotator) for row in rows]
    with transaction(database):
        ids_by_path = {picture_path: picture_id for picture_id, picture_path in _read_picture_paths(database).items()}
        file_index = FileIndex(ids_by_path)
        unmatched_answers = defaultdict(list)
        for answer in read_answers(database).itertuples():
            key = _build_answer_key((answer.anchor, answer.first, answer.second), answer.choice, answer.annotator)
            unmatched_answers[key].append(answer)

        added_count = 0
        rejected = []
        for row in rows:
            paths, errors = _match_file_names(file_index, row.file_names)
            if row.choice is None:
                errors.append("does not say 1, 2, or 0 for too close to call")
            if errors or row.choice is None:
                rejected.append({"row": row.row_label, "cause": "; ".join(errors)})
                continue
            picture_ids = tuple(ids_by_path[picture_path] for picture_path in paths)
            if equal_answers := unmatched_answers[_build_answer_key(picture_ids, row.choice, row.annotator)]:
                _merge_into_stored_answer(database, equal_answers, row.note)
            else:
                insert_answer(database, dict(zip(picture_ids, paths, strict=True)), row.choice, row.annotator, row.note)
                added_count += 1
    return ImportReport(added_count, len(rows) - added_count - len(rejected), rejected)


def _match_file_names(file_index: FileIndex, file_names: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the paths that `file_names` refer to, and the error messages. The paths are valid only without errors."""
    matches = [file_index.match_cell(name) for name in file_names]
    errors = [
        f"{name} {match.problem or 'names several pictures'}".strip()
        for name, match in zip(file_names, matches, strict=True)
        if match.problem or len(match.paths) != 1
    ]
    if errors:
        return [], errors
    paths = [match.paths[0] for match in matches]
    if len(set(paths)) < len(paths):
        errors.append("names one picture twice")
    return paths, errors


def _merge_into_stored_answer(database: Database, stored_answers: list[Any], note: str) -> None:
    """Pop one of `stored_answers`, preferring one that contains `note`, and otherwise append `note` to it."""
    index = next((index for index, answer in enumerate(stored_answers) if note in answer.note), 0)
    stored_answer = stored_answers.pop(index)
    if note not in stored_answer.note:
        update_answer_note(database, stored_answer.answer_id, f"{stored_answer.note}\n{note}".strip())


def build_answer_rows(database: Database) -> list[AnswerRow]:
    """Return every answer, with each picture named by the shortest unique suffix of its path, or by its URL."""
    paths_by_id = _read_picture_paths(database)
    segments_by_id = {picture_id: re.split(r"[\\/]", path) for picture_id, path in paths_by_id.items()}
    suffix_counts = Counter(
        tuple(segments[-depth:]) for segments in segments_by_id.values() for depth in range(1, len(segments) + 1)
    )

    def get_unique_suffix(picture_id: int) -> str:
        path = paths_by_id[picture_id]
        if not is_url(path):
            segments = segments_by_id[picture_id]
            for depth in range(1, len(segments)):
                if suffix_counts[tuple(segments[-depth:])] == 1:
                    return "/".join(segments[-depth:])
        return path

    rows = []
    for _, anchor, first, second, choice, annotator, note in read_answers(database).to_numpy().tolist():
        file_names = (get_unique_suffix(anchor), get_unique_suffix(first), get_unique_suffix(second))
        rows.append(AnswerRow(file_names, choice, annotator, note))
    return rows


def _read_picture_paths(database: Database) -> dict[int, str]:
    """Return the path of each picture by its id.

    A picture that has answers but no file gets its last path plus a hash, so that the name cannot match another
    picture at that path.
    """
    paths = {file.picture_id: path for path, file in read_files(database).items() if file.picture_id}
    orphan_paths = {
        picture_id: path for picture_id, path in read_answer_paths(database).items() if picture_id not in paths
    }
    return paths | {
        picture.id: f"{orphan_paths[picture.id]} [earlier picture {picture.original_hash[:12]}]"
        for picture in find_pictures_by_ids(database, orphan_paths)
    }


def compute_annotator_agreement(answers: pd.DataFrame) -> pd.DataFrame:
    """Return each annotator's intra-annotator and inter-annotator agreement on repeated questions, ignoring ties."""
    choices_by_question = defaultdict(list)
    for answer in answers[answers["choice"] != TIE_CHOICE].itertuples():
        key = _build_answer_key((answer.anchor, answer.first, answer.second), answer.choice, "")
        choices_by_question[key.anchor_id, key.candidate_ids].append((answer.annotator, key.selected_id))

    agreements: dict[tuple[str, str], list[bool]] = defaultdict(list)
    for choices in choices_by_question.values():
        for index, (annotator, selected_id) in enumerate(choices):
            for other_index, (other_annotator, other_selected_id) in enumerate(choices):
                if other_annotator != annotator:
                    agreements[annotator, "others"].append(selected_id == other_selected_id)
                elif other_index > index:
                    agreements[annotator, "self"].append(selected_id == other_selected_id)

    rows = []
    for annotator, annotator_answers in answers.groupby("annotator"):
        tie_count = int((annotator_answers["choice"] == TIE_CHOICE).sum())
        row = {"annotator": annotator, "answers": len(annotator_answers), "too_close": tie_count}
        for compared_with in ("self", "others"):
            outcomes = agreements[annotator, compared_with]
            row[f"repeats_{compared_with}"] = len(outcomes)
            row[f"agrees_{compared_with}"] = round(np.mean(outcomes), 3) if outcomes else None
        rows.append(row)
    return pd.DataFrame(rows)


def export_answers(collection_directory: Path, path: PathLike, overwrite: bool) -> int:
    """Write every answer to the file at `path`, and return the number of answers."""
    output_file = OutputFile(collection_directory, path, "expert answers", ANSWER_FILE_SUFFIXES, overwrite)
    rows = run_query(collection_directory, build_answer_rows)
    output_file.write(lambda temporary_path: write_answer_file(rows, temporary_path))
    return len(rows)
