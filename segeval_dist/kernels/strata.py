"""Layers laid over one another, and sums by tile."""

import numpy as np

from segeval_dist.kernels.jit import Array, i64, kernel, u64
from segeval_dist.kernels.runs import Runs
from segeval_dist.kernels.tables import factorise


@kernel
def combine(first: Runs, second: Runs) -> tuple[Runs, Array, Array]:
    """Runs with a code, from 0, for each pair of codes that meet; and each new code's first and second."""
    starts = np.zeros(first.starts.size, np.uint32)
    ends = np.empty(first.ends.size + second.ends.size, np.uint32)
    keys = np.empty(ends.size, np.int64)
    i = j = count = u64(0)
    for row in range(1, starts.size):
        stop = first.starts[row]
        while i < stop:
            end, other_end = first.ends[i], second.ends[j]
            ends[count], keys[count] = min(end, other_end), first.codes[i] << 32 | second.codes[j]
            count += u64(1)
            i += u64(end <= other_end)
            j += u64(other_end <= end)
        starts[row] = count
    pairs, codes = factorise(keys[:count])
    return Runs(starts, ends[:count], codes), pairs >> 32, pairs & 0xFFFFFFFF


@kernel
def sum_by_tile(runs: Runs, top: int, bottom: int, tile: int, slots: Array, amounts: Array, size: int) -> Array:
    """For the tiles of these rows: each pixel adds its code's amount to its code's slot, of `size` in all."""
    sums = np.zeros((-(-(bottom - top) // tile), -(-i64(runs.ends[-1]) // tile), size))
    for row in range(top, bottom):
        band = (row - top) // tile
        begin = column = 0
        for run in range(runs.starts[row], runs.starts[row + 1]):
            code = runs.codes[run]
            while begin < runs.ends[run]:
                end = min(i64(runs.ends[run]), (column + 1) * tile)
                sums[band, column, slots[code]] += (end - begin) * amounts[code]
                begin, column = end, column + (end == (column + 1) * tile)
    return sums
