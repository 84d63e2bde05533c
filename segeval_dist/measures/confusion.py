"""The confusion family: a matrix weighted by the experts' certainty (Martin 2006), and its rates."""

from collections.abc import Sequence
from math import fsum, lcm, sqrt
from typing import Any, NamedTuple

import numpy as np

from segeval_dist.blocks.labels import NONE
from segeval_dist.kernels.jit import Array
from segeval_dist.measures.family import Family, Scope, Score, mean
from segeval_dist.measures.overlap import OVERLAP, Overlap

SCORES = (
    Score(
        "gcr",
        "Good-classification rate: the share of the class that the model found",
        0,
        1,
        1,
        True,
        in_summary=True,
        source="Martin 2006",
    ),
    Score(
        "ecr",
        "Error rate: the mean of the class's misses and its false alarms",
        0,
        1,
        0,
        True,
        in_summary=True,
        source="Martin 2006",
    ),
    Score("precision", "The share of the model's pixels of the class that are right", 0, 1, 1, True, in_summary=True),
    Score("iou", "Intersection over union", 0, 1, 1, True, in_summary=True),
    Score("dice", "Dice coefficient (F1)", 0, 1, 1, True),
    Score(
        "mean_gcr",
        "Mean of `gcr` over the classes that the experts used",
        0,
        1,
        1,
        in_summary=True,
        source="Martin 2006",
    ),
    Score(
        "mean_ecr",
        "Mean of `ecr` over the classes that the experts used",
        0,
        1,
        0,
        in_summary=True,
        source="Martin 2006",
    ),
    Score("mean_iou", "Mean of `iou` over the classes that either side used", 0, 1, 1, in_summary=True),
    Score("mean_dice", "Mean of `dice` over the classes that either side used", 0, 1, 1),
    Score(
        "accuracy",
        "The share of pixels that are right, weighted by certainty",
        0,
        1,
        1,
        in_summary=True,
        source="Martin 2006",
    ),
    Score("accuracy_homogeneous", "`accuracy` in tiles where the expert saw one class", 0, 1, 1, source="Martin 2006"),
    Score("accuracy_mixed", "`accuracy` in tiles where the expert saw several classes", 0, 1, 1, source="Martin 2006"),
    Score("accuracy_unweighted", "The share of pixels that are right, whatever their grade", 0, 1, 1),
    Score("kappa", "Cohen's kappa: agreement beyond chance", -1, 1, 1, in_summary=True, source="Cohen 1960"),
    Score("mcc", "Matthews correlation coefficient", -1, 1, 1, source="Gorodkin 2004"),
    Score(
        "quantity_disagreement",
        "The error that comes from wrong class totals",
        0,
        1,
        0,
        source="Pontius and Millones 2011",
    ),
    Score(
        "allocation_disagreement",
        "The error that comes from classes in the wrong place",
        0,
        1,
        0,
        source="Pontius and Millones 2011",
    ),
    Score("coverage", "The share of labelled pixels that have a prediction", 0, 1, 1, in_summary=True),
)


class Margins(NamedTuple):
    """Weighted sums as whole numbers of any size, so that each rate is rounded once. Unclassified is last."""

    right: list[int]
    drawn: list[int]
    predicted: list[int]


def score(scope: Scope) -> dict[str, Any]:
    overlap = Overlap.merge([Overlap.empty(scope.rules), *scope.of(OVERLAP).values()])
    counts, mixed = _matrices(overlap, list(scope.classes), len(scope.rules.weights))
    denominator = lcm(*(weight.denominator for weight in scope.rules.weights))
    weights = np.array([int(weight * denominator) for weight in scope.rules.weights], object)
    weighted = np.tensordot([float(weight) for weight in scope.rules.weights], counts, 1) / scope.rules.tile**2
    margins, mixed_margins, pixels = _margins(counts, weights), _margins(mixed, weights), counts.sum(axis=0)
    right, total, labelled = sum(margins.right), sum(margins.drawn), int(pixels.sum())
    mixed_right, mixed_total = sum(mixed_margins.right), sum(mixed_margins.drawn)
    per_class = _per_class(margins, weighted)
    return {
        "scores": {
            **{f"mean_{key}": mean(rates[key] for rates in per_class) for key in ("gcr", "ecr", "iou", "dice")},
            "accuracy": _share(right, total),
            "accuracy_homogeneous": _share(right - mixed_right, total - mixed_total),
            "accuracy_mixed": _share(mixed_right, mixed_total),
            "accuracy_unweighted": _share(int(pixels.trace()), labelled),
            **_agreement(margins),
            "coverage": _share(labelled - int(pixels[:, -1].sum()), labelled + overlap.ignored),
        },
        "per_class": dict(zip(scope.classes.values(), per_class, strict=True)),
        "confusion": {"weighted": weighted[:-1].tolist(), "pixels": pixels[:-1].tolist()},
    }


def _matrices(overlap: Overlap, values: Sequence[int], grades: int) -> Array:
    """All pixels and those in mixed tiles, each by grade, expert class and model class, unclassified last."""
    known = np.array([*values, NONE])
    order = known.argsort()
    drawn, predicted = order[known.searchsorted(overlap.cells[:, :2], sorter=order)].T
    matrices = np.zeros((2, grades, known.size, known.size), np.int64)
    matrices[:, overlap.cells[:, 2] - 1, drawn, predicted] = overlap.counts.T
    return matrices


def _margins(counts: Array, weights: Array) -> Margins:
    sums = (counts.diagonal(axis1=1, axis2=2), counts.sum(axis=2), counts.sum(axis=1))
    return Margins(*((weights @ by_grade.astype(object)).tolist() for by_grade in sums))


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _per_class(margins: Margins, weighted: Array) -> list[dict[str, float | None]]:
    totals = weighted.sum(axis=1, keepdims=True)
    mistaken = np.divide(weighted, totals, out=np.zeros_like(weighted), where=totals > 0)
    np.fill_diagonal(mistaken, 0)
    others = max(int(np.count_nonzero(totals)) - 1, 1)
    rates = []
    for index, (right, drawn, predicted) in enumerate(list(zip(*margins, strict=True))[:-1]):
        rates.append(
            {
                "gcr": _share(right, drawn),
                "ecr": ((drawn - right) / drawn + fsum(mistaken[:, index]) / others) / 2 if drawn else None,
                "precision": 0.0 if drawn and not predicted else _share(right, predicted),
                "iou": _share(right, drawn + predicted - right),
                "dice": _share(2 * right, drawn + predicted),
            }
        )
    return rates


def _agreement(margins: Margins) -> dict[str, float | None]:
    _, drawn, predicted = margins
    right, total = sum(margins.right), sum(drawn)
    chance = sum(a * b for a, b in zip(drawn, predicted, strict=True))
    gain = right * total - chance
    spread = (total**2 - sum(a * a for a in drawn)) * (total**2 - sum(b * b for b in predicted))
    surplus = sum(max(a - b, 0) for a, b in zip(drawn, predicted, strict=True))
    if right == total:
        kappa = mcc = 1.0 if total else None
    else:
        kappa = gain / (total**2 - chance)
        mcc = sqrt(gain**2 / spread) * (-1 if gain < 0 else 1) if spread else 0.0
    return {
        "kappa": kappa,
        "mcc": mcc,
        "quantity_disagreement": _share(surplus, total),
        "allocation_disagreement": _share(total - right - surplus, total),
    }


FAMILY = Family(
    "confusion", "Which classes are right, and which are confused?", "usual definitions", SCORES, (OVERLAP,), score
)
