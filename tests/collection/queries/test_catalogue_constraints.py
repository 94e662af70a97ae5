"""How a work's catalogued object type, place and date constrain its predicted style and its attribution."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from file_helpers import get_values_by_stem
from PIL import Image, ImageDraw

import sfumato
from sfumato.collection.queries import attribution
from sfumato.pictures.synthetic import generate_picture

CATALOGUE = """file,date,object type,culture,style
dots 0,1890,Painting,French,Baroque
dots 1,1890,Ceramics,China,Baroque
dots 2,1890,Painting,China,Baroque
dots 3,200,Painting,Italy,Baroque
"""


@pytest.fixture
def collection_with_records(indexed_collection, write_text_file):
    indexed_collection.add(catalogue=write_text_file(CATALOGUE))
    return indexed_collection


@pytest.fixture
def collection_with_artists(indexed_collection, write_text_file):
    """Three manners have an artist each, the halftones have a school, and four works have no unqualified artist."""
    artists = {"dots": "Anna Stipple (1850-1905)", "facets": '"Bruno Shard, active 1880-95"', "drips": "Carla Pour"}
    records = {f"{manner} {number}": f"{artist},1890" for manner, artist in artists.items() for number in range(10)}
    records |= {f"halftone {number}": "French 19th Century,1890" for number in range(10)}
    records["dots 0"] = "Anonymous,1891"
    records["dots 1"] = "Workshop of Anna Stipple,1891"
    records["dots 2"] = "Anonymous,1906"
    records["facets 0"] = "Anonymous,1897"
    lines = [f"{stem},{record}" for stem, record in records.items()]
    indexed_collection.add(catalogue=write_text_file("\n".join(["file,artist,date", *lines])))
    return indexed_collection


def index_by_stem(table):
    return table.set_index(table["path"].str.extract(r"(\w+ \d)\.jpg")[0])


def get_style_predictions(collection):
    columns = ["predicted_kind", "predicted_tradition", "predicted_style", "style_by_look", "likely_set"]
    return index_by_stem(collection.works())[columns].fillna("")


@pytest.mark.real_encoder
def test_record_overrides_the_visual_prediction_and_a_correction_overrides_both(collection_with_records, tmp_path):
    collection = collection_with_records
    assert get_style_predictions(collection).loc[["dots 0", "dots 1", "dots 2", "dots 3"]].to_numpy().tolist() == [
        ["painting", "Western", "Pointillism", "Pointillism", "Pointillism"],
        ["ceramic", "Chinese", "", "Pointillism", ""],
        ["painting", "Chinese", "", "Pointillism", ""],
        ["painting", "Western", "", "Pointillism", ""],
    ]
    assert sorted(collection.disagreements()["date"]) == ["1890", "200"]
    collection.export(tmp_path / "chinese.csv", where={"predicted_tradition": "Chinese"})
    assert pd.read_csv(tmp_path / "chinese.csv")["predicted_style_probability"].isna().tolist() == [True, True]
    collection.correct(get_values_by_stem(collection, "picture_id")["dots 2"], "place", "France")
    assert get_style_predictions(collection).loc["dots 2", "predicted_style"] == "Pointillism"


@pytest.mark.parametrize(
    ("columns", "expected_styles", "expected_roles"),
    [
        (
            ["date", "kind", "place"],
            ["Chinese ceramic", "Chinese painting", "Western painting"],
            ["kind", "place", "date"],
        ),
        (["style"], ["Pointillism"] * 3, []),
    ],
)
@pytest.mark.real_encoder
def test_site_predictions_use_only_published_columns(
    collection_with_records, tmp_path, columns, expected_styles, expected_roles
):
    picture_ids_by_stem = get_values_by_stem(collection_with_records, "picture_id")
    picture_ids = [picture_ids_by_stem[f"dots {number}"] for number in (1, 2, 3)]
    collection_with_records.publish(tmp_path / "site", only=picture_ids, columns=columns)
    atlas = json.loads((tmp_path / "site/api/atlas.json").read_text())
    page = json.loads((tmp_path / f"site/api/works/{picture_ids[0]}/about.json").read_text())
    assert [atlas["style_names"][code] for code in atlas["styles"]] == expected_styles
    assert page["style"]["uses"] == expected_roles
    assert page["style"]["by_look"] == "Pointillism"


@pytest.mark.real_encoder
def test_text_page_gets_no_style_in_classify_or_explain(collection, tmp_path):
    page = Image.new("RGB", (620, 870), "white")
    text = "Minutes of the meeting of the trustees, item four\n" * 30
    ImageDraw.Draw(page).multiline_text((40, 40), text, "black", font_size=22)
    page.save(tmp_path / "page.png")
    [result] = sfumato.classify(tmp_path / "page.png")
    assert result["style"] is None
    assert result["likely_set"] == []
    assert len(result["labels"]) == 28
    assert "none of the styles applies" in collection.explain(tmp_path / "page.png").about


def test_attributions_separate_new_names_and_exclude_schools_and_impossible_dates(collection_with_artists, cli):
    attributions = index_by_stem(collection_with_artists.attributions(least=0))
    assert attributions.loc[attributions["named"], "repeats_catalogue"].to_dict() == {"dots 0": False, "dots 1": True}
    assert set(attributions["likely_artist"]) <= {"Anna Stipple", "Bruno Shard", "Carla Pour"}
    candidates = attributions[["likely_artist", "second_artist"]]
    assert "Anna Stipple" not in candidates.reindex(["dots 2"]).to_numpy()
    assert "Bruno Shard" not in candidates.reindex(["facets 0"]).to_numpy()

    new_section, repeated_section = cli("attributions").stdout.split("already suggests")
    assert "dots 0" in new_section
    assert "dots 1" not in new_section
    assert "dots 1" in repeated_section


def test_attribute_accepts_a_date_for_an_external_picture(collection_with_artists, tmp_path):
    path = tmp_path / "new.jpg"
    generate_picture("dots", 77).save(path)
    assert collection_with_artists.attribute(path, date=None)["artist"] == "Anna Stipple"
    assert collection_with_artists.attribute(path, date="c. 1900")["artist"] == "Anna Stipple"
    assert collection_with_artists.attribute(path, date="1920s")["artist"] is None
    with pytest.raises(sfumato.SfumatoError, match="not understood as a date"):
        collection_with_artists.attribute(path, date="soon")


def test_attribute_names_no_artist_if_a_tight_crop_disagrees(collection_with_artists, tmp_path, monkeypatch):
    path = tmp_path / "new.jpg"
    generate_picture("dots", 77).save(path)
    other_artist_pixels = np.asarray(generate_picture("facets", 77))
    monkeypatch.setattr(attribution, "TIGHT_CROP", SimpleNamespace(apply_to=lambda _: other_artist_pixels))
    result = collection_with_artists.attribute(path)
    assert result["artist"] is None
    assert result["survives_crop"] is False
    assert result["candidates"][0]["artist"] == "Anna Stipple"
    assert "edges are cut off" in result["verdict"]
