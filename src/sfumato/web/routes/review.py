"""Routes that list possible errors in the collection, and record the decisions that resolve them."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel

from sfumato.catalogue.writers import to_row_dicts
from sfumato.errors import SfumatoError
from sfumato.web.context import ContextDependency, Decided, LongText, PathId, RecordId, ShortText

router = APIRouter(tags=["review"])

PAGE_SIZE = 60
PageOffset = Annotated[int, Query(ge=0, lt=10**9, description=f"The index of the first of up to {PAGE_SIZE} items.")]


def build_page(total_count: int, items: list[Any], **extra_values: Any) -> dict[str, Any]:
    """Return the response for one page of a list that has `total_count` items in all."""
    return {"total": total_count, "items": items, **extra_values}


@router.get("/review/labels", operation_id="labels_api_review_labels_get")
def list_label_disagreements(
    context: ContextDependency, model: str = "styles", start: PageOffset = 0
) -> dict[str, Any]:
    """Return a page of the works for which a classifier confidently predicts a label other than the catalogue's."""
    context.validate_model_name(model, "classifier")
    label_column = context.collection.cards()[model]["label"]
    try:
        disagreements = context.collection.disagreements(model)
    except SfumatoError:  # The catalogue has no such column, or none of the model's labels.
        return build_page(0, [], column=None)
    items = context.build_captions(
        disagreements[start : start + PAGE_SIZE], "catalogued_as", "model_says", "model_probability"
    )
    return build_page(len(disagreements), items, column=label_column)


@router.get("/review/duplicates", operation_id="duplicates_api_review_duplicates_get")
def list_duplicates(context: ContextDependency, start: PageOffset = 0) -> dict[str, Any]:
    """Return a page of the groups of pictures that appear to show the same work."""
    groups = context.collection.to_review("duplicates").groupby("duplicate_group")
    group_ids = list(groups.indices)[start : start + PAGE_SIZE]
    items = [
        context.build_captions(groups.get_group(group_id), "path", "pixel_width", "pixel_height")
        for group_id in group_ids
    ]
    return build_page(groups.ngroups, items)


@router.get("/review/attributions", operation_id="attributions_api_review_attributions_get")
def list_attributions(
    context: ContextDependency, start: PageOffset = 0, artist: LongText = "", least: float = 0
) -> dict[str, Any]:
    """Return a page of the works that have no secure artist but a likely one.

    `artist` filters by the likely artist, and `least` is the minimum probability. `artists` in the response lists the
    likely artists before filtering.
    """
    attributions = context.collection.to_review("attributions", artist=artist, least=least)
    items = context.build_captions(
        attributions[start : start + PAGE_SIZE], "likely_artist", "artist_probability", "repeats_catalogue"
    )
    likely_artists = set(context.collection.to_review("attributions")["likely_artist"])
    return build_page(len(attributions), items, artists=sorted(likely_artists))


@router.get(
    "/review/attributions.xlsx",
    operation_id="attribution_shortlist_api_review_attributions_xlsx_get",
    response_class=Response,
)
def export_attributions(context: ContextDependency, artist: LongText = "", least: float = 0) -> Response:
    """Return every page of `review/attributions` as an Excel sheet with a thumbnail in each row."""
    attributions = context.collection.to_review("attributions", artist=artist, least=least)
    return context.build_download_response(
        "attributions.xlsx", lambda path: context.collection.shortlist(attributions, path)
    )


@router.get("/review/files", operation_id="files_api_review_files_get")
def list_file_problems(context: ContextDependency, start: PageOffset = 0) -> dict[str, Any]:
    """Return a page of the unreadable and missing files, flagged scans, unparsed dates and conflicts."""
    problems = context.collection.to_review("files")
    return build_page(len(problems), to_row_dicts(problems[start : start + PAGE_SIZE]))


@router.get("/review/artists", operation_id="artists_api_review_artists_get")
def list_artist_spellings(context: ContextDependency, start: PageOffset = 0, text: ShortText = "") -> dict[str, Any]:
    """Return a page of the spellings that are merged under each artist, or those of any artist who matches `text`."""
    groups = context.collection.to_review("artists", words=text).groupby("artist_name")
    items = [to_row_dicts(spellings) for _, spellings in list(groups)[start : start + PAGE_SIZE]]
    return build_page(groups.ngroups, items)


@router.get("/review/crops", operation_id="crops_api_review_crops_get")
def list_cropped_pictures(context: ContextDependency, start: PageOffset = 0) -> dict[str, Any]:
    """Return a page of the pictures that are cropped before they are analysed."""
    crops = context.collection.to_review("crops")
    return build_page(len(crops), context.build_captions(crops[start : start + PAGE_SIZE], "crop", "by_hand"))


