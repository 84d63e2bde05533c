"""A NumPy `.npy` file."""

import io
from contextlib import ExitStack
from dataclasses import dataclass
from math import prod
from tokenize import TokenError
from typing import Literal

import numpy as np
from numpy.lib import format as npy_format

from segeval_dist.campaign import LayerSpec
from segeval_dist.errors import InputError
from segeval_dist.kernels.jit import Array
from segeval_dist.layers.rasters.planes import Plane, choose_plane
from segeval_dist.layers.rasters.raster import Pixels, Raster, Reader
from segeval_dist.layers.stores.local import LocalStore
from segeval_dist.layers.stores.store import Span, Store, Stored, StoredFile
from segeval_dist.window import Window


@dataclass(frozen=True, kw_only=True)
class NpyRaster(Raster):
    store: Store
    file: Stored
    start: int  # of the values, after the header
    order: Literal["C", "F"]
    plane: Plane

    def reader(self, window: Window, stack: ExitStack) -> Reader:
        load = self._fetch
        if isinstance(self.store, LocalStore):
            load = self._map
            self.store.confirm(self.file)
            stack.callback(self.store.confirm, self.file)
        loaded = self.plane.arrange(load(self.plane.slices(window)))
        return lambda part: Pixels(loaded[..., *part.within(window).slices])

    def _map(self, slices: tuple[slice, ...]) -> Array:
        return np.asarray(np.memmap(self.name, self.dtype, "r", self.start, self.plane.shape, self.order)[slices])

    def _fetch(self, slices: tuple[slice, ...]) -> Array:
        """One request for each plane or band, holding the window's whole rows."""
        flip = -1 if self.order == "F" else 1
        shape, slices = self.plane.shape[::flip], slices[::flip]
        axis = min(range(len(shape))[::flip][at] for at in (self.plane.rows, self.plane.columns))
        counts = [part.stop - part.start for part in slices[: axis + 1]]
        line = prod(shape[axis + 1 :]) * self.dtype.itemsize
        corner = [part.start for part in slices[: axis + 1]]
        firsts = (np.ravel_multi_index(np.add(corner, (*at, 0)), shape[: axis + 1]) for at in np.ndindex(*counts[:-1]))
        starts = [self.start + int(first) * line for first in firsts]
        content = b"".join(self.store.read([Span(self.file, at, at + counts[-1] * line) for at in starts]))
        lines = np.frombuffer(content, self.dtype).reshape(*counts, *shape[axis + 1 :])
        values = lines[(slice(None),) * len(counts) + slices[axis + 1 :]]
        return values.T if self.order == "F" else values


def open_npy(store: Store, file: Stored, spec: LayerSpec) -> NpyRaster:
    name = f"{store.root}/{file.key}"
    with io.BufferedReader(StoredFile(store, file)) as stream:
        try:
            first_version = npy_format.read_magic(stream) == (1, 0)
            read_header = npy_format.read_array_header_1_0 if first_version else npy_format.read_array_header_2_0
            shape, by_column, dtype = read_header(stream)
        except (ValueError, TypeError, SyntaxError, TokenError) as error:
            raise InputError(f"{name}: this is not a NumPy file ({error}). Save it with `numpy.save`.") from None
        start = stream.tell()
    if not dtype.hasobject and file.size < start + prod(shape) * dtype.itemsize:
        raise InputError(f"{name}: the file is cut short. Write it again, or restore it from a copy.")
    plane = choose_plane(name, shape, dtype, None, spec)
    rows, columns = plane.describe()["shape"]
    lines = None if isinstance(store, LocalStore) else (rows, 1) if by_column else (1, columns)
    order: Literal["C", "F"] = "F" if by_column else "C"
    return NpyRaster(
        name=name,
        dtype=dtype,
        chunks=lines,
        store=store,
        file=file,
        start=start,
        order=order,
        plane=plane,
        **plane.describe(),
    )
