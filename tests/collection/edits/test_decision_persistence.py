"""A user's decisions survive later adds and file changes, and each can be listed and undone."""

import json
import shutil

import pandas as pd
import pytest
from file_helpers import get_values_by_stem, resave_image, rotate_image, write_exif_tag, write_smaller_scan

from sfumato import Collection, SfumatoError


@pytest.fixture
def collection_with_duplicate(collection, scans):
    """The scans and replica.jpg (picture 4), which is detected as a duplicate of b.jpg."""
    write_smaller_scan(scans / "b.jpg", scans / "replica.jpg")
    collection.add(scans)
    assert set(get_values_by_stem(collection, "duplicate_group")) == {"b", "replica"}
    return collection


def rename_file(path):
    return path.rename(path.with_name("renamed.jpg"))


def apply_and_clear_crop(collection, path):
    collection.crop(path, "0,0,0.95,1")
    collection.crop(path, None)


def list_problems(collection, kind):
    problems = collection.problems()
    return problems[problems["problem"] == kind]


@pytest.mark.parametrize("cropped_filename", ["b.jpg", "replica.jpg"])
def test_set_apart_separates_cropped_duplicates(collection_with_duplicate, scans, cropped_filename):
    collection_with_duplicate.crop(scans / cropped_filename, "0.02,0,0.98,1")
    collection_with_duplicate.set_apart(scans / "replica.jpg")
    assert collection_with_duplicate.duplicates().empty


PICTURE_CHANGES = {
    "cropped": lambda collection, path: collection.crop(path, "0.02,0,0.98,1"),
    "crop cleared": apply_and_clear_crop,
    "new metadata": lambda _, path: write_exif_tag(path),
    "renamed": lambda _, path: rename_file(path),
    "rescanned": lambda _, path: resave_image(path, lambda picture: picture.resize((450, 360))),
}


@pytest.mark.parametrize("changed_filename", ["b.jpg", "replica.jpg"])
@pytest.mark.parametrize("change", PICTURE_CHANGES)
def test_set_apart_survives_a_change_to_either_picture(collection_with_duplicate, scans, change, changed_filename):
    collection_with_duplicate.set_apart(scans / "replica.jpg")
    PICTURE_CHANGES[change](collection_with_duplicate, scans / changed_filename)
    collection_with_duplicate.add(scans)
    assert collection_with_duplicate.duplicates().empty


def test_third_duplicate_does_not_regroup_separated_pictures(collection_with_duplicate, scans):
    collection_with_duplicate.set_apart(scans / "replica.jpg")
    write_smaller_scan(scans / "b.jpg", scans / "third.png")
    collection_with_duplicate.add(scans)
    groups = get_values_by_stem(collection_with_duplicate, "duplicate_group")
    assert "b" not in groups or groups["b"] != groups.get("replica")


def test_similar_does_not_mark_a_separated_picture_as_duplicate(collection_with_duplicate, scans):
    collection_with_duplicate.set_apart(scans / "replica.jpg")
    collection_with_duplicate.crop(scans / "replica.jpg", "0.02,0,0.98,1")
    assert not collection_with_duplicate.similar(scans / "b.jpg")["duplicate"].any()


FILE_CHANGES = {
    "unchanged": lambda path: None,
    "renamed": rename_file,
    "new metadata": write_exif_tag,
    "rotated": rotate_image,
    "renamed with new metadata": lambda path: write_exif_tag(rename_file(path)),
    "copied": lambda path: shutil.copy(path, path.with_name("a copy.jpg")),
}


@pytest.mark.parametrize("change", FILE_CHANGES)
def test_removed_picture_is_not_added_again(collection, scans, write_text_file, change):
    catalogue = write_text_file("file,title\na,Tangle\nb,Lake\nc,Violin\n")
    collection.add(scans, catalogue)
    collection.remove(scans / "a.jpg")
    FILE_CHANGES[change](scans / "a.jpg")
    for _ in range(2):
        assert collection.add(scans, catalogue).added == 0
        assert get_values_by_stem(collection, "picture_id") == {"b": 2, "c": 3}


def test_removed_picture_is_not_added_from_a_moved_directory(collection, scans):
    collection.add(scans)
    collection.remove(1)
    collection.add(scans.rename(scans.with_name("moved")))
    assert get_values_by_stem(collection, "picture_id") == {"b": 2, "c": 3}


