"""All the layers of one block, and each model paired with each expert."""

from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property, reduce
from itertools import permutations, product
from typing import NamedTuple

import numpy as np

from segeval_dist.blocks.labels import Amounts, Labels, Samples
from segeval_dist.blocks.points import Points
from segeval_dist.campaign.rules import Rules
from segeval_dist.kernels.boundary_pixels import boundary_pixels, least_sure
from segeval_dist.kernels.jit import Array
from segeval_dist.kernels.runs import Runs, codes_at, encode
from segeval_dist.window import Window


class Role(StrEnum):
    SONAR = "sonar"
    ZONES = "zones"
    MODEL = "prediction"
    EXPERT = "expert"
    GRADES = "grades"
    BOUNDARY_GRADES = "boundary_grades"
    MUST_LINK = "must_link"
    CANNOT_LINK = "cannot_link"
    # Where an expert's shared labels are another image's to score for one model; see `layers.sharing`.
    ELSEWHERE = "elsewhere"


class LayerKey(NamedTuple):
    role: Role
    name: str  # of the model or the expert
    expert: str | None = None  # whose labels are scored ELSEWHERE

    def __str__(self) -> str:
        if self.role in FURTHER:
            return f"{self.role} of '{self.name}'"
        return str(self.role) if self.role in (Role.SONAR, Role.ZONES) else f"{self.role} '{self.name}'"


SONAR = LayerKey(Role.SONAR, "sonar")
ZONES = LayerKey(Role.ZONES, "zones")
LINKS = (Role.MUST_LINK, Role.CANNOT_LINK)

# An expert's layers besides the labels.
FURTHER = (Role.GRADES, Role.BOUNDARY_GRADES, *LINKS)
# The layers that are named after a model.
OF_MODELS = (Role.MODEL, Role.ELSEWHERE)


class PairKey(NamedTuple):
    model: str
    expert: str
    # For the human ceiling: only the pixels that this other expert labelled too. With no model, it is the model.
    beside: str = ""


