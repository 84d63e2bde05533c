"""The distance family: how far the model's boundary pixels are from the experts', and theirs from the model's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from segeval_dist.blocks.block import Block, PairKey
from segeval_dist.blocks.frame import Frame
from segeval_dist.blocks.frontier import Frontier, Record
from segeval_dist.blocks.points import Matches, Points
from segeval_dist.campaign.rules import Rules
from segeval_dist.kernels.jit import Array
from segeval_dist.kernels.tables import count_distances, sum_by_key
from segeval_dist.measures.draws import Draws, Key, Resampled, effective
from segeval_dist.measures.family import Family, Needs, Scope, Score, Tallier, Tally
from segeval_dist.measures.rates import share
from segeval_dist.values import Json
from segeval_dist.window import Window

_LENGTHS = {
    "hausdorff": "The largest distance from a boundary pixel of either side to the other's nearest",
    "hd95": "The larger of the two directions' 95th percentiles of that distance",
    "assd": "The mean of that distance, over the boundary pixels of both sides",
}
SCORES = (
    *(Score(key, f"{meaning}, in pixels", 0, None, 0, in_summary=True) for key, meaning in _LENGTHS.items()),
    *(Score(f"{key}_m", f"`{key}` in metres, on a projected grid with square cells", 0, None, 0) for key in _LENGTHS),
    Score("boundary_precision", "The share of the model's boundary within `tolerance` of the expert's", 0, 1, 1),
    Score("boundary_recall", "The share of the expert's boundary within `tolerance` of the model's", 0, 1, 1),
    Score("boundary_f", "The harmonic mean of those two", 0, 1, 1, in_summary=True),
)

Histogram = tuple[Array, Array]  # squared distances, shifted to hold their cell too, and how many pixels have each
CELL_BITS = 8
# For its interval, `hd95` is found among at most this many of the distances.
STEPS = 512


@dataclass(frozen=True)
class Distances(Tally):
    """From the boundary pixels of one side, the queries, to the nearest of the other's."""

    unmatched: Array  # by cell: the queries of blocks that have no target
    targets: int
    found: tuple[Histogram, ...]
    frontier: Frontier

    @classmethod
    def of(cls, targets: Points, queries: Points, rules: Rules) -> Self:
        cells = rules.cells.at(queries.rows, queries.columns) if not len(targets) else np.empty(0, np.intp)
        return cls(np.bincount(cells, minlength=rules.cells.total), len(targets), (), Frontier.of(targets, queries, 0))

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        found = [histogram for part in parts for histogram in part.found]
        return cls(
            unmatched=np.sum([part.unmatched for part in parts], axis=0),
            targets=sum(part.targets for part in parts),
            found=(sum_by_key(*map(np.concatenate, zip(*found, strict=True))),) if found else (),
            frontier=Frontier.merge([part.frontier for part in parts], lambda ledger, firsts: ledger[firsts]),
        )

    def settle(self, frame: Frame, rules: Rules) -> Self:
        found = list(self.found)
        frontier, _, _ = self.frontier.advance(frame, _counting_into(found, rules))
        if frame.is_whole and not self.targets:
            diagonal = frame.image[0] ** 2 + frame.image[1] ** 2
            found = [(diagonal << CELL_BITS | np.arange(self.unmatched.size), self.unmatched)]
        return replace(self, found=tuple(found), frontier=frontier)

    def sizes(self, cells: int) -> Array:
        return sum(
            (np.bincount(keys % (1 << CELL_BITS), counts, cells) for keys, counts in self.found), np.zeros(cells)
        )

    def to_stored(self) -> Json:
        keys, counts = np.hstack([np.empty((2, 0), np.int64), *self.found])
        squares, pixels = sum_by_key(keys >> CELL_BITS, counts)
        return {"squared_distance": squares.tolist(), "pixels": pixels.tolist()}

    @classmethod
    def from_stored(cls, stored: Json) -> Self:
        squares, pixels = np.array([stored["squared_distance"], stored["pixels"]], np.int64)
        frontier = Frontier.of(Points.none(), Points.none(), 0)
        return cls(
            unmatched=np.zeros(1, np.int64), targets=0, found=((squares << CELL_BITS, pixels),), frontier=frontier
        )

    @property
    def deferred(self) -> frozenset[Window]:
        return self.frontier.deferred

    def revisit(self, block: Self, frame: Frame, rules: Rules) -> Self:
        found: list[Histogram] = []
        frontier = self.frontier.revisit(block.frontier, frame, _counting_into(found, rules))
        return type(self)(self.unmatched * 0, 0, tuple(found), frontier)


def _counting_into(found: list[Histogram], rules: Rules) -> Record:
    def record(matches: Matches, settled: Array, _targets: Points, _ledger: Array) -> None:
        if rules.cells.total == 1:
            squares, counts = count_distances(matches.distances, settled)
            found.append((squares << CELL_BITS, counts))
        else:
            keys = matches.distances.astype(np.int64) << CELL_BITS | rules.cells.at(matches.rows, matches.columns)
            found.append(sum_by_key(keys, settled.astype(np.int64)))

    return record


def _from_model(block: Block) -> dict[PairKey, Distances]:
    return {
        key: Distances.of(block.expert_boundary(p), block.model_boundary(p), block.rules)
        for key, p in block.scored_pairs
    }


def _from_expert(block: Block) -> dict[PairKey, Distances]:
    return {
        key: Distances.of(block.model_boundary(p), block.expert_boundary(p), block.rules)
        for key, p in block.scored_pairs
    }


FROM_MODEL = Tallier("distance-from-model", Distances, _from_model, Needs.AREAS, needs_seams=True)
FROM_EXPERT = Tallier("distance-from-expert", Distances, _from_expert, Needs.AREAS, needs_seams=True)


