"""The boundary family: how well the model's class changes follow the experts' (Martin 2006)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from math import expm1, fsum
from typing import Any, Self

import numpy as np

from segeval_dist.blocks.block import Block, PairKey
from segeval_dist.blocks.frame import Frame
from segeval_dist.blocks.frontier import Frontier
from segeval_dist.blocks.points import Matches, Points
from segeval_dist.campaign.rules import Rules
from segeval_dist.kernels.credit import (
    CLAIM_COLUMNS,
    CLOSEST,
    EARNED,
    UNEARNED,
    UNEARNED_PEAK,
    add_claims,
    sum_credit,
)
from segeval_dist.kernels.jit import Array
from segeval_dist.measures.draws import Draws, Key, Resampled, effective
from segeval_dist.measures.family import (
    Family,
    Needs,
    Scope,
    Score,
    Tallier,
    Tally,
    averaged,
)
from segeval_dist.measures.rates import share
from segeval_dist.values import Json
from segeval_dist.window import Window

SCORES = (
    Score("wdc", "Well detected: how much of the experts' boundary the model found", 0, 1, 1, in_summary=True),
    Score(
        "fd", "Falsely detected: how much of the model's boundary the experts did not draw", 0, 1, 0, in_summary=True
    ),
    Score("wdc_peak", "`wdc` as the paper normalises it; for comparison only", 0, None, None, pooled=False),
    Score("fd_peak", "`fd` as the paper normalises it; for comparison only", 0, 1, None, pooled=False),
)


@dataclass(frozen=True)
class Boundary(Tally):
    labelled: int
    drawn: Array  # the expert's boundary pixels, by grade
    predicted: int  # the model's boundary pixels
    # Over the expert's pixels whose claims are complete, as in `kernels.credit.sum_credit`.
    sums: Array
    best: float
    worst: float
    frontier: Frontier
    # The three of `kernels.credit.sum_credit`, and the model's pixels in blocks where the expert drew none.
    by_cell: Array

    @classmethod
    def of(cls, drawn: Points, predicted: Points, labelled: int, rules: Rules) -> Self:
        grades = len(rules.weights) + 1
        frontier = Frontier.of(drawn, predicted, CLAIM_COLUMNS)
        by_grade = np.array([np.count_nonzero(drawn.grades == grade) for grade in range(grades)])
        by_cell = np.zeros((rules.cells.total, 4))
        if not len(drawn):
            by_cell[:, 3] = np.bincount(rules.cells.at(predicted.rows, predicted.columns), minlength=len(by_cell))
        return cls(labelled, by_grade, len(predicted), np.zeros(EARNED + grades), 0.0, 0.0, frontier, by_cell)

    @classmethod
    def empty(cls, rules: Rules) -> Self:
        return cls.of(Points.none(), Points.none(), 0, rules)

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        return cls(
            labelled=sum(part.labelled for part in parts),
            drawn=np.sum([part.drawn for part in parts], axis=0),
            predicted=sum(part.predicted for part in parts),
            sums=np.array([fsum(terms) for terms in zip(*(part.sums for part in parts), strict=True)]),
            best=max(part.best for part in parts),
            worst=max(part.worst for part in parts),
            frontier=Frontier.merge([part.frontier for part in parts], _combine_claims),
            by_cell=np.sum([part.by_cell for part in parts], axis=0),
        )

    def settle(self, frame: Frame, rules: Rules) -> Self:
        frontier, claims, keep = self.frontier.advance(frame, partial(_claim, rules))
        targets, weights, by_cell = self.frontier.targets, rules.weight_of, self.by_cell.copy()
        batches, closed, best, worst = sum_credit(
            claims, targets.rows, targets.columns, targets.grades, keep, weights, rules.cells
        )
        sums = self.sums + batches.sum(axis=1)
        by_cell[:, :3] += closed
        return replace(
            self, sums=sums, best=max(self.best, best), worst=max(self.worst, worst), frontier=frontier, by_cell=by_cell
        )

    def sizes(self, cells: int) -> Array:
        return self.by_cell[:, 0] + self.by_cell[:, 3]

    def to_stored(self) -> Json:
        return {
            "labelled_pixels": self.labelled,
            "expert_boundary_by_grade": self.drawn[1:].tolist(),
            "model_boundary": self.predicted,
            "found_by_grade": self.sums[EARNED + 1 :].tolist(),
            "false": float(self.sums[UNEARNED]),
            "false_for_peak": float(self.sums[UNEARNED_PEAK]),
            "peak_found": float(self.best),
            "peak_false": float(self.worst),
        }

    @classmethod
    def from_stored(cls, stored: Json) -> Self:
        # The grades count from 1.
        drawn = np.array([0, *stored["expert_boundary_by_grade"]])
        sums = np.zeros(EARNED + drawn.size)
        sums[UNEARNED], sums[UNEARNED_PEAK] = stored["false"], stored["false_for_peak"]
        sums[EARNED + 1 :] = stored["found_by_grade"]
        return cls(
            labelled=stored["labelled_pixels"],
            drawn=drawn,
            predicted=stored["model_boundary"],
            sums=sums,
            best=stored["peak_found"],
            worst=stored["peak_false"],
            frontier=Frontier.of(Points.none(), Points.none(), CLAIM_COLUMNS),
            by_cell=np.zeros((1, 4)),
        )

    @property
    def deferred(self) -> frozenset[Window]:
        return self.frontier.deferred

    def revisit(self, block: Self, frame: Frame, rules: Rules) -> Self:
        frontier = self.frontier.revisit(block.frontier, frame, partial(_claim, rules))
        return replace(self.empty(rules), frontier=frontier)


@cache
def _closeness(weights: tuple[float, ...]) -> Array:
    table: Array = np.exp(-np.outer(np.square(weights), np.arange(8192)))
    return table


def _claim(rules: Rules, matches: Matches, settled: Array, targets: Points, claims: Array) -> None:
    table = _closeness(tuple(weights := rules.weight_of))
    add_claims(matches.nearest, matches.distances, settled, targets.grades, weights, table, claims)


def _combine_claims(claims: Array, firsts: Array) -> Array:
    return np.hstack([np.add.reduceat(claims[:, :CLOSEST], firsts), np.maximum.reduceat(claims[:, CLOSEST:], firsts)])


def tally(block: Block) -> dict[PairKey, Boundary]:
    return {
        key: Boundary.of(
            block.expert_boundary(pair),
            block.model_boundary(pair),
            0 if block.is_seam else pair.expert.pixels,
            block.rules,
        )
        for key, pair in block.all_pairs.items()
    }


BOUNDARY = Tallier("boundary", Boundary, tally, Needs.AREAS, needs_seams=True, empty=Boundary.empty)


def score(scope: Scope) -> dict[str, Any]:
    if not scope.of(BOUNDARY):
        return {}
    weights = scope.rules.weight_of
    tallies = list(scope.of(BOUNDARY).values())
    drawn = fsum(weights * np.sum([part.drawn for part in tallies], axis=0))
    earned = fsum(weights * [fsum(terms) for terms in zip(*(part.sums[EARNED:] for part in tallies), strict=True)])
    unearned = fsum(part.sums[UNEARNED] if part.drawn.any() else part.predicted for part in tallies)
    return {
        "scores": {
            "wdc": (earned / drawn) ** (1 / 6) if drawn else None,
            "fd": _saturated(unearned / drawn) if drawn else float(unearned > 0),
            **averaged(
                scope.rules, {key: (part.labelled, _peaks(weights, part)) for key, part in scope.of(BOUNDARY).items()}
            ),
        }
    }


def resample(scope: Scope, draws: Draws) -> dict[Key, Resampled]:
    # Only where an expert drew no boundary in the whole image do the model's pixels count by their own cell.
    by_cell = {key: part.by_cell * [1, 1, 1, not part.drawn.any()] for key, part in scope.of(BOUNDARY).items()}
    by_unit = draws.by_unit(by_cell, 4)
    (drawn, earned, unearned, unmatched), units = draws.totals(by_unit).T, float(effective(by_unit[:, 0]))
    return {
        "wdc": Resampled(share(earned, drawn) ** (1 / 6), units),
        "fd": Resampled(-np.expm1(-share(unearned + unmatched, drawn)), units),
    }


def _saturated(amount: float) -> float:
    return abs(expm1(-amount))


def _peaks(weights: Array, part: Boundary) -> dict[str, float]:
    if not part.drawn.any():
        return {}
    earned, drawn = fsum(weights * part.sums[EARNED:]), fsum(weights * part.drawn)
    return {
        "wdc_peak": float((earned / part.best / drawn) ** (1 / 6)) if part.best else 0.0,
        "fd_peak": _saturated(part.sums[UNEARNED_PEAK] / part.worst / drawn) if part.worst else 0.0,
    }


FAMILY = Family(
    "boundary", "Do the model's boundaries follow the experts'?", "Martin 2006", SCORES, (BOUNDARY,), score, resample
)