class Pair(NamedTuple):
    model: Labels
    # Under `unclassified: ignore`, only the pixels that this model classified.
    expert: Labels
    ignored: Labels | None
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
    area_experts: int = 0  # in the whole image
    unsigned: frozenset[LayerKey] = frozenset()  # the layers of 64 bits without a sign
    _boundaries: dict[tuple[Labels, bool], Points] = field(default_factory=dict)
    _masked: dict[tuple[Labels, Labels], Labels] = field(default_factory=dict)

    @property
    def is_blank(self) -> bool:
        return not self.layers

    def named(self, role: Role) -> dict[str, Labels]:
        return {key.name: labels for key, labels in self.layers.items() if key.role is role}

    def scored_here(self, labels: Labels, model: str, expert: str) -> Labels:
        """An expert's labels, without those that another image scores this model on."""
        elsewhere = self.layers.get(LayerKey(Role.ELSEWHERE, model, expert))
        return labels if elsewhere is None else labels.outside(elsewhere)

    @cached_property
    def labels_among_experts(self) -> dict[str, Labels]:
        """Each expert's labels, without the pixels that all models are scored on in another image."""
        experts = self.named(Role.EXPERT)
        if not any(key.role is Role.ELSEWHERE for key in self.layers):
            return experts
        models = self.named(Role.MODEL)
        scored = [self.scored_here(labels, model, expert) for expert, labels in experts.items() for model in models]
        return {expert: labels.outside(reduce(Labels.outside, scored, labels)) for expert, labels in experts.items()}

    @cached_property
    def point_pairs(self) -> list[tuple[PairKey, Samples, Labels]]:
        """Each model's labels, with each expert's points that it is scored on here."""
        pairs = []
        for (expert, samples), (model, predicted) in product(self.samples.items(), self.named(Role.MODEL).items()):
            if elsewhere := self.layers.get(LayerKey(Role.ELSEWHERE, model, expert)):
                samples = samples.where(codes_at(elsewhere.runs, samples.rows, samples.columns) == 0)
            if samples.rows.size:
                pairs.append((PairKey(model, expert), samples, predicted))
        return pairs

    @cached_property
    def pairs(self) -> dict[PairKey, Pair]:
        pairs = {}
        for expert, labels in self.named(Role.EXPERT).items():
            for model, predicted in self.named(Role.MODEL).items():
                drawn = self.scored_here(labels, model, expert)
                scored = drawn.within(predicted) if self.rules.ignore_unclassified else drawn
                ignored = None if scored is drawn else drawn.outside(predicted)
                pairs[PairKey(model, expert)] = Pair(predicted, scored, ignored, *self._grades(expert))
        return pairs

    @cached_property
    def all_pairs(self) -> dict[PairKey, Pair]:
        """With those of the human ceiling, where it is asked for."""
        pairs, models = dict(self.pairs), self.named(Role.MODEL)
        experts = self.labels_among_experts if self.rules.ceiling else {}
        for (expert, drawn), (beside, other) in permutations(experts.items(), 2):
            # So that all are scored on the same pixels, those that any model may ignore are left out for all.
            shared = reduce(
                Labels.within, models.values() if self.rules.ignore_unclassified else (), drawn.within(other)
            )
            stand_in = {"": other} if self.rules.among_experts else {}
            for model, predicted in () if shared.is_blank else (stand_in | models).items():
                scored = self.scored_here(shared, model, expert)
                pairs[PairKey(model, expert, beside)] = Pair(predicted, scored, None, *self._grades(expert))
        return pairs

    @cached_property
    def cell_runs(self) -> Runs:
        rows, columns = (np.arange(part.start, part.stop) for part in self.window.slices)
        _, ends, across = encode(self.rules.cells.at(rows[:1, None] * 0, columns))
        codes = self.rules.cells.at(rows[:, None], columns[:1] * 0) + across
        return Runs(
            np.arange(rows.size + 1, dtype=np.uint32) * np.uint32(ends.size), np.tile(ends, rows.size), codes.ravel()
        )

    def _grades(self, expert: str) -> tuple[Labels, Labels | None]:
        return self.layers[LayerKey(Role.GRADES, expert)], self.layers.get(LayerKey(Role.BOUNDARY_GRADES, expert))

    @property
    def scored_pairs(self) -> list[tuple[PairKey, Pair]]:
        """Without those that have no labelled pixel here."""
        return [(key, pair) for key, pair in self.all_pairs.items() if not pair.expert.is_blank]

    def expert_boundary(self, pair: Pair) -> Points:
        return self._boundary(pair.expert, pair)

    def model_boundary(self, pair: Pair) -> Points:
        if (pair.model, pair.expert) not in self._masked:
            self._masked[pair.model, pair.expert] = pair.model.within(pair.expert)
        return self._boundary(self._masked[pair.model, pair.expert], None)

    def _boundary(self, labels: Labels, graded: Pair | None) -> Points:
        """Pairs and families that share a layer share its points, and with them their searches."""
        # An expert in a model's place needs no grades, so it does not share the points that have them.
        if (key := (labels, graded is None)) in self._boundaries:
            return self._boundaries[key]
        height, width = self.decided.shape[::-1] if self.transposed else self.decided.shape
        rows, columns, neighbours = boundary_pixels(labels.runs, height, width)
        grades = np.zeros_like(neighbours) if graded is None else _grade(graded, rows, columns, neighbours)
        if self.transposed:
            rows, columns = columns, rows
        rows += self.decided.top
        columns += self.decided.left
        return self._boundaries.setdefault(key, Points(rows, columns, grades))


def _grade(pair: Pair, rows: Array, columns: Array, neighbours: Array) -> Array:
    grades = least_sure(pair.grades.runs, rows, columns, neighbours)
    if pair.boundary_grades is None:
        return grades
    given = least_sure(pair.boundary_grades.runs, rows, columns, np.zeros_like(neighbours))
    return np.where(given, given, grades)
