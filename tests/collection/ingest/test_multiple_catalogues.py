"""Catalogues do not interfere with each other, and a new version of one is recognised by its rows."""

import shutil

import pandas as pd
import pytest
from file_helpers import get_values_by_stem

ENGLISH_CSV = "File,Title,Artist,Date\na,Tangle,Jan Steen,1660\nb,Lake,Frans Hals,1630\nc,Violin,Frans Hals,1640\n"
DUTCH_CSV = "Bestand,Titel,Kunstenaar,Datering\nx,Knal,Judith Leyster,1635\ny,Meer,Frans Hals,1650\n"
TITLES = {"a": "Tangle", "b": "Lake", "c": "Violin"}


@pytest.fixture
def english_collection(collection, scans, write_text_file):
    """The scans with `ENGLISH_CSV`."""
    collection.add(scans, write_text_file(ENGLISH_CSV, "english.csv"))
    return collection


def test_fields_combine_catalogues_with_different_headers(english_collection, drawings, write_text_file):
    english_collection.add(drawings, write_text_file(DUTCH_CSV, "dutch.csv"))
    dutch_titles = {"x": "Knal", "y": "Meer"}
    assert get_values_by_stem(english_collection, english_collection.roles()["title"]) == TITLES | dutch_titles
    assert get_values_by_stem(english_collection, "title") == TITLES | dutch_titles
    assert get_values_by_stem(english_collection, "Title") == TITLES
    assert get_values_by_stem(english_collection, "Titel") == dutch_titles
    expected_years = {"a": 1660, "b": 1630, "c": 1640, "x": 1635, "y": 1650}
    assert get_values_by_stem(english_collection, "year_start") == expected_years


def test_correction_by_role_appears_under_header_of_its_catalogue(english_collection, scans, drawings, write_text_file):
    english_collection.correct(scans / "a.jpg", "artist", "Gerard Dou")
    english_collection.add(drawings, write_text_file(DUTCH_CSV, "dutch.csv"))
    english_collection.correct(drawings / "x.jpg", "artist", "Jan Molenaer")
    english_artists = {"a": "Gerard Dou", "b": "Frans Hals", "c": "Frans Hals"}
    dutch_artists = {"x": "Jan Molenaer", "y": "Frans Hals"}
    assert get_values_by_stem(english_collection, "Artist") == english_artists
    assert get_values_by_stem(english_collection, "Kunstenaar") == dutch_artists
    assert get_values_by_stem(english_collection, "artist") == english_artists | dutch_artists


def test_correction_by_header_applies_to_the_field(english_collection, scans, drawings, write_text_file):
    english_collection.add(drawings, write_text_file(DUTCH_CSV, "dutch.csv"))
    english_collection.correct(scans / "a.jpg", "Artist", "Gerard Dou")
    english_collection.correct(drawings / "x.jpg", "Kunstenaar", "Jan Molenaer")
    artists = get_values_by_stem(english_collection, "artist_name")
    assert artists["a"] == "Gerard Dou"
    assert artists["x"] == "Jan Molenaer"


@pytest.mark.parametrize("header", ["Title", "Titel"])
def test_empty_cell_in_later_catalogue_does_not_clear_a_value(english_collection, write_text_file, header):
    text = f"Scan,{header},Room,Insured,Artist\na,,1,yes,\nb,Pond,2,no, \n"
    english_collection.add(catalogue=write_text_file(text, "rooms.csv"))
    expected_artists = {"a": "Jan Steen", "b": "Frans Hals", "c": "Frans Hals"}
    assert get_values_by_stem(english_collection, "artist_name") == expected_artists
    assert get_values_by_stem(english_collection, "title") == TITLES | {"b": "Pond"}
    assert get_values_by_stem(english_collection, "Title")["a"] == "Tangle"


def test_column_role_applies_only_to_its_catalogue(collection, scans, drawings, write_text_file):
    collection.add(scans, write_text_file("file,Name\na,Donor Alpha\nb,Donor Beta\n", "gifts.csv"))
    collection.add(drawings, write_text_file("file,Name\nx,Judith Leyster\n", "hands.csv"), columns={"artist": "Name"})
    collection.correct(scans / "a.jpg", "artist", "Jan Steen")
    assert get_values_by_stem(collection, "Name") == {"a": "Donor Alpha", "b": "Donor Beta", "x": "Judith Leyster"}
    assert get_values_by_stem(collection, "artist") == {"a": "Jan Steen", "x": "Judith Leyster"}


