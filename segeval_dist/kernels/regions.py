"""What an image looks like within each region of a segmentation."""

import numpy as np

from segeval_dist.kernels.jit import Array, i64, kernel, reordering, u64
from segeval_dist.kernels.runs import Runs, grown

MANHATTAN, EUCLIDEAN, CHEBYSHEV = range(3)
GREY_LEVELS = 16

# The first pass's columns, followed by each band's sum; lows and highs are apart.
AREA, ROWS, COLUMNS, BAND_SUMS = range(4)
# The second's. For each quarter of the region, TEXTURE holds its pairs of neighbours, and their Σ |Δ|, Σ Δ² and
# number with Δ = 0. Each band's sum of squared deviations follows.
DEVIATION, INNER, OUTER, TOUCHING, TEXTURE = range(5)
SQUARES = TEXTURE + 16


@kernel
def sum_regions(runs: Runs, count: int, values: Array, top: int, left: int) -> tuple[Array, Array, Array]:
    """Sums, lows and highs for the codes 1 to `count`."""
    bands = len(values)
    sums = np.zeros((count, BAND_SUMS + bands))
    lows, highs = np.full((count, bands), np.inf), np.full((count, bands), -np.inf)
    for row in range(runs.starts.size - 1):
        begin = 0
        for run in range(runs.starts[row], runs.starts[row + 1]):
            end, region = i64(runs.ends[run]), runs.codes[run] - 1
            for band in range(bands if region >= 0 else 0):
                low = high = values[band, row, begin]
                total = values[band, row, begin] * 0
                for column in range(u64(begin), u64(end)):
                    value = values[band, row, column]
                    low, high, total = min(low, value), max(high, value), total + value
                sums[region, BAND_SUMS + band] += total
                lows[region, band], highs[region, band] = min(lows[region, band], low), max(highs[region, band], high)
            if region >= 0:
                sums[region, AREA] += end - begin
                sums[region, ROWS] += (end - begin) * (top + row)
                sums[region, COLUMNS] += (end - begin) * (2 * left + begin + end - 1) // 2
            begin = end
    return sums, lows, highs


@kernel
def paint(runs: Runs, numbers: Array, canvas: Array) -> None:
    """Write each code's number into a canvas that has a border of one pixel."""
    for row in range(runs.starts.size - 1):
        begin = u64(0)
        for run in range(runs.starts[row], runs.starts[row + 1]):
            number = numbers[runs.codes[run]]
            for column in range(begin, u64(runs.ends[run])):
                canvas[row + 1, column + u64(1)] = number
            begin = u64(runs.ends[run])


@kernel
def load_row(values: Array, row: int, low: float, span: float, line: Array, greys: Array) -> None:
    """One row in the type of `line`, and as grey levels of the bands' sum."""
    sums = np.zeros(greys.size)
    for band in range(len(values)):
        for column in range(greys.size):
            line[band, column] = values[band, row, column]
            sums[column] += values[band, row, column]
    for column in range(greys.size):
        level = (sums[column] - low) * GREY_LEVELS / span
        greys[column] = np.int32(min(level, GREY_LEVELS - 1.0) if level > 0 else 0.0)


@kernel
def _contrast(
    lines: Array, regions: Array, here: int, there: int, row: int, step: int, metric: int, far: Array, most: Array
) -> None:
    """Raise each pixel's largest distance, inside its region and outside, by its neighbours in one direction.

    `here` and `there` index the two lines that are held. Both ends of each pair are raised.
    """
    width, start = lines.shape[2] - abs(step), max(-step, 0)
    first, second = u64(start), u64(start + step)
    cast, count = far.dtype.type, u64(width)
    far[:] = 0
    for band in range(lines.shape[1]):
        for at in range(count):
            gap = cast(abs(cast(lines[here, band, first + at] - lines[there, band, second + at])))
            far[at] = (
                max(far[at], gap) if metric == CHEBYSHEV else far[at] + (gap * gap if metric == EUCLIDEAN else gap)
            )
    below = row + (here != there)
    for line, shift in ((here, first), (there, second)):
        for at in range(count):
            a, b = regions[row, first + at], regions[below, second + at]
            inside, outside = far[at] if a == b else cast(0), far[at] if (a != b) & (min(a, b) >= 0) else cast(-1)
            most[line, 0, shift + at] = max(most[line, 0, shift + at], inside)
            most[line, 1, shift + at] = max(most[line, 1, shift + at], outside)


