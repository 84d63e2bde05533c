"""The map within an array that has more than two axes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from segeval_dist.campaign import LayerSpec
from segeval_dist.errors import InputError, shape_text, suggest
from segeval_dist.kernels.jit import Array
from segeval_dist.window import Window

_ROW_NAMES = ("y", "lat", "latitude", "northing", "row", "rows")
_COLUMN_NAMES = ("x", "lon", "long", "longitude", "easting", "col", "column", "columns")


class Plane(NamedTuple):
    shape: tuple[int, ...]  # of the whole array
    rows: int  # the axis that is the rows
    columns: int
    bands: int | None
    fixed: dict[int, int]  # the place on each other axis
    is_colour: bool

    def slices(self, window: Window) -> tuple[slice, ...]:
        """The part of the array that holds a window, with all its axes kept."""
        chosen = dict(zip((self.rows, self.columns), window.slices, strict=True))
        chosen |= {axis: slice(at, at + 1) for axis, at in self.fixed.items()}
        return tuple(chosen.get(axis, slice(0, length)) for axis, length in enumerate(self.shape))

    def arrange(self, part: Array) -> Array:
        """Such a part as bands, if there are any, rows and columns."""
        kept = [self.rows, self.columns] if self.bands is None else [self.bands, self.rows, self.columns]
        arranged: Array = part.transpose([*self.fixed, *kept])[(0,) * len(self.fixed)]
        return arranged

    def describe(self) -> dict[str, Any]:
        """As the fields of a raster."""
        return {
            "shape": (self.shape[self.rows], self.shape[self.columns]),
            "bands": None if self.bands is None else self.shape[self.bands],
            "is_colour": self.is_colour,
        }


def choose_plane(
    name: str, shape: Sequence[int], dtype: np.dtype[Any], axes: Sequence[str] | None, spec: LayerSpec
) -> Plane:
    if len(shape) < 2:
        raise InputError(f"{name}: its shape is {shape_text(shape) or 'a single value'}. A layer has rows and columns.")
    unnamed = not axes
    names = [str(axis) for axis in axes or range(len(shape))]
    is_colour = unnamed and len(shape) == 3 and shape[2] in (3, 4) and dtype == np.uint8
    is_colour &= spec.plane is None and not spec.scores
    # Pictures and most classifiers put the bands last. An axis of bands is taken to be the shorter one.
    bands_last = (
        unnamed and len(shape) > 2 and spec.plane is None and shape[-1] < shape[-3] and (spec.scores or shape[-1] == 1)
    )
    last = len(shape) - 1 - (is_colour or bool(bands_last))
    rows, columns = _named_axis(names, _ROW_NAMES), _named_axis(names, _COLUMN_NAMES)
    if rows is None or columns is None:
        rows, columns = last - 1, last
    others = [axis for axis in range(len(shape)) if axis not in (rows, columns)]
    fixed = {axis: 0 for axis in others if shape[axis] == 1} | _chosen(name, shape, names, others, spec)
    free = [axis for axis in others if axis not in fixed]
    bands = free.pop() if free and (spec.scores or is_colour) else None
    if free:
        sizes = ", ".join(f"{axis}: {length}" for axis, length in zip(names, shape, strict=True))
        example = ", ".join(f"{names[axis]}: 0" for axis in free)
        raise InputError(
            f"{name}: it holds more than one map, as its axes are ({sizes}). Choose one with `plane: {{{example}}}`, "
            "or write `scores: true` if there is one for each class."
        )
    return Plane(tuple(shape), rows, columns, bands, fixed, is_colour)


def _named_axis(names: list[str], wanted: Sequence[str]) -> int | None:
    return next((axis for axis, name in enumerate(names) if name.lower() in wanted), None)


def _chosen(name: str, shape: Sequence[int], names: list[str], others: list[int], spec: LayerSpec) -> dict[int, int]:
    plane = spec.plane
    if plane is None:
        return {}
    if not others:
        raise InputError(f"{name}: it holds only one map. Remove `plane`.")
    if isinstance(plane, int):
        plane = {names[next((axis for axis in others if shape[axis] > 1), others[0])]: plane}
    axes = {names[axis]: axis for axis in others}
    for axis, place in plane.items():
        if axis not in axes:
            raise InputError(f"{name}: `plane` names the axis '{axis}', which it cannot. {suggest(axis, axes)}")
        if not 0 <= place < shape[axes[axis]]:
            raise InputError(f"{name}: there is no plane {place} on '{axis}'. Use 0 to {shape[axes[axis]] - 1}.")
    return {axes[axis]: place for axis, place in plane.items()}
