"""Select the encoder and precision for a new or upgraded collection."""

from sfumato.encoders.registry import DEFAULT_ENCODER
from sfumato.encoders.runtime import list_precisions
from sfumato.store.features import EncoderConfig


def select_encoder_config() -> EncoderConfig:
    """Return the default encoder with the preferred precision for this computer."""
    return EncoderConfig(DEFAULT_ENCODER.name, list_precisions(DEFAULT_ENCODER)[0])
