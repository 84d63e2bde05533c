"""GeoPackage, shapefile and GeoJSON, through pyogrio and Shapely."""

import codecs
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from segeval_dist.errors import InputError, suggest
from segeval_dist.kernels.jit import Array
from segeval_dist.layers.stores.s3 import S3Store
from segeval_dist.layers.stores.store import Span, Store, Stored
from segeval_dist.layers.vectors.features import Features

# GDAL's remarks on rings and measured geometry, both of which are dealt with here.
warnings.filterwarnings("ignore", message=".*(Non closed ring|winding order|Measured)", module="pyogrio")

_POINT, _POLYGON = shapely.GeometryType.POINT, shapely.GeometryType.POLYGON


def read_features(store: Store, file: Stored, layer: str | None, encoding: str | None) -> Features:
    name = f"{store.root}/{file.key}"
    if file.key.lower().endswith(".shp") and file.size >= 28:
        # GDAL would give the lost features as empty ones. The header counts 16-bit words.
        (length,) = store.read([Span(file, 24, 28)])
        if file.size < 2 * int.from_bytes(length):
            raise InputError(f"{name}: the file is cut short. Export it again, or restore it from a copy.")
    try:
        with _on_disk(store, file) as path:
            layer = _choose_layer(name, path, layer)
            about, numbers, shapes, columns = pyogrio.raw.read(
                path,
                layer=layer,
                encoding=encoding and codecs.lookup(encoding).name,
                force_2d=True,
                return_fids=True,
                datetime_as_string=True,
            )
    except (DataSourceError, DataLayerError, pyogrio.errors.CRSError) as error:
        cause = str(error).partition("; It might")[0].partition(" Set SHAPE")[0].rstrip(".")
        raise InputError(f"{name}: it cannot be read as polygons or points ({cause}). Export it again.") from None
    except (UnicodeError, LookupError) as error:
        raise InputError(f"{name}: its text cannot be read ({error}). Name its `encoding`, such as cp1252.") from None
    fields = {str(field): column.tolist() for field, column in zip(about["fields"], columns, strict=True)}
    crs = None if "Undefined" in (about["crs"] or "")[:40] else about["crs"]
    geometry = _geometry(name, shapely.from_wkb(shapes, on_invalid="fix"))
    return Features(name=name, crs=crs, fields=fields, numbers=numbers.tolist(), **geometry)


def layer_names(store: Store, file: Stored) -> list[str]:
    with _on_disk(store, file) as path:
        return _spatial_layers(path)


@contextmanager
def _on_disk(store: Store, file: Stored) -> Iterator[str]:
    """From S3, a copy of the file and of those that go with it, such as a shapefile's table."""
    if not isinstance(store, S3Store):
        yield f"{store.root}/{file.key}"
        return
    key = PurePosixPath(file.key)
    files = store.starting_with(f"{key.stem}." if key.suffix.lower() == ".shp" else file.key, Delimiter="/")
    with tempfile.TemporaryDirectory() as folder:
        for found, content in zip(files, store.read([Span.whole(found) for found in files]), strict=True):
            Path(folder, found.key).write_bytes(content)
        yield f"{folder}/{file.key}"


def _spatial_layers(path: str) -> list[str]:
    # QGIS keeps its styles in a table without geometry.
    return [str(name) for name, geometry in pyogrio.list_layers(path) if geometry is not None]


def _choose_layer(name: str, path: str, layer: str | None) -> str:
    layers = _spatial_layers(path)
    if layer in layers or (layer is None and len(layers) == 1):
        return layer or layers[0]
    if not layers:
        raise InputError(f"{name}: it holds no polygons or points. Export it again, with its geometry.")
    raise InputError(f"{name}: choose one of its layers with `layer`. {suggest(layer or '', layers)}")


def _geometry(name: str, shapes: Array) -> dict[str, Any]:
    parts, owners = _simple_parts(shapes, np.arange(len(shapes)))
    kinds = shapely.get_type_id(parts)
    if len(parts) and (kinds == _POINT).all():
        return {"is_points": True, "coordinates": shapely.get_coordinates(parts), "owners": owners}
    # A repair in a GIS may leave slivers as lines beside a feature's polygons. They have no pixels.
    if strays := np.setdiff1d(owners[kinds != _POLYGON], owners[kinds == _POLYGON]).size:
        raise InputError(
            f"{name}: {strays:,} of its features are lines, or points among polygons. A layer is all polygons or all "
            "points: close the lines into polygons, or move them to another layer."
        )
    parts, owners = parts[kinds == _POLYGON], owners[kinds == _POLYGON]
    invalid = ~shapely.is_valid(parts)
    parts[invalid] = shapely.make_valid(parts[invalid], method="structure", keep_collapsed=False)
    repaired = np.unique(owners[invalid]).size
    parts, owners = _simple_parts(parts, owners)
    rings, polygon_of = shapely.get_rings(shapely.orient_polygons(parts), return_index=True)
    corners, ring_of = shapely.get_coordinates(rings, return_index=True)
    joined = ring_of[:-1] == ring_of[1:]
    edges = np.hstack([corners[:-1], corners[1:]])[joined]
    return {
        "is_points": False,
        "coordinates": edges,
        "owners": owners[polygon_of[ring_of[1:][joined]]],
        "repaired": repaired,
    }


def _simple_parts(shapes: Array, owners: Array) -> tuple[Array, Array]:
    """With collections taken apart and empty shapes dropped."""
    while True:
        shapes, index = shapely.get_parts(shapes, return_index=True)
        owners = owners[index]
        if not (shapely.get_type_id(shapes) > _POLYGON).any():
            present = ~shapely.is_empty(shapes)
            return shapes[present], owners[present]
