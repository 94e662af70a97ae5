"""Routes for one work, or for the comparison of two."""

from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Query, Request
from PIL import Image
from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool

from sfumato.errors import PictureError
from sfumato.pictures.transforms import THUMBNAIL_SIDE, encode_jpeg
from sfumato.reports.heat_maps import draw_overlay
from sfumato.reports.rendering import encode_data_url
from sfumato.web.context import (
    RAW_BODY_OPENAPI,
    ContextDependency,
    JpegResponse,
    LongText,
    RecordId,
    ShortText,
    WorkPathParameter,
    WorkQueryParameter,
)

router = APIRouter(tags=["works"])

MAX_PICTURE_SIDE = 8000
INTERMEDIATE_WORK_COUNT = 7
INTERPOLATION_STEP_COUNT = 21
_STYLE_KEYS = ("kind", "tradition", "style", "labels", "likely_set", "unfamiliar")


@router.post("/uploads", operation_id="upload_api_uploads_post", openapi_extra=RAW_BODY_OPENAPI)
async def upload_picture(
    context: ContextDependency, request: Request, name: Annotated[str, Query(max_length=300)] = "Your picture"
) -> dict[str, str]:
    """Upload a picture to analyse without adding it to the collection. The returned `id` is valid as a work's id."""
    upload_id = await context.store_upload(name, request.stream())
    # Classify it now, so that this request fails if the file is not a picture.
    await run_in_threadpool(get_work, context, upload_id)
    return {"id": upload_id}


@router.get("/works/{work}/about.json", operation_id="about_api_works__work__about_json_get")
def get_work(context: ContextDependency, work: WorkPathParameter) -> dict[str, Any]:
    """Return a work's caption and record, and its predicted kind, tradition and style."""
    picture = context.resolve_picture(work)
    serializer = context.collection.exhibit()
    if isinstance(picture, int):
        return dict(serializer.serialize_work(context.require_row(serializer, picture)))
    [prediction] = context.collection.classify(picture)
    if prediction["error"]:
        raise PictureError(picture, prediction["error"])
    return {
        "id": work,
        "title": context.upload_filenames[work],
        "artist": "",
        "date": "",
        "record": [],
        "roles": {},
        "style": {key: prediction[key] for key in _STYLE_KEYS},
    }


@router.get(
    "/works/{work}/thumbnail.jpg",
    operation_id="thumbnail_api_works__work__thumbnail_jpg_get",
    response_class=JpegResponse,
)
def get_thumbnail(context: ContextDependency, work: WorkPathParameter) -> JpegResponse:
    """Return the analysed region of a picture as a JPEG of up to 256 pixels a side."""
    picture = context.resolve_picture(work)
    if isinstance(picture, int):
        return JpegResponse(context.collection.thumbnail(picture))
    return JpegResponse(context.collection.picture(picture, THUMBNAIL_SIDE))


@router.get(
    "/works/{work}/picture.jpg", operation_id="picture_api_works__work__picture_jpg_get", response_class=JpegResponse
)
def get_picture(
    context: ContextDependency,
    work: WorkPathParameter,
    side: Annotated[int, Query(ge=16, le=MAX_PICTURE_SIDE)] = 1600,
    cropped: bool = True,
) -> JpegResponse:
    """Return a picture as a JPEG of up to `side` pixels a side, whatever its original format."""
    return JpegResponse(context.collection.picture(context.resolve_picture(work), side, cropped))


@router.get(
    "/works/{work}/neighbours/{space}.json", operation_id="neighbours_api_works__work__neighbours__space__json_get"
)
def list_neighbours(
    context: ContextDependency, work: WorkPathParameter, space: str, count: Annotated[int, Query(ge=1, le=200)] = 12
) -> list[dict[str, Any]]:
    """Return the nearest neighbours of a work in a space."""
    picture = context.resolve_picture(work)
    neighbours = context.collection.similar(picture, context.validate_model_name(space, "space"), count)
    return context.build_captions(neighbours.fillna({"photograph": ""}), "distance", "duplicate", "photograph")


