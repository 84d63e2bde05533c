"""Gates: limits on scores, and on how far they may fall behind earlier runs."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from segeval_dist.campaign import Campaign
from segeval_dist.campaign.operation import Gate
from segeval_dist.errors import InputError, suggest
from segeval_dist.measures import FAMILY_OF, SCORES
from segeval_dist.measures.family import Score
from segeval_dist.result.evidence import losses_of
from segeval_dist.values import Json

# Sums of floats differ by this much with the blocks that they were taken in.
ROUNDING = 1e-12


class Target(NamedTuple):
    """One number of a result."""

    score: str
    model: str | None = None  # None for a score of the experts
    part: str | None = None  # the class, or the expert of `auto_conflict`

    def value_in(self, section: Json) -> float | None:
        """`section` is its model's, or the experts'."""
        if self.model is None:
            value = section.get(self.score)
            value = value.get(self.part) if isinstance(value, dict) else value
        else:
            scores = section.get("scores", {}) if self.part is None else section.get("per_class", {}).get(self.part, {})
            value = scores.get(self.score)
        return None if value is None else float(value)


class Baseline(NamedTuple):
    """An earlier run and this one, scored on the images that both have."""

    run: int
    images: int
    then: float
    now: float | None

    def drop(self, score: str) -> float | None:
        best = SCORES[score].best or 0
        return None if self.now is None else abs(self.now - best) - abs(self.then - best)


class Earlier(NamedTuple):
    """What the history has for one target."""

    baseline: Baseline | None
    unreadable_runs: Sequence[int] = ()  # that passed, but can no longer be scored again


BaselineOf = Callable[[Target], Earlier]


def gated_models(campaign: Campaign) -> list[str]:
    of_models = (gate for key, gates in campaign.gates.items() if FAMILY_OF[key].of_models for gate in gates)
    return sorted({model for gate in of_models for model in gate.models or campaign.models})


def check_gates(campaign: Campaign, families: Sequence[str]) -> None:
    for key, gates in campaign.gates.items():
        problem = _score_problem(key, families)
        for gate in gates:
            problem = problem or _gate_problem(SCORES[key], gate, campaign)
        if problem:
            raise InputError(f"{campaign.source}: gates.{key}: {problem}")


def _score_problem(key: str, families: Sequence[str]) -> str | None:
    if key not in SCORES:
        return f"there is no such score. {suggest(key, SCORES)}"
    if SCORES[key].best is None:
        return "this score is only for comparison with the literature, and cannot be gated. Use `wdc` or `fd`."
    if FAMILY_OF[key].name not in families:
        return f"this score is not computed. Add `{FAMILY_OF[key].name}` to `measures`."
    return None


def _gate_problem(score: Score, gate: Gate, campaign: Campaign) -> str | None:
    if gate.classes and not score.per_class:
        return "this score is not per class. Remove `classes`, or gate a score such as `gcr` or `iou`."
    if gate.models and not FAMILY_OF[score.key].of_models:
        return "this score is the experts', not a model's. Remove `models`."
    for noun, names, known in (
        ("model", gate.models, campaign.models),
        ("class", gate.classes, campaign.rules.classes),
    ):
        for name in names or ():
            if known is not None and name not in known:
                return f"there is no {noun} '{name}'. {suggest(name, known)}"
    for rule, limit in gate.limits.items():
        # A limit such as `max: 20`, meant as 20%, could never fail.
        if score.high is not None and limit > score.high - min(score.low or 0, 0) * (rule == "max_drop"):
            return f"`{rule}` is {limit:g}, but the score is at most {score.high}. Write a share as 0.6, not as 60."
    return None


def judge(campaign: Campaign, document: Json, baseline_of: BaselineOf | None) -> list[Json]:
    """Each rule's outcome on each of its targets. Without a history, `max_drop` fails only on a null score."""
    rules = [
        (target, rule, limit)
        for key, gates in campaign.gates.items()
        for gate in gates
        for target in _targets(key, gate, document)
        for rule, limit in gate.limits.items()
    ]
    outcomes, is_evidence_lost = [], bool(losses_of(document))
    for target, rule, limit in dict.fromkeys(rules):
        section = document.get("experts", {}) if target.model is None else document["models"][target.model]
        value = target.value_in(section)
        outcome = _named(target) | {"rule": rule, "limit": limit, "value": value, "passed": False}
        if value is not None and rule != "max_drop":
            outcome["passed"] = (limit - value if rule == "min" else value - limit) <= ROUNDING
        elif value is not None:
            outcome |= _against(baseline_of(target), target, limit) if baseline_of else {"passed": None}
        if outcome["passed"] and is_evidence_lost:
            outcome |= {"passed": False, "only_for_lost_evidence": True}
        outcomes.append(outcome)
    return outcomes


def _targets(key: str, gate: Gate, document: Json) -> Iterator[Target]:
    parts: Sequence[str | None] = (gate.classes or document["classes"]) if SCORES[key].per_class else ()
    models: Sequence[str | None] = ()
    if FAMILY_OF[key].of_models:
        models = gate.models or list(document["models"])
    elif isinstance(by_expert := document.get("experts", {}).get(key), dict):
        parts = list(by_expert)
    return (Target(key, model, part) for model in models or [None] for part in parts or [None])


def _named(target: Target) -> Json:
    name, expert = (None, target.part) if target.model is None else (target.part, None)
    return {"score": target.score, "model": target.model, "class": name, "expert": expert}


def _against(earlier: Earlier, target: Target, limit: float) -> Json:
    outcome: Json = {"passed": True, "baseline": None}
    if baseline := earlier.baseline:
        drop = baseline.drop(target.score)
        outcome["passed"] = drop is not None and drop <= limit + ROUNDING
        outcome["baseline"] = baseline._asdict() | {"drop": drop}
    if earlier.unreadable_runs:
        outcome["unreadable_runs"] = list(earlier.unreadable_runs)
    return outcome
