"""Nearest-neighbour sampling through positions that are interpolated on a lattice."""

import numpy as np

from segeval_dist.kernels.jit import Array, inlined, kernel, u32, u64

# The side of a square of the lattice, in pixels. Each has 3 × 3 nodes.
SQUARE = 128
OUTSIDE = -1

Bounds = tuple[int, int, int, int]


@inlined
def _parabola(first: float, middle: float, last: float) -> tuple[float, float]:
    """The linear and quadratic terms, by pixel, of the curve through three nodes."""
    return (4 * middle - 3 * first - last) / SQUARE, 2 * (first - 2 * middle + last) / SQUARE**2


@inlined
def _along_row(nodes: Array, axis: int, row: int, square: int) -> tuple[float, float, float]:
    """One coordinate along a row of a square, as a polynomial in the column."""
    node, offset = 2 * (row // SQUARE), row % SQUARE
    left = _down(nodes, axis, node, 2 * square, offset)
    linear, quadratic = _parabola(
        left, _down(nodes, axis, node, 2 * square + 1, offset), _down(nodes, axis, node, 2 * square + 2, offset)
    )
    return left, linear, quadratic


@inlined
def _down(nodes: Array, axis: int, row: int, column: int, offset: int) -> float:
    linear, quadratic = _parabola(nodes[axis, row, column], nodes[axis, row + 1, column], nodes[axis, row + 2, column])
    return float(nodes[axis, row, column] + offset * (linear + offset * quadratic))


@kernel
def interpolate_cells(
    nodes: Array, top: int, left: int, height: int, width: int, source_height: int, source_width: int
) -> tuple[Array, Array]:
    """The source cell of each pixel of a window that starts at (`top`, `left`) in the first square."""
    rows, columns = np.empty((height, width), np.int32), np.empty((height, width), np.int32)
    for row in range(height):
        for square in range(nodes.shape[2] // 2):
            y0, y1, y2 = _along_row(nodes, 0, top + row, square)
            x0, x1, x2 = _along_row(nodes, 1, top + row, square)
            start = square * SQUARE - left
            for column in range(max(start, 0), min(start + SQUARE, width)):
                offset = np.float64(np.int32(column - start))
                y, x = y0 + offset * (y1 + offset * y2), x0 + offset * (x1 + offset * x2)
                inside = (y >= 0) & (y < source_height) & (x >= 0) & (x < source_width)
                rows[row, u64(column)] = np.int32(y if inside else OUTSIDE)
                columns[row, u64(column)] = np.int32(x if inside else OUTSIDE)
    return rows, columns


@kernel
def bounds_of(rows: Array, columns: Array, part: Bounds) -> Bounds:
    """The window of the source that holds the cells of a part."""
    # As an unsigned number, OUTSIDE is never the least.
    top = left = u32(2**31)
    bottom = right = np.int32(OUTSIDE)
    for row in range(part[0], part[2]):
        for column in range(u64(part[1]), u64(part[3])):
            y, x = rows[row, column], columns[row, column]
            top, left, bottom, right = min(top, u32(y)), min(left, u32(x)), max(bottom, y), max(right, x)
    return top, left, int(bottom) + 1, int(right) + 1


@kernel
def gather(source: Array, top: int, left: int, rows: Array, columns: Array, part: Bounds, values: Array) -> None:
    for row in range(part[0], part[2]):
        for column in range(u64(part[1]), u64(part[3])):
            if rows[row, column] != OUTSIDE:
                values[row, column] = source[u64(rows[row, column] - top), u64(columns[row, column] - left)]
