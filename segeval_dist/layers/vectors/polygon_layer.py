"""Polygons as a layer, rasterised block by block."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from segeval_dist.blocks.labels import Labels
from segeval_dist.kernels.jit import Array
from segeval_dist.kernels.runs import Runs
from segeval_dist.kernels.scanline import BOTTOM, HIGHEST, TOP, crossings, fill
from segeval_dist.layers.geo import covering
from segeval_dist.layers.layer import Layer
from segeval_dist.window import Shape, Window


@dataclass(frozen=True)
class PolygonLayer(Layer):
    name: str
    edges: Array  # as `kernels.scanline` takes them, feature after feature
    windings: Array
    sizes: Array  # each feature's number of edges
    boxes: Array  # each feature's top, left, bottom and right
    codes: Array
    palette: Array
    blank: int
    # Where features of different codes overlap, grades take the least sure and classes are blank.
    takes_highest: bool
    about: dict[str, Any] = field(compare=False)  # of the whole file, so no part of what a window depends on

    @classmethod
    def of(cls, edges: Array, owners: Array, codes: Array, **fields: Any) -> Self:
        order = owners.argsort(kind="stable")
        edges, (features, firsts, sizes) = edges[order], np.unique(owners[order], return_index=True, return_counts=True)
        upward = edges[:, TOP] > edges[:, BOTTOM]
        edges[upward] = edges[upward][:, [2, 3, 0, 1]]
        boxes = np.empty((0, 4))
        if len(edges):
            starts = edges[:, :2], edges[:, 2:]
            boxes = np.hstack(
                [np.minimum.reduceat(np.minimum(*starts), firsts), np.maximum.reduceat(np.maximum(*starts), firsts)]
            )
        return cls(
            edges=edges,
            windings=1 - 2 * upward.astype(np.int8),
            sizes=sizes,
            boxes=boxes,
            codes=codes[features],
            **fields,
        )

    def cut(self, window: Window) -> Self:
        near = np.flatnonzero(self._near(window))
        sizes = self.sizes[near]
        firsts = (self.sizes.cumsum() - self.sizes)[near]
        index = np.arange(sizes.sum()) + (firsts - (sizes.cumsum() - sizes)).repeat(sizes)
        # Edges to the left stay, as they say whether a row starts inside.
        crossing = (self.edges[index, BOTTOM] >= window.top) & (self.edges[index, TOP] <= window.bottom)
        sizes = np.bincount(np.arange(near.size).repeat(sizes)[crossing], minlength=near.size)
        index = index[crossing]
        kept = {"edges": self.edges[index], "windings": self.windings[index], "sizes": sizes}
        return replace(self, **kept, boxes=self.boxes[near], codes=self.codes[near])

    def reaches(self, window: Window) -> bool:
        return covering(self.boxes[:, ::2], self.boxes[:, 1::2]).overlap(window).area > 0

    def may_label(self, window: Window) -> bool:
        return bool(self._near(window).any())

    def reader(self, window: Window, stack: ExitStack) -> Callable[[Window], Labels]:
        return lambda block: Labels(self.rasterise(block)[0], self.palette)

    def facts(self) -> dict[str, Any]:
        return self.about

    def rasterise(self, window: Window) -> tuple[Runs, int]:
        """The runs, and the pixels where different codes overlap."""
        near = self.cut(window)
        found = np.sort(crossings(near.edges, window.top, window.left, *window.shape))
        clash = HIGHEST if self.takes_highest else self.blank
        return fill(found, near.codes.repeat(near.sizes), near.windings, *window.shape, self.blank, clash)

    def overlapping_pixels(self, shape: Shape) -> int:
        """On the whole grid, so that the number does not depend on which blocks are read."""
        rows = max(min((2**31 - 1) // shape[1], 4096), 1)
        bands = (band for (band,) in Window.of(shape).split((rows, shape[1])) if self.may_label(band))
        return sum(self.rasterise(band)[1] for band in bands)

    def _near(self, window: Window) -> Array:
        top, left, bottom, right = self.boxes.T
        return np.asarray((top < window.bottom) & (bottom > window.top) & (left < window.right) & (right > window.left))
