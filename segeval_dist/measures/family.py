"""What a family of measures provides: a tally of a block, and scores from merged tallies."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import fsum
from typing import Any, Generic, NamedTuple, Self, TypeVar

from segeval_dist.blocks.block import Block, PairKey
from segeval_dist.blocks.frame import Frame
from segeval_dist.campaign.rules import Rules
from segeval_dist.window import Window


class Tally(ABC):
    """Unnormalised sums over part of an image. It is immutable, and its merge is associative."""

    @classmethod
    @abstractmethod
    def empty(cls, rules: Rules) -> Self: ...

    @classmethod
    @abstractmethod
    def merge(cls, parts: Sequence[Self]) -> Self: ...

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
        return self.empty(rules)


AnyTally = TypeVar("AnyTally", bound=Tally)


class Scope(NamedTuple, Generic[AnyTally]):
    """One model's tallies that are scored together: all of them, one image's or one expert's."""

    tallies: Mapping[tuple[str, str], AnyTally]  # by image and expert
    classes: Mapping[int, str]  # by the value that tallies use, in the result's order
    rules: Rules


@dataclass(frozen=True)
class Score:
    key: str
    meaning: str
    low: float | None
    high: float | None
    best: float | None
    per_class: bool = False
    pooled: bool = True


@dataclass(frozen=True)
class Family(Generic[AnyTally]):
    name: str
    scores: tuple[Score, ...]
    tally_type: type[AnyTally]
    tally: Callable[[Block], Mapping[PairKey, AnyTally]]
    # The family's part of a result section: `scores`, `per_class` and any keys of its own.
    score: Callable[[Scope[AnyTally]], dict[str, Any]]
    needs_seams: bool = False
    # Whether an expert who gives single points takes part.
    takes_points: bool = False


def mean(values: Iterable[float | None]) -> float | None:
    """The mean of the values that are defined."""
    defined = [value for value in values if value is not None]
    return fsum(defined) / len(defined) if defined else None


def averaged(
    scope: Scope[AnyTally], score: Callable[[AnyTally], float | None], labelled: Callable[[AnyTally], int]
) -> float | None:
    """A score's mean over each image's experts, then over images by their mean labelled area."""
    by_image: dict[str, list[AnyTally]] = defaultdict(list)
    for (image, _), tally in scope.tallies.items():
        if labelled(tally):
            by_image[image].append(tally)
    terms = [
        (value, 1 if scope.rules.equal_images else sum(map(labelled, tallies)) / len(tallies))
        for tallies in by_image.values()
        if (value := mean(map(score, tallies))) is not None
    ]
    return fsum(value * weight for value, weight in terms) / fsum(w for _, w in terms) if terms else None
