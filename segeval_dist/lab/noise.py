"""Smooth random fields that can be computed window by window, with no seam between windows."""

from collections.abc import Sequence

import numpy as np

from segeval_dist.kernels.jit import Array
from segeval_dist.window import Window


def white_noise(seed: Sequence[int], window: Window) -> Array:
    """Uniform in [0, 1), and a function of the seed and the position alone."""
    start = np.random.SeedSequence(seed).generate_state(1, np.uint64)
    rows, columns = (np.arange(part.start, part.stop).astype(np.uint64) for part in window.slices)
    state = start + (rows[:, None] << np.uint64(32)) + columns
    for _ in range(3):
        state = (state ^ state >> np.uint64(31)) * np.uint64(0x9E3779B97F4A7C15)
    return (state >> np.uint64(40)).astype(np.float32) / 2**24


def smooth_noise(seed: Sequence[int], window: Window, octaves: Sequence[tuple[float, float]]) -> Array:
    """A sum of octaves, each given as the size of its features in pixels and its amplitude."""
    downs, acrosses = [], []
    for octave, (size, amplitude) in enumerate(octaves):
        (top, down), (left, across) = (_spline_weights(part, size) for part in window.slices)
        knots = white_noise([*seed, octave], Window(top, left, top + down.shape[1], left + across.shape[1]))
        downs.append(down @ ((knots - 0.5) * amplitude))
        acrosses.append(across)
    field: Array = np.hstack(downs) @ np.hstack(acrosses).T
    return field


def _spline_weights(pixels: slice, size: float) -> tuple[int, Array]:
    """The first knot, and each pixel's weight for each knot of a cubic B-spline."""
    positions = np.arange(pixels.start, pixels.stop) / size
    knots = np.arange(int(positions[0]) - 1, int(positions[-1]) + 3)
    distance = np.abs(positions[:, None] - knots)
    weights = (np.maximum(2 - distance, 0) ** 3 - 4 * np.maximum(1 - distance, 0) ** 3) / 6
    return int(knots[0]), weights.astype(np.float32)
