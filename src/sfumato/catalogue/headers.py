"""Classify a column by its header, using the words of the vocabulary."""

import functools
import re
from dataclasses import dataclass
from enum import IntEnum

from sfumato.catalogue import vocabulary
from sfumato.catalogue.table import FIELD_ROLES, fold_text, normalize_name

MAX_HEADER_LENGTH = 200
# The roles of columns that describe a maker, in addition to the name.
MAKER_ATTRIBUTES = ("qualifier", "suffix", "role", "born", "died", "life", "given", "surname")

_MIN_WORD_LENGTH = 3
_MAX_WORD_LENGTH = 20
# Parts of a header without meaning: a URI prefix ("http://purl.org/dc/terms/"), a language tag ("[en]", "@en"),
# a German gender suffix ("Künstler*in") and an optional plural ("Artist(s)").
_HEADER_DECORATION = re.compile(r"^https?://.*[/#]|\[[\w-]{0,6}\]|@[a-z]{2}\b|[/*:_][iI]n(?:nen)?\b|\(s\)")
# The position between two words in "dateCreated".
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])")
# A run of letters, in any script.
_WORD = re.compile(r"[^\W\d_]+")

Tokens = tuple[str, ...]


class MatchLevel(IntEnum):
    """How well a header matches a role. Lower is better."""

    # The header is listed in the vocabulary.
    EXACT = 0
    # The other words do not change the meaning, as in "Date Made".
    STRONG = 1
    # The other words are unknown, as in "artstor_artist".
    PARTIAL = 2
    # The header often means something else, as "People" does.
    WEAK = 3
    # The date of an unknown event, as in "Date Seen". Such a column is used only if the user selects it.
    AMBIGUOUS = 4


@dataclass(frozen=True, order=True)
class HeaderMatch:
    """The role that a header suggests. Better matches sort first, and `rank` orders those of one level."""

    level: MatchLevel
    rank: int
    role: str


def find_role_columns(role: str, columns: list[str], max_level: MatchLevel = MatchLevel.PARTIAL) -> list[str]:
    """Return the columns whose headers match `role` at `max_level` or better, best match first."""
    matches = {}
    for column in columns:
        match = classify_header(column)
        if match and match.role == role and match.level <= max_level:
            matches[column] = match
    return sorted(matches, key=matches.__getitem__)


@functools.lru_cache(maxsize=10_000)
def tokenize_header(header: str) -> Tokens:
    """Return the folded words of `header` without namespace, language or number: "dc.title[en] (2)" gives "title"."""
    name = _HEADER_DECORATION.sub("", header[:MAX_HEADER_LENGTH])
    # The prefix of a metadata standard, such as "dc." or "Dublin Core: ".
    name = re.sub(rf"^{vocabulary.build_pattern('header_words', 'namespace')} ?[.:_] ?", "", name, flags=re.IGNORECASE)
    return tuple(_WORD.findall(fold_text(_CAMEL_CASE_BOUNDARY.sub(" ", name))))


@functools.lru_cache(maxsize=10_000)
def classify_header(header: str) -> HeaderMatch | None:
    """Return the role that `header` suggests, or None. A JSON-LD keyword such as "@id" has no role."""
    if len(header) > MAX_HEADER_LENGTH or header.startswith("@"):
        return None
    tokens = tokenize_header(header)
    key = "".join(tokens)
    for level, table_name in ((MatchLevel.EXACT, "headers"), (MatchLevel.WEAK, "weak_headers")):
        for role, ranks in _load_ranks(table_name).items():
            if key in ranks:
                return HeaderMatch(level, ranks[key], role)
    tokens = tuple(word for token in tokens for word in _split_compound(token) or (token,))
    return _match_maker_header(tokens) or _match_date_header(tokens) or _match_other_header(tokens)


def is_header_in_category(header: str, category: str) -> bool:
    """Return whether the whole of `header` is an entry of `category` in the vocabulary's `header_words`."""
    return "".join(tokenize_header(header)) in _load_ranks("header_words")[category]


@functools.cache
def _load_ranks(table_name: str) -> dict[str, dict[str, int]]:
    """Return, for each key of a vocabulary table, the index at which each normalized entry first occurs."""
    return {
        key: {normalize_name(entry): rank for rank, entry in reversed(list(enumerate(entries)))}
        for key, entries in vocabulary.load_table(table_name).items()
    }


@functools.cache
def _load_single_words() -> frozenset[str]:
    """Return the one-word entries of the vocabulary that a compound header may consist of."""
    entry_lists = [*vocabulary.load_table("headers").values(), *vocabulary.load_table("header_words").values()]
    entries = (entry for entry_list in entry_lists for entry in entry_list)
    words = frozenset(fold_text(entry) for entry in entries if len(entry) >= _MIN_WORD_LENGTH and entry.isalpha())
    return words | {"id"}


