"""The curated collection of format 2 must migrate without loss. See tests/fixtures/README.md for its contents."""

import shutil

import pytest
from conftest import ROOT
from file_helpers import write_exif_tag, write_smaller_scan

from sfumato.pictures.synthetic import generate_picture

PICTURE_IDS = [1, 2, 3, 4, 5, 7, 8, 9, 10, 11, 12, 13, 14]


@pytest.fixture
def stored_collection(collection):
    shutil.copytree(ROOT / "tests" / "fixtures" / "collection-2-curated", collection.path)
    return collection


@pytest.fixture
def image_directory(gallery, tmp_path):
    """The stored collection's pictures, regenerated at a path that differs from the stored one."""
    for manner in ("dots", "facets"):
        directory = tmp_path / "images" / manner
        directory.mkdir(parents=True)
        for number in range(6):
            shutil.copy(gallery / manner / f"{manner} {number}.jpg", directory)
        generate_picture(manner, 0).resize((500, 400)).save(directory / f"{manner} copy.jpg", quality=90)
    return tmp_path / "images"


def get_non_null_values(works, column):
    return works[column].dropna().to_dict()


def assert_curated_data_is_intact(collection):
    works = collection.works().set_index("picture_id")
    assert works["work_id"].to_dict() == dict(zip(PICTURE_IDS, [1, 1, *PICTURE_IDS[2:]], strict=True))
    assert get_non_null_values(works, "Style") == {**dict.fromkeys([1, 2, 4, 5], "Pointillism"), 3: "Divisionism"}
    assert works.loc[5, "Name"] == "Donor Zeta"
    assert works.loc[5, "Name (catalogue)"] == "Donor Delta"
    assert get_non_null_values(works, "Zaal") == {8: "1", 9: "1", 10: "9", 11: "2", 12: "2", 13: "3"}
    assert works.loc[13, "Bestand"] == "inv-77"
    assert works.loc[13, "Titel"] == "Tafel"
    assert works.loc[13, "year_start"] == 1915
    assert get_non_null_values(works, "artist_name") == {
        **dict.fromkeys([1, 2, 4, 5], "Synthetic Dots"),
        3: "S. Dots",
        **dict.fromkeys(range(8, 14), "Synthetic Facets"),
    }
    assert get_non_null_values(works, "artist_qualifier") == {9: "circle of"}
    assert get_non_null_values(works, "crop") == {4: "0.1,0,0.9,1", 11: "0,0.2,1,1"}
    assert get_non_null_values(works, "duplicate_group") == {8: 8, 14: 8}
    assert works["predicted_by_manner"].tolist() == ["dots"] * 6 + ["facets"] * 7
    assert works.index[~works["predicted_by_manner_trained_on"]].tolist() == [12]
    assert collection.evaluate("manner").predictions["picture_id"].tolist() == [12]
    assert collection.sets() == {"Muziek": [8, 9], "Water": [3, 5]}
    assert collection.triplets().to_numpy().tolist() == [
        [1, 1, 3, 8, 1, "Synthetic", "a note"],
        [2, 9, 4, 11, 2, "Synthetic", ""],
        [3, 6, 5, 12, 0, "", ""],
    ]
    assert collection.unjoined()["names"].tolist() == ["inv-78"]
    assert collection.catalogues()["rows"].tolist() == [5, 7]


def test_migration_preserves_curated_data_features_and_thumbnails(stored_collection):
    assert_curated_data_is_intact(stored_collection)
    assert stored_collection.similar(8)["picture_id"][0] == 14
    for picture_id in PICTURE_IDS:
        assert stored_collection.thumbnail(picture_id).startswith(b"\xff\xd8")


def test_each_catalogue_keeps_its_column_roles(stored_collection):
    works = stored_collection.works(results=False).set_index("picture_id")
    dutch_titles = {8: "Viool", 9: "Gitaar", 10: "Fles", 11: "Krant", 12: "Pijp", 13: "Tafel"}
    english_titles = {1: "Summer", 2: "Summer", 3: "Lake", 4: "Hill", 5: "Shore"}
    assert get_non_null_values(works, "Title") == english_titles
    assert get_non_null_values(works, "Titel") == dutch_titles
    assert get_non_null_values(works, "title") == english_titles | dutch_titles
    assert works.loc[9, "artist"] == "circle of Synthetic Facets"
    assert works.loc[9, "Hand"] == "circle of Synthetic Facets"
    assert works.loc[9, "Kunstenaar"] == "Atelier"
    assert works.loc[4, "date"] == "after 1891"
    assert works.loc[13, "date"] == "1915"


def test_migrated_decisions_are_listed(stored_collection):
    decisions = stored_collection.decisions()
    picture_ids_by_kind = decisions.dropna(subset="picture_id").groupby("kind")["picture_id"].agg(sorted).to_dict()
    assert {3, 5, 9, 10} < set(picture_ids_by_kind["correction"])
    assert picture_ids_by_kind["crop"] == [4, 11]
    assert picture_ids_by_kind["removal"] == [6]
    assert (decisions["kind"] == "merge").sum() == 2
    assert not decisions["conflict"].any()


@pytest.mark.parametrize("first_action", ["add", "relink", "nothing"])
@pytest.mark.real_encoder
def test_curated_data_is_preserved_after_files_are_moved_and_retagged(stored_collection, image_directory, first_action):
    if first_action == "add":
        assert stored_collection.add(image_directory).added == 0
    elif first_action == "relink":
        stored_collection.relink("/scans", image_directory)
    for path in image_directory.glob("*/*.jpg"):
        # Format 2 stored only the content hash of the removed "dots 5", so only an earlier `add` can identify it.
        if first_action == "add" or path.stem != "dots 5":
            write_exif_tag(path)
    assert stored_collection.add(image_directory).added == 0
    assert_curated_data_is_intact(stored_collection)
    assert "missing" not in stored_collection.problems()["problem"].tolist()


def test_not_duplicate_decision_is_preserved_after_a_rescan(stored_collection, image_directory):
    stored_collection.add(image_directory)
    write_smaller_scan(image_directory / "dots" / "dots 0.jpg", image_directory / "dots" / "dots copy.jpg")
    stored_collection.add(image_directory)
    assert stored_collection.duplicates()["picture_id"].tolist() == [8, 14]


def test_adding_a_removed_file_explicitly_restores_it_with_its_correction(stored_collection, image_directory):
    stored_collection.add(image_directory)
    assert 6 not in stored_collection.works(results=False)["picture_id"].tolist()
    stored_collection.add(image_directory / "dots" / "dots 5.jpg")
    work = stored_collection.works(results=False).set_index("picture_id").loc[6]
    assert work["title"] == "Meadow"
    assert work["Name"] == "Donor Epsilon"


def test_reimported_catalogue_keeps_its_roles_and_manual_match(stored_collection, image_directory, write_text_file):
    catalogue = """Bestand;Titel;Kunstenaar;Hand;Wanneer;Zaal
facets 0;Viool;Atelier;Synthetic Facets;1910;1
facets 1;Gitaar;Atelier;Synthetic Facets;1911;1
facets 2;Fles;Atelier;Synthetic Facets;1912;2
facets 3;Krant;Atelier;Synthetic Facets;1913;2
facets 4;Pijp;Atelier;Synthetic Facets;1914;2
inv-77;Tafel;Atelier;Synthetic Facets;1915;3
inv-78;Zoek;Atelier;Synthetic Facets;1916;3
"""
    stored_collection.add(image_directory, write_text_file(catalogue, "tekeningen 2.csv"))
    assert_curated_data_is_intact(stored_collection)
