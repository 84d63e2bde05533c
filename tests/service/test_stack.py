"""The whole service, as real processes on loopback."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import zipfile
from contextlib import ExitStack, closing
from http.server import BaseHTTPRequestHandler

import httpx
import numpy as np
import psutil
import yaml
from distributed import Client

from segeval_dist.history import Database, History
from tests.support.helpers import (
    ROOT,
    assert_close,
    patches,
    scores_only,
    segeval,
    write_campaign,
    write_lines,
    write_zarr,
)
from tests.support.servers import (
    DATABASE_PASSWORD,
    MINIO_KEYS,
    Bucket,
    dask_cluster,
    eventually,
    free_port,
    gateway,
    http_server,
    program,
    running,
    serving,
    started,
    wait_for,
)

CLASSES = {1: "rock", 2: "sand", 3: "mud"}
TOKEN = "0123456789abcdef-token"
# Making a client for each request would take more of the processor than the servers do.
web = httpx.Client(timeout=60)


def write_line(folder, name, side=256):
    rng = np.random.default_rng(side)
    labels = patches(rng, (side, side), 3, 20)
    layers = {"cnn": np.roll(labels, 2, 0), "a": labels, "b": np.roll(labels, 1, 1)}
    return {kind: write_zarr(folder / f"{name}-{kind}.zarr", pixels, (64, 64)) for kind, pixels in layers.items()}


def line_campaign(folder, root, name="north", **keys):
    cnn, a, b = (f"{root}/{name}-{kind}.zarr" for kind in ("cnn", "a", "b"))
    image = {"predictions": {"cnn": cnn}, "experts": {"a": a, "b": b}}
    return write_campaign(folder, name="bay", classes=CLASSES, images={"north": image}, **keys)


def flow_runs(server, deployment):
    chosen = {"deployments": {"name": {"any_": [deployment]}}, "sort": "EXPECTED_START_TIME_ASC"}
    return web.post(f"{server}/flow_runs/filter", json=chosen).json()


def prometheus_for(target, folder):
    """With the files of `deploy/`, but for the address, the token's file and the pace."""
    shutil.copytree(ROOT / "deploy/prometheus", folder)
    (folder / "token").write_text(TOKEN)
    text = (folder / "prometheus.yml").read_text().replace("30s", "1s").replace("segeval:8470", target)
    (folder / "prometheus.yml").write_text(text.replace("/run/secrets/segeval_token", str(folder / "token")))
    address = f"127.0.0.1:{free_port()}"
    options = f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/data"
    return started(program("prometheus"), *options, f"--web.listen-address={address}"), f"http://{address}"


def test_a_scheduled_run_reaches_prometheus(tmp_path, score, own_home, prefect_server, postgres, minio, monkeypatch):
    bucket = Bucket(minio, **MINIO_KEYS)
    for path in write_line(tmp_path, "north", 768).values():
        bucket.upload(path)
    expected = score(line_campaign(tmp_path, tmp_path))["models"]["cnn"]["scores"]["mean_gcr"]
    # The store's keys are in a profile. The usual variables name another store, and other keys.
    (tmp_path / "credentials").write_text("[survey]\n" + "".join(f"{k}={v}\n" for k, v in MINIO_KEYS.items()))
    stores = {(root := f"s3://{bucket.name}"): {"endpoint": minio, "profile": "survey"}}
    keys = {"stores": stores, "measures": ["confusion", "boundary", "experts"]}
    campaign = line_campaign(tmp_path, root, "{image}", **keys, gates={"mean_gcr": {"min": 0.5, "max_drop": 0}})
    for name, value in {
        "AWS_SHARED_CREDENTIALS_FILE": tmp_path / "credentials",
        "PREFECT_API_URL": prefect_server,
        "PREFECT_HOME": tmp_path / "prefect",
        "PREFECT_WORKER_QUERY_SECONDS": 1,
        "PREFECT_WORKER_PREFETCH_SECONDS": 1,
        "SEGEVAL_DATABASE_URL": postgres(),
        "SEGEVAL_TOKEN": TOKEN,
    }.items():
        monkeypatch.setenv(name, str(value))
    with ExitStack() as stack:
        worker = ("prefect", "worker", "start", "--pool", "segeval", "--type", "process", "--limit", 1)
        stack.enter_context(running(*worker, log=tmp_path / "worker.log", cwd=tmp_path))
        scheduler, served = stack.enter_context(dask_cluster(2)), stack.enter_context(serving())
        process, prometheus = prometheus_for(served.removeprefix("http://"), tmp_path / "prometheus")
        stack.enter_context(process)
        wait_for(f"{prefect_server}/work_pools/segeval")
        options = ("--pool", "segeval", "--scheduler", scheduler, "--checkpoints", f"{root}/kept", "--block", 128)
        done = segeval("schedule", campaign, "--every", "4s", *options)
        assert done.returncode == 0, done.stderr
        wait_for(f"{prometheus}/-/ready")

        def query(expression):
            found = web.get(f"{prometheus}/api/v1/query", params={"query": expression}).json()["data"]["result"]
            return [float(sample["value"][1]) for sample in found]

        assert_close(
            eventually(lambda: query('segeval_score{campaign="bay",model="cnn",score="mean_gcr"}')), [expected]
        )
        eventually(lambda: query("segeval_last_success_timestamp_seconds"))
        for panel in json.loads((ROOT / "deploy/grafana/dashboard.json").read_text())["panels"]:
            for target in panel["targets"]:
                assert query(target["expr"].replace("$campaign", "bay").replace("$score", "mean_gcr")), target
        # A new line arrives. The next run finds it, reuses the other, and fails a new gate.
        (tmp_path / "next").mkdir()
        for path in sorted(write_line(tmp_path, "south", 64).values(), reverse=True):
            bucket.upload(path)
        line_campaign(tmp_path / "next", root, "{image}", **keys, gates={"mean_gcr": {"min": 1}}).replace(campaign)
        eventually(lambda: query('ALERTS{alertname="SegevalGateFailed",alertstate="firing"}'))
        assert query("segeval_blocks") == [37] and query("segeval_blocks_reused")[0] >= 36
        eventually(
            lambda: any("GateFailed" in (own["state"]["message"] or "") for own in flow_runs(prefect_server, "bay"))
        )
        stored = json.dumps([flow_runs(prefect_server, "bay"), web.post(f"{prefect_server}/logs/filter").json()])
        assert segeval("schedule", campaign, "--remove").returncode == 0 and flow_runs(prefect_server, "bay") == []
    with closing(Database()) as database:
        runs = (history := History(database)).runs(scored=True)
        stored += "".join(f"{own}{history.document(own.settings)}{history.result_text(own)}" for own in runs)
    stored += (tmp_path / "worker.log").read_text()
    assert not re.search("|".join([DATABASE_PASSWORD, TOKEN, MINIO_KEYS["aws_secret_access_key"]]), stored)


