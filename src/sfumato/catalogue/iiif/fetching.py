"""Fetch user-supplied URLs, with retries, per-host backoff, and limits on size and duration."""

import email.utils
import io
import json
import threading
import time
from collections.abc import Callable
from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from typing import BinaryIO

import httpx2

from sfumato.catalogue.iiif.nodes import MAX_DOCUMENT_BYTES, Node
from sfumato.errors import SfumatoError
from sfumato.http_client import RETRY_LATER, diagnose_error, diagnose_status, validate_http_settings

MAX_CONNECTIONS = 4
MAX_ATTEMPTS = 4
# Exceeds MAX_ATTEMPTS, so that one failing URL cannot stop the requests to its whole host.
MAX_CONSECUTIVE_THROTTLES = MAX_ATTEMPTS + 1
TIMEOUT_SECONDS = 30
DEADLINE_SECONDS = 600
MAX_RETRY_DELAY_SECONDS = 300
INITIAL_RETRY_DELAY_SECONDS = 1.0
MAX_PICTURE_BYTES = 1_000_000_000


class FetchError(SfumatoError):
    """A URL cannot be fetched, or its content is unusable.

    Attributes:
        cause: The reason and any advice, without the URL. It is stored as that URL's problem.
        is_rejected: Whether the server is reachable but refused this request, so that a different one may succeed.
    """

    def __init__(self, url: str, cause: str, is_rejected: bool = False) -> None:
        super().__init__(f"{url}: {cause}")
        self.cause = cause
        self.is_rejected = is_rejected


class UnexpectedPictureError(FetchError):
    """The server sent a picture where a JSON document was expected."""


class HostBackoff:
    """Exponential backoff and a circuit breaker, shared by all threads that send requests to one host.

    The first request, and each one after a throttling response, is a probe: no other request starts until it is
    answered. After `MAX_CONSECUTIVE_THROTTLES` such responses, every request fails without being sent.
    """

    def __init__(self) -> None:
        self._probe_lock = threading.Lock()
        self._state_lock = threading.Lock()
        self._needs_probe = True
        self._throttle_count = 0
        self._throttle_cause = ""
        self._resume_time = 0.0

    def send_request(self, url: str, send: Callable[[], httpx2.Response]) -> httpx2.Response:
        """Call `send` once the host may be contacted. Raise `FetchError` for `url` if it may not be in this run."""
        with self._probe_lock:
            if self._needs_probe:
                self._wait_until_resume_time(url)
                try:
                    return self._record_response(send(), is_probe=True)
                except httpx2.HTTPError:
                    with self._state_lock:
                        # Requests to a host that is merely unreachable must not time out one after another.
                        self._needs_probe = self._throttle_count > 0
                    raise
        return self._record_response(send(), is_probe=False)

    def _wait_until_resume_time(self, url: str) -> None:
        """Sleep until the backoff ends. Raise `FetchError` if it is too long, or the circuit breaker is open."""
        while True:
            delay = self._resume_time - time.monotonic()
            if delay > MAX_RETRY_DELAY_SECONDS:
                raise FetchError(url, f"{self._throttle_cause}; try again in {delay / 60:.0f} minutes")
            if self._throttle_count >= MAX_CONSECUTIVE_THROTTLES:
                raise FetchError(url, f"{self._throttle_cause}; {RETRY_LATER}")
            if delay <= 0:
                return
            time.sleep(delay)

    def _record_response(self, response: httpx2.Response, is_probe: bool) -> httpx2.Response:
        """Extend the backoff if `response` throttles, or reset it after a successful probe. Return `response`."""
        with self._state_lock:
            if _is_throttled(response):
                # Requests that were in flight together count once.
                if is_probe or not self._needs_probe:
                    self._throttle_count += 1
                self._needs_probe = True
                self._throttle_cause = diagnose_status(response.status_code).cause
                backoff_delay = INITIAL_RETRY_DELAY_SECONDS * 2 ** (self._throttle_count - 1)
                delay = max(_parse_retry_after(response) or 0, backoff_delay)
                self._resume_time = max(self._resume_time, time.monotonic() + delay)
            elif is_probe and self._resume_time <= time.monotonic():
                self._needs_probe = False
                self._throttle_count = 0
        return response


