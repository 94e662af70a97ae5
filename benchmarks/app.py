"""Time every page and route of the web app on 100, 10,000 and 100,000 works.

This needs Chromium, and the collections that `scale.py` prepares.
"""

import contextlib
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import httpx2
import psutil
from common import (
    COLLECTION_SIZES,
    LARGE_IMAGE_PATHS,
    SFUMATO_COMMAND,
    WORK_DIRECTORY,
    record_timing,
    run_sections,
    select_by_mode,
    wait_for_server_url,
)
from playwright.sync_api import Browser, ViewportSize, sync_playwright
from synthetic import build_synthetic_collection

from sfumato import Collection

# Answers a triplet, and returns the milliseconds until the next anchor image has loaded.
NEXT_TRIPLET_SCRIPT = """async () => {
  const getAnchorImage = () => document.querySelector(".anchor img");
  const previousImage = getAnchorImage();
  const start = performance.now();
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowLeft", bubbles: true }));
  while (getAnchorImage() === previousImage || !getAnchorImage()?.naturalWidth) {
    await new Promise((resolve) => setTimeout(resolve, 1));
  }
  return performance.now() - start;
}"""
# {} is replaced by a work ID, so that no two requests are the same.
GET_ROUTES = [
    "site.json",
    "status",
    "atlas.json",
    "layouts/style.json",
    "columns/1.json",
    "sheets/0.jpg",
    "sets",
    "search?text={}+horses",
    "find?text=portrait+{}",
    "works/{}/about.json",
    "works/{}/thumbnail.jpg",
    "works/{}/picture.jpg",
    "works/{}/neighbours/style.json",
    "works/{}/attribution",
    "heat?first={}",
    "compare?first={}&second=2",
    "questions?annotator={}",
    "annotators",
    "models",
    *(f"review/{tab}" for tab in ("labels", "attributions", "duplicates", "files", "artists", "crops", "rows")),
]
# The URL fragment of each page, and a selector that matches once it has rendered. Label must be last.
PAGES = {
    "Work": ("#/work/7", ".card img"),
    "Compare": ("#/compare?first=7&second=8", ".card img"),
    "Review": ("#/review", ".tabs"),
    "Models": ("#/models", ".item"),
    "Label": ("#/label", ".anchor img"),
}
CHROMIUM_FLAGS = [
    "--use-angle=swiftshader",
    "--enable-unsafe-swiftshader",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
]
VIEWPORT = ViewportSize(width=1440, height=860)
MAX_IDLE_CPU_PERCENT = 5


class WarmServer(NamedTuple):
    """A running server that has filled its caches."""

    url: str
    api_client: httpx2.Client
    process: psutil.Process
    first_response_seconds: float


@contextlib.contextmanager
def run_warm_server(collection: Collection) -> Iterator[WarmServer]:
    """Serve `collection` in a subprocess, and yield once it has answered each kind of query and is idle."""
    command: list[str | Path] = [*SFUMATO_COMMAND, "serve", "--port", "0", "--collection", collection.path]
    log_path = WORK_DIRECTORY / "server.log"
    with log_path.open("w") as log_file, subprocess.Popen(command, stderr=log_file) as server:
        try:
            url = wait_for_server_url(log_path)
            process = psutil.Process(server.pid)
            with httpx2.Client(base_url=f"{url}api/", timeout=1800) as client:
                start = time.perf_counter()
                client.get("works/1/neighbours/style.json").raise_for_status()
                first_response_seconds = time.perf_counter() - start
                client.get("works/1/attribution")
                client.get("search?text=a+painting")
                while process.cpu_percent(interval=select_by_mode(1, 0.1)) > MAX_IDLE_CPU_PERCENT:
                    pass
                yield WarmServer(url, client, process, first_response_seconds)
        finally:
            server.kill()


def measure_median_latency(send_request: Callable[[int], httpx2.Response]) -> float:
    """Return the median response time in seconds of `send_request(work_id)` over several works."""
    work_ids = range(10, select_by_mode(15, 11))
    return statistics.median(send_request(work_id).raise_for_status().elapsed.total_seconds() for work_id in work_ids)


