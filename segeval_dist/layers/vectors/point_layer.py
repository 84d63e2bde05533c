"""Points as the layer of an expert who labels single pixels."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from segeval_dist.blocks.labels import Samples
from segeval_dist.layers.layer import Layer
from segeval_dist.window import Window


@dataclass(frozen=True)
class PointLayer(Layer):
    name: str
    samples: Samples  # on the grid
    about: dict[str, Any] = field(compare=False)

    def cut(self, window: Window) -> Self:
        rows, columns, _, _ = self.samples
        return replace(self, samples=self.samples.where(window.holds(rows, columns)))

    def count_outside(self, windows: Sequence[Window]) -> int:
        """The points that are in none of these windows, or 0 if there is no window."""
        rows, columns, _, _ = self.samples
        is_inside = np.any([window.holds(rows, columns) for window in windows], axis=0)
        return int(rows.size - np.count_nonzero(is_inside)) if windows else 0

    def reaches(self, window: Window) -> bool:
        return self.may_label(window)

    def may_label(self, window: Window) -> bool:
        return self.cut(window).samples.rows.size > 0

    def reader(self, window: Window, stack: ExitStack) -> Callable[[Window], Samples]:
        def read(block: Window) -> Samples:
            samples = self.cut(block).samples
            return samples._replace(rows=samples.rows - block.top, columns=samples.columns - block.left)

        return read

    def facts(self) -> dict[str, Any]:
        return self.about
