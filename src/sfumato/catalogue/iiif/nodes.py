"""Accessors for IIIF JSON that accept both version 2 and version 3, and tolerate malformed values."""

import html
import re
from typing import Any

from sfumato.catalogue.table import format_cell

# A JSON object from a remote server, whose keys and value types cannot be relied on.
Node = dict[str, Any]

MAX_DOCUMENT_BYTES = 100_000_000

# HTML that ends a line, such as "<br/>" or "</p>".
_LINE_BREAK_TAG = re.compile(r"<br\b[^<>]*>|</(?:p|li|div)>", re.I)
# A known HTML tag, such as '<a href="...">'. Other text in angle brackets, such as "<untitled>", is content.
_HTML_TAG = re.compile(
    r"</?(?:a|b|i|u|p|em|strong|span|div|small|su[bp]|img|cite|[uo]l|li|font|h\d)(?:[\s/][^<>]*)?>", re.I
)
# An entity with its semicolon, such as "&amp;" or "&#233;". `html.unescape` alone would also change "?a=1&copy=2".
_HTML_ENTITY = re.compile(r"&#?\w{1,10};")


def get_node_type(node: Node) -> str:
    """Return the type of `node` without its namespace, such as "Manifest" for "sc:Manifest", or ""."""
    return str(node.get("type") or node.get("@type") or "").rpartition(":")[2]


def get_node_id(node: Any) -> str:
    """Return the id of `node`, which is an object or a bare URI, or ""."""
    node_id = (node.get("id") or node.get("@id")) if isinstance(node, dict) else node
    return format_cell(str(node_id or ""))


def to_list(value: Any) -> list[Any]:
    """Return a list unchanged, None as an empty list, and any other value as a list of one."""
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def list_nodes(value: Any) -> list[Node]:
    """Return the JSON objects in `value`, which is a single value or a list."""
    return [node for node in to_list(value) if isinstance(node, dict)]


def get_first_node(value: Any) -> Node:
    """Return the first JSON object in `value`, or an empty dict."""
    return next(iter(list_nodes(value)), {})


def extract_text(value: Any) -> str:
    """Return a multilingual value as plain text: in English, or else untagged, or else in its first language."""
    strings_by_language: dict[str, list[Any]] = {}
    for item in to_list(value):
        if not isinstance(item, dict):
            strings_by_language.setdefault("none", []).append(item)
        elif "@value" in item:  # Version 2.
            language = str(item.get("@language") or "none")
            strings_by_language.setdefault(language, []).append(item["@value"])
        else:  # A version 3 language map.
            strings_by_language |= {language: to_list(strings) for language, strings in item.items()}
    best_language = min(strings_by_language, key=lambda tag: (tag.split("-")[0] != "en", tag != "none"), default="")
    texts = (_strip_html(format_cell(string)) for string in strings_by_language.get(best_language, []))
    return "; ".join(text for text in texts if text)


def _strip_html(text: str) -> str:
    """Return `text` without markup. IIIF allows HTML only as a whole value, but servers put it anywhere."""
    plain_text = _HTML_TAG.sub("", _LINE_BREAK_TAG.sub("\n", text))
    if plain_text != text:
        lines = (" ".join(line.split()) for line in plain_text.split("\n"))
        plain_text = "\n".join(line for line in lines if line)
    return _HTML_ENTITY.sub(lambda match: html.unescape(match[0]), plain_text)
