"""Infer the role of each catalogue column, such as artist or date, from its header and its cells."""

import itertools
import re
from collections.abc import Callable, Iterable, Mapping

from sfumato.catalogue.artists import parse_makers
from sfumato.catalogue.artists.patterns import classify_maker_role, is_only_qualifier
from sfumato.catalogue.dates import FIRST_DIGITAL_YEAR, parse_date
from sfumato.catalogue.headers import (
    MAKER_ATTRIBUTES,
    MatchLevel,
    classify_header,
    find_role_columns,
    is_header_in_category,
    tokenize_header,
)
from sfumato.catalogue.joining import FileIndex, choose_file_column, find_additional_file_columns
from sfumato.catalogue.table import FIELD_ROLES, Table, find_column
from sfumato.errors import SfumatoError
from sfumato.hints import Hint, Note

# The column of each role. Additional columns of one role have the keys "file 2", "file 3" and so on.
Roles = dict[str, str]
# All the columns of each role. An empty list means that the role has no column.
_ColumnsByRole = dict[str, list[str]]

# These roles contribute to a field or link rows, but are not fields themselves.
AUXILIARY_ROLES = ("start", "end", *MAKER_ATTRIBUTES, "id", "parent")
SAMPLE_CELL_COUNT = 200

_ALL_ROLES = FIELD_ROLES + AUXILIARY_ROLES
_MAX_TABLES_IN_ERROR = 20
_MAX_ROLE_SPLITS = 20
# A calendar date such as "2019-05-14" or "14/5/2019", with any text after it. One of the two groups is the year.
_CALENDAR_DATE = re.compile(r"(\d{4})-\d\d-\d\d.*|\d\d?[/.]\d\d?[/.](\d{4}).*")
# A time other than midnight, such as "T09:30" or " 9:30".
_TIME_OF_DAY = re.compile(r"[T ](?!0?0:00)\d\d?:\d\d")
# A cell without letters, such as "1234", or a URL.
_NUMBER_OR_URL = re.compile(r"[\d\W]*|https?://\S*")


def get_assigned_columns(role: str, roles: Roles) -> list[str]:
    """Return all the columns that `roles` assigns to `role`, in order."""
    keys = (_format_role_key(role, number) for number in itertools.count(1))
    return [roles[key] for key in itertools.takewhile(roles.__contains__, keys)]


def _format_role_key(role: str, number: int) -> str:
    """Return the key in `Roles` of a role's column with the 1-based `number`."""
    return role if number == 1 else f"{role} {number}"


def validate_role_overrides(tables: list[Table], role_overrides: Mapping[str, str]) -> None:
    """Raise `SfumatoError` if `role_overrides` has an unknown role, or a column that is in none of `tables`."""
    for role, name in role_overrides.items():
        if role not in _ALL_ROLES:
            raise SfumatoError(f"{role!r} is not a role.", f"Choose from {', '.join(_ALL_ROLES)}.")
        if name and not any(find_column(name, table.columns) for table in tables):
            columns = dict.fromkeys(column for table in tables[:_MAX_TABLES_IN_ERROR] for column in table.columns)
            raise SfumatoError(f"{tables[0].source} has no column {name!r}. It has: {', '.join(columns)}.")


def infer_roles(table: Table, role_overrides: Mapping[str, str], file_index: FileIndex) -> Roles:
    """Return the column of each role that `table` has.

    Args:
        table: The sheet to inspect.
        role_overrides: The user's choice of column for some roles. "" disables a role. A column that `table` lacks is
            ignored, and its role is inferred.
        file_index: The available pictures, which identify the file column.

    Raises:
        SfumatoError: The file column is ambiguous.
    """
    selected: _ColumnsByRole = {}
    for role, name in role_overrides.items():
        if not name:
            selected[role] = []
        elif (column := find_column(name, table.columns)) is not None:
            selected[role] = [column]

    if "file" in selected:
        file_columns = selected.pop("file")
    else:
        file_column = choose_file_column(table, file_index)
        file_columns = [file_column] if file_column else []
    if file_columns:
        file_columns += find_additional_file_columns(table, file_columns[0], file_index)

    # Drop each override that only confirms the inference, as those from the Review page do, so that the role keeps
    # its additional columns: selecting "Creator 1" keeps "Creator 2".
    if selected:
        inferred = _infer_missing_roles(table, {"file": file_columns})
        selected = {
            role: columns for role, columns in selected.items() if not columns or inferred.get(role, [])[:1] != columns
        }
    columns_by_role = _infer_missing_roles(table, selected | {"file": file_columns})
    return {
        _format_role_key(role, number): column
        for role in _ALL_ROLES
        for number, column in enumerate(columns_by_role.get(role, ()), 1)
    }


