"""Parse years, decades and centuries, alone or as a range."""

import re
from dataclasses import dataclass

from sfumato.catalogue.dates.normalization import normalize_date_text

MAX_YEAR = 2100

# The first and the last year, inclusive.
YearSpan = tuple[int, int]

# An abbreviated end that passes a round number, as in "1799-02", is accepted up to this many years after the start.
_MAX_ROLLOVER_YEARS = 15
# From this year on, "1900s" is a decade. Before it, "1600s" is a century.
_FIRST_ROUND_DECADE = 1900
# How many characters after the last term are searched for a sign of uncertainty.
_UNCERTAINTY_LOOKAHEAD = 12
_PART_COUNTS = {"HALF": 2, "THIRD": 3, "QUARTER": 4, "DECADE": 10}
# The first and last year of each phase, as offsets from the start of the century or decade.
_CENTURY_PHASES = {"EARLY": (0, 30), "MID": (30, 70), "LATE": (70, 99)}
_DECADE_PHASES = {"EARLY": (0, 3), "MID": (3, 7), "LATE": (7, 9)}

# Patterns for raw text.

# Numbers that are not Western years: measurements ("30 x 40 cm"), inventory numbers ("no. 1650") and Hijri years.
_NOT_A_DATE = re.compile(r"\b(?:cm|mm|inv|nr|ah|hijri)\b|\bno\. ?\d|\d ?[x\u00d7] ?\d|\ba\. ?h\b", re.IGNORECASE)
# The digits of a year, with optional zero padding and ISO 8601 month, day and time: "0500-01-01T00:00:00Z".
_PADDED_YEAR = r"0*(\d{1,4})(?:-\d\d-\d\d(?:T[\d:.]+Z?)?)?"
# A year BC with a minus sign, as databases write it, alone or starting a range: "ca. -500", "-500 to -450", "-50/20".
# The groups are the prefix, the first year, the separator, the sign of the last year, the last year and the suffix.
_NEGATIVE_YEARS = re.compile(
    rf"([^\W\d]+\.? |[\[(]|)-{_PADDED_YEAR}(?:( [^\W\d]+ | ?[-\u2013/] ?)(-?){_PADDED_YEAR})?(\D*)"
)

# Patterns for the output of `normalize_date_text`.

_FRACTION_WORD = "(?:HALF|QUARTER|THIRD|DECADE)"
_CENTURY = (
    # An ordinal that does not count a fraction, as those in "2TH HALF" and "2TH - 3TH QUARTER" do.
    rf"(?P<century>\d\d?)TH(?! {_FRACTION_WORD})(?<!\b\dTH(?=[ -]+\dTH {_FRACTION_WORD}))"
    # CENTURY must follow it, or follow the next ordinal, as in "16TH - EARLY 17TH CENTURY".
    rf"(?=[ -]*CENTURY|[ -]+(?:[A-Z]+[ -]+)*(?:\d\d?TH {_FRACTION_WORD} )?[a-z ]*\d\d?TH[ -]*CENTURY)"
)
# A year or a decade, such as "1650" or "1650S", but not an ordinal or a part of a decimal number.
_YEAR = r"(?<!\d)(?<!\d\.)(?P<year>\d{1,4})(?P<decade>S)?(?!\d|TH|\.\d)"
# A century, a decade or a year, with an optional era: "5TH CENTURY BC".
_TERM = re.compile(rf"(?:{_CENTURY}|{_YEAR})(?:[ -]*CENTURY)?(?: (?P<era>BC|AD))?")
# "2TH HALF", "LAST QUARTER" or "2TH - 3TH QUARTER". The groups are the first part, the last part and the fraction.
_FRACTION = re.compile(r"(?:(\d)TH[ -]+)?(?:(\d)TH|LAST) (HALF|QUARTER|THIRD|DECADE)")
# Text between two terms that introduces a later printing, cast or exhibition, as in "1826, reprinted 1892".
_LATER_EVENT = re.compile(r"[;(]|[a-z]{4,}")
# A two-digit month, such as the "11" of "1964-11".
_MONTH = re.compile(r"0[1-9]|1[0-2]")
_UNCERTAINTY = re.compile(r"CIRCA|\?|probabl|possibl|perhaps")


@dataclass(frozen=True)
class DateRange:
    """An inclusive range of whole years. Years BC are negative.

    Attributes:
        start: The first year, or None if the range has no lower bound, as for "before 1650".
        end: The last year, or None if the range has no upper bound, as for "after 1650".
        circa: Whether the text marks the date as approximate or uncertain. The range is not widened for that.
    """

    start: int | None
    end: int | None
    circa: bool = False


@dataclass(frozen=True)
class _Term:
    """A match of `_TERM`, and the text between the previous term and this one, such as "- EARLY "."""

    match: re.Match[str]
    prefix: str


