"""What a family of measures provides: tallies of a block, and scores from merged tallies."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from math import fsum
from typing import Any, NamedTuple, Self

import numpy as np

from segeval_dist.blocks.block import Block, PairKey
from segeval_dist.blocks.frame import Frame
from segeval_dist.campaign.rules import Rules
from segeval_dist.kernels.jit import Array
from segeval_dist.measures.draws import Draws, Key, Resampled, effective
from segeval_dist.values import Json
from segeval_dist.window import Window


class Tally(ABC):
    """Unnormalised sums over part of an image. It is immutable, and its merge is associative."""

    @classmethod
    @abstractmethod
    def merge(cls, parts: Sequence[Self]) -> Self: ...

    def sizes(self, cells: int) -> Array:
        """How much each of the image's cells holds, for a tally that is kept by cell."""
        return np.zeros(cells)

    # The history keeps a whole image's tally in a plain form, so that the fields of the class are free to change.

    def to_stored(self) -> Json:
        """Only what the scores need, as JSON. A change to its keys or their meaning needs a new `Tallier.version`."""
        raise NotImplementedError

    @classmethod
    def from_stored(cls, stored: Json) -> Self:
        """A tally that gives the same scores as the one that was stored, but no intervals."""
        raise NotImplementedError

    # The rest is for measures that look beyond a pixel's own block.

    def settle(self, frame: Frame, rules: Rules) -> Self:
        """Turn into sums whatever cannot depend on pixels outside the frame."""
        return self

    @property
    def deferred(self) -> frozenset[Window]:
        """The blocks that must be revisited before the image's tally is final."""
        return frozenset()

    def revisit(self, block: Self, frame: Frame, rules: Rules) -> Self:
        """What to merge into this whole image's tally, given a fresh tally of a deferred block."""
        raise NotImplementedError


class Needs(Enum):
    """What a tally is made from. The values say so to a user who lacks it."""

    LABELS = "an expert"
    AREAS = "an expert who labels areas, not only points"
    SONAR = "a `sonar` for each image"


@dataclass(frozen=True, eq=False)
class Tallier[AnyTally: Tally]:
    """One kind of tally. Families that share it have it computed once."""

    id: str  # the history knows its tallies by this, so it must never change
    kind: type[AnyTally]
    # By model and expert; the expert is "" for a tally that needs none. Where there is nothing to count, none.
    tally: Callable[[Block], Mapping[PairKey, AnyTally]]
    needs: Needs
    # Of the stored form. A run whose tallies have another is no baseline, unless a migration rewrites them.
    version: int = 1
    needs_seams: bool = False
    # Stands in where an expert has labelled nothing, if that is to give scores.
    empty: Callable[[Rules], AnyTally] | None = None


class Scope(NamedTuple):
    """One model's tallies that are scored together: all of them, one image's or one expert's."""

    tallies: Mapping[str, Mapping[tuple[str, str], Any]]  # by tallier, then by image and expert
    classes: Mapping[int, str]  # by the value that tallies use, in the result's order
    rules: Rules
    metres: Mapping[str, float]  # the side of a pixel, for the images that have one

    def of[AnyTally: Tally](self, tallier: Tallier[AnyTally]) -> Mapping[tuple[str, str], AnyTally]:
        return self.tallies.get(tallier.id, {})


@dataclass(frozen=True)
class Score:
    key: str
    meaning: str
    low: float | None
    high: float | None
    best: float | None  # None for a score that must not be ranked by
    per_class: bool = False
    pooled: bool = True
    in_summary: bool = False
    source: str = ""  # where it is not the family's

    @property
    def lower_is_better(self) -> bool:
        return self.best == self.low


@dataclass(frozen=True)
class Family:
    name: str
    question: str
    source: str
    scores: tuple[Score, ...]
    talliers: tuple[Tallier[Any], ...]
    # The family's part of a result section: `scores`, `per_class` and any keys of its own. A score that it leaves
    # out is null.
    score: Callable[[Scope], dict[str, Any]]
    # Its scores in each draw of the bootstrap. One that it leaves out gets no interval.
    resample: Callable[[Scope, Draws], Mapping[Key, Resampled]] | None = None
    of_models: bool = True  # else `score` gives a part of the result by itself
    score_many: Callable[[Sequence[Scope]], list[dict[str, Any]]] | None = None  # where that is faster than one by one

    @property
    def needs(self) -> Needs:
        return self.talliers[0].needs


def mean(values: Iterable[float | None]) -> float | None:
    """The mean of the values that are defined."""
    defined = [value for value in values if value is not None]
    return fsum(defined) / len(defined) if defined else None


# By image and expert: the labelled pixels, and the scores, which may be arrays. One that is absent takes no part.
PairScores = Mapping[tuple[str, str], tuple[int, Mapping[Any, Any]]]


def averaged(rules: Rules, values: PairScores) -> dict[Any, Any]:
    """Each score's mean over an image's experts, then over images by their mean labelled area."""
    return {
        key: sum(value * weight for value, weight in terms.values()) / sum(weight for _, weight in terms.values())
        for key, terms in _by_image(rules, values).items()
    }


def averaged_draws(rules: Rules, values: PairScores, draws: Draws) -> dict[Any, Resampled]:
    """The same in each draw of whole images."""
    resampled = {}
    for key, terms in _by_image(rules, values).items():
        scores, weights = map(np.array, zip(*terms.values(), strict=True))
        taken = np.array([draws.image_counts[image] for image in terms]).T * weights
        with np.errstate(invalid="ignore"):
            resampled[key] = Resampled((taken / taken.sum(axis=1, keepdims=True)) @ scores, float(effective(weights)))
    return resampled


def _by_image(rules: Rules, values: PairScores) -> dict[Any, dict[str, tuple[Any, float]]]:
    """By score and image: the mean over experts, and the image's weight."""
    by_image = defaultdict(list)
    for (image, _), (labelled, scores) in values.items():
        if labelled:
            by_image[image].append((labelled, scores))
    terms: dict[Any, dict[str, tuple[Any, float]]] = defaultdict(dict)
    for image, experts in by_image.items():
        weight = 1 if rules.equal_images else sum(labelled for labelled, _ in experts) / len(experts)
        for key in {key: None for _, scores in experts for key in scores}:
            own = [scores[key] for _, scores in experts if key in scores]
            terms[key][image] = sum(own) / len(own), weight
    return terms


def averaged_family(name: str, question: str, source: str, scores: tuple[Score, ...], tallier: Tallier[Any]) -> Family:
    """For a tally that ends, once its image is whole, as its `labelled` pixels and its `scores`."""

    def values(scope: Scope) -> PairScores:
        return {key: (own.labelled, own.scores) for key, own in scope.of(tallier).items()}

    def score(scope: Scope) -> dict[str, Any]:
        return {"scores": averaged(scope.rules, values(scope))}

    def resample(scope: Scope, draws: Draws) -> dict[Key, Resampled]:
        return averaged_draws(scope.rules, values(scope), draws)

    return Family(name, question, source, scores, (tallier,), score, resample)
