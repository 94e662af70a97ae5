"""`map_in_threads` cancels pending calls when its consumer stops."""

import threading

import pytest

from sfumato.threads import map_in_threads


@pytest.mark.parametrize("exception_type", [GeneratorExit, KeyboardInterrupt])
def test_stopping_cancels_pending_calls(exception_type):
    started_items = []
    worker_threads = set()
    release = threading.Event()

    def process_item(item):
        started_items.append(item)
        worker_threads.add(threading.current_thread())
        if item:
            release.wait(timeout=30)
        return item

    results = map_in_threads(process_item, range(100), worker_count=1, buffer_size=10)
    assert next(results) == 0
    with pytest.raises(exception_type):
        results.throw(exception_type)
    release.set()
    worker_threads.pop().join(timeout=30)
    assert started_items in ([0], [0, 1])
