"""A probability map against the truth. Codes of the truth are 0 for no label, 1 for background and 2 for object."""

import numpy as np

from segeval_dist.kernels.jit import Array, kernel, u32, u64
from segeval_dist.kernels.runs import Runs

LEVELS = 256
# Sums of probabilities are kept as whole multiples of 2^−FRACTION_BITS, so that no order of adding changes them.
FRACTION_BITS = 60


@kernel
def count_levels(truth: Runs, levels: Array) -> Array:
    """The pixels of background and object at each level of an 8-bit map."""
    # Four counters for each, as neighbours are often equal and would wait for one another.
    counts = np.zeros((3, 4, LEVELS), np.uint32)
    for row in range(truth.starts.size - 1):
        column = u64(0)
        for run in range(truth.starts[row], truth.starts[row + 1]):
            code, end = u32(truth.codes[run]), u64(truth.ends[run])
            while code and column + u64(4) <= end:
                for lane in range(4):
                    counts[code, lane, levels[row, column + u64(lane)]] += 1
                column += u64(4)
            while code and column < end:
                counts[code, 0, levels[row, column]] += 1
                column += u64(1)
            column = end
    total = np.zeros((2, LEVELS), np.int64)
    for side in range(2):
        for lane in range(4):
            for level in range(LEVELS):
                total[side, level] += counts[side + 1, lane, level]
    return total


@kernel
def measure_range(truth: Runs, values: Array) -> tuple[float, float, Array]:
    """The least and the greatest value. For background and object: the pixels, and their sum in two halves."""
    low, high, sums = 1.0, 0.0, np.zeros((2, 3), np.int64)
    for row in range(truth.starts.size - 1):
        begin = u64(0)
        for run in range(truth.starts[row], truth.starts[row + 1]):
            end, upper, lower = u64(truth.ends[run]), 0, 0
            if truth.codes[run]:
                for column in range(begin, end):
                    value = np.float64(values[row, column])
                    whole = int(value * 2.0**FRACTION_BITS)
                    low, high = min(low, value), max(high, value)
                    upper, lower = upper + (whole >> 30), lower + (whole & (2**30 - 1))
                side = truth.codes[run] - 1
                sums[side, 0] += end - begin
                sums[side, 1] += upper
                sums[side, 2] += lower
            begin = end
    return low, high, sums


@kernel
def count_stretched(truth: Runs, values: Array, low: float, span: float, threshold: float) -> Array:
    """As `count_levels` for the stretched map, with one more column: the pixels at or above the threshold."""
    counts = np.zeros((2, LEVELS + 1), np.int64)
    for row in range(truth.starts.size - 1):
        begin = u64(0)
        for run in range(truth.starts[row], truth.starts[row + 1]):
            end, side, above = u64(truth.ends[run]), truth.codes[run] - 1, 0
            if side >= 0:
                for column in range(begin, end):
                    stretched = (np.float64(values[row, column]) - low) / span
                    counts[u32(side), u32(np.int32(stretched * (LEVELS - 1)))] += 1
                    above += int(stretched >= threshold)
                counts[side, LEVELS] += above
            begin = end
    return counts
