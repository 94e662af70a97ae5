"""`add(titles_first=True)` stores records and thumbnails before it encodes any picture."""

import pandas as pd
import pytest

from sfumato import Collection
from sfumato.collection.ingest import add, reconcile

CATALOGUE = "file,title,date\na,Tangle,1950\nb,Lake,1885\nc,Violin,1912\n"


def raise_keyboard_interrupt(*_):
    raise KeyboardInterrupt


def test_works_are_viewable_and_editable_before_encoding(collection, scans, write_text_file, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(reconcile, "encode_stored_pictures", raise_keyboard_interrupt)
        with pytest.raises(KeyboardInterrupt):
            collection.add(scans, write_text_file(CATALOGUE), titles_first=True)
    serializer = collection.exhibit()
    atlas = serializer.serialize_atlas()
    assert atlas["waiting"] == 3
    assert atlas["years"] == [1950, 1885, 1912]
    works = [serializer.serialize_work(row) for row in range(3)]
    assert [work["title"] for work in works] == ["Tangle", "Lake", "Violin"]
    assert [work["style"] for work in works] == [None, None, None]
    assert collection.thumbnail(1).startswith(b"\xff\xd8")
    collection.correct(1, "title", "Knot")

    collection.add(scans)
    reference_collection = Collection(tmp_path / "reference")
    reference_collection.add(scans, write_text_file(CATALOGUE))
    reference_collection.correct(1, "title", "Knot")
    assert collection.exhibit().serialize_atlas()["waiting"] == 0
    pd.testing.assert_frame_equal(collection.works(), reference_collection.works())


def test_catalogue_row_is_joined_as_soon_as_its_file_is_read(collection, scans, write_text_file, monkeypatch):
    monkeypatch.setattr(add, "reassign_missing_to_copies", raise_keyboard_interrupt)
    with pytest.raises(KeyboardInterrupt):
        collection.add(scans, write_text_file(CATALOGUE), titles_first=True)
    serializer = collection.exhibit()
    assert [serializer.serialize_caption(row)["title"] for row in range(3)] == ["Tangle", "Lake", "Violin"]
