"""Save, load and find models.

A model is a directory with `model.json` for its card (metadata), `model.safetensors` for its arrays, and the files of
any trained networks.
"""

import hashlib
import json
import re
import shutil
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError

from sfumato.errors import SfumatoError
from sfumato.hints import suggest_listing
from sfumato.store.atomic_writes import atomic_write
from sfumato.store.paths import BUNDLED_MODELS_DIRECTORY

FORMAT_VERSION = 1
MAX_MODEL_NAME_LENGTH = 64
ModelMetadata = dict[str, Any]
ModelArrays = dict[str, NDArray[Any]]

_CARD_FILENAME = "model.json"
_ARRAYS_FILENAME = "model.safetensors"
# These built-in spaces have no model directory, but their names are reserved too.
_BUILT_IN_SPACE_NAMES = ("subject", "vgg16")
# A name may contain Unicode letters, marks and numbers, and these punctuation characters.
_NAME_UNICODE_CATEGORIES = ("L", "M", "N")
_NAME_PUNCTUATION = "_-'\u2019"


def save_model(
    model_directory: Path, kind: str, card: ModelMetadata, arrays: ModelArrays, network_files: Iterable[Path] = ()
) -> None:
    """Atomically create or replace `model_directory` with a model of `kind`, and copy `network_files` into it."""
    with atomic_write(model_directory) as temporary_directory:
        temporary_directory.mkdir()
        for network_file in set(network_files):
            shutil.copyfile(network_file, temporary_directory / network_file.name)
        card_json = json.dumps({"format": FORMAT_VERSION, "kind": kind, **card}, indent=1, ensure_ascii=False)
        (temporary_directory / _CARD_FILENAME).write_text(card_json + "\n", encoding="utf-8")
        contiguous_arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        (temporary_directory / _ARRAYS_FILENAME).write_bytes(safetensors.numpy.save(contiguous_arrays))


def load_model(model_directory: Path, kind: str) -> tuple[ModelMetadata, ModelArrays]:
    """Return a model's card, without the keys "format" and "kind", and its arrays.

    Raises:
        SfumatoError: The model is damaged, was saved by a newer release, or is not of `kind`.
    """
    card = read_model_card(model_directory)
    try:
        arrays = safetensors.numpy.load_file(model_directory / _ARRAYS_FILENAME)
    except (OSError, SafetensorError) as error:
        raise _build_damaged_model_error(model_directory) from error
    actual_kind = card.pop("kind")
    if actual_kind != kind:
        raise SfumatoError(
            f"{model_directory.name} is a {actual_kind}, not a {kind}.", suggest_listing("models", "models")
        )
    return card, arrays


def read_model_card(model_directory: Path) -> ModelMetadata:
    """Return a model's card, without the key "format".

    Raises:
        SfumatoError: The card is missing or damaged, or was saved by a newer release.
    """
    try:
        card: ModelMetadata = json.loads((model_directory / _CARD_FILENAME).read_text(encoding="utf-8"))
        is_newer_format = card.pop("format") > FORMAT_VERSION
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise _build_damaged_model_error(model_directory) from error
    if is_newer_format:
        raise SfumatoError(f"{model_directory} was made by a newer release.", "Upgrade Sfumato.")
    return card


def _build_damaged_model_error(model_directory: Path) -> SfumatoError:
    """Return the error for a model with a missing or unreadable file."""
    return SfumatoError(f"{model_directory} is not a whole Sfumato model.", "Copy or train it again.")


def read_stat_signature(model_directory: Path) -> int:
    """Return a number that changes when the model is replaced, even by one with the same modification time."""
    stat_result = (model_directory / _CARD_FILENAME).stat()
    return hash((stat_result.st_mtime_ns, stat_result.st_ctime_ns, stat_result.st_ino))


def compute_model_digest(card: ModelMetadata, arrays: ModelArrays) -> str:
    """Return the hexadecimal SHA-256 digest of `repr(card)` and the serialized `arrays`."""
    return hashlib.sha256(repr(card).encode() + safetensors.numpy.save(arrays)).hexdigest()


def list_model_directories(collection_directory: Path | None) -> dict[str, Path]:
    """Return the directories of the shipped models and of those in `collection_directory`, by model name."""
    parent_directories = [BUNDLED_MODELS_DIRECTORY]
    if collection_directory is not None:
        parent_directories.append(collection_directory / "models")
    return {
        card_path.parent.name: card_path.parent
        for parent_directory in parent_directories
        for card_path in sorted(parent_directory.glob(f"*/{_CARD_FILENAME}"))
    }


def find_model_directory(name: str | Path, collection_directory: Path | None) -> Path:
    """Return the directory for `name`: the name of a shipped model or of one in the collection, or else a path.

    Raises:
        SfumatoError: There is no such model.
    """
    directories_by_name = list_model_directories(collection_directory)
    if isinstance(name, str) and name in directories_by_name:
        return directories_by_name[name]
    if (Path(name) / _CARD_FILENAME).is_file():
        return Path(name)
    raise SfumatoError(
        f"There is no model named {str(name)!r}.", f"Give a model folder, or one of: {', '.join(directories_by_name)}."
    )


def sanitize_model_name(text: str) -> str:
    """Convert `text` to a model name that is a valid directory name on every platform. The result may be empty."""
    allowed_text = "".join(character if _is_allowed_in_name(character) else " " for character in text)
    single_spaced_text = " ".join(allowed_text.split())
    name = re.sub(r"^\W+", "", single_spaced_text)
    return name[:MAX_MODEL_NAME_LENGTH].strip()


def _is_allowed_in_name(character: str) -> bool:
    """Return whether `character` may appear within a word of a model name."""
    return unicodedata.category(character).startswith(_NAME_UNICODE_CATEGORIES) or character in _NAME_PUNCTUATION


def resolve_new_model_directory(name: str, collection_directory: Path) -> Path:
    """Return the directory in which to save a model called `name`. It may already exist.

    Raises:
        SfumatoError: `name` is not a valid model name, or is the name of a shipped model.
    """
    if not name or name != sanitize_model_name(name):
        raise SfumatoError(
            f"{name!r} cannot name a model.", f"Use up to {MAX_MODEL_NAME_LENGTH} letters, digits, spaces, - and _."
        )
    reserved_names = (*list_model_directories(None), *_BUILT_IN_SPACE_NAMES)
    if name.lower() in reserved_names:
        raise SfumatoError(f"{name!r} is the name of a shipped model.", "Choose another name.")
    return collection_directory / "models" / name
