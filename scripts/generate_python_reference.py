"""Generate docs/python.md from the signatures and Google-style docstrings of the public API.

Run `python scripts/generate_python_reference.py` after changing any of them.
"""

import dataclasses
import inspect
import re
import sys
import textwrap
from annotationlib import Format, get_annotations, type_repr
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAliasType, get_origin, is_typeddict

import sfumato

OUTPUT_PATH = Path(__file__).parents[1] / "docs" / "python.md"
MAX_SIGNATURE_WIDTH = 100
INTRODUCTION = """\
# Python reference

This page describes the names that `import sfumato` provides. It is generated from their docstrings by
`python scripts/generate_python_reference.py`, so edit those instead. `sfumato.__version__` is the installed version, as
a string. The [researcher's guide](researchers.md) has worked examples."""
# The app's support methods return these classes, whose members are not public.
INTERNAL_CLASS_NAMES = {"AppPageSerializer", "PageSerializer", "Snapshot"}
SECTION_HEADING = re.compile(r"^(Args|Attributes|Returns|Yields|Raises):\n", re.MULTILINE)
SECTION_ENTRY = re.compile(r"^(\S[^:\n]*):\s+(.*(?:\n+ .*)*)", re.MULTILINE)
# In the source of `Collection`, a comment between two methods is the title of a task.
TASK_OR_METHOD = re.compile(r"^    (?:# (.+)\n\n|def ([a-z]\w*))", re.MULTILINE)


def format_signature(name: str, function: Any) -> str:
    """Return a code block with the signature of `function`, whose annotations are spelled as in the source."""
    signature = inspect.signature(function, annotation_format=Format.STRING)
    parameters = [parameter for parameter in signature.parameters.values() if parameter.name not in ("self", "cls")]
    signature = signature.replace(parameters=parameters)
    if function.__name__ == "__init__":
        signature = signature.replace(return_annotation=signature.empty)
    text = signature.format(max_width=MAX_SIGNATURE_WIDTH - len(name), quote_annotation_strings=False)
    # The tests execute the manual's `python` blocks, and a signature is not executable.
    return f"```text\n{name}{text}\n```"


def parse_docstring(documented: Any) -> tuple[str, dict[str, str]]:
    """Return the description in the docstring of `documented`, and the dedented text of each section by its heading."""
    docstring = inspect.cleandoc(documented.__doc__ or "")
    # A dataclass or NamedTuple without a docstring gets its signature as one, which includes private fields.
    if inspect.isclass(documented) and docstring.startswith(f"{documented.__name__}("):
        docstring = ""
    description, *parts = SECTION_HEADING.split(docstring)
    sections = {heading: textwrap.dedent(body).strip() for heading, body in zip(parts[::2], parts[1::2], strict=True)}
    return description.strip(), sections


def parse_entries(section: str) -> dict[str, str]:
    """Return the description of each name in an Args, Attributes or Raises section, on one line."""
    return {name: " ".join(description.split()) for name, description in SECTION_ENTRY.findall(section)}


def format_docstring(documented: Any, field_types: dict[str, str] | None = None) -> Iterator[str]:
    """Yield a docstring as Markdown paragraphs, and list `field_types` with their descriptions from its Attributes."""
    description, sections = parse_docstring(documented)
    yield description
    if field_types:
        # A TypedDict has its bases' keys, but not their docstrings.
        descriptions = collect_attribute_descriptions(documented)
        sections.pop("Attributes", None)
        yield "\n".join(
            f"- `{name}` (`{annotation}`): {descriptions.get(name, '')}".removesuffix(": ")
            for name, annotation in field_types.items()
        )
    for heading, section in sections.items():
        if heading in ("Returns", "Yields"):
            yield f"**{heading}:** {section}"
        else:
            yield f"**{heading}:**"
            yield "\n".join(f"- `{name}`: {text}" for name, text in parse_entries(section).items())


def collect_attribute_descriptions(cls: type) -> dict[str, str]:
    """Return the entries of the Attributes sections of `cls` and its base classes."""
    descriptions: dict[str, str] = {}
    for base in filter(inspect.isclass, getattr(cls, "__orig_bases__", ())):
        descriptions |= collect_attribute_descriptions(base)
    return descriptions | parse_entries(parse_docstring(cls)[1].get("Attributes", ""))


def get_field_types(cls: type) -> dict[str, str]:
    """Return the annotation of each public field of a dataclass, NamedTuple or TypedDict."""
    if not (dataclasses.is_dataclass(cls) or is_typeddict(cls) or issubclass(cls, tuple)):
        return {}
    annotations = get_annotations(cls, format=Format.STRING)
    return {name: annotation for name, annotation in annotations.items() if not name.startswith("_")}


def list_public_members(cls: type) -> dict[str, Any]:
    """Return the public methods and properties that `cls` itself defines."""
    return {
        name: member
        for name, member in vars(cls).items()
        if not name.startswith("_") and (inspect.isfunction(member) or isinstance(member, property))
    }


def format_function(name: str, function: Any, heading_level: int = 3) -> Iterator[str]:
    """Yield the heading, the signature and the docstring of a function, method or property."""
    yield f"{'#' * heading_level} `{name}`"
    if not isinstance(function, property):
        yield format_signature(name.rpartition(".")[2], function)
    yield from format_docstring(function)


