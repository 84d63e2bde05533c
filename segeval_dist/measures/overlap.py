"""The overlap table: how many pixels each expert value shares with each model value, at each grade."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from segeval_dist.blocks.block import Block, Pair, PairKey, Role
from segeval_dist.blocks.labels import NONE, Labels, Samples
from segeval_dist.campaign.rules import MAX_CLASSES, Rules
from segeval_dist.errors import InputError
from segeval_dist.kernels.jit import Array
from segeval_dist.kernels.overlap import MIXED_SHIFT, count_overlap
from segeval_dist.kernels.runs import codes_at
from segeval_dist.measures.family import Needs, Tallier, Tally


@dataclass(frozen=True)
class Overlap(Tally):
    cells: Array  # a row for each cell that is not empty: expert value, model value, grade
    counts: Array  # its pixels, and those of them in mixed tiles
    ignored: int  # labelled pixels that `unclassified: ignore` left out
    overflowed: bool = False  # under `measures: all`, there were too many values to count

    @classmethod
    def empty(cls, rules: Rules) -> Self:
        return cls(np.empty((0, 3), np.int64), np.empty((0, 2), np.int64), 0)

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        cells = np.concatenate([part.cells for part in parts])
        counts = np.concatenate([part.counts for part in parts])
        if len(cells):
            order = np.lexsort(cells.T)
            cells = cells[order]
            firsts = np.flatnonzero(np.append(True, (cells[1:] != cells[:-1]).any(axis=1)))
            cells, counts = cells[firsts], np.add.reduceat(counts[order], firsts)
        return cls(cells, counts, sum(part.ignored for part in parts), any(part.overflowed for part in parts))


def tally_overlap(block: Block) -> dict[PairKey, Overlap]:
    areas = {key: _count(key, pair, block.rules) for key, pair in block.pairs.items()}
    return areas | {
        PairKey(model, expert): _count_samples(samples, predicted, block.rules)
        for expert, samples in block.samples.items()
        for model, predicted in block.named(Role.MODEL).items()
    }


def _count_samples(samples: Samples, model: Labels, rules: Rules) -> Overlap:
    predicted = model.palette[codes_at(model.runs, samples.rows, samples.columns)]
    scored = (predicted != NONE) | (not rules.ignore_unclassified)
    rows, columns, drawn, grades = (column[scored] for column in samples)
    tiles = np.unique(rows // rules.tile << 32 | columns // rules.tile, return_inverse=True)[1]
    classes_in = np.bincount(np.unique(np.array([tiles, drawn]), axis=1)[0])
    cells, counts = (
        np.array([drawn, predicted[scored], grades]).T,
        np.array([np.ones_like(drawn), classes_in[tiles] > 1]).T,
    )
    return Overlap.merge([Overlap(cells, counts, int((~scored).sum()))])


def _count(key: PairKey, pair: Pair, rules: Rules) -> Overlap:
    expert, model = pair.expert, pair.model
    if max(expert.palette.size, model.palette.size) > MAX_CLASSES + 1:
        if rules.lenient:
            return replace(Overlap.empty(rules), overflowed=True)
        raise too_many_classes(f"model '{key.model}' or the expert '{key.expert}'")
    counts = np.zeros((expert.palette.size, model.palette.size, len(rules.weights) + 1), np.int64)
    count_overlap(expert.runs, model.runs, pair.grades.runs, rules.tile, counts)
    counts[0] = 0
    drawn, predicted, grades = filled = counts.nonzero()
    cells = np.array([expert.palette[drawn], model.palette[predicted], grades]).T
    mixed, pixels = np.divmod(counts[filled], 1 << MIXED_SHIFT)
    return Overlap(cells, np.array([pixels, mixed]).T, pair.ignored)


def too_many_classes(owner: str) -> InputError:
    return InputError(
        f"The {owner} has more than {MAX_CLASSES} different values, too many for a confusion matrix. If they are "
        "region ids, leave `confusion` and `emeasure` out of `measures`."
    )


OVERLAP = Tallier("overlap", tally_overlap, Needs.LABELS)