def parse_years(raw_text: str) -> DateRange | None:
    """Return the years of the first event in `raw_text`, or None if it has no valid year, decade or century."""
    if _NOT_A_DATE.search(raw_text):
        return None
    text = normalize_date_text(_rewrite_negative_years(raw_text))
    terms = _find_first_event_terms(text)
    spans = _resolve_terms(terms)
    if not spans:
        return None
    first_year = spans[0][0]
    last_year = spans[-1][1]
    if last_year < first_year or last_year > MAX_YEAR or re.search(r"\d{5}", text):
        return None
    # A short number among unknown words is more likely a count than a year.
    if 0 < first_year < 1000 and terms[0].match["year"] and re.search("[a-z]{2}", text):
        return None

    terms_end = terms[-1].match.end()
    suffix = text[terms_end:].strip(" ,(")
    has_open_start = all("BEFORE" in term.prefix for term in terms) or suffix.startswith("BACKWARD")
    has_open_end = all("AFTER" in term.prefix for term in terms) or suffix.startswith("ONWARD") or suffix == "-"
    first_prefix = terms[0].prefix
    context = first_prefix + text[len(first_prefix) : terms_end + _UNCERTAINTY_LOOKAHEAD]
    return DateRange(
        start=None if has_open_start else min(start for start, _ in spans),
        end=None if has_open_end else max(end for _, end in spans),
        circa=bool(_UNCERTAINTY.search(context)),
    )


def _rewrite_negative_years(text: str) -> str:
    """Replace minus signs by eras: "-50/20" gives "50 BC - 20 AD". Other text is returned unchanged."""
    match = _NEGATIVE_YEARS.fullmatch(text.replace("\u2212", "-"))
    if not match:
        return text
    prefix, first_year, separator, last_sign, last_year, suffix = match.groups()
    if not last_year:
        return f"{prefix}{first_year} BC{suffix}"
    # In "-1200-1100" and "-1200 -1100", one dash is both the separator and the sign.
    ends_bc = last_sign or (separator.endswith("-") and int(last_year) < int(first_year))
    last_era = "BC" if ends_bc else "AD"
    return f"{prefix}{first_year} BC - {last_year} {last_era}{suffix}"


def _find_first_event_terms(text: str) -> list[_Term]:
    """Return the terms in normalized `text` that precede any later event."""
    terms: list[_Term] = []
    position = 0
    for match in _TERM.finditer(text):
        prefix = text[position : match.start()]
        if terms:
            continues_range = "-" in prefix[:2] or "(-" in prefix
            if terms[0].match["century"] and "(" in prefix and match["year"]:
                terms = []  # The year in "17th century (1642)" replaces the century.
            elif not continues_range and _LATER_EVENT.search(prefix):
                break
        terms.append(_Term(match, prefix))
        position = match.end()
    return terms


def _resolve_terms(terms: list[_Term]) -> list[YearSpan]:
    """Return the span of each valid term, or [] if an invalid term other than a month follows a valid one."""
    spans: list[YearSpan] = []
    for index, term in enumerate(terms):
        # An era also applies to the terms before it, as in "500-450 BC".
        next_era = next((later.match["era"] for later in terms[index:] if later.match["era"]), None)
        era = "AD" if "AD" in term.prefix else next_era
        previous_start = spans[-1][0] if spans else None
        if span := _resolve_term(term, era, previous_start):
            spans.append(span)
        elif spans and not _MONTH.fullmatch(term.match[0]):
            return []
    return spans


def _resolve_term(term: _Term, era: str | None, previous_start: int | None) -> YearSpan | None:
    """Return the years of `term`, or None if it is invalid. `previous_start` completes an abbreviated year."""
    if term.match["century"]:
        century = int(term.match["century"])
        if not century:
            return None
        first_year = -100 * century if era == "BC" else 100 * (century - 1)
        return _narrow_span(first_year, 100, term.prefix)

    digits = term.match["year"]
    year = int(digits)
    if era == "BC":
        year = -year
    elif previous_start is not None and previous_start > 0 and len(digits) < len(str(previous_start)):
        # The end of a range may give only its last digits, as in "1606-7" or "1799-02".
        modulus = 10 ** len(digits)
        year += previous_start - previous_start % modulus
        if year < previous_start:
            year += modulus
            if year - previous_start > _MAX_ROLLOVER_YEARS:
                return None
    elif (len(digits) < 3 and not era) or not year:
        return None
    if term.match["decade"]:
        is_century = year % 100 == 0 and year < _FIRST_ROUND_DECADE
        return _narrow_span(year, 100 if is_century else 10, term.prefix)
    return year, year


def _narrow_span(first_year: int, length: int, prefix: str) -> YearSpan:
    """Return the part of a century or decade of `length` years that `prefix` selects, such as "2TH HALF" or "LATE"."""
    if fraction_match := _FRACTION.search(prefix):
        first_ordinal, last_ordinal, fraction_word = fraction_match.groups()
        part_count = _PART_COUNTS[fraction_word]
        last_part = min(int(last_ordinal), part_count) if last_ordinal else part_count
        first_part = min(int(first_ordinal), last_part) if first_ordinal else last_part
        start_offset = (first_part - 1) * length // part_count
        end_offset = last_part * length // part_count - 1
        return first_year + start_offset, first_year + end_offset
    phases = _CENTURY_PHASES if length == 100 else _DECADE_PHASES
    offsets = [phase_offsets for keyword, phase_offsets in phases.items() if keyword in prefix]
    if offsets:
        return first_year + offsets[0][0], first_year + offsets[-1][1]
    return first_year, first_year + length - 1
