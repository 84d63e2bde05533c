"""One layer within one block."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from segeval_dist.kernels import runs as run_kernels
from segeval_dist.kernels.jit import Array
from segeval_dist.kernels.runs import Runs
from segeval_dist.kernels.sides import LENGTH, VALUE, sides
from segeval_dist.kernels.strata import combine
from segeval_dist.window import Shape, Window

# The value of a pixel that has no class.
NONE = np.iinfo(np.int64).min
_NO_LABELS = np.array([NONE])


@cache
def numbered(first: int, count: int) -> Array:
    """The palette of consecutive values."""
    return np.array([NONE, *range(first, first + count)])


class Sides(NamedTuple):
    """The lines of `kernels.sides`."""

    top: Array
    left: Array
    bottom: Array
    right: Array

    @classmethod
    def blank(cls, shape: Shape) -> Sides:
        column, row = (np.array([[length, NONE]]) for length in shape)
        return cls(row, column, row, column)

    def transposed(self) -> Sides:
        return Sides(self.left, self.top, self.right, self.bottom)

    def above(self, lower: Sides) -> Sides:
        left, right = np.concatenate([self.left, lower.left]), np.concatenate([self.right, lower.right])
        return Sides(self.top, left, lower.bottom, right)


class Samples(NamedTuple):
    """An expert's points within one block. Several may share a pixel."""

    rows: Array
    columns: Array
    values: Array  # as in a palette
    grades: Array

    def where(self, chosen: Array) -> Samples:
        return Samples(*(column[chosen] for column in self))


@dataclass(frozen=True, eq=False)
class Labels:
    runs: Runs
    # What each code stands for: NONE, then the classes' places in the campaign, the grades'
    # codes, or stored values. Those of an unsigned 64-bit layer wrap around.
    palette: Array
    # Straight from a layer of tiles: the pixels that have no class because its tiles disagree, if there are any.
    disputed: Labels | None = None

    @classmethod
    def uniform(cls, shape: Shape, code: int = 0, palette: Array = _NO_LABELS) -> Labels:
        return cls(run_kernels.uniform(*shape, np.int32(code)), palette)

    @classmethod
    def rectangle(cls, shape: Shape, window: Window) -> Labels:
        """The code 1 in the part of a window that lies in the block."""
        window = window.overlap(Window.of(shape))
        if not window.area:
            return cls.uniform(shape)
        inner = run_kernels.uniform(*window.shape, np.int32(1))
        return cls(run_kernels.place(inner, 1, window.top, window.left, *shape, 0), numbered(0, 1))

    @classmethod
    def from_lines(cls, first: Array, second: Array, palette: Array | None) -> Labels:
        """Two lines of equal length, as two rows."""
        both = np.concatenate([first, second])
        if palette is None:
            palette = np.unique(np.append(both[:, VALUE], NONE))
        starts, ends = (
            np.array([0, len(first), len(both)], np.uint32),
            both[:, LENGTH].cumsum(dtype=np.uint32),
        )
        ends[len(first) :] -= ends[len(first) - 1]
        return cls(Runs(starts, ends, palette.searchsorted(both[:, VALUE]).astype(np.int32)), palette)

    @cached_property
    def lowest_code(self) -> int:
        return int(self.runs.codes.min())

    @property
    def has_gaps(self) -> bool:
        return not self.lowest_code

    @cached_property
    def is_blank(self) -> bool:
        return not self.runs.codes[0] and not self.runs.codes.max()

    @cached_property
    def pixels(self) -> int:
        """How many pixels have a label."""
        area = (self.runs.starts.size - 1) * int(self.runs.ends[-1])
        return area - run_kernels.pixels_with(self.runs, 0) if self.has_gaps else area

    def pixels_of(self, label: int) -> int:
        """How many pixels have this value of the palette."""
        codes: list[int] = np.flatnonzero(self.palette == label).tolist()
        return sum(run_kernels.pixels_with(self.runs, code) for code in codes)

    def within(self, other: Labels) -> Labels:
        """These labels, only where the other layer has one too."""
        return Labels(run_kernels.masked(self.runs, other.runs, False), self.palette) if other.has_gaps else self

    def outside(self, other: Labels) -> Labels:
        return Labels(run_kernels.masked(self.runs, other.runs, True), self.palette)

    def filled(self, where: Labels, code: int) -> Labels:
        """With this code wherever the other layer has a label."""
        runs, old_codes, other_codes = combine(self.runs, where.runs)
        codes = np.where(other_codes, code, old_codes).astype(np.int32)
        return Labels(runs._replace(codes=run_kernels.look_up(codes, runs.codes)), self.palette)

    def sides(self) -> Sides:
        return Sides(*sides(self.runs, self.palette))

    def first_pixel(self) -> tuple[int, int]:
        """The first that has a label."""
        return run_kernels.first_pixel(self.runs, int(self.runs.codes.nonzero()[0][0]))


class Amounts(NamedTuple):
    """An image or a probability map within one block."""

    values: Array  # bands × rows × columns
    present: Labels
