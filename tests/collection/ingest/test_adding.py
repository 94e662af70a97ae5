"""`Collection.add` on directories: unreadable files, duplicates, interruptions and concurrent runs."""

import os
import resource
import shutil
import signal
import sqlite3
import subprocess
import time
from contextlib import closing

import pandas as pd
import pytest
from PIL import Image, ImageDraw, ImageEnhance, ImageOps

from sfumato import Collection, SfumatoError
from sfumato.collection.ingest import encoding
from sfumato.collection.model import encoder_config
from sfumato.pictures.synthetic import STYLE_GENERATORS, generate_picture

GALLERY_SIZE = 50


def test_unchanged_files_are_not_decoded_again(indexed_collection, gallery, decoded_filenames):
    report = indexed_collection.add(gallery / "dots")
    assert report.added == 0
    assert report.unchanged == 10
    assert decoded_filenames == []
    assert indexed_collection.works()["folder"].value_counts().to_dict() == dict.fromkeys(STYLE_GENERATORS, 10)


def test_unreadable_files_are_reported_and_retried(collection, scans):
    valid_content = (scans / "a.jpg").read_bytes()
    for name in ("a.jpg", "a copy.jpg"):
        (scans / name).write_bytes(valid_content[:5000])
    non_unicode_path = scans / os.fsdecode(b"caf\xe9.jpg")
    non_unicode_path.write_bytes(valid_content)
    report = collection.add(scans)
    assert report.added == 2
    assert [failure["cause"].split(";")[0] for failure in report.unreadable] == [
        "is damaged or cut short",
        "is damaged or cut short",
        "has a name that is not valid Unicode",
    ]
    assert collection.problems()["problem"].tolist() == ["unreadable"] * 3

    (scans / "a.jpg").write_bytes(valid_content)
    (scans / "a copy.jpg").unlink()
    non_unicode_path.unlink()
    assert collection.add(scans).added == 1
    assert collection.problems().empty


def test_file_modified_during_decoding_is_not_stored(collection, scans, monkeypatch):
    load_working_image = encoding.load_working_image

    def load_after_overwrite(path, crop):
        generate_picture("dots", 9).save(path)
        return load_working_image(path, crop)

    monkeypatch.setattr(encoding, "load_working_image", load_after_overwrite)
    report = collection.add(scans / "a.jpg")
    assert "changed while" in report.unreadable[0]["cause"]


def test_non_picture_files_and_symlink_loops_are_skipped(collection, scans):
    (scans / "__MACOSX").mkdir()
    for name in (".DS_Store", "._a.jpg", "Thumbs.db", "notes.txt", "__MACOSX/a.jpg"):
        (scans / name).write_bytes(b"not a picture")
    (scans / "loop").symlink_to(scans)
    report = collection.add(scans)
    assert report.added == 3
    assert report.unreadable == []


def test_missing_or_empty_source_creates_no_collection(collection, tmp_path):
    with pytest.raises(SfumatoError, match="does not exist"):
        collection.add(tmp_path / "missing")
    (tmp_path / "empty").mkdir()
    with pytest.raises(SfumatoError, match="holds no pictures"):
        collection.add(tmp_path / "empty")
    with pytest.raises(SfumatoError, match="no collection"):
        collection.works()
    assert not collection.path.exists()


def test_duplicate_groups_contain_rescans_and_crops_but_not_similar_pictures(
    indexed_collection, gallery, scans, decoded_filenames
):
    original = Image.open(gallery / "dots" / "dots 0.jpg")
    original.crop((90, 20, 540, 380)).save(scans / "crop.jpg")
    ImageEnhance.Brightness(original.convert("L")).enhance(0.7).reduce(2).save(scans / "grey.jpg")
    ImageOps.expand(original, 50, "white").save(scans / "mat.png")
    indexed_collection.add(scans)
    assert sorted(decoded_filenames) == ["crop.jpg", "grey.jpg", "mat.png"]
    groups = indexed_collection.duplicates().groupby("duplicate_group")["path"]
    assert [set(map(os.path.basename, paths)) for _, paths in groups] == [
        {"dots 0.jpg", "b.jpg", "crop.jpg", "grey.jpg", "mat.png"},
        {"drips 0.jpg", "a.jpg"},
        {"facets 0.jpg", "c.jpg"},
    ]


def draw_museum_label():
    label = Image.new("RGB", (600, 400), "ivory")
    text = "CITY MUSEUM\nInventory No. 1954.32\nOil on canvas, 60 x 80 cm\nGift of the artist"
    ImageDraw.Draw(label).multiline_text((40, 70), text, "black", font_size=40, spacing=20)
    return label


def draw_colour_chart():
    chart = Image.new("RGB", (620, 420), (20, 20, 20))
    colour_rows = [
        ["sienna", "tan", "steelblue", "olive", "mediumpurple", "turquoise"],
        ["orange", "royalblue", "salmon", "purple", "yellowgreen", "gold"],
        ["navy", "green", "firebrick", "yellow", "orchid", "teal"],
        ["white", "silver", "darkgrey", "grey", "dimgrey", "black"],
    ]
    for row, colours in enumerate(colour_rows):
        for column, colour in enumerate(colours):
            left = 20 + column * 100
            top = 20 + row * 100
            ImageDraw.Draw(chart).rectangle((left, top, left + 80, top + 80), colour)
    return chart


