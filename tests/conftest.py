"""Shared fixtures. The images are synthetic, and the encoder is fake unless a test's markers select the real one."""

import contextlib
import io
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest
from fake_encoder import install_fake_encoder
from filelock import FileLock
from hypothesis import settings
from memoized_encoder import install_memoized_encoder

from sfumato import Collection
from sfumato.cli import main
from sfumato.collection.ingest import encoding
from sfumato.collection.queries import query_images
from sfumato.collection.train import ensembles
from sfumato.encoders.train_extra import has_train_extra
from sfumato.pictures.synthetic import STYLE_GENERATORS, generate_picture

ROOT = Path(__file__).parent.parent
# HTML that changes the document's title if a page fails to escape it.
MARKUP = "<img src=x onerror=\"document.title='run'\"><b>Bold</b>"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_configure():
    # openTSNE ignores OMP_NUM_THREADS, and its threads spin at every barrier when other processes share the cores.
    # PyTorch needs every thread that it requests, so the limit applies only without it.
    if not has_train_extra():
        os.environ.setdefault("OMP_THREAD_LIMIT", "1")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        # Such a test would be skipped in the environment without PyTorch, and deselected in the other.
        if hasattr(item.module, "torch") and not item.get_closest_marker("train"):
            raise pytest.UsageError(f"{item.nodeid} imports torch, so it needs the marker `train`.")
        if item.get_closest_marker("train") and not has_train_extra():
            item.add_marker(pytest.mark.skip(reason="needs the train extra"))


def uses_real_encoder(item):
    """Return whether the markers of the test `item` select the real encoder."""
    return any(item.get_closest_marker(name) for name in ("real_encoder", "train"))


def build_directory_once(directory, build):
    """Call `build(directory)` unless another xdist worker has completed it, and return `directory`."""
    completion_flag = directory.with_suffix(".complete")
    with FileLock(directory.with_suffix(".lock")):
        if not completion_flag.exists():
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
            build(directory)
            completion_flag.touch()
    return directory


def build_collection_once(directory, image_directory):
    """Return a collection of `image_directory`, which only one xdist worker builds."""
    return Collection(build_directory_once(directory, lambda path: Collection(path).add(image_directory)))


@pytest.fixture(autouse=True)
def isolate_default_collection(tmp_path, monkeypatch):
    monkeypatch.setenv("SFUMATO_COLLECTION", str(tmp_path / "collection"))


@pytest.fixture(scope="session")
def run_directory(tmp_path_factory):
    """A temporary directory that all xdist workers of this test run share."""
    base_directory = tmp_path_factory.getbasetemp()
    return base_directory.parent if "PYTEST_XDIST_WORKER" in os.environ else base_directory


@pytest.fixture(scope="session")
def real_features_directory(run_directory):
    return run_directory / "real-features"


@pytest.fixture(autouse=True)
def select_encoder(request, real_features_directory):
    """Install the encoder that the test's markers select. Fixtures of a wider scope are set up without it."""
    marker = request.node.get_closest_marker("real_encoder")
    # A separate MonkeyPatch, because some tests call `monkeypatch.undo()`.
    with pytest.MonkeyPatch.context() as patch:
        if not uses_real_encoder(request.node):
            install_fake_encoder(patch)
        elif marker is None or marker.kwargs.get("memoize", True):
            install_memoized_encoder(patch, real_features_directory)
        yield
    # These caches have the same keys for the fake and the real encoder.
    query_images._encode_external_file.cache_clear()
    ensembles._measure_milliseconds_per_picture.cache_clear()


@pytest.fixture(scope="session")
def gallery(run_directory):
    """A read-only directory with ten pictures from each style generator, as GENERATOR/GENERATOR N.jpg."""

    def generate_gallery(directory):
        for generator in STYLE_GENERATORS:
            (directory / generator).mkdir()
            for number in range(10):
                image = generate_picture(generator, number)
                image.save(directory / generator / f"{generator} {number}.jpg", quality=90)

    return build_directory_once(run_directory / "gallery", generate_gallery)


@pytest.fixture(scope="session")
def fake_gallery_collection(gallery, run_directory):
    with pytest.MonkeyPatch.context() as patch:
        install_fake_encoder(patch)
        return build_collection_once(run_directory / "fake-collection", gallery)


@pytest.fixture(scope="session")
def real_gallery_collection(gallery, run_directory, real_features_directory):
    with pytest.MonkeyPatch.context() as patch:
        install_memoized_encoder(patch, real_features_directory)
        return build_collection_once(run_directory / "real-collection", gallery)


@pytest.fixture
def gallery_collection(request):
    """A read-only collection of the gallery, encoded by the test's encoder."""
    is_real = uses_real_encoder(request.node)
    return request.getfixturevalue("real_gallery_collection" if is_real else "fake_gallery_collection")


