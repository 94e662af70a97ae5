"""Run an encoder on the CPU with OpenVINO."""

import functools
import os
import re
import threading

import numpy as np
import openvino

from sfumato.arrays import Floats, Pixels
from sfumato.encoders.encoder import Encoder
from sfumato.encoders.openvino_graphs import load_vision_stages
from sfumato.errors import SfumatoError
from sfumato.threads import THREAD_LIMIT

BATCH_SIZE = 4
# A smaller job finishes sooner with all cores on one picture than with a batch on each stream.
MIN_PICTURES_FOR_BATCHING = 32
MAX_COMPILE_ATTEMPTS = 3
# The maximum relative difference between the outputs of two streams. Correct streams differ only by rounding.
STREAM_TOLERANCE = 0.1
# The test input for the streams is a grid of randomly coloured squares, with this many along each side.
PROBE_GRID_SIZE = 8

get_core = functools.cache(openvino.Core)


def list_cpu_precisions() -> list[str]:
    """Return the floating-point precisions that OpenVINO can use on this processor, fastest first."""
    has_bf16 = "BF16" in get_core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    # OpenVINO reports bf16 even if ONEDNN_MAX_CPU_ISA disables it, and then fails to compile.
    max_instruction_set = os.environ.get("ONEDNN_MAX_CPU_ISA", "ALL").upper()
    is_bf16_allowed = re.search("ALL|DEFAULT|BF16|FP16|AMX|AVX10", max_instruction_set) is not None
    return ["bf16", "f32"] if has_bf16 and is_bf16_allowed else ["f32"]


def compile_model(model: openvino.Model, precision: str, batch_size: int, use_streams: bool) -> openvino.CompiledModel:
    """Reshape `model` in place to `batch_size`, and compile it for throughput if `use_streams`, or else for latency.

    With a static shape, a picture has bit-identical features in every batch. With a dynamic shape, it does not.
    """
    row_shape = [dimension.get_length() for dimension in list(model.input().partial_shape)[1:]]
    model.reshape([batch_size, *row_shape])
    config = {
        "INFERENCE_PRECISION_HINT": precision,
        "PERFORMANCE_HINT": "THROUGHPUT" if use_streams else "LATENCY",
        "INFERENCE_NUM_THREADS": THREAD_LIMIT,
        "ENABLE_CPU_PINNING": False,  # Image decoding runs on the same cores.
    }
    return get_core().compile_model(model, "CPU", config)


def _make_probe(batch_size: int, input_size: int) -> Pixels:
    """Return a deterministic batch of test images."""
    rng = np.random.default_rng(0)
    colours = rng.integers(256, size=(batch_size, PROBE_GRID_SIZE, PROBE_GRID_SIZE, 3), dtype=np.uint8)
    grid_indices = np.arange(input_size) * PROBE_GRID_SIZE // input_size
    return np.ascontiguousarray(colours[:, grid_indices][:, :, grid_indices])


def _run_on_all_streams(stage: openvino.CompiledModel, probe: Pixels | Floats) -> list[Floats]:
    """Return the output of each stream for `probe`. OpenVINO assigns concurrent requests to different streams."""
    requests = [stage.create_infer_request() for _ in range(stage.get_property("OPTIMAL_NUMBER_OF_INFER_REQUESTS"))]
    for request in requests:
        request.start_async(probe)
    for request in requests:
        request.wait()
    return [np.array(request.get_output_tensor().data, np.float32) for request in requests]


def _is_within_tolerance(output: Floats, reference: Floats) -> bool:
    """Return whether `output` differs from `reference` by at most `STREAM_TOLERANCE`, relative to its norm."""
    # NaN in every stream is an error of the network and not of a stream, and `encode_stream` reports it as such.
    reference = np.nan_to_num(reference)
    difference = np.nan_to_num(output) - reference
    return bool(np.linalg.norm(difference) <= STREAM_TOLERANCE * np.linalg.norm(reference))


def _compile_and_verify(
    model: openvino.Model, precision: str, probe: Pixels | Floats
) -> tuple[openvino.CompiledModel, Floats]:
    """Compile `model` until all streams agree on `probe`, and return it with its output for `probe`.

    In rare cases, one stream of a newly compiled model silently returns wrong values.

    Raises:
        SfumatoError: The streams disagree in each of `MAX_COMPILE_ATTEMPTS` attempts.
    """
    for _ in range(MAX_COMPILE_ATTEMPTS):
        stage = compile_model(model, precision, len(probe), use_streams=True)
        first_output, *other_outputs = _run_on_all_streams(stage, probe)
        if all(_is_within_tolerance(output, first_output) for output in other_outputs):
            return stage, first_output
    raise SfumatoError("The encoder gives different results on different cores.", "Set SFUMATO_THREADS=1.")


class OpenVinoRuntime:
    """A `Runtime` that runs the compiled stages of a network in sequence, with separate requests for each thread."""

    def __init__(self, encoder: Encoder, precision: str, batch_size: int) -> None:
        use_int8 = precision == "int8"
        models = load_vision_stages(get_core(), encoder, use_int8)
        probe: Pixels | Floats = _make_probe(batch_size, encoder.input_size)
        self._stages = []
        for model in models:
            # Only the last stage tolerates a lower float precision. An int8 graph has its quantisation built in.
            stage_precision = precision if model is models[-1] and not use_int8 else "f32"
            if use_int8 or batch_size > 1:
                stage, probe = _compile_and_verify(model, stage_precision, probe)
            else:
                stage = compile_model(model, stage_precision, batch_size, use_streams=False)
            self._stages.append(stage)
        self._thread_local = threading.local()
        self.batch_size = batch_size
        self.stream_count: int = self._stages[-1].get_property("OPTIMAL_NUMBER_OF_INFER_REQUESTS")

    def __call__(self, pixels: Pixels) -> Floats:
        if not hasattr(self._thread_local, "requests"):
            self._thread_local.requests = [stage.create_infer_request() for stage in self._stages]
        # The batch size is static, so a partial batch is padded.
        values = np.resize(pixels, (self.batch_size, *pixels.shape[1:]))
        for request in self._thread_local.requests:
            values = request.infer(values)[0]
        return np.asarray(values[: len(pixels)], dtype=np.float32)


_load_cached_runtime = functools.lru_cache(maxsize=4)(OpenVinoRuntime)


def load_openvino_runtime(encoder: Encoder, precision: str, picture_count: int) -> OpenVinoRuntime:
    """Return a cached runtime whose batch size suits a job of `picture_count` pictures."""
    # Quantisation would amplify the rounding differences between batch sizes, so int8 always uses a batch size of 1.
    use_batches = picture_count >= MIN_PICTURES_FOR_BATCHING and precision != "int8"
    return _load_cached_runtime(encoder, precision, BATCH_SIZE if use_batches else 1)
