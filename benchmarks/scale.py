"""Time every command on 100, 10,000 and 100,000 synthetic works, and the main commands on a million."""

import contextlib
import random
import re
import shutil
import sqlite3
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from app import run_warm_server
from common import (
    COLLECTION_SIZES,
    LARGE_IMAGE_PATHS,
    SFUMATO_COMMAND,
    Command,
    build_portrait_collection,
    load_vectors,
    record_timing,
    run_sections,
    run_timed,
    select_by_mode,
)
from synthetic import build_synthetic_collection

from sfumato import Collection
from sfumato.collection.ingest import duplicates
from sfumato.collection.model.snapshot import Snapshot
from sfumato.store.database import connect

MILLION = select_by_mode(1_000_000, 70)
# One picture in this many is checked for duplicates. A picture has at most two candidate pairs, and a pair takes a
# fixed time, so the result extrapolates to the whole collection.
DUPLICATE_CHECK_STRIDE = 10
NEIGHBOUR_COUNT = 10
ROWS_PER_CHUNK = 10_000


def reset_duplicate_checks(collection_directory: Path) -> None:
    """Mark every `DUPLICATE_CHECK_STRIDE`-th picture as not yet checked for duplicates."""
    with contextlib.closing(sqlite3.connect(collection_directory / "collection.sqlite")) as database, database:
        database.execute("UPDATE views SET compared = 0 WHERE rowid % ? = 0", [DUPLICATE_CHECK_STRIDE])


def write_random_triplets(path: Path, work_count: int) -> None:
    """Write a CSV file of 500 random triplets of a synthetic collection's files."""
    rng = random.Random(0)
    rows = [[f"{index}.jpg" for index in rng.sample(range(work_count), 3)] for _ in range(500)]
    pd.DataFrame(rows, columns=["anchor", "positive", "negative"]).to_csv(path, index=False)


