"""A stateful property test: random sequences of adds, file changes, decisions, kills and publishes, against a model.

Every generated value contains the letter of its painting, so that a value on the wrong work or in the wrong site is
detected. For a longer, randomized run, set SFUMATO_STATE_MACHINE_EXAMPLES to the number of sequences.
"""

import functools
import itertools
import os
import re
import shutil
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
from file_helpers import (
    read_directory_tree,
    read_published_works,
    resave_image,
    rotate_image,
    simulate_kill,
    swap_files,
    write_exif_tag,
)
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from sfumato import Collection

# The gallery picture of each painting, by its letter. The spare ones are introduced by the "replace" file change.
INITIAL_PICTURES = {"a": "drips 0", "b": "dots 0", "c": "facets 0", "x": "halftone 1", "y": "dots 1", "z": "facets 1"}
SPARE_PICTURES = {"m": "drips 2", "n": "halftone 3"}
LETTERS_BY_DEPARTMENT = {"paintings": "abc", "drawings": "xyz"}
# The "Name" column holds donors in the catalogue of paintings, and artists in that of drawings.
HEADERS_BY_DEPARTMENT = {
    "paintings": ["File", "Title", "Name", "Room"],
    "drawings": ["Bestand", "Titel", "Name", "Zaal"],
}
ARTISTS = {"x": "Judith Leyster", "y": "Frans Hals", "z": "Jan Steen"}
# Matches every value and file name that the state machine generates.
VALUE_PATTERN = re.compile("|".join([r"(?:title|style|donor)_[a-z]_\d+", r"scan-\d+", *ARTISTS.values()]))

PAINTING_INDICES = st.integers(0, 7)


def build_kill_strategy(max_write_index):
    """Return a strategy for the index of the write call at which an action is killed, or None for no kill."""
    return st.none() | st.integers(0, max_write_index)


@dataclass(eq=False)
class Painting:
    """The expected state of one painting.

    Attributes:
        paths: Its files, of which all but the first are copies.
        record: Its catalogue values, by column of `Collection.works`.
        decisions: Its corrections and its crop, by column of `Collection.works`.
        removed_picture_id: Its picture id while it is removed, and otherwise None.
    """

    letter: str
    paths: list[Path]
    record: dict[str, str] = field(default_factory=dict)
    decisions: dict[str, str] = field(default_factory=dict)
    removed_picture_id: int | None = None

    @property
    def is_removed(self):
        return self.removed_picture_id is not None

    @property
    def has_copy(self):
        return len(self.paths) > 1

    def get_value(self, column):
        return self.decisions.get(column) or self.record.get(column)


