"""The Hub and IIIF downloads share certificates, proxies and error messages. Every server is on 127.0.0.1."""

import contextlib
import hashlib
import io
import os
import select
import shutil
import socket
import ssl
import subprocess
import threading
import time
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import BaseRequestHandler

import pytest
from huggingface_hub import close_session, constants

from sfumato import SfumatoError
from sfumato.catalogue.iiif import fetching as iiif_fetching
from sfumato.encoders.weights import fetching as hub_fetching
from sfumato.encoders.weights.checkpoint import WEIGHTS_FILENAME, Checkpoint

CONTENT = b"published bytes"
CHECKPOINT = Checkpoint("maker/net", "1" * 40)
PASSWORD = "hunter2"
TOKEN = "hf_madeuptoken"


class ContentHandler(BaseHTTPRequestHandler):
    """Serves CONTENT at every path. As an HTTP proxy, it rejects every tunnel."""

    def do_HEAD(self):
        self.server.requests.append(self.headers)
        self.send_response(206 if "Range" in self.headers else 200)
        self.send_header("Content-Length", str(len(CONTENT)))
        self.send_header("ETag", hashlib.sha256(CONTENT).hexdigest())
        self.send_header("X-Repo-Commit", CHECKPOINT.revision)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(CONTENT)

    def do_CONNECT(self):
        self.send_error(407)

    def log_message(self, *_):
        pass


class SocksHandler(BaseRequestHandler):
    """A SOCKS5 proxy with password authentication (RFC 1928 and 1929), which connects only to 127.0.0.1."""

    def read_bytes(self, count):
        return self.request.recv(count, socket.MSG_WAITALL)

    def read_field(self):
        return self.read_bytes(self.read_bytes(1)[0])

    def handle(self):
        self.read_bytes(1)  # Version.
        self.read_field()  # Authentication methods.
        self.request.sendall(b"\x05\x02")
        self.read_bytes(1)  # Version.
        self.read_field()  # User name.
        if self.read_field() != self.server.password:
            self.request.sendall(b"\x01\x01")
            return
        self.request.sendall(b"\x01\x00")
        port = int.from_bytes(self.read_bytes(10)[-2:])
        self.server.requests.append(port)
        with socket.create_connection(("127.0.0.1", port)) as upstream:
            self.request.sendall(b"\x05\x00\x00\x01" + bytes(6))
            peers = {self.request: upstream, upstream: self.request}
            while True:
                source = select.select(list(peers), [], [])[0][0]
                data = source.recv(65536)
                if not data:
                    return
                peers[source].sendall(data)


@pytest.fixture(autouse=True)
def isolate_http_settings(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith("SSL_CERT_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("no_proxy", "unused.invalid")  # Any proxy variable overrides the system's settings.
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", False)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(time, "sleep", lambda _seconds: None)
    close_session()
    yield
    close_session()


@pytest.fixture
def start_server():
    with contextlib.ExitStack() as stack:

        def start_server(handler=ContentHandler, ssl_context=None):
            server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), handler))
            server.requests = []
            server.address = f"127.0.0.1:{server.server_port}"
            if ssl_context:
                server.socket = ssl_context.wrap_socket(server.socket, server_side=True)
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            stack.callback(server.shutdown)
            return server

        yield start_server


@pytest.fixture(scope="module")
def certificate_directory(tmp_path_factory):
    """A temporary CA, ca.pem, and the certificate that it signed for 127.0.0.1, server.pem."""
    if not shutil.which("openssl"):
        pytest.skip("needs the openssl command")
    directory = tmp_path_factory.mktemp("certificates")
    options_by_name = {
        "ca": "-addext keyUsage=critical,keyCertSign",
        "server": "-CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    }
    for name, options in options_by_name.items():
        command = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1 "
            f"-subj /CN={name} -keyout {name}.key -out {name}.pem {options}"
        )
        subprocess.run(command.split(), cwd=directory, check=True, capture_output=True)
    return directory


@pytest.fixture
def https_server(start_server, certificate_directory):
    ssl_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    ssl_context.load_cert_chain(certificate_directory / "server.pem", certificate_directory / "server.key")
    return start_server(ssl_context=ssl_context)


@pytest.fixture
def closed_address():
    """The address of a port that is bound but not listening."""
    with socket.socket() as reserved_socket:
        reserved_socket.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved_socket.getsockname()[1]}"


def download_picture(origin):
    fetcher = iiif_fetching.Fetcher()
    body = io.BytesIO()
    with fetcher.client:
        fetcher.download_to_file(f"{origin}/picture.jpg", body)
    return body.getvalue()


@contextlib.contextmanager
def use_hub_endpoint(origin):
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(constants, "ENDPOINT", origin)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", origin + "/{repo_id}/resolve/{revision}/{filename}"
        )
        yield


def download_range(origin):
    with use_hub_endpoint(origin):
        return b"".join(hub_fetching.fetch_byte_range(CHECKPOINT, WEIGHTS_FILENAME, 0, len(CONTENT)))


def download_complete_file(origin):
    with use_hub_endpoint(origin):
        return CHECKPOINT.download_file(WEIGHTS_FILENAME).read_bytes()