@kernel
def describe_regions(
    runs: Runs,
    regions: Array,
    values: Array,
    means: Array,
    centres: Array,
    low: float,
    span: float,
    metric: int,
    far: Array,
) -> tuple[Array, Array]:
    """The second pass's sums for each code, and the pairs of regions that touch, as `lower << 32 | higher`.

    `regions` and `values` have a border of one pixel from the neighbouring blocks. A region below 0 is none.
    `centres` are each code's first row and column past its region's centroid, counted within the block.
    `far` is room for one row, in a type that holds any distance exactly.
    """
    bands, height, width = values.shape
    sums = np.zeros((len(means), SQUARES + bands))
    lines, greys = np.empty((2, bands, width), far.dtype), np.empty((2, width), np.int32)
    most = np.zeros((2, 2, width), far.dtype)
    room = np.empty((2, width))
    pairs, count = np.empty(8 * width, np.int64), 0
    load_row(values, i64(0), low, span, lines[0], greys[0])
    for row in range(height - 1):
        here, there = row & 1, 1 - (row & 1)
        load_row(values, row + 1, low, span, lines[there], greys[there])
        most[there, 0], most[there, 1] = 0, -1
        for other, step in ((here, i64(1)), (there, i64(-1)), (there, i64(0)), (there, i64(1))):
            _contrast(lines, regions, here, other, row, step, metric, far, most)
        if row:
            _sum_row(runs, row - 1, lines[here], most[here], means, metric, room, sums)
            _sum_texture(runs, row - 1, regions, greys[here], greys[there], centres, sums)
            if count + 4 * width > pairs.size:
                pairs = grown(pairs, count, 2 * pairs.size)
            count = _add_touching(regions, row, most[here, 1], pairs, count)
    return sums, pairs[:count]


@reordering
def _total(terms: Array, row: int, begin: int, end: int) -> float:
    total = 0.0
    for at in range(u64(begin), u64(end)):
        total += terms[row, at]
    return total


@kernel
def _sum_row(
    runs: Runs, row: int, line: Array, most: Array, means: Array, metric: int, room: Array, sums: Array
) -> None:
    begin = 1
    for run in range(runs.starts[row], runs.starts[row + 1]):
        end, code = i64(runs.ends[run]) + 1, runs.codes[run] - 1
        if code >= 0:
            columns = range(u64(begin), u64(end))
            room[1, begin:end] = 0
            for band in range(len(line)):
                mean = means[code, band]
                for at in columns:
                    room[0, at] = (line[band, at] - mean) ** 2
                    room[1, at] += room[0, at]
                sums[code, SQUARES + band] += _total(room, 0, begin, end)
            for at in columns:
                room[1, at] = np.sqrt(room[1, at])
                room[0, at] = np.sqrt(np.float64(most[0, at])) if metric == EUCLIDEAN else most[0, at]
            sums[code, INNER] += _total(room, 0, begin, end)
            sums[code, DEVIATION] += _total(room, 1, begin, end)
            for at in columns:
                if most[1, at] >= 0:
                    sums[code, OUTER] += np.sqrt(np.float64(most[1, at])) if metric == EUCLIDEAN else most[1, at]
                    sums[code, TOUCHING] += 1
        begin = end


@kernel
def _sum_texture(runs: Runs, row: int, regions: Array, greys: Array, below: Array, centres: Array, sums: Array) -> None:
    own, under, begin = regions[row + 1], regions[row + 2], 1
    for run in range(runs.starts[row], runs.starts[row + 1]):
        end, code = i64(runs.ends[run]) + 1, runs.codes[run] - 1
        middle = min(max(centres[code, 1] + 1, begin), end)
        for half in range(2 if code >= 0 else 0):
            pairs = steps = squares = equal = np.int32(0)
            for at in range(u64(middle if half else begin), u64(end if half else middle)):
                across, down = np.int32(own[at + u64(1)] == own[at]), np.int32(under[at] == own[at])
                x, y = (
                    np.int32(abs(greys[at + u64(1)] - greys[at]) * across),
                    np.int32(abs(below[at] - greys[at]) * down),
                )
                pairs, steps = np.int32(pairs + across + down), np.int32(steps + x + y)
                squares, equal = (
                    np.int32(squares + x * x + y * y),
                    np.int32(equal + across * (x == 0) + down * (y == 0)),
                )
            first = TEXTURE + 4 * (2 * (row >= centres[code, 0]) + half)
            for index, amount in enumerate((pairs, steps, squares, equal)):
                sums[code, first + index] += amount
        begin = end


@kernel
def _add_touching(regions: Array, row: int, outer: Array, pairs: Array, count: int) -> int:
    for column in range(1, outer.size - 1):
        if outer[column] >= 0:
            own = i64(regions[row, column])
            for down, across in ((0, 1), (1, -1), (1, 0), (1, 1)):
                other = i64(regions[row + down, column + across])
                pairs[count] = min(own, other) << 32 | max(own, other)
                count += (other != own) & (other >= 0) & ((count == 0) | (pairs[count] != pairs[count - 1]))
    return count
