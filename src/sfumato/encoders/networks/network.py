"""The base class of every encoder's PyTorch module, and the layers that networks share."""

import itertools

import torch
from torch.nn import functional

ParameterGroup = list[torch.nn.Parameter]


class Network(torch.nn.Module):
    """A module that maps pixels to features.

    The input has shape (n, input_size, input_size, 3) and values from 0 to 255. The output is either features of shape
    (n, dimension) or feature blocks of shape (n, block_count, dimension).
    """

    def get_stages(self) -> list[torch.nn.Module]:
        """Return modules that compute `forward` when run in sequence. All but the last must run in float32."""
        return [self]

    def get_parameter_groups(self) -> list[ParameterGroup]:
        """Return the parameters from input to output, in the groups that fine-tuning unfreezes together."""
        raise NotImplementedError

    def compute_feature_blocks(self, pixels: torch.Tensor) -> torch.Tensor:
        """Return the output of `forward`, without any patch features that follow the feature blocks."""
        return self(pixels)

    def compute_features(self, pixels: torch.Tensor) -> torch.Tensor:
        """Return features in their stored layout, in which feature blocks are L2-normalised and concatenated."""
        output = self.compute_feature_blocks(pixels).float()
        return functional.normalize(output, dim=-1).flatten(1) if output.ndim == 3 else output


# The repr of `OwnNetwork` is hashed into the stored name of a registered encoder. It contains both class names below
# and the attribute names `normalise` and `module`, so none of them can be renamed.
class Normalise(torch.nn.Module):
    """Converts pixels to the channels-first, standardised floats that a pretrained network expects."""

    mean: torch.Tensor
    deviation: torch.Tensor  # The standard deviation. Its name is a `state_dict` key.

    def __init__(self, mean: tuple[float, ...], std: tuple[float, ...]) -> None:
        """Store the per-channel `mean` and `std`, which are given for pixel values from 0 to 1."""
        super().__init__()
        self.register_buffer("mean", 255 * torch.tensor(mean).view(1, 3, 1, 1))
        self.register_buffer("deviation", 255 * torch.tensor(std).view(1, 3, 1, 1))

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return (pixels.permute(0, 3, 1, 2).float() - self.mean) / self.deviation


class OwnNetwork(Network):
    """Wraps a module passed to `register_encoder`. If it outputs a feature map, global average pooling is applied."""

    def __init__(self, module: torch.nn.Module, mean: tuple[float, ...], std: tuple[float, ...]) -> None:
        super().__init__()
        self.normalise = Normalise(mean, std)
        self.module = module

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        output = self.module(self.normalise(pixels))
        return output.mean((2, 3)) if output.ndim == 4 else output.flatten(1)

    def get_parameter_groups(self) -> list[ParameterGroup]:
        """Return one group for each direct child of the wrapped module."""
        groups = itertools.groupby(self.module.named_parameters(), lambda item: item[0].split(".")[0])
        return [[parameter for _, parameter in group] for _, group in groups]


def pool_tokens(tokens: torch.Tensor, patch_counts: torch.Tensor | None = None) -> torch.Tensor:
    """Return the mean of the layer-normalised `tokens`, with shape (n, dimension).

    Args:
        tokens: Shape (n, token_count, dimension).
        patch_counts: The number of patches merged into each token, which is its weight in the mean.
    """
    # A few tokens act as registers, and their large norms would dominate the mean without normalisation.
    normalised = functional.layer_norm(tokens, tokens.shape[-1:])
    if patch_counts is None:
        return normalised.mean(1)
    return (normalised * patch_counts[..., None]).sum(1) / patch_counts.sum(1, keepdim=True)
