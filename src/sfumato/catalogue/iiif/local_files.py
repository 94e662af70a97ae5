"""Read manifests, collections and lists of URLs from local files."""

import json
import re
from pathlib import Path

from sfumato.catalogue.iiif.nodes import MAX_DOCUMENT_BYTES, Node, get_node_type
from sfumato.catalogue.readers import read_text
from sfumato.errors import SfumatoError
from sfumato.hints import Hint
from sfumato.pictures.discovery import is_url

IIIF_FILE_SUFFIXES = (".json", ".jsonld", ".txt")

_CONTEXT_SEARCH_BYTES = 2000
# The start of a JSON object, but not of a list, whose context is the Presentation API. Slashes may be escaped:
# {"@context": "http:\/\/iiif.io\/api\/presentation\/2\/context.json"
_PRESENTATION_CONTEXT = re.compile(rb'[^\[]*"@context"[^{]*iiif\.io\\?/api\\?/presentation')


def is_iiif_file(path: Path) -> bool:
    """Return whether `path` is a JSON file that starts with the Presentation API's context, as a manifest must."""
    if path.suffix.lower() not in (".json", ".jsonld") or not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(_PRESENTATION_CONTEXT.match(file.read(_CONTEXT_SEARCH_BYTES)))


def read_iiif_file(path: Path) -> Node:
    """Return the manifest or collection in `path`. A list of URLs, as JSON or one per line, becomes a collection.

    Raises:
        SfumatoError: The file is too large, or holds anything else.
    """
    if path.stat().st_size > MAX_DOCUMENT_BYTES:
        raise SfumatoError(f"{path} is over {MAX_DOCUMENT_BYTES / 1e6:,.0f} MB.", "Add its parts one at a time.")
    text = read_text(path, None)
    if text.lstrip().startswith(("{", "[")):
        return _parse_json_document(path, text)
    return {"type": "Collection", "items": _parse_url_list(path, text)}


def _parse_json_document(path: Path, text: str) -> Node:
    """Return the manifest or collection in `text`, or a collection of the URLs in its top-level list."""
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise SfumatoError(f"{path} is not valid JSON.", "Save it again.") from error
    if isinstance(document, dict) and get_node_type(document) in ("Manifest", "Collection"):
        return document
    if isinstance(document, list) and all(map(is_url, document)):
        return {"type": "Collection", "items": document}
    hint = Hint(
        cli="If it is a catalogue, give --catalogue.",
        python="If it is a catalogue, pass it as `catalogue`.",
        app="If it is a catalogue, choose it as the catalogue.",
    )
    raise SfumatoError(f"{path} is not a IIIF manifest or collection.", hint)


def _parse_url_list(path: Path, text: str) -> list[str]:
    """Return the URL on each line, skipping blank lines, "#" comments, and any title before the first URL."""
    hint = Hint(
        cli="Give one a line, or a catalogue with --catalogue.",
        python="Give one a line, or pass a catalogue as `catalogue`.",
        app="Give one a line.",
    )
    urls: list[str] = []
    first_invalid_line = None
    for line_number, raw_line in enumerate(text.splitlines(), 1):
        line = raw_line.strip().strip('"')
        if not line or line.startswith("#"):
            continue
        if is_url(line):
            urls.append(line)
        elif urls:
            raise SfumatoError(f"{path}, line {line_number}: not a URL.", hint)
        elif first_invalid_line is None:
            first_invalid_line = line_number
    if not urls:
        raise SfumatoError(f"{path}, line {first_invalid_line or 1}: not a URL.", hint)
    return urls
