"""`segeval run` against real Prefect, Dask and S3 servers."""

import json
import threading

import httpx

from segeval_dist.lab.survey import CLASSES, Scene
from segeval_dist.window import Window
from tests.support.helpers import assert_close, segeval, write_campaign, write_lines, write_zarr
from tests.support.servers import dask_cluster, free_port, gateway


def newest_run(server, tasks):
    """The last flow run, once the server has heard of the end of this many tasks."""
    (run,) = httpx.post(f"{server}/flow_runs/filter", json={"sort": "START_TIME_DESC", "limit": 1}).json()
    own = {"flow_runs": {"id": {"any_": [run["id"]]}}}
    for _ in range(100):
        found = httpx.post(f"{server}/task_runs/filter", json=own).json()
        if sum(task["state_type"] in ("COMPLETED", "FAILED") for task in found) >= tasks:
            break
        threading.Event().wait(0.3)
    summaries = own | {"artifacts": {"type": {"any_": ["markdown"]}}}
    return run, found, httpx.post(f"{server}/artifacts/filter", json=summaries).json()


def write_survey(folder, locate=str):
    images = {}
    for seed, name in enumerate(["north", "south"]):
        scene = Scene(seed, Window.of((300, 420)), patch_size=90)
        labels, grades = scene.expert(0)
        model, expert, graded = (
            locate(write_zarr(folder / f"{name}-{kind}.zarr", pixels, **layout))
            for kind, pixels, layout in [
                ("model", scene.model(0, 2), {"chunks": (64, 64), "shards": (128, 256)}),
                ("labels", labels, {"chunks": (128, 128), "zarr_format": 2}),
                ("grades", grades, {"chunks": (100, 200)}),
            ]
        )
        images[name] = {
            "sonar": graded,
            "predictions": {"cnn": model},
            "experts": {"a": {"path": expert, "grades": graded}},
        }
    return write_campaign(folder, name="Baie d'Été 2027", classes=CLASSES, measures="all", images=images)


def test_s3_and_a_dask_cluster_give_the_local_result(tmp_path, score, bucket, prefect_server):
    local = score(write_survey(tmp_path))
    campaign = write_survey(tmp_path, bucket.upload)
    with dask_cluster(workers=2) as address:
        options = ("--scheduler", address, "--block", 64, "--out", tmp_path / "out")
        done = segeval("run", campaign, *options, PREFECT_API_URL=prefect_server)
    assert done.returncode == 0, done.stderr
    assert_close(json.loads((tmp_path / "out/result.json").read_text())["models"], local["models"])
    run, tasks, (artifact,) = newest_run(prefect_server, 5)
    assert run["state_type"] == "COMPLETED"
    assert sorted(task["name"].split("-")[0] for task in tasks) == [
        "plan",
        "publish",
        "reduce",
        "tally north",
        "tally south",
    ]
    assert f"{local['models']['cnn']['scores']['mean_gcr']:.3f}" in artifact["data"]


def test_a_store_that_fails_once_is_tried_again(tmp_path, score, bucket, s3_server, prefect_server):
    local = score(write_survey(tmp_path))
    campaign = write_survey(tmp_path, bucket.upload)
    failures = [404]
    with gateway(s3_server, lambda path: path.endswith("south-labels.zarr/1.1") and failures and failures.pop()) as url:
        done = segeval("run", campaign, "--json", PREFECT_API_URL=prefect_server, AWS_ENDPOINT_URL=url)
    assert done.returncode == 0, done.stderr
    assert_close(json.loads(done.stdout)["models"], local["models"])
    tries = {task["name"]: task["run_count"] for task in newest_run(prefect_server, 5)[1]}
    assert (tries["tally north"], tries["tally south"]) == (1, 2)


def test_many_images_share_tasks(tmp_path, score, run, prefect_server, monkeypatch):
    monkeypatch.setattr("segeval_dist.service.flow.FEW_TASKS", 2)
    campaign = write_lines(tmp_path, {f"{{{at}}}": at for at in range(5)})
    assert run(campaign)["models"] == score(campaign)["models"]
    names = {task["name"] for task in newest_run(prefect_server, 5)[1]}
    assert {"tally {0} and 2 more", "tally {3} and 1 more"} < names


def test_bad_input_fails_the_flow_at_once(tmp_path, prefect_server):
    campaign = write_survey(tmp_path)
    (tmp_path / "north-labels.zarr/1.1").write_bytes(b"torn")
    done = segeval("run", campaign, PREFECT_API_URL=prefect_server)
    assert done.returncode == 2
    assert "north-labels.zarr/1.1: this chunk is torn" in done.stderr and "Traceback" not in done.stderr
    run, tasks, artifacts = newest_run(prefect_server, 3)
    assert (run["state_type"], artifacts) == ("FAILED", [])
    assert {task["run_count"] for task in tasks} == {1}


def test_a_prefect_server_that_is_down(tmp_path):
    done = segeval("run", write_survey(tmp_path), PREFECT_API_URL=f"http://me:hunter2@127.0.0.1:{free_port()}/api")
    assert done.returncode == 1
    assert "does not answer" in done.stderr and "hunter2" not in done.stderr and "Traceback" not in done.stderr
