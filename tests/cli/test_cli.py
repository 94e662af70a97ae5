"""The command line, end to end, and its agreement with the reference documentation."""

import csv
import json
import re
import subprocess
import sys

import pytest
import typer
from conftest import ROOT

from sfumato import Collection
from sfumato.cli import app

REFERENCE_PATH = ROOT / "docs" / "reference.md"
# The reference documents these once, and omits them from the usage of each command.
GLOBAL_OPTIONS = {"--collection", "--format"}


@pytest.mark.real_encoder
def test_add_classify_search_train_remove_and_export(cli, gallery, write_text_file):
    # The title contains a spreadsheet formula, Rich markup and an ANSI escape sequence.
    catalogue = write_text_file('file;title\ndots 1;"=1+1 [red]\x1b[2J"\n')
    assert json.loads(cli("add", gallery, "--catalogue", catalogue, "--format", "json").stdout)["added"] == 50
    picture = gallery / "dots" / "dots 2.jpg"
    assert json.loads(cli("classify", picture, "--format", "json").stdout)[0]["labels"][0]["label"] == "Pointillism"
    assert "=1+1 [red] [2J" in cli("similar", picture).stdout
    search_rows = csv.DictReader(cli("search", "trees", "--format", "csv").stdout.splitlines())
    assert {row["title"][:5] for row in search_rows} == {"", "'=1+1"}

    assert "held out" in cli("train", "classifier", "--label", "folder", "--name", "mine").stdout
    classification_csv = cli("classify", picture, "--model", "mine", "--format", "csv").stdout
    assert classification_csv.split(",mine,")[1].startswith("dots")

    cli("remove", gallery / "drips")
    assert len(json.loads(cli("list", "--format", "json").stdout)) == 40
    assert "Wrote 40 rows" in cli("export", "works.xlsx").stderr


def test_edit_backup_restore_and_relink(cli, scans, write_text_file, tmp_path):
    catalogue = write_text_file("file,who\na,Jan Steen\nb,J. Steen\n")
    assert "joined 2 of 2 rows" in cli("add", scans, "--catalogue", catalogue, "--artist-column", "who").stderr
    assert "no record" in cli("problems").stdout
    assert "J. Steen" in cli("artists", "list").stdout

    cli("artists", "separate", "J. Steen")
    cli("correct", "3", "style", "Orphism")
    cli("crop", "1", "0,0,0.8,1")
    cli("vectors", "export", "v.npy")
    cli("vectors", "import", "v.npy", "--name", "mine")
    cli("duplicates")
    cli("backup", "all.zip")
    cli("restore", "all.zip", "--collection", "copy")

    restored_works = Collection(tmp_path / "copy").works()
    assert restored_works["artist_name"][1] == "J. Steen"
    assert restored_works["style"][2] == "Orphism"
    assert restored_works["crop"][0] == "0,0,0.8,1"
    assert "mine" in cli("models").stdout
    assert "artist: who" in cli("catalogues").stdout

    moved_directory = scans.rename(tmp_path / "moved")
    assert cli("relink", scans, moved_directory).stdout.split()[-2:] == ["3", "0"]


def test_failed_commands_report_the_error_and_create_no_collection(cli, tmp_path):
    assert cli("search", "trees", status=1).stderr.startswith("Error: There is no collection")
    assert "cannot be opened" in cli("classify", "gone.jpg", status=1).stdout
    assert not (tmp_path / "collection").exists()


def test_demo_does_not_modify_the_users_collection(cli, indexed_collection, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    result = cli("demo", "--no-serve", "--format", "json")
    works = json.loads(result.stdout)
    assert "synthetic" in result.stderr
    assert len(works) == 40
    assert all(work["most_like"].lower().startswith(work["manner"]) for work in works)
    assert len(indexed_collection.works()) == 50
    assert "keeps apart" in cli("demo", "--collection", indexed_collection.path, status=1).stderr


def test_importing_the_cli_loads_no_heavy_dependency():
    code = "import sys, sfumato.cli; print({'numpy', 'pandas', 'openvino', 'pyvips'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def iter_commands(group, prefix="sfumato"):
    """Yield the full name and the command object of every leaf command under `group`."""
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from iter_commands(command, f"{prefix} {name}")
        else:
            yield f"{prefix} {name}", command


def parse_documented_options(reference, command_name):
    """Return the options in the usage cell of `command_name`, including those of the option groups that it names."""

    def expand_option_group(match):
        return reference.split(f"| {match[0]} |")[1].split("\n")[0]

    [table_row] = re.findall(rf"^\| `{command_name}[ `].*", reference, re.MULTILINE)
    usage = re.sub("CATALOGUE|SELECTION|SPLIT|SCHEDULE", expand_option_group, table_row.split("` |")[0])
    return set(re.findall(r"--[a-z-]+", usage))


def test_reference_lists_every_command_and_option():
    reference = REFERENCE_PATH.read_text(encoding="utf-8")
    for name, command in iter_commands(typer.main.get_command(app)):
        parameter_names = {(parameter.secondary_opts or parameter.opts)[0] for parameter in command.params}
        expected = {option for option in parameter_names if option.startswith("--")} - GLOBAL_OPTIONS
        assert parse_documented_options(reference, name) == expected, name
