"""Compute and cache the visual traits of the collection's pictures."""

import numpy as np
import pandas as pd

from sfumato.arrays import Integers
from sfumato.collection.features.feature_store import FeatureStore
from sfumato.collection.features.predictions import predict_styles_with_metadata
from sfumato.encoders.registry import DEFAULT_ENCODER
from sfumato.errors import NotListedError, SfumatoError
from sfumato.evaluation.splits import Mask
from sfumato.hints import Hint
from sfumato.recognition.traits.model import (
    build_trait_table,
    convert_scales_to_words,
    load_shipped_trait_model,
    measure_thumbnails,
)
from sfumato.recognition.traits.vocabulary import TRAIT_SCALES, TRAIT_WORDS

# The trait of each categorical column by which works can be filtered and maps coloured.
TRAIT_COLUMNS = {f"trait_{name}": name for name in TRAIT_WORDS}


def compute_traits_for_rows(
    feature_store: FeatureStore, rows: Integers, assume_style: bool | None = None
) -> pd.DataFrame:
    """Return the trait table of a few `rows`.

    `assume_style` says whether the works have a style. If it is None, that is predicted, which takes a pass over the
    whole collection.
    """
    model = load_shipped_trait_model()
    features = feature_store.get_or_compute_features([DEFAULT_ENCODER], rows)[DEFAULT_ENCODER]
    scores = model.compute_scores(features)
    if assume_style is None:
        has_style = predict_styles_with_metadata(feature_store, rows).has_style
    else:
        has_style = np.full(len(rows), assume_style)
    measurements = measure_thumbnails(feature_store.snapshot.read_thumbnails(rows))
    return build_trait_table(scores, measurements, has_style)


def compute_all_traits(feature_store: FeatureStore) -> pd.DataFrame:
    """Return the cached trait table, with one row for each picture."""
    snapshot = feature_store.snapshot

    def build_table() -> pd.DataFrame:
        model = load_shipped_trait_model()
        scores = feature_store.get_or_compute_matrix(
            "traits",
            model.fingerprint,
            [DEFAULT_ENCODER],
            lambda features: model.compute_scores(features[DEFAULT_ENCODER]),
        )
        measurements = snapshot.cache.get_or_compute_rows(
            "tone and colour",
            None,
            snapshot.images.row_keys,
            lambda rows: measure_thumbnails(snapshot.read_thumbnails(rows)),
        )
        return build_trait_table(scores[:], measurements[:], predict_styles_with_metadata(feature_store).has_style)

    return snapshot.get_or_compute("trait table", None, build_table)


def compute_trait_words(feature_store: FeatureStore, column: str) -> pd.Series:
    """Return each picture's categorical value in `column`, which is a key of `TRAIT_COLUMNS`."""
    return convert_scales_to_words(compute_all_traits(feature_store))[TRAIT_COLUMNS[column]]


def compute_trait_mask(feature_store: FeatureStore, column: str, requested_values: list[str]) -> Mask:
    """Return which rows have any of `requested_values` in `column`. A value may omit words: "ruff" matches "a ruff".

    Raises:
        SfumatoError: If a requested value matches none of the trait's values.
    """
    valid_values = TRAIT_WORDS[TRAIT_COLUMNS[column]]
    matched_values = []
    for requested_value in requested_values:
        requested_words = set(requested_value.lower().split())
        matches = [value for value in valid_values if requested_words <= set(value.split())]
        if not matches:
            raise SfumatoError(f"{column} is never {requested_value!r}.", f"Choose from: {', '.join(valid_values)}.")
        matched_values += matches
    return compute_trait_words(feature_store, column).isin(matched_values).to_numpy()


def encode_trait_column(feature_store: FeatureStore, name: str) -> tuple[list[str], Integers, bool]:
    """Encode the trait `name` as categories. A continuous scale is binned into quintiles.

    Returns:
        The categories, each row's category index or -1, and whether the categories are ordered.

    Raises:
        NotListedError: If there is no such trait.
    """
    if name not in TRAIT_WORDS:
        choices = f"Choose from: {', '.join(TRAIT_WORDS)}."
        raise NotListedError(f"There is no trait {name!r}.", Hint(cli=choices, python=choices, app="Reload the page."))
    values = compute_all_traits(feature_store)[name]
    if name not in TRAIT_SCALES:
        return TRAIT_WORDS[name], pd.Index(TRAIT_WORDS[name]).get_indexer(values), False
    low_word, high_word = TRAIT_WORDS[name]
    categories = [f"Most {low_word}", f"More {low_word}", "Middling", f"More {high_word}", f"Most {high_word}"]
    quintiles = (values.rank() - 0.5) / values.count() * len(categories)
    return categories, quintiles.fillna(-1).to_numpy(int), True
