"""Split an artist text into its makers, and select the one who made the object."""

import functools
import re
import unicodedata
from dataclasses import replace
from typing import Any

from sfumato.catalogue.artists.entries import Artist, parse_life_dates, parse_maker_entry
from sfumato.catalogue.artists.patterns import (
    DESCRIPTION_PATTERN,
    HONORIFICS,
    MASTER_PATTERN,
    NAME_PARTICLES,
    QUALIFIER_PATTERNS,
    build_name_pattern,
    classify_maker_role,
    is_given_name,
)
from sfumato.catalogue.table import fold_text, format_cell

MAX_TEXT_LENGTH = 2000
MAX_COMMA_SPLITS = 20

# A lookahead that fails if the next parenthesis is a closing one, so that "(Dutch, 1626-1679)" is never split.
_OUTSIDE_PARENTHESES = r"(?![^(]*\))"
# "; ", "|", "||", a newline, "$" or "^^". A semicolon without a space separates only before a capital, as in
# "Hals;Steen", and not after an accented letter, where it is the remainder of an HTML entity.
_ENTRY_SEPARATOR = re.compile(rf"(?:;\s|(?<![À-ž]);(?=[A-Z])|\|\|?|\n|\$|\^\^){_OUTSIDE_PARENTHESES}")
# " and ", ", and ", " & " or " or ", in any language.
_CONJUNCTION = re.compile(rf",? {build_name_pattern('and', 'or')} {_OUTSIDE_PARENTHESES}")
_OR = re.compile(rf" {build_name_pattern('or')} {_OUTSIDE_PARENTHESES}")
_COMMA = re.compile(rf", {_OUTSIDE_PARENTHESES}")
# A role label, or everything from the first bracket or digit. Of "painter: Jan Steen (1626-1679)" the name remains.
_TEXT_AROUND_NAME = re.compile(r"^[^(]*:|[(\[\d].*")
# Initials, such as "J.M.W."
_INITIALS = re.compile(r"(?:\w\.)+")


def parse_artist(text: Any) -> Artist:
    """Return the artist who made the object that a catalogue's artist text describes.

    Publishers, sitters and photographers are skipped. A copyist is preferred to the artist who was copied, and an
    engraver to the designer. Of several collaborators, the first is returned.

    Args:
        text: The cell, such as "Workshop of Hals, Frans (1582-1666)". Other types are converted to text, and None and
            NaN are empty. Only the first 2,000 characters are read.

    Returns:
        An `Artist`, whose `name` is None if the text identifies nobody.
    """
    return _select_primary_artist(format_cell(text)[:MAX_TEXT_LENGTH])


def parse_makers(text: Any) -> list[Artist]:
    """Return everyone whom a catalogue's artist text names, including publishers, sitters and copied artists.

    Args:
        text: The cell, such as "Marcantonio Raimondi, after Raphael". It is converted as for `parse_artist`.

    Returns:
        One `Artist` for each entry, in the order of the text. The list is empty for an empty text.
    """
    return list(_parse_entries(format_cell(text)[:MAX_TEXT_LENGTH]))


def is_creator(maker: Artist) -> bool:
    """Return whether the role of `maker` allows that they made the object. A missing or unknown role does."""
    return classify_maker_role(maker.role) not in ("photographer", "other")


@functools.lru_cache(maxsize=50_000)
def _select_primary_artist(text: str) -> Artist:
    """Return the result of `parse_artist` for a string."""
    creators = [maker for maker in _parse_entries(text) if is_creator(maker)]
    candidates = [maker for maker in creators if maker.qualifier != "formerly attributed to"] or creators
    if not candidates:
        return Artist(None)
    first = candidates[0]
    # The entry for a copied artist may be followed by the copyist, and that for a designer by the engraver.
    if first.qualifier == "after" or (first.role and classify_maker_role(first.role) != "maker"):
        for maker in candidates:
            is_other_hand = maker.qualifier != "after" and maker.name not in (None, first.name)
            if is_other_hand and (first.qualifier or classify_maker_role(maker.role) == "maker"):
                return maker
    return first


@functools.lru_cache(maxsize=50_000)
def _parse_entries(text: str) -> tuple[Artist, ...]:
    """Return the result of `parse_makers` for a string, as a tuple that is safe to cache."""
    makers: list[Artist] = []
    for entry in split_makers(unicodedata.normalize("NFKC", text)):
        maker = parse_maker_entry(entry)
        if makers and not maker.role and not maker.qualifier and _is_biography(entry, maker):
            previous = makers[-1]
            if previous.name and not (previous.born or previous.died):
                born, died = parse_life_dates(entry)
                makers[-1] = replace(previous, born=born, died=died)
        else:
            makers.append(maker)
    return tuple(makers)