def _infer_missing_roles(table: Table, selected: _ColumnsByRole) -> _ColumnsByRole:
    """Return `selected`, extended with the inferred columns of the other roles."""
    assigned = dict(selected)
    # A file column stays available, because it may also be the id or the title.
    reserved_columns = {column for role, columns in selected.items() if role != "file" for column in columns}
    finder = _ColumnFinder(table, reserved_columns)

    assigned.setdefault("artist", finder.find_artist_columns())
    if assigned["artist"] or "surname" in assigned or finder.find_by_header("surname"):
        for attribute in MAKER_ATTRIBUTES:
            assigned.setdefault(attribute, finder.find_attribute_columns(attribute, assigned["artist"]))
    if not assigned["artist"] and "artist" not in selected and assigned.get("surname"):
        assigned["artist"] = assigned["surname"]

    assigned.setdefault("date", finder.find_date_columns())
    start_columns = finder.find_bound_columns("start")
    end_columns = finder.find_bound_columns("end")
    if start_columns and finder.has_birth_years(start_columns[0], assigned["artist"] + assigned.get("life", [])):
        assigned["born"] = assigned.get("born") or start_columns
        assigned["died"] = assigned.get("died") or end_columns
    elif selected.get("date") != []:
        assigned.setdefault("start", start_columns)
        assigned.setdefault("end", end_columns)

    for role in ("title", "style", "kind"):
        assigned.setdefault(role, _filter_like_first(finder.find_by_header(role)))
    assigned.setdefault("place", finder.find_place_columns())
    assigned.setdefault("parent", finder.find_by_header("parent")[:1])
    assigned.setdefault("id", finder.find_id_columns(assigned["parent"]))
    if "date" not in selected and not any(assigned.get(role) for role in ("date", "start", "end")):
        assigned["date"] = finder.find_date_columns(MatchLevel.WEAK)
    return assigned


def describe_ambiguous_columns(table: Table, roles: Roles, role_overrides: Roles) -> list[str]:
    """Return a `Note` for the date and for the artist, if that role is unassigned but a column could have it."""
    notes: list[str] = []
    for role, equivalent_roles in (("date", ("date", "start", "end")), ("artist", ("artist",))):
        if role in role_overrides or any(equivalent in roles for equivalent in equivalent_roles):
            continue
        candidates = find_role_columns(role, table.columns, MatchLevel.AMBIGUOUS)
        column = next((candidate for candidate in candidates if any(table.get_column(candidate))), None)
        if column is not None:
            hint = Hint(
                cli=f"If it is, give --{role}-column.",
                python=f"If it is, pass columns={{{role!r}: {column!r}}}.",
                app=f"If it is, choose it as the {role} column.",
            )
            notes.append(Note(f"{column!r} may not be the work's {role}, so it is not used.", hint))
    return notes


