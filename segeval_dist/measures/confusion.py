"""The confusion family: a matrix weighted by the experts' certainty (Martin 2006), and its rates."""

from collections.abc import Sequence
from fractions import Fraction
from functools import cache
from math import lcm
from typing import Any

import numpy as np

from segeval_dist.blocks.labels import NONE
from segeval_dist.kernels.jit import Array
from segeval_dist.measures.draws import Draws, Key, Resampled, effective
from segeval_dist.measures.family import Family, Scope, Score
from segeval_dist.measures.overlap import GRADE, OVERLAP, PLACE, Overlap
from segeval_dist.measures.rates import Sums, class_rates, overall_rates, share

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


# Draws are scored in batches of about this many matrix entries.
BATCH_ENTRIES = 1 << 22


def score(scope: Scope) -> dict[str, Any]:
    return score_many([scope])[0]


def score_overlap(overlap: Overlap, scope: Scope) -> dict[str, Any]:
    return score_overlaps([(overlap, scope)])[0]


def score_many(scopes: Sequence[Scope]) -> list[dict[str, Any]]:
    return score_overlaps([(Overlap.stack(scope.of(OVERLAP).values()), scope) for scope in scopes])


def score_overlaps(tables: Sequence[tuple[Overlap, Scope]]) -> list[dict[str, Any]]:
    """Many at once, which costs little more than one. The scopes have the same classes."""
    if not tables:
        return []
    each, matrices = zip(*(_sums(*table) for table in tables), strict=True)
    sums, names = Sums(*map(np.array, zip(*each, strict=True))), tables[0][1].classes.values()
    by_class = class_rates(sums)
    overall, rates = (
        {key: np.where(values == values, values, np.array(None)).tolist() for key, values in own.items()}
        for own in (overall_rates(sums, by_class), by_class)
    )
    return [
        {
            "scores": {key: own[row] for key, own in overall.items()},
            "per_class": {name: {key: own[row][at] for key, own in rates.items()} for at, name in enumerate(names)},
            "confusion": matrix,
        }
        for row, matrix in enumerate(matrices)
    ]


def _sums(overlap: Overlap, scope: Scope) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """A row of each of `Sums`, and the matrices."""
    rules, size = scope.rules, len(scope.classes) + 1
    scored, graded = overlap.scored(rules), len(rules.weights)
    # Sorted, so that the weighted sums round alike in any order of blocks.
    found, index = np.unique(_entries(scored, scope) * graded + scored.keys[:, GRADE] - 1, return_inverse=True)
    entries, grades = np.divmod(found, graded)
    rows, columns = np.divmod(entries, size)
    # Exact in doubles, as there are fewer than 2^53 pixels.
    counts, mixed = (np.bincount(index, column, found.size) for column in scored.counts.T)
    is_right, whole_weights = rows == columns, np.array(_whole_weights(rules.weights), object)

    def exactly(amounts: Array, places: Any, count: int) -> Any:
        by_grade = np.bincount(grades * count + places, amounts, graded * count).astype(np.int64)
        return whole_weights @ by_grade.reshape(graded, count).astype(object)

    right, drawn = exactly(counts * is_right, rows, size), exactly(counts, rows, size)
    predicted = exactly(counts, columns, size)
    mixed_wrong, mixed_right = exactly(mixed, is_right, 2)
    weighted = np.bincount(entries, counts * rules.weight_of[1:][grades], size**2).reshape(size, size) / rules.tile**2
    pixels = np.bincount(entries, counts, size**2).reshape(size, size).astype(np.int64)
    totals = weighted.sum(axis=1, keepdims=True)
    mistaken = weighted / np.where(totals, totals, 1)
    np.fill_diagonal(mistaken, 0)
    in_mixed = [mixed_right, mixed_right + mixed_wrong]
    unweighted, covered = [pixels.trace(), pixels.sum()], [pixels[:, :-1].sum(), overlap.counts[:, 0].sum()]
    matrices = {"weighted": _listed(weighted[:-1]), "pixels": _listed(pixels[:-1])}
    return (right, drawn, predicted, mistaken.sum(axis=0), in_mixed, unweighted, covered), matrices


