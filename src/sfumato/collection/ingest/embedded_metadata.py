"""Import the metadata that is embedded in the files of pictures that have no record."""

from collections.abc import Container
from pathlib import Path

from sfumato.catalogue.embedded_metadata import extract_embedded_fields
from sfumato.collection.model.locations import get_local_path
from sfumato.progress import track_progress
from sfumato.store.database import Database, transaction
from sfumato.store.records import list_pending_embedded_metadata, write_embedded_fields
from sfumato.threads import WORKER_COUNT, map_in_threads


def import_embedded_metadata(
    database: Database, collection_directory: Path, requested_locations: Container[str]
) -> None:
    """Store the embedded fields once for each content hash.

    Only `requested_locations` are read, since only they were just verified to hold their content.
    """
    locations_by_hash = {
        content_hash: location
        for content_hash, location in list_pending_embedded_metadata(database)
        if location in requested_locations
    }
    fields_by_hash = {}
    if locations_by_hash:
        results = map_in_threads(
            lambda location: extract_embedded_fields(get_local_path(collection_directory, location)),
            locations_by_hash.values(),
            WORKER_COUNT,
            buffer_size=8 * WORKER_COUNT,
        )
        tracked_results = track_progress(results, len(locations_by_hash), "Reading titles")
        fields_by_hash = dict(zip(locations_by_hash, tracked_results, strict=True))
    with transaction(database):
        write_embedded_fields(database, fields_by_hash)
