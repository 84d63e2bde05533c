"""An image's grid, and where each of its layers lies on it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple, Self

import numpy as np

from segeval_dist.blocks.block import LayerKey, Role
from segeval_dist.errors import InputError, shape_text
from segeval_dist.kernels.jit import Array
from segeval_dist.layers.datums import is_guess
from segeval_dist.layers.geo import PIXELS, TOLERANCE, Georef, covering, crs_name, lattice, operations_at, same_crs
from segeval_dist.layers.sources import Gridded, Source, VectorSource
from segeval_dist.layers.vectors.projection import round_the_globe, to_pixels
from segeval_dist.window import Shape, Window

# Squared distances between pixels stay exact in a double.
MAX_SIDE = 2**25
MAX_PIXELS = 2**42


class Spot(NamedTuple):
    """Where a raster lies if it needs no warp."""

    corner: tuple[int, int]
    scale: int
    placement: str

    def window(self, shape: Shape) -> Window:
        return Window.of((shape[0] * self.scale, shape[1] * self.scale)).shifted(*self.corner)


@dataclass(frozen=True)
class Grid:
    """Positions here are counted from the corner of the base. The image itself starts at that of the extent."""

    source: str  # what set it
    base: Shape  # which layers without coordinates or an offset must have
    georef: Georef | None
    extent: Window
    tile: int
    accepts_any_datum: bool = False  # as the layer that set it does

    @classmethod
    def of(cls, source: str, base: Shape, georef: Georef | None, tile: int) -> Self:
        return cls(source, base, georef, Window.of(base), tile).covering([])

    @classmethod
    def like(cls, source: Gridded, georef: Georef | None, tile: int) -> Self:
        """That of a layer, with the coordinates that it has or borrows."""
        return replace(cls.of(source.name, source.shape, georef, tile), accepts_any_datum=source.accepts_any_datum)

    def covering(self, footprints: list[Window]) -> Self:
        extent = reduce(Window.hull, (window for window in footprints if window.area), self.extent)
        if max(extent.shape) > MAX_SIDE or extent.area > MAX_PIXELS:
            raise InputError(
                f"{self.source}: to cover every expert the grid would be {shape_text(extent.shape)} pixels, beyond the "
                "limits of 2^25 a side and 2^42 in all. Check each `crs` and `offset`, the resolution, and any stray "
                "coordinates."
            )
        return replace(self, extent=extent)

    @property
    def is_extended(self) -> bool:
        return self.extent != Window.of(self.base)

    def footprint(self, source: Source) -> Window:
        if isinstance(source, VectorSource):
            pixels = self.project(source, source.codes > 0)[0]
            if source.features.is_points:
                # One that cannot be converted is refused as a stray, or left out of a shared file.
                return covering(*(np.floor(pixels) + 0.5).T)
            columns = pixels[:, 1::2].clip(0, self.base[1]) if self._spans_globe else pixels[:, 1::2]
            return covering(pixels[:, ::2], columns)
        if spot := self.locate(source):
            return Window.of(self.base) if spot.placement == "per tile" else spot.window(source.shape)
        assert source.georef and self.georef
        return covering(*source.georef.onto(self.georef, *lattice(Window.of(source.shape), 64)))

    def own_ground(self, sources: Mapping[LayerKey, Source]) -> Window:
        """The rectangle that the image's predictions cover, or else its sonar, or else the whole grid."""
        for role in (Role.MODEL, Role.SONAR):
            footprints = [self.footprint(source) for key, source in sources.items() if key.role is role]
            if footprints := [window for window in footprints if window.area]:
                return reduce(Window.hull, footprints)
        return self.extent

    def cut_to(self, window: Window) -> Self:
        """Only its part within a window, or the window itself if they are apart."""
        return replace(self, extent=window.overlap(self.extent) if window.overlap(self.extent).area else window)

    def locate(self, source: Gridded) -> Spot | None:
        """None for a raster that must be warped."""
        if source.georef and self.georef:
            return self._by_coordinates(source, source.georef, self.georef)
        shape = source.shape
        if source.offset is not None:
            return Spot(source.offset, 1, "offset")
        if shape == self.base:
            return Spot((0, 0), 1, "same shape")
        tiles = Window.of(self.base).coarsened((self.tile, self.tile)).shape
        if all(shape[axis] in (self.base[axis] // self.tile, tiles[axis]) for axis in (0, 1)):
            return Spot((0, 0), self.tile, "per tile")
        raise InputError(
            f"{source.name}: its shape is {shape_text(shape)}, but the grid, from {self.source}, is "
            f"{shape_text(self.base)}. Give it the grid's shape, one value per tile of {self.tile} pixels "
            f"({shape_text(tiles)}), or an `offset: [row, column]`."
        )

    def project(self, source: VectorSource, chosen: Array) -> tuple[Array, Array]:
        """As `projection.to_pixels`."""
        features, georef = source.features, self.georef
        if not chosen[features.owners].any():
            return features.coordinates[:0], features.owners[:0]
        if source.crs == PIXELS or (source.crs is None and georef is None):
            # A GIS shows a picture without coordinates below the x axis.
            down = -1.0 if np.median(features.coordinates[:, 1::2]) < 0 else 1.0
            return to_pixels(features, chosen, Georef((1.0, 0.0, 0.0, 0.0, down, 0.0), None), None)
        if georef is None:
            raise InputError(
                f"{source.name}: it has coordinates, but the grid, from {self.source}, has none. Name a layer that has "
                "as `grid`, or write `crs: pixels` if they are columns and rows."
            )
        self._check_crs(source.name, source.crs, georef)
        if self._spans_globe and not features.is_points:
            return round_the_globe(features, chosen, georef, source.crs, self.base[1])
        return to_pixels(features, chosen, georef, source.crs)

    @property
    def _spans_globe(self) -> bool:
        return self.georef is not None and self.georef.spans_globe(self.base[1])

    def _by_coordinates(self, source: Gridded, own: Georef, georef: Georef) -> Spot | None:
        if source.offset is not None:
            raise InputError(
                f"{source.name}: it has coordinates, which place it. Remove `offset`, or add `crs: pixels`."
            )
        has_same_numbers = own.transform == georef.transform and source.shape == self.base
        if has_same_numbers and _cannot_be_related(own, georef):
            return Spot((0, 0), 1, "aligned")
        spot = aligned(source.shape, own, georef)
        # Where the very same cells are meant, the name of the CRS does not matter.
        if spot is None or spot.corner != (0, 0) or spot.scale > 1:
            self._check_crs(source.name, own.crs, georef)
        return spot

    def _check_crs(self, name: str, crs: str | None, georef: Georef) -> None:
        if (crs is None) != (georef.crs is None):
            unnamed, named = (name, self.source) if crs is None else (self.source, name)
            raise InputError(
                f"{unnamed}: it names no CRS, but {named} is in {crs_name(crs or georef.crs or '')}. Say which it is "
                "in with `crs`, such as EPSG:4326 for GPS longitudes and latitudes."
            )


def _cannot_be_related(own: Georef, grid: Georef) -> bool:
    """Whether PROJ could only guess the shift between their datums. The same numbers then mean the same cells."""
    if own.crs is None or grid.crs is None or same_crs(own.crs, grid.crs):
        return False
    x, y = grid.to_world(np.zeros(1), np.zeros(1))
    operations = operations_at(grid.crs, own.crs, x, y)
    return any(is_guess(operation, grid.crs, own.crs) for operation in operations)


def aligned(shape: Shape, own: Georef, grid: Georef) -> Spot | None:
    """Where a raster lies if each of its cells is a whole square of the grid's cells."""
    if own == grid:
        return Spot((0, 0), 1, "aligned")
    a, b, c, d, e, f = own.transform
    if own.crs == grid.crs and not b and not d and (a, 0, 0, e) == (*grid.transform[:2], *grid.transform[3:5]):
        # The usual tile needs no arrays, which matters where there are thousands.
        row, column = (f - grid.transform[5]) / e, (c - grid.transform[2]) / a
        is_whole = max(abs(row - round(row)), abs(column - round(column))) <= TOLERANCE
        if is_whole and not grid.is_periodic:
            return Spot((round(row), round(column)), 1, "aligned")
    positions = np.array(lattice(Window.of(shape), 4))
    on_grid = np.array(own.onto(grid, *positions))
    if not np.isfinite(on_grid).all():
        return None
    corner = np.rint(on_grid[:, :1, :1])
    scale = round((on_grid[0, -1, 0] - on_grid[0, 0, 0]) / shape[0])
    if not 1 <= scale <= MAX_SIDE or np.abs(on_grid - corner - scale * positions).max() > TOLERANCE:
        return None
    return Spot((int(corner[0, 0, 0]), int(corner[1, 0, 0])), scale, "aligned" if scale == 1 else "enlarged")
