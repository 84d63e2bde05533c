"""All the layers of one image, read block by block."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, Self

from segeval_dist.blocks.block import Block, LayerKey, Role
from segeval_dist.blocks.frame import Frame
from segeval_dist.blocks.labels import Labels, numbered
from segeval_dist.campaign import Rules
from segeval_dist.errors import InputError
from segeval_dist.kernels.runs import first_pixel
from segeval_dist.layers.geo import Georef
from segeval_dist.layers.layer import Layer
from segeval_dist.layers.raster_layer import OutsideLegend, RasterLayer
from segeval_dist.layers.vectors.point_layer import PointLayer
from segeval_dist.window import Shape, Window

Readers = dict[LayerKey, Callable[[Window], Any]]


@dataclass(frozen=True)
class Image:
    name: str
    shape: Shape
    georef: Georef | None
    models: tuple[str, ...]  # one that has no layer is unclassified throughout
    layers: dict[LayerKey, Layer]
    sole_grades: dict[str, int]  # of the experts who have no layer of grades

    @property
    def experts(self) -> list[str]:
        return [key.name for key in self.layers if key.role is Role.EXPERT]

    def gives_points(self, expert: str) -> bool:
        return isinstance(self.layers[LayerKey(Role.EXPERT, expert)], PointLayer)

    def cut(self, window: Window) -> Self:
        return replace(self, layers={key: layer.cut(window) for key, layer in self.layers.items()})

    def may_be_labelled(self, window: Window) -> bool:
        return any(self.layers[LayerKey(Role.EXPERT, name)].may_label(window) for name in self.experts)

    def blocks(self, window: Window, parts: Iterable[Window], rules: Rules) -> Iterator[Block]:
        """Parts of a window, in reading order. Where no expert has labelled anything, no model is read."""
        with ExitStack() as stack:
            readers = {key: layer.reader(window, stack) for key, layer in self.layers.items()}
            for part in parts:
                block = Block({}, rules, Frame(part, self.shape).decided)
                for expert in self.experts:
                    if not self.gives_points(expert):
                        block.layers |= self._read_expert(readers, expert, part)
                    elif (samples := readers[LayerKey(Role.EXPERT, expert)](part)).rows.size:
                        block.samples[expert] = samples
                for model in self.models if block.layers or block.samples else ():
                    key = LayerKey(Role.MODEL, model)
                    block.layers[key] = readers[key](part) if key in readers else Labels.uniform(part.shape)
                yield block

    def explain(self, error: OutsideLegend) -> InputError:
        """With all the values that the layer's legend lacks."""
        rasters = (layer for layer in self.layers.values() if isinstance(layer, RasterLayer))
        return next((layer.explain(error) for layer in rasters if layer.raised(error)), error)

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
        position = expert.position(part.top + pixel[0], part.left + pixel[1])
        return InputError(
            f"{grades.name}: the pixel at {position} is labelled in {expert.name} but has no grade. Grade it, or give "
            f"the expert '{name}' a `default_grade`."
        )
