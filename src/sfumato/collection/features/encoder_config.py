"""Store a collection's encoder and precision, and check that this computer can run them."""

from sfumato import hints
from sfumato.collection.model.encoder_config import select_encoder_config
from sfumato.encoders.registry import DEFAULT_ENCODER, get_encoder
from sfumato.encoders.runtime import list_precisions
from sfumato.encoders.train_extra import require_train_extra
from sfumato.errors import SfumatoError
from sfumato.hints import Hint, Interface, format_message
from sfumato.store.database import Database
from sfumato.store.features import EncoderConfig, read_encoder_config, write_encoder_config


def get_or_create_encoder_config(database: Database) -> EncoderConfig:
    """Return the collection's encoder configuration, storing this computer's default if it has none.

    Raises:
        SfumatoError: If this computer cannot run the stored configuration.
    """
    config = read_encoder_config(database)
    if config is None:
        config = select_encoder_config()
        write_encoder_config(database, config)
    if config.precision == "f16":
        _require_pytorch("This collection was encoded on a GPU.")
    elif config.encoder != DEFAULT_ENCODER.name:
        _require_pytorch(f"This collection was encoded with {config.encoder}.")
    if config.precision not in list_precisions(get_encoder(config.encoder)):
        raise SfumatoError(
            f"This collection was encoded in {config.precision}, which this computer does not run.",
            hints.UPGRADE_COLLECTION,
        )
    return config


def _require_pytorch(reason: str) -> None:
    """Raise `SfumatoError` if PyTorch is missing, with a hint that offers both an upgrade and the installation."""
    try:
        require_train_extra(f"{reason} Encoding for it")
    except SfumatoError as error:
        install_hint = error.hint

        def render_hint(interface: Interface) -> str:
            upgrade_advice = hints.UPGRADE_COLLECTION.render(interface)
            return format_message(f"{upgrade_advice} Otherwise, you need PyTorch.", install_hint, interface)

        hint = Hint(
            cli=render_hint(Interface.CLI), python=render_hint(Interface.PYTHON), app=render_hint(Interface.APP)
        )
        raise SfumatoError(error.message, hint) from None
