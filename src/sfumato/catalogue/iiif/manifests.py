"""Parse a IIIF manifest into a table of works and the pictures that are painted on its canvases."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from sfumato.catalogue.dates import FIRST_DIGITAL_YEAR, parse_date
from sfumato.catalogue.headers import MatchLevel, find_role_columns
from sfumato.catalogue.iiif.images import RemotePicture
from sfumato.catalogue.iiif.nodes import (
    Node,
    extract_text,
    get_first_node,
    get_node_id,
    get_node_type,
    list_nodes,
    to_list,
)
from sfumato.catalogue.readers import build_table_from_objects
from sfumato.catalogue.readers.limits import SizeLimits
from sfumato.catalogue.records import MAX_PICTURES_PER_WORK
from sfumato.catalogue.table import Table
from sfumato.pictures.discovery import PICTURE_SUFFIXES, is_url

FILE_COLUMN = "image_url"
MAX_LABEL_LENGTH = 200

# A date with at least this many digits is more precise than a year.
_MIN_SCAN_DATE_DIGITS = 6
# A media fragment such as "xywh=10,20,300,400" or "xywh=percent:0,0,50,50". The groups are "percent:" and the numbers.
_MEDIA_FRAGMENT = re.compile(r"xywh=(?:pixel:|(percent:))?([\d.]+(?:,[\d.]+){3})")
# The end of an Image API URL, such as "/10,20,300,400/max/90/default.jpg". The groups are the region and the rotation.
_IMAGE_REQUEST = re.compile(r"/((?:pct:)?[\d.]+(?:,[\d.]+){3}|full)/[^/]+/(!?[\d.]+)/\w+\.\w+$")
# The mark of the Image API in a service's type, profile or context: "ImageService3", ".../api/image/2/level1.json".
_IMAGE_API_MARKER = re.compile(r"ImageService|/image(-api)?/")

# The cells of one row, by column name.
Fields = dict[str, str]


@dataclass(frozen=True)
class Manifest:
    """The content of a manifest.

    Attributes:
        table: A row for each work, or None for a picture that was given without a manifest.
        pictures: The pictures of all canvases.
        notes: Messages for the user.
    """

    table: Table | None
    pictures: list[RemotePicture]
    notes: list[str] = field(default_factory=list)


def is_manifest_table(columns: list[str]) -> bool:
    """Return whether a table with `columns` was built by `parse_manifest`."""
    return "manifest" in columns and columns[-1] == FILE_COLUMN


def parse_manifest(source: str, manifest: Node) -> Manifest:
    """Parse a version 2 or 3 manifest from the URL or path `source`. Raise `SfumatoError` if it is too large."""
    sequences = list_nodes(manifest.get("sequences"))
    canvases = list_nodes(sequences[0].get("canvases") if sequences else manifest.get("items"))
    painted_canvases = []
    for canvas in canvases:
        if canvas_pictures := _list_canvas_pictures(canvas):
            painted_canvases.append((canvas, canvas_pictures))

    manifest_fields = _extract_fields(manifest, label_column="title")
    manifest_fields["manifest"] = source if is_url(source) else get_node_id(manifest)
    rows = _iter_rows(manifest_fields, painted_canvases)
    table = build_table_from_objects(source, rows, SizeLimits(source, len(json.dumps(manifest))))

    pictures = []
    labels: dict[str, str] = {}
    for canvas, canvas_pictures in painted_canvases:
        pictures += canvas_pictures
        label = extract_text(canvas.get("label"))
        labels |= {picture.url: label for picture in canvas_pictures}
    table = replace(
        table,
        columns=sorted(table.columns, key=lambda column: column == FILE_COLUMN),
        picture_labels={
            url: label[:MAX_LABEL_LENGTH] for url, label in labels.items() if label and not label.isdigit()
        },
    )
    empty_count = len(canvases) - len(painted_canvases)
    notes = [f"{source}: {empty_count:,} of its {len(canvases):,} canvases hold no picture."] if empty_count else []
    return Manifest(table, pictures, notes)


def _iter_rows(manifest_fields: Fields, painted_canvases: list[tuple[Node, list[RemotePicture]]]) -> Iterator[Fields]:
    """Yield a single row if the canvases are a few views of one work, and otherwise a row for each canvas."""
    canvas_fields = [_rename_scan_dates(_extract_fields(canvas, "canvas")) for canvas, _ in painted_canvases]
    file_cells = ["\n".join(dict.fromkeys(picture.url for picture in pictures)) for _, pictures in painted_canvases]
    if len(canvas_fields) <= MAX_PICTURES_PER_WORK and len(set(map(_build_work_key, canvas_fields))) == 1:
        # The manifest's fields come first in column order, and also take precedence.
        row = manifest_fields | _merge_fields(canvas_fields) | manifest_fields
        yield row | {FILE_COLUMN: "\n".join(dict.fromkeys(file_cells))}
        return
    for fields, file_cell in zip(canvas_fields, file_cells, strict=True):
        yield manifest_fields | fields | {FILE_COLUMN: file_cell}


def _build_work_key(fields: Fields) -> tuple[str, ...]:
    """Return the titles, artists and dates of a canvas. Canvases that differ only in other fields show one work."""
    columns = list(fields)
    return tuple(fields[column] for role in ("title", "artist", "date") for column in find_role_columns(role, columns))


def _rename_scan_dates(fields: Fields) -> Fields:
    """Prefix "scan " to each date column of a canvas that holds a recent day, so that it is not the work's date."""
    date_columns = find_role_columns("date", list(fields), MatchLevel.WEAK)
    scan_columns = [column for column in date_columns if _is_scan_date(fields[column])]
    return {f"scan {column}" if column in scan_columns else column: value for column, value in fields.items()}


