"""Routes for the whole collection: its status, map, columns, searches, saved sets and exports."""

import hashlib
import os
from typing import Annotated, Any, Literal

import pandas as pd
from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from sfumato.collection.export.classifier_columns import list_user_classifiers, serialize_prediction_column
from sfumato.encoders.text import estimate_download_megabytes, load_text_model
from sfumato.web.context import ContextDependency, JpegResponse, LongText, PathId, RecordId, ShortText
from sfumato.web.jobs import Job
from sfumato.web.security import is_local_request

router = APIRouter(tags=["atlas"])

ONE_YEAR_CACHE_CONTROL = "private, max-age=31536000"

Year = Annotated[int, Field(gt=-(10**6), lt=10**6)]
IdsQuery = Annotated[list[RecordId], Query(alias="id", max_length=200, default_factory=list)]


@router.get("/site.json", operation_id="site_api_site_json_get")
def get_site_info(context: ContextDependency, request: Request) -> dict[str, Any]:
    """Return the collection's title and spaces.

    `home` distinguishes the collection from another that is served at the same address. `local` is true if this client
    may use the routes that take paths on the server.
    """
    collection = context.collection
    path_digest = hashlib.sha256(os.fsencode(collection.path)).hexdigest()[:16]
    cards = collection.cards()
    return {
        "title": collection.path.name,
        "home": path_digest,
        "published": False,
        "spaces": [name for name in collection.spaces() if cards[name].get("adapted") is not False],
        "local": is_local_request(request),
    }


class Status(BaseModel):
    """The collection's `revision`, which changes whenever its works do, and the recent `jobs`."""

    revision: int
    jobs: list[Job]


@router.get("/status", operation_id="status_api_status_get")
def get_status(context: ContextDependency) -> Status:
    """Return the collection's revision, and the recent jobs with their progress and results."""
    return Status(revision=context.collection.revision(), jobs=context.jobs.recent_jobs)


@router.post("/jobs/{job_id}/cancel", operation_id="cancel_api_jobs__job_id__cancel_post")
def cancel_job(context: ContextDependency, job_id: PathId) -> Job:
    """Ask a job to stop. Its state becomes `cancelled`, or `done` if it finishes first."""
    return context.jobs.cancel_job(job_id)


@router.get("/atlas.json", operation_id="atlas_api_atlas_json_get")
def get_atlas(context: ContextDependency) -> JSONResponse:
    """Return each work's id, aspect ratio, predicted style and year, in the order of the sprite sheets."""
    serializer = context.collection.exhibit()
    private_values = {
        "classifiers": list_user_classifiers(serializer.encoded_snapshot),
        "file": context.collection.roles().get("file"),
        "read_only_columns": serializer.snapshot.images.read_only_columns,
    }
    return JSONResponse({**serializer.serialize_atlas(), **private_values})


@router.get("/captions", operation_id="captions_api_captions_get")
def list_captions(context: ContextDependency, ids: IdsQuery) -> list[dict[str, Any]]:
    """Return the title, artist and date of the works with these ids. Unknown ids are skipped."""
    return context.build_captions(pd.DataFrame({"picture_id": ids}))


@router.get("/layouts/{space}.json", operation_id="layout_api_layouts__space__json_get")
def get_layout(context: ContextDependency, space: str) -> JSONResponse:
    """Return each work's coordinates on the map of a space. The first request computes the layout."""
    serializer = context.collection.exhibit()
    return JSONResponse(serializer.serialize_layout(context.validate_model_name(space, "space")))


@router.get("/columns/{index}.json", operation_id="column_api_columns__index__json_get")
def get_column(context: ContextDependency, index: PathId) -> JSONResponse:
    """Return one of the atlas's `columns`: its distinct values, and each work's index into them, or -1 for none."""
    return JSONResponse(context.collection.exhibit().serialize_column(index))


@router.get("/opinions/{classifier}.json", operation_id="opinion_api_opinions__classifier__json_get")
def get_prediction_column(context: ContextDependency, classifier: str) -> JSONResponse:
    """Return the label that one of the atlas's `classifiers` predicts for each work, in the format of a column."""
    feature_store = context.collection.exhibit().feature_store
    return JSONResponse(serialize_prediction_column(feature_store, classifier))


