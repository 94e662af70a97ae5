"""The routes that take paths on the server, and the background jobs that they start."""

import threading

import pytest
from api_helpers import AUTHORIZATION_HEADER, TOKEN, create_client, wait_for_job, wait_until
from file_helpers import read_directory_tree

from sfumato import Collection, SfumatoError
from sfumato.progress import progress_callback
from sfumato.web.jobs import JobCancelled, JobRunner
from sfumato.web.routes import directories


@pytest.mark.parametrize(
    ("client_options", "headers"),
    [
        pytest.param({"token": TOKEN, "client": "museum.invalid"}, AUTHORIZATION_HEADER, id="remote client with token"),
        pytest.param({"token": TOKEN}, AUTHORIZATION_HEADER, id="proxy with token"),
        pytest.param({"client": "museum.invalid"}, {}, id="remote client"),
        pytest.param({}, {"X-Forwarded-For": "museum.invalid"}, id="proxy"),
    ],
)
def test_directory_routes_reject_non_local_requests(collection, tmp_path, client_options, headers):
    collection.create()
    client = create_client(collection, **client_options)
    path = str(tmp_path / "output")
    body = {"folder": path, "file": path, "old": path, "new": path, "sources": [path]}

    status_codes = {
        client.request(method, f"/api{route.path}", json=body, headers=headers).status_code
        for route in directories.router.routes
        for method in route.methods
    }

    assert status_codes == {403}
    assert client.get("/api/site.json", headers=headers).json()["local"] is False
    assert client.get("/api/status", headers=headers).json()["jobs"] == []


def test_backup_rejects_relative_and_invalid_paths(collection, tmp_path):
    collection.create()
    client = create_client(collection)
    for path in ("", "site", "~nobody-at-all/site", f"{tmp_path}/a\0b"):
        response = client.post("/api/backups", json={"folder": path})
        assert "not a whole path" in response.json()["error"]


def test_listing_of_a_quoted_missing_path_starts_at_the_nearest_existing_ancestor(collection, scans, tmp_path):
    collection.create()
    missing_directory = scans / "not" / "yet"

    listing = create_client(collection).get("/api/folders", params={"path": f'"{missing_directory}"'}).json()

    assert listing["path"] == str(scans)
    assert listing["pictures"] == 3
    assert listing["trail"][-2]["path"] == str(tmp_path)


def test_add_job_without_sources_fails(collection):
    collection.create()
    client = create_client(collection)

    job_id = client.post("/api/sources", json={}).json()["id"]

    job = wait_for_job(client, job_id)
    assert job["error"] == "There is nothing to add. Choose a folder, a IIIF link or a catalogue."


def test_queued_job_is_cancelled_without_starting():
    runner = JobRunner()
    resume_event = threading.Event()
    started_event = threading.Event()
    blocking_job = runner.start_job("add", "First", resume_event.wait)
    wait_until(lambda: blocking_job.doing == "First")
    queued_job = runner.start_job("publish", "Second", started_event.set)

    cancelled_job = runner.cancel_job(queued_job.id)
    wait_until(lambda: cancelled_job.state != "running")
    resume_event.set()

    assert cancelled_job.state == "cancelled"
    assert not started_event.is_set()


@pytest.mark.parametrize("job_kind", ["publish", "backup", "restore", "classifier"])
def test_job_cancelled_at_its_last_progress_report_changes_nothing(indexed_collection, tmp_path, job_kind):
    backup_path = tmp_path / "all.zip"
    indexed_collection.backup(backup_path)
    run_job = {
        "publish": lambda directory: indexed_collection.publish(directory, max_side=64, only=[1, 2, 3]),
        "backup": indexed_collection.backup_into,
        "restore": lambda _: indexed_collection.restore(backup_path, replace=True),
        "classifier": lambda directory: indexed_collection.train_classifier("folder", directory.name, limit=20),
    }[job_kind]

    # The first run fills the caches, so the second reports the same steps as the run that is cancelled.
    descriptions = []
    for directory_name in ("warmup", "reference"):
        descriptions.clear()
        with progress_callback(lambda description, *_: descriptions.append(description)):
            run_job(tmp_path / directory_name)
        if job_kind == "restore":
            indexed_collection.correct(1, "style", "Later")

    def cancel_at_last_report(description, done_count, total_count):
        if description == descriptions[-1] and done_count == total_count:
            raise JobCancelled

    with pytest.raises(JobCancelled), progress_callback(cancel_at_last_report):
        run_job(tmp_path / "cancelled")

    assert read_directory_tree(tmp_path / "cancelled") == {}
    assert "cancelled" not in indexed_collection.cards()
    expected_decision_count = 1 if job_kind == "restore" else 0
    assert len(indexed_collection.decisions()) == expected_decision_count


def test_restore_in_place_backs_up_the_replaced_data_and_rejects_a_truncated_file(indexed_collection, tmp_path):
    indexed_collection.correct(1, "style", "Earlier")
    backup_path = indexed_collection.backup_into(tmp_path)
    second_instance = Collection(indexed_collection.path)
    indexed_collection.correct(1, "style", "Later")
    indexed_collection.train_classifier("folder", "mine", limit=20)
    assert second_instance.works(results=False)["style"][0] == "Later"

    truncated_path = tmp_path / "truncated.zip"
    truncated_path.write_bytes(backup_path.read_bytes()[:-100])
    with pytest.raises(SfumatoError, match="not a whole"):
        indexed_collection.restore(truncated_path, replace=True)

    safety_backup_path = indexed_collection.restore(backup_path, replace=True)
    assert second_instance.works(results=False)["style"][0] == "Earlier"
    assert "mine" not in second_instance.cards()

    indexed_collection.restore(safety_backup_path, replace=True)
    assert second_instance.works(results=False)["style"][0] == "Later"
    assert "mine" in second_instance.cards()
