"""A probability map against one class: its pixels at each level, after the map is stretched to span 0 to 1.

An 8-bit map's histogram says it all. Any other is read twice, as the stretch must be known first.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import reduce
from operator import xor
from typing import NamedTuple, Self

import numpy as np

from segeval_dist.blocks.block import Block, LayerKey, PairKey, Role
from segeval_dist.blocks.frame import Frame
from segeval_dist.blocks.labels import Labels
from segeval_dist.campaign.rules import Rules
from segeval_dist.kernels.jit import Array
from segeval_dist.kernels.probability import FRACTION_BITS, LEVELS, count_levels, count_stretched, measure_range
from segeval_dist.kernels.runs import Runs, lengths, look_up
from segeval_dist.measures.family import Needs, Tallier, Tally
from segeval_dist.values import Json
from segeval_dist.window import Window


class Stretched(NamedTuple):
    """Each array has background first, then object."""

    levels: Array  # the pixels at each level
    above: Array  # those at or above the adaptive threshold
    sums: tuple[float, float]
    is_zero: bool


@dataclass(frozen=True)
class Probabilities(Tally):
    missing: Array  # labelled pixels without a value, of background and object
    levels: Array  # as stored for an 8-bit map; else from the second pass, as `count_stretched` gives them
    # The first pass over any other map.
    low: float = 1.0
    high: float = 0.0
    pixels: int = 0
    sums: tuple[Fraction, Fraction] = (Fraction(0), Fraction(0))
    waiting: frozenset[Window] = frozenset()
    block: tuple[Runs, Array] | None = None  # of a fresh tally: the truth and the values

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        return cls(
            missing=np.sum([part.missing for part in parts], axis=0),
            levels=np.sum([part.levels for part in parts], axis=0),
            low=min(part.low for part in parts),
            high=max(part.high for part in parts),
            pixels=sum(part.pixels for part in parts),
            sums=(
                sum((part.sums[0] for part in parts), Fraction(0)),
                sum((part.sums[1] for part in parts), Fraction(0)),
            ),
            waiting=reduce(xor, (part.waiting for part in parts)),
        )

    def settle(self, frame: Frame, rules: Rules) -> Self:
        if self.block is None:
            return self
        low, high, sums = measure_range(*self.block)
        totals = [Fraction((upper << 30) + lower, 1 << FRACTION_BITS) for _, upper, lower in sums.tolist()]
        pixels = int(sums[:, 0].sum())
        waiting = frozenset([frame.window] if pixels else [])
        return replace(
            self, low=low, high=high, pixels=pixels, sums=(totals[0], totals[1]), waiting=waiting, block=None
        )

    @property
    def deferred(self) -> frozenset[Window]:
        return self.waiting

    def revisit(self, block: Self, frame: Frame, rules: Rules) -> Self:
        assert block.block is not None
        low, span = _stretch(self.low, self.high)
        threshold = min(float(2 * (sum(self.sums) / self.pixels - Fraction(low)) / Fraction(span)), 1.0)
        levels = count_stretched(*block.block, low, span, threshold)
        return type(self)(np.zeros(2, np.int64), levels, waiting=frozenset([frame.window]))

    def to_stored(self) -> Json:
        """Each list of two has the background first, and then the object."""
        return {
            "pixels_without_value": self.missing.tolist(),
            "pixels_by_level": self.levels.tolist(),
            "lowest": float(self.low),
            "highest": float(self.high),
            "exact_sums": [str(total) for total in self.sums],
        }

    @classmethod
    def from_stored(cls, stored: Json) -> Self:
        background, target = map(Fraction, stored["exact_sums"])
        return cls(
            missing=np.array(stored["pixels_without_value"]),
            levels=np.array(stored["pixels_by_level"]),
            low=stored["lowest"],
            high=stored["highest"],
            sums=(background, target),
        )

    def stretched(self) -> Stretched:
        if self.levels.shape[1] > LEVELS:
            levels, (low, span) = self.levels[:, :LEVELS], _stretch(self.low, self.high)
            sums = [
                float((own - int(n) * Fraction(low)) / Fraction(span))
                for own, n in zip(self.sums, levels.sum(axis=1), strict=True)
            ]
            return Stretched(levels, self.levels[:, LEVELS], (sums[0], sums[1]), self.high == 0)
        used = np.flatnonzero(self.levels.any(axis=0))
        counts, values = self.levels[:, used], used / 255
        low, span = _stretch(values[0], values[-1]) if used.size else (0, 1)
        values = (values - low) / span
        levels = np.array([np.bincount((values * 255).astype(np.intp), own, LEVELS) for own in counts], np.int64)
        sums = (counts @ values).tolist()
        above = counts[:, values >= min(2 * sum(sums) / max(counts.sum(), 1), 1)].sum(axis=1)
        return Stretched(levels, above, (sums[0], sums[1]), not used.any())


def _stretch(low: float, high: float) -> tuple[float, float]:
    """What to subtract and to divide by. A flat map stays as it is."""
    return (low, high - low) if high > low else (0.0, 1.0)


def tally(block: Block) -> dict[PairKey, Probabilities]:
    tallies = {}
    for model, wanted in block.probability_of.items():
        values, present = block.images[LayerKey(Role.MODEL, model)]
        for expert, labels in block.named(Role.EXPERT).items():
            drawn = block.scored_here(labels, model, expert)
            sides = np.where(drawn.palette == wanted, np.int32(2), np.int32(1))
            sides[0] = 0
            truth, missing = (
                Labels(drawn.runs._replace(codes=look_up(sides, drawn.runs.codes)), sides),
                np.zeros(2, np.int64),
            )
            if present.has_gaps and not block.rules.ignore_unclassified:
                absent = truth.outside(present).runs
                missing = np.bincount(absent.codes, lengths(absent), 3)[1:].astype(np.int64)
            runs = truth.within(present).runs
            if values.dtype == np.uint8:
                tallies[PairKey(model, expert)] = Probabilities(missing, count_levels(runs, values[0]))
            else:
                tallies[PairKey(model, expert)] = Probabilities(
                    missing, np.zeros((2, LEVELS + 1), np.int64), block=(runs, values[0])
                )
    return tallies


PROBABILITIES = Tallier("probabilities", Probabilities, tally, Needs.AREAS)
