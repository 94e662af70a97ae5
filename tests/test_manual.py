"""Run the manual's examples as they are written, on synthetic pictures with the file names that they use."""

import ast
import json
import re
import shlex
import shutil
from pathlib import Path

import httpx2
import nbclient
import nbformat
import numpy as np
import pandas as pd
import pytest
from conftest import ROOT
from huggingface_hub.constants import HF_HOME
from manual_outcomes import Example, find_check
from typer.testing import CliRunner

import sfumato
from sfumato.cli.app import app
from sfumato.store.paths import get_cache_directory

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# The pages whose examples need the train extra.
TRAIN_PAGES = {"recognition", "researchers"}
# Commands that are not run: installation, which CI itself does; those that need a IIIF server or a Ray cluster, which
# have their own tests; and those that need the real data sets.
SKIPPED_COMMAND_PATTERN = re.compile(r"python3 -m venv|scripts/test|example\.org|--ray|sfumato\.shipped")
# A cell that ends in one of these calls must display an image.
IMAGE_CALL_PATTERN = re.compile(r"works\.(works|similar|explain|draw_map)\(.*\)$")
DOCUMENTED_SERVER_URL = "http://127.0.0.1:8642/"


def read_code_blocks(page, language):
    """Return the contents of the fenced code blocks in `language` of a Markdown file."""
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def list_page_parameters(language):
    """Return a pytest parameter for each page that has an example in `language`."""
    return [
        pytest.param(page, id=page.stem, marks=[pytest.mark.train] if page.stem in TRAIN_PAGES else [])
        for page in PAGES
        if read_code_blocks(page, language)
    ]


def write_catalogue(image_paths):
    """Write works.xlsx for the gallery's 50 pictures, with one anonymous work and one row that matches no file."""
    filenames = [path.name for path in image_paths]
    styles = [path.parent.name for path in image_paths]
    artists = np.repeat(["Titian", "Tiziano Vecellio", "Jan Steen", "J. Steen", "Frans Hals"], 10)
    years = range(1600, 1650)
    catalogue = pd.DataFrame(
        {
            "file": filenames,
            "style": styles,
            "school": styles,
            "title": filenames,
            "split": np.resize(["train", "train", "train", "validation", "test"], 50),
            "artist": artists,
            "Made by": artists,
            "date": years,
            "Dated": years,
        }
    )
    catalogue.loc[11, "Made by"] = "Anonymous"
    catalogue.loc[49, "file"] = "lost.jpg"
    catalogue.to_excel("works.xlsx", index=False)


def write_triplets(path, filenames, count, negative_offset):
    """Write a triplet for each of the first `count` files.

    The positive is the adjacent file, which has the anchor's style. The negative is `negative_offset` files earlier.
    """
    triplets = [
        {"anchor": filenames[index], "1": filenames[index ^ 1], "2": filenames[index - negative_offset], "Positive": 1}
        for index in range(count)
    ]
    path.write_text(json.dumps(triplets))


@pytest.fixture
def docs_workspace(gallery, indexed_collection, tmp_path, monkeypatch):
    """The default collection, with the files that the examples name in the working and home directory."""
    monkeypatch.chdir(tmp_path)
    # The caches are under HOME by default, so they are pinned before HOME changes.
    monkeypatch.setenv("HF_HOME", str(HF_HOME))
    monkeypatch.setenv("SFUMATO_CACHE", str(get_cache_directory()))
    monkeypatch.setenv("HOME", str(tmp_path))
    indexed_collection.relink(gallery, shutil.copytree(gallery, tmp_path / "scans"))

    image_paths = sorted(gallery.glob("*/*.jpg"))
    for name in ("portrait.jpg", "other.jpg", "a.jpg", "scans/portrait.jpg", "new-scans/a.jpg"):
        Path(name).parent.mkdir(exist_ok=True)
        # The trailing bytes give the copy a distinct content hash.
        Path(name).write_bytes(image_paths[len(name)].read_bytes() + name.encode())
    write_catalogue(image_paths)
    write_triplets(Path("triplets.json"), [path.name for path in image_paths], count=30, negative_offset=15)
    indexed_collection.add(catalogue="works.xlsx")
    indexed_collection.import_triplets("triplets.json")
    indexed_collection.save_set("Spring show", [1, 2, 3])
    return indexed_collection


