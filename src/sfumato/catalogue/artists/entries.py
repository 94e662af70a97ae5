"""Parse the entry of a single maker, such as "schilder: Hals, Frans (1582-1666)"."""

import html
import re
from dataclasses import dataclass, field

from sfumato.catalogue import vocabulary
from sfumato.catalogue.artists.lifespans import Lifespan, interpret_dates, validate_year_span
from sfumato.catalogue.artists.patterns import (
    ANY_ROLE_PATTERN,
    DESCRIPTION_PATTERN,
    HONORIFICS,
    MASTER_PATTERN,
    QUALIFIER_PATTERNS,
    build_name_pattern,
    is_given_name,
    is_placeholder_name,
)
from sfumato.catalogue.table import fold_text

_MAX_BRACKET_DEPTH = 2
_MAX_SURNAME_WORDS = 4

# The semicolon that a half-decoded HTML entity leaves after an accented letter, as in "Cé;zanne".
_ENTITY_SEMICOLON = re.compile(r"(?<=[À-ž]);")
# An innermost pair of parentheses or square brackets, with its content.
_BRACKETED_TEXT = re.compile(r"\([^()]*\)|\[[^\[\]]*\]")

_CIRCA = vocabulary.build_pattern("date_words", "CIRCA")
_LIFE_EVENT = build_name_pattern("born", "died", "active")
# Everything from the first date to the end of the text.
_TRAILING_DATES = re.compile(
    # A year, with the words that introduce it: "born c. 1582 in Antwerp".
    rf"(?:\b(?:{_LIFE_EVENT}|{_CIRCA}|About|living|before|after|by)\b[. ]*)*(?<![\w.])\d{{3,4}}.*"
    # Any number after an abbreviation: "b.1582", "fl. 17".
    rf"|\b(?:{_LIFE_EVENT}|ca?)\.? ?\d.*"
    # A century, or a place of activity: "late 16th century", "active in Delft".
    r"|\b(?:(?:active|early|mid|late)[ -])*\d+(?:th|st) [cC].*|\bactive\b.*"
)
# The start of the years of activity, as in "active c. 1510" and "fl. 1510".
_ACTIVE_MARKER = re.compile(rf"\b{build_name_pattern('active')}\b[. ]*(?:{_CIRCA}\.? ?)?\d")
# Both years of activity, as in "active in Bruges 1510-1530" and "fl. 1510-30".
_ACTIVE_SPAN = re.compile(
    r"\b(?:act(?:ive)?|fl|op)\b(?:(?!born|died)\D){0,30}(\d{4})[^-\u2013]{0,8}[-\u2013]\D{0,10}(\d{4}|\d\d)\b"
)
# "born 1582" or "b. 1582", and "died 1666" or "d. 1666".
_BIRTH_YEAR = re.compile(rf"\b{build_name_pattern('born')}\.? ?(\d{{4}})")
_DEATH_YEAR = re.compile(rf"\b{build_name_pattern('died')}\.? ?(\d{{4}})")
# Two full years around a dash, with optional places or days: "1582 Antwerp - Haarlem 1666", "1582 - 26/08/1666".
_FULL_YEAR_SPAN = re.compile(r"(\d{4})[^-\u2013\u2014]{0,25}[-\u2013\u2014]\D{0,25}(?:\d\d?/\d\d?/)?(\d{4})")
# "1606-69", but not the ISO date "1606-07-15". The groups are "16", "06" and "69".
_ABBREVIATED_YEAR_SPAN = re.compile(r"\b(\d\d)(\d\d) ?[-\u2013] ?(\d\d)\b(?!-\d)")
# The birth year of a living artist at the end of the text, as in "(1932-)".
_OPEN_YEAR_SPAN = re.compile(r"(\d{4}) ?[-\u2013] ?\)?$")
# A notname that ends in a year, such as "Master of 1518". That year is part of the name, unless it starts a span.
_MASTER_WITH_YEAR = re.compile(
    rf"{MASTER_PATTERN.pattern}[^,(\d]* (?:of|von|van|de|del|from|the) \d{{4}}s?\b(?! ?[-\u2013])", re.I
)

