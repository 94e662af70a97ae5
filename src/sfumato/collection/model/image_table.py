"""The picture table: one row for each picture, with its record and its corrections."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from sfumato.arrays import Floats, Integers, find_indices
from sfumato.catalogue.artists import Artist, parse_artist
from sfumato.catalogue.artists.name_resolution import resolve_canonical_names
from sfumato.catalogue.dates import parse_date_cell
from sfumato.catalogue.table import find_column
from sfumato.collection.model.catalogue_table import (
    FIELD_NAMES,
    RESERVED_COLUMNS,
    CatalogueTable,
    Columns,
    is_reserved_header,
)
from sfumato.collection.model.columns import ColumnInfo
from sfumato.collection.model.corrections import Corrections, apply_corrections, read_corrections
from sfumato.errors import SfumatoError
from sfumato.evaluation.splits import Mask, find_connected_components
from sfumato.store.cache import Cache
from sfumato.store.database import Database
from sfumato.store.decisions import Decision, list_active_decisions

# The columns that identify a work to a user. A collection may lack some of them.
CAPTION_COLUMNS = ("title", "artist_qualifier", "artist_name", "date", "path")
_FULL_IMAGE_CROP = "0,0,1,1"


class ArtistIndex(NamedTuple):
    """The parsed artist column, with the variant spellings of each name merged.

    Attributes:
        codes: For each row, the index of its artist in `artists`.
        artists: The parsed value of each distinct cell.
        canonical_names: The merged name of each artist.
        spellings: The name by which a merge decision refers to each artist: its own name, with life dates if the
            collection has namesakes.
        columns: The columns `artist_name` and `artist_qualifier`.
    """

    codes: Integers
    artists: list[Artist]
    canonical_names: dict[Artist, str]
    spellings: dict[Artist, str]
    columns: Columns


@dataclass(frozen=True)
class ImageTable:
    """The active pictures with their corrected records, in order of picture id.

    Attributes:
        frame: The table that users see.
        catalogue_table: The uncorrected data.
        corrections: The corrections that are applied in `frame`.
        artist_index: The parsed and merged artists.
        original_columns: For each corrected column, the column that holds its original values.
    """

    frame: pd.DataFrame
    catalogue_table: CatalogueTable
    corrections: Corrections
    artist_index: ArtistIndex
    original_columns: dict[str, str]

    @cached_property
    def column_info(self) -> dict[str, ColumnInfo]:
        """The metadata of each column of `frame`, by name."""
        corrected_by_original = {original: corrected for corrected, original in self.original_columns.items()}
        column_info = {}
        for name in self.frame.columns:
            original_of = corrected_by_original.get(name)
            header = self.catalogue_table.headers.get(original_of or name)
            role = self.catalogue_table.get_column_role(name)
            if not role and name in self.field_names:
                role = name
            column_info[name] = ColumnInfo(name, header, role, original_of)
        return column_info

    @cached_property
    def read_only_columns(self) -> list[str]:
        """The catalogue columns that cannot be corrected: original values, and those with a reserved header."""
        return [
            name
            for name, info in self.column_info.items()
            if info.original_of is not None or is_reserved_header(info.header or "")
        ]

    @cached_property
    def field_names(self) -> list[str]:
        """The fields (title, artist, date and so on) that any work has. Each is also a column of `frame`."""
        return [name for name in FIELD_NAMES if name in self.catalogue_table.fields or name in self.corrections]

    @cached_property
    def columns_by_role(self) -> dict[str, str]:
        """The column that holds each role: the catalogues' header if they agree on one, and otherwise the field."""
        file_columns = self._list_role_columns("file")
        columns_by_role = {"file": file_columns[-1]} if file_columns else {}
        return columns_by_role | {field: self._select_field_column(field) for field in self.field_names}

    def _list_role_columns(self, role: str) -> list[str]:
        """Return the columns that have `role` in any catalogue."""
        return [column for column, role_masks in self.catalogue_table.column_role_masks.items() if role in role_masks]

    def _select_field_column(self, field: str) -> str:
        """Return the one catalogue column that holds all the values of `field`, or `field` if there is none."""
        columns = self._list_role_columns(field)
        if len(columns) != 1:
            return field
        role_masks = self.catalogue_table.column_role_masks[columns[0]]
        if "" in role_masks:
            return field
        # A work that no catalogue describes has its correction only in the field.
        has_correction_only_in_field = (self.compute_corrected_mask(field) & ~role_masks[field]).any()
        return field if has_correction_only_in_field else columns[0]

    @cached_property
    def crop_keys(self) -> list[str]:
        """The key of each row's features and thumbnail: its content hash, followed by its crop if it has one."""
        return self.catalogue_table.pictures["view"].tolist()

    @cached_property
    def original_hashes(self) -> list[str]:
        """The first content hash of each picture, by which models identify it even after its file is edited."""
        return self.catalogue_table.pictures["look"].tolist()

    @cached_property
    def artists(self) -> list[Artist]:
        """The parsed artist of each row."""
        return [self.artist_index.artists[code] for code in self.artist_index.codes.tolist()]

    @cached_property
    def picture_ids(self) -> Integers:
        """The picture id of each row, in ascending order."""
        return self.catalogue_table.pictures["id"].to_numpy()

    @property
    def row_keys(self) -> Integers:
        """The hash of each row's crop key, under which results for that picture are cached."""
        return self.catalogue_table.pictures["row_key"].to_numpy()

    @property
    def group_ids(self) -> Integers:
        """The group of each row. The pictures of one work and their near-duplicates share a group."""
        return self.catalogue_table.pictures["group_id"].to_numpy()

    @cached_property
    def artist_group_ids(self) -> Integers | None:
        """`group_ids`, with the groups that share an artist merged, or None if no artist is known."""
        if not self.artist_index.canonical_names:
            return None
        artist_codes, _ = pd.factorize(self.frame["artist_name"])
        return find_connected_components(self.group_ids, artist_codes)

    def find_rows(self, picture_ids: Integers) -> Integers:
        """Return the row of each picture. An absent picture gets the row of a copy in the same work, or else -1."""
        identity_groups = self.catalogue_table.identity_groups
        id_count = len(identity_groups.work_ids)
        rows = find_indices(picture_ids, self.picture_ids)
        absent_indices = np.flatnonzero((rows < 0) & (picture_ids > 0) & (picture_ids < id_count))
        if len(absent_indices):
            # One integer for each (original, work) pair.
            copy_keys = identity_groups.original_ids * id_count + identity_groups.work_ids
            rows[absent_indices] = find_indices(copy_keys[picture_ids[absent_indices]], copy_keys[self.picture_ids])
        return rows

    def resolve_column(self, name: str) -> str:
        """Return the column of `frame` that `name` refers to, as a header or as a role.

        Raises:
            SfumatoError: If there is no such column.
        """
        columns = list(self.frame.columns)
        column = find_column(name, columns) or self.columns_by_role.get(name.lower())
        if not column:
            raise SfumatoError(f"The collection has no column {name!r}.", f"It has: {', '.join(columns)}.")
        return column

    def resolve_field(self, name: str) -> str:
        """Return the field that the column `name` holds, or the column itself if it holds no field."""
        column = self.resolve_column(name)
        if column == "artist_name":
            return "artist"
        role = self.column_info[column].role
        return role if role in self.field_names else column

    def get_values(self, name: str) -> list[str]:
        """Return the column `name` as strings, with "" for a missing value."""
        return self.frame[self.resolve_column(name)].astype("str").fillna("").tolist()

    def list_catalogue_columns(self) -> list[str]:
        """Return the columns that hold text from a catalogue or a correction."""
        return [name for name in self.frame.columns if name not in RESERVED_COLUMNS and not name.startswith("folder_")]

    def get_unqualified_artists(self) -> list[str]:
        """Return each row's canonical artist name, or "" for a workshop's picture, a copy or a doubtful attribution."""
        names = [
            "" if artist.qualifier else self.artist_index.canonical_names.get(artist, "")
            for artist in self.artist_index.artists
        ]
        return np.array(names, object)[self.artist_index.codes].tolist()

    def get_labels(self, name: str) -> list[str]:
        """Return the column `name` as training labels. An artist column yields only unqualified, canonical names."""
        values = self.get_values(name)
        if not self.is_artist_column(name):
            return values
        return [artist if value else "" for artist, value in zip(self.get_unqualified_artists(), values, strict=True)]

    def is_artist_column(self, name: str) -> bool:
        """Return whether the column `name` holds the artist field."""
        return "artist" in self.field_names and self.resolve_field(name) == "artist"

    def compute_corrected_mask(self, name: str) -> Mask:
        """Return the rows whose value in the column `name` a user has set or confirmed."""
        corrected_work_ids = list(self.corrections.get(self.resolve_field(name), ()))
        return np.isin(self.frame["work_id"], corrected_work_ids)


