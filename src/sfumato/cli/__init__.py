"""The command line interface. It parses arguments and prints results, and the public API does the work."""

import importlib
import io
import pkgutil
import sys

from sfumato.cli.app import app
from sfumato.errors import SfumatoError
from sfumato.hints import Interface

# Importing a module registers its commands with `app`.
for module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{module.name}")


def main() -> None:
    """Run the command in `sys.argv`. Print an error that the user can fix without a traceback, and exit with 1."""
    # Piped results are UTF-8 on every platform, including Windows.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        # Click would expand wildcards on Windows, even in quoted arguments such as "Scans [2019]".
        app(prog_name="sfumato", windows_expand_args=False)
    except (SfumatoError, OSError) as error:
        from sfumato.progress import log_status

        message = error.render(Interface.CLI) if isinstance(error, SfumatoError) else str(error)
        log_status(f"Error: {message}")
        sys.exit(1)
