"""The families of measures. A new one is a file here and an entry in `FAMILIES`."""

from collections.abc import Mapping
from typing import NamedTuple

from segeval_dist.measures import boundary, confusion, distance, emeasure, experts, homogeneity, partition
from segeval_dist.measures.family import Tally
from segeval_dist.measures.overlap import OTHER_TILES
from segeval_dist.measures.sketch import SKETCH

FAMILIES = {
    module.FAMILY.name: module.FAMILY
    for module in (confusion, boundary, distance, partition, emeasure, homogeneity, experts)
}
SCORES = {score.key: score for family in FAMILIES.values() for score in family.scores}
FAMILY_OF = {score.key: family for family in FAMILIES.values() for score in family.scores}
TALLIERS = {tallier.id: tallier for family in FAMILIES.values() for tallier in family.talliers}
TALLIERS |= {tallier.id: tallier for tallier in (OTHER_TILES, SKETCH, partition.CROSSINGS)}


class TallyKey(NamedTuple):
    tallier: str
    model: str
    expert: str  # "" for a tally that needs none
    beside: str = ""  # as in `blocks.block.PairKey`


Tallies = dict[TallyKey, Tally]
ImageTallies = Mapping[str, Tallies]
