"""What xarray, CF and GDAL write in an array's attributes: nodata, coordinates and the CRS."""

import base64
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from segeval_dist.campaign.fields import number
from segeval_dist.errors import InputError
from segeval_dist.kernels.jit import Array
from segeval_dist.layers.geo import TOLERANCE, Georef

Attributes = Mapping[str, Any]

_CRS_KEYS = ("crs_wkt", "spatial_ref", "proj:wkt2", "proj:code", "crs")


def declared_nodata(attributes: Attributes) -> tuple[int | float, ...]:
    values = []
    for key in ("_FillValue", "missing_value", "nodata"):
        for value in np.ravel(attributes.get(key, [])).tolist():
            if isinstance(value, str) and len(value) == 12 and value.endswith("="):
                value = np.frombuffer(base64.b64decode(value), "<f8")[0]  # how xarray writes a float in Zarr 3
            with suppress(ValueError):
                values.append(number(value))
    return tuple(value for value in values if value == value)


def refuse_packing(name: str, attributes: Attributes) -> None:
    if attributes.get("scale_factor", 1) != 1 or attributes.get("add_offset", 0) != 0:
        raise InputError(
            f"{name}: its values are packed with `scale_factor` or `add_offset`, so the stored codes are not the "
            "classes. Write it without packing."
        )


def refuse_curved(name: str, crs: str | None) -> None:
    if (crs or "").lower() != "pixels":
        raise InputError(
            f"{name}: its coordinates are two-dimensional. Resample it to a regular grid, or write `crs: pixels` if it "
            "has the other layers' very pixels."
        )


def grid_mapping_name(attributes: Attributes) -> str:
    return str(attributes.get("grid_mapping", "spatial_ref"))


def georef_of(
    name: str, attributes: Attributes, mapping: Attributes, y: Array | None, x: Array | None
) -> Georef | None:
    """`mapping` holds the attributes of the grid mapping variable; `y` and `x` are the cells' centres."""
    stated = attributes.get("spatial:transform")
    if stated is None and "GeoTransform" in mapping:
        c, a, b, f, d, e = map(float, mapping["GeoTransform"].split())
        stated = (a, b, c, d, e, f)
    if x is None or y is None or x.dtype.kind not in "iuf" or y.dtype.kind not in "iuf":
        return Georef(tuple(map(float, stated[:6])), _crs(attributes, mapping)) if stated else None
    # The centres decide, as a stated transform goes stale when an array is sliced.
    (width, left), (height, top) = _axis(name, x, stated and stated[0:3:2]), _axis(name, y, stated and stated[4:6])
    return Georef((width, 0.0, left, 0.0, height, top), _crs(attributes, mapping))


def _axis(name: str, centres: Array, stated: Any) -> tuple[float, float]:
    """The step and the outer edge of evenly spaced centres."""
    exact = centres.astype(np.float64)
    rounding = float(np.spacing(np.abs(centres).max())) if centres.dtype.kind == "f" else 0
    step = (exact[-1] - exact[0]) / (exact.size - 1) if exact.size > 1 else stated[0] if stated else 1.0
    # Centres that are rounded by much of a cell can confirm a stated transform, but cannot give one.
    own = (step, exact[0] - step / 2, rounding if rounding <= abs(step) / 8 else 0)
    for size, edge, slack in [*([(*stated, rounding)] if stated else []), own]:
        expected = edge + size * (np.arange(exact.size) + 0.5)
        if size and np.abs(exact - expected).max() <= max(TOLERANCE * abs(size), slack):
            return float(size), float(edge)
    raise InputError(f"{name}: its coordinates are not evenly spaced. Use a regular grid and 64-bit coordinates.")


def _crs(attributes: Attributes, mapping: Attributes) -> str | None:
    for source in (mapping, attributes):
        for value in (*map(source.get, _CRS_KEYS), source.get("_CRS", {}).get("wkt")):
            if value and str(value).lower() not in ("unknown", "none"):
                return str(value)
    if "grid_mapping_name" in mapping:
        import pyproj

        with suppress(pyproj.exceptions.CRSError):
            return str(pyproj.CRS.from_cf(dict(mapping)).to_wkt())
    return None
