"""Routes that list, evaluate and train models."""

from typing import Any, Literal

from fastapi import APIRouter
from fastapi.responses import HTMLResponse
from pydantic import BaseModel

from sfumato.collection.train.spaces import get_default_space_name
from sfumato.web.context import ContextDependency, ShortText
from sfumato.web.jobs import Job

router = APIRouter(tags=["models"])

REPORT_CONTENT_SECURITY_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'none'"
_SUMMARY_CARD_KEYS = (
    "kind",
    "model",
    "label",
    "labels",
    "trained_on",
    "split",
    "held_out",
    "unseen_artists",
    "agreement",
    "terms",
)


@router.get("/models", operation_id="models_api_models_get")
def list_models(context: ContextDependency) -> list[dict[str, Any]]:
    """Return each classifier and space with its scores."""
    return [
        {
            "name": name,
            "adapted": card.get("adapted"),
            "annotator": card.get("recipe", {}).get("annotator"),
            **{key: card.get(key) for key in _SUMMARY_CARD_KEYS},
        }
        for name, card in context.collection.cards().items()
    ]


@router.get(
    "/models/{kind}/{name}/report",
    operation_id="report_api_models__kind___name__report_get",
    response_class=HTMLResponse,
)
def get_model_report(context: ContextDependency, kind: Literal["classifier", "space"], name: str) -> HTMLResponse:
    """Return the evaluation report of a model as an HTML page."""
    page = context.collection.report(context.validate_model_name(name, kind))
    return HTMLResponse(page, headers={"Content-Security-Policy": REPORT_CONTENT_SECURITY_POLICY})


class NewClassifier(BaseModel):
    """The name of a new classifier, the column that it predicts, and how to split off the held-out works."""

    name: ShortText
    label: ShortText
    split: Literal["stratified", "artist"] = "stratified"


@router.post("/models/classifier", operation_id="train_classifier_api_models_classifier_post")
def train_classifier(context: ContextDependency, body: NewClassifier) -> Job:
    """Start a job that trains a classifier on the column `label`. Its result is the model card."""
    return context.jobs.start_job(
        "classifier", f"Learning {body.label}", lambda: context.collection.train_classifier(**body.model_dump())
    )


class NewSpace(BaseModel):
    """The name of a new space and the annotator to learn from. Null means a default name, or all annotators."""

    name: ShortText | None = None
    annotator: ShortText | None = None


@router.post("/models/space", operation_id="train_space_api_models_space_post")
def train_space(context: ContextDependency, body: NewSpace) -> Job:
    """Start a job that adapts the style space to triplet answers. Its result includes the agreement with them."""
    name = body.name or get_default_space_name(body.annotator)
    return context.jobs.start_job(
        "space", "Learning from the answers", lambda: context.collection.train_space(name, annotator=body.annotator)
    )
