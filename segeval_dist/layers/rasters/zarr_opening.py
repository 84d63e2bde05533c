"""Finds the array in a Zarr store, plain or written by xarray or as OME-Zarr, and its coordinates."""

import json
from contextlib import ExitStack
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from segeval_dist.campaign import LayerSpec
from segeval_dist.errors import InputError, suggest
from segeval_dist.kernels.jit import Array
from segeval_dist.layers.geo import Georef
from segeval_dist.layers.rasters import conventions
from segeval_dist.layers.rasters.planes import Plane, choose_plane
from segeval_dist.layers.rasters.zarr_chunks import Chunks
from segeval_dist.layers.rasters.zarr_raster import ChunkReader, ZarrRaster
from segeval_dist.layers.stores.store import Store
from segeval_dist.values import Json


class Node(NamedTuple):
    store: Store
    metadata: Json
    attributes: Json

    @property
    def is_array(self) -> bool:
        return "shape" in self.metadata

    @property
    def ome(self) -> Json:
        return dict(self.attributes.get("ome", self.attributes))

    @property
    def axes(self) -> list[str] | None:
        names = self.metadata.get("dimension_names") or self.attributes.get("_ARRAY_DIMENSIONS")
        return names if names and all(names) else None


class Layout(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    fill: Any


def is_zarr(store: Store) -> bool:
    return any(store.find(key) for key in ("zarr.json", ".zarray", ".zgroup"))


def open_zarr(store: Store, spec: LayerSpec, wants_labels: bool) -> ZarrRaster:
    try:
        node = _read_node(store)
        if node is None:
            raise InputError(f"{store.root}: there is no such file, and no Zarr store. Check the path.")
        return _open_array(_find_array(node, spec.variable, wants_labels), spec)
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        raise InputError(f"{store.root}: its Zarr metadata cannot be used ({error}). Write it again.") from None


def _read_node(store: Store) -> Node | None:
    if (document := store.document("zarr.json")) is not None:
        metadata = json.loads(document)
        return Node(store, metadata, metadata.get("attributes") or {})
    if (document := store.document(".zarray") or store.document(".zgroup")) is not None:
        return Node(store, json.loads(document), json.loads(store.document(".zattrs") or "{}"))
    return None


def _find_array(node: Node, variable: str | None, wants_labels: bool) -> Node:
    if node.is_array:
        if variable:
            raise InputError(f"{node.store.root}: this is an array, not a group of them. Remove `variable`.")
        return node
    # An OME image keeps its label maps in a group beside its own pixels.
    if wants_labels and (labels := _read_node(node.store.below("labels"))) and "labels" in labels.ome:
        node = labels
    if variable and (chosen := _read_node(node.store.below(variable.strip("/")))):
        return _find_array(chosen, None, wants_labels)
    if not variable and "multiscales" in node.ome:
        return _find_array(node, str(node.ome["multiscales"][0]["datasets"][0]["path"]), False)
    children = {name: _read_node(node.store.below(name)) for name in node.store.children() if name[0] != "."}
    maps = {name: child for name, child in children.items() if child and len(child.metadata.get("shape", "xy")) >= 2}
    if len(maps) == 1 and not variable:
        return _find_array(maps.popitem()[1], None, wants_labels)
    if not maps:
        raise InputError(f"{node.store.root}: this Zarr group holds no map. Check the path.")
    raise InputError(f"{node.store.root}: choose one of its maps with `variable`. {suggest(variable or '', maps)}")


def _open_chunks(node: Node) -> tuple[Layout, Chunks]:
    shape = tuple(node.metadata["shape"])
    if not all(type(side) is int and side >= 0 for side in shape):
        raise ValueError("its shape is not whole numbers")
    dtype, fill = _checked(json.dumps(node.metadata | {"shape": [1] * len(shape), "attributes": {}}))
    return Layout(shape, dtype, fill), Chunks.open(node.store, node.metadata, dtype)


@lru_cache(maxsize=256)
def _checked(metadata: str) -> tuple[np.dtype[Any], Any]:
    """zarr-python knows the types and fill values. It is slow, and many images' layers differ only in shape."""
    import zarr

    array = zarr.Array.from_dict(zarr.storage.StorePath(zarr.storage.MemoryStore()), json.loads(metadata))
    return array.dtype, None if array.fill_value is None else np.asarray(array.fill_value).item()


def _open_array(node: Node, spec: LayerSpec) -> ZarrRaster:
    name, (folder, key) = node.store.root, node.store.split()
    (shape, dtype, fill), stored = _open_chunks(node)
    # Only an array with named axes, or a level of a pyramid, has anything to learn from its group.
    group = _read_node(folder) if node.axes or key.removeprefix("s").isdigit() else None
    pyramid = group.ome.get("multiscales", [{}])[0] if group else {}
    axes = node.axes or [axis["name"] if isinstance(axis, dict) else axis for axis in pyramid.get("axes", [])]
    plane = choose_plane(name, shape, dtype, axes, spec)
    if not spec.scores:
        conventions.refuse_packing(name, node.attributes)
    is_xarray_2 = "_ARRAY_DIMENSIONS" in node.attributes and not pyramid and fill is not None
    return ZarrRaster(
        name=name,
        dtype=dtype,
        chunks=(stored.decoder.shape[plane.rows], stored.decoder.shape[plane.columns]),
        fill=fill,
        # In Zarr 2, xarray keeps `_FillValue` as the fill value.
        nodata=conventions.declared_nodata(({"_FillValue": fill} if is_xarray_2 else {}) | node.attributes),
        georef=_pyramid_georef(pyramid, key, plane) if pyramid else _xarray_georef(node, group, plane, spec.crs),
        stored=stored,
        plane=plane,
        **plane.describe(),
    )


def _xarray_georef(node: Node, group: Node | None, plane: Plane, crs: str | None) -> Georef | None:
    attributes, mapping, y, x = node.attributes, None, None, None
    if group is not None and node.axes:
        attributes = group.attributes | attributes
        mapping = _read_node(group.store.below(conventions.grid_mapping_name(attributes)))
        y, x = (_coordinates(group.store.below(node.axes[at]), plane.shape[at]) for at in (plane.rows, plane.columns))
        others = (_read_node(group.store.below(key)) for key in str(attributes.get("coordinates", "")).split())
        if (x is None or y is None) and any(other and len(other.metadata.get("shape", ())) == 2 for other in others):
            conventions.refuse_curved(node.store.root, crs)
    return conventions.georef_of(node.store.root, attributes, mapping.attributes if mapping else {}, y, x)


def _coordinates(store: Store, length: int) -> Array | None:
    node = _read_node(store)
    if node is None or node.metadata.get("shape") != [length]:
        return None
    array, stored = _open_chunks(node)
    whole = (slice(0, length),)
    with ExitStack() as stack:
        return ChunkReader(stored, whole, np.array(array.fill or 0, array.dtype), 0, stack).read(whole).copy()


def _pyramid_georef(pyramid: Json, key: str, plane: Plane) -> Georef | None:
    levels = {
        str(level["path"]): {
            step["type"]: step.get(step["type"]) for step in level.get("coordinateTransformations", [])
        }
        for level in pyramid["datasets"]
    }
    own, finest = levels.get(key, {}), next(iter(levels.values()))
    if not own.get("scale"):
        return None
    # A translation places the first pixel's centre. Without one, every level shares the finest one's corner.
    anchor = own if own.get("translation") else finest
    centre = anchor.get("translation") or [0] * len(own["scale"])
    left, top = (centre[axis] - anchor["scale"][axis] / 2 for axis in (plane.columns, plane.rows))
    return Georef((own["scale"][plane.columns], 0.0, left, 0.0, own["scale"][plane.rows], top), None)
