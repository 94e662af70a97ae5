"""Evaluate the shipped classifier's accuracy, robustness and novelty detection, and the duplicate detection."""

import io
import random
import shutil
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from common import (
    DATA_DIRECTORY,
    IS_SMOKE_TEST,
    LARGE_IMAGE_PATHS,
    PORTRAITS,
    REPOSITORY_ROOT,
    STYLES16,
    WIKIART_EXTRA,
    WORK_DIRECTORY,
    build_collection,
    run_sections,
    select_by_mode,
)
from PIL import Image, ImageDraw, ImageFilter

import sfumato
from sfumato.arrays import find_indices
from sfumato.encoders.registry import DEFAULT_ENCODER
from sfumato.evaluation.metrics import build_metrics_row, compute_classification_metrics
from sfumato.pictures.transforms import load_working_image
from sfumato.recognition.classifier import HELD_OUT_FOR, LEAVE_WORK_OUT, Classifier
from sfumato.recognition.kinds.model import load_shipped_kind_model
from sfumato.recognition.styles.gating import gate_predictions
from sfumato.reports.heat_maps import encode_pixel_arrays
from sfumato.shipped.corpus import TrainingCorpus, load_training_corpus
from sfumato.shipped.styles import build_style_classifier, compute_old_master_mask
from sfumato.shipped.text_embeddings import embed_style_prompts
from sfumato.shipped.weak_labels import STYLE_NAMES, PainterStyles, StyleLabels, infer_style_labels
from sfumato.store.paths import BUNDLED_MODELS_DIRECTORY

ROBUSTNESS_SAMPLE_SIZE = select_by_mode(500, 2)
# Without a limit, Rembrandt and Titian would dominate the accuracy on portraits.
MAX_PORTRAITS_PER_PAINTER = 10
# The fractions of each side that the test crops keep.
CROP_FRACTIONS = (0.9, 0.75, 0.6)


def compress_as_jpeg(image: Image.Image) -> Image.Image:
    """Return `image` after a JPEG round trip at quality 60."""
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=60)
    return Image.open(buffer)


PERTURBATIONS: dict[str, Callable[[Image.Image], Image.Image]] = {
    "JPEG 60": compress_as_jpeg,
    "3% crop": lambda image: image.crop(tuple(np.tile(image.size, 2) * (0.015, 0.015, 0.985, 0.985))),
    "blur": lambda image: image.filter(ImageFilter.GaussianBlur(0.5)),
    "sharpening": lambda image: image.filter(ImageFilter.UnsharpMask(1, 60, 0)),
    "colour cast": lambda image: Image.fromarray((np.asarray(image) * (1.04, 1, 0.96)).clip(0, 255).astype("u1")),
}


def load_labelled_corpus() -> tuple[TrainingCorpus, StyleLabels]:
    """Return the shipped classifier's training corpus and its style labels."""
    corpus = load_training_corpus(DATA_DIRECTORY, WORK_DIRECTORY)
    return corpus, infer_style_labels(corpus, PainterStyles(DATA_DIRECTORY / "painters/painters.csv"))


def report_accuracy(
    title: str, corpus: TrainingCorpus, labels: StyleLabels, classifier: Classifier, probabilities: np.ndarray
) -> pd.DataFrame:
    """Print the accuracy of the top label, after gating by kind, and after also applying the date prior.

    A work that is assigned no style counts as an error. If a work has several labels, any of them is correct.

    Returns:
        Whether each work is correct, with a column for each of the three methods, indexed by the true style.
    """
    prediction = classifier.build_prediction(probabilities, np.zeros(len(probabilities), bool))
    gated = gate_predictions(prediction, load_shipped_kind_model().predict_probabilities(corpus.features))
    gated_with_dates = gated.apply_date_prior(*corpus.get_year_ranges())

    hard_labels = labels.hard_labels[:, None]
    is_true_style = np.where(hard_labels >= 0, np.arange(len(STYLE_NAMES)) == hard_labels, labels.soft_labels > 0)

    def is_top_label_correct(style_probabilities: np.ndarray) -> np.ndarray:
        return is_true_style[np.arange(len(is_true_style)), style_probabilities.argmax(axis=1)]

    outcomes = {
        "top label": is_top_label_correct(probabilities),
        "by look": is_top_label_correct(gated.prediction.probabilities) & gated.has_style,
        "with dates": is_top_label_correct(gated_with_dates.prediction.probabilities) & gated_with_dates.has_style,
    }
    accuracies = [f"{method} {is_correct.mean():.1%}" for method, is_correct in outcomes.items()]
    print(f"{title} ({len(is_true_style)}):", "; ".join(accuracies))
    return pd.DataFrame(outcomes, index=[STYLE_NAMES[label] for label in labels.hard_labels])


