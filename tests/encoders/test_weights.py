"""Weight downloads from a mock Hub on 127.0.0.1, and a cache that is corrupt, full or used concurrently."""

import contextlib
import hashlib
import json
import os
import re
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.numpy
from huggingface_hub import constants
from huggingface_hub.utils import _http

from sfumato import SfumatoError
from sfumato.encoders.weights import fetching, parts
from sfumato.encoders.weights.cache import ensure_prepared
from sfumato.encoders.weights.checkpoint import SIGLIP_CHECKPOINT, WEIGHTS_FILENAME, Checkpoint, DownloadError
from sfumato.progress import progress_callback
from sfumato.store.paths import get_cache_directory

pytestmark = pytest.mark.real_encoder(memoize=False)

TENSORS = {
    name: np.random.default_rng(len(name)).random((50, 100), np.float32) for name in ("text.a", "vision.a", "vision.bb")
}
WEIGHTS = safetensors.numpy.save(TENSORS)
CHECKPOINT = Checkpoint("maker/net", "1" * 40, hashlib.sha256(WEIGHTS).hexdigest())
BLOCK_BYTES = 10_000
VISION_PART_BYTES = 40_000


class MockHub(ThreadingHTTPServer):
    """Serves `content` as every file.

    Attributes:
        max_response_bytes: The connection is closed after this many bytes of one response body.
        max_total_bytes: No body is sent once `sent_bytes` reaches this.
        failures: The status and headers that replace the response, by the index of the GET request.
        request_count: The number of GET requests received.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), HubHandler)
        self.content = WEIGHTS
        self.supports_ranges = True
        self.max_response_bytes = 10**9
        self.max_total_bytes = 10**9
        self.failures = {}
        self.extra_headers = {}
        self.sent_bytes = 0
        self.request_count = 0


class HubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_file_headers(200, len(WEIGHTS))

    def do_GET(self):
        hub = self.server
        failure = hub.failures.get(hub.request_count)
        hub.request_count += 1
        if failure:
            self.send_status_and_headers(*failure)
            return
        byte_range = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
        is_partial = byte_range and hub.supports_ranges
        body = hub.content[int(byte_range[1]) : int(byte_range[2]) + 1] if is_partial else hub.content
        truncated_body = body[: min(hub.max_response_bytes, hub.max_total_bytes - hub.sent_bytes)]
        hub.sent_bytes += len(truncated_body)
        self.send_file_headers(206 if is_partial else 200, len(body))
        self.wfile.write(truncated_body)

    def send_file_headers(self, status, content_length):
        headers = {"Content-Length": content_length, "ETag": CHECKPOINT.sha256, "X-Repo-Commit": CHECKPOINT.revision}
        self.send_status_and_headers(status, headers | self.server.extra_headers)

    def send_status_and_headers(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("SFUMATO_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def hub(cache_directory, tmp_path, monkeypatch):
    with MockHub() as server:
        origin = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", origin)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", origin + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(fetching, "RETRY_DELAYS_SECONDS", (0, 0))
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def vision_part(hub, tmp_path, monkeypatch):
    """The byte range of CHECKPOINT that holds the `vision.` tensors."""
    monkeypatch.setattr(parts, "BLOCK_BYTES", BLOCK_BYTES)
    monkeypatch.setattr(parts, "BYTES_PER_MEGABYTE", 1000)
    weights_path = tmp_path / WEIGHTS_FILENAME
    weights_path.write_bytes(WEIGHTS)
    manifest = parts.build_part_manifest(weights_path, WEIGHTS_FILENAME, "vision.")
    return parts.CheckpointPart(CHECKPOINT, "picture model", **manifest)


@pytest.fixture
def backoff_delays(monkeypatch):
    """Record the delays of the hub's backoff instead of sleeping."""
    delays = []
    monkeypatch.setattr(_http, "time", SimpleNamespace(**vars(time) | {"sleep": delays.append}))
    return delays


