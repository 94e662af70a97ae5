"""Convert a network to an OpenVINO model through `torch.export`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import openvino
import torch

from sfumato.encoders.encoder import Encoder
from sfumato.errors import SfumatoError


def convert_encoder(encoder: Encoder, output_directory: Path) -> None:
    """Write each stage of the network of `encoder`, with its weights, as `INDEX.xml` and `INDEX.bin`.

    Raises:
        SfumatoError: The network cannot be exported at `encoder.input_size`.
        OSError: A file cannot be written.
    """
    stages = encoder.build_network(True).get_stages()
    try:
        models = [
            trace_module(stage, example_input)
            for stage, example_input in iter_stages_with_inputs(stages, encoder.input_size)
        ]
    except (RuntimeError, AssertionError, openvino.frontend.OpConversionFailure) as error:
        cause = str(error).strip().splitlines()[0]
        raise SfumatoError(
            f"{encoder.name} cannot run at {encoder.input_size} pixels ({cause}).",
            "Try another size, or pass the module to `sfumato.register_encoder`.",
        ) from error
    for index, model in enumerate(models):
        try:
            openvino.save_model(model, output_directory / f"{index}.xml", compress_to_fp16=False)
        except RuntimeError as error:  # OpenVINO reports only that its output stream failed.
            raise OSError("the disk may be full") from error


def iter_stages_with_inputs(
    stages: list[torch.nn.Module], input_size: int
) -> Iterator[tuple[torch.nn.Module, torch.Tensor]]:
    """Yield each stage with an example input: two black images for the first, and then the preceding stage's output."""
    stage_input = torch.zeros(2, input_size, input_size, 3, dtype=torch.uint8)
    for stage in stages:
        with torch.no_grad():
            stage_output = stage(stage_input)
        yield stage, stage_input
        stage_input = stage_output


def trace_module(module: torch.nn.Module, batch: torch.Tensor, *extra_inputs: torch.Tensor) -> Any:
    """Export `module` and return it as an OpenVINO model with a dynamic batch dimension.

    Args:
        module: The module, which is called as `module(batch, *extra_inputs)`.
        batch: An example of the first input, with at least 2 rows, since `torch.export` treats a size of 1 as static.
        *extra_inputs: Examples of any further inputs. Their shapes are static.

    Raises:
        RuntimeError: `module` cannot be exported, or works for only one batch size.
    """
    inputs = (batch, *extra_inputs)
    dynamic_shapes = torch.export.ShapesCollection()
    # `Dim.AUTO`, which `convert_model(dynamo=True)` uses, would silently fix the batch size if `module` depended on it.
    dynamic_shapes[batch] = {0: torch.export.Dim.DYNAMIC}
    with torch.no_grad():
        program = torch.export.export(module, inputs, dynamic_shapes=dynamic_shapes)
    input_shapes = [[-1, *batch.shape[1:]], *(list(tensor.shape) for tensor in extra_inputs)]
    return openvino.convert_model(program, input=input_shapes)
