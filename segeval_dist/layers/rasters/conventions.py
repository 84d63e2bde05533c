"""What an array's attributes declare about its values, as CF, xarray and GDAL write them."""

import base64
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from segeval_dist.campaign.fields import number
from segeval_dist.layers.rasters.raster import Packing, ValueNames

Attributes = Mapping[str, Any]

# An axis of these names is numbered by the program that wrote it, and not by the codes of classes.
COUNTED_AXES = ("band", "bands", "channel", "channels", "c")


def declared_nodata(attributes: Attributes) -> tuple[int | float, ...]:
    values = [value for key in ("_FillValue", "missing_value", "nodata") for value in _numbers(attributes, key)]
    return tuple(value for value in values if not np.isnan(value))


def declared_packing(attributes: Attributes) -> Packing:
    lowest, highest = _numbers(attributes, "valid_min"), _numbers(attributes, "valid_max")
    if len(both := _numbers(attributes, "valid_range")) == 2:
        lowest, highest = both[:1], both[1:]
    unsigned = str(attributes.get("_Unsigned", "")).lower()
    return Packing(
        scales=tuple(_numbers(attributes, "scale_factor")) or (1,),
        offsets=tuple(_numbers(attributes, "add_offset")) or (0,),
        valid=(lowest[0] if lowest else -np.inf, highest[0] if highest else np.inf),
        kind={"true": "u", "false": "i"}.get(unsigned),
        # This is how xarray stores booleans.
        is_boolean=attributes.get("dtype") == "bool",
    )


def declared_names(attributes: Attributes) -> tuple[ValueNames, ...]:
    """From CF's flags, or from the legend that `segeval convert` writes."""
    tables = []
    values, masks = _numbers(attributes, "flag_values"), _numbers(attributes, "flag_masks")
    # A mask alone is the value of a pixel that has just that flag. With values too, each names only some bits.
    if masks:
        values = [] if values else masks
    meanings = attributes.get("flag_meanings", [])
    if isinstance(meanings, str):
        meanings = meanings.split("," if "," in meanings else None)
    if values and len(np.ravel(meanings)) == len(values):
        tables.append({value: str(name).strip() for value, name in zip(values, np.ravel(meanings), strict=True)})
    if isinstance(legend := attributes.get("classes"), dict):
        with suppress(ValueError):
            tables.append({number(value): str(name) for value, name in legend.items()})
    return tuple(tables)


def _numbers(attributes: Attributes, key: str) -> list[int | float]:
    """An attribute's numbers. In a GeoTIFF's metadata a list is text, such as "{1,2}" or "[1 2]"."""
    if key not in attributes:
        return []
    value = attributes[key]
    if isinstance(value, str) and len(value) == 12 and value.endswith("="):
        # This is how xarray writes a float in Zarr 3.
        value = np.frombuffer(base64.b64decode(value), "<f8")
    items = re.split(r"[\s,\[\]{}()]+", value) if isinstance(value, str) else np.ravel(value).tolist()
    found = []
    for item in items:
        with suppress(ValueError):
            found.append(number(item))
    return found
