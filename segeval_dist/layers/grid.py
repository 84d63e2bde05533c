"""An image's grid, and where each of its layers sits on it."""

from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, Self

from segeval_dist.errors import InputError, shape_text
from segeval_dist.layers.raster import Raster
from segeval_dist.window import Shape, Window

# Squared distances between pixels stay exact in a double.
MAX_SIDE = 2**25


class Placed(NamedTuple):
    raster: Raster
    offset: tuple[int, int] | None

    @property
    def window(self) -> Window:
        return Window.of(self.raster.shape).shifted(*(self.offset or (0, 0)))


@dataclass(frozen=True)
class Grid:
    source: str  # the layer that set it
    base: Shape  # that layer's shape, which layers without an offset must have
    extent: Window  # the base, extended to cover every expert
    tile: int

    @classmethod
    def choose(cls, experts: list[Placed], sonar: list[Placed], predictions: list[Placed], tile: int) -> Self:
        labelled = reduce(Window.hull, (expert.window for expert in experts if expert.offset), Window(0, 0, 0, 0))
        source, base = experts[0].raster.name, (labelled.bottom, labelled.right)
        if whole := [layer.raster for layer in (*experts, *sonar) if layer.offset is None]:
            source, base = whole[0].name, whole[0].shape
        elif whole := [layer.raster for layer in predictions if layer.offset is None]:
            # A prediction smaller than the experts' labels can only be one with a value per tile.
            largest = max(whole, key=lambda raster: raster.shape)
            if largest.shape[0] >= base[0] and largest.shape[1] >= base[1]:
                source, base = largest.name, largest.shape
        extent = Window.of(base).hull(labelled)
        if max(extent.shape) > MAX_SIDE:
            raise InputError(
                f"{source}: the grid would be {shape_text(extent.shape)} pixels, and the longest side allowed is "
                f"{MAX_SIDE}. Check each `offset`, or split the image."
            )
        return cls(source, base, extent, tile)

    def locate(self, layer: Placed) -> tuple[tuple[int, int], int]:
        """A layer's corner on the grid, and the side of its values in pixels."""
        raster, offset = layer
        corner = layer.window.within(self.extent)[:2]
        if offset is not None:
            if not layer.window.overlap(self.extent).area:
                raise InputError(
                    f"{raster.name}: at offset {list(offset)} it lies outside the grid of "
                    f"{shape_text(self.base)} pixels. Correct `offset`, which is [row, column]."
                )
            return corner, 1
        if raster.shape == self.base:
            return corner, 1
        tiles = Window.of(self.base).coarsened((self.tile, self.tile)).shape
        if all(raster.shape[axis] in (self.base[axis] // self.tile, tiles[axis]) for axis in (0, 1)):
            return corner, self.tile
        raise InputError(
            f"{raster.name}: its shape is {shape_text(raster.shape)}, but the grid, from {self.source}, is "
            f"{shape_text(self.base)}. Give it the grid's shape, one value per tile of {self.tile} pixels "
            f"({shape_text(tiles)}), or an `offset: [row, column]`."
        )
