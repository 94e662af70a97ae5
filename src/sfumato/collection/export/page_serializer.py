"""Serialisation of the atlas and the work pages, shared by the app, static sites and dossiers."""

import functools
import hashlib
import io
import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

from sfumato.arrays import ROWS_PER_CHUNK, Floats, Integers, find_indices
from sfumato.catalogue.multivalue import split_cell_values
from sfumato.collection.export.page_tables import PageTable
from sfumato.collection.export.payloads import (
    AtlasPayload,
    CaptionPayload,
    CategoricalPayload,
    LayoutPayload,
    PreviewPayload,
    PreviewWorkPayload,
    RecordColumnPayload,
    WorkPayload,
    YearsPayload,
)
from sfumato.collection.features.feature_store import FeatureStore
from sfumato.collection.features.layouts import get_or_compute_coordinates
from sfumato.collection.features.predictions import build_constraint_masks, predict_styles_with_metadata
from sfumato.collection.features.vectors import SpaceVectors
from sfumato.collection.model.image_table import get_year_ranges
from sfumato.collection.model.snapshot import UPGRADE_REQUIRED_MESSAGE, Snapshot
from sfumato.errors import SfumatoError
from sfumato.evaluation.splits import Mask
from sfumato.hints import UPGRADE_COLLECTION, Hint, Interface, format_message
from sfumato.pictures.transforms import encode_jpeg
from sfumato.recognition.kinds.model import StringArray
from sfumato.recognition.styles import STYLES
from sfumato.recognition.styles.gating import StylePredictions
from sfumato.similarity.layout import compute_layout
from sfumato.store.cache import compute_digest

SPRITES_PER_SIDE = 32
SPRITES_PER_SHEET = SPRITES_PER_SIDE**2
# The side of a sprite in pixels, by the maximum number of works whose sheets fit in about 130 MB of video memory.
SPRITE_SIZE_BY_MAX_COUNT = {24_000: 32, 100_000: 16}
MIN_SPRITE_SIZE = 8
MIN_ASPECT_RATIO = 0.05
MAX_ASPECT_RATIO = 20
UNQUALIFIED_ARTIST_LABEL = "by the artist"


class _StyleBatch(NamedTuple):
    """The style predictions for consecutive encoded rows.

    Attributes:
        predictions: The predictions from the pictures and their records.
        image_only_headings: The style headings that are predicted from the pictures alone.
        used_field_masks: For each field, the rows whose prediction it constrained.
    """

    predictions: StylePredictions
    image_only_headings: StringArray
    used_field_masks: dict[str, Mask]


