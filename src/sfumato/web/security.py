"""Access control: accept only same-origin requests that address a loopback host or present the token."""

import secrets
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")
MAX_UPLOAD_BYTES = 500_000_000
MAX_JSON_BYTES = 30_000_000
UPLOAD_PATHS = ("/api/uploads", "/api/catalogues")
PROXY_HEADERS = ("forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-real-ip")
TOKEN_COOKIE_NAME = "sfumato_token"
SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


class SecurityMiddleware:
    """ASGI middleware that checks the host, origin, token and size of each request, and adds `SECURITY_HEADERS`."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app = app
        self._token = token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in SECURITY_HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        scope["requires_token"] = bool(self._token)
        early_response = self._check_request(Request(scope)) if scope["type"] == "http" else None
        handler = self._app if early_response is None else early_response
        await handler(scope, receive, send_with_headers)

    def _check_request(self, request: Request) -> Response | None:
        """Return an error response or the login redirect, or None to pass `request` on to the app."""
        # This prevents DNS rebinding: another site can resolve its name to this computer, but cannot forge `Host`.
        if not self._token and _parse_hostname(request.headers.get("host", "")) not in LOOPBACK_HOSTS:
            return _build_error_response(403, "This app answers only to localhost. Open the address that it printed.")
        if _is_cross_site(request):
            return _build_error_response(403, "Pages from another site may not use this app.")
        if self._token:
            if self._is_valid_token(request.query_params.get("token")) and request.scope["path"] == "/":
                # Move the token from the URL into a cookie.
                redirect = RedirectResponse("/", 303)
                redirect.set_cookie(TOKEN_COOKIE_NAME, self._token, httponly=True, samesite="lax")
                return redirect
            bearer_token = request.headers.get("authorization", "").removeprefix("Bearer ")
            cookie_token = request.cookies.get(TOKEN_COOKIE_NAME)
            if not (self._is_valid_token(bearer_token) or self._is_valid_token(cookie_token)):
                return _build_error_response(401, "This app needs its token. Open the whole address that it printed.")
        return _check_body_size(request)

    def _is_valid_token(self, candidate: str | None) -> bool:
        """Compare `candidate` with the token in constant time."""
        return secrets.compare_digest((candidate or "").encode(errors="replace"), (self._token or "").encode())


def is_local_request(request: Request) -> bool:
    """Return whether `request` comes directly from this computer.

    This is never true when the app requires a token, since a local proxy makes every request come from loopback.
    """
    if request.scope["requires_token"] or any(name in request.headers for name in PROXY_HEADERS):
        return False
    return request.client is not None and request.client.host in LOOPBACK_HOSTS


def _is_cross_site(request: Request) -> bool:
    """Return whether a page of another origin sent `request`. Another site may still link to the index page."""
    fetch_site = request.headers.get("sec-fetch-site", "none")
    if fetch_site not in ("none", "same-origin") and request.scope["path"] != "/":
        return True
    host = request.headers.get("host", "")
    origin = request.headers.get("origin")
    return origin is not None and origin not in (f"http://{host}", f"https://{host}")


def _check_body_size(request: Request) -> Response | None:
    """Return an error response if the length of the body is undeclared or over the limit for its path."""
    if "transfer-encoding" in request.headers:
        return _build_error_response(411, "Send a Content-Length.")
    max_bytes = MAX_UPLOAD_BYTES if request.scope["path"] in UPLOAD_PATHS else MAX_JSON_BYTES
    if int(request.headers.get("content-length", 0)) > max_bytes:
        return _build_error_response(413, f"This is over {max_bytes // 10**6} MB. Send a smaller file.")
    return None


def _parse_hostname(host_header: str) -> str | None:
    """Return the host name in a `Host` header, or None if the header is malformed or contains user information."""
    try:
        return None if "@" in host_header else urlsplit(f"//{host_header}").hostname
    except ValueError:
        return None


def _build_error_response(status_code: int, message: str) -> Response:
    """Return a response in the error format of the API."""
    return JSONResponse({"error": message}, status_code)
