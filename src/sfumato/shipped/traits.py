"""Build the `traits` model: Wölfflin's pairs from human ratings, and descriptive words from pseudo-labels."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression, Ridge

from sfumato.arrays import Floats, Integers, l2_normalize, softmax
from sfumato.encoders.projection import fit_pca
from sfumato.encoders.registry import DEFAULT_ENCODER
from sfumato.encoders.text import encode_texts
from sfumato.inference import extract_features
from sfumato.recognition.traits.model import MODEL_KIND
from sfumato.recognition.traits.vocabulary import POLE_PROMPTS, PORTRAIT, TRAIT_GROUPS, WOLFFLIN_PAIRS
from sfumato.store.cache import Cache
from sfumato.store.model_directories import save_model

TERMS = (
    "Wölfflin's pairs are fitted to the human ratings of 'Wölfflin Affective Generative Analysis for Visual Art' "
    "(ICCC 2021). The words are model-labelled, on the portraits of Shaik et al. (2020) and pictures from WikiArt. "
    "The pictures are for non-commercial research."
)
# The weight of each feature block. The middle layers encode form, while the pooled output (first) and the last layer
# mainly encode the subject.
BLOCK_WEIGHTS = (0.4, 0.7, 1, 1, 0.5)
L2_PENALTY = 0.5
# The standard deviation of the text feature in the regression. The other features have a total variance of 1.
TEXT_WEIGHT = 0.5
PCA_DIMENSION = 192
# SigLIP's learned scale from cosine similarity to logits.
LOGIT_SCALE = 112


def _embed_prompts(work_directory: Path, prompts: list[str]) -> Floats:
    """Return a unit vector for each of `prompts`, cached in `work_directory`."""
    cache_name = f"the words from {prompts[0]}"
    return Cache(work_directory).get_or_compute_array(cache_name, prompts, lambda: encode_texts(prompts))


def load_ratings(data_directory: Path) -> tuple[pd.DataFrame, Floats]:
    """Return the human ratings of Wölfflin's pairs, and the float32 features of the rated pictures."""
    directory = data_directory / "wolfflin"
    ratings = pd.read_csv(directory / "ratings.csv")
    features = extract_features([directory / filename for filename in ratings["file"]], [DEFAULT_ENCODER])
    return ratings, features[DEFAULT_ENCODER].astype(np.float32)


def compute_pair_directions(work_directory: Path) -> dict[str, Floats]:
    """Return, for each pair in `POLE_PROMPTS`, the text embedding of its high pole minus that of its low pole."""
    directions: dict[str, Floats] = {}
    for name, (low_prompts, high_prompts) in POLE_PROMPTS.items():
        high_pole = l2_normalize(_embed_prompts(work_directory, high_prompts).mean(axis=0))
        low_pole = l2_normalize(_embed_prompts(work_directory, low_prompts).mean(axis=0))
        directions[name] = high_pole - low_pole
    return directions


