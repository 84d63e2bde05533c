"""The overlap table: how many pixels each expert value shares with each model value, by grade, cell and zone."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple, Self

import numpy as np

from segeval_dist.blocks.block import ZONES, Block, Pair, PairKey
from segeval_dist.blocks.labels import NONE, Labels, Samples
from segeval_dist.campaign.rules import MAX_CLASSES, Rules
from segeval_dist.errors import InputError
from segeval_dist.kernels.jit import Array
from segeval_dist.kernels.overlap import MIXED_SHIFT, count_overlap
from segeval_dist.kernels.runs import Runs, codes_at
from segeval_dist.kernels.strata import combine
from segeval_dist.kernels.tables import sum_by_key, sum_by_row
from segeval_dist.measures.family import Needs, Tallier, Tally
from segeval_dist.values import Json

# The columns of a key. PLACE is the cell; in the tally of other tile sizes, it is the size.
DRAWN, PREDICTED, GRADE, PLACE, ZONE = range(5)
# A table may list a key several times until it is this long.
LOOSE_ROWS = 5000
MOST_COUNTERS = 1 << 23


@dataclass(frozen=True)
class Overlap(Tally):
    keys: Array
    counts: Array  # of each key: its pixels, and those of them in mixed tiles
    overflowed: bool = False  # under `measures: all`, there were too many values to count

    @classmethod
    def empty(cls) -> Self:
        return cls(np.empty((0, 5), np.int64), np.empty((0, 2), np.int64))

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        keys, counts = np.concatenate([part.keys for part in parts]), np.concatenate([part.counts for part in parts])
        if len(keys) > LOOSE_ROWS:
            keys, counts = sum_by_row(np.ascontiguousarray(keys), np.ascontiguousarray(counts))
        return cls(keys, counts, any(part.overflowed for part in parts))

    @classmethod
    def stack(cls, parts: Iterable[Self]) -> Self:
        """For scoring, which does not mind a key listed twice."""
        tables = [cls.empty(), *parts]
        return cls(np.concatenate([own.keys for own in tables]), np.concatenate([own.counts for own in tables]))

    def without_cells(self) -> Self:
        """Summed over cells and zones."""
        keys = np.ascontiguousarray(self.keys * (np.arange(5) < PLACE))
        return type(self)(*sum_by_row(keys, np.ascontiguousarray(self.counts)), self.overflowed)

    def where(self, chosen: Array) -> Self:
        return replace(self, keys=self.keys[chosen], counts=self.counts[chosen])

    def pixels_by_class(self, only_right: bool = False) -> dict[int, int]:
        """By the expert's value."""
        chosen = self.where(self.keys[:, DRAWN] == self.keys[:, PREDICTED]) if only_right else self
        values, pixels = sum_by_key(chosen.keys[:, DRAWN].copy(), chosen.counts[:, 0].copy())
        return dict(sorted(zip(values.tolist(), pixels.tolist(), strict=True)))

    def scored(self, rules: Rules) -> Self:
        """The table keeps the unclassified even where they are ignored, for `coverage`."""
        return self.where(self.keys[:, PREDICTED] != NONE) if rules.ignore_unclassified else self

    def to_stored(self) -> Json:
        summed = self.without_cells()
        return {
            "expert_class": summed.keys[:, DRAWN].tolist(),
            "model_class": [None if value == NONE else value for value in summed.keys[:, PREDICTED].tolist()],
            "grade": summed.keys[:, GRADE].tolist(),
            "pixels": summed.counts[:, 0].tolist(),
            "pixels_in_mixed_tiles": summed.counts[:, 1].tolist(),
        }

    @classmethod
    def from_stored(cls, stored: Json) -> Self:
        keys = np.zeros((len(stored["pixels"]), 5), np.int64)
        keys[:, DRAWN] = stored["expert_class"]
        keys[:, PREDICTED] = [NONE if value is None else value for value in stored["model_class"]]
        keys[:, GRADE] = stored["grade"]
        return cls(keys, np.array([stored["pixels"], stored["pixels_in_mixed_tiles"]], np.int64).T)

    def sizes(self, cells: int) -> Array:
        return np.bincount(self.keys[:, PLACE], self.counts[:, 0], cells)


class _Strata(NamedTuple):
    """A model's runs, cut by cell and zone. Each has a row for each code."""

    runs: Runs
    predicted: Array
    cells: Array
    zones: Array


def tally_overlap(block: Block) -> dict[PairKey, Overlap]:
    strata = cache(lambda model: _stratify(block, model))
    tallies = {
        key: _count(key, pair, strata(pair.model), block.rules, block.rules.tile)
        for key, pair in block.all_pairs.items()
    }
    return tallies | {
        key: _count_samples(block, samples, model, block.rules.tile) for key, samples, model in block.point_pairs
    }


