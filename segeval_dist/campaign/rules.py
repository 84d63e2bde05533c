"""The settings that decide a score."""

from dataclasses import dataclass
from fractions import Fraction

MAX_CLASSES = 1000
MAX_GRADES = 100
MAX_TILE = 4096


@dataclass(frozen=True)
class Rules:
    classes: tuple[str, ...] | None  # None where the stored values stand for themselves
    weights: tuple[Fraction, ...]  # of grades 1, 2, …
    tile: int
    ignore_unclassified: bool
    equal_images: bool
