"""A run's evidence beside that of earlier runs. It is lost if they had it, and the campaign file still asks for it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce

from segeval_dist.campaign import Campaign, ImageSpec
from segeval_dist.engine.support import reads_sonar
from segeval_dist.history import History, Run
from segeval_dist.history.evidence import THE_SONAR, Chunks, Evidence, ImageEvidence, Labelling, StoredEvidence
from segeval_dist.history.reading import UNREADABLE
from segeval_dist.layers.patterns import SLOT, Entries
from segeval_dist.measures import FAMILY_OF
from segeval_dist.measures.family import Needs
from segeval_dist.result.evidence import Difference, Kind, evidence_section
from segeval_dist.service.amounts import comparable_experts, labels_shortfall, map_shortfall, shortfall
from segeval_dist.values import Json


def check_evidence(
    history: History, baselines: Sequence[Run], written: Campaign, now: Evidence
) -> tuple[Json, StoredEvidence]:
    """The result's `run.evidence`, and what the history is to keep. The newest of the `baselines` comes first."""
    earlier, unreadable = _read_back_to_a_total(history, baselines)
    if not earlier:
        return evidence_section(None, [], [], unreadable), StoredEvidence.of(now, most=now)
    last_run, last = next(iter(earlier.items()))
    if not last.had.has_amounts:
        unreadable.append(last_run)
    most = reduce(Evidence.at_least, (stored.most_known() for stored in earlier.values()))
    check = EvidenceCheck(written, now)
    section = evidence_section(last_run, check.losses(most), list(check.changes(last.had)), unreadable)
    return section, StoredEvidence.of(now, most=now.at_least(most))


def _read_back_to_a_total(history: History, baselines: Sequence[Run]) -> tuple[dict[int, StoredEvidence], list[int]]:
    """Each run's evidence, back to the first that has kept the most of all before it; and the runs that are damaged."""
    earlier, unreadable = {}, []
    for run in baselines:
        try:
            earlier[run.id] = StoredEvidence.model_validate(history.document(run.evidence))
        except UNREADABLE:
            unreadable.append(run.id)
            continue
        if earlier[run.id].most is not None:
            break
    return earlier, unreadable


