"""Layers that a Python program holds: NumPy, Dask, Zarr and xarray arrays."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from segeval_dist.campaign import LayerSpec
from segeval_dist.errors import InputError, shape_text
from segeval_dist.layers.rasters.conventions import declared_packing
from segeval_dist.layers.rasters.planes import Plane, choose_plane
from segeval_dist.layers.rasters.raster import Pixels, Raster, Reader
from segeval_dist.layers.rasters.variables import Sibling, Variable, choose_variable, describe, no_sibling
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
    if not hasattr(array, "dtype") or hasattr(array, "nnz") or np.isnan(array.shape).any():
        raise InputError(
            f"{name}: this {type(array).__name__} is not a dense array of a known shape. Pass a NumPy array."
        )
    is_xarray = hasattr(array, "coords")
    sibling: Sibling = partial(_coordinate, array) if is_xarray else no_sibling
    fields = describe(name, _variable(array), np.dtype(array.dtype), sibling, spec)
    plane = fields["plane"]
    if chunks := getattr(array, "chunks", None):
        fields["chunks"] = tuple(int(np.max(chunks[axis])) for axis in (plane.rows, plane.columns))
    if hasattr(array, "store_path"):
        fields["fill"] = None if array.fill_value is None else np.asarray(array.fill_value).item()
    if is_xarray:
        array = array.data if array.chunks else array.variable
    return ArrayRaster(name=name, array=array, held=Window.of(fields["shape"]), use_mask=spec.uses_mask, **fields)


def _variable(array: Any) -> Variable:
    attributes = dict(getattr(array, "attrs", {}))
    if hasattr(array, "coords"):
        attributes["coordinates"] = " ".join(map(str, array.coords))
        if "grid_mapping" in array.encoding:
            attributes.setdefault("grid_mapping", array.encoding["grid_mapping"])
        # xarray has unpacked the values, but leaves their valid range as it was stored.
        packing = declared_packing(attributes | array.encoding)
        if packing.is_scaled and not declared_packing(attributes).is_scaled:
            steps = np.add(packing.valid, (-0.5, 0.5))
            attributes["valid_range"] = np.sort(steps * packing.scales[0] + packing.offsets[0])
    axes = [str(axis) for axis in getattr(array, "dims", ())]
    return Variable(array.shape, axes, attributes, lambda: np.asarray(array))


def _coordinate(array: Any, name: str) -> Variable | None:
    return _variable(array.coords[name]) if name in array.coords else None


def _choose_variable(name: str, spec: LayerSpec) -> Any:
    dataset = spec.path
    variables = {str(key): _variable(array) for key, array in dataset.data_vars.items()}
    scalars = [key for key, array in dataset.data_vars.items() if not array.ndim]
    return dataset.set_coords(scalars)[choose_variable(name, variables, spec.variable)]


def _load(array: Any) -> Any:
    if hasattr(array, "dask"):
        from distributed import futures_of, worker_client

        if not futures_of(array):
            return np.asanyarray(array.compute(scheduler="synchronous"))
        with worker_client() as client:
            return client.compute(array).result()
    return array if np.ma.isMaskedArray(array) else np.asarray(array)