def read_image_table(database: Database, catalogue_table: CatalogueTable, cache: Cache) -> ImageTable:
    """Apply the stored corrections and artist merges to `catalogue_table`, and add the computed columns.

    Each group of columns is cached by its own inputs, so a correction recomputes only the columns that it affects.
    """
    pictures = catalogue_table.pictures
    corrections = read_corrections(database, catalogue_table)
    leading_columns, trailing_columns = cache.get_or_compute(
        "file columns", catalogue_table, lambda: _build_file_columns(pictures)
    )
    directory_columns = {name: values for name, values in leading_columns.items() if name in corrections}
    record_columns, original_columns = apply_corrections(catalogue_table, corrections, cache, directory_columns)
    columns = leading_columns | record_columns

    def has_field(name: str) -> bool:
        return name in catalogue_table.fields or name in corrections

    def get_cache_key(field: str) -> object:
        return catalogue_table, corrections.get(field)

    merges = list_active_decisions(database, "merge")
    artist_cells = record_columns["artist"] if has_field("artist") else pd.Series(index=pictures.index, dtype="str")
    artist_index = cache.get_or_compute(
        "makers", (get_cache_key("artist"), merges), lambda: _build_artist_index(artist_cells, merges)
    )
    if has_field("artist"):
        columns |= artist_index.columns
    if has_field("date"):
        columns |= cache.get_or_compute(
            "years", get_cache_key("date"), lambda: _build_year_columns(record_columns["date"])
        )
    frame = pd.DataFrame(columns | trailing_columns, copy=False)
    return ImageTable(frame, catalogue_table, corrections, artist_index, original_columns)


