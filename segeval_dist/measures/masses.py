"""Evidence theory for mass functions that hold only single classes and the whole frame Θ."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from segeval_dist.kernels.jit import Array


class Masses(NamedTuple):
    classes: Array  # with the classes on the last axis
    frame: Array
    conflict: Array  # the mass of the empty set

    @classmethod
    def of(cls, classes: Array) -> Masses:
        frame = np.maximum(1 - classes.sum(axis=-1), 0)
        return cls(classes, frame, np.zeros_like(frame))

    def pignistic(self) -> Array:
        """All 0 under total conflict."""
        shares = self.classes + self.frame[..., None] / self.classes.shape[-1]
        total = shares.sum(axis=-1, keepdims=True)
        return np.asarray(shares / np.where(total > 0, total, 1))


def conjoin(sources: Iterable[Array], normalised: bool = False) -> Masses:
    """The conjunctive combination. Its cost is linear in the classes.

    If `normalised`, the masses are divided by 1 − conflict at each step, so that many sources do not underflow.
    """
    others = map(Masses.of, sources)
    classes, frame, conflict = next(others)
    for other in others:
        # Summed from the clashing products, so that agreement gives exactly 0.
        clash = (classes * (other.classes.sum(axis=-1, keepdims=True) - other.classes)).sum(axis=-1)
        conflict = conflict + (clash * (1 - conflict) if normalised else clash)
        classes = classes * (other.classes + other.frame[..., None]) + frame[..., None] * other.classes
        frame = frame * other.frame
        if normalised:
            left = classes.sum(axis=-1) + frame
            classes, frame = classes / left[..., None], frame / left
    return Masses(classes, frame, conflict)


def first_best(shares: Array) -> Array:
    """Of classes that tie but for rounding, the first."""
    return np.asarray((shares >= shares.max(axis=-1, keepdims=True) - 1e-9).argmax(axis=-1))