def iter_jobs(directory: Path, output_directory: Path, work_count: int) -> Iterator[tuple[str, Command]]:
    """Yield the name and the arguments of each job on the synthetic collection in `directory`.

    The caller must run each job before it requests the next: later jobs depend on earlier ones, and the untimed setup
    of a job runs just before it is yielded. The names are keys of docs/timings.csv.
    """
    collection_directory = directory / "collection"
    image_directory = directory / "pictures"
    image_path = image_directory / "0/7.jpg"

    catalogue_path = directory / "catalogue.csv"
    yield "add, unchanged files and a new catalogue", ["add", image_directory, "--catalogue", catalogue_path]
    yield "add, unchanged files", ["add", image_directory]
    reset_duplicate_checks(collection_directory)
    yield "add, a tenth still to check for duplicates", ["add", LARGE_IMAGE_PATHS[0]]
    yield "add, one new picture", ["add", LARGE_IMAGE_PATHS[1]]

    yield "similar, the first time", ["similar", image_path]
    yield "similar", ["similar", image_path]
    yield "similar, a picture from outside", ["similar", LARGE_IMAGE_PATHS[10]]
    yield "attribute, the first time", ["attribute", image_path]
    yield "attribute", ["attribute", image_path]
    yield "attributions", ["attributions"]
    yield "search, the first time", ["search", "a man in armour"]
    yield "search", ["search", "a woman reading"]
    yield "classify", ["classify", image_path]
    yield "explain", ["explain", image_path, "-o", output_directory / "heat.png"]
    yield "list, the first time", ["list"]
    yield "list", ["list"]

    vectors_path = output_directory / "vectors.npy"
    yield "export to CSV", ["export", output_directory / "works.csv"]
    yield "export to xlsx", ["export", output_directory / "works.xlsx"]
    yield "export to Parquet", ["export", output_directory / "works.parquet"]
    yield "vectors export", ["vectors", "export", vectors_path]
    yield "map, the first time", ["map", "-o", output_directory / "map.png"]
    yield "map", ["map", "-o", output_directory / "map.png"]

    yield "problems", ["problems"]
    yield "duplicates", ["duplicates"]
    yield "artists list", ["artists", "list"]
    spelling = Collection(collection_directory).artists()["spelling"][0]
    yield "artists separate", ["artists", "separate", spelling]
    yield "catalogues", ["catalogues"]
    yield "models", ["models"]
    yield "correct", ["correct", 3, "title", "Corrected"]
    yield "crop", ["crop", 4, "0,0,0.9,0.9"]

    yield "triplets next", ["triplets", "next"]
    write_random_triplets(output_directory / "answers.csv", work_count)
    yield "triplets import, 500", ["triplets", "import", output_directory / "answers.csv"]
    yield "triplets export", ["triplets", "export", output_directory / "answers.json"]
    yield "triplets annotators", ["triplets", "annotators"]

    yield "train space", ["train", "space", "--name", "adapted"]
    yield "train classifier", ["train", "classifier", "--label", "country", "--name", "countries"]
    model_copy = shutil.copytree(collection_directory / "models/countries", output_directory / "countries-copy")
    yield "train ensemble", ["train", "ensemble", "countries", model_copy, "--name", "both", "--no-select"]
    yield "evaluate a classifier", ["evaluate", "countries"]
    yield "evaluate a space", ["evaluate", "style"]
    yield "disagreements", ["disagreements", "--model", "countries"]

    publish_arguments: Command = ["publish", output_directory / "site", "--max-side", 256]
    yield "publish", publish_arguments
    Collection(collection_directory).correct(6, "title", "Corrected too")
    yield "publish again, after a correction", publish_arguments

    # The remaining jobs modify a restored copy, so that `app.py` can use the original.
    restored_option: Command = ["--collection", output_directory / "restored"]
    yield "backup", ["backup", output_directory / "all.zip"]
    yield "restore", ["restore", output_directory / "all.zip", *restored_option]
    yield "vectors import", ["vectors", "import", vectors_path, "--name", "imported", *restored_option]
    yield "remove", ["remove", 5, *restored_option]
    moved_directory = output_directory / "moved"
    shutil.copytree(
        image_directory, moved_directory, copy_function=lambda source, target: Path(target).hardlink_to(source)
    )
    yield "relink", ["relink", image_directory, moved_directory, *restored_option]


def time_job(job: str, work_count: int, arguments: Command, collection_directory: Path) -> None:
    """Run a command on `collection_directory`, unless `arguments` name another collection, and record its timing."""
    if "--collection" not in arguments:
        arguments = [*arguments, "--collection", collection_directory]
    result = run_timed(*SFUMATO_COMMAND, *arguments)
    record_timing(job, work_count, result.seconds, result.peak_gigabytes)


def time_commands() -> None:
    """Time every command on a new collection of each of `COLLECTION_SIZES`."""
    for work_count in COLLECTION_SIZES:
        # A collection from an earlier run has warm caches.
        shutil.rmtree(build_synthetic_collection(work_count))
        directory = build_synthetic_collection(work_count)
        output_directory = directory / "out"
        output_directory.mkdir()
        for job, arguments in iter_jobs(directory, output_directory, work_count):
            time_job(job, work_count, arguments, directory / "collection")
        shutil.rmtree(output_directory)


def report_duplicate_recall(title: str, snapshot: Snapshot) -> None:
    """Print how many known near-duplicates the candidate search pairs with a picture of their own group."""
    with connect(snapshot.collection_directory) as database:
        vectors = duplicates.compute_duplicate_vectors(
            database, snapshot.collection_directory, snapshot.encoder_config, snapshot.images.crop_keys
        )
    pairs = duplicates.find_candidate_pairs(vectors, np.arange(len(vectors)))
    group_ids = snapshot.images.frame["duplicate_group"].fillna(-1).to_numpy(int)
    first_groups, second_groups = group_ids[pairs].T
    true_pairs = pairs[(first_groups == second_groups) & (first_groups >= 0)]
    print(f"With {title}, {len(np.unique(true_pairs))} of {(group_ids >= 0).sum()} duplicates meet a twin")


