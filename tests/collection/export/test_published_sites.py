"""A published site contains exactly the selected works and columns, and publishing overwrites no foreign file."""

import contextlib
import json
import shutil

import pytest
from file_helpers import (
    count_writes,
    find_words_in_files,
    read_directory_tree,
    read_published_works,
    simulate_kill,
    write_exif_tag,
)

from sfumato import Collection, SfumatoError

GIFTS_CSV = "File,Title,Name,Room\na.jpg,Tangle,Donor Alpha,1\nb.jpg,Lake,Donor Beta,1\nc.jpg,Unshown,Donor Gamma,2\n"
ARTISTS_CSV = "file,Name\nx,Judith Leyster\n"


@pytest.fixture
def donor_collection(collection, scans, write_text_file):
    """The scans with `GIFTS_CSV`, whose "Name" column holds the private names of donors."""
    collection.add(scans, write_text_file(GIFTS_CSV, "gifts.csv"))
    return collection


@pytest.fixture
def site(tmp_path):
    """The path for a site, in an empty parent directory."""
    (tmp_path / "www").mkdir()
    return tmp_path / "www" / "site"


@pytest.mark.parametrize("columns", [None, ["artist"], ["Name"]])
@pytest.mark.parametrize("order", ["donors first", "artists first"])
def test_donors_are_not_published_when_their_header_is_another_catalogues_artist_column(
    collection, scans, drawings, write_text_file, site, order, columns
):
    sources = [
        (scans, write_text_file(GIFTS_CSV, "gifts.csv"), {}),
        (drawings, write_text_file(ARTISTS_CSV, "artists.csv"), {"artist": "Name"}),
    ]
    if order == "artists first":
        sources.reverse()
    for directory, catalogue, column_roles in sources:
        collection.add(directory, catalogue, columns=column_roles)
    collection.correct(scans / "b.jpg", "Name", "Donor Corrected")
    collection.publish(site, columns=columns, max_side=64)
    assert find_words_in_files(site, "Donor", "Judith Leyster") == ["Judith Leyster"]


def test_filenames_are_not_published_under_a_shared_header(donor_collection, drawings, write_text_file, site):
    catalogue = write_text_file("Scan,File\nx,Dossier 12\n", "dossiers.csv")
    donor_collection.add(drawings, catalogue, columns={"file": "Scan"})
    donor_collection.publish(site, columns=["File"], max_side=64)
    assert find_words_in_files(site, "a.jpg", "b.jpg", "Dossier 12") == ["Dossier 12"]


def test_corrected_value_is_published_without_the_original_value(donor_collection, site):
    donor_collection.correct(1, "title", "Knot")
    donor_collection.publish(site, max_side=64)
    assert find_words_in_files(site, "Knot", "Tangle") == ["Knot"]


def test_each_work_is_published_with_the_title_from_its_catalogue(donor_collection, drawings, write_text_file, site):
    donor_collection.add(drawings, write_text_file("Bestand,Titel,Kunstenaar\nx,Knal,Judith Leyster\n", "dutch.csv"))
    donor_collection.publish(site, max_side=64)
    works = read_published_works(site)
    assert [works[picture_id]["title"] for picture_id in (1, 2, 4, 5)] == ["Tangle", "Lake", "Knal", "Untitled"]


def test_unselected_fields_are_not_published(collection, scans, write_text_file, site):
    collection.add(scans, write_text_file("file,title,artist,date\na,Tangle,Judith Leyster,1637\n"))
    collection.publish(site, columns=["title"], max_side=64)
    documents = [content for name, content in read_directory_tree(site / "api").items() if name.endswith(".json")]
    assert b"Leyster" not in b"".join(documents)
    atlas = json.loads((site / "api" / "atlas.json").read_text())
    assert 1637 not in (atlas["years"] or [])


@pytest.mark.parametrize(
    "text",
    [
        "Head of a man /recto/ and two hands /verso/",
        "https://library.example.org/#/asset/AB_103;prevRouteTS=1568655092099",
        "Inscribed C:\\D. 1630, see file:/42 and ~/~/",
    ],
)
def test_text_that_resembles_a_path_is_not_redacted(collection, scans, write_text_file, site, text):
    collection.add(scans, write_text_file(f'file,title,note\na,"{text}","{text}"\n'))
    collection.publish(site, columns=["title", "note"], max_side=64)
    work = read_published_works(site)[1]
    assert work["title"] == text
    assert [value for _, value in work["record"]] == [text, text]


def test_source_paths_are_redacted_and_surrounding_text_is_published(
    collection, scans, write_text_file, site, tmp_path
):
    lines = [
        "file,note",
        f"a,Before {scans / 'a.jpg'} after",
        f"b,From {tmp_path / 'catalogue.csv'}",
        f"c,See {scans / 'c.jpg'}",
    ]
    collection.add(scans, write_text_file("\n".join(lines) + "\n"))
    collection.publish(site, columns=["note"], max_side=64)
    assert find_words_in_files(site, str(tmp_path), "a.jpg", "Before", "after") == ["Before", "after"]


