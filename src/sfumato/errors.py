"""Errors that a user can act on. The command line prints them without a traceback."""

from os import PathLike

from sfumato.hints import Hint, Interface, format_message


class SfumatoError(Exception):
    """An error that the user can fix.

    Attributes:
        message: The cause, which is the same in every interface.
        hint: How to fix it. `str(error)` is the message followed by the hint for the Python API.
    """

    def __init__(self, message: str, hint: Hint | str = "") -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return self.render(Interface.PYTHON)

    def render(self, interface: Interface) -> str:
        """Return the message, followed by the hint in the terms of `interface`."""
        return format_message(self.message, self.hint, interface)


class PictureError(SfumatoError):
    """A file cannot be read as a picture.

    Attributes:
        path: The file.
        cause: Why it cannot be read.
    """

    def __init__(self, path: str | PathLike[str], cause: str) -> None:
        super().__init__(f"{path}: {cause}")
        # Unpickling calls the constructor with `args`.
        self.args = (path, cause)
        self.path = path
        self.cause = cause


class NotListedError(SfumatoError):
    """A request names an item that does not exist. The web app responds with status 404."""
