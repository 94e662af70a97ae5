"""A corrupt, stale, missing or read-only cache never changes a result."""

import itertools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from file_helpers import get_values_by_stem, read_directory_tree, watched

from sfumato import Collection


def run_cached_queries(collection_directory):
    collection = Collection(collection_directory)
    return pd.concat([collection.works(), collection.similar(1, count=49), collection.similar(1, "subject", 49)])


def list_cache_files(collection):
    return [path for path in (collection.path / "cache").rglob("*") if path.is_file()]


def clear_middle_third(content):
    third = len(content) // 3
    return content[:third] + bytes(third) + content[2 * third :]


CORRUPTIONS = {
    "partly zeroed": clear_middle_third,
    "truncated": lambda content: content[: len(content) // 2],
    "emptied": lambda content: b"",
    "halves swapped": lambda content: content[len(content) // 2 :] + content[: len(content) // 2],
}


@pytest.mark.parametrize("corruption", CORRUPTIONS)
@pytest.mark.real_encoder
def test_corrupt_cache_is_rebuilt(indexed_collection, corruption):
    expected = run_cached_queries(indexed_collection.path)
    cache_files = [path for path in list_cache_files(indexed_collection) if path.stat().st_size]
    assert cache_files
    # One file type is corrupted at a time, because a corrupt index could mask corruption of the rows that it lists.
    for suffix in sorted({path.suffix for path in cache_files}):
        for path in cache_files:
            if path.suffix == suffix and path.exists():
                path.write_bytes(CORRUPTIONS[corruption](path.read_bytes()))
        # A row that is recomputed in a different batch may round differently in the fourth decimal.
        pd.testing.assert_frame_equal(run_cached_queries(indexed_collection.path), expected, atol=1.1e-4)


def test_cache_is_rebuilt_if_truncated_or_deleted_while_open(indexed_collection):
    expected = indexed_collection.similar(1, count=49)
    for path in list_cache_files(indexed_collection):
        os.truncate(path, path.stat().st_size // 2)
    pd.testing.assert_frame_equal(indexed_collection.similar(1, count=49), expected)
    shutil.rmtree(indexed_collection.path / "cache")
    pd.testing.assert_frame_equal(indexed_collection.similar(1, count=49), expected)


def test_model_replaced_during_prediction_leaves_no_stale_cache_entry(indexed_collection, tmp_path):
    model_directory = indexed_collection.path / "models" / "binary"
    for version, dots_label, drips_label in (("old", "A", "B"), ("new", "B", "A")):
        labels = dict.fromkeys(range(11, 21), dots_label) | dict.fromkeys(range(21, 31), drips_label)
        indexed_collection.correct_all("style", labels)
        indexed_collection.train_classifier("style", "binary")
        shutil.copytree(model_directory, tmp_path / version)

    def install_model(version):
        shutil.rmtree(model_directory)
        shutil.copytree(tmp_path / version, model_directory, copy_function=shutil.copyfile)

    def predict_during_replacement(access_number):
        """Predict with the old model, and install the new one just before that access to the model's files.

        Return the collection that predicted, or None if it made fewer than `access_number` accesses.
        """
        install_model("old")
        shutil.rmtree(indexed_collection.path / "cache")
        access_count = 0

        def count_model_access(frame, event, _argument):
            nonlocal access_count
            if event != "call" or frame.f_code.co_name not in ("open", "stat"):
                return
            path = frame.f_locals.get("self")
            if isinstance(path, Path) and path.parent == model_directory:
                access_count += 1
                if access_count == access_number:
                    install_model("new")

        with watched(count_model_access):
            reader = Collection(indexed_collection.path)
            reader.works()
        return reader if access_count >= access_number else None

    for access_number in itertools.count(1):
        reader = predict_during_replacement(access_number)
        if reader is None:
            break
        for collection in (reader, Collection(indexed_collection.path)):
            assert get_values_by_stem(collection, "predicted_by_binary")["dots 0"] == "B", access_number
    assert access_number > 2


def test_results_reflect_writes_by_another_instance(indexed_collection):
    original_probability = indexed_collection.works().set_index("picture_id").loc[11, "predicted_style_probability"]
    nearest_id = int(indexed_collection.similar(11, count=3)["picture_id"][0])
    assert indexed_collection.find("knot") == []

    writer = Collection(indexed_collection.path)
    writer.correct(11, "title", "Knot")
    writer.remove(nearest_id)
    writer.crop(11, "0,0,0.2,0.2")

    works = indexed_collection.works()
    pd.testing.assert_frame_equal(works, Collection(indexed_collection.path).works())
    assert works.set_index("picture_id").loc[11, "predicted_style_probability"] != original_probability
    assert nearest_id not in indexed_collection.similar(11, count=49)["picture_id"].tolist()
    assert indexed_collection.find("knot") == [11]


READ_ONLY_SCRIPT = """
import sys
import sfumato

collection = sfumato.Collection(sys.argv[1])
print(collection.works().to_json())
print(collection.similar(1).to_json())
collection.backup("all.zip")
collection.export("all.csv")
try:
    collection.correct(1, "title", "Lost")
except sfumato.SfumatoError:
    print("rejected")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux file permissions")
@pytest.mark.parametrize("has_cache", [True, False], ids=["with cache", "without cache"])
def test_read_only_collection_can_be_listed_searched_exported_and_backed_up(indexed_collection, tmp_path, has_cache):
    indexed_collection.correct(1, "title", "Knot")
    expected_works = json.loads(indexed_collection.works().to_json())
    expected_neighbours = json.loads(indexed_collection.similar(1).to_json())
    if not has_cache:
        shutil.rmtree(indexed_collection.path / "cache")
    original_files = read_directory_tree(indexed_collection.path)

    command = [sys.executable, "-c", READ_ONLY_SCRIPT, indexed_collection.path]
    if os.geteuid() == 0:
        # File permissions apply to root only without CAP_DAC_OVERRIDE.
        command = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override", *command]
    subprocess.run(["chmod", "-R", "a-w", indexed_collection.path], check=True)
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    subprocess.run(["chmod", "-R", "u+w", indexed_collection.path], check=True)

    assert result.returncode == 0, result.stderr
    works_json, neighbours_json, write_outcome = result.stdout.splitlines()
    assert json.loads(works_json) == expected_works
    assert json.loads(neighbours_json) == expected_neighbours
    assert write_outcome == "rejected"
    assert read_directory_tree(indexed_collection.path) == original_files

    restored = Collection(tmp_path / "restored")
    restored.restore(tmp_path / "all.zip")
    restored.correct(2, "title", "Tangle")
    assert sorted(get_values_by_stem(restored, "title").values()) == ["Knot", "Tangle"]


def test_open_instance_reads_a_backup_restored_into_its_directory(indexed_collection, tmp_path):
    other_collection = Collection(shutil.copytree(indexed_collection.path, tmp_path / "other"))
    indexed_collection.correct(1, "title", "Lost")
    other_collection.correct(1, "title", "Restored")
    assert indexed_collection.works()["title"][0] == "Lost"
    other_collection.backup(tmp_path / "all.zip")
    shutil.rmtree(indexed_collection.path)
    Collection(indexed_collection.path).restore(tmp_path / "all.zip")
    assert indexed_collection.works()["title"][0] == "Restored"
