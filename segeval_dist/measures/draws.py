"""Bootstrap draws of a campaign's independent units: large cells, or whole images."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from segeval_dist.kernels.jit import Array
from segeval_dist.window import Cells

DRAWS = 2000
SEED = 2006
# Cells are merged as long as this many units remain: the larger they are, the less they depend on each other.
ENOUGH_UNITS = 15.5
# Beyond this many images, several are drawn as one.
MOST_UNITS = 2000

Key = str | tuple[str, str]  # a score, or a class and its score


class Resampled(NamedTuple):
    values: Array  # of each draw; NaN where the score is undefined
    units: float  # the effective number of units behind it


def effective(sizes: Array) -> Array:
    """How many equal units would give the same precision as these, along the first axis."""
    squares = (sizes.astype(np.float64) ** 2).sum(axis=0)
    return np.asarray(sizes.sum(axis=0).astype(np.float64) ** 2 / np.where(squares, squares, 1))


@dataclass(frozen=True)
class Draws:
    """The same for every model, so that their scores are paired."""

    units_of: Mapping[str, Array]  # by image: the unit of each cell; −1 for one with nothing to score
    units: int
    of_whole_images: bool

    @classmethod
    def of(cls, sizes: Mapping[str, tuple[Cells, Array]]) -> Self:
        """From each image's cells and how much each holds."""
        held = np.concatenate([np.empty(0), *(own for _, own in sizes.values())])
        for factor in (np.inf, 12, 6, 4, 3, 2.4, 2, 1.5, 1):
            groups = [_grouped(cells, factor) + at * 2**20 for at, (cells, _) in enumerate(sizes.values())]
            merged = np.concatenate([np.empty(0, np.int64), *groups])
            used = np.unique(merged[held > 0])
            if effective(np.bincount(used.searchsorted(merged[held > 0]), held[held > 0])) >= ENOUGH_UNITS:
                break
        units = np.where(np.isin(merged, used), used.searchsorted(merged) % MOST_UNITS, -1)
        by_image = np.split(units, np.cumsum([len(group) for group in groups])[:-1])
        whole = all(len(np.unique(group)) == 1 for group in groups)
        return cls(dict(zip(sizes, by_image, strict=False)), min(used.size, MOST_UNITS), whole)

    @cached_property
    def counts(self) -> Array:
        """How often each draw takes each unit."""
        return _draw(self.units)

    @cached_property
    def image_counts(self) -> dict[str, Array]:
        """Likewise for whole images, over which the averaged scores are drawn."""
        counts = _draw(min(len(self.units_of), MOST_UNITS))
        return {image: counts[:, at % MOST_UNITS] for at, image in enumerate(self.units_of)}

    def totals(self, by_unit: Array) -> Array:
        """A table of units × columns summed for each draw."""
        # For a small product, BLAS would wake threads that then spin while the next job needs the cores.
        is_small = by_unit.size * DRAWS < 1 << 24
        return np.asarray(np.einsum("du,uc->dc", self.counts, by_unit) if is_small else self.counts @ by_unit)

    def by_unit(self, by_cell: Mapping[tuple[str, str], Array], columns: int) -> Array:
        """Tables of cells × columns, given by image and expert, as one of units × columns."""
        sums = np.zeros((self.units + 1, columns))
        for (image, _), own in by_cell.items():
            np.add.at(sums, self.units_of[image], own)
        return sums[:-1]


def _grouped(cells: Cells, factor: float) -> Array:
    rows, columns = (np.arange(count) * max(round(count / factor), 1) // count for count in cells[:2])
    return np.asarray(rows[:, None] * cells.columns + columns).ravel()


def _draw(units: int) -> Array:
    taken = np.random.default_rng(SEED).integers(max(units, 1), size=(DRAWS, units))
    counts = np.bincount((taken + np.arange(DRAWS)[:, None] * units).ravel(), minlength=DRAWS * units)
    return counts.reshape(DRAWS, units).astype(np.float64)
