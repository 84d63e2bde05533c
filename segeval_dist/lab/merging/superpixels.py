"""Superpixels by normalised cuts (Shi and Malik), and what is known of each."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Self

import numpy as np

from segeval_dist.blocks.block import SONAR, LayerKey, Role
from segeval_dist.blocks.labels import NONE
from segeval_dist.errors import InputError
from segeval_dist.kernels.jit import Array
from segeval_dist.kernels.runs import decode
from segeval_dist.lab.merging.features import HALO, Features
from segeval_dist.layers.image import Image
from segeval_dist.views.painting import Limits
from segeval_dist.views.sampling import averaged
from segeval_dist.window import Window

SUPERPIXELS = LayerKey(Role.MODEL, "superpixels")
REDUCED_PIXELS = 1 << 15
MOST_SUPERPIXELS = 2000
BINS = 32
PART = 1024


def normalised_cuts(reduced: Array, count: int) -> Array:
    """Numbered from 1, with 0 where the image is NaN. A tiny image gets fewer."""
    from scipy.ndimage import gaussian_filter, label
    from sklearn.cluster import spectral_clustering
    from sklearn.feature_extraction.image import img_to_graph

    present = reduced == reduced
    if (count := min(count, int(present.sum()) // 5)) < 2:
        return np.asarray(present, np.int32)
    # The gaps stay in the graph, as a part of their own, so that it is connected.
    smooth = gaussian_filter(np.where(present, reduced, np.nanmin(reduced) - np.ptp(reduced[present])), 1)
    graph = img_to_graph(smooth).tocsr()
    graph.setdiag(0)
    graph.data = np.exp(-graph.data / (graph.data.std() or 1)) + 1e-4
    groups = spectral_clustering(graph, n_clusters=count, assign_labels="cluster_qr", random_state=0).reshape(
        reduced.shape
    )
    numbers = np.zeros(reduced.shape, np.int32)
    for group in range(count):
        parts = label((groups == group) & present)[0]
        numbers += (parts + numbers.max()) * (parts > 0)
    return numbers


@dataclass(frozen=True)
class Survey:
    """Sums over superpixels, which add up across blocks."""

    values: Array  # rising
    areas: Array
    histograms: dict[str, Array]  # by kind of feature: superpixels × features × bins
    touching: Array  # pairs of values

    def __add__(self, other: Self) -> Self:
        values, index = np.unique(np.append(self.values, other.values), return_inverse=True)
        _refuse_many(values.size)

        def added(first: Array, second: Array) -> Array:
            sums = np.zeros((values.size, *first.shape[1:]), np.int64)
            sums[index[: len(first)]] += first
            sums[index[len(first) :]] += second
            return sums

        histograms = {kind: added(own, other.histograms[kind]) for kind, own in self.histograms.items()}
        touching = np.unique(np.vstack([self.touching, other.touching]), axis=0)
        return type(self)(values, added(self.areas, other.areas), histograms, touching)


def survey_part(features: Mapping[str, Features], limits: Limits, image: Image, part: Window) -> Survey:
    """`image` is cut to the part and its halo. The part starts at even rows and columns."""
    around = with_halo(part, image)
    with ExitStack() as stack:
        sonar, labels = (image.layers[key].reader(around, stack)(around) for key in (SONAR, SUPERPIXELS))
    pixels = ((averaged(sonar, 1).astype(np.float64) - limits[0]) / (limits[1] - limits[0])).clip(0, 1)
    inside, (top, left, bottom, right) = part.within(around), np.abs(np.subtract(part, around)).tolist()
    padded = np.pad(_filled(pixels), ((HALO - top, HALO - bottom), (HALO - left, HALO - right)), "symmetric")
    codes = decode(labels.runs)
    used = np.flatnonzero(np.bincount(codes[inside.slices].ravel())[1:]) + 1
    _refuse_many(used.size)
    used = used[labels.palette[used].argsort()]
    # One more row takes the pixels that have no superpixel, or no sonar.
    rows = np.full(labels.palette.size, used.size)
    rows[used] = np.arange(used.size)
    own = rows[codes[inside.slices]]
    described = np.where(pixels[inside.slices] == pixels[inside.slices], own, used.size)
    histograms = {
        kind: _histograms(each.of(padded), described[:: each.stride, :: each.stride], used.size)
        for kind, each in features.items()
    }
    areas = np.bincount(own.ravel(), minlength=used.size + 1)[:-1]
    return Survey(labels.palette[used], areas, histograms, _touching(codes, inside, labels.palette))


def with_halo(part: Window, image: Image) -> Window:
    return Window(part.top - HALO, part.left - HALO, part.bottom + HALO, part.right + HALO).overlap(
        Window.of(image.shape)
    )


def _filled(pixels: Array) -> Array:
    """Each gap with its nearest value, so that its rim does not look like an edge in the seabed."""
    from scipy.ndimage import distance_transform_edt

    if (gaps := pixels != pixels).all() or not gaps.any():
        return np.nan_to_num(pixels)
    return np.asarray(pixels[*distance_transform_edt(gaps, return_distances=False, return_indices=True)])


def _histograms(features: Array, rows: Array, count: int) -> Array:
    first = rows.ravel() * BINS
    bins = (np.minimum(own.ravel() * BINS, BINS - 1).astype(np.intp) for own in features)
    return np.stack([np.bincount(first + own, minlength=(count + 1) * BINS).reshape(-1, BINS)[:-1] for own in bins], 1)


def _touching(codes: Array, inside: Window, palette: Array) -> Array:
    """Each pixel with its right and its lower neighbour."""
    down, across = (codes[inside._replace(**{side: getattr(inside, side) + 1}).slices] for side in ("bottom", "right"))
    keys = [
        a[a != b].astype(np.int64) << 32 | b[a != b]
        for a, b in ((down[:-1], down[1:]), (across[:, :-1], across[:, 1:]))
    ]
    pairs = palette[np.column_stack(np.divmod(np.unique(np.concatenate(keys)), 1 << 32))]
    return np.unique(np.sort(pairs[(pairs != NONE).all(axis=1)], axis=1), axis=0)


def _refuse_many(count: int) -> None:
    if count > MOST_SUPERPIXELS:
        raise InputError(f"An image has more than {MOST_SUPERPIXELS:,} superpixels. Give a coarser map of them.")