def _is_scan_date(text: str) -> bool:
    """Return whether `text` is more precise than a year, and not before `FIRST_DIGITAL_YEAR`."""
    date_range = parse_date(text)
    if not date_range or len(re.findall(r"\d", text)) < _MIN_SCAN_DATE_DIGITS:
        return False
    return date_range.start is not None and date_range.start >= FIRST_DIGITAL_YEAR


def _merge_fields(canvas_fields: list[Fields]) -> Fields:
    """Return the distinct values of each column across the canvases, joined by "|"."""
    columns = dict.fromkeys(column for fields in canvas_fields for column in fields)
    return {
        column: "|".join(dict.fromkeys(fields[column] for fields in canvas_fields if column in fields))
        for column in columns
    }


def _list_canvas_pictures(canvas: Node) -> list[RemotePicture]:
    """Return the pictures that are painted on `canvas`. Of a choice, such as daylight or X-ray, return the default."""
    annotations = list_nodes(canvas.get("images"))
    for page in list_nodes(canvas.get("items")):
        annotations += list_nodes(page.get("items"))
    pictures = []
    for annotation in annotations:
        for body in list_nodes(annotation.get("body") or annotation.get("resource")):
            if get_node_type(body) == "Choice":
                body = get_first_node(body.get("default")) or get_first_node(body.get("items") or body.get("item"))
            is_specific_resource = get_node_type(body) == "SpecificResource"
            picture = _parse_specific_resource(body) if is_specific_resource else _parse_image(body)
            if picture:
                pictures.append(picture)
    return pictures


def _parse_image(image: Node) -> RemotePicture | None:
    """Return the picture of an image resource, or None if it has another type, or neither a URL nor a service."""
    url = get_node_id(image)
    service_url = _find_service_url(image)
    if get_node_type(image) not in ("Image", "") or not (is_url(url) or service_url):
        return None
    if not is_url(url):
        url = f"{service_url}/info.json"
    width = image.get("width")
    height = image.get("height")
    size = (width, height) if isinstance(width, int) and isinstance(height, int) and min(width, height) > 0 else None
    link_url, _, fragment = url.partition("#")
    if fragment_match := _MEDIA_FRAGMENT.fullmatch(fragment):
        return RemotePicture(url, link_url, service_url, size, _format_region(fragment_match), is_link_uncropped=True)
    request_match = _IMAGE_REQUEST.search(link_url.partition("?")[0])
    if service_url and request_match:
        return RemotePicture(url, link_url, service_url, size, region=request_match[1], rotation=request_match[2])
    return RemotePicture(url, link_url, service_url, size)


