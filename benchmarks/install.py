"""Measure installation and the first commands, from an empty environment and empty caches.

SFUMATO_SOURCE is the checkout to install. The default is this one.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx2
from common import IS_SMOKE_TEST, LARGE_IMAGE_PATHS, REPOSITORY_ROOT, WORK_DIRECTORY, run_sections

# Runs its arguments as a command, and prints that command's peak resident memory in bytes.
PEAK_MEMORY_SCRIPT = """
import resource
import subprocess
import sys

subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""
STAT_BLOCK_BYTES = 512


def format_disk_usage(*directories: Path) -> str:
    """Return the disk space that `directories` occupy, in megabytes. Symbolic links are not counted."""
    paths = (path for directory in directories for path in directory.rglob("*") if not path.is_symlink())
    block_count = sum(path.stat().st_blocks for path in paths)
    return f"{block_count * STAT_BLOCK_BYTES / 1e6:,.0f} MB"


def format_time_since(start: os.times_result) -> str:
    """Return the wall-clock time since `start`, and the CPU time of the child processes that have ended since."""
    end = os.times()
    cpu_seconds = (end.children_user + end.children_system) - (start.children_user + start.children_system)
    return f"{end.elapsed - start.elapsed:.0f} s ({cpu_seconds:.0f} s of CPU)"


class FreshInstallation:
    """Runs Sfumato with empty caches under `home_directory`. A smoke test uses the existing caches instead."""

    def __init__(self, home_directory: Path, python_path: Path) -> None:
        self.home_directory = home_directory
        self.cache_directory = home_directory / "cache"
        self.hub_directory = home_directory / "hub"
        self.command: list[str | Path] = [python_path, "-m", "sfumato"]
        self.environment = os.environ | {"SFUMATO_COLLECTION": str(home_directory / "collection")}
        if not IS_SMOKE_TEST:
            self.environment["SFUMATO_CACHE"] = str(self.cache_directory)
            self.environment["HF_HOME"] = str(self.hub_directory)
            self.environment["PYTHONPATH"] = ""

    def fetch_demo_page(self) -> None:
        """Start the demo server, fetch its first page, and stop it."""
        command = [*self.command, "demo", "--serve", "--port", "0", "--collection", self.home_directory / "demo"]
        with subprocess.Popen(
            command, env=self.environment, text=True, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        ) as server:
            try:
                assert server.stderr is not None
                matches = (re.search(r"is at (http\S+)", line) for line in server.stderr)
                url = next(match[1] for match in matches if match)
                httpx2.get(url, timeout=60).raise_for_status()
            finally:
                server.kill()

    def measure_command(self, title: str, *arguments: str | Path) -> None:
        """Run a Sfumato command, and print its time, its peak memory and the size of the caches afterwards."""
        start = os.times()
        command = [sys.executable, "-c", PEAK_MEMORY_SCRIPT, *self.command, *arguments]
        peak_bytes = int(subprocess.check_output(command, env=self.environment))
        duration = format_time_since(start)
        cache_size = format_disk_usage(self.cache_directory, self.hub_directory)
        download_size = format_disk_usage(self.cache_directory / "downloads", self.hub_directory)
        print(
            f"{title}: {duration}, peak {peak_bytes / 1e9:.2f} GB;",
            f"keeps {cache_size}, of which {download_size} as downloaded",
            flush=True,
        )


def install_package(venv_directory: Path) -> Path:
    """Create a virtual environment, install Sfumato in it without pip's cache, and return its interpreter."""
    subprocess.run([sys.executable, "-m", "venv", venv_directory], check=True)
    python_path = venv_directory / "bin/python"
    source = os.environ.get("SFUMATO_SOURCE", REPOSITORY_ROOT)
    subprocess.run(
        [python_path, "-m", "pip", "install", "--quiet", "--quiet", "--no-cache-dir", source],
        env=os.environ | {"PYTHONPATH": ""},
        check=True,
    )
    return python_path


def measure_installation() -> None:
    """Time installation and the demo, and then the first commands with another set of empty caches."""
    with tempfile.TemporaryDirectory(dir=WORK_DIRECTORY) as temporary_directory:
        venv_directory = Path(temporary_directory, "venv")
        start = os.times()
        python_path = Path(sys.executable) if IS_SMOKE_TEST else install_package(venv_directory)
        install_duration = format_time_since(start)
        FreshInstallation(Path(temporary_directory, "first"), python_path).fetch_demo_page()
        print(f"pip install: {install_duration}. To the demo's first page: {format_time_since(start)}")
        print(f"Environment: {format_disk_usage(venv_directory)}", flush=True)

        installation = FreshInstallation(Path(temporary_directory, "second"), python_path)
        installation.measure_command("The first classify", "classify", LARGE_IMAGE_PATHS[0])
        installation.measure_command("add", "add", LARGE_IMAGE_PATHS[0].parent)
        installation.measure_command("The first search", "search", "a man in armour")
        if not IS_SMOKE_TEST:
            installation.measure_command("search", "search", "a man in armour")


if __name__ == "__main__":
    run_sections({"install": measure_installation})
