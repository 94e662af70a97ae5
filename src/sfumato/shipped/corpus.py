"""The training pictures of the three data sets as one table, with features of the originals and of augmented copies."""

import io
import re
import zlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from sfumato.arrays import Floats, Integers, Pixels, truncate_hashes
from sfumato.catalogue.table import fold_text
from sfumato.collection import Collection
from sfumato.collection.model.models import compute_pixel_hashes
from sfumato.collection.model.snapshot import Snapshot
from sfumato.encoders.pipeline import encode_stream
from sfumato.encoders.registry import DEFAULT_ENCODER
from sfumato.evaluation.splits import Mask, find_connected_components
from sfumato.pictures.augmentation import simulate_rescan
from sfumato.pictures.transforms import SourceImage, encode_jpeg
from sfumato.progress import track_progress

WIKIART = "wikiart"
PORTRAITS = "portraits"
MUSEUM = "museum"
# The picture directories of each data set with their catalogues, relative to the data directory.
_SOURCES_BY_DATASET = {
    WIKIART: [(f"wikiart/{subset}", f"wikiart/{subset}/catalogue.csv") for subset in ("styles16", "extra")],
    PORTRAITS: [("portraits/images", "portraits/ThePortraitDataset.csv")],
    MUSEUM: [("museum", "museum/catalogue.csv")],
}
# Augmentation first downsamples to the size of the WikiArt pictures, so that sharpness does not reveal the data set.
REDUCED_SIZE = 176
# The first hexadecimal digit of a picture's content hash selects its augmentation: a simulated rescan for a quarter of
# the pictures, JPEG compression for three eighths, and none for the rest.
RESCAN_HASH_THRESHOLD = "4"
COMPRESSION_HASH_THRESHOLD = "a"
# The upper bound is exclusive.
JPEG_QUALITY_RANGE = (45, 70)
_TEXT_COLUMNS = ["path", "source", "style", "kind", "tradition", "country", "painter", "artist_qualifier", "split"]


@dataclass(frozen=True)
class TrainingCorpus:
    """The pictures of all data sets, with one row for each picture in every field.

    Attributes:
        frame: The columns `_TEXT_COLUMNS` ("" if unknown), `set` (the data set), `start` and `end` (years), `picture`
            and `pixels` (short hashes), and `group`, which is shared by copies of a work and by works of a painter.
        features: The features from the default encoder.
        augmented_features: The features of an augmented copy, or of the picture itself if it has none.
    """

    frame: pd.DataFrame
    features: Floats
    augmented_features: Floats

    def select_rows(self, rows: Mask) -> TrainingCorpus:
        """Return a corpus of the pictures for which `rows` is True."""
        frame = self.frame[rows].reset_index(drop=True)
        return TrainingCorpus(frame, self.features[rows], self.augmented_features[rows])

    def match_column(self, column: str, *values: str) -> Mask:
        """Return a mask of the rows whose `column` is one of `values`."""
        return self.frame[column].isin(values).to_numpy()

    def get_year_ranges(self) -> tuple[Floats, Floats]:
        """Return the earliest and the latest year of each picture, which are NaN if unknown."""
        return self.frame["start"].to_numpy(), self.frame["end"].to_numpy()


def sample_paths(data_directory: Path, stride_by_pattern: Mapping[str, int]) -> list[Path]:
    """Return every nth of the sorted paths that match each glob pattern, where n is the pattern's stride."""
    paths = []
    for pattern, stride in stride_by_pattern.items():
        paths += sorted(data_directory.glob(pattern))[::stride]
    return paths


def build_source_collection(name: str, data_directory: Path, work_directory: Path) -> Collection:
    """Create or update the collection of the data set `name` in `work_directory`."""
    collection = Collection(work_directory / name)
    for picture_directory, catalogue_path in _SOURCES_BY_DATASET[name]:
        collection.add(data_directory / picture_directory, data_directory / catalogue_path)
    return collection


def load_training_corpus(data_directory: Path, work_directory: Path) -> TrainingCorpus:
    """Return the corpus of all data sets, encoding only the pictures that are not cached in `work_directory`."""
    snapshots = {
        name: build_source_collection(name, data_directory, work_directory).snapshot() for name in _SOURCES_BY_DATASET
    }
    frame = pd.concat([_build_frame(name, snapshot) for name, snapshot in snapshots.items()], ignore_index=True)
    # Identity group ids are unique only within one data set.
    identity_groups = pd.factorize(frame["set"] + frame.pop("identity_group").astype(str))[0]
    frame["group"] = find_connected_components(identity_groups, group_painter_names(frame["painter"].tolist()))
    features = np.vstack([snapshot.primary_features for snapshot in snapshots.values()])
    augmented_features = np.vstack(
        [_load_augmented_features(snapshot, rescan_all=name == MUSEUM) for name, snapshot in snapshots.items()]
    )
    return TrainingCorpus(frame, features, augmented_features)


