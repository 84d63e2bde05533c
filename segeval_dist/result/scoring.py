"""From each image's tallies to a result's scores: of each model, of the experts, and of how far they can be trusted."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from segeval_dist.campaign import Rules
from segeval_dist.kernels.jit import Array
from segeval_dist.measures import FAMILIES, Tallies
from segeval_dist.measures.draws import DRAWS, SEED, Draws, Key, Resampled
from segeval_dist.measures.family import Scope, Tally
from segeval_dist.measures.overlap import OTHER_TILES, OVERLAP
from segeval_dist.result.breakdowns import by_zone, sensitivity
from segeval_dist.values import Json
from segeval_dist.window import Cells

FORMAT = 1

# Tallies by tallier, then by image and expert.
Grouped = dict[str, dict[tuple[str, str], Tally]]


class Tallied(NamedTuple):
    """One image, with its tallies final."""

    tallies: Tallies
    models: Sequence[str]
    experts: Sequence[str]
    metres: float | None = None  # the side of a pixel
    cells: Cells = Cells()
    zones: Mapping[int, str] | None = None  # their names, by value
    to_world: Callable[[float, float], tuple[Any, Any]] | None = None


@dataclass(frozen=True)
class Scorer:
    images: Mapping[str, Tallied]
    families: Sequence[str]
    classes: Mapping[int, str]
    rules: Rules

    def campaign(self, models: Sequence[str], intervals: bool, schemes: Mapping[str, Sequence[Fraction]]) -> Json:
        scopes = {model: self.scope(model) for model in models}
        document: Json = {"models": {model: self.model(model, scope) for model, scope in scopes.items()}}
        if "experts" in self.families:
            panel = FAMILIES["experts"].score(self.scope(""))
            for place in panel["disputed_places"]:
                if to_world := self.images[place["image"]].to_world:
                    place["x"], place["y"] = to_world(*(place[axis] + place["size"] / 2 for axis in ("row", "column")))
            document["experts"] = panel | {"ceiling": self._ceiling(models)}
        if "confusion" in self.families:
            document["sensitivity"] = sensitivity(scopes, schemes)
        return document | (self._uncertainty(document["models"], scopes) if intervals and models else {})

    def scope(self, model: str, beside: Sequence[str] = ("",)) -> Scope:
        """Without a model: the experts' own tallies, or those of the experts `beside` in a model's place."""
        grouped: Grouped = defaultdict(dict)
        for name, image in self.images.items():
            for key, tally in image.tallies.items():
                if key.model == model and key.beside in beside:
                    # Names hold no line break, so this keeps each stand-in's references apart.
                    grouped[key.tallier][name, f"{key.expert}\n{key.beside}" if key.beside else key.expert] = tally
        return Scope(grouped, self.classes, self.rules, self.metres)

    def section(self, scope: Scope, families: Sequence[str] | None = None) -> Json:
        return self._sections([scope], families)[0]

    def _sections(self, scopes: Sequence[Scope], families: Sequence[str] | None = None) -> list[Json]:
        sections: list[Json] = [{"scores": {}, "per_class": {}} for _ in scopes]
        for family in (FAMILIES[name] for name in (self.families if families is None else families)):
            if not family.of_models:
                continue
            keys = [score.key for score in family.scores if not score.per_class]
            parts = family.score_many(scopes) if family.score_many else map(family.score, scopes)
            for section, part in zip(sections, parts, strict=True):
                scores = part.pop("scores", {})
                section["scores"] |= {key: scores.get(key) for key in keys}
                for name, rates in part.pop("per_class", {}).items():
                    section["per_class"].setdefault(name, {}).update(rates)
                section |= part
        return sections

    @cached_property
    def metres(self) -> dict[str, float]:
        return {name: image.metres for name, image in self.images.items() if image.metres}

    def model(self, model: str, scope: Scope) -> Json:
        own = {name: image for name, image in self.images.items() if model in image.models}
        by_image: dict[str, Grouped] = {name: defaultdict(dict) for name in own}
        by_expert: dict[str, Grouped] = {
            expert: defaultdict(dict) for image in own.values() for expert in image.experts
        }
        for tallier, tallies in scope.tallies.items():
            for (image, expert), tally in tallies.items():
                for group in (by_image[image], *([by_expert[expert]] if expert else [])):
                    group[tallier][image, expert] = tally
        parts = (scope._replace(tallies=group) for group in (*by_image.values(), *by_expert.values()))
        section = next(sections := iter(self._sections([scope, *parts])))
        for key, groups in (("by_image", by_image), ("by_expert", by_expert)):
            section[key] = {name: next(sections) for name in groups}
        if "confusion" in self.families and any(image.zones is not None for image in own.values()):
            section["by_zone"] = by_zone(scope, {name: image.zones or {} for name, image in own.items()})
        return section

    def _ceiling(self, models: Sequence[str]) -> Json | None:
        """Each expert in a model's place, and each model on the same references and pixels."""
        families = ["confusion", *(name for name in ("boundary", "distance") if name in self.families)]
        stand_ins = list(
            dict.fromkeys(key.beside for image in self.images.values() for key in image.tallies if key.beside)
        )

        def beside(experts: Sequence[str]) -> Json:
            scopes = (self.scope(model, experts) for model in ("", *models))
            own, *others = (self.section(scope, families)["scores"] for scope in scopes)
            return {"scores": own, "models": dict(zip(models, others, strict=True))}

        return (
            beside(stand_ins) | {"by_expert": {name: beside([name]) for name in sorted(stand_ins)}}
            if stand_ins
            else None
        )

    def _uncertainty(self, sections: Json, scopes: Mapping[str, Scope]) -> Json:
        from segeval_dist.result.intervals import compare, describe

        draws = Draws.of({name: (image.cells, _sizes(image)) for name, image in self.images.items()})
        drawn: dict[str, dict[Key, Resampled]] = {model: {} for model in scopes}
        for model, scope in scopes.items():
            for family in (FAMILIES[name] for name in self.families):
                drawn[model] |= family.resample(scope, draws) if family.resample else {}
            sections[model] |= describe(sections[model], drawn[model])
        unit = "images" if draws.of_whole_images else "cells"
        resampling = {"unit": unit, "units": draws.units, "draws": DRAWS, "seed": SEED}
        return {"comparisons": compare(sections, drawn), "resampling": resampling}


def _sizes(image: Tallied) -> Array:
    """How much each cell holds: its labelled pixels if they were counted, else its boundary pixels."""
    by_tallier: dict[str, Array] = defaultdict(lambda: np.zeros(image.cells.total))
    for key, tally in image.tallies.items():
        if key.model and not key.beside and key.tallier != OTHER_TILES.id:
            by_tallier[key.tallier] += tally.sizes(image.cells.total)
    labelled = by_tallier[OVERLAP.id]
    return labelled if labelled.any() else sum(by_tallier.values(), labelled)