@functools.lru_cache(maxsize=10_000)
def _split_compound(word: str) -> Tokens:
    """Split a compound such as "beginyear" into vocabulary words. Return () if any part is unknown."""
    if word in _load_single_words():
        return (word,)
    max_prefix_length = min(len(word) - len("id"), _MAX_WORD_LENGTH)
    for length in range(max_prefix_length, _MIN_WORD_LENGTH - 1, -1):
        prefix = word[:length]
        if prefix in _load_single_words() and (remainder := _split_compound(word[length:])):
            return (prefix, *remainder)
    return ()


def _remove_categories(tokens: Tokens, *categories: str) -> Tokens:
    """Return `tokens` without the words, and the pairs of adjacent words, that are entries of `categories`."""
    entry_sets = [
        _load_ranks(table_name).get(category, {})
        for category in categories
        for table_name in ("header_words", "headers")
    ]
    removed_indices: set[int] = set()
    for start in range(len(tokens)):
        for end in (start + 1, start + 2):
            if any("".join(tokens[start:end]) in entries for entries in entry_sets):
                removed_indices.update(range(start, end))
    return tuple(token for index, token in enumerate(tokens) if index not in removed_indices)


def _has_category(tokens: Tokens, *categories: str) -> bool:
    """Return whether `tokens` contain an entry of any of `categories`."""
    return _remove_categories(tokens, *categories) != tokens


def _match_maker_header(tokens: Tokens) -> HeaderMatch | None:
    """Match a header for a maker's name, such as "Primary Artist", or attribute, such as "Artist Birth Year"."""
    weak_words = tuple(token for token in tokens if token in _load_ranks("weak_headers")["artist"])
    has_artist_word = _has_category(tokens, "artist")
    mentions_maker = has_artist_word or bool(weak_words)
    remainder = tuple(token for token in _remove_categories(tokens, "artist") if token not in weak_words)
    for attribute in MAKER_ATTRIBUTES:
        allowed_categories = [attribute, "neutral"]
        if attribute in ("born", "died") or (attribute == "life" and mentions_maker):
            allowed_categories.append("date")
        if _has_category(remainder, attribute) and not _remove_categories(remainder, *allowed_categories):
            return HeaderMatch(MatchLevel.STRONG if mentions_maker else MatchLevel.PARTIAL, 0, attribute)
    if not mentions_maker:
        return None
    if _has_category(remainder, "date") and not _remove_categories(remainder, "date", "start", "end", "neutral"):
        if _has_category(remainder, "start"):
            return HeaderMatch(MatchLevel.STRONG, 1, "born")
        if _has_category(remainder, "end"):
            return HeaderMatch(MatchLevel.STRONG, 1, "died")
        return HeaderMatch(MatchLevel.STRONG, 1, "life")
    if not _remove_categories(remainder, "neutral"):
        # Prefer "Artist Name" to "Artist Description" or "Artist Title" where a table has both.
        rank = 0 if {"name", "display"} & set(remainder) else 1
        return HeaderMatch(MatchLevel.STRONG if has_artist_word else MatchLevel.WEAK, rank, "artist")
    has_other_meaning = _has_category(remainder, "other", "date", "place", "file", "style", *MAKER_ATTRIBUTES)
    return HeaderMatch(MatchLevel.PARTIAL, 0, "artist") if has_artist_word and not has_other_meaning else None


def _match_date_header(tokens: Tokens) -> HeaderMatch | None:
    """Match a header for a work's date, such as "Date Painted", or for one of its bounds, such as "Year From"."""
    has_date_word = _has_category(tokens, "date")
    remainder = _remove_categories(tokens, "date", "neutral")
    for bound in ("start", "end"):
        # A short word alone is not enough: "From" may be a lender, but "earliest" or "begindatum" is a date.
        if remainder and not _remove_categories(remainder, bound) and (has_date_word or len(remainder[0]) > 4):
            return HeaderMatch(MatchLevel.STRONG, 0, bound)
    if not has_date_word:
        return None
    if not remainder and "metadata" not in tokens[-2:]:
        rank = 0 if {"text", "display", "presenting"} & set(tokens) else 1
        return HeaderMatch(MatchLevel.STRONG, rank, "date")
    if not remainder or _has_category(remainder, "other", "file", *MAKER_ATTRIBUTES):
        return None
    return HeaderMatch(MatchLevel.AMBIGUOUS, 0, "date")


def _match_other_header(tokens: Tokens) -> HeaderMatch | None:
    """Match a header for the file, title, style, place or kind."""
    for role in FIELD_ROLES:
        if role in ("artist", "date") or not _has_category(tokens, role):
            continue
        if role == "file" and _has_category(tokens, "title"):
            continue
        remainder = _remove_categories(_remove_categories(tokens, role), "neutral")
        # "Source country" is not where a work was made.
        if not remainder and not {"source", "in"} & set(tokens[-2:]):
            return HeaderMatch(MatchLevel.STRONG, 0, role)
        has_other_meaning = _has_category(remainder, "other", "artist", "date", "title", "file")
        # "Style title" names a style.
        is_title_of_other_field = role == "title" and _has_category(remainder, "style", "place", "kind")
        if role in ("file", "title", "style") and not has_other_meaning and not is_title_of_other_field:
            return HeaderMatch(MatchLevel.PARTIAL, 0, role)
    return None
