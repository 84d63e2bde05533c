"""Coordinates: where a grid's pixels lie in the world, and how two grids map onto each other."""

import warnings
from dataclasses import dataclass, replace
from functools import lru_cache
from math import ceil, floor, hypot
from typing import Any, Self

import numpy as np

from segeval_dist.errors import InputError
from segeval_dist.kernels.jit import Array
from segeval_dist.window import Window

# Positions closer than this share of a cell are the same.
TOLERANCE = 1e-3

# A map without coordinates is normal here. Silencing rasterio around each call would not be safe across threads.
warnings.filterwarnings("ignore", "Dataset has no geotransform|The given matrix is equal to", module="rasterio")


@dataclass(frozen=True)
class Georef:
    # x = a·column + b·row + c and y = d·column + e·row + f, where (0, 0) is the first pixel's outer corner.
    transform: tuple[float, ...]
    crs: str | None

    def to_world(self, rows: Any, columns: Any) -> tuple[Array, Array]:
        a, b, c, d, e, f = self.transform
        return a * columns + b * rows + c, d * columns + e * rows + f

    def to_pixels(self, x: Array, y: Array, crs: str | None) -> tuple[Array, Array]:
        """Rows and columns of points in any CRS. They are not finite where the CRS cannot be converted."""
        if not same_crs(crs, self.crs):
            x, y = _transformer(crs, self.crs).transform(x, y)
        a, b, c, d, e, f = self.transform
        with np.errstate(invalid="ignore"):
            x, y, area = x - c, y - f, a * e - b * d
            return (a * y - d * x) / area, (e * x - b * y) / area

    def onto(self, other: "Georef", rows: Any, columns: Any) -> tuple[Array, Array]:
        """Where positions on this grid lie on the other."""
        return other.to_pixels(*self.to_world(rows, columns), self.crs)

    def shifted(self, rows: int, columns: int) -> Self:
        """The same grid, counted from another pixel."""
        (a, b, _, d, e, _), (x, y) = self.transform, self.to_world(rows, columns)
        return replace(self, transform=(a, b, float(x), d, e, float(y)))

    def coarsened(self, scale: int) -> Self:
        """With this many pixels along each side of a cell."""
        a, b, c, d, e, f = self.transform
        return replace(self, transform=(a * scale, b * scale, c, d * scale, e * scale, f))

    @property
    def cell(self) -> tuple[float, float]:
        """A cell's width and height."""
        a, b, _, d, e, _ = self.transform
        return hypot(a, d), hypot(b, e)

    @property
    def metres(self) -> float | None:
        """The side of a cell, if the CRS is projected and the cells are square within 1%."""
        (width, height), (a, b, _, d, e, _) = self.cell, self.transform
        if not self.crs or abs(width - height) > max(width, height) / 100 or abs(a * b + d * e) > width * height / 100:
            return None
        crs = parse_crs(self.crs)
        return float((width + height) / 2 * crs.axis_info[0].unit_conversion_factor) if crs.is_projected else None

    def facts(self) -> dict[str, Any]:
        return {"crs": self.crs and crs_name(self.crs), "transform": list(self.transform)}


# Where a GIS shows an image that has no coordinates.
PICTURE = Georef((1.0, 0.0, 0.0, 0.0, -1.0, 0.0), None)


def lattice(window: Window, steps: int) -> tuple[Array, Array]:
    """Rows and columns of evenly spread positions, from edge to edge."""
    rows, columns = (np.linspace(part.start, part.stop, steps + 1) for part in window.slices)
    down, across = np.meshgrid(rows, columns, indexing="ij")
    return down, across


def covering(rows: Array, columns: Array, margin: float = -TOLERANCE) -> Window:
    """The whole cells that cover the finite ones of these positions."""
    finite = np.isfinite(rows) & np.isfinite(columns)
    if not finite.any():
        return Window(0, 0, 0, 0)
    top, left = (floor(axis[finite].min() - margin) for axis in (rows, columns))
    bottom, right = (ceil(axis[finite].max() + margin) for axis in (rows, columns))
    return Window(top, left, max(bottom, top + 1), max(right, left + 1))


def parse_crs(text: str) -> Any:
    import pyproj

    try:
        return pyproj.CRS(text)
    except pyproj.exceptions.CRSError:
        raise InputError(f"'{text[:80]}' is not a known CRS. Write `crs` as in EPSG:32630.") from None


@lru_cache(maxsize=256)
def same_crs(first: str | None, second: str | None) -> bool:
    """A missing CRS is taken to be the other's. Whether that is safe is the grid's to check."""
    if first is None or second is None or first == second:
        return True
    return bool(parse_crs(first).equals(parse_crs(second), ignore_axis_order=True))


@lru_cache(maxsize=256)
def crs_name(crs: str) -> str:
    if len(crs) < 20:
        return crs
    parsed = parse_crs(crs)
    identifier = parsed.to_json_dict().get("id")
    return f"{identifier['authority']}:{identifier['code']}" if identifier else str(parsed.name)


@lru_cache(maxsize=64)
def _transformer(source: str, target: str) -> Any:
    import pyproj

    try:
        return pyproj.Transformer.from_crs(parse_crs(source), parse_crs(target), always_xy=True)
    except pyproj.exceptions.ProjError:
        raise InputError(
            f"Coordinates in '{crs_name(source)}' cannot be converted to '{crs_name(target)}'. "
            "Give the layer whose CRS is wrong or local a `crs`."
        ) from None
