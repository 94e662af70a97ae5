"""Compare the portrait paper's four models with the `style` space, and evaluate the features that use `style`."""

import io
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import (
    DOCS_DIRECTORY,
    STYLES16,
    UNKNOWN_ARTIST_VALUES,
    WORK_DIRECTORY,
    build_collection,
    build_portrait_collection,
    compute_held_out_artist_mask,
    load_vectors,
    print_table,
    run_sections,
    select_by_mode,
)
from matplotlib.figure import Figure
from PIL import Image, ImageOps
from scipy.stats import binomtest
from sklearn.neighbors import NearestNeighbors

import sfumato
from sfumato.collection.features.vectors import load_initial_style_space
from sfumato.collection.model.answers import convert_answers_to_triplets
from sfumato.collection.train.space_evaluation import Comparison
from sfumato.evaluation.triplets import assign_triplet_folds, compute_triplet_margins
from sfumato.similarity.active_learning import select_informative_triplets
from sfumato.similarity.metric_learning import fit_metric

# The options of `Collection.train_space`, by the name of the space.
PAPER_MODELS: dict[str, dict[str, Any]] = {
    "vae": {"model": "vae", "learning_rate": 2e-3, **select_by_mode({"epochs": 15}, {"epochs": 1, "side": 32})},
    "vae-triplet": {"model": "vae-triplet", "start": "vae", "epochs": select_by_mode(4, 1)},
    "vgg16-triplet": {"model": "vgg16-triplet", "epochs": select_by_mode(6, 1)},
}
# The width, as a fraction of the longer side, and the colour of each band of a frame, from the inside outwards.
FRAME_BANDS = ((0.02, "#3a2a12"), (0.05, "#b08d3c"), (0.015, "#6b5120"), (0.03, "#caa654"))
# The cumulative number of answers after each round of active learning.
ANSWER_COUNTS: Sequence[int] = select_by_mode(
    [0, 50, 100, 150, 200, 275, 350, 450, 550, 700, 850, 1000, 1250], [0, 10, 20]
)
CANDIDATES_PER_ROUND = 800
L2_PENALTY = 2.0


def evaluate_paper_models() -> None:
    """Train the paper's models, unless they exist, and evaluate them on its split and on a picture-disjoint split."""
    collection = build_portrait_collection()
    disjoint_models = {
        f"{name}-disjoint": PAPER_MODELS[name] | {"split": "disjoint"} for name in ("vae-triplet", "vgg16-triplet")
    }
    for name, options in (PAPER_MODELS | disjoint_models).items():
        if name not in collection.cards():
            collection.train_space(name, **options)

    spaces = ["vae", "vae-triplet", "vgg16", "vgg16-triplet", "style"]
    report_path = select_by_mode(WORK_DIRECTORY / "spaces.html", None)
    evaluation = collection.evaluate(*spaces, label="first_artist", report=report_path)
    assert isinstance(evaluation, Comparison)
    print_table("The paper's split", evaluation.scores)
    print_table("Accuracy by k", evaluation.neighbours.reset_index())
    scores = collection.evaluate("vae", "vgg16", *disjoint_models, "style", label="first_artist").scores
    print_table("Picture-disjoint", scores[scores["figure"].str.contains("disjoint")])


def evaluate_style_space() -> None:
    """Compare `style` with `subject` on the portraits and styles16, and print top-1 accuracy on held-out artists."""
    portraits = build_portrait_collection()
    print_table("Cross-validated over all answers", portraits.evaluate("style", "subject", label="first_artist").scores)

    artists = portraits.works(results=False)["first_artist"].replace(UNKNOWN_ARTIST_VALUES, None).dropna()
    neighbour_index = NearestNeighbors(n_neighbors=1).fit(load_vectors(portraits)[artists.index])
    nearest_rows = neighbour_index.kneighbors()[1][:, 0]
    is_scored = compute_held_out_artist_mask(artists) & artists.duplicated(keep=False)
    is_correct = (artists == artists.to_numpy()[nearest_rows])[is_scored]
    low, high = binomtest(is_correct.sum(), len(is_correct)).proportion_ci(method="wilson")
    print(f"Artist top-1 on the held-out half: {is_correct.mean():.1%} ({low:.1%} to {high:.1%}) of {len(is_correct)}")

    styles16 = build_collection("styles16", STYLES16)
    for label in ("style", "artist"):
        print_table(f"styles16 by {label}", styles16.evaluate("style", "subject", label=label).scores)


def add_frame(image: Image.Image) -> Image.Image:
    """Return `image` with a border that imitates a gilt frame."""
    for width_fraction, colour in FRAME_BANDS:
        image = ImageOps.expand(image, round(width_fraction * max(image.size)), colour)
    return image


