"""A selection filters the same works in every operation, and applies before a ranking is truncated."""

import json
from functools import partial

import pandas as pd
import pytest
from file_helpers import read_published_works

from sfumato import SfumatoError

# Pictures 31 to 40 are the facets, which rank low both for a picture of dots and in a text search for dots.
RECORDS = {
    31: ("Frans Hals", "1630", "Netherlands"),
    32: ("Hals, Frans", "after 1647", "Netherlands"),
    33: ("F. Hals", "before 1625", "netherlands"),
    34: ("Franciscus", "1675-1700", "Belgium"),
    35: ("Jan Steen", "1681", "Netherlands"),
    36: ("Jan Steen", "", "Netherlands"),
    37: ("Jan Steen", "before 1600", "Belgium"),
}
# The keyword arguments of each selection, and the picture ids that it selects.
SELECTIONS = {
    "column value": ({"where": {"country": "Netherlands"}}, [31, 32, 33, 35, 36]),
    "canonical artist name": ({"where": {"artist": "Frans Hals"}}, [31, 32, 33, 34]),
    "variant artist name": ({"where": {"artist": "Hals, Frans"}}, [31, 32, 33, 34]),
    "year range": ({"years": (1620, 1680)}, [31, 32, 33, 34]),
    "start year": ({"years": (1690, None)}, [32, 34]),
    "end year": ({"years": (None, 1610)}, [33, 37]),
    "set": ({"set_name": "Show"}, [31, 34, 35, 40]),
    "combined": ({"where": {"country": "Netherlands"}, "years": (1620, 1680), "set_name": "Show"}, [31]),
}


@pytest.fixture
def dutch_collection(indexed_collection, write_text_file):
    rows = [(f"facets {picture_id - 31}", *record) for picture_id, record in RECORDS.items()]
    catalogue = pd.DataFrame(rows, columns=["file", "artist", "date", "country"])
    indexed_collection.add(catalogue=write_text_file(catalogue.to_csv(index=False)))
    indexed_collection.merge_artist("Franciscus", "Frans Hals")
    indexed_collection.save_set("Show", [31, 34, 35, 40])
    return indexed_collection


def export_picture_ids(collection, output_directory, **selection):
    output_path = output_directory / "selection.csv"
    collection.export(output_path, **selection)
    return pd.read_csv(output_path)["picture_id"].tolist()


@pytest.mark.parametrize("name", SELECTIONS)
def test_export_publish_similar_and_search_select_the_same_works(dutch_collection, tmp_path, name):
    selection, expected_ids = SELECTIONS[name]
    assert export_picture_ids(dutch_collection, tmp_path, **selection) == expected_ids
    assert dutch_collection.publish(tmp_path / "site", max_side=64, **selection) == len(expected_ids)
    assert sorted(read_published_works(tmp_path / "site")) == expected_ids
    for rank_works in (partial(dutch_collection.similar, 11), partial(dutch_collection.search, "dotted trees")):
        ranked_ids = [picture_id for picture_id in rank_works(count=50)["picture_id"] if picture_id in expected_ids]
        assert rank_works(count=10, **selection)["picture_id"].tolist() == ranked_ids
        assert rank_works(count=1, **selection)["picture_id"].tolist() == ranked_ids[:1]


def test_selection_uses_corrected_values(dutch_collection, tmp_path):
    dutch_collection.correct(35, "artist", "Hals, Frans")
    dutch_collection.correct(35, "date", "1650")
    dutch_collection.correct(31, "date", "1900")
    where = {"artist": "Frans Hals"}
    assert export_picture_ids(dutch_collection, tmp_path, where=where) == [31, 32, 33, 34, 35]
    assert export_picture_ids(dutch_collection, tmp_path, where=where, years=(1620, 1680)) == [32, 33, 34, 35]


def test_selection_by_role_covers_every_catalogue(dutch_collection, write_text_file, tmp_path):
    dutch_collection.add(catalogue=write_text_file("Bestand,Kunstenaar\ndots 0,Frans Hals\n", "dutch.csv"))
    assert export_picture_ids(dutch_collection, tmp_path, where={"artist": "Frans Hals"}) == [11, 31, 32, 33, 34]


def test_find_matches_every_variant_of_an_artist_name(dutch_collection):
    assert dutch_collection.find("Frans Hals") == [31, 32, 33, 34]


def test_similar_excludes_the_query_from_a_selection(dutch_collection):
    assert sorted(dutch_collection.similar(31, set_name="Show")["picture_id"]) == [34, 35, 40]


@pytest.mark.parametrize(
    ("selection", "message"),
    [({"where": {"county": "Kent"}}, "county"), ({"set_name": "Shw"}, "set"), ({"years": (1680, 1620)}, "1680")],
)
def test_invalid_selection_is_rejected(dutch_collection, selection, message):
    with pytest.raises(SfumatoError, match=message):
        dutch_collection.similar(11, **selection)


def test_cli_queries_accept_selection_options(dutch_collection, cli):
    options = ["--where", "country=Netherlands", "--years", "1620-1680", "--set", "Show", "--format", "json"]
    for command in (["similar", 11], ["search", "dotted trees"]):
        rows = json.loads(cli(*command, *options).stdout)
        assert [row["picture_id"] for row in rows] == [31]


@pytest.mark.parametrize(("value", "expected"), [("1", [1]), ("-1", [2]), ("b", [3]), ("post impressionism", [5, 6])])
def test_where_distinguishes_signs_and_ignores_word_separators(indexed_collection, tmp_path, value, expected):
    styles = {1: "1", 2: "-1", 3: "B", 4: "B-", 5: "Post-Impressionism", 6: "post_impressionism"}
    indexed_collection.correct_all("style", styles)
    assert export_picture_ids(indexed_collection, tmp_path, where={"style": value}) == expected


def test_where_accepts_prediction_columns(indexed_collection):
    indexed_collection.train_classifier("folder", "manner")
    assert set(indexed_collection.similar(1, count=50, where={"predicted_by_manner": "Drips"})["folder"]) == {"drips"}
    assert len(indexed_collection.similar(1, count=50, where={"predicted_by_manner_trained_on": "false"})) in (4, 5)


def test_atlas_lists_the_place_column_under_its_catalogue_header_too(indexed_collection, write_text_file):
    indexed_collection.add(catalogue=write_text_file("file,Titel,country\ncolour fields 0,Veld,Netherlands\n"))
    serializer = indexed_collection.exhibit()
    assert serializer.columns == ["title", "place", "file", "country", "folder"]
    assert [name for name, _ in serializer.serialize_work(0)["record"]] == ["title", "place", "file", "folder"]
