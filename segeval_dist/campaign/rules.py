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
    tile: int = 32
    ignore_unclassified: bool = False
    equal_images: bool = False
    connected: bool = False
    tolerance: float = 2.0
    dist: str = "manhattan"
    value_range: tuple[float, float] | None = None
    class_ranks: tuple[int, ...] = ()  # each class's place in the order of the stored codes
    lenient: bool = False  # under `measures: all`: a family that turns out impossible is left out
