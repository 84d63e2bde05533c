"""An expert who draws only the targets, and so says that all else is one class."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np

from segeval_dist.blocks.block import LayerKey
from segeval_dist.blocks.labels import Amounts, Labels
from segeval_dist.layers.grid import Grid
from segeval_dist.layers.layer import AdjustedLayer, Fill, Layer, Readers
from segeval_dist.layers.legend import FixedLegend
from segeval_dist.layers.placing import place
from segeval_dist.layers.sources import RasterSource, Source, TiledSource, VectorSource, rasters_of
from segeval_dist.window import Window


@dataclass(frozen=True)
class BackgroundLayer(AdjustedLayer):
    code: int  # of the background's class
    # All that the expert marked, if that is more than has a class: shapes that are left out, or that overlap.
    marked: Layer | None
    # The sonar, or else the models. Where none of them has data there is no seabed to label.
    ground: Mapping[LayerKey, Layer]

    def cut(self, window: Window) -> Self:
        ground = {key: layer.cut(window) for key, layer in self.ground.items()}
        marked = self.marked and self.marked.cut(window)
        return replace(self, drawn=self.drawn.cut(window), marked=marked, ground=ground)

    def may_label(self, window: Window) -> bool:
        return not self.ground or any(layer.may_label(window) for layer in (self.drawn, *self.ground.values()))

    def fill(self) -> Fill:
        # A class's label is one less than its code.
        return self.drawn.fill() or Fill(self.code - 1)

    def parts(self) -> Iterator[Layer]:
        return iter((self.drawn, *self.ground.values()))

    def reader_beside(self, window: Window, stack: ExitStack, others: Readers) -> Callable[[Window], Labels]:
        read_drawn = self.drawn.reader(window, stack)
        read_marked = self.marked and self.marked.reader(window, stack)
        ground_reader = cache(lambda key: others.get(key) or self.ground[key].reader(window, stack))

        def read(block: Window) -> Labels:
            uncovered = Labels.uniform(block.shape, 1 if self.ground else 0)
            for key in self.ground:
                if not uncovered.is_blank:
                    found = ground_reader(key)(block)
                    uncovered = uncovered.outside(found.present if isinstance(found, Amounts) else found)
            drawn: Labels = read_drawn(block)
            blank = Labels.uniform(block.shape, 1).outside(uncovered)
            for marks in (drawn, read_marked(block)) if read_marked else (drawn,):
                blank = blank.outside(marks) if marks.disputed is None else blank.outside(marks).outside(marks.disputed)
            return replace(drawn.filled(blank, self.code), disputed=drawn.disputed)

        return read


def with_background(
    drawn: Layer, source: Source, grid: Grid, code: int, ground: Mapping[LayerKey, Layer]
) -> BackgroundLayer:
    marked = _all_marks(source)
    return BackgroundLayer(drawn.name, drawn, code, None if marked is None else place(marked, grid), ground)


def _all_marks(source: Source) -> Source | None:
    """The source with a class for whatever it leaves out, or None if it leaves out nothing."""
    if isinstance(source, VectorSource):
        return replace(source, codes=np.ones_like(source.codes))
    if not any(isinstance(one.legend, FixedLegend) and one.legend.left_out for one in rasters_of(source)):
        return None
    if isinstance(source, TiledSource):
        return replace(source, tiles=tuple(map(_with_all_values, source.tiles)))
    return _with_all_values(source)


def _with_all_values(source: RasterSource) -> RasterSource:
    legend = source.legend
    assert isinstance(legend, FixedLegend)
    return replace(source, legend=replace(legend, codes={**legend.codes, **dict.fromkeys(legend.left_out, 1)}))