def evaluate_unseen_painters() -> None:
    """Score the out-of-fold predictions that the shipped model stores, whose folds are grouped by painter."""
    corpus, labels = load_labelled_corpus()
    if IS_SMOKE_TEST:
        classifier = build_style_classifier(corpus, labels, embed_style_prompts(WORK_DIRECTORY))
    else:
        classifier = Classifier.load(BUNDLED_MODELS_DIRECTORY / "styles")
    stored_rows = find_indices(corpus.frame["picture"].to_numpy(), classifier.arrays[HELD_OUT_FOR])
    probabilities = classifier.arrays[LEAVE_WORK_OUT][stored_rows].astype(np.float32)

    scored = corpus.frame[labels.hard_labels >= 0].sort_values("picture")
    rank_within_painter = scored.groupby(["set", "group"]).cumcount().reindex(corpus.frame.index)
    is_portrait = corpus.match_column("set", "portraits") & (rank_within_painter < MAX_PORTRAITS_PER_PAINTER).to_numpy()
    is_old_master = compute_old_master_mask(corpus)
    subsets = {
        "styles16": ~corpus.match_column("split", ""),
        "All of WikiArt": corpus.match_column("set", "wikiart"),
        "Old Master portraits": is_portrait & is_old_master,
        "Later portraits": is_portrait & ~is_old_master,
    }
    for title, mask in subsets.items():
        if not mask.any():
            continue
        outcomes = report_accuracy(
            title, corpus.select_rows(mask), labels.select_rows(mask), classifier, probabilities[mask]
        )
        metrics = compute_classification_metrics(
            probabilities[mask], labels.hard_labels[mask], STYLE_NAMES, classifier.card["likely_threshold"]
        )
        print(" ", build_metrics_row(metrics))
        if title == "Old Master portraits":
            print(outcomes.groupby(level=0).mean().round(2).assign(works=outcomes.index.value_counts()))


def report_robustness(title: str, classifier: Classifier, paths: pd.Series, features: np.ndarray) -> None:
    """Print how often the top label survives each perturbation, for all pictures and for confident predictions."""
    images = [Image.fromarray(load_working_image(Path(path)).pixels) for path in paths]
    original = classifier.predict({DEFAULT_ENCODER: features})
    is_confident = original.probabilities.max(axis=1) >= 0.5
    for name, perturb_image in PERTURBATIONS.items():
        pixel_arrays = [np.asarray(perturb_image(image)) for image in images]
        perturbed = classifier.predict(encode_pixel_arrays(pixel_arrays, classifier.encoders))
        is_unchanged = np.array(perturbed.get_top_labels()) == original.get_top_labels()
        confident_rate = is_unchanged[is_confident].sum() / max(is_confident.sum(), 1)
        print(
            f"{title}, the same top style after {name}: {is_unchanged.mean():.1%};",
            f"{confident_rate:.1%} of the {is_confident.mean():.0%} given over a half",
            flush=True,
        )


def evaluate_held_out_sets() -> None:
    """Retrain without the museum pictures and styles16's test set, which the shipped model saw, and score on those."""
    corpus, labels = load_labelled_corpus()
    is_test = corpus.match_column("split", "test")
    is_museum = corpus.match_column("set", "museum")
    train_mask = ~is_test & ~is_museum
    classifier = build_style_classifier(
        corpus.select_rows(train_mask), labels.select_rows(train_mask), embed_style_prompts(WORK_DIRECTORY)
    )

    has_label = ((labels.hard_labels >= 0) | ~corpus.match_column("style", "")) & labels.soft_labels.any(axis=1)
    is_western_painting = corpus.match_column("kind", "painting") & ~corpus.match_column("source", "icons", "indian")
    museum_mask = is_museum & has_label & is_western_painting
    test_sets = {"styles16's test pictures": is_test, "Other sources' paintings": museum_mask}
    sources = sorted(set(corpus.frame["source"][museum_mask]))
    masks_by_source = {source: museum_mask & corpus.match_column("source", source) for source in sources}
    for title, mask in (test_sets | masks_by_source).items():
        probabilities = classifier.predict({DEFAULT_ENCODER: corpus.features[mask]}).probabilities
        report_accuracy(title, corpus.select_rows(mask), labels.select_rows(mask), classifier, probabilities)
    for title, mask in test_sets.items():
        rows = np.random.default_rng(0).permutation(np.flatnonzero(mask))[:ROBUSTNESS_SAMPLE_SIZE]
        report_robustness(title, classifier, corpus.frame["path"].iloc[rows], corpus.features[rows])