def test_wrong_keys_are_refused_without_being_shown(tmp_path, minio, command):
    root = f"s3://{Bucket(minio, **MINIO_KEYS).name}"
    for access, mend in [({}, "AWS_SECRET_ACCESS_KEY"), ({"profile": "x"}, "profile 'x'"), ({"anonymous": True}, "")]:
        done = command("evaluate", line_campaign(tmp_path, root, stores={root: {"endpoint": minio} | access}))
        assert done.returncode == 2 and "access was refused" in done.stderr and mend in done.stderr
        assert os.environ["AWS_SECRET_ACCESS_KEY"] not in done.stderr


class Stall:
    """Holds back the chunks of the lower half, and notes which are asked for."""

    def __init__(self):
        self.reached, self.released, self.rows = threading.Event(), threading.Event(), []

    def __call__(self, path):
        if chunk := re.search(r"/c/(\d)/\d$", path):
            self.rows.append(int(chunk[1]))
            if int(chunk[1]) >= 2:
                self.reached.set()
                self.released.wait(120)
        return False


def stalling_campaign(folder, bucket):
    for path in write_line(folder, "north").values():
        bucket.upload(path)
    return line_campaign(folder, f"s3://{bucket.name}", measures=["confusion", "boundary", "distance", "partition"])


def test_a_killed_run_goes_on_where_it_stopped(tmp_path, own_home, bucket, s3_server, score, run, monkeypatch):
    campaign, stall = stalling_campaign(tmp_path, bucket), Stall()
    unbroken = score(campaign, block=32)
    monkeypatch.delenv("PREFECT_HOME")
    with gateway(s3_server, stall) as address:
        monkeypatch.setenv("AWS_ENDPOINT_URL", address)
        with running("segeval_dist", "run", campaign, "--block", 32, "--workers", 1) as process:
            assert stall.reached.wait(180)
            family = psutil.Process(process.pid).children(recursive=True)
            process.kill()
        kept = len(list(own_home.glob("checkpoints/*/*.tally")))
        stall.released.set()
        resumed = run(campaign, block=32)
    assert scores_only(resumed) == scores_only(unbroken)
    assert 0 < kept < 16 and (resumed["run"]["blocks_reused"], resumed["run"]["blocks"]) == (4 * kept, 64)
    with closing(Database()) as database:
        assert [own.state for own in History(database).runs()] == ["passed", "crashed"]
    # Its Prefect server does not outlive it.
    assert family and eventually(lambda: not any(map(is_alive, family)), 60)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_runs_do_not_overlap_and_cancelling_frees_the_cluster(tmp_path, own_home, bucket, s3_server, prefect_server):
    campaign, stall = stalling_campaign(tmp_path, bucket), Stall()
    campaign.write_text(campaign.read_text().replace("name: bay", "name: stalled"))
    with ExitStack() as stack:
        stack.callback(stall.released.set)
        variables = {"AWS_ENDPOINT_URL": stack.enter_context(gateway(s3_server, stall))}
        scheduler = stack.enter_context(dask_cluster(1, **variables))
        client = stack.enter_context(Client(scheduler, set_as_default=False))
        variables |= {"PREFECT_API_URL": prefect_server, "PREFECT_RUNNER_POLL_FREQUENCY": "1"}
        options = ("--every", "3s", "--scheduler", scheduler, "--block", 32)
        stack.enter_context(running("segeval_dist", "schedule", campaign, *options, env=os.environ | variables))
        assert stall.reached.wait(180)

        def runs_in(state):
            return [own for own in flow_runs(prefect_server, "stalled") if own["state_type"] == state]

        eventually(lambda: runs_in("CANCELLED"))
        (current,) = runs_in("RUNNING")
        assert len(client.call_stack()) == 1
        web.post(f"{prefect_server}/deployments/{current['deployment_id']}/pause_deployment").raise_for_status()
        web.post(f"{prefect_server}/flow_runs/{current['id']}/set_state", json={"state": {"type": "CANCELLING"}})
        history = History(stack.enter_context(closing(Database())))
        eventually(lambda: history.run(1).state == "cancelled", 60)
        eventually(lambda: not client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)), 30)
        assert len(history.runs()) == 1