# A generational suffix by canonical name, as in "Pieter Bruegel the Elder" and "Teniers (II), David". It must follow
# other text, and must end the name or one of its comma-separated parts.
_GENERATION_PATTERNS = {
    name: re.compile(rf"(?<=\S)(?:,? \(?{vocabulary.build_pattern('generations', name)}\)?)(?= *(?:[,(\[]|\.?$))", re.I)
    for name in vocabulary.load_table("generations")
} | {numeral: re.compile(rf",? \(?{numeral}\)?(?= *(?:[,(\[]|$))") for numeral in ("I", "II", "III", "IV")}
# A question mark that starts the entry or ends a name, as in "?Hals", "Frans Hals (?)" and "Hals?, Frans".
_DOUBT_MARK = re.compile(r"^\?|[^\W\d] ?\(?\?\)?(?:,|$)")

# One or more roles, such as "painter, etcher and publisher".
_ROLE_LIST = rf"{ANY_ROLE_PATTERN}(?:(?:, ?| ?/ ?| {build_name_pattern('and')} ){ANY_ROLE_PATTERN})*"
# The positions in which an entry may give a role. Group 1 is the role.
_ROLE_POSITION_PATTERNS = [
    # Any label before a colon: "schilder: Frans Hals".
    re.compile(r"^([^(:\d]*(?<!,)):(?<!,:)", re.I),
    # A leading phrase that ends in "by" or "to": "Published by John Boydell".
    re.compile(rf"^\s*({ANY_ROLE_PATTERN})(?:(?<=by)|(?<= to))\s", re.I),
    # A leading maker's role: "Painter Frans Hals", but not "Painter of the Berlin Amphora".
    re.compile(rf"^\s*({vocabulary.build_pattern('roles', 'maker')})\s(?!of |from )", re.I),
    # In brackets: "Frans Hals (painter)".
    re.compile(rf"[(\[]({_ROLE_LIST})[)\]]", re.I),
    # After a comma, a full stop or a dash: "Hals, Frans, painter" and "Hals, Frans, 1582-1666. Painter".
    re.compile(rf"(?:,|[)\d]\.| -) ({_ROLE_LIST})\.?(?= *(?:[,(\[]|$))", re.I),
]

# Post-nominal letters without their full stops, such as "RA" and "OBE".
_POST_NOMINAL = re.compile(build_name_pattern("letters"))
# The start of an alias, as in "called Canaletto".
_ALIAS = re.compile(rf"{build_name_pattern('alias')} ")
# Splits before the first word whose second letter is not a capital: "RIGAUD " and "Hyacinthe".
_SURNAME_FIRST = re.compile(r"((?:[^\W\d_]{2,}[ '-])+?)([^\W\d_][^\W\d_A-Z].*)")
# The start of a byname that follows a single name, as in "Leonardo, da Vinci".
_BYNAME_START = re.compile(r"(?:d[aeiu]|del|della|van|von|Lord) ")
# A full stop that ends the catalogue's sentence ("Frans."), not an initial ("F.") or a patronymic ("Harmensz.").
_SENTENCE_END = re.compile(r"(?<=\w{4})(?<!sz)\.$")
# An elided particle and the space that reordering leaves after it, as in "Jacopo d' Antonio".
_ELIDED_PARTICLE = re.compile(r"\b(d['\u2019]|l['\u2019]|dell['\u2019]) ")


@dataclass(frozen=True)
class Artist:
    """One maker, as parsed from the artist text of a catalogue. Equality ignores `role` and `active`.

    Attributes:
        name: The name in reading order, such as "Frans Hals", or None for a placeholder such as "Anonymous".
        qualifier: The attribution qualifier in its English form, such as "workshop of", or None. A work with a
            qualifier is not evidence of that artist's own hand.
        born: The year of birth as written, or None.
        died: The year of death as written, or None.
        role: The role in the catalogue's own words, in lower case, such as "publisher", or None.
        active: The first and last year of activity, as given by "active 1510-30", or None.
    """

    name: str | None
    qualifier: str | None = None
    born: int | None = None
    died: int | None = None
    role: str | None = field(default=None, compare=False)
    active: tuple[int, int] | None = field(default=None, compare=False)

    @property
    def lifespan(self) -> Lifespan:
        """The interpreted dates. `born` and `died` are as written, and serve only to distinguish namesakes."""
        return interpret_dates(self.born, self.died, self.active)


