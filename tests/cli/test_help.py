"""Check the layout of `sfumato --help`."""

import re

import typer

from sfumato.cli import app


def test_help_lists_every_command_once_with_open_and_demo_first(cli):
    help_text = cli("--help").stdout
    command_sections = help_text.partition("Start the app:")[2]
    help_names = re.findall(r"^  (\w+) ", command_sections, re.MULTILINE)
    assert help_names[:2] == ["open", "demo"]
    assert sorted(help_names) == sorted(typer.main.get_command(app).commands)
