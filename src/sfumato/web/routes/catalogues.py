"""Routes that import and remove catalogues, and assign roles to their columns."""

from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Query, Request
from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool

from sfumato.web.context import (
    RAW_BODY_OPENAPI,
    AppContext,
    ContextDependency,
    LongText,
    ShortText,
    serialize_add_report,
)
from sfumato.web.jobs import Job

router = APIRouter(tags=["catalogues"])

ColumnRole = Literal["file", "artist", "date", "title", "style", "place", "kind", "qualifier", "start", "end"]


@router.post("/catalogues", operation_id="offer_catalogue_api_catalogues_post", openapi_extra=RAW_BODY_OPENAPI)
async def upload_catalogue(
    context: ContextDependency, request: Request, name: Annotated[str, Query(max_length=150)]
) -> dict[str, Any]:
    """Upload a catalogue, and return its columns and their guessed roles. Nothing is imported until it is confirmed."""
    upload_id = await context.store_upload(name, request.stream())
    with context.copy_upload_with_suffix(upload_id) as path:
        preview = await run_in_threadpool(context.collection.preview_catalogue, path)
    return {"id": upload_id, **preview}


class Confirmation(BaseModel):
    """The `id` of an uploaded catalogue, and its column for each role. "" means that no column has the role."""

    id: ShortText
    roles: dict[ColumnRole, ShortText]

    def store_catalogue(self, context: AppContext) -> tuple[Path, dict[str, str]]:
        """Copy the upload into the collection, and return the path of the copy and the column for each role."""
        if self.id not in context.upload_filenames:
            raise HTTPException(404, "That upload has expired. Choose the file again.")
        path = context.collection.keep_catalogue(context.get_upload_path(self.id), context.upload_filenames[self.id])
        return path, {str(role): column for role, column in self.roles.items()}


@router.put("/catalogues/confirmed", operation_id="attach_catalogue_api_catalogues_confirmed_put")
def import_catalogue(context: ContextDependency, body: Confirmation) -> Job:
    """Start a job that imports an uploaded catalogue. It replaces only a previous version of the same catalogue."""
    path, roles = body.store_catalogue(context)

    def run_import() -> dict[str, Any]:
        return serialize_add_report(context.collection.add((), path, columns=roles))

    return context.jobs.start_job("catalogue", f"Joining {path.name}", run_import)


@router.delete("/catalogues", operation_id="forget_catalogue_api_catalogues_delete")
def remove_catalogue(context: ContextDependency, source: LongText) -> Job:
    """Start a job that removes the rows of one of the catalogues that `review/rows` lists."""
    if source not in context.collection.catalogues()["source"].tolist():
        raise HTTPException(404, "That catalogue is not in this collection. Reload the page.")
    return context.jobs.start_job("forget", "Removing a catalogue", lambda: context.collection.forget_catalogue(source))


@router.get("/manifests/columns", operation_id="manifest_columns_api_manifests_columns_get")
def get_manifest_columns(context: ContextDependency, source: LongText) -> dict[str, Any]:
    """Return the metadata fields of an imported IIIF manifest, and their roles."""
    return context.collection.preview_manifest(source)


class Choice(BaseModel):
    """The `source` of an imported IIIF manifest, and its field for each role."""

    source: LongText
    roles: dict[ColumnRole, ShortText]


@router.put("/manifests/columns", operation_id="choose_columns_api_manifests_columns_put")
def update_manifest_roles(context: ContextDependency, body: Choice) -> dict[str, int]:
    """Change the roles of a manifest and of the other manifests from its server, and return how many changed."""
    roles = {str(role): column for role, column in body.roles.items()}
    return {"changed": context.collection.choose_columns(body.source, roles)}
