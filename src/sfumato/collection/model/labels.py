"""Encode a column's values as class labels."""

import re
from collections import Counter

import numpy as np

from sfumato.arrays import Integers
from sfumato.catalogue.table import fold_text
from sfumato.errors import SfumatoError
from sfumato.recognition.styles import STYLES

_WORD_SEPARATOR_PATTERN = re.compile(r"_|(?<=.)-(?=.)")


def normalize_label(value: str) -> str:
    """Return a comparison key that ignores case, accents and word separators, but keeps a sign ("-1" or "B-")."""
    spaced_value = _WORD_SEPARATOR_PATTERN.sub(" ", fold_text(value).strip())
    return " ".join(spaced_value.rstrip(".").split())


def encode_labels(values: list[str], column: str) -> tuple[list[str], Integers, list[str]]:
    """Derive classes from the `values` of `column`. Each class is named by its most common spelling.

    Returns:
        The sorted class names, each value's class index or -1, and the labels that occur only once.

    Raises:
        SfumatoError: If fewer than two labels occur more than once.
    """
    keys_by_value = {value: normalize_label(value) for value in values}
    # In ascending order of frequency, so that the most common spelling overwrites the others.
    spellings = [value for value, _ in reversed(Counter(values).most_common())]
    names_by_key = {keys_by_value[value]: value for value in spellings if keys_by_value[value]}
    counts_by_key = Counter(keys_by_value[value] for value in values)
    class_names = sorted(name for key, name in names_by_key.items() if counts_by_key[key] > 1)
    if len(class_names) < 2:
        if not names_by_key:
            problem = "is empty"
        elif class_names:
            problem = f"has only {class_names[0]!r} more than once"
        else:
            problem = "never repeats"
        raise SfumatoError(
            f"Column {column!r} {problem}, and needs at least two values with two pictures each.",
            "Label more pictures, or choose another column.",
        )
    rare_labels = sorted(set(names_by_key.values()) - set(class_names))
    return class_names, find_label_indices(values, class_names), rare_labels


def find_label_indices(values: list[str], class_names: list[str]) -> Integers:
    """Return each value's index in `class_names`, or -1. WikiArt's name for a style matches the shipped style."""
    indices_by_key = {normalize_label(name): index for index, name in enumerate(class_names)}
    indices_by_wikiart_key = {
        normalize_label(wikiart_name): indices_by_key.get(normalize_label(style.name), -1)
        for wikiart_name, style in STYLES.items()
    }
    indices_by_value = {}
    for value in set(values):
        wikiart_key = normalize_label(value.replace("(", "").replace(")", ""))
        wikiart_index = indices_by_wikiart_key.get(wikiart_key, -1)
        indices_by_value[value] = indices_by_key.get(normalize_label(value), wikiart_index)
    return np.array([indices_by_value[value] for value in values], dtype=np.int64)
