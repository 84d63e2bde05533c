"""Polygons as runs, by pixel centre.

A centre on an edge belongs to the polygon to its right or below it, so polygons that share an edge neither
overlap nor leave a gap. Positions are on the whole grid, so no pixel depends on the window that asks for it.
"""

from math import ceil

import numpy as np

from segeval_dist.kernels.jit import Array, i64, inlined, kernel
from segeval_dist.kernels.runs import Runs

# An edge's columns. It runs downward, and its winding says whether its ring went that way.
TOP, TOP_COLUMN, BOTTOM, BOTTOM_COLUMN = range(4)
HIGHEST = -1


@inlined
def _rows_crossed(edges: Array, edge: int, top: int, height: int) -> tuple[int, int]:
    return max(ceil(edges[edge, TOP] - 0.5) - top, 0), min(ceil(edges[edge, BOTTOM] - 0.5) - top, height)


@kernel
def crossings(edges: Array, top: int, left: int, height: int, width: int) -> Array:
    """Where edges cross the rows of a window, each as `(row · width + column) << 32 | edge`."""
    total = 0
    for edge in range(len(edges)):
        first, stop = _rows_crossed(edges, edge, top, height)
        total += max(stop - first, 0)
    found, count = np.empty(total, np.int64), 0
    for edge in range(len(edges)):
        y0, x0, y1, x1 = edges[edge, TOP], edges[edge, TOP_COLUMN], edges[edge, BOTTOM], edges[edge, BOTTOM_COLUMN]
        first, stop = _rows_crossed(edges, edge, top, height)
        for row in range(first, stop):
            column = max(ceil(x0 + (top + row + 0.5 - y0) * (x1 - x0) / (y1 - y0) - 0.5) - left, 0)
            if column < width:
                found[count] = (row * width + column) << 32 | edge
                count += 1
    return found[:count]


@kernel
def run_crossings(runs: Runs, top: int, left: int, width: int) -> Array:
    """As `crossings`, for runs whose corner is at this place in the window.

    A run with the code k is entered by the edge 2k and left by the edge 2k + 1.
    """
    found, count = np.empty(2 * runs.ends.size, np.int64), 0
    for row in range(runs.starts.size - 1):
        origin, begin = (top + row) * width, left
        for run in range(runs.starts[row], runs.starts[row + 1]):
            end, code = left + i64(runs.ends[run]), i64(runs.codes[run])
            if code:
                found[count] = (origin + begin) << 32 | 2 * code
                found[count + 1] = (origin + end) << 32 | 2 * code + 1
                count += 2 if end < width else 1
            begin = end
    return found[:count]


@kernel
def fill(
    found: Array, codes: Array, windings: Array, height: int, width: int, blank: int, clash: int
) -> tuple[Runs, int]:
    """The runs between sorted crossings, and the pixels where polygons of different codes overlap.

    Those pixels take the code `clash`, or the highest of theirs if that is HIGHEST. Codes count from 1.
    """
    starts = np.zeros(height + 1, np.uint32)
    ends, values = np.empty(found.size + height, np.uint32), np.empty(found.size + height, np.int32)
    # How many polygons of each code are open, and a list of the codes that have any.
    depth = np.zeros(codes.max() + 1 if codes.size else 1, np.int32)
    opened = np.empty(depth.size, np.int32)
    at = count = overlapping = 0
    for row in range(height):
        begin = active = 0
        while begin < width:
            end = min((found[at] >> 32) - row * width, width) if at < found.size else width
            if end > begin:
                overlapping += (end - begin) * (active > 1)
                ends[count] = end
                if active == 1 or (active and clash == HIGHEST):
                    values[count] = opened[:active].max()
                else:
                    values[count] = clash if active else blank
                count, begin = count + 1, end
                continue
            edge = found[at] & 0xFFFFFFFF
            active = _cross(depth, opened, active, codes[edge], windings[edge])
            at += 1
        for index in range(active):
            depth[opened[index]] = 0
        starts[row + 1] = count
    return Runs(starts, ends[:count], values[:count]), overlapping


@inlined
def _cross(depth: Array, opened: Array, active: int, code: int, winding: int) -> int:
    depth[code] += winding
    if depth[code] == winding:
        opened[active] = code
        return active + 1
    if depth[code]:
        return active
    index = 0
    while opened[index] != code:
        index += 1
    opened[index] = opened[active - 1]
    return active - 1
