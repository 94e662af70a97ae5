"""A collection keeps its data through moved files, removals, backups and new releases."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from conftest import ROOT
from file_helpers import swap_files
from PIL import Image

from sfumato import Collection, SfumatoError
from sfumato.collection.features import encoder_config
from sfumato.pictures.synthetic import generate_picture
from sfumato.store.features import EncoderConfig

CATALOGUE = "file,title,style\na.jpg,Drips,Tachisme\nb.jpg,Dots,Divisionism\nc.jpg,Facets,Cubism\n"
# The (picture_id, title, style) of each picture of `corrected_collection`.
DRIPS = (1, "Drips", "Action painting")
DOTS = (2, "Dots", "Divisionism")
FACETS = (3, "Facets", "Cubism")


@pytest.fixture
def corrected_collection(collection, scans, write_text_file):
    """The scans with `CATALOGUE`, and a corrected style for a.jpg."""
    collection.add(scans, write_text_file(CATALOGUE))
    collection.correct(scans / "a.jpg", "style", "Action painting")
    return collection


@pytest.fixture
def format_2_collection(collection):
    """A copy of the stored collection of format 2, whose README lists its content."""
    shutil.copytree(ROOT / "tests" / "fixtures" / "collection-2", collection.path)
    return collection


def get_records_by_filename(collection):
    """Return the (picture_id, title, style) of each picture, with "" for a null value."""
    works = collection.works(results=False).fillna({"title": "", "style": ""})
    return {Path(work.path).name: (work.picture_id, work.title, work.style) for work in works.itertuples()}


def test_moved_and_renamed_file_keeps_its_record(corrected_collection, scans, write_text_file, decoded_filenames):
    (scans / "sub").mkdir()
    (scans / "a.jpg").rename(scans / "sub" / "z.jpg")
    assert corrected_collection.add(scans, write_text_file(CATALOGUE)).moved == 1
    assert get_records_by_filename(corrected_collection) == {"z.jpg": DRIPS, "b.jpg": DOTS, "c.jpg": FACETS}
    assert corrected_collection.problems().empty
    assert decoded_filenames == []


def test_swapped_files_keep_their_records(corrected_collection, scans, decoded_filenames):
    swap_files(scans / "a.jpg", scans / "b.jpg")
    corrected_collection.add(scans)
    assert get_records_by_filename(corrected_collection) == {"b.jpg": DRIPS, "a.jpg": DOTS, "c.jpg": FACETS}
    assert decoded_filenames == []


def test_rescanned_file_keeps_its_record(corrected_collection, scans):
    Image.open(scans / "a.jpg").crop((8, 5, 550, 440)).resize((900, 720)).save(scans / "a.jpg")
    assert corrected_collection.add(scans).rescanned == 1
    assert get_records_by_filename(corrected_collection)["a.jpg"] == DRIPS


def test_replacement_inherits_no_record_and_restored_original_regains_it(corrected_collection, scans):
    original_content = (scans / "a.jpg").read_bytes()
    generate_picture("drips", 77).save(scans / "a.jpg")
    corrected_collection.add(scans)
    assert get_records_by_filename(corrected_collection)["a.jpg"] == (4, "", "")

    (scans / "back.jpg").write_bytes(original_content)
    corrected_collection.add(scans)
    assert get_records_by_filename(corrected_collection)["back.jpg"] == DRIPS


def test_missing_directory_loses_no_data_and_can_be_relinked(corrected_collection, scans, tmp_path, decoded_filenames):
    records_before = get_records_by_filename(corrected_collection)
    new_directory = scans.rename(tmp_path / "elsewhere")
    assert corrected_collection.problems()["problem"].tolist() == ["missing"] * 3
    assert len(corrected_collection.similar(scans / "a.jpg")) == 2

    with pytest.raises(SfumatoError, match="None of the 3"):
        corrected_collection.relink(scans, tmp_path)
    assert corrected_collection.relink(scans, new_directory) == {"relinked": 3, "not_found": 0}
    assert corrected_collection.problems().empty
    assert corrected_collection.add(new_directory).unchanged == 3
    assert get_records_by_filename(corrected_collection) == records_before
    assert decoded_filenames == []


def test_relinked_catalogue_keeps_its_column_roles(collection, scans, write_text_file, tmp_path):
    catalogue = write_text_file("file,artist,hand\na,Not this,Frans Hals\n", "scans/c.csv")
    collection.add(scans, catalogue, columns={"artist": "hand"})
    new_directory = scans.rename(tmp_path / "moved")
    collection.relink(scans, new_directory)
    collection.add(new_directory, new_directory / "c.csv")
    assert collection.works()["artist_name"][0] == "Frans Hals"


def test_removed_pictures_are_restored_with_their_corrections_and_crops(corrected_collection, scans):
    corrected_collection.crop(1, "0,0,0.5,1")
    with pytest.raises(SfumatoError, match="nothing was removed"):
        corrected_collection.remove(2, "unknown.jpg")
    assert corrected_collection.remove(scans / "a.jpg", 2) == 2
    assert get_records_by_filename(corrected_collection) == {"c.jpg": FACETS}
    assert corrected_collection.add(scans).removed == 2
    assert get_records_by_filename(corrected_collection) == {"c.jpg": FACETS}

    assert corrected_collection.add(scans, removed=True).added == 2
    assert get_records_by_filename(corrected_collection) == {"a.jpg": DRIPS, "b.jpg": DOTS, "c.jpg": FACETS}
    assert corrected_collection.works()["crop"][0] == "0,0,0.5,1"

    assert corrected_collection.remove(scans) == 3
    assert corrected_collection.works().empty


@pytest.mark.real_encoder
def test_crop_changes_the_prediction_and_can_be_cleared(collection, tmp_path):
    diptych = Image.new("RGB", (1120, 448))
    diptych.paste(generate_picture("dots", 1))
    diptych.paste(generate_picture("halftone", 1), (560, 0))
    diptych.save(tmp_path / "diptych.png")
    collection.add(tmp_path / "diptych.png")
    works_before = collection.works()

    for crop, expected_style in (("0,0,0.5,1", "Pointillism"), ("0.5,0,1,1", "Pop Art")):
        collection.crop(1, crop)
        assert collection.works()["predicted_style"][0] == expected_style
    with pytest.raises(SfumatoError, match="not a crop"):
        collection.crop(1, "0.9,0,0.1,1")
    collection.crop(1, None)
    pd.testing.assert_frame_equal(collection.works(), works_before)


def test_backup_round_trip_preserves_works_and_overwrites_nothing(indexed_collection, write_text_file, tmp_path):
    indexed_collection.add(catalogue=write_text_file("file,artist\ndots 1,J. Steen\ndots 2,Jan Steen\n"))
    indexed_collection.correct(1, "style", "Mine")
    indexed_collection.crop(2, "0,0,0.7,1")
    indexed_collection.merge_artist("J. Steen", "J. Steen")
    indexed_collection.train_classifier("folder", "manner")
    backup_path = tmp_path / "all.zip"
    indexed_collection.backup(backup_path)
    restored_collection = Collection(tmp_path / "restored")
    restored_collection.restore(backup_path)
    pd.testing.assert_frame_equal(restored_collection.works(), indexed_collection.works())

    with pytest.raises(SfumatoError, match="not empty"):
        indexed_collection.restore(backup_path)
    with pytest.raises(SfumatoError, match="never replaces"):
        indexed_collection.backup(backup_path)
    with pytest.raises(SfumatoError, match="not a whole Sfumato backup"):
        Collection(tmp_path / "other").restore(write_text_file("words"))


def test_format_2_collection_opens_with_all_data(format_2_collection):
    """Every later release must pass this test without a change to the stored collection."""
    works = format_2_collection.works().set_index("picture_id")
    assert works["work_id"].tolist() == [1, 1, 3, 4, 5]
    assert works["title"].tolist() == ["Été", "Été", "Lake", "Tangle", "Knot"]
    assert works.loc[3, "style"] == "Divisionism"
    assert works.loc[3, "style (catalogue)"] == "Pointillism"
    assert works.loc[4, "crop"] == "0.1,0,0.9,1"
    assert works["artist_name"].tolist() == [
        "Synthetic Dots",
        "Synthetic Dots",
        "S. Dots",
        "Synthetic Drips",
        "Synthetic Drips",
    ]
    assert works["predicted_by_manner"].tolist() == ["dots", "dots", "dots", "drips", "drips"]
    assert format_2_collection.similar(1, "mine")["picture_id"].tolist() == [2, 3, 4, 5]
    assert format_2_collection.triplets().to_numpy().tolist() == [
        [1, 1, 3, 4, 1, "Synthetic", "a note"],
        [2, 4, 1, 3, 0, "", ""],
    ]
    assert format_2_collection.sets() == {"Pair": [4, 5]}
    assert format_2_collection.thumbnail(1).startswith(b"\xff\xd8")
    assert "lost.jpg" in " ".join(format_2_collection.problems()["cause"])


def test_add_to_format_2_collection_requires_upgrade_without_torch(format_2_collection, scans, monkeypatch):
    monkeypatch.setattr("sfumato.encoders.train_extra.has_train_extra", lambda: False)
    with pytest.raises(SfumatoError, match=r"Collection\.upgrade\(\)"):
        format_2_collection.add(scans)


@pytest.mark.train
def test_format_2_collection_accepts_new_pictures(format_2_collection, tmp_path):
    generate_picture("drips", 3).save(tmp_path / "new.png")
    assert format_2_collection.add(tmp_path / "new.png").added == 1
    assert format_2_collection.works()["predicted_by_manner"].iloc[-1] == "drips"


@pytest.mark.train
def test_collection_with_older_encoder_requires_upgrade_for_predictions(
    collection, scans, write_text_file, decoded_filenames, monkeypatch
):
    older_config = EncoderConfig("siglip2-176", "f32")
    with monkeypatch.context() as patch:
        patch.setattr(encoder_config, "select_encoder_config", lambda: older_config)
        collection.add(scans / "a.jpg")
    Image.open(scans / "b.jpg").reduce(2).save(scans / "small.jpg")
    collection.add(scans, write_text_file(CATALOGUE))
    collection.correct(1, "style", "Action painting")
    assert get_records_by_filename(collection) == {
        "a.jpg": DRIPS,
        "b.jpg": DOTS,
        "c.jpg": FACETS,
        "small.jpg": (4, "", ""),
    }
    assert "predicted_style" not in collection.works()
    for query in (lambda: collection.similar(1), lambda: collection.search("a cubist painting"), collection.map):
        with pytest.raises(SfumatoError, match=r"Collection\.upgrade\(\)"):
            query()
    assert len(decoded_filenames) == 4

    assert collection.upgrade().startswith("siglip2-fast/")
    assert collection.works()["predicted_style"][1] == "Pointillism"
    assert collection.search("a cubist painting")["picture_id"][0] == 3
    assert collection.duplicates()["picture_id"].tolist() == [2, 4]
    assert len(decoded_filenames) == 8
