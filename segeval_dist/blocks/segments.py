"""Segments that span blocks. Each block numbers its own pieces, and they are matched once the image is whole."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from segeval_dist.blocks.frame import Frame
from segeval_dist.blocks.labels import NONE, Labels, Sides
from segeval_dist.errors import InputError
from segeval_dist.kernels.jit import Array
from segeval_dist.kernels.parts import connected_parts, roots
from segeval_dist.kernels.runs import Runs, masked
from segeval_dist.kernels.sides import LENGTH, VALUE
from segeval_dist.kernels.tables import factorise
from segeval_dist.window import Window

MOST_PIECES = 20_000_000


class Pieces(NamedTuple):
    """One block's pieces of a layer's segments. Their codes count from 1."""

    window: Window
    values: Array  # as in a palette, with NONE for the unclassified
    firsts: Array | None  # of connected pieces: the first pixel, as `row << 32 | column`
    sides: Sides | None  # whose values are the codes


def with_unclassified(model: Labels, domain: Labels) -> Labels:
    """The model within the domain, with its unclassified pixels as one more value."""
    if not model.has_gaps:
        return model.within(domain)
    runs = model.runs._replace(codes=model.runs.codes + 1)
    return Labels(masked(runs, domain.runs, False) if domain.has_gaps else runs, np.append(NONE, model.palette))


def cut_pieces(labels: Labels, window: Window, connected: bool, with_sides: bool) -> tuple[Runs, Pieces]:
    runs, values, firsts = labels.runs, labels.palette[1:], None
    if connected:
        codes, of, firsts = connected_parts(runs)
        runs, values, firsts = runs._replace(codes=codes), labels.palette[of], firsts + (window.top << 32 | window.left)
    sides = Labels(runs, np.arange(values.size + 1)).sides() if with_sides else None
    return runs, Pieces(window, values, firsts, sides)


def refuse_many(pieces: int, frame: Frame) -> None:
    """A small part has a lower limit, or many such parts would fill the memory before they were added up."""
    is_small = 10 * frame.window.area < Window.of(frame.image).area
    if pieces > (most := MOST_PIECES // 5 if is_small else MOST_PIECES):
        raise InputError(
            f"A layer has more than {most:,} regions{' in under a tenth of its image' * is_small}, too many for "
            "`partition` and `homogeneity`. Leave those out of `measures`, "
            f"{'raise --block, ' * is_small}or remove the layer's speckle."
        )


class Segments(NamedTuple):
    total: int
    # For each block, the segment of each code, with −1 for code 0. Some segments may have no pixel.
    numbers: list[Array]


def match_pieces(
    blocks: Sequence[Pieces], connected: bool, rank: Array | None = None, unsigned: bool = False
) -> Segments:
    """Segments are numbered in order of value, the unclassified first, and then of first pixel.

    `rank` gives the order of class indices; `unsigned` says that values below 0 stand for those from 2^63 up.
    """
    values, firsts = (
        np.concatenate([block.values for block in blocks]),
        np.cumsum([0, *(block.values.size for block in blocks)]),
    )
    distinct, of = factorise(values)
    known = distinct != NONE
    keys = distinct.view(np.uint64) if unsigned else distinct if rank is None else rank[distinct * known]
    places = np.empty(distinct.size, np.int64)
    places[np.lexsort((keys, known))] = np.arange(distinct.size)
    numbers, count = places[of], distinct.size
    if connected:
        links = np.concatenate([np.empty((2, 0), np.int64), *_links(blocks, firsts)], axis=1)
        parts = roots(values.size, *links[:, values[links[0]] == values[links[1]]])
        starts = np.concatenate([block.firsts for block in blocks if block.firsts is not None])
        np.minimum.at(starts, parts, starts.copy())
        heads = np.flatnonzero(parts == np.arange(parts.size))
        numbers[heads[np.lexsort((starts[heads], numbers[heads]))]] = np.arange(heads.size)
        numbers, count = numbers[parts], heads.size
    return Segments(count, [np.append(-1, numbers[firsts[at] : firsts[at + 1]]) for at in range(len(blocks))])


def _links(blocks: Sequence[Pieces], firsts: Array) -> Iterator[Array]:
    """The pieces, numbered through all blocks, that face each other across a seam."""
    at_corner = {block.window[:2]: at for at, block in enumerate(blocks)}
    for at, block in enumerate(blocks):
        top, left, bottom, right = block.window
        for corner, own, facing in (((bottom, left), "bottom", "top"), ((top, right), "right", "left")):
            if (other := at_corner.get(corner)) is not None:
                lines = getattr(block.sides, own), getattr(blocks[other].sides, facing)
                ends = [line[:, LENGTH].cumsum() for line in lines]
                cuts = np.concatenate(ends)
                codes = np.array([line[end.searchsorted(cuts), VALUE] for line, end in zip(lines, ends, strict=True)])
                yield codes[:, codes.all(axis=0)] - 1 + firsts[[[at], [other]]]
