"""Download the parts of a checkpoint separately, and verify each block against digests that ship in the package."""

import functools
import hashlib
import itertools
import json
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

import numpy as np

from sfumato.arrays import Floats
from sfumato.encoders.weights.cache import lock_for_writing
from sfumato.encoders.weights.checkpoint import SIGLIP_CHECKPOINT, Checkpoint
from sfumato.encoders.weights.fetching import RangeNotSupportedError, fetch_byte_range
from sfumato.progress import log_status, track_progress
from sfumato.store.paths import get_cache_directory

BUNDLED_DIRECTORY = Path(__file__).parent.parent / "shipped"
PARTS_MANIFEST_PATH = BUNDLED_DIRECTORY / "parts.json"
BYTES_PER_MEGABYTE = 10**6
BYTES_PER_FLOAT32 = 4
BLOCK_BYTES = 16 * BYTES_PER_MEGABYTE

# The keys of parts.json, which also appear in status messages and in the names of downloaded files.
VISION_MODEL_PART = "picture model"
TEXT_MODEL_PART = "text model"
VOCABULARY_PART = "vocabulary"


class PartManifest(TypedDict):
    """An entry of parts.json. Its keys are the fields of `CheckpointPart` with the same names."""

    file: str
    start: int
    size: int
    digests: list[str]
    tensors: dict[str, list[int]]


@dataclass(frozen=True)
class CheckpointPart:
    """A contiguous byte range in one of a checkpoint's files.

    Attributes:
        checkpoint: The checkpoint that contains the file.
        name: The part's key in parts.json.
        file: The name of the file.
        start: The byte offset of the part in the file.
        size: The length of the part in bytes.
        digests: The SHA-256 of each block of `BLOCK_BYTES` bytes.
        tensors: For each float32 tensor, its byte offset in the part, followed by its shape.
    """

    checkpoint: Checkpoint
    name: str
    file: str
    start: int
    size: int
    digests: list[str]
    tensors: dict[str, list[int]]

    @property
    def download_path(self) -> Path:
        """The cache file that holds only this part."""
        return get_cache_directory() / "downloads" / f"{self.name.replace(' ', '-')}-{self.checkpoint.revision[:8]}"

    def has_local_checkpoint(self) -> bool:
        """Return whether a local copy of the checkpoint is long enough to contain this part, without verifying it."""
        return any(
            path.stat().st_size >= self.start + self.size for path in self.checkpoint.iter_local_copies(self.file)
        )

    def open_verified(self) -> VerifiedPart:
        """Open this part from an earlier download or a local checkpoint, or else download the blocks that it lacks.

        Raises:
            DownloadError: The download failed, or its content does not match `digests`.
        """
        if self._is_valid_copy(self.download_path, 0):
            return VerifiedPart(self, self.download_path, 0)
        for path in self.checkpoint.iter_local_copies(self.file):
            if self._is_valid_copy(path, self.start):
                return VerifiedPart(self, path, self.start)
            log_status(f"{path} is damaged")
        with lock_for_writing(self.download_path):
            try:
                self._download_missing_blocks()
            except RangeNotSupportedError:
                return self._download_whole_file()
        return VerifiedPart(self, self.download_path, 0)

    def _download_missing_blocks(self) -> None:
        """Repair each missing or corrupt block of `download_path`, and report the progress in megabytes."""
        self.download_path.touch()
        missing_blocks = [
            index for index in range(len(self.digests)) if not self._read_valid_block(self.download_path, 0, index)
        ]
        if not missing_blocks:
            return
        megabytes = sum(_count_megabytes(self._get_block_size(index)) for index in missing_blocks)
        log_status(f"Downloading the {self.name} ({megabytes:,} MB, once)")
        progress_steps = itertools.chain.from_iterable(self._repair_block(index) for index in missing_blocks)
        for _ in track_progress(progress_steps, megabytes, f"Downloading the {self.name}, in MB"):
            pass

    def _download_whole_file(self) -> VerifiedPart:
        """Download the checkpoint's file into the hub's cache, where the other parts will also find it."""
        log_status(f"The server or a proxy ignores range requests, so all of {self.file} is needed")
        has_invalid_copy = any(self.checkpoint.iter_local_copies(self.file))
        path = self.checkpoint.download_file(self.file, force=has_invalid_copy)
        if not self._is_valid_copy(path, self.start):
            raise self.checkpoint.create_checksum_error(self.file)
        return VerifiedPart(self, path, self.start)

    def _get_block_size(self, block_index: int) -> int:
        """Return the length of a block in bytes. Only the last block can be shorter than `BLOCK_BYTES`."""
        return min(BLOCK_BYTES, self.size - block_index * BLOCK_BYTES)

    def _is_valid_copy(self, path: Path, part_offset: int) -> bool:
        """Return whether `path` contains every block of this part, starting at byte `part_offset`."""
        return path.is_file() and all(
            self._read_valid_block(path, part_offset, index) for index in range(len(self.digests))
        )

    def _read_valid_block(self, path: Path, part_offset: int, block_index: int) -> bytes:
        """Return a block of the part that starts at `part_offset` in `path`, or b"" if its digest does not match."""
        with path.open("rb") as file:
            file.seek(part_offset + block_index * BLOCK_BYTES)
            content = file.read(self._get_block_size(block_index))
        return content if hashlib.sha256(content).hexdigest() == self.digests[block_index] else b""

    def _fetch_block(self, block_index: int) -> Iterable[bytes]:
        """Return the chunks of a block: from a local checkpoint in which it is valid, or else from the hub."""
        for path in self.checkpoint.iter_local_copies(self.file):
            if content := self._read_valid_block(path, self.start, block_index):
                return [content]
        block_start = self.start + block_index * BLOCK_BYTES
        block_end = block_start + self._get_block_size(block_index)
        return fetch_byte_range(self.checkpoint, self.file, block_start, block_end)

    def _repair_block(self, block_index: int) -> Iterator[None]:
        """Fetch a block, verify it and write it to `download_path`. Yield once for each megabyte received."""
        content = bytearray()
        for chunk in self._fetch_block(block_index):
            previous_megabytes = _count_megabytes(len(content))
            content += chunk
            yield from itertools.repeat(None, _count_megabytes(len(content)) - previous_megabytes)
        if hashlib.sha256(content).hexdigest() != self.digests[block_index]:
            raise self.checkpoint.create_checksum_error(self.file)
        with self.download_path.open("r+b") as file:
            file.seek(block_index * BLOCK_BYTES)
            file.write(content)


