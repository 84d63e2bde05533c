"""Rows of pixels as runs of equal values."""

from typing import NamedTuple

import numpy as np

from segeval_dist.kernels.jit import Array, i64, inlined, kernel, u64
from segeval_dist.kernels.simd import WORD, changes, count_bits, lowest_bit

# A word's changes are written this many at a time, spare ones too, as a loop of uneven length is mispredicted.
BATCH = 4


class Runs(NamedTuple):
    """Row `r` is the runs `starts[r]` to `starts[r + 1]`. Neighbouring runs may hold the same code."""

    starts: Array  # uint32
    ends: Array  # uint32: the column after each run
    codes: Array  # int32, counting from 1, with 0 for no label; or the stored values straight after `encode`


def encode(pixels: Array) -> Runs:
    """The runs of a 2-D array of any numeric type, holding its own values."""
    height, width = pixels.shape
    size = pixels.itemsize
    if pixels.strides == (0, 0):
        return uniform(height, width, pixels[0, 0])
    if pixels.strides[1] != size or pixels.strides[0] < 0 or pixels.strides[0] % size:
        pixels = pixels.copy()
    stride = pixels.strides[0] // size
    # One flat, read-only, unsigned view, so that a kernel is compiled for each width and not each layout.
    if pixels.flags.c_contiguous:
        flat, stride = pixels.reshape(-1), width
    else:
        flat = np.lib.stride_tricks.as_strided(pixels, ((height - 1) * stride + width,), (size,))
    flat.flags.writeable = False
    starts, ends, values = _encode(flat.view(f"u{size}"), height, width, stride)
    return Runs(starts, ends, values.view(pixels.dtype))


def decode(runs: Runs, table: Array | None = None) -> Array:
    """The pixels, each with its code or with the table's entry for it."""
    values = runs.codes if table is None else table[runs.codes]
    return values.repeat(lengths(runs)).reshape(runs.starts.size - 1, -1)


def uniform(height: int, width: int, code: np.generic) -> Runs:
    return Runs(np.arange(height + 1, dtype=np.uint32), np.full(height, width, np.uint32), np.full(height, code))


def first_pixel(runs: Runs, run: int) -> tuple[int, int]:
    row = int(np.searchsorted(runs.starts, run, side="right")) - 1
    return row, 0 if run == runs.starts[row] else int(runs.ends[run - 1])


@kernel
def grown(array: Array, used: int, capacity: int) -> Array:
    larger = np.empty(capacity, array.dtype)
    for index in range(used):
        larger[index] = array[index]
    return larger


