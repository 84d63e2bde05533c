"""Training examples: labelled cells drawn evenly from the training images, whatever their size and their blocks."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from math import isqrt
from typing import NamedTuple

import numpy as np

from segeval_dist.blocks.block import FURTHER, Block, LayerKey, Role
from segeval_dist.campaign import Rules
from segeval_dist.engine.runners import Runner, run_each
from segeval_dist.errors import InputError
from segeval_dist.kernels.jit import Array
from segeval_dist.kernels.strata import combine, sum_by_tile
from segeval_dist.lab.making import Cells
from segeval_dist.lab.noise import white_noise
from segeval_dist.layers.image import Image
from segeval_dist.prepare.patches import each_patch
from segeval_dist.window import Window

# Of one block's table of cells and classes.
MOST_MASSES = 1 << 22


class Examples(NamedTuple):
    lots: Array  # the lowest are kept
    places: Array  # the image's number, and the cell's row and column
    masses: Array  # by class: its share of the cell times the certainty, summed over the experts

    @classmethod
    def lowest(cls, parts: Iterable[Examples], most: int, classes: int) -> Examples:
        kept = cls(np.empty(0), np.empty((0, 3), np.int64), np.empty((0, classes)))
        for part in parts:
            lots, places, masses = (np.concatenate(both) for both in zip(kept, part, strict=True))
            order = np.lexsort((*places.T, lots))[:most]
            kept = cls(lots[order], places[order], masses[order])
        return kept


def with_experts(image: Image, experts: Sequence[str]) -> Image:
    """Only these, or all if none is named."""
    theirs = (Role.EXPERT, *FURTHER)
    layers = {
        key: own for key, own in image.layers.items() if key.role not in theirs or key.name in (experts or [key.name])
    }
    return replace(image, layers=layers)


def draw(runner: Runner, images: Sequence[Image], rules: Rules, cell: int, most: int) -> Examples:
    classes = len(rules.classes or ())
    kept = Examples.lowest([], most, classes)
    for number, whole in enumerate(images):
        drawn = {key: layer for key, layer in whole.layers.items() if key.role in (Role.EXPERT, Role.GRADES)}
        image, work = replace(whole, layers=drawn, models=()), partial(_draw_patch, rules, cell, most, number)
        kept = Examples.lowest(chain([kept], each_patch(runner, image, cell, work)), most, classes)
    if not kept.lots.size:
        raise InputError("The training images have no labelled pixel. Check their experts, or choose other images.")
    return kept


def collect(runner: Runner, examples: Examples, sources: Sequence[Cells], side: int) -> list[Array]:
    """For each array that the sources give, its values at the examples. `side` cells are read at a time."""
    groups = defaultdict(list)
    for at, (number, row, column) in enumerate(examples.places.tolist()):
        groups[number, row // side, column // side].append(at)
    reads = []
    for (number, row, column), members in groups.items():
        source = sources[number]
        window = Window.of((side, side)).shifted(row * side, column * side).overlap(Window.of(source.shape))
        reads.append(partial(_values_at, source.cut(window), window, examples.places[members, 1:] - window[:2]))
    order = np.concatenate(list(groups.values())).argsort()
    return [np.concatenate(own)[order] for own in zip(*run_each(runner, reads), strict=True)]


def _values_at(source: Cells, window: Window, cells: Array) -> list[Array]:
    (arrays,) = source.read(window, [window])
    return [array[*cells.T] for array in arrays]


def _draw_patch(rules: Rules, cell: int, most: int, number: int, image: Image, patch: Window) -> Examples:
    classes = len(rules.classes or ())
    side = cell * max(min(isqrt(MOST_MASSES // classes), 2048 // cell), 1)
    blocks = image.blocks(patch, patch.parts((side, side)), rules)
    return Examples.lowest((_draw_block(block, cell, most, number) for block in blocks), most, classes)


def _draw_block(block: Block, cell: int, most: int, number: int) -> Examples:
    cells, weights = block.window.coarsened((cell, cell)), block.rules.weight_of
    masses = np.zeros((*cells.shape, len(block.rules.classes or ())))
    for name, drawn in block.named(Role.EXPERT).items():
        runs, label, grade = combine(drawn.runs, block.layers[LayerKey(Role.GRADES, name)].runs)
        slots, amounts = np.maximum(drawn.palette[label], 0), weights[grade] * (label > 0) / cell**2
        masses += sum_by_tile(runs, 0, block.window.shape[0], cell, slots, amounts, masses.shape[2])
    # A point speaks for its whole cell.
    for rows, columns, values, grades in block.samples.values():
        np.add.at(masses, (rows // cell, columns // cell, values), weights[grades])
    rows, columns = np.nonzero(masses.any(axis=2))
    lots = white_noise([number], cells)[rows, columns]
    kept = lots <= np.partition(lots, most)[most] if lots.size > most else slice(None)
    rows, columns = rows[kept], columns[kept]
    return Examples(
        lots[kept], np.column_stack([rows * 0 + number, rows + cells.top, columns + cells.left]), masses[rows, columns]
    )
