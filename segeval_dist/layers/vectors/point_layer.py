"""Points as the layer of an expert who labels single pixels."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any, Self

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
        inside = (rows >= window.top) & (rows < window.bottom) & (columns >= window.left) & (columns < window.right)
        return replace(self, samples=Samples(*(column[inside] for column in self.samples)))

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
