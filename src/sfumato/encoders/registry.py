"""The encoders that stored features and models may name, as NAME[:SIDE][+PIN][@VIEW].

PIN is REVISION.DIGEST: the commit of a timm model's weights ("main" for a manual download) and a prefix of their
SHA-256. It identifies the weights of a model whose revision is not fixed in this module.
"""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from sfumato.encoders.encoder import Encoder
from sfumato.encoders.train_extra import require_train_extra
from sfumato.encoders.trained import read_network
from sfumato.encoders.weights.checkpoint import SIGLIP_CHECKPOINT, WEIGHTS_FILENAME, Checkpoint
from sfumato.encoders.weights.parts import BUNDLED_DIRECTORY
from sfumato.errors import SfumatoError
from sfumato.hints import Hint
from sfumato.pictures.transforms import TRANSFORMS

if TYPE_CHECKING:
    from sfumato.encoders.networks.network import Network

UNTRAINED_SUFFIX = "-untrained"
INPUT_SIZE_RANGE = range(32, 1025)
PIN_DIGEST_LENGTH = 12
PIN_PATTERN = re.compile(rf"(?P<revision>main|[0-9a-f]{{40}})\.(?P<digest>[0-9a-f]{{{PIN_DIGEST_LENGTH}}})")


class TimmSpec(NamedTuple):
    """A timm model, the Hub revision of its weights, and its `output` as `TimmNetwork` defines it."""

    model_name: str
    input_size: int
    revision: str = "main"
    output: str | tuple[int, ...] = "pooled"


_VGG16 = TimmSpec("vgg16.tv_in1k", 224, "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f")
# The eight networks of the ensemble paper.
PAPER_NETWORKS = {
    "vgg16": _VGG16,
    "vgg19": TimmSpec("vgg19.tv_in1k", 224),
    "resnet50": TimmSpec("resnet50.tv_in1k", 224, "78f3ecfdb38e06d9b8397f662e7ab8fee96026fa"),
    "resnet152": TimmSpec("resnet152.tv_in1k", 224),
    "densenet121": TimmSpec("densenet121.tv_in1k", 224, "f0d0f2698a02cb133b09d48396db6e1e46fe9f3b"),
    "densenet201": TimmSpec("densenet201.tv_in1k", 224, "8d2e0f14ef7363343a1a15d6535db01e161ab3a9"),
    "inception_v3": TimmSpec("inception_v3.tv_in1k", 299, "393d84cc85c467d8fbc0dc81a65c04e87a32572c"),
    "inception_resnet_v2": TimmSpec("inception_resnet_v2.tf_in1k", 299, "836b07d7d599da247de92f148c7a07fda18afced"),
}
TIMM_NETWORKS = PAPER_NETWORKS | {
    "vgg16-fc7": _VGG16._replace(output="hidden"),
    "dinov2-small": TimmSpec(
        "vit_small_patch14_dinov2.lvd142m", 224, "4610ca143709d58a633b6397a74412c2c3842454", (3, 6, 9)
    ),
    "dinov2-base": TimmSpec(
        "vit_base_patch14_dinov2.lvd142m", 224, "4685c99dabffe5affac90bd99dbffd25801ae58d", (3, 6, 9)
    ),
}
# The SHA-256 of the weights at the revisions above.
WEIGHT_DIGESTS = {
    "vgg16.tv_in1k": "57b026918159a6bf9faf8405c3a551903768e7138989d9c6224a14227203fad8",
    "resnet50.tv_in1k": "5d061a3c593d795bfe682d9b152bafbcf550579873492def3515b46db1189888",
    "densenet121.tv_in1k": "c894c6d9caa317a8ca1942986dee7a16a86c77734a4d691d2abe05389cfef358",
    "densenet201.tv_in1k": "0f5db56213cd09ba5b4c53ddcdab0ae1c9a11bbd8fc07f0da71b0c099b2fd971",
    "inception_v3.tv_in1k": "9c452c63a67fd03a38a78c401ba12d4be0e926df63c93403de3a29f6df20fefb",
    "inception_resnet_v2.tf_in1k": "dbea26b13a5fc8351919fed6a94222c0577ce324b2765fd081a798f837ca9d72",
    "vit_small_patch14_dinov2.lvd142m": "04d27f3400d059fc0cfd7d17dd1909a75bf3ea8fb3eeb48b97cb99e57ee20081",
    "vit_base_patch14_dinov2.lvd142m": "55cbb5d887b336d430e649c277b85a1429e724871f9d02ac16203235886d8c7b",
}


