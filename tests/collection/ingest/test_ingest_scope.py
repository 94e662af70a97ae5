"""`add` fetches only the URLs that the user requested, and skips the files that Sfumato wrote."""

import shutil

import pytest
from file_helpers import get_values_by_stem
from test_iiif import iiif_server  # noqa: F401

from sfumato import Collection, SfumatoError


@pytest.fixture
def server(iiif_server):  # noqa: F811
    """The loopback server, under a name that does not shadow the import."""
    return iiif_server


@pytest.mark.parametrize("header", ["Image page", "image_url", "Photo", "File"])
def test_url_column_is_not_fetched_when_sources_are_passed(server, collection, scans, write_text_file, header):
    rows = "".join(f"Title {number},{server.picture(f'/object/{number}')}\n" for number in range(3))
    try:
        collection.add(scans, write_text_file(f"title,{header}\n{rows}"))
    except SfumatoError as error:
        assert 'columns={"file": ...}' in str(error)
    assert server.requests == []


def test_url_among_file_names_is_not_fetched(server, collection, scans, write_text_file):
    url = server.picture("/lost.jpg")
    collection.add(scans, write_text_file(f"file,title\na.jpg,Tangle\n{url},Lost\n"))
    assert server.requests == []
    assert get_values_by_stem(collection, "title") == {"a": "Tangle"}


def test_catalogue_that_matches_stored_pictures_fetches_nothing(server, collection, scans, write_text_file):
    collection.add(scans)
    rows = "".join(f"{name},Title {name},{server.picture(f'/object/{number}')}\n" for number, name in enumerate("abc"))
    collection.add(catalogue=write_text_file(f"Number,title,Image page\n{rows}"))
    assert server.requests == []
    assert len(get_values_by_stem(collection, "title")) == 3


def test_urls_in_explicit_file_column_are_fetched(server, collection, scans, write_text_file):
    url = server.picture("/object/1")
    collection.add(scans, write_text_file(f"title,Image page\nFetched,{url}\n"), columns={"file": "Image page"})
    assert collection.works().set_index("path").loc[url, "title"] == "Fetched"


@pytest.mark.parametrize("site_path", ["site", "www/spring show"])
def test_published_site_inside_source_directory_is_skipped(collection, scans, site_path):
    collection.add(scans)
    collection.publish(scans / site_path, max_side=100)
    assert collection.add(scans).added == 0
    shutil.copytree(scans / site_path, scans / "last year's site")
    assert collection.add(scans).added == 0
    assert get_values_by_stem(collection, "picture_id") == {"a": 1, "b": 2, "c": 3}


def test_exported_map_inside_source_directory_is_skipped(collection, scans):
    collection.add(scans)
    collection.map(output=scans / "map.png")
    assert collection.add(scans).added == 0


def test_collection_inside_source_directory_is_skipped(server, scans):
    collection = Collection(scans / "collection")
    collection.add([scans, server.picture("/remote.jpg")])
    (collection.path / "extra.jpg").write_bytes(collection.picture(1))
    assert collection.add(scans).added == 0
