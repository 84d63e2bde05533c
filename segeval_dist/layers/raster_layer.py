"""A raster as a layer: its stored values translated, and put in their place."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, Self

import numpy as np

from segeval_dist.blocks.labels import Labels, numbered
from segeval_dist.errors import InputError
from segeval_dist.kernels.runs import first_pixel, place
from segeval_dist.layers.layer import Chunking, Fill, Layer
from segeval_dist.layers.legend import CONTINUOUS, UNKNOWN, Legend
from segeval_dist.layers.rasters.census import Census, take_census
from segeval_dist.layers.rasters.pictures import BLENDED, looks_blended
from segeval_dist.layers.rasters.raster import Raster, Reader, native_type
from segeval_dist.layers.rasters.warped import WarpedRaster
from segeval_dist.values import counts_text, value_text
from segeval_dist.window import Window

# To list the values that a legend lacks, a layer is read whole if it has no more pixels than this.
CENSUS_PIXELS = 16384**2
# A legend may lack a few classes, but hardly more than this.
MOST_STRAY_CLASSES = 32


class OutsideLegend(InputError):
    """Raised on a worker, which sees only its own part of the layer. `RasterLayer.explain` says more."""

    def __init__(self, message: str, value: int | float = 0, pixel: tuple[int, int] = (0, 0)) -> None:
        super().__init__(message)
        self.value, self.pixel = value, pixel


@dataclass(frozen=True)
class RasterLayer(Layer):
    name: str
    raster: Raster
    legend: Legend
    corner: tuple[int, int]  # on the grid
    scale: int  # the side of one stored value, in pixels of the grid
    placement: str
    remarks: dict[str, Any] = field(default_factory=dict, compare=False, kw_only=True)  # for the result

    @property
    def stored(self) -> Raster:
        """The raster on its own grid."""
        return self.raster.source if isinstance(self.raster, WarpedRaster) else self.raster

    @property
    def is_colour(self) -> bool:
        return self.raster.is_colour

    @property
    def chunking(self) -> Chunking | None:
        return Chunking(self.raster.chunks, self.corner) if self.raster.chunks and self.scale == 1 else None

    def parts(self) -> Iterator[Layer]:
        return iter(self.raster.tile_layers)

    def fill(self) -> Fill | None:
        raster = self.stored
        if (count_chunks := raster.chunk_counter) is None:
            return None
        label = self.legend.label_of(raster.fill or 0, native_type(raster.dtype))
        return None if label is None else Fill(label, (count_chunks,))

    def cut(self, window: Window) -> Self:
        return replace(self, raster=self.raster.cut(self._covering(window)))

    def reaches(self, window: Window) -> bool:
        return self._stored_window(window).area > 0

    def may_label(self, window: Window) -> bool:
        stored, raster = self._stored_window(window), self.stored
        if stored.area and raster.is_unwritten(stored):
            return self.legend.codes_of([raster.fill or 0], raster.dtype) != [self.legend.blank]
        return stored.area > 0

    def reader(self, window: Window, stack: ExitStack) -> Callable[[Window], Labels]:
        return partial(self._read, self._opening(window, stack))

    def facts(self) -> dict[str, Any]:
        return self.raster.facts() | {"placement": self.placement} | self.remarks

    def position(self, row: int, column: int) -> str:
        row, column = self._stored_pixel(*self._covering(Window(row, column, row + 1, column + 1))[:2])
        return f"row {row}, column {column}"

    def strays(self, census: Census) -> dict[str, int]:
        """The values of a census that the legend does not allow, with their counts."""
        values = [value for value in census if not isinstance(value, str)]
        codes = self.legend.codes_of(values, self.raster.dtype) if values else []
        unknown = (value for value, code in zip(values, codes, strict=True) if code == UNKNOWN)
        return {value_text(value, self.raster.is_colour): census[value] for value in unknown}

    def raised(self, error: OutsideLegend) -> bool:
        """One file may serve as several layers, each with its own legend."""
        return str(error) == str(self._outside_legend(error.value, error.pixel))

    def explain(self, error: OutsideLegend) -> InputError:
        raster, (row, column) = self.stored, error.pixel
        window, where = Window.of(raster.shape), "The values"
        if window.area > CENSUS_PIXELS:
            window, where = Window(-2048, -2048, 2048, 2048).shifted(row, column).overlap(window), "Near it, the values"
        if CONTINUOUS in str(error) or error.value in getattr(self.legend, "contested", ()):
            return error
        strays, cause = self.strays(take_census(raster, window)), ""
        if looks_blended(raster, error.pixel):
            cause = f" {BLENDED}"
        elif len(strays) > MOST_STRAY_CLASSES:
            cause = f" It {CONTINUOUS}."
        elif set(strays) == {"0", "255"}:
            cause = " If it is the mask of one class, give a file for each, as in `path: {rock: a.png, sand: b.png}`."
        return InputError(f"{error} {where} outside the legend are, with their pixels: {counts_text(strays)}.{cause}")

    def _opening(self, window: Window, stack: ExitStack) -> Callable[[], Reader]:
        cells = self._covering(window)
        opened = cache(lambda: self.raster.reader(cells, stack))
        if cells.area and self.raster.reads_ahead:
            opened()
        return opened

    def _covering(self, window: Window) -> Window:
        """The raster's values that cover a window of the grid."""
        cells = window.shifted(-self.corner[0], -self.corner[1]).coarsened((self.scale, self.scale))
        return cells.overlap(Window.of(self.raster.shape))

    def _stored_window(self, window: Window) -> Window:
        cells = self._covering(window)
        return self.raster.source_window(cells) if isinstance(self.raster, WarpedRaster) and cells.area else cells

    def _stored_pixel(self, row: int, column: int) -> tuple[int, int]:
        if not isinstance(self.raster, WarpedRaster):
            return row, column
        rows, columns = self.raster.source_cells(Window(row, column, row + 1, column + 1))
        return rows.item(), columns.item()

    def _read(self, reader: Callable[[], Reader], block: Window) -> Labels:
        cells = self._covering(block)
        if not cells.area:
            return Labels.uniform(block.shape, self.legend.blank, numbered(1, self.legend.blank))
        values, valid = reader()(cells).runs()
        if valid is None:
            codes, palette = self.legend.translate(values.codes)
        else:
            codes = np.full(valid.size, self.legend.blank, np.int32)
            codes[valid], palette = self.legend.translate(values.codes[valid])
        labels = Labels(values._replace(codes=codes), palette)
        if labels.lowest_code == UNKNOWN:
            row, column = first_pixel(values, run := int(codes.argmin()))
            raise self._outside_legend(
                values.codes[run].item(), self._stored_pixel(cells.top + row, cells.left + column)
            )
        if self.scale > 1 or cells.shape != block.shape:
            top = self.corner[0] + cells.top * self.scale - block.top
            left = self.corner[1] + cells.left * self.scale - block.left
            return Labels(place(labels.runs, self.scale, top, left, *block.shape, self.legend.blank), palette)
        return labels

    def _outside_legend(self, value: int | float, pixel: tuple[int, int]) -> OutsideLegend:
        is_colour = self.raster.is_colour
        value = int(value) if float(value).is_integer() and abs(value) < 2**53 else value
        found = f"the value {value_text(value, is_colour)} at row {pixel[0]}, column {pixel[1]}"
        return OutsideLegend(f"{self.name}: {found} {self.legend.complaint(value, self.raster)}.", value, pixel)
