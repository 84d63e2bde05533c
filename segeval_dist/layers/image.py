"""All the layers of one image, read block by block."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, lru_cache
from typing import Any, Self

from segeval_dist.blocks.block import LINKS, SONAR, ZONES, Block, LayerKey, Role
from segeval_dist.blocks.frame import Frame
from segeval_dist.blocks.labels import Labels, numbered
from segeval_dist.campaign import Rules
from segeval_dist.errors import InputError
from segeval_dist.layers.dense_layer import ProbabilityLayer
from segeval_dist.layers.geo import Georef
from segeval_dist.layers.layer import AdjustedLayer, Fill, Layer, Readers
from segeval_dist.layers.raster_layer import OutsideLegend, RasterLayer
from segeval_dist.layers.rasters.zarr_raster import ZarrRaster
from segeval_dist.layers.vectors.point_layer import PointLayer
from segeval_dist.packing import digest
from segeval_dist.window import Shape, Window


@dataclass(frozen=True)
class Image:
    name: str
    shape: Shape
    georef: Georef | None
    models: tuple[str, ...]  # one that has no layer is unclassified throughout
    layers: dict[LayerKey, Layer]
    sole_grades: dict[str, int]  # of the experts who have no layer of grades
    zone_names: Mapping[int, str] | None = None
    # By model and expert: the shared labels that are another image's to score if this one leaves them unclassified.
    elsewhere: dict[LayerKey, Layer] = field(default_factory=dict)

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
        return frozenset(
            key
            for key, layer in self.layers.items()
            for part in _raster_layers([layer])
            if part.raster.dtype.kind == "u" and part.raster.dtype.itemsize == 8
        )

    @cached_property
    def versions(self) -> dict[LayerKey, str]:
        """Of each layer of files. It changes with them, and with how they are read."""
        return {key: digest([layer, self.sole_grades.get(key.name)]) for key, layer in self.layers.items()}

    @property
    def fills(self) -> dict[LayerKey, Fill]:
        """Of the experts and the models that have one."""
        maps = {key: layer for key, layer in self.layers.items() if key.role in (Role.EXPERT, Role.MODEL)}
        return {key: fill for key, layer in maps.items() if (fill := layer.fill())}

    @property
    def files(self) -> set[str]:
        """The paths of its rasters, with each tile and each of a VRT's sources."""
        rasters = [layer.stored for layer in _raster_layers(self.layers.values())]
        return {path for raster in rasters for path in (raster.name, *raster.mosaic_of)}

    def confirm(self) -> None:
        """Fail if a layer is no longer as it was opened."""
        for layer in _raster_layers(self.layers.values()):
            layer.raster.confirm()

    def gives_points(self, expert: str) -> bool:
        return isinstance(self.layers[LayerKey(Role.EXPERT, expert)], PointLayer)

    def cut(self, window: Window) -> Self:
        layers = {key: layer.cut(window) for key, layer in self.layers.items()}
        return replace(self, layers=layers, elsewhere={key: layer.cut(window) for key, layer in self.elsewhere.items()})

    def may_be_scored(self, window: Window) -> bool:
        deciding = (Role.EXPERT, Role.SONAR, *LINKS)
        return any(layer.may_label(window) for key, layer in self.layers.items() if key.role in deciding)

    def blocks(self, window: Window, parts: Iterable[Window], rules: Rules) -> Iterator[Block]:
        """Parts of a window, in reading order. Where there is nothing to score it against, no model is read."""
        with ExitStack() as stack:
            readers = self._readers(window, stack)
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
                self._read_elsewhere(readers, block)
                yield block

    def _readers(self, window: Window, stack: ExitStack) -> Readers:
        readers: dict[LayerKey, Callable[[Window], Any]] = {}
        is_read_twice = any(isinstance(layer, AdjustedLayer) for layer in self.layers.values())

        def reader_of(key: LayerKey, layer: Layer) -> Callable[[Window], Any]:
            reader = cache(lambda: layer.reader_beside(window, stack, readers))
            # Making one starts a remote layer's requests, so it waits where the window may yet prove blank.
            if self._blanks_are_known and key.role is not Role.ELSEWHERE:
                reader()
            return lru_cache(maxsize=1 if is_read_twice else 0)(lambda part: reader()(part))

        readers |= {key: reader_of(key, layer) for key, layer in (self.layers | self.elsewhere).items()}
        # An expert's background refers to the readers, so they are freed here and not when Python next collects cycles.
        stack.callback(readers.clear)
        return readers

    @cached_property
    def _blanks_are_known(self) -> bool:
        drawn = (layer for key, layer in self.layers.items() if key.role is Role.EXPERT)
        return all(isinstance(layer.stored, ZarrRaster) for layer in _raster_layers(drawn))

    def _read_model(self, readers: Readers, key: LayerKey, block: Block) -> None:
        layer = self.layers.get(key)
        if isinstance(layer, ProbabilityLayer):
            block.images[key], block.probability_of[key.name] = readers[key](block.window), layer.wanted
            block.layers[key] = layer.labels(block.images[key])
        else:
            block.layers[key] = readers[key](block.window) if layer else Labels.uniform(block.window.shape)

    def _read_elsewhere(self, readers: Readers, block: Block) -> None:
        """Other images are read only where a model leaves a shared label unclassified here."""
        for key in self.elsewhere:
            predicted = block.layers.get(LayerKey(Role.MODEL, key.name))
            if predicted is None or not predicted.has_gaps:
                continue
            drawn = block.layers.get(LayerKey(Role.EXPERT, key.expert or ""))
            if key.expert in block.samples or (drawn is not None and not drawn.outside(predicted).is_blank):
                block.layers[key] = readers[key](block.window).outside(predicted)

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """An error about one value outside a legend comes to list all that the legend lacks."""
        try:
            yield
        except OutsideLegend as error:
            rasters = _raster_layers(self.layers.values())
            raise next((layer.explain(error) for layer in rasters if layer.raised(error)), error) from None

    def _read_expert(self, readers: Readers, name: str, part: Window) -> dict[LayerKey, Labels]:
        expert, grades, edges = (LayerKey(role, name) for role in (Role.EXPERT, Role.GRADES, Role.BOUNDARY_GRADES))
        labels = readers[expert](part)
        links = {key: readers[key](part) for key in (LayerKey(role, name) for role in LINKS) if key in readers}
        if labels.disputed is None and all(marks.is_blank for marks in (labels, *links.values())):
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


def _raster_layers(layers: Iterable[Layer]) -> Iterator[RasterLayer]:
    for layer in layers:
        if isinstance(layer, RasterLayer):
            yield layer
        yield from _raster_layers(layer.parts())
