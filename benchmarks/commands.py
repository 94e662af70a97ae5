"""Measure the time and peak memory of `add` and `open`, including an `add` that is killed and a 500 MP TIFF."""

import shutil
import subprocess
import time
from pathlib import Path

import httpx2
import numpy as np
import pyvips
from common import (
    LARGE_IMAGE_PATHS,
    PORTRAITS,
    SFUMATO_COMMAND,
    WORK_DIRECTORY,
    load_vectors,
    run_sections,
    run_timed,
    select_by_mode,
    wait_for_server_url,
)

from sfumato import Collection

XLSX_CATALOGUE_PATH = PORTRAITS.catalogue_path.with_suffix(".xlsx")


def time_command(title: str, collection_directory: Path, *arguments: object) -> float:
    """Run a Sfumato command, print its time and peak memory, and return the time in seconds."""
    result = run_timed(*SFUMATO_COMMAND, *arguments, "--collection", collection_directory)
    print(f"{title}: {result.seconds:.1f} s, {result.peak_gigabytes:.2f} GB", flush=True)
    return result.seconds


def time_add() -> None:
    """Time a first, a repeated and a resumed `add`, and check that resuming gives the same collection."""
    uninterrupted_directory = WORK_DIRECTORY / "uninterrupted"
    killed_directory = WORK_DIRECTORY / "killed"
    shutil.rmtree(uninterrupted_directory, ignore_errors=True)
    shutil.rmtree(killed_directory, ignore_errors=True)

    arguments: list[str | Path] = ["add", PORTRAITS.image_directory, "--catalogue", XLSX_CATALOGUE_PATH]
    arguments += ["--artist-column", "artstor_artist", "--date-column", "full_year"]
    first_seconds = time_command("add", uninterrupted_directory, *arguments)
    repeat_seconds = time_command("add again", uninterrupted_directory, *arguments)
    print(f"  which is {repeat_seconds / first_seconds:.1%} of the first run")

    process = subprocess.Popen(
        [*SFUMATO_COMMAND, *arguments, "--collection", killed_directory], stderr=subprocess.DEVNULL
    )
    time.sleep(first_seconds / 2)
    process.kill()
    process.wait()
    time_command("add after kill -9", killed_directory, *arguments)

    uninterrupted = Collection(uninterrupted_directory)
    resumed = Collection(killed_directory)
    has_same_works = uninterrupted.works().equals(resumed.works())
    has_same_vectors = np.array_equal(load_vectors(uninterrupted), load_vectors(resumed))
    print(f"  the same works as from the unbroken run: {has_same_works}; the same vectors: {has_same_vectors}")


def count_titled_works(api_url: str) -> int:
    """Send the requests that the Atlas page sends, and return the number of works that have a title."""
    atlas = httpx2.get(f"{api_url}atlas.json", timeout=60).json()
    if not atlas["ids"] or "title" not in atlas["columns"]:
        return 0
    httpx2.get(f"{api_url}sheets/0.jpg", timeout=60).raise_for_status()
    column_index = atlas["columns"].index("title")
    title_codes = httpx2.get(f"{api_url}columns/{column_index}.json").json()["codes"]
    return sum(code >= 0 for code in title_codes)


def time_open() -> None:
    """Time `open` until the API returns the first work with a title, and until it returns 99% of them."""
    directory = WORK_DIRECTORY / "opening"
    image_directory = directory / "scans"
    shutil.rmtree(directory, ignore_errors=True)
    image_directory.mkdir(parents=True)
    image_paths = sorted(PORTRAITS.image_directory.iterdir())[:5000]
    for path in image_paths:
        shutil.copy(path, image_directory)

    command: list[str | Path] = [*SFUMATO_COMMAND, "open", image_directory, "--catalogue", XLSX_CATALOGUE_PATH]
    command += ["--no-browser", "--port", "0", "--collection", directory / "collection"]
    log_path = directory / "log"
    start = time.perf_counter()
    with log_path.open("w") as log_file, subprocess.Popen(command, stderr=log_file) as server:
        try:
            api_url = f"{wait_for_server_url(log_path)}api/"
            for target_count, poll_seconds in ((1, 0.1), (len(image_paths), select_by_mode(2, 0.1))):
                while count_titled_works(api_url) < 0.99 * target_count:
                    log_text = log_path.read_text()
                    assert server.poll() is None, log_text
                    assert "Error" not in log_text, log_text
                    time.sleep(poll_seconds)
                print(f"open: {target_count:,} titled works after {time.perf_counter() - start:.1f} s", flush=True)
        finally:
            server.kill()


def time_large_tiffs() -> None:
    """Time `add` for one JPEG, as a reference, and for a 500 MP TIFF in each of four layouts."""
    collection_directory = WORK_DIRECTORY / "tiff"
    shutil.rmtree(collection_directory, ignore_errors=True)
    time_command("add one JPEG", collection_directory, "add", LARGE_IMAGE_PATHS[0])

    image = pyvips.Image.new_from_file(str(LARGE_IMAGE_PATHS[1]))
    pixel_count = select_by_mode(500e6, 1e6)
    image = image.resize((pixel_count / image.width / image.height) ** 0.5, kernel="linear")
    layouts = {
        "strips": (image, {}),
        "one strip": (image, {"tile_height": image.height}),
        "16 bit": (image.colourspace("rgb16"), {}),
        "pyramid": (image, {"tile": True, "pyramid": True, "compression": "jpeg"}),
    }
    for name, (layout_image, save_options) in layouts.items():
        path = WORK_DIRECTORY / f"{name}.tif"
        layout_image.tiffsave(str(path), **save_options)
        time_command(f"add a 500 MP TIFF, {name}", collection_directory, "add", path)
        path.unlink()


if __name__ == "__main__":
    run_sections({"adding": time_add, "opening": time_open, "tiffs": time_large_tiffs})
