"""Fitting the style space, on synthetic features."""

import numpy as np
import pytest

from sfumato.encoders.encoder import Encoder
from sfumato.evaluation.triplets import compute_triplet_margins
from sfumato.shipped import style_space
from sfumato.shipped.style_space import PortraitDataset, build_untrained_space, fit_style_space
from sfumato.similarity.spaces import LEAVE_ANSWER_OUT, LEAVE_PICTURES_OUT

ENCODER = Encoder("toy", 0, None)
ARTIST_IDS = np.repeat(np.arange(60), 8)
TRAIN_TRIPLET_COUNT = 600


@pytest.fixture(scope="module")
def synthetic_data():
    """A portrait dataset with its training triplets, and the held-out triplets.

    The subject has high variance and the artist has low variance. One factor of medium variance orders the triplets.
    """
    rng = np.random.default_rng(0)
    subject_factors = rng.normal(size=(480, 2))
    answer_factor = rng.normal(size=(480, 1))
    artist_factors = rng.normal(size=(60, 37))[ARTIST_IDS] + rng.normal(0, 0.7, (480, 37))
    rotation = np.linalg.qr(rng.normal(size=(40, 40))).Q
    features = (np.hstack([12 * subject_factors, 3 * answer_factor, artist_factors]) @ rotation).astype(np.float32)

    triplets = np.array([rng.choice(480, 3, replace=False) for _ in range(900)])
    is_ordered = compute_triplet_margins(answer_factor, triplets) > 0
    triplets = np.where(is_ordered[:, None], triplets, triplets[:, [0, 2, 1]])

    years = rng.uniform(1500, 1900, 480)
    short_hashes = rng.integers(2**60, size=480, dtype=np.uint64)
    portraits = PortraitDataset(
        features, years, ["France", "Italy"] * 240, short_hashes, triplets[:TRAIN_TRIPLET_COUNT]
    )
    return portraits, triplets[TRAIN_TRIPLET_COUNT:]


@pytest.fixture(scope="module")
def spaces(synthetic_data):
    """The style space before and after it is fitted to the training triplets."""
    portraits, _ = synthetic_data
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(style_space, "PCA_DIMENSION", 40)
        patch.setattr(style_space, "FINE_DIMENSION", 40)
        patch.setattr(style_space, "LEADING_DIMENSION", 16)
        patch.setattr(style_space, "PERIOD_PLACE_DIMENSION", 4)
        untrained_space, metric_inputs = build_untrained_space(portraits, portraits.features[::2], ENCODER)
        return untrained_space, fit_style_space(untrained_space, metric_inputs, portraits)


def compute_artist_accuracy(vectors):
    """Return the fraction of `vectors` whose nearest neighbour has the same artist."""
    distances = np.linalg.norm(vectors[:, None] - vectors, axis=2)
    np.fill_diagonal(distances, np.inf)
    neighbour_artist_ids = ARTIST_IDS[distances.argmin(axis=1)]
    return np.equal(neighbour_artist_ids, ARTIST_IDS).mean()


def compute_agreement(space, features, triplets):
    return (compute_triplet_margins(space.embed({ENCODER: features}), triplets) > 0).mean()


def test_whitening_improves_nearest_neighbour_artist_accuracy(synthetic_data, spaces):
    portraits, _ = synthetic_data
    untrained_space, _ = spaces
    whitened_accuracy = compute_artist_accuracy(untrained_space.compute_components_chunked(portraits.features)[0])
    assert whitened_accuracy > 0.8
    assert whitened_accuracy > compute_artist_accuracy(portraits.features) + 0.2


def test_fitting_improves_held_out_agreement_as_cross_validation_predicts(synthetic_data, spaces):
    portraits, test_triplets = synthetic_data
    untrained_space, trained_space = spaces
    agreement_before = compute_agreement(untrained_space, portraits.features, test_triplets)
    agreement_after = compute_agreement(trained_space, portraits.features, test_triplets)
    assert agreement_after > 0.8
    assert agreement_after > agreement_before + 0.15

    leave_answer_out_agreement = trained_space.arrays[LEAVE_ANSWER_OUT].mean()
    leave_pictures_out_agreement = trained_space.arrays[LEAVE_PICTURES_OUT].mean()
    assert leave_answer_out_agreement == pytest.approx(agreement_after, abs=0.07)
    assert agreement_before < leave_pictures_out_agreement <= leave_answer_out_agreement

    assert trained_space.seen_in_training(portraits.short_hashes[portraits.triplets]).all()
    assert not trained_space.seen_in_training(portraits.short_hashes[test_triplets]).any()
