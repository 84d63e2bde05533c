"""Lengths on the ground, which a CRS's own units are not: a metre of Mercator is half a metre at 60° north."""

from functools import cache
from typing import Any

import numpy as np

from segeval_dist.kernels.jit import Array
from segeval_dist.layers.geo import Georef, convert, lattice, parse_crs
from segeval_dist.window import Shape, Window

# A survey projection such as UTM is true to within this share, and its users quote its metres as they are.
_TRUE_ENOUGH = 0.001
# One length can stand for the side of every cell if none differs from it by more than this share.
_EVEN_ENOUGH = 0.01


def pixel_metres(georef: Georef, shape: Shape) -> float | None:
    """The side of an image's cells on the ground, if it is projected and they are all square and alike."""
    (width, height), (a, b, _, d, e, _) = georef.cell, georef.transform
    is_square = abs(width - height) <= max(width, height) / 100 and abs(a * b + d * e) <= width * height / 100
    if not georef.crs or not is_square or not parse_crs(georef.crs).is_projected:
        return None
    nominal = float((width + height) / 2 * parse_crs(georef.crs).axis_info[0].unit_conversion_factor)
    rows, columns = lattice(Window.of(shape), 2)
    starts = georef.to_world(rows, columns)
    ends = georef.to_world(rows + 1, columns), georef.to_world(rows, columns + 1)
    sides = np.array([distances(*starts, georef.crs, *end, georef.crs) for end in ends])
    middle = float(sides[:, 1, 1].mean())
    if not np.isfinite(sides).all() or np.abs(sides / middle - 1).max() > _EVEN_ENOUGH:
        return None
    return nominal if abs(middle / nominal - 1) <= _TRUE_ENOUGH else middle


def distances(x: Array, y: Array, crs: str | None, other_x: Array, other_y: Array, other_crs: str | None) -> Array:
    """In metres, and infinite for a position that cannot be. Without a place on Earth, units are taken as metres."""
    if not (crs and other_crs and parse_crs(crs).geodetic_crs and parse_crs(other_crs).geodetic_crs):
        return np.asarray(np.hypot(x - other_x, y - other_y))
    ends = *convert(x, y, crs, "EPSG:4326"), *convert(other_x, other_y, other_crs, "EPSG:4326")
    return np.asarray(np.nan_to_num(_earth().inv(*ends)[2], nan=np.inf, posinf=np.inf))


@cache
def _earth() -> Any:
    import pyproj

    return pyproj.Geod(ellps="WGS84")
