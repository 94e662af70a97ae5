"""Quantise a transformer's linear layers to int8, using calibrated input ranges that ship in the package."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from sfumato.arrays import Floats

MAX_QUANTISED_WEIGHT = 127
MAX_QUANTISED_INPUT = 255
# Candidates for the fraction of input channels whose scale is determined by smoothing rather than by their range.
# For each layer, the candidate with the lowest estimated error is used.
SMOOTHING_QUANTILES = (0.5, 0.7, 0.9, 0.97)

Tensors = Mapping[str, Any]


def quantise_tensors(float_tensors: Tensors, ranges_file: Path) -> Tensors:
    """Return `float_tensors`, with those of each layer in `ranges_file` replaced by the buffers of an `Int8Linear`."""
    ranges_by_layer = load_file(ranges_file)
    tensors = {name: float_tensors[name] for name in float_tensors if name.rpartition(".")[0] not in ranges_by_layer}
    for layer_name, ranges in ranges_by_layer.items():
        buffers = _quantise_layer(float_tensors[f"{layer_name}.weight"], float_tensors[f"{layer_name}.bias"], ranges)
        tensors |= {f"{layer_name}.{name}": values for name, values in buffers.items()}
    return tensors


def _quantise_layer(weights: Floats, bias: Floats, ranges: Floats) -> Tensors:
    """Return the buffers of an `Int8Linear` for one layer. `ranges` is the result of `compute_input_ranges`."""
    lower_bounds, input_scales, input_means = ranges.astype(np.float64)
    scaled_weights = weights * input_scales
    weight_scales = _compute_weight_scales(scaled_weights)
    quantised_weights = (scaled_weights / weight_scales).round()
    # Bias correction: rounding the weights must not change the output for the mean input.
    quantised_means = (input_means - lower_bounds) / input_scales
    corrected_bias = bias + weights @ input_means - (quantised_weights * weight_scales) @ quantised_means
    return {
        "scale": (1 / input_scales).astype(np.float32),
        "shift": (-lower_bounds / input_scales).astype(np.float32),
        "steps": weight_scales.astype(np.float32),
        "bias": corrected_bias.astype(np.float32),
        "weights": quantised_weights.astype(np.int8),
    }


def _compute_weight_scales(weights: Floats) -> Floats:
    """Return the quantisation scale of each row of `weights`, with shape (out_features, 1).

    Without VNNI, two adjacent products are accumulated in 16 bits, so the sum of their weights must also fit in int8.
    """
    max_weights = np.abs(weights).max(1, keepdims=True)
    max_pair_sums = np.abs(weights[:, ::2] + weights[:, 1::2]).max(1, keepdims=True)
    return np.maximum(max_weights, max_pair_sums) / MAX_QUANTISED_WEIGHT


def compute_input_ranges(
    weights: Floats, minima: Floats, maxima: Floats, means: Floats, mean_squares: Floats
) -> Floats:
    """Return the lower bound, quantisation scale and mean of each input channel, with shape (3, in_features).

    As in SmoothQuant, the scales balance two errors: a finer scale for a channel makes the quantisation of its weights
    coarser relative to the other channels.

    Args:
        weights: The layer's weights, with shape (out_features, in_features).
        minima: The minimum input over the tokens of each picture, with shape (picture_count, in_features).
        maxima: The maximum input, with the same shape.
        means: The mean input, with the same shape.
        mean_squares: The mean squared input, with the same shape.
    """
    # The full range is covered, because clipping a rare outlier causes more error than a coarser scale.
    lower_bounds = minima.min(0)
    spans = maxima.max(0) - lower_bounds
    channel_means = means.mean(0)
    variances = (mean_squares.mean(0) - channel_means**2).clip(1e-8)
    weight_norms = np.linalg.norm(weights, axis=0)
    min_scales = spans.clip(1e-3) / MAX_QUANTISED_INPUT
    smoothed_scales = np.sqrt(np.sqrt(variances) / weight_norms)

    def estimate_error(scales: Floats) -> float:
        """Return a value proportional to the squared output error from rounding both inputs and weights."""
        weight_error = np.square(_compute_weight_scales(weights * scales)).sum() * (variances / scales**2).sum()
        input_error = np.square(scales * weight_norms).sum()
        return float(input_error + weight_error)

    candidates = [
        np.maximum(min_scales, smoothed_scales * np.quantile(min_scales / smoothed_scales, quantile))
        for quantile in SMOOTHING_QUANTILES
    ]
    input_scales = min(candidates, key=estimate_error)
    # Unused quantisation levels are split between both ends, except after an activation, which is bounded below.
    out_features, in_features = weights.shape
    follows_activation = in_features > out_features
    if not follows_activation:
        lower_bounds = lower_bounds - (input_scales * MAX_QUANTISED_INPUT - spans) / 2
    return np.stack([lower_bounds, input_scales, channel_means])
