"""Descriptions of one picture's traits, and comparisons of two pictures' traits, as JSON data."""

from typing import Any

import pandas as pd

from sfumato.pictures.colours import extract_palette
from sfumato.recognition.traits.model import BLACK_AND_WHITE, convert_scales_to_words
from sfumato.recognition.traits.vocabulary import (
    FRAME,
    INSCRIPTION,
    MEASURED_SCALES,
    PORTRAIT,
    TRAIT_GROUPS,
    TRAIT_SCALES,
    WOLFFLIN_PAIRS,
)

CAUTION = (
    "Wölfflin's pairs are estimates from 110 rated works, and the words are a model's guesses. "
    "Tone and colour are the photograph's as much as the work's."
)
NO_PAIRS_CAUTION = "Wölfflin's pairs and the words for paintings are not given for an object that has no style here."
EMPTY_SUMMARY = "Nothing stands out."
# Artifacts are traits of the photograph, which two pictures can share even if the works are unrelated.
_ARTIFACT_PHRASES = {BLACK_AND_WHITE: "black and white", FRAME: "a frame", INSCRIPTION: "lettering"}
# The trait groups that describe the work itself.
_WORK_TRAIT_GROUPS = [name for name in TRAIT_GROUPS if name != PORTRAIT and name not in _ARTIFACT_PHRASES]


def list_photograph_artifacts(table: pd.DataFrame) -> list[list[str]]:
    """Return the phrases for the artifacts, such as "a frame", in each row of a trait table."""
    has_artifact = table[list(_ARTIFACT_PHRASES)].notna()
    has_artifact[BLACK_AND_WHITE] = table[BLACK_AND_WHITE]
    return [
        [_ARTIFACT_PHRASES[name] for name, is_present in row.items() if is_present]
        for row in has_artifact.to_dict("records")
    ]


def describe_shared_artifacts(first: list[str], second: list[str]) -> str | None:
    """Return a clause that names the artifacts common to two rows of `list_photograph_artifacts`, or None."""
    shared_artifacts = [artifact for artifact in first if artifact in second]
    if not shared_artifacts:
        return None
    return f"both show {join_with_and(shared_artifacts)}".replace("show black", "are in black")


def describe_traits(table: pd.DataFrame, thumbnail: bytes) -> dict[str, Any]:
    """Return the scale values, palette, words and summary of the picture whose traits are the one row of `table`."""
    values = {name: None if pd.isna(value) else value for name, value in table.to_dict("records")[0].items()}
    word_row = convert_scales_to_words(table).iloc[0]
    qualities = word_row[list(TRAIT_SCALES)].dropna().tolist()
    words = word_row[_WORK_TRAIT_GROUPS].dropna().to_dict()
    phrases = [join_with_and(qualities), ", ".join(words.values())]
    sentences = [f"{phrase[0].upper()}{phrase[1:]}." for phrase in phrases if phrase]
    return {
        "traits": {name: values[name] for name in WOLFFLIN_PAIRS},
        "measured": {name: values[name] for name in MEASURED_SCALES},
        "scales": {name: [scale.low, scale.high] for name, scale in TRAIT_SCALES.items()},
        "palette": extract_palette(thumbnail),
        "qualities": qualities,
        "words": words,
        "photograph": list_photograph_artifacts(table)[0],
        "summary": " ".join(sentences) or EMPTY_SUMMARY,
        "caution": NO_PAIRS_CAUTION if values["linear_painterly"] is None else CAUTION,
    }


def compare_traits(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    """Return the shared traits and the differences of two results of `describe_traits`."""
    shared, differences = _compare_scales(first, second)
    for name, first_word in first["words"].items():
        second_word = second["words"].get(name)
        if second_word == first_word:
            shared.append(first_word)
        elif name in second["words"]:
            differences.append(f"{TRAIT_GROUPS[name].label}: {first_word} in the first, {second_word} in the second.")
    sentences = [f"They share: {', '.join(shared)}."] if shared else []
    sentences += differences
    shared_artifacts = describe_shared_artifacts(first["photograph"], second["photograph"])
    return {
        "pictures": [first, second],
        "shared": shared,
        "differences": differences,
        "summary": " ".join(sentences) or EMPTY_SUMMARY,
        "photograph": f"The likeness may be the photographs': {shared_artifacts}." if shared_artifacts else None,
        "caution": " ".join(dict.fromkeys((first["caution"], second["caution"]))),
    }


def _compare_scales(first: dict[str, Any], second: dict[str, Any]) -> tuple[list[str], list[str]]:
    """Return the poles that two descriptions share, and a sentence for each scale that differs, the largest first."""
    first_values = first["traits"] | first["measured"]
    second_values = second["traits"] | second["measured"]
    shared_poles = []
    scored_sentences = []
    for name, scale in TRAIT_SCALES.items():
        if first_values[name] is None or second_values[name] is None:
            continue
        difference = first_values[name] - second_values[name]
        if abs(difference) >= scale.min_difference:
            ordinal = "first" if difference > 0 else "second"
            scored_sentences.append((abs(difference) / scale.min_difference, f"The {ordinal} is {scale.comparative}."))
        else:
            shared_poles += [
                pole for pole in (scale.low, scale.high) if pole in first["qualities"] and pole in second["qualities"]
            ]
    return shared_poles, [sentence for _, sentence in sorted(scored_sentences, reverse=True)]


def join_with_and(items: list[str]) -> str:
    """Join `items` as an English list: "a, b and c"."""
    parts = [", ".join(items[:-1]), *items[-1:]]
    return " and ".join(part for part in parts if part)
