"""Cache warm-up for the web app's first requests."""

import contextlib

from sfumato.collection.features.feature_store import FeatureStore
from sfumato.collection.features.layouts import get_or_compute_coordinates
from sfumato.collection.model.selection import Selection
from sfumato.collection.queries.attribution import attribute_picture
from sfumato.collection.queries.query_images import QueryImage
from sfumato.collection.queries.search import find_similar_pictures, search_by_text
from sfumato.encoders.text import estimate_download_megabytes
from sfumato.errors import SfumatoError
from sfumato.similarity.spaces import SUBJECT_SPACE


def warm_caches(feature_store: FeatureStore, added_count: int) -> None:
    """Run the queries of a work page once, without downloading anything. Errors are left for that page to report.

    `added_count` is the number of pictures that the latest import added.
    """
    snapshot = feature_store.snapshot
    if not len(snapshot):
        return
    with contextlib.suppress(SfumatoError):
        # A layout that was computed during the first import was fitted to only some of the pictures.
        if added_count == len(snapshot):
            get_or_compute_coordinates(feature_store, "style", force_recompute=True)
        picture_id = int(snapshot.images.picture_ids[0])
        for space in ("style", SUBJECT_SPACE):
            find_similar_pictures(QueryImage(feature_store, picture_id), space, 1, Selection())
        attribute_picture(QueryImage(feature_store, picture_id), "style")
        if not estimate_download_megabytes():
            search_by_text(feature_store, "a painting", 1, Selection())
