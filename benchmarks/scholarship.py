"""Evaluate the tools that docs/scholars.md describes."""

import re
import time
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from common import DATA_DIRECTORY, WORK_DIRECTORY, build_portrait_collection, print_table, run_sections, select_by_mode
from scipy.stats import spearmanr
from sklearn.model_selection import GroupKFold, KFold

from sfumato import Collection
from sfumato.catalogue.table import fold_text
from sfumato.evaluation.duplicates import CENTRE_CROP, downsample_to_grey, find_best_alignment
from sfumato.pictures.borders import Crop
from sfumato.shipped.traits import compute_pair_directions, fit_pair_regressors, load_ratings
from sfumato.similarity.search.patches import GRID_SIZE, PATCH_DIMENSION, DetailQuery, find_detail
from sfumato.store.cache import Cache

# The ratings have no genre column, so portraits are identified by their titles.
PORTRAIT_TITLE_PATTERN = (
    r"portrait|^mrs|madame|margery|cassanea|abel-|sarah-ursula|john-w|wilberforce|duchess|gabrielle-navarra"
)
MIN_WORKS_PER_ARTIST = 8
# The index of the image supplier among the slash-separated parts of a portrait's `image_url`.
SUPPLIER_URL_INDEX = 6
MIN_IOU = 0.5


class PictureRegion(NamedTuple):
    """A rectangle of a picture, in fractions of its uncropped size."""

    picture_id: int
    box: Crop


def evaluate_date_doubts() -> None:
    """Shift 100 precise dates by a century, and count how many are among the first 200 doubts about dates."""
    collection = build_portrait_collection()
    print(f"\nDoubts about the catalogue as it is\n{collection.doubts()['reason'].value_counts().to_string()}")
    table = collection.works(results=False)
    precisely_dated = table[table["year_end"] - table["year_start"] <= 10]
    rows = []
    # Seeds below 100 were used to choose hyperparameters.
    for seed in range(100, select_by_mode(105, 101)):
        sample = precisely_dated.sample(select_by_mode(100, 2), random_state=seed)
        shifted_years = sample["year_start"] + np.random.default_rng(seed).choice([-100, 100], len(sample))
        shifted_dates = dict(zip(sample["picture_id"].tolist(), map(str, shifted_years), strict=True))
        previous_values = collection.correct_all("date", shifted_dates)
        top_doubts = collection.doubts().query("reason != 'atypical'").head(200)
        collection.correct_all("date", previous_values)
        detected = top_doubts[top_doubts["picture_id"].isin(sample["picture_id"])]
        rows.append({"listed": len(top_doubts), "found": len(detected), **detected["reason"].value_counts()})
    print_table("Dates moved by a century, among the first 200 doubts about dates", pd.DataFrame(rows))


def evaluate_traits() -> None:
    """Print Spearman's correlation of predicted and rated traits, over repeated k-fold cross-validation."""
    ratings, features = load_ratings(DATA_DIRECTORY)
    directions = compute_pair_directions(WORK_DIRECTORY)
    y_true = ratings.iloc[:, 1:6]
    is_portrait = ratings["title"].str.contains(PORTRAIT_TITLE_PATTERN).to_numpy()
    repeat_count = select_by_mode(10, 1)
    fold_count = select_by_mode(10, 2)

    rows = []
    for held_out_unit, splitter_class, groups in (("works", KFold, None), ("painters", GroupKFold, ratings["artist"])):
        predictions = np.zeros((repeat_count, *y_true.shape))
        for seed in range(repeat_count):
            splitter = splitter_class(fold_count, shuffle=True, random_state=seed)
            for train_rows, test_rows in splitter.split(features, groups=groups):
                weights, bias = fit_pair_regressors(features[train_rows], ratings.iloc[train_rows], directions)
                predictions[seed, test_rows] = features[test_rows] @ weights + bias
        for mask in (np.ones(len(y_true), bool), is_portrait):
            correlations = {
                trait: np.mean([spearmanr(run[mask, index], y_true[trait][mask]).statistic for run in predictions])
                for index, trait in enumerate(y_true)
            }
            mean = np.mean(list(correlations.values()))
            rows.append({"held out": held_out_unit, "works": mask.sum(), **correlations, "mean": mean})
    print_table("Spearman correlation with the ratings", pd.DataFrame(rows).round(2))


