"""Search for pictures that contain a detail similar to a region of a query picture."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from PIL import Image

from sfumato.arrays import Pixels
from sfumato.collection.features.filtering import select_rows
from sfumato.collection.features.patches import load_patch_features
from sfumato.collection.model.selection import Selection
from sfumato.collection.queries.query_images import QueryImage
from sfumato.collection.queries.search import build_ranked_table, detect_duplicate_matches, validate_result_count
from sfumato.encoders.registry import DEFAULT_PATCH_ENCODER
from sfumato.errors import SfumatoError
from sfumato.pictures.borders import Crop
from sfumato.pictures.transforms import WORKING_SHORT_SIDE, load_working_image
from sfumato.reports.heat_maps import encode_pixel_arrays
from sfumato.similarity.search.patches import DetailQuery, compress_patch_tokens, find_detail

# A thinner region covers too little of any patch.
MIN_REGION_SIDE = 0.03
# A region of at least this area may be a close-up photograph of a detail, so it is also searched at smaller scales.
MIN_CLOSE_UP_AREA = 0.6
CLOSE_UP_SCALES = (0.3, 0.5)


def find_similar_details(
    query_image: QueryImage, region: str | Sequence[float], count: int, selection: Selection
) -> pd.DataFrame:
    """Return the `count` pictures that best match `region` of `query_image`, each with its matching region.

    Regions are (left, top, right, bottom) as fractions of the uncropped picture.
    """
    snapshot = query_image.snapshot
    query_region = _parse_region(region)
    validate_result_count(snapshot, count)
    if query_image.row is None:
        external_image = load_working_image(query_image.path)
        crop = external_image.crop
    else:
        external_image = None
        crop = snapshot.get_source_images([query_image.row])[0].crop
    box = query_region.to_relative(crop)
    if min(box.right - box.left, box.bottom - box.top) < MIN_REGION_SIDE:
        raise SfumatoError(
            f"The region {query_region} is too small, or lies in a border that is cut off.", "Draw a larger one."
        )

    patch_features = load_patch_features(query_image.feature_store)
    candidate_rows = select_rows(query_image.feature_store, selection)
    if external_image:
        queries = _build_external_queries(external_image.pixels, box)
    else:
        queries = [DetailQuery(patch_features[np.array([query_image.row])][0], box)]
        candidate_rows = candidate_rows[candidate_rows != query_image.row]
    rows, scores, match_boxes = find_detail(patch_features, candidate_rows, queries, count)
    regions = [
        str(match_box.to_absolute(source_image.crop))
        for match_box, source_image in zip(match_boxes, snapshot.get_source_images(rows), strict=True)
    ]
    return build_ranked_table(
        snapshot,
        rows,
        score=scores.astype(float).round(4),
        region=pd.Series(regions, dtype="str"),
        duplicate=detect_duplicate_matches(query_image, rows),
    )


def _parse_region(region: str | Sequence[float]) -> Crop:
    """Parse four fractions, given as numbers or as comma-separated text."""
    try:
        return Crop.parse(region if isinstance(region, str) else ",".join(map(str, region)))
    except ValueError as error:
        raise SfumatoError(
            f"{region!r} is not a region.", "Give left,top,right,bottom as fractions, such as 0.3,0.5,0.7,0.7."
        ) from error


def _build_external_queries(pixels: Pixels, box: Crop) -> list[DetailQuery]:
    """Encode a picture from outside the collection, and return one query for each scale at which `box` is searched."""
    variants = [(pixels, box)]
    if (box.right - box.left) * (box.bottom - box.top) >= MIN_CLOSE_UP_AREA:
        variants += [_shrink_and_pad(box.apply_to(pixels), scale) for scale in CLOSE_UP_SCALES]
    features = encode_pixel_arrays([variant_pixels for variant_pixels, _ in variants], [DEFAULT_PATCH_ENCODER])
    return [
        DetailQuery(compress_patch_tokens(tokens), variant_box)
        for tokens, (_, variant_box) in zip(features[DEFAULT_PATCH_ENCODER], variants, strict=True)
    ]


def _shrink_and_pad(pixels: Pixels, scale: float) -> tuple[Pixels, Crop]:
    """Centre `pixels` at `scale` in a square image with edge padding. Return that image and the detail's box in it."""
    image = Image.fromarray(pixels)
    side = WORKING_SHORT_SIDE
    resize_factor = scale * side / (image.width * image.height) ** 0.5
    width, height = (int(np.clip(round(length * resize_factor), side // 8, side)) for length in image.size)
    left = (side - width) // 2
    top = (side - height) // 2
    padding = ((top, side - height - top), (left, side - width - left), (0, 0))
    resized = np.asarray(image.resize((width, height), Image.Resampling.BICUBIC))
    box = Crop(left / side, top / side, (left + width) / side, (top + height) / side)
    return np.pad(resized, padding, "edge"), box
