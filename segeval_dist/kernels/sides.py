"""The outermost rows and columns of a block, which its neighbours need for the seams."""

import numpy as np

from segeval_dist.kernels.jit import Array, i64, kernel
from segeval_dist.kernels.runs import Runs

# A line has one row for each run, and these columns.
LENGTH, VALUE = range(2)


@kernel
def sides(runs: Runs, palette: Array) -> tuple[Array, Array, Array, Array]:
    """The top, left, bottom and right lines."""
    top, bottom = _row(runs, i64(0), palette), _row(runs, runs.starts.size - 2, palette)
    return top, _column(runs, i64(0), palette), bottom, _column(runs, i64(1), palette)


@kernel
def _row(runs: Runs, row: int, palette: Array) -> Array:
    first = i64(runs.starts[row])
    line = np.empty((runs.starts[row + 1] - first, 2), np.int64)
    begin = i64(0)
    for index in range(len(line)):
        end = i64(runs.ends[first + index])
        line[index, LENGTH], line[index, VALUE] = end - begin, palette[runs.codes[first + index]]
        begin = end
    return line


@kernel
def _column(runs: Runs, last: int, palette: Array) -> Array:
    line = np.empty((runs.starts.size - 1, 2), np.int64)
    count, previous = 0, -1
    for row in range(len(line)):
        code = runs.codes[runs.starts[row + last] - last]
        if code != previous:
            line[count, LENGTH], line[count, VALUE] = 0, palette[code]
            count, previous = count + 1, code
        line[count - 1, LENGTH] += 1
    return line[:count].copy()
