"""Sparse tables: distinct keys, and the pixels that the labels of two layers share."""

import numpy as np

from segeval_dist.kernels.jit import Array, kernel, u64
from segeval_dist.kernels.runs import Runs


@kernel
def factorise(keys: Array) -> tuple[Array, Array]:
    """The distinct 64-bit keys in order of appearance, and each key's place among them."""
    distinct, places = np.empty(keys.size, np.int64), np.empty(keys.size, np.int32)
    count = done = 0
    bits = 10
    while True:
        # Open addressing, in a table that is at most half full and starts small enough for the cache.
        slots, mask, shift = np.full(1 << bits, -1, np.int32), u64((1 << bits) - 1), u64(64 - bits)
        for place in range(count):
            slot = u64(distinct[place]) * u64(0x9E3779B97F4A7C15) >> shift
            while slots[slot] >= 0:
                slot = (slot + u64(1)) & mask
            slots[slot] = place
        while done < keys.size and 2 * count < slots.size:
            key = keys[done]
            slot = u64(key) * u64(0x9E3779B97F4A7C15) >> shift
            while slots[slot] >= 0 and distinct[u64(slots[slot])] != key:
                slot = (slot + u64(1)) & mask
            if slots[slot] < 0:
                slots[slot], distinct[count] = count, key
                count += 1
            places[done] = slots[slot]
            done += 1
        if done == keys.size:
            return distinct[:count].copy(), places
        bits += 3


@kernel
def sum_by_key(keys: Array, amounts: Array) -> tuple[Array, Array]:
    distinct, places = factorise(keys)
    sums = np.zeros(distinct.size, np.int64)
    for index in range(keys.size):
        sums[u64(places[index])] += amounts[index]
    return distinct, sums


@kernel
def sum_by_row(keys: Array, amounts: Array) -> tuple[Array, Array]:
    """As `sum_by_key`, where each key and each amount is a row."""
    groups, count = np.zeros(len(keys), np.int64), 0
    for column in range(keys.shape[1]):
        distinct, places = factorise(groups << 32 | factorise(keys[:, column].copy())[1])
        groups, count = places.astype(np.int64), distinct.size
    rows, sums = np.empty((count, keys.shape[1]), np.int64), np.zeros((count, amounts.shape[1]), np.int64)
    for row in range(len(keys)):
        for column in range(keys.shape[1]):
            rows[groups[row], column] = keys[row, column]
        for column in range(amounts.shape[1]):
            sums[groups[row], column] += amounts[row, column]
    return rows, sums


@kernel
def sum_rows(groups: Array, rows: Array, count: int) -> Array:
    sums = np.zeros((count, rows.shape[1]))
    for row in range(groups.size):
        for column in range(rows.shape[1]):
            sums[groups[row], column] += rows[row, column]
    return sums


@kernel
def shared_pixels(first: Runs, second: Runs) -> tuple[Array, Array]:
    """Each pair of codes that meet, as `first << 32 | second`, and its pixels. Code 0 takes no part."""
    keys = np.empty(first.ends.size + second.ends.size, np.int64)
    sizes = np.empty(keys.size, np.int64)
    i = j = count = u64(0)
    for row in range(1, first.starts.size):
        stop, begin = first.starts[row], 0
        while i < stop:
            end, other_end = first.ends[i], second.ends[j]
            keys[count], sizes[count] = first.codes[i] << 32 | second.codes[j], min(end, other_end) - begin
            begin += sizes[count]
            count += u64((first.codes[i] != 0) & (second.codes[j] != 0))
            i += u64(end <= other_end)
            j += u64(other_end <= end)
    return sum_by_key(keys[:count], sizes[:count])


@kernel
def pair_off(rows: Array, columns: Array, counts: Array) -> int:
    """The pixels of the cells, taken in the given order, whose row and column are both still free."""
    row_taken, column_taken = np.zeros(rows.max() + 1, np.bool_), np.zeros(columns.max() + 1, np.bool_)
    paired = 0
    for cell in range(counts.size):
        if not row_taken[rows[cell]] and not column_taken[columns[cell]]:
            row_taken[rows[cell]] = column_taken[columns[cell]] = True
            paired += counts[cell]
    return paired


@kernel
def count_distances(distances: Array, settled: Array) -> tuple[Array, Array]:
    """Squared distances and how often each occurs. A long one may be listed several times."""
    short = np.zeros(4096, np.int64)
    values, count = np.empty(distances.size + short.size, np.int64), 0
    for point in range(distances.size):
        if distances[point] < short.size:
            short[u64(distances[point])] += settled[point]
        elif settled[point]:
            values[count] = distances[point]
            count += 1
    counts = np.ones(count + short.size, np.int64)
    for distance in range(short.size):
        values[count], counts[count] = distance, short[distance]
        count += short[distance] > 0
    return values[:count].copy(), counts[:count].copy()
