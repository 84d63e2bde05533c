"""Several bands reduced to one value a pixel."""

import numpy as np

from segeval_dist.kernels.jit import Array, kernel
from segeval_dist.values import COLOUR_FLAG


@kernel
def pack_colours(red: Array, green: Array, blue: Array) -> Array:
    """As `values.colour`. Of a 16-bit colour, the high bytes count."""
    packed = np.empty(red.shape, np.uint32)
    shift = 8 * (red.itemsize - 1)
    for row in range(red.shape[0]):
        for column in range(red.shape[1]):
            r, g, b = red[row, column], green[row, column], blue[row, column]
            colour = COLOUR_FLAG | (r >> shift) << 16 | (g >> shift) << 8 | b >> shift
            packed[row, column] = r if (r == g) & (g == b) else colour
    return packed


@kernel
def highest_band(scores: Array, absent: Array) -> Array:
    """The first of the highest bands, from 1; or 0 where each is absent, NaN or zero."""
    bands, height, width = scores.shape
    chosen = np.zeros((height, width), np.uint16)
    best, answered, present = np.empty(width, scores.dtype), np.empty(width, np.bool_), np.empty(width, np.bool_)
    for row in range(height):
        answered[:] = False
        for band in range(bands):
            for column in range(width):
                present[column] = scores[band, row, column] == scores[band, row, column]
            for value in absent:
                for column in range(width):
                    present[column] &= scores[band, row, column] != value
            for column in range(width):
                score = scores[band, row, column]
                wins = present[column] & ((chosen[row, column] == 0) | (score > best[column]))
                best[column] = score if wins else best[column]
                chosen[row, column] = band + 1 if wins else chosen[row, column]
                answered[column] |= present[column] & (score != 0)
        for column in range(width):
            chosen[row, column] *= answered[column]
    return chosen
