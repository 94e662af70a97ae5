"""DataFrame and dict subclasses that Jupyter displays as HTML, with thumbnails."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd

from sfumato.arrays import Integers
from sfumato.collection.model.columns import build_catalogue_column_name
from sfumato.collection.model.image_table import CAPTION_COLUMNS
from sfumato.collection.model.snapshot import Snapshot
from sfumato.errors import SfumatoError
from sfumato.evaluation.metrics import list_card_metrics
from sfumato.reports.rendering import render_template
from sfumato.store.database import connect
from sfumato.store.features import read_picture_thumbnail

MAX_DISPLAY_ROWS = 12
MAX_DISPLAY_COLUMNS = 12


class WorksFrame(pd.DataFrame):  # type: ignore[misc]
    """A DataFrame with a `picture_id` column, whose first rows Jupyter displays with thumbnails.

    `pandas.DataFrame(frame)` converts it to a plain DataFrame.
    """

    # pandas copies these attributes to derived frames, and pickles them under these names.
    _metadata: ClassVar[list[str]] = ["_collection", "_leading"]
    # The collection's directory.
    _collection: Path | None = None
    # The columns to display before the caption.
    _leading: Sequence[str] = ()

    @property
    def _constructor(self) -> Callable[..., WorksFrame]:
        return WorksFrame

    def _repr_html_(self) -> str | None:
        if self._collection and self.columns.is_unique and "picture_id" in self.columns:
            with contextlib.suppress(SfumatoError), connect(self._collection) as database:
                preview = self.head(MAX_DISPLAY_ROWS)[self._select_display_columns()]
                picture_ids = preview["picture_id"].tolist()
                return render_template(
                    "notebook.html",
                    frame=preview.astype(object).where(preview.notna(), ""),
                    thumbnails=[read_picture_thumbnail(database, picture_id) for picture_id in picture_ids],
                    shape=self.shape,
                )
        return super()._repr_html_()

    def _select_display_columns(self) -> Sequence[str]:
        """Return all columns if they fit, and otherwise only the leading and the caption columns."""
        if len(self.columns) <= MAX_DISPLAY_COLUMNS:
            return self.columns
        preferred_columns = dict.fromkeys([*self._leading, "picture_id", *CAPTION_COLUMNS])
        return [name for name in preferred_columns if name in self.columns]


def to_works_frame(
    frame: pd.DataFrame, collection_directory: Path, leading_columns: Sequence[str] | None = None
) -> WorksFrame:
    """Wrap `frame` for display in Jupyter. `leading_columns` defaults to the columns before `picture_id`."""
    if leading_columns is None:
        leading_columns = frame.columns[: frame.columns.get_loc("picture_id")]
    works_frame = WorksFrame(frame)
    works_frame._collection = collection_directory
    works_frame._leading = list(leading_columns)
    return works_frame


class ModelCard(dict[str, Any]):
    """A dict of a model's `name` and the metadata in its `model.json`. Jupyter displays its metrics as a table."""

    def _repr_html_(self) -> str:
        metrics = pd.DataFrame(list_card_metrics(self))
        return render_template("notebook.html", frame=metrics, title=f"{self['name']}: a dict with {', '.join(self)}")


class AttributionResult(dict[str, Any]):
    """A dict of the attribution evidence for one picture, including its `verdict` and its `candidates`.

    Jupyter displays each candidate with thumbnails of the candidate's `works`.
    """

    def __init__(self, result: dict[str, Any], collection_directory: Path) -> None:
        super().__init__(result)
        self._collection = collection_directory

    def _repr_html_(self) -> str:
        with connect(self._collection) as database:
            thumbnails = [
                [read_picture_thumbnail(database, work["picture_id"]) for work in candidate["works"]]
                for candidate in self["candidates"]
            ]
        return render_template("attribution.html", result=self, pictures=thumbnails)


def join_records(snapshot: Snapshot, rows: Integers, columns: Mapping[str, object]) -> pd.DataFrame:
    """Return a table of `columns`, followed by the records of `rows`. A record's column is renamed if it clashes."""
    records = snapshot.images.frame.iloc[rows].reset_index(drop=True)
    records = records.rename(columns={name: build_catalogue_column_name(name, records.columns) for name in columns})
    return to_works_frame(pd.concat([pd.DataFrame(columns), records], axis=1), snapshot.collection_directory)
