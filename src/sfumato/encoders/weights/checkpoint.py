"""Locate, download and verify the pretrained weights of a network."""

import contextlib
import errno
import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from sfumato.errors import SfumatoError
from sfumato.pictures.transforms import compute_content_hash
from sfumato.progress import log_status
from sfumato.store.paths import get_cache_directory

WEIGHTS_FILENAME = "model.safetensors"
TOKENIZER_FILENAME = "tokenizer.json"


class DownloadError(SfumatoError):
    """Pretrained weights could not be downloaded, or failed verification."""


@dataclass(frozen=True)
class Checkpoint:
    """A revision of a model repository on the Hugging Face Hub.

    Attributes:
        repository: The repository, as OWNER/NAME.
        revision: A commit hash, or a branch name.
        sha256: The SHA-256 of the weights in hexadecimal, or a prefix of it. None if the checkpoint is not pinned.
        filenames: The files that a user must download manually for a computer without network access.
    """

    repository: str
    revision: str = "main"
    sha256: str | None = None
    filenames: tuple[str, ...] = (WEIGHTS_FILENAME,)

    @property
    def manual_download_directory(self) -> Path:
        """The directory in which a user can put manually downloaded files."""
        return get_cache_directory() / "checkpoints" / self.repository.split("/")[-1]

    def iter_local_copies(self, filename: str) -> Iterator[Path]:
        """Yield the unverified local copies of `filename`: a manual download first, then one in the hub's cache."""
        manual_path = self.manual_download_directory / filename
        if manual_path.is_file():
            yield manual_path

        from huggingface_hub import try_to_load_from_cache

        cached_path = try_to_load_from_cache(self.repository, filename, revision=self.revision)
        if isinstance(cached_path, str):
            yield Path(cached_path)

    def ensure_weights_file(self) -> Path:
        """Return the path of the verified weights file, downloading it if no valid copy is on this computer."""
        has_invalid_copy = False
        for path in self.iter_local_copies(WEIGHTS_FILENAME):
            if self._has_expected_digest(path):
                return path
            log_status(f"{path} is damaged, or belongs to another revision")
            has_invalid_copy = True
        path = self.download_file(WEIGHTS_FILENAME, force=has_invalid_copy)
        if not self._has_expected_digest(path):
            raise self.create_checksum_error(WEIGHTS_FILENAME)
        return path

    def resolve_revision(self) -> Checkpoint:
        """Return this checkpoint pinned to the local copy of its weights, downloading them only if there is none.

        A file that was placed by hand has no known commit, so only its SHA-256 is pinned.
        """
        path = next(self.iter_local_copies(WEIGHTS_FILENAME), None) or self.ensure_weights_file()
        # The hub's cache stores a file as snapshots/COMMIT/NAME.
        revision = self.revision if path.parent == self.manual_download_directory else path.parent.name
        stat = path.stat()
        sha256 = _get_blob_digest(path) or _compute_digest(path, (stat.st_size, stat.st_mtime_ns))
        return replace(self, revision=revision, sha256=sha256)

    def download_file(self, filename: str, force: bool = False) -> Path:
        """Download the whole file `filename` into the hub's cache. With `force`, replace a cached copy."""
        from huggingface_hub import constants, hf_hub_download

        from sfumato.http_client import diagnose_error, validate_http_settings

        validate_http_settings()
        log_status(f"Downloading {self.repository} (once)")
        try:
            with _disable_xet():
                return Path(hf_hub_download(self.repository, filename, revision=self.revision, force_download=force))
        except Exception as error:  # The hub raises both its own exceptions and those of its HTTP client.
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise SfumatoError(
                    f"Cannot write {self.repository} to {constants.HF_HUB_CACHE} ({error.strerror}).",
                    "Free some disk space, or set HF_HOME to a folder on another disk.",
                ) from error
            diagnosis = diagnose_error(error)
            raise self.build_download_error(diagnosis.cause, diagnosis.advice) from error

    def build_download_error(self, cause: str, advice: str) -> DownloadError:
        """Return the error for a failed download. `cause` and `advice` are lowercase clauses."""
        return DownloadError(
            f"Could not download {self.repository}: {cause}.",
            f"{advice[0].upper()}{advice[1:]}. Or fetch {' and '.join(self.filenames)} "
            f"from https://huggingface.co/{self.repository}/tree/{self.revision} "
            f"on another machine and put them in {self.manual_download_directory}",
        )

    def create_checksum_error(self, filename: str) -> DownloadError:
        """Return the error for a download of `filename` whose content is not the expected one."""
        return self.build_download_error(f"{filename} does not have the expected SHA-256", "try again")

    def _has_expected_digest(self, path: Path) -> bool:
        """Return whether `path` has the pinned SHA-256, or else that of its blob. Return True if neither is known."""
        expected_digest = self.sha256 or _get_blob_digest(path)
        return expected_digest is None or compute_content_hash(path).startswith(expected_digest)


def _get_blob_digest(path: Path) -> str | None:
    """Return the published SHA-256 of `path`, if it is a link to a blob in the hub's cache."""
    # Only one link is followed: the blob may itself link to a shared file that is named after another kind of hash.
    blob_name = path.readlink().name if path.is_symlink() else ""
    return blob_name if re.fullmatch("[0-9a-f]{64}", blob_name) else None


@functools.cache
def _compute_digest(path: Path, _stat_signature: tuple[int, int]) -> str:
    """Return the SHA-256 of `path`. The result is cached until `_stat_signature` changes."""
    return compute_content_hash(path)


@contextlib.contextmanager
def _disable_xet() -> Iterator[None]:
    """Make the hub download with httpx2. Its Xet backend has a separate HTTP client for TLS and proxies."""
    from huggingface_hub import constants

    was_disabled = constants.HF_HUB_DISABLE_XET
    constants.HF_HUB_DISABLE_XET = True
    try:
        yield
    finally:
        constants.HF_HUB_DISABLE_XET = was_disabled


SIGLIP_CHECKPOINT = Checkpoint(
    "google/siglip2-base-patch16-224",
    "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
    "612923381c76ec5a9bed335d1c48827e3f2e506ac31b044b63b2031fadee6a0b",
    (WEIGHTS_FILENAME, TOKENIZER_FILENAME),
)
