"""Region search, artist pages, doubts, traits and dossiers, on synthetic pictures."""

import json
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import MARKUP
from PIL import Image, ImageDraw

from sfumato import Collection, SfumatoError
from sfumato.collection.features import commits, patches
from sfumato.pictures.synthetic import STYLE_GENERATORS, generate_picture
from sfumato.recognition.traits.vocabulary import WOLFFLIN_PAIRS


def get_picture_ids_by_stem(collection):
    works = collection.works(results=False)
    return {Path(path).stem: picture_id for path, picture_id in zip(works["path"], works["picture_id"], strict=True)}


def list_doubts(collection):
    """Return the doubts as a set of (file stem, reason)."""
    stems = {picture_id: stem for stem, picture_id in get_picture_ids_by_stem(collection).items()}
    return {(stems[doubt.picture_id], doubt.reason) for doubt in collection.doubts().itertuples()}


def draw_bullseye_picture(manner, left, top, size=0.3, border=0):
    """Return a picture with red and white rings at a fractional position, inside a margin of `border` pixels."""
    picture = generate_picture(manner, 50).resize((400, 400))
    for ring in range(5):
        inset = ring * size / 10
        box = (left + inset, top + inset, left + size - inset, top + size - inset)
        ImageDraw.Draw(picture).ellipse([400 * edge for edge in box], fill="white" if ring % 2 else "red")
    framed = Image.new("RGB", (400 + 2 * border, 400 + 2 * border), "white")
    framed.paste(picture, (border, border))
    return framed


def compute_region_centre(region):
    left, top, right, bottom = map(float, region.split(","))
    return (left + right) / 2, (top + bottom) / 2


@pytest.fixture
def bullseye_directory(indexed_collection, tmp_path):
    """first.png and second.png, which both contain a bullseye and are added to `indexed_collection`."""
    directory = tmp_path / "bullseyes"
    directory.mkdir()
    draw_bullseye_picture("drips", 0.1, 0.1).save(directory / "first.png")
    draw_bullseye_picture("facets", 0.55, 0.5, size=0.36, border=100).save(directory / "second.png")
    indexed_collection.add(directory)
    return directory


@pytest.fixture
def collection_with_lifespans(indexed_collection, write_text_file):
    """Each manner has one artist, born 130 years after the previous one. A few records are altered."""
    rows = {
        f"{manner} {number}": {
            "artist": f"Anna van {manner.title()} ({birth_year}-{birth_year + 70})",
            "date": birth_year + 30 + number,
            "title": f"{MARKUP} {number}",
            "valuation": "secret",
            "place": "Utrecht",
        }
        for birth_year, manner in zip(range(1200, 3000, 130), STYLE_GENERATORS, strict=False)
        for number in range(10)
    }
    rows["dots 0"]["date"] += 200
    rows["dots 1"] |= {"artist": "After Anna van Dots", "date": rows["dots 1"]["date"] + 60}
    rows["facets 0"] |= {"artist": "Anonymous", "date": rows["drips 0"]["date"]}
    rows["halftone 0"] |= rows["drips 5"]
    for stem in ("halftone 1", "halftone 2"):
        rows[stem]["artist"] = "Bruno Twoworks"
    indexed_collection.add(catalogue=write_text_file(pd.DataFrame(rows).T.to_csv(index_label="file")))
    return indexed_collection


@pytest.mark.real_encoder
def test_region_search_locates_a_match_in_uncropped_coordinates(indexed_collection, bullseye_directory, tmp_path, cli):
    first_path = bullseye_directory / "first.png"
    second_path = bullseye_directory / "second.png"
    external_path = tmp_path / "external.png"
    close_up_path = tmp_path / "close up.png"
    draw_bullseye_picture("dots", 0.6, 0.2).save(external_path)
    draw_bullseye_picture("dots", 0, 0, size=1).save(close_up_path)
    for query_path, region in (
        (first_path, "0.1,0.1,0.4,0.4"),
        (external_path, (0.6, 0.2, 0.9, 0.5)),
        (close_up_path, "0,0,1,1"),
    ):
        matches = indexed_collection.similar(query_path, count=2, region=region).set_index("path")
        assert compute_region_centre(matches["region"][str(second_path)]) == pytest.approx((0.653, 0.62), abs=0.06)

    reverse_matches = json.loads(
        cli("similar", second_path, "--region", "0.53,0.5,0.77,0.74", "--format", "json").stdout
    )
    # The halftone pictures contain red and white rings too.
    best_match = next(match for match in reverse_matches if "halftone" not in match["path"])
    assert best_match["path"] == str(first_path)
    assert compute_region_centre(best_match["region"]) == pytest.approx((0.25, 0.25), abs=0.07)

    filtered_matches = indexed_collection.similar(external_path, count=50, region="0.6,0.2,0.9,0.5", words="halftone")
    assert len(filtered_matches) == 10
    assert filtered_matches["path"].str.contains("halftone").all()
    assert indexed_collection.similar(external_path, region="0,0,0.5,0.5", words="nothing has this").empty
    for invalid_region in ("0.5,0.5,0.2,0.9", "1,2", "a,b,c,d", "0,0,nan,1", "0.5,0.5,0.501,0.9", "0,0,0.1,0.1"):
        with pytest.raises(SfumatoError, match="region"):
            indexed_collection.similar(second_path, region=invalid_region)