def score(scope: Scope) -> dict[str, Any]:
    directions = scope.of(FROM_MODEL), scope.of(FROM_EXPERT)
    if not directions[0]:
        return {}
    images = {image for image, _ in directions[0]}
    pooled = [_pool(tallies, dict.fromkeys(images, 1.0)) for tallies in directions]
    scores = _lengths(pooled)
    if images <= set(scope.metres):
        in_metres = _lengths([_pool(tallies, scope.metres) for tallies in directions])
        scores |= {f"{key}_m": length for key, length in in_metres.items()}
    (near, predicted), (found, drawn) = (
        (int(counts[lengths <= scope.rules.tolerance].sum()), int(counts.sum())) for lengths, counts in pooled
    )
    if not predicted and not drawn:
        return {"scores": scores | dict.fromkeys(("boundary_precision", "boundary_recall", "boundary_f"), 1.0)}
    scores |= {"boundary_recall": found / drawn} if drawn else {}
    harmonic = 2 * near * found / (near * drawn + found * predicted) if near and found else 0.0
    return {"scores": scores | {"boundary_precision": near / max(predicted, 1), "boundary_f": harmonic}}


def _pool(tallies: Mapping[tuple[str, str], Distances], units: Mapping[str, float]) -> tuple[Array, Array]:
    """Rising distances, and their pixels."""
    parts = [
        (np.sqrt(squares >> CELL_BITS) * units[image], counts)
        for (image, _), own in tallies.items()
        for squares, counts in own.found
    ]
    lengths, counts = map(np.concatenate, zip((np.empty(0), np.empty(0, np.int64)), *parts, strict=True))
    order = lengths.argsort()
    order = order[counts[order] > 0]
    return lengths[order], counts[order]


def _lengths(directions: list[tuple[Array, Array]]) -> dict[str, float]:
    present = [(lengths, counts) for lengths, counts in directions if lengths.size]
    if not present:
        return dict.fromkeys(_LENGTHS, 0.0)
    return {
        "hausdorff": max(float(lengths[-1]) for lengths, _ in present),
        "hd95": max(_percentile_95(*direction) for direction in present),
        "assd": float(sum((lengths * counts).sum() for lengths, counts in present) / sum(c.sum() for _, c in present)),
    }


def _percentile_95(lengths: Array, counts: Array) -> float:
    """Interpolated between two ranks, as NumPy does by default."""
    reached = counts.cumsum()
    rank, twentieths = divmod(19 * (int(reached[-1]) - 1), 20)
    low, high = lengths[reached.searchsorted([rank, rank + (twentieths > 0)], side="right")]
    return float(low + (high - low) * twentieths / 20)


def resample(scope: Scope, draws: Draws) -> dict[Key, Resampled]:
    images = {image for image, _ in scope.of(FROM_MODEL)}
    resampled: dict[Key, Resampled] = {}
    scales = {"": dict.fromkeys(images, 1.0)} | ({"_m": dict(scope.metres)} if images <= set(scope.metres) else {})
    for ending, scale in scales.items():
        forward, backward = (
            _drawn(scope.of(tallier), scale, scope.rules, draws) for tallier in (FROM_MODEL, FROM_EXPERT)
        )
        (sizes, sums, percentiles), (other_sizes, other_sums, other_percentiles) = forward, backward
        (predicted, lengths, near), (drawn, other_lengths, found) = sums.T, other_sums.T
        scores = {
            f"assd{ending}": share(lengths + other_lengths, predicted + drawn),
            f"hd95{ending}": np.fmax(percentiles, other_percentiles),
        }
        if not ending:
            precision, recall = np.nan_to_num(share(near, predicted)), share(found, drawn)
            harmonic = np.nan_to_num(share(2 * precision * recall, precision + recall))
            scores |= {"boundary_precision": precision, "boundary_recall": recall, "boundary_f": harmonic}
        resampled |= {key: Resampled(values, float(effective(sizes + other_sizes))) for key, values in scores.items()}
    return resampled


def _drawn(
    tallies: Mapping[tuple[str, str], Distances], scale: Mapping[str, float], rules: Rules, draws: Draws
) -> tuple[Array, Array, Array]:
    """Each unit's pixels. For each draw: its pixels, their distances' sum and those near; and the 95th percentile."""
    parts = [
        (draws.units_of[image][keys % (1 << CELL_BITS)], np.sqrt(keys >> CELL_BITS) * scale[image], counts)
        for (image, _), own in tallies.items()
        for keys, counts in own.found
    ]
    units, lengths, counts = map(np.concatenate, zip((np.empty(0, np.intp),) * 3, *parts, strict=True))
    units, lengths, counts = (column[counts > 0] for column in (units, lengths, counts))
    by_unit = np.array(
        [np.bincount(units, counts * own, draws.units) for own in (1, lengths, lengths <= rules.tolerance)]
    ).T
    steps = np.unique(lengths) if lengths.size else np.zeros(1)
    steps = steps[np.unique(np.linspace(0, steps.size - 1, STEPS).round().astype(np.intp))]
    histograms = np.bincount(units * steps.size + steps.searchsorted(lengths), counts, draws.units * steps.size)
    reached = draws.totals(histograms.reshape(draws.units, steps.size)).cumsum(axis=1)
    percentiles = np.where(reached[:, -1] > 0, steps[(20 * reached >= 19 * reached[:, -1:]).argmax(axis=1)], np.nan)
    return by_unit[:, 0], draws.totals(by_unit), percentiles


FAMILY = Family(
    "distance",
    "How far off are the boundaries?",
    "usual definitions",
    SCORES,
    (FROM_MODEL, FROM_EXPERT),
    score,
    resample,
)
