"""All the layers of one image, read block by block."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from segeval_dist.blocks.block import Block, LayerKey, Role
from segeval_dist.blocks.frame import Frame
from segeval_dist.blocks.labels import Labels
from segeval_dist.campaign import Rules
from segeval_dist.errors import InputError
from segeval_dist.kernels.runs import GRADE_MASK, first_pixel, overlay
from segeval_dist.layers.layer import Layer
from segeval_dist.window import Shape, Window

# What a layer of grades gives a pixel that has none, where there is no `default_grade`.
NO_GRADE = GRADE_MASK

Readers = dict[LayerKey, Callable[[Window], Labels]]


@dataclass(frozen=True)
class Image:
    name: str
    shape: Shape
    models: tuple[str, ...]  # one that has no layer is unclassified throughout
    layers: dict[LayerKey, Layer]

    @property
    def experts(self) -> list[str]:
        return [key.name for key in self.layers if key.role is Role.EXPERT]

    def cut(self, window: Window) -> Self:
        return replace(self, layers={key: layer.cut(window) for key, layer in self.layers.items()})

    def may_be_labelled(self, window: Window) -> bool:
        return any(self.layers[LayerKey(Role.EXPERT, name)].may_label(window) for name in self.experts)

    def blocks(self, window: Window, parts: Iterable[Window], rules: Rules) -> Iterator[Block]:
        """Parts of a window, in reading order. Where no expert has labelled anything, no model is read."""
        readers = {key: layer.reader(window) for key, layer in self.layers.items()}
        for part in parts:
            layers = {}
            for expert in self.experts:
                layers |= self._read_expert(readers, expert, part)
            for model in self.models if layers else ():
                key = LayerKey(Role.MODEL, model)
                layers[key] = readers[key](part) if key in readers else Labels.blank(part.shape)
            yield Block(layers, rules, Frame(part, self.shape).decided)

    def _read_expert(self, readers: Readers, name: str, part: Window) -> dict[LayerKey, Labels]:
        expert, grades, edges = (
            LayerKey(role, name) for role in (Role.EXPERT, Role.GRADES, Role.BOUNDARY_GRADES)
        )
        labels = readers[expert](part)
        if labels.is_blank:
            return {}
        if grades in readers:
            given = readers[grades](part).runs
            labels = Labels(overlay(labels.runs, given, GRADE_MASK), labels.palette)
            if given.codes.max() == NO_GRADE:
                self._refuse_ungraded(labels, name, part)
        return {expert: labels} | ({edges: readers[edges](part)} if edges in readers else {})

    def _refuse_ungraded(self, labels: Labels, name: str, part: Window) -> None:
        ungraded = np.flatnonzero(labels.runs.codes & GRADE_MASK == NO_GRADE)
        if ungraded.size:
            row, column = first_pixel(labels.runs, int(ungraded[0]))
            expert, grades = (
                self.layers[LayerKey(Role.EXPERT, name)],
                self.layers[LayerKey(Role.GRADES, name)],
            )
            stored = expert.stored_window(
                Window(row, column, row + 1, column + 1).shifted(part.top, part.left)
            )
            raise InputError(
                f"{grades.raster.name}: the pixel at row {stored.top}, column {stored.left} of "
                f"{expert.raster.name} is labelled but has no grade. Grade it, or give the expert '{name}' "
                "a `default_grade`."
            )
