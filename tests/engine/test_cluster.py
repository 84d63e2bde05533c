import json
import os
import pickle
import pty
import re
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import partial

import dask
import numpy as np
import psutil
import pytest
import yaml
import zarr

from segeval_dist import Campaign, InputError, evaluate
from segeval_dist.engine import cluster, runners
from segeval_dist.engine.local import READS_PER_THREAD
from segeval_dist.engine.plan import make_plan
from segeval_dist.engine.regions import tally_patch
from segeval_dist.lab.survey import CLASSES, Scene
from segeval_dist.window import Window
from tests.support.helpers import ROOT, assert_close, halves, patches, segeval, write_lines, write_zarr
from tests.support.servers import dask_cluster, program


def campaign_of(prediction, expert):
    return Campaign(classes=CLASSES, images={"i": {"predictions": {"m": prediction}, "experts": {"e": expert}}})


@pytest.fixture(scope="module")
def survey():
    scene = Scene(3, Window.of((2200, 2100)))
    labels, grades = scene.expert(0)
    return campaign_of(scene.model(0, 2), {"path": labels, "grades": grades})


def test_no_score_depends_on_blocks_or_workers(survey, client, monkeypatch):
    whole = evaluate(survey, workers=1, block=4096).to_dict()
    monkeypatch.setattr(runners, "INLINE_VALUES", 0)
    for options in [{"workers": 2}, {"workers": 3, "block": 100}, {"client": client, "block": 700}]:
        result = evaluate(survey, **options).to_dict()
        assert result["run"]["blocks"] > whole["run"]["blocks"] == 1
        assert_close(result["models"], whole["models"])


def test_intervals_do_not_round_by_blocks_where_one_class_fills_the_map(score_pair):
    rng = np.random.default_rng(0)
    model, expert = (1 + (rng.random((700, 900)) < 1e-4).astype(np.uint8) for _ in range(2))
    graded = {"path": expert, "grades": patches(rng, expert.shape, 3, 7)}
    first, second = (score_pair(model, graded, block=block)["intervals"]["kappa"] for block in (None, 200))
    assert first == second and first[0] < first[1]


def test_a_region_hands_on_its_rim_and_not_its_points(survey):
    job = make_plan(survey, block=1024).jobs["i"]
    region = tally_patch(job, Window.of(job.sizes.patch))
    (tally,) = (tally for key, tally in region.tallies.items() if key.tallier == "boundary")
    assert 0 < len(tally.frontier.targets) < tally.drawn.sum() / 10
    assert 0 < len(tally.frontier.queries) < tally.predicted / 10
    assert len(pickle.dumps((region.outline, tally))) < 200_000


def test_blocks_shrink_to_the_workers_memory(survey):
    with cluster.connect(1) as local:
        # What the worker declares. A real limit would pause it, as it shares the tests' process.
        (worker,) = local.client.cluster.scheduler.workers.values()
        worker.memory_limit = 40_000_000
        fitted = evaluate(survey, client=local.client).to_dict()
    roomy = evaluate(survey).to_dict()
    assert np.prod(fitted["run"]["inputs"]["i"]["block"]) <= 512**2 < np.prod(roomy["run"]["inputs"]["i"]["block"])
    assert_close(fitted["models"], roomy["models"])


@pytest.mark.parametrize("values", [10**9, None], ids=["threads", "cluster"])
def test_reads_in_flight_are_bounded(values):
    submitted, ahead = [], []

    def read(number):
        time.sleep(0.01)
        ahead.append(len(submitted) - len(ahead))
        return number

    with runners.open_runner(values, 2, None) as runner, runner.tasks() as tasks:
        for number in range(40):
            submitted.append(tasks.submit_read(partial(read, number)))
        assert list(map(tasks.result, submitted)) == list(range(40))
    assert 2 < max(ahead) <= 2 * READS_PER_THREAD


def test_the_local_cluster_listens_on_loopback_only():
    with cluster.connect(1):
        listening = {link.laddr.ip for link in psutil.Process().net_connections() if link.status == "LISTEN"}
    assert listening == {"127.0.0.1"}


def test_a_file_that_changed_between_runs_is_read_again(tmp_path, client):
    campaign = campaign_of(write_zarr(tmp_path / "p.zarr", halves(50)), halves(50))
    assert evaluate(campaign, client=client).to_dict()["models"]["m"]["scores"]["accuracy"] == 1
    zarr.open_array(tmp_path / "p.zarr")[:] = 1
    assert evaluate(campaign, client=client).to_dict()["models"]["m"]["scores"]["accuracy"] == 0.5


def test_the_users_client_outlives_a_failed_run(client):
    with pytest.raises(InputError):
        evaluate(campaign_of(np.full((300, 300), 99), halves(50, (300, 300))), client=client, block=32)
    assert client.submit(abs, -1).result() == 1


def test_long_work_shows_a_bar_with_the_time_left():
    script = """if True:
        import time
        from segeval_dist.engine.progress import progress_bar
        with progress_bar(4_000_000) as advance:
            for _ in range(4):
                advance(900_000)
                time.sleep(0.5)
    """
    screen, terminal = pty.openpty()
    subprocess.run([sys.executable, "-c", script], stderr=terminal, check=True, env=os.environ | {"TERM": "xterm"})
    shown = os.read(screen, 1 << 16).decode(errors="replace")
    assert all(part in shown for part in ("Scoring 4.0 Mpx", "90%", "0:00:0", "left"))


def test_an_image_that_grew_before_a_retry_is_planned_afresh(tmp_path):
    path = write_zarr(tmp_path / "a.zarr", halves(50, (200, 200)), (200, 200))
    plan = make_plan(campaign_of(path, path))
    write_zarr(path, halves(50, (600, 400)), (200, 200))
    plan.refresh("i")
    assert plan.jobs["i"].rules == make_plan(campaign_of(path, path)).jobs["i"].rules


def test_a_cluster_over_tls(tmp_path, score):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=dask", "-days", "1"]
    subprocess.run([program("openssl"), *request, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    (text,) = re.findall(r"```yaml\n(# tls.yaml\n.*?)```", (ROOT / "docs/running.md").read_text(), re.DOTALL)
    (tmp_path / "tls.yaml").write_text(text.replace("/etc/dask", str(tmp_path)))
    variables, campaign = {"DASK_CONFIG": str(tmp_path / "tls.yaml")}, write_lines(tmp_path, {"north": 10})
    with ExitStack() as stack:
        with dask.config.set(
            dask.config.merge(dask.config.config, yaml.safe_load((tmp_path / "tls.yaml").read_text()))
        ):
            address = stack.enter_context(dask_cluster(1, "tls", **variables))
        done = segeval("evaluate", campaign, "--json", "--scheduler", address, **variables)
        refused = segeval("evaluate", campaign, "--scheduler", address)
    assert json.loads(done.stdout)["models"] == score(campaign)["models"]
    assert refused.returncode == 2 and "certificate" in refused.stderr and "Traceback" not in refused.stderr
