"""The variational autoencoder (VAE) of the portrait paper. As an encoder, it outputs the posterior mean."""

import itertools

import torch
from torch import nn

from sfumato.encoders.networks.network import Network, ParameterGroup

LATENT_DIMENSION = 1024
PAPER_INPUT_SIZE = 256
# The bottleneck at other input sizes: the side of its feature map, and its number of channels.
SMALL_GRID_SIZE = 4
SMALL_MAX_CHANNELS = 256
# Subtracted from the log variance, so that sampling noise does not dominate the first training steps.
LOG_VARIANCE_OFFSET = 4


class Vae(Network):
    """A VAE with an encoder of stride-2 convolutions (`down`) and a decoder that mirrors it (`up`).

    At `PAPER_INPUT_SIZE`, the encoder has the paper's eight convolutions, from 8 channels to 1024 on a 1×1 feature map.
    That bottleneck needs more steps than a CPU can run before its reconstructions are recognisable, so a smaller VAE
    stops at a 4×4 feature map and distributes the latent dimensions over it.
    """

    def __init__(self, input_size: int) -> None:
        super().__init__()
        if input_size == PAPER_INPUT_SIZE:
            self.grid_size = 1
            max_channels = LATENT_DIMENSION
        else:
            self.grid_size = SMALL_GRID_SIZE
            max_channels = SMALL_MAX_CHANNELS
        layer_count = (input_size // self.grid_size).bit_length() - 1
        channels = [3, *(max_channels >> depth for depth in reversed(range(layer_count)))]
        channel_pairs = list(itertools.pairwise(channels))
        latent_channels = LATENT_DIMENSION // self.grid_size**2

        # The order in which the layers are created determines their initial weights for a given seed.
        downsampling_layers = [nn.Conv2d(outer, inner, 3, stride=2, padding=1) for outer, inner in channel_pairs]
        self.down = nn.Sequential(*(_add_batch_norm_and_relu(layer) for layer in downsampling_layers))
        self.mean = nn.Conv2d(max_channels, latent_channels, 1)
        self.log_variance = nn.Conv2d(max_channels, latent_channels, 1)
        # Kernels of size 4 overlap evenly, whereas those of size 3 cause checkerboard artefacts.
        *upsampling_layers, output_layer = [
            nn.ConvTranspose2d(inner, outer, 4, stride=2, padding=1) for outer, inner in reversed(channel_pairs)
        ]
        latent_projection = nn.Conv2d(latent_channels, max_channels, min(3, self.grid_size), padding="same")
        self.up = nn.Sequential(
            _add_batch_norm_and_relu(latent_projection),
            *(_add_batch_norm_and_relu(layer) for layer in upsampling_layers),
            output_layer,
            nn.Sigmoid(),
        )

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.compute_posterior(pixels)[0]

    def compute_posterior(self, pixels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the mean and the log variance of the posterior, each with shape (n, `LATENT_DIMENSION`)."""
        hidden = self.down(pixels.permute(0, 3, 1, 2).float() / 255)
        mean = self.mean(hidden).flatten(1).float()
        log_variance = self.log_variance(hidden).flatten(1).float() - LOG_VARIANCE_OFFSET
        return mean, log_variance

    def decode(self, latent: torch.Tensor) -> torch.Tensor:
        """Decode `latent` to pixels with shape (n, input_size, input_size, 3) and values from 0 to 255."""
        feature_map = latent.view(len(latent), -1, self.grid_size, self.grid_size)
        return 255 * self.up(feature_map).float().permute(0, 2, 3, 1)

    def get_parameter_groups(self) -> list[ParameterGroup]:
        return [list(module.parameters()) for module in (*self.down, self.mean)]


def _add_batch_norm_and_relu(convolution: nn.Conv2d | nn.ConvTranspose2d) -> nn.Module:
    """Return a block that applies `convolution`, batch normalisation and ReLU in that order."""
    return nn.Sequential(convolution, nn.BatchNorm2d(convolution.out_channels), nn.ReLU())
