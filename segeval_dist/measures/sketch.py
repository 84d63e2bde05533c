"""A small map of where each model is wrong, for people to look at. No score comes from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import isqrt
from typing import NamedTuple, Self

import numpy as np

from segeval_dist.blocks.block import Block, Pair, PairKey, Role
from segeval_dist.blocks.frame import Frame
from segeval_dist.blocks.labels import NONE, Labels, Samples
from segeval_dist.campaign.rules import MAX_CLASSES, Rules
from segeval_dist.kernels.errors import weigh_errors
from segeval_dist.kernels.jit import Array
from segeval_dist.kernels.runs import codes_at
from segeval_dist.measures.family import Needs, Tallier, Tally
from segeval_dist.window import Window

# Weights are whole multiples of one part in this many, so that a cell without error holds exactly 0.
UNIT = 6 << 20
PLACE_SIDE = 192
MOST_PLACES = 8
# The columns of a spot: a pixel at which a mistake is common, and how many pixels around it have that mistake.
DRAWN, PREDICTED, PIXELS, ROW, COLUMN = range(5)
SPOT_SIDE = 128
SPOTS_PER_MISTAKE = 3


class Place(NamedTuple):
    wrong: float  # in weighted pixels
    share: float
    window: Window


@dataclass(frozen=True)
class Sketch(Tally):
    pieces: tuple[tuple[Window, Array], ...]  # cells, with the labelled and the wrong weight of each
    spots: Array
    # Once the image is whole, these replace the pieces. A cell is 0 without labels, and from 1 to 255 by its error.
    shares: Array | None = None
    places: tuple[Place, ...] = ()

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        pieces = tuple(piece for part in parts for piece in part.pieces)
        return replace(parts[0], pieces=pieces, spots=_best(np.concatenate([part.spots for part in parts])))

    def settle(self, frame: Frame, rules: Rules) -> Self:
        if not self.pieces or (len(self.pieces) == 1 and not frame.is_whole):
            return self
        cells = frame.window.coarsened((rules.sketch_step,) * 2)
        sums = np.zeros((2, *cells.shape), np.float32)
        for window, own in self.pieces:
            sums[:, *window.within(cells).slices] += own
        if not frame.is_whole:
            return replace(self, pieces=((cells, sums),))
        labelled, wrong = sums
        shares = ((1 + np.ceil(254 * wrong / np.where(labelled, labelled, 1)).clip(max=254)) * (labelled > 0)).astype(
            "u1"
        )
        return type(self)((), self.spots, shares, _worst(sums, rules.sketch_step, frame.window))


def weigh(block: Block, model: str, step: int) -> tuple[Array, Array]:
    """The labelled and the wrong weight of each cell that the block touches, over all experts; and the spots."""
    window, weights = block.window, np.array([0, *(max(round(own * UNIT), 1) for own in block.rules.weights)])
    sums, spots = np.zeros((2, *window.coarsened((step, step)).shape), np.int64), [np.empty((0, 5), np.int64)]
    cells = step, window.top % step, window.left % step
    for key, pair in block.pairs.items():
        if key.model == model and max(pair.expert.palette.size, pair.model.palette.size) <= MAX_CLASSES + 1:
            spots.append(_weigh_pair(pair, weights, cells, sums))
    for key, samples, predicted in block.point_pairs:
        if key.model == model:
            spots.append(_weigh_samples(samples, predicted, block.rules, weights, cells, sums))
    return sums / UNIT, np.concatenate(spots) + np.array([0, 0, 0, window.top, window.left])


def _weigh_pair(pair: Pair, weights: Array, cells: tuple[int, int, int], sums: Array) -> Array:
    drawn, predicted = pair.expert.palette, pair.model.palette
    matches = drawn[:, None] == predicted
    same = np.where(matches.any(axis=1), matches.argmax(axis=1), -1)
    # With many classes the squares are larger, so that their table stays small.
    side = SPOT_SIDE * (isqrt(matches.size // 256) + 1)
    own, squares = weigh_errors((pair.expert.runs, pair.model.runs, pair.grades.runs), same, weights, cells, side)
    sums += own
    squares = squares.reshape(-1, *squares.shape[2:])
    best = np.take_along_axis(squares, squares[..., :1].argmax(axis=0)[None], 0)[0]
    best[0] = 0
    rows, columns = (best[..., 0] * ~matches[:, : best.shape[1]]).nonzero()
    pixels, places = best[rows, columns].T
    return np.array([drawn[rows], predicted[columns], pixels, places >> 32, places & 0xFFFFFFFF]).T


def _weigh_samples(
    samples: Samples, model: Labels, rules: Rules, weights: Array, cells: tuple[int, int, int], sums: Array
) -> Array:
    (rows, columns, drawn, grades), (step, top, left) = samples, cells
    predicted = model.palette[codes_at(model.runs, rows, columns)]
    counted = weights[grades] * ((predicted != NONE) | (not rules.ignore_unclassified))
    for own, amounts in zip(sums, (counted, wrong := counted * (drawn != predicted)), strict=True):
        np.add.at(own, ((rows + top) // step, (columns + left) // step), amounts)
    return np.column_stack([drawn, predicted, np.ones_like(drawn), rows, columns]).compress(wrong > 0, axis=0)


def _best(spots: Array) -> Array:
    """The largest of each mistake, no two of them neighbours."""
    spots = spots[
        np.lexsort((spots[:, COLUMN], spots[:, ROW], -spots[:, PIXELS], spots[:, PREDICTED], spots[:, DRAWN]))
    ]
    kept = []
    for _ in range(SPOTS_PER_MISTAKE):
        is_first = np.ones(len(spots), np.bool_)
        is_first[1:] = (spots[1:, :PIXELS] != spots[:-1, :PIXELS]).any(axis=1)
        kept.append(spots[is_first])
        spots = spots[np.abs(spots[:, ROW:] - kept[-1][is_first.cumsum() - 1, ROW:]).max(axis=1) > 2 * SPOT_SIDE]
    return np.concatenate(kept)


def _worst(sums: Array, step: int, image: Window) -> tuple[Place, ...]:
    """The windows that hold the most error, without overlap."""
    high, wide = (min(-(-PLACE_SIDE // step), side) for side in sums.shape[1:])
    reached = np.pad(sums[1].cumsum(axis=0, dtype=np.float64).cumsum(axis=1), ((1, 0), (1, 0)))
    boxes = reached[high:, wide:] - reached[:-high, wide:] - reached[high:, :-wide] + reached[:-high, :-wide]
    places = []
    for _ in range(MOST_PLACES):
        # Of equal windows the middle one, which has a lone patch at its centre.
        equal = np.flatnonzero(boxes >= boxes.max() - 1e-6)
        rows, columns = np.unravel_index(equal, boxes.shape)
        at = np.argmin(np.abs(rows - np.median(rows)) + np.abs(columns - np.median(columns)))
        top, left = int(rows[at]), int(columns[at])
        labelled, wrong = sums[:, top : top + high, left : left + wide].sum(axis=(1, 2)).tolist()
        if not wrong or boxes[top, left] < 0:
            break
        window = Window(top * step, left * step, (top + high) * step, (left + wide) * step).overlap(image)
        places.append(Place(wrong, wrong / labelled, window))
        boxes[max(top - high + 1, 0) : top + high, max(left - wide + 1, 0) : left + wide] = -1
    return tuple(places)


def tally(block: Block) -> dict[PairKey, Sketch]:
    step, tallies = block.rules.sketch_step, {}
    for model in block.named(Role.MODEL) if block.pairs or block.samples else ():
        sums, spots = weigh(block, model, step)
        piece = block.window.coarsened((step, step)), sums.astype(np.float32)
        tallies[PairKey(model, "")] = Sketch((piece,), spots if block.has_neighbours else _best(spots))
    return tallies


SKETCH = Tallier("sketch", Sketch, tally, Needs.LABELS)
