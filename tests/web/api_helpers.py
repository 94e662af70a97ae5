"""An in-process client for the JSON API, and helpers that poll for a condition."""

import time

from starlette.testclient import TestClient

from sfumato.web.app import create_app
from sfumato.web.context import AppContext

TOKEN = "t" * 20
AUTHORIZATION_HEADER = {"Authorization": f"Bearer {TOKEN}"}
WAIT_TIMEOUT_SECONDS = 120


def create_client(collection, token=None, host="localhost", client="127.0.0.1"):
    """Return a client that calls the app without a socket. `host` is the Host header, and `client` the peer address."""
    app = create_app(AppContext(collection), token)
    return TestClient(app, base_url=f"http://{host}", client=(client, 1))


def wait_until(condition, interval_seconds=0.02):
    """Poll `condition` until it returns a true value, and fail after `WAIT_TIMEOUT_SECONDS`."""
    deadline = time.monotonic() + WAIT_TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline, f"{condition.__qualname__} is still false after {WAIT_TIMEOUT_SECONDS} s."
        time.sleep(interval_seconds)


def get_job(client, job_id):
    jobs = client.get("/api/status").json()["jobs"]
    return next(job for job in jobs if job["id"] == job_id)


def wait_for_job(client, job_id):
    """Wait until the job stops running, and return its final status."""
    wait_until(lambda: get_job(client, job_id)["state"] != "running")
    return get_job(client, job_id)