class _ColumnFinder:
    """Finds the columns for a role among the unreserved ones, from their headers and a sample of their cells."""

    def __init__(self, table: Table, reserved_columns: set[str]) -> None:
        self._table = table
        self._columns = [column for column in table.columns if column not in reserved_columns]

    def find_by_header(self, role: str, max_level: MatchLevel = MatchLevel.PARTIAL) -> list[str]:
        """Return the non-empty columns whose headers match `role`, best match first."""
        return [column for column in find_role_columns(role, self._columns, max_level) if self._sample_cells(column)]

    def find_artist_columns(self) -> list[str]:
        """Return the best column of makers' names, with its numbered repeats."""
        columns = [column for column in self.find_by_header("artist") if self._is_mostly(column, _is_maker_name)]
        if not columns:
            # A weak header such as "People" may list the sitters, so it counts only if the table gives their roles.
            columns = [
                column
                for column in self.find_by_header("artist", MatchLevel.WEAK)
                if self._is_mostly(column, _is_maker_name)
                and (self.find_by_header("role") or any(map(_has_maker_with_role, self._sample_cells(column))))
            ]
        return _filter_like_first(columns)

    def find_attribute_columns(self, attribute: str, artist_columns: list[str]) -> list[str]:
        """Return the columns for one of `MAKER_ATTRIBUTES`, in the order in which they pair with `artist_columns`."""
        columns = self.find_by_header(attribute)
        if attribute == "qualifier":
            columns += [
                column
                for column in self.find_by_header("artist")
                if is_header_in_category(column, "attribution") and self._is_mostly(column, is_only_qualifier)
            ]
        elif attribute == "role":
            # A header such as "Function" that does not mention the maker may describe the object.
            columns = [
                column
                for column in columns
                if _is_strong_match(column) or any(map(_has_known_role, self._sample_cells(column)))
            ]
        elif attribute in ("given", "surname"):
            # These may name a donor or a sitter, unless the header mentions the maker and no artist column exists.
            header_mentions_maker = any(map(_is_strong_match, self.find_by_header("surname")))
            if artist_columns or not header_mentions_maker:
                return []
        if not columns or len(artist_columns) <= 1:
            return columns[:1]
        # Numbered columns are paired by position, so empty ones are included.
        return [column for column in self._columns if tokenize_header(column) == tokenize_header(columns[0])]

    def find_date_columns(self, max_level: MatchLevel = MatchLevel.PARTIAL) -> list[str]:
        """Return the best column for the date of the work, with its numbered repeats."""
        columns = self.find_by_header("date", max_level)
        return _filter_like_first([column for column in columns if not self._is_timestamp_column(column)])

    def find_bound_columns(self, bound: str) -> list[str]:
        """Return at most one column for the "start" or the "end" year."""
        columns = [
            column
            for column in self.find_by_header(bound)
            if self._is_mostly(column, lambda cell: re.search(r"\d", cell))
            and not self._is_timestamp_column(column, requires_time=True)
        ]
        return columns[:1]

    def has_birth_years(self, start_column: str, maker_columns: list[str]) -> bool:
        """Return whether `start_column` mostly holds the artist's year of birth, as MoMA's BeginDate does."""

        def is_birth_year(row: dict[str, str]) -> bool:
            date_range = parse_date(row[start_column])
            maker_text = " ".join(row.get(column, "") for column in maker_columns)
            if row[start_column].startswith("("):
                return True
            return bool(date_range and re.search(rf"\b{date_range.start}\b", maker_text))

        rows = [row for row in self._table.rows[: 10 * SAMPLE_CELL_COUNT] if start_column in row]
        return 2 * sum(map(is_birth_year, rows)) > len(rows)

    def find_place_columns(self) -> list[str]:
        """Return the columns for the place of origin. If the works are in several museums, "Country" is not one."""
        holder_columns = (column for column in self._columns if is_header_in_category(column, "holder"))
        has_several_holders = any(len(set(self._sample_cells(column))) > 1 for column in holder_columns)
        columns = self.find_by_header("place")
        if has_several_holders:
            return [column for column in columns if not is_header_in_category(column, "country")]
        return columns

    def find_id_columns(self, parent_columns: Iterable[str]) -> list[str]:
        """Return at most one id column: the one that `parent_columns` refer to, or else the best match."""
        parent_ids = {cell for column in parent_columns for cell in self._sample_cells(column)}
        columns = self.find_by_header("id")
        if parent_ids:
            for column in columns:
                if not parent_ids.isdisjoint(self._table.get_column(column)):
                    return [column]
        return columns[:1]

    def _sample_cells(self, column: str) -> list[str]:
        """Return the first `SAMPLE_CELL_COUNT` non-empty cells of `column`."""
        cells = (row[column] for row in self._table.rows if column in row)
        return list(itertools.islice(cells, SAMPLE_CELL_COUNT))

    def _is_mostly(self, column: str, predicate: Callable[[str], object]) -> bool:
        """Return whether `predicate` holds for more than half of the sampled cells of `column`."""
        cells = self._sample_cells(column)
        return 2 * sum(bool(predicate(cell)) for cell in cells) > len(cells)

    def _is_timestamp_column(self, column: str, requires_time: bool = False) -> bool:
        """Return whether `column` dates the database record instead of the work.

        All its cells must be recent calendar dates. Some must also have a time of day, unless `requires_time` is false
        and the header is one that systems use for their timestamps.
        """
        cells = self._sample_cells(column)
        if not all(map(_is_recent_date, cells)):
            return False
        return any(map(_TIME_OF_DAY.search, cells)) or (not requires_time and is_header_in_category(column, "stamp"))


def _filter_like_first(columns: list[str]) -> list[str]:
    """Return the first column and those that differ from it only in number or language, such as "Creator 2"."""
    return [column for column in columns if tokenize_header(column) == tokenize_header(columns[0])]


def _is_strong_match(column: str) -> bool:
    """Return whether the header of `column` matches its role at exactly `MatchLevel.STRONG`."""
    match = classify_header(column)
    return match is not None and match.level == MatchLevel.STRONG


def _is_recent_date(cell: str) -> bool:
    """Return whether `cell` is a calendar date in or after `FIRST_DIGITAL_YEAR`."""
    match = _CALENDAR_DATE.fullmatch(cell)
    return match is not None and int(match[1] or match[2]) >= FIRST_DIGITAL_YEAR


def _is_maker_name(cell: str) -> bool:
    """Return whether `cell` can be a name, unlike a number, a URL or a bare qualifier."""
    return not _NUMBER_OR_URL.fullmatch(cell) and not is_only_qualifier(cell)


def _has_known_role(cell: str) -> bool:
    """Return whether any "|"-separated value of `cell` is a maker's role, such as "painter"."""
    return any(classify_maker_role(value.strip()) for value in cell.split("|", _MAX_ROLE_SPLITS))


def _has_maker_with_role(cell: str) -> bool:
    """Return whether `cell` names a maker together with a known role, as "Frans Hals (painter)" does."""
    return any(classify_maker_role(maker.role) for maker in parse_makers(cell))
