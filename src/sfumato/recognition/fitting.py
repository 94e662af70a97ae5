"""Training of a classifier: fit a head to stored features, and calibrate it on its out-of-fold scores."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sfumato.arrays import Floats, Integers, iter_chunks, softmax
from sfumato.encoders.encoder import Encoder
from sfumato.evaluation.metrics import compute_classification_metrics
from sfumato.evaluation.splits import Mask
from sfumato.recognition.calibration import compute_conformal_threshold, compute_scheme_weights, fit_calibration
from sfumato.recognition.classifier import HELD_OUT_FOR, LEAVE_ARTIST_OUT, LEAVE_WORK_OUT, TRAINED_ON, Classifier
from sfumato.recognition.flags import load_art_prompt_embeddings
from sfumato.recognition.heads import compute_linear_logits, compute_non_art_score
from sfumato.recognition.kernel_ridge import KernelRidgeHead
from sfumato.recognition.linear import NOVELTY_BASIS_SHAPE, LinearHead
from sfumato.recognition.nystrom import NystromBasis, fit_nystrom_basis
from sfumato.store.model_directories import ModelArrays, ModelMetadata

# The fraction of in-distribution pictures that each of the two novelty thresholds flags as unfamiliar.
NOVELTY_FALSE_POSITIVE_RATE = 0.01
# Snapshots and documents have a non-art score above this, however low the training pictures' scores are.
MIN_NON_ART_THRESHOLD = 0.0
# The learning curve is measured on 1/64, 1/16 and 1/4 of the examples.
LEARNING_CURVE_DIVISORS = (64, 16, 4)


@dataclass(frozen=True)
class TrainingExamples:
    """Labelled features, with the groups that cross-validation holds out together.

    Attributes:
        features: Shape (pictures, dimension).
        labels: Indices into `class_names`, shape (pictures,). Every class occurs.
        class_names: The name of each class.
        short_hashes: The truncated content hash of each picture.
        groups: Group ids that are shared by the pictures of one work.
        artist_groups: Group ids that are shared by the pictures of one artist, if artists are known.
        augmented_features: The features of an augmented copy of each picture, for consistency regularization.
    """

    features: Floats
    labels: Integers
    class_names: list[str]
    short_hashes: Integers
    groups: Integers
    artist_groups: Integers | None = None
    augmented_features: Floats | None = None

    def select_rows(self, rows: Mask | Integers) -> TrainingExamples:
        """Return the examples at `rows`, with `class_names` unchanged."""
        arrays: dict[str, Any] = {
            field: value[rows] for field, value in vars(self).items() if isinstance(value, np.ndarray)
        }
        return replace(self, **arrays)


@dataclass(frozen=True)
class HeadConfig:
    """The options for fitting a head.

    Attributes:
        head: "kernel" for kernel ridge regression, or "linear" for multinomial logistic regression.
        class_weights: Whether every class gets the same total weight.
        seed: The seed for sampling centres and assigning folds.
    """

    head: str = "kernel"
    class_weights: bool = False
    seed: int = 0


def fit_classifier(
    examples: TrainingExamples, encoder: Encoder, head_config: HeadConfig, unseen_mask: Mask | None = None
) -> Classifier:
    """Fit a head to all `examples`, and calibrate it on its leave-work-out and leave-artist-out scores.

    Args:
        examples: The training data.
        encoder: The encoder that produced the features.
        head_config: The type of head and its options.
        unseen_mask: If the encoder itself was trained on some of the examples, a mask of the others. Only those are
            used for calibration, and no learning curve is computed.
    """
    head = _fit_head(examples, encoder, head_config)
    rows = np.arange(len(examples.labels)) if unseen_mask is None else np.flatnonzero(unseen_mask)
    scores = {LEAVE_WORK_OUT: head.predict_out_of_fold(examples.groups)[rows]}
    coarsest_groups = examples.groups
    if examples.artist_groups is not None and len(np.unique(examples.artist_groups)) > 1:
        coarsest_groups = examples.artist_groups
        if np.array_equal(examples.groups, examples.artist_groups):
            scores[LEAVE_ARTIST_OUT] = scores[LEAVE_WORK_OUT]
        else:
            scores[LEAVE_ARTIST_OUT] = head.predict_out_of_fold(examples.artist_groups)[rows]
    novelty_scores = head.fitted_basis.compute_novelty_scores(coarsest_groups)[rows]
    classifier = _build_calibrated_classifier(
        head.arrays, head.prior_gain, examples, rows, scores, novelty_scores, encoder, head_config
    )
    if unseen_mask is None:
        last_point = [len(rows), classifier.card["cross_validated"]["accuracy"]]
        classifier.card["learning_curve"] = [*_compute_learning_curve(examples, encoder, head_config), last_point]
    return classifier


def build_fine_tuned_classifier(
    head_arrays: ModelArrays,
    landmark_features: Floats,
    validation_examples: TrainingExamples,
    encoder: Encoder,
    head_config: HeadConfig,
) -> Classifier:
    """Calibrate a linear head that was trained together with its encoder, and return it as a classifier.

    Args:
        head_arrays: The arrays that `compute_linear_logits` reads.
        landmark_features: The features of a sample of the training pictures, for novelty detection.
        validation_examples: The held-out examples to calibrate on.
        encoder: The fine-tuned encoder.
        head_config: The options that the head was trained with.
    """
    landmark_weights = np.ones(len(landmark_features))
    fitted_basis = fit_nystrom_basis(
        landmark_features, encoder, landmark_weights, NOVELTY_BASIS_SHAPE, head_config.seed
    )
    arrays = head_arrays | fitted_basis.arrays
    basis = NystromBasis(arrays)
    features = validation_examples.features.astype(np.float32)
    points, squared_residuals = basis.project(features)
    novelty_scores = basis.compute_squared_distances(points).min(axis=1) + squared_residuals
    scores = {LEAVE_WORK_OUT: compute_linear_logits(features, arrays)}
    rows = np.arange(len(features))
    return _build_calibrated_classifier(
        arrays, LinearHead.prior_gain, validation_examples, rows, scores, novelty_scores, encoder, head_config
    )


def compute_class_weights(labels: Integers) -> Floats:
    """Return inverse-frequency weights, shape (classes,), that give every class the same total weight."""
    class_counts = np.bincount(labels)
    return len(labels) / (len(class_counts) * np.maximum(class_counts, 1))


def _compute_sample_weights(labels: Integers, is_balanced: bool) -> Floats:
    """Return each row's class weight if `is_balanced`, and otherwise ones."""
    return compute_class_weights(labels)[labels] if is_balanced else np.ones(len(labels))


