"""For `max_drop`: this run beside each earlier passing one, both scored again on the images that they share.

Pooled scores cannot be had from those of single images, so the history keeps each image's tallies.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from math import inf
from typing import Any, NamedTuple, Self

from segeval_dist.campaign import Campaign, Rules
from segeval_dist.engine.checkpoints import records
from segeval_dist.history import History
from segeval_dist.history.writing import digest_of
from segeval_dist.measures import FAMILIES, FAMILY_OF
from segeval_dist.measures.family import Family, Scope
from segeval_dist.packing import pack, unpack
from segeval_dist.result.gates import Baseline, Target
from segeval_dist.result.scoring import Scorer
from segeval_dist.values import Json

# By tallier, then by image: the digest of its packed tallies, which are by expert.
Digests = dict[str, dict[str, str]]


class Sums(NamedTuple):
    """All that is needed to score a run again on some of its images."""

    rules: Rules
    classes: Mapping[int, str]
    metres: Mapping[str, float]
    by_model: Mapping[str, Digests]  # "" for the experts' own
    void: frozenset[tuple[str, str, str]]  # the model, tallier and image of tallies with nothing to score

    @classmethod
    def of(cls, scorer: Scorer, models: tuple[str, ...]) -> tuple[Self, dict[str, bytes]]:
        """With the packed tallies that it names."""
        by_model: dict[str, Digests] = {model: {} for model in ("", *models)}
        talliers = {tallier.name for name in scorer.families for tallier in FAMILIES[name].talliers}
        contents, void = {}, set()
        for name, image in scorer.images.items():
            groups: dict[tuple[str, str], dict[str, Any]] = defaultdict(dict)
            for key, tally in image.tallies.items():
                if key.tallier in talliers and not key.beside:
                    groups[key.model, key.tallier][key.expert] = tally.without_cells()
            for (model, tallier), by_expert in groups.items():
                content = pack(by_expert)
                contents[digest := digest_of(content)] = content
                by_model[model].setdefault(tallier, {})[name] = digest
                if all(tally.is_void(scorer.rules) for tally in by_expert.values()):
                    void.add((model, tallier, name))
        return cls(scorer.rules, scorer.classes, scorer.metres, by_model, frozenset(void)), contents

    def images(self, model: str, family: Family) -> set[tuple[str, bool]]:
        """Each with whether it is void. One that gets its first map or its second expert is as good as new."""
        tallier = family.talliers[0].name
        return {(name, (model, tallier, name) in self.void) for name in self.by_model.get(model, {}).get(tallier, ())}

    def digests(self, model: str, family: Family, images: set[str]) -> Digests:
        own = {tallier.name: self.by_model[model].get(tallier.name, {}) for tallier in family.talliers}
        return {name: {image: found[image] for image in sorted(images & set(found))} for name, found in own.items()}


class Comparison(NamedTuple):
    run: int
    images: int
    then: Json
    now: Json


class Baselines:
    def __init__(self, history: History, name: str, campaign: Campaign, sums: Sums) -> None:
        """The tallies of `sums` must be in the history already."""
        self._history, self._name, self._campaign, self._sums = history, name, campaign, sums
        self._tallies: dict[tuple[str, str, bool], dict[str, Any]] = {}

    def of(self, target: Target) -> Baseline | None:
        """The earlier run that this one is farthest behind, so that no image's slide is hidden by another's."""
        baselines = [
            Baseline(run, images, before, target.value_in(now))
            for run, images, then, now in self._comparisons[target.model or "", FAMILY_OF[target.score].name]
            if (before := target.value_in(then)) is not None
        ]
        return max(baselines, key=lambda own: inf if own.now is None else own.drop(target.score) or 0, default=None)

    @cached_property
    def _comparisons(self) -> dict[tuple[str, str], list[Comparison]]:
        comparisons: dict[tuple[str, str], list[Comparison]] = defaultdict(list)
        sections: dict[tuple[str, str, str], Json] = {}
        unchanged: set[tuple[str, str]] = set()
        for run, earlier in self._earlier():
            for model, family in self._gated():
                shared = {name for name, _ in earlier.images(model, family) & self._sums.images(model, family)}
                if not shared:
                    continue
                then, now = (sums.digests(model, family, shared) for sums in (earlier, self._sums))
                # Where a campaign only grows, most runs are level with this one, and one of them says it all.
                if (
                    then == now
                    and earlier[:2] == self._sums[:2]
                    and earlier.metres.items() <= self._sums.metres.items()
                ):
                    if (model, family.name) in unchanged:
                        continue
                    unchanged.add((model, family.name))
                if (key := (model, family.name, digest_of(pack(now)))) not in sections:
                    sections[key] = self._section(self._sums, model, family, now)
                before = self._section(earlier, model, family, then)
                comparisons[model, family.name].append(Comparison(run, len(shared), before, sections[key]))
        return comparisons

    def _gated(self) -> list[tuple[str, Family]]:
        gated = {
            (model, FAMILY_OF[key].name): FAMILY_OF[key]
            for key, gates in self._campaign.gates.items()
            for gate in gates
            if gate.max_drop is not None
            for model in ((gate.models or self._campaign.models) if FAMILY_OF[key].of_models else [""])
        }
        return [(model, family) for (model, _), family in gated.items()]

    def _earlier(self) -> Iterator[tuple[int, Sums]]:
        """Of runs with the very same sums, the first."""
        firsts = {run.sums: run.id for run in self._history.baselines(self._name) if run.sums}
        for digest, run in firsts.items():
            yield run, unpack(self._history.contents([digest])[digest], records() | {"Sums": Sums})

    def _section(self, sums: Sums, model: str, family: Family, digests: Digests) -> Json:
        # Neighbouring runs share most of their tallies, so those last used on each side are kept.
        side, wanted = (model, family.name, sums is self._sums), {d for own in digests.values() for d in own.values()}
        held = {digest: own for digest, own in self._tallies.get(side, {}).items() if digest in wanted}
        fetched = self._history.contents(wanted - set(held))
        self._tallies[side] = held = held | {digest: unpack(own, records()) for digest, own in fetched.items()}
        tallies = {
            name: {(image, expert): own for image, digest in found.items() for expert, own in held[digest].items()}
            for name, found in digests.items()
        }
        section = family.score(Scope(tallies, sums.classes, sums.rules, sums.metres))
        section.pop("confusion", None)
        return section
