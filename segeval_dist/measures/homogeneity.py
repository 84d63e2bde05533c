"""The homogeneity family: a segmentation against the image itself, with no expert.

Deviations are from each region's mean, so the image is read twice. The first pass also keeps each block's outermost
pixels, which give the second its neighbours across the seams.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import xor
from typing import Any, NamedTuple, Self

import numpy as np

from segeval_dist.blocks.block import SONAR, Block, PairKey, Role
from segeval_dist.blocks.frame import Frame
from segeval_dist.blocks.segments import Pieces, cut_pieces, match_pieces, refuse_many, with_unclassified
from segeval_dist.campaign.rules import Rules
from segeval_dist.kernels.jit import Array
from segeval_dist.kernels.regions import AREA, BAND_SUMS, ROWS, describe_regions, paint, sum_regions
from segeval_dist.kernels.runs import Runs
from segeval_dist.kernels.sides import LENGTH, VALUE
from segeval_dist.kernels.tables import factorise, sum_rows
from segeval_dist.measures.family import (
    Needs,
    Score,
    Tallier,
    Tally,
    averaged_family,
)
from segeval_dist.measures.homogeneity_scores import NORMS, Regions, score_regions
from segeval_dist.values import Json
from segeval_dist.window import Window


def _score(key: str, meaning: str, low: int | None, high: int | None, best: int, shown: bool = False) -> Score:
    return Score(key, meaning, low, high, best, pooled=False, in_summary=shown)


SCORES = (
    _score("levine_nazif", "Uniformity: 1 less the regions' variances, each over its own range", None, 1, 1),
    _score("levine_nazif_weighted", "The same with each region weighted by its area", None, 1, 1, True),
    _score("liu_yang", "Deviation from the regions' means, with a penalty for many regions", 0, None, 0),
    _score("borsotti", "The same with a harder penalty for many small regions", 0, None, 0, True),
    _score("zeboudj", "Contrast across the regions' borders against contrast inside them", 0, 1, 1, True),
    _score("rosenberger", "Disparity inside regions less that between neighbours; 0.5 is neither", 0, None, 0, True),
    _score("rosenberger_textured", "The same, with textured regions compared by their texture", 0, None, 0),
)

_SIDES: dict[str, Any] = {"top": np.s_[0, :], "left": np.s_[:, 0], "bottom": np.s_[-1, :], "right": np.s_[:, -1]}


class FirstLook(NamedTuple):
    pieces: Pieces
    sums: tuple[Array, Array, Array]  # as `sum_regions` gives them
    rim: dict[str, Array]  # the values along each side, by band


class Rim(NamedTuple):
    """All that the second pass needs of a block."""

    pieces: Pieces
    regions: Array  # of each code
    values: dict[str, Array]


@dataclass(frozen=True)
class Homogeneity(Tally):
    fresh: tuple[Runs, Pieces, Array] | None = None
    first: tuple[FirstLook, ...] = ()
    # Once the first pass is whole. Blocks are found by each of their corners.
    regions: Regions | None = None
    rims: dict[tuple[int, int, int], Rim] = field(default_factory=dict)
    waiting: frozenset[Window] = frozenset()
    second: tuple[tuple[Array, Array, Array], ...] = ()  # each block's regions, their sums, and those that touch
    # At the end, only these.
    labelled: int = 0
    scores: dict[str, float] = field(default_factory=dict)

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        return replace(
            next((part for part in parts if part.regions), parts[0]),
            first=tuple(look for part in parts for look in part.first),
            second=tuple(look for part in parts for look in part.second),
            waiting=reduce(xor, (part.waiting for part in parts)),
        )

    def settle(self, frame: Frame, rules: Rules) -> Self:
        if self.fresh:
            runs, pieces, values = self.fresh
            rim = {side: values[:, *place].copy() for side, place in _SIDES.items()}
            look = FirstLook(pieces, sum_regions(runs, pieces.values.size, values, *frame.window[:2]), rim)
            return type(self)(first=(look,)).settle(frame, rules)
        refuse_many(sum(look.pieces.values.size for look in self.first), frame)
        if frame.is_whole and self.first:
            return self._conclude_first(rules)
        if self.regions and not self.waiting:
            return self._conclude_second(self.regions, rules)
        return self

    def to_stored(self) -> Json:
        return {"pixels": self.labelled, "scores": self.scores}

    @classmethod
    def from_stored(cls, stored: Json) -> Self:
        return cls(labelled=stored["pixels"], scores=stored["scores"])

    @property
    def deferred(self) -> frozenset[Window]:
        return self.waiting

    def revisit(self, block: Self, frame: Frame, rules: Rules) -> Self:
        assert block.fresh and self.regions
        (runs, _, values), window, regions = block.fresh, frame.window, self.regions
        own = self.rims[0, *window[:2]].regions
        numbers, padded = self._bordered(window, values)
        paint(runs, own, numbers)
        centres = np.ceil(regions.centres[own[1:]]).astype(np.int64) - window[:2]
        low, span, metric = regions.lows.sum(), regions.widths.sum() or 1.0, list(NORMS).index(rules.dist)
        far = np.empty(numbers.shape[1], np.int32 if values.itemsize == 1 else np.float64)
        means = regions.means[own[1:]]
        sums, touching = describe_regions(runs, numbers, padded, means, centres, low, span, metric, far)
        used = own[1:] >= 0
        return type(self)(second=((own[1:][used], sums[used], factorise(touching)[0]),), waiting=frozenset([window]))

    def _conclude_first(self, rules: Rules) -> Self:
        segments = match_pieces([look.pieces for look in self.first], rules.connected)
        of = np.concatenate([numbers[1:] for numbers in segments.numbers])
        sums, lows, highs = map(np.concatenate, zip(*(look.sums for look in self.first), strict=True))
        sums = sum_rows(of, sums, segments.total)
        low, high = (np.full((segments.total, lows.shape[1]), start) for start in (np.inf, -np.inf))
        for band in range(lows.shape[1]):
            np.minimum.at(low[:, band], of, lows[:, band])
            np.maximum.at(high[:, band], of, highs[:, band])
        used = sums[:, AREA] > 0
        sums, low, high = sums[used], low[used], high[used]
        averages = sums / sums[:, AREA, None]
        # Clipped, so that a flat region's mean is exactly its value.
        means = averages[:, BAND_SUMS:].clip(low, high)
        is_8_bit = self.first[0].rim["top"].itemsize == 1
        lowest, widths = _value_range(low, high, self.first[0].rim["top"].dtype if is_8_bit else None, rules)
        regions = Regions(sums[:, AREA], means, high - low, averages[:, ROWS:BAND_SUMS], lowest, widths)
        renumbered = np.append(np.where(used, used.cumsum() - 1, -1), -1).astype(np.int32)
        rims: dict[tuple[int, int, int], Rim] = {}
        for look, numbers in zip(self.first, segments.numbers, strict=True):
            top, left, bottom, right = look.pieces.window
            rim = Rim(look.pieces._replace(values=np.empty(0), firsts=None), renumbered[numbers], look.rim)
            rims |= {(0, top, left): rim, (1, top, right): rim, (2, bottom, left): rim, (3, bottom, right): rim}
        return type(self)(regions=regions, rims=rims, waiting=frozenset(look.pieces.window for look in self.first))

    def _conclude_second(self, regions: Regions, rules: Rules) -> Self:
        of, sums, touching = map(np.concatenate, zip(*self.second, strict=True))
        scores = score_regions(regions, sum_rows(of, sums, regions.areas.size), factorise(touching)[0], rules.dist)
        return type(self)(labelled=int(regions.areas.sum()), scores=scores)

    def _bordered(self, window: Window, values: Array) -> tuple[Array, Array]:
        """Regions and values with a border of one pixel, which is filled from the eight neighbouring blocks."""
        top, left, bottom, right = window
        numbers = np.full((bottom - top + 2, right - left + 2), -1, np.int32)
        padded = np.zeros((len(values), *numbers.shape), values.dtype)
        padded[:, 1:-1, 1:-1] = values
        every, inside = slice(None), slice(1, -1)
        borrowed: list[tuple[tuple[int, int, int], str, Any, Any]] = [
            ((2, top, left), "bottom", every, (0, inside)),
            ((0, bottom, left), "top", every, (-1, inside)),
            ((1, top, left), "right", every, (inside, 0)),
            ((0, top, right), "left", every, (inside, -1)),
            ((3, top, left), "bottom", -1, (0, 0)),
            ((2, top, right), "bottom", 0, (0, -1)),
            ((1, bottom, left), "top", -1, (-1, 0)),
            ((0, bottom, right), "top", 0, (-1, -1)),
        ]
        for corner, side, part, place in borrowed:
            if rim := self.rims.get(corner):
                line = getattr(rim.pieces.sides, side)
                numbers[place] = rim.regions[line[:, VALUE]].repeat(line[:, LENGTH])[part]
                padded[:, *place] = rim.values[side][:, part]
        return numbers, padded


def _value_range(low: Array, high: Array, byte_type: np.dtype[Any] | None, rules: Rules) -> tuple[Array, Array]:
    """Each band's lowest value and its width."""
    bounds = rules.value_range or (byte_type and (np.iinfo(byte_type).min, np.iinfo(byte_type).max))
    if bounds:
        return np.full(low.shape[1], float(bounds[0])), np.full(low.shape[1], float(bounds[1] - bounds[0]))
    return low.min(axis=0), high.max(axis=0) - low.min(axis=0)


def tally(block: Block) -> dict[PairKey, Homogeneity]:
    if SONAR not in block.images:
        return {}
    values, present = block.images[SONAR]
    tallies = {}
    for name, model in block.named(Role.MODEL).items():
        labels = model.within(present) if block.rules.ignore_unclassified else with_unclassified(model, present)
        if not labels.is_blank:
            runs, pieces = cut_pieces(labels, block.window, block.rules.connected, block.has_neighbours)
            tallies[PairKey(name, "")] = Homogeneity(fresh=(runs, pieces, values))
    return tallies


HOMOGENEITY = Tallier("homogeneity", Homogeneity, tally, Needs.SONAR)
_QUESTION = "With no expert: are the regions uniform, and unlike their neighbours?"
FAMILY = averaged_family("homogeneity", _QUESTION, "Ouattara et al. 2011", SCORES, HOMOGENEITY)
