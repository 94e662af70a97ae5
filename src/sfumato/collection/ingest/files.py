"""Ingest picture files in a fixed order, committing them in batches as they finish."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path

from sfumato.collection.features.commits import commit_in_batches
from sfumato.collection.features.encoder_config import get_or_create_encoder_config
from sfumato.collection.ingest.cluster import RayCluster
from sfumato.collection.ingest.encoding import IngestItem, hash_and_encode_items, store_encoded_item
from sfumato.collection.ingest.identity import Outcome, assign_file_to_picture, backfill_content_measurements
from sfumato.collection.model.locations import read_file_stat_signature
from sfumato.pictures.discovery import is_url
from sfumato.progress import track_progress
from sfumato.store.database import Database, transaction
from sfumato.store.features import (
    EncoderConfig,
    read_crop_keys,
    read_encoded_crop_keys,
    read_encoder_config,
    write_encoder_config,
)
from sfumato.store.output_files import is_recorded_output
from sfumato.store.pictures import delete_unreadable_file_rows, read_files, update_directory_labels, write_file_problem


def select_changed_items(database: Database, items: list[IngestItem]) -> list[IngestItem]:
    """Return the items whose files must be read.

    Also store the new directory labels of the other items, and forget the unreadable files that no longer exist.
    """
    stored_files = read_files(database)
    changed_items = []
    new_labels = {}
    for item in items:
        file = stored_files.get(item.location)
        if not file:
            changed_items.append(item)
            continue
        # Adding one subdirectory again must not shorten the labels that adding its parent gave.
        item.directory_label = max(file.directory_label, item.directory_label, key=len)
        if file.removal_decision_id and is_url(item.location) and not item.path.exists():
            continue
        if item.problem or file.stat_signature is None or read_file_stat_signature(item.path) != file.stat_signature:
            changed_items.append(item)
        elif item.directory_label != file.directory_label:
            new_labels[item.location] = item.directory_label
    with transaction(database):
        unreadable_paths = [path for path, file in stored_files.items() if not file.picture_id and not is_url(path)]
        missing_paths = [path for path in unreadable_paths if read_file_stat_signature(Path(path)) is None]
        delete_unreadable_file_rows(database, missing_paths)
        update_directory_labels(database, new_labels)
    return changed_items


def ingest_items(
    database: Database,
    collection_directory: Path,
    items: list[IngestItem],
    cluster: RayCluster | None,
    on_stored: Callable[[str], None] | None,
) -> Counter[Outcome]:
    """Read, encode and store `items`, and count them by outcome. An unreadable item gets a `problem`.

    If `on_stored` is given, it is called with each location once that is stored. The items then get only thumbnails,
    and `reconcile_derived_data` encodes them.
    """
    outcomes: Counter[Outcome] = Counter()
    if not items:
        return outcomes
    config = _get_or_create_cluster_config(database, cluster) if cluster else get_or_create_encoder_config(database)
    with transaction(database):
        backfill_content_measurements(database)
    if on_stored:
        processed_items = hash_and_encode_items(items, None, read_crop_keys(database))
    else:
        process_items = cluster.hash_and_encode_items if cluster else hash_and_encode_items
        processed_items = process_items(items, config, read_encoded_crop_keys(database, config))
    problems_by_hash: dict[str, str] = {}

    def write_result(result: tuple[IngestItem, IngestItem]) -> None:
        processed_item, item = result
        outcome = _store_item(database, collection_directory, processed_item, config, problems_by_hash)
        outcomes[outcome] += 1
        item.problem = processed_item.problem
        # Free the stored data, since `items` lives until the end of the request.
        item.features = None
        item.patch_features = None
        item.thumbnail = b""
        if on_stored:
            on_stored(item.location)

    description = "Reading" if on_stored else "Analysing"
    # A cluster returns copies, so each result is paired with its original item.
    results = zip(track_progress(processed_items, len(items), description), items, strict=True)
    commit_in_batches(database, results, write_result)
    return outcomes


def _get_or_create_cluster_config(database: Database, cluster: RayCluster) -> EncoderConfig:
    """Return the collection's encoder configuration, storing the best one for `cluster` if it has none."""
    config = read_encoder_config(database)
    if config is None:
        config = cluster.select_encoder_config()
        write_encoder_config(database, config)
    return config


def _store_item(
    database: Database,
    collection_directory: Path,
    item: IngestItem,
    encoder_config: EncoderConfig,
    problems_by_hash: dict[str, str],
) -> Outcome:
    """Store `item` or its problem, which is also added to `problems_by_hash`, and return the outcome."""
    # A copy of a file that failed earlier in this run was not decoded, and has the same problem.
    item.problem = item.problem or problems_by_hash.get(item.content_hash)
    if item.problem:
        problems_by_hash[item.content_hash] = item.problem
        write_file_problem(database, item.location, item.directory_label, item.problem)
        return "unreadable"
    if not item.is_explicit and is_recorded_output(database, item.content_hash):
        return "exported"
    store_encoded_item(database, item, encoder_config)
    return assign_file_to_picture(database, collection_directory, item)
