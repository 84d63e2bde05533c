"""Opens the map of a Zarr store: plain, written by xarray or GDAL, GeoZarr or OME-Zarr."""

import json
from contextlib import ExitStack
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from segeval_dist.campaign import LayerSpec
from segeval_dist.errors import InputError
from segeval_dist.kernels.jit import Array
from segeval_dist.layers.rasters.variables import Sibling, Variable, describe, no_sibling
from segeval_dist.layers.rasters.zarr_chunks import Chunks
from segeval_dist.layers.rasters.zarr_nodes import Node, find_array, groups_above, read_node, root_of
from segeval_dist.layers.rasters.zarr_pyramids import OmeLevel, inherited_attributes
from segeval_dist.layers.rasters.zarr_raster import ChunkReader, ZarrRaster
from segeval_dist.layers.request import Request


class Layout(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    fill: Any


def open_zarr(request: Request) -> ZarrRaster:
    try:
        root = root_of(request)
        node = None if root is None else read_node(root)
        if node is None:
            raise InputError(
                f"{request.name}: there is no Zarr store here, as it has no zarr.json, .zarray or .zgroup. Check the "
                "path, and that the store was copied whole."
            )
        return _open_array(find_array(node, request.spec.variable, request.wants_labels), request.array_spec)
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        raise InputError(f"{request.name}: its Zarr metadata cannot be used ({error}). Write it again.") from None


def _open_array(node: Node, spec: LayerSpec) -> ZarrRaster:
    name, (shape, dtype, fill) = node.store.root, _layout(node)
    stored = Chunks.open(node.store, node.metadata, dtype)
    groups = groups_above(node)
    level, attributes = OmeLevel.of(node, groups), inherited_attributes(node, groups)
    # xarray in Zarr 2, and GDAL in either version, keep the nodata value as the fill value.
    if fill is not None and not level and ("_ARRAY_DIMENSIONS" in attributes or "_CRS" in attributes):
        attributes = {"_FillValue": fill} | attributes
    sibling: Sibling = partial(_variable_in, groups[0]) if groups and node.axes and not level else no_sibling
    variable = Variable(shape, node.axes or (level.axes if level else None), attributes, partial(_load, node))
    fields = describe(name, variable, dtype, sibling, spec)
    plane = fields["plane"]
    if level and fields["georef"] is None:
        fields["georef"] = level.georef(plane)
    chunks = stored.decoder.shape[plane.rows], stored.decoder.shape[plane.columns]
    return ZarrRaster(name=name, chunks=chunks, fill=fill, stored=stored, **fields)


def _layout(node: Node) -> Layout:
    shape = tuple(node.metadata["shape"])
    if not all(type(side) is int and side >= 0 for side in shape):
        raise ValueError("its shape is not whole numbers")
    return Layout(shape, *_checked(json.dumps(node.metadata | {"shape": [1] * len(shape), "attributes": {}})))


@lru_cache(maxsize=256)
def _checked(metadata: str) -> tuple[np.dtype[Any], Any]:
    """zarr-python knows the types and fill values. It is slow, and many images' layers differ only in shape."""
    import zarr

    array = zarr.Array.from_dict(zarr.storage.StorePath(zarr.storage.MemoryStore()), json.loads(metadata))
    return array.dtype, None if array.fill_value is None else np.asarray(array.fill_value).item()


def _variable_in(group: Node, name: str) -> Variable | None:
    node = read_node(group.store.below(name))
    if node is None or not node.is_array:
        return None
    return Variable(node.metadata["shape"], node.axes, node.attributes, partial(_load, node))


def _load(node: Node) -> Array:
    """A coordinate, whole."""
    shape, dtype, fill = _layout(node)
    stored = Chunks.open(node.store, node.metadata, dtype)
    if dtype.kind not in "biuf":
        return _load_text(node)
    whole = tuple(slice(0, side) for side in shape)
    with ExitStack() as stack:
        return ChunkReader(stored, whole, np.array(fill or 0, dtype), 0, stack).read(whole).copy()


def _load_text(node: Node) -> Array:
    """Our own decoder reads only numbers."""
    import zarr
    from zarr.buffer.cpu import Buffer

    keys = [file.key for file in node.store.listing()]
    contents = zip(keys, node.store.documents(keys), strict=True)
    files: dict[str, Any] = {key: Buffer.from_bytes(content or b"") for key, content in contents}
    return np.asarray(zarr.open_array(zarr.storage.MemoryStore(files), mode="r")[...])
