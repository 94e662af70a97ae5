"""Behaviour of Windows, macOS and network storage, injected."""

import mimetypes
import os
import shutil
import sys
from importlib.metadata import version
from types import SimpleNamespace

import pytest
import typer.core
from starlette.testclient import TestClient

import sfumato
from sfumato.cli import main
from sfumato.web.app import create_app
from sfumato.web.context import AppContext


def test_version_is_that_of_the_distribution(cli):
    assert sfumato.__version__ == version("sfumato")
    assert cli("--version").stdout == f"sfumato {version('sfumato')}\n"


def test_brackets_in_an_argument_are_not_expanded_on_windows(collection, scans, tmp_path, monkeypatch):
    shutil.copytree(scans, tmp_path / "Scans 2")
    directory = scans.rename(tmp_path / "Scans [2019]")
    monkeypatch.setattr(typer.core, "os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    monkeypatch.setattr(sys, "argv", ["sfumato", "add", str(directory)])
    with pytest.raises(SystemExit, match="0"):
        main()
    assert collection.works()["path"].tolist() == [str(directory / f"{stem}.jpg") for stem in "abc"]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/", "text/html"),
        ("/static/base.css", "text/css"),
        ("/static/main.js", "text/javascript"),
        ("/static/icon.svg", "image/svg+xml"),
    ],
)
def test_media_types_do_not_depend_on_the_windows_registry(collection, path, expected):
    for suffix in (".html", ".css", ".js", ".svg"):
        mimetypes.add_type("text/plain", suffix)
    context = AppContext(collection)
    with context.temporary_directory, TestClient(create_app(context), base_url="http://127.0.0.1") as client:
        assert client.get(path).headers["Content-Type"].partition(";")[0] == expected


@pytest.mark.parametrize("name", ["#recycle", "@Recycle", "#snapshot", "$Recycle.Bin", "Photos Library.photoslibrary"])
def test_system_directories_are_skipped(collection, scans, write_text_file, name):
    (scans / name).mkdir()
    shutil.copy(scans / "b.jpg", scans / name / "a.jpg")
    report = collection.add(scans, write_text_file("file,title\na.jpg,Mill\n"))
    assert report.added == 3
    assert report.unjoined_rows == 0


def test_icloud_placeholder_is_unreadable_until_it_is_downloaded(collection, scans, tmp_path):
    evicted = (scans / "a.jpg").rename(tmp_path / "a.jpg")
    for name in (".a.jpg.icloud", ".b.jpg.icloud", ".notes.pdf.icloud"):
        (scans / name).write_bytes(b"bplist00")
    report = collection.add(scans)
    assert report.added == 2
    assert report.other_files == {".pdf": 1}
    [unreadable] = report.unreadable
    assert unreadable["path"] == str(scans / "a.jpg")
    assert "iCloud" in unreadable["cause"]
    assert collection.problems().to_csv().count("iCloud") == 1

    evicted.rename(scans / "a.jpg")
    assert collection.add(scans).added == 1
    assert collection.problems().empty
