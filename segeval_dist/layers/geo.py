"""Coordinates: where a grid's pixels lie in the world, and how two grids map onto each other."""

import warnings
from dataclasses import dataclass, field, replace
from functools import lru_cache
from math import ceil, floor, hypot
from typing import Any, NamedTuple, Self

import numpy as np

from segeval_dist.errors import InputError
from segeval_dist.kernels.jit import Array
from segeval_dist.window import Shape, Window

# Positions closer than this share of a cell are the same.
TOLERANCE = 1e-3
# As a `crs`: positions are columns and rows, whatever the file says.
PIXELS = "pixels"

# A map without coordinates is normal here. Silencing rasterio around each call would not be safe across threads.
warnings.filterwarnings("ignore", "Dataset has no geotransform|The given matrix is equal to", module="rasterio")


@dataclass(frozen=True)
class Georef:
    # x = a·column + b·row + c and y = d·column + e·row + f, where (0, 0) is the first pixel's outer corner.
    transform: tuple[float, ...]
    crs: str | None
    # An x near the middle of the map. Of two longitudes for one place, such as −170° and 190°, the nearer counts.
    middle: float | None = field(default=None, compare=False)

    def to_world(self, rows: Any, columns: Any) -> tuple[Array, Array]:
        a, b, c, d, e, f = self.transform
        return a * columns + b * rows + c, d * columns + e * rows + f

    def to_pixels(self, x: Array, y: Array, crs: str | None) -> tuple[Array, Array]:
        """Rows and columns of points in any CRS. They are not finite where the CRS cannot be converted."""
        x, y = convert(x, y, crs, self.crs)
        x = x + self.turns(x)
        a, b, c, d, e, f = self.transform
        with np.errstate(invalid="ignore"):
            x, y, area = x - c, y - f, a * e - b * d
            return (a * y - d * x) / area, (e * x - b * y) / area

    def turns(self, x: Array) -> Any:
        """What to add to each x, in this CRS, to bring it within half a turn of the globe from the middle."""
        if self.middle is None or self.crs is None:
            return 0.0
        with np.errstate(invalid="ignore"):
            apart = np.nan_to_num(self.middle - x, posinf=0, neginf=0)
        if not (np.abs(apart) > 180).any() or (period := _period(self.crs)) is None:
            return 0.0
        # The very edge of a map of the whole globe stays where it is.
        return period * np.rint(apart / period * (1 - 1e-9))

    @property
    def is_periodic(self) -> bool:
        return self.middle is not None and self.crs is not None and _period(self.crs) is not None

    def spans_globe(self, columns: int) -> bool:
        """Whether the last of this many columns lies next to the first."""
        width, period = abs(self.transform[0]), self.crs and _period(self.crs)
        return bool(period and abs(columns - period / (width or 1)) <= TOLERANCE)

    def centred(self, shape: Shape) -> Self:
        """For a map of this shape."""
        return replace(self, middle=float(self.to_world(shape[0] / 2, shape[1] / 2)[0]))

    def upside_down(self, rows: int) -> Self:
        """The same cells, with this many rows counted from the other end."""
        a, b, c, d, e, f = self.shifted(rows, 0).transform
        return replace(self, transform=(a, -b + 0.0, c, d, -e, f))

    def onto(self, other: Georef, rows: Any, columns: Any) -> tuple[Array, Array]:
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

    def facts(self) -> dict[str, Any]:
        return {"crs": self.crs and crs_name(self.crs), "transform": list(self.transform)}


# Where a GIS shows an image that has no coordinates.
PICTURE = Georef((1.0, 0.0, 0.0, 0.0, -1.0, 0.0), None)


def lattice(window: Window, steps: int) -> tuple[Array, Array]:
    """Rows and columns of evenly spread positions, from edge to edge."""
    rows, columns = (np.linspace(part.start, part.stop, steps + 1) for part in window.slices)
    down, across = np.meshgrid(rows, columns, indexing="ij")
    return down, across


def coincide(shape: Shape, first: Georef | None, second: Georef | None) -> bool:
    """Whether two maps of this shape have the very same cells."""
    if first is None or second is None or first == second:
        return first == second
    positions = np.array(lattice(Window.of(shape), 4))
    return bool((np.abs(np.array(first.onto(second, *positions)) - positions) <= TOLERANCE).all())


def covering(rows: Array, columns: Array, margin: float = -TOLERANCE) -> Window:
    """The whole cells that cover the finite ones of these positions."""
    finite = np.isfinite(rows) & np.isfinite(columns)
    if not finite.any():
        return Window(0, 0, 0, 0)
    top, left = (floor(axis[finite].min() - margin) for axis in (rows, columns))
    bottom, right = (ceil(axis[finite].max() + margin) for axis in (rows, columns))
    return Window(top, left, max(bottom, top + 1), max(right, left + 1))


def stated_crs(name: str, crs: str | None) -> str | None:
    """A layer's `crs` key, checked."""
    if crs is None or crs.lower() == PIXELS:
        return crs and PIXELS
    crs = f"EPSG:{crs}" if crs.isdigit() else crs
    try:
        parse_crs(crs)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    return crs


def is_in_degrees(crs: str | None) -> bool:
    return crs is not None and crs != PIXELS and bool(parse_crs(crs).is_geographic)


def convert(x: Array, y: Array, source: str | None, target: str | None) -> tuple[Array, Array]:
    """Positions in another CRS. They are not finite where they cannot be converted."""
    if not same_crs(source, target):
        x, y = _transformer(source, target).transform(x, y)
    return x, y


class Operation(NamedTuple):
    """One of PROJ's ways from a CRS to another."""

    name: str
    accuracy: float | None  # in metres, as its publisher states it


def operations_at(source: str, target: str, x: Array, y: Array) -> list[Operation]:
    """Those that `convert` uses for these positions. Each has an area, and PROJ chooses for every point anew."""
    transformer = _transformer(source, target)
    used = [transformer]
    if transformer.description.startswith("unavailable"):
        positions = zip(x.ravel().tolist(), y.ravel().tolist(), strict=True)
        placed = (position for position in positions if np.isfinite(transformer.transform(*position)).all())
        used = [transformer.get_last_used_operation() for _ in placed]
    return list(dict.fromkeys(Operation(one.description, None if one.accuracy < 0 else one.accuracy) for one in used))


@lru_cache(maxsize=64)
def _period(crs: str) -> float | None:
    """How far x runs in one turn of the globe, for longitudes and for the projections that unroll a cylinder."""
    parsed = parse_crs(crs)
    if parsed.is_geographic:
        return round(2 * np.pi / float(parsed.axis_info[0].unit_conversion_factor), 6)
    method = getattr((parsed.source_crs if parsed.is_bound else parsed).coordinate_operation, "method_name", "")
    if not any(kind in method for kind in ("Mercator (", "Pseudo Mercator", "Cylindrical")):
        return None
    x, _ = convert(np.array([0.0, 1.0, 2.0]), np.zeros(3), parsed.geodetic_crs.to_wkt(), crs)
    return 360 * float(np.abs(np.diff(x)).min())


@lru_cache(maxsize=256)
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
