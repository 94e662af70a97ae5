"""The state that routes share, and the validated types through which a request refers to a picture or a model."""

import contextlib
import re
import secrets
import shutil
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Any

import fastapi
import pandas as pd
from fastapi import Depends, HTTPException, Request
from pydantic import BaseModel, Field

from sfumato.collection import Collection
from sfumato.collection.export.page_serializer import PageSerializer
from sfumato.collection.ingest.add import AddReport
from sfumato.collection.model.locations import PictureReference
from sfumato.errors import SfumatoError
from sfumato.hints import Interface, render_note
from sfumato.progress import log_status
from sfumato.web.jobs import Job, JobRunner

MAX_UPLOADS = 20
# A picture id, or an upload id from `AppContext.store_upload`.
WORK_ID_PATTERN = r"^([0-9]{1,15}|u[0-9a-f]{16})$"
_WORK_ID_DESCRIPTION = "The id of a picture or of an upload."

RecordId = Annotated[int, Field(ge=1, lt=10**15)]
PathId = Annotated[int, fastapi.Path(ge=0, lt=10**15)]
WorkPathParameter = Annotated[str, fastapi.Path(pattern=WORK_ID_PATTERN, description=_WORK_ID_DESCRIPTION)]
WorkQueryParameter = Annotated[str, fastapi.Query(pattern=WORK_ID_PATTERN, description=_WORK_ID_DESCRIPTION)]
LongText = Annotated[str, Field(max_length=5000)]
ShortText = Annotated[str, Field(max_length=200)]
# Documents the body of a route that reads `request.stream()`, which FastAPI cannot infer.
RAW_BODY_OPENAPI: dict[str, Any] = {
    "requestBody": {
        "required": True,
        "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
    }
}


class Decided(BaseModel):
    """The ids of the decisions that a request recorded. Pass them to `POST decisions/undo` to undo it."""

    decisions: list[int]


class JpegResponse(fastapi.Response):
    """A response whose body is a JPEG image."""

    media_type = "image/jpeg"


def serialize_add_report(report: AddReport) -> dict[str, Any]:
    """Return `report` as a dict, with its notes in the app's wording."""
    notes = [render_note(note, Interface.APP) for note in report.notes]
    return asdict(replace(report, notes=notes))


