"""Converting catalogue rows to records: column roles, makers, dates and file names."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sfumato import parse_artist, parse_date, parse_makers
from sfumato.catalogue.fields import FieldExtractor
from sfumato.catalogue.joining import FileIndex
from sfumato.catalogue.readers import build_table_from_objects, read_catalogue
from sfumato.catalogue.records import build_records
from sfumato.catalogue.roles import describe_ambiguous_columns, infer_roles

FILE_INDEX = FileIndex(f"/s/{stem}.jpg" for stem in ("a", "b", "c", "501", "502"))
NONZERO_YEARS = st.integers(-4000, 2000).filter(bool)


def parse_records(rows, **columns_by_role):
    table = build_table_from_objects("c", rows)
    return build_records(table, infer_roles(table, columns_by_role, FILE_INDEX))


def parse_fields(row, **columns_by_role):
    return parse_records([{"file": "a.jpg"} | row], **columns_by_role)[0].fields


def build_met_row(name, prefix="", role="", suffix=""):
    """Return the artist columns of a row in the format of the Metropolitan Museum's export."""
    return {"Artist Display Name": name, "Artist Prefix": prefix, "Artist Role": role, "Artist Suffix": suffix}


@pytest.mark.parametrize(
    ("row", "name", "qualifier"),
    [
        (build_met_row("Gerrit Dou", "Workshop of", "Artist"), "Gerrit Dou", "workshop of"),
        (build_met_row("Gerrit Dou", suffix="and Workshop"), "Gerrit Dou", "workshop of"),
        (build_met_row("Gerrit Dou", "Painted by"), "Gerrit Dou", None),
        (build_met_row("Titian|Cornelis Cort", "After| ", "Artist|Artist"), "Cornelis Cort", None),
        (build_met_row("Titian|Cornelis Cort", "|After"), "Titian", None),
        (build_met_row("John Boydell|Valentine Green", "Published by|"), "Valentine Green", None),
        (build_met_row("Lady Hamilton|George Romney", "|Circle of", "Sitter|Artist"), "George Romney", "circle of"),
        (build_met_row("John Boydell", role="Publisher"), None, None),
        ({"Künstler": "Dürer, Albrecht", "Zuschreibung": "Umkreis"}, "Albrecht Dürer", "circle of"),
        ({"Artist": "Gerrit Dou", "Attribution": "follower of"}, "Gerrit Dou", "follower of"),
        ({"Artist surname": "Dou", "Artist first name": "Gerrit"}, "Gerrit Dou", None),
        ({"Last name": "Donor", "First name": "Dora"}, None, None),
        ({"Maker 1": "A Smith", "Role 1": "Printer", "Maker 2": "Paul Nash", "Role 2": "Artist"}, "Paul Nash", None),
        ({"creators": [{"id": 7, "description": "Jan Both (Dutch)", "qualifier": "after"}]}, "Jan Both", "after"),
        ({"creator": [{"artist_id": "p/1", "full_name": "Mary Beale", "role": None}]}, "Mary Beale", None),
        ({"contributors": [{"fc": "Titian", "role": "after"}, {"fc": "John Smith"}]}, "John Smith", None),
        ({"People": "Sitter: Paul Revere; Artist: Gilbert Stuart"}, "Gilbert Stuart", None),
        ({"People": "Paul Revere"}, None, None),
        ({"Creator": "Eugène Atget", "Role": "photographer", "Object type": "Painting"}, None, None),
        ({"Creator": "Eugène Atget", "Role": "photographer", "Object type": "Photograph"}, "Eugène Atget", None),
    ],
)
def test_artist_is_extracted_from_name_role_and_qualifier_columns(row, name, qualifier):
    artist = parse_artist(parse_fields(row).get("artist"))
    assert artist.name == name
    assert artist.qualifier == qualifier


