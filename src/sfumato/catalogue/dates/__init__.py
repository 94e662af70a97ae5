"""Parse the date text of a catalogue into a range of years."""

import functools
import re
from datetime import date, timedelta
from typing import Any

from sfumato.catalogue.dates.periods import parse_years_or_periods
from sfumato.catalogue.dates.years import DateRange, parse_years
from sfumato.catalogue.table import format_cell

__all__ = ["FIRST_DIGITAL_YEAR", "DateRange", "parse_date", "parse_date_cell"]

MAX_TEXT_LENGTH = 500
# From this year on, a full date may be that of a scan or of a database record.
FIRST_DIGITAL_YEAR = 1990

_SPREADSHEET_EPOCH = date(1899, 12, 30)
# A spreadsheet's serial date from 1954 to 2091, with an optional fraction of a day, such as "43599.5".
_SERIAL_DATE = re.compile(r"[2-6]\d{4}(?:\.\d+)?")
# A date that the cataloguer supplied in final square brackets, as in "n.d. [1660-1670]" or "AH 1020 [1611]".
_SUPPLIED_DATE = re.compile(r"\[([^\[\]]*\d[^\[\]]*)\]$")
# A year with a thousands separator or zero decimals, such as "1,650" or "950.00". The groups hold the sign and digits.
_FORMATTED_NUMBER = re.compile(r"(-?\d)[,.'\s]?(\d{3})(?:[.,]00?)?|(-?\d{1,3})[.,]00?")
# A year in scientific notation, such as "1.65E+03".
_SCIENTIFIC_NUMBER = re.compile(r"-?\d(?:\.\d{1,9})?[eE]\+?0?[23]")


def parse_date(text: Any) -> DateRange | None:
    """Return the range of years that a catalogue's date denotes.

    Args:
        text: A string such as "c. 1660-65", "late 17th century" or "Ming dynasty", a number, or a `date` or
            `datetime`. None and NaN are empty.

    Returns:
        The `DateRange`, or None if the text is empty or is not recognized as a date.
    """
    return _parse_date_text(format_cell(text))


def parse_date_cell(text: str | None) -> DateRange | None:
    """Parse a cell of a date column like `parse_date`, but read five digits as a spreadsheet's serial date.

    A number that starts with a past year is excepted: 16355 is as likely a mistyped 1635 as a day in 1944.
    """
    if text and _SERIAL_DATE.fullmatch(text) and int(text[:4]) > date.today().year:
        return parse_date(_SPREADSHEET_EPOCH + timedelta(days=float(text)))
    return parse_date(text)


@functools.lru_cache(maxsize=50_000)
def _parse_date_text(text: str) -> DateRange | None:
    """Return the result of `parse_date` for a string."""
    if number_match := _FORMATTED_NUMBER.fullmatch(text):
        text = "".join(number_match.groups(default=""))
    elif _SCIENTIFIC_NUMBER.fullmatch(text):
        text = format_cell(float(text))
    date_range = parse_years_or_periods(text) if len(text) <= MAX_TEXT_LENGTH else None
    supplied_match = _SUPPLIED_DATE.search(text[-MAX_TEXT_LENGTH:])
    if not supplied_match:
        return date_range
    # The supplied date is used unless the text parses and has a number of its own before the brackets.
    if date_range and re.search(r"\d", text[: -len(supplied_match[0])]):
        return date_range
    return parse_years(supplied_match[1]) or date_range
