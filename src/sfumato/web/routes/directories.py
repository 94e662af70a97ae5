"""Routes that take or reveal paths on the server. They accept only direct requests from the same computer."""

from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Query, Request
from pydantic import AfterValidator, BaseModel, Field

from sfumato.catalogue.writers import to_row_dicts
from sfumato.web.context import ContextDependency, ShortText
from sfumato.web.directories import list_directory, parse_absolute_path, parse_path_or_url
from sfumato.web.jobs import Job
from sfumato.web.routes.catalogues import Confirmation
from sfumato.web.security import is_local_request

MAX_PATH_LENGTH = 4000
PREVIEW_PAGE_SIZE = 10


async def _require_local_request(request: Request) -> None:
    """Respond 403 unless `request` comes directly from this computer."""
    if not is_local_request(request):
        raise HTTPException(403, "Folders are closed while Sfumato is shared. Start it for its own computer alone.")


router = APIRouter(tags=["folders"], dependencies=[Depends(_require_local_request)])

PathText = Annotated[str, Field(max_length=MAX_PATH_LENGTH)]
AbsolutePath = Annotated[PathText, AfterValidator(parse_absolute_path)]


@router.get("/folders", operation_id="folders_api_folders_get")
def get_directory_listing(path: Annotated[str, Query(max_length=MAX_PATH_LENGTH)] = "") -> dict[str, Any]:
    """Return the subdirectories, zip files and ancestors of the nearest existing directory at or above `path`."""
    return dict(list_directory(path))


@router.get("/sources", operation_id="sources_api_sources_get")
def list_sources(context: ContextDependency) -> list[dict[str, Any]]:
    """Return the directories that were added, each with the number of its pictures that are missing."""
    return to_row_dicts(context.collection.folders())


class Sources(BaseModel):
    """The absolute paths and IIIF URLs to add, and optionally an uploaded catalogue."""

    sources: list[Annotated[PathText, AfterValidator(parse_path_or_url)]] = []
    catalogue: Confirmation | None = None


@router.post("/sources", operation_id="add_api_sources_post")
def add_sources(context: ContextDependency, body: Sources) -> Job:
    """Start a job that adds directories, IIIF URLs and an uploaded catalogue to the collection."""
    catalogue_path = None
    roles = None
    if body.catalogue:
        catalogue_path, roles = body.catalogue.store_catalogue(context)
    return context.start_add_job(
        lambda: context.collection.add(body.sources, catalogue_path, columns=roles, titles_first=True)
    )


class Move(BaseModel):
    """The `old` and `new` paths of a directory that has moved."""

    old: PathText
    new: AbsolutePath


@router.post("/sources/relink", operation_id="relink_api_sources_relink_post")
def relink_directory(context: ContextDependency, body: Move) -> Job:
    """Start a job that updates the paths of the pictures in a directory that has moved."""
    return context.jobs.start_job(
        "relink", "Looking for the files", lambda: context.collection.relink(body.old, body.new)
    )


@router.post("/sources/upgrade", operation_id="upgrade_api_sources_upgrade_post")
def upgrade_encoder(context: ContextDependency) -> Job:
    """Start a job that encodes every picture again with the best encoder configuration for this computer."""
    return context.jobs.start_job("upgrade", "Analysing again", context.collection.upgrade)


class SiteScope(BaseModel):
    """The columns and the saved set to publish. Null means the default columns, or all works."""

    columns: list[ShortText] | None = None
    set_name: ShortText | None = None


class Preview(SiteScope):
    """The columns and the saved set to publish, and the index of the first work to preview."""

    start: Annotated[int, Field(ge=0, lt=10**9)] = 0


@router.post("/site/preview", operation_id="preview_api_site_preview_post")
def preview_site(context: ContextDependency, body: Preview) -> dict[str, Any]:
    """Return the data that a published site would contain for ten of its works, beginning at index `start`."""
    serializer = context.collection.preview_site(body.columns, set_name=body.set_name)
    return dict(serializer.serialize_preview(body.start, PREVIEW_PAGE_SIZE))


class Site(SiteScope):
    """The output directory and the options of a static site, named as the arguments of `Collection.publish`."""

    folder: AbsolutePath
    title: ShortText = "Collection"
    max_side: int = 1200
    headings: dict[ShortText, ShortText] = {}


@router.post("/site", operation_id="publish_api_site_post")
def publish_site(context: ContextDependency, body: Site) -> Job:
    """Start a job that writes a static site."""

    def write_site() -> dict[str, Any]:
        work_count = context.collection.publish(**body.model_dump())
        return {"works": work_count, "folder": body.folder}

    return context.jobs.start_job("publish", "Publishing", write_site)


class Destination(BaseModel):
    """The directory in which to create a backup."""

    folder: AbsolutePath


@router.post("/backups", operation_id="back_up_api_backups_post")
def create_backup(context: ContextDependency, body: Destination) -> Job:
    """Start a job that writes a backup to a new file in `folder`."""
    return context.jobs.start_job("backup", "Backing up", lambda: {"file": context.collection.backup_into(body.folder)})


class Backup(BaseModel):
    """The path of a backup to restore."""

    file: AbsolutePath


@router.post("/backups/restore", operation_id="restore_api_backups_restore_post")
def restore_backup(context: ContextDependency, body: Backup) -> Job:
    """Start a job that replaces the collection with a backup. Its result's `earlier` is a backup of the old data."""
    backup_path = Path(body.file)

    def replace_collection() -> dict[str, Any]:
        safety_backup_path = context.collection.restore(backup_path, replace=True)
        return {"file": backup_path, "earlier": safety_backup_path}

    return context.jobs.start_job("restore", "Restoring", replace_collection)
