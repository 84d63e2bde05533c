"""The one windowed interface that every stored layer has."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, fields, replace
from math import prod
from typing import Any, NamedTuple, Self

import numpy as np

from segeval_dist.errors import InputError
from segeval_dist.kernels.jit import Array
from segeval_dist.kernels.runs import Runs, encode, masked
from segeval_dist.layers.geo import Georef
from segeval_dist.layers.rasters.stored_chunks import StoredChunks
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
    disputed: Array | None = None  # likewise, where some are masked because a layer's tiles disagree

    def part(self, window: Window) -> Pixels:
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


class Packing(NamedTuple):
    """How a file's stored numbers stand for its values."""

    # One for all bands, or one for each.
    scales: tuple[float, ...] = (1,)
    offsets: tuple[float, ...] = (0,)
    valid: tuple[float, ...] = (-np.inf, np.inf)  # the lowest and highest stored number that is a value
    kind: str | None = None  # "u" or "i", where whole numbers are to be read without or with a sign
    is_boolean: bool = False
    is_stated: bool = False  # by the user, so that even a scale of 1 makes floats

    @property
    def is_scaled(self) -> bool:
        return self.is_stated or any(scale != 1 for scale in self.scales) or any(self.offsets)


_NOT_PACKED = Packing()

# The name that a file gives to each of its values.
ValueNames = Mapping[int | float, str]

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
    is_turned: bool = False  # the file stores its rows from the bottom up, but they are read from the top down
    packing: Packing = _NOT_PACKED  # which `packing.unpack` has yet to apply
    value_names: tuple[ValueNames, ...] = ()  # an attribute table may have several columns of them
    band_names: tuple[str, ...] = ()
    mosaic_of: tuple[str, ...] = ()  # the files that a VRT reads

    @abstractmethod
    def reader(self, window: Window, stack: ExitStack) -> Reader:
        """For parts of this window, best asked for in reading order. The stack closes what it opens."""

    @property
    def reads_ahead(self) -> bool:
        """Whether making a reader only starts its requests, and so is best done early."""
        return False

    @property
    def has_transparency(self) -> bool:
        """Whether it is a picture that may have transparent pixels."""
        return self.is_colour and self.bands == 4

    @property
    def tile_layers(self) -> tuple[Any, ...]:
        """The layers that it joins, if it is made of tiles."""
        return ()

    def cut(self, window: Window) -> Self:
        """A copy that holds only what this window needs, to be sent to a worker."""
        return self

    def confirm(self) -> None:  # noqa: B027
        """For a raster of many files: fail if any has changed. Reading checks only those that it needs, and then."""

    def is_unwritten(self, window: Window) -> bool:
        """Whether it is known without reading that the window holds only the fill value."""
        return False

    @property
    def chunk_counter(self) -> Callable[[], StoredChunks] | None:
        """What counts its chunks, if it is made of chunks that may be absent."""
        return None

    def stored_value(self, value: int | float) -> int | float:
        """The number in the file that stands for a value, which is how `nodata` names it."""
        return value

    def as_four_bytes(self) -> Raster | None:
        """Its four 8-bit bands as they are stored, if the last of them is taken for alpha."""
        return self if self.is_colour and self.bands == 4 and self.dtype == np.uint8 else None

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

    @property
    def chunk_counter(self) -> Callable[[], StoredChunks] | None:
        return self.source.chunk_counter

    def stored_value(self, value: int | float) -> int | float:
        return self.source.stored_value(value)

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
