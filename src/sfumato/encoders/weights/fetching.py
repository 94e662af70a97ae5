"""Download a byte range of a checkpoint's file with HTTP range requests."""

import time
from collections.abc import Iterator

from sfumato.encoders.weights.checkpoint import Checkpoint

# Seconds before each consecutive reconnection that follows a transport error. Receiving data restarts the sequence.
RETRY_DELAYS_SECONDS = (0, 1, 4)


class RangeNotSupportedError(Exception):
    """The server or a proxy ignored the Range header, and responded with the whole file."""


def fetch_byte_range(checkpoint: Checkpoint, filename: str, start: int, end: int) -> Iterator[bytes]:
    """Yield bytes `start` to `end` (exclusive) of `filename` in chunks, resuming after an interrupted connection.

    Raises:
        RangeNotSupportedError: The Range header was ignored.
        DownloadError: The request failed, after retries where they can help.
    """
    import httpx2

    from sfumato.http_client import diagnose_error, validate_http_settings

    validate_http_settings()
    # Until the first data arrives, only one retry is allowed.
    retry_delays = iter(RETRY_DELAYS_SECONDS[:1])
    while start < end:
        try:
            for chunk in _request_range(checkpoint, filename, start, end):
                start += len(chunk)
                retry_delays = iter(RETRY_DELAYS_SECONDS)
                yield chunk
            if start < end:
                raise httpx2.ReadError("The response ended before the requested range did.")
        except RangeNotSupportedError:
            raise
        except Exception as error:  # The hub raises both its own exceptions and those of its HTTP client.
            diagnosis = diagnose_error(error)
            delay = next(retry_delays, None)
            # The hub's backoff has already retried an HTTP status.
            if delay is None or diagnosis.status_code or not diagnosis.is_retryable:
                raise checkpoint.build_download_error(diagnosis.cause, diagnosis.advice) from error
            time.sleep(delay)


def _request_range(checkpoint: Checkpoint, filename: str, start: int, end: int) -> Iterator[bytes]:
    """Send one range request. The hub's backoff retries a 408, 429 or 5xx status, and honours Retry-After."""
    from huggingface_hub import constants, hf_hub_url
    from huggingface_hub.utils import build_hf_headers, http_stream_backoff  # type: ignore[attr-defined]

    url = hf_hub_url(checkpoint.repository, filename, revision=checkpoint.revision)
    headers = build_hf_headers() | {"Range": f"bytes={start}-{end - 1}", "Accept-Encoding": "identity"}
    # `fetch_byte_range` retries transport errors, because the hub's backoff cannot resume a partly received body.
    with http_stream_backoff(
        "GET", url, headers=headers, timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT, retry_on_exceptions=()
    ) as response:
        if response.raise_for_status().status_code != 206:
            raise RangeNotSupportedError
        yield from response.iter_bytes()
