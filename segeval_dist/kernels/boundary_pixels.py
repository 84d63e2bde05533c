"""Boundary pixels and their grades, from the runs of adjacent rows."""

import numpy as np

from segeval_dist.kernels import simd
from segeval_dist.kernels.jit import Array, i64, inlined, kernel, u64
from segeval_dist.kernels.runs import Runs, grown
from segeval_dist.kernels.simd import WORD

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
    # Of two rows: a bit for the end of each run, and for each word of them the run that it starts in.
    marks = np.empty((2, ends[-1] // WORD + 1), np.uint64)
    firsts = np.empty(marks.shape, np.uint32)
    point, marked = u64(0), -1
    while point < u64(rows.size):
        row = rows[point]
        for line in range(max(row, marked + 1), row + 2):
            _mark_ends(grades, min(line, starts.size - 2), marks[line & 1], firsts[line & 1])
        marked, upper, lower = row + 1, u64(row & 1), u64(~row & 1)
        while point < u64(rows.size) and rows[point] == row:
            column, others = u64(columns[point]), u64(neighbours[point])
            word, after = column // u64(WORD), ~column % u64(WORD)
            here = u64(firsts[upper, word] + simd.count_bits(marks[upper, word] << after))
            below = u64(firsts[lower, word] + simd.count_bits(marks[lower, word] << after))
            right = here + (u64(u64(ends[here]) == column + u64(1)) & others)
            result[point] = max(codes[here], codes[right], codes[below] & -i64(others // u64(BELOW)))
            point += u64(1)
    return result


@inlined
def _mark_ends(runs: Runs, row: int, marks: Array, firsts: Array) -> None:
    for word in range(marks.size):
        marks[word] = 0
    for run in range(u64(runs.starts[row]), u64(runs.starts[row + 1])):
        end = u64(runs.ends[run])
        marks[end // u64(WORD)] |= u64(1) << end % u64(WORD)
    first = i64(runs.starts[row])
    for word in range(marks.size):
        firsts[word], first = first, first + simd.count_bits(marks[word])
