"""Sets of boundary pixels, and the search for the nearest."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from segeval_dist.kernels.jit import Array
from segeval_dist.kernels.nearest import Tree, build_tree, search
from segeval_dist.kernels.simd import LANES
from segeval_dist.kernels.sweep import LEFT_OVER, MOST_SIDE, sweep
from segeval_dist.kernels.zorder import ZOrder, z_order
from segeval_dist.window import Window

# With more queries than this to a target, most are far from any, and packets of them walk a tree faster than a sweep.
CROWDED = 2
_UNREACHED = {kind: np.repeat(np.array([np.iinfo(kind).max, -1], kind), LANES) for kind in (np.int32, np.int64)}


class Matches(NamedTuple):
    """For each query, in no particular order: its place, its nearest target and the squared distance."""

    rows: Array
    columns: Array
    nearest: Array
    distances: Array

    def queries(self, index: Array) -> Points:
        return Points(self.rows[index], self.columns[index], np.zeros(index.size, np.uint8)).in_reading_order()


@dataclass(frozen=True, eq=False)
class Points:
    """Pixels on the image's grid, in reading order, which settles ties."""

    rows: Array
    columns: Array
    grades: Array

    @classmethod
    def none(cls) -> Points:
        return cls(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.uint8))

    @classmethod
    def concatenate(cls, parts: Sequence[Points]) -> Points:
        columns = zip(*((part.rows, part.columns, part.grades) for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Array) -> Points:
        return Points(self.rows[index], self.columns[index], self.grades[index])

    def __reduce__(self) -> tuple[type[Points], tuple[Array, Array, Array]]:
        # The sorted copy and the tree are cheaper to build again than to send.
        return Points, (self.rows, self.columns, self.grades)

    def reading_keys(self) -> Array:
        return np.asarray(self.rows.astype(np.int64) << 32 | self.columns)

    @cached_property
    def _order(self) -> ZOrder:
        return z_order(self.rows, self.columns)

    @cached_property
    def _tree(self) -> Tree:
        return build_tree(self._order)

    def in_reading_order(self) -> Points:
        return self[self.reading_keys().argsort(kind="stable")]

    @cached_property
    def _matches(self) -> WeakKeyDictionary[Points, Matches]:
        return WeakKeyDictionary()

    def nearest_to(self, queries: Points, window: Window) -> Matches:
        """Match each query with the nearest of these points. Both sets lie in the window."""
        if queries not in self._matches:
            self._matches[queries] = self._search(queries, window)
        return self._matches[queries]

    def _search(self, queries: Points, window: Window) -> Matches:
        is_small = max(window.shape) <= MOST_SIDE
        if not is_small or len(queries) > CROWDED * len(self):
            order, count = queries._order, len(queries)
            found = search(self._tree, order, _UNREACHED[np.int32 if is_small else np.int64])
            return Matches(order.rows[:count], order.columns[:count], *found)
        nearest, distances = sweep(self.rows, self.columns, queries.rows, queries.columns, window[:])
        if nearest.min(initial=0) == LEFT_OVER:
            order = queries[rest := np.flatnonzero(nearest == LEFT_OVER)]._order
            rest = rest[order.origins]
            nearest[rest], distances[rest] = search(self._tree, order, _UNREACHED[np.int32])
        return Matches(queries.rows, queries.columns, nearest, distances)
