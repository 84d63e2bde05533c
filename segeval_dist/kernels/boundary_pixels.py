"""Boundary pixels and their grades, from the runs of adjacent rows."""

import numpy as np

from segeval_dist.kernels import simd
from segeval_dist.kernels.jit import Array, i64, inlined, kernel, u32, u64
from segeval_dist.kernels.runs import Runs, grown
from segeval_dist.kernels.simd import LANES

# Which of a pixel's neighbours have another class.
RIGHT, BELOW = 1, 2


@kernel
def boundary_pixels(runs: Runs, height: int, width: int) -> tuple[Array, Array, Array]:
    """The boundary pixels of the first `height` rows and `width` columns: rows, columns and neighbours.

    They come in reading order.
    """
    full_width = i64(runs.ends[-1])
    most = (height + 1) * (full_width + 1)
    rows = np.empty(min(3 * runs.ends.size + 2 * full_width, most), np.int32)
    columns, neighbours = np.empty(rows.size, np.int32), np.empty(rows.size, np.uint8)
    row = count = i64(0)
    while True:
        row, count = _scan_rows(runs, row, count, height, width, rows, columns, neighbours)
        if row == height:
            return rows[:count], columns[:count], neighbours[:count]
        capacity = min(4 * rows.size, most)
        rows, columns = grown(rows, count, capacity), grown(columns, count, capacity)
        neighbours = grown(neighbours, count, capacity)


@inlined
def _differ(code: int, other: int) -> bool:
    return (code != other) & (code != 0) & (other != 0)


@kernel
def _scan_rows(
    runs: Runs,
    row: int,
    found: int,
    height: int,
    width: int,
    rows: Array,
    columns: Array,
    neighbours: Array,
) -> tuple[int, int]:
    """Scan from `row` on while there is room. Return the first row not done, and the pixels found."""
    starts, ends, codes = runs
    one, count = u64(1), u64(found)
    while row < height and i64(count) + ends[-1] < rows.size:
        # The image's last row is compared with itself, which finds nothing.
        i, j = u64(starts[row]), u64(starts[min(row + 1, starts.size - 2)])
        stop, first, begin = u64(starts[row + 1]), count, 0
        while i < stop:
            end, end_below = ends[i], ends[j]
            code, differs_below = codes[i], _differ(codes[i], codes[j])
            last = i64(min(end, end_below)) - 1
            i += u64(end <= end_below)
            j += u64(end_below <= end)
            differs_right = _differ(code, codes[min(i, stop - one)])
            column = last - (last - begin) * differs_below
            while column < last:
                columns[count], neighbours[count] = column, BELOW
                count, column = count + one, column + 1
            # Written always and kept only if it is a boundary: a branch here would be mispredicted.
            columns[count], neighbours[count] = last, BELOW * differs_below | RIGHT * differs_right
            count += u64(differs_below | differs_right)
            begin = last + 1
        if count > first and columns[count - one] >= width:
            count -= one
        for index in range(first, count):
            rows[index] = row
        row += 1
    return row, i64(count)


@kernel
def least_sure(grades: Runs, rows: Array, columns: Array, neighbours: Array) -> Array:
    """The highest grade code among each pixel, given in reading order, and these of its neighbours."""
    starts, ends, codes = grades
    result = np.empty(rows.size, np.uint8)
    here = below = 0
    for point in range(rows.size):
        row, column = u32(rows[point]), columns[point]
        here = _run_at(ends, max(here, starts[row]), column)
        right = here + ((ends[u64(here)] == column + 1) & (neighbours[point] & RIGHT))
        grade = max(codes[u64(here)], codes[u64(right)])
        if row + 2 < starts.size:
            below = _run_at(ends, max(below, starts[row + 1]), column)
            grade = max(grade, codes[u64(below)] * (neighbours[point] >= BELOW))
        result[point] = grade
    return result


@inlined
def _run_at(ends: Array, run: int, column: int) -> int:
    """The first run from this one on that reaches past the column."""
    while run + LANES <= ends.size:
        past = simd.bits(simd.greater(simd.load(ends, run), column))
        if past:
            return int(run + simd.lowest_bit(past))
        run += LANES
    while ends[run] <= column:
        run += 1
    return run