class EvidenceCheck:
    def __init__(self, written: Campaign, now: Evidence) -> None:
        """The campaign is `written` as its file has it, with its patterns."""
        self.now, self._entries = now, Entries(written)
        self._reads_sonar = reads_sonar(written)
        self._gates_sonar = any(FAMILY_OF[key].needs is Needs.SONAR for key in written.gates)

    def losses(self, most: Evidence) -> list[Difference]:
        found = [
            Difference(Kind.GATED_MODEL, model=model) for model in most.gated_models if model not in self.now.models
        ]
        shared_and_intact, moved = self._shared_and_intact(most), self._moved_patterns(most)
        for name, then in most.images.items():
            if (entry := self._entry(name, then, moved)) is not None:
                found += self._of_image(name, then, entry, shared_and_intact)
        return found

    def changes(self, last: Evidence) -> Iterator[Difference]:
        """What differs from the latest baseline, and is no loss."""
        for model in last.models:
            if model not in self.now.models and model not in last.gated_models:
                yield Difference(Kind.MODEL_TAKEN_OUT, model=model)
        moved = self._moved_patterns(last)
        for name, then in last.images.items():
            entry, now = self._entry(name, then, moved), self.now.images.get(name)
            if entry is None or not any(entry.layers()):
                if then.paths:
                    yield Difference(Kind.IMAGE_TAKEN_OUT, image=name)
            elif now is not None:
                yield from _changes_in_image(name, then, now, entry)

    def _entry(self, image: str, then: ImageEvidence, moved: Mapping[str, ImageSpec]) -> ImageSpec | None:
        """What the campaign file asks of an earlier run's image, or None if the user has taken it out."""
        paths_now = self.now.images[image].paths if image in self.now.images else []
        if (entry := self._entries.find(image, [*paths_now, *then.paths])) is not None:
            return entry
        return next((moved[pattern] for pattern in _as_patterns(image, then) if pattern in moved), None)

    def _moved_patterns(self, earlier: Evidence) -> dict[str, ImageSpec]:
        """Each old pattern whose images a new one gives, as when the data are moved. Its other images are then due."""
        moved: dict[str, ImageSpec] = {}
        for name, then in earlier.images.items():
            now = self.now.images.get(name)
            if now and now.paths != then.paths and (template := self._entries.template(name, now.paths)) is not None:
                moved |= dict.fromkeys(_as_patterns(name, then), template)
        return moved

    def _of_image(
        self, name: str, then: ImageEvidence, entry: ImageSpec, shared_and_intact: set[tuple[str, str]]
    ) -> Iterator[Difference]:
        now = self.now.images.get(name)
        earlier = then.experts if now is None else then.experts_as_in(now)
        experts = [expert for expert in earlier if self._is_asked_for(expert, entry)]
        models = [model for model in then.models if entry.predictions.get(model)]
        if now is None:
            if experts or models:
                yield Difference(Kind.IMAGE_FILES, image=name)
            return
        for model in models:
            if model not in now.models:
                yield Difference(Kind.MODEL_FILES, image=name, model=model)
            elif share := map_shortfall(now, then, model):
                yield Difference(Kind.MODEL_CHUNKS, image=name, model=model, share=share)
        for expert in experts:
            if expert == THE_SONAR:
                yield from self._of_sonar(name, earlier[expert], now)
            elif expert not in now.experts:
                yield Difference(Kind.EXPERT_FILES, image=name, expert=expert)
            else:
                yield from self._of_expert(name, expert, earlier[expert], (name, expert) in shared_and_intact)

    def _of_expert(self, image: str, expert: str, then: Labelling, is_shared_and_intact: bool) -> list[Difference]:
        now = self.now.images[image].experts[expert]
        by_models = [
            Difference(Kind.CLASSIFIED, image=image, expert=expert, model=model, share=share)
            for model, share in self._classified_lost(then, now).items()
        ]
        share = labels_shortfall(now, then, now.fill)
        # A background is labelled only where there is a map, so the map is blamed first.
        if not share and not by_models:
            share = shortfall(now.labelled, then.labelled)
        # Labels that images share go to a new line that covers them, but not those that a model classifies here.
        if not share or is_shared_and_intact:
            return by_models
        return [Difference(Kind.LABELS, image=image, expert=expert, share=share)]

    def _of_sonar(self, image: str, then: Labelling, now: ImageEvidence) -> Iterator[Difference]:
        if THE_SONAR not in now.experts:
            # Without a map, an image's sonar is not read.
            if now.models:
                yield Difference(Kind.SONAR_FILES, image=image)
        elif self._gates_sonar:
            for model, share in self._classified_lost(then, now.experts[THE_SONAR]).items():
                yield Difference(Kind.CLASSIFIED_SONAR, image=image, model=model, share=share)

    def _classified_lost(self, then: Labelling, now: Labelling) -> dict[str, float]:
        shares = {model: shortfall(pixels, then.classified.get(model)) for model, pixels in now.classified.items()}
        return {model: share for model, share in shares.items() if share}

    def _is_asked_for(self, expert: str, entry: ImageSpec) -> bool:
        if expert == THE_SONAR:
            return entry.sonar is not None and self._reads_sonar
        return expert in entry.present_experts

    def _shared_and_intact(self, most: Evidence) -> set[tuple[str, str]]:
        """Each image and expert whose shared labels are still there, in that image or in another."""
        return {
            (image, expert)
            for expert, labels in self.now.shared.items()
            if not shortfall(labels.labelled, labels.expected_from(most.shared.get(expert, labels)))
            for image in labels.images
        }


def _as_patterns(name: str, image: ImageEvidence) -> list[str]:
    """Those that may have given its paths. A short name may also stand in a path by chance."""
    patterns = [path.replace(name, SLOT) for path in image.paths if name in path]
    for path in image.paths:
        patterns += [path[: found.start()] + SLOT + path[found.end() :] for found in re.finditer(re.escape(name), path)]
    return patterns


def _changes_in_image(name: str, then: ImageEvidence, now: ImageEvidence, entry: ImageSpec) -> Iterator[Difference]:
    earlier = then.experts_as_in(now)
    for expert, before in earlier.items():
        chunks = now.experts[expert].chunks if expert in now.experts else None
        if expert != THE_SONAR and expert not in entry.present_experts:
            yield Difference(Kind.EXPERT_TAKEN_OUT, image=name, expert=expert)
        elif chunks and before.chunks and _is_rechunked(before.chunks, chunks):
            yield Difference(Kind.RECHUNKED, image=name, expert=expert)
    in_both = len(earlier.keys() & now.experts.keys())
    models: list[str | None] = [*now.models] or [None]
    if any(len(comparable_experts(then, now, model, is_latest=True)) < in_both for model in models):
        yield Difference(Kind.GROWN, image=name)


def _is_rechunked(then: Chunks, now: Chunks) -> bool:
    return then.layout != now.layout or (then.area != now.area and then.unfilled == now.unfilled)
