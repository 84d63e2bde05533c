"""The outermost rows and columns of a block, which its neighbours need for the seams."""

import numpy as np

from segeval_dist.kernels.jit import Array, kernel
from segeval_dist.kernels.runs import GRADE_BITS, GRADE_MASK, Runs

# A line has one row for each run, and these columns.
LENGTH, VALUE, GRADE = range(3)


@kernel
def sides(runs: Runs, palette: Array) -> tuple[Array, Array, Array, Array]:
    """The top, left, bottom and right lines."""
    height = runs.starts.size - 1
    return (
        _row(runs, 0, palette),
        _column(runs, np.bool_(False), palette),
        _row(runs, height - 1, palette),
        _column(runs, np.bool_(True), palette),
    )


@kernel
def _row(runs: Runs, row: int, palette: Array) -> Array:
    first = np.int64(runs.starts[row])
    line = np.empty((runs.starts[row + 1] - first, 3), np.int64)
    begin = 0
    for index in range(len(line)):
        end, code = np.int64(runs.ends[first + index]), runs.codes[first + index]
        line[index, LENGTH] = end - begin
        line[index, VALUE] = palette[code >> GRADE_BITS]
        line[index, GRADE] = code & GRADE_MASK
        begin = end
    return line


@kernel
def _column(runs: Runs, last: np.bool_, palette: Array) -> Array:
    line = np.empty((runs.starts.size - 1, 3), np.int64)
    count, previous = 0, -1
    for row in range(len(line)):
        code = runs.codes[np.int64(runs.starts[row + last]) - last]
        if code != previous:
            line[count, LENGTH] = 0
            line[count, VALUE] = palette[code >> GRADE_BITS]
            line[count, GRADE] = code & GRADE_MASK
            count, previous = count + 1, code
        line[count - 1, LENGTH] += 1
    return line[:count].copy()
