"""The JSON API and its security middleware, in process and on loopback servers that the tests start."""

import io
import itertools
import json
import signal
import subprocess
import sys
import threading
from pathlib import Path

import httpx2
import pytest
from api_helpers import AUTHORIZATION_HEADER, TOKEN, create_client, wait_until
from conftest import ROOT
from file_helpers import EXIF_DESCRIPTION, find_words_in_files
from PIL import Image
from starlette.testclient import TestClient

from sfumato import SfumatoError
from sfumato.pictures.synthetic import generate_picture
from sfumato.web import security, server
from sfumato.web.routes import directories

GALLERY_SIZE = 50
# The OpenAPI tag of the routes that take paths and URLs, which the fuzzer must not call.
DIRECTORY_ROUTES_TAG = "folders"


def count_pictures(collection):
    return len(collection.works(results=False))


def fetch_max_side(client, url):
    return max(Image.open(io.BytesIO(client.get(url).content)).size)


@pytest.mark.parametrize(
    ("headers", "expected_status"),
    [
        ({}, 200),
        ({"Host": "[::1]:8642", "Origin": "http://[::1]:8642"}, 200),
        ({"Host": "example.invalid"}, 403),
        ({"Host": "localhost.example.invalid"}, 403),
        ({"Origin": "http://example.invalid"}, 403),
        ({"Origin": "http://localhost:9999"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
    ],
)
def test_only_same_origin_requests_to_a_loopback_host_are_accepted(indexed_collection, headers, expected_status):
    response = create_client(indexed_collection).get("/api/works/1/thumbnail.jpg", headers=headers)
    assert response.status_code == expected_status


def test_token_is_required_for_pages_api_and_static_files(indexed_collection):
    client = create_client(indexed_collection, TOKEN, host="museum.invalid")
    for path in ("/", "/api/status", "/static/main.js", "/?token=é"):
        assert client.get(path).status_code == 401, path
    assert client.get("/api/status", headers=AUTHORIZATION_HEADER).status_code == 200

    # A token in the query is exchanged for a cookie, and the redirect removes it from the URL.
    assert "token" not in str(client.get(f"/?token={TOKEN}").url)
    assert client.get("/api/status").status_code == 200


def test_serve_generates_a_token_for_a_non_loopback_host(indexed_collection, monkeypatch):
    responses = []

    def request_index_page(uvicorn_server, _sockets):
        responses.append(TestClient(uvicorn_server.config.app).get("/"))

    # The socket is bound to loopback, which this makes `serve` treat as an external address.
    monkeypatch.setattr(server, "LOOPBACK_HOSTS", ())
    monkeypatch.setattr(server.uvicorn.Server, "run", request_index_page)
    monkeypatch.setattr(indexed_collection, "warm_up", lambda: None)

    server.serve(indexed_collection, port=0)

    assert responses[0].status_code == 401


def test_paths_are_rejected_in_place_of_picture_ids_and_model_names(indexed_collection, gallery):
    indexed_collection.train_space("mine", label="folder")
    model_directory = indexed_collection.path / "models" / "mine"
    client = create_client(indexed_collection)

    response = client.get("/api/compare", params={"first": gallery / "dots" / "dots 1.jpg", "second": 2})
    assert response.status_code == 422
    response = client.get("/api/compare", params={"first": 1, "second": 2, "space": str(model_directory)})
    assert response.status_code == 404
    response = client.post("/api/review/files", json={"where": str(gallery), "action": "forget"})
    assert response.status_code == 404
    assert count_pictures(indexed_collection) == GALLERY_SIZE


def test_upload_is_size_limited_named_in_errors_and_never_added(indexed_collection, gallery, monkeypatch):
    client = create_client(indexed_collection)
    jpeg = (gallery / "dots" / "dots 1.jpg").read_bytes()

    upload_id = client.post("/api/uploads", content=jpeg).json()["id"]
    neighbours = client.get(f"/api/works/{upload_id}/neighbours/style.json").json()
    assert neighbours[0]["duplicate"]

    error_message = client.post("/api/uploads?name=notes.txt", content=b"words").json()["error"]
    assert error_message.startswith("notes.txt: ")

    # An iterator is sent without a Content-Length header.
    assert client.post("/api/uploads", content=iter([jpeg])).status_code == 411
    monkeypatch.setattr(security, "MAX_UPLOAD_BYTES", 1000)
    assert client.post("/api/uploads", content=jpeg).status_code == 413
    assert count_pictures(indexed_collection) == GALLERY_SIZE


def test_bulk_correction_is_atomic_and_its_undo_restores_earlier_corrections(catalogued_collection):
    client = create_client(catalogued_collection)
    catalogued_collection.correct(1, "style", "Earlier")

    response = client.post("/api/corrections", json={"column": "style", "values": {1: "X", 999: "X"}})
    assert response.status_code == 400

    undo_body = client.post("/api/corrections", json={"column": "style", "values": {1: "New", 2: "New"}}).json()
    assert catalogued_collection.works()["style"][:2].tolist() == ["New", "New"]

    client.post("/api/corrections", json=undo_body)
    assert catalogued_collection.works()["style"][:2].fillna("").tolist() == ["Earlier", ""]


def test_manual_match_persists_when_the_catalogue_is_added_again(catalogued_collection, tmp_path):
    [unjoined_row] = catalogued_collection.unjoined().to_dict("records")
    catalogued_collection.link(unjoined_row["row_id"], unjoined_row["suggestions"][0])

    report = catalogued_collection.add(catalogue=tmp_path / "catalogue.csv")

    assert report.unjoined_rows == 0
    assert catalogued_collection.works().set_index("file").loc["drps 9", "path"].endswith("drips 9.jpg")


def test_published_site_contains_only_the_selected_works_and_columns(collection, tmp_path, write_text_file):
    image_directory = tmp_path / "scans"
    image_directory.mkdir()
    exif = Image.Exif()
    exif[EXIF_DESCRIPTION] = "private remark"
    for stem, seed in (("a", 98), ("b", 99), ("hidden", 110)):
        generate_picture("dots", seed).save(image_directory / f"{stem}.jpg", exif=exif, comment="private remark")
    catalogue_path = write_text_file(
        "file,title,room,value,note\n"
        f"a,Profile: A / B 1/2,1,secret,see {image_directory}/a.jpg\n"
        "b,,1,secret,\n"
        "hidden,Unshown,2,secret,\n"
    )
    collection.add(image_directory, catalogue_path)
    site_directory = tmp_path / "site"
    collection.publish(site_directory)
    (site_directory / "CNAME").write_text("mine")

    work_count = collection.publish(site_directory, columns=["title", "note"], where={"room": "1"}, max_side=100)

    assert work_count == 2
    assert find_words_in_files(site_directory, "private remark", "secret", "Unshown", str(tmp_path), "b.jpg") == []
    works_directory = site_directory / "api" / "works"
    assert sorted(path.name for path in works_directory.iterdir()) == ["1", "2"]
    assert {max(Image.open(path).size) for path in works_directory.glob("*/*.jpg")} == {100}
    neighbours = json.loads((works_directory / "1" / "neighbours" / "style.json").read_text())
    assert [neighbour["id"] for neighbour in neighbours] == [2]
    assert json.loads((works_directory / "1" / "about.json").read_text())["title"] == "Profile: A / B 1/2"
    assert (site_directory / "CNAME").read_text() == "mine"

    with pytest.raises(SfumatoError, match="never published"):
        collection.publish(site_directory, columns=["path"])
    with pytest.raises(SfumatoError, match="No work fits"):
        collection.publish(site_directory, set_name="none")
    with pytest.raises(SfumatoError, match="is in use"):
        collection.publish(image_directory)


def test_picture_route_converts_cmyk_tiff_and_falls_back_to_the_thumbnail(collection, tmp_path):
    tiff_path = tmp_path / "scan.tif"
    generate_picture("dots", 1).convert("CMYK").save(tiff_path)
    collection.add(tiff_path)
    client = create_client(collection)
    assert fetch_max_side(client, "/api/works/1/picture.jpg?side=400") == 400

    tiff_path.unlink()
    assert fetch_max_side(client, "/api/works/1/picture.jpg") == 256


def post_answers_until_disconnected(base_url, annotator, acknowledged_answers):
    """Post answers in a loop, and append (answer id, annotator, note) to `acknowledged_answers` for each response."""
    with httpx2.Client(base_url=base_url, timeout=60) as client:
        for index in itertools.count():
            note = str(index)
            body = {
                "anchor": 1,
                "first": 2,
                "second": 3 + index % 40,
                "choice": 1,
                "annotator": annotator,
                "note": note,
            }
            try:
                response = client.post("api/answers", json=body)
            except httpx2.TransportError:
                return
            acknowledged_answers.append((response.json().get("id"), annotator, note))


def test_acknowledged_answers_of_twenty_annotators_survive_sigkill_during_an_add(
    indexed_collection, start_server_process, tmp_path
):
    annotator_count = 20
    # The fake encoder sleeps for 13 s on these, so the add is still running when the server is killed.
    new_image_count = 128
    image_directory = tmp_path / "more"
    image_directory.mkdir()
    image = generate_picture("facets", 99).resize((200, 150))
    for index in range(new_image_count):
        image.rotate(index / 5).save(image_directory / f"{index}.jpg")
    base_url, server_process = start_server_process("open", image_directory, "--no-browser")
    acknowledged_answers = []

    def is_ready_for_kill():
        assert server_process.poll() is None
        return len(acknowledged_answers) >= 300 and count_pictures(indexed_collection) > GALLERY_SIZE

    threads = [
        threading.Thread(
            target=post_answers_until_disconnected, args=(base_url, f"annotator {index}", acknowledged_answers)
        )
        for index in range(annotator_count)
    ]
    for thread in threads:
        thread.start()
    wait_until(is_ready_for_kill, interval_seconds=0.2)
    server_process.kill()
    for thread in threads:
        thread.join()

    stored_answers = indexed_collection.triplets()[["answer_id", "annotator", "note"]]
    assert set(acknowledged_answers) <= set(stored_answers.itertuples(index=False, name=None))
    assert len({annotator for _, annotator, _ in acknowledged_answers}) == annotator_count
    assert count_pictures(indexed_collection) < GALLERY_SIZE + new_image_count


def test_schemathesis_finds_no_server_error(catalogued_collection, start_server_process, tmp_path, monkeypatch):
    # The routes that take paths and URLs are excluded by their tag. With a token, the server also rejects them.
    assert directories.router.tags == [DIRECTORY_ROUTES_TAG]
    monkeypatch.setenv("SFUMATO_TOKEN", TOKEN)
    url_with_token, _ = start_server_process("serve")
    base_url = url_with_token.partition("?")[0]
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{base_url}api/openapi.json",
        "--seed=1",
        "--checks=not_a_server_error",
        "--max-examples=12",
        "--phases=coverage,fuzzing",
        "--generation-database=none",
        "--request-timeout=120",
        f"--header=Authorization: Bearer {TOKEN}",
        f"--exclude-tag={DIRECTORY_ROUTES_TAG}",
    ]

    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert result.returncode == 0, result.stdout[-4000:]


def test_api_documentation_lists_every_route(indexed_collection):
    documentation = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    operations_by_path = create_client(indexed_collection).get("/api/openapi.json").json()["paths"]
    routes = [
        f"{method.upper()} {path.removeprefix('/api/')}"
        for path, operations in operations_by_path.items()
        for method in operations
    ]
    undocumented_routes = [route for route in routes if f"`{route}" not in documentation]
    assert undocumented_routes == []


def test_sigint_during_an_add_exits_cleanly_and_keeps_the_committed_pictures(gallery, start_server_process, collection):
    base_url, server_process = start_server_process("open", gallery, "--no-browser")
    wait_until(lambda: httpx2.get(f"{base_url}api/status").json()["revision"], interval_seconds=0.05)

    server_process.send_signal(signal.SIGINT)

    assert server_process.wait(30) == 0
    assert collection.add(gallery).unchanged >= 16
