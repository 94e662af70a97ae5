"""Compute and store the features that a snapshot's pictures lack."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from sfumato import hints
from sfumato.arrays import Floats, Matrix, Pixels
from sfumato.collection.features.commits import commit_in_batches
from sfumato.collection.features.encoder_config import get_or_create_encoder_config
from sfumato.collection.model.snapshot import UPGRADE_REQUIRED_MESSAGE, RowIndices, Snapshot
from sfumato.encoders.encoder import Encoder, FeaturesByEncoder
from sfumato.encoders.pipeline import encode_stream
from sfumato.encoders.registry import DEFAULT_ENCODER
from sfumato.errors import SfumatoError
from sfumato.pictures.transforms import SourceImage
from sfumato.progress import track_progress
from sfumato.store.database import Database, connect
from sfumato.store.features import read_encoded_crop_keys, write_features


@dataclass(frozen=True)
class FeatureStore:
    """Write access to the derived data of a snapshot's pictures.

    A function that takes a `FeatureStore` may encode pictures and store the results. One that needs only stored
    data takes the `snapshot`.
    """

    snapshot: Snapshot

    def get_or_compute_features(
        self, encoders: Iterable[Encoder], rows: RowIndices | None = None
    ) -> dict[Encoder, Floats]:
        """Return a `(len(rows), dimension)` matrix for each encoder, storing any missing features first.

        Raises:
            PictureError: If a picture must be encoded and its file is unreadable or has changed.
        """
        unique_encoders = list(dict.fromkeys(encoders))
        if rows is None:
            rows = range(len(self.snapshot))
        self._encode_missing(unique_encoders, rows)
        return self.snapshot.read_features(unique_encoders, rows)

    def get_or_compute_matrix(
        self, name: str, cache_key: object, encoders: Sequence[Encoder], compute: Callable[[FeaturesByEncoder], Floats]
    ) -> Matrix:
        """Return a matrix with a row for each picture, cached on disk under `name`.

        Args:
            name: The name of the cache entry.
            cache_key: Everything besides the features that the result depends on.
            encoders: The encoders whose features `compute` receives.
            compute: Maps the features of a batch of pictures to their rows.
        """
        snapshot = self.snapshot

        def load_matrix() -> Matrix:
            self._encode_missing(encoders, range(len(snapshot)))
            disk_key = cache_key, [snapshot.get_encoder_config(encoder) for encoder in encoders]
            return snapshot.cache.get_or_compute_rows(
                name, disk_key, snapshot.images.row_keys, lambda rows: compute(snapshot.read_features(encoders, rows))
            )

        return snapshot.cache.get_or_compute(name, (snapshot.pictures_cache_key, cache_key), load_matrix)

    def _encode_missing(self, encoders: Sequence[Encoder], rows: RowIndices) -> None:
        """Store the features that `rows` lack, decoding each picture once for all `encoders`."""
        snapshot = self.snapshot
        other_encoders = [encoder for encoder in dict.fromkeys(encoders) if encoder != snapshot.encoder]
        if not other_encoders:
            return
        if snapshot.needs_upgrade and any(encoder.name == DEFAULT_ENCODER.name for encoder in other_encoders):
            raise SfumatoError(UPGRADE_REQUIRED_MESSAGE, hints.UPGRADE_COLLECTION)
        with connect(snapshot.collection_directory) as database:
            stored_keys = {
                encoder: read_encoded_crop_keys(database, snapshot.get_encoder_config(encoder))
                for encoder in other_encoders
            }
            pending_rows: dict[tuple[Encoder, ...], dict[str, int]] = defaultdict(dict)
            for row in rows:
                crop_key = snapshot.images.crop_keys[row]
                missing_encoders = tuple(encoder for encoder in other_encoders if crop_key not in stored_keys[encoder])
                if missing_encoders:
                    pending_rows[missing_encoders][crop_key] = row
            for missing_encoders, rows_by_key in pending_rows.items():
                self._encode_rows(database, missing_encoders, rows_by_key)

    def _encode_rows(self, database: Database, encoders: Sequence[Encoder], rows_by_key: dict[str, int]) -> None:
        """Encode and store the pictures of `rows_by_key`, which maps each crop key to a row that has it."""

        def write_result(result: tuple[str, list[Floats] | None]) -> None:
            crop_key, vectors = result
            for encoder, vector in zip(encoders, vectors or (), strict=True):
                write_features(database, crop_key, self.snapshot.get_encoder_config(encoder), vector)

        source_images = self.snapshot.get_source_images(list(rows_by_key.values()))
        items = zip(rows_by_key, source_images, strict=True)
        precision = get_or_create_encoder_config(database).precision
        results = encode_stream(items, _read_pixels, encoders, precision, len(rows_by_key))
        description = f"Encoding with {', '.join(map(str, encoders))}"
        commit_in_batches(database, track_progress(results, len(rows_by_key), description), write_result)


def _read_pixels(item: tuple[str, SourceImage], short_side: int) -> tuple[str, Pixels]:
    """Decode the original of `item`, and return its pixels with its crop key."""
    crop_key, source_image = item
    return crop_key, source_image.load_pixels(short_side)
