"""Real servers on loopback, each stopped when its fixture ends."""

import os
import socket
import subprocess
import sys
import time
import urllib.request
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
import pytest

from tests.support.helpers import ROOT


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def running(*arguments, env=None):
    """A Python module as a process of its own."""
    command = [sys.executable, "-m", *map(str, arguments)]
    process = subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        yield process
    finally:
        if process.poll() is None:
            for child in psutil.Process(process.pid).children(recursive=True):
                child.kill()
            process.kill()
        process.wait()


def wait_for(url, seconds=180):
    deadline = time.monotonic() + seconds
    while True:
        try:
            return urllib.request.urlopen(url, timeout=5).close()
        except OSError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)


@pytest.fixture(scope="session")
def s3_server():
    port = free_port()
    with running("moto.server", "-H", "127.0.0.1", "-p", port):
        wait_for(f"http://127.0.0.1:{port}")
        yield f"http://127.0.0.1:{port}"


class Bucket:
    def __init__(self, endpoint):
        import boto3

        self.name = f"survey-{uuid.uuid4().hex[:8]}"
        self.client = boto3.client("s3", endpoint_url=endpoint)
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


@contextmanager
def dask_cluster(workers):
    """`dask scheduler` and `dask worker` processes. Yields the scheduler's address."""
    from distributed import Client

    address = f"tcp://127.0.0.1:{free_port()}"
    loopback = ("--dashboard-address", "127.0.0.1:0", "--no-dashboard")
    with ExitStack() as stack:
        stack.enter_context(running("dask", "scheduler", "--host", address, *loopback))
        for _ in range(workers):
            worker = (
                "dask",
                "worker",
                address,
                "--host",
                "127.0.0.1",
                "--nthreads",
                1,
                "--no-nanny",
                *loopback,
            )
            stack.enter_context(running(*worker, env=os.environ | {"DASK_CONFIG": str(ROOT / "deploy/dask.yaml")}))
        with Client(address, timeout=90, set_as_default=False) as client:
            if workers:
                client.wait_for_workers(workers, timeout=90)
        yield address
