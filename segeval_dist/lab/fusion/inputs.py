"""What the classifiers say of each cell: their classes, or their numeric outputs."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from segeval_dist.blocks.block import LayerKey, Role
from segeval_dist.blocks.labels import Amounts, Labels
from segeval_dist.engine.sizes import choose_sizes
from segeval_dist.errors import InputError
from segeval_dist.kernels.jit import Array
from segeval_dist.kernels.runs import Runs, lengths
from segeval_dist.kernels.strata import combine
from segeval_dist.lab.fusion.rules import NO_ANSWER
from segeval_dist.layers.dense_layer import DenseLayer, ProbabilityLayer
from segeval_dist.layers.image import Image
from segeval_dist.layers.layer import Layer
from segeval_dist.layers.legend import OpenLegend
from segeval_dist.layers.raster_layer import RasterLayer
from segeval_dist.layers.rasters.bands import ScoresRaster
from segeval_dist.layers.rasters.warped import WarpedRaster
from segeval_dist.window import Shape, Window


class Said(NamedTuple):
    """Maps have few distinct combinations of answers, so each is fused only once."""

    runs: Runs  # whose codes are rows of the answers
    answers: Array
    shape: Shape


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
            labels = layer.labels(own) if isinstance(layer, ProbabilityLayer) else own or Labels.uniform(shape)
            runs, earlier, code = combine(runs, labels.runs)
            answers = np.column_stack([answers[earlier], np.maximum(labels.palette[code], NO_ANSWER)])
        return Said(runs, answers, shape)


class Outputs(Answers):
    """Gives each classifier's rows × columns × values, with NaN where it has none."""

    @staticmethod
    def _adapt(layer: Layer) -> Layer:
        if isinstance(layer, ProbabilityLayer):
            return layer
        if not (isinstance(layer, RasterLayer) and isinstance(scores := layer.stored, ScoresRaster)):
            raise InputError(
                f"{layer.name}: fusion by distance needs a model's numeric outputs, and this is a map of classes. "
                "Give it as `scores` or a `probability`, leave it out with --model, or use another method."
            )
        bands, placed = scores.source, layer.raster
        if isinstance(placed, WarpedRaster):
            bands = WarpedRaster.onto(bands, placed.origin, placed.georef, placed.shape)
        return DenseLayer(
            layer.name, bands, OpenLegend(0, scores.absent, None), layer.corner, layer.scale, layer.placement
        )

    def _gather(self, layers: list[Layer | None], found: list[Any], shape: Shape) -> list[Array]:
        return [
            np.full((*shape, 1), np.nan) if own is None else _vectors(own, isinstance(layer, ProbabilityLayer))
            for layer, own in zip(layers, found, strict=True)
        ]


def _vectors(amounts: Amounts, is_probability: bool) -> Array:
    vectors = np.moveaxis(amounts.values, 0, -1) / (255 if is_probability and amounts.values.dtype == np.uint8 else 1)
    present = amounts.present.runs
    vectors[present.codes.repeat(lengths(present)).reshape(vectors.shape[:2]) == 0] = np.nan
    return vectors
