"""All the layers of one image, read block by block."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

from segeval_dist.blocks.block import Block, LayerKey, Role
from segeval_dist.blocks.frame import Frame
from segeval_dist.blocks.labels import Labels, numbered
from segeval_dist.campaign import Rules
from segeval_dist.errors import InputError
from segeval_dist.kernels.runs import first_pixel
from segeval_dist.layers.layer import Layer
from segeval_dist.window import Shape, Window

Readers = dict[LayerKey, Callable[[Window], Labels]]


@dataclass(frozen=True)
class Image:
    name: str
    shape: Shape
    models: tuple[str, ...]  # one that has no layer is unclassified throughout
    layers: dict[LayerKey, Layer]
    sole_grades: dict[str, int]  # of the experts who have no layer of grades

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
            layers: dict[LayerKey, Labels] = {}
            for expert in self.experts:
                layers |= self._read_expert(readers, expert, part)
            for model in self.models if layers else ():
                key = LayerKey(Role.MODEL, model)
                layers[key] = readers[key](part) if key in readers else Labels.uniform(part.shape)
            yield Block(layers, rules, Frame(part, self.shape).decided)

    def _read_expert(self, readers: Readers, name: str, part: Window) -> dict[LayerKey, Labels]:
        expert, grades, edges = (LayerKey(role, name) for role in (Role.EXPERT, Role.GRADES, Role.BOUNDARY_GRADES))
        labels = readers[expert](part)
        if labels.is_blank:
            return {}
        layers = {expert: labels} | {key: readers[key](part) for key in (grades, edges) if key in readers}
        if name in self.sole_grades:
            grade = self.sole_grades[name]
            layers[grades] = Labels.uniform(part.shape, grade, numbered(1, grade))
        elif layers[grades].has_gaps and not (ungraded := labels.outside(layers[grades])).is_blank:
            raise self._ungraded(name, first_pixel(ungraded.runs, int(ungraded.runs.codes.nonzero()[0][0])), part)
        return layers

    def _ungraded(self, name: str, pixel: tuple[int, int], part: Window) -> InputError:
        expert, grades = self.layers[LayerKey(Role.EXPERT, name)], self.layers[LayerKey(Role.GRADES, name)]
        stored = expert.stored_window(Window.of((1, 1)).shifted(*pixel).shifted(part.top, part.left))
        return InputError(
            f"{grades.raster.name}: the pixel at row {stored.top}, column {stored.left} of {expert.raster.name} "
            f"is labelled but has no grade. Grade it, or give the expert '{name}' a `default_grade`."
        )