def parse_maker_entry(text: str) -> Artist:
    """Return the maker that `text` describes. The text must be one entry, as returned by `split_makers`."""
    text = _ENTITY_SEMICOLON.sub("", html.unescape(" ".join(text.split())))
    born, died = parse_life_dates(text)
    active = _parse_active_years(text)
    text, qualifier = _extract_qualifier(text)
    text, role = _extract_role(text)
    text, generation = _extract_generation(text)
    text = _strip_dates(_strip_brackets(text))

    parts = [_strip_post_nominals(part.replace("?", "").strip(" :;-)")) for part in text.split(",")]
    parts = [part for part in parts if part.strip(".")]
    name = _join_in_reading_order(parts) if parts else ""
    # In "Pittore lombardo", the lower-case word after the role is not a name.
    if not name or is_placeholder_name(name) or (role and name.islower()):
        return Artist(None, qualifier, role=role)
    return Artist(f"{name} {generation}".strip(), qualifier, born, died, role, active)


def _extract_qualifier(text: str) -> tuple[str, str | None]:
    """Return `text` without any qualifier, and the canonical name of the first. A question mark is "attributed to"."""
    # Drop the school in "French, attributed to Léon Cogniet".
    school, _, remainder = text.partition(", ")
    if DESCRIPTION_PATTERN.fullmatch(school) and QUALIFIER_PATTERNS["attributed to"].match(remainder):
        text = remainder
    qualifier = None
    for name, pattern in QUALIFIER_PATTERNS.items():
        text, match_count = pattern.subn("", text)
        if match_count and qualifier is None:
            qualifier = name
    # A question mark in longer parentheses, as in "(Antwerp?, 1582)", does not concern the attribution.
    text_without_remarks = re.sub(r"\([^()]{2,}\)", "", text).strip()
    if qualifier is None and _DOUBT_MARK.search(text_without_remarks):
        qualifier = "attributed to"
    return text, qualifier


def _extract_role(text: str) -> tuple[str, str | None]:
    """Return `text` without its roles, and the first role in lower case."""
    role = ""
    for pattern in _ROLE_POSITION_PATTERNS:
        match = pattern.search(text)
        # Text with a comma is an inverted name, unless it is a list of known roles.
        if not match or ("," in match[1] and not re.fullmatch(_ROLE_LIST, match[1], re.I)):
            continue
        # The match may start with the last character of the life dates, which must be kept.
        first_character = match[0][0]
        end_of_dates = first_character if first_character == ")" or first_character.isdigit() else ""
        text = text[: match.start()] + end_of_dates + text[match.end() :]
        if not role:
            role = match[1].strip().lower()
    return text.strip(), role or None


def _extract_generation(text: str) -> tuple[str, str]:
    """Return `text` without its generational suffix, and the canonical form of that suffix or ""."""
    for name, pattern in _GENERATION_PATTERNS.items():
        match = pattern.search(text)
        if match and not _is_surname(match, text):
            return text[: match.start()] + text[match.end() :], name
    return text, ""


def _is_surname(generation_match: re.Match[str], text: str) -> bool:
    """Return whether an apparent generational suffix is the surname, as in "John Elder" and "Pieter de Jonge"."""
    # "the", punctuation or a Roman numeral marks a real suffix.
    if re.search(r"the|[,(.]|\bI", generation_match[0]):
        return False
    preceding_words = text[: generation_match.start()].split()
    return len(preceding_words) == 1 and "," not in text


def _strip_brackets(text: str) -> str:
    """Remove bracketed text, and everything after a bracket that is not closed."""
    for _ in range(_MAX_BRACKET_DEPTH):
        text = _BRACKETED_TEXT.sub(" ", text)
    return re.split(r"[(\[]", text)[0]


