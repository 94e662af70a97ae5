"""The picture that a query is about, which may be inside or outside the collection."""

import functools
import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from sfumato.arrays import Floats, Integers, Pixels
from sfumato.collection.features.feature_store import FeatureStore
from sfumato.collection.features.vectors import SpaceVectors
from sfumato.collection.model.locations import (
    PictureReference,
    find_referenced_files,
    get_local_path,
    read_file_stat_signature,
)
from sfumato.collection.model.snapshot import Snapshot
from sfumato.encoders.encoder import Encoder, FeaturesByEncoder
from sfumato.errors import PictureError, SfumatoError
from sfumato.evaluation.splits import Mask
from sfumato.hints import suggest_listing
from sfumato.inference import extract_features
from sfumato.pictures.decode import load_image
from sfumato.pictures.transforms import load_working_image, make_thumbnail
from sfumato.store.database import run_query


class QueryImage:
    """Uniform access to the pixels, features and vectors of a stored picture or an external file.

    Attributes:
        name: The reference as the caller gave it.
        path: The reference as a path, which is read only if `row` is None.
        row: The snapshot row, or None for an external file or one that has changed since it was added.
    """

    def __init__(self, feature_store: FeatureStore, picture: PictureReference) -> None:
        self.feature_store = feature_store
        self.snapshot = feature_store.snapshot
        self.name = str(picture)
        self.path = Path(self.name).expanduser()
        if self.path.is_dir() and not isinstance(picture, int):
            raise SfumatoError(f"{picture} is a folder.", "Give one picture.")
        self.row = _find_picture_row(self.snapshot, picture)
        if self.row is None and isinstance(picture, int):
            raise SfumatoError(f"There is no picture {picture} in the collection.", suggest_listing("list", "works"))

    def load_for_display(self, max_side: int, cropped: bool) -> Pixels:
        """Return the pixels to display. With `cropped`, use the thumbnail if the file is missing or changed."""
        if self.row is None:
            return load_image(self.path, max_side)
        [source_image] = self.snapshot.get_source_images([self.row])
        try:
            return source_image.load_for_display(max_side, cropped)
        except PictureError:
            # The thumbnail is cropped, so it cannot replace the uncropped picture.
            if not cropped:
                raise
            return np.asarray(Image.open(io.BytesIO(self.thumbnail)))

    def load_features(self, encoders: Sequence[Encoder]) -> FeaturesByEncoder:
        """Return a `(1, dimension)` matrix for each of `encoders`, encoding the picture if necessary."""
        if self.row is not None:
            return self.feature_store.get_or_compute_features(encoders, [self.row])
        stat_signature = read_file_stat_signature(self.path)
        return _encode_external_file(self.path, stat_signature, tuple(encoders), self.snapshot.encoder_config.precision)

    def compute_vector(self, space_vectors: SpaceVectors) -> Floats:
        """Return the picture's vector. An imported space has no model, so there the vector must already be stored."""
        if space_vectors.model:
            return space_vectors.model.embed(self.load_features([space_vectors.model.encoder]))[0]
        if self.row is None or not space_vectors.has_vector[self.row]:
            raise SfumatoError(
                f"{self.name} has no vector in {space_vectors.name!r}.", "Choose a picture that was imported into it."
            )
        return space_vectors.vectors[:][self.row]

    def find_nearest(
        self, space_vectors: SpaceVectors, count: int, allowed_mask: Mask | None = None
    ) -> tuple[Integers, Floats]:
        """Return the rows and distances of the `count` nearest pictures, excluding this one."""
        rows, distances = space_vectors.index.find_nearest(self.compute_vector(space_vectors), count + 1, allowed_mask)
        is_other = rows != self.row
        return rows[is_other][:count], distances[is_other][:count]

    def load_pixels(self, short_side: int) -> Pixels:
        """Return the analysed part of the picture, scaled to `short_side`."""
        if self.row is None:
            return load_working_image(self.path, None, short_side).pixels
        return self.snapshot.get_source_images([self.row])[0].load_pixels(short_side)

    @functools.cached_property
    def thumbnail(self) -> bytes:
        """The JPEG thumbnail of the analysed part of the picture."""
        if self.row is None:
            return make_thumbnail(load_working_image(self.path).pixels)
        return self.snapshot.read_thumbnails([self.row])[0]


@functools.lru_cache(maxsize=16)
def _encode_external_file(
    path: Path, _stat_signature: str | None, encoders: tuple[Encoder, ...], precision: str
) -> FeaturesByEncoder:
    """Encode an external file. `_stat_signature` is part of the cache key, so a changed file is encoded again."""
    return extract_features([path], encoders, precision)


def _find_picture_row(snapshot: Snapshot, picture: PictureReference) -> int | None:
    """Return the snapshot row of `picture`, or None. A path matches only if its file is unchanged or missing."""
    if isinstance(picture, int):
        return snapshot.find_row(picture)
    for file in run_query(snapshot.collection_directory, find_referenced_files, picture):
        if not file.picture_id:
            continue
        if str(picture) == str(file.picture_id):
            return snapshot.find_row(file.picture_id)
        stat_signature = read_file_stat_signature(get_local_path(snapshot.collection_directory, file.path))
        if stat_signature in (file.stat_signature, None):
            return snapshot.find_row(file.picture_id)
    return None
