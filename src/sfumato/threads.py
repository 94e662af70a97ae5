"""Thread limits, an ordered parallel map, and background calls."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

_MAX_DEFAULT_WORKER_COUNT = 16

# The limit is 0 if SFUMATO_THREADS is not set.
THREAD_LIMIT = int(os.environ.get("SFUMATO_THREADS") or 0)
WORKER_COUNT = THREAD_LIMIT or min(os.cpu_count() or 1, _MAX_DEFAULT_WORKER_COUNT)


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], worker_count: int, buffer_size: int
) -> Iterator[Result]:
    """Call `Executor.map` on a private thread pool, with at most `buffer_size` calls buffered.

    When the consumer stops or is interrupted, pending calls are cancelled and running calls are not awaited.
    """
    pool = ThreadPoolExecutor(worker_count)
    try:
        yield from pool.map(function, items, buffersize=buffer_size)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def run_in_background[Result](function: Callable[[], Result]) -> Future[Result]:
    """Call `function` on a daemon thread, which does not delay the exit of the process, and return its future."""
    future: Future[Result] = Future()

    def resolve_future() -> None:
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=resolve_future, daemon=True).start()
    return future
