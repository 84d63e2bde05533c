"""Real servers on loopback, each stopped when its fixture ends."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import urllib.error
import urllib.request
import uuid
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
import pytest

from tests.support.helpers import ROOT

DATABASE_PASSWORD = "database-secret-9f2"
MINIO_KEYS = {"aws_access_key_id": "surveyor", "aws_secret_access_key": "minio-secret-7c1"}


def free_port():
    """Below those that the system hands out, or any connection could take it while its server is still starting."""
    while True:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", 20000 + secrets.randbelow(12000)))
            return probe.getsockname()[1]


def program(name):
    """Its path. Where it is missing the test skips, except in CI."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    path = shutil.which(name, path=os.pathsep.join([*map(str, debian), os.environ["PATH"]]))
    if path is None:
        (pytest.fail if os.environ.get("SEGEVAL_TEST_ALL") else pytest.skip)(f"the program {name} is not installed")
    return path


def running(*arguments, **options):
    """A Python module as a process of its own."""
    return started(sys.executable, "-m", *arguments, **options)


@contextmanager
def started(*command, log=os.devnull, **options):
    with Path(log).open("wb") as output:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, **options)
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            family = psutil.Process(process.pid).children(recursive=True) if process.poll() is None else []
            process.kill()
            for child in family:
                with suppress(psutil.NoSuchProcess):
                    child.kill()
        process.wait()


def eventually(find, seconds=180):
    """The first true value that `find` gives."""
    deadline = time.monotonic() + seconds
    while not (found := find()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.1)
    return found


def wait_for(url):
    def answers():
        with suppress(OSError), urllib.request.urlopen(url, timeout=5):
            return True

    eventually(answers)


@contextmanager
def http_server(handler):
    quiet = type("Quiet", (handler,), {"log_message": lambda *_: None})
    with type("Roomy", (ThreadingHTTPServer,), {"request_queue_size": 256})(("127.0.0.1", 0), quiet) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def gateway(upstream, fault, served=lambda path, size: None, refusal_of=lambda headers: None):
    """A proxy for reading from the S3 server. `fault(path)` may wait, and gives a status, an error's code or "cut"."""
    codes = {403: "AccessDenied", 404: "NoSuchKey", 503: "SlowDown"}
    statuses = {"ExpiredToken": 400, "InvalidObjectState": 403, "RequestTimeTooSkewed": 403}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            wrong = fault(self.path) or refusal_of(self.headers) or None
            if wrong in codes or wrong in statuses:
                status, code = statuses.get(wrong, wrong), codes.get(wrong, wrong)
                content = f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode()
            else:
                request = urllib.request.Request(upstream + self.path, headers=dict(self.headers))
                try:
                    answer = urllib.request.urlopen(request)
                except urllib.error.HTTPError as refusal:
                    answer = refusal
                with answer:
                    status, content = answer.status, answer.read()
            served(self.path, len(content))
            with suppress(ConnectionError):
                self.send_response(status)
                self.send_header("Content-Length", str(len(content)))
                self.end_headers()
                self.wfile.write(content[:-5] if wrong == "cut" else content)

    return http_server(Handler)


@contextmanager
def prefect_process(home):
    import segeval_dist.service  # noqa: F401  (turns telemetry off in the environment)

    port = free_port()
    environment = os.environ | {
        "PREFECT_HOME": str(home),
        "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
        "PREFECT_SERVER_SERVICES_SCHEDULER_RECENT_DEPLOYMENTS_LOOP_SECONDS": "2",
    }
    with running("prefect", "server", "start", "--host", "127.0.0.1", "--port", port, "--no-ui", env=environment):
        wait_for(f"http://127.0.0.1:{port}/api/health")
        yield f"http://127.0.0.1:{port}/api"


@pytest.fixture(scope="session")
def prefect_server(tmp_path_factory):
    with prefect_process(tmp_path_factory.mktemp("prefect")) as address:
        yield address


