"""The families of measures. A new one is a file here and an entry in `FAMILIES`."""

from collections.abc import Mapping
from typing import NamedTuple

from segeval_dist.measures import boundary, confusion, distance, emeasure, homogeneity, partition
from segeval_dist.measures.family import Tally

FAMILIES = {
    module.FAMILY.name: module.FAMILY for module in (confusion, boundary, distance, partition, emeasure, homogeneity)
}
SCORES = {score.key: score for family in FAMILIES.values() for score in family.scores}
TALLIERS = {tallier.name: tallier for family in FAMILIES.values() for tallier in family.talliers}


class TallyKey(NamedTuple):
    tallier: str
    model: str
    expert: str  # "" for a tally that needs none


Tallies = dict[TallyKey, Tally]
ImageTallies = Mapping[str, Tallies]
