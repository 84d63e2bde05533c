"""All the layers of one block, and each model paired with each expert."""

from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from segeval_dist.blocks.labels import Labels, Samples
from segeval_dist.blocks.points import Points
from segeval_dist.campaign.rules import Rules
from segeval_dist.kernels.boundary_pixels import boundary_pixels, least_sure
from segeval_dist.kernels.jit import Array
from segeval_dist.window import Window


class Role(StrEnum):
    SONAR = "sonar"
    MODEL = "prediction"
    EXPERT = "expert"
    GRADES = "grades"
    BOUNDARY_GRADES = "boundary_grades"


class LayerKey(NamedTuple):
    role: Role
    name: str  # of the model or the expert

    def __str__(self) -> str:
        if self.role in (Role.GRADES, Role.BOUNDARY_GRADES):
            return f"{self.role} of '{self.name}'"
        return "sonar" if self.role is Role.SONAR else f"{self.role} '{self.name}'"


class PairKey(NamedTuple):
    model: str
    expert: str


class Pair(NamedTuple):
    model: Labels
    # Under `unclassified: ignore`, only the pixels that this model classified.
    expert: Labels
    ignored: int
    grades: Labels
    boundary_grades: Labels | None


@dataclass(eq=False)
class Block:
    """Experts who labelled nothing here are absent. The others all have a layer of grades."""

    layers: dict[LayerKey, Labels]
    rules: Rules
    # The pixels, from the block's corner on, whose being a boundary or not is this block's to tell.
    decided: Window
    # A seam is two lines from neighbouring blocks, whose pixels are counted there. Columns come as rows.
    is_seam: bool = False
    transposed: bool = False
    samples: dict[str, Samples] = field(default_factory=dict)  # of the experts who give points
    _boundaries: dict[Labels, Points] = field(default_factory=dict)

    @property
    def is_blank(self) -> bool:
        return not self.layers

    def named(self, role: Role) -> dict[str, Labels]:
        return {key.name: labels for key, labels in self.layers.items() if key.role is role}

    @cached_property
    def pairs(self) -> dict[PairKey, Pair]:
        pairs = {}
        for expert, drawn in self.named(Role.EXPERT).items():
            grades = self.layers[LayerKey(Role.GRADES, expert)]
            boundary_grades = self.layers.get(LayerKey(Role.BOUNDARY_GRADES, expert))
            for model, predicted in self.named(Role.MODEL).items():
                scored = drawn.within(predicted) if self.rules.ignore_unclassified else drawn
                ignored = 0 if scored is drawn else drawn.pixels - scored.pixels
                pairs[PairKey(model, expert)] = Pair(predicted, scored, ignored, grades, boundary_grades)
        return pairs

    def expert_boundary(self, pair: Pair) -> Points:
        return self._boundary(pair.expert, pair)

    def model_boundary(self, pair: Pair) -> Points:
        return self._boundary(pair.model.within(pair.expert), None)

    def _boundary(self, labels: Labels, graded: Pair | None) -> Points:
        """Pairs that share a layer share its points, and with them their sorting and their tree."""
        if labels in self._boundaries:
            return self._boundaries[labels]
        height, width = self.decided.shape[::-1] if self.transposed else self.decided.shape
        rows, columns, neighbours = boundary_pixels(labels.runs, height, width)
        grades = np.zeros_like(neighbours) if graded is None else _grade(graded, rows, columns, neighbours)
        if self.transposed:
            rows, columns = columns, rows
        rows += self.decided.top
        columns += self.decided.left
        points = Points(rows, columns, grades)
        if labels in self.layers.values():
            self._boundaries[labels] = points
        return points


def _grade(pair: Pair, rows: Array, columns: Array, neighbours: Array) -> Array:
    grades = least_sure(pair.grades.runs, rows, columns, neighbours)
    if pair.boundary_grades is None:
        return grades
    given = least_sure(pair.boundary_grades.runs, rows, columns, np.zeros_like(neighbours))
    return np.where(given, given, grades)
