"""The experts family: how far the experts agree with each other. It needs no model."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import combinations
from typing import Any, Self

import numpy as np

from segeval_dist.blocks.block import Block, PairKey
from segeval_dist.blocks.labels import NONE
from segeval_dist.blocks.patterns import Patterns
from segeval_dist.campaign.rules import MAX_CLASSES
from segeval_dist.kernels.jit import Array
from segeval_dist.kernels.strata import sum_by_tile
from segeval_dist.kernels.tables import sum_by_key
from segeval_dist.measures.confusion import score_overlap
from segeval_dist.measures.family import Family, Needs, Scope, Score, Tallier, Tally
from segeval_dist.measures.masses import conjoin
from segeval_dist.measures.overlap import Overlap, too_many_classes
from segeval_dist.values import Json

SCORES = (
    Score("conflict", "The mass that a tile's combined experts leave on no class", 0, 1, 0, source="Martin 2006"),
    Score("auto_conflict", "The same for one expert combined with itself three times", 0, 1, 0, source="Martin 2006"),
    Score(
        "alpha",
        "Krippendorff's alpha: agreement beyond chance, among any who labelled a pixel",
        -1,
        1,
        1,
        source="Krippendorff 1970",
    ),
    Score("expert_agreement", "The share of two experts' common pixels on which they agree", 0, 1, 1),
    Score("expert_kappa", "Cohen's kappa of the same", -1, 1, 1, source="Cohen 1960"),
)
WORST = 10
# Tiles are summed in bands of about this many numbers.
BAND_VALUES = 1 << 21

Place = tuple[float, int, int]  # minus the disagreement, so that the worst sort first; the tile's row and column


@dataclass(frozen=True)
class Panel(Tally):
    pairs: dict[tuple[str, str], Overlap]  # weighted by the less sure of the two
    clashes: Counter[int]  # pairs of experts who differ on a pixel, by how many labelled it
    votes: Counter[int]  # by value, on the pixels that several labelled
    conflicts: dict[str, Array]  # the sum over tiles and their number: of each expert alone, and of all under ""
    places: tuple[Place, ...]
    overflowed: bool = False

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        return cls(
            {pair: Overlap.merge(own) for pair, own in _gather([part.pairs for part in parts]).items()},
            sum((part.clashes for part in parts), Counter()),
            sum((part.votes for part in parts), Counter()),
            {name: np.sum(own, axis=0) for name, own in _gather([part.conflicts for part in parts]).items()},
            tuple(sorted(place for part in parts for place in part.places)[:WORST]),
            any(part.overflowed for part in parts),
        )

    def to_stored(self) -> Json:
        """Without the disputed places, which no score needs."""
        conflicts = [
            {"expert": expert or None, "conflict": float(total), "tiles": float(tiles)}
            for expert, (total, tiles) in sorted(self.conflicts.items())
        ]
        return {
            "pairs": [
                {"a": a, "b": b, "overlap": overlap.to_stored()} for (a, b), overlap in sorted(self.pairs.items())
            ],
            "disagreements_by_voters": [[voters, count] for voters, count in sorted(self.clashes.items()) if count],
            "votes_by_class": [[value, count] for value, count in sorted(self.votes.items()) if count],
            "conflicts": conflicts,
        }

    @classmethod
    def from_stored(cls, stored: Json) -> Self:
        return cls(
            pairs={(pair["a"], pair["b"]): Overlap.from_stored(pair["overlap"]) for pair in stored["pairs"]},
            clashes=Counter(dict(stored["disagreements_by_voters"])),
            votes=Counter(dict(stored["votes_by_class"])),
            conflicts={row["expert"] or "": np.array([row["conflict"], row["tiles"]]) for row in stored["conflicts"]},
            places=(),
        )


def _gather(mappings: list[dict[Any, Any]]) -> dict[Any, list[Any]]:
    return {key: [own[key] for own in mappings if key in own] for key in sorted(set().union(*mappings))}


def tally(block: Block) -> dict[PairKey, Panel]:
    if not block.rules.among_experts or (patterns := Patterns.of(block)) is None:
        return {}
    palette, labels, size = _numbered(patterns)
    if size > MAX_CLASSES + 1:
        if not block.rules.lenient:
            raise too_many_classes("panel of experts")
        return {PairKey("", ""): Panel({}, Counter(), Counter(), {}, (), overflowed=True)}
    voters = patterns.labelled.sum(axis=1)
    pairs, clashes = {}, np.zeros(len(labels), np.int64)
    for a, b in combinations(sorted(range(len(patterns.experts)), key=patterns.experts.__getitem__), 2):
        both = (labels[:, a] > 0) & (labels[:, b] > 0)
        clashes += both & (labels[:, a] != labels[:, b])
        packed = labels[:, a] << 32 | labels[:, b] << 16 | patterns.grades[:, [a, b]].max(axis=1)
        found, pixels = sum_by_key(packed[both], patterns.pixels[both])
        keys = [palette[found >> 32], palette[found >> 16 & 0xFFFF], found & 0xFFFF, found * 0, found * 0]
        pairs[patterns.experts[a], patterns.experts[b]] = Overlap(np.array(keys).T, np.array([pixels, pixels * 0]).T)
    counted = patterns.labelled & (voters > 1)[:, None]
    votes = sum_by_key(patterns.values[counted], np.broadcast_to(patterns.pixels[:, None], counted.shape)[counted])
    by_voters = sum_by_key(voters, clashes * patterns.pixels)
    conflicts = _conflicts(block, patterns, labels, size)
    places = _worst_places(block, patterns, clashes / np.maximum(voters * (voters - 1) // 2, 1))
    counters = (Counter(dict(zip(*(column.tolist() for column in own), strict=True))) for own in (by_voters, votes))
    return {PairKey("", ""): Panel(pairs, next(counters), next(counters), conflicts, places)}


def _tile_means(
    block: Block, patterns: Patterns, slots: Array, amounts: Array, size: int
) -> Iterator[tuple[int, Array]]:
    """Band by band: its first row, and for each column of `slots` the mean amounts over each tile's pixels."""
    tile, (height, width) = block.rules.tile, block.window.shape
    step = tile * max(BAND_VALUES // (-(-width // tile) * size * slots.shape[1]), 1)
    for top in range(0, height, step):
        bottom = min(top + step, height)
        areas = np.outer(
            *(np.minimum(stop - np.arange(start, stop, tile), tile) for start, stop in ((top, bottom), (0, width)))
        )
        columns = zip(np.ascontiguousarray(slots.T), np.ascontiguousarray(amounts.T), strict=True)
        yield (
            top,
            np.array([sum_by_tile(patterns.runs, top, bottom, tile, *own, size) for own in columns]) / areas[..., None],
        )


def _conflicts(block: Block, patterns: Patterns, labels: Array, size: int) -> dict[str, Array]:
    sums = {name: np.zeros(2) for name in ("", *patterns.experts)}
    for masses in _masses(block, patterns, labels, size):
        for name, own in zip(patterns.experts, masses, strict=True):
            tiles = own.any(axis=-1)
            sums[name] += conjoin([own[tiles]] * 3).conflict.sum(), tiles.sum()
        if len(patterns.experts) == block.area_experts > 1:
            conflicts = _joint_conflict(masses)
            sums[""] += np.nansum(conflicts), np.count_nonzero(conflicts == conflicts)
    return sums


def conflict_map(block: Block) -> Array | None:
    """Each tile's conflict, or NaN. None unless each of several experts has labelled something in the block."""
    if (patterns := Patterns.of(block)) is None or not len(patterns.experts) == block.area_experts > 1:
        return None
    bands = _masses(block, patterns, *_numbered(patterns)[1:])
    return np.vstack(list(map(_joint_conflict, bands))).astype(np.float32)


def _numbered(patterns: Patterns) -> tuple[Array, Array, int]:
    """The values that occur, each pattern's places among them, and their number."""
    palette, labels = np.unique(np.append(NONE, patterns.values), return_inverse=True)
    return palette, labels[1:].reshape(patterns.values.shape), palette.size


def _masses(block: Block, patterns: Patterns, labels: Array, size: int) -> Iterator[Array]:
    weights = block.rules.weight_of[patterns.grades]
    return (masses for _, masses in _tile_means(block, patterns, labels, weights, size))


def _joint_conflict(masses: Array) -> Array:
    shared: Any = masses.any(axis=-1).all(axis=0)
    conflicts = np.full(shared.shape, np.nan)
    conflicts[shared] = conjoin(masses[:, shared]).conflict
    return conflicts


def _worst_places(block: Block, patterns: Patterns, disagreement: Array) -> tuple[Place, ...]:
    places: list[Place] = []
    tile, (top, left, _, _) = block.rules.tile, block.window
    for first, means in _tile_means(
        block, patterns, np.zeros((disagreement.size, 1), np.int64), disagreement[:, None], 1
    ):
        # Rounded, so that equal tiles tie whatever the order of adding.
        shares = means[0, :, :, 0].round(10)
        rows, columns = np.unravel_index((-shares).argsort(axis=None, kind="stable")[:WORST], shares.shape)
        places += zip(
            (-shares[rows, columns]).tolist(),
            (top + first + rows * tile).tolist(),
            (left + columns * tile).tolist(),
            strict=True,
        )
    return tuple(sorted(place for place in places if place[0])[:WORST])


PANEL = Tallier("panel", Panel, tally, Needs.AREAS)


def score(scope: Scope) -> dict[str, Any]:
    panels = scope.of(PANEL)
    panel = Panel.merge([Panel({}, Counter(), Counter(), {}, ()), *panels.values()])
    means = {name: float(total / tiles) if tiles else None for name, (total, tiles) in panel.conflicts.items()}
    pooled = score_overlap(Overlap.stack(panel.pairs.values()), scope)
    places = sorted(
        (share, image, row, column) for (image, _), own in panels.items() for share, row, column in own.places
    )
    return {
        "conflict": means.pop("", None),
        "auto_conflict": means,
        "alpha": _alpha(panel),
        "expert_agreement": pooled["scores"]["accuracy"],
        "expert_kappa": pooled["scores"]["kappa"],
        "pairs": [
            _pair(*names, score_overlap(overlap, scope)) for names, overlap in panel.pairs.items() if len(overlap.keys)
        ],
        "class_agreement": {name: rates["dice"] for name, rates in pooled["per_class"].items()},
        "disputed_classes": _disputed(pooled["confusion"]["pixels"], scope.classes),
        "disputed_places": [
            {"image": image, "row": row, "column": column, "size": scope.rules.tile, "disagreement": -share}
            for share, image, row, column in places[:WORST]
        ],
    }


def _alpha(panel: Panel) -> float | None:
    votes = panel.votes.total()
    observed = sum(Fraction(2 * clashes, voters - 1) for voters, clashes in panel.clashes.items() if clashes)
    if not observed:
        return 1.0 if votes else None
    return float(1 - (votes - 1) * observed / Fraction(votes**2 - sum(count**2 for count in panel.votes.values())))


def _pair(a: str, b: str, section: dict[str, Any]) -> dict[str, Any]:
    matrices = {kind: [row[:-1] for row in matrix] for kind, matrix in section["confusion"].items()}
    scores = {"expert_agreement": section["scores"]["accuracy"], "expert_kappa": section["scores"]["kappa"]}
    return {"a": a, "b": b, **scores, "confusion": matrices}


def _disputed(pixels: list[list[int]], classes: Mapping[int, str]) -> list[dict[str, Any]]:
    names, counts = list(classes.values()), np.array(pixels, np.int64).reshape(len(classes), len(classes) + 1)[:, :-1]
    clashes = np.triu(counts + counts.T, 1)
    worst = (
        zip(*np.unravel_index((-clashes).argsort(axis=None, kind="stable")[:WORST], clashes.shape), strict=True)
        if names
        else ()
    )
    return [
        {"classes": [names[i], names[j]], "share": float(clashes[i, j] / clashes.sum())}
        for i, j in worst
        if clashes[i, j]
    ]


FAMILY = Family(
    "experts", "Do the experts agree with each other?", "usual definitions", SCORES, (PANEL,), score, of_models=False
)
