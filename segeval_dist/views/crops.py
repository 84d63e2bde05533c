"""One small place of an image, with all its layers side by side."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from segeval_dist.blocks.block import SONAR, LayerKey, Role
from segeval_dist.blocks.labels import NONE
from segeval_dist.campaign import Rules
from segeval_dist.errors import InputError
from segeval_dist.kernels.jit import Array
from segeval_dist.layers.image import Image
from segeval_dist.views import painting
from segeval_dist.views.sampling import point_pair, sample, sampled_shape, scored_labels, scored_points
from segeval_dist.window import Window, step_for

MOST_PIXELS = 256**2
MOST_EXPERTS_SHOWN = 5

Panel = tuple[str, str, bytes]  # its role, its name and its picture


@dataclass(frozen=True)
class Crop:
    image: Image  # cut to the window
    window: Window
    model: str | None  # None for a place that the experts dispute
    rules: Rules

    @property
    def step(self) -> int:
        return step_for(self.window.shape, MOST_PIXELS)

    @cached_property
    def experts(self) -> dict[str, Array]:
        """Those who labelled something here."""
        drawn = {name: self._sample(LayerKey(Role.EXPERT, name)) for name in self.image.experts}
        return {name: labels for name, labels in drawn.items() if (labels != NONE).any()}

    @cached_property
    def predicted(self) -> Array:
        return self._sample(LayerKey(Role.MODEL, self.model or ""))

    @cached_property
    def pairs(self) -> list[painting.Pair]:
        pairs, model = [], self.model or ""
        for name, drawn in self.experts.items():
            if self.image.gives_points(name):
                pairs.append(point_pair(*scored_points(self.image, model, name), self.window, self.step))
            else:
                scored = scored_labels(self.image, model, name, (drawn, self.predicted), self.window, self.step)
                pairs.append((scored, self.predicted))
        return pairs or [(np.full_like(self.predicted, NONE),) * 2]

    def panels(self, classes: Sequence[int]) -> list[Panel]:
        panels, shades = [], np.zeros(self.predicted.shape, np.uint8)
        # Scoring may not have needed the sonar, and the other panels do without it too.
        with suppress(InputError):
            if self.image.has_sonar:
                shades = painting.greys(sonar := self._sample(SONAR), painting.limits_of(sonar))
                panels.append((Role.SONAR.value, "", painting.paint_sonar(shades)))
        for name, (drawn, _) in list(zip(self.experts, self.pairs, strict=False))[:MOST_EXPERTS_SHOWN]:
            panels.append((Role.EXPERT.value, name, painting.paint_classes(drawn, classes)))
        model, errors = None, np.zeros(shades.shape)
        if self.model is not None:
            model, errors = self.predicted, painting.disagreement(self.pairs, self.rules.ignore_unclassified)
            panels.append((Role.MODEL.value, self.model, painting.paint_classes(model, classes)))
        lines = painting.paint_boundaries(shades, errors, [drawn for drawn, _ in self.pairs], model)
        return [*panels, ("boundaries", "", lines)]

    def majority(self) -> Array:
        """What most experts say where at least half of them contradict the model, else NONE. Points take no part."""
        areas = [drawn for name, drawn in self.experts.items() if not self.image.gives_points(name)]
        drawn = np.array([np.full_like(self.predicted, NONE), *areas])
        votes = np.array([(drawn == own).sum(axis=0) * (own != NONE) * (own != self.predicted) for own in drawn])
        chosen = np.take_along_axis(drawn, votes.argmax(axis=0)[None], 0)[0]
        against = painting.disagreement([(own, self.predicted) for own in drawn], self.rules.ignore_unclassified)
        return np.where(against >= 0.5, chosen, NONE)

    def commonest_mistake(self) -> list[int] | None:
        ignored = NONE if self.rules.ignore_unclassified else None
        wrong = [np.array([a, b])[:, (a != NONE) & (a != b) & (b != ignored)] for a, b in self.pairs]
        mistakes, counts = np.unique(np.hstack(wrong), axis=1, return_counts=True)
        return list(mistakes[:, counts.argmax()].tolist()) if counts.size else None

    def _sample(self, key: LayerKey) -> Array:
        if key not in self.image.layers:
            return np.full(sampled_shape(self.window, self.step), NONE)
        return sample(self.image.layers[key], self.window, self.step)
