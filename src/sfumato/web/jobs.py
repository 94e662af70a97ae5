"""Background jobs with progress reporting and cooperative cancellation."""

import itertools
import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from sfumato.errors import NotListedError, SfumatoError
from sfumato.hints import Interface, render_note
from sfumato.progress import log_status, progress_callback

MAX_RECENT_JOBS = 20
STOP_TIMEOUT_SECONDS = 3
LOCK_POLL_SECONDS = 0.2
# The jobs of one queue run one at a time. Every kind that is not listed changes or copies the works.
QUEUE_BY_JOB_KIND = {"classifier": "train", "space": "train", "download": "download"}
DEFAULT_QUEUE = "works"


@dataclass
class Job:
    """A background job.

    `doing` describes its current step, of which `done` items out of `total` are complete. A `total` of 0 means that
    the count is unknown. `result` is set when `state` is "done", and `error` when it is "failed".
    """

    id: int
    kind: str
    title: str
    state: Literal["running", "done", "failed", "cancelled"] = "running"
    doing: str = "Waiting for its turn"
    done: int = 0
    total: int = 0
    cancelling: bool = False
    result: Any = None
    error: str | None = None


class JobCancelled(BaseException):
    """Raised in a job's thread to cancel it. Like `KeyboardInterrupt`, it is not caught by `except Exception`."""


class JobRunner:
    """Runs each job in a thread of its own, one job at a time in each queue.

    Attributes:
        recent_jobs: The running jobs and the latest `MAX_RECENT_JOBS`, oldest first.
    """

    def __init__(self) -> None:
        self.recent_jobs: list[Job] = []
        self._job_ids = itertools.count(1)
        self._recent_jobs_lock = threading.Lock()
        self._queue_locks = {queue: threading.Lock() for queue in (DEFAULT_QUEUE, *QUEUE_BY_JOB_KIND.values())}

    def start_job(self, kind: str, title: str, function: Callable[[], Any]) -> Job:
        """Queue `function` and return its job at once.

        The thread is a daemon: everything that a job writes survives an interruption, so none delays the exit.

        Raises:
            SfumatoError: If `MAX_RECENT_JOBS` jobs are already running or queued.
        """
        with self._recent_jobs_lock:
            running_jobs = [job for job in self.recent_jobs if job.state == "running"]
            if len(running_jobs) >= MAX_RECENT_JOBS:
                raise SfumatoError(f"{len(running_jobs)} jobs are waiting already.", "Try again when some have ended.")
            new_job = Job(next(self._job_ids), kind, title)
            retained_jobs = [
                job for job in self.recent_jobs if job in running_jobs or job.id > new_job.id - MAX_RECENT_JOBS
            ]
            self.recent_jobs = [*retained_jobs, new_job]
        threading.Thread(target=self._run_job, args=(new_job, function), daemon=True).start()
        return new_job

    def cancel_job(self, job_id: int) -> Job:
        """Ask a job to stop at its next progress report. A job that reports no more progress finishes as "done".

        Raises:
            NotListedError: If `job_id` is not among the recent jobs.
        """
        job = next((job for job in self.recent_jobs if job.id == job_id), None)
        if job is None:
            raise NotListedError(f"There is no job {job_id}.")
        if job.state == "running":
            job.cancelling = True
            job.doing = "Cancelling"
            job.total = 0
        return job

    def cancel_all(self) -> bool:
        """Cancel every running job at shutdown, and return whether any of them failed to finish.

        Wait up to `STOP_TIMEOUT_SECONDS` for each queue. The queue locks are not released, so no other job starts.
        """
        cancelled_jobs = [self.cancel_job(job.id) for job in self.recent_jobs if job.state == "running"]
        for queue_lock in self._queue_locks.values():
            queue_lock.acquire(timeout=STOP_TIMEOUT_SECONDS)
        return any(job.state != "done" for job in cancelled_jobs)

    def _run_job(self, job: Job, function: Callable[[], Any]) -> None:
        """Run `function` in the queue of `job`, and record the outcome on `job`."""
        try:
            self._run_in_queue(job, function)
        except JobCancelled:
            job.state = "cancelled"
        except SfumatoError as error:
            log_status(f"Error: {error.render(Interface.CLI)}")
            _mark_failed(job, error.render(Interface.APP))
        except OSError as error:
            log_status(f"Error: {error}")
            _mark_failed(job, str(error))
        except Exception:
            logging.getLogger(__name__).exception(job.title)
            _mark_failed(job, "Something went wrong in Sfumato. The terminal shows the details.")

    def _run_in_queue(self, job: Job, function: Callable[[], Any]) -> None:
        """Acquire the lock of the job's queue, then call `function` and copy its progress and result to `job`."""

        def update_progress(description: str, done_count: int = 0, total_count: int = 0) -> None:
            if job.cancelling:
                raise JobCancelled
            job.doing = render_note(description, Interface.APP)
            job.done = done_count
            job.total = total_count

        queue_lock = self._queue_locks[QUEUE_BY_JOB_KIND.get(job.kind, DEFAULT_QUEUE)]
        # Poll, so that a job can be cancelled while it is queued.
        while not queue_lock.acquire(timeout=LOCK_POLL_SECONDS):
            update_progress(job.doing)
        try:
            with progress_callback(update_progress):
                update_progress(job.title)
                job.result = function()
                job.state = "done"
        finally:
            queue_lock.release()


def _mark_failed(job: Job, message: str) -> None:
    """Set the error before the state, so that a client never sees a failed job without its message."""
    job.error = message
    job.state = "failed"