@kernel
def _encode(flat: Array, height: int, width: int, stride: int) -> tuple[Array, Array, Array]:
    starts = np.zeros(height + 1, np.uint32)
    ends = np.empty(height * width // 32 + width + BATCH, np.uint32)
    values = np.empty(ends.size, flat.dtype)
    row = 0
    while True:
        row = _encode_rows(flat, row, width, stride, starts, ends, values)
        count = starts[row]
        if row == height:
            return starts, ends[:count], values[:count]
        capacity = min(8 * ends.size, height * width + BATCH)
        ends, values = grown(ends, count, capacity), grown(values, count, capacity)


@kernel
def _encode_rows(flat: Array, row: int, width: int, stride: int, starts: Array, ends: Array, values: Array) -> int:
    """Encode from `row` on while there is room, and return the first row not done."""
    count = u64(starts[row])
    words, firsts = np.empty(width // WORD + 2, np.uint64), np.empty(width // WORD + 2, np.uint32)
    last = (width - 1) // WORD * WORD
    while row < starts.size - 1 and i64(count) + width + BATCH <= ends.size:
        origin, busy = row * stride, u64(0)
        for column in range(0, last, WORD):
            words[busy], firsts[busy] = (word := changes(flat, origin + column)), column + 1
            busy += u64(word != 0)
        word = changes(flat, origin + last) if origin + last + WORD < flat.size else _last_changes(flat, origin + last)
        end = u64(1) << u64(width - 1 - last)
        words[busy], firsts[busy] = word & end - u64(1) | end, last + 1
        for index in range(busy + u64(1)):
            word, first, at = words[index], firsts[index], count
            count += u64(count_bits(word))
            while word:
                for _ in range(BATCH):
                    ends[at], at, word = first + lowest_bit(word), at + u64(1), word & word - u64(1)
        for run in range(u64(starts[row]), count):
            values[run] = flat[u64(origin - 1 + ends[run])]
        row += 1
        starts[row] = count
    return row


@inlined
def _last_changes(flat: Array, index: int) -> int:
    """`changes` where a whole vector would reach past the array."""
    word = u64(0)
    for bit in range(flat.size - 1 - index):
        word |= u64(flat[index + bit] != flat[index + bit + 1]) << u64(bit)
    return word


@kernel
def look_up(table: Array, keys: Array) -> Array:
    codes = np.empty(keys.size, np.int32)
    for index in range(keys.size):
        codes[index] = table[keys[index]]
    return codes


@kernel
def masked(base: Runs, other: Runs, where_blank: bool) -> Runs:
    """`base` only where the other has a label, or else only where it has none."""
    starts = np.zeros(base.starts.size, np.uint32)
    ends = np.empty(base.ends.size + other.ends.size, np.uint32)
    codes = np.empty(ends.size, np.int32)
    i = j = count = u64(0)
    for row in range(1, starts.size):
        stop = base.starts[row]
        while i < stop:
            end, other_end = base.ends[i], other.ends[j]
            ends[count] = min(end, other_end)
            codes[count] = base.codes[i] * ((other.codes[j] == 0) == where_blank)
            count += u64(1)
            i += u64(end <= other_end)
            j += u64(other_end <= end)
        starts[row] = count
    return Runs(starts, ends[:count], codes[:count])


@kernel
def place(source: Runs, scale: int, top: int, left: int, height: int, width: int, outside: int) -> Runs:
    """A `height` × `width` block with `source`, enlarged `scale` times, at (`top`, `left`)."""
    source_rows = source.starts.size - 1
    starts = np.zeros(height + 1, np.uint32)
    ends = np.empty(source.ends.size * scale + 2 * height, np.uint32)
    codes = np.empty(ends.size, np.int32)
    count = 0
    for row in range(height):
        source_row = (row - top) // scale
        reached = 0
        if 0 <= source_row < source_rows:
            if left > 0:
                ends[count], codes[count] = left, outside
                count += 1
            for run in range(source.starts[source_row], source.starts[source_row + 1]):
                reached = min(left + i64(source.ends[run]) * scale, width)
                ends[count], codes[count] = reached, source.codes[run]
                count += 1
        if reached < width:
            ends[count], codes[count] = width, outside
            count += 1
        starts[row + 1] = count
    return Runs(starts, ends[:count], codes[:count])


@kernel
def lengths(runs: Runs) -> Array:
    sizes = np.empty(runs.ends.size, np.int64)
    for row in range(runs.starts.size - 1):
        begin = 0
        for run in range(runs.starts[row], runs.starts[row + 1]):
            sizes[run], begin = runs.ends[run] - begin, i64(runs.ends[run])
    return sizes


@kernel
def pixels_with(runs: Runs, code: int) -> int:
    pixels = 0
    for row in range(runs.starts.size - 1):
        begin = 0
        for run in range(runs.starts[row], runs.starts[row + 1]):
            end = i64(runs.ends[run])
            pixels += (end - begin) * (runs.codes[run] == code)
            begin = end
    return pixels


@kernel
def codes_at(runs: Runs, rows: Array, columns: Array) -> Array:
    codes = np.empty(rows.size, np.int32)
    for point in range(rows.size):
        low, high = i64(runs.starts[rows[point]]), i64(runs.starts[rows[point] + 1]) - 1
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if runs.ends[middle] <= columns[point] else (low, middle)
        codes[point] = runs.codes[low]
    return codes
