"""The API routes behind the Review and Models pages: catalogues, unreadable files and model reports."""

import os

from api_helpers import create_client, wait_for_job
from file_helpers import get_values_by_stem


def attach_catalogue(client, filename, csv_text, **role_overrides):
    """Upload and confirm a catalogue, wait for the join, and return the response to the upload."""
    upload = client.post("/api/catalogues", params={"name": filename}, content=csv_text.encode()).json()
    confirmation = {"id": upload["id"], "roles": upload["roles"] | role_overrides}
    job_id = client.put("/api/catalogues/confirmed", json=confirmation).json()["id"]
    assert not wait_for_job(client, job_id)["error"]
    return upload


def post_forget_action(collection, path):
    create_client(collection).post("/api/review/files", json={"where": str(path), "action": "forget"})


def fetch_report(client, kind, model_name):
    return client.get(f"/api/models/{kind}/{model_name}/report").raise_for_status().text


def add_answers_and_labels(collection):
    """Record ten answers and twenty style labels, and return the answer ids."""
    answer_ids = [collection.answer(anchor, anchor + 1, anchor + 20, 1) for anchor in range(1, 21, 2)]
    styles = dict.fromkeys(range(11, 21), "Pointillism") | dict.fromkeys(range(31, 41), "Cubism")
    collection.correct_all("style", styles)
    return answer_ids


def test_catalogue_with_the_same_filename_replaces_only_the_one_for_the_same_pictures(collection, scans, drawings):
    collection.add([scans, drawings])
    client = create_client(collection)

    attach_catalogue(client, "list.csv", "file,title\na,Tangle\nb,Lake\n")
    attach_catalogue(client, "list.csv", "file,title\nx,Burst\ny,Pond\n")
    assert get_values_by_stem(collection, "title") == {"a": "Tangle", "b": "Lake", "x": "Burst", "y": "Pond"}

    attach_catalogue(client, "list.csv", "file,title\na,Tangle\nb,Shore\n")
    assert get_values_by_stem(collection, "title") == {"a": "Tangle", "b": "Shore", "x": "Burst", "y": "Pond"}
    assert len(collection.catalogues()) == 2


def test_catalogue_uploaded_again_keeps_its_column_roles(collection, scans):
    collection.add(scans)
    client = create_client(collection)
    csv_text = "file,artist,hand\na,Printer,Jan Steen\nb,Printer,Frans Hals\n"
    attach_catalogue(client, "list.csv", csv_text, artist="hand")

    second_upload = attach_catalogue(client, "list (2).csv", csv_text)

    assert second_upload["roles"]["artist"] == "hand"
    assert get_values_by_stem(collection, "artist_name") == {"a": "Jan Steen", "b": "Frans Hals"}


def test_forgetting_an_unreadable_directory_keeps_its_pictures(collection, scans, drawings, monkeypatch):
    unreadable_directory = drawings.rename(scans / "drawings")
    collection.add(scans)
    original_scandir = os.scandir

    def scan_directory_or_raise(path="."):
        if str(path) == str(unreadable_directory):
            raise PermissionError(13, "Permission denied", str(path))
        return original_scandir(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", scan_directory_or_raise)
        report = collection.add(scans)
        assert [problem["path"] for problem in report.unreadable] == [str(unreadable_directory)]
        post_forget_action(collection, unreadable_directory)
        assert "unreadable" not in collection.problems()["problem"].tolist()

    assert sorted(get_values_by_stem(collection, "picture_id")) == list("abcxyz")


def test_forgotten_corrupt_file_is_added_once_repaired(collection, scans):
    image_path = scans / "a.jpg"
    valid_content = image_path.read_bytes()
    image_path.write_bytes(valid_content[:500])
    collection.add(scans)

    post_forget_action(collection, image_path)
    assert collection.problems().empty

    image_path.write_bytes(valid_content)
    assert collection.add(scans).added == 1


def test_space_report_changes_when_an_answer_is_replaced(indexed_collection):
    answer_ids = add_answers_and_labels(indexed_collection)
    client = create_client(indexed_collection)
    original_report = fetch_report(client, "space", "style")

    indexed_collection.retract(answer_ids[0])
    indexed_collection.answer(1, 2, 21, 2)

    assert fetch_report(client, "space", "style") != original_report


def test_classifier_report_changes_when_a_label_is_corrected(indexed_collection):
    add_answers_and_labels(indexed_collection)
    client = create_client(indexed_collection)
    original_report = fetch_report(client, "classifier", "styles")

    indexed_collection.correct(11, "style", "Cubism")

    assert fetch_report(client, "classifier", "styles") != original_report
