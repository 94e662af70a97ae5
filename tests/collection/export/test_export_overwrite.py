"""An export overwrites only an unmodified file that the same kind of export wrote."""

import shutil

import pytest

from sfumato import Collection, SfumatoError

EXPORT_FUNCTIONS = {
    "works": lambda collection, path, **options: collection.export(path, **options),
    "triplets": lambda collection, path, **options: collection.export_triplets(path, **options),
    "attributions": lambda collection, path, **options: collection.attributions(output=path, **options),
}


@pytest.fixture
def collection_with_triplet(catalogued_collection):
    catalogued_collection.answer(1, 2, 30, 1)
    return catalogued_collection


@pytest.mark.parametrize(
    ("first_kind", "second_kind"), [("triplets", "works"), ("works", "triplets"), ("works", "attributions")]
)
def test_export_of_another_kind_requires_overwrite(collection_with_triplet, tmp_path, first_kind, second_kind):
    path = tmp_path / "out.csv"
    for _ in range(2):  # An export may replace its own output.
        EXPORT_FUNCTIONS[first_kind](collection_with_triplet, path)
    content_before = path.read_bytes()
    with pytest.raises(SfumatoError, match="overwrite=True"):
        EXPORT_FUNCTIONS[second_kind](collection_with_triplet, path)
    assert path.read_bytes() == content_before

    EXPORT_FUNCTIONS[second_kind](collection_with_triplet, path, overwrite=True)
    assert path.read_bytes() != content_before


def test_works_export_does_not_overwrite_exported_vectors(indexed_collection, tmp_path):
    indexed_collection.export_vectors(tmp_path / "out.parquet")
    indexed_collection.export_vectors(tmp_path / "out.npy")
    for filename in ("out.parquet", "out.ids.csv"):
        with pytest.raises(SfumatoError, match="overwrite=True"):
            indexed_collection.export(tmp_path / filename)


def test_copy_of_an_export_is_not_overwritten(collection_with_triplet, tmp_path):
    collection_with_triplet.export(tmp_path / "out.csv")
    copy_path = shutil.copy(tmp_path / "out.csv", tmp_path / "copy.csv")
    with pytest.raises(SfumatoError, match="overwrite=True"):
        collection_with_triplet.export(copy_path)


def test_source_file_of_a_removed_picture_is_never_overwritten(collection, scans):
    collection.add(scans)
    collection.remove(scans / "a.jpg")
    content_before = (scans / "a.jpg").read_bytes()
    with pytest.raises(SfumatoError, match="source"):
        collection.map(output=scans / "a.jpg", overwrite=True)
    assert (scans / "a.jpg").read_bytes() == content_before


def test_report_inside_a_moved_collection_is_overwritten_unless_modified(indexed_collection, tmp_path):
    styles_by_picture_id = dict.fromkeys(range(11, 21), "Pointillism") | dict.fromkeys(range(31, 41), "Cubism")
    indexed_collection.correct_all("style", styles_by_picture_id)
    indexed_collection.evaluate("styles", report=indexed_collection.path / "reports" / "styles.html")
    moved_collection = Collection(indexed_collection.path.rename(tmp_path / "moved"))
    report_path = moved_collection.path / "reports" / "styles.html"
    moved_collection.evaluate("styles", report=report_path)

    report_path.write_text("With my notes")
    with pytest.raises(SfumatoError, match="overwrite=True"):
        moved_collection.evaluate("styles", report=report_path)
