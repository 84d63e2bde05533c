"""From stored numbers to the values that a file declares them to stand for: value = stored × scale + offset."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from segeval_dist.errors import InputError
from segeval_dist.kernels.jit import Array
from segeval_dist.layers.rasters.raster import Derived, Packing, Pixels, Raster, Reader
from segeval_dist.window import Window

Number = int | float


@dataclass(frozen=True, kw_only=True)
class UnpackedRaster(Derived):
    """Its nodata, its fill value and the values that have names are unpacked too."""

    applied: Packing
    # Classes are whole, so a value within half a step of a whole number is that number. A probability is 0 to 1.
    holds_classes: bool
    holds_probabilities: bool
    # Where bands differ in their scale, no one unpacked value is nodata. These stored ones become NaN instead.
    absent: tuple[Number, ...] = ()

    def reader(self, window: Window, stack: ExitStack) -> Reader:
        read = self.source.reader(window, stack)
        lowest, highest = self.applied.valid

        def unpack(part: Window) -> Pixels:
            stored, valid, _ = read(part)
            if not np.isinf([lowest, highest]).all():
                values = self._with_sign(stored).reshape(-1, *part.shape)
                inside = np.asarray(((values >= lowest) & (values <= highest)).any(axis=0))
                valid = inside if valid is None else valid & inside
            values = self._unpack(stored)
            if self.absent:
                values[np.isin(stored, self.absent)] = np.nan
            elif self.bands and self.source.fill == 0 and any(self.applied.offsets):
                # Scores that were never written are all 0, which an offset must not turn into an answer.
                is_written = np.asarray(stored.any(axis=0))
                valid = is_written if valid is None else valid & is_written
            return Pixels(values, valid)

        return unpack

    def is_unwritten(self, window: Window) -> bool:
        return self.fill is not None and self.source.is_unwritten(window)

    def unpacked(self, stored: Iterable[Number]) -> list[Number]:
        """What these stored numbers stand for. One may be written with or without the sign that it is stored with."""
        values = np.array(list(stored), np.float64)
        if self.source.dtype.kind == "f":
            values = values.astype(self.source.dtype)
        elif self.applied.kind:
            values = _wrapped(values, self._with_sign(np.zeros(0, self.source.dtype)).dtype)
        if self.applied.is_scaled:
            values = self._scale(values)
        return [int(value) if float(value).is_integer() else value for value in values.tolist()]

    def stored_value(self, value: Number) -> Number:
        stored = (value - self.applied.offsets[0]) / self.applied.scales[0]
        return stored if self.source.dtype.kind == "f" or not np.isfinite(stored) else round(stored)

    def _with_sign(self, stored: Array) -> Array:
        kind, dtype = self.applied.kind, stored.dtype
        return stored.view(f"{dtype.byteorder}{kind}{dtype.itemsize}") if kind else stored

    def _unpack(self, stored: Array) -> Array:
        values = self._with_sign(stored)
        if not self.applied.is_scaled:
            return values
        if values.dtype in (np.uint8, np.uint16) and len(self.applied.scales) == 1:
            return self._scale(np.arange(1 << 8 * values.itemsize)).take(values)
        return self._scale(values)

    def _scale(self, stored: Array) -> Array:
        per_band = (-1, 1, 1) if len(self.applied.scales) > 1 else (-1,)
        scales, offsets = (np.reshape(numbers, per_band) for numbers in (self.applied.scales, self.applied.offsets))
        # A scale such as 0.01 or 1/255 is stored rounded. Dividing by 100 or 255 gives exactly 0.5 and 1.
        divisors = np.rint(1 / scales)
        is_divisor = np.abs(divisors * scales - 1) < 1e-6
        values = stored / np.where(is_divisor, divisors, 1 / scales) + offsets
        if self.holds_classes or self.holds_probabilities:
            nearest = np.rint(values) if self.holds_classes else values.clip(0, 1)
            half_step = 1e-6 if self.source.dtype.kind == "f" else np.abs(scales) * 0.499
            values = np.where(np.abs(values - nearest) < np.minimum(half_step, 0.01), nearest, values)
        with np.errstate(over="ignore"):
            return np.asarray(values, self.dtype)


def unpack(
    raster: Raster, given: list[Number] | None, holds_classes: bool, holds_probabilities: bool, scale: float | None
) -> tuple[Raster, list[Number] | None]:
    """The raster of values, and what the `given` nodata stands for in it. A layer's `scale` replaces the file's."""
    packing = _needed(raster, uses_mask=given != [])
    if scale is not None or (packing.is_boolean and holds_probabilities):
        packing = packing._replace(scales=(scale or 1,), offsets=(0,), is_stated=True)
    if packing == Packing():
        return raster, given
    if not np.isfinite([*packing.scales, *packing.offsets]).all() or 0 in packing.scales:
        raise InputError(f"{raster.name}: the scale or the offset that it declares is 0 or not a number. Correct them.")
    dtype = np.dtype(f"{packing.kind}{raster.dtype.itemsize}") if packing.kind else raster.dtype
    if packing.is_scaled:
        dtype = np.dtype(np.float32 if dtype.itemsize <= 2 and not any(packing.offsets) else np.float64)
    unpacked = UnpackedRaster.of(
        raster,
        dtype=dtype,
        packing=Packing(),
        applied=packing,
        holds_classes=holds_classes,
        holds_probabilities=holds_probabilities,
    )
    if len(packing.scales) > 1:
        absent = raster.nodata if given is None else tuple(given)
        return replace(unpacked, absent=absent, nodata=(), fill=None), given and []
    return replace(
        unpacked,
        nodata=tuple(unpacked.unpacked(raster.nodata)),
        fill=None if raster.fill is None else unpacked.unpacked([raster.fill])[0],
        value_names=tuple(
            dict(zip(unpacked.unpacked(names), names.values(), strict=True)) for names in raster.value_names
        ),
    ), given and unpacked.unpacked(given)


def _needed(raster: Raster, uses_mask: bool) -> Packing:
    """The raster's packing, without the parts that change nothing."""
    packing, dtype = raster.packing, raster.dtype
    if packing == Packing():
        return packing
    kind = packing.kind if dtype.kind in "iu" and packing.kind != dtype.kind else None
    valid = np.array(packing.valid if uses_mask else Packing().valid, np.float64)
    if dtype.kind in "iu":
        whole_type = np.dtype(f"{kind or dtype.kind}{dtype.itemsize}")
        if kind:
            valid = np.where(np.isfinite(valid), _wrapped(np.nan_to_num(valid), whole_type), valid)
        if packing.is_scaled and (valid[np.isfinite(valid)] % 1).any():
            # Against CF, some writers give the range in unpacked values.
            valid = np.sort(np.rint((valid - packing.offsets[0]) / packing.scales[0]))
        if valid[0] <= np.iinfo(whole_type).min and valid[1] >= np.iinfo(whole_type).max:
            valid = np.array(Packing().valid)
    by_band = list(zip(*np.broadcast_arrays(packing.scales, packing.offsets), strict=True))
    scales, offsets = zip(*(by_band[:1] if len(set(by_band)) == 1 else by_band), strict=True)
    return packing._replace(
        scales=tuple(map(float, scales)), offsets=tuple(map(float, offsets)), valid=tuple(valid.tolist()), kind=kind
    )


def _wrapped(values: Array, dtype: np.dtype[Any]) -> Array:
    """As this type reads their bits, so −1 is 255 in an unsigned byte."""
    lowest = np.iinfo(dtype).min
    return np.asarray((values - lowest) % 2.0 ** (8 * dtype.itemsize) + lowest)
