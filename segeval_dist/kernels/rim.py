"""Which targets may still be the nearest of a point that has not been seen yet."""

import numpy as np

from segeval_dist.kernels.jit import Array, i64, kernel, u64

# Stands for the side of a region that lies on the image's edge, beyond which there is nothing.
NOWHERE = 2**30


@kernel
def mark_rim(rows: Array, columns: Array, unseen: tuple[int, int, int, int], keep: Array) -> None:
    """Mark the targets, given in reading order, that are nearest to some place outside a rectangle.

    `unseen` is the first row or column outside it, above, left, below and right. The places to which a target
    is nearest form a convex cell, so a cell that reaches outside crosses one of those four lines.
    """
    top, left, bottom, right = rows[0], columns[0], rows[-1], columns[0]
    for target in range(columns.size):
        left, right = min(left, columns[target]), max(right, columns[target])
    # Of the targets in one column only the outermost can be nearest to a line across it; so too for rows.
    in_column = np.full((2, right - left + 1), -1, np.int32)
    in_row = np.full((2, bottom - top + 1), -1, np.int32)
    for last in range(u64(rows.size)):
        first = u64(rows.size) - u64(1) - last
        in_column[0, u64(columns[first] - left)] = in_row[0, u64(rows[first] - top)] = first
        in_column[1, u64(columns[last] - left)] = in_row[1, u64(rows[last] - top)] = last
    for end in range(2):
        if abs(unseen[2 * end]) != NOWHERE:
            _mark_envelope(in_column[end], columns, rows, unseen[2 * end], unseen[1], unseen[3], keep)
        if abs(unseen[2 * end + 1]) != NOWHERE:
            _mark_envelope(in_row[end], rows, columns, unseen[2 * end + 1], unseen[0], unseen[2], keep)


@kernel
def _mark_envelope(candidates: Array, along: Array, across: Array, line: int, low: int, high: int, keep: Array) -> None:
    """Mark the candidates that are nearest somewhere from `low` to `high` on a line.

    Their squared distances are parabolas along it, and the nearest form the lower envelope.
    """
    slack = 1e-3  # rounding may keep a target too many, never one too few
    members, heights = np.empty(candidates.size, np.int32), np.empty(candidates.size, np.int64)
    begins = np.empty(candidates.size + 1)
    count = 0
    for target in _hopeful(candidates, across, line):
        position, offset = i64(along[target]), across[target] - line
        height = position * position + offset * offset
        begin = -np.inf
        while count:
            begin = (height - heights[count - 1]) / (2 * (position - along[members[count - 1]]))
            if begin >= begins[count - 1] - slack:
                break
            count -= 1
        members[count], heights[count], begins[count] = target, height, begin
        count += 1
    begins[count] = np.inf
    for member in range(count):
        if begins[member] <= high + 1 and begins[member + 1] >= low - 1:
            keep[members[member]] = True


@kernel
def _hopeful(candidates: Array, across: Array, line: int) -> Array:
    """Without the −1s, and without most of those that lose everywhere to one of a pair on either side."""
    squares, lost = np.empty(candidates.size), np.empty(candidates.size, np.bool_)
    for at in range(candidates.size):
        lost[at] = candidates[at] < 0
        squares[at] = np.inf if lost[at] else float(across[u64(candidates[at])] - line) ** 2
    for step in (1, 4, 16, 64):
        before, middle, after, losing = squares, squares[step:], squares[2 * step :], lost[step:]
        for at in range(after.size):
            losing[at] |= middle[at] * (2 - 1e-9) > before[at] + after[at] + 2 * step**2
    hopeful, count = np.empty(candidates.size + 1, np.int32), u64(0)
    for at in range(candidates.size):
        hopeful[count], count = candidates[at], count + u64(not lost[at])
    return hopeful[: i64(count)]


@kernel
def mark_near(rows: Array, columns: Array, window: tuple[int, int, int, int], keep: Array) -> None:
    """Mark every target that can be the nearest of a pixel in the window, and a few more."""
    top, left, bottom, right = window
    row, column = (top + bottom) / 2, (left + right) / 2
    closest = np.inf
    for target in range(rows.size):
        closest = min(closest, (rows[target] - row) ** 2 + (columns[target] - column) ** 2)
    reach = (np.sqrt(closest) + np.hypot(bottom - top, right - left) + 1) ** 2
    for target in range(rows.size):
        keep[target] |= (rows[target] - row) ** 2 + (columns[target] - column) ** 2 <= reach
