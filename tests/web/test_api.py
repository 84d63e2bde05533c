"""`segeval serve`, as a process."""

import os
import re
import subprocess

import httpx
import jsonschema
import pytest
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

from segeval_dist import InputError
from segeval_dist.web.app import create_app
from tests.support.helpers import write_lines
from tests.support.servers import free_port, program, serving

TOKEN = "0123456789abcdef-token"
ODD = 'Baie/d\'Été "2027" \\ <b>'


def test_campaigns_runs_results_and_metrics(history, run, tmp_path):
    keys = {"name": ODD, "classes": {1: "=rock", 2: ODD}, "gates": {"gcr": {"min": 0.9}}}
    with serving() as address, httpx.Client(base_url=address) as api:
        assert api.get("/api/campaigns").json() == [] and api.get("/health").json() == {"status": "ok"}
        run(write_lines(tmp_path, {"north": 0}, **keys))
        result = run(write_lines(tmp_path, {"north": 10}, **keys))
        with pytest.raises(InputError):
            run(write_lines(tmp_path, {"north": 10}, **keys, tile=0))
        (campaign,) = api.get("/api/campaigns").json()
        assert api.get("/api/campaigns/" + ODD.replace("\\", "%5C")).json() == campaign
        assert (campaign["name"], campaign["latest"]["state"], campaign["latest_scored"]["id"]) == (ODD, "failed", 2)
        assert [
            own["id"] for own in api.get("/api/runs", params={"campaign": ODD, "before": 3, "limit": 1}).json()
        ] == [2]
        assert api.get("/api/runs/2").json()["inputs"] == result["run"]["inputs"]
        assert api.get("/api/runs/2/result").json() == result
        jsonschema.validate(result, api.get("/api/result.schema.json").json())
        missing = [
            "/api/runs/3/result",
            "/api/runs/9",
            f"/api/runs/{10**30}",
            "/api/campaigns/x",
            "/api/runs?campaign=%00",
        ]
        assert {api.get(path).status_code for path in missing} == {404}
        assert api.get("/api/runs?limit=0").status_code == 422 and api.delete("/api/runs/1").status_code == 405
        assert {method for path in api.get("/openapi.json").json()["paths"].values() for method in path} == {"get"}
        text = api.get("/metrics").text
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]

    def value(name, **labels):
        wanted = labels | {"campaign": ODD}
        (found,) = (
            own.value for own in samples if own.name == f"segeval_{name}" and wanted.items() <= own.labels.items()
        )
        return found

    assert value("score", model="cnn", score="accuracy") == 0.9
    assert (value("class_score", score="gcr", **{"class": ODD}), value("gate_passed", **{"class": ODD})) == (0.8, 0)
    assert value("gate_passed", **{"class": "=rock"}) == value("last_run_state", state="failed") == 1
    assert value("last_success_timestamp_seconds") == history.run(1).seen.timestamp()
    assert value("run_duration_seconds") == history.run(3).seconds
    subprocess.run([program("promtool"), "check", "metrics"], input=text.encode(), check=True)


def test_without_a_token_it_is_for_this_machine_only(own_home, command, monkeypatch):
    for host in ("0.0.0.0", "::", "", "survey.invalid"):
        done = command("serve", "--host", host)
        assert done.returncode == 2 and "needs a token" in done.stderr
    with serving() as address:
        assert httpx.get(f"{address}/metrics", headers={"Host": "localhost:1"}).status_code == 200
        assert httpx.get(f"{address}/metrics", headers={"Host": "survey.invalid"}).status_code == 403
        assert "Choose another with --port" in command("serve", "--port", address.rpartition(":")[2]).stderr
    monkeypatch.setenv("SEGEVAL_TOKEN", "short")
    assert "too short" in command("serve").stderr


def test_a_token_guards_all_but_the_health_check(own_home):
    database = f"postgresql://me:hunter2@127.0.0.1:{free_port()}/history"
    with serving(env=os.environ | {"SEGEVAL_TOKEN": TOKEN, "SEGEVAL_DATABASE_URL": database}) as address:
        for wrong in ("", "Bearer", f"Bearer {TOKEN}x", "Basic !", f"Other {TOKEN}", b"Bearer \xe9"):
            for path in ("/metrics", "/api/runs", "/openapi.json", "/health/../metrics"):
                assert httpx.get(address + path, headers={"Authorization": wrong}).status_code == 401
        assert httpx.get(f"{address}/openapi.json", auth=("anyone", TOKEN)).status_code == 200
        down = httpx.get(f"{address}/metrics", headers={"Authorization": f"Bearer {TOKEN}"})
        assert down.status_code == 503 and "cannot be used" in down.text and "hunter2" not in down.text
        assert httpx.get(f"{address}/health").json() == {"status": "unavailable"}


def test_a_retired_campaign_leaves_the_front_page_and_the_metrics_until_it_runs_again(
    history, night, command, tmp_path
):
    campaign = write_lines(tmp_path, {"north": 0}, name="old-bay", gates={"accuracy": {"max_drop": 0}})
    night(campaign)
    night(write_lines(tmp_path / "other", {"north": 0}, name="new-bay"))
    pages = TestClient(create_app(history), base_url="http://localhost")

    def is_listed():
        texts = [pages.get(path).text for path in ("/", "/metrics", "/api/campaigns")]
        assert all("new-bay" in text for text in texts)
        (answer,) = {"old-bay" in text for text in texts}
        return answer

    assert is_listed() and "passed: a gate had no baseline" in pages.get("/").text
    assert re.search(r'segeval_gate_compared{campaign="old-bay".*} 0', pages.get("/metrics").text)
    assert command("retire", campaign).returncode == 0 and not is_listed()
    for path in ("/?retired=true", "/campaign?name=old-bay", "/runs/1", "/api/campaigns?retired=true"):
        assert "old-bay" in pages.get(path).text
    assert command("show", "old-bay").returncode == 0 and command("retire", "no-bay").returncode == 2
    assert command("retire", "old-bay", "--undo").returncode == 0 and is_listed()
    command("retire", "old-bay")
    night(campaign)
    assert is_listed()
