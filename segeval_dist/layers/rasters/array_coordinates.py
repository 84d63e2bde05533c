"""Where an array lies, from its coordinate variables or from the attributes of CF, GDAL and GeoZarr."""

import json
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from segeval_dist.errors import InputError
from segeval_dist.kernels.jit import Array
from segeval_dist.layers.geo import TOLERANCE, Georef, parse_crs
from segeval_dist.layers.rasters.conventions import Attributes, declared_packing
from segeval_dist.window import Shape

_CRS_KEYS = ("crs_wkt", "spatial_ref", "proj:wkt2", "proj:code", "proj:projjson", "proj:epsg", "crs", "esri_pe_string")
_KILOMETRES = ("km", "kilometre", "kilometres", "kilometer", "kilometers")

Transform = tuple[float, ...]


class Centres(NamedTuple):
    """A coordinate variable: the centre of each cell along one axis."""

    stored: Array
    attributes: Attributes


def georef_of(
    name: str, shape: Shape, attributes: Attributes, mapping: Attributes, y: Centres | None, x: Centres | None
) -> Georef | None:
    """`mapping` holds the attributes of the grid mapping variable."""
    stated, crs = _stated_transform(name, shape, attributes, mapping), _crs(attributes, mapping)
    if x is None or y is None or x.stored.dtype.kind not in "iuf" or y.stored.dtype.kind not in "iuf":
        return Georef(stated, crs) if stated else None
    # The centres decide, as a stated transform goes stale when an array is sliced.
    width, left = _axis(name, _unpacked(x, crs), stated and stated[0:3:2])
    height, top = _axis(name, _unpacked(y, crs), stated and stated[4:6])
    return Georef((width, 0.0, left, 0.0, height, top), crs)


def _stated_transform(name: str, shape: Shape, attributes: Attributes, mapping: Attributes) -> Transform | None:
    if attributes.get("spatial:transform_type", "affine") != "affine":
        raise InputError(f"{name}: it is not placed on a regular grid. Warp it with `gdalwarp -r near`.")
    # With node registration, a transform and a bounding box refer to the cells' centres and not to their corners.
    by_centres = attributes.get("spatial:registration") == "node"
    if given := attributes.get("spatial:transform") or attributes.get("proj:transform"):
        a, b, c, d, e, f = map(float, given[:6])
        if by_centres:
            c, f = c - (a + b) / 2, f - (d + e) / 2
        # A coarser level of a pyramid may inherit the transform of the finest.
        down, across = np.divide(attributes.get("spatial:shape", shape)[-2:], shape).tolist()
        return a * across, b * down, c, d * across, e * down, f
    if "GeoTransform" in mapping:
        c, a, b, f, d, e = map(float, mapping["GeoTransform"].split())
        return a, b, c, d, e, f
    if box := attributes.get("spatial:bbox"):
        (west, south), (east, north) = box[:2], box[len(box) // 2 :][:2]
        width, height = (east - west) / (shape[1] - by_centres), (north - south) / (shape[0] - by_centres)
        return width, 0.0, west - by_centres * width / 2, 0.0, -height, north + by_centres * height / 2
    return None


def _unpacked(centres: Centres, crs: str | None) -> Array:
    """In the units of the CRS, and without a jump where longitudes pass 180° or 360°."""
    values, packing = centres.stored, declared_packing(centres.attributes)
    if packing.is_scaled:
        values = values * np.float64(packing.scales[0]) + packing.offsets[0]
    if str(centres.attributes.get("units")).lower() in _KILOMETRES and crs and parse_crs(crs).is_projected:
        values = values * (1000 / parse_crs(crs).axis_info[0].unit_conversion_factor)
    jumps = np.abs(np.diff(values.astype(np.float64))) > 350
    if jumps.sum() == 1 and jumps.size > 1 and np.abs(values).max() <= 360:
        values = np.unwrap(values, period=360).astype(values.dtype)
    return values


def _axis(name: str, centres: Array, stated: Any) -> tuple[float, float]:
    """The step and the outer edge of evenly spaced centres."""
    exact = centres.astype(np.float64)
    rounding = float(np.spacing(np.abs(centres).max())) if centres.dtype.kind == "f" else 0
    step = (exact[-1] - exact[0]) / (exact.size - 1) if exact.size > 1 else stated[0] if stated else 1.0
    # Centres that are rounded by much of a cell can confirm a stated transform, but cannot give one.
    candidates = [(step, exact[0] - step / 2, rounding if rounding <= abs(step) / 8 else 0)]
    if stated:
        size, edge = stated
        # GDAL states a north-up transform, but writes NetCDF's rows from the south.
        candidates = [(size, edge, rounding), (-size, edge + size * exact.size, rounding), *candidates]
    for size, edge, slack in candidates:
        expected = edge + size * (np.arange(exact.size) + 0.5)
        if size and size * step >= 0 and np.abs(exact - expected).max() <= max(TOLERANCE * abs(size), slack):
            return float(size), float(edge)
    raise InputError(f"{name}: its coordinates are not evenly spaced. Use a regular grid and 64-bit coordinates.")


def _crs(attributes: Attributes, mapping: Attributes) -> str | None:
    for source in (mapping, attributes):
        for value in (*map(source.get, _CRS_KEYS), source.get("_CRS", {}).get("wkt")):
            if value and str(value).lower() not in ("unknown", "none"):
                text = json.dumps(value) if isinstance(value, dict) else str(value)
                return f"EPSG:{text}" if text.isdigit() else text
    if "grid_mapping_name" in mapping:
        import pyproj

        with suppress(pyproj.exceptions.CRSError, KeyError):
            return str(pyproj.CRS.from_cf(dict(mapping)).to_wkt())
    return None
