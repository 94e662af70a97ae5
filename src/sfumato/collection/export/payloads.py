"""The JSON documents that the pages read, from the app's API or from the files of a static site."""

from typing import Any, NotRequired, TypedDict


class CaptionPayload(TypedDict):
    """A picture id with its title, artist and date. An unknown or unpublished artist or date is ""."""

    id: int
    title: str
    artist: str
    date: str


class WorkPayload(CaptionPayload):
    """The data of a work's page.

    Attributes:
        record: A `[column, value]` pair for each non-empty column of its record.
        roles: The column that holds each field.
        style: Its predicted kind, tradition and style, or None if it has no current features.
    """

    record: list[list[str]]
    roles: dict[str, str]
    style: dict[str, Any] | None


class AppWorkPayload(WorkPayload):
    """The data of a work's page in the app, including what is never published.

    Attributes:
        path: The location of its file.
        crop: The analysed region as "left,top,right,bottom", or "" for the whole picture.
        width: The width in pixels.
        height: The height in pixels.
        artist_name: The canonical name of its artist, or "".
        missing: Whether its file is missing.
        catalogued: Whether any catalogue has a value for it.
        corrected: The columns in which a user has corrected its value.
        original_columns: For each field that has one, the column that holds the catalogue's original value.
    """

    path: str
    crop: str
    width: int
    height: int
    artist_name: str
    missing: bool
    catalogued: bool
    corrected: list[str]
    original_columns: dict[str, str]


class PreviewWorkPayload(WorkPayload):
    """A work's page, and as `looks` its style heading on the map, or None."""

    looks: str | None


class PreviewPayload(TypedDict):
    """Some of the `total` works of a site that has not been written yet, and the `columns` that it would publish."""

    total: int
    columns: list[str]
    works: list[PreviewWorkPayload]


class YearsPayload(TypedDict):
    """The midpoint, first year and last year of each work's date. `years` alone is None if there is no date field."""

    years: list[int | None] | None
    first_years: NotRequired[list[int | None]]
    last_years: NotRequired[list[int | None]]


class AtlasPayload(YearsPayload):
    """An overview of all works. Lists with an item for each work are in the order of the sprite sheets.

    Attributes:
        ids: Each work's picture id.
        aspects: Each work's width divided by its height, after cropping.
        style_names: The distinct style headings. A heading is a predicted style, or else a kind and tradition.
        styles: Each work's index into `style_names`, or -1 if it has no current features.
        known_styles: The names of all styles of the shipped classifier.
        waiting: The number of works that are not encoded yet.
        notice: A message to display above the map, or None.
        columns: The columns that the atlas can filter and colour by.
        roles: The column that holds each field.
        traits: The label of each trait that the atlas can filter and colour by.
        sheets: The fingerprint of each sprite sheet.
        sheet_cells: The number of sprites along each side of a sheet.
        cell_side: The side of a sprite in pixels.
    """

    ids: list[int]
    aspects: list[float]
    style_names: list[str]
    styles: list[int]
    known_styles: list[str]
    waiting: int
    notice: str | None
    columns: list[str]
    roles: dict[str, str]
    traits: dict[str, str]
    sheets: list[str]
    sheet_cells: int
    cell_side: int


class LayoutPayload(TypedDict):
    """The map coordinates `x` and `y` of the pictures with these `ids`."""

    ids: list[int]
    x: list[float]
    y: list[float]


class CategoricalPayload(TypedDict):
    """Dictionary-encoded text: the distinct `values`, and as `codes` each work's index into them, or -1 for none."""

    values: list[str]
    codes: list[int]


class ColumnPayload(CategoricalPayload):
    """A dictionary-encoded column of the pictures with these `ids`."""

    ids: list[int]


class RecordColumnPayload(ColumnPayload):
    """A column of the records.

    Attributes:
        lists: The separate items of each value that has several, by the value's index as a string.
        qualifiers: Each work's qualifier, such as "workshop of", in the artist column. It is None in other columns.
    """

    lists: dict[str, list[str]]
    qualifiers: CategoricalPayload | None


class TraitColumnPayload(ColumnPayload):
    """A trait as a column. `ordered` is true if its values are the levels of a scale, in order."""

    ordered: bool
