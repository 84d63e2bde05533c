"""The partition family: whether the model groups pixels as the expert does, whatever the groups are called."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from segeval_dist.blocks.block import Block, LayerKey, Pair, PairKey, Role
from segeval_dist.blocks.frame import Frame
from segeval_dist.blocks.labels import Labels
from segeval_dist.blocks.segments import Pieces, Segments, cut_pieces, match_pieces, refuse_many, with_unclassified
from segeval_dist.campaign.rules import Rules
from segeval_dist.kernels.jit import Array
from segeval_dist.kernels.runs import Runs
from segeval_dist.kernels.tables import shared_pixels, sum_by_key
from segeval_dist.measures.family import (
    Needs,
    Score,
    Tallier,
    Tally,
    averaged_family,
)
from segeval_dist.measures.partition_scores import Table, Tables
from segeval_dist.values import Json


def _score(key: str, meaning: str, low: int, high: int | None, best: int, source: str, shown: bool = False) -> Score:
    return Score(key, meaning, low, high, best, pooled=False, in_summary=shown, source=source)


SCORES = (
    _score("rand", "The share of pairs of pixels that both sides put together, or both apart", 0, 1, 1, "Rand 1971"),
    _score("adjusted_rand", "`rand` beyond chance", -1, 1, 1, "Hubert and Arabie 1985", True),
    _score("hubert", "Agreeing pairs less disagreeing ones: 2·`rand` − 1", -1, 1, 1, "Hubert and Arabie 1985"),
    _score("vi", "Variation of information, in bits: `vi_split` + `vi_merge`", 0, None, 0, "Meilă 2003", True),
    _score("vi_split", "How much the model splits the expert's segments, in bits", 0, None, 0, "Meilă 2003"),
    _score("vi_merge", "How much the model merges the expert's segments, in bits", 0, None, 0, "Meilă 2003"),
    _score("gce", "Global consistency error: 0 if either side refines the other", 0, 1, 0, "D. Martin et al. 2001"),
    _score("covering", "Each expert segment's best IoU, weighted by its area", 0, 1, 1, "Arbeláez et al. 2011", True),
    _score("vinet", "The share of pixels left once segments are paired off by overlap", 0, 1, 0, "Vinet 1991"),
    _score("wl_rand", "`rand` on only the pairs that weak labels decide", 0, 1, 1, "Stewart et al. 2021", True),
)


class Crossing(NamedTuple):
    """Within one block: the pieces of an expert's layer and of the model, and the pixels that they share."""

    drawn: Pieces
    predicted: Pieces
    cells: Array  # as `kernels.tables.shared_pixels` gives them
    counts: Array


@dataclass(frozen=True)
class Crossings(Tally):
    """Of each block, by the expert's layer."""

    crossings: dict[Role, tuple[Crossing, ...]] = field(default_factory=dict)
    unsigned: tuple[bool, bool] = (False, False)  # whether the expert's and the model's values are uint64

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        crossings = {role: tuple(c for part in parts for c in part.crossings[role]) for role in parts[0].crossings}
        return cls(crossings, parts[0].unsigned)

    def settle(self, frame: Frame, rules: Rules) -> Self:
        for own in self.crossings.values():
            refuse_many(sum(max(block.drawn.values.size, block.predicted.values.size) for block in own), frame)
        return self

    def tables(
        self, connected: bool, rank: Array | None, adapt: Callable[[Table, Array], Table] | None = None
    ) -> Tables:
        """Of a whole image. `adapt` is given each table, with a column for each of the model's values."""
        models = {role: self._segments(role, 1, connected and not adapt, rank) for role in self.crossings}

        def table(role: Role, by_parts: bool) -> Table:
            own = _table(self.crossings[role], self._segments(role, 0, by_parts, rank), models[role])
            return adapt(own, _values(self.crossings[role], models[role])) if adapt else own

        main = table(Role.EXPERT, connected)
        # Without layers of links, the expert's connected parts must be kept whole and their classes apart.
        must_link, cannot_link = (
            table(role, False) if role in self.crossings else main if parts == connected else table(Role.EXPERT, parts)
            for role, parts in ((Role.MUST_LINK, True), (Role.CANNOT_LINK, False))
        )
        return Tables(main, must_link, cannot_link)

    def _segments(self, role: Role, side: int, connected: bool, rank: Array | None) -> Segments:
        pieces: list[Any] = [crossing[side] for crossing in self.crossings[role]]
        is_links = side == 0 and role is not Role.EXPERT
        return match_pieces(pieces, connected, None if is_links else rank, self.unsigned[side] and rank is None)


