"""Filters on the picture table. One `Selection` serves search, look-alikes, the atlas, exports and sites."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypedDict

import numpy as np
import pandas as pd

from sfumato.catalogue.artists import Artist, parse_artist, parse_makers
from sfumato.catalogue.artists.makers import is_creator
from sfumato.catalogue.multivalue import split_cell_values
from sfumato.catalogue.table import fold_text
from sfumato.collection.model.image_table import ImageTable, get_year_ranges, map_distinct
from sfumato.collection.model.labels import normalize_label
from sfumato.collection.model.snapshot import Snapshot
from sfumato.errors import SfumatoError
from sfumato.evaluation.splits import Mask
from sfumato.store.answers import read_sets
from sfumato.store.database import run_query

# For each column, the required value, or several values of which any matches.
ColumnFilters = Mapping[str, str | Sequence[str]]
# The first and the last year, inclusive. None leaves that end open.
YearRange = tuple[int | None, int | None]


@dataclass(frozen=True)
class Selection:
    """Conditions that a picture must all meet. None disables a condition.

    Attributes:
        where: The required values of columns.
        set_name: The name of a saved set that contains the picture.
        years: A range of years that overlaps the work's date.
        words: Words that all occur in the record or the file name, ignoring case and accents.
        only: The ids of the eligible pictures.
    """

    where: ColumnFilters | None = None
    set_name: str | None = None
    years: YearRange | None = None
    words: str | None = None
    only: Sequence[int] | None = None

    def build_record_masks(self, snapshot: Snapshot) -> list[Mask]:
        """Return a mask for each condition except `where`, which may name a column that has to be computed."""
        masks = []
        if self.set_name is not None:
            saved_sets = run_query(snapshot.collection_directory, read_sets)
            if self.set_name not in saved_sets:
                raise SfumatoError(
                    f"No work fits: there is no set {self.set_name!r}.",
                    f"Saved sets: {', '.join(saved_sets) or 'none'}.",
                )
            masks.append(_match_picture_ids(snapshot, saved_sets[self.set_name]))
        if self.years is not None:
            masks.append(_match_years(snapshot.images, *self.years))
        if self.words is not None:
            masks.append(_match_words(snapshot, self.words))
        if self.only is not None:
            masks.append(_match_picture_ids(snapshot, self.only))
        return masks


class SelectionOptions(TypedDict, total=False):
    """The keyword arguments that select works. A work must meet all the conditions.

    Attributes:
        where: The value, or a list of accepted values, for each column. Case and accents are ignored.
        set_name: The name of a saved set that contains the picture.
        years: The first and last year of a range that overlaps the work's date. Either may be None.
        words: Words that all occur in the record or the file name, ignoring case and accents.
    """

    where: ColumnFilters | None
    set_name: str | None
    years: YearRange | None
    words: str | None


class _NameKeys(NamedTuple):
    """An artist's canonical name, with the normalized forms of the catalogued and the canonical name."""

    spelling_key: str
    canonical_key: str
    canonical_name: str


def match_values(images: ImageTable, column: str, values: list[str], results: pd.DataFrame | None) -> Mask:
    """Return which rows hold any of `values` in `column`, which is read from `results` if that is given."""
    if results is None:
        cells = images.frame[images.resolve_column(column)]
        field = images.resolve_field(column)
        is_artist_column = images.is_artist_column(column)
    else:
        cells = results[column]
        field = column
        is_artist_column = False
    requested_keys = {normalize_label(value) for value in values}

    def is_match(cell: str) -> bool:
        parts = () if is_artist_column else split_cell_values(field, cell)
        return any(normalize_label(value) in requested_keys for value in (cell, *parts))

    codes, distinct_cells = pd.factorize(cells.astype("str").fillna(""))
    mask = np.array([is_match(cell) for cell in distinct_cells.tolist()], bool)[codes]
    if not is_artist_column:
        return mask
    include_co_creators = images.resolve_column(column) != "artist_name"
    return mask | (_match_artists(images, values, include_co_creators) & cells.notna().to_numpy())


