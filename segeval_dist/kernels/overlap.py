"""Counts of the pixels that each expert label shares with each model label."""

import numpy as np

from segeval_dist.kernels.jit import Array, inlined, kernel
from segeval_dist.kernels.runs import GRADE_BITS, GRADE_MASK, Runs


@kernel
def count_overlap(expert: Runs, model: Runs, tile: int, counts: Array) -> None:
    """Add to `counts[expert label, model label, grade]` its pixels, and those of them in mixed tiles."""
    height, width = expert.starts.size - 1, np.int64(expert.ends[-1])
    tile_of = np.empty(width, np.uint32)
    for column in range(width):
        tile_of[column] = np.uint32(column) // np.uint32(tile)
    mixed_before = np.zeros(width + 1, np.int32)
    i = j = np.uint64(0)
    for top in range(0, height, tile):
        bottom = min(top + tile, height)
        if tile > 1:
            _sum_mixed(_mixed_tiles(expert, top, bottom, tile_of), tile, mixed_before)
        for row in range(top, bottom):
            stop = expert.starts[row + 1]
            begin = mixed_begin = 0
            while i < stop:
                expert_end, model_end = expert.ends[i], model.ends[j]
                end = min(expert_end, model_end)
                code = np.uint32(expert.codes[i])
                label, grade = np.uint32(code >> GRADE_BITS), np.uint32(code & GRADE_MASK)
                predicted = np.uint32(model.codes[j] >> GRADE_BITS)
                mixed_end = mixed_before[end]
                counts[label, predicted, grade, 0] += np.int64(end) - begin
                counts[label, predicted, grade, 1] += mixed_end - mixed_begin
                begin, mixed_begin = np.int64(end), mixed_end
                i += np.uint64(expert_end <= model_end)
                j += np.uint64(model_end <= expert_end)


@inlined
def _mixed_tiles(expert: Runs, top: int, bottom: int, tile_of: Array) -> Array:
    """Which tiles of these rows hold more than one label."""
    tiles = np.int64(tile_of[-1]) + 1
    seen = np.zeros(tiles, np.int32)
    mixed = np.zeros(tiles, np.bool_)
    for row in range(top, bottom):
        begin = np.uint32(0)
        for run in range(expert.starts[row], expert.starts[row + 1]):
            label, end = expert.codes[run] >> GRADE_BITS, expert.ends[run]
            if label:
                index, last = np.uint64(tile_of[begin]), tile_of[np.uint32(end - 1)]
                while True:
                    mixed[index] |= (seen[index] != 0) & (seen[index] != label)
                    seen[index] = label
                    if index == last:
                        break
                    index += np.uint64(1)
            begin = end
    return mixed


@inlined
def _sum_mixed(mixed: Array, tile: int, mixed_before: Array) -> None:
    """Set, for each column, how many columns to its left lie in mixed tiles."""
    width = mixed_before.size - 1
    for index in range(mixed.size):
        left = index * tile
        before, step = mixed_before[left], np.int32(mixed[index])
        for inside in range(1, min(tile, width - left) + 1):
            mixed_before[np.uint64(left + inside)] = before + step * inside