@pytest.mark.parametrize(
    "row",
    [
        build_met_row("Frans Francken|Jan Both")
        | {"Artist Begin Date": "1542  |1618", "Artist End Date": "1616  |1652"},
        {"Artist": "Frans Francken", "ArtistBio": "(Flemish, 1542-1616)"},
        {"Artist": "Frans Francken", "BeginDate": "(1542)", "EndDate": "(1616)"},
        {"Artist": "Frans Francken", "ArtistBio": "Flemish, 1542-1616", "BeginDate": "1542", "EndDate": "1616"},
        {"creator": [{"name": "Frans Francken", "birth_date": "1542-01-01", "death_date": "1616-10-02"}]},
    ],
)
def test_life_dates_are_assigned_to_the_maker_and_not_to_the_work(row):
    fields = parse_fields(row)
    maker = parse_makers(fields["artist"])[0]
    assert maker.name == "Frans Francken"
    assert maker.born == 1542
    assert maker.died == 1616
    assert fields.get("date") is None


@pytest.mark.parametrize(
    ("row", "years"),
    [
        ({"Start Date": "1701", "End Date": "1720"}, (1701, 1720)),
        ({"Datierung von": "-900", "Datierung bis": "-850"}, (-900, -850)),
        ({"date_display": "n.d.", "date_start": 1701, "date_end": 1720}, (1701, 1720)),
        ({"Date": "Ming dynasty", "Earliest year": 1500, "Latest year": 1520}, (1500, 1520)),
        ({"Date": "AH 1020", "Earliest year": 1611, "Latest year": 1612}, (1611, 1612)),
        ({"Date": "1705", "Earliest year": 1700, "Latest year": 1710}, (1705, 1705)),
        ({"Begin Date": "1300-", "End Date": "1250-"}, (-1300, -1250)),
        ({"Begin Date": 1720, "End Date": 1701}, None),
        ({"Begin Date": 0, "End Date": 0}, None),
        ({"Date Added": "2020-01-02", "Date Made": "c. 1701"}, (1701, 1701)),
        ({"Date Received": "1950-01-02"}, None),
        ({"Date Created": "2020-01-02"}, None),
        ({"Date Created": "2020-01-02", "Year": "1701"}, (1701, 1701)),
        ({"Date Created": "1701"}, (1701, 1701)),
        ({"Date": "2020-01-02 10:31:07"}, None),
        ({"Date": "2020-01-02"}, (2020, 2020)),
        ({"Period": "Edo period"}, (1615, 1868)),
    ],
)
def test_date_is_extracted_from_creation_date_columns_only(row, years):
    parsed = parse_date(parse_fields(row).get("date"))
    if years is None:
        assert parsed is None
    else:
        assert (parsed.start, parsed.end) == years


@given(NONZERO_YEARS, NONZERO_YEARS, st.sampled_from(["", "undated", "Han dynasty"]))
def test_start_and_end_columns_round_trip_through_the_date_field(first_year, second_year, date_text):
    start, end = sorted((first_year, second_year))
    extract_fields = FieldExtractor({"date": "d", "start": "s", "end": "e"})
    parsed = parse_date(extract_fields({"d": date_text, "s": str(start), "e": str(end)})["date"])
    assert parsed.start == start
    assert parsed.end == end


def test_ambiguous_date_column_is_reported_and_can_be_selected():
    table = build_table_from_objects("c", [{"file": "a.jpg", "Date seen": "1950"}])
    [note] = describe_ambiguous_columns(table, infer_roles(table, {}, FILE_INDEX), {})
    assert "'Date seen'" in note
    assert "columns={'date': 'Date seen'}" in note
    assert parse_fields(table.rows[0], date="date seen") == {"date": "1950"}


@pytest.mark.parametrize(
    "row",
    [
        {"primaryMaker": {"label": "Maker", "value": "Jan Both"}, "title": {"label": "Title", "value": "Owl"}},
        {"metadata": [{"key": "dc.creator", "value": "Jan Both"}, {"key": "dc.title", "value": "Owl"}]},
        {"artist": ["Jan Both"], "titles": [{"title": "Owl"}, {"title": "Uil", "language": "nl"}]},
    ],
)
def test_fields_are_extracted_from_nested_objects(row):
    assert parse_fields(row) == {"artist": "Jan Both", "title": "Owl"}