def _strip_dates(text: str) -> str:
    """Remove the first date and all that follows it, but keep the year in a name such as "Master of 1518"."""
    master_match = _MASTER_WITH_YEAR.search(text)
    name_end = master_match.end() if master_match else 0
    return text[:name_end] + _TRAILING_DATES.sub("", text[name_end:])


def _is_post_nominal(word: str) -> bool:
    """Return whether `word` abbreviates an honour or a membership, such as "R.A." or "OBE"."""
    return bool(_POST_NOMINAL.fullmatch(word.replace(".", "")))


def _strip_post_nominals(part: str) -> str:
    """Remove the post-nominal letters after a full name. After a surname alone, "R.A." is kept as initials."""
    words = part.split()
    while len(words) > 2 and _is_post_nominal(words[-1]):
        words.pop()
    return " ".join(words)


def _join_in_reading_order(parts: list[str]) -> str:
    """Join the comma-separated parts of a name: ["Reynolds", "Joshua", "Sir"] gives "Sir Joshua Reynolds"."""
    main_part, *other_parts = parts
    honorifics = [part for part in other_parts if fold_text(part).rstrip(".") in HONORIFICS]
    given_part = next((part for part in other_parts if part not in honorifics), "")
    if not _is_given_part(given_part, main_part):
        given_part = ""

    ordered_parts = [given_part, main_part]
    if _BYNAME_START.match(given_part) and " " not in main_part:
        ordered_parts = [main_part, given_part]
    elif not given_part and (match := _SURNAME_FIRST.fullmatch(main_part)):
        surname, given_names = match.groups()
        if surname.isupper() and len(surname) > 3 and is_given_name(given_names.split()[0]):
            ordered_parts = [given_names, surname.strip()]
    name = " ".join(_SENTENCE_END.sub("", part) for part in (*honorifics, *ordered_parts) if part)
    return _ELIDED_PARTICLE.sub(r"\1", name)


def _is_given_part(part: str, main_part: str) -> bool:
    """Return whether `part`, which follows `main_part` and a comma, belongs to the name."""
    if DESCRIPTION_PATTERN.fullmatch(part) and len(part.strip(". ")) > 2 and not part.endswith((" of", " the")):
        return False
    main_words = main_part.split()
    if _ALIAS.match(part) or len(main_words) > _MAX_SURNAME_WORDS:
        return False
    if len(main_words) == 1:
        return True
    if all(map(_is_post_nominal, part.split())):
        return False
    # After a full name, a single word that is not a given name is a town or a byname.
    is_full_name = is_given_name(main_words[0]) or fold_text(main_words[0]) in HONORIFICS
    return not (is_full_name and part.isalpha() and not is_given_name(part))


def parse_life_dates(text: str) -> tuple[int | None, int | None]:
    """Return the years of birth and death in `text`, with None for unknown. Years of activity are not returned."""
    death_match = _DEATH_YEAR.search(text)
    died = int(death_match[1]) if death_match else None
    if _ACTIVE_MARKER.search(text):
        return None, died
    if span_match := _FULL_YEAR_SPAN.search(text):
        return validate_year_span(int(span_match[1]), int(span_match[2]))
    if span_match := _ABBREVIATED_YEAR_SPAN.search(text):
        century_digits, birth_digits, death_digits = span_match.groups()
        died = int(century_digits + death_digits)
        if death_digits <= birth_digits:  # "1577-40" ends in the next century.
            died += 100
        return validate_year_span(int(century_digits + birth_digits), died)
    birth_match = _BIRTH_YEAR.search(text) or _OPEN_YEAR_SPAN.search(text)
    born = int(birth_match[1]) if birth_match else None
    return born, died


def _parse_active_years(text: str) -> tuple[int, int] | None:
    """Return the first and last year of activity: "active 1510-30" gives (1510, 1530)."""
    match = _ACTIVE_SPAN.search(text)
    if not match:
        return None
    first_year, last_digits = match.groups()
    omitted_digits = first_year[: 4 - len(last_digits)]
    return int(first_year), int(omitted_digits + last_digits)
