"""Regular expressions and predicates for makers' names, built from the vocabulary."""

import re
import unicodedata

from sfumato.catalogue import vocabulary
from sfumato.catalogue.table import fold_text

MAX_ROLE_LENGTH = 200


def build_name_pattern(*keys: str) -> str:
    """Return a regex group that matches any entry under `keys` in the vocabulary's `name_words`."""
    return vocabulary.build_pattern("name_words", *keys)


def _compile_word_sequence(word_pattern: str) -> re.Pattern[str]:
    """Compile a regex for a sequence of `word_pattern` matches and numbers, such as "Dutch, 17th century".

    The atomic group and the possessive quantifier prevent exponential backtracking.
    """
    return re.compile(rf"(?:(?>{word_pattern}\b|\d+\w{{0,3}}\b)[ /?.,-]*+)+", re.I)


# A qualifier as whole words, by canonical name. One that ends in an apostrophe or a hyphen may touch the name, as in
# "atelier d'Ingres".
QUALIFIER_PATTERNS = {
    name: re.compile(rf"(?<!\w){vocabulary.build_pattern('qualifiers', name)}(?:(?!\w)|(?<=['\u2019-]))", re.I)
    for name in vocabulary.load_table("qualifiers")
}
# The words for each category of role: "maker", "designer", "photographer" and "other".
ROLE_PATTERNS = {
    name: re.compile(vocabulary.build_pattern("roles", name), re.I) for name in vocabulary.load_table("roles")
}
ANY_ROLE_PATTERN = vocabulary.build_pattern("roles")
HONORIFICS = frozenset(vocabulary.load_table("name_words")["honorific"])
NAME_PARTICLES = frozenset("van von der den ter ten of the de del della di da du d y".split())  # noqa: SIM905
# The word that marks a notname, as in "Master of Delft" and "Monogrammist AB".
MASTER_PATTERN = re.compile(rf"\b{build_name_pattern('master')}\b", re.I)
# A description that may follow a name, such as "Dutch painter".
DESCRIPTION_PATTERN = _compile_word_sequence(f"(?:{build_name_pattern('people', 'filler')}|{ANY_ROLE_PATTERN})")

_GIVEN_NAMES = frozenset(map(fold_text, vocabulary.load_table("name_words")["given"]))
# Descriptions in place of a name: "Flemish Master" and "Antwerp 16th Century". There are two patterns because a town
# together with a role, as in "Berlin Painter" or "Master of Delft", does name a person.
_GENERIC_NAME_PATTERNS = (
    _compile_word_sequence(f"(?:{build_name_pattern('people', 'filler', 'master')}|{ROLE_PATTERNS['maker'].pattern})"),
    _compile_word_sequence(build_name_pattern("people", "place", "filler")),
)
# In folded text: "anonymous", "n/a", "venetian school", "ecole francaise" and "a painter".
_PLACEHOLDER = re.compile(
    rf"\b{build_name_pattern('unknown')}\b|^(?:n/?a|none|nan)$|\b(?:school|dynasty|period|culture)$"
    rf"|^(?:ecole|scuola|escuela) |^an? {ANY_ROLE_PATTERN}\b",
    re.I,
)


def is_given_name(word: str) -> bool:
    """Return whether `word`, or its part before a hyphen, is a given name in the vocabulary."""
    return fold_text(word).partition("-")[0] in _GIVEN_NAMES


def is_placeholder_name(name: str) -> bool:
    """Return whether `name` identifies no person, like "Anonymous", "Venetian School" or "Antwerp 16th Century"."""
    # A year or an initial identifies a master, as in "Master of 1518" and "Master A".
    if MASTER_PATTERN.match(name) and re.search(r"\d{4}|\b[A-Z]\b", name):
        return False
    if _PLACEHOLDER.search(fold_text(name)):
        return True
    return any(pattern.fullmatch(name) for pattern in _GENERIC_NAME_PATTERNS)


def find_qualifier(text: str) -> str | None:
    """Return the canonical name of the qualifier in `text`, such as "workshop of", or None."""
    text = unicodedata.normalize("NFKC", text)
    return next((name for name, pattern in QUALIFIER_PATTERNS.items() if pattern.search(text)), None)


def is_only_qualifier(text: str) -> bool:
    """Return whether `text` is a qualifier without a name, like a cell of a qualifier column."""
    # Some words, such as "school", are qualifiers only in parentheses.
    text = f"({text[:MAX_ROLE_LENGTH]})"
    qualifier = find_qualifier(text)
    if qualifier is None:
        return False
    remainder = QUALIFIER_PATTERNS[qualifier].sub("", text)
    return not re.search(r"\w", remainder)


def classify_maker_role(role: str | None) -> str | None:
    """Return the key in `ROLE_PATTERNS` that `role` matches, or None.

    For a list such as "artist and publisher", return the first key that any of its items matches.
    """
    role = (role or "")[:MAX_ROLE_LENGTH]
    items = re.split(rf"[,/;]| {build_name_pattern('and')} ", role)
    candidates = [role, *(item.strip() for item in items)]
    return next((name for name, pattern in ROLE_PATTERNS.items() if any(map(pattern.fullmatch, candidates))), None)
