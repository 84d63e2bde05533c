"""One score of a campaign over time, with its intervals and gates."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from segeval_dist import colours
from segeval_dist.history import Run
from segeval_dist.measures import SCORES
from segeval_dist.values import Json

# With more runs than this, their marks are drawn small.
FEW_RUNS = 40
DIGITS = 6


class Point(NamedTuple):
    run: int
    when: int  # in milliseconds
    value: float
    low: float
    high: float
    colour: str
    marker: str
    size: int
    width: int  # of its interval's bar


class Line(NamedTuple):
    whens: list[int]
    values: list[float]
    colour: str
    dash: str


class Limit(NamedTuple):
    """Of a gate in the latest run."""

    value: float


SOURCES: dict[str, Any] = {"points": Point, "lines": Line, "limits": Limit}


@dataclass(frozen=True)
class Trend:
    runs: list[Run]  # with a result, the oldest first
    keys: list[str]
    score: str | None
    owners: list[str]  # models, or "" for the experts

    @classmethod
    def of(cls, runs: Sequence[Run], score: str | None) -> Self:
        scored = [run for run in reversed(runs) if run.scores]
        scores = [run.scores_by_owner() for run in reversed(scored)]
        found = {key for own in scores for values in own.values() for key in values if values[key] is not None}
        keys = [key for key, own in SCORES.items() if key in found and own.best is not None]
        score = next((key for key in (score, *(run.headline for run in scored[-1:]), *keys) if key in keys), None)
        return cls(scored, keys, score, list({name: None for own in scores for name in own if score in own[name]}))

    def data(self) -> Json:
        """The columns of each of `SOURCES`."""
        rows: dict[str, list[Any]] = {name: [] for name in SOURCES}
        for at, owner in enumerate(self.owners):
            points, lines = self._series(owner, colours.model_colour(at))
            rows["points"] += points
            rows["lines"] += lines
        gates = (gate for gate in self.runs[-1].gates or () if gate["score"] == self.score)
        rows["limits"] = list({Limit(gate["limit"]) for gate in gates if gate["rule"] != "max_drop"})
        return {
            name: dict(zip(SOURCES[name]._fields, zip(*own, strict=True), strict=True))
            for name, own in rows.items()
            if own
        }

    def _series(self, owner: str, colour: str) -> tuple[list[Point], list[Line]]:
        points, allowed = [], defaultdict(list)
        sizes = (10, 7) if len(self.runs) <= FEW_RUNS else (5, 2)
        for run in self.runs:
            assert run.scores is not None and self.score is not None
            model = run.scores["models"].get(owner, {"scores": {} if owner else run.scores["experts"], "intervals": {}})
            if (value := model["scores"].get(self.score)) is None:
                continue
            when, interval = int(1000 * run.started.timestamp()), model["intervals"].get(self.score) or (value, value)
            gates = [own for own in run.gates or () if own["score"] == self.score and (own["model"] or "") == owner]
            marker = "square_pin" if any(own["passed"] is False for own in gates) else "circle"
            value, low, high = (round(own, DIGITS) for own in (value, *interval))
            points.append(Point(run.id, when, value, low, high, colour, marker, *sizes))
            for at, threshold in enumerate(filter(None, map(_threshold, gates))):
                allowed[at].append((when, threshold))
        lines = [Line([own.when for own in points], [own.value for own in points], colour, "solid")]
        return points, lines + [
            Line([a for a, _ in own], [b for _, b in own], colour, "dotted") for own in allowed.values()
        ]


def _threshold(gate: Json) -> float | None:
    """The score at which a `max_drop` would just have passed."""
    if (drop := (gate.get("baseline") or {}).get("drop")) is None:
        return None
    is_lower_better = SCORES[gate["score"]].lower_is_better
    return round(float(gate["value"] + (gate["limit"] - drop) * (1 if is_lower_better else -1)), DIGITS)
