"""Smoke tests: run every benchmark at a tiny size on synthetic data, to keep it in step with the source."""

import runpy
import sys
from functools import partial

import pandas as pd
import pytest
import tiny_data
from conftest import ROOT, uses_real_encoder
from typer.testing import CliRunner

from sfumato import Collection
from sfumato.cli.app import app
from sfumato.collection.train.ensembles import PRESETS

BENCHMARKS_DIRECTORY = ROOT / "benchmarks"
# Substrings that the output of each script must contain.
EXPECTED_OUTPUT = {
    "commands": ["the same works as from the unbroken run: True; the same vectors: True", "1 titled", "TIFF, pyramid"],
    "scale": ["relink", "Recall@10 against exact search: 1.000"],
    "app": ["From a key press to the next triplet", "POST corrections"],
    "ensemble_paper": ["Table IV", "stack, two layers", "tested_on_cropped", "inception-tuned", "--head linear"],
    "portrait_paper": ["vgg16-triplet", "greyscale: 2 of 2", "Heat maps of likeness", "Answers to reach 75%"],
    "encoding": ["Whole process, classify", "24mp JPEGs", "baseline: ", "Cosine to f32: mean 0.99"],
    "quality": ["Artist top-1", "Cosine between the two, on the portraits: mean 0.9"],
    "styles": ["Old Master portraits (", "the same top style after JPEG 60", "given no style", "Crops grouped"],
    "kinds": ["Mean over the families", "Kind, the source left out"],
    "attribution": ["can be answered at 80% right", "The surest for anonymous works", "80% ranges cover"],
    "catalogues": ["Tate, both bounds: set aside 100.0%", "all 100.0% of 27", "by merged"],
    "scholarship": ["moved by a century", "planar_recessional", "Known links", "same_supplier", "A box of side"],
    "install": ["To the demo's first page", "The first search"],
}
# Modules that the scripts import or start.
HELPER_MODULES = {"common", "synthetic", "baseline", "atlas_peer", "rclip_peer"}
MARKERS = {
    "ensemble_paper": [pytest.mark.train],
    "portrait_paper": [pytest.mark.train],
    "encoding": [pytest.mark.train],
    "quality": [pytest.mark.train],
    "app": [pytest.mark.browser],
    "install": [pytest.mark.real_encoder],
}


@pytest.fixture(scope="module")
def data_directory(gallery, tmp_path_factory):
    return tiny_data.write(tmp_path_factory.mktemp("data"), gallery)


@pytest.fixture
def common_module(request, data_directory, sfumato_command, tmp_path_factory, monkeypatch):
    """A fresh import of benchmarks/common.py, configured for the tiny size and for the test's encoder."""
    # The benchmarks reuse the collections in SFUMATO_WORK, so each encoder needs a separate directory.
    encoder_kind = "real" if uses_real_encoder(request.node) else "fake"
    work_directory = tmp_path_factory.getbasetemp() / f"benchmarks-{encoder_kind}"
    work_directory.mkdir(exist_ok=True)
    monkeypatch.setenv("SFUMATO_DATA", str(data_directory))
    monkeypatch.setenv("SFUMATO_WORK", str(work_directory))
    monkeypatch.setenv("SFUMATO_TINY", "1")
    monkeypatch.delenv("SFUMATO_SIZES", raising=False)
    monkeypatch.syspath_prepend(BENCHMARKS_DIRECTORY)
    import common

    def run_in_process(*command):
        """Replace `run_timed`, because starting about sixty subprocesses would take minutes."""
        assert list(command[: len(sfumato_command)]) == sfumato_command
        arguments = [str(argument) for argument in command[len(sfumato_command) :]]
        result = CliRunner().invoke(app, arguments)
        assert result.exit_code == 0, (command, result.exception)
        return common.ProcessResult(seconds=1.0, peak_gigabytes=1.0, stdout=result.stdout)

    monkeypatch.setattr(common, "SFUMATO_COMMAND", sfumato_command)
    monkeypatch.setattr(common, "run_timed", run_in_process)
    yield common
    for script_path in BENCHMARKS_DIRECTORY.glob("*.py"):
        sys.modules.pop(script_path.stem, None)


@pytest.mark.parametrize("script", [pytest.param(script, marks=MARKERS.get(script, [])) for script in EXPECTED_OUTPUT])
def test_benchmark_prints_expected_output(common_module, script, monkeypatch, capsys):
    if script == "ensemble_paper":
        # The real members of these presets are gigabytes to download.
        for preset in ("paper5", "best"):
            monkeypatch.setitem(PRESETS, preset, [{}, {"encoder": "resnet18.a1_in1k:64", "head": "linear"}])
    if script == "app":
        # app.py expects the catalogue that scale.py adds, and this test may run without that one.
        from synthetic import build_synthetic_collection

        directory = build_synthetic_collection(common_module.COLLECTION_SIZES[0])
        Collection(directory / "collection").add(catalogue=directory / "catalogue.csv")
    monkeypatch.setattr(sys, "argv", [script])
    runpy.run_path(str(BENCHMARKS_DIRECTORY / f"{script}.py"), run_name="__main__")
    output = capsys.readouterr().out
    for expected in EXPECTED_OUTPUT[script]:
        assert expected in output


def test_every_benchmark_has_smoke_test():
    modules = {path.stem for path in BENCHMARKS_DIRECTORY.glob("*.py")}
    assert modules - HELPER_MODULES == set(EXPECTED_OUTPUT)


@pytest.mark.parametrize(
    ("arguments", "expected"), [([], ["first", "second", "third"]), (["third", "first"], ["first", "third"])]
)
def test_run_sections_runs_requested_sections_in_definition_order(common_module, arguments, expected, monkeypatch):
    calls = []
    monkeypatch.setattr(sys, "argv", ["script.py", *arguments])
    common_module.run_sections({name: partial(calls.append, name) for name in ("first", "second", "third")})
    assert calls == expected


def test_record_timing_replaces_row_with_same_job_and_size(common_module, tmp_path, monkeypatch):
    monkeypatch.setattr(common_module, "DOCS_DIRECTORY", tmp_path)
    common_module.record_timing("list, again", 1000, 9.0, 0.52)
    common_module.record_timing("GET sets", 100, 0.00123)
    common_module.record_timing("list, again", 100, 1.0, 0.2)
    common_module.record_timing("list, again", 1000, 4.567, 0.52)
    timings = pd.read_csv(tmp_path / "timings.csv").drop(columns="commit").fillna(0)
    assert timings.to_numpy().tolist() == [
        ["list, again", 100, 1.0, 0.2],
        ["list, again", 1000, 4.57, 0.5],
        ["GET sets", 100, 0.00123, 0],
    ]
