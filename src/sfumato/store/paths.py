"""The locations of package data, and the default directories for caches and collections."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path

import platformdirs

BUNDLED_MODELS_DIRECTORY = Path(__file__).parent.parent / "models"
STATIC_DIRECTORY = Path(__file__).parent.parent / "web" / "static"


def get_cache_directory() -> Path:
    """Return the cache that all collections share: `SFUMATO_CACHE`, or else the platform's user cache directory."""
    return Path(os.environ.get("SFUMATO_CACHE") or platformdirs.user_cache_path("sfumato", appauthor=False))


def get_data_directory() -> Path:
    """Return the platform's user data directory for Sfumato, which contains the default and demo collections."""
    return platformdirs.user_data_path("sfumato", appauthor=False)


def resolve_collection_directory(path: str | os.PathLike[str] | None) -> Path:
    """Return the resolved directory of a collection: `path`, or else `SFUMATO_COLLECTION`, or else the default."""
    directory = path or os.environ.get("SFUMATO_COLLECTION") or get_data_directory() / "collection"
    return Path(directory).expanduser().resolve()


def create_temporary_directory() -> Path:
    """Create a directory that only the current user can access, and that is deleted when the process exits."""
    directory = Path(tempfile.mkdtemp(prefix="sfumato-"))
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    return directory