class CollectionStateMachine(RuleBasedStateMachine):
    """Applies each rule to both a real collection and the model, which is a list of `Painting`."""

    def __init__(self, picture_directory):
        """Start with six pictures and one catalogue. `picture_directory` holds LETTER.jpg for each painting."""
        super().__init__()
        self.picture_directory = picture_directory
        self.root = Path(tempfile.mkdtemp()).resolve()
        self.scans = self.root / "scans"
        self.site = self.root / "www" / "site"
        self.site.parent.mkdir()
        self.counter = itertools.count(100)

        self.paintings = []
        self.spare_letters = list(SPARE_PICTURES)
        self.catalogue_rows = {}  # For each department, the (file name, painting) of each row.
        self.published_paintings = []
        self.answer_count = 0
        self.has_unscanned_changes = False

        for department, letters in LETTERS_BY_DEPARTMENT.items():
            (self.scans / department).mkdir(parents=True)
            for letter in letters:
                self.create_painting(letter, self.generate_path(self.scans / department))
        self.collection = Collection(self.root / "collection")
        self.collection.add(self.scans)
        self.add_catalogue("paintings", is_renamed=False, is_revised=False, kill_index=None)

    def teardown(self):
        shutil.rmtree(self.root)

    def generate_path(self, directory):
        return directory / f"scan-{next(self.counter)}.jpg"

    def generate_value(self, kind, painting):
        return f"{kind}_{painting.letter}_{next(self.counter)}"

    def create_painting(self, letter, path):
        shutil.copy(self.picture_directory / f"{letter}.jpg", path)
        self.paintings.append(Painting(letter, [path]))

    def list_selectable_paintings(self, include_removed=False):
        """Return the paintings that have exactly one file, whose path therefore identifies the picture."""
        return [
            painting
            for painting in self.paintings
            if not painting.has_copy and (include_removed or not painting.is_removed)
        ]

    def select_painting(self, index, include_removed=False):
        candidates = self.list_selectable_paintings(include_removed)
        return candidates[index % len(candidates)]

    def has_surplus_paintings(self):
        """Return whether three selectable paintings, enough for a triplet, remain if one is copied or removed."""
        return len(self.list_selectable_paintings()) > 3

    def kill_action(self, action, kill_index, *other_directories):
        """Kill `action` at write call `kill_index` and reopen the collection. Do nothing if `kill_index` is None."""
        if kill_index is not None:
            simulate_kill(action, kill_index, self.collection.path, *other_directories)
            self.collection = Collection(self.collection.path)

    def scan_changed_files(self):
        if self.has_unscanned_changes:
            self.add_pictures(kill_index=None)

    def get_works_by_path(self):
        return self.collection.works(results=False).set_index("path")

    def get_picture_id(self, painting):
        return int(self.get_works_by_path().loc[str(painting.paths[0]), "picture_id"])

    def find_decision_ids(self, value_prefix):
        decisions = self.collection.decisions()
        has_prefix = decisions["value"].astype("str").str.startswith(value_prefix, na=False)
        return decisions.loc[has_prefix, "decision_id"].tolist()

    @rule(kill_index=build_kill_strategy(120))
    def add_pictures(self, kill_index):
        self.kill_action(lambda: self.collection.add(self.scans), kill_index)
        self.collection.add(self.scans)
        self.has_unscanned_changes = False

    @rule(
        department=st.sampled_from(list(HEADERS_BY_DEPARTMENT)),
        is_renamed=st.booleans(),
        is_revised=st.booleans(),
        kill_index=build_kill_strategy(120),
    )
    def add_catalogue(self, department, is_renamed, is_revised, kill_index):
        """Add a department's catalogue, whose rows keep their initial file names. A revision changes one title."""
        self.scan_changed_files()
        column_roles = {}
        if department not in self.catalogue_rows:
            letters = LETTERS_BY_DEPARTMENT[department]
            paintings = [painting for painting in self.paintings if painting.letter in letters]
            if any(painting.has_copy or painting.is_removed for painting in paintings):
                return
            self.catalogue_rows[department] = [(painting.paths[0].name, painting) for painting in paintings]
            if department == "drawings":
                column_roles = {"artist": "Name"}
            for painting in paintings:
                artist = ARTISTS.get(painting.letter)
                name = artist or self.generate_value("donor", painting)
                painting.record = {"title": self.generate_value("title", painting), "Name": name, "artist": artist}
        elif is_revised:
            _, painting = self.catalogue_rows[department][0]
            painting.record["title"] = self.generate_value("title", painting)

        rows = [
            (filename, painting.record["title"], painting.record["Name"], "1")
            for filename, painting in self.catalogue_rows[department]
        ]
        path = self.root / (f"list {next(self.counter)}.csv" if is_renamed else "list.csv")
        pd.DataFrame(rows, columns=HEADERS_BY_DEPARTMENT[department]).to_csv(path, index=False)
        self.kill_action(lambda: self.collection.add(catalogue=path, columns=column_roles), kill_index)
        self.collection.add(catalogue=path, columns=column_roles)
        assert len(self.collection.catalogues()) == len(self.catalogue_rows)

    @rule(index=PAINTING_INDICES, change=st.sampled_from(["rename", "edit EXIF", "rotate", "replace", "swap"]))
    def apply_file_change(self, index, change):
        """Change a file on disk. "replace" renames it and writes a spare painting to its old path."""
        painting = self.select_painting(index, include_removed=True)
        [path] = painting.paths
        if change == "edit EXIF":
            write_exif_tag(path, value=str(next(self.counter)))
        elif change == "rotate":
            rotate_image(path)
        elif change == "swap":
            other_painting = self.select_painting(index + 1, include_removed=True)
            swap_files(path, other_painting.paths[0])
            painting.paths, other_painting.paths = other_painting.paths, painting.paths
        else:
            painting.paths = [path.rename(self.generate_path(path.parent))]
            if change == "replace" and self.spare_letters:
                self.create_painting(self.spare_letters.pop(), path)
        self.has_unscanned_changes = True

    @precondition(has_surplus_paintings)
    @rule(index=PAINTING_INDICES)
    def copy_file(self, index):
        painting = self.select_painting(index)
        [path] = painting.paths
        painting.paths.append(shutil.copy(path, self.generate_path(path.parent)))
        self.has_unscanned_changes = True

    @precondition(lambda self: any(painting.has_copy for painting in self.paintings))
    @rule(path_index=st.sampled_from([0, 1]), scan_first=st.booleans())
    def delete_original_or_copy(self, path_index, scan_first):
        if scan_first:
            self.scan_changed_files()
        painting = next(painting for painting in self.paintings if painting.has_copy)
        painting.paths.pop(path_index).unlink()
        self.has_unscanned_changes = True

    @rule(index=PAINTING_INDICES, column=st.sampled_from(["title", "style"]), kill_index=build_kill_strategy(20))
    def correct_value(self, index, column, kill_index):
        self.scan_changed_files()
        painting = self.select_painting(index)
        value = self.generate_value(column, painting)
        apply_correction = functools.partial(self.collection.correct, painting.paths[0], column, value)
        if kill_index is None:
            apply_correction()
            painting.decisions[column] = value
        else:
            self.kill_action(apply_correction, kill_index)
            # The invariants check that a killed correction is atomic: if it is listed, it is also applied.
            if self.find_decision_ids(value):
                painting.decisions[column] = value

    @rule(index=PAINTING_INDICES, crop=st.sampled_from(["0.1,0.1,0.9,0.9", "0.2,0.2,0.8,0.8"]))
    def crop_picture(self, index, crop):
        """Apply a crop that is invariant under rotation, so that the model need not rotate it."""
        self.scan_changed_files()
        painting = self.select_painting(index)
        self.collection.crop(painting.paths[0], crop)
        painting.decisions["crop"] = crop

    @precondition(has_surplus_paintings)
    @rule(index=PAINTING_INDICES)
    def remove_picture(self, index):
        self.scan_changed_files()
        painting = self.select_painting(index)
        painting.removed_picture_id = self.get_picture_id(painting)
        self.collection.remove(painting.paths[0])

    @precondition(lambda self: any(painting.is_removed for painting in self.paintings))
    @rule()
    def undo_removal(self):
        painting = next(painting for painting in self.paintings if painting.is_removed)
        condition = f"kind == 'removal' and picture_id == {painting.removed_picture_id}"
        [decision_id] = self.collection.decisions().query(condition)["decision_id"].tolist()
        self.collection.undo(decision_id)
        painting.removed_picture_id = None
        self.has_unscanned_changes = True

    @precondition(lambda self: any("title" in painting.decisions for painting in self.paintings))
    @rule()
    def undo_title_corrections(self):
        painting = next(painting for painting in self.paintings if "title" in painting.decisions)
        # Undoing a correction reactivates the one that it superseded.
        while decision_ids := self.find_decision_ids(f"title_{painting.letter}_"):
            self.collection.undo(decision_ids[0])
        del painting.decisions["title"]

    @rule(index=PAINTING_INDICES)
    def record_triplet_answer(self, index):
        self.scan_changed_files()
        paths = [self.select_painting(index + offset).paths[0] for offset in range(3)]
        self.collection.answer(*paths, choice=1)
        self.answer_count += 1

    @rule(
        indices=st.sets(PAINTING_INDICES, min_size=1, max_size=3),
        columns=st.sampled_from([None, ["title"], ["Name"], ["title", "Name"]]),
        kill_index=build_kill_strategy(400),
    )
    def publish_set(self, indices, columns, kill_index):
        """Publish a set of paintings, after an optional killed publish of every work with its private "Name"."""
        self.scan_changed_files()
        publish_everything = functools.partial(
            self.collection.publish, self.site, columns=["title", "Name"], max_side=64
        )
        self.kill_action(publish_everything, kill_index, self.site.parent)
        self.published_paintings = list(dict.fromkeys(self.select_painting(index) for index in indices))
        self.collection.save_set("Show", [painting.paths[0] for painting in self.published_paintings])
        self.collection.publish(self.site, columns=columns, set_name="Show", max_side=64)

        # Once "Name" is the artist column of one catalogue, it selects only artists.
        expected_columns = [
            "artist" if column == "Name" and "drawings" in self.catalogue_rows else column
            for column in columns or ["title", "artist", "style"]
        ]
        expected_values = {
            painting.get_value(column) for painting in self.published_paintings for column in expected_columns
        }
        expected_values.discard(None)
        files = read_directory_tree(self.site.parent)
        site_text = b" ".join(content for name, content in files.items() if not name.endswith(".jpg")).decode()
        assert set(VALUE_PATTERN.findall(site_text)) == expected_values
        expected_ids = {self.get_picture_id(painting) for painting in self.published_paintings}
        assert set(read_published_works(self.site)) == expected_ids

    @precondition(lambda self: not self.has_unscanned_changes)
    @invariant()
    def check_works_match_model(self):
        columns = ["title", "artist", "style", "Name", "crop"]
        works = self.get_works_by_path().reindex(columns=["picture_id", *columns])
        unmatched_rows = {path: row.dropna().to_dict() for path, row in works.iterrows()}
        set_member_ids = set(self.collection.sets().get("Show", []))
        for painting in self.paintings:
            rows = [unmatched_rows.pop(str(path)) for path in painting.paths if str(path) in unmatched_rows]
            if painting.is_removed:
                assert not rows
                continue
            picture_ids = {row.pop("picture_id") for row in rows}
            is_in_set = bool(picture_ids & set_member_ids)
            assert is_in_set == (painting in self.published_paintings)
            # One file has all of the painting's values, and a copy has a subset of them.
            expected_row = {column: painting.get_value(column) for column in columns if painting.get_value(column)}
            assert expected_row in rows
            assert all(row.items() <= expected_row.items() for row in rows)
        assert not unmatched_rows

    @invariant()
    def check_decisions_match_model(self):
        decisions = self.collection.decisions()
        expected_corrections = {
            value for painting in self.paintings for column, value in painting.decisions.items() if column != "crop"
        }
        assert set(decisions.query("kind == 'correction'")["value"]) == expected_corrections
        assert (decisions["kind"] == "removal").sum() == sum(painting.is_removed for painting in self.paintings)
        assert len(self.collection.triplets()) == self.answer_count


def test_collection_matches_model_after_any_sequence_of_operations(gallery, tmp_path):
    for letter, stem in (INITIAL_PICTURES | SPARE_PICTURES).items():
        source_path = gallery / stem.split()[0] / f"{stem}.jpg"
        resave_image(source_path, lambda picture: picture.resize((350, 280)), tmp_path / f"{letter}.jpg")
    requested_example_count = int(os.environ.get("SFUMATO_STATE_MACHINE_EXAMPLES", 0))
    hypothesis_settings = settings(
        max_examples=requested_example_count or 10,
        stateful_step_count=25,
        derandomize=not requested_example_count,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: CollectionStateMachine(tmp_path), settings=hypothesis_settings)
