"""Many rasters on one grid as one layer. Where they overlap, the one with data counts."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, Self

import numpy as np

from segeval_dist.blocks.labels import Labels, numbered
from segeval_dist.kernels.jit import Array
from segeval_dist.kernels.runs import decode
from segeval_dist.kernels.scanline import HIGHEST, fill, run_crossings
from segeval_dist.layers.layer import Chunking, Fill, Layer
from segeval_dist.layers.raster_layer import RasterLayer
from segeval_dist.layers.rasters.raster import Pixels, Raster, Reader
from segeval_dist.layers.stores.store import Store
from segeval_dist.window import Window

# A patch keeps up to this many tiles open. If it has more, they are small, and each is opened just to be read.
MOST_OPEN_TILES = 32
_ENTER_AND_LEAVE = np.array([1, -1], np.int8)

Piece = tuple[Window, Any]  # part of a block, and what one tile has there


@dataclass(frozen=True)
class PlacedTiles:
    layers: tuple[RasterLayer, ...]
    bounds: Array  # each one's top, left, bottom and right on the grid
    store: Store | None = None  # a remote one, whose tiles are read side by side

    @classmethod
    def of(cls, layers: Sequence[RasterLayer], bounds: Sequence[Window], store: Store | None = None) -> Self:
        return cls(tuple(layers), np.array(bounds, np.int64).reshape(-1, 4), store)

    def near(self, window: Window) -> list[int]:
        top, left, bottom, right = self.bounds.T
        overlaps = (top < window.bottom) & (bottom > window.top) & (left < window.right) & (right > window.left)
        return list(np.flatnonzero(overlaps).tolist())

    def cut(self, window: Window) -> Self:
        near = self.near(window)
        return replace(self, layers=tuple(self.layers[at].cut(window) for at in near), bounds=self.bounds[near])

    def reader(self, window: Window, stack: ExitStack) -> Callable[[Window], list[Piece]]:
        keeps_open = self.store is None and len(self.near(window)) <= MOST_OPEN_TILES
        kept_reader = cache(lambda at: self.layers[at].reader(window, stack))

        def read_tile(at: int, part: Window) -> Piece:
            if keeps_open:
                return part, kept_reader(at)(part)
            with ExitStack() as closing:
                return part, self.layers[at].reader(part, closing)(part)

        def read(block: Window) -> list[Piece]:
            reads = [
                partial(read_tile, at, Window(*self.bounds[at].tolist()).overlap(block)) for at in self.near(block)
            ]
            started = [self.store.soon(one) for one in reads] if self.store else reads
            return [finish() for finish in started]

        return read


@dataclass(frozen=True)
class TiledLayer(Layer):
    """Where tiles give different classes, a pixel has none. Where they give different grades, the least sure holds."""

    name: str
    tiles: PlacedTiles
    palette: Array | None  # None where each tile's values stand for themselves
    blank: int
    takes_highest: bool
    about: dict[str, Any] = field(compare=False)  # of all tiles, so no part of what a window depends on

    def cut(self, window: Window) -> Self:
        return replace(self, tiles=self.tiles.cut(window))

    def reaches(self, window: Window) -> bool:
        return any(self.tiles.layers[at].reaches(window) for at in self.tiles.near(window))

    def may_label(self, window: Window) -> bool:
        return any(self.tiles.layers[at].may_label(window) for at in self.tiles.near(window))

    def reader(self, window: Window, stack: ExitStack) -> Callable[[Window], Labels]:
        read = self.tiles.reader(window, stack)
        return lambda block: self._join(block, read(block))

    def facts(self) -> dict[str, Any]:
        return self.about

    def parts(self) -> Iterator[Layer]:
        return iter(self.tiles.layers)

    def fill(self) -> Fill | None:
        fills = [found for tile in self.tiles.layers if (found := tile.fill())]
        counters = tuple(counter for found in fills for counter in found.chunk_counters)
        return Fill(fills[0].label, counters) if fills else None

    @property
    def chunking(self) -> Chunking | None:
        return self.tiles.layers[0].chunking if self.tiles.layers else None

    def _join(self, block: Window, pieces: list[Piece]) -> Labels:
        """Each run is a thin polygon, so the scanline that settles overlapping polygons joins them."""
        palette = self.palette
        if palette is None:
            palette = np.unique(np.concatenate([numbered(0, 0), *(labels.palette for _, labels in pieces)]))
        found = [np.empty(0, np.int64)]
        for part, labels in pieces:
            runs = labels.runs
            if self.palette is None:
                runs = runs._replace(codes=palette.searchsorted(labels.palette).astype(np.int32)[runs.codes])
            found.append(run_crossings(runs, *part.within(block)[:2], block.shape[1]))
        codes, windings = np.arange(palette.size, dtype=np.int32).repeat(2), np.tile(_ENTER_AND_LEAVE, palette.size)
        clash = HIGHEST if self.takes_highest else palette.size
        crossings = np.sort(np.concatenate(found))
        runs, overlapping = fill(crossings, codes, windings, *block.shape, self.blank, clash)
        if not overlapping or self.takes_highest:
            return Labels(runs, palette)
        is_disputed = runs.codes == clash
        disputed = Labels(runs._replace(codes=is_disputed.astype(np.int32)), numbered(0, 1))
        return Labels(runs._replace(codes=np.where(is_disputed, np.int32(self.blank), runs.codes)), palette, disputed)


@dataclass(frozen=True, kw_only=True)
class TiledAmounts(Raster):
    """Tiles of the sonar or of a probability map. Where several have data, the first by name counts."""

    tiles: PlacedTiles
    corner: tuple[int, int]  # on the grid
    # For probabilities: a pixel has no value where one tile is below this and another is not.
    threshold: float | None
    about: dict[str, Any] = field(compare=False)

    def reader(self, window: Window, stack: ExitStack) -> Reader:
        read = self.tiles.reader(window.shifted(*self.corner), stack)

        def join(part: Window) -> Pixels:
            block = part.shifted(*self.corner)
            values = np.zeros((self.bands or 1, *block.shape), self.dtype)
            valid, disputed = np.zeros((2, *block.shape), np.bool_)
            for piece, (amounts, present) in read(block):
                place, has_data = piece.within(block).slices, decode(present.runs) != 0
                if self.threshold is not None:
                    differs = (values[0][place] >= self.threshold) != (amounts[0] >= self.threshold)
                    disputed[place] |= differs & has_data & valid[place]
                np.copyto(values[:, *place], amounts, "unsafe", has_data & ~valid[place])
                valid[place] |= has_data
            return Pixels(values if self.bands else values[0], valid & ~disputed, disputed if disputed.any() else None)

        return join

    def cut(self, window: Window) -> Self:
        return replace(self, tiles=self.tiles.cut(window.shifted(*self.corner)))

    @property
    def tile_layers(self) -> tuple[RasterLayer, ...]:
        return self.tiles.layers

    def is_unwritten(self, window: Window) -> bool:
        return not self.tiles.near(window.shifted(*self.corner))

    def facts(self) -> dict[str, Any]:
        return self.about