@pytest.fixture(params=[download_picture, download_range, download_complete_file])
def download(request):
    return request.param


@pytest.fixture
def assert_download_fails(download, caplog):
    """Assert the error's message, and that neither its traceback nor the log contains a credential."""

    def assert_fails(origin, expected_message):
        with pytest.raises(SfumatoError, match=expected_message) as exception_info:
            download(origin)
        output = "".join(traceback.format_exception(exception_info.value)) + caplog.text
        assert PASSWORD not in output
        assert TOKEN not in output

    return assert_fails


def test_untrusted_certificate_is_reported(assert_download_fails, https_server):
    assert_download_fails(f"https://{https_server.address}", "certificate is not trusted.*SSL_CERT_FILE")


def test_ssl_cert_file_is_trusted(download, https_server, certificate_directory, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate_directory / "ca.pem"))
    assert download(f"https://{https_server.address}") == CONTENT


def test_missing_ssl_cert_file_is_reported(assert_download_fails, closed_address, tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing.pem"))
    assert_download_fails(f"https://{closed_address}", r"SSL_CERT_FILE=.*missing\.pem")


@pytest.mark.parametrize("scheme", ["socks5", "socks5h"])
def test_https_works_through_socks_proxy(
    download, start_server, https_server, certificate_directory, monkeypatch, scheme
):
    proxy = start_server(SocksHandler)
    proxy.password = PASSWORD.encode()
    monkeypatch.setenv("ALL_PROXY", f"{scheme}://user:{PASSWORD}@{proxy.address}")
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate_directory / "ca.pem"))
    assert download(f"https://{https_server.address}") == CONTENT
    assert set(proxy.requests) == {https_server.server_port}


@pytest.mark.parametrize(
    ("scheme", "handler", "expected_message"),
    [("socks5", SocksHandler, "proxy rejected.*password"), ("http", ContentHandler, "proxy rejected.*407")],
)
def test_rejected_proxy_credentials_are_reported(
    assert_download_fails, start_server, closed_address, monkeypatch, scheme, handler, expected_message
):
    proxy = start_server(handler)
    proxy.password = b"another password"
    monkeypatch.setenv("HTTPS_PROXY", f"{scheme}://user:{PASSWORD}@{proxy.address}")
    assert_download_fails(f"https://{closed_address}", expected_message)


@pytest.mark.parametrize(
    "template",
    ["socks4://user:{password}@{address}", "http://user:{password}/@{address}", "http://", "http://[{address}"],
)
def test_invalid_proxy_url_is_reported(assert_download_fails, closed_address, monkeypatch, template):
    monkeypatch.setenv("ALL_PROXY", template.format(password=PASSWORD, address=closed_address))
    assert_download_fails(f"http://{closed_address}", "ALL_PROXY.*malformed or unsupported")


def test_cli_reports_an_invalid_proxy_url_without_a_traceback(cli, closed_address, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", f"socks4://user:{PASSWORD}@{closed_address}")
    stderr = cli("add", f"http://{closed_address}/manifest", status=1).stderr
    assert "ALL_PROXY" in stderr
    assert PASSWORD not in stderr


def test_invalid_proxy_url_is_ignored_if_all_hosts_bypass_it(download, start_server, closed_address, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", f"socks4://{closed_address}")
    monkeypatch.setenv("no_proxy", "*")
    assert download(f"http://{start_server().address}") == CONTENT


def test_unreachable_server_is_reported(assert_download_fails, closed_address):
    assert_download_fails(f"http://{closed_address}", "the server refused the connection")


def test_unreachable_proxy_is_reported(assert_download_fails, start_server, closed_address, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", f"http://user:{PASSWORD}@{closed_address}")
    assert_download_fails(f"http://{start_server().address}", "the proxy refused the connection.*HTTP_PROXY")


def test_dns_failure_is_reported(assert_download_fails, closed_address, monkeypatch):
    def raise_dns_error(*_arguments, **_options):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", raise_dns_error)
    assert_download_fails(f"http://{closed_address}", "DNS lookup of the server failed")


@pytest.mark.parametrize("download", [download_picture, download_range])
def test_timeout_is_reported(assert_download_fails, monkeypatch):
    monkeypatch.setattr(iiif_fetching, "TIMEOUT_SECONDS", 0.05)
    monkeypatch.setattr(constants, "HF_HUB_DOWNLOAD_TIMEOUT", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as unresponsive_socket:
        assert_download_fails(f"http://127.0.0.1:{unresponsive_socket.getsockname()[1]}", "timed out")


def test_iiif_ignores_the_hubs_token_headers_and_offline_mode(start_server, monkeypatch):
    server = start_server()
    download_range(f"http://{server.address}")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert download_picture(f"http://{server.address}") == CONTENT
    hub_headers, iiif_headers = server.requests
    assert hub_headers["Authorization"] == f"Bearer {TOKEN}"
    assert set(iiif_headers) == {"Host", "Accept", "Accept-Encoding", "Connection", "User-Agent"}
    assert iiif_headers["User-Agent"].startswith("sfumato/")
