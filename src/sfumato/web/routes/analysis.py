"""Routes for art-historical analysis: detail search, artists, doubtful records, traits and dossiers."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response
from fastapi.responses import JSONResponse

from sfumato.web.context import ContextDependency, ShortText, WorkPathParameter, WorkQueryParameter
from sfumato.web.jobs import Job
from sfumato.web.routes.review import PAGE_SIZE, PageOffset, build_page

router = APIRouter(tags=["scholarship"])


@router.get("/works/{work}/details", operation_id="details_api_works__work__details_get")
def find_similar_details(
    context: ContextDependency,
    work: WorkPathParameter,
    region: ShortText,
    count: Annotated[int, Query(ge=1, le=200)] = 24,
) -> list[dict[str, Any]]:
    """Return the works that contain a detail similar to `region`.

    A region is "left,top,right,bottom", as fractions of the uncropped picture.
    """
    matches = context.collection.similar(context.resolve_picture(work), count=count, region=region)
    return context.build_captions(matches.fillna({"crop": ""}), "score", "region", "crop", "duplicate")


@router.get("/details", operation_id="lacking_details_api_details_get")
def count_missing_patch_features(context: ContextDependency) -> dict[str, int]:
    """Return the number of pictures that must be encoded again before the first detail search."""
    return {"lacking": context.collection.lacking_details()}


@router.post("/details", operation_id="fill_details_api_details_post")
def backfill_patch_features(context: ContextDependency) -> Job:
    """Start a job that encodes pictures for detail search. Otherwise the first search does so, without progress."""
    return context.jobs.start_job("details", "Reading details", context.collection.fill_details)


@router.get("/artist", operation_id="artist_api_artist_get")
def get_artist(context: ContextDependency, name: Annotated[str, Query(max_length=1000)]) -> dict[str, Any]:
    """Return an artist's works by date, how their style changed, and the most similar artists."""
    return context.collection.artist(name)


@router.get("/review/doubts", operation_id="doubts_api_review_doubts_get")
def list_doubts(
    context: ContextDependency, reason: Literal["lifetime", "date", "atypical"] | None = None, start: PageOffset = 0
) -> dict[str, Any]:
    """Return a page of the records whose artist or date is doubtful, the strongest doubt first."""
    doubts = context.collection.doubts()
    if reason:
        doubts = doubts[doubts["reason"] == reason]
    items = context.build_captions(doubts[start : start + PAGE_SIZE], "reason", "strength", "explanation")
    return build_page(len(doubts), items)


@router.get("/description", operation_id="description_api_description_get")
def describe_works(
    context: ContextDependency, first: WorkQueryParameter, second: WorkQueryParameter | None = None
) -> dict[str, Any]:
    """Return the traits of one work, or the traits that two works share and those in which they differ."""
    work_ids = [work_id for work_id in (first, second) if work_id]
    result = context.collection.describe(*map(context.resolve_picture, work_ids))
    # Identify each picture by its id, so that the temporary path of an upload is not disclosed.
    for description, work_id in zip(result.get("pictures", [result]), work_ids, strict=True):
        description["picture"] = work_id
    return result


@router.get("/traits/{name}.json", operation_id="trait_api_traits__name__json_get")
def get_trait_column(context: ContextDependency, name: str) -> JSONResponse:
    """Return one of the atlas's `traits` in the format of a column."""
    return JSONResponse(context.collection.exhibit().serialize_trait(name))


@router.get("/works/{work}/dossier", operation_id="dossier_api_works__work__dossier_get", response_class=Response)
def download_dossier(context: ContextDependency, work: WorkPathParameter) -> Response:
    """Return a report on a work as one self-contained HTML file."""
    page = context.collection.dossier(context.resolve_picture(work))
    headers = {"Content-Disposition": "attachment; filename=dossier.html"}
    return Response(page, media_type="application/octet-stream", headers=headers)
