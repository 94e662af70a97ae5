"""Detect and store the collection's near-duplicate pairs."""

import functools
from pathlib import Path

import numpy as np

from sfumato.arrays import Floats, Integers, Matrix
from sfumato.encoders.registry import DEFAULT_ENCODER
from sfumato.evaluation.duplicates import downsample_to_grey, is_same_painting
from sfumato.progress import track_progress
from sfumato.similarity.search.neighbours import find_nearest_rows
from sfumato.similarity.spaces import Space
from sfumato.store.cache import CONTENT_HASH_LENGTH, Cache, hash_crop_keys
from sfumato.store.database import Database, transaction
from sfumato.store.features import (
    EncoderConfig,
    list_duplicate_candidates,
    read_encoder_config,
    read_features,
    read_thumbnail,
    write_duplicates,
)

# The feature blocks of the earliest layers, which would pair a crop with other crops.
EARLY_BLOCKS = slice(1, 3)
CANDIDATE_COUNT = 2
# Up to this number of pairs, an exact search costs little compared with encoding the pictures.
MAX_EXACT_PAIRS = 120_000**2
PROBE_COUNT = 64
MIN_COSINE = 0.25


def update_duplicate_pairs(database: Database, collection_directory: Path) -> None:
    """Compare each crop key that has not been compared yet with all the others, and store the matching pairs."""
    config = read_encoder_config(database)
    # A collection on an earlier encoder is searched after its upgrade.
    if not config or config.encoder != DEFAULT_ENCODER.name:
        return
    entries = list_duplicate_candidates(database, config)
    if not entries:
        return
    crop_keys = [crop_key for crop_key, _ in entries]
    new_rows = np.flatnonzero([not is_compared for _, is_compared in entries])
    compared_rows = {crop_key: row for row, (crop_key, is_compared) in enumerate(entries) if is_compared}

    @functools.lru_cache(maxsize=4096)
    def load_downsampled_image(row: int) -> Floats:
        return downsample_to_grey(read_thumbnail(database, crop_keys[row]))

    def is_match(pair: list[int]) -> bool:
        return is_same_painting(load_downsampled_image(pair[0]), load_downsampled_image(pair[1]))

    def is_matched_uncropped(pair: list[int]) -> bool:
        """Return whether the pair already matched without its crops, in which case it adds nothing."""
        uncropped_pair = [compared_rows.get(crop_keys[row][:CONTENT_HASH_LENGTH], -1) for row in pair]
        return -1 not in uncropped_pair and is_match(uncropped_pair)

    vectors = compute_duplicate_vectors(database, collection_directory, config, crop_keys)
    candidate_pairs = find_candidate_pairs(vectors, new_rows).tolist()
    duplicate_pairs = [
        [crop_keys[row] for row in pair]
        for pair in track_progress(candidate_pairs, len(candidate_pairs), "Looking for duplicates")
        if is_match(pair) and not is_matched_uncropped(pair)
    ]
    with transaction(database):
        write_duplicates(database, duplicate_pairs, (crop_keys[row] for row in new_rows))


def compute_duplicate_vectors(
    database: Database, collection_directory: Path, encoder_config: EncoderConfig, crop_keys: list[str]
) -> Matrix:
    """Return the style space's fine component for each of `crop_keys`, with `EARLY_BLOCKS` set to their mean."""
    space = Space.from_name("style", collection_directory)
    block_means = space.arrays["mean"].reshape(space.encoder.block_count, -1)

    def compute_rows(rows: Integers) -> Floats:
        features = read_features(database, [crop_keys[row] for row in rows], encoder_config)
        blocks = features.reshape(len(rows), *block_means.shape)
        blocks[:, EARLY_BLOCKS] = block_means[EARLY_BLOCKS]
        return space.compute_components_chunked(blocks.reshape(len(rows), block_means.size))[0]

    return Cache(collection_directory).get_or_compute_rows(
        "detail for finding duplicates", (encoder_config, space.fingerprint), hash_crop_keys(crop_keys), compute_rows
    )


def find_candidate_pairs(vectors: Matrix, rows: Integers) -> Integers:
    """Pair each of `rows` with its nearest neighbours among unit `vectors`. Pairs are unique, lower row first."""
    neighbours, squared_distances = find_nearest_rows(vectors, rows, CANDIDATE_COUNT, MAX_EXACT_PAIRS, PROBE_COUNT)
    pairs = np.column_stack([np.repeat(rows, CANDIDATE_COUNT), neighbours.ravel()])
    cosines = 1 - squared_distances.ravel() / 2
    return np.unique(np.sort(pairs[cosines >= MIN_COSINE], axis=1), axis=0)
