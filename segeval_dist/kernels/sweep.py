"""The nearest target of each query that has one close by, which most do.

A line moves down the rows, and knows each column's last target above it and next one below. A query compares the
columns around its own, `WORD` at a time. That needs no sorting and no tree, but its cost grows with the distance.
"""

from typing import Any

import numpy as np

from segeval_dist.kernels import simd
from segeval_dist.kernels.jit import Array, i64, inlined, kernel, u64
from segeval_dist.kernels.simd import WORD

# Rows are held in 16 bits, with room for those that stand for no target.
MOST_SIDE = 1 << 14
# How far a query looks in each of its three tries. The first, which is enough for most, works in 16 bits.
FIRST, SECOND, REACH = (WORD * words // 2 - 1 for words in (1, 3, 15))
LEFT_OVER = -1
_PLACES = np.arange(WORD, dtype=np.int16)
_WIDE_PLACES = _PLACES.astype(np.int32)


@kernel
def sweep(
    rows: Array, columns: Array, query_rows: Array, query_columns: Array, window: tuple[int, int, int, int]
) -> tuple[Array, Array]:
    """Each query's target and squared distance, or `LEFT_OVER`. Both sets lie in the window, in reading order."""
    top, left = window[0], window[1] - REACH
    width = window[3] + REACH + 1 - left
    # For each column the row of the target above, and `width` further on that of the one below; and which they are.
    line, owners = np.full(2 * width, 32767, np.int16), np.zeros(2 * width, np.int32)
    line[:width] = -MOST_SIDE
    next_rows, next_owners = np.empty(rows.size, np.int16), np.empty(rows.size, np.int32)
    for count in range(rows.size):
        target = u64(rows.size - 1 - count)
        below = u64(columns[target] - left + width)
        next_rows[target], next_owners[target] = line[below], owners[below]
        line[below], owners[below] = rows[target] - top, target
    nearest, distances = np.empty(query_rows.size, np.int32), np.empty(query_rows.size, np.int32)
    places, wide_places = simd.load_word(_PLACES, 0), simd.load_word(_WIDE_PLACES, 0)
    # Once the far queries have cost as much as a tree would, they are left to one.
    passed, tries_left = u64(0), (rows.size + query_rows.size) // 32 + 256
    for query in range(query_rows.size):
        row, middle = query_rows[query] - top, query_columns[query] - left
        while passed < u64(rows.size) and rows[passed] <= row + top:
            above, below = u64(columns[passed] - left), u64(columns[passed] - left + width)
            line[above], owners[above] = rows[passed] - top, passed
            line[below], owners[below] = next_rows[passed], next_owners[passed]
            passed += u64(1)
        square, down = _look(line, row, middle, FIRST, 6, places)
        if square >= FIRST**2:
            square, down = _look(line, row, middle, SECOND, 8, wide_places)
            if square >= SECOND**2:
                if tries_left:
                    (square, down), tries_left = _look(line, row, middle, REACH, 10, wide_places), tries_left - 1
                if square >= REACH**2 or not tries_left:
                    nearest[query] = LEFT_OVER
                    continue
        across, middle = i64(np.sqrt(np.float32(square - down * down))), middle + width * (down > 0)
        is_left = line[u64(middle - across)] == row + down
        nearest[query], distances[query] = owners[u64(middle + across * (1 - 2 * is_left))], square
    return nearest, distances


@inlined
def _look(line: Array, row: int, middle: int, reach: int, shift: int, places: Any) -> tuple[int, int]:
    """The least squared distance, if it is below `reach`², and how far down the first such target lies."""
    best = simd.either(places, -1)
    for first in range(-reach, reach, WORD):
        up = simd.maximum(simd.minus(simd.load_word(line, middle + first), row), -reach)
        down = simd.minimum(simd.minus(simd.load_word(line, middle + first + (line.size >> 1)), row), reach)
        down = simd.widen(simd.where(simd.at_least(simd.plus(up, down), 0), up, down), places)
        across = simd.minimum(simd.plus(places, first), reach)
        # Together these are d² << shift | down + reach, so one minimum settles ties too.
        vertical = simd.times(down, simd.plus(simd.times(down, 1 << shift), 1))
        horizontal = simd.plus(simd.times(across, simd.times(across, 1 << shift)), reach)
        best = simd.unsigned_minimum(best, simd.capped_plus(vertical, horizontal))
    key = simd.smallest(best)
    return key >> shift, (key & (1 << shift) - 1) - reach