def _parse_specific_resource(resource: Node) -> RemotePicture | None:
    """Return a cropped or rotated picture. Each crop and rotation gets a distinct URL, under which it is stored."""
    source = resource.get("source") or resource.get("full")
    source_picture = _parse_image(get_first_node(source) or {"id": source})
    selectors = list_nodes(resource.get("selector"))
    # In version 2, the id may be a URL that serves the result. Other ids cannot be dereferenced.
    resource_id = get_node_id(resource)
    if selectors and is_url(resource_id) and resource_id.lower().endswith(tuple(PICTURE_SUFFIXES)):
        return RemotePicture(resource_id, resource_id)
    if not source_picture:
        return None
    for selector in selectors:
        if fragment_match := _MEDIA_FRAGMENT.fullmatch(str(selector.get("value"))):
            region = _format_region(fragment_match)
        elif get_node_type(selector) == "ImageApiSelector":
            region = str(selector.get("region", "full"))
        else:
            continue
        rotation = str(selector.get("rotation", 0))
        if source_picture.service_url:
            full_size = "max" if "ImageService3" in str(get_first_node(source).get("service")) else "full"
            url = f"{source_picture.service_url}/{region}/{full_size}/{rotation}/default.jpg"
        else:
            url = f"{source_picture.link_url}#{region}/{rotation}"
        return replace(source_picture, url=url, region=region, rotation=rotation, is_link_uncropped=True)
    return source_picture


def _format_region(fragment_match: re.Match[str]) -> str:
    """Return the Image API region for a match of `_MEDIA_FRAGMENT`."""
    percent_prefix, numbers = fragment_match.groups()
    return f"pct:{numbers}" if percent_prefix else numbers


def _find_service_url(image: Node) -> str | None:
    """Return the base URL of the first Image API service of `image`, or None."""
    for service in to_list(image.get("service")):
        url = get_node_id(service)
        description = ""
        if list_nodes(service):
            description = f"{get_node_type(service)} {service.get('profile')} {service.get('@context')}"
        base_url = url.removesuffix("/info.json").rstrip("/")
        is_image_api = _IMAGE_API_MARKER.search(description) or url.endswith("/info.json")
        if is_url(url) and (is_image_api or get_node_id(image).startswith(f"{base_url}/")):
            return base_url
    return None


def _extract_fields(node: Node, label_column: str) -> Fields:
    """Return the non-empty properties and metadata of a manifest or canvas, with its label under `label_column`."""
    required_statement = get_first_node(node.get("requiredStatement")).get("value") or node.get("attribution")
    fields = {
        label_column: extract_text(node.get("label")),
        "summary": extract_text(node.get("summary") or node.get("description")),
        "rights": "; ".join(map(get_node_id, to_list(node.get("rights") or node.get("license")))),
        "required_statement": extract_text(required_statement),
        "navDate": extract_text(node.get("navDate")),
    }
    metadata: dict[str, list[str]] = {}
    for entry in list_nodes(node.get("metadata")):
        label = extract_text(entry.get("label")).rstrip(": ")
        metadata.setdefault(label, []).append(extract_text(entry.get("value")))
    # Prefer a title from the metadata, because the label may be a number or a whole caption.
    if label_column == "title" and find_role_columns("title", list(metadata), MatchLevel.STRONG):
        fields["label"] = fields.pop("title")
    metadata_labels = {label.lower() for label in metadata}
    fields = {column: value for column, value in fields.items() if column not in metadata_labels}
    fields |= {label: "; ".join(values) for label, values in metadata.items()}
    return {column: value for column, value in fields.items() if column and value}
