"""Train the VAE with reconstruction, KL and perceptual losses, and optionally a triplet loss."""

import io
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.nn import functional

from sfumato.arrays import Integers
from sfumato.encoders.networks.vae import LATENT_DIMENSION, Vae
from sfumato.encoders.registry import get_encoder
from sfumato.pictures.transforms import apply_transform
from sfumato.training.loop import TrainingTask
from sfumato.training.triplet_loss import compute_triplet_metrics

# Each weight applies to a mean. The authors' reconstruction weight of 1 is for cross-entropy, whose gradient is about
# four times that of the L2 loss that their paper describes.
RECONSTRUCTION_WEIGHT = 4.0
KL_WEIGHT = 0.001
# The authors' 0.1, divided by the factor of 20 by which standardising VGG's input increases its squared activations.
PERCEPTUAL_WEIGHT = 0.005
# The authors' triplet loss takes a mean over the latent dimensions, whereas equation 1 takes the sum.
TRIPLET_WEIGHT = 0.1 / LATENT_DIMENSION
TRIPLET_MARGIN = float(LATENT_DIMENSION)
# The number of VGG-16 layers up to and including relu3_3.
PERCEPTUAL_LAYERS = 16
# VGG is far more expensive than the VAE, so on a CPU the perceptual loss uses only one picture in this many.
CPU_PERCEPTUAL_STRIDE = 6


class VaeTask(TrainingTask):
    """Trains a VAE on thumbnails.

    Args:
        vae: The network, which is trained in place.
        input_size: The input size of `vae`, in pixels.
        thumbnails: The content of an image file for each picture.
        examples: Indices into `thumbnails`, with shape (n, 1) for single pictures or (n, 3) for triplets.
        validation_mask: True for each example that is held out for validation.
    """

    def __init__(
        self, vae: Vae, input_size: int, thumbnails: list[bytes], examples: Integers, validation_mask: np.ndarray
    ) -> None:
        super().__init__()
        self.vae = vae
        self.input_size = input_size
        self.thumbnails = thumbnails
        self.examples = examples
        self.training_rows = np.flatnonzero(~validation_mask)
        self.validation_rows = np.flatnonzero(validation_mask)
        vgg: Any = get_encoder("vgg16").build_network(True)
        # The frozen feature extractor of the perceptual loss. Its name is a key in checkpoint.pt.
        self.perceive = torch.nn.Sequential(vgg.normalise, vgg.model.features[:PERCEPTUAL_LAYERS])
        self.perceive.requires_grad_(False)

    def load_batch(self, rows: Integers, rng: np.random.Generator | None) -> list[torch.Tensor]:
        images = (Image.open(io.BytesIO(self.thumbnails[index])) for index in self.examples[rows].ravel())
        inputs = np.stack([apply_transform(np.asarray(image), self.input_size) for image in images])
        return [torch.from_numpy(inputs)]

    def forward(self, pixels: torch.Tensor) -> dict[str, torch.Tensor]:
        mean, log_variance = self.vae.compute_posterior(pixels)
        # Training samples from the posterior with the reparameterisation trick.
        latent = mean + torch.randn_like(mean) * (log_variance / 2).exp() if self.training else mean
        reconstruction = self.vae.decode(latent)
        metrics = {
            "reconstruction": functional.mse_loss(reconstruction / 255, pixels / 255),
            "kl": (mean.square() + log_variance.exp() - 1 - log_variance).mean() / 2,
            "perceptual": self._compute_perceptual_loss(reconstruction, pixels),
        }
        weights = {"reconstruction": RECONSTRUCTION_WEIGHT, "kl": KL_WEIGHT, "perceptual": PERCEPTUAL_WEIGHT}
        loss = torch.stack([weight * metrics[name] for name, weight in weights.items()]).sum()
        has_triplets = self.examples.shape[1] == 3
        if has_triplets:
            metrics |= compute_triplet_metrics(mean, TRIPLET_MARGIN, TRIPLET_WEIGHT)
            loss = loss + metrics["triplet"]
        return {"loss": loss, **metrics}

    def _compute_perceptual_loss(self, reconstruction: torch.Tensor, pixels: torch.Tensor) -> torch.Tensor:
        """Return the mean squared error between the VGG-16 features of both batches, which are subsampled on a CPU."""
        stride = CPU_PERCEPTUAL_STRIDE if pixels.is_cpu else 1
        start = int(torch.randint(min(stride, len(pixels)), ())) if self.training else 0
        reconstruction_features = self.perceive(reconstruction[start::stride]).float()
        target_features = self.perceive(pixels[start::stride]).float()
        return functional.mse_loss(reconstruction_features, target_features)
