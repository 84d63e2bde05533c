"""One layer within one block."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from segeval_dist.kernels import runs as run_kernels
from segeval_dist.kernels.jit import Array
from segeval_dist.kernels.runs import GRADE_BITS, Runs
from segeval_dist.kernels.sides import GRADE, LENGTH, VALUE, sides
from segeval_dist.window import Shape

# The value of a pixel that has no class.
NONE = np.iinfo(np.int64).min


class Sides(NamedTuple):
    """The lines of `kernels.sides`."""

    top: Array
    left: Array
    bottom: Array
    right: Array

    @classmethod
    def blank(cls, shape: Shape) -> "Sides":
        column, row = (np.array([[length, NONE, 0]]) for length in shape)
        return cls(row, column, row, column)

    def transposed(self) -> "Sides":
        return Sides(self.left, self.top, self.right, self.bottom)

    def above(self, lower: "Sides") -> "Sides":
        left, right = np.concatenate([self.left, lower.left]), np.concatenate([self.right, lower.right])
        return Sides(self.top, left, lower.bottom, right)


@dataclass(frozen=True, eq=False)
class Labels:
    runs: Runs
    # What each label stands for: NONE, then the classes' places in the campaign, or else stored values.
    palette: Array

    @classmethod
    def blank(cls, shape: Shape) -> "Labels":
        return cls(run_kernels.uniform(*shape, np.int32(0)), np.array([NONE]))

    @classmethod
    def from_lines(cls, first: Array, second: Array) -> "Labels":
        """Two lines of equal length, as two rows."""
        both = np.concatenate([first, second])
        palette = np.unique(np.append(both[:, VALUE], NONE))
        codes = palette.searchsorted(both[:, VALUE]) << GRADE_BITS | both[:, GRADE]
        ends = both[:, LENGTH].cumsum(dtype=np.uint32)
        ends[len(first) :] -= ends[len(first) - 1]
        return cls(
            Runs(np.array([0, len(first), len(both)], np.uint32), ends, codes.astype(np.int32)), palette
        )

    @cached_property
    def has_gaps(self) -> bool:
        return not self.runs.codes.min()

    @cached_property
    def is_blank(self) -> bool:
        return not self.runs.codes.max()

    @cached_property
    def pixels(self) -> int:
        """How many pixels have a label."""
        if self.has_gaps:
            return run_kernels.covered(self.runs)
        return (self.runs.starts.size - 1) * int(self.runs.ends[-1])

    def within(self, other: "Labels") -> "Labels":
        """These labels, only where the other layer has one too."""
        return Labels(run_kernels.overlay(self.runs, other.runs, 0), self.palette) if other.has_gaps else self

    def sides(self) -> Sides:
        return Sides(*sides(self.runs, self.palette))
