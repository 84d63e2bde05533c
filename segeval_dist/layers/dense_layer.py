"""Layers whose values are amounts, not classes: the sonar, and probability maps."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from segeval_dist.blocks.labels import Amounts, Labels, numbered
from segeval_dist.errors import InputError
from segeval_dist.kernels.jit import Array
from segeval_dist.kernels.runs import encode, look_up
from segeval_dist.layers.legend import OpenLegend
from segeval_dist.layers.raster_layer import RasterLayer
from segeval_dist.layers.rasters.raster import Reader, native_type
from segeval_dist.window import Window


@dataclass(frozen=True)
class DenseLayer(RasterLayer):
    """Its legend says only which values are nodata."""

    legend: OpenLegend

    def fill(self) -> None:
        """Its values are amounts, and not classes."""

    def may_label(self, window: Window) -> bool:
        stored, raster = self._stored_window(window), self.stored
        is_absent = raster.fill != raster.fill or raster.fill in self.legend.nodata
        return stored.area > 0 and not (is_absent and raster.is_unwritten(stored))

    def reader(self, window: Window, stack: ExitStack) -> Callable[[Window], Any]:
        return partial(self._read_amounts, self._opening(window, stack))

    def _read_amounts(self, reader: Callable[[], Reader], block: Window) -> Amounts:
        cells, kind = self._covering(block), _working_type(self.raster.dtype)
        shape = (self.raster.bands or 1, *block.shape)
        if not cells.area:
            return Amounts(np.zeros(shape, kind), Labels.uniform(block.shape))
        values, valid, disputed = reader()(cells)
        values = values.reshape(-1, *cells.shape)
        valid = self._present(values, valid, cells)
        # A copy, as the reader's buffer is reused.
        values = np.array(values * np.uint8(255) if values.dtype == np.bool_ else values, kind, order="C")
        if self.scale > 1 or cells.shape != block.shape:
            rows, columns = (
                (np.arange(part.start, part.stop) - corner) // self.scale - first
                for part, corner, first in zip(block.slices, self.corner, cells[:2], strict=True)
            )
            inside = np.outer((rows >= 0) & (rows < cells.shape[0]), (columns >= 0) & (columns < cells.shape[1]))

            def on_block(array: Array) -> Array:
                return np.asarray(array.take(rows, -2, mode="clip").take(columns, -1, mode="clip"))

            values, valid = on_block(values), inside if valid is None else inside & on_block(valid)
            disputed = None if disputed is None else inside & on_block(disputed)
        present = Labels.uniform(block.shape, 1) if valid is None else mask_labels(valid, (0, 1))
        return Amounts(
            values, present if disputed is None else replace(present, disputed=mask_labels(disputed, (0, 1)))
        )

    def _present(self, values: Array, valid: Array | None, cells: Window) -> Array | None:
        """A pixel is absent if any band is not finite, or if all are nodata."""
        masks: list[Any] = [] if valid is None else [valid]
        masks += [np.isfinite(values).all(axis=0)] if values.dtype.kind == "f" else []
        masks += [(values != nodata).any(axis=0) for nodata in self.legend.storable_nodata(values.dtype)]
        valid = np.logical_and.reduce(masks) if masks else None
        if (fill := self.legend.doubtful_fill) is not None and fill == fill:
            filled = (values == fill).all(axis=0)
            if (filled if valid is None else filled & valid).any():
                stored = self.raster.stored_value(fill)
                raise InputError(
                    f"{self.name}: it holds its store's fill value, {stored}, which may be a reading or mean none. "
                    f"Write `nodata: {stored}` if it means none, or `nodata: []` if it is a reading."
                )
        return valid


@dataclass(frozen=True)
class ProbabilityLayer(DenseLayer):
    wanted: int  # the class, as in a palette
    classes: int

    def _read_amounts(self, reader: Callable[[], Reader], block: Window) -> Amounts:
        """Whole numbers are levels from 0 to 255, and others probabilities from 0 to 1."""
        amounts = super()._read_amounts(reader, block)
        values, most = amounts.values[0], 1 if self.raster.dtype.kind == "f" else 255
        if values.dtype != np.uint8 and (np.fmin.reduce(values, None) < 0 or np.fmax.reduce(values, None) > most):
            outside = mask_labels((values < 0) | (values > most), (0, 1)).within(amounts.present)
            if not outside.is_blank:
                row, column = outside.first_pixel()
                place = self.position(block.top + row, block.left + column)
                raise InputError(
                    f"{self.name}: the value {values[row, column]} at {place} is not a probability. Store floats from "
                    "0 to 1 or whole numbers from 0 to 255, give the `scale` of others, or list it in `nodata`."
                )
        return amounts if most == 1 else amounts._replace(values=amounts.values.astype(np.uint8, copy=False))

    def labels(self, found: Amounts) -> Labels:
        """The class from one half up. Below that, the other class if there is only one, and else none."""
        values, other = found.values[0], 2 - self.wanted if self.classes == 2 else 0
        labels = mask_labels(values >= (128 if values.dtype == np.uint8 else 0.5), (other, self.wanted + 1))
        labels = Labels(labels.runs, numbered(0, self.classes)).within(found.present)
        return replace(labels, disputed=found.present.disputed)


def mask_labels(mask: Array, codes: tuple[int, int]) -> Labels:
    """With one code where the mask is false, and one where it is true."""
    runs = encode(mask)
    return Labels(
        runs._replace(codes=look_up(np.array(codes, np.int32), runs.codes.view(np.uint8))), numbered(0, max(codes))
    )


def _working_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """One whose sums along a row cannot overflow or lose digits."""
    return native_type(dtype) if dtype.kind != "f" and dtype.itemsize <= 2 else np.dtype(np.float64)
