"""Triplet answers: train/test splits, import and export, and agreement between annotators."""

import json
import shutil
from operator import attrgetter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sfumato import Collection, SfumatoError
from sfumato.catalogue.triplets import AnswerRow, read_answer_file, write_answer_file
from sfumato.evaluation.triplets import compute_question_ids, split_triplets
from sfumato.similarity.search.neighbours import evaluate_knn

PICTURE_IDS = st.integers(0, 40)
CELL_TEXTS = st.text("ab =+,;\"'é", max_size=8).map(str.strip).filter(lambda text: not text.startswith("'"))


@given(
    rows=st.lists(st.tuples(PICTURE_IDS, PICTURE_IDS, PICTURE_IDS), min_size=1, max_size=60), seed=st.integers(0, 99)
)
def test_paper_split_shares_no_question_and_disjoint_split_shares_no_picture(rows, seed):
    opposite_answers = [(anchor, negative, positive) for anchor, positive, negative in rows[::3]]
    triplets = np.array(rows + opposite_answers)
    question_ids = compute_question_ids(triplets)

    train_mask, test_mask = split_triplets(triplets, "paper", seed)
    assert (train_mask ^ test_mask).all()
    assert set(question_ids[train_mask]).isdisjoint(question_ids[test_mask])

    train_mask, test_mask = split_triplets(triplets, "disjoint", seed)
    assert test_mask.any()
    assert set(triplets[train_mask].ravel()).isdisjoint(triplets[test_mask].ravel())


def test_knn_evaluation_matches_a_hand_computed_example():
    vectors = np.array([[0.0], [1], [2.5], [2.6], [10]])
    labels = np.array([0, 0, 1, 1, 2])
    is_correct_by_k = evaluate_knn(vectors, labels, np.arange(5), [1, 3])
    assert is_correct_by_k[1].tolist() == [True] * 4
    assert is_correct_by_k[3].tolist() == [False] * 4

    group_ids = np.array([0, 1, 2, 2, 4])
    is_correct_by_k = evaluate_knn(vectors, labels, group_ids, [1])
    assert is_correct_by_k[1].tolist() == [True, True]


@given(
    rows=st.lists(st.tuples(st.integers(0, 2), CELL_TEXTS, CELL_TEXTS), min_size=1, max_size=5),
    suffix=st.sampled_from(["json", "csv"]),
)
def test_answer_file_round_trip(tmp_path_factory, rows, suffix):
    answers = [AnswerRow(("a.jpg", "b 1.jpg", "c,d.jpg"), choice, annotator, note) for choice, annotator, note in rows]
    path = tmp_path_factory.getbasetemp() / f"answers.{suffix}"
    write_answer_file(answers, path)
    get_fields = attrgetter("file_names", "choice", "annotator", "note")
    assert [get_fields(answer) for answer in read_answer_file(path)] == [get_fields(answer) for answer in answers]


@pytest.mark.parametrize(
    "text",
    [
        "anchor,1,2,Positive\na,b,c,2\n",
        "Answers, March\n\nANCHOR;First;Second;Choice\n\na.JPG;b;c;right\n",
        "anchor\tpositive\tnegative\na\tc\tb\n",
        "anchor,1,2,positive\na,c,b,c\n",
        "anchor,1,2,Positive\na,b,c,2.0\n",
    ],
)
def test_every_file_layout_imports_the_same_answer(collection, scans, write_text_file, text):
    collection.add(scans)
    collection.answer(1, 2, 3, choice=2)
    report = collection.import_triplets(write_text_file(text, "answers.csv"))
    assert report.added == 0
    assert report.known == 1
    assert report.rejected == []


def test_import_rejects_invalid_rows_keeps_repeated_rows_and_is_idempotent(collection, scans, write_text_file, cli):
    collection.add(scans)
    valid_row = {"anchor": "a.jpg", "1": "b.jpg", "2": "c.jpg", "Positive": 1, "Notes": ""}
    rows = [
        valid_row,
        valid_row,
        valid_row | {"Positive": 0, "Notes": "=so close", "Annotator": "A"},
        valid_row | {"1": "z.jpg"},
        valid_row | {"Positive": 3},
        valid_row | {"1": "a.jpg"},
    ]
    path = write_text_file(json.dumps(rows), "answers.json")
    report = collection.import_triplets(path)
    assert report.added == 3
    assert [rejection["row"] for rejection in report.rejected] == ["row 4", "row 5", "row 6"]
    assert report.rejected[0]["cause"].startswith("z.jpg matches")
    assert report.rejected[1]["cause"].startswith("does not say ")
    assert report.rejected[2]["cause"].startswith("names one pic")
    assert "z.jpg" in cli("triplets", "import", path).stderr

    cli("triplets", "export", "out.csv")
    assert collection.import_triplets(path.with_name("out.csv")).known == 3
    assert collection.triplets()["note"].tolist() == ["", "", "=so close"]
    with pytest.raises(SfumatoError, match="holds no triplets"):
        collection.import_triplets(write_text_file("file,title\na,b\n"))


def test_answer_is_stored_once_per_receipt_and_survives_rename_and_removal(collection, scans, tmp_path):
    collection.add(scans)
    collection.answer(1, 2, 3, 1, "A", receipt="once")
    assert collection.answer(1, 2, 3, 1, "A", receipt="once") == 1
    (scans / "a.jpg").rename(scans / "new.jpg")
    collection.add(scans)
    collection.remove(3)
    collection.export_triplets(tmp_path / "out.json")
    assert json.loads((tmp_path / "out.json").read_text()) == [
        {"anchor": "new.jpg", "1": "b.jpg", "2": "c.jpg", "Positive": 1, "Notes": "", "Annotator": "A"}
    ]


def test_export_disambiguates_files_with_the_same_name(collection, scans, tmp_path):
    for directory_name, stem in (("x", "a"), ("y", "b")):
        (scans / directory_name).mkdir()
        shutil.move(scans / f"{stem}.jpg", scans / directory_name / "1.jpg")
    collection.add(scans)
    collection.answer(scans / "y" / "1.jpg", scans / "c.jpg", scans / "x" / "1.jpg", 2)
    collection.export_triplets(tmp_path / "out.xlsx")

    other_collection = Collection(tmp_path / "other")
    other_collection.add(scans)
    other_collection.import_triplets(tmp_path / "out.xlsx")
    assert other_collection.triplets().equals(collection.triplets())


def test_annotators_reports_agreement_and_ties(collection, scans):
    collection.add(scans)
    collection.answer(1, 2, 3, choice=1, annotator="A")
    collection.answer(1, 3, 2, choice=2, annotator="A")
    collection.answer(1, 2, 3, choice=2, annotator="B")
    collection.answer(1, 2, 3, choice=0, annotator="B")
    annotator_a, annotator_b = collection.annotators().to_dict("records")
    assert annotator_a["agrees_self"] == 1
    assert annotator_a["agrees_others"] == 0
    assert annotator_b["too_close"] == 1