class PageSerializer:
    """Serialises a `PageTable`, which is its only source of record data. Redact the table to redact the pages.

    Attributes:
        snapshot: The pictures, including any that are not encoded yet. A `row` argument is an index into it.
        feature_store: The features of those pictures of `snapshot` that are encoded.
        encoded_snapshot: The snapshot of `feature_store`.
        rows: The rows of the works to show.
        columns: The names of the columns to show.
        roles: The column that holds each field that is shown.
    """

    # A site reads every row, so it predicts many at once.
    _PREDICTION_BATCH_SIZE = ROWS_PER_CHUNK
    _SHEET_CACHE_NAME = "a site's sheet"

    def __init__(self, snapshot: Snapshot, table: PageTable, feature_store: FeatureStore) -> None:
        self.snapshot = snapshot
        self.feature_store = feature_store
        self.encoded_snapshot = feature_store.snapshot
        self.rows = table.rows
        self.columns = list(table.columns)
        self.roles = {name: name for name in snapshot.images.field_names if name in table.columns}
        self._table = table
        self._cells = table.parsed_columns | table.columns
        self._indexable_cells: dict[str, Any] = {}
        self._get_style_batch = functools.lru_cache(maxsize=1)(self._predict_style_batch)

    def get_cell_text(self, column: str, row: int) -> str:
        """Return the text of a cell, or "" if the cell is missing or is not text."""
        if column not in self._indexable_cells:
            self._indexable_cells[column] = self._to_indexable(self._cells[column])
        cell = self._indexable_cells[column][row]
        return cell if isinstance(cell, str) else ""

    def _to_indexable(self, cells: pd.Series) -> Any:
        """Return `cells` in the form that is fastest for reading every row."""
        return cells.tolist()

    def serialize_atlas(self) -> AtlasPayload:
        """Return the overview of all works that the atlas loads first."""
        images = self.snapshot.images
        frame = images.frame[["picture_id", "crop", "pixel_width", "pixel_height"]].iloc[self.rows]
        encoded_rows = find_indices(images.picture_ids[self.rows], self.encoded_snapshot.images.picture_ids)
        aspect_ratios = _compute_aspect_ratios(frame).round(2).clip(MIN_ASPECT_RATIO, MAX_ASPECT_RATIO)
        headings = self._encode_style_headings(encoded_rows)
        notice = None
        if self.encoded_snapshot.needs_upgrade:
            notice = format_message(UPGRADE_REQUIRED_MESSAGE, UPGRADE_COLLECTION, Interface.APP)
        return {
            "ids": frame["picture_id"].tolist(),
            "aspects": aspect_ratios.tolist(),
            "style_names": headings["values"],
            "styles": headings["codes"],
            "known_styles": [style.name for style in STYLES.values()],
            "waiting": int((encoded_rows < 0).sum()),
            "notice": notice,
            **self._serialize_years(),
            "columns": self.columns,
            "roles": self.roles,
            "traits": {},
            "sheets": self.sprite_sheet_fingerprints,
            "sheet_cells": SPRITES_PER_SIDE,
            "cell_side": self._sprite_size,
        }

    def _encode_style_headings(self, encoded_rows: Integers) -> CategoricalPayload:
        """Return the style, or else the kind and tradition, of each of `encoded_rows`. -1 is a picture not encoded."""
        codes = np.full(len(encoded_rows), -1)
        is_encoded = encoded_rows >= 0
        if self.encoded_snapshot.needs_upgrade or not is_encoded.any():
            return {"values": [], "codes": codes.tolist()}
        predictions = predict_styles_with_metadata(
            self.feature_store, encoded_rows[is_encoded], self._table.prediction_fields
        )
        codes[is_encoded], headings = pd.factorize(predictions.format_headings())
        return {"values": headings.tolist(), "codes": codes.tolist()}

    def _serialize_years(self) -> YearsPayload:
        """Return the midpoint of each work's date, and the first and last year, by which the atlas filters."""
        if "date" not in self.roles:
            return {"years": None}
        parsed_columns = self._table.parsed_columns
        start_years = parsed_columns["year_start"].to_numpy(float, na_value=np.nan)[self.rows]
        end_years = parsed_columns["year_end"].to_numpy(float, na_value=np.nan)[self.rows]
        return {
            "years": _round_years((start_years + end_years) / 2),
            "first_years": _round_years(start_years),
            "last_years": _round_years(end_years),
        }

    def serialize_layout(self, space: str) -> LayoutPayload:
        """Return the map coordinates of the works that have any in `space`. A subset gets a separate layout."""
        snapshot = self.encoded_snapshot
        rows = self._get_encoded_rows()
        if len(rows) == len(snapshot):
            coordinates = get_or_compute_coordinates(self.feature_store, space)
        else:
            space_vectors = SpaceVectors(self.feature_store, space)
            rows_digest = compute_digest(snapshot.images.row_keys[rows])
            cache_key = snapshot.encoder_config, space_vectors.fingerprint, rows_digest
            coordinates = snapshot.cache.get_or_compute_array(
                f"a site's map of {space}", cache_key, lambda: compute_layout(space_vectors.vectors, rows)
            )
        has_coordinates = ~np.isnan(coordinates[:, 0])
        x, y = coordinates[has_coordinates].astype(float).round(1).T.tolist()
        return {"ids": snapshot.images.picture_ids[rows[has_coordinates]].tolist(), "x": x, "y": y}

    def _get_encoded_rows(self) -> Integers:
        """Return the rows of `encoded_snapshot` that are shown."""
        return self.rows

    def serialize_column(self, index: int) -> RecordColumnPayload:
        """Return `columns[index]`, dictionary-encoded. The artist column holds canonical names.

        Raises:
            SfumatoError: If `index` is out of range.
        """
        if not 0 <= index < len(self.columns):
            raise SfumatoError(f"There is no column at index {index}.", Hint(cli="", python="", app="Reload the page."))
        name = self.columns[index]
        cells = self._cells[name]
        qualifiers = None
        if name == self.roles.get("artist"):
            cells = self._table.parsed_columns["artist_name"].where(cells.notna())
            qualifiers = self._encode_qualifiers(cells.notna())
        codes, values = pd.factorize(cells.iloc[self.rows].replace("", None))
        items_by_code = {}
        for code, value in enumerate(values):
            items = split_cell_values(name, value)
            if len(items) > 1:
                items_by_code[str(code)] = items
        return {
            "ids": self.snapshot.images.picture_ids[self.rows].tolist(),
            "values": values.tolist(),
            "codes": codes.tolist(),
            "lists": items_by_code,
            "qualifiers": qualifiers,
        }

    def _encode_qualifiers(self, has_artist: pd.Series) -> CategoricalPayload:
        """Return each work's artist qualifier. Code 0 is an unqualified artist, and -1 is no artist."""
        qualifiers = self._table.parsed_columns["artist_qualifier"].fillna(UNQUALIFIED_ARTIST_LABEL)
        qualifiers = qualifiers.where(has_artist).iloc[self.rows]
        distinct_qualifiers = set(qualifiers.dropna().unique()) - {UNQUALIFIED_ARTIST_LABEL}
        values = [UNQUALIFIED_ARTIST_LABEL, *sorted(distinct_qualifiers)]
        return {"values": values, "codes": pd.Index(values).get_indexer(qualifiers).tolist()}

    def serialize_caption(self, row: int) -> CaptionPayload:
        """Return the id, title, artist and date of the work in `row`. The artist is qualified and canonical."""
        artist = self._get_field_text("artist", row)
        canonical_name = self.get_cell_text("artist_name", row) if artist else ""
        if canonical_name:
            artist = f"{self.get_cell_text('artist_qualifier', row)} {canonical_name}".strip()
        return {
            "id": int(self.snapshot.images.picture_ids[row]),
            "title": self._get_field_text("title", row) or self._get_default_title(row),
            "artist": artist,
            "date": self._get_field_text("date", row),
        }

    def _get_field_text(self, field: str, row: int) -> str:
        """Return the text of `field` in `row`, or "" if that field is not shown."""
        return self.get_cell_text(field, row) if field in self.roles else ""

    def _get_default_title(self, row: int) -> str:
        """Return the title of a work whose record has none."""
        return "Untitled"

    def serialize_work(self, row: int) -> WorkPayload:
        """Return the caption, record and predicted style of the work in `row`."""
        record = []
        for column in self._table.record_columns:
            if text := self.get_cell_text(column, row):
                record.append([column, text])
        encoded_row = self.encoded_snapshot.find_row(int(self.snapshot.images.picture_ids[row]))
        style = None
        if encoded_row is not None and not self.encoded_snapshot.needs_upgrade:
            style = self._serialize_style(encoded_row)
        return {**self.serialize_caption(row), "record": record, "roles": self.roles, "style": style}

    def _serialize_style(self, encoded_row: int) -> dict[str, Any]:
        """Return the predicted kind, tradition and style of a row of `encoded_snapshot`.

        `by_look` is the heading from the picture alone, and `uses` lists the fields that constrained the other values.
        """
        index_in_batch = encoded_row % self._PREDICTION_BATCH_SIZE
        batch_start = encoded_row - index_in_batch
        batch_end = min(batch_start + self._PREDICTION_BATCH_SIZE, len(self.encoded_snapshot))
        batch = self._get_style_batch(range(batch_start, batch_end))
        return {
            **batch.predictions.describe_row(index_in_batch),
            "by_look": batch.image_only_headings[index_in_batch],
            "uses": [field for field, is_used in batch.used_field_masks.items() if is_used[index_in_batch]],
        }

    def _predict_style_batch(self, encoded_rows: range) -> _StyleBatch:
        """Predict the styles of `encoded_rows`, both with and without their records."""
        rows = np.array(encoded_rows)
        fields = self._table.prediction_fields
        kind_masks, tradition_masks = build_constraint_masks(fields, rows)
        used_field_masks: dict[str, Any] = {"kind": kind_masks.any(axis=1), "place": tradition_masks.any(axis=1)}
        if "date" in fields:
            has_years = ~np.isnan(get_year_ranges(self.encoded_snapshot.images, rows)).all(axis=0)
            used_field_masks["date"] = has_years & fields["date"].iloc[rows].notna().to_numpy()
        return _StyleBatch(
            predictions=predict_styles_with_metadata(self.feature_store, rows, fields),
            image_only_headings=predict_styles_with_metadata(self.feature_store, rows, {}).format_headings(),
            used_field_masks=used_field_masks,
        )

    def serialize_preview(self, start: int, count: int) -> PreviewPayload:
        """Return the pages of up to `count` works from index `start`, each with its style heading on the map."""
        atlas = self.serialize_atlas()
        works: list[PreviewWorkPayload] = []
        for index in range(len(self.rows))[start : start + count]:
            code = atlas["styles"][index]
            heading = atlas["style_names"][code] if code >= 0 else None
            works.append({**self.serialize_work(int(self.rows[index])), "looks": heading})
        return {"total": len(self.rows), "columns": self.columns, "works": works}

    @functools.cached_property
    def _sprite_size(self) -> int:
        """The side of a sprite in pixels."""
        for max_count, sprite_size in SPRITE_SIZE_BY_MAX_COUNT.items():
            if len(self.rows) <= max_count:
                return sprite_size
        return MIN_SPRITE_SIZE

    @functools.cached_property
    def sprite_sheet_fingerprints(self) -> list[str]:
        """A hash of the sprite size and the cropped pictures of each sprite sheet."""
        crop_keys = self.snapshot.images.crop_keys
        fingerprints = []
        for index in range(math.ceil(len(self.rows) / SPRITES_PER_SHEET)):
            sheet_keys = " ".join(crop_keys[row] for row in self._get_sheet_rows(index))
            fingerprints.append(hashlib.sha256(f"{self._sprite_size} {sheet_keys}".encode()).hexdigest()[:16])
        return fingerprints

    def _get_sheet_rows(self, index: int) -> Integers:
        """Return the rows of the works on sprite sheet `index`."""
        return self.rows[index * SPRITES_PER_SHEET : (index + 1) * SPRITES_PER_SHEET]

    def render_sprite_sheet(self, index: int) -> bytes:
        """Return sprite sheet `index` as a JPEG, which is cached on disk."""
        return self.snapshot.cache.get_or_compute_bytes(
            f"{self._SHEET_CACHE_NAME} {index}",
            self.sprite_sheet_fingerprints[index],
            lambda: self._draw_sprite_sheet(index),
        )

    def _draw_sprite_sheet(self, index: int) -> bytes:
        """Resize the thumbnails to squares and tile them in row-major order. A missing thumbnail stays grey."""
        sprite_size = self._sprite_size
        sheet_size = SPRITES_PER_SIDE * sprite_size
        sheet = Image.new("RGB", (sheet_size, sheet_size), "grey")
        for sprite_index, jpeg in enumerate(self.snapshot.read_thumbnails(self._get_sheet_rows(index))):
            if not jpeg:
                continue
            thumbnail = Image.open(io.BytesIO(jpeg))
            thumbnail.draft("RGB", (sprite_size, sprite_size))  # Decode at a reduced scale, which is faster.
            sprite = thumbnail.resize((sprite_size, sprite_size), Image.Resampling.BILINEAR)
            grid_row, grid_column = divmod(sprite_index, SPRITES_PER_SIDE)
            sheet.paste(sprite, (grid_column * sprite_size, grid_row * sprite_size))
        return encode_jpeg(np.asarray(sheet), quality=80)


def _compute_aspect_ratios(frame: pd.DataFrame) -> Floats:
    """Return width / height after cropping, from the columns `crop`, `pixel_width` and `pixel_height` of `frame`."""
    crop_codes, distinct_crops = pd.factorize(frame["crop"].fillna("0,0,1,1"))
    distinct_edges = np.array([crop.split(",") for crop in distinct_crops], float).reshape(-1, 4)
    left, top, right, bottom = distinct_edges[crop_codes].T
    uncropped_ratios = (frame["pixel_width"] / frame["pixel_height"]).to_numpy(float)
    return uncropped_ratios * ((right - left) / (bottom - top))


def _round_years(years: Floats) -> list[int | None]:
    """Round `years` to integers, with None for NaN."""
    return [None if math.isnan(year) else round(year) for year in years.tolist()]
