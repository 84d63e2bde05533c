"""Prometheus metrics, read from the history at each scrape."""

from collections.abc import Iterator
from dataclasses import dataclass

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import Metric, generate_latest
from prometheus_client.registry import Collector

from segeval_dist.history import History, Run, State
from segeval_dist.history.reading import Standing
from segeval_dist.web.api import Recorded

GAUGES = {
    "score": "A model's score in the campaign's latest result",
    "score_interval": "The ends of that score's 95% interval",
    "class_score": "A model's score for one class in the latest result",
    "expert_score": "The experts' agreement in the latest result",
    "gate_passed": "1 if the gate passed in the latest result, else 0",
    "gate_compared": "1 if that gate is a max_drop that had an earlier run to compare with, and 0 if it had none",
    "evidence_losses": "How many losses of evidence the latest result lists",
    "blocks": "The blocks of the latest result",
    "blocks_reused": "Those of them that came from checkpoints",
    "runs": "The recorded runs in each state",
    "last_run_state": "1 for the state in which the latest run ended, else 0",
    "run_duration_seconds": "How long the latest run that ended took",
    "run_progress_ratio": "How much of the run in progress is done",
    "first_run_timestamp_seconds": "When the campaign's first run started",
    "last_run_timestamp_seconds": "When the latest run ended",
    "last_success_timestamp_seconds": "When a run last ended with a result and no failed gate",
}

Sample = tuple[str, dict[str, str], float | None]

router = APIRouter(tags=["monitoring"])


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(history: Recorded) -> Response:
    return Response(generate_latest(_Campaigns(history)), media_type="text/plain; version=0.0.4")


@dataclass(frozen=True)
class _Campaigns(Collector):
    history: History

    def collect(self) -> list[Metric]:
        gauges = {name: Metric(f"segeval_{name}", meaning, "gauge") for name, meaning in GAUGES.items()}
        for standing in self.history.standings():
            if standing.is_retired:
                continue
            scores = _of_result(self.history, standing.scored) if standing.scored else ()
            for name, labels, value in (*_of_runs(standing), *scores):
                if value is not None:
                    gauges[name].add_sample(gauges[name].name, {"campaign": standing.name} | labels, value)
        return list(gauges.values())


def _of_runs(standing: Standing) -> Iterator[Sample]:
    yield from (("runs", {"state": state.value}, count) for state, count in standing.counts.items())
    yield "first_run_timestamp_seconds", {}, standing.since.timestamp()
    if standing.latest.state is State.RUNNING:
        yield "run_progress_ratio", {}, standing.latest.progress
    if ended := standing.ended:
        yield from (
            ("last_run_state", {"state": own.value}, own is ended.state) for own in State if own is not State.RUNNING
        )
        yield "run_duration_seconds", {}, ended.seconds
        yield "last_run_timestamp_seconds", {}, ended.seen.timestamp()
    if standing.passed:
        yield "last_success_timestamp_seconds", {}, standing.passed.seen.timestamp()


def _of_result(history: History, run: Run) -> Iterator[Sample]:
    assert run.scores is not None
    yield "evidence_losses", {}, run.losses
    yield "blocks", {}, run.blocks
    yield "blocks_reused", {}, run.blocks_reused
    yield from (("expert_score", {"score": key}, value) for key, value in run.scores["experts"].items())
    for model, own in run.scores["models"].items():
        for key, value in own["scores"].items():
            yield "score", {"model": model, "score": key}, value
            for end, bound in zip(("low", "high"), own["intervals"].get(key) or (), strict=False):
                yield "score_interval", {"model": model, "score": key, "end": end}, bound
    for model, classes in history.document(run.per_class).items():
        for name, rates in classes.items():
            yield from (("class_score", {"model": model, "class": name, "score": k}, v) for k, v in rates.items())
    for gate in run.gates or ():
        names = ("model", "class", "expert", "score", "rule", "limit")
        labels = {name: str(gate[name]) for name in names if gate[name] is not None}
        yield "gate_passed", labels, gate["passed"]
        if "baseline" in gate:
            yield "gate_compared", labels, gate["baseline"] is not None
