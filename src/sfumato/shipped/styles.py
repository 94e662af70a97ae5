"""Build the `styles` classifier from the WikiArt and museum labels, and from weak labels for the portraits."""

import numpy as np

from sfumato.arrays import Floats, Integers, softmax
from sfumato.collection.model.models import TRAINING_PIXEL_HASHES_KEY
from sfumato.encoders.registry import DEFAULT_ENCODER
from sfumato.evaluation.splits import Mask
from sfumato.recognition.classifier import HELD_OUT_FOR, LEAVE_WORK_OUT, Classifier
from sfumato.recognition.fitting import assemble_classifier, summarize_out_of_fold
from sfumato.recognition.kernel_ridge import ConsistencyRegularization, KernelRidgeHead
from sfumato.shipped.corpus import PORTRAITS, TrainingCorpus
from sfumato.shipped.text_prior import MIN_CLASS_SIZE, calibrate_with_text_prior, compute_text_directions
from sfumato.shipped.weak_labels import STYLE_NAMES, StyleLabels, normalize_rows
from sfumato.store.model_directories import ModelMetadata

# A style with fewer painters than this is marked as provisional.
MIN_PAINTERS = 5
INITIAL_CONSISTENCY = ConsistencyRegularization(1.5, 2048, 0.5)
FINAL_CONSISTENCY = ConsistencyRegularization(2.5, 5120, 0.3)
# The coefficients of the initial fit's scores and of the text scores, in the logits that refine the soft labels.
INITIAL_GAIN = 1.7
INITIAL_TEXT_WEIGHT = 0.75
# The sample weight of a picture that is labelled only by its date and country, in the initial and the final fit.
INITIAL_WEAK_LABEL_WEIGHT = 0.02
WEAK_LABEL_WEIGHT = 0.5
OLD_MASTERS_BEFORE = 1850


def build_style_classifier(corpus: TrainingCorpus, labels: StyleLabels, text_embeddings: Floats) -> Classifier:
    """Fit the style classifier to the labelled pictures of `corpus`. `text_embeddings` has a row for each style.

    Folds are grouped by painter, so every out-of-fold score comes from a fit without that picture's painter.
    """
    is_labelled = labels.soft_labels.sum(axis=1) > 0
    corpus = corpus.select_rows(is_labelled)
    labels = labels.select_rows(is_labelled)
    group_ids = corpus.frame["group"].to_numpy()
    pooled_features = DEFAULT_ENCODER.get_pooled_block(corpus.features).astype(np.float32)

    targets = _refine_soft_labels(corpus, labels, pooled_features, text_embeddings)
    head = _fit_head(corpus, targets, np.where(labels.is_weak, WEAK_LABEL_WEIGHT, 1), FINAL_CONSISTENCY)
    calibration_arrays, out_of_fold = calibrate_with_text_prior(
        text_embeddings,
        pooled_features,
        labels.hard_labels,
        group_ids,
        head.predict_out_of_fold(group_ids),
        compute_old_master_mask(corpus),
    )

    card = _build_card(corpus, labels.hard_labels, out_of_fold)
    short_hashes = corpus.frame["picture"].to_numpy()
    training_record = {
        HELD_OUT_FOR: short_hashes,
        LEAVE_WORK_OUT: out_of_fold.astype(np.float16),
        TRAINING_PIXEL_HASHES_KEY: corpus.frame["pixels"].to_numpy(),
    }
    novelty_scores = head.fitted_basis.compute_novelty_scores(group_ids)
    arrays = head.arrays | calibration_arrays | training_record
    return assemble_classifier(card, arrays, corpus.features, short_hashes, novelty_scores, DEFAULT_ENCODER, "kernel")


def compute_old_master_mask(corpus: TrainingCorpus) -> Mask:
    """Return a mask of the portraits that were completed before the year `OLD_MASTERS_BEFORE`."""
    _, end_years = corpus.get_year_ranges()
    return corpus.match_column("set", PORTRAITS) & (end_years < OLD_MASTERS_BEFORE)


def _refine_soft_labels(
    corpus: TrainingCorpus, labels: StyleLabels, pooled_features: Floats, text_embeddings: Floats
) -> Floats:
    """Multiply the soft labels by the out-of-fold probabilities of an initial fit, and normalise the product.

    This lets a picture's features select among the styles that its metadata allows.
    """
    group_ids = corpus.frame["group"].to_numpy()
    sample_weights = np.where(labels.is_weak, INITIAL_WEAK_LABEL_WEIGHT, 1)
    scores = _fit_head(corpus, labels.soft_labels, sample_weights, INITIAL_CONSISTENCY).predict_out_of_fold(group_ids)
    has_hard_label = labels.hard_labels >= 0
    directions, offsets = compute_text_directions(
        text_embeddings, pooled_features[has_hard_label], labels.hard_labels[has_hard_label]
    )
    text_scores = pooled_features @ directions + offsets
    probabilities = softmax(INITIAL_GAIN * scores + INITIAL_TEXT_WEIGHT * text_scores)
    return normalize_rows(labels.soft_labels * probabilities)


def _fit_head(
    corpus: TrainingCorpus, targets: Floats, sample_weights: Floats, consistency: ConsistencyRegularization
) -> KernelRidgeHead:
    """Fit kernel ridge regression to `targets`, partly down-weighting prolific painters and common styles."""
    group_ids = corpus.frame["group"].to_numpy()
    group_sizes = np.bincount(group_ids)[group_ids]
    sample_weights = sample_weights * group_sizes**-0.25
    class_sizes = np.maximum(sample_weights @ targets, MIN_CLASS_SIZE)
    sample_weights /= targets @ class_sizes**0.5
    seed = 0
    return KernelRidgeHead(
        corpus.features, targets, sample_weights, DEFAULT_ENCODER, seed, corpus.augmented_features, consistency
    )


def _build_card(corpus: TrainingCorpus, hard_labels: Integers, out_of_fold: Floats) -> ModelMetadata:
    """Return the model card, with metrics of the `out_of_fold` probabilities for the pictures with a hard label."""
    has_hard_label = hard_labels >= 0
    short_hashes = corpus.frame["picture"].to_numpy()
    card, _ = summarize_out_of_fold(
        {LEAVE_WORK_OUT: out_of_fold[has_hard_label]},
        hard_labels[has_hard_label],
        STYLE_NAMES,
        short_hashes[has_hard_label],
    )
    painter_counts = _count_painters_by_style(corpus, hard_labels)
    return card | {
        "unseen_artists": card["cross_validated"],
        "label": "style",
        "split": "artist",
        "held_out": card["cross_validated"],
        "gated": True,
        "painters": painter_counts,
        "provisional": [style for style, count in painter_counts.items() if count < MIN_PAINTERS],
    }


def _count_painters_by_style(corpus: TrainingCorpus, hard_labels: Integers) -> dict[str, int]:
    """Return the number of named painters who have a picture with each style as its hard label."""
    group_ids = corpus.frame["group"].to_numpy()
    has_painter = ~corpus.match_column("painter", "")
    return {
        style: len(np.unique(group_ids[has_painter & (hard_labels == index)]))
        for index, style in enumerate(STYLE_NAMES)
    }
