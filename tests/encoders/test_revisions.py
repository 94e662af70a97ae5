"""An unpinned timm model is pinned to the weights that it first resolves to. The Hub is a server on 127.0.0.1."""

import hashlib
import json
import shutil
import sqlite3
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

from sfumato import SfumatoError, list_encoders
from sfumato.encoders.registry import get_encoder
from sfumato.encoders.weights.checkpoint import WEIGHTS_FILENAME, Checkpoint, DownloadError
from sfumato.store.database import DATABASE_FILENAME

FIRST_COMMIT = "a" * 40
SECOND_COMMIT = "b" * 40
MODEL = "test_resnet.r160_in1k"
CHECKPOINT = Checkpoint(f"timm/{MODEL}")


class HubHandler(BaseHTTPRequestHandler):
    """Serves `weights_by_commit`, whose last entry is the head of the main branch."""

    def do_HEAD(self):
        self.server.requests.append(self.path)
        revision = self.path.split("/")[-2]
        commit = list(self.server.weights_by_commit)[-1] if revision == "main" else revision
        self.content = self.server.weights_by_commit[commit]
        self.send_response(200)
        self.send_header("Content-Length", str(len(self.content)))
        self.send_header("ETag", hashlib.sha256(self.content).hexdigest())
        self.send_header("X-Repo-Commit", commit)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.content)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.weights_by_commit = {FIRST_COMMIT: b"first weights"}
        server.requests = []
        origin = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("SFUMATO_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "ENDPOINT", origin)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", origin + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def create_weights(value):
    """Return a safetensors file of MODEL whose first convolution is filled with `value`."""
    import timm
    from safetensors.torch import save

    state_dict = timm.create_model(MODEL).state_dict()
    next(iter(state_dict.values())).fill_(value)
    return save(state_dict)


def load_first_weight(encoder):
    return next(encoder.build_network(True).parameters()).flatten()[0].item()


def write_manual_download(checkpoint, content):
    checkpoint.manual_download_directory.mkdir(parents=True, exist_ok=True)
    (checkpoint.manual_download_directory / WEIGHTS_FILENAME).write_bytes(content)


def compute_digest(content):
    return hashlib.sha256(content).hexdigest()[:12]


def test_listing_encoders_and_reading_stored_names_send_no_request(hub, tmp_path):
    assert {"name": "vgg19", "input": 224, "weights": "timm/vgg19.tv_in1k"} in list_encoders()
    for spec in ("vgg19", "resnet152:128@centre", f"vgg19:128+{FIRST_COMMIT}.{'0' * 12}@centre"):
        assert str(get_encoder(spec, tmp_path)) == spec
    for spec in ("vgg16", "vgg19-untrained"):
        assert str(get_encoder(spec)) == spec
    assert hub.requests == []


@pytest.mark.parametrize("spec", ["vgg19+v2", "vgg19+../other.000000000000", "vgg19-untrained+main.000000000000"])
def test_an_invalid_pin_is_rejected(hub, spec):
    with pytest.raises(SfumatoError, match="invalid revision"):
        get_encoder(spec)


def test_cached_weights_are_pinned_without_a_request(hub):
    Checkpoint("timm/vgg19.tv_in1k").ensure_weights_file()
    hub.weights_by_commit[SECOND_COMMIT] = b"second weights"
    hub.requests.clear()
    encoder = get_encoder("vgg19:128@centre")
    assert str(encoder) == f"vgg19:128+{FIRST_COMMIT}.{compute_digest(b'first weights')}@centre"
    assert get_encoder(str(encoder)) == encoder
    assert hub.requests == []


def test_manually_downloaded_weights_are_pinned_by_their_content(hub):
    for content in (b"weights", b"other weights"):
        write_manual_download(Checkpoint("timm/vgg19.tv_in1k"), content)
        assert str(get_encoder("vgg19")) == f"vgg19+main.{compute_digest(content)}"
    assert hub.requests == []


def test_a_blob_that_links_to_shared_storage_is_valid(hub, tmp_path):
    blob = CHECKPOINT.ensure_weights_file().resolve()
    blob.symlink_to(blob.rename(tmp_path / ("c" * 64)))
    hub.requests.clear()
    assert CHECKPOINT.ensure_weights_file().read_bytes() == b"first weights"
    assert hub.requests == []


@pytest.mark.train
def test_a_pinned_name_loads_the_pinned_revision_after_main_moves(hub, tmp_path, monkeypatch):
    hub.weights_by_commit = {FIRST_COMMIT: create_weights(1)}
    first_name = str(get_encoder(MODEL))
    hub.weights_by_commit[SECOND_COMMIT] = create_weights(2)
    shutil.rmtree(tmp_path / "hub")
    second_name = str(get_encoder(MODEL))
    assert FIRST_COMMIT in first_name
    assert SECOND_COMMIT in second_name
    for is_offline in (False, True):
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", is_offline)
        assert load_first_weight(get_encoder(first_name, tmp_path)) == 1
        assert load_first_weight(get_encoder(second_name, tmp_path)) == 2


@pytest.mark.train
def test_a_pinned_name_accepts_only_a_matching_manual_download(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    weights = create_weights(1)
    encoder = get_encoder(f"{MODEL}+{FIRST_COMMIT}.{compute_digest(weights)}")
    write_manual_download(CHECKPOINT, create_weights(2))
    with pytest.raises(DownloadError, match=f"offline mode.*tree/{FIRST_COMMIT}"):
        encoder.build_network(True)
    write_manual_download(CHECKPOINT, weights)
    assert load_first_weight(encoder) == 1


@pytest.mark.train
def test_a_model_stores_the_pin_and_one_without_a_pin_still_predicts(indexed_collection, gallery, hub):
    hub.weights_by_commit = {FIRST_COMMIT: create_weights(0.01)}
    expected_name = f"{MODEL}:32+{FIRST_COMMIT}.{compute_digest(hub.weights_by_commit[FIRST_COMMIT])}"
    card = indexed_collection.train_classifier("folder", "model", encoder=f"{MODEL}:32")
    assert card["encoder"] == expected_name
    with closing(sqlite3.connect(indexed_collection.path / DATABASE_FILENAME)) as database:
        settings = database.execute("SELECT DISTINCT setting FROM features").fetchall()
    assert expected_name in [setting.rsplit("/", 1)[0] for (setting,) in settings]

    picture = gallery / "drips" / "drips 1.jpg"
    expected_labels = indexed_collection.classify(picture, "model")[0]["labels"]
    unpinned_directory = shutil.copytree(
        indexed_collection.path / "models" / "model", indexed_collection.path / "models" / "unpinned"
    )
    card_path = unpinned_directory / "model.json"
    card_path.write_text(json.dumps(json.loads(card_path.read_bytes()) | {"encoder": f"{MODEL}:32"}))
    assert indexed_collection.classify(picture, "unpinned")[0]["labels"] == expected_labels
