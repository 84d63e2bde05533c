"""Texture of square tiles of grey levels, along each of four directions."""

import numpy as np

from segeval_dist.kernels.jit import Array, inlined, kernel, u32

LEVELS = 16
# Steps down and across.
DIRECTIONS = ((0, 1), (1, 1), (1, 0), (1, -1))


@kernel
def cooccurrence(tiles: Array) -> Array:
    """Homogeneity, contrast, entropy, correlation, directivity and uniformity of each symmetric matrix."""
    side, features = tiles.shape[1], np.zeros((len(tiles), 4, 6))
    counts = np.zeros((LEVELS, LEVELS), np.int64)
    logs = np.log(np.maximum(np.arange(2 * side * side), 1))
    for at in range(len(tiles)):
        tile = tiles[at]
        for direction, (down, across) in enumerate(DIRECTIONS):
            counts[:] = 0
            for row in range(side - down):
                for column in range(max(-across, 0), side - max(across, 0)):
                    counts[tile[u32(row), u32(column)], tile[u32(row + down), u32(column + across)]] += 1
            _describe(counts, 2 * (side - down) * (side - abs(across)), logs, features[at, direction])
    return features


@inlined
def _describe(counts: Array, total: int, logs: Array, features: Array) -> None:
    homogeneity = entropy = 0.0
    contrast = sums = squares = products = diagonal = uniformity = 0
    for i in range(LEVELS):
        diagonal += 2 * counts[i, i]
        for j in range(LEVELS):
            count = counts[i, j] + counts[j, i]
            homogeneity += count / (1 + (i - j) ** 2)
            entropy += count * (logs[total] - logs[count])
            contrast, uniformity = contrast + count * (i - j) ** 2, uniformity + count * count
            sums, squares, products = sums + count * i, squares + count * i * i, products + count * i * j
    spread = total * squares - sums * sums
    features[0], features[1], features[2] = homogeneity / total, contrast / total, entropy / total
    features[3] = (total * products - sums * sums) / spread if spread else 1.0
    features[4], features[5] = diagonal / total, uniformity / total**2


@kernel
def run_lengths(tiles: Array) -> Array:
    """Galloway's short-run and long-run emphasis, non-uniformity of levels and of lengths, and runs per pixel."""
    side, features = tiles.shape[1], np.zeros((len(tiles), 4, 5))
    by_level, by_length, reached = (
        np.zeros(LEVELS, np.int64),
        np.zeros(side + 1, np.int64),
        np.empty((side, side), np.int64),
    )
    for at in range(len(tiles)):
        tile = tiles[at]
        for direction, (down, across) in enumerate(DIRECTIONS):
            by_level[:], by_length[:], reached[:] = 0, 0, 1
            # Each pixel counts as the end of a run, until the next one takes the run on.
            for row in range(side):
                for column in range(side):
                    level, length, ends = tile[row, column], reached[row, column], 1
                    if row + down < side and 0 <= column + across < side:
                        ends = int(tile[u32(row + down), u32(column + across)] != level)
                        reached[u32(row + down), u32(column + across)] = 1 + length * (1 - ends)
                    by_level[level] += ends
                    by_length[u32(length)] += ends
            own, runs = features[at, direction], by_level.sum()
            for length in range(1, side + 1):
                own[0] += by_length[length] / length**2 / runs
                own[1] += by_length[length] * length**2 / runs
                own[3] += by_length[length] ** 2 / runs
            for level in range(LEVELS):
                own[2] += by_level[level] ** 2 / runs
            own[4] = runs / side**2
    return features