def format_class(cls: type) -> Iterator[str]:
    """Yield the documentation of a result class, an options class or an exception."""
    yield f"### `{cls.__name__}`"
    if issubclass(cls, Exception):
        yield f"This is a subclass of `{cls.__bases__[0].__name__}`."
    yield from format_docstring(cls, get_field_types(cls))
    if not issubclass(cls, Exception):
        for name, member in list_public_members(cls).items():
            yield from format_function(f"{cls.__name__}.{name}", member, heading_level=4)


def group_methods_by_task() -> dict[str, list[str]]:
    """Return the names of the public methods of `Collection`, by the comment that precedes them in its source."""
    method_names_by_task: dict[str, list[str]] = {}
    method_names: list[str] = []
    for task, method_name in TASK_OR_METHOD.findall(inspect.getsource(sfumato.Collection)):
        if task:
            method_names = method_names_by_task.setdefault(task, [])
        else:
            method_names.append(method_name)
    return method_names_by_task


def collect_referenced_types(documented: Any, types_by_name: dict[str, Any]) -> None:
    """Add the Sfumato classes and type aliases in the annotations of `documented` to `types_by_name`, recursively."""
    if inspect.isclass(documented):
        annotations = get_field_types(documented)
        for member in filter(inspect.isfunction, list_public_members(documented).values()):
            collect_referenced_types(member, types_by_name)
    else:
        annotations = get_annotations(documented, format=Format.STRING)
    namespace = vars(sys.modules[documented.__module__])
    for name in re.findall(r"(?<![\w.])[A-Z]\w*", " ".join(annotations.values())):
        if name in types_by_name or name in INTERNAL_CLASS_NAMES or name in sfumato.__all__:
            continue
        value = namespace.get(name)
        is_ours = getattr(value, "__module__", "").startswith("sfumato.")
        if get_origin(value) or (is_ours and isinstance(value, TypeAliasType)):
            types_by_name[name] = value
        elif is_ours and inspect.isclass(value):
            types_by_name[name] = value
            collect_referenced_types(value, types_by_name)


def format_alias(name: str, alias: Any) -> str:
    """Return a list item that spells out a type alias, without module prefixes."""
    definition = type_repr(alias.__value__ if isinstance(alias, TypeAliasType) else alias)
    definition = re.sub(r"\b(?!os\.)(?:[a-z_]\w*\.)+(?=\w)", "", definition)
    return f"- `{name}` is `{definition}`."


def format_link(text: str, heading: str) -> str:
    """Return a Markdown link to a heading on this page."""
    anchor = re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
    return f"[{text}](#{anchor})"


def generate_page() -> str:
    """Return the content of docs/python.md."""
    public_objects = [getattr(sfumato, name) for name in sfumato.__all__]
    functions = list(filter(inspect.isfunction, public_objects))
    exceptions = [cls for cls in public_objects if inspect.isclass(cls) and issubclass(cls, Exception)]
    method_names_by_task = group_methods_by_task()
    types_by_name: dict[str, Any] = {}
    for documented in [*functions, sfumato.Collection]:
        collect_referenced_types(documented, types_by_name)
    types_by_name = dict(sorted(types_by_name.items()))
    classes = list(filter(inspect.isclass, types_by_name.values()))

    paragraphs_by_section: dict[str, list[str]] = {}
    index_rows = ["| Section | Names |", "|---|---|"]

    def add_section(title: str, headings: list[str], paragraphs: list[str]) -> None:
        links = [format_link(f"`{heading.removeprefix('Collection.')}`", heading) for heading in headings]
        index_rows.append(f"| {format_link(title, title)} | {', '.join(links)} |")
        paragraphs_by_section[title] = paragraphs

    add_section(
        "Functions",
        [function.__name__ for function in functions],
        [paragraph for function in functions for paragraph in format_function(function.__name__, function)],
    )
    constructor = format_signature("Collection", sfumato.Collection.__init__)
    add_section(
        "Opening a collection", ["Collection"], ["### `Collection`", constructor, *format_docstring(sfumato.Collection)]
    )
    for task, method_names in method_names_by_task.items():
        methods = {f"Collection.{name}": getattr(sfumato.Collection, name) for name in method_names}
        add_section(
            task, list(methods), [text for name, method in methods.items() for text in format_function(name, method)]
        )
    for title, section_classes in {"Results and options": classes, "Exceptions": exceptions}.items():
        add_section(
            title,
            [cls.__name__ for cls in section_classes],
            [paragraph for cls in section_classes for paragraph in format_class(cls)],
        )
    aliases = {name: value for name, value in types_by_name.items() if value not in classes}
    index_rows.append(
        f"| {format_link('Type aliases', 'Type aliases')} | {', '.join(f'`{name}`' for name in aliases)} |"
    )
    paragraphs_by_section["Type aliases"] = ["\n".join(format_alias(name, alias) for name, alias in aliases.items())]

    page = [INTRODUCTION, "\n".join(index_rows)]
    for title, paragraphs in paragraphs_by_section.items():
        page += [f"## {title}", *paragraphs]
    return "\n\n".join(filter(None, page)) + "\n"


if __name__ == "__main__":
    OUTPUT_PATH.write_text(generate_page(), encoding="utf-8", newline="\n")