def test_a_schedule_needs_only_the_wheel(tmp_path, own_home):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "installed")
    # It is told apart by its version. Compiling is left out, as Numba has no cache for this copy.
    (tmp_path / "installed/segeval_dist/version.py").write_text('__version__ = "from the wheel"')
    variables = {"PYTHONPATH": str(tmp_path / "installed"), "PREFECT_RUNNER_POLL_FREQUENCY": "1"}
    campaign = write_lines(tmp_path, {"north": 0})
    (tmp_path / "north-cnn.npy").unlink()
    command = ("segeval_dist", "schedule", campaign.name, "--cron", "* * * * * */2", "--timezone", "Europe/Paris")
    with running(*command, cwd=tmp_path, env=os.environ | variables, log=tmp_path / "log") as process:
        eventually((own_home / "history.db").exists)
        with closing(Database()) as database:
            (run, *_) = eventually(lambda: [own for own in History(database).runs() if own.state == "failed"])
        assert run.version == "from the wheel" and "north-cnn.npy: there is no such file" in run.error
        family = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGTERM)
        process.wait(60)
        assert eventually(lambda: not any(map(is_alive, family)), 60)


def test_two_first_runs_at_once_behind_a_proxy(tmp_path, own_home):
    campaigns = [write_lines(tmp_path / name, {"north": 10}, name=None, gates={"fd": {"max": 0.5}}) for name in "ab"]
    seen = []

    class Proxy(BaseHTTPRequestHandler):
        def parse_request(self):
            seen.append(self.raw_requestline)

    with http_server(Proxy) as proxy, ExitStack() as stack:
        environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        environment |= {"HTTP_PROXY": proxy, "ALL_PROXY": proxy, "NO_PROXY": ".internal"}
        runs = [
            stack.enter_context(running("segeval_dist", "run", campaign, env=environment)) for campaign in campaigns
        ]
        assert [process.wait(300) for process in runs] == [3, 3] and not seen
    with closing(Database()) as database:
        assert [standing.latest.state for standing in History(database).standings()] == ["gate_failed"] * 2


def test_mistyped_schedules(tmp_path, command, run):
    campaign = write_lines(tmp_path, {"north": 0})
    for options, message in [
        (["--cron", "0 25 * * *"], "is not a schedule"),
        (["--cron", "0 2 30 2 *"], "is not a schedule"),
        (["--every", "1h", "--workers", 0], "at least 1"),
        (["--cron", "nightly"], "is not a schedule"),
        (["--every", "0s"], "is not a schedule"),
        (["--every", "soon"], "not a length of time"),
        (["--every", "1h", "--timezone", "Paris"], "is not a time zone"),
        (["--every", "1h", "--pool", "absent"], "no work pool 'absent'"),
        (["--every", "1h", "--scheduler", "tcp://me:hunter2@127.0.0.1:1"], "must not hold a key"),
    ]:
        done = command("schedule", campaign, *options)
        assert done.returncode == 2 and message in done.stderr and "hunter2" not in done.stderr, done.stderr


def test_prefect_deploys_the_projects_own_file(tmp_path, prefect_server):
    for name in ("prefect.yaml", "flows/campaign.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)
    (deployment,) = yaml.safe_load((ROOT / "prefect.yaml").read_text())["deployments"]
    web.post(f"{prefect_server}/work_pools/", json={"name": "nobody", "type": "process"}).raise_for_status()
    variables = {"PREFECT_API_URL": prefect_server, "PREFECT_HOME": str(tmp_path), "SEGEVAL_CAMPAIGN": "/bay.yaml"}
    command = [
        sys.executable,
        "-m",
        "prefect",
        "--no-prompt",
        "deploy",
        "--name",
        deployment["name"],
        "--pool",
        "nobody",
    ]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    made = web.get(f"{prefect_server}/deployments/name/segeval/{deployment['name']}").json()
    assert made["parameters"] == {"campaign": "/bay.yaml"} and made["global_concurrency_limit"]["limit"] == 1
