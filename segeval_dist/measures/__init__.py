"""The families of measures. A new one is a file here and an entry in `FAMILIES`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from segeval_dist.measures import boundary, confusion
from segeval_dist.measures.family import Family, Tally

FAMILIES: dict[str, Family[Any]] = {family.name: family for family in (confusion.FAMILY, boundary.FAMILY)}
SCORES = {score.key: score for family in FAMILIES.values() for score in family.scores}


class TallyKey(NamedTuple):
    family: str
    model: str
    expert: str


Tallies = dict[TallyKey, Tally]
# By image, with None where a family does not apply to an expert.
ImageTallies = Mapping[str, Mapping[TallyKey, Tally | None]]
