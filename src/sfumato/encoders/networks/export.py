"""Write the graphs and digests that ship in the package: `python -m sfumato.encoders.networks.export`."""

import hashlib
import json
import tempfile
import zipfile
from functools import partial
from pathlib import Path
from typing import Any

import openvino
import torch
from numpy.typing import NDArray

from sfumato.encoders.networks.conversion import iter_stages_with_inputs, trace_module
from sfumato.encoders.networks.quantisation import quantise_linear_layers
from sfumato.encoders.networks.siglip import TextTower
from sfumato.encoders.openvino_graphs import get_graph_path
from sfumato.encoders.registry import DEFAULT_ENCODER
from sfumato.encoders.text import TEXT_ENCODER_NAME, TEXT_SEQUENCE_LENGTH
from sfumato.encoders.weights.checkpoint import SIGLIP_CHECKPOINT, TOKENIZER_FILENAME, WEIGHTS_FILENAME
from sfumato.encoders.weights.int8 import Tensors, quantise_tensors
from sfumato.encoders.weights.parts import (
    PARTS_MANIFEST_PATH,
    TEXT_MODEL_PART,
    VISION_MODEL_PART,
    VOCABULARY_PART,
    build_part_manifest,
    get_siglip_part,
)


class _FunctionalModule(torch.nn.Module):
    """Wraps a module so that its weights are inputs, in `state_dict` order, and the exported graph embeds none."""

    def __init__(self, module: torch.nn.Module) -> None:
        super().__init__()
        self.weight_names = list(module.state_dict())
        # A partial is not registered as a submodule, so `torch.export` does not collect the weights of `module`.
        self.call_module = partial(torch.func.functional_call, module)

    def forward(self, values: torch.Tensor, *weights: torch.Tensor) -> Any:
        return self.call_module(dict(zip(self.weight_names, weights, strict=True)), values)


def export_graph(module: torch.nn.Module, example_input: torch.Tensor, tensors: Tensors, output_path: Path) -> None:
    """Write `module` as a ZIP archive of an OpenVINO graph whose weights are inputs.

    Each weight input is named after the entry of `tensors` that has the same content.
    """
    name_by_digest = {_compute_digest(tensors[name]): name for name in sorted(tensors)}
    weights = list(module.state_dict().values())
    model = trace_module(_FunctionalModule(module), example_input, *weights)
    for weight_input, weight in zip(model.get_parameters()[1:], weights, strict=True):
        weight_input.friendly_name = name_by_digest[_compute_digest(weight.numpy())]
    with tempfile.TemporaryDirectory() as temporary_directory, zipfile.ZipFile(output_path, "w") as archive:
        openvino.save_model(model, Path(temporary_directory, "graph.xml"), compress_to_fp16=False)
        for path in sorted(Path(temporary_directory).iterdir()):
            archive.writestr(zipfile.ZipInfo(path.name), path.read_bytes(), zipfile.ZIP_DEFLATED)


def _compute_digest(array: NDArray[Any]) -> bytes:
    """Return the SHA-256 of the data of `array`."""
    return hashlib.sha256(array.tobytes()).digest()


def export_parts_manifest() -> None:
    """Write parts.json, which gives the byte range and block digests of each part of the SigLIP checkpoint."""
    weights_path = SIGLIP_CHECKPOINT.ensure_weights_file()
    tokenizer_path = SIGLIP_CHECKPOINT.download_file(TOKENIZER_FILENAME)
    manifest = {
        VISION_MODEL_PART: build_part_manifest(weights_path, WEIGHTS_FILENAME, "vision_model."),
        TEXT_MODEL_PART: build_part_manifest(weights_path, WEIGHTS_FILENAME, "text_model."),
        VOCABULARY_PART: build_part_manifest(tokenizer_path, TOKENIZER_FILENAME, None),
    }
    PARTS_MANIFEST_PATH.write_text(json.dumps(manifest) + "\n", encoding="ascii")


def export_vision_graphs() -> None:
    """Write a float graph for each stage of the default encoder, and one int8 graph for its whole network."""
    encoder = DEFAULT_ENCODER
    float_tensors = get_siglip_part(VISION_MODEL_PART).open_verified()
    tower = encoder.build_network(True)
    for index, (stage, example_input) in enumerate(iter_stages_with_inputs(tower.get_stages(), encoder.input_size)):
        export_graph(stage, example_input, float_tensors, get_graph_path(encoder.name, index))
    if encoder.int8_ranges_file:
        int8_tensors = quantise_tensors(float_tensors, encoder.int8_ranges_file)
        quantise_linear_layers(tower, int8_tensors)
        # Eager attention scales the scores inside one fused operation. SDPA scales the keys in a separate operation.
        tower.get_submodule("stem.layers.0.self_attn").config._attn_implementation = "eager"  # type: ignore[union-attr]
        [(stage, example_input)] = iter_stages_with_inputs([tower], encoder.input_size)
        export_graph(stage, example_input, int8_tensors, get_graph_path(f"{encoder.name}-int8"))


def export_text_graph() -> None:
    """Write the graph of the text tower, whose input is token embeddings."""
    tower = TextTower()
    example_input = torch.zeros(2, TEXT_SEQUENCE_LENGTH, tower.head.in_features)
    tensors = get_siglip_part(TEXT_MODEL_PART).open_verified()
    export_graph(tower, example_input, tensors, get_graph_path(TEXT_ENCODER_NAME))


if __name__ == "__main__":
    export_parts_manifest()
    export_vision_graphs()
    export_text_graph()
