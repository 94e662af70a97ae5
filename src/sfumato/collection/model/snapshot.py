"""A read-only snapshot of a collection: its picture table, with features and thumbnails read on demand."""

import functools
import threading
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path

import numpy as np

from sfumato import hints
from sfumato.arrays import Floats, Integers
from sfumato.collection.model.catalogue_table import CatalogueTable, load_cached_catalogue_table, read_catalogue_table
from sfumato.collection.model.encoder_config import select_encoder_config
from sfumato.collection.model.identity_groups import read_not_duplicate_pairs
from sfumato.collection.model.image_table import read_image_table
from sfumato.collection.model.locations import get_local_path
from sfumato.encoders.encoder import Encoder
from sfumato.encoders.registry import DEFAULT_ENCODER, get_encoder
from sfumato.encoders.runtime import list_precisions
from sfumato.errors import SfumatoError
from sfumato.evaluation.splits import Mask
from sfumato.pictures.borders import Crop
from sfumato.pictures.transforms import SourceImage
from sfumato.store.cache import CONTENT_HASH_LENGTH, Cache, compute_digest
from sfumato.store.database import Database, connect, read_revisions, transaction
from sfumato.store.decisions import list_active_decisions
from sfumato.store.features import (
    EncoderConfig,
    has_pending_pictures,
    read_encoder_config,
    read_features,
    read_thumbnail,
)
from sfumato.store.pictures import read_max_picture_id

MIN_PICTURES_FOR_DISK_CACHE = 20_000
# The cause alone. `hints.UPGRADE_COLLECTION` is its advice.
UPGRADE_REQUIRED_MESSAGE = (
    "This collection is on an earlier encoder, but styles, look-alikes and maps need the current one."
)
RowIndices = Sequence[int] | Integers


