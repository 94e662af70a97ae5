"""Post-training int8 quantisation of SigLIP's linear layers, and calibration of their input ranges."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import torch
from torch.nn import functional

from sfumato.arrays import Pixels
from sfumato.encoders.networks.network import Network
from sfumato.encoders.weights.cache import save_tensors
from sfumato.encoders.weights.int8 import MAX_QUANTISED_INPUT, Tensors, compute_input_ranges


class Int8Linear(torch.nn.Module):
    """A linear layer with int8 weights and per-channel input quantisation, computed as a 1×1 convolution.

    OpenVINO fuses the fake quantisation and the convolution into one int8 operation. The convolution is twice as fast
    as a matrix product on a processor without VNNI, and no slower with it.

    Attributes:
        scale: The factor that maps each input channel to the quantised range.
        shift: The offset that is added after `scale`.
        weights: The int8 weights, with shape (out_features, in_features).
        steps: The scale of each row of `weights`. Its name is stored in the shipped graph and in the cache.
        bias: The bias, corrected for quantisation.
    """

    scale: torch.Tensor
    shift: torch.Tensor
    weights: torch.Tensor
    steps: torch.Tensor
    bias: torch.Tensor

    def __init__(self, tensors: Tensors, layer_name: str) -> None:
        """Take the buffers of `layer_name` from `tensors`, which is the result of `quantise_tensors`."""
        super().__init__()
        for name in ("scale", "shift", "weights", "steps", "bias"):
            self.register_buffer(name, torch.from_numpy(tensors[f"{layer_name}.{name}"]))
        # The hidden layer of an MLP stays channels-first, so that its activation is fused with the convolution.
        self.is_expansion = self.weights.shape[0] > self.weights.shape[1]

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        """Apply the layer to tokens (n, token_count, channels), or to an expansion's (n, channels, 1, token_count)."""
        if values.ndim == 3:
            quantised = _fake_quantise(values[:, None] * self.scale + self.shift).permute(0, 3, 1, 2)
        else:
            quantised = _fake_quantise(values * self.scale[:, None, None] + self.shift[:, None, None])
        weights = self.weights[..., None, None].float() * self.steps[..., None, None]
        output = functional.conv2d(quantised, weights, self.bias)
        return output if self.is_expansion else output.permute(0, 2, 3, 1)[:, 0]


def _fake_quantise(values: torch.Tensor) -> torch.Tensor:
    """Round `values` to integers and clip them to the range from 0 to `MAX_QUANTISED_INPUT`, keeping their dtype."""
    return torch.fake_quantize_per_tensor_affine(values, 1.0, 0, 0, MAX_QUANTISED_INPUT)


@torch.library.register_fake("aten::fake_quantize_per_tensor_affine_cachemask")  # type: ignore[untyped-decorator]
def _infer_fake_quantize_outputs(values: torch.Tensor, *_: float) -> tuple[torch.Tensor, torch.Tensor]:
    """Return empty outputs for the operator behind `_fake_quantise`, which lacks the fake kernel that export needs."""
    return torch.empty_like(values), torch.empty_like(values, dtype=torch.bool)


def _map_linear_layer_names(tower: Network) -> dict[str, str]:
    """Map the checkpoint name of each linear layer in the transformer blocks to its submodule name in `tower`."""
    block_names = [name for name, _ in tower.named_modules() if name.rpartition(".")[0].endswith(".layers")]
    return {
        f"vision_model.encoder.layers.{index}.{layer_name}": f"{block_name}.{layer_name}"
        for index, block_name in enumerate(block_names)
        for layer_name, layer in tower.get_submodule(block_name).named_modules()
        if type(layer) is torch.nn.Linear
    }


def quantise_linear_layers(tower: Network, tensors: Tensors) -> None:
    """Replace each linear layer in the transformer blocks of `tower` with an `Int8Linear` built from `tensors`."""
    for checkpoint_name, submodule_name in _map_linear_layer_names(tower).items():
        tower.set_submodule(submodule_name, Int8Linear(tensors, checkpoint_name))


@torch.no_grad()
def calibrate_input_ranges(tower: Network, batches: Iterable[Pixels], ranges_file: Path) -> None:
    """Run `tower` on `batches`, and write the result of `compute_input_ranges` for each of its linear layers."""
    statistics: dict[str, list[torch.Tensor]] = defaultdict(list)

    def record_statistics(checkpoint_name: str, _layer: torch.nn.Module, inputs: tuple[torch.Tensor]) -> None:
        [values] = inputs
        batch_statistics = [values.amin(1), values.amax(1), values.mean(1), values.square().mean(1)]
        statistics[checkpoint_name].append(torch.stack(batch_statistics))

    layer_names = _map_linear_layer_names(tower)
    for checkpoint_name, submodule_name in layer_names.items():
        tower.get_submodule(submodule_name).register_forward_pre_hook(partial(record_statistics, checkpoint_name))
    for batch in batches:
        tower(torch.from_numpy(batch))

    ranges = {}
    for checkpoint_name, submodule_name in layer_names.items():
        weights = tower.get_parameter(f"{submodule_name}.weight").numpy(force=True)
        minima, maxima, means, mean_squares = torch.cat(statistics[checkpoint_name], 1).numpy()
        ranges[checkpoint_name] = compute_input_ranges(weights, minima, maxima, means, mean_squares)
    save_tensors(ranges, ranges_file)
