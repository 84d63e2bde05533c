"""What a raster shows, as one value a pixel: a colour, a grey, or the class with the highest score."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from segeval_dist.errors import InputError
from segeval_dist.kernels.bands import highest_band, pack_colours
from segeval_dist.kernels.jit import Array
from segeval_dist.layers.rasters.raster import Derived, Pixels, Raster, Reader, native_type
from segeval_dist.values import colour
from segeval_dist.window import Window

# Scores are read in slabs of about this many values, however many classes there are.
SLAB_VALUES = 1 << 24


@dataclass(frozen=True, kw_only=True)
class ColourRaster(Derived):
    """Its values are those of `values.colour`."""

    def reader(self, window: Window, stack: ExitStack) -> Reader:
        read = self.source.reader(window, stack)

        def pack(part: Window) -> Pixels:
            values, valid, _ = read(part)
            if len(values) == 4:
                valid = values[3] != 0 if valid is None else valid & (values[3] != 0)
            return Pixels(pack_colours(*np.ascontiguousarray(values[:3])), valid)

        return pack


@dataclass(frozen=True, kw_only=True)
class ScoresRaster(Derived):
    """Its values are the number of the highest band, from 1, and 0 where there is none."""

    absent: tuple[int | float, ...]
    doubtful: tuple[int | float, ...]  # those of them that the file declares, and that could be a high score

    def reader(self, window: Window, stack: ExitStack) -> Reader:
        read = self.source.reader(window, stack)
        kind = native_type(self.source.dtype)
        with np.errstate(over="ignore"):
            absent = np.array(self.absent, self.source.dtype if kind.kind == "f" else np.float64).astype(np.float64)

        def choose(part: Window) -> Pixels:
            best = np.empty(part.shape, self.dtype)
            rows = max(SLAB_VALUES // (part.shape[1] * (self.source.bands or 1)), 1)
            for (slab,) in part.split((rows, part.shape[1])):
                values, valid, _ = read(slab)
                self._refuse_doubtful(values)
                highest = highest_band(np.ascontiguousarray(values, kind), absent)
                best[slab.within(part).slices] = highest if valid is None else highest * valid
            return Pixels(best)

        return choose

    def _refuse_doubtful(self, scores: Array) -> None:
        for value in self.doubtful:
            found = scores == value
            if (found.any(axis=0) != found.all(axis=0)).any():
                raise InputError(
                    f"{self.name}: its nodata or fill value {value} stands in only some bands of a pixel, so it may "
                    f"be a score. Write `nodata: []` if it is, or `nodata: {self.stored_value(value)}` if it is not."
                )


@dataclass(frozen=True, kw_only=True)
class TableRaster(Derived):
    """A picture's entries as the colours or greys that they show."""

    table: Array

    def reader(self, window: Window, stack: ExitStack) -> Reader:
        read = self.source.reader(window, stack)

        def show(part: Window) -> Pixels:
            values, valid, _ = read(part)
            for entry in self.source.nodata:
                shown = (values != entry).reshape(part.shape)
                valid = shown if valid is None else valid & shown
            return Pixels(self.table.take(values, mode="clip"), valid)

        return show


def as_colours(raster: Raster) -> Raster:
    return ColourRaster.of(raster, bands=None, dtype=np.dtype(np.uint32), fill=None)


def as_scores(raster: Raster, classes: int, nodata: tuple[int | float, ...] | None) -> Raster:
    if raster.bands != classes:
        raise InputError(
            f"{raster.name}: it has {raster.bands or 1} bands of scores for {classes} classes. It needs one for each, "
            "in the order of `classes`; a layer's own `classes` may list others."
        )
    # A fill value of 0 stays a score: among negative ones it is the highest.
    absent = (*raster.nodata, *([raster.fill] if raster.fill else [])) if nodata is None else nodata
    doubtful = tuple(value for value in absent if value > 0 and nodata is None)
    return ScoresRaster.of(
        raster, bands=None, dtype=np.dtype(np.uint16), fill=None, nodata=(), absent=absent, doubtful=doubtful
    )


def as_greys(raster: Raster) -> Raster:
    """A picture of amounts by the shades that it shows, even if it stores a palette's indices."""
    if not raster.greys and not raster.colours:
        return raster
    shades = raster.greys or [colour(rgb) for rgb in raster.colours]
    if max(shades) > 255:
        raise InputError(f"{raster.name}: it holds a palette's indices, not amounts. Save it as grey or RGB.")
    return through_table(raster, shades, is_colour=False)


def through_table(raster: Raster, table: Sequence[int], is_colour: bool) -> Raster:
    dtype = np.dtype(np.uint32 if is_colour else np.uint8)
    changes = {"dtype": dtype, "is_colour": is_colour, "colours": (), "greys": (), "nodata": (), "value_names": ()}
    return TableRaster.of(raster, table=np.array(table, dtype), **changes)
