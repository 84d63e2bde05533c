"""Merges the most similar neighbours, one pair at a time, and scores each step."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from segeval_dist.blocks.labels import NONE
from segeval_dist.kernels.jit import Array
from segeval_dist.kernels.tables import sum_by_key
from segeval_dist.measures.partition_scores import Table, Tables

MEASURES = ("wl_rand", "rand", "adjusted_rand", "hubert", "gce", "covering")

Merge = tuple[int, int]  # the superpixel whose segment grows, and the one whose segment it takes


class Segment(NamedTuple):
    area: int
    histograms: Array  # features × bins

    @property
    def shares(self) -> Array:
        return np.asarray(self.histograms / np.maximum(self.histograms.sum(axis=1, keepdims=True), 1))


def euclidean(first: Segment, second: Segment, deviations: Array) -> float:
    """Between the mean features, each in units of its deviation over the image."""
    return float(np.linalg.norm((first.shares - second.shares) @ np.arange(first.histograms.shape[1]) / deviations))


def earth_movers(first: Segment, second: Segment, deviations: Array) -> float:
    """Summed over the features, and weighted so that small segments go first."""
    moved = np.abs((first.shares - second.shares).cumsum(axis=1)).sum(axis=1) / deviations
    return float(moved.sum()) * first.area * second.area / (first.area + second.area)


def mutual_information(first: Segment, second: Segment, deviations: Array) -> float:
    """What each feature tells of which segment a pixel is from, were both equally likely; in bits, summed."""
    from scipy.special import rel_entr

    both = np.array([first.shares, second.shares])
    return float(rel_entr(both, both.mean(axis=0)).sum() / (2 * np.log(2)))


COMPARISONS: dict[str, Callable[[Segment, Segment, Array], float]] = {
    "euclidean": euclidean,
    "emd": earth_movers,
    "mi": mutual_information,
}


def merges(areas: Array, histograms: Array, touching: Array, comparison: str) -> Iterator[Merge]:
    """Until one segment is left. Those that touch no other are merged last."""
    segments = dict(enumerate(map(Segment, areas.tolist(), histograms, strict=True)))
    shares, bins = Segment(0, histograms.sum(axis=0)).shares, np.arange(histograms.shape[2])
    # A feature that hardly varies must not turn its rounding into a difference.
    deviations = np.sqrt(np.maximum(shares @ bins**2 - (shares @ bins) ** 2, 1))
    neighbours: dict[int, set[int]] = {at: set() for at in segments}
    queue: list[tuple[float, int, int, int]] = []

    def offer(first: int, second: int) -> None:
        a, b = sorted((first, second))
        neighbours[a].add(b)
        neighbours[b].add(a)
        cost = COMPARISONS[comparison](segments[a], segments[b], deviations)
        # Segments only grow, so the area tells whether an entry is still current.
        heapq.heappush(queue, (cost, a, b, segments[a].area + segments[b].area))

    pairs = touching.tolist()
    while len(segments) > 1:
        for pair in () if queue else pairs or combinations(segments, 2):
            offer(*pair)
        pairs, (_, a, b, area) = None, heapq.heappop(queue)
        if a in segments and b in segments and segments[a].area + segments[b].area == area:
            segments[a] = Segment(area, segments[a].histograms + segments.pop(b).histograms)
            for other in ((neighbours[a] | neighbours.pop(b)) & segments.keys()) - {a}:
                offer(a, other)
            yield a, b


def owners_after(count: int, done: Sequence[Merge]) -> Array:
    """Each superpixel's segment, numbered from 1."""
    owners = np.arange(count)
    for kept, taken in done:
        owners[owners == taken] = kept
    return np.asarray(np.unique(owners, return_inverse=True)[1] + 1)


def by_superpixel(table: Table, values: Array, superpixels: Array) -> Table:
    """`values` are those of its columns. One more column takes the pixels that have no superpixel."""
    columns = np.where(values == NONE, superpixels.size, superpixels.searchsorted(values))
    return table._replace(columns=columns[table.columns])


def scores_along(tables: Tables, done: Sequence[Merge]) -> list[dict[str, float]]:
    """Before the first merge and after each. Merging two segments only adds their columns."""
    curve = [tables.scores()]
    for merge in done:
        tables = Tables(*(_merged(table, *merge) for table in tables))
        curve.append(tables.scores())
    return curve


def _merged(table: Table, kept: int, taken: int) -> Table:
    cells, counts = sum_by_key(table.rows << 32 | np.where(table.columns == taken, kept, table.columns), table.counts)
    return Table(cells >> 32, cells & 0xFFFFFFFF, counts)
