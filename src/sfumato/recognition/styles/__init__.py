"""The shipped styles: their names, their periods, and the kinds and traditions that they apply to."""

from sfumato.recognition.styles.names import STYLES

__all__ = ["STYLES"]
