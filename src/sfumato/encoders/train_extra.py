"""Check for the optional `train` extra, which installs PyTorch and the libraries that depend on it."""

import importlib.util
import os
import shlex
import sys

from sfumato.errors import SfumatoError

TRAIN_EXTRA_PACKAGES = ("torch", "transformers", "timm", "accelerate")


def has_train_extra() -> bool:
    """Return whether every package of the `train` extra is installed, without importing any."""
    return all(importlib.util.find_spec(package) for package in TRAIN_EXTRA_PACKAGES)


def require_train_extra(operation: str) -> None:
    """Raise `SfumatoError` if the `train` extra is missing. `operation` is the subject of "... needs PyTorch"."""
    if not has_train_extra():
        raise SfumatoError(
            f"{operation} needs PyTorch, which is not installed.", f"Add it with: {_format_install_command()}"
        )


def _format_install_command() -> str:
    """Return the shell command that installs the extra for the running interpreter, which may not be on the PATH."""
    if os.name != "nt":
        python = shlex.quote(sys.executable)
    elif " " in sys.executable:
        python = f'"{sys.executable}"'
    else:
        # PowerShell parses a quoted program as a string, so the path is quoted only if it contains a space.
        python = sys.executable
    return f'{python} -m pip install "sfumato[train]"'