def _build_frame(name: str, snapshot: Snapshot) -> pd.DataFrame:
    """Return the rows of `TrainingCorpus.frame` for the data set `name`, with `identity_group` instead of `group`."""
    images = snapshot.images
    painters = images.frame["artist_name"]
    if name == PORTRAITS:
        painters = images.frame["first_artist"].replace(["Unsure", "Anonymous"], None).fillna(painters)
    text_frame = images.frame.assign(painter=painters).reindex(columns=_TEXT_COLUMNS).astype(object).fillna("")
    return text_frame.assign(
        set=name,
        start=images.frame["year_start"].to_numpy(float, na_value=np.nan),
        end=images.frame["year_end"].to_numpy(float, na_value=np.nan),
        picture=truncate_hashes(images.original_hashes),
        pixels=compute_pixel_hashes(snapshot),
        identity_group=images.group_ids,
    )


def group_painter_names(names: list[str]) -> Integers:
    """Return a group id for each name, or -1 for an empty name.

    A name is grouped with every name that contains all its words, such as "rembrandt" with "Rembrandt van Rijn". This
    errs towards merging, so that a painter is never on both sides of a split.
    """
    name_codes, distinct_names = pd.factorize(pd.Series(names).replace("", None))
    word_sets = [set(re.findall(r"[a-z]+", fold_text(name))) for name in distinct_names]
    codes_by_word = defaultdict(set)
    for code, words in enumerate(word_sets):
        for word in words:
            codes_by_word[word].add(code)
    pairs = []
    for code, words in enumerate(word_sets):
        if words:
            superset_codes = set.intersection(*(codes_by_word[word] for word in words))
            pairs += [(code, superset_code) for superset_code in superset_codes]
    group_ids = find_connected_components(np.arange(len(distinct_names)), pairs=np.array(pairs, int).reshape(-1, 2))
    # An empty name has the code -1, which indexes the appended element.
    return np.append(group_ids, -1)[name_codes]


def augment_pixels(pixels: Pixels, should_rescan: bool) -> Pixels:
    """Downsample `pixels`, then simulate a rescan or apply JPEG compression. The seed is derived from `pixels`."""
    rng = np.random.default_rng(zlib.crc32(pixels.tobytes()))
    downsampled_image = Image.fromarray(pixels).resize((REDUCED_SIZE, REDUCED_SIZE), Image.Resampling.LANCZOS)
    if should_rescan:
        return np.asarray(simulate_rescan(downsampled_image, rng))
    quality = int(rng.integers(*JPEG_QUALITY_RANGE))
    jpeg_bytes = encode_jpeg(np.asarray(downsampled_image), quality)
    return np.asarray(Image.open(io.BytesIO(jpeg_bytes)))


def encode_augmented(originals: list[SourceImage], rescan_all: bool) -> Floats:
    """Return the features of an augmented copy of each picture. With `rescan_all`, every copy is a simulated rescan."""

    def load_augmented_pixels(original: SourceImage, short_side: int) -> tuple[None, Pixels]:
        should_rescan = rescan_all or original.content_hash < RESCAN_HASH_THRESHOLD
        return None, augment_pixels(original.load_pixels(short_side), should_rescan)

    results = encode_stream(originals, load_augmented_pixels, [DEFAULT_ENCODER], None, len(originals))
    rows = []
    for _, vectors in track_progress(results, len(originals), "Encoding altered copies"):
        assert vectors is not None  # `load_augmented_pixels` skips no picture.
        rows += vectors
    return np.vstack(rows)


def _load_augmented_features(snapshot: Snapshot, rescan_all: bool) -> Floats:
    """Return the rows of `TrainingCorpus.augmented_features` for `snapshot`, using its cache."""
    originals = snapshot.get_source_images(range(len(snapshot)))
    features = snapshot.primary_features.copy()
    rows = np.flatnonzero([rescan_all or original.content_hash < COMPRESSION_HASH_THRESHOLD for original in originals])
    if not len(rows):
        return features

    def encode_missing(indices: Integers) -> Floats:
        return encode_augmented([originals[row] for row in rows[indices]], rescan_all)

    cached_features = snapshot.cache.get_or_compute_rows(
        "altered copies", snapshot.encoder_config, snapshot.images.row_keys[rows], encode_missing
    )
    features[rows] = cached_features[:]
    return features
