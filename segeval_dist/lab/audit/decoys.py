"""Maps that a good measure must not like, and references that belong to another image."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from segeval_dist.blocks.block import LayerKey, Role
from segeval_dist.blocks.labels import NONE, numbered
from segeval_dist.kernels.jit import Array
from segeval_dist.lab.noise import white_noise
from segeval_dist.layers.dense_layer import ProbabilityLayer
from segeval_dist.layers.image import Image
from segeval_dist.layers.layer import Layer
from segeval_dist.layers.legend import FixedLegend, Legend, OpenLegend
from segeval_dist.layers.raster_layer import RasterLayer
from segeval_dist.layers.rasters.raster import Pixels, Raster, Reader
from segeval_dist.views.sampling import PART, sample
from segeval_dist.window import Shape, Window

GENERIC, NOISE = "generic", "noise"
# The same as probability maps.
SOFT = {GENERIC: "generic probability", NOISE: "noise probability"}
_ANY = OpenLegend(0, (NONE,), None)


@dataclass(frozen=True, kw_only=True)
class Computed(Raster):
    compute: Callable[[Window], Array]

    def reader(self, window: Window, stack: ExitStack) -> Reader:
        return lambda part: Pixels(self.compute(part).astype(self.dtype, copy=False))


def with_decoys(image: Image, seed: int, classes: Sequence[int]) -> Image:
    """In the place of its models. `classes` are their values, the commonest first."""
    values = np.array([*classes, *classes][: max(len(classes), 2)])
    layers: dict[str, Layer] = {
        GENERIC: _layer(image.shape, partial(_generic, image.shape, values[:2]), _ANY),
        NOISE: _layer(image.shape, partial(_noise, seed, values), _ANY),
    }
    if soft := next((own for own in image.layers.values() if isinstance(own, ProbabilityLayer)), None):
        for name, compute in (
            (GENERIC, partial(_generic, image.shape, np.arange(2))),
            (NOISE, partial(white_noise, [seed])),
        ):
            raster = Computed(name=name, shape=image.shape, dtype=np.dtype(np.float64), compute=compute)
            layers[SOFT[name]] = replace(soft, raster=raster, legend=OpenLegend(0, (), None), corner=(0, 0), scale=1)
    kept = {key: layer for key, layer in image.layers.items() if key.role is not Role.MODEL}
    return replace(
        image, models=tuple(layers), layers=kept | {LayerKey(Role.MODEL, name): own for name, own in layers.items()}
    )


def with_reference_of(image: Image, other: Image, grades: int) -> Image:
    """The other image's experts, stretched to this one's shape. The sonar goes, as no reference matters to it."""
    graded = FixedLegend(0, {NONE: 0, **{code: code for code in range(1, grades + 1)}}, numbered(1, grades), "grade")
    layers = {key: layer for key, layer in image.layers.items() if key.role is Role.MODEL}
    for key, layer in other.layers.items():
        if key.role not in (Role.MODEL, Role.SONAR, Role.ZONES) and not other.gives_points(key.name):
            legend = graded if key.role in (Role.GRADES, Role.BOUNDARY_GRADES) else _ANY
            layers[key] = _layer(image.shape, partial(_stretched, layer, other.shape, image.shape), legend)
    return replace(image, layers=layers, sole_grades=other.sole_grades, zone_names=None, elsewhere={})


def _layer(shape: Shape, compute: Callable[[Window], Array], legend: Legend) -> RasterLayer:
    raster = Computed(name="a decoy", shape=shape, dtype=np.dtype(np.int64), compute=compute)
    return RasterLayer(raster.name, raster, legend, (0, 0), 1, "same shape")


def _generic(shape: Shape, values: Array, window: Window) -> Array:
    """The second value in a centred ellipse of half the image's height and width, and the first around it."""
    rows, columns = (
        4 * (np.arange(part.start, part.stop) + 0.5) / side - 2 for part, side in zip(window.slices, shape, strict=True)
    )
    return np.asarray(np.where(rows[:, None] ** 2 + columns**2 <= 1, values[1], values[0]))


def _noise(seed: int, values: Array, window: Window) -> Array:
    drawn: Array = (white_noise([seed], window) * values.size).astype(np.intp)
    return values.take(drawn, mode="clip")


def _stretched(layer: Layer, source: Shape, target: Shape, window: Window) -> Array:
    rows, columns = (
        (2 * np.arange(part.start, part.stop) + 1) * old // (2 * new)
        for part, old, new in zip(window.slices, source, target, strict=True)
    )
    values = np.empty(window.shape, np.int64)
    for part in Window(*map(int, (rows[0], columns[0], rows[-1] + 1, columns[-1] + 1))).parts((PART, PART)):
        down, across = (
            slice(*own.searchsorted([span.start, span.stop]))
            for own, span in zip((rows, columns), part.slices, strict=True)
        )
        values[down, across] = sample(layer, part, 1)[np.ix_(rows[down] - part.top, columns[across] - part.left)]
    return values
