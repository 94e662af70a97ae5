"""A picture is identified by its pixels, so its id and decisions survive changes to its file."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from file_helpers import EXIF_ORIENTATION, get_values_by_stem, resave_image, rotate_image, swap_files, write_exif_tag
from PIL import ImageDraw

from sfumato import Collection

CATALOGUE = "file,title,style\na,Tangle,Tachisme\nb,Lake,Pointillism\nc,Violin,Cubism\n"
TITLES = {"a": "Tangle", "b": "Lake", "c": "Violin"}


@pytest.fixture
def curated_collection(collection, scans, write_text_file):
    """The scans with `CATALOGUE`. Picture 1 (a.jpg) has a correction, is in a set and anchors a triplet."""
    collection.add(scans, write_text_file(CATALOGUE))
    collection.correct(scans / "a.jpg", "style", "Action painting")
    collection.save_set("Mine", [1])
    collection.answer(1, 2, 3, 1)
    return collection


def convert_to_png(path):
    resave_image(path, target=path.with_suffix(".png"))
    path.unlink()


def move_to_subdirectory(path):
    (path.parent / "sorted").mkdir()
    return path.rename(path.parent / "sorted" / path.name)


def list_picture_paths(directory):
    return [str(directory / f"{stem}.jpg") for stem in "abc"]


PIXEL_PRESERVING_EDITS = {
    "new metadata": write_exif_tag,
    "moved with new metadata": lambda path: write_exif_tag(move_to_subdirectory(path)),
    "converted to PNG": convert_to_png,
}
FILE_EDITS = PIXEL_PRESERVING_EDITS | {
    "rotated by 90": rotate_image,
    "rotated by 270": lambda path: rotate_image(path, 270),
    "rotated by 180": lambda path: rotate_image(path, 180),
    "rotated by EXIF orientation": lambda path: write_exif_tag(path, EXIF_ORIENTATION, 6),
    "moved and rotated": lambda path: rotate_image(move_to_subdirectory(path)),
    "moved and re-encoded": lambda path: resave_image(move_to_subdirectory(path)),
}


@pytest.mark.parametrize("edit", FILE_EDITS)
def test_edited_file_keeps_its_id_and_record(curated_collection, scans, edit):
    FILE_EDITS[edit](scans / "a.jpg")
    assert curated_collection.add(scans).added == 0
    assert get_values_by_stem(curated_collection, "picture_id") == {"a": 1, "b": 2, "c": 3}
    assert get_values_by_stem(curated_collection, "style")["a"] == "Action painting"
    assert get_values_by_stem(curated_collection, "title") == TITLES
    assert curated_collection.problems().empty


@pytest.mark.parametrize("edit", PIXEL_PRESERVING_EDITS)
def test_crop_survives_pixel_preserving_edit(curated_collection, scans, edit):
    curated_collection.crop(1, "0.1,0,0.6,1")
    PIXEL_PRESERVING_EDITS[edit](scans / "a.jpg")
    curated_collection.add(scans)
    assert get_values_by_stem(curated_collection, "crop") == {"a": "0.1,0,0.6,1"}
    assert len(curated_collection.works(results=False)) == 3


@pytest.mark.parametrize(
    ("degrees", "expected_crop"), [(90, "0,0.4,0.8,0.9"), (180, "0.4,0.2,0.9,1"), (270, "0.2,0.1,1,0.6")]
)
def test_crop_is_rotated_with_its_picture(curated_collection, scans, degrees, expected_crop):
    curated_collection.crop(1, "0.1,0,0.6,0.8")
    rotate_image(scans / "a.jpg", degrees)
    curated_collection.add(scans)
    assert get_values_by_stem(curated_collection, "crop") == {"a": expected_crop}


@pytest.fixture
def gallery_copy(gallery, tmp_path):
    """A copy of the gallery that a test may change."""
    return shutil.copytree(gallery, tmp_path / "gallery")


@pytest.fixture
def trained_collection(indexed_collection, gallery, gallery_copy):
    """A collection of `gallery_copy` with a classifier named "manner"."""
    indexed_collection.relink(gallery, gallery_copy)
    indexed_collection.train_classifier("folder", "manner")
    return indexed_collection


def get_training_stems(collection):
    flags_by_stem = get_values_by_stem(collection, "predicted_by_manner_trained_on")
    return {stem for stem, seen_in_training in flags_by_stem.items() if seen_in_training}


def get_test_picture_ids(collection):
    return collection.evaluate("manner").predictions["picture_id"].tolist()


@pytest.mark.parametrize("edit_file", [write_exif_tag, rotate_image])
def test_edited_training_picture_stays_out_of_the_test_set(trained_collection, gallery_copy, edit_file):
    training_stems = get_training_stems(trained_collection)
    test_picture_ids = get_test_picture_ids(trained_collection)
    for path in [*gallery_copy.glob("dots/*"), *gallery_copy.glob("facets/* [0-4].jpg")]:
        edit_file(path)
    trained_collection.add(gallery_copy)
    assert get_training_stems(trained_collection) == training_stems
    assert get_test_picture_ids(trained_collection) == test_picture_ids


def test_edited_training_pictures_are_not_evaluated_in_another_collection(trained_collection, gallery_copy, tmp_path):
    training_stems = get_training_stems(trained_collection)
    for path in (gallery_copy / "dots").iterdir():
        write_exif_tag(path)
    other_collection = Collection(tmp_path / "other")
    other_collection.add(gallery_copy / "dots")
    predictions = other_collection.evaluate(trained_collection.path / "models" / "manner").predictions
    evaluated_stems = {Path(path).stem for path in predictions["path"]}
    assert evaluated_stems.isdisjoint(training_stems)


def test_rotated_copy_of_training_picture_is_not_marked_as_unseen(trained_collection, gallery_copy):
    training_stem = min(stem for stem in get_training_stems(trained_collection) if stem.startswith("facets"))
    copy_path = shutil.copy(gallery_copy / "facets" / f"{training_stem}.jpg", gallery_copy / "facets" / "rotated.jpg")
    rotate_image(copy_path)
    trained_collection.add(gallery_copy)
    assert get_values_by_stem(trained_collection, "predicted_by_manner_trained_on").get(copy_path.stem, True)


@pytest.mark.parametrize("final_source", ["copy", "parent directory"])
def test_copied_directory_inherits_decisions_of_its_deleted_original(
    collection, scans, write_text_file, tmp_path, final_source
):
    parent_directory = tmp_path / "drive"
    parent_directory.mkdir()
    original_directory = scans.rename(parent_directory / "original")
    collection.add(original_directory, write_text_file(CATALOGUE))
    collection.correct(1, "style", "Action painting")
    collection.crop(2, "0,0,0.5,1")
    collection.save_set("Mine", [3])
    copy_directory = shutil.copytree(original_directory, parent_directory / "copy")
    collection.add(copy_directory)

    shutil.rmtree(original_directory)
    collection.add(copy_directory if final_source == "copy" else parent_directory)
    assert collection.works(results=False)["path"].tolist() == list_picture_paths(copy_directory)
    assert get_values_by_stem(collection, "title") == TITLES
    assert get_values_by_stem(collection, "style")["a"] == "Action painting"
    assert get_values_by_stem(collection, "crop") == {"b": "0,0,0.5,1"}
    assert collection.sets() == {"Mine": [get_values_by_stem(collection, "picture_id")["c"]]}
    assert collection.problems().empty


def test_original_inherits_decisions_of_its_deleted_copy(curated_collection, scans):
    copy_directory = shutil.copytree(scans, scans.with_name("copy"))
    curated_collection.add(copy_directory)
    curated_collection.correct(copy_directory / "b.jpg", "title", "Pond")
    curated_collection.crop(copy_directory / "b.jpg", "0,0,0.5,1")
    curated_collection.save_set("Copies", [copy_directory / "c.jpg"])

    shutil.rmtree(copy_directory)
    curated_collection.add(scans)
    assert curated_collection.works(results=False)["path"].tolist() == list_picture_paths(scans)
    assert get_values_by_stem(curated_collection, "title")["b"] == "Pond"
    assert get_values_by_stem(curated_collection, "crop") == {"b": "0,0,0.5,1"}
    assert curated_collection.sets()["Copies"] == [3]
    assert curated_collection.problems().empty


def test_last_of_three_copies_inherits_the_original_ids(curated_collection, scans):
    second_directory = shutil.copytree(scans, scans.with_name("second"))
    third_directory = shutil.copytree(scans, scans.with_name("third"))
    curated_collection.add([second_directory, third_directory])
    shutil.rmtree(scans)
    shutil.rmtree(second_directory)
    curated_collection.add(third_directory)
    assert curated_collection.works(results=False)["path"].tolist() == list_picture_paths(third_directory)
    assert get_values_by_stem(curated_collection, "picture_id") == {"a": 1, "b": 2, "c": 3}


def test_swapped_files_added_with_catalogue_keep_records_and_corrections(curated_collection, scans, tmp_path):
    swap_files(scans / "a.jpg", scans / "b.jpg")
    curated_collection.add(scans, tmp_path / "catalogue.csv")
    works = curated_collection.works(results=False).set_index("picture_id")
    assert works.loc[[1, 2], "title"].tolist() == ["Tangle", "Lake"]
    assert works.loc[[1, 2], "style"].tolist() == ["Action painting", "Pointillism"]
    assert get_values_by_stem(curated_collection, "picture_id") == {"b": 1, "a": 2, "c": 3}


def test_swapped_and_edited_files_keep_their_records(curated_collection, scans):
    swap_files(scans / "a.jpg", scans / "b.jpg")
    write_exif_tag(scans / "a.jpg")
    rotate_image(scans / "b.jpg")
    curated_collection.add(scans)
    assert get_values_by_stem(curated_collection, "title") == {"b": "Tangle", "a": "Lake", "c": "Violin"}


def test_replacement_added_with_catalogue_inherits_no_decisions(curated_collection, scans, drawings, tmp_path):
    curated_collection.crop(1, "0,0,0.5,1")
    shutil.copy(drawings / "x.jpg", scans / "a.jpg")
    curated_collection.add(scans, tmp_path / "catalogue.csv")
    assert get_values_by_stem(curated_collection, "picture_id")["a"] == 4
    assert get_values_by_stem(curated_collection, "style").get("a") in ("Tachisme", None)
    assert get_values_by_stem(curated_collection, "crop") == {}
    assert 4 not in curated_collection.sets().get("Mine", [])


def test_exported_triplets_do_not_refer_to_a_replacement_picture(curated_collection, scans, drawings, tmp_path):
    shutil.copy(drawings / "x.jpg", scans / "a.jpg")
    curated_collection.add(scans)
    curated_collection.export_triplets(tmp_path / "answers.csv")
    curated_collection.import_triplets(tmp_path / "answers.csv")
    assert curated_collection.triplets()[["anchor", "first", "second"]].to_numpy().tolist() == [[1, 2, 3]]

    other_collection = Collection(tmp_path / "other")
    other_collection.add(scans)
    assert other_collection.import_triplets(tmp_path / "answers.csv").added == 0


def test_exported_triplets_use_current_names_of_swapped_and_edited_files(curated_collection, scans, tmp_path):
    swap_files(scans / "a.jpg", scans / "b.jpg")
    rotate_image(scans / "b.jpg")
    curated_collection.add(scans)
    curated_collection.export_triplets(tmp_path / "answers.csv")
    triplets = pd.read_csv(tmp_path / "answers.csv")
    assert triplets[["anchor", "1", "2"]].to_numpy().tolist() == [["b.jpg", "a.jpg", "c.jpg"]]


def flatten_green_channel(picture):
    identity = list(range(256))
    return picture.point(identity + [40] * 256 + identity)


def test_recoloured_copy_is_a_different_picture(curated_collection, scans):
    resave_image(scans / "c.jpg", flatten_green_channel, scans / "red.jpg")
    curated_collection.add(scans)
    assert get_values_by_stem(curated_collection, "picture_id")["red"] == 4
    assert get_values_by_stem(curated_collection, "title") == TITLES


def draw_signature(picture):
    """Add a small inscription, which is all that distinguishes two states of some prints."""
    ImageDraw.Draw(picture).text((465, 425), "Synthetic f. 1648", "black", font_size=9)
    return picture


def test_second_state_of_a_print_inherits_no_record_or_crop(curated_collection, scans):
    curated_collection.crop(3, "0,0,0.5,1")
    resave_image(scans / "c.jpg", draw_signature, scans / "second state.jpg")
    curated_collection.add(scans)
    assert get_values_by_stem(curated_collection, "title") == TITLES
    assert get_values_by_stem(curated_collection, "crop") == {"c": "0,0,0.5,1"}


def test_second_state_of_a_removed_print_is_added(curated_collection, scans):
    curated_collection.remove(3)
    resave_image(scans / "c.jpg", draw_signature, scans / "second state.jpg")
    curated_collection.add(scans)
    assert sorted(get_values_by_stem(curated_collection, "picture_id")) == ["a", "b", "second state"]


def test_file_retouched_in_place_keeps_its_record_and_crop(curated_collection, scans):
    curated_collection.crop(3, "0,0,0.5,1")
    resave_image(scans / "c.jpg", draw_signature)
    curated_collection.add(scans)
    assert get_values_by_stem(curated_collection, "title") == TITLES
    assert get_values_by_stem(curated_collection, "crop") == {"c": "0,0,0.5,1"}


@pytest.mark.parametrize("with_catalogue", [False, True])
def test_rescan_with_another_extension_keeps_its_id_and_record(curated_collection, scans, tmp_path, with_catalogue):
    resave_image(scans / "a.jpg", lambda picture: picture.resize((1120, 896)), scans / "a.png")
    (scans / "a.jpg").unlink()
    catalogue = tmp_path / "catalogue.csv" if with_catalogue else None
    assert curated_collection.add(scans, catalogue).rescanned == 1
    assert get_values_by_stem(curated_collection, "picture_id") == {"a": 1, "b": 2, "c": 3}
    assert get_values_by_stem(curated_collection, "style")["a"] == "Action painting"
    assert get_values_by_stem(curated_collection, "title") == TITLES
    assert curated_collection.problems().empty


def test_replacement_with_another_extension_inherits_no_record(curated_collection, scans, drawings):
    resave_image(drawings / "x.jpg", target=scans / "a.png")
    (scans / "a.jpg").unlink()
    curated_collection.add(scans)
    styles = curated_collection.works(results=False)["style"]
    assert styles.fillna("").tolist() == ["Action painting", "Pointillism", "Cubism", ""]
