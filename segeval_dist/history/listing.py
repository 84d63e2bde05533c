"""Runs as the commands print them."""

from collections.abc import Sequence

from segeval_dist.errors import InputError, suggest
from segeval_dist.history.reading import Run
from segeval_dist.history.tables import State
from segeval_dist.summary import Summary, Table

MOST_MODELS = 6


def list_runs(runs: Sequence[Run], score: str | None) -> str:
    scores = [run.scores_by_owner() for run in runs]
    keys = list(dict.fromkeys(key for own in scores for values in own.values() for key in values))
    if score is not None and keys and score not in keys:
        raise InputError(f"These runs have no score '{score}'. {suggest(score, keys)}")
    score = score or next(filter(None, (run.headline for run in runs)), None)
    owners = list(dict.fromkeys(name for own in scores for name, values in own.items() if score in values))
    owners = owners[:MOST_MODELS]
    rows = [
        [str(run.id), run.campaign, f"{run.started.astimezone():%Y-%m-%d %H:%M}", _state(run), f"{run.seconds:.1f}"]
        + ["" if run.blocks is None else f"{run.blocks_reused}/{run.blocks}"]
        + ["" if (value := own.get(name, {}).get(score or "")) is None else f"{value:.4f}" for name in owners]
        for run, own in zip(runs, scores, strict=True)
    ]
    header = ["run", "campaign", "started", "state", "seconds", "reused", *(name or "experts" for name in owners)]
    heading = "Runs, the newest first" + f", with each {score}" * bool(owners)
    return Summary(heading, [], [Table("", header, rows)], ["`segeval show RUN` says more."]).text()


def describe_run(run: Run) -> str:
    started = f"{run.started.astimezone():%Y-%m-%d %H:%M:%S %Z}"
    lines = [f"Run {run.id} of {run.campaign}: {_state(run)}", f"From {run.file}, by segeval {run.version}"]
    lines.append(f"Started {started}, and ran for {run.seconds:.1f} s")
    return "\n".join(lines + [run.error or ""] * (run.state is State.FAILED))


def _state(run: Run) -> str:
    if run.state is State.RUNNING:
        return f"running, {run.progress:.0%}"
    return run.state.replace("_", " ") + (f" ({run.caveat})" if run.caveat else "")
