"""The one windowed interface that every stored layer has."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import Any, Self

import numpy as np

from segeval_dist.kernels.jit import Array
from segeval_dist.window import Shape, Window

# Gives a window's pixels. They may lie in a reused buffer, so they are valid only until the next read.
Reader = Callable[[Window], Array]


@dataclass(frozen=True, kw_only=True)
class Raster(ABC):
    name: str  # what messages call it
    shape: Shape
    dtype: np.dtype[Any]
    chunks: Shape | None = None  # the pieces that must be decoded whole
    fill: int | float | None = None  # what stands where nothing was written
    nodata: tuple[int | float, ...] = ()  # as the file declares it

    @abstractmethod
    def reader(self, window: Window) -> Reader:
        """For parts of this window, asked for in reading order."""

    def cut(self, window: Window) -> Self:
        """A copy that holds only what this window needs, to be sent to a worker."""
        return self

    def is_unwritten(self, window: Window) -> bool:
        """Whether it is known without reading that the window holds only the fill value."""
        return False

    def facts(self) -> dict[str, Any]:
        """What the result records about it."""
        return {"path": self.name, "shape": list(self.shape), "dtype": self.dtype.name}


_buffers = threading.local()


def scratch(purpose: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """This thread's buffer for a purpose. Fresh memory would cost a page fault every 4 kB."""
    size = prod(shape) * dtype.itemsize
    buffer: Array | None = getattr(_buffers, purpose, None)
    if buffer is None or buffer.size < size:
        buffer = np.empty(size, np.uint8)
        setattr(_buffers, purpose, buffer)
    return buffer[:size].view(dtype).reshape(shape)
