"""Multi-class STAPLE (Rohlfing et al. 2004, after Warfield et al. 2004), on patterns of labels and not on pixels."""

from typing import NamedTuple

import numpy as np

from segeval_dist.kernels.jit import Array

TOLERANCE = 1e-9
MOST_ROUNDS = 2000


class Staple(NamedTuple):
    """Patterns have a column for each expert, and hold classes from 0, or −1 where there is no label."""

    priors: Array
    reliability: Array  # by expert, true class and said class: the chance of saying that

    @classmethod
    def fit(cls, patterns: Array, pixels: Array, classes: int) -> Staple:
        """By expectation and maximisation from a plain vote. The priors are the shares of all labels."""
        votes = np.zeros((len(patterns), classes + 1))
        for said in patterns.T:
            votes[np.arange(len(patterns)), said] += 1
        votes = votes[:, :-1]
        model = cls(_normalised(pixels @ votes), np.zeros((patterns.shape[1], classes, classes)))
        truth = _normalised(votes == votes.max(axis=1, keepdims=True))
        for _ in range(MOST_ROUNDS):
            counts = np.zeros((patterns.shape[1], classes + 1, classes))
            for own, said in zip(counts, patterns.T, strict=True):
                np.add.at(own, said, truth * pixels[:, None])
            earlier, model = model, cls(model.priors, _normalised(counts[:, :-1].swapaxes(1, 2)))
            if np.abs(model.reliability - earlier.reliability).max() < TOLERANCE:
                break
            truth = model.posterior(patterns)
        return model

    def posterior(self, patterns: Array) -> Array:
        chances = np.tile(self.priors, (len(patterns), 1))
        for own, said in zip(self.reliability, patterns.T, strict=True):
            chances = _normalised(chances * np.where(said[:, None] < 0, 1, own.T[said]))
        return chances


def _normalised(amounts: Array) -> Array:
    totals = amounts.sum(axis=-1, keepdims=True)
    return np.asarray(amounts / np.where(totals > 0, totals, 1))