@router.get("/review/rows", operation_id="rows_api_review_rows_get")
def list_unjoined_rows(context: ContextDependency, start: PageOffset = 0) -> dict[str, Any]:
    """Return a page of the catalogue rows that have no picture, with suggested pictures, and the latest catalogues."""
    unjoined_rows = context.collection.unjoined()
    catalogues = to_row_dicts(context.collection.catalogues()[-PAGE_SIZE:])
    items = to_row_dicts(unjoined_rows[start : start + PAGE_SIZE])
    return build_page(len(unjoined_rows), items, catalogues=catalogues)


@router.delete("/works/{picture_id}", operation_id="remove_api_works__picture_id__delete")
def remove_picture(context: ContextDependency, picture_id: PathId) -> Decided:
    """Remove a picture from the collection. Its file is not modified."""
    return context.capture_decisions(lambda: context.collection.remove(picture_id))


@router.post("/works/{picture_id}/set-apart", operation_id="set_apart_api_works__picture_id__set_apart_post")
def mark_not_duplicate(context: ContextDependency, picture_id: PathId) -> Decided:
    """Record that a picture is not a duplicate of the others in its group."""
    return context.capture_decisions(lambda: context.collection.set_apart(picture_id))


class Cropping(BaseModel):
    """The `edges` of a crop: "left,top,right,bottom" as fractions, or null for automatic trimming."""

    edges: ShortText | None


@router.put("/works/{picture_id}/crop", operation_id="crop_api_works__picture_id__crop_put")
def crop_picture(context: ContextDependency, picture_id: PathId, body: Cropping) -> Decided:
    """Set the region of a picture that is analysed."""
    return context.capture_decisions(lambda: context.collection.crop(picture_id, body.edges))


class Unreadable(BaseModel):
    """The location of an unreadable file, as `review/files` lists it, and the action to take."""

    where: LongText
    action: Literal["retry", "forget"]


@router.post("/review/files", operation_id="settle_file_api_review_files_post")
def resolve_unreadable_file(context: ContextDependency, body: Unreadable) -> Decided:
    """Read one of the listed unreadable files again, or dismiss it from the list."""
    if body.action == "forget":
        return context.capture_decisions(lambda: context.collection.keep(body.where, "unreadable"))
    return context.capture_decisions(lambda: context.collection.retry(body.where))


class Keeping(BaseModel):
    """The name of a problem, and the ids of the pictures for which to dismiss it."""

    ids: list[RecordId]
    problem: ShortText


@router.post("/review/keep", operation_id="keep_api_review_keep_post")
def dismiss_problem(context: ContextDependency, body: Keeping) -> Decided:
    """Dismiss a problem for some pictures, so that it is not listed again."""
    with context.collection.deciding() as decision_ids:
        for picture_id in body.ids:
            context.collection.keep(picture_id, body.problem)
    return Decided(decisions=decision_ids)


@router.get("/review/decisions", operation_id="decisions_api_review_decisions_get")
def list_decisions(context: ContextDependency, start: PageOffset = 0) -> dict[str, Any]:
    """Return a page of the active decisions, the latest first."""
    decisions = context.collection.to_review("decisions")
    return build_page(len(decisions), to_row_dicts(decisions[start : start + PAGE_SIZE]))


class Undoing(BaseModel):
    """The ids of the decisions to undo."""

    ids: list[RecordId]


@router.post("/decisions/undo", operation_id="undo_api_decisions_undo_post", status_code=204)
def undo_decisions(context: ContextDependency, body: Undoing) -> None:
    """Undo the decisions with these ids atomically."""
    context.collection.undo(*body.ids)


class Merge(BaseModel):
    """One or more spellings of an artist's name, and the name to merge them under."""

    spelling: LongText | list[LongText]
    same_as: LongText | None


@router.post("/review/artists", operation_id="merge_api_review_artists_post")
def merge_artist_spellings(context: ContextDependency, body: Merge) -> Decided:
    """Merge a spelling under `same_as`. The same spelling keeps it separate, and null restores automatic merging."""
    return context.capture_decisions(lambda: context.collection.merge_artist(body.spelling, body.same_as))


class Link(BaseModel):
    """A catalogue row, and the picture that it describes."""

    row_id: RecordId
    picture_id: RecordId


@router.post("/review/rows", operation_id="link_api_review_rows_post")
def link_row(context: ContextDependency, body: Link) -> Decided:
    """Join a catalogue row to a picture."""
    return context.capture_decisions(lambda: context.collection.link(body.row_id, body.picture_id))
