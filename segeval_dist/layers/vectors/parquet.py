"""GeoParquet, through Arrow and Shapely."""

import json
from typing import Any

import numpy as np
import pyarrow
import pyarrow.parquet
import shapely

from segeval_dist.errors import InputError
from segeval_dist.kernels.jit import Array
from segeval_dist.layers.geo import is_in_degrees, stated_crs
from segeval_dist.layers.request import Request
from segeval_dist.layers.vectors.features import Features
from segeval_dist.layers.vectors.geometry import from_wkb, geometry_of

# The specification's default. A CRS of null is unknown.
_LONGITUDE_AND_LATITUDE = "OGC:CRS84"


def read_geoparquet(request: Request) -> Features:
    name = request.name
    try:
        table = pyarrow.parquet.read_table(pyarrow.BufferReader(request.first_bytes(request.file.size)))
        if b"geo" not in (table.schema.metadata or {}):
            raise InputError(
                f"{name}: segeval does not read Parquet without geometry. Save it as GeoParquet, or as CSV."
            )
        about = json.loads(table.schema.metadata[b"geo"])
        column = about["columns"][about["primary_column"]]
        numbers = list(range(table.num_rows))
        contents = table[about["primary_column"]]
        if column["encoding"].upper() == "WKB":
            shapes, salvaged = from_wkb(name, np.array(contents.to_pylist(), object), numbers)
        else:
            shapes, salvaged = _from_geoarrow(column["encoding"], contents), np.zeros(len(numbers), np.bool_)
    except (pyarrow.ArrowException, OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{name}: it cannot be read as GeoParquet ({error}). Export it again.") from None
    crs = column.get("crs", _LONGITUDE_AND_LATITUDE)
    crs = json.dumps(crs) if isinstance(crs, dict) else crs
    plain = [field.name for field in table.schema if not pyarrow.types.is_nested(field.type)]
    fields = {field: table[field].to_pylist() for field in plain if field not in about["columns"]}
    geometry = geometry_of(name, shapes, salvaged, is_in_degrees(stated_crs(name, request.spec.crs) or crs))
    return Features(name=name, crs=crs, fields=fields, numbers=numbers, **geometry)


def _from_geoarrow(encoding: str, column: Any) -> Array:
    """Shapes that are stored as lists, of lists and so on, of x and y."""
    level, offsets = column.combine_chunks(), list[Array]()
    is_missing = level.is_null().to_numpy(zero_copy_only=False)
    while not pyarrow.types.is_struct(level.type):
        offsets.insert(0, level.offsets.to_numpy())
        level = level.values
    corners = np.column_stack([level.field(axis).to_numpy(zero_copy_only=False) for axis in "xy"])
    shapes: Array = shapely.from_ragged_array(shapely.GeometryType[encoding.upper()], corners, offsets or None)
    shapes[is_missing] = None
    return shapes
