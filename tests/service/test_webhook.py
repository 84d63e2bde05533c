import json
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler

import pytest

from segeval_dist import InputError, RunError
from segeval_dist.service import webhook
from tests.support.helpers import write_lines
from tests.support.servers import free_port, http_server

GATES = {"accuracy": {"min": 0.95}}


@contextmanager
def receiver(*statuses):
    bodies, answers = [], list(statuses)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(answers.pop(0) if answers else 200)
            self.end_headers()

    with http_server(Handler) as address:
        yield f"{address}/hook-secret", bodies


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(webhook, "PAUSES", (0, 0, 0))


def test_failures_are_told_and_successes_are_not(run, tmp_path, monkeypatch):
    with receiver(503) as (address, bodies):
        monkeypatch.setenv("SEGEVAL_WEBHOOK_URL", address)
        run(write_lines(tmp_path, {"north": 0}, gates=GATES, name="<!channel>"))
        assert bodies == []
        run(campaign := write_lines(tmp_path, {"north": 10}, gates=GATES, name="<!channel>"))
        campaign.write_text("images: [")
        with pytest.raises(InputError):
            run(campaign)
    refused, gated, failed = bodies
    assert refused == gated and (gated["run"], gated["state"], gated["gates"][0]["value"]) == (2, "gate_failed", 0.9)
    assert "&lt;!channel&gt;" in gated["text"] and "must be at least 0.95" in gated["text"]
    assert (failed["campaign"], failed["state"]) == ("<!channel>", "failed")


def test_a_campaigns_own_webhook_that_refuses(run, tmp_path, monkeypatch, capsys):
    campaign = write_lines(tmp_path, {"north": 10}, gates=GATES, webhook="TEAM_CHAT")
    with pytest.raises(InputError, match="TEAM_CHAT must hold"):
        run(campaign)
    with receiver(404) as (address, bodies):
        monkeypatch.setenv("TEAM_CHAT", address)
        assert run(campaign)["gates"][0]["passed"] is False
    said = capsys.readouterr().err
    assert len(bodies) == 1 and "TEAM_CHAT could not be called (it answers 404)" in said and "hook-secret" not in said


def test_a_mistyped_campaign_and_a_history_that_is_down_are_told(run, tmp_path, monkeypatch):
    with receiver() as (address, bodies):
        monkeypatch.setenv("TEAM_CHAT", address)
        with pytest.raises(InputError):
            run(write_lines(tmp_path, {"north": 0}, webhook="TEAM_CHAT", tile="x"))
        monkeypatch.setenv("SEGEVAL_DATABASE_URL", f"postgresql://127.0.0.1:{free_port()}/history")
        with pytest.raises(RunError):
            run(write_lines(tmp_path, {"north": 0}, webhook="TEAM_CHAT"))
    assert [(body["campaign"], body["run"]) for body in bodies] == [("bay", 1), ("bay", None)]


@pytest.mark.parametrize(
    "keys",
    [
        {"webhook": "https://127.0.0.1/hunter2"},
        {"stores": {"s3://survey": {"endpoint": "http://me:hunter2@127.0.0.1"}}},
        {"stores": {"s3://me:hunter2@survey": {}}},
        {"stores": {"s3://survey": {"secret": "hunter2"}}},
        {"images": {"one": {"experts": {"a": "https://127.0.0.1/a.tif?X-Amz-Signature=hunter2"}}}},
        {"images": {"one": {"experts": {"a": "s3://me:hunter2/x@survey/a.zarr"}}}},
    ],
)
def test_a_secret_in_a_campaign_is_refused_and_not_repeated(keys, own_home, command, tmp_path):
    done = command("run", write_lines(tmp_path, {"north": 0}, **keys))
    assert (
        done.returncode == 2
        and "hunter2" not in done.stderr + command("show", "--settings").stdout + command("show").stdout
    )
