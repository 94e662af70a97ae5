"""Descriptions of style in words, for pictures inside or outside the collection."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sfumato.arrays import Integers
from sfumato.collection.features.feature_store import FeatureStore
from sfumato.collection.features.traits import compute_all_traits, compute_traits_for_rows
from sfumato.collection.model.locations import PictureReference
from sfumato.collection.model.snapshot import check_not_empty
from sfumato.collection.queries.query_images import QueryImage
from sfumato.encoders.registry import DEFAULT_ENCODER
from sfumato.errors import SfumatoError
from sfumato.inference import extract_features, predict_traits
from sfumato.pictures.transforms import load_working_image, make_thumbnail
from sfumato.recognition.traits.descriptions import (
    compare_traits,
    describe_shared_artifacts,
    describe_traits,
    list_photograph_artifacts,
)
from sfumato.store.database import is_collection


def describe_pictures(
    collection_directory: Path, get_feature_store: Callable[[], FeatureStore], pictures: Sequence[PictureReference]
) -> dict[str, Any]:
    """Return the traits of one picture, or a comparison of two. Files can be described without a collection."""
    if len(pictures) not in (1, 2):
        raise SfumatoError(
            f"Expected 1 or 2 pictures, got {len(pictures)}.", "Give one picture to describe, or two to compare."
        )
    descriptions = []
    for picture in pictures:
        if is_collection(collection_directory) or isinstance(picture, int):
            description = describe_query_image(QueryImage(get_feature_store(), picture))
        else:
            description = _describe_file(Path(picture).expanduser())
        descriptions.append({"picture": str(picture)} | description)
    return descriptions[0] if len(descriptions) == 1 else compare_traits(*descriptions)


def describe_query_image(query_image: QueryImage, assume_style: bool | None = None) -> dict[str, Any]:
    """Return the traits of `query_image`. `assume_style` overrides the prediction of whether a style applies to it."""
    return describe_traits(_compute_query_traits(query_image, assume_style), query_image.thumbnail)


def _describe_file(path: Path) -> dict[str, Any]:
    """Return the traits of the picture at `path`, without using a collection."""
    thumbnail = make_thumbnail(load_working_image(path).pixels)
    traits = predict_traits(extract_features([path], [DEFAULT_ENCODER]), [thumbnail])
    return describe_traits(traits, thumbnail)


def _compute_query_traits(query_image: QueryImage, assume_style: bool | None) -> pd.DataFrame:
    """Return the traits of `query_image` as a table with one row."""
    if query_image.row is None:
        return predict_traits(query_image.load_features([DEFAULT_ENCODER]), [query_image.thumbnail], assume_style)
    return compute_traits_for_rows(query_image.feature_store, np.array([query_image.row]), assume_style)


def describe_photograph_matches(query_image: QueryImage, rows: Integers) -> list[str | None]:
    """Describe the photographic artifacts that each of `rows` shares with `query_image`, or give None for none."""
    if query_image.snapshot.needs_upgrade or not len(rows):
        return [None] * len(rows)
    query_artifacts = list_photograph_artifacts(_compute_query_traits(query_image, False))[0]
    if not query_artifacts:
        return [None] * len(rows)
    match_traits = compute_traits_for_rows(query_image.feature_store, rows, False)
    return [
        describe_shared_artifacts(query_artifacts, match_artifacts)
        for match_artifacts in list_photograph_artifacts(match_traits)
    ]


def build_trait_listing(feature_store: FeatureStore) -> pd.DataFrame:
    """Return the id, path and traits of every picture."""
    snapshot = feature_store.snapshot
    check_not_empty(snapshot)
    return pd.concat([snapshot.images.frame[["picture_id", "path"]], compute_all_traits(feature_store)], axis=1)