def evaluate_approximate_duplicate_search() -> None:
    """Compare exact search on the portraits with probing the same fraction of clusters as among a million works."""
    snapshot = build_portrait_collection().snapshot()
    with mock.patch.multiple(duplicates, MAX_EXACT_PAIRS=0, PROBE_COUNT=5):
        report_duplicate_recall("5 of 83 clusters", snapshot)
    report_duplicate_recall("all pairs", snapshot)


def time_million_commands() -> None:
    """Time the main commands on a million works."""
    directory = build_synthetic_collection(MILLION)
    jobs: dict[str, Command] = {
        "add, a catalogue alone": ["add", "--catalogue", directory / "catalogue.csv"],
        "similar, the first time": ["similar", 7],
        "similar": ["similar", 7],
        "export to CSV, the first time": ["export", directory / "works.csv"],
        "map, the first time": ["map", "-o", directory / "map.png"],
    }
    for job, arguments in jobs.items():
        time_job(job, MILLION, arguments, directory / "collection")


def read_peak_gigabytes(pid: int) -> float:
    """Return the peak resident memory of a running process. Linux only."""
    [peak_kibibytes] = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(peak_kibibytes) * 1024 / 1e9


def find_exact_neighbours(vectors: np.ndarray, query_rows: list[int]) -> list[set[int]]:
    """Return the `NEIGHBOUR_COUNT` nearest other rows of each query row, by brute-force Euclidean search."""
    queries = vectors[np.array(query_rows)]
    chunks = (vectors[start : start + ROWS_PER_CHUNK].astype("f4") for start in range(0, len(vectors), ROWS_PER_CHUNK))
    # The squared norm of the query is omitted, since it does not affect the ranking.
    squared_distances = np.hstack([np.vecdot(chunk, chunk) - 2 * queries @ chunk.T for chunk in chunks])
    count_with_query = NEIGHBOUR_COUNT + 1
    return [
        set(np.argpartition(distances, count_with_query)[:count_with_query].tolist()) - {row}
        for distances, row in zip(squared_distances, query_rows, strict=True)
    ]


def time_million_requests() -> None:
    """Print the latencies and peak memory of a warm server with a million works, and the recall of its search."""
    collection = Collection(build_synthetic_collection(MILLION) / "collection")
    query_rows = random.Random(0).sample(range(MILLION), select_by_mode(200, 5))
    latencies_ms = []
    returned_neighbours = []
    with run_warm_server(collection) as server:
        # In a synthetic collection, the ID of a picture is its row plus one.
        for row in query_rows:
            start = time.perf_counter()
            response = server.api_client.get(f"works/{row + 1}/neighbours/style.json?count={NEIGHBOUR_COUNT}")
            response.raise_for_status()
            latencies_ms.append(1000 * (time.perf_counter() - start))
            returned_neighbours.append({neighbour["id"] - 1 for neighbour in response.json()})
        print(
            f"`similar`: median {statistics.median(latencies_ms):.0f} ms,",
            f"95% within {np.quantile(latencies_ms, 0.95):.0f} ms",
        )
        for route in ("works/9/attribution", "search?text=a+horse"):
            response = server.api_client.get(route).raise_for_status()
            print(f"{route}: {1000 * response.elapsed.total_seconds():.0f} ms")
        print(f"The server's peak memory: {read_peak_gigabytes(server.process.pid):.1f} GB", flush=True)

    exact_neighbours = find_exact_neighbours(load_vectors(collection), query_rows)
    hit_counts = [len(exact & returned) for exact, returned in zip(exact_neighbours, returned_neighbours, strict=True)]
    print(f"Recall@{NEIGHBOUR_COUNT} against exact search: {np.mean(hit_counts) / NEIGHBOUR_COUNT:.3f}")


if __name__ == "__main__":
    run_sections(
        {
            "commands": time_commands,
            "duplicates": evaluate_approximate_duplicate_search,
            "million": time_million_commands,
            "million_served": time_million_requests,
        }
    )
