"""Four sets of features. Each takes a stack of square tiles with values from 0 to 1, and gives a row for each."""

from collections.abc import Callable
from functools import cache
from math import ceil, cos, log, pi, sin, sqrt

import numpy as np

from segeval_dist.kernels import texture as kernels
from segeval_dist.kernels.jit import Array

WAVELET_LEVELS = 3
# In cycles per pixel.
FREQUENCIES = (0.4, 0.28, 0.2, 0.14, 0.1)
ANGLES = tuple(pi * turn / 6 for turn in range(6))


def grey_levels(tiles: Array) -> Array:
    return np.asarray(np.minimum(tiles * kernels.LEVELS, kernels.LEVELS - 1), np.uint8)


def cooccurrence(tiles: Array) -> Array:
    return kernels.cooccurrence(grey_levels(tiles)).reshape(-1, 24)


def run_lengths(tiles: Array) -> Array:
    return kernels.run_lengths(grey_levels(tiles)).reshape(-1, 20)


def wavelets(tiles: Array) -> Array:
    """Of each band of a Haar transform, the finest first: its root mean square, mean magnitude and entropy."""
    bands = []
    for _ in range(WAVELET_LEVELS):
        if tiles.shape[1] % 2:
            tiles = np.pad(tiles, ((0, 0), (0, 1), (0, 1)), "edge")
        sums, differences = (tiles[:, ::2] + tiles[:, 1::2]) / 2, (tiles[:, ::2] - tiles[:, 1::2]) / 2
        bands += [differences[..., ::2] + differences[..., 1::2], sums[..., ::2] - sums[..., 1::2]]
        bands.append(differences[..., ::2] - differences[..., 1::2])
        tiles = sums[..., ::2] + sums[..., 1::2]
    return np.hstack([_describe_band(band.reshape(-1, band.shape[1] ** 2)) for band in (*bands, tiles)])


def _describe_band(band: Array) -> Array:
    squares = band * band
    energy = squares.sum(axis=1)
    shares = squares / np.maximum(energy, 1e-12)[:, None]
    entropy = -np.einsum("ij,ij->i", shares, np.log(np.maximum(shares, 1e-30)))
    return np.column_stack([np.sqrt(energy / band.shape[1]), np.abs(band).mean(axis=1), entropy])


def gabor(tiles: Array) -> Array:
    """The mean, and each filter's root mean square response around it, with the tile repeated on all sides."""
    from scipy.fft import fft2

    side, means = tiles.shape[1], tiles.mean(axis=(1, 2))
    spectra = fft2(tiles - means[:, None, None]).reshape(-1, side**2)
    # By Parseval's theorem, no response need be computed to know its energy.
    return np.column_stack([means, np.sqrt((spectra.real**2 + spectra.imag**2) @ _gains(side)) / side**2])


@cache
def _gains(side: int) -> Array:
    """Each filter's power at each frequency of a tile. They are one octave wide, and cut off at three deviations."""
    gains = []
    for frequency in FREQUENCIES:
        sigma = 3 * sqrt(log(2) / 2) / (pi * frequency)
        for angle in ANGLES:
            reach = ceil(3 * sigma * max(abs(cos(angle)), abs(sin(angle))))
            rows, columns = np.indices((2 * reach + 1,) * 2) - reach
            wave = np.exp(2j * pi * frequency * (columns * cos(angle) + rows * sin(angle)))
            bell, wrapped = np.exp(-(rows**2 + columns**2) / (2 * sigma**2)), np.zeros((side, side), complex)
            np.add.at(wrapped, (rows % side, columns % side), wave * bell / (2 * pi * sigma**2))
            gains.append(np.abs(np.fft.fft2(wrapped)).ravel() ** 2)
    return np.array(gains, np.float32).T


FEATURES: dict[str, Callable[[Array], Array]] = {
    "cooccurrence": cooccurrence,
    "run-lengths": run_lengths,
    "wavelets": wavelets,
    "gabor": gabor,
}
