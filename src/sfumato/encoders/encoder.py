"""The description of an encoder: a network, and the transform that prepares a picture for it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from sfumato.arrays import Floats

if TYPE_CHECKING:
    from sfumato.encoders.networks.network import Network


@dataclass(frozen=True)
class Encoder:
    """A hashable description of how features are computed. Creating one loads neither weights nor PyTorch.

    Attributes:
        name: The identifier of the network in stored data. Other weights or another input size need another name.
        input_size: The side of the square input, in pixels.
        build_network: Builds the PyTorch module. Given False, it may skip loading the weights, because the caller will
            replace them.
        block_count: The number of equally sized blocks in a feature vector. The first is the pooled output.
        transform: The name of the transform that resizes or crops a picture to `input_size`.
        weights_file: The file of a locally trained network. Each model that uses the network stores a copy.
        is_traceable: Whether the network may be exported or compiled. A registered module may have behaviour that
            tracing would miss, so it runs in eager PyTorch.
        int8_ranges_file: The calibrated input ranges, if the network can run in int8.
        outputs_patch_features: Whether to return the patch features of the same forward pass instead of its blocks.
    """

    name: str
    input_size: int
    build_network: Callable[[bool], Network] = field(compare=False, repr=False)
    block_count: int = 1
    transform: str = "resize"
    weights_file: Path | None = field(default=None, compare=False)
    is_traceable: bool = True
    int8_ranges_file: Path | None = field(default=None, compare=False)
    outputs_patch_features: bool = False

    def __str__(self) -> str:
        """Return the specification that `get_encoder` parses."""
        return self.name if self.transform == "resize" else f"{self.name}@{self.transform}"

    def with_transform(self, transform: str) -> Encoder:
        """Return an encoder with the same network and the given `transform`."""
        return replace(self, transform=transform)

    def get_pooled_block(self, features: Floats) -> Floats:
        """Return a view of the first block along the last axis of `features`."""
        return features[..., : features.shape[-1] // self.block_count]


# A feature matrix for each encoder. All matrices have the same pictures in the same row order.
FeaturesByEncoder = Mapping[Encoder, Floats]
