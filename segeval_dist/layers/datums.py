"""How PROJ takes a layer to the grid's CRS, and whether it knows the shift between their datums or only guesses."""

from functools import lru_cache
from typing import Any

import numpy as np

from segeval_dist.errors import InputError
from segeval_dist.kernels.jit import Array
from segeval_dist.layers.geo import Operation, crs_name, operations_at, parse_crs

# WGS 84 and GRS 80 differ by a tenth of a millimetre, and the datums on them by a metre or two.
_MODERN_AXES = (6378137.0, 6356752.3142)


def is_guess(operation: Operation, source: str, target: str) -> bool:
    """A "ballpark" operation applies no shift at all, which can be hundreds of metres out."""
    return "ballpark" in operation.name.lower() and not (_is_modern(source) and _is_modern(target))


def transformation_facts(
    name: str, source: str, target: str, x: Array, y: Array, is_accepted: bool, grid_name: str
) -> dict[str, Any]:
    """What the result records about taking these positions from one CRS to another. A guess is refused."""
    operations = operations_at(source, target, x, y)
    if not is_accepted and any(is_guess(operation, source, target) for operation in operations):
        raise InputError(
            f"{name}: PROJ knows no shift between its datum and that of the grid, from {grid_name}, in this area "
            f"('{crs_name(source)}' and '{crs_name(target)}'). Without one it may lie over 100 m out. Give the layer "
            "whose datum is vague its true `crs`, as an EPSG code or as a PROJ string with +towgs84, or write "
            "`datum_shift: none` to accept it as it is."
        )
    return {"transformations": [operation._asdict() for operation in operations]}


@lru_cache(maxsize=64)
def _is_modern(crs: str) -> bool:
    ellipsoid = parse_crs(crs).ellipsoid
    return ellipsoid is not None and bool(
        np.allclose((ellipsoid.semi_major_metre, ellipsoid.semi_minor_metre), _MODERN_AXES, rtol=0, atol=0.01)
    )
