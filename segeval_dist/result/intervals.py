"""95% intervals and paired comparisons, from the bootstrap's draws."""

from collections.abc import Mapping
from itertools import combinations
from math import sqrt

import numpy as np
from scipy.special import ndtr, stdtr, stdtrit

from segeval_dist.measures import SCORES
from segeval_dist.measures.draws import Key, Resampled
from segeval_dist.values import Json

# With fewer effective units than this, or more undefined draws than that share, an interval would not be honest.
LEAST_UNITS = 6
MOST_UNDEFINED = 0.02
# Neighbouring units share the patches along their borders, and rare classes sit in few of them, so the draws spread
# too little. `benchmarks/coverage.py` shows what this allowance achieves.
ALLOWANCE = 1.15


def describe(section: Json, draws: Mapping[Key, Resampled]) -> Json:
    """A model's intervals, and the reason for each that is null although its score is not."""
    notes: dict[str, str] = {}

    def one(key: Key, value: float | None) -> list[float] | None:
        score = SCORES[key if isinstance(key, str) else key[1]]
        if value is None:
            return None
        if reason := _obstacle(draws.get(key), score.pooled):
            notes[key if isinstance(key, str) else "/".join(key)] = reason
            return None
        low, high = _interval(draws[key], value)
        return [
            max(low, -np.inf if score.low is None else score.low),
            min(high, np.inf if score.high is None else score.high),
        ]

    return {
        "intervals": {key: one(key, value) for key, value in section["scores"].items() if SCORES[key].best is not None},
        "per_class_intervals": {
            name: {key: one((name, key), value) for key, value in rates.items()}
            for name, rates in section["per_class"].items()
        },
        "interval_notes": notes,
    }


def compare(sections: Mapping[str, Json], draws: Mapping[str, Mapping[Key, Resampled]]) -> list[Json]:
    """Each pair of models on each score that can be ranked by. `difference` is a's less b's."""
    comparisons = []
    for key in next(iter(sections.values()))["intervals"] if sections else ():
        scored = {model: own["scores"][key] for model, own in sections.items() if own["scores"][key] is not None}
        own = [_difference(key, a, b, scored[a] - scored[b], draws) for a, b in combinations(scored, 2)]
        # Holm's adjustment for the number of pairs.
        adjusted = 0.0
        for rank, entry in enumerate(
            sorted((entry for entry in own if entry["p"] is not None), key=lambda entry: entry["p"])
        ):
            entry["p"] = adjusted = min(max(adjusted, entry["p"] * (len(own) - rank)), 1.0)
        comparisons += own
    return comparisons


def _difference(key: str, a: str, b: str, difference: float, draws: Mapping[str, Mapping[Key, Resampled]]) -> Json:
    entry = {"a": a, "b": b, "score": key, "difference": difference, "interval": None, "p": None}
    if key not in draws[a] or key not in draws[b]:
        return entry
    first, second = draws[a][key], draws[b][key]
    paired = Resampled(first.values - second.values, min(first.units, second.units))
    if _obstacle(paired, True):
        return entry
    error = ALLOWANCE * float(np.nanstd(paired.values)) * sqrt(paired.units / (paired.units - 1))
    # Differences this small are rounding.
    p = 1.0 if abs(difference) < 1e-12 else float(2 * stdtr(paired.units - 1, -abs(difference) / max(error, 1e-12)))
    return entry | {"interval": list(_interval(paired, difference)), "p": p}


def _obstacle(drawn: Resampled | None, pooled: bool) -> str | None:
    if drawn is None:
        return "resampling cannot bound a largest value"
    if drawn.units < LEAST_UNITS:
        kind = "independent cells or images" if pooled else "images"
        return f"its data amount to {drawn.units:.1f} {kind}, and at least {LEAST_UNITS} are needed"
    if np.isnan(drawn.values).mean() > MOST_UNDEFINED:
        return "it is undefined in too many resamples"
    return None


def _interval(drawn: Resampled, value: float) -> tuple[float, float]:
    """Percentiles, widened as Student's t widens a normal interval. Plain ones are too narrow for few units."""
    tail = ndtr(stdtrit(drawn.units - 1, 0.025) * sqrt(drawn.units / (drawn.units - 1)))
    ranked = np.sort(drawn.values[drawn.values == drawn.values])
    low, middle, high = np.interp([tail, 0.5, 1 - tail], np.linspace(0, 1, ranked.size), ranked).tolist()
    # Taken around the score itself, as the draws repeat whatever bias it has.
    return value - ALLOWANCE * (middle - low), value + ALLOWANCE * (high - middle)
