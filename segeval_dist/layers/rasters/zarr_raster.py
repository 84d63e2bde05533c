"""One plane of a Zarr array as a raster."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from math import prod
from typing import Any, Self

import numpy as np

from segeval_dist.errors import shape_text
from segeval_dist.kernels.jit import Array
from segeval_dist.layers.rasters.planes import Plane
from segeval_dist.layers.rasters.raster import Pixels, Raster, Reader, scratch
from segeval_dist.layers.rasters.stored_chunks import StoredChunks, sample_of
from segeval_dist.layers.rasters.zarr_chunks import Chunks, Index
from segeval_dist.window import Window

Slices = tuple[slice, ...]


@dataclass(frozen=True, kw_only=True)
class ZarrRaster(Raster):
    stored: Chunks
    plane: Plane

    def cut(self, window: Window) -> Self:
        return replace(self, stored=replace(self.stored, files=self._files(window) if window.area else {}))

    @property
    def reads_ahead(self) -> bool:
        return self.stored.store.is_remote

    def confirm(self) -> None:
        self.stored.confirm()

    def is_unwritten(self, window: Window) -> bool:
        return not self._files(window)

    @property
    def chunk_counter(self) -> Callable[[], StoredChunks]:
        return lambda: self._stored_chunks

    @cached_property
    def _stored_chunks(self) -> StoredChunks:
        sides, chunks = self.stored.decoder.shape, self.stored.written()
        wanted = _touched(self.plane.slices(Window.of(self.shape)), sides)
        is_wanted = (chunks >= [along.start for along in wanted]) & (chunks < [along.stop for along in wanted])
        chunks = chunks[is_wanted.all(axis=1)]
        # The last row and column of chunks reach beyond the array.
        shapes = np.minimum(np.array(self.plane.shape) - chunks * sides, sides)
        return StoredChunks(
            layout=f"{shape_text(self.shape)} in {shape_text(sides)}",
            stored=len(chunks),
            absent=prod(map(len, wanted)) - len(chunks),
            stored_area=int((shapes[:, self.plane.rows] * shapes[:, self.plane.columns]).sum()),
            sample=sample_of(self.stored.files.values()),
        )

    def reader(self, window: Window, stack: ExitStack) -> Reader:
        fill = np.array(self.fill or 0, self.dtype)
        chunks = ChunkReader(self.stored, self.plane.slices(window), fill, self.plane.rows, stack)
        return lambda part: Pixels(self.plane.arrange(chunks.read(self.plane.slices(part))))

    def facts(self) -> dict[str, Any]:
        return super().facts() | {"stored_files": len(self.stored.files)}

    def _files(self, window: Window) -> dict[Index, Any]:
        return self.stored.files_in(_touched(self.plane.slices(window), self.stored.decoder.shape))


class ChunkReader:
    """Decodes each chunk of a selection once, and keeps it only while later parts need it."""

    def __init__(self, stored: Chunks, whole: Slices, fill: Array, row_axis: int, stack: ExitStack) -> None:
        self._stored, self._whole, self._fill, self._row_axis = stored, whole, fill, row_axis
        self._contents = stored.request(product(*_touched(whole, stored.decoder.shape)), stack)
        self._kept: dict[Index, Array] = {}

    def read(self, part: Slices) -> Array:
        ranges, shape = _touched(part, self._stored.decoder.shape), tuple(axis.stop - axis.start for axis in part)
        first_row = ranges[self._row_axis].start
        self._kept = {chunk: kept for chunk, kept in self._kept.items() if chunk[self._row_axis] >= first_row}
        touched = list(product(*ranges))
        if not any(chunk in self._contents() for chunk in touched):
            return np.broadcast_to(self._fill, shape)
        if len(touched) == 1:
            return self._piece(touched[0], part)[1]
        values = scratch("window", shape, self._fill.dtype)
        for chunk in touched:
            place, piece = self._piece(chunk, part)
            values[place] = piece
        return values

    def _piece(self, chunk: Index, part: Slices) -> tuple[Slices, Array]:
        """Where in the part a chunk lies, and its values there."""
        in_part, in_chunk, needed_later = [], [], False
        for index, size, wanted, whole in zip(chunk, self._stored.decoder.shape, part, self._whole, strict=True):
            origin = index * size
            start, stop = max(origin, wanted.start), min(origin + size, wanted.stop)
            in_part.append(slice(start - wanted.start, stop - wanted.start))
            in_chunk.append(slice(start - origin, stop - origin))
            needed_later |= min(origin + size, whole.stop) > stop
        if chunk not in self._contents():
            return tuple(in_part), self._fill
        values = self._kept.pop(chunk, None)
        if values is None:
            values = self._stored.decode(chunk, self._contents()[chunk](), reuse_buffer=not needed_later)
        if needed_later:
            self._kept[chunk] = values
        return tuple(in_part), values[tuple(in_chunk)]


def _touched(slices: Slices, sizes: Index) -> list[range]:
    return [range(part.start // size, -(-part.stop // size)) for part, size in zip(slices, sizes, strict=True)]
