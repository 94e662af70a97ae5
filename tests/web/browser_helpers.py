"""Fixtures and helpers for the Chromium tests. An error in the browser's console fails the test."""

import contextlib
import functools
import http.server
import os
import shutil
import socket
import threading

import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright

from sfumato.progress import report_status
from sfumato.web.app import create_app
from sfumato.web.context import AppContext

TIMEOUT_SECONDS = 60
TIMEOUT_MS = 1000 * TIMEOUT_SECONDS
DESKTOP_VIEWPORT = {"width": 1280, "height": 800}
PHONE_VIEWPORT = {"width": 390, "height": 750}
CHROMIUM_FLAGS = [
    "--use-angle=swiftshader",
    "--enable-unsafe-swiftshader",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
]
# Matches the elements that `conftest.MARKUP` creates if a page inserts it as HTML.
INJECTED_ELEMENT_SELECTOR = "img[src=x], b:text-is('Bold')"

expect.set_options(timeout=TIMEOUT_MS)


@pytest.fixture(scope="module")
def browser():
    # Chromium cannot use its sandbox as root.
    use_sandbox = hasattr(os, "geteuid") and os.geteuid() != 0
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS, chromium_sandbox=use_sandbox
        )


def assert_no_injected_html(page):
    assert page.locator(INJECTED_ELEMENT_SELECTOR).count() == 0


@contextlib.contextmanager
def create_page(browser):
    """Yield a page in a new browser context. On exit, assert that `page.console_errors` is empty."""
    page = browser.new_page(viewport=DESKTOP_VIEWPORT, reduced_motion="reduce")
    page.console_errors = []

    def record_console_error(message):
        if message.type == "error":
            page.console_errors.append(f"{message.text} {message.location['url']}")

    page.on("console", record_console_error)
    page.on("pageerror", lambda error: page.console_errors.append(str(error)))
    with contextlib.closing(page):
        yield page
        assert not page.console_errors, page.console_errors
        assert_no_injected_html(page)


@pytest.fixture
def page(browser):
    with create_page(browser) as page:
        yield page


class WebApp:
    """An ASGI app that serves the most recently opened collection, so that all collections share one `url`."""

    def __init__(self, page, url):
        self.page = page
        self.url = url
        # Earlier apps stay referenced, because their jobs may still use their temporary directories.
        self._apps = []

    async def __call__(self, scope, receive, send):
        await self._apps[-1](scope, receive, send)

    def open_page(self, collection, route, token=None):
        """Serve `collection`, load the client-side `route`, and return the page."""
        self.page.goto("about:blank")
        self._apps.append(create_app(AppContext(collection), token))
        query = f"?token={token}" if token else ""
        self.page.goto(f"{self.url}{query}#/{route}")
        return self.page


@pytest.fixture
def web_app(page):
    """A `WebApp` that a thread of this process serves on a free loopback port."""
    with socket.create_server(("127.0.0.1", 0)) as server_socket:
        server_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        web_app = WebApp(page, f"http://127.0.0.1:{server_socket.getsockname()[1]}/")
        server = uvicorn.Server(uvicorn.Config(web_app, lifespan="off", log_level="error"))
        server_thread = threading.Thread(target=server.run, args=([server_socket],))
        server_thread.start()
        yield web_app
        try:
            assert_no_injected_html(page)
        finally:
            page.goto("about:blank")
            server.should_exit = True
            server_thread.join()


@contextlib.contextmanager
def serve_directory(directory):
    """Serve the static files in `directory` on a free loopback port, and yield the base URL."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=directory)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


def install_pause_hook(monkeypatch, module, function_name):
    """Patch a function so that it reports the status "Paused" and then blocks until the returned event is set."""
    original_function = getattr(module, function_name)
    resume_event = threading.Event()

    def call_after_pause(*args, **kwargs):
        report_status("Paused")
        resume_event.wait(TIMEOUT_SECONDS)
        return original_function(*args, **kwargs)

    monkeypatch.setattr(module, function_name, call_after_pause)
    return resume_event


def get_button(container, name):
    """Return the first button with the accessible name `name` in `container`, which is a page or a locator."""
    return container.get_by_role("button", name=name, exact=True).first


def click_button(container, name):
    get_button(container, name).click()


def click_undo(page, toast_text):
    """Click Undo in the toast that contains `toast_text`, and wait until that toast closes."""
    toast = page.locator(".toast", has_text=toast_text)
    click_button(toast, "Undo")
    expect(toast).to_have_count(0)


def submit_correction(page, new_value):
    """Save `new_value` in the open correction dialog, and wait until the dialog closes."""
    page.get_by_label("New value").fill(new_value)
    click_button(page, "Save")
    expect(page.locator("dialog")).to_have_count(0)


def set_route(page, route):
    """Change the client-side route without reloading the page."""
    page.evaluate("route => { location.hash = `#/${route}` }", route)


def ignore_console_errors(page, expected_text):
    """Discard the console errors that contain `expected_text`. Chromium also logs requests that a test aborts."""
    assert page.console_errors
    page.console_errors[:] = [error for error in page.console_errors if expected_text not in error]
