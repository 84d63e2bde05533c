"""A run beside the earlier passing runs of its campaign, for `max_drop`.

Both runs are scored again on the images and experts that they share. Pooled scores cannot be had from
those of single images, so the history keeps each image's tallies.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from math import inf
from typing import NamedTuple

from segeval_dist.campaign import Campaign
from segeval_dist.history import History, Run
from segeval_dist.history.evidence import THE_SONAR, Evidence, ImageEvidence
from segeval_dist.history.reading import UNREADABLE
from segeval_dist.history.tallies import StoredTallies, read_tallies
from segeval_dist.history.writing import as_json, digest_of
from segeval_dist.measures import FAMILIES, FAMILY_OF
from segeval_dist.measures.family import Scope, Tally
from segeval_dist.result.gates import Baseline, Earlier, Target
from segeval_dist.service.amounts import comparable_experts
from segeval_dist.values import Json

# By image: the experts whose tallies are compared, each with its name in the earlier run.
Shared = dict[str, dict[str, str]]


class Subject(NamedTuple):
    """What a gate is about. The experts' own scores have no model."""

    model: str | None
    family: str


class Comparison(NamedTuple):
    run: int
    images: int
    then: Json
    now: Json


class Baselines:
    def __init__(
        self, history: History, runs: Sequence[Run], campaign: Campaign, tallies: StoredTallies, evidence: Evidence
    ) -> None:
        """`runs` are the baselines, the newest first. The documents that `tallies` names must be in the history."""
        self._history, self._runs, self._campaign = history, runs, campaign
        self._tallies, self._evidence = tallies, evidence
        self._unreadable: dict[Subject, list[int]] = defaultdict(list)
        self._held: dict[tuple[Subject, bool], dict[str, dict[str, Tally]]] = {}
        self._last_experts: dict[tuple[str, str | None, bool], tuple[Json, dict[str, str]]] = {}
        self._sections_now: dict[tuple[Subject, str], Json] = {}

    def of(self, target: Target) -> Earlier:
        """The earlier run that this one is farthest behind, so that no image's slide is hidden by another's."""
        subject = Subject(target.model, FAMILY_OF[target.score].name)
        baselines = [
            Baseline(run, images, before, target.value_in(now))
            for run, images, then, now in self._comparisons[subject]
            if (before := target.value_in(then)) is not None
        ]

        def drop(baseline: Baseline) -> float:
            return inf if baseline.now is None else baseline.drop(target.score) or 0

        return Earlier(max(baselines, key=drop, default=None), sorted(self._unreadable[subject]))

    @cached_property
    def _comparisons(self) -> dict[Subject, list[Comparison]]:
        comparisons: dict[Subject, list[Comparison]] = defaultdict(list)
        subjects, level = self._gated(), set[Subject]()
        for age, (run, tallies, evidence) in enumerate(self._earlier(subjects)):
            for subject in subjects:
                if tallies.is_outdated_for(FAMILIES[subject.family]):
                    self._unreadable[subject].append(run)
                elif shared := self._shared(subject, tallies, evidence, is_latest=age == 0):
                    # Where a campaign only grows, most runs are level with this one, and one of them says it all.
                    if self._is_level(subject, tallies, shared):
                        if subject in level:
                            continue
                        level.add(subject)
                    comparisons[subject] += self._compare(subject, run, tallies, shared)
        return comparisons

    def _gated(self) -> list[Subject]:
        campaign, subjects = self._campaign, []
        for key, gates in campaign.gates.items():
            family = FAMILY_OF[key]
            for gate in (gate for gate in gates if gate.max_drop is not None):
                models = (gate.models or campaign.models) if family.of_models else [None]
                subjects += [Subject(model, family.name) for model in models]
        return list(dict.fromkeys(subjects))

    def _earlier(self, subjects: list[Subject]) -> Iterator[tuple[int, StoredTallies, Json]]:
        """With the stored evidence of each image. Of runs with the very same tallies and evidence, the first."""
        for run in {(run.sums, run.evidence): run for run in self._runs}.values():
            try:
                tallies = StoredTallies.model_validate(self._history.document(run.sums))
                evidence = self._history.document(run.evidence)["had"]["images"]
            except UNREADABLE:
                for subject in subjects:
                    self._unreadable[subject].append(run.id)
            else:
                yield run.id, tallies, evidence

    def _shared(self, subject: Subject, tallies: StoredTallies, evidence: Json, is_latest: bool) -> Shared:
        main_tallier = FAMILIES[subject.family].talliers[0].id
        then, now = (run.digests_of(subject.model, main_tallier) for run in (tallies, self._tallies))
        shared = {
            image: self._experts(image, evidence[image], subject.model, is_latest)
            for image in sorted(then.keys() & now.keys())
        }
        return {image: experts for image, experts in shared.items() if experts}

    def _experts(self, image: str, stored: Json, model: str | None, is_latest: bool) -> dict[str, str]:
        """Most images are the same from run to run, so the last answer for each is kept."""
        key = image, model, is_latest
        if key not in self._last_experts or self._last_experts[key][0] != stored:
            then, now = ImageEvidence.model_validate(stored), self._evidence.images[image]
            self._last_experts[key] = stored, _comparable(then, now, model, is_latest)
        return self._last_experts[key][1]

    def _is_level(self, subject: Subject, tallies: StoredTallies, shared: Shared) -> bool:
        then, now = (_digests(run, subject, shared) for run in (tallies, self._tallies))
        is_alike = tallies.pixel_metres.items() <= self._tallies.pixel_metres.items()
        return then == now and is_alike and tallies.settings == self._tallies.settings

    def _compare(self, subject: Subject, run: int, tallies: StoredTallies, shared: Shared) -> list[Comparison]:
        try:
            then, images = self._section(tallies, subject, shared)
        except UNREADABLE:
            self._unreadable[subject].append(run)
            return []
        if (key := (subject, digest_of(as_json(shared)))) not in self._sections_now:
            self._sections_now[key] = self._section(self._tallies, subject, shared)[0]
        return [Comparison(run, images, then, self._sections_now[key])] if images else []

    def _section(self, run: StoredTallies, subject: Subject, shared: Shared) -> tuple[Json, int]:
        """A run's scores on what is shared, and the number of images that had any of it."""
        digests = _digests(run, subject, shared)
        by_digest = self._read({digest for images in digests.values() for digest in images.values()}, subject, run)
        tallies = {
            tallier: {
                (image, expert): tally
                for image, digest in images.items()
                for expert, tally in by_digest[digest].items()
                if expert in (shared[image] if run is self._tallies else shared[image].values())
            }
            for tallier, images in digests.items()
        }
        scope = Scope(tallies, dict(run.settings.classes), run.settings.rules(), run.pixel_metres)
        section = FAMILIES[subject.family].score(scope)
        section.pop("confusion", None)
        return section, len({image for by_pair in tallies.values() for image, _ in by_pair})

    def _read(self, wanted: set[str], subject: Subject, run: StoredTallies) -> dict[str, dict[str, Tally]]:
        """Neighbouring runs share most of their tallies, so those last used on each side are kept."""
        side = subject, run is self._tallies
        held = {digest: tallies for digest, tallies in self._held.get(side, {}).items() if digest in wanted}
        fetched = self._history.contents(wanted - held.keys())
        self._held[side] = held | {digest: read_tallies(document) for digest, document in fetched.items()}
        return self._held[side]


def _digests(run: StoredTallies, subject: Subject, shared: Shared) -> dict[str, dict[str, str]]:
    """By tallier and image."""
    kept = {tallier.id: run.digests_of(subject.model, tallier.id) for tallier in FAMILIES[subject.family].talliers}
    return {tallier: {image: found[image] for image in shared if image in found} for tallier, found in kept.items()}


def _comparable(then: ImageEvidence, now: ImageEvidence, model: str | None, is_latest: bool) -> dict[str, str]:
    experts = comparable_experts(then, now, model, is_latest)
    if model is not None:
        return experts
    # The experts' agreement is one tally, which is kept under the empty name. So all of them must be comparable.
    everyone = {*then.names_in(now).values(), *now.experts} - {THE_SONAR}
    return {"": ""} if everyone <= experts.keys() else {}
