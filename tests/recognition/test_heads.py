"""Classifier heads, fusion and ensemble selection, on synthetic features."""

import numpy as np
import pytest

from sfumato.arrays import softmax
from sfumato.encoders.encoder import Encoder
from sfumato.evaluation.metrics import compute_classification_metrics
from sfumato.recognition import kernel_ridge
from sfumato.recognition.classifier import LEAVE_WORK_OUT
from sfumato.recognition.ensembles import OutOfFoldPredictions, run_forward_selection
from sfumato.recognition.fitting import HeadConfig, TrainingExamples, fit_classifier
from sfumato.recognition.fusion import fuse_probabilities
from sfumato.recognition.heads import compress_scores
from sfumato.recognition.stacking import fit_fusion

ENCODER = Encoder("toy", 0, None, block_count=2)
CLASS_NAMES = list("abcd")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def sample_gaussian_blobs(rng, sample_count):
    """Return the features and labels of four overlapping classes, of which the last is rare."""
    labels = rng.choice(4, sample_count, p=[0.5, 0.3, 0.15, 0.05])
    class_means = rng.normal(0, 0.3, (4, 16))
    features = class_means[labels] + rng.normal(0, 1, (sample_count, 16))
    return features.astype(np.float32), labels


def build_examples(features, labels, **options):
    """Return training examples in which every row is a separate group."""
    rows = np.arange(len(labels))
    return TrainingExamples(features, labels, CLASS_NAMES, short_hashes=rows, groups=rows, **options)


def simulate_member_probabilities(rng, labels, separation):
    """Return the probabilities of an ensemble member whose accuracy on `labels` increases with `separation`."""
    scores = separation * np.eye(4)[labels] + rng.normal(size=(len(labels), 4))
    return softmax(separation * scores).astype(np.float32)


@pytest.mark.parametrize(("head", "max_centres"), [("kernel", 5000), ("kernel", 200), ("linear", 0)])
def test_probabilities_prediction_sets_and_novelty_are_calibrated_on_held_out_data(monkeypatch, rng, head, max_centres):
    monkeypatch.setattr(kernel_ridge, "MAX_CENTRES", max_centres)
    features, labels = sample_gaussian_blobs(rng, 4000)
    classifier = fit_classifier(build_examples(features[:1500], labels[:1500]), ENCODER, HeadConfig(head))
    prediction = classifier.predict({ENCODER: features[1500:]})
    y_true = labels[1500:]

    metrics = compute_classification_metrics(
        prediction.probabilities, y_true, CLASS_NAMES, prediction.conformal_threshold
    )
    assert metrics["accuracy"] > 0.6
    assert metrics["calibration_error"] < 0.05

    is_covered = [
        CLASS_NAMES[label] in prediction_set.split("; ")
        for label, prediction_set in zip(y_true, prediction.format_prediction_sets(), strict=True)
    ]
    assert 0.87 < np.mean(is_covered) < 0.93

    assert prediction.is_unfamiliar.mean() < 0.03
    assert classifier.predict({ENCODER: features[:20] + 5}).is_unfamiliar.all()


@pytest.mark.parametrize("max_centres", [300, 20])
def test_closed_form_out_of_fold_scores_equal_a_refit_without_the_group(monkeypatch, rng, max_centres):
    monkeypatch.setattr(kernel_ridge, "MAX_CENTRES", max_centres)
    features, labels = sample_gaussian_blobs(rng, 300)
    sample_weights = rng.uniform(0.5, 1.5, 300)
    groups = rng.integers(6, size=300)
    head = kernel_ridge.KernelRidgeHead(features, labels, sample_weights, ENCODER, 0, None)

    # Solve the weighted Nyström ridge regression directly, without group 2.
    test_mask = groups == 2
    train_mask = ~test_mask
    basis = head.fitted_basis.basis
    kernel = np.exp(-basis.compute_squared_distances(head.fitted_basis.points)).astype(float)
    weighted_kernel = kernel[train_mask].T * (sample_weights / sample_weights.mean())[train_mask]
    centre_kernel = np.exp(-basis.compute_squared_distances(basis.centres))
    regularizer = kernel_ridge.L2_PENALTY * (centre_kernel + kernel_ridge.JITTER * np.eye(max_centres))
    targets = np.eye(4)[labels[train_mask]] - 0.25
    coefficients = np.linalg.solve(weighted_kernel @ kernel[train_mask] + regularizer, weighted_kernel @ targets)
    expected = compress_scores(kernel[test_mask] @ coefficients)

    assert head.predict_out_of_fold(groups)[test_mask] == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("head", ["kernel", "linear"])
