"""Boundary pixels, from the runs of adjacent rows."""

import numpy as np

from segeval_dist.kernels.jit import Array, inlined, kernel
from segeval_dist.kernels.runs import GRADE_BITS, GRADE_MASK, Runs, grown


@kernel
def boundary_pixels(runs: Runs, height: int, width: int) -> tuple[Array, Array, Array]:
    """The rows, columns and grades of the boundary pixels in the first `height` rows and `width` columns.

    They come in reading order. The grade is the least sure among the pixel and its differing neighbours.
    """
    full_width = np.int64(runs.ends[-1])
    most = (height + 1) * (full_width + 1)
    rows = np.empty(min(2 * runs.ends.size + 2 * full_width, most), np.int32)
    columns, grades = np.empty(rows.size, np.int32), np.empty(rows.size, np.uint8)
    row = count = np.int64(0)
    while True:
        row, count = _scan_rows(runs, row, count, height, width, rows, columns, grades)
        if row == height:
            return rows[:count], columns[:count], grades[:count]
        capacity = min(4 * rows.size, most)
        rows, columns = grown(rows, count, capacity), grown(columns, count, capacity)
        grades = grown(grades, count, capacity)


@inlined
def _differ(code: int, other: int) -> bool:
    return ((code ^ other) >> GRADE_BITS != 0) & (code != 0) & (other != 0)


@kernel
def _scan_rows(
    runs: Runs,
    row: np.int64,
    found: np.int64,
    height: int,
    width: int,
    rows: Array,
    columns: Array,
    grades: Array,
) -> tuple[np.int64, np.int64]:
    """Scan from `row` on while there is room. Return the first row not done, and the pixels found."""
    starts, ends, codes = runs
    one, count = np.uint64(1), np.uint64(found)
    while row < height and np.int64(count) + ends[-1] < rows.size:
        # The image's last row is compared with itself, which finds nothing.
        i, j = np.uint64(starts[row]), np.uint64(starts[min(row + 1, starts.size - 2)])
        stop, first, begin = np.uint64(starts[row + 1]), count, 0
        while i < stop:
            end, end_below = ends[i], ends[j]
            code, below = codes[i], codes[j]
            last = np.int64(min(end, end_below)) - 1
            i += np.uint64(end <= end_below)
            j += np.uint64(end_below <= end)
            right = codes[min(i, stop - one)]
            differs_below, differs_right = _differ(code, below), _differ(code, right)
            grade = max(code & GRADE_MASK, (below & GRADE_MASK) * differs_below)
            column = last - (last - begin) * differs_below
            while column < last:
                columns[count], grades[count] = column, grade
                count, column = count + one, column + 1
            # Written always and kept only if it is a boundary: a branch here would be mispredicted.
            columns[count], grades[count] = last, max(grade, (right & GRADE_MASK) * differs_right)
            count += np.uint64(differs_below | differs_right)
            begin = last + 1
        if count > first and columns[count - one] >= width:
            count -= one
        for index in range(first, count):
            rows[index] = row
        row += 1
    return row, np.int64(count)