class Fetcher:
    """An HTTP client that several threads may share. The caller must close `client`."""

    def __init__(self) -> None:
        validate_http_settings()
        self.client = httpx2.Client(
            follow_redirects=True, timeout=TIMEOUT_SECONDS, headers={"User-Agent": f"sfumato/{version('sfumato')}"}
        )
        self._backoff_by_host: dict[bytes, HostBackoff] = {}

    def fetch_document(self, url: str) -> Node:
        """Return the JSON object at `url`. Raise `FetchError` if the request fails or the body is anything else."""
        body = io.BytesIO()
        self.download_to_file(url, body, is_document=True)
        try:
            document = json.loads(body.getvalue())
        except ValueError, RecursionError:
            document = None
        if not isinstance(document, dict):
            raise FetchError(url, "is not IIIF JSON; give the manifest's own URL, not a viewer page")
        return document

    def download_to_file(self, url: str, output_file: BinaryIO, is_document: bool = False) -> None:
        """Write the body of `url` to `output_file`, retrying transient failures. Raise `FetchError` if that fails."""
        accept = "application/ld+json, application/json" if is_document else "image/*"
        for attempt in range(MAX_ATTEMPTS):
            retry_delay = INITIAL_RETRY_DELAY_SECONDS * 2**attempt
            try:
                request = self.client.build_request("GET", url, headers={"Accept": f"{accept}, */*;q=0.1"})
                backoff = self._backoff_by_host.setdefault(request.url.netloc, HostBackoff())
                with closing(backoff.send_request(url, partial(self.client.send, request, stream=True))) as response:
                    if response.is_success:
                        return _write_body(url, response, output_file, is_document)
                    diagnosis = diagnose_status(response.status_code)
                    if _is_throttled(response):
                        retry_delay = 0  # The host's backoff delays the next attempt.
            except (httpx2.InvalidURL, httpx2.UnsupportedProtocol, httpx2.TooManyRedirects, UnicodeError) as error:
                raise FetchError(url, f"cannot be followed ({error}); check the URL") from error
            except httpx2.HTTPError as error:
                diagnosis = diagnose_error(error)
            if not diagnosis.is_retryable:
                raise FetchError(url, str(diagnosis), is_rejected=diagnosis.status_code is not None)
            if attempt + 1 < MAX_ATTEMPTS:
                time.sleep(retry_delay)
        raise FetchError(url, str(diagnosis), is_rejected=diagnosis.status_code == httpx2.codes.INTERNAL_SERVER_ERROR)


def _is_throttled(response: httpx2.Response) -> bool:
    """Return whether `response` asks the client to send fewer requests to its host."""
    if response.status_code in (httpx2.codes.TOO_MANY_REQUESTS, httpx2.codes.SERVICE_UNAVAILABLE):
        return True
    return response.is_server_error and _parse_retry_after(response) is not None


def _write_body(url: str, response: httpx2.Response, output_file: BinaryIO, is_document: bool) -> None:
    """Replace the content of `output_file` by the body. Raise `FetchError` if it is mistyped, too large or too slow."""
    content_type = response.headers.get("Content-Type", "")
    if is_document and content_type.startswith("image/"):
        raise UnexpectedPictureError(url, "is a picture, not a IIIF document")
    if not is_document and content_type.startswith(("text/html", "application/json", "application/ld+json")):
        raise FetchError(url, "is a page, not a picture; give the picture's own URL", is_rejected=True)
    max_bytes = MAX_DOCUMENT_BYTES if is_document else MAX_PICTURE_BYTES
    size_error = FetchError(url, f"is over {max_bytes / 1e6:,.0f} MB; link to a smaller one")
    if int(response.headers.get("Content-Length", 0)) > max_bytes:
        raise size_error
    deadline = time.monotonic() + DEADLINE_SECONDS
    output_file.seek(0)
    output_file.truncate()
    for chunk in response.iter_bytes():
        output_file.write(chunk)
        if output_file.tell() > max_bytes:
            raise size_error
        if time.monotonic() > deadline:
            raise FetchError(url, f"arrives too slowly; {RETRY_LATER}")


def _parse_retry_after(response: httpx2.Response) -> float | None:
    """Return the delay in seconds from a Retry-After header of seconds or a date, or None if there is no valid one."""
    header = response.headers.get("Retry-After", "").strip()
    try:
        if header.isdigit():
            return float(header)
        retry_time = email.utils.parsedate_to_datetime(header).replace(tzinfo=UTC)
        return (retry_time - datetime.now(UTC)).total_seconds()
    except ValueError:
        return None
