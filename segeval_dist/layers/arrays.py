"""Layers that a Python program holds in memory."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from segeval_dist.layers.raster import Raster, Reader
from segeval_dist.window import Window


@dataclass(frozen=True, kw_only=True)
class ArrayRaster(Raster):
    pixels: Any
    held: Window

    @classmethod
    def open(cls, pixels: Any, name: str) -> Self:
        shape = pixels.shape
        return cls(name=name, shape=shape, dtype=np.dtype(pixels.dtype), pixels=pixels, held=Window.of(shape))

    def cut(self, window: Window) -> Self:
        return replace(self, pixels=self.pixels[window.within(self.held).slices], held=window)

    def reader(self, window: Window) -> Reader:
        return lambda part: np.asarray(self.pixels[part.within(self.held).slices])