class Snapshot:
    """A read-only view of the database at one revision. A row is an index into `images`.

    Attributes:
        collection_directory: The collection's directory.
        cache: The cache of derived data, which may be shared with earlier snapshots.
        revisions: The database's revision counters when the snapshot was taken.
        encoder_config: The collection's encoder name and precision, or the default if none is stored yet.
        encoder: The encoder that `encoder_config` names.
        images: The picture table.
        dismissals: The active decisions that dismiss a problem.
        has_pending: Whether any picture has no features yet.
        pictures_cache_key: The cache key of a result that depends only on the pictures, and not on their records.
    """

    def __init__(self, collection_directory: Path, cache: Cache | None = None, include_pending: bool = False) -> None:
        """Read the collection in one transaction.

        Args:
            collection_directory: The collection's directory.
            cache: The cache of an earlier snapshot, whose entries are reused where they are still valid.
            include_pending: Whether to include the pictures that have no features yet.
        """
        self.collection_directory = collection_directory
        self.cache = cache or Cache(collection_directory)
        with connect(collection_directory) as database, transaction(database, "DEFERRED"):
            self.revisions = read_revisions(database)
            self.encoder_config = read_encoder_config(database) or select_encoder_config()
            catalogue_table = self._load_catalogue_table(database, include_pending)
            self.images = read_image_table(database, catalogue_table, self.cache)
            self.dismissals = list_active_decisions(database, "keep")
            self.has_pending = has_pending_pictures(database)
        self.encoder = get_encoder(self.encoder_config.encoder)
        keys_digest = self.cache.get_or_compute("keys", catalogue_table, lambda: compute_digest(self.images.row_keys))
        self.pictures_cache_key = self.encoder_config, keys_digest

    def _load_catalogue_table(self, database: Database, include_pending: bool) -> CatalogueTable:
        """Return the catalogue table from memory, from the disk cache or from the database."""
        cache_key = self.revisions.pictures, self.revisions.records, read_not_duplicate_pairs(database)
        # A long-running process keeps the table in memory, so writing each new revision to disk would only slow it.
        use_disk_cache = (
            not include_pending
            and not self.cache.is_in_memory("catalogued")
            and read_max_picture_id(database) > MIN_PICTURES_FOR_DISK_CACHE
        )

        def read_table() -> CatalogueTable:
            if use_disk_cache:
                return load_cached_catalogue_table(database, self.cache, cache_key)
            return read_catalogue_table(database, include_pending)

        return self.cache.get_or_compute("catalogued", cache_key, read_table)

    def __len__(self) -> int:
        return len(self.images.frame)

    @property
    def needs_upgrade(self) -> bool:
        """Whether the collection's encoder differs from the default, the only one that the shipped models support."""
        return self.encoder != DEFAULT_ENCODER

    def is_current(self) -> bool:
        """Return whether the works and the encoder configuration are unchanged since the snapshot was taken."""
        with connect(self.collection_directory) as database:
            works_revision = read_revisions(database).snapshot_revision
            encoder_config = read_encoder_config(database) or self.encoder_config
        return works_revision == self.revisions.snapshot_revision and encoder_config == self.encoder_config

    def get_or_compute[Value](self, name: Hashable, cache_key: object, compute: Callable[[], Value]) -> Value:
        """Return the result of `compute`, cached in memory until the pictures, the records or `cache_key` change."""
        return self.cache.get_or_compute(
            name, (self.pictures_cache_key, self.revisions.snapshot_revision, cache_key), compute
        )

    @property
    def primary_features(self) -> Floats:
        """The features of every row from the collection's own encoder."""
        return self.read_features([self.encoder], range(len(self)))[self.encoder]

    def find_row(self, picture_id: int) -> int | None:
        """Return the row of `picture_id`, or None if it is not in the snapshot."""
        picture_ids = self.images.picture_ids
        row = int(np.searchsorted(picture_ids, picture_id))
        return row if row < len(picture_ids) and picture_ids[row] == picture_id else None

    def get_crop_keys(self, rows: RowIndices) -> list[str]:
        """Return the keys under which the features and thumbnails of `rows` are stored."""
        return self.images.catalogue_table.pictures["view"].array.take(np.asarray(rows, int)).tolist()

    def compute_dismissed_mask(self, problem: str) -> Mask:
        """Return the rows for which a user has dismissed `problem`, on the picture itself or on a copy."""
        original_ids = self.images.catalogue_table.identity_groups.original_ids
        dismissed_ids = [
            decision.picture_id for decision in self.dismissals if decision.name == problem and decision.picture_id
        ]
        return np.isin(original_ids[self.images.picture_ids], original_ids[dismissed_ids])

    def read_features(self, encoders: Sequence[Encoder], rows: RowIndices) -> dict[Encoder, Floats]:
        """Return a `(len(rows), dimension)` matrix for each encoder, whose features must already be stored."""
        crop_keys = self.get_crop_keys(rows)
        with connect(self.collection_directory) as database, transaction(database, "DEFERRED"):
            return {
                encoder: read_features(database, crop_keys, self.get_encoder_config(encoder)) for encoder in encoders
            }

    def get_source_images(self, rows: RowIndices) -> list[SourceImage]:
        """Return the original file, its expected content hash and its crop for each of `rows`."""
        locations = self.images.frame["path"].iloc[list(rows)].fillna("").tolist()
        crops = self.images.frame["crop"].iloc[list(rows)].fillna("").tolist()
        return [
            SourceImage(
                get_local_path(self.collection_directory, location),
                crop_key[:CONTENT_HASH_LENGTH],
                Crop.parse(crop) if crop else Crop(),
            )
            for crop_key, location, crop in zip(self.get_crop_keys(rows), locations, crops, strict=True)
        ]

    def read_thumbnails(self, rows: RowIndices) -> list[bytes]:
        """Return the encoded thumbnail of each of `rows`."""
        with connect(self.collection_directory) as database:
            return [read_thumbnail(database, crop_key) for crop_key in self.get_crop_keys(rows)]

    def get_encoder_config(self, encoder: Encoder) -> EncoderConfig:
        """Return the name and precision under which the features of `encoder` are stored."""
        precision = self.encoder_config.precision
        if precision == "int8" and not encoder.int8_ranges_file:
            precision = list_precisions(encoder)[0]
        return EncoderConfig(str(encoder), precision)


def check_not_empty(snapshot: Snapshot) -> None:
    """Raise `SfumatoError` if `snapshot` has no pictures."""
    if not len(snapshot):
        raise SfumatoError("The collection holds no pictures.", hints.ADD_PICTURES)


class SnapshotProvider:
    """A thread-safe holder of a collection's latest snapshot and of the cache that its snapshots share."""

    def __init__(self, collection_directory: Path, include_pending: bool = False) -> None:
        self.collection_directory = collection_directory
        self._include_pending = include_pending
        self._cache = Cache(collection_directory)
        self._lock = threading.Lock()
        self._latest_snapshot: Snapshot | None = None

    def get_current(self) -> Snapshot:
        """Return the latest snapshot, taking a new one if the collection has changed."""
        with self._lock:
            if self._latest_snapshot is None or not self._latest_snapshot.is_current():
                self._latest_snapshot = Snapshot(self.collection_directory, self._cache, self._include_pending)
            return self._latest_snapshot

    @functools.cached_property
    def including_pending(self) -> SnapshotProvider:
        """A provider, with its own cache, whose snapshots include the pictures that have no features yet."""
        return SnapshotProvider(self.collection_directory, include_pending=True)
