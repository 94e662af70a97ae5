"""The bundled style classifier, and classifiers trained on a collection's frozen features."""

import shutil

import pytest
from PIL import Image, ImageDraw

import sfumato
from sfumato import SfumatoError
from sfumato.recognition.classifier import Classifier
from sfumato.recognition.styles import STYLES
from sfumato.store.paths import BUNDLED_MODELS_DIRECTORY

STYLES_BY_MANNER = {
    "drips": "Abstract Expressionism",
    "colour fields": "Color Field",
    "dots": "Pointillism",
    "facets": "Cubism",
    "halftone": "Pop Art",
}


@pytest.fixture
def collection_with_split_column(indexed_collection, write_text_file):
    """Each manner has one variant spelling, two pictures by each of five artists, and three test pictures."""
    lines = ["file,manner,artist,part"]
    for manner in STYLES_BY_MANNER:
        for number in range(10):
            label = f"{manner.upper()}." if number == 3 else manner
            artist = f"Painter {'ABCDE'[number // 2] * 3}"
            split = "test" if number < 3 else "train"
            lines.append(f"{manner} {number},{label},{artist},{split}")
    indexed_collection.add(catalogue=write_text_file("\n".join(lines)))
    return indexed_collection


@pytest.mark.parametrize(("manner", "style"), STYLES_BY_MANNER.items())
@pytest.mark.real_encoder
def test_bundled_classifier_predicts_the_style_of_each_manner(gallery, manner, style):
    min_correct_count = 6 if style == "Color Field" else 8  # The training data has only two Color Field painters.
    top_labels = [result["labels"][0]["label"] for result in sfumato.classify(gallery / manner)]
    assert top_labels.count(style) >= min_correct_count


@pytest.mark.real_encoder
def test_classify_scores_every_label_and_continues_after_an_unreadable_file(scans):
    (scans / "a.jpg").write_bytes(b"")
    failure, result, _ = sfumato.classify(scans)
    expected_keys = ["path", "model", "kind", "tradition", "style", "labels", "likely_set", "unfamiliar", "error"]
    assert list(failure) == expected_keys
    assert "empty" in failure["error"]
    assert failure["style"] is None

    assert list(result) == expected_keys
    entries_by_label = {entry["label"]: entry for entry in result["labels"]}
    assert set(entries_by_label) == {style.name for style in STYLES.values()}
    assert entries_by_label["Color Field"]["provisional"]
    probabilities = [entry["probability"] for entry in result["labels"]]
    assert probabilities == sorted(probabilities, reverse=True)
    assert sum(probabilities) == pytest.approx(1, abs=1e-4)
    assert result["style"] == "Pointillism"
    assert result["likely_set"][0] == "Pointillism"
    assert result["kind"]["label"] == "painting"
    assert result["tradition"]["label"] == "Western"


def test_bundled_classifier_is_under_ten_megabytes():
    assert sum(path.stat().st_size for path in (BUNDLED_MODELS_DIRECTORY / "styles").iterdir()) < 10_000_000


def test_classifier_trains_on_subdirectory_names_and_loads_by_name_or_path(indexed_collection, gallery, tmp_path):
    card = indexed_collection.train_classifier("Folder", "manner")
    assert card["held_out"]["pictures"] == 5
    assert card["held_out"]["accuracy"] == 1
    assert card["trained_on"] == 45
    assert indexed_collection.works()["predicted_by_manner_trained_on"].sum() == 45
    copied_directory = shutil.copytree(indexed_collection.path / "models" / "manner", tmp_path / "shared")
    for model in ("manner", copied_directory):
        [result] = indexed_collection.classify(gallery / "dots" / "dots 1.jpg", model)
        assert result["labels"][0]["label"] == "dots"
        assert result["labels"][0]["probability"] > 0.8


def test_artist_split_assigns_each_artist_to_one_partition(collection_with_split_column):
    card = collection_with_split_column.train_classifier("manner", "m", split="artist")
    assert card["labels"] == sorted(STYLES_BY_MANNER)
    training_fractions = collection_with_split_column.works().groupby("artist")["predicted_by_m_trained_on"].mean()
    assert sorted(training_fractions) == [0, 1, 1, 1, 1]


def test_crop_of_a_test_picture_is_excluded_from_training(
    collection_with_split_column, gallery, write_text_file, tmp_path
):
    collection = collection_with_split_column
    crop_path = tmp_path / "crop.jpg"
    Image.open(gallery / "dots" / "dots 0.jpg").crop((40, 30, 540, 420)).save(crop_path)
    collection.add(crop_path, write_text_file("file,manner,part\ncrop,dots,train", "more.csv"))
    card = collection.train_classifier("manner", "m", split_column="part")
    assert card["held_out"]["pictures"] == 15
    assert card["trained_on"] == 35
    assert card["unseen_artists"]["pictures"] == 35
    assert not collection.works().set_index("path").loc[str(crop_path), "predicted_by_m_trained_on"]


