"""The E-measure family (Fan et al. 2018): agreement of each pixel, once both maps are centred on their means."""

from typing import Any

import numpy as np

from segeval_dist.blocks.labels import NONE
from segeval_dist.kernels.jit import Array
from segeval_dist.measures.draws import Draws, Key, Resampled
from segeval_dist.measures.family import Family, Scope, Score, averaged, averaged_draws, mean
from segeval_dist.measures.overlap import OVERLAP, Overlap
from segeval_dist.measures.probability import PROBABILITIES, Probabilities
from segeval_dist.measures.rates import share

SCORES = (
    Score("e_measure", "Enhanced alignment of the class against the rest", 0, 1, 1, per_class=True, pooled=False),
    Score(
        "mean_e_measure",
        "Mean of `e_measure` over the classes that either side used",
        0,
        1,
        1,
        pooled=False,
        in_summary=True,
    ),
    Score(
        "e_adaptive",
        "For a probability map: E-measure at the threshold of twice its mean",
        0,
        1,
        1,
        pooled=False,
        in_summary=True,
    ),
    Score("e_mean", "For a probability map: the mean E-measure over 256 thresholds", 0, 1, 1, pooled=False),
    Score("e_max", "For a probability map: the best E-measure over 256 thresholds", 0, 1, 1, pooled=False),
    Score("mae", "For a probability map: its mean absolute error", 0, 1, 0, pooled=False, in_summary=True),
)
MAP_KEYS = ("e_adaptive", "e_mean", "e_max", "mae")


def e_measure(hits: Array, predicted: Array, drawn: Any, pixels: int) -> Array:
    """From the object's pixels that were found, predicted and drawn."""
    misses, alarms = drawn - hits, predicted - hits
    counts = np.array([[pixels - drawn - alarms, misses], [alarms, hits]])
    x = np.array([-predicted, pixels - predicted])[:, None] / pixels
    y = np.array([-drawn, pixels - drawn]).reshape(2, -1) / pixels
    squares = x * x + y * y
    alignment = 2 * x * y / np.where(squares, squares, 1)
    enhanced = (counts * (1 + alignment) ** 2).sum(axis=(0, 1)) / (4 * pixels)
    return np.asarray(np.where((drawn == 0) | (drawn == pixels), (pixels - misses - alarms) / pixels, enhanced))


def _by_class(overlap: Overlap) -> tuple[int, dict[int, float]]:
    values, places = np.unique(overlap.keys[:, :2], return_inverse=True)
    (rows, columns), counts = places.reshape(-1, 2).T, overlap.counts[:, 0]
    drawn, predicted, hits = (
        np.bincount(at, n, values.size)
        for at, n in ((rows, counts), (columns, counts), (rows, counts * (rows == columns)))
    )
    pixels = int(counts.sum())
    scores = e_measure(hits, predicted, drawn, max(pixels, 1))
    return pixels, {value: own for value, own in zip(values.tolist(), scores.tolist(), strict=True) if value != NONE}


def _of_map(tally: Probabilities) -> tuple[int, dict[str, Any]]:
    levels, above, sums, is_zero = tally.stretched()
    # A pixel without a value is wrong at every threshold.
    (absent_background, absent_object), (background, present_object) = (
        tally.missing.tolist(),
        levels.sum(axis=1).tolist(),
    )
    drawn = present_object + absent_object
    pixels = drawn + background + absent_background
    if not pixels:
        return 0, {}
    alarms, hits = np.column_stack([levels[:, ::-1].cumsum(axis=1), above]) * (not is_zero)
    curve = e_measure(hits, hits + alarms + absent_background, drawn, pixels)
    error = (sums[0] + (present_object - sums[1]) + absent_background + absent_object) / pixels
    return pixels, {"curve": curve[:-1], "e_adaptive": float(curve[-1]), "mae": min(max(error, 0.0), 1.0)}


def score(scope: Scope) -> dict[str, Any]:
    by_class = averaged(
        scope.rules, {key: _by_class(own.scored(scope.rules)) for key, own in scope.of(OVERLAP).items()}
    )
    scores = averaged(scope.rules, {key: _of_map(own) for key, own in scope.of(PROBABILITIES).items()})
    if (curve := scores.pop("curve", None)) is not None:
        scores |= {"e_mean": float(curve.mean()), "e_max": float(curve.max())}
    return {
        "scores": scores | {"mean_e_measure": mean(by_class.values())},
        "per_class": {name: {"e_measure": by_class.get(value)} for value, name in scope.classes.items()},
    }


def resample(scope: Scope, draws: Draws) -> dict[Key, Resampled]:
    by_pair = {key: _by_class(own.scored(scope.rules)) for key, own in scope.of(OVERLAP).items()}
    by_class = averaged_draws(scope.rules, by_pair, draws)
    scores = averaged_draws(scope.rules, {key: _of_map(own) for key, own in scope.of(PROBABILITIES).items()}, draws)
    if curve := scores.pop("curve", None):
        scores |= {
            "e_mean": curve._replace(values=curve.values.mean(axis=1)),
            "e_max": curve._replace(values=curve.values.max(axis=1)),
        }
    if by_class:
        each = np.array([own.values for own in by_class.values()])
        means = share(np.nansum(each, axis=0), (each == each).sum(axis=0))
        scores["mean_e_measure"] = Resampled(means, max(own.units for own in by_class.values()))
    return scores | {(scope.classes[value], "e_measure"): own for value, own in by_class.items()}


FAMILY = Family(
    "emeasure",
    "Does an object's mask match, in detail and as a whole?",
    "Fan et al. 2018",
    SCORES,
    (OVERLAP, PROBABILITIES),
    score,
    resample,
)
