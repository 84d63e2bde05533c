"""Layers that a Python program holds: NumPy, Dask, Zarr and xarray arrays."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from segeval_dist.campaign import LayerSpec
from segeval_dist.errors import InputError, shape_text, suggest
from segeval_dist.layers.rasters import conventions
from segeval_dist.layers.rasters.planes import Plane, choose_plane
from segeval_dist.layers.rasters.raster import Pixels, Raster, Reader
from segeval_dist.window import Window

_PLAIN, _WITH_BANDS = LayerSpec.model_construct(), LayerSpec.model_construct(scores=True)


@dataclass(frozen=True, kw_only=True)
class ArrayRaster(Raster):
    array: Any  # anything that slices as NumPy does
    plane: Plane
    held: Window
    use_mask: bool

    def cut(self, window: Window) -> Self:
        # Slicing a Zarr array would read it here and not on the worker.
        if hasattr(self.array, "store_path") or not window.area:
            return self
        plane = self.plane._replace(fixed=dict.fromkeys(self.plane.fixed, 0))
        return replace(self, array=self._slice(window), plane=plane, held=window)

    def reader(self, window: Window, stack: ExitStack) -> Reader:
        # A lazy array is computed once for the whole window, as its chunks may span several parts.
        loaded = self.plane.arrange(_load(self._slice(window)))

        def read(part: Window) -> Pixels:
            values = loaded[..., *part.within(window).slices]
            if not np.ma.isMaskedArray(values):
                return Pixels(values)
            masked: Any = np.ma.getmaskarray(values).reshape(-1, *part.shape).all(axis=0)
            return Pixels(np.ma.getdata(values), ~masked if self.use_mask else None)

        return read

    def _slice(self, window: Window) -> Any:
        return self.array[self.plane.slices(window.within(self.held))]


def in_memory(array: Any, name: str, has_bands: bool = False) -> ArrayRaster:
    """A plain array, with no attributes to look at."""
    array = array if np.ma.isMaskedArray(array) else np.asarray(array)
    array = array[None] if array.ndim == 1 else array
    if array.ndim not in (2, 2 + has_bands) or not array.size or array.dtype.kind not in "biuf":
        raise InputError(f"{name} must be numbers in rows and columns, not {shape_text(array.shape)} of {array.dtype}.")
    plane = choose_plane(name, array.shape, array.dtype, None, _WITH_BANDS if has_bands else _PLAIN)
    fields = plane.describe()
    return ArrayRaster(
        name=name, dtype=array.dtype, array=array, plane=plane, held=Window.of(fields["shape"]), use_mask=True, **fields
    )


def open_array(name: str, spec: LayerSpec) -> ArrayRaster:
    array: Any = _choose_variable(name, spec) if hasattr(spec.path, "data_vars") else spec.path
    if not hasattr(array, "dtype") or hasattr(array, "nnz") or any(side != side for side in array.shape):
        raise InputError(
            f"{name}: this {type(array).__name__} is not a dense array of a known shape. Pass a NumPy array."
        )
    dtype = np.dtype(array.dtype)
    plane = choose_plane(name, array.shape, dtype, getattr(array, "dims", None), spec)
    fields = plane.describe()
    if chunks := getattr(array, "chunks", None):
        fields["chunks"] = tuple(int(np.max(chunks[axis])) for axis in (plane.rows, plane.columns))
    if hasattr(array, "store_path"):
        fields["fill"] = None if array.fill_value is None else np.asarray(array.fill_value).item()
    attributes = dict(getattr(array, "attrs", {}))
    if not spec.scores:
        conventions.refuse_packing(name, attributes)
    mapping, y, x = dict[str, Any](), None, None
    if hasattr(array, "coords"):
        found = array.coords.get(conventions.grid_mapping_name(array.encoding | attributes))
        mapping = {} if found is None else found.attrs
        is_curved = any(coordinate.ndim == 2 for coordinate in array.coords.values())
        axes = array.dims[plane.rows], array.dims[plane.columns]
        y, x = (array.coords[axis].to_numpy() if axis in array.coords else None for axis in axes)
        if is_curved and (x is None or y is None):
            conventions.refuse_curved(name, spec.crs)
        array = array.data if array.chunks else array.variable
    return ArrayRaster(
        name=name,
        dtype=dtype,
        nodata=conventions.declared_nodata(attributes),
        georef=conventions.georef_of(name, attributes, mapping, y, x),
        array=array,
        plane=plane,
        held=Window.of(fields["shape"]),
        use_mask=spec.uses_mask,
        **fields,
    )


def _choose_variable(name: str, spec: LayerSpec) -> Any:
    dataset = spec.path
    maps = [str(key) for key, variable in dataset.data_vars.items() if variable.ndim >= 2]
    variable = spec.variable or (maps[0] if len(maps) == 1 else "")
    if variable not in maps:
        raise InputError(f"{name}: choose one of its maps with `variable`. {suggest(variable, maps)}")
    scalars = [key for key, other in dataset.data_vars.items() if not other.ndim]
    return dataset.set_coords(scalars)[variable]


def _load(array: Any) -> Any:
    if hasattr(array, "dask"):
        from distributed import futures_of, worker_client

        if not futures_of(array):
            return np.asanyarray(array.compute(scheduler="synchronous"))
        with worker_client() as client:
            return client.compute(array).result()
    return array if np.ma.isMaskedArray(array) else np.asarray(array)
