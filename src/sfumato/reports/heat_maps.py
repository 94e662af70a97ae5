"""Saliency maps, by occlusion sensitivity or Grad-CAM, and their display over a picture."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import cast

import numpy as np
from PIL import Image

from sfumato.arrays import Floats, Pixels
from sfumato.encoders.encoder import Encoder, FeaturesByEncoder
from sfumato.encoders.pipeline import encode_stream, get_working_short_side, stack_by_encoder
from sfumato.encoders.train_extra import require_train_extra
from sfumato.pictures.transforms import apply_transform

# A square window slides over a square grid with a stride of one cell. Both sizes are in cells.
OCCLUSION_GRID_SIZE = 7
OCCLUSION_WINDOW_SIZE = 2
# Grad-CAM reads the last feature map that has at least this many cells a side.
MIN_FEATURE_MAP_SIZE = 4
# The long side of an overlay, in pixels.
DISPLAY_SIZE = 512
# An overlay fully dims the regions whose value is below this quantile of the heat map.
DIMMED_QUANTILE = 0.4
OVERLAY_GAMMA = 0.8

# Returns a picture's pixels at a given short side. The members of an ensemble may each need a different size.
PixelLoader = Callable[[int], Pixels]


def encode_from_loaders(loaders: Sequence[PixelLoader], encoders: Sequence[Encoder]) -> FeaturesByEncoder:
    """Return the features from each distinct encoder, with one row for the picture of each of `loaders`."""

    def load_picture(load_pixels: PixelLoader, short_side: int) -> tuple[None, Pixels]:
        return None, load_pixels(short_side)

    distinct_encoders = list(dict.fromkeys(encoders))
    stream = encode_stream(loaders, load_picture, distinct_encoders, None, len(loaders))
    return stack_by_encoder([features for _, features in stream if features], distinct_encoders)


def encode_pixel_arrays(pictures: Sequence[Pixels], encoders: Sequence[Encoder]) -> FeaturesByEncoder:
    """Return the features from each distinct encoder, with one row for each of the decoded `pictures`."""
    return encode_from_loaders([_create_constant_loader(pixels) for pixels in pictures], encoders)


def _create_constant_loader(pixels: Pixels) -> PixelLoader:
    """Return a loader that returns `pixels` for every short side."""
    return lambda _short_side: pixels


def compute_occlusion_map(
    load_pixels: PixelLoader, encoders: Sequence[Encoder], compute_score: Callable[[FeaturesByEncoder], Floats]
) -> Floats:
    """Compute the occlusion sensitivity of a score, by filling each window with the picture's mean colour.

    Args:
        load_pixels: Loads the picture.
        encoders: The encoders whose features `compute_score` needs.
        compute_score: Returns one score for each row of features.

    Returns:
        Shape (OCCLUSION_GRID_SIZE, OCCLUSION_GRID_SIZE): the mean drop in the score over the windows that cover a cell.
    """
    window_origins = list(itertools.product(range(OCCLUSION_GRID_SIZE - OCCLUSION_WINDOW_SIZE + 1), repeat=2))
    short_sides = {get_working_short_side(encoder) for encoder in encoders}
    mean_colours = {short_side: load_pixels(short_side).mean(axis=(0, 1)) for short_side in short_sides}

    def load_occluded(row: int, column: int, short_side: int) -> Pixels:
        pixels = load_pixels(short_side).copy()
        height, width = pixels.shape[:2]
        pixels[_compute_window_slice(row, height), _compute_window_slice(column, width)] = mean_colours[short_side]
        return pixels

    window_masks = np.zeros((len(window_origins), OCCLUSION_GRID_SIZE, OCCLUSION_GRID_SIZE))
    for index, (row, column) in enumerate(window_origins):
        window_masks[index, row : row + OCCLUSION_WINDOW_SIZE, column : column + OCCLUSION_WINDOW_SIZE] = 1
    occluded_loaders = [partial(load_occluded, row, column) for row, column in window_origins]
    scores = compute_score(encode_from_loaders([*occluded_loaders, load_pixels], encoders))
    score_drops = scores[-1] - scores[:-1]
    return np.tensordot(score_drops, window_masks, 1) / window_masks.sum(axis=0)


def _compute_window_slice(first_cell: int, pixel_count: int) -> slice:
    """Return the pixels that a window starting at `first_cell` covers, along an axis of `pixel_count` pixels."""
    cell_edges = np.linspace(0, pixel_count, OCCLUSION_GRID_SIZE + 1).round().astype(int)
    return slice(cell_edges[first_cell], cell_edges[first_cell + OCCLUSION_WINDOW_SIZE])


def compute_grad_cam(
    pictures: Sequence[Pixels], encoder: Encoder, compute_gradient: Callable[[Floats], Floats]
) -> list[Floats]:
    """Return a non-negative Grad-CAM map for each of `pictures`, at the resolution of the feature map.

    Args:
        pictures: The decoded pictures.
        encoder: A convolutional encoder with ReLU activations.
        compute_gradient: Takes the pictures' features, and returns the gradient of a score with respect to them.

    Raises:
        SfumatoError: If the `train` extra is not installed.
    """
    require_train_extra("Grad-CAM")
    import torch

    network = encoder.build_network(True).requires_grad_(False)
    feature_maps = []

    def record_feature_map(_module: object, _inputs: object, output: torch.Tensor) -> None:
        if output.ndim == 4 and output.shape[2] >= MIN_FEATURE_MAP_SIZE:
            feature_maps.append(output)

    for module in network.modules():
        if isinstance(module, torch.nn.ReLU):
            module.register_forward_hook(record_feature_map)
    inputs = np.stack([apply_transform(pixels, encoder.input_size) for pixels in pictures])
    features = network.compute_features(torch.tensor(inputs, dtype=torch.float32, requires_grad=True))
    feature_gradients = torch.tensor(compute_gradient(features.detach().numpy()))
    activations = feature_maps[-1]
    [activation_gradients] = torch.autograd.grad(features, activations, feature_gradients)
    channel_weights = activation_gradients.mean((2, 3), keepdim=True)
    heat_maps = (channel_weights * activations).sum(1).detach().numpy()
    # If no region raises the score, clipping would leave a blank map, so show the regions that lower it least.
    return [heat_map.clip(0) if heat_map.max() > 0 else heat_map - heat_map.min() for heat_map in heat_maps]


def resize_heat_map(heat_map: Floats, size: tuple[int, int]) -> Floats:
    """Resize `heat_map` to `size`, which is (width, height), by bicubic interpolation."""
    return np.asarray(Image.fromarray(heat_map.astype(np.float32)).resize(size, Image.Resampling.BICUBIC))


def draw_overlay(pixels: Pixels, heat_map: Floats) -> Image.Image:
    """Return the picture at `DISPLAY_SIZE`, tinted orange where `heat_map` is high and dark grey where it is low."""
    picture = Image.fromarray(pixels)
    width, height = (max(1, round(side * DISPLAY_SIZE / max(picture.size))) for side in picture.size)
    picture = picture.resize((width, height))
    high = cast(float, heat_map.max())
    low = max(float(np.quantile(heat_map, DIMMED_QUANTILE)), min(0, high))
    normalized_heat = (resize_heat_map(heat_map, picture.size) - low) / (high - low + 1e-12)
    alpha = normalized_heat.clip(0, 1)[..., None] ** OVERLAY_GAMMA
    highlighted = 0.75 * np.asarray(picture) + 0.3 * np.array([255, 170, 40])
    dimmed = 0.4 * np.asarray(picture.convert("L"))[..., None] + np.array([0, 4, 16])
    blended = alpha * highlighted + (1 - alpha) * dimmed
    return Image.fromarray(blended.clip(0, 255).astype(np.uint8))
