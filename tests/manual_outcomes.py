"""Assertions on the effect of each command in the manual, in the `docs_workspace` of `test_manual.py`."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from typer.testing import CliRunner

from sfumato import Collection, parse_artist
from sfumato.cli.app import app

# Maps a command, such as "add" or "train space", to a function that takes an `Example`.
CHECKS_BY_COMMAND = {}


@dataclass
class Example:
    """The arguments of a command that has been run, and the collection on which it ran."""

    arguments: list[str]
    collection: Collection

    def get_option(self, name, default=None):
        """Return the value of the option `name`, or `default` if the command does not have it."""
        if name not in self.arguments:
            return default
        return self.arguments[self.arguments.index(name) + 1]

    def run_as_json(self):
        """Run the command again with `--format json`, and return its parsed output."""
        result = CliRunner().invoke(app, [*self.arguments, "--format", "json"], catch_exceptions=False)
        return json.loads(result.stdout)

    def get_works(self):
        """Return the collection's works, indexed by picture ID."""
        return self.collection.works().set_index("picture_id")


def register_check(*commands):
    """Return a decorator that registers a function as the check of each of `commands`."""

    def register_function(check):
        CHECKS_BY_COMMAND.update(dict.fromkeys(commands, check))
        return check

    return register_function


def find_check(arguments):
    """Return the check of the subcommand or command that `arguments` begin with, or None if there is none."""
    return CHECKS_BY_COMMAND.get(" ".join(arguments[:2]), CHECKS_BY_COMMAND.get(arguments[0]))


@register_check("add", "open")
def check_pictures_and_catalogue_are_added(example):
    works = example.get_works()
    if example.arguments[1] == "~/scans":
        assert set(works["path"]) >= {str(path.resolve()) for path in Path("scans").rglob("*.jpg")}
    assert works["year_start"][:49].tolist() == list(range(1600, 1649))
    # Picture 12 is anonymous only in the column "Made by".
    if example.get_option("--artist-column") == "Made by":
        assert pd.isna(works["artist_name"][12])


@register_check("classify")
def check_dots_are_classified(example):
    # new-scans/a.jpg is also a picture of dots.
    results = [result for result in example.run_as_json() if Path(result["path"]).parent.name in ("dots", "new-scans")]
    expected_label = "dots" if example.get_option("--model") else "Pointillism"
    assert {result["labels"][0]["label"] for result in results} == {expected_label}


@register_check("attribute")
def check_painter_of_dots_ranks_first(example):
    assert example.run_as_json()["candidates"][0]["artist"] == "Tiziano Vecellio"


@register_check("attributions")
def check_anonymous_work_is_attributed(example):
    if output_path := example.get_option("--output"):
        attributions = pd.read_excel(output_path, engine="calamine")
    else:
        attributions = pd.DataFrame(example.run_as_json())
    assert attributions.set_index("picture_id")["likely_artist"][12] == "Tiziano Vecellio"


@register_check("similar")
def check_nearest_neighbours_are_dots(example):
    neighbours = pd.DataFrame(example.run_as_json())
    if example.get_option("--region"):
        assert neighbours["score"].is_monotonic_decreasing
    else:
        assert neighbours["distance"].is_monotonic_increasing
    assert set(neighbours["style"][:5].dropna()) == {"dots"}


@register_check("search")
def check_query_determines_ranking(example):
    results = pd.DataFrame(example.run_as_json())
    assert results["score"].is_monotonic_decreasing
    filters = {}
    if condition := example.get_option("--where"):
        column, value = condition.split("=")
        start_year, end_year = example.get_option("--years").split("-")
        filters = {"where": {column: value}, "years": (int(start_year), int(end_year))}
        assert column == "artist"
        assert results["artist_name"].eq(value).all()
    picture_ids = results["picture_id"].tolist()
    assert picture_ids == example.collection.search(example.arguments[1], **filters)["picture_id"].tolist()
    assert picture_ids != example.collection.search("dotted trees", **filters)["picture_id"].tolist()


@register_check("train classifier", "train ensemble")
def check_classifier_is_accurate(example):
    card = example.collection.cards()[example.get_option("--name")]
    assert len(card["labels"]) == 5
    assert card["held_out"]["accuracy"] >= 0.8


@register_check("train space")
def check_space_agrees_with_triplets(example):
    card = example.collection.cards()[example.get_option("--name", "my-style")]
    assert card["agreement"]["answers"]["after"]["share"] > 0.8


@register_check("evaluate")
def check_scores_and_report(example):
    scores = pd.DataFrame(example.run_as_json()).query("scored_on == 'test'")
    assert scores["accuracy"].min() >= 0.8
    assert set(scores["model"]) <= set(example.arguments)
    report_path = next(example.collection.path.glob("reports/*.html"))
    assert "Confusion matrix" in report_path.read_text(encoding="utf-8")
    if predictions_path := example.get_option("--predictions"):
        is_correct = pd.read_csv(predictions_path).filter(like=": right")
        assert is_correct.shape == (scores["pictures"].max(), len(scores))


@register_check("export")
def check_export_contains_selected_works(example):
    works = example.get_works()
    if condition := example.get_option("--where"):
        column, value = condition.split("=")
        works = works[works[column] == value]
    exported_ids = pd.read_excel(example.arguments[1], engine="calamine")["picture_id"].tolist()
    assert exported_ids != []
    assert exported_ids == works.index.tolist()


@register_check("publish")
def check_site_contains_selected_works(example):
    site_directory = Path(example.arguments[1])
    set_name = example.get_option("--set")
    expected_ids = example.collection.sets()[set_name] if set_name else example.get_works().index.tolist()
    assert sorted(int(directory.name) for directory in site_directory.glob("api/works/*")) == expected_ids
    assert f"<title>{example.get_option('--title')}<" in (site_directory / "index.html").read_text(encoding="utf-8")


@register_check("backup")
def check_backup_restores(example):
    restored = Collection("restored")
    restored.restore(example.arguments[1])
    pd.testing.assert_frame_equal(restored.works(), example.collection.works())


@register_check("correct")
def check_value_is_corrected(example):
    _, picture_id, column, value = example.arguments
    assert example.get_works()[column][int(picture_id)] == value


@register_check("problems")
def check_unmatched_row_is_reported(example):
    assert any("lost.jpg" in problem["cause"] for problem in example.run_as_json())


@register_check("artists list")
def check_spellings_are_merged(example):
    spellings = {row["spelling"] for row in example.run_as_json() if row["artist_name"] == "Jan Steen"}
    assert spellings == {"Jan Steen", "J. Steen"}


@register_check("artists separate", "artists merge")
def check_spelling_maps_to_last_argument(example):
    names_by_spelling = example.collection.artists().set_index("spelling")["artist_name"]
    assert names_by_spelling[parse_artist(example.arguments[2]).name] == example.arguments[-1]


@register_check("triplets import")
def check_existing_triplets_are_not_duplicated(example):
    assert len(example.collection.triplets()) == 30


@register_check("explain", "map")
def check_image_is_written(example):
    newest_path = max(Path().glob("*.png"), key=lambda path: path.stat().st_mtime_ns)
    assert example.arguments[0][:3] in newest_path.name
    assert np.asarray(Image.open(newest_path)).std() > 20