def test_corrected_cell_does_not_get_the_role_from_another_catalogue(collection, scans, drawings, write_text_file):
    collection.add(scans, write_text_file("file,Name\na,Donor Alpha\nb,Donor Beta\n", "gifts.csv"))
    collection.correct(scans / "a.jpg", "Name", "Donor Before")
    collection.add(drawings, write_text_file("file,Name\nx,Judith Leyster\n", "hands.csv"), columns={"artist": "Name"})
    collection.correct(scans / "b.jpg", "Name", "Donor After")
    assert get_values_by_stem(collection, "artist_name") == {"x": "Judith Leyster"}
    assert get_values_by_stem(collection, "Name") == {"a": "Donor Before", "b": "Donor After", "x": "Judith Leyster"}


def test_classifier_trains_on_labels_from_every_catalogue(indexed_collection, write_text_file):
    for header, style in (("Style", "dots"), ("Stijl", "facets")):
        rows = "".join(f"{style} {number},{style}\n" for number in range(10))
        indexed_collection.add(catalogue=write_text_file(f"file,{header}\n{rows}", f"{style}.csv"))
    assert indexed_collection.train_classifier("style", "both")["labels"] == ["dots", "facets"]


def test_forget_catalogue_keeps_other_catalogues_and_corrections(english_collection, scans, drawings, write_text_file):
    english_collection.correct(scans / "a.jpg", "title", "Knot")
    dutch_catalogue = write_text_file(DUTCH_CSV, "dutch.csv")
    english_collection.add(drawings, dutch_catalogue)
    english_collection.correct(drawings / "x.jpg", "title", "Ster")
    english_collection.forget_catalogue(dutch_catalogue)
    assert get_values_by_stem(english_collection, "title") == TITLES | {"a": "Knot", "x": "Ster"}


INVENTORY = pd.DataFrame(
    {
        "file": ["a", "b", "inv-77"],
        "title": ["Tangle", "Lake", "Violin"],
        "artist": ["Printer", "Printer", "Printer"],
        "hand": ["Jan Steen", "Frans Hals", "Judith Leyster"],
    }
)
INVENTORY_ARTISTS = {"a": "Jan Steen", "b": "Frans Hals", "c": "Judith Leyster"}
NEW_ROW = pd.DataFrame({"file": ["inv-78"], "title": ["Lost"], "artist": ["Printer"], "hand": ["Gerard Dou"]})
REVISIONS = {
    "unchanged": INVENTORY,
    "reordered": INVENTORY[::-1],
    "new first row": pd.concat([NEW_ROW, INVENTORY]),
    "new titles": INVENTORY.assign(title=["Knot", "Pond", "Viola"]),
    "new column": INVENTORY.assign(room=["1", "2", "3"]),
}


@pytest.fixture
def linked_collection(collection, scans, write_text_file):
    """The scans with `INVENTORY` as list.csv. "hand" is the artist column, and row inv-77 is linked to c.jpg."""
    collection.add(scans, write_text_file(INVENTORY.to_csv(index=False), "list.csv"), columns={"artist": "hand"})
    collection.link(int(collection.unjoined()["row_id"][0]), scans / "c.jpg")
    return collection


@pytest.mark.parametrize("filename", ["list.csv", "list (2).csv"])
@pytest.mark.parametrize("revision", REVISIONS)
def test_revised_catalogue_keeps_column_roles_and_manual_links(linked_collection, write_text_file, revision, filename):
    table = REVISIONS[revision]
    linked_collection.add(catalogue=write_text_file(table.to_csv(index=False), filename))
    assert get_values_by_stem(linked_collection, "artist_name") == INVENTORY_ARTISTS
    assert get_values_by_stem(linked_collection, "title")["c"] == table.set_index("file").loc["inv-77", "title"]
    assert "inv-77" not in linked_collection.unjoined()["names"].tolist()
    # A file with another name and other values is stored separately, so that forgetting it restores the first.
    is_stored_separately = revision == "new titles" and filename == "list (2).csv"
    assert len(linked_collection.catalogues()) == (2 if is_stored_separately else 1)


def test_catalogue_converted_to_xlsx_replaces_its_csv(linked_collection, tmp_path):
    INVENTORY.to_excel(tmp_path / "final.xlsx", sheet_name="Works", index=False)
    linked_collection.add(catalogue=tmp_path / "final.xlsx")
    assert get_values_by_stem(linked_collection, "artist_name") == INVENTORY_ARTISTS
    assert len(linked_collection.catalogues()) == 1