def normalize_artist_name(name: str) -> str:
    """Return the letters of `name` in lower case, without accents or a leading "Sir"."""
    return re.sub("[^a-z]", "", fold_text(name).removeprefix("sir "))


def read_influence_links(artist_names: pd.Index) -> set[tuple[str, str]]:
    """Return the known links between distinct artists of `artist_names`, each in both directions."""
    names_by_key = {normalize_artist_name(name): name for name in artist_names}
    table = pd.read_csv(DATA_DIRECTORY / "painters/influence.csv")[["from", "to"]]
    links = set()
    for source, target in table.map(normalize_artist_name).map(names_by_key.get).dropna().to_numpy():
        if source != target:
            links |= {(source, target), (target, source)}
    return links


def report_dating_errors(collection: Collection, artist_name: str, artist_works: list[dict[str, Any]]) -> None:
    """Compare date estimates from the whole collection with those from the artist's career."""
    rows = []
    for work in artist_works:
        true_year = work["year"]
        if not true_year:
            continue
        attribution = collection.attribute(work["picture_id"])
        for method in ("date", "date_in_career"):
            if estimate := attribution[method]:
                error = abs(estimate["year"] - true_year)
                interval_width = estimate["end"] - estimate["start"]
                is_covered = estimate["start"] <= true_year <= estimate["end"]
                rows.append((method, error, interval_width, is_covered))
    by_method = pd.DataFrame(rows, columns=["method", "error", "range", "covered"]).groupby("method", as_index=False)
    print_table(artist_name, by_method.agg({"error": "median", "range": "median", "covered": "mean"}).round(2))


def evaluate_artist_pages() -> None:
    """Evaluate the nearest artists against known links, and date estimation within a career."""
    collection = build_portrait_collection()
    table = collection.works(results=False)
    work_counts = table[table["artist_qualifier"].isna()]["artist_name"].value_counts()
    frequent_artists = work_counts.index[work_counts >= MIN_WORKS_PER_ARTIST]
    links = read_influence_links(work_counts.index)
    linked_artists = {source for source, _ in links}
    pages = {name: collection.artist(name) for name in {*frequent_artists, *linked_artists}}

    is_retrieved = [target in [entry["artist"] for entry in pages[source]["near"]] for source, target in links]
    print(f"\nKnown links among the ten nearest artists: {np.mean(is_retrieved):.0%} of {len(links) // 2}")

    careers = pd.DataFrame(
        [page["dating"] for page in pages.values() if page["dating"]], columns=["artist", "works", "median_error"]
    )
    title = f"Dating within a career tests better for {len(careers)} of {len(frequent_artists)} artists"
    print_table(title, careers.sort_values("works", ascending=False).head(6))

    top_artist = work_counts.index[0]
    report_dating_errors(collection, top_artist, pages[top_artist]["works"])


def evaluate_photograph_warnings() -> None:
    """Print how often the nearest neighbour has the same image supplier, with and without a `photograph` warning."""
    collection = build_portrait_collection()
    table = collection.works(results=False)
    suppliers = table.set_index("picture_id")["image_url"].str.split("/").str[SUPPLIER_URL_INDEX]
    rows = []
    for picture_id in table["picture_id"].sample(select_by_mode(1000, 5), random_state=0).tolist():
        nearest = collection.similar(picture_id, count=5).query("not duplicate").iloc[0]
        rows.append((pd.notna(nearest["photograph"]), suppliers[picture_id] == suppliers[nearest["picture_id"]]))
    by_warning = pd.DataFrame(rows, columns=["warned", "same_supplier"]).groupby("warned", as_index=False)
    print_table("The nearest other work", by_warning["same_supplier"].agg(works="size", same_supplier="mean").round(2))


def compute_iou(first: Crop, second: Crop) -> float:
    """Return the intersection over union of two boxes."""
    intersection = (np.minimum(first[2:], second[2:]) - np.maximum(first[:2], second[:2])).clip(0).prod()
    total_area = sum(np.subtract(box[2:], box[:2]).prod() for box in (first, second))
    return intersection / (total_area - intersection)


