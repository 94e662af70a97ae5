"""Register a user's PyTorch module as an encoder."""

import copy
import hashlib
import re
from functools import partial
from typing import TYPE_CHECKING

from sfumato.encoders.encoder import Encoder
from sfumato.encoders.registry import ENCODERS, TIMM_NETWORKS
from sfumato.encoders.train_extra import require_train_extra
from sfumato.errors import SfumatoError

if TYPE_CHECKING:
    import torch

    from sfumato.encoders.networks.network import Network

RESERVED_NAME_PREFIXES = ("siglip2-", "network-")


def register_encoder(
    name: str,
    module: torch.nn.Module,
    side: int = 224,
    mean: tuple[float, float, float] = (0.485, 0.456, 0.406),
    std: tuple[float, float, float] = (0.229, 0.224, 0.225),
) -> None:
    """Register a copy of a PyTorch module as an encoder for the rest of this process.

    Features are stored under a hash of the module's structure and weights, so those of another module are not reused.

    Args:
        name: The name to pass as `encoder`: up to 64 letters, digits, hyphens and underscores.
        module: Maps standardised floats of shape (n, 3, side, side) to features of shape (n, dimension), or to a
            feature map of shape (n, dimension, height, width), to which global average pooling is applied.
        side: The side of the square input, in pixels.
        mean: The mean to subtract from each RGB channel, for pixel values from 0 to 1. The default is ImageNet's.
        std: The standard deviation by which each channel is then divided. The default is ImageNet's.

    Raises:
        SfumatoError: PyTorch is not installed, `name` is invalid or reserved, or `module` fails on a test batch.
    """
    require_train_extra("An encoder of your own")
    from sfumato.encoders.networks.network import OwnNetwork

    _validate_name(name)
    network = OwnNetwork(copy.deepcopy(module), mean, std).cpu().eval()
    dimension = _measure_output_dimension(network, name, side)
    fingerprint = _compute_fingerprint(network, side, dimension)
    encoder = Encoder(f"{name}-{fingerprint}", side, partial(_copy_network, network), is_traceable=False)
    ENCODERS[name] = encoder
    ENCODERS[encoder.name] = encoder


def _validate_name(name: str) -> None:
    """Raise `SfumatoError` if `name` is malformed, or could collide with a built-in or locally trained network."""
    if not re.fullmatch(r"\w[\w-]{0,63}", name):
        raise SfumatoError(
            f"{name!r} cannot name an encoder.", "Use up to 64 letters, digits, - and _, and do not begin with -."
        )
    if name in TIMM_NETWORKS or name.startswith(RESERVED_NAME_PREFIXES):
        raise SfumatoError(f"{name!r} cannot name an encoder, because it is reserved.", "Choose another name.")


def _measure_output_dimension(network: Network, name: str, input_size: int) -> int:
    """Run `network` on a test batch, and return its number of features. Raise `SfumatoError` if it fails."""
    import torch

    probe = torch.randint(256, (2, input_size, input_size, 3), generator=torch.Generator().manual_seed(0))
    try:
        with torch.no_grad():
            return network(probe).shape[1]
    except (RuntimeError, AttributeError, TypeError, IndexError) as error:
        raise SfumatoError(
            f"{name} must map a (n, 3, {input_size}, {input_size}) tensor to one tensor. It raised: {error}"
        ) from error


def _compute_fingerprint(network: Network, input_size: int, dimension: int) -> str:
    """Return a short hash of the structure, code and weights of `network`.

    The hash is part of the encoder's name in stored features and models, so the hashed bytes must never change.
    """
    import torch

    digest = hashlib.sha256(f"{input_size} {dimension} {network} {_summarize_forward_code(network)}".encode())
    for tensor in network.state_dict().values():
        digest.update(tensor.contiguous().flatten().view(torch.uint8).numpy().tobytes())
    return digest.hexdigest()[:8]


def _summarize_forward_code(network: Network) -> list[tuple[tuple[str, ...], list[float]]]:
    """Return the names and numeric constants that the `forward` method of each user-defined submodule uses."""
    summaries = []
    for module in network.modules():
        module_class = type(module)
        if module_class.__module__.startswith(("torch", "sfumato")):
            continue
        code = module_class.forward.__code__
        constants = [value for value in code.co_consts if isinstance(value, int | float)]
        summaries.append((code.co_names, constants))
    return summaries


def _copy_network(network: Network, _pretrained: bool) -> Network:
    """Return a deep copy of `network`, so that training cannot modify the registered weights."""
    return copy.deepcopy(network)