@pytest.mark.real_encoder
@pytest.mark.parametrize("page", list_page_parameters("sh"))
def test_shell_examples_have_documented_effect(page, docs_workspace, start_server_process, monkeypatch):
    # The app has its own tests, so `open` only adds the pictures here, and starts no server.
    monkeypatch.setattr(sfumato, "serve", lambda *_, adding: adding(), raising=False)
    for line in "".join(read_code_blocks(page, "sh")).splitlines():
        program, *arguments = shlex.split(line)
        if program == "curl":
            server_url, _ = start_server_process("serve")
            response = httpx2.get(arguments[0].replace(DOCUMENTED_SERVER_URL, server_url))
            assert response.raise_for_status().json()
        elif not SKIPPED_COMMAND_PATTERN.search(line):
            assert program == "sfumato", line
            result = CliRunner().invoke(app, arguments)
            assert result.exit_code == 0, (line, result.exception)
            if check_outcome := find_check(arguments):
                check_outcome(Example(arguments, docs_workspace))
            else:
                assert result.stdout.strip() or result.stderr.strip(), line


def create_pandora_dataset(gallery):
    """Copy synthetic images into `Pandora_18k`, in that data set's STYLE/ARTIST/FILE layout."""
    for style, generator in {"13_Fauvism": "dots", "14_Cubism": "facets"}.items():
        for index, path in enumerate(sorted((gallery / generator).iterdir())):
            forename = "Pieter" if index % 2 else "Anna"
            artist_directory = Path("Pandora_18k", style, f"{forename} {generator.title()}")
            artist_directory.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, artist_directory)


def create_portrait_dataset(gallery):
    """Write synthetic images, a catalogue and triplets under the file names of the portrait data set."""
    image_paths = sorted(gallery.glob("d*/* [0-3].jpg"))
    Path("portraits").mkdir()
    for path in image_paths:
        shutil.copy(path, "portraits")
    filenames = [path.name for path in image_paths]
    artists = [f"Synthetic {path.parent.name.title()}" for path in image_paths]
    pd.DataFrame({"filename": filenames, "first_artist": artists}).to_csv("ThePortraitDataset.csv", index=False)
    write_triplets(Path("6384_labels.json"), filenames, count=len(filenames), negative_offset=4)


def assert_cell_displays_result(cell):
    """Assert that the cell displays neither a default `repr` nor an empty table, and an image where one is due."""
    [mime_bundle] = [output.data for output in cell.outputs if output.output_type == "execute_result"]
    assert not re.match(r"<[\w.]+ object at|Empty DataFrame", mime_bundle["text/plain"]), cell.source
    if IMAGE_CALL_PATTERN.search(cell.source.strip()):
        has_inline_image = "data:image" in mime_bundle.get("text/html", "")
        assert has_inline_image or "image/jpeg" in mime_bundle or "image/png" in mime_bundle, cell.source


@pytest.mark.real_encoder
@pytest.mark.parametrize("page", list_page_parameters("python"))
def test_python_examples_run_in_notebook(page, docs_workspace, gallery):
    if page.stem == "researchers":
        # The guide's shell command creates the collection that its cells open.
        _, *arguments = shlex.split(read_code_blocks(page, "sh")[0])
        assert CliRunner().invoke(app, arguments).exit_code == 0
        create_pandora_dataset(gallery)
        create_portrait_dataset(gallery)
    cells = [nbformat.v4.new_code_cell(source) for source in read_code_blocks(page, "python")]
    notebook = nbformat.v4.new_notebook(cells=cells)
    nbclient.execute(notebook)
    # An exception in a display method becomes an error output, and does not stop execution.
    assert [output for cell in notebook.cells for output in cell.outputs if output.output_type == "error"] == []
    for cell in notebook.cells:
        if isinstance(ast.parse(cell.source).body[-1], ast.Expr):
            assert_cell_displays_result(cell)


def list_anchors(page):
    """Return the anchor that GitHub generates for each heading of a Markdown file."""
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_relative_links_resolve():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target_path = page.parent / target if target else page
            assert target_path.exists(), (page, target)
            if anchor:
                assert anchor in list_anchors(target_path), (page, anchor)
