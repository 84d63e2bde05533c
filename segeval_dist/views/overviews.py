"""Small copies of large layers, so that the viewer can show a whole mosaic without reading it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from segeval_dist.blocks.block import SONAR, LayerKey, Role
from segeval_dist.engine.checkpoints import Checkpoints, remembered
from segeval_dist.engine.runners import Runner, run_each
from segeval_dist.engine.sizes import choose_sizes
from segeval_dist.kernels.jit import Array
from segeval_dist.kernels.tables import factorise
from segeval_dist.layers.image import Image
from segeval_dist.layers.vectors.point_layer import PointLayer
from segeval_dist.packing import pack, unpack
from segeval_dist.views import painting
from segeval_dist.views.exhibiting import Exhibitor
from segeval_dist.views.sampling import blank, parts_of, sample, sampled_shape
from segeval_dist.window import Window, step_for

# The viewer reads a window of up to this many pixels from the layers themselves.
DIRECT_PIXELS = 2048**2
LEAST_STEP, MOST_VALUES = 16, 2048**2
# Scoring may read far less than a whole layer, so past this size a picture is not worth the reading.
MOST_PIXELS = 2**34
SHOWN = (Role.SONAR, Role.MODEL, Role.EXPERT)

# By image, then by layer: the layer's version, and the digest of its packed overview.
Index = dict[str, dict[str, list[str]]]


class Overview(NamedTuple):
    step: int
    codes: Array
    palette: Array | None  # of labels. The sonar's codes are its `painting.greys`
    limits: painting.Limits | None

    @classmethod
    def unpacked(cls, content: bytes) -> Overview:
        return cls(*unpack(content, {}))

    def sample(self, window: Window, step: int) -> Array:
        rows, columns = (
            np.minimum((np.arange(part.start, part.stop, step) + step // 2) // self.step, side - 1)
            for part, side in zip(window.slices, self.codes.shape, strict=True)
        )
        codes: Array = self.codes[np.ix_(rows, columns)]
        return codes if self.palette is None else self.palette.take(codes)


def make_overviews(runner: Runner, exhibitor: Exhibitor, earlier: Index, keep: Callable[[bytes], str]) -> Index:
    """`keep` stores one, and returns its digest. Those of `earlier` serve for layers that have not changed."""
    plan = exhibitor.plan
    large = (name for name, job in plan.jobs.items() if DIRECT_PIXELS < job.window.area <= MOST_PIXELS)
    return {
        name: dict(_of_image(runner, exhibitor.viewed(name), plan.checkpoints, earlier.get(name, {}), keep))
        for name in large
    }


def _of_image(
    runner: Runner,
    image: Image,
    checkpoints: Checkpoints | None,
    earlier: Mapping[str, list[str]],
    keep: Callable[[bytes], str],
) -> Iterator[tuple[str, list[str]]]:
    for key in image.layers:
        if key.role in SHOWN and not isinstance(image.layers[key], PointLayer):
            version = f"{image.versions[key]}-{image.shape}"
            if earlier.get(str(key), [None])[0] == version:
                yield str(key), earlier[str(key)]
            else:
                overview = _of_layer(runner, image, key, checkpoints)
                yield str(key), [version, keep(pack(list(overview)))]


def _of_layer(runner: Runner, image: Image, key: LayerKey, checkpoints: Checkpoints | None) -> Overview:
    values = sample_whole(runner, image, key, step := step_for(image.shape, MOST_VALUES, LEAST_STEP), checkpoints)
    if key == SONAR:
        return Overview(step, painting.greys(values, limits := painting.limits_of(values)), None, limits)
    palette, codes = factorise(values.ravel())
    return Overview(step, codes.reshape(values.shape).astype(np.min_scalar_type(palette.size)), palette, None)


def sample_whole(
    runner: Runner, image: Image, key: LayerKey, step: int, checkpoints: Checkpoints | None = None
) -> Array:
    """As `sampling.sample`, patch by patch on the workers."""
    whole, layer = Window.of(image.shape), image.layers[key]
    patches = parts_of(whole, step, choose_sizes(replace(image, layers={key: layer}), step, None).patch)
    parts = [(part, place) for part, place in patches if layer.may_label(part)]
    pieces = run_each(runner, (partial(_sample, checkpoints, layer.cut(part), part, step) for part, _ in parts))
    values = blank(layer, sampled_shape(whole, step))
    for (_, place), piece in zip(parts, pieces, strict=True):
        values[place] = piece
    return values


def _sample(checkpoints: Checkpoints | None, *arguments: Any) -> Array:
    return remembered(checkpoints, arguments, partial(sample, *arguments))
