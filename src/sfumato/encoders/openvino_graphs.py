"""Load a network as OpenVINO models: from bundled graphs that have no weights, or else by conversion from PyTorch."""

import zipfile
from functools import partial
from pathlib import Path

import openvino
import safetensors.numpy
from openvino import opset13
from openvino.op import Constant

from sfumato.encoders.encoder import Encoder
from sfumato.encoders.train_extra import require_train_extra
from sfumato.encoders.weights.cache import TENSORS_FILENAME, ensure_prepared, save_tensors
from sfumato.encoders.weights.int8 import Tensors, quantise_tensors
from sfumato.encoders.weights.parts import BUNDLED_DIRECTORY, VISION_MODEL_PART, get_siglip_part
from sfumato.progress import log_status


def get_graph_path(name: str, stage: int | str = 0) -> Path:
    """Return the path of a bundled graph of the network `name`. `stage` is an index or a glob wildcard."""
    return BUNDLED_DIRECTORY / f"{name}.{stage}.zip"


def load_vision_stages(core: openvino.Core, encoder: Encoder, use_int8: bool) -> list[openvino.Model]:
    """Return the stages of the network of `encoder` in order, converting or quantising it on first use."""
    name = encoder.name.replace(":", "-at-")
    if use_int8:
        name += "-int8"
    graph_paths = sorted(BUNDLED_DIRECTORY.glob(get_graph_path(name, "?").name))
    if not graph_paths:
        require_train_extra(f"The encoder {encoder.name}")
        directory = ensure_prepared(name, partial(_write_converted_stages, encoder))
        return [core.read_model(path) for path in sorted(directory.glob("*.xml"))]
    if use_int8 and encoder.int8_ranges_file:
        directory = ensure_prepared(name, partial(_write_quantised_tensors, encoder.int8_ranges_file))
        tensors: Tensors = safetensors.numpy.load_file(directory / TENSORS_FILENAME)
    else:
        tensors = get_siglip_part(VISION_MODEL_PART).open_verified()
    return [load_graph_with_weights(core, graph_path, tensors) for graph_path in graph_paths]


def load_graph_with_weights(core: openvino.Core, graph_path: Path, tensors: Tensors) -> openvino.Model:
    """Load a bundled graph, and replace each input but the first with the entry of `tensors` that has its name."""
    with zipfile.ZipFile(graph_path) as archive:
        model = core.read_model(archive.read("graph.xml"), archive.read("graph.bin"))
    data_input, *weight_inputs = model.get_parameters()
    for weight_input in weight_inputs:
        tensor = tensors[weight_input.friendly_name].reshape(weight_input.shape)
        node = Constant(tensor, shared_memory=True)
        if node.get_element_type() != weight_input.get_element_type():
            node = opset13.convert(node, weight_input.get_element_type())
            # OpenVINO sets this attribute in the models that it compresses. Without it, a float32 copy stays in memory.
            node.get_rt_info()["decompression_0"] = ""
        weight_input.output(0).replace(node.output(0))
    return openvino.Model(model.get_results(), [data_input], graph_path.stem)


def _write_quantised_tensors(ranges_file: Path, output_directory: Path) -> None:
    """Quantise the weights of SigLIP's vision tower to int8, and write them to `output_directory`."""
    float_tensors = get_siglip_part(VISION_MODEL_PART).open_verified()
    log_status("Preparing the picture model for this computer (seconds, once)")
    save_tensors(quantise_tensors(float_tensors, ranges_file), output_directory / TENSORS_FILENAME)


def _write_converted_stages(encoder: Encoder, output_directory: Path) -> None:
    """Convert the PyTorch network of `encoder`, and write its stages to `output_directory`."""
    from sfumato.encoders.networks.conversion import convert_encoder

    log_status(f"Preparing {encoder.name} for this computer (under a minute, once)")
    convert_encoder(encoder, output_directory)