@pytest.fixture(scope="session")
def postgres():
    """A function that makes a new database, and returns its URL."""
    import psycopg

    initdb, server, port = program("initdb"), program("postgres"), free_port()
    # It refuses to run as root, and no other user may enter pytest's folders.
    user = {"user": "nobody"} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, **user)
        Path(folder, "password").write_text(DATABASE_PASSWORD)
        setup = [initdb, "data", "--username=segeval", "--pwfile=password", "--auth=scram-sha-256", "--no-sync"]
        subprocess.run([*setup, "--encoding=UTF8", "--no-locale"], cwd=folder, check=True, capture_output=True, **user)
        address = f"postgresql://segeval:{DATABASE_PASSWORD}@127.0.0.1:{port}"

        def connect():
            with suppress(psycopg.OperationalError):
                return psycopg.connect(f"{address}/postgres", autocommit=True)

        def create():
            with eventually(connect) as connection:
                connection.execute(f"CREATE DATABASE {(name := f'history_{uuid.uuid4().hex}')}")
            return f"{address}/{name}"

        with started(
            server, "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", "", "-F", cwd=folder, **user
        ) as process:
            yield create
            process.send_signal(signal.SIGINT)
            process.wait()


@contextmanager
def minio_server(folder):
    """An S3 server that checks keys. They are `MINIO_KEYS`."""
    address = f"127.0.0.1:{free_port()}"
    settings = dict(zip(("MINIO_ROOT_USER", "MINIO_ROOT_PASSWORD"), MINIO_KEYS.values(), strict=True))
    settings |= dict.fromkeys(("MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"), "off") | {"HOME": str(folder)}
    with started(program("minio"), "server", folder / "data", "--address", address, env=os.environ | settings):
        wait_for(f"http://{address}/minio/health/cluster")
        yield f"http://{address}"


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    with minio_server(tmp_path_factory.mktemp("minio")) as address:
        yield address


@pytest.fixture(scope="session")
def s3_server():
    port = free_port()
    with running("moto.server", "-H", "127.0.0.1", "-p", port):
        wait_for(f"http://127.0.0.1:{port}")
        yield f"http://127.0.0.1:{port}"


class Bucket:
    def __init__(self, endpoint, **keys):
        import boto3

        self.name = f"survey-{uuid.uuid4().hex[:8]}"
        self.client = boto3.client("s3", endpoint_url=endpoint, **keys)
        self.client.create_bucket(Bucket=self.name)

    def upload(self, source):
        """Copy a file or a folder, and return its address."""
        source = Path(source)
        for file in [source, *source.rglob("*")]:
            if file.is_file():
                self.put(file.relative_to(source.parent).as_posix(), file.read_bytes())
        return f"s3://{self.name}/{source.name}"

    def put(self, key, content):
        self.client.put_object(Bucket=self.name, Key=key, Body=content)


@pytest.fixture
def bucket(s3_server, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_server)
    return Bucket(s3_server)


def _dask(*arguments, cwd=None, **variables):
    environment = os.environ | {"DASK_CONFIG": str(ROOT / "deploy/dask.yaml")} | variables
    return running("dask", *arguments, "--dashboard-address", "127.0.0.1:0", "--no-dashboard", env=environment, cwd=cwd)


def dask_scheduler(address, **variables):
    return _dask("scheduler", "--host", address, **variables)


def dask_worker(address, *options, **variables):
    return _dask("worker", address, "--host", "127.0.0.1", "--nthreads", 1, "--no-nanny", *options, **variables)


@contextmanager
def dask_cluster(workers, scheme="tcp", **variables):
    """`dask scheduler` and `dask worker` processes. Yields the scheduler's address."""
    from distributed import Client

    address = f"{scheme}://127.0.0.1:{free_port()}"
    with ExitStack() as stack:
        stack.enter_context(dask_scheduler(address, **variables))
        for _ in range(workers):
            stack.enter_context(dask_worker(address, **variables))
        with Client(address, timeout=90, set_as_default=False) as client:
            if workers:
                client.wait_for_workers(workers, timeout=90)
        yield address


@contextmanager
def serving(**options):
    """`segeval serve`. Yields its address."""
    port = free_port()

    def listens():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with running("segeval_dist", "serve", "--port", port, **options):
        eventually(listens)
        yield f"http://127.0.0.1:{port}"


@contextmanager
def browsing():
    """A page of headless Chromium. Any error on its console, or request to elsewhere, fails the test."""
    from playwright.sync_api import sync_playwright

    faults, quiet = [], ["--disable-background-networking", "--disable-component-update", "--disable-sync"]

    def watch(route):
        if route.request.url.startswith(("file:", "http://127.0.0.1:")):
            return route.continue_()
        faults.append(route.request.url)
        return route.abort()

    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program("chromium"), args=quiet) as browser,
    ):
        page = browser.new_page(viewport={"width": 1200, "height": 800})
        page.route("**", watch)
        page.on("console", lambda message: message.type in ("error", "warning") and faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: faults.append(dialog.message) or dialog.dismiss())
        yield page
    assert faults == []
