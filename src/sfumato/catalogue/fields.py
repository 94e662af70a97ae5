"""Extract the fields of a work from a catalogue row.

Several columns that describe the makers or the date are combined into one string, as a cataloguer would write it.
Each field is therefore plain text, and a correction that replaces it leaves no stale derived value.
"""

import itertools
import re
from collections.abc import Mapping

from sfumato.catalogue import vocabulary
from sfumato.catalogue.artists.entries import parse_life_dates
from sfumato.catalogue.artists.makers import MAX_TEXT_LENGTH, split_makers
from sfumato.catalogue.artists.patterns import ROLE_PATTERNS, classify_maker_role, find_qualifier
from sfumato.catalogue.dates import parse_date, parse_date_cell
from sfumato.catalogue.headers import MAKER_ATTRIBUTES
from sfumato.catalogue.roles import AUXILIARY_ROLES, Roles, get_assigned_columns
from sfumato.catalogue.table import FIELD_ROLES

_MIN_LIFE_YEAR = 1000
# An object type that is a photograph, such as "Photographs" or "Daguerreotype".
_PHOTOGRAPH_KIND = re.compile(rf"\b{vocabulary.build_pattern('name_words', 'photograph')}", re.I)
_PHOTOGRAPHER_ROLE = re.compile(rf"\b{ROLE_PATTERNS['photographer'].pattern}\b", re.I)
# A negative number in a spreadsheet's accounting format, such as "(500)" or "500-".
_ACCOUNTING_NEGATIVE = re.compile(r"\([\d,.]+\)|[\d,.]+-")
# The separator of a list without bars: a semicolon, or the space in "(1483-1520) (1480-1534)".
_ATTRIBUTE_SEPARATOR = re.compile(r";|(?<=\)) (?=\()")


class FieldExtractor:
    """A callable that extracts the fields from each row of a table whose columns have `roles`."""

    def __init__(self, roles: Roles) -> None:
        self._columns_by_role = {role: get_assigned_columns(role, roles) for role in FIELD_ROLES + AUXILIARY_ROLES}
        self._maker_attributes = [attribute for attribute in MAKER_ATTRIBUTES if self._columns_by_role[attribute]]

    def __call__(self, row: Mapping[str, str]) -> dict[str, str]:
        """Return the non-empty fields of `row` by role, except for the file."""
        fields = {role: self._get_first_value(role, row) for role in FIELD_ROLES if role != "file"}
        fields["artist"] = self._format_makers(row)
        # The photographer of a photograph is its artist.
        if fields["kind"] and _PHOTOGRAPH_KIND.search(fields["kind"]):
            fields["artist"] = _PHOTOGRAPHER_ROLE.sub("artist", fields["artist"])
        start_cell = self._get_first_value("start", row)
        end_cell = self._get_first_value("end", row)
        fields["date"] = _combine_date_cells(fields["date"], start_cell, end_cell)
        return {role: text for role, text in fields.items() if text}

    def _get_first_value(self, role: str, row: Mapping[str, str]) -> str:
        """Return the first non-empty cell among the columns of `role`, or ""."""
        for column in self._columns_by_role[role]:
            if cell := row.get(column):
                # A nested column, such as "titles.title", also lists other languages and later events.
                if "." in column and role in ("title", "date", "start", "end"):
                    return next((value for value in cell.split("|") if value), "")
                return cell
        return ""

    def _format_makers(self, row: Mapping[str, str]) -> str:
        """Return the makers of all artist columns, each combined with the attribute columns at the same index."""
        entries = []
        for index, artist_column in enumerate(self._columns_by_role["artist"]):
            attribute_cells = {}
            for attribute in self._maker_attributes:
                columns = self._columns_by_role[attribute]
                if index < len(columns):
                    attribute_cells[attribute] = row.get(columns[index], "")[:MAX_TEXT_LENGTH]
            entry = row.get(artist_column, "")
            if any(attribute_cells.values()):
                entry = _combine_maker_cells(entry, attribute_cells)
            if entry:
                entries.append(entry)
        return "; ".join(entries)


def list_populated_fields(roles: Roles) -> list[str]:
    """Return the fields, except for the file, that a table with `roles` can fill."""
    has_year_columns = "start" in roles or "end" in roles
    return [role for role in FIELD_ROLES if role != "file" and (role in roles or (role == "date" and has_year_columns))]


