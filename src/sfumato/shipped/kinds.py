"""Build the `kinds` model from the museum pictures, with the other data sets as Western and Japanese examples."""

import numpy as np
import pandas as pd

from sfumato.arrays import Floats
from sfumato.encoders.registry import DEFAULT_ENCODER
from sfumato.evaluation.splits import Mask
from sfumato.recognition.kinds.model import KindModel
from sfumato.recognition.kinds.prompt_classes import (
    BYZANTINE,
    FAMILY_BY_KIND,
    JAPANESE,
    OBJECT,
    OTHER_TRADITION,
    SOUTH_ASIAN,
    WESTERN,
)
from sfumato.shipped.corpus import MUSEUM, PORTRAITS, WIKIART, TrainingCorpus
from sfumato.shipped.kind_fitting import build_prompt_class_mask, fit_kind_model

# The traditions in the museum catalogue that have another name in the model.
_TRADITION_BY_MUSEUM_LABEL = {
    "European": WESTERN,
    "American": WESTERN,
    "Ancient Mediterranean": OTHER_TRADITION,
    "Andean": OTHER_TRADITION,
    "Indian": SOUTH_ASIAN,
}
# Every other WikiArt style is Western.
_TRADITION_BY_WIKIART_STYLE = {"Ukiyo_e": JAPANESE, "Byzantine_Art": BYZANTINE}
# The candidates for a picture whose kind is unknown. In these WikiArt styles, it may also be a sculpture.
_FLAT_KINDS = ("painting", "drawing", "print", "manuscript")
_STYLES_WITH_SCULPTURE = ("Minimalism", "Pop_Art")
# The total weight of each stratum of the museum pictures. A stratum is a family, or a tradition among the paintings.
STRATUM_WEIGHT = 200
# The pictures of the other data sets have low weights, because their number would otherwise make the model classify
# every ambiguous picture as a Western painting.
WIKIART_WEIGHT = 0.03
PORTRAIT_WEIGHT = 0.007
JAPANESE_WEIGHT = 0.3


def build_kind_labels(corpus: TrainingCorpus) -> pd.DataFrame:
    """Return the `kind`, `family` and `tradition` of each picture, with "" where its source gives none."""
    frame = corpus.frame
    kinds = frame["kind"].replace("other", OBJECT).mask(corpus.match_column("set", PORTRAITS), "painting")
    museum_traditions = frame["tradition"].replace(_TRADITION_BY_MUSEUM_LABEL)
    museum_traditions = museum_traditions.mask(corpus.match_column("source", "quiz"), WESTERN)
    style_traditions = frame["style"].map(_TRADITION_BY_WIKIART_STYLE).fillna(WESTERN)
    traditions = museum_traditions.where(corpus.match_column("set", MUSEUM), style_traditions)
    return pd.DataFrame({"kind": kinds, "family": kinds.map(FAMILY_BY_KIND).fillna(""), "tradition": traditions})


def _build_candidate_mask(kind: str, tradition: str, style: str) -> Mask:
    """Return a mask of the prompt classes that are consistent with a picture's labels, each of which may be ""."""
    if kind == OBJECT:
        kinds = [object_kind for object_kind, family in FAMILY_BY_KIND.items() if family == OBJECT]
    elif kind:
        kinds = [kind]
    elif style in _STYLES_WITH_SCULPTURE:
        kinds = [*_FLAT_KINDS, "sculpture"]
    else:
        kinds = list(_FLAT_KINDS)
    # The museum works without a tradition are European, American and Japanese works on paper, and photographs.
    traditions = [tradition] if tradition else [WESTERN, JAPANESE, OTHER_TRADITION]
    return build_prompt_class_mask(kinds, traditions)


def _compute_sample_weights(corpus: TrainingCorpus, labels: pd.DataFrame) -> Floats:
    """Return the weight of each picture. `labels` is the result of `build_kind_labels`."""
    is_museum = corpus.match_column("set", MUSEUM)
    strata = labels["family"] + labels["tradition"].where(labels["family"] == "painting", "")
    stratum_sizes = strata.map(strata[is_museum].value_counts()).to_numpy(float)
    # The weight is halved because each museum picture is used twice: as the original, and as an augmented copy.
    museum_weights = STRATUM_WEIGHT / 2 / stratum_sizes
    return np.select(
        [is_museum, labels["tradition"] == JAPANESE, corpus.match_column("set", WIKIART)],
        [museum_weights, JAPANESE_WEIGHT, WIKIART_WEIGHT],
        PORTRAIT_WEIGHT,
    )


def build_kind_model(corpus: TrainingCorpus, text_embeddings: Floats) -> KindModel:
    """Fit the kind model to `corpus`. `text_embeddings` has a row for each prompt class."""
    labels = build_kind_labels(corpus)
    label_index = pd.MultiIndex.from_arrays([labels["kind"], labels["tradition"], corpus.frame["style"]])
    label_codes, distinct_labels = label_index.factorize()
    distinct_masks = [_build_candidate_mask(kind, tradition, style) for kind, tradition, style in distinct_labels]
    candidate_mask = np.stack(distinct_masks)[label_codes]
    sample_weights = _compute_sample_weights(corpus, labels)

    is_museum = corpus.match_column("set", MUSEUM)
    features = np.vstack([corpus.features, corpus.augmented_features[is_museum]])
    pooled_features = DEFAULT_ENCODER.get_pooled_block(features).astype(np.float32)
    del features  # Only the pooled block is needed during the fit.
    model = fit_kind_model(
        pooled_features,
        np.vstack([candidate_mask, candidate_mask[is_museum]]),
        np.append(sample_weights, sample_weights[is_museum]),
        text_embeddings,
    )
    model.card["trained_on"] = len(sample_weights)  # Augmented copies are not counted.
    return model
