"""Helpers that modify picture files, read directory trees and simulate a killed process."""

import contextlib
import json
import shutil
import sys
import tempfile
from pathlib import Path

import pandas as pd
from PIL import Image

EXIF_DESCRIPTION = 0x010E
EXIF_ORIENTATION = 0x0112
JPEG_APP1_MARKER = b"\xff\xe1"
# The built-in functions before which a kill can leave an operation incomplete.
WRITE_FUNCTION_NAMES = frozenset(
    {"execute", "executemany", "open", "write", "mkdir", "rename", "replace", "unlink", "rmdir"}
)


def get_values_by_stem(collection, column):
    """Return the non-null values of `column` in `collection.works()`, keyed by the stem of each picture's file."""
    works = collection.works(results=column.startswith("predicted"))
    cells = zip(works["path"], works.get(column, [None] * len(works)), strict=True)
    return {Path(path).stem: value for path, value in cells if not pd.isna(value)}


def write_exif_tag(path, tag=EXIF_DESCRIPTION, value="Rights cleared"):
    """Set an EXIF tag of a JPEG file without re-encoding its pixels, as a cataloguing tool does."""
    with Image.open(path) as picture:
        exif = picture.getexif()
        exif[tag] = value
    payload = exif.tobytes()
    exif_segment = JPEG_APP1_MARKER + (len(payload) + 2).to_bytes(2) + payload
    content = path.read_bytes()
    start_marker = content[:2]
    segments = content[2:]
    if segments.startswith(JPEG_APP1_MARKER):
        old_segment_length = int.from_bytes(segments[2:4])
        segments = segments[2 + old_segment_length :]
    path.write_bytes(start_marker + exif_segment + segments)


def resave_image(path, transform=lambda picture: picture, target=None):
    """Decode `path`, apply `transform`, and save the result to `target`, which defaults to `path`."""
    with Image.open(path) as picture:
        transformed = transform(picture.copy())
    transformed.save(target or path, quality=95)


def rotate_image(path, degrees=90):
    """Rotate the file's pixels counterclockwise."""
    resave_image(path, lambda picture: picture.rotate(degrees, expand=True))


def write_smaller_scan(path, target):
    resave_image(path, lambda picture: picture.resize((500, 400)), target)


def swap_files(first_path, second_path):
    temporary_path = first_path.rename(first_path.with_suffix(".swap"))
    second_path.rename(first_path)
    temporary_path.rename(second_path)


def read_directory_tree(directory):
    """Return the content of every file below `directory`, including hidden files, keyed by relative path."""
    return {
        path.relative_to(directory).as_posix(): path.read_bytes() for path in directory.rglob("*") if path.is_file()
    }


def find_words_in_files(directory, *words):
    """Return those of `words` that occur in any file below `directory`, including hidden files."""
    content = b"\n".join(read_directory_tree(directory).values())
    return [word for word in words if word.encode() in content]


def read_published_works(site):
    """Return the JSON document of each work of a published site, keyed by picture id."""
    return {int(path.parent.name): json.loads(path.read_text()) for path in site.glob("api/works/*/about.json")}


@contextlib.contextmanager
def watched(profile_function):
    """Install `profile_function` with `sys.setprofile` for the duration of the block."""
    sys.setprofile(profile_function)
    try:
        yield
    finally:
        sys.setprofile(None)


def is_write_call(event, function):
    """Return whether a profiler event is a call of a built-in function that may write to the disk."""
    if event != "c_call" or function.__name__ not in WRITE_FUNCTION_NAMES:
        return False
    return not isinstance(function.__self__, str | bytes)  # Excludes `str.replace`.


def count_writes(action):
    """Call `action` and return the number of write calls that it made."""
    write_count = 0

    def count_write(_frame, event, function):
        nonlocal write_count
        if is_write_call(event, function):
            write_count += 1

    with watched(count_write):
        action()
    return write_count


class SimulatedKill(BaseException):
    """Aborts an action. It is not an `Exception`, so that the action's error handlers do not catch it."""


def simulate_kill(action, write_index, *directories):
    """Call `action`, and leave `directories` as a SIGKILL just before write call number `write_index` would.

    The directories are copied at that moment and restored afterwards, which reverts the action's cleanup.

    Returns:
        False if `action` finished before that write call.
    """
    write_count = 0
    was_killed = False
    with tempfile.TemporaryDirectory() as snapshot_root:
        snapshots = {directory: Path(snapshot_root, str(index)) for index, directory in enumerate(directories)}

        def kill_at_write(_frame, event, function):
            nonlocal write_count, was_killed
            if not is_write_call(event, function):
                return
            if write_count == write_index:
                for directory, snapshot in snapshots.items():
                    shutil.copytree(directory, snapshot, ignore=shutil.ignore_patterns("*-shm"))
                was_killed = True
                raise SimulatedKill
            write_count += 1

        with contextlib.suppress(SimulatedKill), watched(kill_at_write):
            action()
        if was_killed:
            for directory, snapshot in snapshots.items():
                shutil.rmtree(directory)
                shutil.move(snapshot, directory)
    return was_killed
