"""How an image is cut up.

A block is the unit of computing, small enough for the processor's caches. A patch is the unit of reading and
one task: a few blocks, aligned to the layers' chunks where it can be, so that each is decoded once.
Both are whole numbers of tiles.
"""

from functools import lru_cache
from math import gcd, isqrt, lcm, log2
from typing import NamedTuple

from segeval_dist.layers.image import Image
from segeval_dist.layers.layer import Chunking
from segeval_dist.window import Shape

BLOCK_PIXELS = 2048**2
PATCH_PIXELS = 8 * BLOCK_PIXELS
MAX_PATCH_PIXELS = 4 * PATCH_PIXELS
# An image that is large enough is cut into at least this many patches, to keep all the threads busy.
MIN_PATCHES = 8
# Beyond this many they grow, as the scheduler can hand out only a few hundred tasks a second.
MANY_PATCHES = 4096
# Bytes for each pixel of a block, with noise for predictions: of any layer, and more of a model and of each pair.
LAYER_BYTES, MODEL_BYTES, PAIR_BYTES = 2, 40, 10
LEAST_BLOCK_PIXELS = 256**2


class Sizes(NamedTuple):
    block: Shape
    patch: Shape


def choose_sizes(image: Image, tile: int, block: int | None, thread_bytes: int | None = None) -> Sizes:
    chunkings = tuple(chunking for layer in image.layers.values() if (chunking := layer.chunking))
    if block is not None:
        side = _round_up(block, tile)
        least = 2 * side if side**2 <= BLOCK_PIXELS else side
        rows, columns = (_round_up(max([least, *(c.chunks[axis] for c in chunkings)]), side) for axis in (0, 1))
        return Sizes((side, side), (rows, columns))
    patch = _best_patch(image.shape, tile, chunkings)
    pixels = BLOCK_PIXELS
    # Dask pauses a worker well before its limit, and the libraries need room too.
    while thread_bytes and pixels * _pixel_bytes(image) > thread_bytes / 2 and pixels > LEAST_BLOCK_PIXELS:
        pixels //= 4
    rows = _divide(patch[0], max(isqrt(pixels), pixels // patch[1]), tile)
    return Sizes((rows, _divide(patch[1], max(pixels // rows, 1), tile)), patch)


def _pixel_bytes(image: Image) -> int:
    return LAYER_BYTES * len(image.layers) + len(image.models) * (MODEL_BYTES + PAIR_BYTES * len(image.experts))


def _round_up(length: int, unit: int) -> int:
    return -(-length // unit) * unit


def _divide(length: int, most: int, tile: int) -> int:
    """The side of equal parts of about `most` pixels or fewer."""
    parts = -(-length // most)
    return _round_up(-(-length // parts), tile)


@lru_cache(maxsize=256)
def _best_patch(shape: Shape, tile: int, chunkings: tuple[Chunking, ...]) -> Shape:
    if shape[0] * shape[1] <= BLOCK_PIXELS:
        return _round_up(shape[0], tile), _round_up(shape[1], tile)
    area = shape[0] * shape[1]
    target = max(min(area // MIN_PATCHES, PATCH_PIXELS), BLOCK_PIXELS, min(area // MANY_PATCHES, MAX_PATCH_PIXELS))
    rows, columns = (_sides(shape[axis], tile, chunkings, axis) for axis in (0, 1))
    largest = max([MAX_PATCH_PIXELS, *(2 * c.chunks[0] * c.chunks[1] for c in chunkings)])

    def cost(patch: Shape) -> float:
        decoded = [down * across for down, across in zip(rows[patch[0]], columns[patch[1]], strict=True)]
        misfit = abs(log2(patch[0] * patch[1] / target)) + abs(log2(patch[0] / patch[1])) / 4
        return (sum(decoded) / len(decoded) if decoded else 1) + misfit / 10

    return min(((high, wide) for high in rows for wide in columns if high * wide <= largest), key=cost)


def _sides(length: int, tile: int, chunkings: tuple[Chunking, ...], axis: int) -> dict[int, list[float]]:
    """The sides worth trying along an axis, each with how many times it would decode each layer."""
    chunks = {c.chunks[axis] for c in chunkings}
    units = {tile, lcm(tile, *chunks), *chunks, *(lcm(tile, chunk) for chunk in chunks)}
    sides = {_round_up(min(unit << power, length), tile) for unit in units for power in range(length.bit_length() + 1)}
    return {
        side: [_decodings(side, length, c.chunks[axis], c.corner[axis]) for c in chunkings] for side in sorted(sides)
    }


def _decodings(side: int, length: int, chunk: int, corner: int) -> float:
    cuts = (length - 1) // side
    # Every so often a cut between patches falls between chunks, and costs nothing.
    clean = gcd(side, chunk) / chunk if corner % gcd(side, chunk) == 0 else 0
    return 1 + cuts * (1 - clean) * min(chunk, length) / length