def test_class_weights_increase_the_recall_of_the_rare_class(rng, head):
    examples = build_examples(*sample_gaussian_blobs(rng, 1200))

    def compute_rare_class_recall(use_class_weights):
        classifier = fit_classifier(examples, ENCODER, HeadConfig(head, use_class_weights))
        return classifier.card["cross_validated"]["classes"]["d"]["recall"]

    assert compute_rare_class_recall(use_class_weights=True) > compute_rare_class_recall(use_class_weights=False) + 0.15


def test_consistency_regularization_discounts_a_feature_that_augmentation_changes(rng):
    features, labels = sample_gaussian_blobs(rng, 1600)
    features[:, 0] += labels
    augmented_features = features.copy()
    augmented_features[:, 0] = rng.permutation(features[:, 0])

    def compute_consistency(**options):
        """Return the fraction of held-out rows whose top label is unchanged by the augmentation."""
        classifier = fit_classifier(build_examples(features[:800], labels[:800], **options), ENCODER, HeadConfig())
        original_labels = classifier.predict({ENCODER: features[800:]}).get_top_labels()
        augmented_labels = classifier.predict({ENCODER: augmented_features[800:]}).get_top_labels()
        return np.mean(np.array(original_labels) == augmented_labels)

    assert compute_consistency(augmented_features=augmented_features[:800]) > compute_consistency() + 0.1


@pytest.mark.parametrize(
    ("fusion", "expected"), [("mean", [0.4, 0.3, 0.3]), ("max", [7 / 16, 4 / 16, 5 / 16]), ("min", [0.25, 0.5, 0.25])]
)
def test_fixed_fusion_rules_match_hand_computed_values(fusion, expected):
    member_probabilities = np.array([[[0.7, 0.2, 0.1]], [[0.1, 0.4, 0.5]]])
    fused = fuse_probabilities(member_probabilities, fusion, {"gain": np.ones(1)})
    assert fused[0] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("layer_count", [1, 2])
def test_stacking_learns_from_a_member_with_permuted_labels(rng, layer_count):
    labels = rng.integers(4, size=3000)
    weak_member = simulate_member_probabilities(rng, labels, 1)
    permuted_member = simulate_member_probabilities(rng, (labels + 1) % 4, 2)
    members = np.stack([weak_member, permuted_member])
    arrays = fit_fusion(members[:, :1500], labels[:1500], np.arange(1500), np.ones(1500), "stack", layer_count, seed=0)
    fused = fuse_probabilities(members[:, 1500:], "stack", arrays)
    assert (weak_member.argmax(axis=1) == labels).mean() < 0.6
    assert (fused.argmax(axis=1) == labels[1500:]).mean() > 0.7


@pytest.mark.parametrize("fusion", ["stack", "mean"])
def test_forward_selection_drops_duplicate_and_uninformative_members(rng, fusion):
    labels = rng.integers(4, size=1500)
    rows = np.arange(1500)
    best_member = simulate_member_probabilities(rng, labels, 1.5)
    second_member = simulate_member_probabilities(rng, labels, 1.3)
    uninformative_member = simulate_member_probabilities(rng, rows % 4, 1)
    members = np.stack([uninformative_member, best_member, second_member, best_member])
    predictions = OutOfFoldPredictions({LEAVE_WORK_OUT: members}, labels, rows, {LEAVE_WORK_OUT: rows})
    steps = run_forward_selection(predictions, fusion)
    assert [step["member"] for step in steps if step["kept"]] == [1, 2]
    assert steps[1]["adds"] > 0.05
    assert len(steps) == 4


@pytest.mark.parametrize("head", ["kernel", "linear"])
def test_label_with_one_artist_is_not_predicted_when_that_artist_is_held_out(rng, head):
    """Nothing in the training folds has the label, so a correct prediction can only come from a leak."""
    labels = np.repeat(np.arange(4), 30)
    features = (rng.normal(size=(4, 64))[labels] + 0.3 * rng.normal(size=(len(labels), 64))).astype(np.float32)
    classifier = fit_classifier(build_examples(features, labels, artist_groups=labels), ENCODER, HeadConfig(head))
    assert classifier.card["unseen_artists"]["accuracy"] < 0.05
