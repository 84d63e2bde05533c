"""A Zarr array, version 2 or 3, as a raster."""

import json
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from segeval_dist.errors import InputError, shape_text
from segeval_dist.kernels.jit import Array
from segeval_dist.layers.raster import Raster, Reader, scratch
from segeval_dist.layers.stores import Store
from segeval_dist.layers.zarr_chunks import Chunks
from segeval_dist.window import Shape, Window


@dataclass(frozen=True, kw_only=True)
class ZarrRaster(Raster):
    chunks: Shape
    stored: Chunks

    @classmethod
    def open(cls, store: Store) -> Self:
        import zarr

        document = store.document("zarr.json") or store.document(".zarray")
        if document is None:
            raise InputError(f"{store.root}: there is no Zarr array here. Check the path.")
        try:
            metadata = json.loads(document)
            array = zarr.Array.from_dict(zarr.storage.StorePath(zarr.storage.MemoryStore()), json.loads(document))
            stored = Chunks.open(store, metadata, array.dtype)
        except (ValueError, TypeError, KeyError) as error:
            raise InputError(f"{store.root}: its Zarr metadata cannot be used ({error}). Write it again.") from None
        if array.ndim != 2:
            raise InputError(f"{store.root}: its shape is {shape_text(array.shape)}. A layer has two axes.")
        return cls(
            name=store.root,
            shape=(array.shape[0], array.shape[1]),
            dtype=array.dtype,
            chunks=(stored.decoder.shape[0], stored.decoder.shape[1]),
            fill=None if array.fill_value is None else np.asarray(array.fill_value).item(),
            stored=stored,
        )

    def cut(self, window: Window) -> Self:
        return replace(self, stored=self.stored.only(self._files(window).cells()))

    def is_unwritten(self, window: Window) -> bool:
        return not any(file in self.stored.files for file in self._files(window).cells())

    def reader(self, window: Window) -> Reader:
        return _WindowReader(self, window).read

    def facts(self) -> dict[str, Any]:
        return super().facts() | {"chunks": list(self.chunks), "stored_files": len(self.stored.files)}

    def _files(self, window: Window) -> Window:
        rows, columns = self.stored.sharding.chunks if self.stored.sharding else (1, 1)
        return window.coarsened((self.chunks[0] * rows, self.chunks[1] * columns))


class _WindowReader:
    """Decodes each chunk of a window once, and keeps it only while later parts need it."""

    def __init__(self, raster: ZarrRaster, window: Window) -> None:
        self._raster, self._window = raster, window
        self._contents = raster.stored.fetch(window.coarsened(raster.chunks).cells())
        self._kept: dict[tuple[int, int], Array] = {}
        self._fill = np.array(raster.fill or 0, raster.dtype)

    def read(self, part: Window) -> Array:
        touched = part.coarsened(self._raster.chunks)
        self._kept = {chunk: pixels for chunk, pixels in self._kept.items() if chunk[0] >= touched.top}
        if not any(chunk in self._contents for chunk in touched.cells()):
            return np.broadcast_to(self._fill, part.shape)
        if touched.area == 1:
            return self._piece((touched.top, touched.left), part)[1]
        pixels = scratch("window", part.shape, self._raster.dtype)
        for chunk in touched.cells():
            shared, piece = self._piece(chunk, part)
            pixels[shared.within(part).slices] = piece
        return pixels

    def _piece(self, chunk: tuple[int, int], part: Window) -> tuple[Window, Array]:
        """Where a chunk meets the part, and its pixels there."""
        rows, columns = self._raster.chunks
        extent = Window.of((rows, columns)).shifted(chunk[0] * rows, chunk[1] * columns)
        shared, wanted = extent.overlap(part), extent.overlap(self._window)
        if chunk not in self._contents:
            return shared, self._fill
        needed_later = wanted.bottom > part.bottom or wanted.right > part.right
        pixels = self._kept.pop(chunk, None)
        if pixels is None:
            pixels = self._raster.stored.decode(chunk, self._contents[chunk], reuse_buffer=not needed_later)
        if needed_later:
            self._kept[chunk] = pixels
        return shared, pixels[shared.within(extent).slices]