def _count_megabytes(byte_count: int) -> int:
    """Convert `byte_count` to megabytes, rounding up."""
    return math.ceil(byte_count / BYTES_PER_MEGABYTE)


@dataclass(frozen=True, eq=False)
class VerifiedPart(Mapping[str, Floats]):
    """The tensors of a verified part, by name. Each is read from disk on access, which limits memory use.

    Attributes:
        part: The part's description.
        file: The local file that contains the part.
        start: The byte offset of the part in `file`.
    """

    part: CheckpointPart
    file: Path
    start: int

    def __iter__(self) -> Iterator[str]:
        return iter(self.part.tensors)

    def __len__(self) -> int:
        return len(self.part.tensors)

    def __getitem__(self, name: str) -> Floats:
        return self.read_rows(name, 0, self.get_row_count(name))

    def get_row_count(self, name: str) -> int:
        """Return the length of the first axis of the tensor `name`."""
        return self.part.tensors[name][1]

    def read_rows(self, name: str, first_row: int, row_count: int) -> Floats:
        """Read `row_count` rows of the tensor `name`, starting at `first_row`."""
        tensor_offset, _, *row_shape = self.part.tensors[name]
        values_per_row = math.prod(row_shape)
        file_offset = self.start + tensor_offset + BYTES_PER_FLOAT32 * first_row * values_per_row
        values = np.fromfile(self.file, "<f4", row_count * values_per_row, offset=file_offset)
        return values.reshape(row_count, *row_shape)

    def read_bytes(self) -> bytes:
        """Read the raw content of the whole part."""
        return np.fromfile(self.file, np.uint8, self.part.size, offset=self.start).tobytes()


@functools.cache
def get_siglip_part(name: str) -> CheckpointPart:
    """Return the part `name` of the SigLIP checkpoint, as described in parts.json."""
    manifest: PartManifest = json.loads(PARTS_MANIFEST_PATH.read_bytes())[name]
    return CheckpointPart(SIGLIP_CHECKPOINT, name, **manifest)


def build_part_manifest(path: Path, filename: str, prefix: str | None) -> PartManifest:
    """Return the parts.json entry for a part of a checkpoint's file.

    Args:
        path: A local copy of the file.
        filename: The name of the file in its repository.
        prefix: The prefix of the names of the part's tensors in a safetensors file, or None for the whole file.
    """
    with path.open("rb") as file:
        start = 0
        end = path.stat().st_size
        tensors = {}
        if prefix:
            header_size = int.from_bytes(file.read(8), "little")
            header = json.loads(file.read(header_size))
            data_start = file.tell()
            entries = {name: entry for name, entry in header.items() if name.startswith(prefix)}
            offsets = [offset for entry in entries.values() for offset in entry["data_offsets"]]
            min_offset = min(offsets)
            tensors = {
                name: [entry["data_offsets"][0] - min_offset, *entry["shape"]] for name, entry in entries.items()
            }
            start = data_start + min_offset
            end = data_start + max(offsets)
        file.seek(start)
        digests = []
        for block_start in range(start, end, BLOCK_BYTES):
            block = file.read(min(BLOCK_BYTES, end - block_start))
            digests.append(hashlib.sha256(block).hexdigest())
    return {"file": filename, "start": start, "size": end - start, "digests": digests, "tensors": tensors}
