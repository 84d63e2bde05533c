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
from segeval_dist.measures.family import Family, Needs, Scope, Score, Tallier, Tally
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

Histogram = tuple[Array, Array]  # squared distances, and how many pixels have each


@dataclass(frozen=True)
class Distances(Tally):
    """From the boundary pixels of one side, the queries, to the nearest of the other's."""

    queries: int
    targets: int
    found: tuple[Histogram, ...]
    frontier: Frontier

    @classmethod
    def of(cls, targets: Points, queries: Points) -> Self:
        return cls(len(queries), len(targets), (), Frontier.of(targets, queries, 0))

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        found = [histogram for part in parts for histogram in part.found]
        return cls(
            queries=sum(part.queries for part in parts),
            targets=sum(part.targets for part in parts),
            found=(sum_by_key(*map(np.concatenate, zip(*found, strict=True))),) if found else (),
            frontier=Frontier.merge([part.frontier for part in parts], lambda ledger, firsts: ledger[firsts]),
        )

    def settle(self, frame: Frame, rules: Rules) -> Self:
        found = list(self.found)
        frontier, _, _ = self.frontier.advance(frame, _counting_into(found))
        if frame.is_whole and not self.targets:
            found = [(np.array([frame.image[0] ** 2 + frame.image[1] ** 2]), np.array([self.queries]))]
        return replace(self, found=tuple(found), frontier=frontier)

    @property
    def deferred(self) -> frozenset[Window]:
        return self.frontier.deferred

    def revisit(self, block: Self, frame: Frame, rules: Rules) -> Self:
        found: list[Histogram] = []
        frontier = self.frontier.revisit(block.frontier, frame, _counting_into(found))
        return type(self)(0, 0, tuple(found), frontier)


def _counting_into(found: list[Histogram]) -> Record:
    def record(matches: Matches, settled: Array, _targets: Points, _ledger: Array) -> None:
        found.append(count_distances(matches.distances, settled))

    return record


def _from_model(block: Block) -> dict[PairKey, Distances]:
    return {key: Distances.of(block.expert_boundary(p), block.model_boundary(p)) for key, p in block.scored_pairs}


def _from_expert(block: Block) -> dict[PairKey, Distances]:
    return {key: Distances.of(block.model_boundary(p), block.expert_boundary(p)) for key, p in block.scored_pairs}


FROM_MODEL = Tallier("distances from the model", _from_model, Needs.AREAS, needs_seams=True)
FROM_EXPERT = Tallier("distances from the expert", _from_expert, Needs.AREAS, needs_seams=True)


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
        (np.sqrt(squares) * units[image], counts)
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


FAMILY = Family(
    "distance", "How far off are the boundaries?", "usual definitions", SCORES, (FROM_MODEL, FROM_EXPERT), score
)
