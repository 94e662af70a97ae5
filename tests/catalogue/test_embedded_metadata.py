"""Extracting a work's title, artist and date from XMP and IPTC metadata."""

import struct

import pytest
import pyvips
from PIL import Image, TiffImagePlugin

from sfumato.catalogue.embedded_metadata import extract_embedded_fields

XML_NAMESPACES = (
    'xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:dc="http://purl.org/dc/elements/1.1/" '
    'xmlns:ps="http://ns.adobe.com/photoshop/1.0/" xmlns:xmp="http://ns.adobe.com/xap/1.0/" '
    'xmlns:e="http://iptc.org/std/Iptc4xmpExt/2008-02-29/"'
)
ARTWORK_XML = """<e:ArtworkOrObject><rdf:Bag><rdf:li rdf:parseType="Resource"><e:AOTitle>Owl</e:AOTitle>
    <e:AOCircaDateCreated>c. 1508</e:AOCircaDateCreated></rdf:li></rdf:Bag></e:ArtworkOrObject>"""
PHOTOGRAPHER_XML = "<ps:AuthorsPosition>Photographer</ps:AuthorsPosition>"
IPTC_OBJECT_NAME = 5
IPTC_DATE_CREATED = 55
IPTC_BYLINE = 80


def build_xmp(title="", creator="", date="", extra_xml=""):
    """Return the XMP packet of an image that was captured on 2020-03-04."""
    body = (
        f"<dc:title><rdf:Alt><rdf:li>{title}</rdf:li></rdf:Alt></dc:title><ps:DateCreated>{date}</ps:DateCreated>"
        f"<dc:creator><rdf:Seq><rdf:li>{creator}</rdf:li></rdf:Seq></dc:creator>{extra_xml}"
    )
    description = f'<rdf:Description xmp:CreateDate="2020-03-04T10:00:00">{body}</rdf:Description>'
    return f"<meta {XML_NAMESPACES}><rdf:RDF>{description}</rdf:RDF></meta>".encode()


def write_image_with_metadata(path, vips_field, metadata):
    image = pyvips.Image.black(16, 16, bands=3).copy()
    image.set_type(pyvips.GValue.blob_type, vips_field, metadata)
    image.write_to_file(str(path))
    return path


@pytest.mark.parametrize("suffix", ["jpg", "tif", "png", "webp"])
def test_xmp_is_read_from_every_format(tmp_path, suffix):
    path = write_image_with_metadata(tmp_path / f"a.{suffix}", "xmp-data", build_xmp("Hare", "Albrecht Dürer", "1502"))
    assert extract_embedded_fields(path) == {"title": "Hare", "artist": "Albrecht Dürer", "date": "1502"}


@pytest.mark.parametrize(
    ("xmp", "expected"),
    [
        pytest.param(build_xmp("IMG_0012", "Jane Doe", "2020-03-04T10:00:00"), {}, id="camera defaults"),
        pytest.param(
            build_xmp("Hare", "Albrecht Dürer", "2020-03-04"),
            {"title": "Hare", "artist": "Albrecht Dürer"},
            id="capture date",
        ),
        pytest.param(build_xmp("Hare", "Imaging Department", "2020"), {"title": "Hare"}, id="department"),
        pytest.param(build_xmp("Hare", "Jane Doe", extra_xml=PHOTOGRAPHER_XML), {"title": "Hare"}, id="photographer"),
        pytest.param(
            build_xmp("Gallery 3", "Jane Doe", "1985", ARTWORK_XML),
            {"title": "Owl", "date": "c. 1508"},
            id="artwork extension",
        ),
        pytest.param(build_xmp("Hare")[:-30], {}, id="truncated XML"),
        pytest.param(b'<!DOCTYPE m [<!ENTITY a "Hare">]>' + build_xmp("&a;"), {}, id="entity declaration"),
    ],
)
def test_invalid_xmp_and_fields_that_describe_the_photograph_are_ignored(tmp_path, xmp, expected):
    path = write_image_with_metadata(tmp_path / "a.jpg", "xmp-data", xmp)
    assert extract_embedded_fields(path) == expected


@pytest.mark.parametrize(("suffix", "encoding"), [("jpg", "utf-8"), ("jpg", "cp1252"), ("tif", "utf-8")])
def test_iptc_is_read(tmp_path, suffix, encoding):
    values = {IPTC_OBJECT_NAME: b"Hare", IPTC_DATE_CREATED: b"15020000", IPTC_BYLINE: "Albrecht Dürer".encode(encoding)}
    iptc = b"".join(struct.pack(">BBBH", 28, 2, tag, len(value)) + value for tag, value in values.items())
    path = tmp_path / f"a.{suffix}"
    if suffix == "jpg":
        photoshop_resource = b"Photoshop 3.0\x008BIM\4\4\0\0" + struct.pack(">I", len(iptc)) + iptc
        write_image_with_metadata(path, "iptc-data", photoshop_resource)
    else:
        tags = TiffImagePlugin.ImageFileDirectory_v2()
        tags[TiffImagePlugin.IPTC_NAA_CHUNK] = iptc
        Image.new("RGB", (8, 8)).save(path, tiffinfo=tags)
    assert extract_embedded_fields(path) == {"title": "Hare", "artist": "Albrecht Dürer", "date": "1502"}
