"""The compiled path of the GPU runtime, run on the CPU with `torch.compile` backends that need no C compiler."""

from functools import partial

import numpy as np
import pytest

pytest.importorskip("torch", reason="needs the train extra")

import torch

from sfumato.encoders.encoder import Encoder
from sfumato.encoders.networks.network import OwnNetwork
from sfumato.encoders.networks.torch_runtime import TorchRuntime

pytestmark = pytest.mark.train

INPUT_SIZE = 8


@pytest.fixture
def encoder():
    torch.compiler.reset()
    network = OwnNetwork(torch.nn.Conv2d(3, 4, 3), (0, 0, 0), (1, 1, 1))
    return Encoder("small", INPUT_SIZE, lambda _: network)


def assert_matches_eager_runtime(runtime, encoder):
    eager_runtime = TorchRuntime(encoder, "cpu", use_half_precision=False)
    for row_count in (runtime.batch_size, 3):
        pixels = np.random.default_rng(0).integers(256, size=(row_count, INPUT_SIZE, INPUT_SIZE, 3), dtype=np.uint8)
        np.testing.assert_allclose(runtime(pixels), eager_runtime(pixels), atol=1e-6)


def test_network_is_compiled_once_on_load_for_full_and_partial_batches(encoder, monkeypatch):
    compiled_graphs = []

    def record_graph(graph, _example_inputs):
        compiled_graphs.append(graph)
        return graph

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=record_graph))
    runtime = TorchRuntime(encoder, "cpu", use_half_precision=False, use_compile=True)
    assert len(compiled_graphs) == 1
    assert_matches_eager_runtime(runtime, encoder)
    assert len(compiled_graphs) == 1


def test_failed_compilation_falls_back_to_eager_mode(encoder, monkeypatch, capsys):
    def raise_compiler_error(_graph, _example_inputs):
        raise RuntimeError("Failed to find C compiler.")

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=raise_compiler_error))
    runtime = TorchRuntime(encoder, "cpu", use_half_precision=False, use_compile=True)
    assert_matches_eager_runtime(runtime, encoder)
    assert "Running small without compilation" in capsys.readouterr().err
