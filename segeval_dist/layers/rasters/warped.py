"""A raster brought to another grid by nearest neighbour.

Transforming every cell's centre is slow, so it is done at the nodes of a lattice that is fixed to the grid, and
interpolated between them. Each square of the lattice is probed, and done cell by cell if the interpolation is off.
No position therefore depends on the window that asks for it.
"""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from segeval_dist.kernels.jit import Array
from segeval_dist.kernels.warp import OUTSIDE, SQUARE, bounds_of, gather, interpolate_cells
from segeval_dist.layers.geo import TOLERANCE, Georef, covering, lattice, same_crs
from segeval_dist.layers.rasters.raster import Derived, Pixels, Raster, Reader
from segeval_dist.window import Shape, Window

# A window of the source that is larger than this is read in parts.
MOST_SOURCE_PIXELS = 4096**2
# A centre that falls exactly between two cells, as after a half-pixel shift, goes to the later one on the grid.
_NUDGE = 1e-6
# The weights of three nodes, a quarter and three quarters of the way along them.
_QUARTERS = np.array([[3, 6, -1], [-1, 6, 3]]) / 8


@dataclass(frozen=True, kw_only=True)
class WarpedRaster(Derived):
    georef: Georef
    origin: Georef  # of the source

    @classmethod
    def onto(cls, source: Raster, origin: Georef, grid: Georef, shape: Shape) -> Self:
        return cls.of(source, origin=origin, georef=grid, shape=shape, chunks=None)

    def source_window(self, window: Window) -> Window:
        """It holds every source pixel that the window takes, and a margin."""
        rows, columns = self.georef.onto(self.origin, *lattice(window, 16))
        whole = Window.of(self.source.shape)
        if not (np.isfinite(rows).all() and np.isfinite(columns).all()):
            return whole
        # Between two nodes, a position cannot stray much farther than they are apart.
        step = max(np.abs(np.diff(positions, axis=axis)).max() for positions in (rows, columns) for axis in (0, 1))
        return covering(rows, columns, step + 1).overlap(whole)

    def cut(self, window: Window) -> Self:
        return replace(self, source=self.source.cut(self.source_window(window)))

    def reader(self, window: Window, stack: ExitStack) -> Reader:
        def read(part: Window) -> Pixels:
            rows, columns = self.source_cells(part)
            values, valid = np.zeros((self.bands or 1, *part.shape), self.dtype), np.zeros(part.shape, np.bool_)
            self._sample(rows, columns, Window.of(part.shape), values, valid)
            return Pixels(values if self.bands else values[0], valid)

        return read

    def source_cells(self, window: Window) -> tuple[Array, Array]:
        """The source's row and column for each pixel. The row is OUTSIDE where there is none."""
        squares = window.coarsened((SQUARE, SQUARE))
        down, across = (np.arange(4 * part.start, 4 * part.stop + 1) * (SQUARE // 4) for part in squares.slices)
        nodes, probes = (self._locate(down[start::2], across[start::2]) for start in (0, 1))
        top, left, _, _ = window.shifted(-squares.top * SQUARE, -squares.left * SQUARE)
        rows, columns = interpolate_cells(nodes, top, left, *window.shape, *self.source.shape)
        for row, column in np.argwhere(~_is_smooth(nodes, probes)).tolist():
            corner = (squares.top + row) * SQUARE, (squares.left + column) * SQUARE
            square = Window.of((SQUARE, SQUARE)).shifted(*corner).overlap(window)
            exact = np.floor(self._locate(*(np.arange(part.start, part.stop) for part in square.slices)))
            inside = ((exact >= 0) & (exact < np.reshape(self.source.shape, (2, 1, 1)))).all(axis=0)
            place = square.within(window).slices
            rows[place], columns[place] = np.where(inside, exact, OUTSIDE)
        return rows, columns

    def _locate(self, rows: Array, columns: Array) -> Array:
        """The source positions of the centres in these rows and columns."""
        centre = 0.5 + _NUDGE * same_crs(self.georef.crs, self.origin.crs)
        return np.array(self.georef.onto(self.origin, *np.meshgrid(rows + centre, columns + centre, indexing="ij")))

    def _sample(self, rows: Array, columns: Array, part: Window, values: Array, valid: Array) -> None:
        needed = Window(*bounds_of(rows, columns, part[:]))
        if needed.area > MOST_SOURCE_PIXELS:
            for quarter in part.parts((-(-part.shape[0] // 2), -(-part.shape[1] // 2))):
                self._sample(rows, columns, quarter, values, valid)
        elif needed.area:
            with ExitStack() as stack:
                stored, stored_valid, _ = self.source.reader(needed, stack)(needed)
                bits = f"u{self.dtype.itemsize}"
                stored = np.ascontiguousarray(stored, self.dtype).view(bits).reshape(-1, *needed.shape)
                for band, sampled in zip(stored, values.view(bits), strict=True):
                    gather(band, needed.top, needed.left, rows, columns, part[:], sampled)
            if stored_valid is None:
                np.not_equal(rows[part.slices], OUTSIDE, out=valid[part.slices])
            else:
                gather(
                    stored_valid.view(np.uint8), needed.top, needed.left, rows, columns, part[:], valid.view(np.uint8)
                )


def _is_smooth(nodes: Array, probes: Array) -> Array:
    """For each square: whether interpolating its 3 × 3 nodes gives its 2 × 2 probes."""
    own_nodes = np.lib.stride_tricks.sliding_window_view(nodes, (3, 3), axis=(1, 2))[:, ::2, ::2]
    own_probes = probes.reshape(2, -1, 2, probes.shape[2] // 2, 2).swapaxes(2, 3)
    with np.errstate(invalid="ignore"):
        error = np.abs(_QUARTERS @ own_nodes @ _QUARTERS.T - own_probes)
    return np.asarray((error < TOLERANCE / 100).all(axis=(0, 3, 4)))