def _is_biography(entry: str, maker: Artist) -> bool:
    """Return whether `entry`, parsed as `maker`, only describes the previous maker, like "Dutch, 1626-1679"."""
    if not maker.name:
        return any(parse_life_dates(entry))
    if maker.name.islower():
        return True
    return bool(DESCRIPTION_PATTERN.fullmatch(entry.partition(",")[0]) and re.search(r"\d", entry))


def split_makers(text: str) -> list[str]:
    """Split `text` into one entry for each maker, at separators, "after", conjunctions and commas."""
    entries = [entry.strip() for entry in _ENTRY_SEPARATOR.split(text)]
    for split_entry in (_split_at_after, _split_at_conjunctions, _split_at_commas):
        entries = [part for entry in entries for part in split_entry(entry)]
    return [entry for entry in entries if entry]


def _split_at_after(entry: str) -> list[str]:
    """Split "Marcantonio Raimondi, after Raphael". "Cotes, after, Francis" and "Cotes (after)" name one person."""
    match = QUALIFIER_PATTERNS["after"].search(entry)
    # A word must follow the qualifier directly.
    if not match or not re.match(r" ?[^\W\d]", entry[match.end() :]):
        return [entry]
    first_entry = entry[: match.start()].rstrip(" ,(")
    copied_entry = entry[match.start() :]
    copied_name = parse_maker_entry(copied_entry).name
    if not parse_maker_entry(first_entry).name or not copied_name:
        return [entry]
    if copied_name[0].isupper():
        return [first_entry, copied_entry]
    # "after a lost original" names no second person, so the first may be the artist who was copied.
    return [f"{first_entry} (after)"]


def _split_at_conjunctions(entry: str) -> list[str]:
    """Split at "and" or "or" between full names, so that "Currier & Ives" and "Rubens and workshop" stay intact.

    Alternatives that are joined by "or" are each marked as attributed.
    """
    parts = _CONJUNCTION.split(entry)
    if len(parts) < 2 or MASTER_PATTERN.search(entry) or not all(parse_maker_entry(part).name for part in parts):
        return [entry]
    if any(len(_extract_name_words(part)) < 2 for part in parts):
        return [entry]
    return [f"{part} (attributed)" for part in parts] if _OR.search(entry) else parts


def _split_at_commas(entry: str) -> list[str]:
    """Split at each comma between two full names, but not within an inverted name such as "Hals, Frans"."""
    first_part, *other_parts = _COMMA.split(entry, MAX_COMMA_SPLITS)
    entries = [first_part]
    for part in other_parts:
        if _is_new_maker(part, entries[-1]):
            entries.append(part)
        else:
            entries[-1] += f", {part}"
    return entries


def _is_new_maker(part: str, previous_entry: str) -> bool:
    """Return whether `part`, which follows `previous_entry` and a comma, names another person."""
    previous_head = _COMMA.split(previous_entry)[0]
    previous_words = _extract_name_words(previous_head)
    words = _extract_name_words(part)
    if len(words) < 2 or not previous_words or not words[0][0].isupper() or MASTER_PATTERN.search(part):
        return False
    # Given names end in a particle or an initial, as in "Gogh, Vincent van" and "Turner, Joseph M. W."
    if fold_text(words[-1]) in NAME_PARTICLES or words[-1].endswith((".", "'")) or not parse_maker_entry(part).name:
        return False
    # An entry that is not inverted is complete after its dates, as in "Rembrandt (1606-1669)".
    if re.search(r"\d{4}.*\)$", previous_entry) and "," not in re.sub(r"\(.*\)", "", previous_entry):
        return True
    if len(previous_words) < 2 or not parse_maker_entry(previous_entry).name:
        return False
    if _is_name_start(previous_words[0]):
        return not is_given_name(words[-1])
    if fold_text(previous_words[0]) in NAME_PARTICLES or "y" in previous_words or any(map(is_given_name, words)):
        return False  # An inverted name, such as "Goya y Lucientes, Francisco José".
    # With no known given name on either side, two full names are more likely than one with four unusual words.
    return parse_maker_entry(previous_head).name == " ".join(previous_words) and len(previous_words[0]) > 2


def _extract_name_words(text: str) -> list[str]:
    """Return the words of the name in `text`, without qualifiers, a role label, bracketed text or dates."""
    for pattern in QUALIFIER_PATTERNS.values():
        text = pattern.sub("", text)
    text = re.sub(r"\(\w+\)", "", text)  # One word in parentheses may stand inside the name.
    return _TEXT_AROUND_NAME.sub("", text).split()


def _is_name_start(word: str) -> bool:
    """Return whether `word` can start a name in reading order: a given name, an honorific or initials."""
    return is_given_name(word) or fold_text(word) in HONORIFICS or bool(_INITIALS.fullmatch(word))