def save_images(images: Sequence[Image.Image | np.ndarray]) -> list[Path]:
    """Write `images` as PNG files, overwriting those of the previous call, and return their paths."""
    paths = [WORK_DIRECTORY / f"changed {index}.png" for index in range(len(images))]
    for image, path in zip(images, paths, strict=True):
        Image.fromarray(np.asarray(image)).save(path)
    return paths


def evaluate_altered_copies() -> None:
    """Count the altered copies whose nearest neighbour is their original or one of its near-duplicates."""
    alterations: dict[str, Callable[[Image.Image], Image.Image | np.ndarray]] = {
        "greyscale": lambda image: image.convert("L"),
        "framed": add_frame,
        "colour cast": lambda image: (np.asarray(image) * (1, 0.9, 0.75)).astype("u1"),
    }
    for collection in (build_portrait_collection(), build_collection("styles16", STYLES16)):
        table = collection.works(results=False)
        group_ids = table["duplicate_group"].fillna(table["picture_id"]).to_numpy()
        rows = np.random.default_rng(0).permutation(len(table))[: select_by_mode(100, 2)]
        picture_ids = table["picture_id"][rows].tolist()
        images = [Image.open(io.BytesIO(collection.picture(picture_id))) for picture_id in picture_ids]
        neighbour_index = NearestNeighbors(n_neighbors=1).fit(load_vectors(collection))
        for name, alter_image in alterations.items():
            paths = save_images([alter_image(image) for image in images])
            nearest_rows = neighbour_index.kneighbors(sfumato.embed(paths))[1][:, 0]
            match_count = (group_ids[nearest_rows] == group_ids[rows]).sum()
            print(f"{collection.path.name}, {name}: {match_count} of {len(rows)} find their original")


def is_better_than_random_mask(
    pixels: np.ndarray,
    heat_map: np.ndarray,
    score_images: Callable[[list[Path]], list[float] | np.ndarray],
    rng: np.random.Generator,
) -> bool:
    """Return whether masking the hottest fifth in grey changes the score more than the same mask at a random offset."""
    height, width = pixels.shape[:2]
    heat_map = np.asarray(Image.fromarray(heat_map.astype("f4")).resize((width, height), Image.Resampling.BICUBIC))
    hot_mask = heat_map >= np.quantile(heat_map, 0.8)
    random_mask = np.roll(hot_mask, rng.integers(hot_mask.shape), (0, 1))
    masked_images = [np.where(mask[..., None], np.uint8(128), pixels) for mask in (hot_mask, random_mask)]
    original_score, hot_score, random_score = score_images(save_images([pixels, *masked_images]))
    return abs(original_score - hot_score) > abs(original_score - random_score)


def predict_top_label_probabilities(paths: list[Path]) -> list[float]:
    """Return, for each image, the probability of the first image's top label."""
    results = sfumato.classify(paths)
    top_label = results[0]["labels"][0]["label"]
    distributions = [{entry["label"]: entry["probability"] for entry in result["labels"]} for result in results]
    return [distribution[top_label] for distribution in distributions]


def compute_distances(target_vector: np.ndarray, paths: list[Path]) -> np.ndarray:
    """Return the Euclidean distance from each image's style vector to `target_vector`."""
    return np.linalg.norm(sfumato.embed(paths) - target_vector, axis=1)


def evaluate_heat_maps() -> None:
    """Count the style and similarity heat maps that pass an occlusion test."""
    collection = build_portrait_collection()
    rng = np.random.default_rng(0)
    picture_ids = rng.permutation(collection.works(results=False)["picture_id"])[: select_by_mode(50, 1)].tolist()
    style_outcomes = []
    similarity_outcomes = []
    for index, picture_id in enumerate(picture_ids):
        explanation = collection.explain(picture_id)
        [pixels] = explanation.pictures
        [heat_map] = explanation.heats
        style_outcomes.append(is_better_than_random_mask(pixels, heat_map, predict_top_label_probabilities, rng))

        # A pair has two heat maps, so half as many pairs are needed.
        if index % 2 == 0:
            neighbour_id = collection.similar(picture_id).query("not duplicate")["picture_id"].tolist()[0]
            explanation = collection.explain(picture_id, neighbour_id)
            targets = sfumato.embed(save_images(explanation.pictures[::-1]))
            for pixels, heat_map, target in zip(explanation.pictures, explanation.heats, targets, strict=True):
                score_images = partial(compute_distances, target)
                similarity_outcomes.append(is_better_than_random_mask(pixels, heat_map, score_images, rng))

    for name, outcomes in (("style", style_outcomes), ("likeness", similarity_outcomes)):
        print(f"Heat maps of {name} that beat a random mask: {sum(outcomes)} of {len(outcomes)}")