def sample_matching_regions(
    collection: Collection, duplicate_pair: pd.DataFrame, rng: np.random.Generator
) -> list[PictureRegion]:
    """Return a random region of one near-duplicate and the same region of the other, in random order.

    The correspondence comes from aligning the edges of the two thumbnails, and is independent of the encoder.
    """
    pictures = []
    for row in duplicate_pair.itertuples():
        crop = Crop.parse(row.crop) if isinstance(row.crop, str) else Crop()
        pictures.append(PictureRegion(int(row.picture_id), crop))
    thumbnails = {picture: downsample_to_grey(collection.thumbnail(picture.picture_id)) for picture in pictures}

    # Either picture may be a crop of the other, so both directions are tried.
    alignments = []
    for template, searched in (pictures, pictures[::-1]):
        score, window = find_best_alignment(thumbnails[template], thumbnails[searched])
        alignments.append((score, window, template, searched))
    _, window, template, searched = max(alignments)

    side = rng.uniform(0.3, 0.52)
    corner = rng.uniform(0, 1 - side, 2)
    box = Crop(*corner, *(corner + side))
    template_box = box.to_absolute(CENTRE_CROP)
    # `to_relative` clips the box to the picture.
    searched_box = box.to_absolute(window).to_relative(Crop())
    regions = [
        PictureRegion(template.picture_id, template_box.to_absolute(template.box)),
        PictureRegion(searched.picture_id, searched_box.to_absolute(searched.box)),
    ]
    step = rng.choice([1, -1])
    return regions[::step]


def evaluate_detail_search() -> None:
    """Query a region of one near-duplicate, and print how often the other is retrieved and its region located."""
    collection = build_portrait_collection()
    rng = np.random.default_rng(1)
    groups = [group for _, group in collection.duplicates().groupby("duplicate_group")]
    outcomes = []
    # The groups with an even index were used to choose hyperparameters.
    for group in groups[select_by_mode(1, 0) :: 2]:
        query, expected = sample_matching_regions(collection, group.head(2), rng)
        results = collection.similar(query.picture_id, region=query.box)
        returned_box = results.set_index("picture_id")["region"].get(expected.picture_id)
        is_retrieved = bool(returned_box)
        is_located = is_retrieved and compute_iou(Crop.parse(returned_box), expected.box) >= MIN_IOU
        outcomes.append((is_retrieved, is_located))
    retrieved_rate, located_rate = np.mean(outcomes, axis=0) if outcomes else (0, 0)
    print(
        f"\nOf {len(outcomes)} pairs, the other is among the first ten for {retrieved_rate:.0%},",
        f"and at its place for {located_rate:.0%}",
    )


def time_detail_search() -> None:
    """Time `find_detail` alone, on random patch features that are read from the cache as a collection's are."""
    work_count = select_by_mode(100_000, 100)
    rng = np.random.default_rng(0)
    patch_features = Cache(WORK_DIRECTORY).get_or_compute_rows(
        "random cells",
        None,
        np.arange(work_count, dtype=np.uint64),
        lambda rows: rng.integers(-38, 39, (len(rows), GRID_SIZE**2 * PATCH_DIMENSION), np.int8),
    )
    for side in (0.15, 0.3, 0.6):
        wall_start = time.perf_counter()
        cpu_start = time.process_time()
        query = DetailQuery(patch_features[:1][0], Crop(0.2, 0.2, 0.2 + side, 0.2 + side))
        find_detail(patch_features, np.arange(work_count), [query], 10)
        wall_seconds = time.perf_counter() - wall_start
        cpu_seconds = time.process_time() - cpu_start
        print(
            f"A box of side {side} among {work_count:,} works:",
            f"{wall_seconds:.2f} s, {cpu_seconds:.2f} s of processor time",
        )


if __name__ == "__main__":
    run_sections(
        {
            "doubts": evaluate_date_doubts,
            "traits": evaluate_traits,
            "artists": evaluate_artist_pages,
            "photographs": evaluate_photograph_warnings,
            "details": evaluate_detail_search,
            "details_at_scale": time_detail_search,
        }
    )
