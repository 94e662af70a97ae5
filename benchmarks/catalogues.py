"""Evaluate date and artist parsing against Tate's, the National Gallery of Art's and the portrait paper's values."""

import zlib
from collections.abc import Callable
from functools import partial

import pandas as pd
from common import DATA_DIRECTORY, PORTRAITS, UNKNOWN_ARTIST_VALUES

from sfumato import parse_artist, parse_date
from sfumato.catalogue.artists.name_resolution import resolve_canonical_names

# Matches a date with a second event, such as "1850, printed 1900".
SECOND_EVENT_PATTERN = r"\d.*[,;(].*[a-z]{4}"


def report_metric(title: str, split_keys: pd.Series, format_metric: Callable[[pd.Series], str]) -> None:
    """Print `format_metric(mask)` for the held-out rows, and for all rows.

    The fifth of the rows whose key in `split_keys` hashes to 0 was held out before the parsing rules were written.
    """
    is_held_out = split_keys.map(lambda key: zlib.crc32(str(key).encode()) % 5 == 0)
    all_rows = pd.Series(True, index=split_keys.index)
    print(f"{title}: set aside {format_metric(is_held_out)}; all {format_metric(all_rows)}")


def format_accuracy(is_correct: pd.Series, mask: pd.Series) -> str:
    """Return the accuracy on the rows in `mask`, and their count."""
    return f"{is_correct[mask].mean():.1%} of {mask.sum()}"


def parse_year_bounds(text: str) -> list[int]:
    """Return the start and end years of a date, omitting any that is unknown."""
    date = parse_date(text)
    if not date:
        return []
    return [year for year in (date.start, date.end) if year is not None]


def count_pairs(table: pd.DataFrame, *columns: str) -> int:
    """Return the number of unordered pairs of rows that are equal in all of `columns`."""
    group_sizes = table.groupby(list(columns)).size()
    return (group_sizes * (group_sizes - 1) // 2).sum()


def format_pairwise_scores(portraits: pd.DataFrame, column: str, mask: pd.Series) -> str:
    """Return the pairwise precision and recall of `column` against `first_artist`, on the rows in `mask`."""
    selected = portraits[mask]
    true_positive_count = count_pairs(selected, column, "first_artist")
    precision = true_positive_count / count_pairs(selected, column)
    recall = true_positive_count / count_pairs(selected, "first_artist")
    return f"precision {precision:.1%}, recall {recall:.1%}"


def evaluate_tate_dates() -> None:
    """Print how often both parsed years equal Tate's."""
    dates = pd.read_csv(DATA_DIRECTORY / "catalogues/tate_dates.csv").dropna()
    dates = dates[~dates["text"].str.contains(f"before|after|{SECOND_EVENT_PATTERN}", case=False)]
    is_correct = dates.apply(lambda row: parse_year_bounds(row["text"]) == [row["start_year"], row["end_year"]], axis=1)
    report_metric("Tate, both bounds", dates["text"], partial(format_accuracy, is_correct))


def evaluate_portrait_dates(portraits: pd.DataFrame) -> None:
    """Print how often the midpoint of the parsed years is within five years of the portrait paper's."""
    dated = portraits.dropna(subset="mid_year")
    midpoints = dated["full_year"].map(lambda text: pd.Series(parse_year_bounds(text), dtype=float).mean())
    is_correct = (midpoints - dated["mid_year"].astype(float)).abs() <= 5
    report_metric("Portraits, midpoint within 5 years", dated["full_year"], partial(format_accuracy, is_correct))


def evaluate_nga_names() -> None:
    """Print how often the inverted and forward forms of a name parse to the same name."""
    names = pd.read_csv(DATA_DIRECTORY / "catalogues/nga_names.csv", dtype=str)
    inverted, forward = (names[column].map(lambda text: parse_artist(text).name) for column in names.columns[1:3])
    is_correct = inverted.notna() & (inverted == forward)
    report_metric("NGA, both forms give one name", names["constituentid"], partial(format_accuracy, is_correct))


def evaluate_portrait_artists(portraits: pd.DataFrame) -> None:
    """Print pairwise scores with and without merging spellings, and the names with the most false positives."""
    artists = portraits["artstor_artist"].map(parse_artist)
    canonical_names = resolve_canonical_names(artists)
    portraits = portraits.assign(
        merged=artists.map(canonical_names.get), unmerged=artists.map(lambda artist: artist.name)
    )
    attributed = portraits[portraits["first_artist"].notna() & ~portraits["first_artist"].isin(UNKNOWN_ARTIST_VALUES)]
    for column in ("merged", "unmerged", "artstor_artist"):
        format_scores = partial(format_pairwise_scores, attributed, column)
        report_metric(f"Portraits, same-artist pairs by {column}", attributed["first_artist"], format_scores)

    print("Names that gather several values of first_artist, by wrong pairs:")
    false_positive_counts = attributed.groupby("merged").apply(
        lambda group: len(group) * (len(group) - 1) // 2 - count_pairs(group, "first_artist")
    )
    for name, count in false_positive_counts.nlargest(12).items():
        true_names = attributed["first_artist"][attributed["merged"] == name]
        print(f"  {count} of {false_positive_counts.sum()}", true_names.value_counts().to_dict())


def main() -> None:
    """Run all evaluations."""
    columns = ["filename", "full_year", "mid_year", "artstor_artist", "first_artist"]
    portraits = pd.read_csv(PORTRAITS.catalogue_path, dtype=str, usecols=columns).dropna(subset="filename")
    evaluate_tate_dates()
    evaluate_portrait_dates(portraits)
    evaluate_nga_names()
    evaluate_portrait_artists(portraits)


if __name__ == "__main__":
    main()
