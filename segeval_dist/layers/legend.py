"""From a layer's stored values to codes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from segeval_dist.blocks.labels import NONE
from segeval_dist.kernels.jit import Array
from segeval_dist.kernels.runs import look_up
from segeval_dist.kernels.tables import factorise
from segeval_dist.layers.rasters.raster import native_type
from segeval_dist.values import value_text

Number = int | float

# The code of a value that a legend does not allow.
UNKNOWN = -1


@dataclass(frozen=True)
class Legend(ABC):
    # The code of pixels that have no value, outside the layer too.
    blank: int

    @abstractmethod
    def translate(self, values: Array) -> tuple[Array, Array]:
        """The code of each value, and the palette of those codes."""

    def codes_of(self, values: Iterable[Number], dtype: np.dtype[Any]) -> list[int]:
        return list(self.translate(np.array(list(values), native_type(dtype)))[0].tolist())

    @abstractmethod
    def complaint(self, value: Number, is_colour: bool) -> str:
        """Why a value is UNKNOWN, and the mend."""


@dataclass(frozen=True)
class FixedLegend(Legend):
    codes: Mapping[Number, int]
    palette: Array
    subject: str  # "class", "grade" or "zone"

    def translate(self, values: Array) -> tuple[Array, Array]:
        if values.dtype not in self._recoders:
            self._recoders[values.dtype] = _recoder(values.dtype, self.codes, self.blank)
        return self._recoders[values.dtype](values), self.palette

    @cached_property
    def _recoders(self) -> dict[np.dtype[Any], Callable[[Array], Array]]:
        return {}

    def __reduce__(self) -> tuple[Any, ...]:
        return FixedLegend, (self.blank, self.codes, self.palette, self.subject)

    def complaint(self, value: Number, is_colour: bool) -> str:
        legend = [value_text(known, is_colour) for known in sorted(self.codes)]
        return (
            f"is not in the legend ({', '.join(legend[:12])}{', …' * (len(legend) > 12)}). Give it a {self.subject} in "
            f"the layer's `classes`, or write `nodata: {value_text(value, is_colour)}` if it means no {self.subject}"
        )


@dataclass(frozen=True)
class OpenLegend(Legend):
    """Where the campaign has no classes, every whole number stands for itself."""

    nodata: tuple[Number, ...]
    doubtful_fill: Number | None

    def translate(self, values: Array) -> tuple[Array, Array]:
        found, index = _distinct(values)
        blank = found != found
        for value in self.storable_nodata(values.dtype):
            blank |= found == value
        with np.errstate(invalid="ignore"):
            whole = found.astype(np.int64)
        allowed = ((whole == found) | (values.dtype == np.uint64)) & (whole != NONE) & ~blank
        if self.doubtful_fill is not None:
            allowed &= found != self.doubtful_fill
        codes = np.where(allowed, allowed.cumsum(), np.where(blank, self.blank, UNKNOWN)).astype(np.int32)
        return look_up(codes, index), np.append(NONE, whole[allowed])

    def storable_nodata(self, dtype: np.dtype[Any]) -> Array:
        return np.array([value for value in self.nodata if dtype != np.bool_ and _fits(value, dtype)], dtype)

    def complaint(self, value: Number, is_colour: bool) -> str:
        if value == self.doubtful_fill:
            return (
                f"may mean a class or none, and no legend says which. Write "
                f"`nodata: {value}` if it means no class, or `nodata: []` if it is one"
            )
        cause = "is not a whole number of 64 bits, or is -2^63 or 2^63, which are reserved"
        return f"{cause}. Write `nodata: {value}` if it means no class"


def _distinct(values: Array) -> tuple[Array, Array]:
    """The distinct values, and each value's place among them."""
    if values.dtype not in (np.uint8, np.uint16):
        wide = values.astype(
            np.float64 if values.dtype.kind == "f" else np.uint64 if values.dtype == np.uint64 else np.int64
        )
        # Adding 0 makes one value of 0.0 and −0.0.
        distinct, index = factorise((wide + 0 if wide.dtype.kind == "f" else wide).view(np.int64))
        return distinct.view(wide.dtype).astype(values.dtype), index
    present = np.zeros(1 << 8 * values.itemsize, np.bool_)
    present[values] = True
    return np.flatnonzero(present), look_up(present.cumsum(dtype=np.int32) - 1, values)


def _recoder(dtype: np.dtype[Any], codes: Mapping[Number, int], blank: int) -> Callable[[Array], Array]:
    keys = sorted(key for key in codes if _fits(key, dtype))
    stored, targets = np.array(keys, dtype), np.array([codes[key] for key in keys], np.int32)
    if dtype.kind != "f" and dtype.itemsize <= 2:
        unsigned = f"u{dtype.itemsize}"
        table = np.full(1 << 8 * dtype.itemsize, UNKNOWN, np.int32)
        table[stored.view(unsigned)] = targets
        return lambda values: look_up(table, values.view(unsigned))

    def search(values: Array) -> Array:
        otherwise = np.where(values != values, np.int32(blank), np.int32(UNKNOWN))
        if not keys:
            return otherwise
        index = stored.searchsorted(values).clip(max=len(keys) - 1)
        return np.where(stored[index] == values, targets[index], otherwise)

    return search


def _fits(value: Number, dtype: np.dtype[Any]) -> bool:
    if dtype.kind == "f":
        # A nodata value such as -3.4028235e38 is written rounded, so only whole codes must match exactly.
        with np.errstate(over="ignore"):
            stored = float(dtype.type(value))
        return stored == value or (abs(value) > 2**63 and np.isfinite(stored)) or abs(value) % 1 > 0
    return isinstance(value, int) and np.iinfo(dtype).min <= value <= np.iinfo(dtype).max
