"""Advice on how to fix an error, worded separately for the command line, the Python API and the web app."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Self


class Interface(Enum):
    """The user interface that displays a message."""

    CLI = auto()
    PYTHON = auto()
    APP = auto()


@dataclass(frozen=True, kw_only=True)
class Hint:
    """Advice that names a command, a Python argument or a page. An empty string means that no advice applies there."""

    cli: str
    python: str
    app: str = ""

    def render(self, interface: Interface) -> str:
        """Return the advice in the terms of `interface`."""
        return {Interface.CLI: self.cli, Interface.PYTHON: self.python, Interface.APP: self.app}[interface]


def format_message(text: str, hint: Hint | str, interface: Interface) -> str:
    """Return `text` followed by `hint`. A string hint is the same for every interface."""
    advice = hint.render(interface) if isinstance(hint, Hint) else hint
    return f"{text} {advice}" if advice else text


class Note(str):
    """A non-fatal message with a hint. As a string, it has the wording for the Python API."""

    text: str
    hint: Hint | str

    def __new__(cls, text: str, hint: Hint | str = "") -> Self:
        note = super().__new__(cls, format_message(text, hint, Interface.PYTHON))
        note.text = text
        note.hint = hint
        return note


def render_note(note: str, interface: Interface) -> str:
    """Return `note` in the terms of `interface`. A plain string is returned unchanged."""
    return format_message(note.text, note.hint, interface) if isinstance(note, Note) else note


ADD_PICTURES = Hint(
    cli="Add pictures with `sfumato add FOLDER`.",
    python="Add pictures with `Collection.add()`.",
    app="Add pictures under Collection.",
)
UPGRADE_COLLECTION = Hint(
    cli="Run `sfumato upgrade` to encode it again.",
    python="Call `Collection.upgrade()` to encode it again.",
    app="Press “Analyse again” under Collection.",
)
RENAME_OR_OVERWRITE = Hint(
    cli="Choose another name, or pass --overwrite.",
    python="Choose another name, or pass overwrite=True.",
    app="Choose another name.",
)


def suggest_listing(command: str, method: str) -> Hint:
    """Return a hint that refers to a listing: `sfumato {command}`, `Collection.{method}()` or the current page."""
    return Hint(cli=f"See `sfumato {command}`.", python=f"See `Collection.{method}()`.", app="Reload the page.")
