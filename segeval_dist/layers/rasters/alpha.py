"""Whether the last of four 8-bit bands is a picture's opacity, or data like the other three.

A file's own word is not enough. GDAL calls any fourth byte alpha, and an array says nothing.
"""

from contextlib import ExitStack

import numpy as np

from segeval_dist.kernels.jit import Array
from segeval_dist.layers.rasters.raster import Raster
from segeval_dist.window import Window

_PART = (1024, 1024)
# What a pixel's scores add up to, as one-hot, percentages or bytes, and how far rounding may move that.
_WHOLES = ((1, 0), (100, 2), (255, 3))
# No picture is fainter than this throughout, but class codes are.
_FAINT = 32


def fourth_band_is_data(four_bands: Raster, are_amounts: bool) -> bool:
    """The first part of the raster that can tell decides.

    `are_amounts` says that the user reads bands and not colours, so it takes less to doubt that it is a picture.
    """
    whole, is_doubtful = Window.of(four_bands.shape), False
    with ExitStack() as stack:
        read = four_bands.reader(whole, stack)
        for part in whole.parts(_PART):
            values = read(part).values.reshape(4, -1)
            colours, fourth = values[:3], values[3]
            if colours.any() and _add_up_to_a_whole(values):
                return True
            hidden = colours[:, fourth == 0]
            hides_something = bool((hidden != hidden[:, :1]).any())
            if not fourth.any() or not colours.any():
                is_doubtful |= hides_something
                continue
            if values.max() < _FAINT:
                return True
            has_one_opacity = (fourth == fourth.max()).sum() * 2 >= np.count_nonzero(fourth)
            is_grey = bool((colours == colours[0]).all())
            return are_amounts and (not has_one_opacity or (hides_something and not is_grey))
    return is_doubtful


def _add_up_to_a_whole(values: Array) -> bool:
    sums = values.sum(axis=0, dtype=np.int16)
    answered = sums[sums > 0]
    return any(np.abs(answered - whole).max() <= slack for whole, slack in _WHOLES)
