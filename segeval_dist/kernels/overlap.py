"""Counts of the pixels that each expert label shares with each model label."""

import numpy as np

from segeval_dist.kernels.jit import Array, i64, inlined, kernel, u32, u64
from segeval_dist.kernels.runs import Runs

# Two counts share one integer, so that a run costs one addition: its pixels, and above them the mixed ones.
MIXED_SHIFT = 32


@kernel
def count_overlap(expert: Runs, model: Runs, grades: Runs, tile: int, counts: Array) -> None:
    """Add to `counts[expert label, model label, grade]` its pixels, and those of them in mixed tiles."""
    height, width = expert.starts.size - 1, i64(expert.ends[-1])
    tile_of = np.empty(width, np.uint32)
    for column in range(width):
        tile_of[column] = u32(column) // u32(tile)
    before = np.arange(width + 1)
    i = j = k = u64(0)
    for top in range(0, height, tile):
        bottom = min(top + tile, height)
        if tile > 1:
            _count_columns(_mixed_tiles(expert, top, bottom, tile_of, len(counts)), tile, before)
        for row in range(top, bottom):
            stop, counted = expert.starts[row + 1], 0
            while i < stop:
                a, b, c = expert.ends[i], model.ends[j], grades.ends[k]
                reached = before[min(a, b, c)]
                cell = u32(expert.codes[i]), u32(model.codes[j]), u32(grades.codes[k])
                counts[cell] += reached - counted
                counted = reached
                i += u64(a <= min(b, c))
                j += u64(b <= min(a, c))
                k += u64(c <= min(a, b))


@inlined
def _mixed_tiles(expert: Runs, top: int, bottom: int, tile_of: Array, labels: int) -> Array:
    """One bit for each tile of these rows: whether it holds more than one label."""
    words = (i64(tile_of[-1]) >> 6) + 1
    tiles_of = np.zeros((labels, words), np.int64)
    for row in range(top, bottom):
        begin = u32(0)
        for run in range(expert.starts[row], expert.starts[row + 1]):
            label, end = u32(expert.codes[run]), expert.ends[run]
            first, last = i64(tile_of[begin]), i64(tile_of[u32(end - 1)])
            word, bits = first >> 6, -1 << (first & 63)
            while word < last >> 6:
                tiles_of[label, word] |= bits
                word, bits = word + 1, -1
            tiles_of[label, word] |= bits & ~(-2 << (last & 63))
            begin = end
    seen, mixed = np.zeros(words, np.int64), np.zeros(words, np.int64)
    for other in range(1, labels):
        for word in range(words):
            mixed[word] |= seen[word] & tiles_of[other, word]
            seen[word] |= tiles_of[other, word]
    return mixed


@inlined
def _count_columns(mixed: Array, tile: int, before: Array) -> None:
    """Set, for each column, both counts of the columns to its left."""
    for at, left in enumerate(range(0, before.size - 1, tile)):
        total, step = before[left], 1 + ((mixed[at >> 6] >> (at & 63) & 1) << MIXED_SHIFT)
        for column in range(u64(left + 1), u64(min(left + tile + 1, before.size))):
            before[column] = total = total + step
