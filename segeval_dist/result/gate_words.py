"""The outcomes of gates in words, for summaries, messages and webhooks."""

from collections.abc import Sequence

from segeval_dist.result.evidence import runs_text
from segeval_dist.values import Json, counted, some

MOST_LISTED = 10
_UNREADABLE = "the stored tallies are damaged, or of another version"


def failed(outcomes: Sequence[Json]) -> list[Json]:
    return [outcome for outcome in outcomes if outcome["passed"] is False]


def had_no_baseline(outcome: Json) -> bool:
    """Whether a `max_drop` passed only because no earlier run could be compared."""
    return outcome["passed"] is True and outcome["rule"] == "max_drop" and outcome.get("baseline") is None


def gate_verdict(outcomes: Sequence[Json]) -> list[str]:
    judged = [outcome for outcome in outcomes if outcome["passed"] is not None]
    lines = _failure_lines(judged) if failed(judged) else _passing_lines(judged)
    if unreadable := {run for outcome in outcomes for run in outcome.get("unreadable_runs", ())}:
        lines.append(f"`max_drop` can no longer compare with {runs_text(list(unreadable))}: {_UNREADABLE}.")
    if len(judged) < len(outcomes):
        lines.append("`max_drop` needs the history, so only `segeval run` checks it.")
    return lines


def _failure_lines(judged: Sequence[Json]) -> list[str]:
    failures = failed(judged)
    on_their_scores = [outcome for outcome in failures if not outcome.get("only_for_lost_evidence")]
    cause = ", as evidence is lost" if len(on_their_scores) < len(failures) else ""
    return [f"{len(failures):,} of {counted(len(judged), 'gate')} failed{cause}.", *_described(on_their_scores)]


def _passing_lines(judged: Sequence[Json]) -> list[str]:
    if uncompared := list(filter(had_no_baseline, judged)):
        count = f"{len(uncompared):,} of {counted(len(judged), 'gate')}"
        names = some(list(dict.fromkeys(map(subject, uncompared))))
        return [f"No gate failed, but {count} had no earlier run to compare with: `max_drop` on {names}."]
    if len(judged) > 1:
        return [f"All {len(judged):,} gates passed."]
    return ["The gate passed."] if judged else []


def _described(outcomes: Sequence[Json]) -> list[str]:
    lines = list(map(describe, outcomes[:MOST_LISTED]))
    if len(outcomes) > MOST_LISTED:
        lines.append(f"… and {len(outcomes) - MOST_LISTED:,} more.")
    return lines


def subject(outcome: Json) -> str:
    owner = outcome["model"] or outcome["expert"] or "the experts"
    return f"{outcome['score']} of {owner}" + (f" for {outcome['class']}" if outcome["class"] else "")


def describe(outcome: Json) -> str:
    if outcome.get("only_for_lost_evidence"):
        return f"{subject(outcome)} is {outcome['value']:.3f}, within its limit, but fails as evidence is lost."
    if unreadable := outcome.get("unreadable_runs"):
        return f"{_describe_score(outcome)} It can no longer be compared with {runs_text(unreadable)}."
    return _describe_score(outcome)


def _describe_score(outcome: Json) -> str:
    value, limit, baseline = outcome["value"], outcome["limit"], outcome.get("baseline")
    if value is None:
        return f"{subject(outcome)} is undefined, so it fails `{outcome['rule']}: {limit:g}`."
    if outcome["rule"] != "max_drop":
        bound = "least" if outcome["rule"] == "min" else "most"
        return f"{subject(outcome)} is {_beside(value, limit)}, and must be at {bound} {limit:g}."
    if outcome["passed"] is None:
        return f"{subject(outcome)} is {value:.3f}. Only `segeval run` has the history to check its `max_drop`."
    if baseline is None:
        return f"{subject(outcome)} is {value:.3f}, with no earlier run to compare."
    shared = f"On the {counted(baseline['images'], 'image')} shared with run {baseline['run']}, {subject(outcome)}"
    if baseline["now"] is None:
        return f"{shared} went from {baseline['then']:.3f} to undefined."
    change = f"went from {baseline['then']:.3f} to {baseline['now']:.3f}"
    if baseline["drop"] <= 0:
        return f"{shared} {change}, which is no drop."
    return f"{shared} {change}: a drop of {_beside(baseline['drop'], limit)}, where {limit:g} is allowed."


def _beside(value: float, limit: float) -> str:
    """With enough digits to tell it from the limit."""
    digits = next((digits for digits in range(3, 13) if round(value, digits) != round(limit, digits)), 3)
    return f"{value:.{digits}f}"
