"""NetCDF, classic or on HDF5, through the netCDF4 library."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import netCDF4
import numpy as np

from segeval_dist.errors import InputError
from segeval_dist.layers.geo import Georef
from segeval_dist.layers.rasters.planes import Plane
from segeval_dist.layers.rasters.raster import Pixels, Raster, Reader, refuse_large_chunk
from segeval_dist.layers.rasters.variables import Variable, choose_variable, describe
from segeval_dist.layers.request import Request
from segeval_dist.layers.stores.copies import kept_copies
from segeval_dist.layers.stores.local import LocalStore
from segeval_dist.layers.stores.store import Store, Stored
from segeval_dist.window import Window

# The library must not be called from two threads at once.
_LIBRARY = threading.RLock()


@dataclass(frozen=True, kw_only=True)
class NetcdfRaster(Raster):
    store: Store
    file: Stored
    variable: str
    plane: Plane

    def reader(self, window: Window, stack: ExitStack) -> Reader:
        dataset = stack.enter_context(_opened(self.store, self.file))

        def read(part: Window) -> Pixels:
            if self.is_turned:
                part = part._replace(top=self.shape[0] - part.bottom, bottom=self.shape[0] - part.top)
            with _guarded(self.store, self.file):
                values = self.plane.arrange(dataset[self.variable][self.plane.slices(part)])
            return Pixels(values[..., ::-1, :] if self.is_turned else values)

        return read


def open_netcdf(request: Request) -> NetcdfRaster:
    name, store, file = request.name, request.store, request.file
    with _opened(store, file) as dataset, _guarded(store, file):
        stored = dict(_all_variables(dataset))
        _refuse_torn(request, dataset, list(stored.values()))
        maps = {path: _variable(found) for path, found in stored.items() if np.dtype(found.dtype).kind in "biuf"}
        path = choose_variable(name, maps, request.spec.variable and request.spec.variable.strip("/"))
        chosen, dtype = stored[path], np.dtype(stored[path].dtype)
        placing = {key: dataset.getncattr(key) for key in dataset.ncattrs() if key in ("crs", "crs_wkt", "spatial_ref")}
        attributes = placing | _default_fill(dtype) | dict(maps[path].attributes)
        variable = maps[path]._replace(attributes=attributes)
        fields = describe(name, variable, dtype, partial(_sibling, chosen.group()), request.array_spec)
        chunks, plane, is_from_gdal = chosen.chunking(), fields["plane"], "GDAL" in dataset.ncattrs()
    if isinstance(chunks, list):
        refuse_large_chunk(name, int(np.prod(chunks)) * dtype.itemsize)
        fields["chunks"] = chunks[plane.rows], chunks[plane.columns]
    raster = NetcdfRaster(name=name, store=store, file=file, variable=path, **fields)
    if raster.georef is None:
        # GDAL writes the rows from the bottom up, even where it has no coordinates to say so.
        return replace(raster, is_turned=is_from_gdal and request.spec.crs is None)
    if _runs_north(raster.georef):
        return replace(raster, is_turned=True, georef=raster.georef.upside_down(raster.shape[0]))
    return raster


def _runs_north(georef: Georef) -> bool:
    """Whether the rows run from south to north. Coordinates that merely count the rows say nothing of north."""
    _, _, _, _, height, top = georef.transform
    counts_rows = georef.crs is None and height == 1 and abs(top) <= 0.5
    return height > 0 and not counts_rows


def _default_fill(dtype: np.dtype[Any]) -> dict[str, Any]:
    """What the library leaves where nothing was written. For bytes, the format says that it is a value like others."""
    return {"_FillValue": netCDF4.default_fillvals[dtype.str[1:]]} if dtype.itemsize > 1 else {}


def _refuse_torn(request: Request, dataset: Any, variables: list[Any]) -> None:
    """The library reads zeros beyond the end of a classic file, unless it reads the file from memory."""
    if not dataset.data_model.startswith("NETCDF3"):
        return
    try:
        content = np.memmap(dataset.filepath(), np.uint8, "r")
        with netCDF4.Dataset("header", memory=memoryview(content)) as in_memory:
            in_memory.set_auto_maskandscale(False)
            for variable in variables:
                if variable.size and variable.ndim:
                    in_memory[variable.name][(-1,) * variable.ndim]
    except OSError, RuntimeError:
        raise InputError(f"{request.name}: the file is cut short. Write it again, or restore it from a copy.") from None


def _all_variables(group: Any, folder: str = "") -> Iterator[tuple[str, Any]]:
    for name, variable in group.variables.items():
        yield folder + name, variable
    for name, inner in group.groups.items():
        yield from _all_variables(inner, f"{folder}{name}/")


def _variable(stored: Any) -> Variable:
    # Plain HDF5 has no names for its axes, and the library makes some up.
    axes = None if any(axis.startswith("phony_dim") for axis in stored.dimensions) else stored.dimensions
    attributes = {key: stored.getncattr(key) for key in stored.ncattrs()}
    return Variable(stored.shape, axes, attributes, lambda: np.asarray(stored[...]))


def _sibling(group: Any, name: str) -> Variable | None:
    """As CF has it, a variable that a group lacks is looked for in the groups above."""
    while group is not None and name not in group.variables:
        group = group.parent
    return None if group is None else _variable(group.variables[name])


@contextmanager
def _opened(store: Store, file: Stored) -> Iterator[Any]:
    copies = None if isinstance(store, LocalStore) else kept_copies(store, (file,))
    path = copies.path_of(file.key) if copies else store.path_of(file)
    with _guarded(store, file):
        dataset = netCDF4.Dataset(path)
        dataset.set_auto_maskandscale(False)
    try:
        yield dataset
    finally:
        with _LIBRARY:
            dataset.close()


@contextmanager
def _guarded(store: Store, file: Stored) -> Iterator[None]:
    """For each use of the library. That the file has changed outranks whatever the library made of it."""
    try:
        with _LIBRARY:
            yield
    except (OSError, RuntimeError, ValueError, LookupError, TypeError, AttributeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{store.path_of(file)}: it cannot be read as NetCDF ({cause}). Write it again.") from None
    finally:
        if isinstance(store, LocalStore):
            store.confirm(file)