class AppContext:
    """The collection, background jobs and uploads of one running app.

    Attributes:
        collection: The collection that is served.
        jobs: The runner of background jobs.
        temporary_directory: Holds uploads and files for download. The creator of the context must clean it up.
        upload_filenames: The original file name of each upload, by upload id, oldest first.
    """

    def __init__(self, collection: Collection) -> None:
        self.collection = collection
        self.jobs = JobRunner()
        self.temporary_directory = tempfile.TemporaryDirectory(prefix="sfumato-")
        self.upload_filenames: dict[str, str] = {}

    def get_upload_path(self, upload_id: str) -> Path:
        """Return the path of the temporary file that holds an upload."""
        return Path(self.temporary_directory.name, upload_id)

    def resolve_picture(self, work_id: str) -> PictureReference:
        """Return the path for an upload id, or the integer for a picture id. Respond 404 for an evicted upload."""
        if work_id in self.upload_filenames:
            return self.get_upload_path(work_id)
        if work_id.startswith("u"):
            raise HTTPException(404, "That picture was a temporary upload, and has expired. Drop it in again.")
        return int(work_id)

    def require_row(self, serializer: PageSerializer, picture_id: int) -> int:
        """Return the row of `picture_id` in the snapshot of `serializer`, or respond 404."""
        row = serializer.snapshot.find_row(picture_id)
        if row is None:
            raise HTTPException(404, "There is no such work in this collection.")
        return row

    def build_captions(self, frame: pd.DataFrame, *columns: str) -> list[dict[str, Any]]:
        """Return the caption and the values of `columns` for each row of `frame` whose `picture_id` exists."""
        serializer = self.collection.exhibit()
        captions = []
        for record in frame[["picture_id", *columns]].to_dict("records"):
            row = serializer.snapshot.find_row(record["picture_id"])
            if row is not None:
                extra_values = {name: record[name] for name in columns}
                captions.append({**serializer.serialize_caption(row), **extra_values})
        return captions

    def validate_model_name(self, name: str, kind: str) -> str:
        """Return `name` if the collection lists a model of that name and `kind`, or respond 404.

        `Collection` also accepts the path of a model directory, which a request must not be able to pass.
        """
        card = self.collection.cards().get(name, {})
        if card.get("kind") != kind:
            raise HTTPException(404, f"There is no {kind} of that name. Reload the page.")
        return name

    def capture_decisions(self, action: Callable[[], object]) -> Decided:
        """Call `action` and return the ids of the decisions that it recorded."""
        with self.collection.deciding() as decision_ids:
            action()
        return Decided(decisions=decision_ids)

    def start_add_job(self, run_add: Callable[[], AddReport]) -> Job:
        """Start a job that calls `run_add` and then warms the caches. Its result is the serialised report."""

        def add_and_warm_up() -> dict[str, Any]:
            report = run_add()
            log_status(f"Added {report.added:,} pictures. {len(report.unreadable):,} files could not be read.")
            self.collection.warm_up(report.added)
            return serialize_add_report(report)

        return self.jobs.start_job("add", "Taking in pictures", add_and_warm_up)

    def build_download_response(self, filename: str, write_content: Callable[[Path], object]) -> fastapi.Response:
        """Call `write_content` with a temporary path named `filename`, and return that file as an attachment."""
        with tempfile.TemporaryDirectory(dir=self.temporary_directory.name) as download_directory:
            path = Path(download_directory, filename)
            write_content(path)
            headers = {"Content-Disposition": f"attachment; filename={filename}"}
            return fastapi.Response(path.read_bytes(), media_type="application/octet-stream", headers=headers)

    @contextlib.contextmanager
    def copy_upload_with_suffix(self, upload_id: str) -> Iterator[Path]:
        """Yield a temporary copy of an upload with its original suffix, by which the table readers choose a format.

        A `SfumatoError` from the `with` block is raised again with the original file name in place of the copy's path.
        """
        filename = self.upload_filenames[upload_id]
        suffix = re.sub(r"[^a-zA-Z.]", "", Path(filename).suffix)
        copy_path = Path(self.temporary_directory.name, f"c{upload_id}{suffix}")
        shutil.copyfile(self.get_upload_path(upload_id), copy_path)
        try:
            yield copy_path
        except SfumatoError as error:
            raise SfumatoError(error.message.replace(str(copy_path), filename), error.hint) from error
        finally:
            copy_path.unlink(missing_ok=True)

    async def store_upload(self, filename: str, chunks: AsyncIterator[bytes]) -> str:
        """Write `chunks` to a temporary file and return its upload id. Evict the oldest beyond `MAX_UPLOADS`."""
        for evicted_id in list(self.upload_filenames)[: -MAX_UPLOADS + 1]:
            del self.upload_filenames[evicted_id]
            self.get_upload_path(evicted_id).unlink()
        upload_id = f"u{secrets.token_hex(8)}"
        with self.get_upload_path(upload_id).open("wb") as file:
            self.upload_filenames[upload_id] = filename
            async for chunk in chunks:
                file.write(chunk)
        return upload_id

    def replace_upload_paths(self, message: str) -> str:
        """Return `message` with the temporary path of each upload replaced by its original file name."""
        for upload_id, filename in list(self.upload_filenames.items()):
            message = message.replace(str(self.get_upload_path(upload_id)), filename)
        return message


async def _get_context(request: Request) -> AppContext:
    """Return the context that `create_app` attached to the app."""
    return request.app.state.context


ContextDependency = Annotated[AppContext, Depends(_get_context)]
