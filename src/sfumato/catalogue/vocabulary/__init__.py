"""The words that catalogues use, in one TOML file for each language. The comments in `en.toml` describe the tables."""

import functools
import re
import tomllib
import unicodedata
from importlib.resources import files

_NON_ASCII_CHARACTER = re.compile(r"[^\x00-\x7f]")


@functools.cache
def _load_languages() -> list[dict[str, dict[str, str]]]:
    """Return the tables of each language. English is first, so its headers are preferred if a catalogue has both."""
    file_names = sorted(file.name for file in files(__name__).iterdir() if file.name.endswith(".toml"))
    file_names.sort(key=lambda name: name != "en.toml")
    return [tomllib.loads((files(__name__) / name).read_text(encoding="utf-8")) for name in file_names]


@functools.cache
def load_table(table_name: str) -> dict[str, list[str]]:
    """Return the entries under each key of a table, merged across all languages."""
    entries_by_key: dict[str, list[str]] = {}
    for language in _load_languages():
        for key, entries in language.get(table_name, {}).items():
            entries_by_key.setdefault(key, []).extend(" ".join(entry.split()) for entry in entries.split(","))
    return entries_by_key


@functools.cache
def build_pattern(table_name: str, *keys: str) -> str:
    """Return a non-capturing regex group that matches any entry under `keys`, or under every key if none is given.

    Longer entries are tried first. Accents are optional, and an apostrophe may be straight or curly.
    """
    table = load_table(table_name)
    entries = {entry for key in keys or table for entry in table[key]}
    alternatives = "|".join(sorted(entries, key=lambda entry: (-len(entry), entry)))
    alternatives = _NON_ASCII_CHARACTER.sub(_make_accent_optional, alternatives).replace("'", "['\u2019]")
    return f"(?:{alternatives})"


def _make_accent_optional(match: re.Match[str]) -> str:
    """Return a character class for an accented letter and its base letter: "é" gives "[ée]"."""
    letter = match[0]
    base_letter = unicodedata.normalize("NFKD", letter)[0]
    return letter if base_letter == letter else f"[{letter}{base_letter}]"
