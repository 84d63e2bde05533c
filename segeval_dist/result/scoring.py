"""From each image's tallies to the scores of each model: overall, by image and by expert."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from segeval_dist.campaign import Rules
from segeval_dist.measures import FAMILIES, Tallies
from segeval_dist.measures.family import Scope, Tally

FORMAT = 1

# One model's tallies by tallier, then by image and expert.
Grouped = dict[str, dict[tuple[str, str], Tally]]


class Tallied(NamedTuple):
    """One image, with its tallies final."""

    tallies: Tallies
    models: Sequence[str]
    experts: Sequence[str]
    metres: float | None  # the side of a pixel


class Scorer(NamedTuple):
    images: Mapping[str, Tallied]
    families: Sequence[str]
    classes: Mapping[int, str]
    rules: Rules

    def model(self, model: str) -> dict[str, Any]:
        own = {name: image for name, image in self.images.items() if model in image.models}
        overall: Grouped = defaultdict(dict)
        by_image: dict[str, Grouped] = {name: defaultdict(dict) for name in own}
        by_expert: dict[str, Grouped] = {
            expert: defaultdict(dict) for image in own.values() for expert in image.experts
        }
        for name, image in own.items():
            for key, tally in image.tallies.items():
                if key.model == model:
                    for group in (overall, by_image[name], *([by_expert[key.expert]] if key.expert else [])):
                        group[key.tallier][name, key.expert] = tally
        metres = {name: image.metres for name, image in own.items() if image.metres}
        return self.section(overall, metres) | {
            "by_image": {name: self.section(group, metres) for name, group in by_image.items()},
            "by_expert": {name: self.section(group, metres) for name, group in by_expert.items()},
        }

    def section(self, grouped: Grouped, metres: Mapping[str, float]) -> dict[str, Any]:
        section: dict[str, Any] = {"scores": {}, "per_class": {}}
        for family in (FAMILIES[name] for name in self.families):
            part = family.score(Scope(grouped, self.classes, self.rules, metres))
            scores = part.pop("scores", {})
            section["scores"] |= {score.key: scores.get(score.key) for score in family.scores if not score.per_class}
            for name, rates in part.pop("per_class", {}).items():
                section["per_class"].setdefault(name, {}).update(rates)
            section |= part
        return section
