"""Points sorted along a Z-shaped curve, so that neighbours in the array are neighbours on the grid."""

from typing import NamedTuple

import numpy as np

from segeval_dist.kernels.jit import Array, i64, inlined, kernel, u32, u64
from segeval_dist.kernels.simd import LANES

CELL_BITS = 5
DIGIT_BITS = 14


class ZOrder(NamedTuple):
    rows: Array  # int32, with `LANES` spare elements so that a vector can be loaded at any point
    columns: Array
    origins: Array  # int32: where each point stood before
    cells: Array  # int64: the place of each point's cell along the curve


@inlined
def _spread(value: int) -> int:
    """Move bit `k` to bit `2k`."""
    value = (value | value << 16) & 0x0000FFFF0000FFFF
    value = (value | value << 8) & 0x00FF00FF00FF00FF
    value = (value | value << 4) & 0x0F0F0F0F0F0F0F0F
    value = (value | value << 2) & 0x3333333333333333
    return (value | value << 1) & 0x5555555555555555


@kernel
def z_order(rows: Array, columns: Array) -> ZOrder:
    """A stable radix sort by cell."""
    count = rows.size
    top = left = np.int32(2**31 - 1)
    for point in range(count):
        top, left = min(top, rows[point]), min(left, columns[point])
    cells, index = np.empty(count, np.int64), np.empty(count, np.int32)
    highest = 0
    for point in range(count):
        row, column = (rows[point] - top) >> CELL_BITS, (columns[point] - left) >> CELL_BITS
        cells[point], index[point] = _spread(row) << 1 | _spread(column), point
        highest |= cells[point]
    shift = i64(0)
    while highest >> shift:
        cells, index = _sort_digit(cells, index, shift, min(highest >> shift, (1 << DIGIT_BITS) - 1))
        shift += DIGIT_BITS
    sorted_rows, sorted_columns = np.empty(count + LANES, np.int32), np.empty(count + LANES, np.int32)
    sorted_rows[count:], sorted_columns[count:] = top, left
    for point in range(count):
        source = u32(index[point])
        sorted_rows[point], sorted_columns[point] = rows[source], columns[source]
    return ZOrder(sorted_rows, sorted_columns, index, cells)


@kernel
def _sort_digit(cells: Array, index: Array, shift: int, largest: int) -> tuple[Array, Array]:
    mask = (1 << DIGIT_BITS) - 1
    slots = np.zeros(largest + 1, np.uint32)
    for cell in cells:
        slots[(cell >> shift) & mask] += 1
    total = 0
    for digit in range(slots.size):
        slots[digit], total = total, total + slots[digit]
    sorted_cells, sorted_index = np.empty(cells.size, np.int64), np.empty(cells.size, np.int32)
    for point in range(cells.size):
        digit = (cells[point] >> shift) & mask
        slot = slots[digit]
        sorted_cells[slot], sorted_index[slot] = cells[point], index[point]
        slots[digit] = slot + 1
    return sorted_cells, sorted_index


@kernel
def groups(cells: Array, level: int, most: int) -> Array:
    """The bounds of groups of at most `most` consecutive points in one square of 2^`level` cells a side."""
    bounds = np.empty(cells.size + 1, np.uint32)
    count, first, previous = u64(0), 0, -1
    for point in range(cells.size):
        square = cells[point] >> 2 * level
        opens = (square != previous) | (point - first == most)
        bounds[count] = point
        count += u64(opens)
        first, previous = point if opens else first, square
    bounds[count] = cells.size
    return bounds[: i64(count) + 1]
