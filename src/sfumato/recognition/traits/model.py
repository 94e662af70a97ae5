"""Prediction of traits from encoder features and from the colour statistics of thumbnails."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sfumato.arrays import Floats
from sfumato.evaluation.splits import Mask
from sfumato.pictures.colours import COLOUR_STATISTICS, compute_colour_statistics
from sfumato.recognition.traits.vocabulary import (
    FRAME,
    INSCRIPTION,
    PORTRAIT,
    SCORED_WORDS,
    TRAIT_GROUPS,
    TRAIT_SCALES,
    WOLFFLIN_PAIRS,
)
from sfumato.store.model_directories import ModelArrays, ModelMetadata, compute_model_digest, load_model
from sfumato.store.paths import BUNDLED_MODELS_DIRECTORY

MODEL_KIND = "traits"
BLACK_AND_WHITE = "black_and_white"


@dataclass(frozen=True, eq=False)
class TraitModel:
    """A linear model from encoder features to trait scores."""

    card: ModelMetadata
    arrays: ModelArrays

    @functools.cached_property
    def fingerprint(self) -> str:
        """A digest of the card and the arrays, for use in cache keys."""
        return compute_model_digest(self.card, self.arrays)

    def compute_scores(self, features: Floats) -> Floats:
        """Return shape (pictures, pairs + words): the values of `WOLFFLIN_PAIRS`, then the scores of `SCORED_WORDS`.

        A word can apply to a picture only if its score is positive.
        """
        return features.astype(np.float32) @ self.arrays["weights"] + self.arrays["bias"]


@functools.cache
def load_shipped_trait_model() -> TraitModel:
    """Load the bundled trait model, once per process."""
    return TraitModel(*load_model(BUNDLED_MODELS_DIRECTORY / MODEL_KIND, MODEL_KIND))


def measure_thumbnails(thumbnails: Iterable[bytes]) -> Floats:
    """Return a row for each encoded thumbnail: its `COLOUR_STATISTICS`, then a black-and-white indicator."""
    statistics = [compute_colour_statistics(thumbnail) for thumbnail in thumbnails]
    return np.array(statistics, np.float32).reshape(-1, len(COLOUR_STATISTICS) + 1)


def build_trait_table(scores: Floats, measurements: Floats, has_style: Mask) -> pd.DataFrame:
    """Return a table with a row for each picture, and columns for the scales, the trait groups and `BLACK_AND_WHITE`.

    Args:
        scores: The output of `TraitModel.compute_scores`.
        measurements: The output of `measure_thumbnails`.
        has_style: Where this is False, only the traits that any picture can have are filled in: the colour
            statistics, the frame and the inscription.
    """
    pair_count = len(WOLFFLIN_PAIRS)
    pair_values = np.where(has_style[:, None], scores[:, :pair_count].clip(0, 1), np.nan)
    scale_values = np.hstack([pair_values, measurements[:, :-1]]).astype(float).round(2)
    table = pd.DataFrame(scale_values, columns=[*WOLFFLIN_PAIRS, *COLOUR_STATISTICS])
    for name, group in TRAIT_GROUPS.items():
        word_scores = scores[:, [pair_count + SCORED_WORDS.index(word) for word in group.words]]
        has_word = word_scores.max(axis=1) > 0
        if name not in (FRAME, INSCRIPTION):
            has_word &= has_style
        if group.portraits_only:
            has_word &= table[PORTRAIT].notna().to_numpy()
        top_words = np.array(list(group.words))[word_scores.argmax(axis=1)]
        table[name] = pd.Series(top_words, dtype="str").where(has_word)
    table[BLACK_AND_WHITE] = measurements[:, -1] > 0
    # A black-and-white photograph is no evidence of the work's colour.
    table.loc[table[BLACK_AND_WHITE], ["colourfulness", "warmth"]] = np.nan
    return table


def convert_scales_to_words(table: pd.DataFrame) -> pd.DataFrame:
    """Return a trait table in words: each scale value becomes the name of its pole, or NaN between the thresholds."""
    word_table = table[list(TRAIT_GROUPS)].copy()
    for name, scale in reversed(TRAIT_SCALES.items()):
        low_threshold, high_threshold = scale.thresholds
        poles = np.select([table[name] <= low_threshold, table[name] >= high_threshold], [scale.low, scale.high], "")
        word_table.insert(0, name, pd.Series(poles, table.index, "str").where(poles != ""))
    return word_table
