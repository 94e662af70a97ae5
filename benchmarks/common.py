"""Paths, collections and timing utilities that the benchmarks share.

Environment variables:
    SFUMATO_DATA: The directory of the data sets. Required.
    SFUMATO_WORK: The directory in which collections persist between runs.
    SFUMATO_SIZES: The sizes of the synthetic collections, separated by spaces.
    SFUMATO_TINY: If set, run as a smoke test, at a size at which the figures are meaningless.
"""

import csv
import os
import re
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from sfumato import Collection


class Dataset(NamedTuple):
    """A directory of images and its catalogue."""

    image_directory: Path
    catalogue_path: Path


class ProcessResult(NamedTuple):
    """The wall-clock time, peak resident memory and output of a process."""

    seconds: float
    peak_gigabytes: float
    stdout: str


if not os.environ.get("SFUMATO_DATA"):
    sys.exit("Set SFUMATO_DATA to the data directory.")

IS_SMOKE_TEST = bool(os.environ.get("SFUMATO_TINY"))
REPOSITORY_ROOT = Path(__file__).parent.parent
DATA_DIRECTORY = Path(os.environ["SFUMATO_DATA"])
WORK_DIRECTORY = Path(os.environ.get("SFUMATO_WORK") or Path(tempfile.gettempdir(), "sfumato-benchmarks"))
WORK_DIRECTORY.mkdir(parents=True, exist_ok=True)
DOCS_DIRECTORY = WORK_DIRECTORY if IS_SMOKE_TEST else REPOSITORY_ROOT / "docs"
SFUMATO_COMMAND = [sys.executable, "-m", "sfumato"]

PORTRAITS = Dataset(DATA_DIRECTORY / "portraits/images", DATA_DIRECTORY / "portraits/ThePortraitDataset.csv")
STYLES16 = Dataset(DATA_DIRECTORY / "wikiart/styles16", DATA_DIRECTORY / "wikiart/styles16/catalogue.csv")
WIKIART_EXTRA = Dataset(DATA_DIRECTORY / "wikiart/extra", DATA_DIRECTORY / "wikiart/extra/catalogue.csv")
LARGE_IMAGE_PATHS = sorted((DATA_DIRECTORY / "large").glob("*/*.jpg"))
# The values of the portraits' `first_artist` column that name no artist.
UNKNOWN_ARTIST_VALUES = ["Unsure", "Anonymous"]

# A command line. Each argument is converted with `str`.
type Command = list[str | int | Path]


def select_by_mode[Value](full_value: Value, smoke_value: Value) -> Value:
    """Return `smoke_value` in a smoke test, and `full_value` otherwise."""
    return smoke_value if IS_SMOKE_TEST else full_value


COLLECTION_SIZES = [
    int(size) for size in os.environ.get("SFUMATO_SIZES", select_by_mode("100 10000 100000", "60")).split()
]


def record_timing(job: str, work_count: int, seconds: float, peak_gigabytes: float | None = None) -> None:
    """Print a timing and write it to docs/timings.csv, replacing any row with the same `job` and `work_count`."""
    path = DOCS_DIRECTORY / "timings.csv"
    lines = path.read_text().splitlines()[1:] if path.exists() else []
    timings = {(name, int(size)): values for name, size, *values in csv.reader(lines)}

    git_command: list[str | Path] = ["git", "-C", REPOSITORY_ROOT, "rev-parse", "--short", "HEAD"]
    commit = subprocess.run(git_command, capture_output=True, text=True).stdout.strip()
    peak_memory = f"{peak_gigabytes:.1f}" if peak_gigabytes else ""
    timings[job, work_count] = [f"{seconds:.3g}", peak_memory, commit]

    # Jobs stay in the order of their first appearance, and the rows of a job are sorted by size.
    jobs = list(dict.fromkeys(name for name, _ in timings))
    sorted_keys = sorted(timings, key=lambda key: (jobs.index(key[0]), key[1]))
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["job", "works", "seconds", "peak_gigabytes", "commit"])
        writer.writerows([*key, *timings[key]] for key in sorted_keys)
    print(work_count, job, *timings[job, work_count], sep="\t", flush=True)


def run_timed(*command: object) -> ProcessResult:
    """Run `command` under GNU time, and exit with its stderr if it fails. Linux only."""
    with tempfile.NamedTemporaryFile("r") as usage_file:
        start = time.perf_counter()
        # A child forked from this process would inherit its peak memory, so GNU time starts the command.
        timed_command = ["/usr/bin/time", "-f", "%M", "-o", usage_file.name, *map(str, command)]
        process = subprocess.run(timed_command, capture_output=True, text=True)
        if process.returncode:
            sys.exit(process.stderr)
        seconds = time.perf_counter() - start
        peak_kibibytes = int(usage_file.read())
    return ProcessResult(seconds, peak_kibibytes * 1024 / 1e9, process.stdout)


def wait_for_server_url(log_path: Path) -> str:
    """Poll a server's log until it contains a URL, and return that URL."""
    while not (match := re.search(r"http\S+", log_path.read_text())):
        time.sleep(0.05)
    return match[0]


def build_collection(name: str, *datasets: Dataset) -> Collection:
    """Add `datasets` to the collection `name` in the work directory, which may already contain them."""
    collection = Collection(WORK_DIRECTORY / name)
    for dataset in datasets:
        collection.add(dataset.image_directory, dataset.catalogue_path)
    return collection


def build_portrait_collection() -> Collection:
    """Return the collection of the portraits, with their catalogue and triplets."""
    collection = build_collection("portraits", PORTRAITS)
    collection.import_triplets(DATA_DIRECTORY / "portraits/triplets.json")
    return collection


def compute_held_out_artist_mask(artist_names: Iterable[str]) -> np.ndarray:
    """Return whether each artist is in the half, selected by hash, that was not used to choose hyperparameters."""
    return np.array([zlib.crc32(name.encode()) % 2 for name in artist_names], bool)


def load_vectors(collection: Collection, space: str = "style") -> np.ndarray:
    """Export the vectors of `space`, and return them memory-mapped, in the row order of `Collection.works`."""
    path = WORK_DIRECTORY / f"{collection.path.name} in {space}.npy"
    collection.export_vectors(path, space, overwrite=True)
    return np.load(path, mmap_mode="r")


def print_table(title: str, table: pd.DataFrame) -> None:
    """Print `table` under `title`, without its index."""
    print(f"\n{title}\n{table.to_string(index=False)}", flush=True)


def run_sections(sections: Mapping[str, Callable[[], object]]) -> None:
    """Call the functions whose keys the command line names, in the order of `sections`. By default, call all."""
    requested_names = sys.argv[1:]
    for name, run_section in sections.items():
        if not requested_names or name in requested_names:
            run_section()