def assert_loads_vision_tensors(part):
    tensors = part.open_verified()
    assert list(tensors) == ["vision.a", "vision.bb"]
    for name in tensors:
        assert np.array_equal(tensors[name], TENSORS[name])


def clear_bytes(path, byte_count=100):
    """Overwrite `byte_count` bytes with zeros, starting at 60% of the file's length."""
    with path.open("r+b") as file:
        file.seek(path.stat().st_size * 6 // 10)
        file.write(bytes(byte_count))


def truncate_to_half(path):
    os.truncate(path, path.stat().st_size // 2)


def write_manual_download():
    CHECKPOINT.manual_download_directory.mkdir(parents=True)
    path = CHECKPOINT.manual_download_directory / WEIGHTS_FILENAME
    path.write_bytes(WEIGHTS)
    return path


@contextlib.contextmanager
def expect_disk_full_error():
    """Limit the size of written files to 5,000 bytes, and assert that the block reports a full disk."""
    resource = pytest.importorskip("resource")
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, hard_limit))
    try:
        with pytest.raises(SfumatoError, match="Free some disk space"):
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft_limit, hard_limit))


def test_part_is_downloaded_once_with_progress(vision_part, hub):
    progress = []
    with progress_callback(lambda _, completed, total: progress.append((completed, total))):
        assert_loads_vision_tensors(vision_part)
    assert_loads_vision_tensors(vision_part)
    assert hub.sent_bytes == VISION_PART_BYTES
    assert progress[-40:] == [(completed, 40) for completed in range(1, 41)]


def test_dropped_connections_resume_without_repeating_bytes(vision_part, hub):
    hub.max_response_bytes = 3000
    assert_loads_vision_tensors(vision_part)
    assert hub.sent_bytes == VISION_PART_BYTES


def test_failed_download_resumes_from_the_last_complete_block(vision_part, hub):
    hub.max_total_bytes = 2 * BLOCK_BYTES + 500
    with pytest.raises(DownloadError, match="try again"):
        vision_part.open_verified()
    hub.sent_bytes = 0
    hub.max_total_bytes = VISION_PART_BYTES
    assert_loads_vision_tensors(vision_part)
    assert hub.sent_bytes == VISION_PART_BYTES - 2 * BLOCK_BYTES


@pytest.mark.parametrize(("corrupt_file", "corrupt_block_count"), [(clear_bytes, 1), (truncate_to_half, 2)])
def test_only_corrupt_blocks_are_downloaded_again(vision_part, hub, corrupt_file, corrupt_block_count):
    corrupt_file(vision_part.open_verified().file)
    assert_loads_vision_tensors(vision_part)
    assert hub.sent_bytes == VISION_PART_BYTES + corrupt_block_count * BLOCK_BYTES


@pytest.mark.parametrize("supports_ranges", [True, False])
def test_download_with_a_checksum_mismatch_is_rejected(vision_part, hub, supports_ranges):
    hub.content = WEIGHTS[:-9] + bytes(9)
    hub.supports_ranges = supports_ranges
    with pytest.raises(DownloadError, match=f"SHA-256.*{re.escape(str(CHECKPOINT.manual_download_directory))}"):
        vision_part.open_verified()
    assert hub.sent_bytes <= 2 * len(WEIGHTS)

    hub.content = WEIGHTS
    assert_loads_vision_tensors(vision_part)


def test_retry_after_is_honoured_at_the_start_of_a_block(vision_part, hub, backoff_delays):
    hub.failures = dict.fromkeys([1, 2], (429, {"Retry-After": "20"}))
    assert_loads_vision_tensors(vision_part)
    assert len(backoff_delays) == 2
    assert min(backoff_delays) >= 20
    assert hub.sent_bytes == VISION_PART_BYTES


def test_status_503_is_retried_with_exponential_backoff(vision_part, hub, backoff_delays):
    hub.failures = dict.fromkeys([0, 1, 2], (503, {}))
    assert_loads_vision_tensors(vision_part)
    assert backoff_delays == [1, 2, 4]


