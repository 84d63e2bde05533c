"""A run's evidence beside that of earlier runs. It is lost if they had it, and the campaign file still asks for it."""

from collections.abc import Iterator

from segeval_dist.campaign import Campaign, ImageSpec
from segeval_dist.engine.support import reads_sonar
from segeval_dist.history.evidence import THE_SONAR, Evidence, ImageEvidence, Labelling
from segeval_dist.layers.patterns import Entries
from segeval_dist.measures import FAMILY_OF
from segeval_dist.measures.family import Needs
from segeval_dist.result.evidence import MOST_LOST, Finding, Kind


def share_lost(before: float | None, after: float | None) -> float:
    """Of what there was before. It is 0 unless it is more than is allowed, and where either amount is unknown."""
    if not before or after is None:
        return 0.0
    # Rounded, so that exactly the allowed share is not taken for a little more.
    share = round(1 - after / before, 12)
    return share if share > MOST_LOST else 0.0


def labels_lost(before: Labelling, after: Labelling, fill: str | None) -> float:
    """The share of an expert's labels. Where `fill` stands for what is absent, counting labels would not show it."""
    if fill is None:
        return share_lost(before.labelled, after.labelled)
    unfilled = before.unfilled.get(fill), after.unfilled.get(fill)
    if before.chunks and after.chunks and before.chunks.layout == after.chunks.layout:
        # Some writers store the chunks that hold only the fill value, and others leave them out.
        return 0.0 if unfilled[0] == unfilled[1] else share_lost(before.chunks.area, after.chunks.area)
    # The smaller its chunks are, the less of the same map is stored.
    return share_lost(*unfilled)


def is_completed(then: Labelling, now: Labelling, model: str | None) -> bool:
    """Whether an image had much less to score then, so that a lower score now need not mean a worse model.

    A line that arrives half copied is the usual case. Completing it cannot make a model right in fewer pixels.
    """
    if now.fill is not None and labels_lost(now, then, now.fill):
        return True
    has_grown = share_lost(now.labelled, then.labelled) > 0
    if model is None:
        return has_grown
    if model in then.right and model in now.right and now.right[model] < then.right[model]:
        return False
    return has_grown or share_lost(now.classified.get(model), then.classified.get(model)) > 0


def _changes_in_image(name: str, then: ImageEvidence, now: ImageEvidence) -> Iterator[Finding]:
    has_grown = False
    for expert, before in then.experts_on_grid_of(now).items():
        if (after := now.experts.get(expert)) is None:
            continue
        has_grown |= any(is_completed(before, after, model) for model in after.classified or [None])
        if before.chunks and after.chunks and before.chunks.layout != after.chunks.layout:
            yield Finding(Kind.RECHUNKED, image=name, expert=expert)
    if has_grown:
        yield Finding(Kind.GROWN, image=name)


class EvidenceCheck:
    def __init__(self, written: Campaign, now: Evidence) -> None:
        """The campaign is `written` as its file has it, with its patterns."""
        self.now, self._entries = now, Entries(written)
        self._reads_sonar = reads_sonar(written)
        self._gates_sonar = any(FAMILY_OF[key].needs is Needs.SONAR for key in written.gates)

    def losses(self, most: Evidence) -> list[Finding]:
        found = [Finding(Kind.GATED_MODEL, model=model) for model in most.gated_models if model not in self.now.models]
        may_have_moved = self._may_have_moved(most)
        for name, then in most.images.items():
            if (entry := self._entry(name, then)) is not None:
                found += self._of_image(name, then, entry, may_have_moved)
        return found

    def changes(self, last: Evidence) -> Iterator[Finding]:
        """What differs from the latest baseline, and is no loss."""
        for model in last.models:
            if model not in self.now.models and model not in last.gated_models:
                yield Finding(Kind.MODEL_TAKEN_OUT, model=model)
        for name, then in last.images.items():
            if (entry := self._entry(name, then)) is None:
                yield Finding(Kind.IMAGE_TAKEN_OUT, image=name)
                continue
            for expert in then.experts:
                if expert != THE_SONAR and expert not in entry.present_experts:
                    yield Finding(Kind.EXPERT_TAKEN_OUT, image=name, expert=expert)
            if now := self.now.images.get(name):
                yield from _changes_in_image(name, then, now)

    def _entry(self, image: str, then: ImageEvidence) -> ImageSpec | None:
        """What the campaign file asks of an earlier run's image, or None if the user has taken it out."""
        paths_now = self.now.images[image].paths if image in self.now.images else []
        return self._entries.find(image, [*paths_now, *then.paths])

    def _of_image(
        self, name: str, then: ImageEvidence, entry: ImageSpec, may_have_moved: set[tuple[str, str]]
    ) -> Iterator[Finding]:
        experts = [expert for expert in then.experts if self._is_asked_for(expert, entry)]
        models = [model for model in then.models if entry.predictions.get(model)]
        if (now := self.now.images.get(name)) is None:
            if experts or models:
                yield Finding(Kind.IMAGE_FILES, image=name)
            return
        yield from (Finding(Kind.MODEL_FILES, image=name, model=model) for model in models if model not in now.models)
        earlier = then.experts_on_grid_of(now)
        for expert in experts:
            if expert == THE_SONAR:
                yield from self._of_sonar(name, earlier[expert], now)
            elif expert not in now.experts:
                yield Finding(Kind.EXPERT_FILES, image=name, expert=expert)
            else:
                yield from self._of_expert(name, expert, earlier[expert], (name, expert) in may_have_moved)

    def _of_expert(self, image: str, expert: str, then: Labelling, may_move: bool) -> list[Finding]:
        now = self.now.images[image].experts[expert]
        by_models = [
            Finding(Kind.CLASSIFIED, image=image, expert=expert, model=model, share=share)
            for model, share in self._classified_lost(then, now).items()
        ]
        share = labels_lost(then, now, now.fill)
        # A background is labelled only where there is a map, so the map is blamed first.
        if not share and not by_models:
            share = share_lost(then.labelled, now.labelled)
        # Labels that images share go to a new line that covers them, but not those that a model classifies here.
        if not share or may_move:
            return by_models
        return [Finding(Kind.LABELS, image=image, expert=expert, share=share)]

    def _of_sonar(self, image: str, then: Labelling, now: ImageEvidence) -> Iterator[Finding]:
        if THE_SONAR not in now.experts:
            # Without a map, an image's sonar is not read.
            if now.models:
                yield Finding(Kind.SONAR_FILES, image=image)
        elif self._gates_sonar:
            for model, share in self._classified_lost(then, now.experts[THE_SONAR]).items():
                yield Finding(Kind.CLASSIFIED_SONAR, image=image, model=model, share=share)

    def _classified_lost(self, then: Labelling, now: Labelling) -> dict[str, float]:
        shares = {model: share_lost(then.classified.get(model), pixels) for model, pixels in now.classified.items()}
        return {model: share for model, share in shares.items() if share}

    def _is_asked_for(self, expert: str, entry: ImageSpec) -> bool:
        if expert == THE_SONAR:
            return entry.sonar is not None and self._reads_sonar
        return expert in entry.present_experts

    def _may_have_moved(self, most: Evidence) -> set[tuple[str, str]]:
        """Each image and expert whose shared labels are still there, in that image or in another."""
        return {
            (image, expert)
            for expert, labels in self.now.shared.items()
            if not share_lost(labels.expected_from(most.shared.get(expert, labels)), labels.labelled)
            for image in labels.images
        }
