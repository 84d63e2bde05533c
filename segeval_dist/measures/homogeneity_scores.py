"""Scores from the sums over each region of a segmentation (Ouattara et al. 2011)."""

from typing import NamedTuple

import numpy as np

from segeval_dist.kernels.jit import Array
from segeval_dist.kernels.regions import DEVIATION, GREY_LEVELS, INNER, OUTER, SQUARES, TEXTURE, TOUCHING

# In the order of `kernels.regions`, which knows them by their places.
NORMS = {"manhattan": 1, "euclidean": 2, "chebyshev": np.inf}


class Regions(NamedTuple):
    """What the first pass finds. Each array has a row for each region."""

    areas: Array
    means: Array  # by band
    spans: Array  # by band: the highest value less the lowest
    centres: Array  # the centroid's row and column
    lows: Array  # of the whole image's range, by band
    widths: Array


def score_regions(regions: Regions, sums: Array, touching: Array, metric: str) -> dict[str, float]:
    """`sums` and `touching` are the second pass's, by region."""
    areas, count = regions.areas, regions.areas.size
    shares, scale = areas / areas.sum(), np.sqrt(count) / (1000 * areas.sum())
    farthest = float(np.linalg.norm(regions.widths, NORMS[metric])) or 1.0
    variances = _ratio(4 * sums[:, SQUARES:] / areas[:, None], regions.spans**2).sum(axis=1)
    _, of_size, alike = np.unique(areas, return_inverse=True, return_counts=True)
    squares = sums[:, DEVIATION] ** 2
    inner, outer = sums[:, INNER] / areas / farthest, _ratio(sums[:, OUTER], sums[:, TOUCHING]) / farthest
    contrasts = np.where(inner == 0, outer, np.where(inner < outer, 1 - _ratio(inner, outer), 0))
    first, second = touching >> 32, touching & 0xFFFFFFFF
    gaps = np.linalg.norm(regions.means[first] - regions.means[second], NORMS[metric], axis=1) / farthest

    def rosenberger(within: Array, between: Array) -> float:
        ends = np.concatenate([first, second])
        around = _ratio(np.bincount(ends, np.tile(between, 2), count), np.bincount(ends, minlength=count))
        return float(1 + (shares * (within - around)).sum() / count) / 2

    return {
        "levine_nazif": float(1 - variances.sum()),
        "levine_nazif_weighted": float(1 - (variances * shares).sum()),
        "liu_yang": float(scale * (squares / np.sqrt(areas)).sum()),
        "borsotti": float(scale * (squares / (1 + np.log(areas)) + (alike[of_size] / areas) ** 2).sum()),
        "zeboudj": float((areas * contrasts).sum() / areas.sum()),
        "rosenberger": rosenberger(variances, gaps),
        "rosenberger_textured": rosenberger(*_with_texture(sums, first, second, variances, gaps)),
    }


def _with_texture(sums: Array, first: Array, second: Array, variances: Array, gaps: Array) -> tuple[Array, Array]:
    """The disparities within regions and between them, where textured ones are judged by their texture."""
    quarters = sums[:, TEXTURE:SQUARES].reshape(-1, 2, 2, 4)
    whole = quarters.sum(axis=(1, 2))
    textured = 2 * whole[:, 3] < whole[:, 0]
    if not textured.any():
        return variances, gaps
    within, between = variances.copy(), np.where(textured[first] != textured[second], 1.0, gaps)
    halves = quarters[textured].sum(axis=2), quarters[textured].sum(axis=1)
    within[textured] = np.max([_disparity(half[:, 0], half[:, 1]) for half in halves], axis=0)
    both = textured[first] & textured[second]
    between[both] = _disparity(whole[first[both]], whole[second[both]])
    return within, between


def _disparity(first: Array, second: Array) -> Array:
    """Between two sets of co-occurrence sums; 0 where one has no pair."""
    a, b = _attributes(first), _attributes(second)
    lengths = np.linalg.norm(a, axis=1) + np.linalg.norm(b, axis=1)
    return np.where((first[:, 0] > 0) & (second[:, 0] > 0), _ratio(np.linalg.norm(a - b, axis=1), lengths), 0)


def _attributes(sums: Array) -> Array:
    steps, squares, equal = _ratio(sums[:, 1:], sums[:, :1]).T
    return np.column_stack([steps / (GREY_LEVELS - 1), np.sqrt(squares) / (GREY_LEVELS - 1), 1 - equal])


def _ratio(part: Array, whole: Array) -> Array:
    return np.asarray(part / np.where(whole > 0, whole, np.inf))
