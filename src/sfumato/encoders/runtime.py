"""Select the device, precision and runtime in which an encoder runs."""

import ctypes
import functools
import os
import platform
import sys
from typing import Protocol

from sfumato.arrays import Floats, Pixels
from sfumato.encoders.encoder import Encoder
from sfumato.encoders.train_extra import has_train_extra, require_train_extra
from sfumato.errors import SfumatoError


class Runtime(Protocol):
    """A loaded network that is ready for inference.

    Attributes:
        batch_size: The maximum number of pictures in one call.
        stream_count: The number of threads that may call the runtime concurrently.
    """

    batch_size: int
    stream_count: int

    def __call__(self, pixels: Pixels) -> Floats:
        """Return the network's output for `pixels`, which has shape (n, input_size, input_size, 3)."""


@functools.cache
def get_device() -> str:
    """Return "cpu", "cuda" or "mps": the value of SFUMATO_DEVICE if it is set, or else a GPU if PyTorch finds one.

    Raises:
        SfumatoError: SFUMATO_DEVICE is invalid, or names a device that is not available.
    """
    requested_device = os.environ.get("SFUMATO_DEVICE", "").lower()
    if requested_device not in ("", "cpu", "cuda", "mps"):
        raise SfumatoError(f"SFUMATO_DEVICE is {requested_device!r}.", "Set it to cpu, cuda or mps, or unset it.")
    if requested_device == "cpu":
        return "cpu"
    if not requested_device and not (has_train_extra() and _has_gpu_driver()):
        return "cpu"
    require_train_extra(f"SFUMATO_DEVICE={requested_device}")
    available_device = _find_torch_device()
    if requested_device and requested_device != available_device:
        raise SfumatoError(f"SFUMATO_DEVICE is {requested_device}, but PyTorch finds no such device.", "Unset it.")
    return available_device


def _find_torch_device() -> str:
    """Import PyTorch, and return the first available of "cuda", "mps" and "cpu"."""
    import torch

    if torch.cuda.is_available():
        return "cuda"
    if torch.backends.mps.is_available():
        return "mps"
    return "cpu"


def _has_gpu_driver() -> bool:
    """Return whether there is a CUDA driver or Apple silicon. This avoids importing torch, which takes seconds."""
    if sys.platform == "darwin":
        return platform.machine() == "arm64"
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def list_precisions(encoder: Encoder) -> list[str]:
    """Return the precisions in which this computer can run `encoder`, fastest first."""
    from sfumato.encoders.openvino_runtime import list_cpu_precisions

    precisions = []
    if get_device() != "cpu":
        precisions.append("f16")
    if encoder.int8_ranges_file and platform.machine().lower() in ("x86_64", "amd64"):
        precisions.append("int8")
    return precisions + list_cpu_precisions()


def select_precision(encoder: Encoder, requested_precision: str | None) -> str:
    """Return `requested_precision` if this computer supports it for `encoder`, or else the fastest precision."""
    supported_precisions = list_precisions(encoder)
    return requested_precision if requested_precision in supported_precisions else supported_precisions[0]


def load_runtime(encoder: Encoder, precision: str, picture_count: int) -> Runtime:
    """Return a runtime for `encoder` that is tuned for a job of `picture_count` pictures. Runtimes are cached."""
    if precision == "f16" or not encoder.is_traceable:
        require_train_extra(f"The encoder {encoder.name}")
        from sfumato.encoders.networks.torch_runtime import load_torch_runtime

        return load_torch_runtime(encoder, get_device(), precision == "f16", picture_count)
    from sfumato.encoders.openvino_runtime import load_openvino_runtime

    return load_openvino_runtime(encoder, precision, picture_count)
