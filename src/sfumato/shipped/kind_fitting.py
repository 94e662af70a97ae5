"""Fit the kind model: SigLIP's zero-shot classifier, corrected by partial-label learning on pictures."""

from collections.abc import Collection, Sequence

import numpy as np
from scipy.optimize import minimize

from sfumato.arrays import Floats, softmax
from sfumato.evaluation.splits import Mask
from sfumato.recognition.kinds.model import KindModel
from sfumato.recognition.kinds.prompt_classes import (
    FAMILY_BY_KIND,
    JAPANESE,
    KINDS,
    PROMPT_CLASSES,
    REGION_BY_TRADITION,
    TRADITIONS,
)
from sfumato.store.model_directories import ModelArrays

# Approximately SigLIP's learned scale from cosine similarity to logits.
LOGIT_SCALE = 110.0
L2_PENALTY = 0.01
BIAS_L2_PENALTY = 1.0
# Japanese prints carry some information on what distinguishes Japan from China. With a larger scale, Japanese paintings
# would be classified as Chinese, or as prints.
JAPANESE_DIRECTION_SCALE = 0.3
# Each prompt class gets this many synthetic samples, with this total weight. Without them, training would suppress
# every kind that has no real pictures.
SYNTHETIC_SAMPLES = 10
SYNTHETIC_TOTAL_WEIGHT = 8.0
# A synthetic sample is the mean picture, shifted by these fractions towards its class's prompt and a random picture.
SYNTHETIC_TEXT_MIX = 0.4
SYNTHETIC_PICTURE_MIX = 0.3
# Added to each likelihood, which bounds the loss of a mislabelled picture.
LIKELIHOOD_FLOOR = 1e-3


def build_prompt_class_mask(kinds: Collection[str], traditions: Collection[str]) -> Mask:
    """Return a mask of the `PROMPT_CLASSES` that have one of `kinds` and one of `traditions`."""
    return np.array(
        [prompt_class.kind in kinds and prompt_class.tradition in traditions for prompt_class in PROMPT_CLASSES]
    )


def fit_kind_model(
    pooled_features: Floats, candidate_mask: Mask, sample_weights: Floats, text_embeddings: Floats
) -> KindModel:
    """Fit L2-penalised corrections to the zero-shot logits, by maximising the likelihood of each candidate set.

    A correction is shared by all prompt classes of a kind, family or region, so a class without pictures moves together
    with related classes.

    Args:
        pooled_features: Shape (picture_count, dimension).
        candidate_mask: Shape (picture_count, class_count). True for each prompt class that the picture may belong to.
        sample_weights: The weight of each picture in the loss.
        text_embeddings: The embedding of each prompt in `PROMPT_CLASSES`, with shape (class_count, dimension).
    """
    direction_groups, bias_groups, outcomes = _build_membership_matrices()
    picture_count = len(pooled_features)
    mean = np.average(pooled_features, axis=0, weights=sample_weights).astype(np.float32)

    synthetic_classes = np.tile(np.arange(len(PROMPT_CLASSES)), SYNTHETIC_SAMPLES)
    synthetic_count = len(synthetic_classes)
    rng = np.random.default_rng(0)
    sampled_rows = rng.choice(picture_count, synthetic_count, p=sample_weights / sample_weights.sum())
    synthetic_features = (
        mean
        + SYNTHETIC_TEXT_MIX * (text_embeddings[synthetic_classes] - text_embeddings.mean(axis=0))
        + SYNTHETIC_PICTURE_MIX * (pooled_features[sampled_rows] - mean)
    )
    # The candidates for a synthetic sample are the classes with both the same kind and the same tradition.
    has_same_outcomes = outcomes @ outcomes.T == 2
    synthetic_weights = np.full(synthetic_count, SYNTHETIC_TOTAL_WEIGHT / SYNTHETIC_SAMPLES)
    pooled_features = np.vstack([pooled_features, synthetic_features])
    candidate_mask = np.vstack([candidate_mask, has_same_outcomes[synthetic_classes]])
    sample_weights = np.append(sample_weights, synthetic_weights).astype(np.float32)

    centred = pooled_features - mean
    zero_shot_logits = LOGIT_SCALE * pooled_features @ text_embeddings.T
    direction_parameter_count = centred.shape[1] * len(direction_groups)
    # The parameters are rescaled so that both penalties become half the squared norm of the parameter vector.
    parameter_scales = np.repeat(
        np.array([L2_PENALTY, BIAS_L2_PENALTY], np.float32) ** -0.5, [direction_parameter_count, len(bias_groups)]
    )

    def unpack_parameters(parameters: Floats) -> tuple[Floats, Floats]:
        """Return the direction of each group, with shape (dimension, group_count), and the bias of each class."""
        scaled = parameters.astype(np.float32) * parameter_scales
        directions = scaled[:direction_parameter_count].reshape(-1, len(direction_groups))
        return directions, scaled[direction_parameter_count:] @ bias_groups

    def compute_loss_and_gradient(parameters: Floats) -> tuple[float, Floats]:
        """Return the penalised negative log-likelihood, and its gradient with respect to `parameters`."""
        directions, bias = unpack_parameters(parameters)
        probabilities = softmax(zero_shot_logits + centred @ directions @ direction_groups + bias)
        likelihoods = (probabilities * candidate_mask).sum(axis=1, keepdims=True)
        logit_gradients = (
            probabilities * (likelihoods - candidate_mask) / (likelihoods + LIKELIHOOD_FLOOR) * sample_weights[:, None]
        )
        direction_gradients = centred.T @ (logit_gradients @ direction_groups.T)
        bias_gradients = bias_groups @ logit_gradients.sum(axis=0)
        gradient = np.append(direction_gradients, bias_gradients) * parameter_scales
        negative_log_likelihood = -sample_weights @ np.log(likelihoods[:, 0] + LIKELIHOOD_FLOOR, dtype=float)
        return float(negative_log_likelihood + parameters @ parameters / 2), gradient + parameters

    result = minimize(compute_loss_and_gradient, np.zeros(len(parameter_scales)), jac=True, method="L-BFGS-B", tol=1e-6)
    directions, bias = unpack_parameters(result.x)
    arrays: ModelArrays = {
        "weights": (LOGIT_SCALE * text_embeddings.T + directions @ direction_groups).astype(np.float32),
        "bias": bias - mean @ directions @ direction_groups,
        "outcomes": outcomes.astype(np.uint8),
    }
    return KindModel({"kinds": KINDS, "traditions": TRADITIONS, "trained_on": picture_count}, arrays)