def time_get_routes(client: httpx2.Client, work_count: int) -> None:
    """Record the latency of each of `GET_ROUTES`."""

    def get_route(route: str, work_id: int) -> httpx2.Response:
        return client.get(route.format(work_id))

    for route in GET_ROUTES:
        path = route.split("?")[0].replace("{}", "{work}")
        record_timing(f"GET {path}", work_count, measure_median_latency(partial(get_route, route)))


def time_write_routes(client: httpx2.Client, work_count: int) -> None:
    """Record the latency of the POST and PUT routes, except corrections."""

    def post_answer(work_id: int) -> httpx2.Response:
        answer = {"first": 1, "second": 2, "choice": 1, "annotator": "benchmark", "anchor": work_id}
        return client.post("answers", json=answer)

    def put_set(work_id: int) -> httpx2.Response:
        return client.put("sets", json={"name": "some", "ids": list(range(1, work_id))})

    def post_export(_work_id: int) -> httpx2.Response:
        return client.post("export", json={"ids": list(range(1, select_by_mode(91, 9)))})

    def post_upload(work_id: int) -> httpx2.Response:
        image_path = LARGE_IMAGE_PATHS[work_id % len(LARGE_IMAGE_PATHS)]
        return client.post("uploads", content=image_path.read_bytes())

    record_timing("POST answers", work_count, measure_median_latency(post_answer))
    record_timing("PUT sets", work_count, measure_median_latency(put_set))
    record_timing("POST export, 90 works", work_count, measure_median_latency(post_export))
    record_timing("POST uploads", work_count, measure_median_latency(post_upload))


def time_corrections(client: httpx2.Client, work_count: int) -> None:
    """Record the time to correct a value and then reload the work and its neighbours."""

    def time_correction(column: str, value: str, work_id: int) -> float:
        start = time.perf_counter()
        client.post("corrections", json={"column": column, "values": {work_id: value}}).raise_for_status()
        client.get(f"works/{work_id}/about.json").raise_for_status()
        client.get(f"works/{work_id}/neighbours/style.json").raise_for_status()
        return time.perf_counter() - start

    for column, value in {"title": "Corrected", "date": "c. 1650", "artist": "circle of Frans Hals"}.items():
        durations = [time_correction(column, value, work_id) for work_id in range(10, select_by_mode(25, 11))]
        job = f"POST corrections of the {column}, then the work and its neighbours"
        record_timing(job, work_count, statistics.median(durations))


def time_atlas_page(browser: Browser, url: str, work_count: int) -> None:
    """Record the load times of the Atlas page, first with a cold server cache and then with a warm one."""
    for visit in ("the first time", "later"):
        page = browser.new_page(viewport=VIEWPORT)
        page.set_default_timeout(600_000)
        start = time.perf_counter()
        page.goto(url)
        for milestone, selector in (("the map", ".names span"), ("every tile", ".stage[data-works]")):
            page.wait_for_selector(selector)
            record_timing(f"Atlas, {visit}: {milestone}", work_count, time.perf_counter() - start)
        page.close()


def time_pages(url: str, work_count: int) -> None:
    """Record the load time of each page with an empty browser cache, and the latency between two triplets."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS)
        time_atlas_page(browser, url, work_count)
        for name, (fragment, selector) in PAGES.items():
            page = browser.new_page(viewport=VIEWPORT)
            page.add_init_script("localStorage.annotator = 'benchmark'")
            start = time.perf_counter()
            page.goto(url + fragment)
            page.wait_for_selector(selector)
            record_timing(f"{name} page", work_count, time.perf_counter() - start)

        latencies_ms = []
        for _ in range(select_by_mode(7, 1)):
            page.wait_for_timeout(500)
            latencies_ms.append(page.evaluate(NEXT_TRIPLET_SCRIPT))
        record_timing("From a key press to the next triplet", work_count, statistics.median(latencies_ms) / 1000)


def time_app() -> None:
    """Record all timings of the app at each of `COLLECTION_SIZES`."""
    for work_count in COLLECTION_SIZES:
        collection = Collection(build_synthetic_collection(work_count) / "collection")
        with run_warm_server(collection) as server:
            record_timing("A new server's first answer", work_count, server.first_response_seconds)
            time_pages(server.url, work_count)
            time_get_routes(server.api_client, work_count)
            time_write_routes(server.api_client, work_count)
            time_corrections(server.api_client, work_count)


if __name__ == "__main__":
    run_sections({"app": time_app})
