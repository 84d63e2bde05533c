"""What the classifiers say of each cell: their classes, or their numeric outputs."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from segeval_dist.blocks.block import LayerKey, Role
from segeval_dist.blocks.labels import Amounts, Labels
from segeval_dist.engine.sizes import choose_sizes
from segeval_dist.errors import InputError
from segeval_dist.kernels.bands import highest_band
from segeval_dist.kernels.jit import Array
from segeval_dist.kernels.runs import Runs, decode
from segeval_dist.kernels.strata import combine
from segeval_dist.lab.fusion.rules import NO_ANSWER
from segeval_dist.layers.dense_layer import DenseLayer, ProbabilityLayer
from segeval_dist.layers.image import Image
from segeval_dist.layers.layer import Layer
from segeval_dist.layers.legend import OpenLegend
from segeval_dist.layers.raster_layer import RasterLayer
from segeval_dist.layers.rasters.bands import ScoresRaster
from segeval_dist.layers.rasters.raster import native_type
from segeval_dist.layers.rasters.warped import WarpedRaster
from segeval_dist.window import Shape, Window


class Said(NamedTuple):
    """Maps have few distinct combinations of answers, so each is fused only once."""

    runs: Runs  # whose codes are rows of the answers
    answers: Array


def cell_of(images: Sequence[Image], models: Sequence[str], tile: int) -> int:
    """A tile if every map has one value for each, and else a pixel."""
    layers = [own for image in images for model in models if (own := image.layers.get(LayerKey(Role.MODEL, model)))]
    by_tile = (
        isinstance(own, RasterLayer) and own.scale == tile and not any(at % tile for at in own.corner) for own in layers
    )
    return tile if layers and all(by_tile) else 1


@dataclass(frozen=True)
class Answers:
    image: Image  # of cells, with only the classifiers' layers

    @classmethod
    def of(cls, image: Image, models: Sequence[str], cell: int) -> Self:
        layers = {key: own for key, own in image.layers.items() if key.role is Role.MODEL and key.name in models}
        for key, own in layers.items():
            if cell > 1 and isinstance(own, RasterLayer):
                layers[key] = replace(own, scale=1, corner=(own.corner[0] // cell, own.corner[1] // cell))
        shape = Window.of(image.shape).coarsened((cell, cell)).shape
        return cls(
            replace(
                image, shape=shape, models=tuple(models), layers={key: cls._adapt(own) for key, own in layers.items()}
            )
        )

    @staticmethod
    def _adapt(layer: Layer) -> Layer:
        return layer

    @property
    def shape(self) -> Shape:
        return self.image.shape

    def patch(self, side: int) -> Shape:
        return choose_sizes(self.image, side, None).patch

    def cut(self, window: Window) -> Self:
        return replace(self, image=self.image.cut(window))

    def read(self, patch: Window, parts: Sequence[Window]) -> Iterator[Any]:
        with ExitStack() as stack:
            layers = [self.image.layers.get(LayerKey(Role.MODEL, model)) for model in self.image.models]
            readers = [layer and layer.reader(patch, stack) for layer in layers]
            for part in parts:
                yield self._gather(layers, [read(part) if read else None for read in readers], part.shape)

    def _gather(self, layers: list[Layer | None], found: list[Any], shape: Shape) -> Any:
        runs, answers = Labels.uniform(shape).runs, np.empty((1, 0), np.int64)
        for layer, own in zip(layers, found, strict=True):
            labels = layer.labels(own) if layer else Labels.uniform(shape)
            runs, earlier, code = combine(runs, labels.runs)
            answers = np.column_stack([answers[earlier], np.maximum(labels.palette[code], NO_ANSWER)])
        return Said(runs, answers)


@dataclass(frozen=True)
class ScoresLayer(DenseLayer):
    """It has an answer just where it has one when it is scored."""

    classes: tuple[int, ...]  # of its bands

    def _present(self, values: Array, valid: Array | None, cells: Window) -> Array:
        absent = self.legend.storable_nodata(values.dtype).astype(np.float64)
        answered = highest_band(np.ascontiguousarray(values, native_type(values.dtype)), absent) > 0
        return answered if valid is None else answered & valid

    def vectors(self, values: Array) -> Array:
        """In the order of the classes. A band without a finite score lies one beyond the others."""
        values = values[np.argsort(self.classes, kind="stable")].astype(np.float64)
        known = np.isfinite(values) & ~np.isin(values, self.legend.storable_nodata(self.raster.dtype))
        if known.all():
            return values
        low, high = values.min(0, initial=0, where=known), values.max(0, initial=0, where=known)
        return np.where(known, values, np.where(values == np.inf, high + 1, low - 1))


class Outputs(Answers):
    """Gives each classifier's rows × columns × values, with NaN where it has none."""

    @staticmethod
    def _adapt(layer: Layer) -> Layer:
        if isinstance(layer, ProbabilityLayer):
            return layer
        if not (isinstance(layer, RasterLayer) and isinstance(scores := layer.stored, ScoresRaster)):
            raise InputError(
                f"{layer.name}: fusion by distance needs a model's numeric outputs, and this is a map of classes or "
                "of tiles. Give it as one file of `scores` or a `probability`, leave it out with --model, or use "
                "another method."
            )
        bands, placed, legend = scores.source, layer.raster, OpenLegend(0, scores.absent, None)
        if isinstance(placed, WarpedRaster):
            bands = WarpedRaster.onto(bands, placed.origin, placed.georef, placed.shape)
        classes = tuple(layer.legend.codes_of(range(1, (bands.bands or 1) + 1), scores.dtype))
        return ScoresLayer(layer.name, bands, legend, layer.corner, layer.scale, layer.placement, classes)

    def _gather(self, layers: list[Any], found: list[Any], shape: Shape) -> list[Array]:
        return [
            np.full((*shape, 1), np.nan) if own is None else _vectors(layer, own)
            for layer, own in zip(layers, found, strict=True)
        ]


def refuse_unlike(sources: Iterable[Outputs]) -> None:
    """Distances mean something only between outputs of one form."""
    first: dict[LayerKey, Layer] = {}
    for key, layer in (item for source in sources for item in source.image.layers.items()):
        if _form(layer) != _form(first.setdefault(key, layer)):
            raise InputError(
                f"{layer.name} and {first[key].name} differ in their classes or their type of number. "
                f"Fusion by distance needs all outputs of the model '{key.name}' in one form."
            )


def _form(layer: Any) -> Any:
    if isinstance(layer, ProbabilityLayer):
        return layer.wanted
    return sorted(layer.classes), layer.raster.dtype.kind == "f" or layer.raster.dtype.name


def _vectors(layer: ScoresLayer | ProbabilityLayer, amounts: Amounts) -> Array:
    values, present = amounts.values, amounts.present.runs
    values = layer.vectors(values) if isinstance(layer, ScoresLayer) else values / (values.dtype != np.uint8 or 255)
    vectors = np.moveaxis(values, 0, -1)
    vectors[decode(present) == 0] = np.nan
    return vectors