def _build_file_columns(pictures: pd.DataFrame) -> tuple[Columns, Columns]:
    """Return the columns that describe the files: those that precede the record, and those that follow it."""
    directory_labels = pictures["folder"]
    leading_columns = {
        "picture_id": pictures["id"],
        "work_id": pictures["work_id"],
        "path": pictures["path"],
        "folder": directory_labels.replace("", None),
    }
    max_depth = max((label.count("/") + 1 for label in directory_labels.unique()), default=0)
    if max_depth > 1:
        for level in range(max_depth):
            components = map_distinct(directory_labels, partial(_get_path_component, level))
            leading_columns[f"folder_{level + 1}"] = components.replace("", None)
    if "picture_label" in pictures:
        leading_columns["picture_label"] = pictures["picture_label"]
    trailing_columns = {
        "duplicate_group": pictures["duplicate_group"],
        "pixel_width": pictures["width"],
        "pixel_height": pictures["height"],
        "crop": pictures["crop"].replace(_FULL_IMAGE_CROP, None),
    }
    return leading_columns, trailing_columns


def _get_path_component(level: int, directory_label: str) -> str:
    """Return the component of `directory_label` at the zero-based `level`, or "" if it has none."""
    components = directory_label.split("/")
    return components[level] if level < len(components) else ""


def _build_year_columns(date_cells: pd.Series) -> Columns:
    """Parse `date_cells` into the columns `year_start`, `year_end` and `year_circa`."""
    codes, dates = _parse_distinct(date_cells, parse_date_cell)
    columns = {}
    for attribute, dtype in {"start": "Int64", "end": "Int64", "circa": "boolean"}.items():
        values = [getattr(date, attribute) if date else None for date in dates]
        columns[f"year_{attribute}"] = pd.Series(pd.array(values, dtype).take(codes))
    return columns