def tally_other_tiles(block: Block) -> dict[PairKey, Overlap]:
    by_key: dict[PairKey, list[Overlap]] = {}
    strata = cache(lambda model: _stratify(block, model))
    for tile in block.rules.other_tiles:
        tallies = {key: _count(key, pair, strata(pair.model), block.rules, tile) for key, pair in block.pairs.items()}
        tallies |= {key: _count_samples(block, samples, model, tile) for key, samples, model in block.point_pairs}
        for key, tally in tallies.items():
            tally.keys[:, PLACE] = tile
            by_key.setdefault(key, []).append(tally)
    return {key: Overlap.merge(tallies) for key, tallies in by_key.items()}


def _stratify(block: Block, model: Labels) -> _Strata:
    runs, predicted = model.runs, model.palette
    cells, zones = np.zeros(predicted.size, np.int64), np.full(predicted.size, NONE)
    if block.rules.cells.total > 1:
        runs, earlier, cells = combine(runs, block.cell_runs)
        predicted, zones = predicted[earlier], zones[earlier]
    if layer := block.layers.get(ZONES):
        runs, earlier, zone = combine(runs, layer.runs)
        predicted, cells, zones = predicted[earlier], cells[earlier], layer.palette[zone]
    return _Strata(runs, predicted, cells, zones)


def _count(key: PairKey, pair: Pair, strata: _Strata, rules: Rules, tile: int) -> Overlap:
    if max(pair.expert.palette.size, pair.model.palette.size) > MAX_CLASSES + 1:
        if rules.lenient:
            return replace(Overlap.empty(), overflowed=True)
        raise too_many_classes(f"model '{key.model or key.beside}' or the expert '{key.expert}'")
    parts = list(_count_layer(pair.expert, pair.grades, strata, len(rules.weights), tile))
    if pair.ignored is not None:
        parts += _count_layer(pair.ignored, pair.grades, strata, len(rules.weights), 1)
    return parts[0] if len(parts) == 1 else Overlap.merge(parts)


def _count_layer(expert: Labels, grades: Labels, strata: _Strata, graded: int, tile: int) -> Iterator[Overlap]:
    """In several goes if the counters for all strata would not fit. A spare one takes the others."""
    total, step = strata.predicted.size, max(MOST_COUNTERS // (expert.palette.size * (graded + 1)), 1)
    for first in range(0, total, step):
        runs, size = strata.runs, min(step, total - first)
        if size < total:
            runs = runs._replace(codes=np.minimum((runs.codes - first).view(np.uint32), size).view(np.int32))
        counts = np.zeros((expert.palette.size, size + 1, graded + 1), np.int64)
        count_overlap(expert.runs, runs, grades.runs, tile, counts)
        counts[0] = counts[:, size] = 0
        drawn, own, grade = filled = counts.nonzero()
        mixed, pixels = np.divmod(counts[filled], 1 << MIXED_SHIFT)
        own = own + first
        keys = [expert.palette[drawn], strata.predicted[own], grade, strata.cells[own], strata.zones[own]]
        yield Overlap(np.array(keys).T, np.array([pixels, mixed]).T)


def _count_samples(block: Block, samples: Samples, model: Labels, tile: int) -> Overlap:
    rows, columns, drawn, grades = samples
    zones = block.layers.get(ZONES) or Labels.uniform(block.window.shape)
    predicted, zone = (layer.palette[codes_at(layer.runs, rows, columns)] for layer in (model, zones))
    scored = (predicted != NONE) | (not block.rules.ignore_unclassified)
    tiles = np.unique(rows // tile << 32 | columns // tile, return_inverse=True)[1]
    classes_in = np.bincount(np.unique(np.array([tiles, drawn])[:, scored], axis=1)[0], minlength=tiles.size)
    cells = block.rules.cells.at(rows + block.window.top, columns + block.window.left)
    keys = np.array([drawn, predicted, grades, cells, zone]).T
    return Overlap(keys, np.array([np.ones_like(drawn), classes_in[tiles] > 1]).T)


def too_many_classes(owner: str) -> InputError:
    return InputError(
        f"The {owner} has more than {MAX_CLASSES} different values, too many for a confusion matrix. If they are "
        "region ids, leave `confusion`, `emeasure` and `experts` out of `measures`. If it is a continuous image, give "
        "it as the `sonar` or as a `probability`."
    )


OVERLAP = Tallier("overlap", Overlap, tally_overlap, Needs.LABELS)
OTHER_TILES = Tallier("overlap-at-other-tiles", Overlap, tally_other_tiles, Needs.LABELS)
