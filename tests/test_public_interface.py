"""Compare the CLI, the HTTP API and the Python API with the snapshots in tests/snapshots.

The snapshots omit help text, descriptions, grouping, declaration order and Python annotations. After an intended
change, regenerate them with `python tests/test_public_interface.py` and review the diff.
"""

import inspect
import json
import tempfile
from annotationlib import Format
from pathlib import Path
from typing import Unpack, get_args, get_origin

import pytest
import typer

import sfumato
from sfumato.cli import app as cli_app
from sfumato.web.app import create_app
from sfumato.web.context import AppContext

SNAPSHOT_DIRECTORY = Path(__file__).parent / "snapshots"
OPENAPI_PROSE_KEYS = {"description", "summary", "tags", "title"}


def format_cli_parameter(parameter, context):
    """Return the type with its choices, the constraints, and the default of an argument or option."""
    parts = [parameter.display_type(context)]
    if parameter.multiple or parameter.nargs != 1:
        parts.append("repeatable" if parameter.multiple else f"nargs={parameter.nargs}")
    for attribute in ("min", "max", "envvar"):
        if (value := getattr(parameter, attribute)) is not None:
            parts.append(f"{attribute}={value}")
    parts.append("required" if parameter.required else f"default={json.dumps(parameter.default, default=str)}")
    return " ".join(parts)


def describe_command(command, command_path):
    """Yield a line for the command and for each of its parameters, and then those of its subcommands."""
    context = typer.Context(command)
    yield command_path
    arguments = [parameter for parameter in command.params if parameter.param_type_name == "argument"]
    for position, argument in enumerate(arguments, start=1):
        yield f"{command_path}: argument {position} {argument.name} {format_cli_parameter(argument, context)}"
    options = [parameter for parameter in command.params if parameter.param_type_name == "option"]
    for option in sorted(options, key=lambda option: sorted(option.opts)):
        flags = "/".join([*sorted(option.opts), *option.secondary_opts])
        yield f"{command_path}: {flags} {format_cli_parameter(option, context)}"
    for name, subcommand in sorted(getattr(command, "commands", {}).items()):
        yield from describe_command(subcommand, f"{command_path} {name}")


def describe_cli():
    return describe_command(typer.main.get_command(cli_app), "sfumato")


def strip_prose(node):
    """Remove descriptions and titles from an OpenAPI node, but keep properties that have those names."""
    if isinstance(node, list):
        return [strip_prose(item) for item in node]
    if not isinstance(node, dict):
        return node
    stripped = {}
    for key, value in node.items():
        if key == "properties":
            stripped[key] = {name: strip_prose(schema) for name, schema in value.items()}
        elif key == "default":
            stripped[key] = value
        elif key not in OPENAPI_PROSE_KEYS:
            stripped[key] = strip_prose(value)
    return stripped


def format_json(node):
    return json.dumps(node, sort_keys=True).replace("#/components/schemas/", "")


def describe_operation(operation):
    yield f"operationId {operation.pop('operationId')}"
    for parameter in operation.pop("parameters", []):
        yield f"{parameter.pop('in')} {parameter.pop('name')} {format_json(parameter)}"
    for status, response in operation.pop("responses").items():
        yield f"response {status} {format_json(response.get('content', {}))}"
    for key, value in operation.items():
        yield f"{key} {format_json(value)}"


def describe_openapi():
    with tempfile.TemporaryDirectory() as directory:
        document = strip_prose(create_app(AppContext(sfumato.Collection(directory))).openapi())
    for path, operations in sorted(document["paths"].items()):
        for method, operation in sorted(operations.items()):
            for line in sorted(describe_operation(operation)):
                yield f"{method.upper()} {path}: {line}"
    for name, schema in sorted(document["components"]["schemas"].items()):
        properties = schema.pop("properties", {})
        required = schema.pop("required", [])
        yield f"schema {name} {format_json(schema)}"
        for property_name, property_schema in sorted(properties.items()):
            presence = "required" if property_name in required else "optional"
            yield f"schema {name}.{property_name} {presence} {format_json(property_schema)}"


def describe_function(name, function):
    """Yield the signature without annotations, and a line for each keyword that a typed `**options` accepts."""
    signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
    parameters = signature.parameters.values()
    unannotated = [parameter.replace(annotation=parameter.empty) for parameter in parameters]
    yield f"{name}{inspect.Signature(unannotated)}"
    for parameter in parameters:
        if get_origin(parameter.annotation) is Unpack:
            [options] = get_args(parameter.annotation)
            for keyword in sorted(options.__required_keys__ | options.__optional_keys__):
                yield f"{name}: **{parameter.name} accepts {keyword}"


def describe_python_api():
    for name in sorted(sfumato.__all__):
        value = getattr(sfumato, name)
        if inspect.isfunction(value):
            yield from describe_function(name, value)
        else:
            yield f"class {name}" if inspect.isclass(value) else name
    for name, method in inspect.getmembers(sfumato.Collection, inspect.isfunction):
        if name == "__init__" or not name.startswith("_"):
            yield from describe_function(f"Collection.{name}", method)


SNAPSHOTS = {"cli.txt": describe_cli, "openapi.txt": describe_openapi, "python.txt": describe_python_api}


@pytest.mark.parametrize("file_name", SNAPSHOTS)
def test_interface_matches_its_snapshot(file_name):
    expected = (SNAPSHOT_DIRECTORY / file_name).read_text(encoding="utf-8").splitlines()
    actual = list(SNAPSHOTS[file_name]())
    assert actual == expected, "If this change is intended, run `python tests/test_public_interface.py`."


def write_snapshots():
    for file_name, describe_interface in SNAPSHOTS.items():
        text = "".join(f"{line}\n" for line in describe_interface())
        (SNAPSHOT_DIRECTORY / file_name).write_text(text, encoding="utf-8", newline="\n")


if __name__ == "__main__":
    write_snapshots()
