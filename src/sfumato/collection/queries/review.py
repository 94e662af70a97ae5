"""The lists that a curator reviews: problems, unjoined records, artist spellings, duplicates and attributions."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from sfumato.catalogue.dates import parse_date_cell
from sfumato.catalogue.table import fold_text
from sfumato.collection.edits.history import group_decisions_by_action
from sfumato.collection.edits.pictures import RECURRING_PROBLEMS
from sfumato.collection.features.feature_store import FeatureStore
from sfumato.collection.features.predictions import compute_scan_flags
from sfumato.collection.ingest.identity import iter_active_crops
from sfumato.collection.model.corrections import iter_conflicting_corrections
from sfumato.collection.model.identity_groups import read_pictures_without_record
from sfumato.collection.model.locations import get_local_path, read_file_stat_signature
from sfumato.collection.model.notebooks import to_works_frame
from sfumato.collection.model.snapshot import Snapshot
from sfumato.collection.queries.attribution import build_attribution_table
from sfumato.pictures.discovery import is_url
from sfumato.similarity.attribution.attributor import MIN_ARTISTS
from sfumato.store.database import Database, connect, run_query
from sfumato.store.decisions import list_active_decisions
from sfumato.store.pictures import read_files
from sfumato.store.records import list_stale_links, list_unjoined_records, read_catalogues

MAX_ROWS_WITH_SUGGESTIONS = 200
MIN_LIKELY_ARTIST_PROBABILITY = 0.3


class ProblemRow(NamedTuple):
    """A row of the problem table. `where` is a path, or the position of a record in its catalogue."""

    problem: str
    picture_id: int | None
    where: str
    cause: str


def list_problems(feature_store: FeatureStore) -> pd.DataFrame:
    """Return the problems with files, joins, dates, scans and decisions that have not been dismissed."""
    snapshot = feature_store.snapshot
    with connect(snapshot.collection_directory) as database:
        problems = [
            *_iter_file_problems(database, snapshot.collection_directory),
            *_iter_join_problems(database),
            *_iter_picture_problems(feature_store),
            *_iter_conflicts(database, snapshot),
        ]
    dismissed_keys = _collect_dismissed_keys(snapshot)
    rows = [
        row
        for row in problems
        if dismissed_keys[row.problem].isdisjoint([row.picture_id, row.where, (row.picture_id, row.cause)])
    ]
    return pd.DataFrame(rows, columns=list(ProblemRow._fields)).astype({"picture_id": "Int64"})


def _collect_dismissed_keys(snapshot: Snapshot) -> dict[str, set[object]]:
    """Return what has been dismissed for each problem: picture ids, paths, or `(picture_id, cause)` pairs."""
    keys: dict[str, set[object]] = defaultdict(set)
    for decision in snapshot.dismissals:
        if decision.name in RECURRING_PROBLEMS:
            keys[decision.name].update((decision.picture_id, cause) for cause in json.loads(decision.detail) or ())
        else:
            keys[decision.name].add(decision.value)
    for problem in keys.keys() - RECURRING_PROBLEMS:
        keys[problem].update(snapshot.images.picture_ids[snapshot.compute_dismissed_mask(problem)].tolist())
    return keys


def _iter_file_problems(database: Database, collection_directory: Path) -> Iterator[ProblemRow]:
    """Yield the unreadable and missing files."""
    for path, file in read_files(database).items():
        if file.removal_decision_id:
            continue
        if file.problem:
            yield ProblemRow("unreadable", file.picture_id, path, file.problem)
        elif read_file_stat_signature(get_local_path(collection_directory, path)) is None:
            cause = "is not there now; plug in its drive, relink it or remove it"
            yield ProblemRow("missing", file.picture_id, path, cause)


def _iter_join_problems(database: Database) -> Iterator[ProblemRow]:
    """Yield the records that have no picture, and the pictures that have no record."""
    catalogues = {catalogue.id: catalogue for catalogue in read_catalogues(database)}
    for record in list_unjoined_records(database):
        catalogue = catalogues[record.catalogue_id]
        location = ", ".join(filter(None, (catalogue.source, catalogue.sheet, f"row {record.line_number}")))
        cause = f"{record.file_names}: {record.problem}" if record.file_names else str(record.problem)
        yield ProblemRow("unjoined row", None, location, cause)
    for picture_id, path in read_pictures_without_record(database).items():
        yield ProblemRow("no record", picture_id, path, "no catalogue row is joined to it")


def _iter_picture_problems(feature_store: FeatureStore) -> Iterator[ProblemRow]:
    """Yield the scans that are flagged as not showing a work, and the dates that cannot be parsed."""
    images = feature_store.snapshot.images
    picture_ids = images.picture_ids.tolist()
    paths = images.get_values("path")
    for picture_id, path, flag in zip(picture_ids, paths, compute_scan_flags(feature_store), strict=True):
        if flag:
            yield ProblemRow("flagged", picture_id, path, f"looks like a {flag}; remove it if so")
    if "date" in images.field_names:
        for picture_id, path, date in zip(picture_ids, paths, images.get_values("date"), strict=True):
            if any(map(str.isdigit, date)) and not parse_date_cell(date):
                yield ProblemRow("unknown date", picture_id, path, f"{date!r} is not understood; correct it")


def _iter_conflicts(database: Database, snapshot: Snapshot) -> Iterator[ProblemRow]:
    """Yield contradictory corrections, crops that do not apply to a new scan, and stale record links."""
    images = snapshot.images
    for column, corrections in iter_conflicting_corrections(images.corrections):
        values = " and ".join(f"{correction.value!r} (decision {correction.id})" for correction in corrections)
        work_id = images.catalogue_table.identity_groups.work_ids[corrections[0].picture_id]
        work_rows = np.flatnonzero(images.frame["work_id"] == work_id)
        if len(work_rows):
            row = work_rows[0]
            cause = f"its {column} was corrected to {values}, and the last is shown; correct it again or undo one"
            yield ProblemRow("conflict", int(images.picture_ids[row]), images.frame["path"].iat[row], cause)
    for picture, decision, applied_crop in iter_active_crops(database):
        if picture.path and not picture.removal_decision_id and decision and decision.value and not applied_crop:
            cause = f"its crop (decision {decision.id}) is not applied to this new scan; crop it again"
            yield ProblemRow("conflict", picture.id, picture.path, cause)
    for picture_id, path, file_name in list_stale_links(database):
        cause = f"its row names {file_name}, now another picture; to join by name, forget and add the catalogue again"
        yield ProblemRow("conflict", picture_id, path, cause)


def build_unjoined_table(database: Database) -> pd.DataFrame:
    """Return the records that have no picture. The first rows suggest recordless pictures with a similar file name."""
    from rapidfuzz import process, utils

    stems_by_id = {picture_id: Path(path).stem for picture_id, path in read_pictures_without_record(database).items()}
    rows = []
    for index, record in enumerate(list_unjoined_records(database)):
        suggested_ids = []
        if index < MAX_ROWS_WITH_SUGGESTIONS:
            stem = record.file_names.rpartition(".")[0] or record.file_names
            matches = process.extract(stem, stems_by_id, processor=utils.default_process)
            suggested_ids = [picture_id for _, _, picture_id in matches]
        rows.append((record.id, record.line_number, record.file_names, record.problem, record.cells, suggested_ids))
    return pd.DataFrame(rows, columns=["row_id", "line", "names", "cause", "record", "suggestions"])


def list_artist_spellings(snapshot: Snapshot, everyone: bool, words: str = "") -> pd.DataFrame:
    """Return each spelling of an artist with its canonical name and its number of pictures.

    Args:
        everyone: Include the artists who have one spelling and no manual decision. `words` implies this.
        words: Keep only the artists who have all these words in their name and one of their spellings.
    """
    canonical_names = snapshot.images.artist_index.canonical_names
    spellings = snapshot.images.artist_index.spellings
    merge_decisions = run_query(snapshot.collection_directory, list_active_decisions, "merge")
    manual_spellings = {decision.name for decision in merge_decisions}
    manual_spellings |= {spelling for artist, spelling in spellings.items() if artist.name in manual_spellings}
    picture_counts = Counter(
        (canonical_names[artist], spellings[artist]) for artist in snapshot.images.artists if artist in canonical_names
    )
    spelling_counts = Counter(name for name, _ in picture_counts)
    query_words = fold_text(words).split()
    matching_names = {
        name
        for name, spelling in picture_counts
        if all(word in fold_text(f"{name} {spelling}") for word in query_words)
    }
    rows = []
    for (name, spelling), picture_count in sorted(picture_counts.items()):
        is_merged = spelling_counts[name] > 1
        is_manual = spelling in manual_spellings
        if name in matching_names and (everyone or query_words or is_merged or is_manual):
            rows.append((name, spelling, picture_count, is_merged, is_manual))
    return pd.DataFrame(rows, columns=["artist_name", "spelling", "pictures", "merged", "by_hand"])


def build_duplicate_table(snapshot: Snapshot) -> pd.DataFrame:
    """Return the records of the pictures that are in a duplicate group, ordered by group."""
    duplicates = snapshot.images.frame.dropna(subset="duplicate_group").sort_values(["duplicate_group", "picture_id"])
    return to_works_frame(duplicates, snapshot.collection_directory, ["duplicate_group"])


def list_file_problems(feature_store: FeatureStore) -> pd.DataFrame:
    """Return `list_problems` without the problems of joining records to pictures."""
    return list_problems(feature_store).query("problem not in ('unjoined row', 'no record')")


def list_likely_artists(feature_store: FeatureStore) -> pd.DataFrame:
    """Return the cached attribution table of the style space, with the rows that repeat the catalogue last."""
    snapshot = feature_store.snapshot
    images = snapshot.images
    if len(set(images.get_unqualified_artists()) - {""}) < MIN_ARTISTS:
        return pd.DataFrame(columns=["picture_id", "likely_artist", "artist_probability", "repeats_catalogue"])
    # The key omits the revision, so that dismissing one attribution does not recompute all the others.
    cache_key = (
        snapshot.pictures_cache_key,
        images.catalogue_table,
        images.corrections,
        images.artist_index.canonical_names,
    )
    attributions = snapshot.cache.get_or_compute(
        "attributions",
        cache_key,
        lambda: build_attribution_table(feature_store, "style", MIN_LIKELY_ARTIST_PROBABILITY, None),
    )
    return attributions.sort_values("repeats_catalogue", kind="stable", ignore_index=True)


def list_unreviewed_attributions(feature_store: FeatureStore, artist: str = "", least: float = 0) -> pd.DataFrame:
    """Return the likely artists of the works whose artist has not been corrected, nor their attribution dismissed.

    Args:
        artist: Keep only this likely artist, unless it is empty.
        least: The minimum probability.
    """
    snapshot = feature_store.snapshot
    attributions = list_likely_artists(feature_store)
    if attributions.empty:
        return attributions
    is_reviewed = snapshot.compute_dismissed_mask("likely artist") | snapshot.images.compute_corrected_mask("artist")
    reviewed_ids = snapshot.images.picture_ids[is_reviewed]
    attributions = attributions[
        ~attributions["picture_id"].isin(reviewed_ids) & (attributions["artist_probability"] >= least)
    ]
    return attributions[attributions["likely_artist"] == artist] if artist else attributions


def list_unreviewed_duplicates(snapshot: Snapshot) -> pd.DataFrame:
    """Return the duplicate groups with an undismissed member, so a dismissed group returns when a scan joins it."""
    frame = snapshot.images.frame
    unreviewed_groups = frame["duplicate_group"][~snapshot.compute_dismissed_mask("duplicate")].dropna()
    return frame[frame["duplicate_group"].isin(unreviewed_groups)]


def list_cropped_pictures(snapshot: Snapshot) -> pd.DataFrame:
    """Return the cropped pictures, and those manually left uncropped, whose automatic trim can then be restored."""
    with connect(snapshot.collection_directory) as database:
        manual_ids = [picture.id for picture, decision, _ in iter_active_crops(database) if decision and decision.value]
    frame = snapshot.images.frame.assign(by_hand=np.isin(snapshot.images.picture_ids, manual_ids))
    return frame[frame["crop"].notna() | frame["by_hand"]]


def list_source_directories(database: Database) -> pd.DataFrame:
    """Return the directories that were added or that files have moved to, with counts of pictures and missing files."""
    rows = []
    for path, file in read_files(database).items():
        if not file.picture_id or file.removal_decision_id or is_url(path):
            continue
        # A collection from another operating system may use the other path separator.
        parent = path[: max(path.rfind("/"), path.rfind("\\"))]
        root = parent
        if parent.replace("\\", "/").endswith(f"/{file.directory_label}"):
            root = parent[: -len(file.directory_label) - 1]
        rows.append((root, parent, read_file_stat_signature(Path(path)) is None))
    table = pd.DataFrame(rows, columns=["root", "parent", "missing"])
    # A directory without subdirectories labels its pictures with its own name, so its root is one level too high.
    has_subdirectories = table.groupby("root")["parent"].transform("nunique") > 1
    table["folder"] = table["root"].where(has_subdirectories, table["parent"])
    return table.groupby("folder", as_index=False).agg(pictures=("parent", "size"), missing=("missing", "sum"))


def _adapt_read_only(build_list: Callable[..., pd.DataFrame]) -> Callable[..., pd.DataFrame]:
    """Wrap a function that takes a `Snapshot` so that it takes a `FeatureStore`, as `REVIEW_LIST_BUILDERS` requires."""
    return lambda feature_store, **filters: build_list(feature_store.snapshot, **filters)


REVIEW_LIST_BUILDERS: dict[str, Callable[..., pd.DataFrame]] = {
    "files": list_file_problems,
    "attributions": list_unreviewed_attributions,
    "duplicates": _adapt_read_only(list_unreviewed_duplicates),
    "artists": _adapt_read_only(partial(list_artist_spellings, everyone=False)),
    "crops": _adapt_read_only(list_cropped_pictures),
    "decisions": _adapt_read_only(group_decisions_by_action),
}
