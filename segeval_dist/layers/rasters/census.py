"""Which values a raster holds, and how often."""

from collections import Counter
from contextlib import ExitStack

import numpy as np

from segeval_dist.kernels.runs import lengths
from segeval_dist.layers.rasters.raster import Pixels, Raster
from segeval_dist.window import Window

# Beyond this many distinct values, further ones are counted together under OTHERS.
MOST_VALUES = 5000
MASKED, NOT_A_NUMBER, OTHERS = "masked", "NaN", "others"

Census = Counter[int | float | str]


def take_census(raster: Raster, window: Window) -> Census:
    census = Census()
    with ExitStack() as stack:
        read = raster.reader(window, stack)
        for part in window.parts((2048, 2048)):
            census = add_census(census, count_values(read(part)))
    return census


def add_census(*parts: Census) -> Census:
    total = Census()
    for part in parts:
        for value, count in part.items():
            has_room = value in total or isinstance(value, str) or len(total) < MOST_VALUES
            total[value if has_room else OTHERS] += count
    return total


def count_values(pixels: Pixels) -> Census:
    runs, valid = pixels.runs()
    sizes = lengths(runs)
    present = runs.codes == runs.codes
    census = Census({MASKED: 0 if valid is None else int(sizes[~valid].sum())})
    census[NOT_A_NUMBER] = int(sizes[~present if valid is None else ~present & valid].sum())
    if valid is not None:
        present &= valid
    values, index = np.unique(runs.codes[present], return_inverse=True)
    counts = np.bincount(index, sizes[present], values.size).astype(np.int64)
    for value, count in zip(values[:MOST_VALUES].tolist(), counts.tolist(), strict=False):
        census[int(value) if isinstance(value, float) and value.is_integer() else value] = count
    census[OTHERS] = int(counts[MOST_VALUES:].sum())
    return +census
