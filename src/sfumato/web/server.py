"""The HTTP server that runs the app."""

import contextlib
import os
import secrets
import socket
import threading
import webbrowser
from collections.abc import Callable

import uvicorn

from sfumato.collection import Collection
from sfumato.collection.ingest.add import AddReport
from sfumato.errors import SfumatoError
from sfumato.progress import log_status
from sfumato.web.app import create_app
from sfumato.web.context import AppContext
from sfumato.web.security import LOOPBACK_HOSTS

DEFAULT_PORT = 8642
MIN_TOKEN_LENGTH = 16
WILDCARD_HOSTS = ("0.0.0.0", "::")


def serve(
    collection: Collection,
    host: str = "127.0.0.1",
    port: int | None = None,
    browser: bool = False,
    adding: Callable[[], AddReport] | None = None,
) -> None:
    """Serve the web app for a collection until Ctrl-C, and print its address.

    If the environment variable `SFUMATO_TOKEN` is set, every request must present that token. Otherwise a random token
    is generated for any `host` other than loopback. The printed address includes the token.

    Args:
        collection: The collection to serve. It is created if it does not exist.
        host: The address to listen on.
        port: The port to listen on, or 0 for any free port. By default it is 8642, or a free port if that is in use.
        browser: Whether to open the app in the default web browser.
        adding: A function that adds pictures to `collection`. It runs as a background job while the app is served.

    Raises:
        SfumatoError: If `SFUMATO_TOKEN` is invalid, or the server cannot listen on `host` and `port`.
    """
    token = _resolve_token(host)
    context = AppContext(collection)
    with _open_server_socket(host, port) as server_socket, context.temporary_directory:
        collection.create()
        url = _format_url(host, server_socket.getsockname()[1], token)
        log_status(f"Sfumato is at {url} (Ctrl-C stops it)")
        if adding:
            context.start_add_job(adding)
        else:
            threading.Thread(target=collection.warm_up, daemon=True).start()
        if browser:
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        config = uvicorn.Config(create_app(context, token), log_level="warning", timeout_graceful_shutdown=2)
        with contextlib.suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([server_socket])
        if context.jobs.cancel_all():
            log_status("Stopped before the end. What was analysed is kept; run the command again to go on.")


def _resolve_token(host: str) -> str | None:
    """Return `SFUMATO_TOKEN` if it is set. Otherwise return None for a loopback `host`, or a random token."""
    token = os.environ.get("SFUMATO_TOKEN")
    if not token:
        return None if host in LOOPBACK_HOSTS else secrets.token_urlsafe(24)
    is_url_safe = token.isascii() and token.replace("-", "").replace("_", "").isalnum()
    if len(token) < MIN_TOKEN_LENGTH or not is_url_safe:
        # The message omits the value, which is a secret.
        raise SfumatoError(
            f"SFUMATO_TOKEN needs at least {MIN_TOKEN_LENGTH} letters, digits, - or _.", "Lengthen or unset it."
        )
    return token


def _format_url(host: str, port: int, token: str | None) -> str:
    """Return the URL at which a browser opens the app."""
    if host in WILDCARD_HOSTS:
        url_host = socket.gethostname()
    elif ":" in host:
        url_host = f"[{host}]"
    else:
        url_host = host
    query = f"?token={token}" if token else ""
    return f"http://{url_host}:{port}/{query}"


def _open_server_socket(host: str, port: int | None) -> socket.socket:
    """Return a listening socket. If `port` is None, try `DEFAULT_PORT` and then any free port."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        server_socket = socket.create_server((host, DEFAULT_PORT if port is None else port), family=family)
    except OSError as error:
        if port is None:
            return _open_server_socket(host, 0)
        raise SfumatoError(
            f"Cannot listen on {host}, port {port} ({error.strerror}).", "Choose another host or port."
        ) from error
    # Connections inherit this. With Nagle's algorithm, a small response waits about 40 ms between headers and body.
    server_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return server_socket
