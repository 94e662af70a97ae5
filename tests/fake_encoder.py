"""A cheap, deterministic replacement for the default image encoder and the text tower.

Run this file as a script to run the command line with the fake encoder in a subprocess.
"""

import functools
import time
import zlib

import numpy as np
import pytest
from PIL import Image

from sfumato.arrays import l2_normalize
from sfumato.encoders import runtime
from sfumato.encoders.registry import DEFAULT_ENCODER
from sfumato.similarity.search.patches import GRID_SIZE
from sfumato.similarity.spaces import Space

FEATURE_DIMENSION = 768
# The bandwidth of the RBF kernel on texture descriptors, which are natural logarithms.
TEXTURE_BANDWIDTH = 1.5
# The weight of the layout relative to the texture. Texture separates the styles, and layout identifies copies.
LAYOUT_WEIGHT = 0.6
# Tests interrupt a subprocess while it encodes, so it must not finish at once.
SUBPROCESS_SECONDS_PER_IMAGE = 0.1


@functools.cache
def get_random_matrix(row_count, column_count):
    """Return a standard normal matrix that depends only on its shape."""
    rng = np.random.default_rng([row_count, column_count])
    return rng.standard_normal((row_count, column_count), dtype=np.float32)


@functools.cache
def load_block_means():
    """Return the mean of the real encoder's features, with shape (blocks, FEATURE_DIMENSION)."""
    mean = Space.from_name("style", None).arrays["mean"]
    return mean.astype(np.float32).reshape(DEFAULT_ENCODER.block_count, -1)


def describe_texture(image):
    """Return the logarithms of the mean and the median absolute luminance gradient at four scales."""
    luminance = image.convert("L")
    statistics = []
    for factor in (2, 4, 8, 16):
        gradients = np.abs(np.diff(np.asarray(luminance.reduce(factor), np.float32)))
        statistics += [gradients.mean(), np.median(gradients)]
    return np.log1p(statistics)


def downsample_image(image, side):
    """Return the pixels of `image` at `side` × `side`, centred on zero."""
    pixels = np.asarray(image.resize((side, side), Image.Resampling.BOX), np.float32)
    return pixels - pixels.mean()


def encode_image(pixels):
    """Return the feature blocks and then the patch features, with shape (blocks + GRID_SIZE², FEATURE_DIMENSION)."""
    image = Image.fromarray(pixels)
    means = load_block_means()

    # Random Fourier features: similar textures get similar vectors, and other textures get orthogonal ones.
    texture = describe_texture(image) / TEXTURE_BANDWIDTH
    phases = texture @ get_random_matrix(len(texture), means.size // 2)
    texture_features = np.column_stack([np.cos(phases), np.sin(phases)]).reshape(means.shape)
    layout = downsample_image(image, 8).ravel()
    layout_features = (layout @ get_random_matrix(len(layout), means.size)).reshape(means.shape)
    directions = l2_normalize(l2_normalize(texture_features) + LAYOUT_WEIGHT * l2_normalize(layout_features))
    # The shipped models centre their input, so the blocks need the real mean and the real distance from it.
    blocks = means + directions * np.sqrt(1 - np.square(means).sum(axis=1, keepdims=True))

    patches = (
        downsample_image(image, 2 * GRID_SIZE)
        .reshape(GRID_SIZE, 2, GRID_SIZE, -1)
        .swapaxes(1, 2)
        .reshape(GRID_SIZE**2, -1)
    )
    patch_features = patches @ get_random_matrix(patches.shape[1], FEATURE_DIMENSION)
    return np.vstack([blocks, patch_features]).astype(np.float32)


def encode_text(text):
    """Return a bag-of-words vector with shape (1, FEATURE_DIMENSION). It is unrelated to any image's features."""
    words = text.lower().split() or [""]
    rngs = [np.random.default_rng(zlib.crc32(word.encode(errors="replace"))) for word in words]
    return sum(rng.standard_normal((1, FEATURE_DIMENSION), dtype=np.float32) for rng in rngs)


class FakeRuntime:
    """A runtime that applies `encode_image` to each image of a batch, after a delay."""

    batch_size = 1
    stream_count = 1

    def __init__(self, seconds_per_image):
        self.seconds_per_image = seconds_per_image

    def __call__(self, pixels):
        time.sleep(self.seconds_per_image * len(pixels))
        return np.stack([encode_image(image_pixels) for image_pixels in pixels])


def install_fake_encoder(monkeypatch, seconds_per_image=0):
    """Replace the runtime of the default encoder, and the text tower. Other encoders keep their real runtimes."""

    def load_runtime(encoder, precision, picture_count):
        if encoder.name == DEFAULT_ENCODER.name:
            return FakeRuntime(seconds_per_image)
        return runtime.load_runtime(encoder, precision, picture_count)

    monkeypatch.setattr("sfumato.encoders.pipeline.load_runtime", load_runtime)
    monkeypatch.setattr("sfumato.collection.train.ensembles.load_runtime", load_runtime)
    monkeypatch.setattr("sfumato.encoders.text._get_text_tower", lambda: encode_text)
    monkeypatch.setattr("sfumato.encoders.text.is_prepared", lambda _: True)


if __name__ == "__main__":
    from sfumato.cli import main

    install_fake_encoder(pytest.MonkeyPatch(), SUBPROCESS_SECONDS_PER_IMAGE)
    main()
