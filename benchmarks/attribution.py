"""Evaluate attribution and date estimation on the portraits, with the catalogue as `add` parses it."""

import numpy as np
import pandas as pd
from common import (
    DATA_DIRECTORY,
    IS_SMOKE_TEST,
    build_portrait_collection,
    compute_held_out_artist_mask,
    print_table,
    run_sections,
)

from sfumato.collection.features.feature_store import FeatureStore
from sfumato.collection.features.vectors import SpaceVectors
from sfumato.collection.queries.attribution import build_attribution_models, iter_candidate_batches
from sfumato.shipped.weak_labels import normalize_painter_name
from sfumato.similarity.attribution.gallery import batch_by_similarity

MIN_PAINTER_AGE = 10
TARGET_PRECISION = 0.8


def report_impossible_attributions(table: pd.DataFrame, artist_column: str) -> None:
    """Print the works that are dated outside the life of the artist in `artist_column`.

    The life dates come from the table of painters, which attribution never reads.
    """
    painters = pd.read_csv(DATA_DIRECTORY / "painters/painters.csv")
    painters = painters.set_index(painters["artist"].map(normalize_painter_name))
    lifespans = painters.groupby(level=0)[["birth", "death"]].first()
    table = table.join(lifespans, on=table[artist_column].map(normalize_painter_name))
    print(f"Names with life dates to check: {table['death'].count()} of {len(table)}")

    is_impossible = (table["year_start"] > table["death"]) | (table["year_end"] < table["birth"] + MIN_PAINTER_AGE)
    columns = ["picture_id", artist_column, "birth", "death", "year_start", "year_end"]
    print_table("Impossible names", table[is_impossible.fillna(False)][columns])


def report_precision_and_coverage(title: str, predictions: pd.DataFrame) -> None:
    """Print the coverage, precision and confidence of the accepted predictions, and the coverage at 80% precision."""
    accepted = predictions[predictions["is_accepted"]]
    precision_by_rank = predictions.sort_values("probability", ascending=False)["is_correct"].expanding().mean()
    answerable_count = np.flatnonzero(precision_by_rank >= TARGET_PRECISION).max(initial=-1) + 1
    denominator = max(len(predictions), 1)
    print(
        f"{title}: names {len(accepted) / denominator:.1%} of {len(predictions)},",
        f"right {accepted['is_correct'].mean():.1%},",
        f"claiming {accepted['probability'].mean():.1%};",
        f"{answerable_count / denominator:.1%} can be answered at {TARGET_PRECISION:.0%} right",
    )


def evaluate_attributed_works() -> None:
    """Attribute each securely attributed work, with itself and its near-duplicates held out."""
    snapshot = build_portrait_collection().snapshot()
    space_vectors = SpaceVectors(FeatureStore(snapshot), "style")
    models = build_attribution_models(snapshot, space_vectors)
    rows = np.flatnonzero(~models.is_unattributed)

    top_candidates = {}
    for batch in iter_candidate_batches(snapshot, space_vectors, rows, is_unattributed=False):
        for row, candidates in batch.items():
            if candidates:
                top = candidates[0]
                top_candidates[row] = (models.artist_names[top.artist_id], top.probability, top.is_accepted)
    predictions = pd.DataFrame(
        top_candidates.values(), index=list(top_candidates), columns=["predicted_artist", "probability", "is_accepted"]
    )
    table = snapshot.images.frame.iloc[rows].join(predictions)
    table["is_correct"] = table["predicted_artist"] == table["artist_name"]
    # The join leaves NaN for a work with no candidate.
    table["is_accepted"] = table["is_accepted"].eq(True)

    report_precision_and_coverage("All", table)
    report_precision_and_coverage("The held-out half", table[compute_held_out_artist_mask(table["artist_name"])])
    report_impossible_attributions(table[table["is_accepted"] & ~table["is_correct"]], "predicted_artist")


def report_unattributed_works() -> None:
    """Print the attributions of the works that have no secure artist, for which there is no ground truth."""
    collection = build_portrait_collection()
    table = collection.attributions(least=0.1)
    snapshot = collection.snapshot()
    models = build_attribution_models(snapshot, SpaceVectors(FeatureStore(snapshot), "style"))
    print(
        f"Of {models.is_unattributed.sum()} works,",
        f"{models.attributor.unknown_artist_rate:.0%} are taken to have no painter here.",
    )
    accepted = table[table["named"]]
    print("Named, by whether it repeats the catalogue:", accepted["repeats_catalogue"].value_counts().to_dict())
    report_impossible_attributions(table, "likely_artist")

    anonymous = table[table["artist_name"].isna()]
    columns = ["picture_id", "likely_artist", "artist_probability", "date", "title"]
    print_table("The surest for anonymous works", anonymous[columns].head(30))


def evaluate_date_estimates() -> None:
    """Print the error and interval coverage of date estimates for the dated works of the held-out artists."""
    snapshot = build_portrait_collection().snapshot()
    space_vectors = SpaceVectors(FeatureStore(snapshot), "style")
    models = build_attribution_models(snapshot, space_vectors)
    midpoint_years = models.metadata.compute_midpoint_years()
    rows = np.flatnonzero(~models.is_unattributed & ~np.isnan(midpoint_years))
    if not IS_SMOKE_TEST:
        rows = rows[compute_held_out_artist_mask(snapshot.images.frame["artist_name"].iloc[rows])]
    true_years = midpoint_years[rows]

    for title, exclude_artist in (("unseen artists", True), ("with the artist's other works", False)):
        estimates = [
            estimate
            for batch_rows in batch_by_similarity(space_vectors.vectors, rows)
            for estimate in models.date_estimator.estimate_dates(batch_rows, exclude_artist)
        ]
        years, start_years, end_years = np.array([estimate or [np.nan] * 3 for estimate in estimates]).T
        is_covered = (start_years <= true_years) & (true_years <= end_years)
        print(
            f"Dates of {len(rows)}, {title}: median error {np.median(abs(years - true_years))},",
            f"80% ranges cover {is_covered.mean():.1%},",
            f"median width {np.median(end_years - start_years)}",
        )


if __name__ == "__main__":
    run_sections(
        {
            "named_works": evaluate_attributed_works,
            "unattributed_works": report_unattributed_works,
            "dates": evaluate_date_estimates,
        }
    )