def _match_artists(images: ImageTable, queries: list[str], include_co_creators: bool) -> Mask:
    """Return which rows are by any artist in `queries`.

    A spelling matches all the spellings that are merged with it. A name with no qualifier also matches the workshop's
    pictures and copies. `include_co_creators` matches every creator in a cell, and not only the principal artist.
    """

    def parse_creators(cell: str) -> Sequence[Artist]:
        if include_co_creators:
            return [maker for maker in parse_makers(cell) if is_creator(maker)]
        return [parse_artist(cell)]

    codes, distinct_cells = pd.factorize(images.frame["artist"].fillna(""))
    creators_by_cell = [parse_creators(cell) for cell in distinct_cells]
    canonical_names = images.artist_index.canonical_names
    name_keys = [
        _NameKeys(normalize_label(artist.name or ""), normalize_label(name), name)
        for artist, name in canonical_names.items()
    ]

    def match_query(query: str) -> list[bool]:
        requested_artist = parse_artist(query)
        query_key = normalize_label(query)
        name_key = normalize_label(requested_artist.name or query)
        matched_names = {keys.canonical_name for keys in name_keys if keys.canonical_key == query_key}
        if not matched_names:
            matched_names = {
                keys.canonical_name for keys in name_keys if name_key in (keys.spelling_key, keys.canonical_key)
            }
        spelling_keys = {keys.spelling_key for keys in name_keys if keys.canonical_name in matched_names} | {name_key}

        def is_match(creator: Artist) -> bool:
            if requested_artist.qualifier not in (None, creator.qualifier):
                return False
            if creator in canonical_names:
                return canonical_names[creator] in matched_names
            return normalize_label(creator.name or "?") in spelling_keys

        return [any(map(is_match, creators)) for creators in creators_by_cell]

    cell_mask = np.zeros(len(distinct_cells), bool)
    for query in queries:
        cell_mask |= match_query(query)
    return cell_mask[codes]


def _match_picture_ids(snapshot: Snapshot, picture_ids: Sequence[int]) -> Mask:
    """Return which rows hold one of `picture_ids`, or stand in for one as its copy."""
    rows = snapshot.images.find_rows(np.array(picture_ids, int))
    return np.isin(np.arange(len(snapshot)), rows)


def _match_years(images: ImageTable, first_year: int | None, last_year: int | None) -> Mask:
    """Return which rows have a date that overlaps the range from `first_year` to `last_year`."""
    if first_year is not None and last_year is not None and first_year > last_year:
        raise SfumatoError(
            f"The years run backwards, from {first_year} to {last_year}.", "Give the earlier year first."
        )
    if "date" not in images.field_names:
        raise SfumatoError("No work has a date.", "Add a catalogue with a date column, or choose without years.")
    start_years, end_years = get_year_ranges(images)
    is_undated = np.isnan(start_years) & np.isnan(end_years)
    is_too_early = end_years < (-np.inf if first_year is None else first_year)
    is_too_late = start_years > (np.inf if last_year is None else last_year)
    return ~is_undated & ~is_too_early & ~is_too_late


def _match_words(snapshot: Snapshot, words: str) -> Mask:
    """Return which rows contain each of `words` as a substring of their record or file name."""
    matching_texts = snapshot.get_or_compute("records", None, lambda: _build_search_texts(snapshot.images))
    for word in fold_text(words).split():
        matching_texts = matching_texts[matching_texts.str.contains(word, regex=False)]
    return np.isin(np.arange(len(snapshot)), matching_texts.index)


def _build_search_texts(images: ImageTable) -> pd.Series:
    """Return each row's file name and record as one string, with case and accents folded."""
    filenames = images.frame["path"].astype("str").str.replace(r"^.*[\\/]", "", regex=True)
    columns = images.list_catalogue_columns()
    if "artist" in images.field_names:
        columns.append("artist_name")
    texts = map_distinct(filenames, fold_text)
    for column in columns:
        texts = texts + (" " + map_distinct(images.frame[column], fold_text))
    return texts
