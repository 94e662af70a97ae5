"""A file that was replaced after it was added is never shown under the old record."""

import shutil

import pytest

from sfumato import PictureError, SfumatoError


@pytest.fixture
def replaced_collection(collection, scans):
    """Picture 1 was added from a.jpg, which then received the content of b.jpg."""
    collection.add(scans)
    shutil.copy(scans / "b.jpg", scans / "a.jpg")
    return collection


@pytest.mark.parametrize("picture_id", [1, 3], ids=["subject", "comparison"])
def test_dossier_treats_a_replaced_file_as_missing(replaced_collection, scans, picture_id):
    page_with_replaced_file = replaced_collection.dossier(picture_id)
    (scans / "a.jpg").unlink()
    # A variable, so that pytest does not diff two large pages on failure.
    is_identical = page_with_replaced_file == replaced_collection.dossier(picture_id)
    assert is_identical


def test_picture_falls_back_to_the_stored_thumbnail(replaced_collection, scans):
    picture_with_replaced_file = replaced_collection.picture(1)
    (scans / "a.jpg").unlink()
    assert picture_with_replaced_file == replaced_collection.picture(1)


def test_uncropped_picture_of_a_replaced_file_raises(replaced_collection):
    with pytest.raises(PictureError, match="has changed since it was added"):
        replaced_collection.picture(1, cropped=False)


def test_publish_with_a_replaced_file_raises(replaced_collection, tmp_path):
    with pytest.raises(SfumatoError, match="has changed since it was added"):
        replaced_collection.publish(tmp_path / "site")