def test_manual_link_survives_a_revision_without_its_row(linked_collection, write_text_file):
    linked_collection.add(catalogue=write_text_file(INVENTORY[:2].to_csv(index=False), "list.csv"))
    linked_collection.add(catalogue=write_text_file(INVENTORY.to_csv(index=False), "list.csv"))
    assert get_values_by_stem(linked_collection, "title") == TITLES


def test_manual_link_takes_precedence_over_a_matching_filename(linked_collection, scans, drawings, tmp_path):
    shutil.copy(drawings / "x.jpg", scans / "inv-77.jpg")
    linked_collection.add(scans, tmp_path / "list.csv")
    assert get_values_by_stem(linked_collection, "title") == TITLES


def test_unrelated_catalogue_at_the_same_path_is_stored_separately(linked_collection, drawings, write_text_file):
    text = "file,title,artist,hand\nx,Burst,Gerard Dou,left\ny,Pond,Gerard Dou,right\n"
    linked_collection.add(drawings, write_text_file(text, "list.csv"))
    assert get_values_by_stem(linked_collection, "title") == TITLES | {"x": "Burst", "y": "Pond"}
    artists = get_values_by_stem(linked_collection, "artist_name")
    assert artists["a"] == "Jan Steen"
    assert artists["x"] == "Gerard Dou"
    assert artists["y"] == "Gerard Dou"
    assert len(linked_collection.catalogues()) == 2


def test_directories_with_identical_filenames_keep_separate_catalogues(collection, scans, drawings, write_text_file):
    for old_stem, new_stem in zip("xyz", "abc", strict=True):
        (drawings / f"{old_stem}.jpg").rename(drawings / f"{new_stem}.jpg")
    collection.add(scans, write_text_file("file,title\na,Tangle\nb,Lake\nc,Violin\n", "list.csv"))
    collection.add(drawings, write_text_file("file,title\na,Burst\nb,Pond\nc,Bottle\n", "list.csv"))
    assert collection.works()["title"].tolist() == ["Tangle", "Lake", "Violin", "Burst", "Pond", "Bottle"]


def test_second_catalogue_for_the_same_pictures_adds_its_columns(english_collection, write_text_file):
    english_collection.add(catalogue=write_text_file("File,Room\na,1\nb,2\nc,2\n", "rooms.csv"))
    assert get_values_by_stem(english_collection, "Title") == TITLES
    assert get_values_by_stem(english_collection, "Room") == {"a": "1", "b": "2", "c": "2"}
    assert len(english_collection.catalogues()) == 2


def test_new_version_under_another_name_clears_a_cell(indexed_collection, write_text_file):
    text = "file,title,public\n" + "\n".join(f"dots {number},Lake {number},yes" for number in range(10))
    indexed_collection.add(catalogue=write_text_file(text, "list 2023.csv"))
    indexed_collection.add(catalogue=write_text_file(text.replace("Lake 0,yes", "Lake 0,"), "list 2024.csv"))
    assert sorted(get_values_by_stem(indexed_collection, "public")) == [f"dots {number}" for number in range(1, 10)]


def test_latest_revision_overrides_a_version_under_another_name(english_collection, write_text_file):
    english_collection.add(catalogue=write_text_file(ENGLISH_CSV.replace("Tangle", "Knot"), "english (2).csv"))
    english_collection.add(catalogue=write_text_file(ENGLISH_CSV.replace("Tangle", "Web"), "english.csv"))
    assert get_values_by_stem(english_collection, "title") == TITLES | {"a": "Web"}


def test_adding_unchanged_catalogue_again_does_not_override_a_later_one(english_collection, write_text_file):
    english_collection.add(catalogue=write_text_file("Scan,Titel,Zaal,Wand\na,Knoop,1,2\n", "dutch.csv"))
    english_collection.add(catalogue=write_text_file(ENGLISH_CSV, "english.csv"))
    assert get_values_by_stem(english_collection, "title") == TITLES | {"a": "Knoop"}


def test_catalogues_alternating_at_one_path_keep_their_column_roles(linked_collection, drawings, write_text_file):
    linked_collection.add(drawings, write_text_file("file,title,artist,hand\nx,Burst,Gerard Dou,left\n", "list.csv"))
    linked_collection.add(catalogue=write_text_file(INVENTORY.replace("Lake", "Pond").to_csv(index=False), "list.csv"))
    assert get_values_by_stem(linked_collection, "title") == TITLES | {"b": "Pond", "x": "Burst"}
    assert get_values_by_stem(linked_collection, "artist") == INVENTORY_ARTISTS | {"x": "Gerard Dou"}
    assert len(linked_collection.catalogues()) == 2