def compute_learning_curve(
    metric_inputs: np.ndarray, initial_metric: np.ndarray, triplets: np.ndarray, seed: int, is_active: bool
) -> list[float]:
    """Return the agreement on a held-out fifth of `triplets` after each of `ANSWER_COUNTS` answers.

    Each round draws candidates from the other triplets. It selects among them by active learning if `is_active`, and
    otherwise at random.
    """
    rng = np.random.default_rng(seed)
    is_test = assign_triplet_folds(triplets, 5, seed) == 0
    pool = triplets[~is_test]

    def compute_agreement(metric: np.ndarray) -> float:
        return (compute_triplet_margins(metric_inputs @ metric, triplets[is_test]) > 0).mean()

    metric = initial_metric
    answered_indices = np.empty(0, int)
    agreements = [compute_agreement(metric)]
    for answer_count in ANSWER_COUNTS[1:]:
        unanswered_indices = np.setdiff1d(np.arange(len(pool)), answered_indices)
        candidate_indices = rng.permutation(unanswered_indices)[:CANDIDATES_PER_ROUND]
        batch_size = answer_count - len(answered_indices)
        if is_active:
            selection = select_informative_triplets(
                metric_inputs, metric, pool[answered_indices], pool[candidate_indices], batch_size
            )
        else:
            selection = np.arange(batch_size)
        answered_indices = np.append(answered_indices, candidate_indices[selection])
        metric = fit_metric(metric_inputs, pool[answered_indices], initial_metric, L2_PENALTY, shrink_to_initial=False)
        agreements.append(compute_agreement(metric))
    return agreements


def plot_learning_curves(curves: pd.DataFrame) -> None:
    """Write docs/replay.png, with a line for each column of `curves`."""
    figure = Figure((6, 3), layout="constrained")
    axes = figure.subplots()
    axes.axhline(75, color="#bbb", linewidth=1)
    axes.set_prop_cycle(color=["#a4432b", "#2f6690"])
    axes.plot(100 * curves, "o-", markersize=3, label=list(curves))
    axes.set(xlabel="Answers", ylabel="Agreement on held-out answers (%)")
    axes.legend()
    figure.savefig(DOCS_DIRECTORY / "replay.png", dpi=110)


def evaluate_active_learning() -> None:
    """Replay the recorded answers from the untrained metric, with active and with random selection.

    `Collection.next_triplets` cannot be restricted to answered triplets, so this calls the functions behind it.
    """
    collection = build_portrait_collection()
    snapshot = collection.snapshot()
    triplets = convert_answers_to_triplets(collection.triplets(), snapshot.images)
    space = load_initial_style_space("untrained", collection.path)
    _, metric_inputs = space.compute_components_chunked(snapshot.primary_features)

    curves = pd.DataFrame(index=pd.Index(ANSWER_COUNTS, name="answers"))
    for strategy, is_active in (("chosen", True), ("random", False)):
        curves_by_seed = [
            compute_learning_curve(metric_inputs, space.arrays["metric"], triplets, seed, is_active)
            for seed in range(select_by_mode(10, 1))
        ]
        curves[strategy] = np.mean(curves_by_seed, axis=0)
    print_table("Agreement by answers", curves.round(4).reset_index())
    required_counts = {name: round(np.interp(0.75, curves[name].cummax(), ANSWER_COUNTS)) for name in curves}
    print("Answers to reach 75%:", required_counts)
    plot_learning_curves(curves)


def evaluate_space_adaptation() -> None:
    """Print the CPU time of `train_space`, and the agreement before and after, for triplets and for labels."""
    experiments: list[tuple[sfumato.Collection, dict[str, Any]]] = [
        (build_portrait_collection(), {"start": "untrained"}),
        (build_collection("styles16", STYLES16), {"label": "style"}),
    ]
    for collection, options in experiments:
        start = time.process_time()
        [agreement] = collection.train_space("adapted", **options)["agreement"].values()
        shares = {stage: scores["share"] for stage, scores in agreement.items()}
        print(options, f"{time.process_time() - start:.0f} core-seconds:", shares)


if __name__ == "__main__":
    run_sections(
        {
            "four_models": evaluate_paper_models,
            "style": evaluate_style_space,
            "copies": evaluate_altered_copies,
            "faithfulness": evaluate_heat_maps,
            "replay": evaluate_active_learning,
            "adapting": evaluate_space_adaptation,
        }
    )
