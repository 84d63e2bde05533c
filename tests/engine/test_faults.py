"""Each fault ends in the exact result or in a clear failure. A proxy before the S3 server strikes mid-run."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager
from unittest import mock

import numpy as np
import psutil
import psycopg
import pytest
import rasterio.shutil
from distributed import Client

from segeval_dist import RunError
from segeval_dist.engine import cluster
from segeval_dist.history import Database, History
from segeval_dist.layers.stores import s3
from segeval_dist.views.raster_files import Layout, open_cog
from segeval_dist.window import Window
from tests.support.helpers import ROOT, assert_close, patches, segeval, write_campaign, write_zarr
from tests.support.servers import Bucket, dask_scheduler, dask_worker, eventually, free_port, gateway

CHUNK = "model.zarr/c/2/2"


class Survey:
    """One mosaic of 4 × 4 chunks, as enough images that a run takes threads."""

    def __init__(self, folder, server, score):
        self.folder, self.server, self.bucket, rng = folder, server, Bucket(server), np.random.default_rng(0)
        paths = [
            write_zarr(folder / name, patches(rng, (256, 256), 3, 20), (64, 64)) for name in ("model.zarr", "a.zarr")
        ]
        self.local = self.campaign(*paths)
        self.expected = score(self.local)["models"]
        self.remote = [self.bucket.upload(path) for path in paths]

    def campaign(self, model, expert, folder=None, **keys):
        images = {
            f"line {at}": {
                "predictions": {"m": str(self.folder / "model.zarr") if at else model},
                "experts": {"a": own},
            }
            for at, own in enumerate([expert, *[str(self.folder / "a.zarr")] * 8])
        }
        return write_campaign(
            folder or self.folder, name="bay", classes={1: "a", 2: "b", 3: "c"}, images=images, **keys
        )

    @contextmanager
    def behind(self, folder, fault, at=CHUNK):
        """The campaign on S3, where `fault()` is called for each request of one chunk."""
        with gateway(self.server, lambda path: path.endswith(at) and fault()) as url:
            yield self.campaign(*self.remote, folder, stores={f"s3://{self.bucket.name}": {"endpoint": url}})

    def assert_exact(self, done):
        assert done.returncode == 0, done.stderr
        assert_close(json.loads(done.stdout)["models"], self.expected)


@pytest.fixture(scope="module")
def survey(tmp_path_factory, s3_server, score):
    return Survey(tmp_path_factory.mktemp("survey"), s3_server, score)


@pytest.fixture
def hang():
    """A function that waits until the test is over."""
    over = threading.Event()
    yield lambda: over.wait() and None
    over.set()


def once(fault):
    left = [fault]
    return lambda: (left and left.pop()()) or None


def assert_fails(done, status, message):
    assert (done.returncode, done.stdout) == (status, "") and message in done.stderr, done.stderr
    assert "Traceback" not in done.stderr


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("fault", [503, "cut", "ExpiredToken"])
def test_a_passing_fault_of_the_store(survey, tmp_path, command, fault):
    struck = []
    with survey.behind(tmp_path, once(lambda: struck.append(fault) or fault)) as campaign:
        survey.assert_exact(command("evaluate", campaign, "--json"))
    assert struck


@pytest.mark.parametrize(
    ("fault", "status", "message"),
    [
        (503, 1, "model.zarr could not be used"),
        (403, 2, "access was refused"),
        (404, 1, f"{CHUNK} was deleted"),
        ("ExpiredToken", 1, "the AWS token has expired"),
        ("InvalidObjectState", 2, f"{CHUNK}: this object is archived"),
        ("RequestTimeTooSkewed", 1, "Set the clock"),
        ("cut", 1, "model.zarr could not be used"),
        ("hang", 1, "did not answer in time"),
    ],
)
def test_a_lasting_fault_of_the_store(survey, tmp_path, command, monkeypatch, hang, fault, status, message):
    monkeypatch.setattr(s3, "DEADLINE_SECONDS", 3)
    (out := tmp_path / "out").mkdir()
    (out / "result.json").write_bytes(earlier := b'{"format": 1, "campaign": "earlier"}')
    with survey.behind(tmp_path, hang if fault == "hang" else lambda: fault) as campaign:
        assert_fails(command("evaluate", campaign, "--out", out), status, message)
    assert files_in(out) == {out / "result.json": earlier}


@pytest.mark.parametrize("change", ["deleted", "rewritten"])
def test_a_chunk_that_changes_mid_run(survey, tmp_path, command, change):
    def strike():
        if change == "deleted":
            survey.bucket.client.delete_object(Bucket=survey.bucket.name, Key=CHUNK)
        else:
            survey.bucket.put(CHUNK, (survey.folder / "model.zarr/c/0/0").read_bytes())

    with survey.behind(tmp_path, once(strike)) as campaign:
        done = command("evaluate", campaign)
    survey.bucket.put(CHUNK, (survey.folder / CHUNK).read_bytes())
    assert_fails(done, 1, f"{CHUNK} was deleted or rewritten")


def test_workers_that_die_join_differ_or_lack_and_a_scheduler_that_is_lost(survey, tmp_path, command, monkeypatch):
    """As one test, since each process takes seconds to start."""
    address, other = f"tcp://127.0.0.1:{free_port()}", tmp_path / "other" / "segeval_dist"
    other.mkdir(parents=True)
    (other / "__init__.py").touch()
    (other / "version.py").write_text("__version__ = '0.0.7'")

    def evaluate(campaign=survey.local):
        return command("evaluate", campaign, "--json", "--block", 32, "--scheduler", address)

    with monkeypatch.context() as patch:
        patch.setattr(cluster, "CONNECT_SECONDS", 1)
        assert_fails(evaluate(), 1, "No Dask scheduler answers")
    with ExitStack() as stack:
        scheduler = stack.enter_context(dask_scheduler(address))
        client = stack.enter_context(Client(address, timeout=90, set_as_default=False))
        with monkeypatch.context() as patch:
            patch.setattr(cluster, "NO_WORKER_SECONDS", 1)
            assert_fails(evaluate(), 1, "no workers")
        with dask_worker(address, "--name", "old", cwd=other.parent):
            assert_fails(evaluate(), 1, "'old'")
            assert_fails(evaluate(), 1, "has segeval 0.0.7")
        first = stack.enter_context(dask_worker(address, "--name", "first"))

        def replace_worker():
            # With it go the patches that it has done.
            first.kill()
            stack.enter_context(dask_worker(address, "--name", "second"))

        with survey.behind(tmp_path, once(replace_worker)) as campaign:
            survey.assert_exact(evaluate(campaign))
        assert [own["name"] for own in client.scheduler_info()["workers"].values()] == ["second"]
        client.close()
        monkeypatch.setattr(cluster, "SILENT_SECONDS", 2)
        with survey.behind(tmp_path, once(lambda: scheduler.send_signal(signal.SIGSTOP))) as campaign:
            assert_fails(evaluate(campaign), 1, "scheduler was lost")
        scheduler.send_signal(signal.SIGCONT)
        with survey.behind(tmp_path, once(scheduler.kill)) as campaign:
            assert_fails(evaluate(campaign), 1, "scheduler was lost")


@pytest.mark.parametrize("options", [("evaluate",), ("evaluate", "--maps"), ("convert",)])
def test_a_full_disk(survey, tmp_path, command, options):
    """A limit on the size of files fails a write halfway, as a full disk does."""
    arguments = [options[0], survey.local, "--out", tmp_path / "out", *options[1:]]
    assert command(*arguments).returncode == 0
    if options[0] == "convert":
        shutil.rmtree(tmp_path / "out")
    earlier = files_in(tmp_path)
    done = subprocess.run(
        [sys.executable, "-m", "segeval_dist", *arguments],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1 and "could not be written" in done.stderr and "Traceback" not in done.stderr
    assert files_in(tmp_path) == earlier and ("accuracy" in done.stdout) == (options[0] == "evaluate")


def test_a_run_whose_outputs_fail_says_where_its_scores_are(
    survey, tmp_path, run, command, monkeypatch, prefect_server
):
    monkeypatch.setattr("segeval_dist.service.flow.publish.retry_delay_seconds", 0)
    (tmp_path / "out/result.json").mkdir(parents=True)
    done = segeval("run", survey.local, "--out", tmp_path / "out", PREFECT_API_URL=prefect_server)
    assert_fails(done, 2, "`segeval show 1`")
    (tmp_path / "other/.segeval/lock").mkdir(parents=True)
    with pytest.raises(RunError, match=r"could not be written .* `segeval show 2`"):
        run(survey.local, out=str(tmp_path / "other"))
    survey.assert_exact(command("show", 1, "--json"))
    assert [own["state"] for own in json.loads(command("history", "--json").stdout)] == ["failed"] * 2


def test_a_disk_that_fills_as_gdal_closes_a_map(tmp_path):
    pixels = np.random.default_rng(0).integers(1, 4, (512, 512), np.uint8)

    def write():
        with open_cog(tmp_path / "map.tif", Layout(pixels.shape, pixels.dtype, 0, None)) as put:
            put(Window.of(pixels.shape), pixels)

    def copy_short(*arguments, **options):
        copy(*arguments, **options)
        os.truncate(tmp_path / "map.tif", (tmp_path / "map.tif").stat().st_size - 500)

    write()
    copy = rasterio.shutil.copy
    with mock.patch("rasterio.shutil.copy", copy_short), pytest.raises(RunError, match="could not be written"):
        write()


def test_the_database_goes_down_mid_run(survey, tmp_path, run, postgres, monkeypatch):
    from segeval_dist.service import flow

    monkeypatch.setenv("SEGEVAL_DATABASE_URL", url := postgres())
    monkeypatch.setattr(flow.reduce_mosaics, "retry_delay_seconds", 0)
    server, _, name = url.rpartition("/")
    with psycopg.connect(f"{server}/postgres", autocommit=True) as admin:

        def go_down():
            admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
            admin.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s", [name])

        with survey.behind(tmp_path, once(go_down)) as campaign:
            with pytest.raises(RunError, match=r"The history in postgresql://.* cannot be used"):
                run(campaign)
            admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
            again = run(campaign)
    assert_close(again["models"], survey.expected)
    assert again["run"]["blocks_reused"] == again["run"]["blocks"]
    assert [own.state for own in History(Database()).runs()] == ["passed", "crashed"]


@pytest.mark.parametrize(("name", "at"), [("evaluate", CHUNK), ("evaluate", "model.zarr/zarr.json"), ("run", CHUNK)])
def test_ctrl_c_while_the_store_hangs(survey, tmp_path, own_home, hang, name, at):
    asked = threading.Event()
    with survey.behind(tmp_path, lambda: asked.set() or hang(), at) as campaign:
        command = [sys.executable, "-m", "segeval_dist", name, campaign, "--out", tmp_path / "out"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True, cwd=ROOT) as process:
            assert asked.wait(180)
            family = psutil.Process(process.pid).children(recursive=True)
            os.killpg(process.pid, signal.SIGINT)
            # Well short of the time after which the request would be given up anyway.
            message = process.communicate(timeout=s3.DEADLINE_SECONDS / 2)[1]
    assert process.returncode == 130 and message.endswith("segeval: interrupted.\n") and "Traceback" not in message
    assert not (tmp_path / "out").exists() and bool(family) == (name == "run")
    eventually(lambda: not any(child.is_running() for child in family), 30)
    assert [own.state for own in History(Database()).runs()] == ["cancelled"] * (name == "run")


def test_a_token_that_was_renewed_in_its_file_is_read_again(survey, tmp_path, command, monkeypatch):
    def renew(token):
        keys = f"aws_access_key_id = a\naws_secret_access_key = b\naws_session_token = {token}"
        (tmp_path / "credentials").write_text(f"[vessel]\n{keys}\n")

    def refuse_the_old(headers):
        if headers["X-Amz-Security-Token"] == "old":
            renew("new")
            return "ExpiredToken"
        return None

    renew("old")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    with gateway(survey.server, lambda _: None, refusal_of=refuse_the_old) as url:
        stores = {f"s3://{survey.bucket.name}": {"endpoint": url, "profile": "vessel"}}
        survey.assert_exact(command("evaluate", survey.campaign(*survey.remote, tmp_path, stores=stores), "--json"))


def test_a_bucket_that_charges_its_readers_is_read_once_the_user_accepts(survey, tmp_path, command, monkeypatch):
    def refuse_unpaid(headers):
        return headers["x-amz-request-payer"] != "requester" and 403

    with gateway(survey.server, lambda _: None, refusal_of=refuse_unpaid) as url:

        def evaluate(**keys):
            stores = {f"s3://{survey.bucket.name}": {"endpoint": url, **keys}}
            return command("evaluate", survey.campaign(*survey.remote, tmp_path, stores=stores), "--json")

        assert_fails(evaluate(), 2, "`requester_pays: true`")
        survey.assert_exact(evaluate(requester_pays=True))
        monkeypatch.setenv("AWS_REQUEST_PAYER", "requester")
        survey.assert_exact(evaluate())