@router.get("/works/{work}/opinions", operation_id="opinions_api_works__work__opinions_get")
def list_predictions(context: ContextDependency, work: WorkPathParameter) -> list[dict[str, Any]]:
    """Return the most probable labels for a work from each classifier that was trained on the collection."""
    return context.collection.opinions(context.resolve_picture(work))


@router.get("/works/{work}/attribution", operation_id="attribution_api_works__work__attribution_get")
def get_attribution(context: ContextDependency, work: WorkPathParameter) -> dict[str, Any]:
    """Return the likely artists of a work, each with supporting works, and its estimated date."""
    attribution = context.collection.attribute(context.resolve_picture(work))
    serializer = context.collection.exhibit()
    for candidate in attribution["candidates"]:
        rows = [context.require_row(serializer, support["picture_id"]) for support in candidate["works"]]
        candidate["works"] = [serializer.serialize_caption(row) for row in rows]
    return attribution | {"picture": work}


@router.get("/heat", operation_id="heat_api_heat_get")
def get_heat_maps(
    context: ContextDependency,
    first: WorkQueryParameter,
    second: WorkQueryParameter | None = None,
    label: ShortText | None = None,
    space: str = "style",
) -> dict[str, Any]:
    """Return heat maps, as data URLs, that explain the style of one work or the similarity of two."""
    pictures = [context.resolve_picture(work_id) for work_id in (first, second) if work_id]
    explanation = context.collection.explain(*pictures, label=label, space=context.validate_model_name(space, "space"))
    overlays = map(draw_overlay, explanation.pictures, explanation.heats, strict=True)
    return {"about": explanation.about, "pictures": [_encode_jpeg_data_url(overlay) for overlay in overlays]}


@router.get("/compare", operation_id="compare_api_compare_get")
def compare_works(
    context: ContextDependency, first: WorkQueryParameter, second: WorkQueryParameter, space: str = "style"
) -> dict[str, Any]:
    """Compare two works in a space.

    `closeness` is the fraction of the collection that is further from `first` than `second` is. `between` lists works
    on the way from one to the other, and `painters` lists the VAE spaces, which `interpolation` accepts.
    """
    collection = context.collection
    first_picture = context.resolve_picture(first)
    second_picture = context.resolve_picture(second)
    context.validate_model_name(space, "space")
    vae_names = [name for name, card in collection.cards().items() if card.get("model", "").startswith("vae")]
    intermediate_works = collection.between(first_picture, second_picture, space, count=INTERMEDIATE_WORK_COUNT)
    captions = context.build_captions(intermediate_works, "share")
    closeness = collection.closeness(first_picture, second_picture, space)
    return {"closeness": closeness, "between": captions, "painters": vae_names}


@router.get("/interpolation", operation_id="interpolation_api_interpolation_get")
def interpolate_works(
    context: ContextDependency, first: WorkQueryParameter, second: WorkQueryParameter, space: str
) -> list[str]:
    """Return the images that a VAE decodes on the line from one work to another, as data URLs."""
    first_picture = context.resolve_picture(first)
    second_picture = context.resolve_picture(second)
    context.validate_model_name(space, "space")
    images_by_space = context.collection.interpolate(
        first_picture, second_picture, spaces=[space], steps=INTERPOLATION_STEP_COUNT
    )
    return [_encode_jpeg_data_url(image) for image in images_by_space[0]]


def _encode_jpeg_data_url(image: Image.Image) -> str:
    """Return `image` as a `data:image/jpeg` URL."""
    return encode_data_url(encode_jpeg(np.asarray(image)))


class Corrections(BaseModel):
    """New `values` for a `column`, by picture id. Null removes a correction."""

    column: ShortText
    values: dict[RecordId, LongText | None]


class Corrected(Corrections):
    """The previous corrections, by picture id, and the ids of the decisions that replaced them."""

    decisions: list[int]


@router.post("/corrections", operation_id="correct_api_corrections_post")
def correct_values(context: ContextDependency, body: Corrections) -> Corrected:
    """Correct the values of a column for some works, and return the previous corrections and the new decision ids."""
    with context.collection.deciding() as decision_ids:
        previous_values = context.collection.correct_all(body.column, body.values)
    return Corrected(column=body.column, values=previous_values, decisions=decision_ids)
