"""Nearest-neighbour search over the collection, by picture or by text."""

from pathlib import Path

import numpy as np
import pandas as pd

from sfumato.arrays import Integers
from sfumato.collection.features.feature_store import FeatureStore
from sfumato.collection.features.filtering import compute_selection_mask
from sfumato.collection.features.vectors import SpaceVectors
from sfumato.collection.model.locations import PictureReference
from sfumato.collection.model.notebooks import join_records
from sfumato.collection.model.selection import Selection
from sfumato.collection.model.snapshot import Snapshot, check_not_empty
from sfumato.collection.queries.descriptions import describe_photograph_matches
from sfumato.collection.queries.query_images import QueryImage
from sfumato.errors import SfumatoError
from sfumato.evaluation.duplicates import downsample_to_grey, is_same_painting
from sfumato.similarity.spaces import SUBJECT_SPACE

CLOSENESS_SAMPLE_SIZE = 10_000
DISTANCE_TOLERANCE = 1e-3


def find_similar_pictures(query_image: QueryImage, space: str | Path, count: int, selection: Selection) -> pd.DataFrame:
    """Return the `count` pictures of `selection` that are nearest to `query_image` in `space`."""
    validate_result_count(query_image.snapshot, count)
    space_vectors = SpaceVectors(query_image.feature_store, space)
    allowed_mask = compute_selection_mask(query_image.feature_store, selection)
    rows, distances = query_image.find_nearest(space_vectors, count, allowed_mask)
    return build_match_table(query_image, rows, distance=distances.astype(float).round(4))


def build_match_table(query_image: QueryImage, rows: Integers, **columns: object) -> pd.DataFrame:
    """Return the ranked table of `rows`, with the additional columns `duplicate` and `photograph`.

    `photograph` names shared artifacts, which may make the photographs more similar than the works are.
    """
    is_duplicate = detect_duplicate_matches(query_image, rows)
    shared_artifacts = pd.Series(describe_photograph_matches(query_image, rows), dtype="str")
    shared_artifacts = shared_artifacts.mask(np.array(is_duplicate, bool))
    return build_ranked_table(
        query_image.snapshot, rows, **columns, duplicate=is_duplicate, photograph=shared_artifacts
    )


def detect_duplicate_matches(query_image: QueryImage, rows: Integers) -> list[bool]:
    """Return whether each of `rows` shows the same work as `query_image`."""
    if query_image.row is not None:
        duplicate_groups = query_image.snapshot.images.frame["duplicate_group"]
        query_group, *match_groups = duplicate_groups.iloc[[query_image.row, *rows]].fillna(-1).tolist()
        return [query_group >= 0 and group == query_group for group in match_groups]
    query_thumbnail = query_image.thumbnail
    return [
        thumbnail == query_thumbnail
        or is_same_painting(downsample_to_grey(query_thumbnail), downsample_to_grey(thumbnail))
        for thumbnail in query_image.snapshot.read_thumbnails(rows)
    ]


def search_by_text(feature_store: FeatureStore, text: str, count: int, selection: Selection) -> pd.DataFrame:
    """Return the `count` pictures of `selection` with the highest cosine similarity to the embedding of `text`."""
    from sfumato.encoders.text import encode_texts

    snapshot = feature_store.snapshot
    if not text.strip():
        raise SfumatoError("The search text is empty.", 'Give some words to search for, such as "a man in armour".')
    validate_result_count(snapshot, count)
    index = SpaceVectors(feature_store, SUBJECT_SPACE).index
    allowed_mask = compute_selection_mask(feature_store, selection)
    rows, distances = index.find_nearest(encode_texts([text])[0], count, allowed_mask)
    # The vectors have unit length, so the cosine follows from the Euclidean distance.
    cosines = 1 - distances.astype(float) ** 2 / 2
    return build_ranked_table(snapshot, rows, score=cosines.round(4))


def compute_closeness(
    feature_store: FeatureStore,
    first_picture: PictureReference,
    second_picture: PictureReference,
    space_name: str | Path,
) -> float:
    """Return the fraction of the collection that is at least as far from `first_picture` as `second_picture` is.

    A collection of more than `CLOSENESS_SAMPLE_SIZE` pictures is sampled at regular intervals.
    """
    first = QueryImage(feature_store, first_picture)
    second = QueryImage(feature_store, second_picture)
    space_vectors = SpaceVectors(feature_store, space_name)
    vectors = space_vectors.index.vectors
    query = first.compute_vector(space_vectors)
    rows = np.arange(0, len(vectors), 1 + len(vectors) // CLOSENESS_SAMPLE_SIZE)
    distances = np.linalg.norm(vectors[rows[rows != first.row]].reshape(-1, len(query)) - query, axis=1)
    distances = distances[~np.isnan(distances)]
    pair_distance = np.linalg.norm(query - second.compute_vector(space_vectors))
    if not len(distances):
        return 1.0
    return round(float((distances >= pair_distance - DISTANCE_TOLERANCE).mean()), 4)


def find_pictures_between(
    feature_store: FeatureStore,
    first_picture: PictureReference,
    second_picture: PictureReference,
    space_name: str | Path,
    count: int,
) -> pd.DataFrame:
    """Return the nearest work to each of `count` evenly spaced points on the line between two pictures.

    No work appears twice. The `share` column is the position of each point, from 0 to 1.
    """
    snapshot = feature_store.snapshot
    validate_result_count(snapshot, count)
    first = QueryImage(feature_store, first_picture)
    second = QueryImage(feature_store, second_picture)
    space_vectors = SpaceVectors(feature_store, space_name)
    index = space_vectors.index
    group_ids = snapshot.images.group_ids
    start = first.compute_vector(space_vectors)
    end = second.compute_vector(space_vectors)
    endpoint_groups = [group_ids[endpoint.row] for endpoint in (first, second) if endpoint.row is not None]
    allowed_mask = ~np.isin(group_ids, endpoint_groups)
    fractions = []
    rows = []
    for fraction in np.linspace(0, 1, count + 2)[1:-1].tolist():
        nearest_rows, _ = index.find_nearest(start + fraction * (end - start), 1, allowed_mask)
        for row in nearest_rows:
            rows.append(row)
            fractions.append(fraction)
            allowed_mask &= group_ids != group_ids[row]
    return build_ranked_table(snapshot, np.array(rows, dtype=np.int64), share=np.round(fractions, 4))


def validate_result_count(snapshot: Snapshot, count: int) -> None:
    """Raise `SfumatoError` if `count` is not positive or the collection is empty."""
    if count < 1:
        raise SfumatoError(f"count must be at least 1, got {count}.")
    check_not_empty(snapshot)


def build_ranked_table(snapshot: Snapshot, rows: Integers, **columns: object) -> pd.DataFrame:
    """Return a `rank` column that starts at 1, followed by `columns` and the records of `rows`."""
    return join_records(snapshot, rows, {"rank": range(1, len(rows) + 1), **columns})
