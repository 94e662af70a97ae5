"""Collections under Windows ACLs, on UNC paths and on network drives. Each behaviour is injected."""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path, PurePosixPath, PureWindowsPath
from types import SimpleNamespace
from urllib.parse import unquote, urlsplit

import psutil
import pytest

from sfumato import Collection, SfumatoError
from sfumato.store.database import build_immutable_uri
from sfumato.store.filesystems import is_on_network_drive


@pytest.fixture
def set_mount_table(monkeypatch):
    """Return a function that replaces the mount table with a mapping from mount point to filesystem type."""

    def set_mount_table(types):
        mounts = [SimpleNamespace(mountpoint=str(path), fstype=fstype) for path, fstype in types.items()]
        monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)
        is_on_network_drive.cache_clear()

    yield set_mount_table
    is_on_network_drive.cache_clear()


def read_journal_mode(collection):
    with closing(sqlite3.connect(collection.path / "collection.sqlite")) as database:
        return database.execute("PRAGMA journal_mode").fetchone()[0]


def test_collection_opens_read_only_when_only_an_acl_denies_writes(indexed_collection, monkeypatch):
    real_open = os.open

    def open_unless_writing(path, flags, *arguments, **options):
        if flags & (os.O_WRONLY | os.O_RDWR) and Path(path).is_relative_to(indexed_collection.path):
            raise PermissionError(13, "Access is denied")
        return real_open(path, flags, *arguments, **options)

    expected = indexed_collection.similar(1)["picture_id"].tolist()
    monkeypatch.setattr(os, "access", lambda *_, **__: True)
    monkeypatch.setattr(os, "open", open_unless_writing)
    reopened = Collection(indexed_collection.path)
    assert reopened.similar(1)["picture_id"].tolist() == expected
    with pytest.raises(SfumatoError, match="permissions"):
        reopened.correct(1, "title", "Knot")


@pytest.mark.parametrize("path", [r"\\server\share\Musée #1\collection.sqlite", r"C:\100% art?\collection.sqlite"])
def test_uri_of_a_windows_path_has_no_authority(path):
    uri = urlsplit(build_immutable_uri(PureWindowsPath(path)))
    assert uri.netloc == ""
    assert unquote(uri.path) == path


def test_sqlite_opens_a_path_that_starts_with_two_slashes(tmp_path):
    path = tmp_path / "100% #1?.sqlite"
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 7")
    with closing(sqlite3.connect(build_immutable_uri(PurePosixPath(f"/{path}")), uri=True)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (7,)


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        (PureWindowsPath(r"\\server\share\art"), True),
        (PureWindowsPath(r"\\?\UNC\server\share\art"), True),
        (PureWindowsPath(r"C:\art"), False),
        (PureWindowsPath(r"\\?\C:\art"), False),
        (PurePosixPath("/Volumes/Museum/art"), True),
        (PurePosixPath("/Volumes/Museum 2/art"), False),
        (PurePosixPath("/home/art"), True),
        (PurePosixPath("/home/local/art"), False),
        (PurePosixPath("/mnt"), True),
    ],
)
def test_network_drive_is_detected(set_mount_table, path, expected):
    set_mount_table(
        {"/": "apfs", "/Volumes/Museum": "smbfs", "/home": "nfs4", "/home/local": "ext4", "/mnt": "fuse.sshfs"}
    )
    assert is_on_network_drive(path) is expected


def test_new_collection_on_a_network_drive_uses_a_rollback_journal(set_mount_table, scans, tmp_path):
    set_mount_table({tmp_path / "share": "cifs"})
    collection = Collection(tmp_path / "share" / "collection")
    assert collection.add(scans).added == 3
    assert len(collection.similar(1)) == 2
    assert read_journal_mode(collection) == "delete"

    collection.backup(tmp_path / "backup.zip")
    collection.restore(tmp_path / "backup.zip", replace=True)
    assert read_journal_mode(collection) == "delete"


def test_collection_copied_to_a_network_drive_keeps_the_changes_in_its_log(
    set_mount_table, indexed_collection, tmp_path
):
    set_mount_table({tmp_path / "share": "smbfs"})
    assert read_journal_mode(indexed_collection) == "wal"
    # An open connection prevents the checkpoint that would empty the log.
    with closing(sqlite3.connect(indexed_collection.path / "collection.sqlite")) as database:
        database.execute("PRAGMA user_version")
        indexed_collection.correct(1, "title", "Knot")
        copy = Collection(
            shutil.copytree(indexed_collection.path, tmp_path / "share", ignore=shutil.ignore_patterns("*-shm"))
        )
    assert (copy.path / "collection.sqlite-wal").stat().st_size > 0

    assert copy.works()["title"][0] == "Knot"
    assert read_journal_mode(copy) == "delete"
    assert list(copy.path.glob("collection.sqlite-*")) == []
