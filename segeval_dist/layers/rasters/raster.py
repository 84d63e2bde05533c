"""The one windowed interface that every stored layer has."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, fields, replace
from math import prod
from typing import Any, NamedTuple, Self

import numpy as np

from segeval_dist.errors import InputError
from segeval_dist.kernels.jit import Array
from segeval_dist.kernels.runs import Runs, encode, masked
from segeval_dist.layers.geo import Georef
from segeval_dist.window import Shape, Window

MOST_CHUNK_BYTES = 2 << 30


def refuse_large_chunk(name: str, size: int) -> None:
    if size > MOST_CHUNK_BYTES:
        raise InputError(
            f"{name}: each of its chunks or strips is {size / 2**30:,.1f} GiB once decoded, and the most is "
            f"{MOST_CHUNK_BYTES >> 30} GiB. Write it again in chunks of about 2048 × 2048."
        )


def native_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The nearest type that kernels can take."""
    native = dtype.newbyteorder("=")
    return np.dtype(np.uint8) if native == np.bool_ else np.dtype(np.float32) if native == np.float16 else native


class Pixels(NamedTuple):
    values: Array  # rows × columns, or bands × rows × columns
    valid: Array | None = None  # rows × columns of booleans, where some may be masked

    def part(self, window: Window) -> "Pixels":
        return Pixels(self.values[..., *window.slices], None if self.valid is None else self.valid[window.slices])

    def runs(self) -> tuple[Runs, Array | None]:
        """The runs of the stored values, and which of them are valid if any are not."""
        runs = encode(self.values)
        values = runs.codes.astype(native_type(runs.codes.dtype), copy=False)
        if self.valid is None or self.valid.all():
            return runs._replace(codes=values), None
        mask = encode(self.valid)
        numbered = runs._replace(codes=np.arange(1, values.size + 1, dtype=np.int32))
        split = masked(numbered, mask._replace(codes=mask.codes.astype(np.int32)), False)
        return split._replace(codes=values[split.codes - 1]), split.codes != 0


# Gives a window's pixels. They may lie in a reused buffer, so they are valid only until the next read.
Reader = Callable[[Window], Pixels]


@dataclass(frozen=True, kw_only=True)
class Raster(ABC):
    name: str  # what messages call it
    shape: Shape
    dtype: np.dtype[Any]
    chunks: Shape | None = None  # the pieces that must be decoded whole
    fill: int | float | None = None  # what stands where nothing was written
    nodata: tuple[int | float, ...] = ()  # as the file declares it
    georef: Georef | None = None
    bands: int | None = None  # None for a single plane
    is_colour: bool = False  # the bands are red, green and blue, or the values were packed from them
    colours: tuple[int, ...] = ()  # of a palette's entries, as 0xRRGGBB
    greys: tuple[int, ...] = ()  # what the few values of a 1-, 2- or 4-bit picture look like, from 0 to 255
    is_picture: bool = False  # from a format that people paint in

    @abstractmethod
    def reader(self, window: Window, stack: ExitStack) -> Reader:
        """For parts of this window, best asked for in reading order. The stack closes what it opens."""

    @property
    def reads_ahead(self) -> bool:
        """Whether making a reader only starts its requests, and so is best done early."""
        return False

    def cut(self, window: Window) -> Self:
        """A copy that holds only what this window needs, to be sent to a worker."""
        return self

    def confirm(self) -> None:  # noqa: B027
        """For a raster of many files: fail if any has changed. Reading checks only those that it needs, and then."""

    def is_unwritten(self, window: Window) -> bool:
        """Whether it is known without reading that the window holds only the fill value."""
        return False

    def facts(self) -> dict[str, Any]:
        """What the result records about it."""
        facts = {"path": self.name, "shape": list(self.shape), "dtype": self.dtype.name}
        return (
            facts
            | ({"chunks": list(self.chunks)} if self.chunks else {})
            | (self.georef.facts() if self.georef else {})
        )


@dataclass(frozen=True, kw_only=True)
class Derived(Raster):
    """A raster that is computed, pixel by pixel, from another."""

    source: Raster

    @classmethod
    def of(cls, source: Raster, **changes: Any) -> Self:
        return cls(source=source, **{field.name: getattr(source, field.name) for field in fields(Raster)} | changes)

    @property
    def reads_ahead(self) -> bool:
        return self.source.reads_ahead

    def cut(self, window: Window) -> Self:
        return replace(self, source=self.source.cut(window))

    def confirm(self) -> None:
        self.source.confirm()

    def facts(self) -> dict[str, Any]:
        return self.source.facts()


_buffers = threading.local()


def scratch(purpose: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """This thread's buffer for a purpose. Fresh memory would cost a page fault every 4 kB."""
    size = prod(shape) * dtype.itemsize
    buffer: Array | None = getattr(_buffers, purpose, None)
    if buffer is None or buffer.size < size:
        buffer = np.empty(size, np.uint8)
        setattr(_buffers, purpose, buffer)
    return buffer[:size].view(dtype).reshape(shape)
