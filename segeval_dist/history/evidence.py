"""The evidence that a run had: its images, its experts' labels, and how much of them each model classified.

These classes are the stored form itself, so a change to a field needs a migration.
"""

from collections.abc import Mapping
from math import inf
from typing import Literal

from pydantic import BaseModel

from segeval_dist.layers.rasters.stored_chunks import SAMPLED_FILES

# The sonar is counted as if it were an expert of this name, which is also how tallies name it.
THE_SONAR = ""


class Chunks(BaseModel):
    """What is stored of an array whose fill value is a class, as in `layers.rasters.stored_chunks`."""

    fill: str
    layout: str
    area: int
    sample: list[int] = []  # of a model's files
    unfilled: float | None = None  # an expert's labels of other classes, in the latest run

    def is_part_of(self, whole: Chunks) -> bool:
        """Whether its files are some of the other's, as far as the samples tell. Without any, it may be a new map."""
        # Each sample is the smallest hashes of all its files, so the whole's has any of these that is this small.
        last = max(whole.sample) if len(whole.sample) == SAMPLED_FILES else inf
        in_range = {number for number in self.sample if number <= last}
        return self.layout == whole.layout and bool(in_range) and in_range <= set(whole.sample)


class Labelling(BaseModel):
    """One expert's labels in one image, in pixels or points. A run of 0.2.0 may lack any of the amounts."""

    source: str | None = None  # where they were read, by which an expert is known under a new name
    labelled: float | None = None
    classified: dict[str, float] = {}  # by model
    right: dict[str, dict[str, float]] = {}  # by model and class, where classes were compared
    fill: str | None = None  # the class that stands where the expert's layer holds nothing
    chunks: Chunks | None = None
    unfilled: dict[str, float] = {}  # by a class that is the fill, or may become it: the labels of all other classes
    is_points: bool = False

    def scaled(self, factor: float) -> Labelling:
        def scaled_each(amounts: Mapping[str, float]) -> dict[str, float]:
            return {name: amount * factor for name, amount in amounts.items()}

        if factor == 1 or self.is_points:
            return self
        amounts = {
            "labelled": self.labelled and self.labelled * factor,
            "classified": scaled_each(self.classified),
            "right": {model: scaled_each(by_class) for model, by_class in self.right.items()},
            "unfilled": scaled_each(self.unfilled),
        }
        return self.model_copy(update=amounts)

    def at_least(self, earlier: Labelling) -> Labelling:
        """With each amount raised to the earlier one, where that was larger."""
        chunks, before = self.chunks, earlier.chunks
        # The same labels in fewer chunks have only been stored in another way.
        if chunks and before and before.layout == chunks.layout and before.unfilled != chunks.unfilled:
            chunks = chunks.model_copy(update={"area": max(chunks.area, before.area)})
        known = [amount for amount in (self.labelled, earlier.labelled) if amount is not None]
        most = {
            "labelled": max(known, default=None),
            "classified": _largest(self.classified, earlier.classified),
            "unfilled": _largest(self.unfilled, earlier.unfilled),
            "chunks": chunks,
        }
        return self.model_copy(update=most)


class ImageEvidence(BaseModel):
    paths: list[str]  # of its layers, as the campaign gave them
    models: list[str]  # those that had a map of it
    experts: dict[str, Labelling]
    maps: dict[str, Chunks] = {}  # by model
    crs: str | None = None
    pixel_area: float | None = None  # in the units of the CRS

    def names_in(self, later: ImageEvidence) -> dict[str, str]:
        """What the later run calls each expert."""
        new_names = {labels.source: name for name, labels in later.experts.items() if name not in self.experts}
        return {
            name: name if name in later.experts or not labels.source else new_names.pop(labels.source, name)
            for name, labels in self.experts.items()
        }

    def experts_as_in(self, later: ImageEvidence) -> dict[str, Labelling]:
        """Under their later names, and with their amounts in the later pixels, so that a coarser grid is no loss."""
        factor = 1.0
        if self.pixel_area and later.pixel_area and self.crs == later.crs:
            factor = self.pixel_area / later.pixel_area
        return {new: self.experts[old].scaled(factor) for old, new in self.names_in(later).items()}

    def at_least(self, earlier: ImageEvidence) -> ImageEvidence:
        experts, maps = earlier.experts_as_in(self), dict(self.maps)
        for expert, labelling in self.experts.items():
            experts[expert] = labelling.at_least(experts[expert]) if expert in experts else labelling
        for model, before in earlier.maps.items():
            if model in maps and maps[model].area < before.area and maps[model].is_part_of(before):
                maps[model] = before
        models = sorted({*self.models, *earlier.models})
        return self.model_copy(update={"experts": experts, "models": models, "maps": maps})


class SharedLabels(BaseModel):
    """Those of one expert that several images share. They move from image to image as lines are added."""

    images: list[str]
    labelled: int

    def at_least(self, earlier: SharedLabels) -> SharedLabels:
        return self.model_copy(update={"labelled": max(self.labelled, self.expected_from(earlier))})

    def expected_from(self, earlier: SharedLabels) -> int:
        """Nothing once an image is taken out, as the labels that it overlapped were counted twice."""
        return earlier.labelled if set(earlier.images) <= set(self.images) else 0


class Evidence(BaseModel):
    images: dict[str, ImageEvidence]
    models: list[str]
    gated_models: list[str]
    shared: dict[str, SharedLabels] = {}  # by expert

    @property
    def has_amounts(self) -> bool:
        """The tallies of some families tell nothing of how much a run of 0.2.0 had."""
        experts = [labels for image in self.images.values() for labels in image.experts.values() if labels.source]
        return not experts or any(labels.labelled is not None or labels.classified for labels in experts)

    def at_least(self, earlier: Evidence) -> Evidence:
        """The most that this run or the earlier one had, of each thing."""
        images = dict(earlier.images)
        for name, image in self.images.items():
            images[name] = image.at_least(images[name]) if name in images else image
        shared = {expert: labels.at_least(earlier.shared.get(expert, labels)) for expert, labels in self.shared.items()}
        return self.model_copy(update={"images": images, "shared": shared})


class StoredEvidence(BaseModel):
    format: Literal[1]
    had: Evidence
    # The most that it or an earlier baseline had, so that the next run need not read them all. It leaves out the
    # images of which this run had the most. 0.2.0 did not keep it.
    most: Evidence | None = None

    @classmethod
    def of(cls, had: Evidence, most: Evidence) -> StoredEvidence:
        images = {name: image for name, image in most.images.items() if image != had.images.get(name)}
        return cls(format=1, had=had, most=most.model_copy(update={"images": images}))

    def most_known(self) -> Evidence:
        if self.most is None:
            return self.had
        return self.most.model_copy(update={"images": self.had.images | self.most.images})


def _largest(first: Mapping[str, float], second: Mapping[str, float]) -> dict[str, float]:
    return {name: max(first.get(name, 0), second.get(name, 0)) for name in {**first, **second}}