@pytest.mark.real_encoder
def test_labels_colour_charts_and_versos_are_flagged(indexed_collection, tmp_path):
    directory = tmp_path / "extras"
    directory.mkdir()
    draw_museum_label().save(directory / "1.png")
    draw_colour_chart().save(directory / "2.png")
    generate_picture("drips", 50).save(directory / "3_verso.png")
    indexed_collection.add(directory)
    assert indexed_collection.works()["flag"].dropna().tolist() == ["label", "colour chart", "verso"]


def dump_database(collection):
    """Assert that the database passes SQLite's integrity check, and return its sorted SQL dump."""
    with closing(sqlite3.connect(collection.path / "collection.sqlite")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return sorted(database.iterdump())


def count_stored_files(collection):
    """Return the number of committed files, which is 0 until the database and its schema exist."""
    try:
        with closing(sqlite3.connect(f"file:{collection.path}/collection.sqlite?mode=ro", uri=True)) as database:
            return database.execute("SELECT count(*) FROM files").fetchone()[0]
    except sqlite3.OperationalError:
        return 0


@pytest.fixture
def start_add_process(sfumato_command, gallery, collection):
    """A function that starts a subprocess which adds `gallery` to `collection`."""

    def start_add_process(preexec_fn=None):
        command = [*sfumato_command, "add", gallery, "--collection", collection.path]
        return subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, preexec_fn=preexec_fn
        )

    return start_add_process


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT], ids=["SIGKILL", "SIGINT"])
def test_add_resumes_after_signal(start_add_process, gallery, gallery_collection, collection, signal_number):
    # A test run in the background ignores SIGINT, and the subprocess would inherit that.
    process = start_add_process(preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    while not count_stored_files(collection) and process.poll() is None:
        time.sleep(0.01)
    process.send_signal(signal_number)
    _, stderr = process.communicate()
    assert "Traceback" not in stderr
    stored_count = count_stored_files(collection)
    assert 0 < stored_count < GALLERY_SIZE
    assert collection.add(gallery).added == GALLERY_SIZE - stored_count
    assert dump_database(collection) == dump_database(gallery_collection)


def test_concurrent_adds_are_serialized(start_add_process, gallery_collection, collection):
    processes = [start_add_process() for _ in range(2)]
    outputs = [process.communicate()[0] for process in processes]
    added_counts = [int(output.split()[5]) for output in outputs]
    assert sorted(added_counts) == [0, GALLERY_SIZE]
    assert dump_database(collection) == dump_database(gallery_collection)


def test_add_resumes_after_disk_is_full(start_add_process, gallery, gallery_collection, collection):
    process = start_add_process(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (900_000, 900_000)))
    _, stderr = process.communicate()
    assert process.returncode == 1
    assert "space" in stderr
    assert "Traceback" not in stderr
    assert 0 < collection.add(gallery).added < GALLERY_SIZE
    assert dump_database(collection) == dump_database(gallery_collection)


def test_collection_from_newer_release_is_rejected_and_not_modified(indexed_collection, scans):
    with closing(sqlite3.connect(indexed_collection.path / "collection.sqlite")) as database:
        database.execute("PRAGMA user_version = 999")
    files_before = {path: path.read_bytes() for path in indexed_collection.path.rglob("*.*")}
    with pytest.raises(SfumatoError, match="newer release"):
        indexed_collection.works()
    with pytest.raises(SfumatoError, match="newer release"):
        indexed_collection.add(scans)
    assert {path: path.read_bytes() for path in indexed_collection.path.rglob("*.*")} == files_before


def test_add_requires_upgrade_when_stored_precision_is_unavailable(collection, scans, gallery, decoded_filenames):
    collection.add(scans)
    with closing(sqlite3.connect(collection.path / "collection.sqlite")) as database, database:
        database.execute("UPDATE settings SET value = 'siglip2-fast/other'")
        database.execute("UPDATE features SET setting = 'siglip2-fast/other' WHERE setting GLOB 'siglip2-*'")
    works_before = collection.works()
    with pytest.raises(SfumatoError, match=r"Collection\.upgrade\(\)"):
        collection.add(gallery / "halftone")

    assert collection.upgrade() == str(encoder_config.select_encoder_config())
    assert len(decoded_filenames) == 6
    pd.testing.assert_frame_equal(collection.works(), works_before)
    assert collection.add(gallery / "halftone").added == 10


def test_moved_collection_opens(indexed_collection, tmp_path):
    works_before = indexed_collection.works()
    new_directory = shutil.move(indexed_collection.path, tmp_path / "moved")
    pd.testing.assert_frame_equal(Collection(new_directory).works(), works_before)
