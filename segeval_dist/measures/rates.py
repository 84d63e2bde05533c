"""The confusion family's formulas, for many matrices at once: the one observed, or each draw of the bootstrap.

Whole numbers of any size may be given as objects, so that each rate is rounded once. Undefined is NaN.
"""

from typing import Any, NamedTuple

import numpy as np

from segeval_dist.kernels.jit import Array


class Sums(NamedTuple):
    """Each has a row for each matrix."""

    # Weighted, by class with the unclassified last.
    right: Array
    drawn: Array
    predicted: Array
    alarms: Array  # Σ over the other classes of their share that was taken for this one
    # Right, and all.
    mixed: Array
    unweighted: Array
    covered: Array


def share(part: Any, whole: Any) -> Array:
    undefined = whole == 0
    if not np.any(undefined):
        return np.asarray(part / whole, np.float64)
    return np.asarray(np.where(undefined, np.nan, part / np.where(undefined, 1, whole)), np.float64)


def class_rates(sums: Sums) -> dict[str, Array]:
    right, drawn, predicted, alarms = (by_class[:, :-1] for by_class in sums[:4])
    others = np.maximum((drawn != 0).sum(axis=1, keepdims=True) - 1, 1)
    return {
        "gcr": share(right, drawn),
        "ecr": (share(drawn - right, drawn) + alarms / others) / 2,
        "precision": np.where((drawn != 0) & (predicted == 0), 0, share(right, predicted)),
        "iou": share(right, drawn + predicted - right),
        "dice": share(2 * right, drawn + predicted),
    }


def overall_rates(sums: Sums, by_class: dict[str, Array]) -> dict[str, Array]:
    drawn, predicted = sums.drawn, sums.predicted
    right, total, (mixed_right, mixed) = sums.right.sum(axis=1), drawn.sum(axis=1), sums.mixed.T
    chance, surplus = (drawn * predicted).sum(axis=1), np.maximum(drawn - predicted, 0).sum(axis=1)
    gain = right * total - chance
    spread = (total**2 - (drawn**2).sum(axis=1)) * (predicted.sum(axis=1) ** 2 - (predicted**2).sum(axis=1))
    mcc = np.sqrt(np.abs(np.nan_to_num(share(gain**2, spread)))) * np.where(gain < 0, -1, 1)
    perfect = np.where(total == 0, np.nan, 1)
    return {
        **{f"mean_{key}": _mean(by_class[key]) for key in ("gcr", "ecr", "iou", "dice")},
        "accuracy": share(right, total),
        "accuracy_homogeneous": share(right - mixed_right, total - mixed),
        "accuracy_mixed": share(mixed_right, mixed),
        "accuracy_unweighted": share(*sums.unweighted.T),
        "kappa": np.where(right == total, perfect, share(gain, total**2 - chance)),
        "mcc": np.where(right == total, perfect, mcc),
        "quantity_disagreement": share(surplus, total),
        "allocation_disagreement": share(total - right - surplus, total),
        "coverage": share(*sums.covered.T),
    }


def _mean(rates: Array) -> Array:
    return share(np.nansum(rates, axis=1), (rates == rates).sum(axis=1))