def test_artist_classifier_excludes_qualified_and_anonymous_works(indexed_collection, write_text_file):
    artists = ["Jan Steen", "Steen, Jan", "Jan Steen", "Workshop of Jan Steen", "Anonymous", "Anonymous"]
    lines = [f"dots {number};{artist}" for number, artist in enumerate(artists)]
    lines += [f"drips {number};Judith Leyster" for number in range(3)]
    indexed_collection.add(catalogue=write_text_file("\n".join(["file;maker", *lines])))
    card = indexed_collection.train_classifier("artist", "artists", refit=True)
    assert card["labels"] == ["Jan Steen", "Judith Leyster"]
    assert card["trained_on"] == 6


def test_refit_trains_on_all_pictures_after_scoring(indexed_collection):
    card = indexed_collection.train_classifier("folder", "m", refit=True)
    assert card["held_out"]["pictures"] == 5
    assert card["trained_on"] == 50


def test_classifier_trains_on_two_pictures_per_label(collection, gallery):
    paths = [gallery / manner / f"{manner} {number}.jpg" for manner in ("dots", "drips") for number in range(2)]
    collection.add(paths)
    assert collection.train_classifier("folder", "m")["labels"] == ["dots", "drips"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"label": "period"}, "no column 'period'"),
        ({"label": "path"}, "never repeats"),
        ({"split": "artist"}, "No artists are known"),
        ({"name": "../up"}, "cannot name a model"),
        ({"name": "styles"}, "shipped"),
        ({"label": "crop"}, "is empty"),
        ({"encoder": "nonsense"}, "no encoder named"),
        ({"encoder": "vgg16@side"}, "names no view"),
        ({"fine_tune": "0"}, "last blocks"),
        ({"split": "artist", "split_of": "styles"}, "Choose one split"),
    ],
)
def test_train_classifier_rejects_invalid_arguments(indexed_collection, arguments, message):
    with pytest.raises(SfumatoError, match=message):
        indexed_collection.train_classifier(**{"label": "folder", "name": "m", **arguments})


def test_training_skips_missing_and_singleton_labels_and_rejects_a_constant_column(indexed_collection, write_text_file):
    lines = ["file,manner,constant"]
    lines += [f"dots {number},dotted,same" for number in range(5)]
    lines += [f"drips {number},dripped,same" for number in range(5)]
    lines.append("facets 0,singleton,same")
    indexed_collection.add(catalogue=write_text_file("\n".join(lines)))
    card = indexed_collection.train_classifier("manner", "m")
    assert card["labels"] == ["dotted", "dripped"]
    assert card["left_out"] == ["singleton"]
    assert card["unlabelled"] == 39
    with pytest.raises(SfumatoError, match="has only 'same'"):
        indexed_collection.train_classifier("constant", "m")


@pytest.mark.real_encoder
def test_bundled_classifier_flags_a_text_page_as_unfamiliar(gallery, tmp_path):
    page = Image.new("RGB", (850, 1100), "white")
    for line in range(38):
        text = f"Item {line * 37}: received from the estate on loan, insured and moved to the store in crate {line}."
        ImageDraw.Draw(page).text((70, 70 + 25 * line), text, "black", font_size=16)
    page.save(tmp_path / "page.png")
    assert sfumato.classify(tmp_path / "page.png")[0]["unfamiliar"]
    painting_results = sfumato.classify(gallery / "dots")
    assert [result["unfamiliar"] for result in painting_results] == [False] * 10
    assert [result["error"] for result in painting_results] == [None] * 10


def test_trained_classifier_flags_only_an_unseen_manner_as_unfamiliar(indexed_collection, gallery):
    # Pictures 11 to 20 are the dots, and 31 to 40 the facets. The last two of each stay unlabelled.
    labels = dict.fromkeys(range(11, 19), "dots") | dict.fromkeys(range(31, 39), "facets")
    indexed_collection.correct_all("style", labels)
    indexed_collection.train_classifier("style", "two")
    assert [result["unfamiliar"] for result in indexed_collection.classify(gallery / "halftone", "two")] == [True] * 10
    unlabelled_paths = [
        gallery / manner / f"{manner} {number}.jpg" for manner in ("dots", "facets") for number in (8, 9)
    ]
    assert [result["unfamiliar"] for result in indexed_collection.classify(unlabelled_paths, "two")].count(False) >= 3


def test_corrupt_model_and_wrong_model_type_are_rejected(tmp_path, scans):
    model_directory = shutil.copytree(BUNDLED_MODELS_DIRECTORY / "styles", tmp_path / "broken")
    (model_directory / "model.safetensors").write_bytes(b"cut")
    with pytest.raises(SfumatoError, match="broken is not a whole"):
        Classifier.load(model_directory)
    with pytest.raises(SfumatoError, match="is a space"):
        sfumato.classify(scans, "style")
