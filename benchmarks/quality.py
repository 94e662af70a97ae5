"""Measure the accuracy that the default encoder loses against the full network in float32 at 224 pixels.

The same heads are fitted and cross-validated on the features of both.
"""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from common import (
    PORTRAITS,
    STYLES16,
    UNKNOWN_ARTIST_VALUES,
    WORK_DIRECTORY,
    build_collection,
    build_portrait_collection,
    print_table,
    run_sections,
)

from sfumato import Collection
from sfumato.arrays import l2_normalize, truncate_hashes
from sfumato.collection.model.answers import convert_answers_to_triplets
from sfumato.collection.model.image_table import compute_midpoint_years
from sfumato.collection.model.snapshot import Snapshot
from sfumato.collection.train.configs import ClassifierConfig
from sfumato.collection.train.dataset import read_labelled_dataset
from sfumato.encoders.encoder import Encoder
from sfumato.encoders.pipeline import encode_stream
from sfumato.evaluation.splits import TRAIN, VALIDATION
from sfumato.pictures.transforms import load_working_image
from sfumato.recognition.classifier import LEAVE_ARTIST_OUT, LEAVE_WORK_OUT
from sfumato.recognition.fitting import HeadConfig, TrainingExamples, fit_classifier
from sfumato.shipped.style_space import PortraitDataset, build_untrained_space, fit_style_space
from sfumato.similarity.search.neighbours import evaluate_knn
from sfumato.similarity.spaces import LEAVE_ANSWER_OUT

if TYPE_CHECKING:
    from sfumato.encoders.networks.siglip import VisionTower

FEATURE_DIMENSION = 3840
IMAGES_PER_CHUNK = 512
# The z-score of a 95% confidence interval.
Z_SCORE = 1.96


def build_reference_network(_pretrained: bool) -> VisionTower:
    """Return the SigLIP vision tower at 224 pixels, without token merging."""
    from sfumato.encoders.networks.siglip import VisionTower

    return VisionTower(224, (4, 6, 8, 10))


REFERENCE_ENCODER = Encoder("reference-224", 224, build_reference_network, block_count=5)


def compute_reference_features() -> dict[str, np.ndarray]:
    """Return the reference features of the portraits and of every second picture of styles16, by resolved path.

    This takes 20 minutes. Each chunk is cached on disk, so an interrupted run resumes.
    """
    portrait_paths = sorted(PORTRAITS.image_directory.iterdir())
    styles16_paths = sorted(STYLES16.image_directory.glob("*/*.jpg"))[::2]
    paths = [path.resolve() for path in portrait_paths + styles16_paths]
    cache_directory = WORK_DIRECTORY / "reference"
    cache_directory.mkdir(exist_ok=True)

    def load_pixels(path: Path, _size: int) -> tuple[Path, np.ndarray]:
        return path, load_working_image(path).pixels

    chunks = []
    for start in range(0, len(paths), IMAGES_PER_CHUNK):
        cache_path = cache_directory / f"{start}.npy"
        if not cache_path.exists():
            chunk_paths = paths[start : start + IMAGES_PER_CHUNK]
            chunk_features = []
            for _, features in encode_stream(chunk_paths, load_pixels, [REFERENCE_ENCODER], "f32", len(chunk_paths)):
                assert features is not None
                chunk_features.append(features[0])
            np.save(cache_path, np.array(chunk_features))
        chunks.append(np.load(cache_path))
    return dict(zip(map(str, paths), np.concatenate(chunks), strict=True))


def stack_features(snapshot: Snapshot, features_by_path: dict[str, np.ndarray]) -> np.ndarray:
    """Return the features of each row of `snapshot`, with zeros for a path that is not in `features_by_path`."""
    zeros = np.zeros(FEATURE_DIMENSION, "f2")
    return np.array([features_by_path.get(path, zeros) for path in snapshot.images.get_values("path")])


