"""The nearest-pixel search, carried across blocks.

A query is settled once its nearest target is closer than anything unseen. A target is closed once no point
still to come can choose it. What is neither lies near the region's sides, so a frontier stays small while
regions are joined up to the whole image, where everything settles.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import xor

import numpy as np

from segeval_dist.blocks.frame import Frame
from segeval_dist.blocks.points import Matches, Points
from segeval_dist.kernels.credit import certain
from segeval_dist.kernels.jit import Array
from segeval_dist.kernels.rim import mark_near, mark_rim
from segeval_dist.window import Window

# Queries with no target within this many pixels may stay open for long, so their number is capped.
FAR = 256

# Writes the settled matches into the ledger, which has a row for each target.
Record = Callable[[Matches, Array, Points, Array], None]
# Merges the ledger's rows that start at the given indices.
Combine = Callable[[Array, Array], Array]


@dataclass(frozen=True)
class Frontier:
    targets: Points
    ledger: Array
    queries: Points
    # Blocks that had too many far queries to hand on. They are revisited once the image is whole.
    deferred: frozenset[Window] = frozenset()

    @classmethod
    def of(cls, targets: Points, queries: Points, columns: int) -> Frontier:
        # One row of zeros stands for all until something is recorded.
        return cls(
            targets,
            np.ndarray((len(targets), columns), np.float64, np.zeros(columns + 1), strides=(0, 8)),
            queries,
        )

    @classmethod
    def merge(cls, parts: Sequence[Frontier], combine: Combine) -> Frontier:
        targets = Points.concatenate([part.targets for part in parts])
        keys = targets.reading_keys()
        order = keys.argsort(kind="stable")
        ledger = np.concatenate([part.ledger for part in parts]).take(order, axis=0)
        firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        if firsts.size < order.size:
            order, ledger = order[firsts], combine(ledger, firsts)
        # A revisit names its block a second time, which takes it off the list.
        deferred = reduce(xor, (part.deferred for part in parts))
        queries = Points.concatenate([part.queries for part in parts])
        return cls(targets[order], ledger, queries.in_reading_order(), deferred)

    def advance(self, frame: Frame, record: Record) -> tuple[Frontier, Array, Array]:
        """Settle what the frame allows. Also return these targets' ledger, and which of them stay open."""
        keep = np.zeros(len(self.targets), np.bool_)
        if not len(self.targets):
            return self._without_targets(frame), self.ledger, keep
        ledger, queries, deferred = self._own_ledger(), self.queries, self.deferred
        if len(queries):
            matches, settled = self._match(frame)
            record(matches, settled, self.targets, ledger)
            unsettled = np.flatnonzero(~settled)
            keep[matches.nearest[unsettled]] = True
            near = unsettled[matches.distances[unsettled] <= FAR**2]
            if _too_many(unsettled.size - near.size, frame):
                unsettled, deferred = near, frozenset([frame.window])
            queries = matches.queries(unsettled)
        if not frame.is_whole:
            mark_rim(self.targets.rows, self.targets.columns, frame.unseen, keep)
        if frame.far_allowance is None:
            for window in deferred:
                mark_near(self.targets.rows, self.targets.columns, window[:], keep)
        kept = np.flatnonzero(keep)
        return Frontier(self.targets[kept], ledger.take(kept, axis=0), queries, deferred), ledger, keep

    def revisit(self, block: Frontier, frame: Frame, record: Record) -> Frontier:
        """What to merge into this whole image's frontier for the far queries of a deferred block."""
        queries = block.queries
        if len(block.targets):
            matches, settled = block._match(frame)
            queries = matches.queries(np.flatnonzero(~settled & (matches.distances > FAR**2)))
        near = np.zeros(len(self.targets), np.bool_)
        mark_near(self.targets.rows, self.targets.columns, frame.window[:], near)
        targets = self.targets[np.flatnonzero(near)]
        ledger = np.zeros((len(targets), *self.ledger.shape[1:]))
        record(
            targets.nearest_to(queries, Window.of(frame.image)),
            np.ones(len(queries), np.bool_),
            targets,
            ledger,
        )
        claimed = np.flatnonzero(ledger.any(axis=1))
        return Frontier(targets[claimed], ledger[claimed], Points.none(), frozenset([frame.window]))

    def _own_ledger(self) -> Array:
        return self.ledger.copy() if self.ledger.strides[0] else np.zeros(self.ledger.shape)

    def _match(self, frame: Frame) -> tuple[Matches, Array]:
        matches = self.targets.nearest_to(self.queries, frame.window)
        return matches, certain(matches.rows, matches.columns, matches.distances, frame.unseen)

    def _without_targets(self, frame: Frame) -> Frontier:
        if frame.is_whole:
            return replace(self, queries=Points.none(), deferred=frozenset())
        if _too_many(len(self.queries), frame):
            return replace(self, queries=Points.none(), deferred=frozenset([frame.window]))
        return self


def _too_many(far: int, frame: Frame) -> bool:
    return frame.far_allowance is not None and far > frame.far_allowance
