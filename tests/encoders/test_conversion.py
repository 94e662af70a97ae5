"""Conversion of PyTorch networks to OpenVINO, and export of graphs without their weights."""

import zipfile

import numpy as np
import pytest

pytest.importorskip("torch", reason="needs the train extra")

import torch
from transformers import SiglipVisionConfig, SiglipVisionModel

from sfumato import SfumatoError
from sfumato.encoders.encoder import Encoder
from sfumato.encoders.networks import siglip
from sfumato.encoders.networks.conversion import convert_encoder
from sfumato.encoders.networks.export import export_graph
from sfumato.encoders.networks.network import Network
from sfumato.encoders.networks.quantisation import Int8Linear
from sfumato.encoders.networks.timm_networks import TimmNetwork
from sfumato.encoders.networks.vae import Vae
from sfumato.encoders.openvino_graphs import load_graph_with_weights
from sfumato.encoders.openvino_runtime import compile_model, get_core

pytestmark = pytest.mark.train

INPUT_SIZE = 64


def build_small_siglip():
    """Return a narrow SigLIP tower with random weights, which merges 16 tokens to 10 and outputs cells."""
    config = SiglipVisionConfig(hidden_size=16, intermediate_size=32, num_attention_heads=2, num_hidden_layers=10)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(siglip, "_load_pretrained_model", lambda *_: SiglipVisionModel(config))
        return siglip.VisionTower(INPUT_SIZE, (4, 6, 10), merged_token_count=10)


NETWORK_BUILDERS = {
    "cnn": lambda: TimmNetwork("test_resnet", INPUT_SIZE, None, "pooled"),
    "vit_with_intermediate_layers": lambda: TimmNetwork("test_vit", INPUT_SIZE, None, (2, 4)),
    "vae": lambda: Vae(INPUT_SIZE),
    "siglip": build_small_siglip,
}


def make_pixels(batch_size):
    return np.random.default_rng(0).integers(256, size=(batch_size, INPUT_SIZE, INPUT_SIZE, 3), dtype=np.uint8)


def run_models(models, inputs):
    for model in models:
        inputs = compile_model(model, "f32", len(inputs), use_streams=False)(inputs)[0]
    return inputs


def assert_matches_network(actual, network, pixels):
    with torch.no_grad():
        expected = network(torch.from_numpy(pixels)).numpy()
    np.testing.assert_allclose(actual, expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize("name", NETWORK_BUILDERS)
def test_converted_network_matches_pytorch_at_other_batch_sizes(name, tmp_path):
    torch.manual_seed(0)
    network = NETWORK_BUILDERS[name]().eval()
    convert_encoder(Encoder(name, INPUT_SIZE, lambda _: network), tmp_path)
    models = [get_core().read_model(path) for path in sorted(tmp_path.glob("*.xml"))]
    for batch_size in (1, 4):
        pixels = make_pixels(batch_size)
        assert_matches_network(run_models(models, pixels), network, pixels)


def test_network_with_static_batch_size_is_rejected(tmp_path):
    class StaticBatchNetwork(Network):
        def forward(self, pixels):
            return pixels.float().reshape(2, INPUT_SIZE * INPUT_SIZE * 3)

    with pytest.raises(SfumatoError, match="static-batch cannot run"):
        convert_encoder(Encoder("static-batch", INPUT_SIZE, lambda _: StaticBatchNetwork()), tmp_path)


def test_exported_graph_embeds_no_weights_and_matches_pytorch_when_filled(tmp_path):
    torch.manual_seed(0)
    network = build_small_siglip()
    tensors = {name: tensor.numpy() for name, tensor in network.state_dict().items()}
    graph_path = tmp_path / "graph.zip"
    export_graph(network, torch.from_numpy(make_pixels(2)), tensors, graph_path)
    with zipfile.ZipFile(graph_path) as archive:
        assert tensors["stem.patches.weight"].tobytes() not in archive.read("graph.bin")
    pixels = make_pixels(3)
    assert_matches_network(
        run_models([load_graph_with_weights(get_core(), graph_path, tensors)], pixels), network, pixels
    )


def test_exported_int8_layer_keeps_its_quantisation_and_matches_pytorch(tmp_path):
    rng = np.random.default_rng(0)
    tensors = {
        "layer.scale": rng.uniform(20, 40, 16).astype(np.float32),
        "layer.shift": rng.uniform(100, 150, 16).astype(np.float32),
        "layer.weights": rng.integers(-60, 60, (8, 16), dtype=np.int8),
        "layer.steps": rng.uniform(0.01, 0.02, (8, 1)).astype(np.float32),
        "layer.bias": rng.normal(size=8).astype(np.float32),
    }
    layer = Int8Linear(tensors, "layer")
    tokens = rng.normal(size=(3, 5, 16)).astype(np.float32)
    graph_path = tmp_path / "graph.zip"
    export_graph(layer, torch.from_numpy(tokens[:2]), tensors, graph_path)
    model = load_graph_with_weights(get_core(), graph_path, tensors)
    # OpenVINO selects its int8 kernels only after a FakeQuantize node.
    assert "FakeQuantize" in {node.get_type_name() for node in model.get_ops()}
    assert_matches_network(run_models([model], tokens), layer, tokens)
