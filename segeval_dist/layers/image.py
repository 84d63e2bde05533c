"""All the layers of one image, read block by block."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, Self

from segeval_dist.blocks.block import LINKS, SONAR, ZONES, Block, LayerKey, Role
from segeval_dist.blocks.frame import Frame
from segeval_dist.blocks.labels import Labels, numbered
from segeval_dist.campaign import Rules
from segeval_dist.errors import InputError
from segeval_dist.layers.dense_layer import ProbabilityLayer
from segeval_dist.layers.geo import Georef
from segeval_dist.layers.layer import Layer
from segeval_dist.layers.raster_layer import OutsideLegend, RasterLayer
from segeval_dist.layers.rasters.zarr_raster import ZarrRaster
from segeval_dist.layers.vectors.point_layer import PointLayer
from segeval_dist.packing import digest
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
    zone_names: Mapping[int, str] | None = None

    @property
    def experts(self) -> list[str]:
        return [key.name for key in self.layers if key.role is Role.EXPERT]

    @property
    def has_sonar(self) -> bool:
        return SONAR in self.layers

    @property
    def has_unsigned(self) -> bool:
        return bool(self._unsigned)

    @cached_property
    def _unsigned(self) -> frozenset[LayerKey]:
        rasters = {key: layer.raster for key, layer in self.layers.items() if isinstance(layer, RasterLayer)}
        return frozenset(
            key for key, raster in rasters.items() if raster.dtype.kind == "u" and raster.dtype.itemsize == 8
        )

    @cached_property
    def versions(self) -> dict[LayerKey, str]:
        """Of each layer of files. It changes with them, and with how they are read."""
        return {key: digest([layer, self.sole_grades.get(key.name)]) for key, layer in self.layers.items()}

    def confirm(self) -> None:
        """Fail if a layer is no longer as it was opened."""
        for layer in self.layers.values():
            if isinstance(layer, RasterLayer):
                layer.raster.confirm()

    def gives_points(self, expert: str) -> bool:
        return isinstance(self.layers[LayerKey(Role.EXPERT, expert)], PointLayer)

    def cut(self, window: Window) -> Self:
        return replace(self, layers={key: layer.cut(window) for key, layer in self.layers.items()})

    def may_be_scored(self, window: Window) -> bool:
        deciding = (Role.EXPERT, Role.SONAR, *LINKS)
        return any(layer.may_label(window) for key, layer in self.layers.items() if key.role in deciding)

    def blocks(self, window: Window, parts: Iterable[Window], rules: Rules) -> Iterator[Block]:
        """Parts of a window, in reading order. Where there is nothing to score it against, no model is read."""
        with ExitStack() as stack:
            readers = {key: self._reader(layer, window, stack) for key, layer in self.layers.items()}
            for part in parts:
                frame = Frame(part, self.shape)
                block = Block({}, rules, part, not frame.is_whole, frame.decided, unsigned=self._unsigned)
                block.area_experts = sum(not self.gives_points(expert) for expert in self.experts)
                for expert in self.experts:
                    if not self.gives_points(expert):
                        block.layers |= self._read_expert(readers, expert, part)
                    elif (samples := readers[LayerKey(Role.EXPERT, expert)](part)).rows.size:
                        block.samples[expert] = samples
                if ZONES in readers and (block.layers or block.samples):
                    block.layers[ZONES] = readers[ZONES](part)
                if self.has_sonar and not (sonar := readers[SONAR](part)).present.is_blank:
                    block.images[SONAR] = sonar
                for model in self.models if block.layers or block.samples or block.images else ():
                    self._read_model(readers, LayerKey(Role.MODEL, model), block)
                yield block

    def _reader(self, layer: Layer, window: Window, stack: ExitStack) -> Callable[[Window], Any]:
        """Making one starts a remote layer's requests, so it waits where the window may yet prove blank."""
        if self._blanks_are_known:
            return layer.reader(window, stack)
        reader = cache(lambda: layer.reader(window, stack))
        return lambda part: reader()(part)

    @cached_property
    def _blanks_are_known(self) -> bool:
        drawn = (layer for key, layer in self.layers.items() if key.role is Role.EXPERT)
        return all(isinstance(layer.stored, ZarrRaster) for layer in drawn if isinstance(layer, RasterLayer))

    def _read_model(self, readers: Readers, key: LayerKey, block: Block) -> None:
        layer = self.layers.get(key)
        if isinstance(layer, ProbabilityLayer):
            block.images[key], block.probability_of[key.name] = readers[key](block.window), layer.wanted
            block.layers[key] = layer.labels(block.images[key])
        else:
            block.layers[key] = readers[key](block.window) if layer else Labels.uniform(block.window.shape)

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """An error about one value outside a legend comes to list all that the legend lacks."""
        try:
            yield
        except OutsideLegend as error:
            rasters = (layer for layer in self.layers.values() if isinstance(layer, RasterLayer))
            raise next((layer.explain(error) for layer in rasters if layer.raised(error)), error) from None

    def _read_expert(self, readers: Readers, name: str, part: Window) -> dict[LayerKey, Labels]:
        expert, grades, edges = (LayerKey(role, name) for role in (Role.EXPERT, Role.GRADES, Role.BOUNDARY_GRADES))
        labels = readers[expert](part)
        links = {key: readers[key](part) for key in (LayerKey(role, name) for role in LINKS) if key in readers}
        if all(marks.is_blank for marks in (labels, *links.values())):
            return {}
        layers = {expert: labels} | links | {key: readers[key](part) for key in (grades, edges) if key in readers}
        if name in self.sole_grades:
            grade = self.sole_grades[name]
            layers[grades] = Labels.uniform(part.shape, grade, numbered(1, grade))
        elif layers[grades].has_gaps and not (ungraded := labels.outside(layers[grades])).is_blank:
            raise self._ungraded(name, ungraded.first_pixel(), part)
        return layers

    def _ungraded(self, name: str, pixel: tuple[int, int], part: Window) -> InputError:
        expert, grades = self.layers[LayerKey(Role.EXPERT, name)], self.layers[LayerKey(Role.GRADES, name)]
        position = expert.position(part.top + pixel[0], part.left + pixel[1])
        return InputError(
            f"{grades.name}: the pixel at {position} is labelled in {expert.name} but has no grade. Grade it, or give "
            f"the expert '{name}' a `default_grade`."
        )
