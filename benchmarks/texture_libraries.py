"""The texture features of one tile, from scikit-image and PyWavelets. No library has run lengths."""

from itertools import groupby

import numpy as np
import pywt
from skimage.feature import graycomatrix, graycoprops
from skimage.filters import gabor as gabor_filter

from segeval_dist.lab.baseline import texture


def cooccurrence(tile: np.ndarray) -> np.ndarray:
    matrices = graycomatrix(texture.grey_levels(tile), [1], np.arange(4) * np.pi / 4, 16, symmetric=True, normed=True)
    columns = [graycoprops(matrices, name)[0] for name in ("homogeneity", "contrast", "entropy", "correlation", "ASM")]
    return np.column_stack([*columns[:4], np.trace(matrices)[0], columns[4]]).ravel()


def run_lengths(tile: np.ndarray) -> np.ndarray:
    levels, features = texture.grey_levels(tile), []
    diagonals = [[own.diagonal(at) for at in range(1 - len(tile), len(tile))] for own in (levels, levels[:, ::-1])]
    for lines in (levels, diagonals[0], levels.T, diagonals[1]):
        greys, sizes = np.array([(grey, len(list(run))) for line in lines for grey, run in groupby(line.tolist())]).T
        uneven = [(np.bincount(own) ** 2).sum() / sizes.size for own in (greys, sizes)]
        features += [np.mean(1 / sizes**2), np.mean(sizes**2), *uneven, sizes.size / tile.size]
    return np.array(features)


def wavelets(tile: np.ndarray) -> np.ndarray:
    coarsest, *levels = pywt.wavedec2(tile, "haar", level=3)
    features = []
    for band in (*(band for level in reversed(levels) for band in level), coarsest):
        shares = band[band != 0] ** 2 / (band**2).sum()
        features += [np.sqrt(np.mean(band**2)), np.abs(band).mean(), -(shares * np.log(shares)).sum()]
    return np.array(features)


def gabor(tile: np.ndarray) -> np.ndarray:
    centred = tile - tile.mean()
    responses = (gabor_filter(centred, f, angle, mode="wrap") for f in texture.FREQUENCIES for angle in texture.ANGLES)
    return np.array([tile.mean(), *(np.sqrt(np.mean(real**2 + imaginary**2)) for real, imaginary in responses)])


FEATURES = {"cooccurrence": cooccurrence, "run-lengths": run_lengths, "wavelets": wavelets, "gabor": gabor}
