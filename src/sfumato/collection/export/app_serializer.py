"""Page payloads for the app, which add file paths, corrections and traits to those of a static site."""

from pathlib import Path
from typing import Any, override

import numpy as np
import pandas as pd

from sfumato.arrays import Integers
from sfumato.collection.export.page_serializer import PageSerializer
from sfumato.collection.export.page_tables import build_full_table
from sfumato.collection.export.payloads import AppWorkPayload, AtlasPayload, TraitColumnPayload
from sfumato.collection.features.feature_store import FeatureStore
from sfumato.collection.features.traits import encode_trait_column
from sfumato.collection.model.locations import get_local_path, read_file_stat_signature
from sfumato.collection.model.snapshot import SnapshotProvider
from sfumato.recognition.traits.vocabulary import TRAIT_LABELS


class AppPageSerializer(PageSerializer):
    """Serialises the whole collection, with private data. Sites and dossiers must not use it."""

    # A request reads only a few rows.
    _PREDICTION_BATCH_SIZE = 1
    _SHEET_CACHE_NAME = "the app's sheet"

    @override
    def serialize_atlas(self) -> AtlasPayload:
        atlas = super().serialize_atlas()
        if not self.encoded_snapshot.needs_upgrade:
            atlas["traits"] = TRAIT_LABELS
        return atlas

    @override
    def serialize_work(self, row: int) -> AppWorkPayload:
        images = self.snapshot.images
        work_id = images.frame["work_id"].iat[row]
        path = images.frame["path"].iat[row]
        crop = images.frame["crop"].iat[row]
        local_path = get_local_path(self.snapshot.collection_directory, path)
        return {
            **super().serialize_work(row),
            "path": path,
            "crop": crop if isinstance(crop, str) else "",
            "width": int(images.frame["pixel_width"].iat[row]),
            "height": int(images.frame["pixel_height"].iat[row]),
            "artist_name": self.get_cell_text("artist_name", row) if "artist" in self.roles else "",
            "missing": read_file_stat_signature(local_path) is None,
            "catalogued": any(pd.notna(cells.iat[row]) for cells in images.catalogue_table.columns.values()),
            "corrected": [column for column, values_by_work in images.corrections.items() if work_id in values_by_work],
            "original_columns": images.original_columns,
        }

    def serialize_trait(self, name: str) -> TraitColumnPayload:
        """Return the trait `name` of every encoded picture as a dictionary-encoded column."""
        values, codes, is_ordered = encode_trait_column(self.feature_store, name)
        return {
            "ids": self.encoded_snapshot.images.picture_ids.tolist(),
            "values": values,
            "codes": codes.tolist(),
            "ordered": is_ordered,
        }

    @override
    def _to_indexable(self, cells: pd.Series) -> Any:
        return cells.array

    @override
    def _get_encoded_rows(self) -> Integers:
        return np.arange(len(self.encoded_snapshot))

    @override
    def _get_default_title(self, row: int) -> str:
        return Path(self.snapshot.images.frame["path"].iat[row]).name


def get_app_serializer(snapshot_provider: SnapshotProvider) -> AppPageSerializer:
    """Return the cached serialiser of the current collection, including the pictures that are not encoded yet."""
    encoded_snapshot = snapshot_provider.get_current()
    if encoded_snapshot.has_pending:
        full_snapshot = snapshot_provider.including_pending.get_current()
    else:
        full_snapshot = encoded_snapshot

    def create_serializer() -> AppPageSerializer:
        table = build_full_table(full_snapshot, encoded_snapshot)
        return AppPageSerializer(full_snapshot, table, FeatureStore(encoded_snapshot))

    return encoded_snapshot.cache.get_or_compute("exhibit", (full_snapshot, encoded_snapshot), create_serializer)
