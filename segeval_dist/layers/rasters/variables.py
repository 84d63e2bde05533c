"""One reading of an array and the variables beside it, whether they are in Zarr, NetCDF or xarray."""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from segeval_dist.campaign import LayerSpec
from segeval_dist.errors import InputError, suggest
from segeval_dist.kernels.jit import Array
from segeval_dist.layers.geo import PIXELS, Georef
from segeval_dist.layers.rasters import conventions
from segeval_dist.layers.rasters.array_coordinates import Centres, georef_of
from segeval_dist.layers.rasters.conventions import Attributes
from segeval_dist.layers.rasters.planes import Plane, choose_plane

# The values of CF's `axis` and `standard_name` that mark the columns and the rows.
_AXIS_ROLES = {
    "x": ("X", "projection_x_coordinate", "longitude"),
    "y": ("Y", "projection_y_coordinate", "latitude"),
}
# What the variable that holds the names of the bands is usually called.
_USUAL_NAME_VARIABLES = ("class_name", "class_names", "classes", "name", "names", "label", "labels")


class Variable(NamedTuple):
    shape: Sequence[int]
    axes: Sequence[str] | None = None
    attributes: Attributes = MappingProxyType({})
    load: Callable[[], Array] = lambda: np.empty(0)  # only a coordinate's values are ever asked for


# Gives the variable of this name in the same group, if there is one.
Sibling = Callable[[str], Variable | None]


def no_sibling(name: str) -> None:
    """For an array that stands alone."""


def describe(name: str, variable: Variable, dtype: np.dtype[Any], sibling: Sibling, spec: LayerSpec) -> dict[str, Any]:
    """The `plane` to read, and the fields of its raster."""
    attributes, axes = variable.attributes, list(variable.axes or ())
    coordinates = {}
    for axis, (axis_name, length) in enumerate(zip(axes, variable.shape, strict=False)):
        if (found := sibling(axis_name)) is not None and tuple(found.shape[:1]) == (length,):
            coordinates[axis] = found
    roles = [_role(axis_name, coordinates.get(axis), attributes) for axis, axis_name in enumerate(axes)]
    plane = choose_plane(name, variable.shape, dtype, roles, spec)
    return plane.describe() | {
        "dtype": dtype,
        "plane": plane,
        "georef": _georef(name, attributes, plane, coordinates, sibling, spec),
        "nodata": conventions.declared_nodata(attributes),
        "packing": conventions.declared_packing(attributes),
        "value_names": conventions.declared_names(attributes),
        "band_names": _band_names(plane, axes, coordinates, attributes, sibling),
    }


def choose_variable(name: str, variables: Mapping[str, Variable], wanted: str | None) -> str:
    """The map that `variable` names, which may be left out where a file has only one."""
    maps = [key for key, variable in variables.items() if len(variable.shape) >= 2]
    if wanted in maps:
        return wanted
    helpers = {
        helper
        for variable in variables.values()
        for key in ("coordinates", "bounds")
        for helper in str(variable.attributes.get(key, "")).split()
    }
    maps = [key for key in maps if key.rpartition("/")[2] not in helpers]
    if wanted is None and len(maps) == 1:
        return maps[0]
    if not maps:
        raise InputError(f"{name}: it holds no map. Check the path.")
    raise InputError(f"{name}: choose one of its maps with `variable`. {suggest(wanted or '', maps)}")


def _role(axis_name: str, coordinate: Variable | None, attributes: Attributes) -> str:
    """An axis's own name, unless it is declared to be x or y."""
    declared = dict(zip(attributes.get("spatial:dimensions", [])[-2:], "yx", strict=False))
    for role, marks in _AXIS_ROLES.items():
        if coordinate and any(str(coordinate.attributes.get(key)) in marks for key in ("axis", "standard_name")):
            return role
    return axis_name if axis_name.lower() in ("x", "y") else declared.get(axis_name, axis_name)


def _georef(
    name: str, attributes: Attributes, plane: Plane, coordinates: dict[int, Variable], sibling: Sibling, spec: LayerSpec
) -> Georef | None:
    if (spec.crs or "").lower() == PIXELS:
        return None
    y, x = (
        Centres(found.load(), found.attributes) if found and len(found.shape) == 1 else None
        for found in (coordinates.get(plane.rows), coordinates.get(plane.columns))
    )
    others = map(sibling, str(attributes.get("coordinates", "")).split())
    if (x is None or y is None) and any(other and len(other.shape) == 2 for other in others):
        raise InputError(
            f"{name}: its coordinates are two-dimensional. Resample it to a regular grid, or write `crs: pixels` if it "
            "has the other layers' very pixels."
        )
    # CF also allows a grid mapping to list its coordinates, as in "crs: x y".
    names = [str(attributes["grid_mapping"]).partition(":")[0]] if "grid_mapping" in attributes else []
    mapping = next(filter(None, map(sibling, names or ["spatial_ref", "crs"])), None)
    return georef_of(name, plane.describe()["shape"], attributes, mapping.attributes if mapping else {}, y, x)


def _band_names(
    plane: Plane, axes: list[str], coordinates: dict[int, Variable], attributes: Attributes, sibling: Sibling
) -> tuple[str, ...]:
    """The bands' names from a variable along their axis or from an attribute, or else their codes as text."""
    if plane.bands is None:
        return ()
    count, coordinate = plane.shape[plane.bands], coordinates.get(plane.bands)
    axis = axes[plane.bands] if axes else ""
    beside = [*str(attributes.get("coordinates", "")).split(), f"{axis}_name", f"{axis}_names", *_USUAL_NAME_VARIABLES]
    for found in chain([coordinate], map(sibling, dict.fromkeys(beside))):
        is_along_bands = found is not None and (found is coordinate or tuple(found.axes or ())[:1] == (axis,))
        if found and is_along_bands and len(found.shape) <= 2 and (names := _texts(found)):
            return names
    # rioxarray keeps a GeoTIFF's band descriptions as `long_name`.
    for key in ("long_name", "band_names", "class_names", "classes"):
        if isinstance(listed := attributes.get(key), list | tuple) and len(listed) == count:
            return tuple(map(str, listed))
    if coordinate and axis.lower() not in conventions.COUNTED_AXES:
        return tuple(str(label).removesuffix(".0") for label in coordinate.load().tolist())
    return ()


def _texts(variable: Variable) -> tuple[str, ...]:
    """Its values if they are text, or else the names that it gives them."""
    labels = variable.load()
    if labels.dtype.kind == "S":
        # Classic NetCDF stores text as rows of single characters.
        return tuple(b"".join(np.ravel(row).tolist()).decode(errors="replace") for row in labels)
    if labels.dtype.kind not in "biufmM":
        return tuple(map(str, labels))
    for names in conventions.declared_names(variable.attributes):
        return tuple(names.get(label, "") for label in labels.ravel().tolist())
    return ()
