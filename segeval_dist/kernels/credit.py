"""The credit that a model's boundary pixels earn from the expert's that they claim."""

import numpy as np

from segeval_dist.kernels.jit import Array, inlined, kernel, u32, u64
from segeval_dist.window import Cells

# The claims on one expert pixel, with g = exp(−(d·W)²) for each: their number, Σ g, max g and max (1 − g).
CLAIM_COLUMNS = 4
CLAIMS, CLOSENESS, CLOSEST, FARTHEST = range(CLAIM_COLUMNS)

# Sums over expert pixels, followed by the credit earned at each grade.
UNEARNED, UNEARNED_PEAK, EARNED = range(3)

# Terms are added in short batches, so that rounding does not grow with the size of a block.
BATCH = 256


@inlined
def _larger(first: float, second: float) -> float:
    """One instruction, where `max` also minds NaN."""
    return first if first > second else second


@kernel
def certain(rows: Array, columns: Array, distances: Array, unseen: tuple[int, int, int, int]) -> Array:
    """Which points are closer to their nearest target than to any unseen row or column."""
    top, left, bottom, right = unseen
    settled = np.empty(distances.size, np.bool_)
    for point in range(distances.size):
        gap = min(rows[point] - top, bottom - rows[point], columns[point] - left, right - columns[point])
        settled[point] = distances[point] < gap * gap
    return settled


@kernel
def add_claims(
    nearest: Array,
    distances: Array,
    settled: Array,
    grades: Array,
    weights: Array,
    table: Array,
    claims: Array,
) -> None:
    """`table[grade, d²]` holds g for the short distances, which are most of them."""
    flat = claims.reshape(-1)
    for point in range(nearest.size):
        if not settled[point]:
            continue
        target, distance = u32(nearest[point]), u64(distances[point])
        grade = grades[target]
        if distance < u64(table.shape[1]):
            closeness = table[grade, distance]
        else:
            exponent = distance * weights[grade] ** 2
            closeness = np.exp(-exponent) if exponent < 746 else 0.0
        at = target * u64(CLAIM_COLUMNS)
        flat[at + u64(CLAIMS)] += 1
        flat[at + u64(CLOSENESS)] += closeness
        flat[at + u64(CLOSEST)] = _larger(flat[at + u64(CLOSEST)], closeness)
        flat[at + u64(FARTHEST)] = _larger(flat[at + u64(FARTHEST)], 1 - closeness)


@kernel
def sum_credit(
    claims: Array, rows: Array, columns: Array, grades: Array, keep: Array, weights: Array, cells: Cells
) -> tuple[Array, Array, float, float]:
    """For the targets not kept: the sums of each batch, those of each cell, max (W·g/n) and max ((1 − g)·n).

    A cell's are Σ W, Σ W·credit and Σ (1 − credit).
    """
    sums, by_cell = (
        np.zeros((EARNED + weights.size, grades.size // BATCH + 1)),
        np.zeros((cells.rows * cells.columns, 3)),
    )
    best = worst = 0.0
    for batch in range(sums.shape[1]):
        unearned = unearned_peak = 0.0
        for target in range(u64(batch * BATCH), u64(min((batch + 1) * BATCH, grades.size))):
            if keep[target]:
                continue
            count, closeness, grade = claims[target, CLAIMS], claims[target, CLOSENESS], grades[target]
            share, weight = 1 / _larger(count, 1.0), weights[grade]
            sums[u64(EARNED + grade), batch] += closeness * share
            unearned += count - closeness * share
            unearned_peak += (count - closeness) * count
            best = _larger(best, weight * claims[target, CLOSEST] * share)
            worst = _larger(worst, claims[target, FARTHEST] * count)
            cell = u32(int(rows[target] * cells.scales[0]) * cells.columns + int(columns[target] * cells.scales[1]))
            by_cell[cell, 0] += weight
            by_cell[cell, 1] += weight * closeness * share
            by_cell[cell, 2] += count - closeness * share
        sums[UNEARNED, batch], sums[UNEARNED_PEAK, batch] = unearned, unearned_peak
    return sums, by_cell, best, worst