def test_picture_with_edited_exif_is_published_without_it(donor_collection, scans, site):
    write_exif_tag(scans / "a.jpg", value="Insured for a million")
    donor_collection.add(scans)
    donor_collection.publish(site, max_side=64)
    assert len(read_published_works(site)) == 3
    assert find_words_in_files(site, "Insured") == []


@pytest.mark.parametrize("site_exists", [False, True], ids=["new site", "existing site"])
def test_publish_after_a_killed_publish_succeeds_and_leaves_no_temporary_files(
    donor_collection, site, tmp_path, site_exists
):
    # Each call opens the collection again, as a new process would.
    def publish_subset(directory):
        return Collection(donor_collection.path).publish(directory, where={"Room": "1"}, max_side=64)

    def publish_everything(directory):
        return Collection(donor_collection.path).publish(directory, columns=["Title", "Name"], max_side=64)

    subset_site = tmp_path / "subset"
    publish_subset(subset_site)
    subset_files = set(read_directory_tree(subset_site))

    full_site = tmp_path / "full"
    if site_exists:
        publish_subset(full_site)
    else:
        # Fills the collection's caches, whose writes would otherwise be counted.
        Collection(donor_collection.path).publish(full_site, max_side=64)
        shutil.rmtree(full_site)
    write_count = count_writes(lambda: publish_everything(full_site))
    full_files = set(read_directory_tree(full_site))

    # The last writes move the temporary directory into place, so they are sampled more densely.
    write_indices = {*range(write_count // 4, write_count, write_count // 4), *range(write_count - 40, write_count, 5)}
    for write_index in sorted(write_indices):
        shutil.rmtree(site, ignore_errors=True)
        if site_exists:
            publish_subset(site)
        simulate_kill(lambda: publish_everything(site), write_index, site.parent, donor_collection.path)
        assert set(read_directory_tree(site)) <= full_files | subset_files, write_index

        assert publish_subset(site) == 2
        assert find_words_in_files(site.parent, "Donor", "Unshown") == [], write_index
        assert set(read_directory_tree(site.parent)) == {f"site/{name}" for name in subset_files}, write_index


def test_failed_publish_leaves_the_existing_site_unchanged(donor_collection, scans, drawings, site):
    donor_collection.publish(site, max_side=64)
    files_before = read_directory_tree(site.parent)
    shutil.copy(drawings / "x.jpg", scans / "c.jpg")
    with pytest.raises(SfumatoError, match=r"c\.jpg"):
        donor_collection.publish(site, columns=["Name"], max_side=80)
    assert read_directory_tree(site.parent) == files_before


def test_unrelated_website_is_not_overwritten(donor_collection, site):
    (site / "api").mkdir(parents=True)
    (site / "api" / "site.json").write_text('{"title": "Shop"}')
    (site / "index.html").write_text("Our shop")
    files_before = read_directory_tree(site)
    with pytest.raises(SfumatoError):
        donor_collection.publish(site)
    assert read_directory_tree(site) == files_before


def test_site_of_another_collection_is_not_overwritten(donor_collection, drawings, site, tmp_path):
    other_collection = Collection(tmp_path / "other")
    other_collection.add(drawings)
    other_collection.publish(site, max_side=64)
    files_before = read_directory_tree(site)
    with pytest.raises(SfumatoError):
        donor_collection.publish(site)
    assert read_directory_tree(site) == files_before


@pytest.mark.parametrize("filename", ["index.html", "static/base.css", "static/logo.svg", "api/works/3/essay.html"])
def test_file_that_the_user_modified_or_added_is_preserved(donor_collection, site, filename):
    donor_collection.publish(site, max_side=64)
    (site / filename).write_text("Written by the user")
    with contextlib.suppress(SfumatoError):
        donor_collection.publish(site, where={"Room": "1"}, max_side=64)
    assert (site / filename).read_text() == "Written by the user"


def test_moved_site_with_a_missing_file_can_be_republished(donor_collection, site):
    donor_collection.publish(site, max_side=64)
    (site / "api" / "atlas.json").unlink()
    moved_site = site.rename(site.with_name("moved"))
    assert donor_collection.publish(moved_site, where={"Room": "1"}, max_side=64) == 2
    assert sorted(read_published_works(moved_site)) == [1, 2]
    assert find_words_in_files(moved_site, "Unshown") == []


@pytest.mark.parametrize("change", ["catalogue forgotten", "column renamed"])
def test_corrected_donor_is_not_published_after_its_column_is_removed(
    donor_collection, drawings, write_text_file, site, tmp_path, change
):
    donor_collection.correct(1, "Name", "Donor Corrected")
    donor_collection.add(drawings, write_text_file(ARTISTS_CSV, "artists.csv"), columns={"artist": "Name"})
    if change == "catalogue forgotten":
        donor_collection.forget_catalogue(tmp_path / "gifts.csv")
    else:
        donor_collection.add(catalogue=write_text_file(GIFTS_CSV.replace("Name", "Giver"), "gifts.csv"))

    for columns in (None, ["Name"]):
        donor_collection.publish(site, columns=columns, max_side=64)
        assert find_words_in_files(site, "Donor", "Judith Leyster") == ["Judith Leyster"]
    assert donor_collection.works(results=False)["Name"][0] == "Donor Corrected"
