"""Routes that serve triplet questions to annotators and store their answers."""

from dataclasses import asdict
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool

from sfumato.catalogue.writers import to_row_dicts
from sfumato.web.context import RAW_BODY_OPENAPI, ContextDependency, LongText, PathId, RecordId, ShortText

router = APIRouter(tags=["labelling"])


@router.get("/questions", operation_id="questions_api_questions_get")
def list_questions(
    context: ContextDependency,
    annotator: ShortText = "",
    count: Annotated[int, Query(ge=1, le=100)] = 12,
    chosen: bool = True,
) -> list[dict[str, Any]]:
    """Return triplets of picture ids to label. They are selected by active learning if `chosen`, or else at random."""
    return to_row_dicts(context.collection.next_triplets(count, chosen, annotator))


class Answer(BaseModel):
    """An answer to a triplet. `choice` is 1 or 2 for the candidate that is more like `anchor`, or 0 for a tie."""

    anchor: RecordId
    first: RecordId
    second: RecordId
    choice: Literal[0, 1, 2]
    annotator: ShortText
    note: LongText = ""
    receipt: ShortText | None = None


@router.post("/answers", operation_id="answer_api_answers_post")
def record_answer(context: ContextDependency, body: Answer) -> dict[str, int]:
    """Store an answer on disk, then return its id. `receipt` is an idempotency key, which makes a retry safe."""
    return {"id": context.collection.answer(**body.model_dump())}


@router.delete("/answers/{answer_id}", operation_id="retract_api_answers__answer_id__delete", status_code=204)
def retract_answer(context: ContextDependency, answer_id: PathId) -> None:
    """Retract the answer with this id."""
    context.collection.retract(answer_id)


@router.delete("/receipts/{receipt}", operation_id="withdraw_api_receipts__receipt__delete", status_code=204)
def retract_answer_by_receipt(context: ContextDependency, receipt: str) -> None:
    """Retract the answer with this idempotency key, if it was stored."""
    context.collection.withdraw(receipt)


@router.post("/answers/import", operation_id="import_answers_api_answers_import_post", openapi_extra=RAW_BODY_OPENAPI)
async def import_answers(
    context: ContextDependency, request: Request, name: Annotated[str, Query(max_length=150)], annotator: ShortText = ""
) -> dict[str, Any]:
    """Import a file of answers. `annotator` is the default for rows that have no annotator."""
    upload_id = await context.store_upload(name, request.stream())
    with context.copy_upload_with_suffix(upload_id) as path:
        report = await run_in_threadpool(context.collection.import_triplets, path, annotator)
    return asdict(report)


@router.get("/answers/export", operation_id="export_answers_api_answers_export_get", response_class=Response)
def export_answers(context: ContextDependency, format: Literal["xlsx", "csv", "json"] = "xlsx") -> Response:
    """Return every answer, as a file that can be imported again."""
    return context.build_download_response(f"answers.{format}", context.collection.export_triplets)


@router.get("/annotators", operation_id="annotators_api_annotators_get")
def list_annotators(context: ContextDependency) -> list[dict[str, Any]]:
    """Return each annotator with their number of answers and their rates of agreement."""
    return to_row_dicts(context.collection.annotators())