def render_documents() -> Path:
    """Render pages of this project's manual as images, and return their directory."""
    directory = WORK_DIRECTORY / "documents"
    directory.mkdir(exist_ok=True)
    for path in sorted((REPOSITORY_ROOT / "docs").glob("*.md"))[: select_by_mode(10, 1)]:
        page = Image.new("RGB", (1240, 1750), "white")
        ImageDraw.Draw(page).multiline_text((80, 80), path.read_text(encoding="utf-8"), "black", font_size=20)
        page.save(directory / f"{path.stem}.png")
    return directory


def evaluate_novelty_detection() -> None:
    """Count the pictures that are reported as unfamiliar, assigned no style, flagged, cropped or duplicated."""
    inputs: dict[str, Path | list[Path]] = {
        "documents": render_documents(),
        # These are photographs and test charts.
        "format samples": DATA_DIRECTORY / "formats",
        "large paintings": LARGE_IMAGE_PATHS,
    }
    for name, source in inputs.items():
        results = [result for result in sfumato.classify(source) if not result["error"]]
        unfamiliar_count = sum(result["unfamiliar"] for result in results)
        no_style_count = sum(not result["style"] for result in results)
        print(f"Of {len(results)} {name}: {unfamiliar_count} unfamiliar, {no_style_count} given no style")

    collections = {
        "portraits": build_collection("portraits", PORTRAITS),
        "WikiArt": build_collection("wikiart", STYLES16, WIKIART_EXTRA),
    }
    for name, collection in collections.items():
        table = collection.works()
        counts = {column: table[column].count() for column in ("flag", "crop", "duplicate_group")}
        print(name, counts, table["unfamiliar"].sum(), "unfamiliar")


def predict_top_labels(paths: list[Path]) -> list[str]:
    """Return the shipped classifier's top label for each image."""
    return [result["labels"][0]["label"] for result in sfumato.classify(paths)]


def evaluate_low_resolution() -> None:
    """Count the large images whose top label is unchanged at 176 × 176 pixels, the size of the WikiArt sample."""
    directory = WORK_DIRECTORY / "176"
    directory.mkdir(exist_ok=True)
    for path in LARGE_IMAGE_PATHS:
        image = Image.open(path).convert("RGB").resize((176, 176), Image.Resampling.LANCZOS)
        image.save(directory / path.name, quality=88)
    full_size_labels = predict_top_labels(LARGE_IMAGE_PATHS)
    reduced_labels = predict_top_labels([directory / path.name for path in LARGE_IMAGE_PATHS])
    match_count = sum(full == reduced for full, reduced in zip(full_size_labels, reduced_labels, strict=True))
    print(f"Same top style at full size and at 176 px: {match_count} of {len(full_size_labels)}")


def evaluate_crop_grouping() -> None:
    """Add random crops to a copy of the portrait collection, and count those grouped with their original."""
    portraits = build_collection("portraits", PORTRAITS)
    collection_directory = WORK_DIRECTORY / "crops"
    shutil.rmtree(collection_directory, ignore_errors=True)
    shutil.copytree(portraits.path, collection_directory, ignore=shutil.ignore_patterns("models"))
    collection = sfumato.Collection(collection_directory)
    crop_directory = collection.path / "crops"
    crop_directory.mkdir()

    rng = random.Random(0)
    original_paths = sorted(PORTRAITS.image_directory.iterdir())[select_by_mode(11, 0) :: 23][: select_by_mode(300, 1)]
    crops = []
    for index, original_path in enumerate(original_paths):
        image = Image.open(original_path).convert("RGB")
        fraction = CROP_FRACTIONS[index % len(CROP_FRACTIONS)]
        left = rng.uniform(0, 1 - fraction) * image.width
        top = rng.uniform(0, 1 - fraction) * image.height
        box = (left, top, left + fraction * image.width, top + fraction * image.height)
        crop_path = crop_directory / f"{fraction} {original_path.name}"
        image.crop(box).save(crop_path, quality=75)
        crops.append((fraction, crop_path, original_path))
    collection.add(crop_directory)

    group_ids = collection.works(results=False).set_index("path")["duplicate_group"].fillna(-1)
    grouped_counts = Counter(
        str(fraction)
        for fraction, crop_path, original_path in crops
        if group_ids[str(crop_path.resolve())] == group_ids[str(original_path.resolve())] > 0
    )
    print("Crops grouped with their original, of 100 at each share of the side:", dict(grouped_counts))


if __name__ == "__main__":
    run_sections(
        {
            "unseen_painters": evaluate_unseen_painters,
            "left_out": evaluate_held_out_sets,
            "unfamiliar": evaluate_novelty_detection,
            "resolution": evaluate_low_resolution,
            "crops_are_grouped": evaluate_crop_grouping,
        }
    )
