"""Store the results of a long encoding job so that an interrupted run can resume."""

import itertools
from collections.abc import Callable, Iterable

from sfumato.store.database import Database, transaction

COMMIT_BATCH_SIZE = 16


def commit_in_batches[Result](database: Database, results: Iterable[Result], write: Callable[[Result], None]) -> None:
    """Call `write` on each result, in one transaction for every `COMMIT_BATCH_SIZE` results.

    A batch is drawn from `results` before its transaction begins, so encoding never holds the write lock.
    """
    for batch in itertools.batched(results, COMMIT_BATCH_SIZE, strict=False):
        with transaction(database):
            for result in batch:
                write(result)
