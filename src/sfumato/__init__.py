"""Sfumato classifies, compares and attributes artworks by their style."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sfumato.catalogue.artists import parse_artist, parse_makers
    from sfumato.catalogue.dates import parse_date
    from sfumato.collection import Collection
    from sfumato.encoders.custom import register_encoder
    from sfumato.encoders.registry import list_encoders
    from sfumato.errors import PictureError, SfumatoError
    from sfumato.inference import classify, embed
    from sfumato.pictures.decode import load_image
    from sfumato.web.server import serve

__version__ = "0.3.0"

__all__ = [
    "Collection",
    "PictureError",
    "SfumatoError",
    "__version__",
    "classify",
    "embed",
    "list_encoders",
    "load_image",
    "parse_artist",
    "parse_date",
    "parse_makers",
    "register_encoder",
    "serve",
]

# The public names are imported on first access (PEP 562), so that `sfumato --help` loads none of these modules.
_MODULES_BY_PUBLIC_NAME = {
    "Collection": "collection",
    "PictureError": "errors",
    "SfumatoError": "errors",
    "classify": "inference",
    "embed": "inference",
    "list_encoders": "encoders.registry",
    "load_image": "pictures.decode",
    "parse_artist": "catalogue.artists",
    "parse_date": "catalogue.dates",
    "parse_makers": "catalogue.artists",
    "register_encoder": "encoders.custom",
    "serve": "web.server",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES_BY_PUBLIC_NAME:
        raise AttributeError(f"module 'sfumato' has no attribute {name!r}")
    module = importlib.import_module(f"sfumato.{_MODULES_BY_PUBLIC_NAME[name]}")
    return getattr(module, name)


def __dir__() -> list[str]:
    return __all__
