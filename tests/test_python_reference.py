"""Check that docs/python.md is current, and that the docstrings behind it are complete."""

import inspect
import runpy
from annotationlib import Format
from pathlib import Path

import pytest

import sfumato

GENERATOR = runpy.run_path(str(Path(__file__).parents[1] / "scripts" / "generate_python_reference.py"))
METHODS = GENERATOR["list_public_members"](sfumato.Collection)


@pytest.fixture(scope="module")
def page():
    return GENERATOR["OUTPUT_PATH"].read_text(encoding="utf-8")


def test_page_is_current(page):
    assert page == GENERATOR["generate_page"](), "Run `python scripts/generate_python_reference.py`."


def test_page_documents_every_public_name(page):
    method_names = [f"Collection.{name}" for name in dir(sfumato.Collection) if not name.startswith("_")]
    expected_names = {*sfumato.__all__, *method_names} - {"__version__"}
    assert {name for name in expected_names if f"### `{name}`\n" not in page} == set()


@pytest.mark.parametrize("method_name", METHODS)
def test_method_documents_its_parameters_and_result(method_name):
    method = METHODS[method_name]
    signature = inspect.signature(method, annotation_format=Format.STRING)
    _, sections = GENERATOR["parse_docstring"](method)
    documented_names = [name.lstrip("*") for name in GENERATOR["parse_entries"](sections.get("Args", ""))]
    assert ["self", *documented_names] == list(signature.parameters)
    assert ("Returns" in sections) == (signature.return_annotation != "None")