def test_patch_feature_backfill_resumes_after_an_interruption(indexed_collection, bullseye_directory, monkeypatch):
    query = {"picture": bullseye_directory / "first.png", "region": "0.1,0.1,0.4,0.4", "count": 5}
    expected = indexed_collection.similar(**query)
    with closing(sqlite3.connect(indexed_collection.path / "collection.sqlite")) as database, database:
        database.execute(
            "DELETE FROM features WHERE rowid IN "
            "(SELECT rowid FROM features WHERE setting GLOB 'details*' ORDER BY rowid DESC LIMIT 5)"
        )
    shutil.rmtree(indexed_collection.path / "cache")
    collection = Collection(indexed_collection.path)
    compress_patch_tokens = patches.compress_patch_tokens
    call_count = 0

    def raise_on_fourth_call(tokens):
        nonlocal call_count
        call_count += 1
        if call_count > 3:
            raise RuntimeError("Simulated interruption.")
        return compress_patch_tokens(tokens)

    with monkeypatch.context() as patch:
        patch.setattr(commits, "COMMIT_BATCH_SIZE", 2)
        patch.setattr(patches, "compress_patch_tokens", raise_on_fourth_call)
        with pytest.raises(RuntimeError, match="Simulated interruption"):
            collection.fill_details()
    assert collection.lacking_details() == 3

    (bullseye_directory / "second.png").unlink()
    matches = collection.similar(**query)
    assert set(matches["picture_id"][:2]) == set(expected["picture_id"][:2])
    assert matches["score"].tolist() == pytest.approx(expected["score"].tolist(), abs=0.05)
    assert collection.lacking_details() == 0


@pytest.mark.real_encoder
def test_doubts_are_ranked_and_keep_dismisses_one_until_its_value_changes(collection_with_lifespans, cli):
    collection = collection_with_lifespans
    picture_ids = get_picture_ids_by_stem(collection)
    initial_doubts = list_doubts(collection)
    assert initial_doubts >= {("dots 0", "lifetime"), ("facets 0", "date"), ("halftone 0", "atypical")}
    assert {stem for stem, _ in initial_doubts} <= {"dots 0", "dots 1", "facets 0", "halftone 0"}
    assert ("dots 1", "lifetime") not in initial_doubts
    rows = json.loads(cli("doubts", "--format", "json").stdout)
    assert re.match(r"Dated “\d+”, but its record says that Anna van Dots lived from", rows[0]["explanation"])
    strengths = [row["strength"] for row in rows]
    assert strengths == sorted(strengths, reverse=True)

    cli("keep", picture_ids["dots 0"], "lifetime")
    assert list_doubts(Collection(collection.path)) == initial_doubts - {("dots 0", "lifetime")}
    collection.undo(*collection.decisions()["decision_id"])
    assert list_doubts(collection) == initial_doubts

    collection.keep(picture_ids["dots 0"], "lifetime")
    collection.correct(picture_ids["dots 0"], "date", "1066")
    assert ("dots 0", "lifetime") in list_doubts(collection)
    plausible_date = collection.works(results=False).set_index("picture_id").loc[picture_ids["dots 2"], "date"]
    collection.correct(picture_ids["dots 0"], "date", plausible_date)
    assert "dots 0" not in {stem for stem, _ in list_doubts(collection)}


def test_collection_without_a_catalogue_has_no_doubts_and_renders_a_dossier(indexed_collection):
    doubts = indexed_collection.doubts()
    assert list(doubts.columns[:3]) == ["reason", "strength", "explanation"]
    assert doubts.empty
    assert "Who may have painted it" not in indexed_collection.dossier(1)
    with pytest.raises(SfumatoError, match="no date to keep"):
        indexed_collection.keep(1, "date")
    with pytest.raises(SfumatoError, match="artist column"):
        indexed_collection.artist("Anyone")


def test_artist_page_lists_works_by_year_with_typicality_and_phases(collection_with_lifespans, cli):
    picture_ids = get_picture_ids_by_stem(collection_with_lifespans)
    page = json.loads(cli("artists", "show", "drips", "--format", "json").stdout)
    assert page["name"] == "Anna van Drips"
    assert page["died"] - page["born"] == 70
    assert len(page["works"]) == 11
    years = [work["year"] for work in page["works"]]
    assert years == sorted(years)
    assert page["least_typical"][0] == picture_ids["halftone 0"]
    assert min(page["works"], key=lambda work: work["typicality"])["picture_id"] == picture_ids["halftone 0"]
    assert sum(phase["works"] for phase in page["phases"]) == 11
    qualified_works = collection_with_lifespans.artist("Dots, Anna van")["qualified"]
    assert [work["picture_id"] for work in qualified_works] == [picture_ids["dots 1"]]


