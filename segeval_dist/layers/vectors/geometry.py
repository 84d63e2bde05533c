"""From a file's shapes to points, or to the edges of valid polygons."""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely

from segeval_dist.errors import InputError
from segeval_dist.kernels.jit import Array

_POINT, _POLYGON = shapely.GeometryType.POINT, shapely.GeometryType.POLYGON
# The types of well-known binary (WKB), by what follows their header.
_WKB_POINT, _WKB_LINE = 1, 2
_WKB_OF_RINGS = (3, 17)  # polygon, triangle
_WKB_OF_PARTS = (4, 5, 6, 7, 15, 16)  # the multiples, collection, polyhedral surface, TIN


def from_wkb(name: str, contents: Array, numbers: Sequence[int]) -> tuple[Array, Array]:
    """Each feature's shape, and whether it had to be salvaged."""
    shapes = shapely.from_wkb(contents, on_invalid="fix")
    salvaged = shapely.is_missing(shapes) & np.not_equal(contents, np.array(None))
    for at in np.flatnonzero(salvaged).tolist():
        try:
            shapes[at] = shapely.GeometryCollection(_salvage(contents[at], 0)[0])
        except ValueError, IndexError, struct.error, RecursionError, shapely.errors.ShapelyError:
            raise InputError(f"{name}: the shape of feature {numbers[at]} cannot be read. Draw it again.") from None
    return shapes, salvaged


def _salvage(content: bytes, at: int) -> tuple[list[Any], int]:
    """The polygons of the shape that starts here, and where it ends.

    GEOS rejects a whole shape for one ring of under three corners, and knows no surface of triangles.
    """
    order = "<" if content[at] else ">"
    (code,) = struct.unpack_from(f"{order}I", content, at + 1)
    # ISO adds 1000 for heights, 2000 for measures and 3000 for both. Older writers set the two highest bits.
    extra, kind = divmod(code & 0xFFFF, 1000)
    width = 2 + (0, 1, 1, 2)[extra] + (code >> 30).bit_count()
    at += 5

    def read_count() -> int:
        nonlocal at
        at += 4
        return int(struct.unpack_from(f"{order}I", content, at - 4)[0])

    def read_corners(count: int) -> Array:
        nonlocal at
        corners = np.frombuffer(content, f"{order}f8", count * width, at).reshape(count, width)
        at += corners.nbytes
        return corners[:, :2].astype(np.float64)

    polygons = []
    if kind in _WKB_OF_PARTS:
        for _ in range(read_count()):
            found, at = _salvage(content, at)
            polygons += found
    elif kind in _WKB_OF_RINGS:
        rings = [read_corners(read_count()) for _ in range(read_count())]
        with_area = [ring for ring in rings if len(np.unique(ring, axis=0)) >= 3]
        if with_area:
            polygons.append(shapely.Polygon(with_area[0], with_area[1:]))
    elif kind in (_WKB_POINT, _WKB_LINE):
        read_corners(1 if kind == _WKB_POINT else read_count())
    else:
        raise ValueError(f"the type {kind} is not known")
    return polygons, at


def geometry_of(name: str, shapes: Array, salvaged: Array, in_degrees: bool) -> dict[str, Any]:
    """As the fields of `Features`."""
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
    if in_degrees:
        _join_across_the_seam(parts)
    invalid = ~shapely.is_valid(parts)
    parts[invalid] = shapely.make_valid(parts[invalid], method="structure", keep_collapsed=False)
    repaired = np.union1d(owners[invalid], np.flatnonzero(salvaged)).size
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


def _join_across_the_seam(polygons: Array) -> None:
    """A polygon with corners at 179.9° and −179.9° is small, and comes to run from 179.9° to 180.1°."""
    west, _, east, _ = shapely.bounds(polygons).T
    for at in np.flatnonzero(east - west > 180):
        corners = shapely.get_coordinates(polygons[at])
        corners[:, 0] += 360 * np.rint((east[at] - corners[:, 0]) / 360)
        # One that would stay wide, or collapse, does span the globe.
        if 0 < np.ptp(corners[:, 0]) < 90:
            polygons[at] = shapely.set_coordinates(polygons[at], corners)


def _simple_parts(shapes: Array, owners: Array) -> tuple[Array, Array]:
    """With collections taken apart and empty shapes dropped."""
    while True:
        shapes, index = shapely.get_parts(shapes, return_index=True)
        owners = owners[index]
        if not (shapely.get_type_id(shapes) > _POLYGON).any():
            present = ~shapely.is_empty(shapes)
            return shapes[present], owners[present]