@cache
def _whole_weights(weights: tuple[Fraction, ...]) -> list[int]:
    """In the same proportions."""
    denominator = lcm(*(weight.denominator for weight in weights))
    return [weight.numerator * denominator // weight.denominator for weight in weights]


def _listed(matrix: Array) -> list[list[Any]]:
    """Zeros are one object, and rows of them one list. With many classes and images, they would take gigabytes."""
    zero, filled = matrix.dtype.type(0).item(), matrix != 0
    values, blank = np.empty(matrix.shape, object), [zero] * matrix.shape[1]
    values.fill(zero)
    values[filled] = matrix[filled]
    return [values[row].tolist() if used else blank for row, used in enumerate(filled.sum(axis=1).tolist())]


def _entries(overlap: Overlap, scope: Scope) -> Array:
    """Each key's place in a flat square matrix of the classes, with the unclassified last."""
    known = np.array([*scope.classes, NONE])
    order = known.argsort()
    drawn, predicted = order[known[order].searchsorted(overlap.keys[:, :2])].T
    return np.asarray(drawn * known.size + predicted)


def resample(scope: Scope, draws: Draws) -> dict[Key, Resampled]:
    from scipy.sparse import csr_array

    tallies, size = scope.of(OVERLAP), len(scope.classes) + 1
    if not tallies:
        return {}
    overlap = Overlap.stack(tallies.values())
    units = np.concatenate([draws.units_of[image][own.keys[:, PLACE]] for (image, _), own in tallies.items()])
    entries = _entries(overlap, scope)
    (rows, columns), (pixels, mixed) = np.divmod(entries, size), overlap.counts.T
    is_right, is_classified = rows == columns, columns < size - 1
    counted = is_classified | (not scope.rules.ignore_unclassified)
    # Whole numbers add up exactly, whatever the order of the blocks. Kappa would magnify any rounding.
    whole = _whole_weights(scope.rules.weights)
    weight_of = np.array([0, *whole], np.float64) if max(whole) < 1 << 53 else scope.rules.weight_of
    weights = weight_of[overlap.keys[:, GRADE]] * counted

    def by_unit(amounts: Array, places: Any = 0, count: int = 1) -> Array:
        return np.bincount(units * count + places, amounts, draws.units * count).reshape(draws.units, count)

    weighted = weights * pixels
    right, drawn, predicted = (
        by_unit(weighted * is_right, rows, size),
        by_unit(weighted, rows, size),
        by_unit(weighted, columns, size),
    )
    shares = [(weights * mixed, is_right), (pixels * counted, is_right), (pixels, is_classified)]
    pairs = [np.hstack([by_unit(amounts * chosen), by_unit(amounts)]) for amounts, chosen in shares]
    kinds, kind_of = np.unique(entries[~is_right], return_inverse=True)
    mistakes = csr_array((weighted[~is_right], (kind_of, units[~is_right])), (kinds.size, draws.units))
    into = csr_array((np.ones(kinds.size), (kinds % size, np.arange(kinds.size))), (size, kinds.size))
    totals = draws.totals(drawn)
    batches = np.array_split(np.arange(len(totals)), min(kinds.size * len(totals) // BATCH_ENTRIES + 1, len(totals)))
    alarms = [into @ np.nan_to_num(share(mistakes @ draws.counts[at].T, totals[at].T[kinds // size])) for at in batches]
    sums = Sums(
        draws.totals(right),
        totals,
        draws.totals(predicted),
        np.hstack(alarms).T,
        *(draws.totals(own) for own in pairs),
    )
    by_class = class_rates(sums)
    behind = {"gcr": drawn, "ecr": drawn, "precision": predicted, "iou": drawn + predicted, "dice": drawn + predicted}
    sizes = {"accuracy_mixed": pairs[0][:, 1], "accuracy_homogeneous": drawn.sum(axis=1) - pairs[0][:, 1]}
    resampled: dict[Key, Resampled] = {
        key: Resampled(values, float(effective(sizes.get(key, drawn.sum(axis=1)))))
        for key, values in overall_rates(sums, by_class).items()
    }
    for key, values in by_class.items():
        own = zip(scope.classes.values(), values.T, effective(behind[key]).tolist(), strict=False)
        resampled |= {(name, key): Resampled(drawn_values, count) for name, drawn_values, count in own}
    return resampled


FAMILY = Family(
    "confusion",
    "Which classes are right, and which are confused?",
    "usual definitions",
    SCORES,
    (OVERLAP,),
    score,
    resample,
    score_many=score_many,
)
