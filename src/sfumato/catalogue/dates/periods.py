"""Parse dates that name a dynasty, a period or a reign. Explicit years are more precise, and take precedence."""

import re
from typing import NamedTuple

from sfumato.catalogue import vocabulary
from sfumato.catalogue.dates.years import DateRange, YearSpan, parse_years
from sfumato.catalogue.table import fold_text


class _Period(NamedTuple):
    """A period of the vocabulary. The years of a reign are numbered, as in "Meiji 23"."""

    name_pattern: re.Pattern[str]
    first_year: int
    last_year: int
    is_reign: bool


def _load_periods() -> list[_Period]:
    """Return the periods and reigns of the vocabulary, whose keys give their years, as in "1368 1644"."""
    periods = []
    for table_name in ("periods", "reigns"):
        for key in vocabulary.load_table(table_name):
            first_year, last_year = key.split()
            name_pattern = re.compile(vocabulary.build_pattern(table_name, key), re.I)
            periods.append(_Period(name_pattern, int(first_year), int(last_year), is_reign=table_name == "reigns"))
    return periods


_PERIODS = _load_periods()
# The name of a reign or a period as a whole word, such as "kangxi" or "ming".
_PERIOD_NAME = rf"(?<![a-z])(?:{vocabulary.build_pattern('reigns')}|{vocabulary.build_pattern('periods')})(?![a-z])"
# A word such as "dynasty" or "period". After a year, as in "1630年代", the character 代 marks a decade instead.
_PERIOD_WORD = rf"(?<!\d年){vocabulary.build_pattern('date_words', 'period')}(?![a-z])"
# An optional "early ", "mid-" or "late ".
_OPTIONAL_PHASE = rf"(?:\b{vocabulary.build_pattern('date_words', 'EARLY', 'MID', 'LATE')}[ -])?"
# A text is about a period if it has a period word ("china, ming dynasty") or starts with a name ("late edo").
_PERIOD_INDICATOR = re.compile(rf"(?<![a-z]){_PERIOD_WORD}|^{_OPTIONAL_PHASE}{_PERIOD_NAME}", re.I)
_PERIOD_MENTION = re.compile(
    # A known name, with an optional regnal year: "late edo", "meiji 23".
    rf"(?:{_OPTIONAL_PHASE}(?P<name>{_PERIOD_NAME})(?: ?(?P<nth>\d\d?)(?:年|(?= ?(?:[(,]|$))))?"
    # Or a period word, with an optional number that is not a year: "18th dynasty", "dynasty 18".
    rf"|(?:\b\d\d?(?:st|nd|rd|th) )?(?<![a-z]){_PERIOD_WORD}(?: \d\d?\b(?![.-]))?)"
    # Then any more period words, and the period's own years in parentheses: " mark and period (1662-1722)".
    rf"(?:[ -]*(?:and )?{_PERIOD_WORD})*(?: ?\((?P<years>[^()]*\d[^()]*)\))?",
    re.I,
)
# An open end, as in "ming dynasty or later".
_TRAILING_ONWARD = re.compile(rf"\b{vocabulary.build_pattern('date_words', 'ONWARD')}\W*$")
# A digit, or a Roman numeral such as "xvii".
_NUMERAL = re.compile(r"\d|\b[xvi]{2,}")


def parse_years_or_periods(raw_text: str) -> DateRange | None:
    """Return the explicit years in `raw_text`, or else the years of the periods that it mentions, or None."""
    text = fold_text(raw_text)
    if not _PERIOD_INDICATOR.search(text):
        return parse_years(raw_text)
    # Text after a semicolon dates a later mount or decoration.
    first_clause = text.partition(";")[0]
    if _PERIOD_MENTION.search(first_clause):
        text = first_clause

    other_fragments = _PERIOD_MENTION.sub(",", text).split(",")
    explicit_text = ",".join(fragment for fragment in other_fragments if _NUMERAL.search(fragment))
    if explicit_range := parse_years(explicit_text.strip()):
        return explicit_range

    combined_span: YearSpan | None = None
    for mention in _PERIOD_MENTION.finditer(text):
        if span := _resolve_mention(mention):
            combined_span = _combine_spans(combined_span, span) if combined_span else span
    if not combined_span:
        return None
    start, end = combined_span
    return DateRange(start, None if _TRAILING_ONWARD.search(text) else end)


def _resolve_mention(mention: re.Match[str]) -> YearSpan | None:
    """Return the years of a `_PERIOD_MENTION` match: those in its parentheses, or else those in the vocabulary."""
    stated_range = parse_years(mention["years"] or "")
    if stated_range and stated_range.start is not None and stated_range.end is not None:
        return stated_range.start, stated_range.end
    if not mention["name"]:
        return None
    for period in _PERIODS:
        name_match = period.name_pattern.match(mention.string, mention.start("name"))
        if not name_match or name_match.end() != mention.end("name"):
            continue
        if period.is_reign and mention["nth"]:
            year = period.first_year + int(mention["nth"]) - 1
            if period.first_year <= year <= period.last_year:
                return year, year
        return period.first_year, period.last_year
    return None


def _combine_spans(first: YearSpan, second: YearSpan) -> YearSpan:
    """Return the shorter span if its midpoint is in the longer, as for a reign within a dynasty.

    Otherwise the spans are alternatives, as in "Ming or Qing", and the result covers both.
    """
    shorter, longer = sorted((first, second), key=lambda span: span[1] - span[0])
    if longer[0] <= (shorter[0] + shorter[1]) / 2 <= longer[1]:
        return shorter
    return min(first[0], second[0]), max(first[1], second[1])