def test_artist_page_omits_statistics_for_an_artist_with_two_works(collection_with_lifespans, cli):
    page = collection_with_lifespans.artist("Twoworks")
    assert page["near"][0]["artist"] == "Anna van Halftone"
    assert page["most_typical"] == []
    assert page["phases"] == []
    assert [work["typicality"] for work in page["works"]] == [None, None]
    assert "only 2 secure works" in page["caution"]
    assert "Anna van Halftone" in cli("artists", "show", "Twoworks").stdout


def test_artist_rejects_an_ambiguous_or_unknown_name(collection_with_lifespans):
    for name, message in (("Anna", "may mean"), ("Nobody", "No artist"), ("", "No artist")):
        with pytest.raises(SfumatoError, match=message):
            collection_with_lifespans.artist(name)


def test_dossier_is_self_contained_and_redacted_like_a_site(collection_with_lifespans, gallery, tmp_path, cli):
    collection = collection_with_lifespans
    picture_ids = get_picture_ids_by_stem(collection)
    output_path = tmp_path / "dossier.html"
    cli("dossier", picture_ids["dots 3"], "--output", output_path)
    page = output_path.read_text(encoding="utf-8")
    for expected_text in ("Anna van Dots", "secure works", "Against", "To cite", "&lt;img src=x"):
        assert expected_text in page
    for forbidden_text in ("secret", "Utrecht", str(gallery), "dots 3", MARKUP, "and place"):
        assert forbidden_text not in page
    assert all(url.startswith("data:") for url in re.findall(r'(?:src|href)="([^"]*)', page))

    # The data URLs are removed, because base64 may contain any short word.
    valuation_page = re.sub('"data:[^"]*"', "", collection.dossier(picture_ids["dots 3"], columns=["valuation"]))
    assert "secret" in valuation_page
    assert "Anna" not in valuation_page
    assert "Date by look" not in valuation_page

    misattributed_page = collection.dossier(picture_ids["halftone 0"])
    assert re.search(r"<h3>Anna van Drips.*The catalogue gives it to Anna van Drips", misattributed_page, re.DOTALL)

    external_path = tmp_path / "private name.png"
    generate_picture("dots", 77).save(external_path)
    external_page = collection.dossier(external_path)
    assert "private name" not in external_page
    assert "Anna van Dots" in external_page

    output_path.write_text("a colleague's notes")
    with pytest.raises(SfumatoError, match="someone's work"):
        collection.dossier(picture_ids["dots 3"], output_path)


def test_describe_compares_two_pictures_without_creating_a_collection(tmp_path, cli):
    pixels = np.asarray(generate_picture("dots", 3), float)
    for name, variant in (("light", 128 + pixels / 2), ("dark", pixels / 5), ("grey", pixels.mean(axis=2))):
        Image.fromarray(variant.astype(np.uint8)).save(tmp_path / f"{name}.png")
    comparison = json.loads(cli("describe", tmp_path / "light.png", tmp_path / "dark.png", "--format", "json").stdout)
    assert "The first is lighter." in comparison["differences"]
    assert comparison["photograph"] is None
    assert list(comparison["pictures"][0]["traits"]) == list(WOLFFLIN_PAIRS)

    grey_comparison = Collection().describe(tmp_path / "grey.png", tmp_path / "grey.png")
    assert grey_comparison["differences"] == []
    assert grey_comparison["pictures"][0]["measured"]["warmth"] is None
    assert "both are in black and white" in grey_comparison["photograph"]
    assert "lightness" in cli("describe", tmp_path / "grey.png").stdout
    assert not (tmp_path / "collection").exists()


def test_traits_filter_works_and_wolfflin_scores_require_a_predicted_style(indexed_collection):
    traits = indexed_collection.traits()
    styles = indexed_collection.works()["predicted_style"]
    assert traits["linear_painterly"].notna().tolist() == styles.notna().tolist()
    assert indexed_collection.describe(1)["measured"]["lightness"] == traits["lightness"][0]
    light_ids = set(traits["picture_id"][traits["lightness"] >= 0.55]) - {1}
    assert 0 < len(light_ids) < len(traits) - 1
    assert set(indexed_collection.similar(1, count=99, where={"trait_lightness": "Light"})["picture_id"]) == light_ids
    with pytest.raises(SfumatoError, match="Choose from: a ruff"):
        indexed_collection.similar(1, where={"trait_costume": "toga"})


@pytest.mark.real_encoder
def test_similar_flags_a_match_between_greyscale_photographs(indexed_collection, tmp_path):
    directory = tmp_path / "grey"
    directory.mkdir()
    for number in (60, 61):
        generate_picture("facets", number).convert("L").save(directory / f"{number}.png")
    indexed_collection.add(directory)
    warnings = indexed_collection.similar(directory / "60.png", count=4).set_index("path")["photograph"].dropna()
    assert warnings.to_dict() == {str(directory / "61.png"): "both are in black and white"}
