"""Where a model is wrong."""

import numpy as np

from segeval_dist.kernels.jit import Array, i64, kernel, u32, u64
from segeval_dist.kernels.runs import Runs


@kernel
def weigh_errors(
    layers: tuple[Runs, Runs, Runs], same: Array, weights: Array, cells: tuple[int, int, int], side: int
) -> tuple[Array, Array]:
    """For the runs of an expert, a model and the grades. `same` is the model's code for each of the expert's.

    `cells` is the side of a cell, and the block's row and column within the first. Returns each cell's labelled and
    wrong weight; and for each square of `side` pixels and each pair of codes, its pixels and one of them.
    """
    (expert, model, grades), (step, top, left) = layers, cells
    height, width = expert.starts.size - 1, i64(expert.ends[-1])
    columns = np.arange(width + 1)
    cell_of, rest_of, square_of = (columns + left) // step, step - (columns + left) % step, columns // side
    # A change of weight counts for the rest of its cell, and from the next on for whole cells.
    changes = np.zeros(((top + height - 1) // step + 1, cell_of[-1] + 2, 4), np.int64)
    spots = np.zeros(((height - 1) // side + 1, square_of[-2] + 1, same.size, model.codes.max() + 1, 2), np.int64)
    i = j = k = u64(0)
    for row in range(height):
        band, squares = changes[(top + row) // step], spots[row // side]
        stop, begin, last, last_wrong = expert.starts[row + 1], u32(0), 0, 0
        while True:
            weight = wrong = 0
            if i < stop:
                drawn, predicted = u32(expert.codes[i]), u32(model.codes[j])
                weight = weights[u32(grades.codes[k])] * (drawn != 0)
                wrong = weight * (same[drawn] != predicted)
            cell, rest = u64(cell_of[begin]), rest_of[begin]
            band[cell, 0] += (weight - last) * rest
            band[cell, 1] += (wrong - last_wrong) * rest
            band[cell + u64(1), 2] += weight - last
            band[cell + u64(1), 3] += wrong - last_wrong
            if i == stop:
                break
            a, b, c = expert.ends[i], model.ends[j], grades.ends[k]
            square, end = u64(square_of[begin]), min(a, b, c)
            squares[square, drawn, predicted, 0] += i64(end) - i64(begin)
            squares[square, drawn, predicted, 1] = row << 32 | i64(begin)
            begin, last, last_wrong = end, weight, wrong
            i += u64(a == end)
            j += u64(b == end)
            k += u64(c == end)
    return _totals(changes, cell_of[-2] + 1, step), spots


@kernel
def _totals(changes: Array, count: int, step: int) -> Array:
    sums = np.empty((2, len(changes), count), np.int64)
    for kind in range(2):
        for row in range(len(changes)):
            whole = 0
            for cell in range(count):
                whole += changes[row, cell, kind + 2]
                sums[kind, row, cell] = changes[row, cell, kind] + whole * step
    return sums
