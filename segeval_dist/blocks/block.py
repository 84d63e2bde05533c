"""All the layers of one block, and each model paired with each expert."""

from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from segeval_dist.blocks.labels import Amounts, Labels, Samples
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
    MUST_LINK = "must_link"
    CANNOT_LINK = "cannot_link"


class LayerKey(NamedTuple):
    role: Role
    name: str  # of the model or the expert

    def __str__(self) -> str:
        if self.role not in (Role.SONAR, Role.MODEL, Role.EXPERT):
            return f"{self.role} of '{self.name}'"
        return "sonar" if self.role is Role.SONAR else f"{self.role} '{self.name}'"


SONAR = LayerKey(Role.SONAR, "sonar")
LINKS = (Role.MUST_LINK, Role.CANNOT_LINK)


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
    window: Window
    has_neighbours: bool
    # The pixels, from the block's corner on, whose being a boundary or not is this block's to tell.
    decided: Window
    # A seam is two lines from neighbouring blocks, whose pixels are counted there. Columns come as rows.
    is_seam: bool = False
    transposed: bool = False
    samples: dict[str, Samples] = field(default_factory=dict)  # of the experts who give points
    images: dict[LayerKey, Amounts] = field(default_factory=dict)  # the sonar and the probability maps
    probability_of: dict[str, int] = field(default_factory=dict)  # the class of each of those maps
    unsigned: frozenset[LayerKey] = frozenset()  # the layers of 64 bits without a sign
    _boundaries: dict[Labels, Points] = field(default_factory=dict)
    _masked: dict[tuple[Labels, Labels], Labels] = field(default_factory=dict)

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

    @property
    def scored_pairs(self) -> list[tuple[PairKey, Pair]]:
        """Without those that have no labelled pixel here."""
        return [(key, pair) for key, pair in self.pairs.items() if not pair.expert.is_blank]

    def expert_boundary(self, pair: Pair) -> Points:
        return self._boundary(pair.expert, pair)

    def model_boundary(self, pair: Pair) -> Points:
        if (pair.model, pair.expert) not in self._masked:
            self._masked[pair.model, pair.expert] = pair.model.within(pair.expert)
        return self._boundary(self._masked[pair.model, pair.expert], None)

    def _boundary(self, labels: Labels, graded: Pair | None) -> Points:
        """Pairs and families that share a layer share its points, and with them their searches."""
        if labels in self._boundaries:
            return self._boundaries[labels]
        height, width = self.decided.shape[::-1] if self.transposed else self.decided.shape
        rows, columns, neighbours = boundary_pixels(labels.runs, height, width)
        grades = np.zeros_like(neighbours) if graded is None else _grade(graded, rows, columns, neighbours)
        if self.transposed:
            rows, columns = columns, rows
        rows += self.decided.top
        columns += self.decided.left
        return self._boundaries.setdefault(labels, Points(rows, columns, grades))


def _grade(pair: Pair, rows: Array, columns: Array, neighbours: Array) -> Array:
    grades = least_sure(pair.grades.runs, rows, columns, neighbours)
    if pair.boundary_grades is None:
        return grades
    given = least_sure(pair.boundary_grades.runs, rows, columns, np.zeros_like(neighbours))
    return np.where(given, given, grades)