def evaluate_style_classifier(snapshot: Snapshot, features: np.ndarray, row_mask: np.ndarray) -> dict[str, np.ndarray]:
    """Return, by metric, whether each out-of-fold prediction is correct, on the non-test rows in `row_mask`."""
    dataset = read_labelled_dataset(snapshot, ClassifierConfig("style", split_column="split"))
    all_examples = TrainingExamples(
        features[dataset.rows],
        dataset.labels,
        dataset.class_names,
        dataset.short_hashes,
        dataset.groups,
        dataset.artist_groups,
    )
    examples = all_examples.select_rows(np.isin(dataset.split_ids, (TRAIN, VALIDATION)) & row_mask[dataset.rows])
    arrays = fit_classifier(examples, REFERENCE_ENCODER, HeadConfig()).arrays
    return {
        "Style accuracy": arrays[LEAVE_WORK_OUT].argmax(axis=1) == examples.labels,
        "Style accuracy, unseen artists": arrays[LEAVE_ARTIST_OUT].argmax(axis=1) == examples.labels,
    }


def evaluate_style_space(
    portraits: Collection, portrait_features: np.ndarray, other_features: np.ndarray
) -> dict[str, np.ndarray]:
    """Fit a style space, and return, by metric, whether each held-out triplet or nearest artist is correct."""
    images = portraits.snapshot().images
    dataset = PortraitDataset(
        portrait_features,
        compute_midpoint_years(images),
        images.get_values("country"),
        truncate_hashes(images.original_hashes),
        convert_answers_to_triplets(portraits.triplets(), images),
    )
    untrained_space, metric_inputs = build_untrained_space(dataset, other_features, REFERENCE_ENCODER)
    space = fit_style_space(untrained_space, metric_inputs, dataset)

    artist_names = images.frame["first_artist"].replace(UNKNOWN_ARTIST_VALUES, None)
    artist_ids = pd.factorize(artist_names)[0]
    rows = np.flatnonzero(artist_names.notna())
    vectors = space.embed({REFERENCE_ENCODER: portrait_features})
    is_correct_by_k = evaluate_knn(vectors[rows], artist_ids[rows], np.arange(len(rows)), [1])
    return {"Agreement": space.arrays[LEAVE_ANSWER_OUT] > 0, "Artist top-1": is_correct_by_k[1]}


def compare_encoders() -> None:
    """Print each metric for both encoders with their paired difference, and the cosine between their features."""
    features_by_path = compute_reference_features()
    portraits = build_portrait_collection()
    styles16 = build_collection("styles16", STYLES16).snapshot()
    default_portrait_features = portraits.snapshot().primary_features
    reference_portrait_features = stack_features(portraits.snapshot(), features_by_path)
    reference_styles16_features = stack_features(styles16, features_by_path)
    has_reference = reference_styles16_features.any(axis=1)

    def evaluate_features(styles16_features: np.ndarray, portrait_features: np.ndarray) -> dict[str, np.ndarray]:
        classifier_outcomes = evaluate_style_classifier(styles16, styles16_features, has_reference)
        space_outcomes = evaluate_style_space(portraits, portrait_features, styles16_features[has_reference])
        return classifier_outcomes | space_outcomes

    default_outcomes = evaluate_features(styles16.primary_features, default_portrait_features)
    reference_outcomes = evaluate_features(reference_styles16_features, reference_portrait_features)
    rows = []
    for metric, is_correct in default_outcomes.items():
        differences = 100 * (is_correct.astype(float) - reference_outcomes[metric])
        margin = Z_SCORE * differences.std() / len(differences) ** 0.5
        default_percent = 100 * is_correct.mean()
        reference_percent = 100 * reference_outcomes[metric].mean()
        rows.append((metric, len(differences), default_percent, reference_percent, differences.mean(), margin))
    columns = ["figure", "count", str(styles16.encoder_config), "float32", "gap", "±"]
    print_table("Cross-validated, in percent", pd.DataFrame(rows, columns=columns).round(2))

    cosines = np.vecdot(
        l2_normalize(default_portrait_features.astype(np.float32)),
        l2_normalize(reference_portrait_features.astype(np.float32)),
    )
    print(f"Cosine between the two, on the portraits: mean {cosines.mean():.4f}, least {cosines.min():.4f}")


if __name__ == "__main__":
    run_sections({"reference_features": compute_reference_features, "compare": compare_encoders})