def test_different_picture_at_a_removed_path_is_added_as_new(collection, scans, drawings):
    collection.add(scans)
    collection.correct(1, "title", "Tangle")
    collection.remove(1)
    shutil.copy(drawings / "x.jpg", scans / "a.jpg")
    collection.add(scans)
    assert get_values_by_stem(collection, "picture_id") == {"b": 2, "c": 3, "a": 4}
    assert get_values_by_stem(collection, "title") == {}


@pytest.mark.parametrize("write_duplicate", [shutil.copy, write_smaller_scan], ids=["identical", "smaller scan"])
def test_removing_a_duplicate_keeps_the_original(collection, scans, write_duplicate):
    write_duplicate(scans / "b.jpg", scans / "twin.jpg")
    collection.add(scans)
    collection.remove(scans / "twin.jpg")
    write_exif_tag(scans / "b.jpg")
    collection.add(scans)
    assert get_values_by_stem(collection, "picture_id") == {"a": 1, "b": 2, "c": 3}


def test_adding_a_removed_file_by_path_restores_it_with_its_decisions(collection, scans):
    collection.add(scans)
    collection.correct(1, "title", "Tangle")
    collection.crop(1, "0,0,0.5,1")
    collection.save_set("Mine", [1])
    collection.remove(1)

    collection.add(scans / "a.jpg")
    collection.add(scans)
    assert get_values_by_stem(collection, "title") == {"a": "Tangle"}
    assert get_values_by_stem(collection, "crop") == {"a": "0,0,0.5,1"}
    assert collection.sets() == {"Mine": [1]}
    assert "removal" not in collection.decisions()["kind"].tolist()


@pytest.fixture
def collection_with_conflict(collection, scans, write_text_file):
    """Pictures 1 and 2 have different corrected titles and equal dates, and a catalogue joins them into one work."""
    collection.add(scans)
    collection.correct(1, "title", "Left wing")
    collection.correct(2, "title", "Right wing")
    collection.correct(1, "date", "1500")
    collection.correct(2, "date", "1500")
    collection.add(catalogue=write_text_file("file,title\na.jpg; b.jpg,Diptych\nc.jpg,Violin\n"))
    return collection


def test_conflicting_corrections_are_both_stored_and_reported(collection_with_conflict):
    cause = list_problems(collection_with_conflict, "conflict")["cause"].iloc[0]
    assert "Left wing" in cause
    assert "Right wing" in cause
    assert set(collection_with_conflict.decisions().query("conflict")["value"]) == {"Left wing", "Right wing"}


@pytest.mark.parametrize(("undone_title", "other_title"), [("Left wing", "Right wing"), ("Right wing", "Left wing")])
def test_undoing_one_conflicting_correction_applies_the_other(collection_with_conflict, undone_title, other_title):
    decisions = collection_with_conflict.decisions().set_index("value")
    collection_with_conflict.undo(int(decisions.loc[undone_title, "decision_id"]))
    assert get_values_by_stem(collection_with_conflict, "title") == {"a": other_title, "b": other_title, "c": "Violin"}
    assert list_problems(collection_with_conflict, "conflict").empty


def test_new_correction_resolves_a_conflict(collection_with_conflict):
    collection_with_conflict.correct(1, "title", "Both wings")
    expected_titles = {"a": "Both wings", "b": "Both wings", "c": "Violin"}
    assert get_values_by_stem(collection_with_conflict, "title") == expected_titles
    assert not collection_with_conflict.decisions()["conflict"].any()


def test_splitting_a_work_restores_the_correction_of_each_picture(collection_with_conflict, write_text_file):
    collection_with_conflict.add(catalogue=write_text_file("file,title\na.jpg,Diptych\nb.jpg,Diptych\nc.jpg,Violin\n"))
    assert get_values_by_stem(collection_with_conflict, "title") == {"a": "Left wing", "b": "Right wing", "c": "Violin"}


def test_correction_of_a_work_survives_removal_of_the_corrected_picture(collection, scans, write_text_file):
    text = "file,title\na.jpg; b.jpg,Diptych\n"
    collection.add(scans, write_text_file(text))
    collection.correct(1, "title", "Wings")
    collection.remove(1)
    collection.add(scans, write_text_file(text))
    assert get_values_by_stem(collection, "title") == {"b": "Wings"}


