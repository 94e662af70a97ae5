"""Image generation with a variational autoencoder (VAE): reconstructions, latent interpolation and samples."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from sfumato.arrays import Floats
from sfumato.encoders.encoder import Encoder
from sfumato.encoders.train_extra import require_train_extra
from sfumato.errors import SfumatoError
from sfumato.hints import Hint
from sfumato.similarity.spaces import Space

PORTRAIT_ASPECT_RATIO = 0.8
OUTPUT_HEIGHT = 256


def require_decoder(space: Space | None) -> Space:
    """Return `space`, or raise `SfumatoError` if it has no decoder."""
    if space is None or not space.space_type.has_decoder:
        raise SfumatoError(
            "Only a VAE space can generate pictures.",
            Hint(
                cli="Train one with `sfumato train space --model vae`, and pass its name to --space.",
                python='Train one with `Collection.train_space(model="vae")`, and pass its name in `spaces`.',
            ),
        )
    return space


def decode_vectors(space: Space, vectors: Floats, aspect_ratios: Sequence[float]) -> list[Image.Image]:
    """Decode latent `vectors`, and resize each square output to its aspect ratio (width / height)."""
    require_train_extra("Painting with a VAE")
    import torch

    with torch.no_grad():
        decoded = _load_network(space.encoder).decode(torch.tensor(vectors, dtype=torch.float32))
        pixel_arrays = decoded.round().byte().numpy()
    images = []
    for pixels, aspect_ratio in zip(pixel_arrays, aspect_ratios, strict=True):
        width = max(1, round(OUTPUT_HEIGHT * aspect_ratio))
        images.append(Image.fromarray(pixels).resize((width, OUTPUT_HEIGHT), Image.Resampling.LANCZOS))
    return images


def interpolate_images(
    space: Space, endpoints: Floats, aspect_ratios: Sequence[float], step_count: int
) -> list[Image.Image]:
    """Decode `step_count` evenly spaced points between the two `endpoints`, shape (2, dimension), inclusive."""
    fractions = np.linspace(0, 1, step_count)
    vectors = endpoints[0] + fractions[:, None] * (endpoints[1] - endpoints[0])
    return decode_vectors(space, vectors, np.interp(fractions, (0, 1), aspect_ratios).tolist())


def sample_images(space: Space, reference_vectors: Floats, count: int, seed: int) -> list[Image.Image]:
    """Decode `count` samples from a Gaussian with the mean and covariance of `reference_vectors`.

    The VAE's own prior is unsuitable, because the KL term is too weak to keep the latent vectors close to it.
    """
    reference_count = len(reference_vectors)
    coefficients = np.random.default_rng(seed).normal(size=(count, reference_count)) / reference_count**0.5
    mean = reference_vectors.mean(axis=0)
    return decode_vectors(space, mean + coefficients @ (reference_vectors - mean), [PORTRAIT_ASPECT_RATIO] * count)


@functools.lru_cache(maxsize=2)
def _load_network(encoder: Encoder) -> Any:
    """Build the encoder's PyTorch module with its trained weights, and cache it."""
    return encoder.build_network(True)
