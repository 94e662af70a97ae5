"""CLI options and commands appear only in the `cli` wording of a hint, so the library and the app never show them."""

import ast
import re

import pytest
from conftest import ROOT

PACKAGE_DIRECTORY = ROOT / "src" / "sfumato"
CLI_SYNTAX = re.compile(r"(?<![\w-])--[a-z]{2}|(?:^|[\s`])sfumato [a-z{-]|`sfumato ")
MESSAGE_CONSTRUCTORS = {"SfumatoError", "NotListedError", "PictureError", "Note", "Hint"}


def iter_string_literals(node):
    """Yield the string literals below `node`, including parts of f-strings, except docstrings and `cli=` arguments."""
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    if is_docstring or (isinstance(node, ast.keyword) and node.arg == "cli"):
        return
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node
    for child in ast.iter_child_nodes(node):
        yield from iter_string_literals(child)


def find_cli_syntax(source, messages_only=False):
    """Return the line and text of each literal with CLI syntax: in all of `source`, or in errors, notes and hints."""
    roots = [ast.parse(source)]
    if messages_only:
        calls = [node for node in ast.walk(roots[0]) if isinstance(node, ast.Call)]
        roots = [call for call in calls if ast.unparse(call.func).rpartition(".")[2] in MESSAGE_CONSTRUCTORS]
    literals = {literal for root in roots for literal in iter_string_literals(root)}
    return sorted((literal.lineno, literal.value) for literal in literals if CLI_SYNTAX.search(literal.value))


@pytest.mark.parametrize("messages_only", [False, True])
@pytest.mark.parametrize(
    ("source", "expected_count"),
    [
        ('SfumatoError(f"{path} exists. Pass --overwrite.")', 1),
        ('SfumatoError("It is empty.", "Run `sfumato add`.")', 1),
        ('Note("It was skipped.", f"See `sfumato {command}`.")', 1),
        ('Hint(cli="Pass --label.", python="Pass --label.", app="Run `sfumato add`.")', 2),
        ('SfumatoError("It exists.", Hint(cli="Pass --overwrite.", python="Pass overwrite=True."))', 0),
    ],
)
def test_scan_detects_cli_syntax_outside_cli_wording(source, expected_count, messages_only):
    assert len(find_cli_syntax(source, messages_only)) == expected_count


def test_only_cli_wording_contains_options_or_commands():
    """Outside command-line modules, scan every literal, because a message may be built in a constant or variable."""
    paths = sorted(PACKAGE_DIRECTORY.rglob("*.py"))
    assert PACKAGE_DIRECTORY / "hints.py" in paths
    violations = []
    for path in paths:
        relative_path = path.relative_to(PACKAGE_DIRECTORY)
        is_cli_module = relative_path.parts[0] == "cli" or relative_path.name == "__main__.py"
        for line_number, text in find_cli_syntax(path.read_text(encoding="utf-8"), messages_only=is_cli_module):
            violations.append(f"{relative_path}:{line_number}: {text}")
    assert not violations, "\n".join(violations)
