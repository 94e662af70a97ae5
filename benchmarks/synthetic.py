"""Build collections of any size without encoding, by repeating the portraits with perturbed features."""

import contextlib
import hashlib
import io
import shutil
import sqlite3
from pathlib import Path

import numpy as np
import pandas as pd
from common import PORTRAITS, WORK_DIRECTORY, build_portrait_collection
from PIL import Image

from sfumato import Collection
from sfumato.arrays import l2_normalize, split_rows
from sfumato.collection.model.locations import read_file_stat_signature
from sfumato.collection.model.snapshot import Snapshot
from sfumato.encoders.registry import DEFAULT_ENCODER
from sfumato.store.features import write_encoder_config, write_features, write_thumbnail
from sfumato.store.pictures import ContentRow, insert_picture, upsert_file, write_content

# A larger collection has no image files, and thumbnails of 16 × 16 pixels.
MAX_WORKS_WITH_FILES = 100_000
FILES_PER_DIRECTORY = 1000
FULL_CROP = "0,0,1,1"


def perturb_features(
    real_features: np.ndarray, mean: np.ndarray, rows: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return `real_features[rows]` plus the difference of two random rows, so that no two are near-duplicates.

    The result is rescaled to the variance of the real features, and each block is L2-normalised.
    """
    added_rows, subtracted_rows = rng.integers(len(real_features), size=(2, len(rows)))
    deviations = real_features[rows] - mean + real_features[added_rows] - real_features[subtracted_rows]
    features = mean + deviations / np.float32(3**0.5)
    blocks = l2_normalize(features.reshape(len(rows), DEFAULT_ENCODER.block_count, -1))
    return blocks.reshape(len(rows), -1).astype("<f2")


def shrink_thumbnail(jpeg: bytes) -> bytes:
    """Return `jpeg` resized to 16 × 16 pixels."""
    buffer = io.BytesIO()
    Image.open(io.BytesIO(jpeg)).resize((16, 16)).save(buffer, "JPEG", optimize=True)
    return buffer.getvalue()


def build_synthetic_collection(work_count: int) -> Path:
    """Return a directory with `collection`, `pictures` and `catalogue.csv`, building it unless it is complete.

    The catalogue is not added to the collection.
    """
    directory = WORK_DIRECTORY / f"synthetic-{work_count}"
    catalogue_path = directory / "catalogue.csv"
    if catalogue_path.exists():
        return directory

    shutil.rmtree(directory, ignore_errors=True)
    Collection(directory / "collection").create()
    source_snapshot = build_portrait_collection().snapshot()
    source_rows = np.resize(np.random.default_rng(0).permutation(len(source_snapshot)), work_count)
    with contextlib.closing(sqlite3.connect(directory / "collection/collection.sqlite")) as database:
        database.executescript("PRAGMA journal_mode = OFF; PRAGMA cache_size = -1000000")
        filenames = populate_database(database, directory, source_snapshot, source_rows)
        database.commit()
        database.execute("PRAGMA journal_mode = WAL")

    images = source_snapshot.images
    catalogue_columns = pd.read_csv(PORTRAITS.catalogue_path, nrows=0).columns.intersection(images.frame.columns)
    records = images.frame[catalogue_columns].drop(columns=images.columns_by_role["file"])
    records.iloc[source_rows].assign(file=filenames).to_csv(catalogue_path, index=False)
    return directory


def populate_database(
    database: sqlite3.Connection, directory: Path, source_snapshot: Snapshot, source_rows: np.ndarray
) -> list[str]:
    """Insert a picture for each of `source_rows`, and return their paths relative to `directory / "pictures"`."""
    rng = np.random.default_rng(1)
    real_features = source_snapshot.primary_features.astype("f4")
    mean = real_features.mean(axis=0)
    has_files = len(source_rows) <= MAX_WORKS_WITH_FILES
    thumbnails = source_snapshot.read_thumbnails(range(len(source_snapshot)))
    if not has_files:
        thumbnails = [shrink_thumbnail(thumbnail) for thumbnail in thumbnails]
    image_sizes = source_snapshot.images.frame[["pixel_width", "pixel_height"]].to_numpy().tolist()
    write_encoder_config(database, source_snapshot.encoder_config)

    filenames: list[str] = []
    for rows in split_rows(source_rows):
        for row, features in zip(rows.tolist(), perturb_features(real_features, mean, rows, rng), strict=True):
            index = len(filenames)
            filename = f"{index // FILES_PER_DIRECTORY}/{index}.jpg"
            filenames.append(filename)
            path = directory / "pictures" / filename
            # Decoders ignore the trailing bytes, which give each file a distinct hash.
            jpeg = thumbnails[row] + filename.encode()
            content_hash = hashlib.sha256(jpeg).hexdigest()
            stat_signature = None
            if has_files:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(jpeg)
                stat_signature = read_file_stat_signature(path)

            width, height = image_sizes[row]
            content = ContentRow(
                content_hash=content_hash,
                canonical_hash=content_hash,
                quarter_turns=0,
                width=width,
                height=height,
                border_crop=FULL_CROP,
                brightness=row,
                contrast=index + 1,
                downsampled_image=None,
            )
            picture_id = insert_picture(database, content_hash, content_hash, None)
            upsert_file(database, str(path), path.parent.name, stat_signature, picture_id)
            write_content(database, content)
            write_thumbnail(database, content_hash, (width, height, FULL_CROP), jpeg)
            write_features(database, content_hash, source_snapshot.encoder_config, features)
    database.execute("UPDATE views SET compared = 1, analysed = 1")
    return filenames
