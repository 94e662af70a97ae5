"""`add` on a Ray cluster that the tests start on the loopback interface."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from huggingface_hub.constants import HF_HOME

from sfumato import Collection, SfumatoError
from sfumato.store.paths import get_cache_directory


@pytest.fixture
def ray_cluster(monkeypatch):
    """The address and the head process of a Ray cluster with two CPUs."""
    pytest.importorskip("ray")
    # `tmp_path` is too long for the paths of Ray's Unix sockets.
    with tempfile.TemporaryDirectory() as home_directory:
        # Without this file, the head queries the metadata endpoints of cloud providers to detect its host.
        Path(home_directory, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # Restricts Ray to loopback, on Linux too.
        monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
        environment = os.environ | {
            "HOME": home_directory,
            "HF_HOME": HF_HOME,
            "SFUMATO_CACHE": str(get_cache_directory()),
            "RAY_worker_niceness": "0",  # At the default niceness, any other busy process starves the workers.
        }
        command = [
            Path(sys.executable).with_name("ray"),
            "start",
            "--head",
            "--block",
            "--port=0",
            "--num-cpus=2",
            "--num-gpus=0",
            "--node-ip-address=127.0.0.1",
            "--disable-usage-stats",
            "--include-dashboard=false",
            "--object-store-memory=200000000",
            f"--temp-dir={home_directory}",
        ]
        address_file = Path(home_directory, "ray_current_cluster")
        with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as head:
            head_process = psutil.Process(head.pid)
            try:
                while not (address_file.exists() and address_file.read_text()):
                    assert head.poll() is None
                    time.sleep(0.1)
                yield address_file.read_text(), head_process
            finally:
                processes = [*head_process.children(recursive=True), head_process]
                for process in processes:
                    process.kill()
                psutil.wait_procs(processes, timeout=10)


def count_pictures(collection):
    if not (collection.path / "collection.sqlite").exists():
        return 0
    return len(collection.snapshot())


@pytest.mark.real_encoder
def test_add_on_cluster_survives_killed_worker_and_matches_local_add(ray_cluster, gallery, collection, tmp_path):
    address, head_process = ray_cluster
    directory = shutil.copytree(gallery, tmp_path / "scans")
    for path in list(directory.glob("*/*.jpg")):
        for suffix in "ab":  # A trailing byte changes the content hash, so that each copy is encoded.
            path.with_stem(f"{path.stem} {suffix}").write_bytes(path.read_bytes() + suffix.encode())
    shutil.copy(directory / "dots" / "dots 0.jpg", directory / "halftone" / "twin.jpg")
    (directory / "facets" / "invalid.jpg").write_bytes(b"cut")
    readable_count = 151
    local_collection = Collection(tmp_path / "local")
    local_collection.add(directory)

    # Ray reads its settings on import, so each client needs a new process.
    command = [sys.executable, "-m", "sfumato", "add", directory, "--ray", address, "--format", "json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as add_process:
        while not count_pictures(collection):
            assert add_process.poll() is None
            time.sleep(0.02)
        children = head_process.children(recursive=True)
        workers = [child for child in children if child.cmdline()[0].startswith("ray::MapWorker")]
        assert len(workers) == 2
        workers[0].kill()
        assert count_pictures(collection) < readable_count
        stdout, _ = add_process.communicate()
    report = json.loads(stdout)
    assert report["added"] == readable_count
    assert [Path(failure["path"]).name for failure in report["unreadable"]] == ["invalid.jpg"]
    pd.testing.assert_frame_equal(collection.works(), local_collection.works())
    assert np.array_equal(collection.snapshot().primary_features, local_collection.snapshot().primary_features)
    assert json.loads(subprocess.check_output(command))["unchanged"] == readable_count


def test_add_does_not_start_a_cluster(collection, scans):
    pytest.importorskip("ray")
    with pytest.raises(SfumatoError, match="no running cluster"):
        collection.add(scans, ray="local")
    assert not collection.path.exists()