def _combine_maker_cells(artist_cell: str, attribute_cells: dict[str, str]) -> str:
    """Return `artist_cell` with each maker's attributes written into that maker's entry.

    Parallel lists are paired by position, as in "Raphael|Raimondi" with the qualifiers "After| ".
    """
    if len(artist_cell) > MAX_TEXT_LENGTH:
        return artist_cell
    value_lists = {
        attribute: cell.split("|") if "|" in cell or "|" in artist_cell else _ATTRIBUTE_SEPARATOR.split(cell)
        for attribute, cell in attribute_cells.items()
    }
    names = [name.strip() for name in artist_cell.split("|")]
    if len(names) == 1 and any(len(values) > 1 for values in value_lists.values()):
        names = split_makers(artist_cell) or names

    # A list of another length cannot be paired, except that a single qualifier is safest applied to the first maker.
    paired_lists = {
        attribute: values
        for attribute, values in value_lists.items()
        if len(values) == len(names) or (attribute in ("qualifier", "suffix") and len(values) == 1)
    }
    entries = []
    for name, *values in itertools.zip_longest(names, *paired_lists.values(), fillvalue=""):
        attributes = {attribute: value.strip() for attribute, value in zip(paired_lists, values, strict=True)}
        entries.append(_format_maker_entry(name, attributes))
    if entries == names:
        return artist_cell
    return "; ".join(entry for entry in entries if entry)


def _format_maker_entry(name: str, attributes: dict[str, str]) -> str:
    """Return an entry that `parse_maker_entry` can read, such as "publisher: After Jan Steen (died 1679)"."""
    if not name:
        return ""
    if given_name := attributes.get("given"):
        name = f"{name}, {given_name}"
    first_line, newline, other_lines = name.partition("\n")

    life_dates = _format_life_dates(attributes)
    if life_dates and parse_life_dates(name) == (None, None):
        first_line += f" ({life_dates})"

    # Catalogues put qualifiers in the role column and roles in the qualifier column, so both are searched for both.
    prefix = attributes.get("qualifier", "")
    role = attributes.get("role", "")
    qualifier = find_qualifier(f"({prefix}) ({attributes.get('suffix', '')}) ({role})")
    if not qualifier and "?" in prefix:
        qualifier = "attributed to"
    if qualifier and not find_qualifier(name):
        first_line = f"{qualifier.capitalize()} {first_line}"

    if find_qualifier(f"({role})"):
        role = ""
    elif not role and classify_maker_role(prefix):
        role = prefix
    if role and classify_maker_role(role) != "maker":
        role_words = re.sub(r"[\W\d]+", " ", role).strip()
        first_line = f"{role_words}: {first_line}"
    return first_line + newline + other_lines


def _format_life_dates(attributes: dict[str, str]) -> str:
    """Return a span of years, "born 1626", "died 1679" or "", from the life, born and died attributes."""
    born, died = parse_life_dates(attributes.get("life", ""))
    born = born or _parse_life_year(attributes.get("born", ""))
    died = died or _parse_life_year(attributes.get("died", ""))
    if born and died:
        return f"{born}\u2013{died}"
    if born:
        return f"born {born}"
    if died:
        return f"died {died}"
    return ""


def _parse_life_year(cell: str) -> int | None:
    """Return the year of birth or death in `cell`. Return None for placeholders such as 0 and 9999."""
    date_range = parse_date(cell) if cell else None
    if date_range and date_range.start and date_range.start >= _MIN_LIFE_YEAR:
        return date_range.start
    return None


def _combine_date_cells(date_text: str, start_cell: str, end_cell: str) -> str:
    """Return `date_text`, completed from the start and end cells if it has no year: "Edo period [1750]"."""
    if not start_cell and not end_cell:
        return date_text
    repeats_bound = date_text in (start_cell, end_cell)
    if not repeats_bound and re.search(r"\d", date_text) and parse_date_cell(date_text):
        return date_text
    start = _parse_bound(start_cell, is_end=False)
    end = _parse_bound(end_cell, is_end=True)
    if start and end and end < start and all(map(_ACCOUNTING_NEGATIVE.fullmatch, (start_cell, end_cell))):
        start = -start
        end = -end
    years = _format_year_range(start, end)
    if not years:
        return date_text
    bound_ranges = (parse_date(cell) for cell in (start_cell, end_cell))
    if any(date_range and date_range.circa for date_range in bound_ranges):
        years = f"c. {years}"
    return f"{date_text} [{years}]" if date_text and not repeats_bound else years


def _parse_bound(cell: str, is_end: bool) -> int | None:
    """Return the first year of `cell`, or the last if `is_end`. One or two digits are a year AD, and 0 is unknown."""
    if re.fullmatch(r"\d\d?", cell):
        return int(cell) or None
    date_range = parse_date_cell(cell)
    if not date_range:
        return None
    years = [year for year in (date_range.start, date_range.end) if year is not None]
    return years[-1] if is_end else years[0]


def _format_year_range(start: int | None, end: int | None) -> str:
    """Return the range as text that `parse_date` can read, or "" if both bounds are None.

    Bounds in the wrong order are written in that order. They then parse to no date, and are reported as a problem.
    """
    if start is None:
        return "" if end is None else f"before {_format_year(end)}"
    if end is None or end == start:
        return _format_year(start)
    end_era = "AD " if start < 0 and end >= 100 else ""
    return f"{_format_year(start)}\u2013{end_era}{_format_year(end)}"


def _format_year(year: int) -> str:
    """Return `year` with its era if that is needed to read it as a year: "500 BC", "AD 79", "1650"."""
    if year < 0:
        return f"{-year} BC"
    if 0 < year < 100:
        return f"AD {year}"
    return str(year)
