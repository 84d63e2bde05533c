"""From a layer's stored values to codes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from segeval_dist.blocks.labels import NONE
from segeval_dist.kernels.jit import Array
from segeval_dist.kernels.runs import look_up
from segeval_dist.kernels.tables import factorise
from segeval_dist.layers.rasters.raster import Raster, native_type
from segeval_dist.values import COLOUR_FLAG, some, value_text

Number = int | float

# The code of a value that a legend does not allow.
UNKNOWN = -1

CONTINUOUS = (
    "looks like a continuous image and not like a map of classes. Give backscatter as the image's `sonar`, and a map "
    "of probabilities a `probability` or `scores: true`"
)


@dataclass(frozen=True)
class Legend(ABC):
    # The code of pixels that have no value, outside the layer too.
    blank: int

    @abstractmethod
    def translate(self, values: Array) -> tuple[Array, Array]:
        """The code of each value, and the palette of those codes."""

    def codes_of(self, values: Iterable[Number], dtype: np.dtype[Any]) -> list[int]:
        return list(self.translate(np.array(list(values), native_type(dtype)))[0].tolist())

    def label_of(self, value: Number, dtype: np.dtype[Any]) -> int | None:
        """What a value is scored as, as in a palette, or None if it has no class."""
        if dtype == np.bool_ or not _fits(value, native_type(dtype)):
            return None
        codes, palette = self.translate(np.array([value], native_type(dtype)))
        return int(palette[codes[0]]) if codes[0] > 0 else None

    @abstractmethod
    def complaint(self, value: Number, raster: Raster) -> str:
        """Why a value of a raster is UNKNOWN, and the mend."""


@dataclass(frozen=True)
class FixedLegend(Legend):
    codes: Mapping[Number, int]
    palette: Array
    subject: str  # "class", "grade" or "zone"
    left_out: tuple[Number, ...] = ()  # the values that the user maps to null, which are not the same as nodata

    def translate(self, values: Array) -> tuple[Array, Array]:
        if values.dtype not in self._recoders:
            self._recoders[values.dtype] = _recoder(values.dtype, self.codes, self.blank)
        return self._recoders[values.dtype](values), self.palette

    @cached_property
    def _recoders(self) -> dict[np.dtype[Any], Callable[[Array], Array]]:
        return {}

    def __reduce__(self) -> tuple[Any, ...]:
        return FixedLegend, (self.blank, self.codes, self.palette, self.subject, self.left_out)

    def complaint(self, value: Number, raster: Raster) -> str:
        if value % 1 > 0:
            return _not_whole(value, raster)
        is_colour, subject = raster.is_colour, self.subject
        mend = (
            f"Give it a {subject} in the layer's `classes`, or write "
            f"`nodata: {value_text(raster.stored_value(value), is_colour)}` if it means no {subject}"
        )
        if names := next((names for names in raster.value_names if value in names), None):
            listed = some([f"{code} = {name}" for code, name in names.items()], 12)
            return (
                f"is named '{names[value]}' by the file, which is not a {subject} of the campaign. The file's names "
                f"are {listed}. Give the layer its own `classes`, with null for any that is no {subject}"
            )
        legend = [value_text(known, is_colour) for known in sorted(self.codes)]
        if is_colour and max(self.codes, default=0) < COLOUR_FLAG:
            mend += ". If its bands are not red, green and blue but one for each class, write `scores: true`"
        return f"is not in the legend ({', '.join(legend[:12])}{', …' * (len(legend) > 12)}). {mend}"


@dataclass(frozen=True)
class MaskLegend(Legend):
    """For the file of one class. It holds 0, and one other value wherever the class is."""

    code: int
    palette: Array
    nodata: tuple[Number, ...]
    is_painted_black: bool = False  # on a transparent ground, so that 0 is the class

    def translate(self, values: Array) -> tuple[Array, Array]:
        is_set = (
            ((values != 0) | self.is_painted_black)
            & ~np.isnan(values)
            & ~np.isin(values, _storable(self.nodata, values.dtype))
        )
        codes = np.where(is_set, np.int32(self.code), np.int32(self.blank))
        codes[is_set & ((values != values.max(initial=0, where=is_set)) | (values % 1 != 0))] = UNKNOWN
        return codes, self.palette

    def complaint(self, value: Number, raster: Raster) -> str:
        return (
            "does not belong in the mask of one class, which holds 0 and one other whole number. Write `scores: true` "
            "if the files hold scores. If the mask is anti-aliased, save it with hard edges"
        )


@dataclass(frozen=True)
class OpenLegend(Legend):
    """Where the campaign has no classes, every whole number stands for itself."""

    nodata: tuple[Number, ...]
    doubtful_fill: Number | None
    # Values that another layer declares as nodata, each with that layer's name.
    contested: Mapping[Number, str] = field(default_factory=dict)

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
        for value in self.contested:
            allowed &= found != value
        codes = np.where(allowed, allowed.cumsum(), np.where(blank, self.blank, UNKNOWN)).astype(np.int32)
        return look_up(codes, index), np.append(NONE, whole[allowed])

    def storable_nodata(self, dtype: np.dtype[Any]) -> Array:
        return _storable(self.nodata, dtype)

    def complaint(self, value: Number, raster: Raster) -> str:
        stored = raster.stored_value(value)
        if value in self.contested:
            return self.contested_text(value, self.contested[value])
        if value == self.doubtful_fill:
            return (
                f"may mean a class or none, and no legend says which. Write "
                f"`nodata: {stored}` if it means no class, or `nodata: []` if it is one"
            )
        if value % 1 > 0:
            return _not_whole(value, raster)
        return f"is too large to be a class, which has at most 64 bits. Write `nodata: {stored}` if it means no class"

    @staticmethod
    def contested_text(value: Number, declarer: str) -> str:
        return (
            f"would be a class, but {declarer} declares {value} as nodata. Give that layer `nodata: []` (or use "
            f"`--nodata none`) if it is a class, or give both `nodata: {value}` if it means none"
        )


def _not_whole(value: Number, raster: Raster) -> str:
    unpacked = "" if raster.stored_value(value) == value else " once the file's scale and offset are applied"
    return f"is not a whole number{unpacked}, so this {CONTINUOUS}"


def _storable(values: Iterable[Number], dtype: np.dtype[Any]) -> Array:
    return np.array([value for value in values if dtype != np.bool_ and _fits(value, dtype)], dtype)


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
