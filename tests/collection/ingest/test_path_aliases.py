"""One file that is reached by several paths is one picture."""

import builtins
import io
import os
import shutil
import unicodedata
from pathlib import Path

import pytest
import pyvips

from sfumato import SfumatoError

NFC_NAME = unicodedata.normalize("NFC", "Musée")
NFD_NAME = unicodedata.normalize("NFD", "Musée")


@pytest.fixture
def case_insensitive_disk(tmp_path, monkeypatch):
    """Make paths below `tmp_path` ignore letter case and Unicode form, as on macOS."""
    list_directory = os.listdir

    def get_key(name):
        return unicodedata.normalize("NFC", name).lower()

    def get_spelling_on_disk(path):
        if not isinstance(path, str | os.PathLike) or not str(path).startswith(f"{tmp_path}{os.sep}"):
            return path
        result = str(tmp_path)
        for part in Path(path).relative_to(tmp_path).parts:
            try:
                names = list_directory(result)
            except OSError:
                return path
            result += os.sep + next((name for name in names if get_key(name) == get_key(part)), part)
        return result

    def patch_function(owner, name):
        function = getattr(owner, name)
        monkeypatch.setattr(
            owner, name, lambda path, *args, **kwargs: function(get_spelling_on_disk(path), *args, **kwargs)
        )

    for owner, name in [(os, "stat"), (os, "lstat"), (os, "scandir"), (io, "open"), (builtins, "open")]:
        patch_function(owner, name)
    patch_function(pyvips.Source, "new_from_file")
    patch_function(pyvips.Image, "new_from_file")


@pytest.mark.parametrize(("name", "other_spelling"), [("Scans", "scans"), (NFD_NAME, NFC_NAME)], ids=["case", "NFD"])
def test_other_spelling_of_a_directory_adds_nothing(collection, scans, case_insensitive_disk, name, other_spelling):
    directory = scans.rename(scans.with_name(name))
    alias = scans.with_name(other_spelling)
    collection.add(directory)

    report = collection.add(alias)
    assert report.added == 0
    assert report.unchanged == 3
    assert collection.works()["path"].tolist() == [str(directory / f"{stem}.jpg") for stem in "abc"]

    collection.correct(alias / "B.JPG", "title", "Harbour")
    assert collection.works()["title"][1] == "Harbour"
    collection.remove(alias)
    assert collection.works().empty


def test_edited_file_under_another_spelling_is_not_added_again(collection, scans, case_insensitive_disk):
    collection.add(scans)
    with (scans / "a.jpg").open("ab") as file:
        file.write(b"comment")
    assert collection.add(scans.with_name("SCANS")).added == 0
    assert len(collection.works()) == 3


def test_other_spelling_of_a_catalogue_replaces_it(collection, scans, write_text_file, case_insensitive_disk):
    collection.add(scans, write_text_file("file,title\na.jpg,Mill\n", "Works.csv"))
    path = write_text_file("file,title\na.jpg,Windmill\n", "Works.csv")
    collection.add(catalogue=path.with_name("works.csv"))
    assert collection.catalogues()["source"].tolist() == [str(path)]
    assert collection.works()["title"][0] == "Windmill"


def test_names_that_differ_in_case_are_different_files_on_a_case_sensitive_disk(collection, scans):
    if (scans / "A.jpg").exists():
        pytest.skip("The disk is case-insensitive.")
    collection.add(scans)
    shutil.copy(scans / "a.jpg", scans / "A.jpg")
    assert collection.add(scans).added == 1


@pytest.mark.parametrize("order", ["target first", "link first", "together"])
@pytest.mark.parametrize("link_kind", ["directory", "file"])
def test_symlink_adds_nothing(collection, scans, tmp_path, link_kind, order):
    links = tmp_path / "links"
    links.mkdir()
    if link_kind == "directory":
        (links / "linked").symlink_to(scans)
    else:
        for path in scans.iterdir():
            (links / f"link to {path.name}").symlink_to(path)
    sources_by_order = {"target first": [scans, links], "link first": [links, scans], "together": [[links, scans]]}
    for _ in range(2):
        for sources in sources_by_order[order]:
            collection.add(sources)

    paths = collection.works()["path"]
    assert len(paths) == 3
    assert paths.str.startswith(str(links if order == "link first" else scans)).all()
    collection.correct(scans / "a.jpg", "title", "Mill")
    collection.correct(min(links.glob("**/*b.jpg", recurse_symlinks=True)), "title", "Quay")
    assert collection.works()["title"].tolist()[:2] == ["Mill", "Quay"]


@pytest.mark.parametrize(("name", "other_spelling"), [("Manner", "manner"), (NFC_NAME, NFD_NAME)], ids=["case", "NFD"])
def test_model_name_that_differs_only_in_case_is_refused(indexed_collection, name, other_spelling):
    indexed_collection.train_classifier("folder", name)
    with pytest.raises(SfumatoError, match="only in letter case"):
        indexed_collection.train_classifier("folder", other_spelling)
    assert [path.name for path in (indexed_collection.path / "models").iterdir()] == [name]