def fit_pair_regressors(
    features: Floats, ratings: pd.DataFrame, directions: dict[str, Floats]
) -> tuple[Floats, Floats]:
    """Fit a ridge regression to the ratings of each of `WOLFFLIN_PAIRS`.

    The projection onto a pair's entry in `directions` is an additional feature, scaled so that it is barely penalised.

    Returns:
        The weights, with shape (dimension, pair_count), and the biases.
    """
    feature_scales = np.repeat(BLOCK_WEIGHTS, features.shape[1] // len(BLOCK_WEIGHTS))
    feature_scales /= (features * feature_scales).var(axis=0).sum() ** 0.5
    weights = []
    biases = []
    for name in WOLFFLIN_PAIRS:
        text_direction = np.zeros(len(feature_scales))
        if name in directions:
            DEFAULT_ENCODER.get_pooled_block(text_direction)[:] = directions[name]
            text_direction *= TEXT_WEIGHT / (features @ text_direction).std()
        inputs = np.column_stack([features * feature_scales, features @ text_direction])
        regressor = Ridge(L2_PENALTY).fit(inputs, ratings[name])
        weights.append(regressor.coef_[:-1] * feature_scales + regressor.coef_[-1] * text_direction)
        biases.append(regressor.intercept_)
    return np.array(weights).T, np.array(biases)


def fit_word_classifiers(features: Floats, work_directory: Path) -> tuple[Floats, Floats]:
    """Fit a linear classifier for each word in `TRAIT_GROUPS` to pseudo-labels from zero-shot classification.

    Zero-shot predictions alone are often wrong. A logistic regression on the most confident ones learns only what those
    have in common. Its bias is set so that the fraction of positive scores equals the word's prevalence.

    Returns:
        The weights, with shape (dimension, word_count), and the biases.
    """
    pca = fit_pca(features, DEFAULT_ENCODER, PCA_DIMENSION)
    axes = pca.scale[:, None] * pca.axes
    components = (features - pca.mean) @ axes
    pooled_features = DEFAULT_ENCODER.get_pooled_block(features).astype(np.float32)
    all_rows = np.arange(len(features))
    # The classifier of the group `PORTRAIT` narrows these rows for the groups that follow it.
    portrait_rows = all_rows
    weights = []
    biases = []
    for group_name, group in TRAIT_GROUPS.items():
        rows = portrait_rows if group.portraits_only else all_rows
        prompts = [prompt for word in group.words.values() for prompt in word.prompts] + group.negative_prompts
        prompt_probabilities = softmax(LOGIT_SCALE * pooled_features[rows] @ _embed_prompts(work_directory, prompts).T)
        for word in group.words.values():
            word_probabilities = prompt_probabilities[:, np.isin(prompts, word.prompts)].sum(axis=1)
            ranked_rows = rows[np.argsort(-word_probabilities)]
            coefficients = _fit_to_pseudo_labels(components, ranked_rows, word.prevalence)
            scores = components @ coefficients
            threshold = np.quantile(scores[rows], 1 - word.prevalence)
            word_weights = axes @ coefficients
            weights.append(word_weights)
            biases.append(-threshold - pca.mean @ word_weights)
            if group_name == PORTRAIT:
                portrait_rows = np.flatnonzero(scores > threshold)
    return np.array(weights).T, np.array(biases)


def _fit_to_pseudo_labels(components: Floats, ranked_rows: Integers, prevalence: float) -> Floats:
    """Return logistic regression coefficients that separate the top fraction `prevalence` of `ranked_rows`.

    The rows that rank just below the positives are ambiguous, and are excluded from the negatives.
    """
    positive_count = max(round(prevalence * len(ranked_rows)), 1)
    first_negative_rank = min(4 * positive_count, (positive_count + len(ranked_rows)) // 2)
    train_rows = np.append(ranked_rows[:positive_count], ranked_rows[first_negative_rank:])
    is_positive = np.arange(len(train_rows)) < positive_count
    return LogisticRegression(class_weight="balanced").fit(components[train_rows], is_positive).coef_[0]


def build_trait_model(
    data_directory: Path,
    portrait_features: Floats,
    wikiart_features: Floats,
    work_directory: Path,
    output_directory: Path,
) -> None:
    """Fit the pair regressors and the word classifiers, and save them in that order as one linear model."""
    ratings, rated_features = load_ratings(data_directory)
    pair_weights, pair_biases = fit_pair_regressors(rated_features, ratings, compute_pair_directions(work_directory))
    unlabelled_features = np.vstack([portrait_features, wikiart_features[::3]])
    word_weights, word_biases = fit_word_classifiers(unlabelled_features, work_directory)
    arrays = {
        "weights": np.hstack([pair_weights, word_weights]).astype(np.float32),
        "bias": np.hstack([pair_biases, word_biases]).astype(np.float32),
    }
    save_model(output_directory, MODEL_KIND, {"version": 1, "rated": len(ratings), "terms": TERMS}, arrays)