def test_place_is_the_origin_of_the_work_and_not_the_country_of_the_museum():
    origin_rows = [{"Culture": "Japan", "Country": ""}, {"Culture": "", "Country": "Egypt"}]
    assert [record.fields["place"] for record in parse_records(origin_rows)] == ["Japan", "Egypt"]
    museum_rows = [{"Museum": "Prado", "Country": "Spain"}, {"Museum": "Louvre", "Country": "France"}]
    assert [record.fields for record in parse_records(museum_rows)] == [{}, {}]


@pytest.mark.parametrize(
    "rows",
    [
        [{"title": "Owl", "Recto": "a.jpg", "Verso": "b.jpg"}],
        [{"title": "Owl", "Bild 1": "a.jpg", "Bild 2": "b.jpg"}],
        [{"title": "Owl", "File": "a.jpg", "Detail image": "b.jpg"}],
        [{"title": "Owl", "photo": [{"path": "C:\\x\\a.jpg", "title": "a"}, {"path": "C:\\x\\b.jpg", "title": "b"}]}],
        [
            {"id": "x1", "title": "Owl"},
            {"id": "a", "parent": "x1", "title": "a", "file": "a.jpg"},
            {"id": "b", "parent": "x1", "title": "b", "file": "b.jpg"},
        ],
        [{"Object number": "7", "title": "Owl", "file": f"{name}.jpg"} for name in "ab"],
    ],
)
def test_pictures_of_one_work_form_one_record(rows):
    [record] = parse_records(rows)
    assert FILE_INDEX.match_cell(record.file_names).paths == ("/s/a.jpg", "/s/b.jpg")
    assert record.fields == {"title": "Owl"}


def test_comparison_image_is_not_a_picture_of_the_work():
    rows = [{"file": "a.jpg", "Compare image": "b.jpg"}, {"file": "b.jpg"}]
    assert [record.file_names for record in parse_records(rows)] == ["a.jpg", "b.jpg"]


def test_child_rows_with_different_artists_are_separate_records_that_inherit_the_date():
    rows = [
        {"id": "1", "date": "1800"},
        {"parent": "1", "file": "a", "artist": "A"},
        {"parent": "1", "file": "b", "artist": "B"},
    ]
    expected = [{"artist": "A", "date": "1800"}, {"artist": "B", "date": "1800"}]
    assert [record.fields for record in parse_records(rows)] == expected


def test_rows_that_differ_only_in_the_maker_form_one_record():
    makers = [("John Boydell", "Publisher"), ("Valentine Green", "Engraver")]
    rows = [{"ID": "7", "title": "Owl", "file": "a", "Maker": name, "Role": role} for name, role in makers]
    [record] = parse_records(rows)
    assert parse_artist(record.fields["artist"]).name == "Valentine Green"


def test_id_column_that_matches_files_is_preferred_to_url_columns():
    rows = [
        {"ObjectID": object_id, "ImageURL": f"https://x.org/{object_id}/0.jpg", "URL": f"https://x.org/{object_id}"}
        for object_id in (501, 502)
    ]
    assert [record.file_names for record in parse_records(rows)] == ["501", "502"]


@pytest.mark.parametrize(
    "wrap_rows",
    [
        lambda rows: {"response": {"docs": rows}, "facets": [{"key": "oil"}] * 5},
        lambda rows: {"@context": {"title": "x", "creator": "y"}, "@graph": rows},
        lambda rows: dict(zip("xy", rows, strict=True)),
    ],
)
def test_rows_are_extracted_from_a_json_envelope(write_text_file, wrap_rows):
    rows = [{"file": "a.jpg", "title": "Owl"}, {"file": "b.jpg", "title": "Hare"}]
    path = write_text_file(json.dumps(wrap_rows(rows)), "c.json")
    assert read_catalogue(path)[0].get_column("title") == ["Owl", "Hare"]


@pytest.mark.parametrize("column", ["Role", "Artist Prefix", "Artist Bio", "Begin Date"])
def test_artist_is_parsed_when_a_related_column_has_a_long_run_of_spaces(column):
    """A regular expression that backtracks quadratically would not finish on this cell."""
    fields = parse_fields({"Artist": "Jan Both", column: "a" + " " * 190_000 + "b"})
    assert parse_artist(fields["artist"]).name == "Jan Both"
