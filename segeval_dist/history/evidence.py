"""The evidence that a run had: its images, its experts' labels, and how much of them each model classified.

These classes are the stored form itself, so a change to a field needs a migration.
"""

from collections.abc import Mapping
from typing import Literal

from pydantic import BaseModel

# The sonar is counted as if it were an expert of this name, which is also how tallies name it.
THE_SONAR = ""


class Chunks(BaseModel):
    layout: str
    area: int


class Labelling(BaseModel):
    """One expert's labels in one image, in pixels or points. A run of 0.2.0 may lack any of the amounts."""

    labelled: float | None = None
    classified: dict[str, float] = {}  # by model
    right: dict[str, float] = {}  # by model, where classes were compared
    # The class that stands where the expert's layer holds nothing, if there is one, and what is stored of that layer.
    fill: str | None = None
    chunks: Chunks | None = None
    unfilled: dict[str, float] = {}  # by a class that may be the fill: the labels of all other classes
    is_points: bool = False

    def scaled(self, factor: float) -> Labelling:
        def scaled_each(amounts: Mapping[str, float]) -> dict[str, float]:
            return {name: amount * factor for name, amount in amounts.items()}

        if factor == 1 or self.is_points:
            return self
        changes = {key: scaled_each(getattr(self, key)) for key in ("classified", "right", "unfilled")}
        return self.model_copy(update=changes | {"labelled": self.labelled and self.labelled * factor})

    def at_least(self, earlier: Labelling) -> Labelling:
        """With each amount raised to the earlier one, where that was larger."""
        chunks = self.chunks
        if chunks and earlier.chunks and earlier.chunks.layout == chunks.layout and earlier.chunks.area > chunks.area:
            chunks = earlier.chunks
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
    crs: str | None = None
    pixel_area: float | None = None  # in the units of the CRS

    def experts_on_grid_of(self, other: ImageEvidence) -> dict[str, Labelling]:
        """With their amounts in the other's pixels, so that a coarser grid is no loss."""
        factor = 1.0
        if self.pixel_area and other.pixel_area and self.crs == other.crs:
            factor = self.pixel_area / other.pixel_area
        return {expert: labelling.scaled(factor) for expert, labelling in self.experts.items()}

    def at_least(self, earlier: ImageEvidence) -> ImageEvidence:
        experts = earlier.experts_on_grid_of(self)
        for expert, labelling in self.experts.items():
            experts[expert] = labelling.at_least(experts[expert]) if expert in experts else labelling
        return self.model_copy(update={"experts": experts, "models": sorted({*self.models, *earlier.models})})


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
    # The most that it or an earlier baseline had, so that the next run need not read them all. 0.2.0 did not keep it.
    most: Evidence | None = None


def _largest(first: Mapping[str, float], second: Mapping[str, float]) -> dict[str, float]:
    return {name: max(first.get(name, 0), second.get(name, 0)) for name in {**first, **second}}
