"""The rules of fusion. Each gives every class's probability and the conflict, for many places at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from segeval_dist.kernels.jit import Array
from segeval_dist.measures.masses import Masses, conjoin
from segeval_dist.measures.rates import share

# How far any one source is trusted.
ALPHA = 0.95
NO_ANSWER = -1
# The mean distance within a class is taken over at most this many of its vectors.
MOST_COMPARED = 1000


class Belief(NamedTuple):
    shares: Array  # places × classes
    conflict: Array


@dataclass(frozen=True)
class Vote:
    classes: int

    def believe(self, answers: Array) -> Belief:
        """`answers` are places × classifiers."""
        votes = (answers[..., None] == np.arange(self.classes)).sum(axis=1)
        shares = votes / np.maximum(votes.sum(axis=1, keepdims=True), 1)
        return Belief(shares, 1 - shares.max(axis=1))


@dataclass(frozen=True)
class Probabilistic:
    """Appriou's model: for each classifier and class, a mass on the class, one against it, and the rest on Θ."""

    likelihoods: Array  # p(answer | class), as classifiers × classes × answers

    @classmethod
    def of(cls, matrices: Sequence[Array]) -> Self:
        """From each classifier's weighted confusion matrix, without its unclassified column."""
        return cls(np.nan_to_num([share(own, own.sum(axis=1, keepdims=True)) for own in matrices]))

    def believe(self, answers: Array) -> Belief:
        """Combined class by class first, then across the classes as by Barnett, so no subset is ever listed."""
        classes = self.likelihoods.shape[1]
        # Commonalities multiply under the conjunctive rule: those of the class, of the others, and of Θ.
        (for_it, against), frame = np.ones((2, len(answers), classes)), np.ones((len(answers), 1))
        for likelihoods, answer in zip(self.likelihoods, answers.T, strict=True):
            odds, trust = likelihoods.T[answer] / likelihoods.max(), ALPHA * (answer != NO_ANSWER)[:, None]
            for_it *= 1 - trust / (1 + odds)
            against *= 1 - trust * odds / (1 + odds)
            frame *= 1 - trust
        singled, open_to = (for_it - frame) / against, frame / against
        # Where no class is singled out, each of those left open gets 1/|A|, which is ∫ x^(|A|−1) dx from 0 to 1.
        spread = np.zeros_like(singled)
        for node, weight in zip(*np.polynomial.legendre.leggauss(classes // 2 + 1), strict=True):
            factors = 1 - open_to * (1 - node) / 2
            spread += weight / 2 * factors.prod(axis=1, keepdims=True) / factors
        shares = singled + open_to * spread
        total = shares.sum(axis=1)
        return Belief(shares / total[:, None], np.maximum(1 - total * against.prod(axis=1), 0))


@dataclass(frozen=True)
class Neighbours:
    """Denœux's evidential nearest neighbours, on one classifier's outputs."""

    vectors: Array
    labels: Array
    gammas: Array  # by class
    count: int

    @classmethod
    def of(cls, vectors: Array, labels: Array, classes: int, count: int) -> Self:
        # A class whose vectors are all alike has no scale of its own.
        overall = _mean_distance(vectors) or 1.0
        spreads = [_mean_distance(vectors[labels == own]) or overall for own in range(classes)]
        return cls(vectors, labels, 1 / np.array(spreads), min(count, len(vectors)))

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import cKDTree

        return cKDTree(self.vectors)

    def sources(self, queries: Array) -> Iterator[Array]:
        """Each neighbour's masses on the classes. A query with NaN gets none."""
        present = np.flatnonzero(np.isfinite(queries).all(axis=1))
        for distances, nearest in zip(
            *(own.T for own in self._tree.query(queries[present], range(1, self.count + 1))), strict=True
        ):
            labels, masses = self.labels[nearest], np.zeros((len(queries), len(self.gammas)))
            masses[present, labels] = ALPHA * np.exp(-self.gammas[labels] * distances**2)
            yield masses


@dataclass(frozen=True)
class Distance:
    classifiers: tuple[Neighbours, ...]

    def combine(self, outputs: Sequence[Array]) -> Masses:
        """`outputs` are each classifier's places × values."""
        pairs = zip(self.classifiers, outputs, strict=True)
        return conjoin((masses for neighbours, own in pairs for masses in neighbours.sources(own)), normalised=True)

    def believe(self, outputs: Sequence[Array]) -> Belief:
        masses = self.combine(outputs)
        return Belief(masses.pignistic(), masses.conflict)


def _mean_distance(vectors: Array) -> float:
    from scipy.spatial.distance import pdist

    return float(pdist(vectors[:MOST_COMPARED]).mean()) if len(vectors) > 1 else 0.0
