"""The settings that decide a score."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from segeval_dist.window import Cells

MAX_CLASSES = 1000
MAX_GRADES = 100
MAX_TILE = 4096
ONE_CELL = Cells()


@dataclass(frozen=True)
class Rules:
    classes: tuple[str, ...] | None  # None where the stored values stand for themselves
    weights: tuple[Fraction, ...]  # of grades 1, 2, …
    tile: int = 32
    ignore_unclassified: bool = False
    equal_images: bool = False
    connected: bool = False
    tolerance: float = 2.0
    dist: str = "manhattan"
    value_range: tuple[float, float] | None = None
    class_ranks: tuple[int, ...] = ()  # each class's place in the order of the stored codes
    other_tiles: tuple[int, ...] = ()
    ceiling: bool = False  # whether each expert is also scored as a model
    among_experts: bool = True  # False where the ceiling's tallies that need no model are known already
    cells: Cells = ONE_CELL  # of the image at hand
    sketch_step: int = 0  # the side of a cell of the image's sketch, where one is made
    lenient: bool = False  # under `measures: all`: a family that turns out impossible is left out

    def class_name(self, label: int) -> str:
        """Of a value in a palette."""
        return str(label) if self.classes is None else self.classes[label]

    @property
    def weight_of(self) -> NDArray[np.float64]:
        """Indexed by a grade's code, with 0 for no grade."""
        return np.array([0, *self.weights], np.float64)