@router.get("/sheets/{index}.jpg", operation_id="sheet_api_sheets__index__jpg_get", response_class=JpegResponse)
def get_sprite_sheet(context: ContextDependency, index: PathId, stamp: str = "") -> JpegResponse:
    """Return a sprite sheet of up to 1,024 works. It is cacheable if `stamp` is its entry in the atlas's `sheets`."""
    serializer = context.collection.exhibit()
    fingerprints = serializer.sprite_sheet_fingerprints
    if index >= len(fingerprints):
        raise HTTPException(404, f"There is no sprite sheet {index}.")
    headers = {"Cache-Control": ONE_YEAR_CACHE_CONTROL} if stamp == fingerprints[index] else {}
    return JpegResponse(serializer.render_sprite_sheet(index), headers=headers)


@router.get("/search", operation_id="search_api_search_get")
def search_by_text(
    context: ContextDependency,
    text: Annotated[str, Query(min_length=1, max_length=500)],
    count: Annotated[int, Query(ge=1, le=1000)] = 60,
) -> list[int]:
    """Return the ids of the works whose pictures best match the description in `text`, best first."""
    return context.collection.search(text, count)["picture_id"].tolist()


class SelectionRequest(BaseModel):
    """Filters that select works, named as the selection keywords of `Collection`."""

    where: dict[ShortText, LongText | list[LongText]] | None = None
    set_name: ShortText | None = None
    years: tuple[Year | None, Year | None] | None = None
    words: LongText | None = None
    only: list[RecordId] | None = None


class Search(SelectionRequest):
    """A description to search for, and the filters that select the works to search."""

    text: Annotated[str, Field(min_length=1, max_length=500)]
    count: Annotated[int, Field(ge=1, le=1000)] = 60


@router.post("/search", operation_id="search_among_api_search_post")
def search_selection_by_text(context: ContextDependency, body: Search) -> list[int]:
    """Return the ids of the selected works whose pictures best match the description in `text`, best first."""
    return context.collection.search(**body.model_dump())["picture_id"].tolist()


@router.get("/text-model", operation_id="text_model_api_text_model_get")
def get_text_model_download_size() -> dict[str, int]:
    """Return the number of megabytes that the first text search must download, or 0 if the model is present."""
    return {"megabytes": estimate_download_megabytes()}


@router.post("/text-model", operation_id="fetch_text_model_api_text_model_post")
def download_text_model(context: ContextDependency) -> Job:
    """Start a job that downloads the text model. Otherwise the first text search does so, without progress."""
    return context.jobs.start_job("download", "Getting the text model", load_text_model)


@router.get("/find", operation_id="find_api_find_get")
def search_records(context: ContextDependency, text: Annotated[str, Query(min_length=1, max_length=500)]) -> list[int]:
    """Return the ids of the works whose record contains every word of `text`."""
    return context.collection.find(text)


class NamedSet(BaseModel):
    """A saved set: its name and its picture ids."""

    name: ShortText
    ids: list[RecordId]


@router.get("/sets", operation_id="sets_api_sets_get")
def list_sets(context: ContextDependency) -> dict[str, list[int]]:
    """Return the picture ids of each saved set, by name."""
    return context.collection.sets()


@router.put("/sets", operation_id="save_set_api_sets_put")
def save_set(context: ContextDependency, body: NamedSet) -> NamedSet:
    """Save a set, or delete it if `ids` is empty. The response is the previous set; send it back to undo the change."""
    previous_ids = context.collection.save_set(body.name, body.ids)
    return NamedSet(name=body.name, ids=previous_ids)


class Export(BaseModel):
    """The picture ids to export, and the file format."""

    ids: list[RecordId]
    format: Literal["xlsx", "csv"] = "xlsx"


@router.post("/export", operation_id="export_api_export_post", response_class=Response)
def export_works(context: ContextDependency, body: Export) -> Response:
    """Return the records and results of the works with these ids as a spreadsheet."""
    return context.build_download_response(
        f"works.{body.format}", lambda path: context.collection.export(path, only=body.ids)
    )


class Listed(BaseModel):
    """The picture ids of a shortlist, in order."""

    ids: list[RecordId]


@router.post("/shortlist", operation_id="shortlist_api_shortlist_post", response_class=Response)
def export_shortlist(context: ContextDependency, body: Listed) -> Response:
    """Return the works with these ids, in the same order, as an Excel sheet with a thumbnail in each row."""
    return context.build_download_response("shortlist.xlsx", lambda path: context.collection.shortlist(body.ids, path))
