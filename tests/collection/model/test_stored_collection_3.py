"""The curated collection of format 3 must give the results that the release recorded. See tests/fixtures/README.md."""

import contextlib
import json
import shutil
import sqlite3
from pathlib import Path

import pytest
from stored_results import read_results, record_output_purposes

from sfumato import Collection
from sfumato.store.model_directories import compute_model_digest, load_model

FIXTURES = Path(__file__).parents[2] / "fixtures"
FIXTURE = FIXTURES / "collection-3-curated"
EXPECTED = json.loads((FIXTURES / "collection-3-curated.json").read_text(encoding="utf-8"))


@pytest.fixture
def stored_collection(tmp_path):
    return Collection(shutil.copytree(FIXTURE, tmp_path / "stored"))


def wrap_floats_in_approx(row):
    return {key: pytest.approx(value, abs=1e-3) if isinstance(value, float) else value for key, value in row.items()}


def read_map_rows(collection):
    with contextlib.closing(sqlite3.connect(collection.path / "collection.sqlite")) as database:
        return sorted(database.execute("SELECT * FROM places"))


def test_results_equal_those_of_the_release(stored_collection, subtests):
    results = read_results(stored_collection)
    assert results.keys() == EXPECTED.keys()
    for name, expected_rows in EXPECTED.items():
        with subtests.test(name):
            assert results[name] == [wrap_floats_in_approx(row) for row in expected_rows]


def test_fixture_holds_every_kind_of_decision(stored_collection):
    kinds = set(stored_collection.decisions()["kind"])
    assert kinds == {"correction", "crop", "merge", "match", "removal", "keep", "apart"}


def test_every_picture_has_a_thumbnail(stored_collection):
    for work in EXPECTED["works"]:
        assert stored_collection.thumbnail(work["picture_id"]).startswith(b"\xff\xd8")


def test_stored_features_find_a_copy(stored_collection):
    assert stored_collection.similar(8)["picture_id"][0] == 14


def test_stored_map_is_reused(stored_collection):
    stored_rows = read_map_rows(stored_collection)
    assert len(stored_rows) == len(EXPECTED["works"])
    stored_collection.map(space="mine")
    assert read_map_rows(stored_collection) == stored_rows


def test_undo_reactivates_a_superseded_correction(stored_collection):
    decisions = stored_collection.decisions()
    stored_collection.undo(*decisions.loc[decisions["value"] == "Divisionism", "decision_id"])
    works = stored_collection.works(results=False).set_index("picture_id")
    assert works.loc[3, "style"] == "Impressionism"


def test_stored_receipt_prevents_a_repeated_answer(stored_collection):
    assert stored_collection.answer(1, 3, 8, 1, "Synthetic", "a note", receipt="receipt-1") == 1
    assert len(stored_collection.triplets()) == len(EXPECTED["triplets"])


def test_classifier_fingerprint_is_unchanged(stored_collection):
    """It hashes the repr of the training configuration, and decides whether checkpoints and models are reused."""
    card = stored_collection.train_classifier("folder", "retrained")
    assert card["fingerprint"] == "1e5cd439087865f9"


def test_classifier_card_keys_are_unchanged(stored_collection):
    stored_collection.train_classifier("folder", "retrained")
    cards = stored_collection.cards()
    assert cards["retrained"].keys() == cards["manner"].keys()
    assert cards["retrained"]["recipe"] == cards["manner"]["recipe"]


def test_space_checkpoint_fingerprint_is_unchanged(stored_collection):
    """A finished run deletes only its own checkpoint directory, whose name is the fingerprint."""
    checkpoints = stored_collection.path / "checkpoints"
    for fingerprint in ("a36046002d143573", "0000000000000000"):
        (checkpoints / fingerprint).mkdir(parents=True)
    stored_collection.train_space("eye")
    assert [path.name for path in checkpoints.iterdir()] == ["0000000000000000"]


def test_model_digest_is_unchanged():
    card, arrays = load_model(FIXTURE / "models" / "manner", "classifier")
    assert compute_model_digest(card, arrays) == "976d9e9468913d6e817e63d1947d830fe8dee2b3c668c08a2fd51f053c2c1ca5"


def test_output_purposes_are_unchanged(stored_collection, tmp_path):
    """An earlier output file can be overwritten only under the purpose string that was stored with it."""
    output_directory = tmp_path / "output"
    output_directory.mkdir()
    assert record_output_purposes(stored_collection, output_directory) == {
        "answers.json": "expert answers",
        "attributions.csv": "attributions",
        "map.png": "a map",
        "report.html": "a report",
        "scores.csv": "predictions",
        "shortlist.xlsx": "a shortlist",
        "vectors.ids.csv": "the names of vectors",
        "vectors.npy": "vectors",
        "works.csv": "an export of works",
    }
