"""Networks from timm: the eight of the ensemble paper, DINOv2, and any other model by name."""

from typing import Any, NamedTuple

import timm
import torch
from timm.models import group_parameters

from sfumato.encoders.networks.network import Network, Normalise, ParameterGroup, pool_tokens
from sfumato.encoders.weights.checkpoint import Checkpoint


class PretrainedConfig(NamedTuple):
    """The fields of a timm model's pretrained configuration that the registry needs."""

    # The architecture and the tag of its weights, such as "resnet18.a1_in1k".
    model_name: str
    input_size: int
    # None if the weights are not on the Hugging Face Hub.
    repository: str | None


class TimmNetwork(Network):
    """A timm model without its classifier.

    Args:
        name: The model's name in timm.
        input_size: The side of the square input, in pixels.
        checkpoint: The pretrained weights, or None for random weights with a fixed seed.
        output: "pooled" for the pooled features, "hidden" for the last layer before the logits, or the layers, counted
            from 1, whose token means follow the pooled features as further feature blocks.
    """

    def __init__(
        self, name: str, input_size: int, checkpoint: Checkpoint | None, output: str | tuple[int, ...]
    ) -> None:
        super().__init__()
        config: Any = timm.get_pretrained_cfg(name)
        options: dict[str, Any] = {"img_size": input_size} if config.fixed_input_size else {}
        if checkpoint:
            weights_path = str(checkpoint.ensure_weights_file())
            # With `custom_load`, older timm reads the file as .npz if the weights were first published in that format.
            options["pretrained_cfg_overlay"] = {"file": weights_path, "custom_load": False}
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)  # An untrained network must have the same weights on every computer.
            self.model: Any = timm.create_model(name, pretrained=bool(checkpoint), num_classes=0, **options)
        if name.startswith("vgg") and output == "pooled":
            # The ensemble paper's VGGs end in global pooling, with no dense layers.
            self.model.pre_logits = torch.nn.Identity()
        self.normalise = Normalise(config.mean, config.std)
        self.output = output

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        inputs = self.normalise(pixels)
        if isinstance(self.output, str):
            return self.model(inputs)
        layer_indices = [depth - 1 for depth in self.output]
        final_tokens, intermediates = self.model.forward_intermediates(inputs, indices=layer_indices, output_fmt="NLC")
        pooled = self.model.forward_head(final_tokens).float()
        token_means = [pool_tokens(tokens).float() for tokens in intermediates]
        return torch.stack([pooled, *token_means], 1)

    def get_parameter_groups(self) -> list[ParameterGroup]:
        """Return timm's coarse parameter groups. One that holds only a norm layer joins the preceding group."""
        parameters_by_depth = group_parameters(self.model, self.model.group_matcher(coarse=True), return_values=True)
        groups: list[ParameterGroup] = []
        for depth in sorted(parameters_by_depth):
            parameters = parameters_by_depth[depth]
            if groups and all(parameter.ndim == 1 for parameter in parameters):
                groups[-1] += parameters
            else:
                groups.append(list(parameters))
        return groups


def find_pretrained_config(name: str) -> PretrainedConfig | None:
    """Return the pretrained configuration of the model `name`, or None if timm has no such model."""
    try:
        config = timm.get_pretrained_cfg(name) if timm.is_model(name) else None
    except RuntimeError:  # The architecture is known, but the tag is not.
        return None
    if config is None:
        return None
    architecture = name.split(".")[0]
    model_name = f"{architecture}.{config.tag}" if config.tag else architecture
    return PretrainedConfig(model_name, config.input_size[-1], config.hf_hub_id)
