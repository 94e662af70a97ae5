"""Validate the HTTP settings and explain failed requests, for both the Hugging Face Hub and IIIF hosts.

Both use an `httpx2.Client` with the default transport, so both trust the system's certificates (or `SSL_CERT_FILE`) and
read the same proxy variables. They do not share a client: the Hub's adds its own headers and obeys `HF_HUB_OFFLINE`.
"""

import os
import re
import socket
import ssl
from dataclasses import dataclass
from urllib.request import getproxies, proxy_bypass

import httpx2
from huggingface_hub.errors import FileMetadataError, HfHubHTTPError, OfflineModeIsEnabled

from sfumato.errors import SfumatoError

RETRYABLE_STATUS_CODES = (408, 429, 500, 502, 503, 504)
MAX_PORT = 65535
RETRY_LATER = "try again later"
CHECK_NETWORK = "check the network and try again"
CHECK_PROXY = "check HTTPS_PROXY, HTTP_PROXY and ALL_PROXY"


@dataclass(frozen=True)
class Diagnosis:
    """Why a request failed. It contains no URL, header or credential.

    Attributes:
        cause: A lowercase clause that names the HTTP status or the network failure.
        advice: A lowercase imperative clause that applies in every interface.
        is_retryable: Whether the same request may succeed a few seconds later.
        status_code: The HTTP status, if there was a response.
    """

    cause: str
    advice: str
    is_retryable: bool = False
    status_code: int | None = None

    def __str__(self) -> str:
        return f"{self.cause}; {self.advice}"


def validate_http_settings() -> None:
    """Raise `SfumatoError` if the proxy or certificate settings would prevent the creation of a client."""
    proxies = getproxies()
    bypasses_all_proxies = "*" in map(str.strip, proxies.get("no", "").split(","))
    for scheme in ("http", "https", "all"):
        if not bypasses_all_proxies and proxies.get(scheme) and not _is_valid_proxy_url(proxies[scheme]):
            # The value is omitted because it may contain a password.
            raise SfumatoError(
                f"The proxy URL in {scheme.upper()}_PROXY (or the system's settings) is malformed or unsupported.",
                "Use the form SCHEME://HOST:PORT, where SCHEME is http, https, socks5 or socks5h. "
                "Percent-encode any punctuation in a user name or password.",
            )
    if certificate_file := os.environ.get("SSL_CERT_FILE"):
        try:
            httpx2.create_ssl_context()
        except OSError as error:
            raise SfumatoError(
                f"Cannot load certificates from SSL_CERT_FILE={certificate_file} ({error.strerror}).",
                "Set it to a PEM file, or unset it to use the system's certificates.",
            ) from error


def diagnose_error(error: BaseException) -> Diagnosis:
    """Explain an exception from httpx2 or huggingface_hub, which both wrap the original cause in their own types."""
    if _find_cause(error, OfflineModeIsEnabled):
        return Diagnosis("offline mode is enabled", "unset HF_HUB_OFFLINE")
    if status_error := _find_cause(error, httpx2.HTTPStatusError) or _find_cause(error, HfHubHTTPError):
        return diagnose_status(status_error.response.status_code)
    if certificate_error := _find_cause(error, ssl.SSLCertVerificationError):
        reason = getattr(certificate_error, "verify_message", certificate_error)
        return Diagnosis(
            f"the server's certificate is not trusted ({reason})",
            "if a proxy inspects HTTPS, install its CA certificate on this system or set SSL_CERT_FILE to it",
        )
    if proxy_error := _find_cause(error, httpx2.ProxyError):
        return Diagnosis(f"the proxy rejected the connection ({proxy_error})", CHECK_PROXY)
    if _find_cause(error, FileMetadataError):
        return Diagnosis("the response lacks the Hugging Face Hub's headers", "check HF_ENDPOINT and the proxy")
    if transport_error := _find_cause(error, httpx2.TransportError):
        return _diagnose_transport_error(transport_error)
    # The exception's message is omitted because it may quote a header.
    return Diagnosis(f"the request failed ({type(error).__name__})", CHECK_NETWORK, is_retryable=True)


def diagnose_status(status_code: int) -> Diagnosis:
    """Explain an unsuccessful HTTP status."""
    status = f"{status_code} {httpx2.codes.get_reason_phrase(status_code)}".strip()
    if status_code == httpx2.codes.PROXY_AUTHENTICATION_REQUIRED:
        return Diagnosis(f"the proxy answered {status}", CHECK_PROXY, status_code=status_code)
    is_retryable = status_code in RETRYABLE_STATUS_CODES
    if is_retryable or httpx2.codes.is_server_error(status_code):
        advice = RETRY_LATER
    elif status_code in (httpx2.codes.UNAUTHORIZED, httpx2.codes.FORBIDDEN):
        advice = "check that you have access and that no proxy blocks the host"
    else:
        advice = "check the URL"
    return Diagnosis(f"the server answered {status}", advice, is_retryable, status_code)


def _diagnose_transport_error(error: httpx2.TransportError) -> Diagnosis:
    """Explain a failure to connect, or to receive a complete response."""
    is_connect_error = isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout)
    is_proxy_error = is_connect_error and _uses_proxy(error.request.url)
    peer = "the proxy" if is_proxy_error else "the server"
    advice = CHECK_PROXY if is_proxy_error else CHECK_NETWORK
    if _find_cause(error, socket.gaierror):
        cause = f"the DNS lookup of {peer} failed"
    elif isinstance(error, httpx2.TimeoutException):
        cause = f"the connection to {peer} timed out ({type(error).__name__})"
    elif is_connect_error and (tls_error := _find_cause(error, ssl.SSLError)):
        cause = f"the TLS handshake failed ({getattr(tls_error, 'reason', None) or type(tls_error).__name__})"
    elif _find_cause(error, ConnectionRefusedError):
        cause = f"{peer} refused the connection"
    elif is_connect_error:
        cause = f"{peer} is unreachable"
    else:
        cause = f"the connection was interrupted ({type(error).__name__})"
    return Diagnosis(cause, advice, is_retryable=True)


def _find_cause[Cause: BaseException](error: BaseException | None, error_type: type[Cause]) -> Cause | None:
    """Return the first exception of `error_type` in the chain that starts with `error`."""
    visited_ids = set()
    while error is not None and id(error) not in visited_ids:
        if isinstance(error, error_type):
            return error
        visited_ids.add(id(error))
        error = error.__cause__ or error.__context__
    return None


def _uses_proxy(url: httpx2.URL) -> bool:
    proxies = getproxies()
    return bool(proxies.get(url.scheme) or proxies.get("all")) and not proxy_bypass(url.netloc.decode())


def _is_valid_proxy_url(value: str) -> bool:
    try:
        url = httpx2.Proxy(value if "://" in value else f"http://{value}").url
        is_ipv6_address = ":" in url.host
        has_valid_host = is_ipv6_address or bool(re.fullmatch(r"[\w.-]+", url.host))
        return has_valid_host and 0 <= (url.port or 0) <= MAX_PORT
    except ValueError, httpx2.InvalidURL:
        return False