def _create_siglip_encoder(
    name: str, input_size: int, depths: tuple[int, ...], merged_token_count: int | None = None
) -> Encoder:
    """Return an encoder whose network is a `VisionTower` with these arguments."""
    build_network = partial(_build_siglip_network, input_size, depths, merged_token_count)
    return Encoder(name, input_size, build_network, block_count=1 + len(depths))


def _build_siglip_network(
    input_size: int, depths: tuple[int, ...], merged_token_count: int | None, _pretrained: bool
) -> Network:
    """Import PyTorch and build a `VisionTower`, which always has the pretrained weights."""
    require_train_extra("SigLIP as a network to train")
    from sfumato.encoders.networks.siglip import VisionTower

    return VisionTower(input_size, depths, merged_token_count)


DEFAULT_ENCODER = replace(
    _create_siglip_encoder("siglip2-fast", 224, (4, 6, 8, 10), merged_token_count=112),
    int8_ranges_file=BUNDLED_DIRECTORY / "siglip2-fast.ranges.safetensors",
)
DEFAULT_PATCH_ENCODER = replace(DEFAULT_ENCODER, outputs_patch_features=True)
# The encoders with a fixed input size: the SigLIP variants, and those that `register_encoder` adds.
ENCODERS = {
    encoder.name: encoder
    for encoder in (
        DEFAULT_ENCODER,
        _create_siglip_encoder("siglip2-176", 176, (4, 6, 8, 10)),
        _create_siglip_encoder("siglip2-224", 224, (2, 4, 6, 8)),
    )
}

_UNKNOWN_ENCODER_HINT = Hint(
    cli="See `sfumato encoders`, or give a timm model's name. A registered encoder is available only in Python.",
    python="See `sfumato.list_encoders()`, or give a timm model's name. "
    "A custom encoder must be registered with `sfumato.register_encoder()` in each program.",
)


def get_encoder(spec: str, model_directory: Path | None = None) -> Encoder:
    """Return the encoder that `spec` names.

    Args:
        spec: NAME[:SIDE][+PIN][@VIEW].
        model_directory: The directory of the stored model that names the encoder, which contains the weights of a
            locally trained network. With it, `spec` is used as stored and nothing is downloaded. Without it, an
            unpinned timm model is pinned to its weights on this computer, which are downloaded if they are missing.

    Raises:
        SfumatoError: `spec` is malformed, or names an unknown encoder.
    """
    network_spec, _, transform = spec.strip().partition("@")
    if transform and transform not in TRANSFORMS:
        raise SfumatoError(f"{spec!r} names no view after its @.", f"Choose from {', '.join(TRANSFORMS)}.")
    if model_directory and re.fullmatch(r"network-[0-9a-f]{16}", network_spec):
        weights_path = model_directory / f"{network_spec}.safetensors"
        encoder = read_network(weights_path, partial(get_encoder, model_directory=model_directory))
    elif network_spec in ENCODERS:
        encoder = ENCODERS[network_spec]
    else:
        encoder = _create_timm_encoder(network_spec, resolve_revision=model_directory is None)
    return encoder.with_transform(transform or "resize")


def is_registered_name(spec: str) -> bool:
    """Return whether the NAME in `spec` is one that `list_encoders` returns."""
    name = re.split("[:+@]", spec)[0]
    return name in ENCODERS or name in TIMM_NETWORKS


def list_encoders() -> list[dict[str, Any]]:
    """List the built-in and registered encoders. Any other timm model can also be used, by its name in timm.

    Returns:
        A dictionary for each encoder, with the keys "name", "input" (the side of its square input, in pixels) and
        "weights" (its repository on the Hugging Face Hub, or "registered" for one added with `register_encoder`).
    """
    rows = []
    for name, encoder in ENCODERS.items():
        source = SIGLIP_CHECKPOINT.repository if encoder.is_traceable else "registered"
        rows.append({"name": name, "input": encoder.input_size, "weights": source})
    for name, timm_spec in TIMM_NETWORKS.items():
        rows.append({"name": name, "input": timm_spec.input_size, "weights": f"timm/{timm_spec.model_name}"})
    return rows