def _build_membership_matrices() -> tuple[Floats, Floats, Floats]:
    """Return the matrices that assign prompt classes to groups.

    Returns:
        The groups that share a direction and those that share a bias, each with shape (group_count, class_count), and
        the one-hot kind and tradition of each class, with shape (class_count, len(KINDS) + len(TRADITIONS)).
    """
    kinds = [prompt_class.kind for prompt_class in PROMPT_CLASSES]
    traditions = [prompt_class.tradition for prompt_class in PROMPT_CLASSES]
    families = [FAMILY_BY_KIND[kind] for kind in kinds]
    regions = [REGION_BY_TRADITION[tradition] for tradition in traditions]

    kind_matrix = _encode_one_hot(kinds, KINDS)
    family_matrix = _encode_one_hot(families, sorted(set(FAMILY_BY_KIND.values())))
    region_matrix = _encode_one_hot(regions, sorted(set(REGION_BY_TRADITION.values())))
    # A photograph may show any part of the world, so it belongs to no region.
    region_matrix *= 1 - kind_matrix[:, [KINDS.index("photograph")]]
    japanese_matrix = JAPANESE_DIRECTION_SCALE * _encode_one_hot(traditions, [JAPANESE])
    direction_groups = np.hstack([kind_matrix, family_matrix, region_matrix, japanese_matrix]).T

    outcomes = np.hstack([kind_matrix, _encode_one_hot(traditions, TRADITIONS)])
    # A combination of kind and region has a bias, which models its frequency, but no direction for its appearance.
    combinations = [f"{kind} {region}" for kind, region in zip(kinds, regions, strict=True)]
    bias_groups = np.hstack([_encode_one_hot(combinations, sorted(set(combinations))), outcomes]).T
    return direction_groups, bias_groups, outcomes


def _encode_one_hot(values: Sequence[str], categories: Sequence[str]) -> Floats:
    """Return a matrix of shape (len(values), len(categories)). A value that is no category has a row of zeros."""
    return (np.array(values)[:, None] == np.array(categories)).astype(np.float32)