ACTIONS_BY_DECISION_KIND = {
    "correction": lambda collection: collection.correct(1, "title", "Knot"),
    "crop": lambda collection: collection.crop(1, "0,0,0.5,1"),
    "merge": lambda collection: collection.merge_artist("J. Steen", "J. Steen"),
    "match": lambda collection: collection.link(int(collection.unjoined()["row_id"][0]), 3),
    "removal": lambda collection: collection.remove(1),
    "keep": lambda collection: collection.keep(5, "flagged"),
    "apart": lambda collection: collection.set_apart(4),
}


@pytest.fixture
def unreviewed_collection(collection_with_duplicate, scans, drawings, write_text_file):
    """A collection with a duplicate (picture 4), a flagged verso (5), an unjoined row and merged artist spellings."""
    shutil.copy(drawings / "x.jpg", scans / "x verso.jpg")
    catalogue = write_text_file("file,title,artist\na,Tangle,Jan Steen\nb,Lake,J. Steen\ninv-77,Violin,Tiziano\n")
    collection_with_duplicate.add(scans, catalogue)
    return collection_with_duplicate


def dump_works_and_problems(collection):
    return collection.works(results=False).to_csv() + collection.problems()[["problem", "picture_id"]].to_csv()


@pytest.mark.parametrize("kind", ACTIONS_BY_DECISION_KIND)
def test_decision_survives_file_edits_is_listed_and_can_be_undone(unreviewed_collection, scans, tmp_path, kind):
    dump_before = dump_works_and_problems(unreviewed_collection)
    ACTIONS_BY_DECISION_KIND[kind](unreviewed_collection)
    dump_after = dump_works_and_problems(unreviewed_collection)
    assert dump_after != dump_before

    for path in scans.iterdir():
        write_exif_tag(path)
    reopened_collection = Collection(unreviewed_collection.path)
    reopened_collection.add(scans, tmp_path / "catalogue.csv")
    assert dump_works_and_problems(reopened_collection) == dump_after
    [decision] = reopened_collection.decisions().itertuples()
    assert decision.kind == kind
    assert decision.conflict is False

    reopened_collection.undo(decision.decision_id)
    assert dump_works_and_problems(reopened_collection) == dump_before
    assert reopened_collection.decisions().empty
    with pytest.raises(SfumatoError):
        reopened_collection.undo(decision.decision_id)


def test_backup_contains_every_kind_of_decision(unreviewed_collection, tmp_path):
    for make_decision in ACTIONS_BY_DECISION_KIND.values():
        make_decision(unreviewed_collection)
    unreviewed_collection.backup(tmp_path / "all.zip")
    restored_collection = Collection(tmp_path / "restored")
    restored_collection.restore(tmp_path / "all.zip")
    assert set(restored_collection.decisions()["kind"]) == set(ACTIONS_BY_DECISION_KIND)
    pd.testing.assert_frame_equal(restored_collection.decisions(), unreviewed_collection.decisions())


def test_cli_lists_and_undoes_a_decision(indexed_collection, cli):
    indexed_collection.correct(7, "title", "Knot")
    [decision] = json.loads(cli("decisions", "--format", "json").stdout)
    assert decision["kind"] == "correction"
    assert decision["picture_id"] == 7
    assert decision["name"] == "title"
    assert decision["value"] == "Knot"

    cli("undo", decision["decision_id"])
    assert get_values_by_stem(indexed_collection, "title") == {}


def test_dismissing_a_conflict_does_not_hide_a_later_conflict(collection_with_conflict, write_text_file):
    collection_with_conflict.correct(1, "artist", "Jan Steen")
    collection_with_conflict.correct(3, "artist", "Frans Hals")
    collection_with_conflict.keep(1, "conflict")
    assert list_problems(collection_with_conflict, "conflict").empty

    collection_with_conflict.add(catalogue=write_text_file("file,title\na.jpg; b.jpg; c.jpg,Diptych\n"))
    [cause] = list_problems(collection_with_conflict, "conflict")["cause"]
    assert "Frans Hals" in cause


def test_dismissing_an_unknown_date_does_not_hide_a_later_unknown_date(indexed_collection):
    indexed_collection.correct_all("date", {1: "Jan-47", 2: "Jan-47"})
    indexed_collection.keep(1, "unknown date")
    assert list_problems(indexed_collection, "unknown date")["picture_id"].tolist() == [2]
    indexed_collection.correct(1, "date", "Feb-48")
    assert list_problems(indexed_collection, "unknown date")["picture_id"].tolist() == [1, 2]