def _fit_head(examples: TrainingExamples, encoder: Encoder, head_config: HeadConfig) -> KernelRidgeHead | LinearHead:
    """Weight the examples, and fit the uncalibrated head that `head_config` names."""
    labels = examples.labels
    if head_config.head == "linear":
        weights = _compute_sample_weights(labels, head_config.class_weights)
        return LinearHead(examples.features, labels, weights, encoder, head_config.seed, examples.groups)
    # Partly down-weight large groups (repeated works, and prolific artists where the groups are artists), and then
    # frequent classes.
    _, stratum_ids, stratum_sizes = np.unique(
        [examples.groups, labels], axis=1, return_inverse=True, return_counts=True
    )
    weights = stratum_sizes[stratum_ids.ravel()] ** -0.25
    balance_exponent = 1 if head_config.class_weights else 0.5
    weights /= np.bincount(labels, weights)[labels] ** balance_exponent
    return KernelRidgeHead(examples.features, labels, weights, encoder, head_config.seed, examples.augmented_features)


def _compute_learning_curve(examples: TrainingExamples, encoder: Encoder, head_config: HeadConfig) -> list[list[float]]:
    """Return [sample size, out-of-fold accuracy] for nested subsamples, skipping any with under two rows of a class."""
    shuffled_rows = np.random.default_rng(head_config.seed).permutation(len(examples.labels))
    curve = []
    for divisor in LEARNING_CURVE_DIVISORS:
        sample = examples.select_rows(shuffled_rows[: len(shuffled_rows) // divisor])
        if np.bincount(sample.labels, minlength=len(examples.class_names)).min() > 1:
            scores = _fit_head(sample, encoder, head_config).predict_out_of_fold(sample.groups)
            is_correct = scores.argmax(axis=1) == sample.labels
            curve.append([len(is_correct), round(float(is_correct.mean()), 4)])
    return curve


def _build_calibrated_classifier(
    head_arrays: ModelArrays,
    prior_gain: float,
    examples: TrainingExamples,
    rows: Integers,
    scores: dict[str, Floats],
    novelty_scores: Floats,
    encoder: Encoder,
    head_config: HeadConfig,
) -> Classifier:
    """Calibrate a head and assemble its classifier. `scores` and `novelty_scores` are held-out values for `rows`."""
    labels = examples.labels[rows]
    calibration_arrays, out_of_fold = _calibrate_scores(scores, labels, examples, prior_gain, head_config.class_weights)
    card, record_arrays = summarize_out_of_fold(out_of_fold, labels, examples.class_names, examples.short_hashes[rows])
    arrays = head_arrays | {key: array.astype(np.float32) for key, array in calibration_arrays.items()} | record_arrays
    return assemble_classifier(
        card, arrays, examples.features, examples.short_hashes, novelty_scores, encoder, head_config.head
    )


def assemble_classifier(
    card: ModelMetadata,
    arrays: ModelArrays,
    features: Floats,
    short_hashes: Integers,
    novelty_scores: Floats,
    encoder: Encoder,
    head_type: str,
) -> Classifier:
    """Add the training record and the novelty thresholds to a calibrated head, and return it as a classifier.

    `features` and `short_hashes` are those of the training pictures. `novelty_scores` are held-out scores.
    """
    quantile = 1 - NOVELTY_FALSE_POSITIVE_RATE
    card = {"encoder": str(encoder), "head": head_type, "trained_on": len(short_hashes), **card}
    card["familiar_distance"] = float(np.quantile(novelty_scores, quantile))
    embeddings = load_art_prompt_embeddings(encoder)
    if embeddings:
        non_art_scores = np.concatenate([compute_non_art_score(chunk, embeddings) for chunk in iter_chunks(features)])
        card["familiar_subject"] = max(float(np.quantile(non_art_scores, quantile)), MIN_NON_ART_THRESHOLD)
    return Classifier(card, arrays | embeddings | {TRAINED_ON: short_hashes}, [encoder])


def _calibrate_scores(
    scores: dict[str, Floats], labels: Integers, examples: TrainingExamples, prior_gain: float, is_balanced: bool
) -> tuple[ModelArrays, dict[str, Floats]]:
    """Fit temperature scaling with logit adjustment to each scheme's out-of-fold `scores`, shape (rows, labels).

    Returns:
        The arrays "gain", "bias" and "mixing", and each scheme's calibrated probabilities.
    """
    # The second logit term restores as much of the class prior as the data support. A balanced head gets none of it.
    log_class_counts = np.log(np.bincount(examples.labels, minlength=len(examples.class_names)) + 0.5)
    if is_balanced:
        log_class_counts *= 0
    centred_log_counts = log_class_counts - log_class_counts.mean()
    logit_terms = {
        scheme: np.stack(np.broadcast_arrays(scheme_scores, centred_log_counts))
        for scheme, scheme_scores in scores.items()
    }
    scheme_count = len(logit_terms)
    sample_weights = _compute_sample_weights(labels, is_balanced)
    calibration = fit_calibration(
        np.concatenate(list(logit_terms.values()), axis=1),
        np.tile(labels, scheme_count),
        np.tile(sample_weights, scheme_count) * compute_scheme_weights(scheme_count, len(labels)),
        [prior_gain, 0],
    )
    arrays = {
        "gain": calibration.coefficients[:1],
        "bias": calibration.coefficients[1] * log_class_counts,
        "mixing": calibration.mixing_matrix,
    }
    probabilities: dict[str, Floats] = {
        scheme: softmax(np.tensordot(calibration.coefficients, terms, 1)) @ calibration.mixing_matrix
        for scheme, terms in logit_terms.items()
    }
    return arrays, probabilities


def summarize_out_of_fold(
    out_of_fold: dict[str, Floats], labels: Integers, class_names: list[str], short_hashes: Integers
) -> tuple[ModelMetadata, ModelArrays]:
    """Return the card entries and the arrays that record each scheme's out-of-fold probabilities.

    The conformal threshold is the lowest of the schemes', so that the coverage also holds for unseen artists.
    """
    threshold = min(compute_conformal_threshold(probabilities, labels) for probabilities in out_of_fold.values())
    metrics = {
        scheme: compute_classification_metrics(probabilities, labels, class_names, threshold)
        for scheme, probabilities in out_of_fold.items()
    }
    card = {
        "labels": class_names,
        "likely_threshold": threshold,
        "cross_validated": metrics[LEAVE_WORK_OUT],
        "unseen_artists": metrics.get(LEAVE_ARTIST_OUT),
    }
    arrays: ModelArrays = {HELD_OUT_FOR: short_hashes}
    arrays |= {scheme: probabilities.astype(np.float16) for scheme, probabilities in out_of_fold.items()}
    return card, arrays
