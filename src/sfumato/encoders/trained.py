"""Store a locally trained network as one safetensors file that is named after its content hash."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

import numpy as np
from safetensors import SafetensorError, safe_open

from sfumato.arrays import Integers
from sfumato.encoders.encoder import Encoder
from sfumato.encoders.train_extra import require_train_extra
from sfumato.errors import SfumatoError
from sfumato.pictures.transforms import compute_content_hash
from sfumato.store.atomic_writes import replace_path

if TYPE_CHECKING:
    from sfumato.encoders.networks.network import Network

VAE_BASE_NAME = "vae"
# Keys in the stored file.
_METADATA_KEY = "about"
_TRAINING_HASHES_KEY = "trained_on"
_WEIGHTS_PREFIX = "weights."


class _NetworkMetadata(TypedDict):
    """The JSON metadata of a network file. The keys are stored, and cannot be renamed."""

    base: str  # The name of the encoder that defines the architecture, or `VAE_BASE_NAME`.
    side: int  # `Encoder.input_size`
    blocks: int  # `Encoder.block_count`
    converts: bool  # `Encoder.is_traceable`


def write_network(directory: Path, network: Network, base_encoder: Encoder, training_hashes: Integers) -> Encoder:
    """Write `network` to `directory`, and return the encoder that uses it.

    Args:
        directory: An existing directory.
        network: The trained network.
        base_encoder: The encoder from which training started.
        training_hashes: The short hashes of the training pictures. They are stored with those of `base_encoder`.
    """
    import torch
    from safetensors.torch import save

    tensors = {f"{_WEIGHTS_PREFIX}{name}": tensor.cpu().contiguous() for name, tensor in network.state_dict().items()}
    all_training_hashes = np.union1d(training_hashes, read_training_hashes(base_encoder))
    tensors[_TRAINING_HASHES_KEY] = torch.from_numpy(all_training_hashes.view(np.int64))
    base_name = _read_metadata(base_encoder.weights_file)["base"] if base_encoder.weights_file else base_encoder.name
    metadata: _NetworkMetadata = {
        "base": base_name,
        "side": base_encoder.input_size,
        "blocks": base_encoder.block_count,
        "converts": base_encoder.is_traceable,
    }
    # `save_file` would make the file unreadable for other users, and would not raise `OSError` on a full disk.
    temporary_path = directory / "network.partial"
    temporary_path.write_bytes(save(tensors, {_METADATA_KEY: json.dumps(metadata)}))
    path = directory / f"{_compute_network_name(temporary_path)}.safetensors"
    replace_path(temporary_path, path)
    return read_network(path, lambda _base_name: base_encoder).with_transform(base_encoder.transform)


def read_network(path: Path, resolve_encoder: Callable[[str], Encoder]) -> Encoder:
    """Return the encoder for the network file at `path`. Its weights are not read until the network is built.

    Args:
        path: A file that `write_network` wrote.
        resolve_encoder: Maps the name of the base encoder to an encoder with the same architecture.

    Raises:
        SfumatoError: The file is missing or corrupt.
    """
    metadata = _read_metadata(path)
    return Encoder(
        path.stem,
        metadata["side"],
        partial(_load_network, path, resolve_encoder),
        block_count=metadata["blocks"],
        weights_file=path,
        is_traceable=metadata["converts"],
    )


def read_training_hashes(encoder: Encoder) -> Integers:
    """Return the short hashes of the pictures on which `encoder` was trained locally. A pretrained one has none."""
    if not encoder.weights_file:
        return np.empty(0, np.uint64)
    with safe_open(encoder.weights_file, "numpy") as tensors:
        return tensors.get_tensor(_TRAINING_HASHES_KEY).view(np.uint64)


def _read_metadata(path: Path) -> _NetworkMetadata:
    """Return the metadata of a network file, or raise `SfumatoError` if it cannot be read."""
    try:
        with safe_open(path, "numpy") as tensors:
            return json.loads(tensors.metadata()[_METADATA_KEY])
    except (OSError, SafetensorError, KeyError, TypeError, ValueError) as error:
        raise _create_damaged_file_error(path) from error


def _compute_network_name(path: Path) -> str:
    """Return the encoder name and file stem that the content of `path` determines."""
    return f"network-{compute_content_hash(path)[:16]}"


def _create_damaged_file_error(path: Path) -> SfumatoError:
    """Return the error for a network file that is missing or corrupt."""
    return SfumatoError(f"{path} is missing or damaged.", "Copy the whole model folder, or train it again.")


def _load_network(path: Path, resolve_encoder: Callable[[str], Encoder], _pretrained: bool) -> Network:
    """Verify the content hash of `path`, build the base architecture and load the stored weights into it."""
    require_train_extra("A network that was trained here")
    from safetensors.torch import load_file

    if path.stem != _compute_network_name(path):
        raise _create_damaged_file_error(path)
    metadata = _read_metadata(path)
    if metadata["base"] == VAE_BASE_NAME:
        from sfumato.encoders.networks.vae import Vae

        network: Network = Vae(metadata["side"])
    else:
        network = resolve_encoder(metadata["base"]).build_network(False)
    tensors = load_file(path)
    del tensors[_TRAINING_HASHES_KEY]
    try:
        network.load_state_dict({name.removeprefix(_WEIGHTS_PREFIX): tensor for name, tensor in tensors.items()})
    except RuntimeError as error:
        raise SfumatoError(f"{path} does not fit the network {metadata['base']}.", "Train it again.") from error
    return network.eval()
