"""Read the raw XMP, IPTC and EXIF fields that are embedded in a picture file."""

import os
import struct
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, fromstring

import pyvips

MAX_BLOCK_BYTES = 10_000_000

_RDF = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}"
_LANGUAGE_ATTRIBUTE = "{http://www.w3.org/XML/1998/namespace}lang"
_PREFIXES_BY_NAMESPACE = {
    "http://purl.org/dc/elements/1.1/": "dc",
    "http://ns.adobe.com/xap/1.0/": "xmp",
    "http://ns.adobe.com/photoshop/1.0/": "photoshop",
    "http://ns.adobe.com/exif/1.0/": "exif",
    "http://iptc.org/std/Iptc4xmpExt/2008-02-29/": "artwork",
}
# The XMP names of the datasets in the application record of IPTC IIM, the predecessor of XMP.
_FIELD_NAMES_BY_IPTC_DATASET = {
    5: "dc:title",
    55: "photoshop:DateCreated",
    80: "dc:creator",
    85: "photoshop:AuthorsPosition",
    105: "photoshop:Headline",
    116: "dc:rights",
}
_IPTC_APPLICATION_RECORD = 2
_IPTC_TAG_MARKER = b"\x1c"
# The header of a dataset has the tag marker, the record number, the dataset number and the size of the value.
_IPTC_HEADER = struct.Struct(">xBBH")
# The signature and id of the Photoshop image resource that contains IPTC data.
_PHOTOSHOP_IPTC_RESOURCE = b"8BIM\x04\x04"
_FIELD_NAMES_BY_EXIF_TAG = {"exif-ifd2-DateTimeOriginal": "exif:DateTimeOriginal", "exif-ifd0-Make": "exif:Make"}

# The values of each field, by a prefixed name such as "dc:title".
MetadataFields = dict[str, list[str]]


def read_metadata(path: Path) -> MetadataFields:
    """Return the metadata fields of the file at `path`. XMP takes precedence over IPTC, and both over EXIF.

    A damaged block contributes no fields. The result is empty if the file is unreadable or has only EXIF fields.
    """
    try:
        image = pyvips.Image.new_from_source(pyvips.Source.new_from_file(os.fsencode(path)), "", access="sequential")
    except pyvips.Error:
        return {}
    fields = _parse_iptc(_get_metadata_block(image, "iptc-data")) | _parse_xmp(_get_metadata_block(image, "xmp-data"))
    if not fields:
        return {}
    return _read_exif_fields(image) | fields


def _get_metadata_block(image: pyvips.Image, name: str) -> bytes:
    """Return up to `MAX_BLOCK_BYTES` of the libvips metadata item `name`. The result is empty if there is none."""
    return image.get(name)[:MAX_BLOCK_BYTES] if image.get_typeof(name) else b""


def _read_exif_fields(image: pyvips.Image) -> MetadataFields:
    """Return the capture date and the camera make of `image`, or no fields if either is not valid UTF-8."""
    try:
        # libvips appends a description of the tag in parentheses to each value.
        return {
            field_name: [image.get(tag).partition(" (")[0]]
            for tag, field_name in _FIELD_NAMES_BY_EXIF_TAG.items()
            if image.get_typeof(tag)
        }
    except UnicodeDecodeError:
        return {}


def _parse_xmp(packet: bytes) -> MetadataFields:
    """Return the non-empty properties of an XMP packet in the supported namespaces. The first occurrence is kept."""
    # Valid XMP has no document type declaration, and the entities of one could expand without limit.
    if b"<!DOCTYPE" in packet:
        return {}
    try:
        root = fromstring(packet.strip(b"\0 \r\n"))
    except ParseError, LookupError, ValueError:
        return {}
    fields: MetadataFields = {}
    for element in _iter_property_containers(root):
        attribute_properties = [(tag, [value]) for tag, value in element.items()]
        child_properties = [(child.tag, _get_property_values(child)) for child in element]
        for tag, raw_values in attribute_properties + child_properties:
            # ElementTree spells a qualified name as "{namespace}name".
            namespace, _, name = tag[1:].partition("}")
            values = [value.strip() for value in raw_values if value.strip()]
            if namespace in _PREFIXES_BY_NAMESPACE and values:
                fields.setdefault(f"{_PREFIXES_BY_NAMESPACE[namespace]}:{name}", values)
    return fields


def _iter_property_containers(root: Element) -> Iterator[Element]:
    """Yield each top-level `rdf:Description`, followed by the elements of its first `ArtworkOrObject` structure.

    Other nested structures, such as the editing history, are skipped because they reuse the top-level property names.
    """
    for description in root.iterfind(f".//{_RDF}RDF/{_RDF}Description"):
        yield description
        artwork = description.find(f"{{*}}ArtworkOrObject/*/{_RDF}li")
        if artwork is not None:
            yield artwork
            yield from artwork.findall(f"{_RDF}Description")


def _get_property_values(element: Element) -> list[str]:
    """Return the text or the array items of an XMP property. Of language alternatives, return the default or first."""
    if alternatives := element.findall(f"{_RDF}Alt/{_RDF}li"):
        defaults = (item for item in alternatives if item.get(_LANGUAGE_ATTRIBUTE) == "x-default")
        return [next(defaults, alternatives[0]).text or ""]
    if array_items := element.findall(f"*/{_RDF}li"):
        return [item.text or "" for item in array_items]
    return [element.text or ""]


def _parse_iptc(block: bytes) -> MetadataFields:
    """Return the non-empty supported datasets of an IPTC IIM block, under their XMP names."""
    fields: MetadataFields = defaultdict(list)
    offset = _find_first_iptc_dataset(block)
    while block.startswith(_IPTC_TAG_MARKER, offset) and offset + _IPTC_HEADER.size <= len(block):
        record, dataset, value_size = _IPTC_HEADER.unpack_from(block, offset)
        value_offset = offset + _IPTC_HEADER.size
        offset = value_offset + value_size
        if record == _IPTC_APPLICATION_RECORD and dataset in _FIELD_NAMES_BY_IPTC_DATASET:
            text = _decode_iptc_text(block[value_offset:offset])
            if text:
                fields[_FIELD_NAMES_BY_IPTC_DATASET[dataset]].append(text)
    return dict(fields)


def _find_first_iptc_dataset(block: bytes) -> int:
    """Return the offset of the first dataset in `block`. It is 0 unless they are wrapped in a Photoshop resource.

    A JPEG uses that wrapper. Its id is followed by a Pascal string, padded to an even length, and a four-byte size.
    """
    resource_offset = block.find(_PHOTOSHOP_IPTC_RESOURCE)
    name_offset = resource_offset + len(_PHOTOSHOP_IPTC_RESOURCE)
    if resource_offset < 0 or name_offset >= len(block):
        return 0
    padded_name_size = (block[name_offset] + 2) // 2 * 2
    return name_offset + padded_name_size + 4


def _decode_iptc_text(value: bytes) -> str:
    """Decode `value` as UTF-8, or else as the Windows-1252 of older software. Files rarely declare their encoding."""
    try:
        text = value.decode()
    except UnicodeDecodeError:
        text = value.decode("cp1252", "replace")
    return text.strip("\0 ")