@pytest.fixture
def indexed_collection(gallery_collection, tmp_path):
    """A writable copy of `gallery_collection`, which is also the default collection."""
    return Collection(shutil.copytree(gallery_collection.path, tmp_path / "collection"))


@pytest.fixture
def scans(gallery, tmp_path):
    """A writable directory with a.jpg, b.jpg and c.jpg."""
    directory = tmp_path / "scans"
    directory.mkdir()
    for stem, generator in {"a": "drips", "b": "dots", "c": "facets"}.items():
        shutil.copy(gallery / generator / f"{generator} 0.jpg", directory / f"{stem}.jpg")
    return directory


@pytest.fixture
def drawings(gallery, tmp_path):
    """A writable directory with x.jpg, y.jpg and z.jpg, none of which is in `scans`."""
    directory = tmp_path / "drawings"
    directory.mkdir()
    for stem, generator in {"x": "halftone", "y": "dots", "z": "facets"}.items():
        shutil.copy(gallery / generator / f"{generator} 1.jpg", directory / f"{stem}.jpg")
    return directory


@pytest.fixture
def collection():
    """The default collection, which is in `tmp_path` and is initially empty."""
    return Collection()


@pytest.fixture
def write_text_file(tmp_path):
    """A function that writes text to a file in `tmp_path`, without newline translation, and returns the path."""

    def write_text_file(text, name="catalogue.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(text.encode(encoding))
        return path

    return write_text_file


@pytest.fixture
def decoded_filenames(monkeypatch):
    """A list that records the name of each file that ingestion decodes after this fixture is set up."""
    filenames = []
    load_working_image = encoding.load_working_image

    def record_and_load(path, crop):
        filenames.append(path.name)
        return load_working_image(path, crop)

    monkeypatch.setattr(encoding, "load_working_image", record_and_load)
    return filenames


@pytest.fixture
def cli(tmp_path):
    """Run the command line in this process, in `tmp_path`, and assert that it exits with `status`."""

    def run_command(*arguments, status=0):
        command = ["sfumato", *map(str, arguments)]
        with (
            mock.patch.object(sys, "argv", command),
            contextlib.chdir(tmp_path),
            contextlib.redirect_stdout(io.StringIO()) as stdout,
            contextlib.redirect_stderr(io.StringIO()) as stderr,
            pytest.raises(SystemExit) as exit_info,
        ):
            main()
        result = subprocess.CompletedProcess(command, exit_info.value.code or 0, stdout.getvalue(), stderr.getvalue())
        assert result.returncode == status, result.stderr
        assert "Traceback" not in result.stderr
        return result

    return run_command


@pytest.fixture
def sfumato_command(request):
    """The arguments that start the command line in a subprocess, with the test's encoder."""
    if uses_real_encoder(request.node):
        return [sys.executable, "-m", "sfumato"]
    return [sys.executable, str(ROOT / "tests" / "fake_encoder.py")]


@pytest.fixture
def catalogued_collection(indexed_collection, write_text_file):
    """The gallery with a catalogue. Titles contain `MARKUP`, "dots 0" has a wrong style, and one row is unmatched."""
    styles = {"dots": "Pointillism", "facets": "Cubism", "halftone": "Pop Art"}
    catalogue = pd.DataFrame(
        {
            "file": f"{generator} {number}",
            "title": f"{MARKUP} {generator} {number}",
            "artist": f"Synthetic {generator.title()}",
            "date": 1880 + 20 * generator_index + number,
            "style": styles.get(generator),
            "valuation": f"secret {number}",
        }
        for generator_index, generator in enumerate(STYLE_GENERATORS)
        for number in range(10)
    )
    catalogue.loc[catalogue["file"] == "dots 0", "style"] = "Baroque"
    catalogue.loc[catalogue["file"] == "drips 9", "file"] = "drps 9"
    indexed_collection.add(catalogue=write_text_file(catalogue.to_csv(index=False)))
    return indexed_collection


@pytest.fixture
def start_server_process(tmp_path, sfumato_command):
    """A function that starts a serving command on a free loopback port, and returns its URL and its process.

    Teardown kills the processes, and asserts that none logged a traceback.
    """
    processes = []

    def start_server_process(*arguments):
        log_path = tmp_path / f"server {len(processes)}.log"
        command = [*sfumato_command, *map(str, arguments), "--port", "0"]
        with log_path.open("w") as log_file:
            process = subprocess.Popen(command, stderr=log_file, cwd=tmp_path)
        processes.append(process)
        while not (match := re.search(r"is at (http\S+) ", log_path.read_text())):
            assert process.poll() is None, log_path.read_text()
            time.sleep(0.05)
        return match[1], process

    yield start_server_process
    for process in processes:
        process.kill()
        process.wait()
    for log_path in tmp_path.glob("server *.log"):
        assert "Traceback" not in log_path.read_text()
