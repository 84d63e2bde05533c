"""NumPy's `.npy` and `.npz` files."""

import io
from contextlib import ExitStack
from dataclasses import dataclass, replace
from math import prod
from tokenize import TokenError
from typing import IO, Any, Literal, NamedTuple

import numpy as np
from numpy.lib import format as npy_format

from segeval_dist.campaign import LayerSpec
from segeval_dist.errors import InputError
from segeval_dist.kernels.jit import Array
from segeval_dist.layers.rasters.planes import Plane, choose_plane
from segeval_dist.layers.rasters.raster import Pixels, Raster, Reader, refuse_large_chunk
from segeval_dist.layers.rasters.variables import Variable, choose_variable
from segeval_dist.layers.request import Request
from segeval_dist.layers.stores.archive import ArchiveStore
from segeval_dist.layers.stores.local import LocalStore
from segeval_dist.layers.stores.store import Span, Store, Stored, StoredFile
from segeval_dist.window import Window

_MOST_HEADER_BYTES = 1 << 14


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
        elif isinstance(self.store, ArchiveStore):
            load = self._inflate
        loaded = self.plane.arrange(load(self.plane.slices(window)))
        return lambda part: Pixels(loaded[..., *part.within(window).slices])

    def _map(self, slices: tuple[slice, ...]) -> Array:
        return np.asarray(np.memmap(self.name, self.dtype, "r", self.start, self.plane.shape, self.order)[slices])

    def _inflate(self, slices: tuple[slice, ...]) -> Array:
        """A compressed array can only be decoded from its start."""
        (content,) = self.store.read([Span.whole(self.file)])
        values = np.frombuffer(content, self.dtype, prod(self.plane.shape), self.start)
        return values.reshape(self.plane.shape, order=self.order)[slices]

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


class Header(NamedTuple):
    shape: tuple[int, ...]
    by_column: bool
    dtype: np.dtype[Any]
    size: int  # in bytes


def open_npy(request: Request) -> NpyRaster:
    with io.BufferedReader(StoredFile(request.store, request.file)) as stream:
        header = _read_header(request.name, stream)
    return _raster(request.name, request.store, request.file, header, request.array_spec)


def open_npz(request: Request) -> NpyRaster:
    """An array of names beside the map, as Doodler writes one, names the bands of scores."""
    archive = ArchiveStore.of(request.store, request.file)
    files = {file.key.removesuffix(".npy"): file for file in archive.listing() if file.key.endswith(".npy")}
    headers = {}
    for key, file in files.items():
        (content,) = archive.read([Span(file, 0, min(file.size, _MOST_HEADER_BYTES))])
        headers[key] = _read_header(archive.path_of(file), io.BytesIO(content))
    variables = {key: Variable(header.shape) for key, header in headers.items()}
    chosen = choose_variable(request.name, variables, request.spec.variable)
    file, header = files[chosen], headers[chosen]
    raster = _raster(request.name, archive, file, header, request.array_spec)
    if (start := archive.start_of(file)) is not None:
        # An array that is not compressed is read in place.
        raster = replace(raster, store=request.store, file=request.file, start=start + header.size)
    else:
        refuse_large_chunk(request.name, file.size)
        raster = replace(raster, chunks=raster.shape)
    for key, other in headers.items():
        if other.dtype.kind == "U" and other.shape == (raster.bands,):
            content = archive.read([Span(files[key], other.size, files[key].size)])[0]
            return replace(raster, band_names=tuple(np.frombuffer(content, other.dtype).tolist()))
    return raster


def _read_header(name: str, stream: IO[bytes]) -> Header:
    try:
        is_first_version = npy_format.read_magic(stream) == (1, 0)
        read_header = npy_format.read_array_header_1_0 if is_first_version else npy_format.read_array_header_2_0
        return Header(*read_header(stream), stream.tell())
    except (ValueError, TypeError, SyntaxError, TokenError) as error:
        raise InputError(f"{name}: this is not a NumPy file ({error}). Save it with `numpy.save`.") from None


def _raster(name: str, store: Store, file: Stored, header: Header, spec: LayerSpec) -> NpyRaster:
    shape, by_column, dtype, start = header
    if not dtype.hasobject and file.size < start + prod(shape) * dtype.itemsize:
        raise InputError(f"{name}: the file is cut short. Write it again, or restore it from a copy.")
    plane = choose_plane(name, shape, dtype, None, spec)
    rows, columns = plane.describe()["shape"]
    is_on_disk = isinstance(store.holder if isinstance(store, ArchiveStore) else store, LocalStore)
    return NpyRaster(
        name=name,
        dtype=dtype,
        chunks=None if is_on_disk else (rows, 1) if by_column else (1, columns),
        store=store,
        file=file,
        start=start,
        order="F" if by_column else "C",
        plane=plane,
        **plane.describe(),
    )
