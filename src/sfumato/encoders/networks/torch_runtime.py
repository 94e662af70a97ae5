"""Run an encoder in PyTorch: on a GPU in half precision, or a registered module on the CPU."""

import functools
import importlib.util
from collections.abc import Callable

import numpy as np
import torch

from sfumato.arrays import Floats, Pixels
from sfumato.encoders.encoder import Encoder
from sfumato.progress import log_status

# Compilation takes about a minute, which only a long job amortises.
MIN_PICTURES_TO_COMPILE = 50_000


class TorchRuntime:
    """A `Runtime` that runs the network of an encoder in PyTorch, optionally through `torch.compile`."""

    def __init__(self, encoder: Encoder, device: str, use_half_precision: bool, use_compile: bool = False) -> None:
        self.batch_size = 16 if device == "cpu" else 64
        # With two streams, one batch is stacked and copied while the GPU processes the other.
        self.stream_count = 2 if device == "cuda" else 1
        self._device = device
        self._use_half_precision = use_half_precision
        self._is_compiled = use_compile
        self._network: Callable[[torch.Tensor], torch.Tensor] = encoder.build_network(True).to(device)
        if use_compile:
            self._compile_network(encoder)

    def _compile_network(self, encoder: Encoder) -> None:
        """Compile the network before several threads call it, and fall back to eager mode if compilation fails.

        `torch.compile` defers its work to the first call, and needs a C compiler, which many GPU machines lack.
        """
        from torch._dynamo.exc import TorchDynamoException  # Importing it takes seconds.

        eager_network = self._network
        self._network = torch.compile(eager_network, dynamic=False)
        try:
            self(np.zeros((self.batch_size, encoder.input_size, encoder.input_size, 3), np.uint8))
        except TorchDynamoException as error:
            cause = str(error).strip().partition("\n")[0]
            log_status(f"Running {encoder.name} without compilation, which failed: {cause}")
            self._network = eager_network
            self._is_compiled = False

    def __call__(self, pixels: Pixels) -> Floats:
        row_count = len(pixels)
        if self._is_compiled:
            # A partial batch is padded, because another shape would trigger recompilation.
            pixels = np.resize(pixels, (self.batch_size, *pixels.shape[1:]))
        batch = torch.from_numpy(pixels)
        if self._device == "cuda":
            batch = batch.pin_memory().to(self._device, non_blocking=True)
        with (
            torch.inference_mode(),
            torch.autocast(self._device, dtype=torch.float16, enabled=self._use_half_precision),
        ):
            return self._network(batch.to(self._device))[:row_count].float().cpu().numpy()


_load_cached_runtime = functools.lru_cache(maxsize=4)(TorchRuntime)


def load_torch_runtime(encoder: Encoder, device: str, use_half_precision: bool, picture_count: int) -> TorchRuntime:
    """Return a cached runtime, which is compiled for a large job on CUDA if Triton is installed."""
    use_compile = (
        device == "cuda"
        and encoder.is_traceable
        and picture_count >= MIN_PICTURES_TO_COMPILE
        and importlib.util.find_spec("triton") is not None
    )
    return _load_cached_runtime(encoder, device, use_half_precision, use_compile)
