"""Ensembles of classifiers, evaluation reports, and the paper's tables 4 and 5."""

import json
import shutil
from unittest import mock

import pandas as pd
import pytest

import sfumato
from sfumato import Collection, SfumatoError, inference
from sfumato.collection.train import ensembles
from sfumato.collection.train.configs import ClassifierConfig

SMALL_ENCODER = "resnet18.a1_in1k:64"


@pytest.fixture(scope="module")
def collection_with_models(real_gallery_collection, tmp_path_factory):
    """Has the classifiers "base", on the default encoder, and "small", on SMALL_ENCODER."""
    collection_directory = tmp_path_factory.mktemp("trained") / "collection"
    collection = Collection(shutil.copytree(real_gallery_collection.path, collection_directory))
    collection.train_classifier("folder", "base")
    collection.train_classifier("folder", "small", encoder=SMALL_ENCODER, head="linear", view="centre")
    return collection


@pytest.mark.parametrize("fusion", ["stack", "mean", "max", "min"])
@pytest.mark.train
def test_ensemble_is_self_contained_and_decodes_each_picture_once(
    collection_with_models, gallery, tmp_path, monkeypatch, fusion
):
    card = collection_with_models.train_ensemble("both", ["base", "small"], fusion=fusion, layers=2, select=False)
    assert card["held_out"]["accuracy"] == 1
    load_working_image = mock.Mock(wraps=inference.load_working_image)
    monkeypatch.setattr(inference, "load_working_image", load_working_image)
    model_directory = shutil.copytree(collection_with_models.path / "models" / "both", tmp_path / "both")
    results = sfumato.classify(gallery / "dots", model_directory)
    assert {result["labels"][0]["label"] for result in results} == {"dots"}
    assert len(load_working_image.call_args_list) == 10


@pytest.mark.train
def test_forward_selection_reports_the_order_and_latency_of_members(collection_with_models):
    steps = collection_with_models.train_ensemble("selected", ["small", "base"])["selection"]
    assert steps[0]["member"] == "base"
    assert steps[0]["kept"]
    assert all(step["milliseconds"] > 0 for step in steps)


@pytest.mark.train
def test_ensemble_members_must_share_a_split(collection_with_models):
    collection_with_models.train_classifier("folder", "other", seed=5)
    with pytest.raises(SfumatoError, match="split_of='base'"):
        collection_with_models.train_ensemble("both", ["base", "other"])
    collection_with_models.train_classifier("folder", "other", seed=5, split_of="base")
    assert collection_with_models.evaluate("base", "other").scores["pictures"].tolist() == [5, 5]


@pytest.mark.parametrize("revision", ["main", "a" * 40], ids=["main", "commit"])
def test_generated_member_name_omits_the_encoder_pin(indexed_collection, revision):
    snapshot = indexed_collection.snapshot()
    config = ClassifierConfig("folder", encoder=f"vgg19:128+{revision}.0123456789ab@centre", head="linear")
    assert ensembles.build_member_name(snapshot, config) == "folder-vgg19-128-centre-linear"


@pytest.mark.train
def test_works_includes_a_model_on_another_encoder_only_on_request(collection_with_models):
    assert "predicted_by_small" not in collection_with_models.works()
    assert collection_with_models.works(models=["small"])["predicted_by_small_trained_on"].sum() == 45


@pytest.mark.train
def test_evaluate_compares_models_and_writes_a_report_and_predictions(collection_with_models, cli, tmp_path):
    collection_directory = collection_with_models.path
    options = ["--predictions", "predictions.csv", "--format", "json", "--collection", collection_directory]
    base_scores, small_scores = json.loads(cli("evaluate", "base", "small", *options).stdout)
    assert small_scores["difference"] == pytest.approx(small_scores["accuracy"] - base_scores["accuracy"])
    assert small_scores["difference_low"] < small_scores["difference"] < small_scores["difference_high"]
    assert pd.read_csv(tmp_path / "predictions.csv")["small: right"].mean() == small_scores["accuracy"]
    assert "Confusion matrix" in (collection_directory / "reports" / "base and small.html").read_text(encoding="utf-8")

    (tmp_path / "mine.html").write_text("my notes")
    with pytest.raises(SfumatoError, match="someone's work"):
        collection_with_models.evaluate("base", report=tmp_path / "mine.html")


def test_evaluate_rejects_a_model_that_was_refitted_on_every_picture(indexed_collection):
    indexed_collection.train_classifier("folder", "all", refit=True)
    with pytest.raises(SfumatoError, match="is new to all"):
        indexed_collection.evaluate("all")


@pytest.mark.real_encoder
def test_evaluate_scores_the_bundled_model_and_escapes_label_markup(indexed_collection, write_text_file):
    styles = {"dots": "pointillism", "halftone": "Pop_Art", "facets": "Color_Field_Painting", "drips": "<b>$x^$</b>"}
    lines = [f"{manner} {number},{style}" for manner, style in styles.items() for number in range(10)]
    indexed_collection.add(catalogue=write_text_file("\n".join(["file,style", *lines])))
    evaluation = indexed_collection.evaluate("styles")
    scores = evaluation.scores.loc[0]
    assert scores["scored_on"] == "new pictures"
    assert scores["pictures"] == 40
    assert 0.4 <= scores["accuracy"] <= 0.5
    assert "Color Field taken for Cubism" in evaluation.html()
    indexed_collection.train_classifier("style", "mine")
    assert "<b>" not in indexed_collection.evaluate("mine").html()


def test_disagreements_finds_a_wrong_label_in_the_training_data(indexed_collection, write_text_file):
    labels = {f"{manner} {number}": manner for manner in ("dots", "drips", "facets") for number in range(10)}
    labels["dots 0"] = "drips"
    lines = [f"{stem},{label}" for stem, label in labels.items()]
    indexed_collection.add(catalogue=write_text_file("\n".join(["file,manner", *lines])))
    indexed_collection.train_classifier("manner", "m", refit=True)
    [disagreement] = indexed_collection.disagreements("m").to_dict("records")
    assert disagreement["file"] == "dots 0"
    assert disagreement["catalogued_as"] == "drips"
    assert disagreement["model_says"] == "dots"


@pytest.mark.train
def test_table_5_reuses_the_models_of_table_4(collection_with_models, monkeypatch):
    member = {"encoder": SMALL_ENCODER, "head": "linear"}
    monkeypatch.setitem(ensembles.PRESETS, "paper4", [member, member | {"view": "centre"}])
    [row] = collection_with_models.table(4, "folder", encoders=[SMALL_ENCODER]).to_dict("records")
    assert row["parameters"] == 11_176_512 + 513 * 5
    assert row["input"] == 64
    card_path = collection_with_models.path / "models" / row["model"] / "model.json"
    original_mtime = card_path.stat().st_mtime_ns

    methods = collection_with_models.table(5, "folder", preset="paper4")["method"].tolist()
    assert methods[1:] == ["mean", "max", "min", "stack, one layer", "stack, two layers"]
    assert card_path.stat().st_mtime_ns == original_mtime
