"""The vectors of the collection's pictures in a space, and the index that searches them."""

import functools
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from sfumato.arrays import Matrix, find_indices
from sfumato.collection.features.feature_store import FeatureStore
from sfumato.errors import SfumatoError
from sfumato.evaluation.splits import Mask
from sfumato.similarity.metric_learning import make_initial_metric
from sfumato.similarity.search.index import MAX_EXACT_SEARCH_ROWS, BinaryCodeIndex, SimHashEncoder, VectorIndex
from sfumato.similarity.spaces import Space
from sfumato.store.database import run_query
from sfumato.store.spaces import list_imported_spaces, read_imported_vectors

UNTRAINED_SPACE_NAME = "untrained"
# The centre of the SimHash projection is the mean of every nth row.
CENTRE_SAMPLE_STRIDE = 32


class SpaceVectors:
    """The vectors of a snapshot's pictures in one space. Every space name in a collection is resolved here.

    Attributes:
        name: The space's name or directory.
        model: The model that computes the vectors, or None if a user imported them.
    """

    def __init__(self, feature_store: FeatureStore, name: str | Path) -> None:
        snapshot = feature_store.snapshot
        self._feature_store = feature_store
        self._snapshot = snapshot
        self.name = name
        is_imported = name in run_query(snapshot.collection_directory, list_imported_spaces)
        self.model = None if is_imported else Space.from_name(name, snapshot.collection_directory)

    @functools.cached_property
    def vectors(self) -> Matrix:
        """The `(pictures, dimension)` matrix, with a row of NaN for a picture that has no vector."""
        if model := self.model:
            return self._feature_store.get_or_compute_matrix(
                f"vectors in {self.name}", model.fingerprint, [model.encoder], model.embed
            )
        snapshot = self._snapshot
        picture_ids, imported_vectors = run_query(snapshot.collection_directory, read_imported_vectors, str(self.name))
        vector_indices = find_indices(np.arange(len(snapshot)), snapshot.images.find_rows(picture_ids))
        return np.where(vector_indices[:, None] >= 0, imported_vectors[vector_indices], np.float32("nan"))

    @property
    def has_vector(self) -> Mask:
        """Which rows have a vector. Only an imported space can lack some."""
        return np.ones(len(self._snapshot), bool) if self.model else ~np.isnan(self.vectors[:][:, 0])

    @property
    def fingerprint(self) -> str:
        """A digest that changes with anything that changes the vectors."""
        return self.model.fingerprint if self.model else str(zlib.crc32(self.vectors[self.has_vector].data))

    @property
    def index(self) -> VectorIndex:
        """The cached nearest-neighbour index of the vectors."""
        mask_bytes = None if self.model else self.has_vector.tobytes()
        cache_key = self._snapshot.pictures_cache_key, self.fingerprint, mask_bytes
        return self._snapshot.cache.get_or_compute(("index", self.name), cache_key, self._build_index)

    def _build_index(self) -> VectorIndex:
        """Return an exact index for a small collection or an imported space, and otherwise a SimHash index."""
        snapshot = self._snapshot
        vectors = self.vectors
        if len(vectors) <= MAX_EXACT_SEARCH_ROWS or not self.model:
            return VectorIndex(vectors)
        # Only the earliest pictures are sampled, so that adding more leaves the cached codes valid.
        sample_rows = np.arange(0, MAX_EXACT_SEARCH_ROWS, CENTRE_SAMPLE_STRIDE)
        simhash = SimHashEncoder(vectors[sample_rows].mean(axis=0))
        cache_key = snapshot.encoder_config, self.fingerprint, simhash.centre.tobytes()
        codes = snapshot.cache.get_or_compute_rows(
            f"the index of {self.name}", cache_key, snapshot.images.row_keys, lambda rows: simhash(vectors[rows])
        )
        return BinaryCodeIndex(vectors, simhash, codes[:])


def load_initial_style_space(name: str | Path | None, collection_directory: Path) -> Space:
    """Load the style space from which metric learning starts.

    A `name` of None means the shipped `style`. `UNTRAINED_SPACE_NAME` means that space with its metric reset.

    Raises:
        SfumatoError: If `name` is not a style space.
    """
    base_name = "style" if name is None or name == UNTRAINED_SPACE_NAME else name
    space = Space.from_name(base_name, collection_directory)
    if space.card["model"] != "style":
        raise SfumatoError(f"{name} is not a style space.", "Start from style, or from one that was adapted from it.")
    if name != UNTRAINED_SPACE_NAME:
        return space
    float_arrays = {key: array for key, array in space.arrays.items() if array.dtype.kind == "f"}
    initial_metric = make_initial_metric(len(float_arrays["metric"]))
    return replace(space, arrays=float_arrays | {"metric": initial_metric})
