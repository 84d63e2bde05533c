"""The outcomes of gates in words, for summaries, messages and webhooks."""

from collections.abc import Sequence

from segeval_dist.values import Json, counted

MOST_LISTED = 10


def failed(outcomes: Sequence[Json]) -> list[Json]:
    return [outcome for outcome in outcomes if outcome["passed"] is False]


def gate_verdict(outcomes: Sequence[Json]) -> list[str]:
    failures, judged = failed(outcomes), sum(outcome["passed"] is not None for outcome in outcomes)
    lines = []
    if failures:
        lines += [f"{len(failures):,} of {counted(judged, 'gate')} failed.", *map(describe, failures[:MOST_LISTED])]
        lines += [f"… and {len(failures) - MOST_LISTED:,} more."] * (len(failures) > MOST_LISTED)
    elif judged:
        lines.append("The gate passed." if judged == 1 else f"All {judged:,} gates passed.")
    if judged < len(outcomes):
        lines.append("`max_drop` needs the history, so only `segeval run` checks it.")
    return lines


def subject(outcome: Json) -> str:
    owner = outcome["model"] or outcome["expert"] or "the experts"
    return f"{outcome['score']} of {owner}" + (f" for {outcome['class']}" if outcome["class"] else "")


def describe(outcome: Json) -> str:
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
    return f"{shared} {change}: a drop of {_beside(baseline['drop'], limit)}, where {limit:g} is allowed."


def _beside(value: float, limit: float) -> str:
    """With enough digits to tell it from the limit."""
    digits = next((digits for digits in range(3, 13) if round(value, digits) != round(limit, digits)), 3)
    return f"{value:.{digits}f}"