def _create_timm_encoder(spec: str, resolve_revision: bool) -> Encoder:
    """Return the timm encoder that `spec` names, under its canonical name.

    Args:
        spec: NAME[:SIDE][+PIN], where NAME may end in `UNTRAINED_SUFFIX`.
        resolve_revision: Whether to pin weights that neither `spec` nor this module pins, which may download them.
    """
    unpinned_spec, _, pin = spec.partition("+")
    suffixed_name, _, size_text = unpinned_spec.partition(":")
    is_untrained = suffixed_name.endswith(UNTRAINED_SUFFIX)
    name = suffixed_name.removesuffix(UNTRAINED_SUFFIX)
    if size_text:
        _validate_input_size(name, size_text)
    name, timm_spec, repository = _find_timm_model(name)
    input_size = int(size_text) if size_text else timm_spec.input_size

    if is_untrained:
        checkpoint = None
    elif repository:
        digest = WEIGHT_DIGESTS[timm_spec.model_name] if timm_spec.revision != "main" else None
        checkpoint = Checkpoint(repository, timm_spec.revision, digest)
    else:
        raise SfumatoError(f"timm has no weights for {name!r} on Hugging Face.", f"Try {name}{UNTRAINED_SUFFIX}.")

    if pin:
        checkpoint = _apply_pin(checkpoint, pin, spec)
    elif resolve_revision and checkpoint and not checkpoint.sha256:
        if not any(checkpoint.iter_local_copies(WEIGHTS_FILENAME)):
            # Fail before a download that could not be used.
            require_train_extra(f"The network {timm_spec.model_name}")
        checkpoint = checkpoint.resolve_revision()
        pin = f"{checkpoint.revision}.{checkpoint.sha256:.{PIN_DIGEST_LENGTH}}"

    if is_untrained:
        name += UNTRAINED_SUFFIX
    if input_size != timm_spec.input_size:
        name += f":{input_size}"
    if pin:
        name += f"+{pin}"
    build_network = partial(_build_timm_network, timm_spec._replace(input_size=input_size), checkpoint)
    block_count = 1 if isinstance(timm_spec.output, str) else 1 + len(timm_spec.output)
    return Encoder(name, input_size, build_network, block_count=block_count)


def _validate_input_size(name: str, size_text: str) -> None:
    """Raise `SfumatoError` unless `size_text` is a valid SIDE for the encoder `name`."""
    if name in ENCODERS:
        raise SfumatoError(
            f"The encoder {name} has a fixed input size, and only a timm model takes a size.", f"Omit :{size_text}."
        )
    if not size_text.isdecimal() or int(size_text) not in INPUT_SIZE_RANGE:
        raise SfumatoError(
            f"The input size of the encoder {name} must be from {INPUT_SIZE_RANGE[0]} to {INPUT_SIZE_RANGE[-1]} "
            f"pixels, got {size_text!r}."
        )


def _find_timm_model(name: str) -> tuple[str, TimmSpec, str | None]:
    """Return the canonical name, specification and Hub repository of a model in `TIMM_NETWORKS`, or else in timm.

    The repository is None if timm has no weights for the model on the Hub.
    """
    if name in TIMM_NETWORKS:
        timm_spec = TIMM_NETWORKS[name]
        return name, timm_spec, f"timm/{timm_spec.model_name}"
    require_train_extra(f"There is no encoder named {name!r} among the built-in ones. Looking it up in timm")
    from sfumato.encoders.networks.timm_networks import find_pretrained_config

    config = find_pretrained_config(name)
    if config is None:
        raise SfumatoError(f"There is no encoder named {name!r}.", _UNKNOWN_ENCODER_HINT)
    return config.model_name, TimmSpec(config.model_name, config.input_size), config.repository


def _apply_pin(checkpoint: Checkpoint | None, pin: str, spec: str) -> Checkpoint:
    """Return `checkpoint` with the revision and digest in `pin`. `spec` is used only in the error message."""
    pin_match = PIN_PATTERN.fullmatch(pin)
    if pin_match is None or checkpoint is None:
        raise SfumatoError(
            f"The encoder {spec!r} has an invalid revision after its +.",
            "Copy the name of a pretrained encoder from a model's card, or omit the revision.",
        )
    return replace(checkpoint, revision=pin_match["revision"], sha256=pin_match["digest"])


def _build_timm_network(timm_spec: TimmSpec, checkpoint: Checkpoint | None, pretrained: bool) -> Network:
    """Import PyTorch and build a `TimmNetwork` in evaluation mode. Load `checkpoint` only if `pretrained` is True."""
    require_train_extra(f"The network {timm_spec.model_name}")
    from sfumato.encoders.networks.timm_networks import TimmNetwork

    if not pretrained:
        checkpoint = None
    return TimmNetwork(timm_spec.model_name, timm_spec.input_size, checkpoint, timm_spec.output).eval()
