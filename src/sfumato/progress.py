"""Progress and status messages. They are printed to stderr, so that stdout contains only results."""

import contextlib
import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from datetime import timedelta

from rich.console import Console

from sfumato.hints import Interface, render_note

LOG_INTERVAL_SECONDS = 10
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

# The arguments are a description, which may be a `Note`, the completed count, and the total, which is 0 if unknown.
ProgressCallback = Callable[[str, int, int], None]
_current_callback: ContextVar[ProgressCallback | None] = ContextVar("progress_callback", default=None)


@contextlib.contextmanager
def progress_callback(callback: ProgressCallback) -> Iterator[None]:
    """Send the current thread's progress to `callback` within the block. Log lines are still printed, but no bar."""
    token = _current_callback.set(callback)
    try:
        yield
    finally:
        _current_callback.reset(token)


def report_status(description: str) -> None:
    """Send `description` to the progress callback without printing it. The callback may raise to cancel the job."""
    if callback := _current_callback.get():
        callback(description, 0, 0)


def log_status(message: str) -> None:
    """Send `message` to the progress callback and print it.

    A `Note` is printed with its hint for the command line. The callback receives the `Note` itself, so that it can
    render the hint for its own interface.
    """
    report_status(message)
    console.print(replace_control_characters(render_note(message, Interface.CLI)))


def replace_control_characters(text: str) -> str:
    """Replace control characters with spaces, so that a title or file name cannot inject terminal escape sequences."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def track_progress[T](items: Iterable[T], total: int, description: str) -> Iterator[T]:
    """Yield `items` and display the count and the remaining time, as a bar on a terminal and otherwise as log lines."""
    if callback := _current_callback.get():
        reported_items = _track_with_callback(items, total, description, callback)
        return _track_with_log_lines(reported_items, total, description)
    if total > 1 and (console.is_terminal or console.is_jupyter):
        return _track_with_bar(items, total, description)
    return _track_with_log_lines(items, total, description)


def _track_with_callback[T](
    items: Iterable[T], total: int, description: str, callback: ProgressCallback
) -> Iterator[T]:
    """Yield `items`, and call `callback` after each has been processed."""
    for completed_count, item in enumerate(items, 1):
        yield item
        callback(description, completed_count, total)


def _track_with_bar[T](items: Iterable[T], total: int, description: str) -> Iterator[T]:
    """Yield `items` while displaying a progress bar, which is erased at the end."""
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    columns = (description, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), "left")
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as progress_bar:
        yield from progress_bar.track(items, total=total)


def _track_with_log_lines[T](items: Iterable[T], total: int, description: str) -> Iterator[T]:
    """Yield `items`, and print a progress line at most once every `LOG_INTERVAL_SECONDS`."""
    start_time = time.monotonic()
    last_log_time = start_time
    for completed_count, item in enumerate(items, 1):
        yield item
        now = time.monotonic()
        if now - last_log_time >= LOG_INTERVAL_SECONDS:
            seconds_per_item = (now - start_time) / completed_count
            remaining_time = timedelta(seconds=round(seconds_per_item * (total - completed_count)))
            console.print(replace_control_characters(f"{description} {completed_count}/{total}, {remaining_time} left"))
            last_log_time = now
