"""The four levels of data augmentation in Table II of the ensemble paper, applied to a batch on its device."""

import math

import torch
from torch.nn import functional

# The paper names the distortions but not their magnitudes. Each is sampled uniformly between minus and plus its limit.
MAX_SHEAR_DEGREES = 10
MAX_ROTATION_DEGREES = 20
MAX_SHIFT = 0.1
MAX_ZOOM = 0.15
MAX_BRIGHTNESS_CHANGE = 0.4
MAX_CHANNEL_SHIFT = 50


def augment_batch(pixels: torch.Tensor, level: int) -> torch.Tensor:
    """Return `pixels` with random distortions that are sampled independently for each picture.

    Args:
        pixels: Shape (n, input_size, input_size, 3), with values from 0 to 255.
        level: 1 changes nothing. 2 applies flips and shear, 3 adds rotation, zoom and translation, and 4 adds changes
            of brightness and channel shifts.
    """
    if level == 1:
        return pixels
    batch_size = len(pixels)

    def sample_uniform(limit: float, min_level: int, shape: tuple[int, ...] = ()) -> torch.Tensor:
        """Return values from -`limit` to `limit` for each picture, or zeros if `level` is below `min_level`."""
        # Values are drawn even for a disabled distortion, so that every level consumes the same random numbers.
        values = 2 * torch.rand(batch_size, *shape, device=pixels.device) - 1
        return values * (limit if level >= min_level else 0)

    flips = torch.where(sample_uniform(1, min_level=2, shape=(1, 2)) < 0, -1.0, 1.0)
    shear = sample_uniform(math.radians(MAX_SHEAR_DEGREES), min_level=2)
    angle = sample_uniform(math.radians(MAX_ROTATION_DEGREES), min_level=3)
    zoom = 1 + sample_uniform(MAX_ZOOM, min_level=3, shape=(1, 1))
    # Grid coordinates range from -1 to 1, so a fraction of the side is doubled.
    translation = sample_uniform(2 * MAX_SHIFT, min_level=3, shape=(2, 1))
    matrix_entries = [angle.cos(), -(angle + shear).sin(), angle.sin(), (angle + shear).cos()]
    rotation_and_shear = torch.stack(matrix_entries, 1).view(batch_size, 2, 2)
    affine = torch.cat([rotation_and_shear * flips * zoom, translation], 2)
    with torch.autocast(pixels.device.type, enabled=False):  # Half precision is too coarse for coordinates.
        channels_first = pixels.permute(0, 3, 1, 2).float()
        grid = functional.affine_grid(affine, list(channels_first.shape), align_corners=False)
        warped = functional.grid_sample(channels_first, grid, padding_mode="reflection", align_corners=False)
    warped = warped.permute(0, 2, 3, 1).contiguous()

    brightness = 1 + sample_uniform(MAX_BRIGHTNESS_CHANGE, min_level=4, shape=(1, 1, 1))
    channel_shift = sample_uniform(MAX_CHANNEL_SHIFT, min_level=4, shape=(1, 1, 3))
    return (warped * brightness + channel_shift).clamp(0, 255)