def _build_artist_index(artist_cells: pd.Series, merges: list[Decision]) -> ArtistIndex:
    """Parse `artist_cells` and merge variant spellings. A decision in `merges` overrides the automatic merge."""
    codes, artists = _parse_distinct(artist_cells, parse_artist)
    row_counts = Counter[Artist]()
    for artist, count in zip(artists, np.bincount(codes).tolist(), strict=True):
        row_counts[artist] += count
    spellings = _disambiguate_namesakes(row_counts)

    targets_by_name = resolve_merge_decisions(merges)
    decided_targets = {}
    for artist, spelling in spellings.items():
        if target := targets_by_name.get(spelling) or targets_by_name.get(str(artist.name)):
            decided_targets[artist] = target

    undecided_counts = Counter({artist: count for artist, count in row_counts.items() if artist not in decided_targets})
    canonical_names = resolve_canonical_names(undecided_counts)
    # The target of a decision may itself have been merged automatically into another name.
    automatic_merges = {artist.name: name for artist, name in canonical_names.items()}
    automatic_merges |= {name: name for name in canonical_names.values()}
    automatic_merges |= {spellings[artist]: name for artist, name in canonical_names.items()}
    canonical_names |= {artist: automatic_merges.get(target, target) for artist, target in decided_targets.items()}

    distinct_values = {
        "artist_name": [canonical_names.get(artist) for artist in artists],
        "artist_qualifier": [artist.qualifier for artist in artists],
    }
    columns = {name: pd.Series(pd.array(values, "str").take(codes)) for name, values in distinct_values.items()}
    return ArtistIndex(codes, artists, canonical_names, spellings, columns)


def _disambiguate_namesakes(row_counts: Counter[Artist]) -> dict[Artist, str]:
    """Return the name of each named artist, with life dates added where different people share that name."""
    counts_by_name: dict[str, Counter[Artist]] = defaultdict(Counter)
    for artist, count in row_counts.items():
        if artist.name:
            counts_by_name[artist.name][artist] = count
    spellings: dict[Artist, str] = {}
    for name, variant_counts in counts_by_name.items():
        lifespans = {(artist.born, artist.died) for artist in variant_counts}
        canonical_names = resolve_canonical_names(variant_counts) if len(lifespans) > 1 else {}
        if len(set(canonical_names.values())) > 1:
            for artist, canonical_name in canonical_names.items():
                spellings[artist] = f"{name} (no dates)" if canonical_name == name else canonical_name
        else:
            spellings |= dict.fromkeys(variant_counts, name)
    return spellings


def resolve_merge_decisions(merges: list[Decision]) -> dict[str, str]:
    """Return the final target of each merged name. Merging a name also moves the names that were merged into it."""
    targets: dict[str, str] = {}
    for merge in merges:
        new_target = merge.value if merge.value == merge.name else targets.get(merge.value, merge.value)
        targets = {name: new_target if target == merge.name else target for name, target in targets.items()}
        targets[merge.name] = new_target
    return targets


def map_distinct(cells: pd.Series, function: Callable[[str], str]) -> pd.Series:
    """Apply `function` to `cells`, calling it once for each distinct value. A missing value is passed as ""."""
    codes, distinct_values = pd.factorize(cells.astype("str").fillna(""))
    results = pd.array([function(value) for value in distinct_values.tolist()], dtype="str")
    return pd.Series(results.take(codes), cells.index)


def _parse_distinct[Parsed](cells: pd.Series, parse: Callable[[str | None], Parsed]) -> tuple[Integers, list[Parsed]]:
    """Return each cell's index among the distinct values, and those values parsed. An empty cell is passed as None."""
    codes, distinct_values = pd.factorize(cells.fillna(""))
    return codes, [parse(value or None) for value in distinct_values.tolist()]


def get_year_ranges(images: ImageTable, rows: Integers | slice = slice(None)) -> tuple[Floats, Floats]:
    """Return the first and the last year of the date of each of `rows`, with NaN for an open or unknown bound."""
    if "date" not in images.field_names:
        row_count = len(images.picture_ids[rows])
        return np.full(row_count, np.nan), np.full(row_count, np.nan)
    start_years = images.frame["year_start"].array[rows].to_numpy(float, na_value=np.nan)
    end_years = images.frame["year_end"].array[rows].to_numpy(float, na_value=np.nan)
    return start_years, end_years


def compute_midpoint_years(images: ImageTable, max_range_years: float = np.inf) -> Floats:
    """Return the midpoint of each row's date, or NaN if it is unknown, open or wider than `max_range_years`."""
    start_years, end_years = get_year_ranges(images)
    return np.where(end_years - start_years <= max_range_years, (start_years + end_years) / 2, np.nan)
