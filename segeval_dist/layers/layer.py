"""A raster in its place on an image's grid, read as labels."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Self

import numpy as np

from segeval_dist.blocks.labels import Labels, numbered
from segeval_dist.errors import InputError
from segeval_dist.kernels.runs import Runs, encode, first_pixel, place
from segeval_dist.layers.legend import UNKNOWN, Legend
from segeval_dist.layers.raster import Raster, Reader
from segeval_dist.window import Window


@dataclass(frozen=True)
class Layer:
    raster: Raster
    legend: Legend
    corner: tuple[int, int]  # on the grid
    scale: int  # the side of one stored value, in pixels of the grid

    def stored_window(self, window: Window) -> Window:
        """The stored values that cover a window of the grid."""
        cells = window.shifted(-self.corner[0], -self.corner[1]).coarsened((self.scale, self.scale))
        return cells.overlap(Window.of(self.raster.shape))

    def cut(self, window: Window) -> Self:
        return replace(self, raster=self.raster.cut(self.stored_window(window)))

    def may_label(self, window: Window) -> bool:
        """False where it is known without reading that no pixel of the window has a label."""
        stored = self.stored_window(window)
        if stored.area and self.raster.is_unwritten(stored):
            codes, _ = self.legend.translate(_native(np.array([self.raster.fill or 0], self.raster.dtype)))
            return bool(codes[0] != self.legend.blank)
        return stored.area > 0

    def reader(self, window: Window) -> Callable[[Window], Labels]:
        """For blocks of this window, asked for in reading order. Nothing is fetched until one is."""
        return partial(self._read, cache(lambda: self.raster.reader(self.stored_window(window))))

    def _read(self, reader: Callable[[], Reader], block: Window) -> Labels:
        stored = self.stored_window(block)
        if not stored.area:
            return Labels.uniform(block.shape, self.legend.blank, numbered(1, self.legend.blank))
        values = encode(reader()(stored))
        values = values._replace(codes=_native(values.codes))
        codes, palette = self.legend.translate(values.codes)
        if codes.min() == UNKNOWN:
            raise self._outside_legend(values, int(codes.argmin()), stored)
        runs = values._replace(codes=codes)
        if self.scale > 1 or stored.shape != block.shape:
            top = self.corner[0] + stored.top * self.scale - block.top
            left = self.corner[1] + stored.left * self.scale - block.left
            runs = place(runs, self.scale, top, left, *block.shape, self.legend.blank)
        return Labels(runs, palette)

    def _outside_legend(self, values: Runs, run: int, stored: Window) -> InputError:
        row, column = first_pixel(values, run)
        value = values.codes[run].item()
        return InputError(
            f"{self.raster.name}: the value {value} at row {stored.top + row}, column {stored.left + column} "
            f"{self.legend.complaint(value)}."
        )


def _native(values: np.ndarray) -> np.ndarray:
    return values.astype(np.uint8 if values.dtype == np.bool_ else values.dtype.newbyteorder("="), copy=False)