@pytest.mark.parametrize(
    ("status", "expected_message", "expected_request_count"),
    [
        (429, "429 Too Many Requests. Try again later", 6),
        (503, "503 Service Unavailable", 6),
        (403, "403 Forbidden", 1),
    ],
)
def test_persistent_error_status_is_reported(
    vision_part, hub, backoff_delays, status, expected_message, expected_request_count
):
    hub.failures = dict.fromkeys(range(100), (status, {}))
    with pytest.raises(DownloadError, match=expected_message):
        vision_part.open_verified()
    assert hub.request_count == expected_request_count
    with pytest.raises(DownloadError, match=expected_message):
        CHECKPOINT.ensure_weights_file()


def test_offline_mode_is_reported(vision_part, hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    for download in (vision_part.open_verified, CHECKPOINT.ensure_weights_file):
        with pytest.raises(DownloadError, match=r"offline mode is enabled\. Unset HF_HUB_OFFLINE"):
            download()
    assert hub.request_count == 0


def test_full_file_is_downloaded_once_for_all_parts_if_ranges_are_ignored(vision_part, hub, tmp_path):
    hub.supports_ranges = False
    text_manifest = parts.build_part_manifest(tmp_path / WEIGHTS_FILENAME, WEIGHTS_FILENAME, "text.")
    text_part = parts.CheckpointPart(CHECKPOINT, "text model", **text_manifest)
    assert_loads_vision_tensors(vision_part)
    assert_loads_vision_tensors(vision_part)
    assert np.array_equal(text_part.open_verified()["text.a"], TENSORS["text.a"])
    assert hub.request_count == 2  # The ignored range request, and the download.


def test_file_in_xet_storage_is_downloaded_with_the_same_http_client(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", False)
    hub.extra_headers = {"X-Xet-Hash": "2" * 64, "X-Xet-Refresh-Route": f"{constants.ENDPOINT}/token"}
    assert CHECKPOINT.ensure_weights_file().read_bytes() == WEIGHTS
    assert hub.request_count == 1
    assert not constants.HF_HUB_DISABLE_XET


@pytest.mark.parametrize("create_checkpoint", [write_manual_download, CHECKPOINT.ensure_weights_file])
def test_part_reuses_the_valid_blocks_of_a_local_checkpoint(vision_part, hub, create_checkpoint):
    assert not vision_part.has_local_checkpoint()
    weights_path = create_checkpoint()
    hub.sent_bytes = 0
    assert vision_part.has_local_checkpoint()
    assert_loads_vision_tensors(vision_part)
    assert hub.sent_bytes == 0
    assert not vision_part.download_path.exists()

    clear_bytes(weights_path)
    assert_loads_vision_tensors(vision_part)
    assert hub.sent_bytes == BLOCK_BYTES


def test_concurrent_opens_share_one_download(vision_part, hub):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(assert_loads_vision_tensors, [vision_part] * 4))
    assert hub.sent_bytes == VISION_PART_BYTES


@pytest.mark.parametrize("checkpoint", [CHECKPOINT, replace(CHECKPOINT, sha256=None)], ids=["pinned", "unpinned"])
@pytest.mark.parametrize("corrupt_file", [clear_bytes, truncate_to_half])
def test_corrupt_checkpoint_is_downloaded_again(hub, checkpoint, corrupt_file):
    corrupt_file(checkpoint.ensure_weights_file())
    assert checkpoint.ensure_weights_file().read_bytes() == WEIGHTS


# The next two tests use `capsys` to capture output in memory, where the file size limit does not apply.
def test_full_disk_during_a_download_is_reported_and_recoverable(vision_part, capsys):
    for download in (vision_part.open_verified, CHECKPOINT.ensure_weights_file):
        with expect_disk_full_error():
            download()
    assert_loads_vision_tensors(vision_part)


@pytest.mark.train
def test_full_disk_during_a_conversion_is_reported_and_recoverable(cache_directory, capsys, scans):
    import torch

    from sfumato.encoders.encoder import Encoder
    from sfumato.encoders.networks.network import OwnNetwork
    from sfumato.inference import extract_features

    network = OwnNetwork(torch.nn.Conv2d(3, 400, 3), (0, 0, 0), (1, 1, 1))
    encoder = Encoder("small", 32, lambda _: network)
    with expect_disk_full_error():
        extract_features([scans / "a.jpg"], [encoder])
    assert not list(cache_directory.rglob("*.bin"))
    assert extract_features([scans / "a.jpg"], [encoder])[encoder].shape == (1, 400)


@pytest.mark.parametrize("corrupt_file", [clear_bytes, truncate_to_half, os.remove])
@pytest.mark.parametrize("filename", ["0.bin", "0.xml", "checksums.json"])
def test_prepared_directory_is_rebuilt_only_if_corrupt(cache_directory, filename, corrupt_file):
    build_count = 0

    def write_model_files(directory):
        nonlocal build_count
        build_count += 1
        (directory / "0.bin").write_bytes(WEIGHTS)
        (directory / "0.xml").write_bytes(WEIGHTS)

    (ensure_prepared("net", write_model_files) / ".DS_Store").touch()
    prepared_directory = ensure_prepared("net", write_model_files)
    assert build_count == 1

    corrupt_file(prepared_directory / filename)
    rebuilt_directory = ensure_prepared("net", write_model_files)
    assert [path.read_bytes() for path in rebuilt_directory.glob("0.*")] == [WEIGHTS, WEIGHTS]
    assert build_count == 2


@pytest.fixture
def start_classify_process(scans, tmp_path):
    """A function that starts `sfumato classify` on a cache that has the downloads but no prepared model."""
    parts.get_siglip_part(parts.VISION_MODEL_PART).open_verified()
    cache_directory = tmp_path / "cache"
    cache_directory.mkdir()
    for name in ("downloads", "checkpoints"):
        (cache_directory / name).symlink_to(get_cache_directory() / name)
    command = [sys.executable, "-m", "sfumato", "classify", scans, "--format", "json"]
    environment = os.environ | {"SFUMATO_CACHE": str(cache_directory), "SFUMATO_DEVICE": "cpu"}
    return lambda: subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_concurrent_first_runs_prepare_the_model_once_and_corruption_is_repaired(start_classify_process, tmp_path):
    first_process = start_classify_process()
    second_process = start_classify_process()
    first_stdout, first_stderr = first_process.communicate()
    second_stdout, second_stderr = second_process.communicate()
    assert json.loads(first_stdout)[1]["labels"][0]["label"] == "Pointillism"
    assert second_stdout == first_stdout
    assert (first_stderr + second_stderr).count("Preparing") == 1

    largest_prepared_file = max((tmp_path / "cache").glob("p*/*/*"), key=lambda path: path.stat().st_size)
    clear_bytes(largest_prepared_file, 512 * 1024)
    repaired_stdout, _ = start_classify_process().communicate()
    assert repaired_stdout == first_stdout


def test_offline_error_gives_working_instructions_for_a_manual_download(scans, tmp_path, monkeypatch):
    vision_tensors = parts.get_siglip_part(parts.VISION_MODEL_PART).open_verified()
    monkeypatch.setenv("SFUMATO_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")

    def run_classify():
        # A subprocess, because huggingface_hub reads its variables on import and a loaded encoder stays in memory.
        command = [sys.executable, "-m", "sfumato", "classify", str(scans)]
        return subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=False)

    offline_result = run_classify()
    message = offline_result.stderr
    assert offline_result.returncode == 1
    assert f"model.safetensors and tokenizer.json from https://huggingface.co/{SIGLIP_CHECKPOINT.repository}" in message

    download_directory = tmp_path / message.split("put them in ")[1].strip()
    download_directory.mkdir(parents=True)
    with (download_directory / WEIGHTS_FILENAME).open("wb") as file:
        file.seek(vision_tensors.part.start)  # The file is sparse, because `classify` does not read the text tower.
        file.write(vision_tensors.read_bytes())
    assert "Pointillism" in run_classify().stdout