@dataclass(frozen=True)
class Partition(Crossings):
    """Once the image is whole, only its scores, so that the tables stay on the cluster."""

    labelled: int = 0
    scores: dict[str, float] = field(default_factory=dict)

    def settle(self, frame: Frame, rules: Rules) -> Self:
        super().settle(frame, rules)
        if not frame.is_whole or not self.crossings:
            return self
        tables = self.tables(rules.connected, None if rules.classes is None else np.array(rules.class_ranks))
        return type(self)(labelled=tables.labelled, scores=tables.scores())

    def to_stored(self) -> Json:
        return {"pixels": self.labelled, "scores": self.scores}

    @classmethod
    def from_stored(cls, stored: Json) -> Self:
        return cls(labelled=stored["pixels"], scores=stored["scores"])


def _values(crossings: Sequence[Crossing], predicted: Segments) -> Array:
    values = np.empty(predicted.total, np.int64)
    for block, numbers in zip(crossings, predicted.numbers, strict=True):
        values[numbers[1:]] = block.predicted.values
    return values


def _table(crossings: Sequence[Crossing], drawn: Segments, predicted: Segments) -> Table:
    blocks = zip(crossings, drawn.numbers, predicted.numbers, strict=True)
    keys = [rows[block.cells >> 32] << 32 | columns[block.cells & 0xFFFFFFFF] for block, rows, columns in blocks]
    cells, counts = sum_by_key(np.concatenate(keys), np.concatenate([block.counts for block in crossings]))
    return Table(cells >> 32, cells & 0xFFFFFFFF, counts)


def tally[Kind: Crossings](kind: type[Kind], block: Block) -> dict[PairKey, Kind]:
    cache: dict[tuple[Labels, bool], tuple[Runs, Pieces]] = {}

    def pieces(labels: Labels, connected: bool) -> tuple[Runs, Pieces]:
        if (labels, connected) not in cache:
            cache[labels, connected] = cut_pieces(labels, block.window, connected, connected and block.has_neighbours)
        return cache[labels, connected]

    def cross(drawn: Labels, connected: bool, model: Labels) -> Crossing:
        (rows, own), (columns, other) = pieces(drawn, connected), pieces(model, block.rules.connected)
        return Crossing(own, other, *shared_pixels(rows, columns))

    tallies = {}
    for key, pair in block.pairs.items():
        links = _links(block, key.expert, pair)
        # Connected pieces serve both ways: matched by value, they are the expert's labels again.
        crossings: dict[Role, tuple[Crossing, ...]] = {
            Role.EXPERT: (cross(pair.expert, True, with_unclassified(pair.model, pair.expert)),)
        }
        if links:
            model = with_unclassified(pair.model, _union(block, pair.expert, *links.values()))
            crossings |= {role: (cross(labels, False, model),) for role, labels in links.items()}
        unsigned = (
            LayerKey(Role.EXPERT, key.expert) in block.unsigned,
            LayerKey(Role.MODEL, key.model) in block.unsigned,
        )
        tallies[key] = kind(crossings, unsigned)
    return tallies


def _links(block: Block, expert: str, pair: Pair) -> dict[Role, Labels]:
    given = {role: block.layers.get(LayerKey(role, expert)) for role in (Role.MUST_LINK, Role.CANNOT_LINK)}
    ignore = block.rules.ignore_unclassified
    return {role: labels.within(pair.model) if ignore else labels for role, labels in given.items() if labels}


def _union(block: Block, *layers: Labels) -> Labels:
    unmarked = everything = Labels.uniform(block.window.shape, 1)
    for labels in layers:
        unmarked = unmarked.outside(labels)
    return everything.outside(unmarked)


PARTITION = Tallier("partition", Partition, partial(tally, Partition), Needs.AREAS)
CROSSINGS = Tallier("crossings", Crossings, partial(tally, Crossings), Needs.AREAS)
FAMILY = averaged_family("partition", "Are pixels grouped as the expert groups them?", "", SCORES, PARTITION)
