"""Trains a perceptron on each set of features, and writes its maps of the other images."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from segeval_dist.blocks.block import SONAR
from segeval_dist.campaign import Campaign
from segeval_dist.engine.runners import Runner, Start, run_each
from segeval_dist.engine.sizes import choose_sizes
from segeval_dist.errors import InputError
from segeval_dist.kernels.jit import Array
from segeval_dist.lab import examples
from segeval_dist.lab.baseline.texture import FEATURES
from segeval_dist.lab.extras import require
from segeval_dist.lab.making import Ground, add_models, refuse_taken, split
from segeval_dist.layers.image import Image
from segeval_dist.layers.opener import Opener
from segeval_dist.prepare.output import drafted
from segeval_dist.prepare.zarr_writer import Coding, class_coding
from segeval_dist.values import Json
from segeval_dist.views.painting import Limits, limits_of
from segeval_dist.views.sampling import averaged
from segeval_dist.window import Shape, Window

LEAST_TILE, MOST_TILE = 8, 256
# Of all the training tiles together, and of what is read at once.
TRAINING_PIXELS, PART_SIDE = 20_000 * 32**2, 2048
MOST_EXAMPLES = 20_000
HIDDEN, EPOCHS, PENALTY = 48, 300, 0.01
# It is stopped at `EPOCHS` on purpose. Silencing that around each call would not be safe across threads.
warnings.filterwarnings("ignore", "Stochastic Optimizer: Maximum iterations")


@dataclass(frozen=True)
class Tiles:
    """Gives rows × columns of tiles, with NaN where the sonar has no value. Those at the edge are mirrored to size."""

    image: Image
    tile: int

    @classmethod
    def of(cls, image: Image, tile: int) -> Self:
        return cls(replace(image, layers={SONAR: image.layers[SONAR]}), tile)

    @property
    def shape(self) -> Shape:
        return Window.of(self.image.shape).coarsened((self.tile, self.tile)).shape

    def patch(self, side: int) -> Shape:
        rows, columns = choose_sizes(self.image, side * self.tile, None).patch
        return rows // self.tile, columns // self.tile

    def cut(self, window: Window) -> Self:
        return replace(self, image=self.image.cut(self._pixels(window)))

    def read(self, patch: Window, parts: Sequence[Window]) -> Iterator[list[Array]]:
        with ExitStack() as stack:
            read = self.image.layers[SONAR].reader(self._pixels(patch), stack)
            for part in parts:
                pixels = averaged(read(self._pixels(part)), 1)
                for axis, side in enumerate(pixels.shape):
                    if rest := side % self.tile:
                        last = np.pad(np.arange(side - rest, side), (0, self.tile - rest), "symmetric")
                        pixels = pixels.take(np.append(np.arange(side - rest), last), axis)
                yield [pixels.reshape(part.shape[0], self.tile, part.shape[1], self.tile).swapaxes(1, 2)]

    def _pixels(self, cells: Window) -> Window:
        return Window(*(side * self.tile for side in cells)).overlap(Window.of(self.image.shape))


def write_baseline(campaign: Campaign, train: Sequence[str], experts: Sequence[str], out: Path, start: Start) -> int:
    """Returns the number of tiles that it was trained on."""
    require("lab", "`segeval baseline`")
    train, others = split(campaign, train, experts)
    refuse_taken(campaign, list(FEATURES))
    if not LEAST_TILE <= (tile := campaign.tile) <= MOST_TILE:
        raise InputError(
            f"{campaign.source}: texture needs a `tile` of {LEAST_TILE} to {MOST_TILE} pixels, not {tile}."
        )
    for name in campaign.images:
        if campaign.images[name].sonar is None and (name in train or campaign.images[name].present_experts):
            raise InputError(f"{campaign.source}: the image '{name}' has no `sonar`. Add it, or leave the image out.")
    opener, coding, chunk = Opener(campaign.places), class_coding(campaign), PART_SIDE // tile
    if not (others := [name for name in others if campaign.images[name].sonar]):
        raise InputError(f"{campaign.source}: only the training images have a `sonar`, so none is left to map.")
    grounds = {name: Ground.open(campaign, name, opener, with_sonar=True) for name in (*train, *others)}
    with drafted(out) as folder, start() as runner:
        folder.mkdir()
        images = [examples.with_experts(grounds[name].image, experts) for name in train]
        limits, perceptrons, count = _train(runner, campaign, images)
        added = {}
        for name in others:
            ground = grounds[name]
            for own in FEATURES:
                ground.create(folder, own, tile, chunk, None, coding.dtype.type(coding.nodata))
            bands, absent = len(coding.values or ()), np.float32("nan")
            added[name] = {
                own: ground.create(folder, f"{own}-scores", tile, chunk, bands, absent) | {"scores": True}
                for own in FEATURES
            }
            ground.fill(
                runner, Tiles.of(ground.image, tile), chunk, partial(_classify, limits, perceptrons, coding), folder
            )
        add_models(campaign, "baseline", added, folder)
    return count


def _train(runner: Runner, campaign: Campaign, images: list[Image]) -> tuple[Limits, dict[str, Any], int]:
    tile = campaign.tile
    drawn = examples.draw(runner, images, campaign.rules, tile, min(TRAINING_PIXELS // tile**2, MOST_EXAMPLES))
    (raw,) = examples.collect(runner, drawn, [Tiles.of(image, tile) for image in images], PART_SIDE // tile)
    limits = campaign.value_range or limits_of(raw[:, ::4, ::4])
    tiles, usable = _scaled(raw, limits)
    # A tile of several classes is an example of each, as far as it holds it.
    rows, labels = drawn.masses[usable].nonzero()
    if np.unique(labels).size < 2:
        raise InputError(f"{campaign.source}: the training images need labels of at least two classes, over the sonar.")
    weights = drawn.masses[usable][rows, labels]
    fits = (partial(_fit, features(tiles)[rows], labels, weights / weights.mean()) for features in FEATURES.values())
    return limits, dict(zip(FEATURES, run_each(runner, fits), strict=True)), len(tiles)


def _scaled(tiles: Array, limits: Limits) -> tuple[Array, Array]:
    """The tiles that are at least half covered, from 0 to 1 and with their mean in the gaps; and which they are."""
    present = tiles == tiles
    usable = 2 * present.sum(axis=(1, 2)) >= tiles.shape[1] ** 2
    scaled = ((tiles[usable] - limits[0]) / np.float32(limits[1] - limits[0])).clip(0, 1)
    if not present.all():
        scaled = np.where(present[usable], scaled, np.nanmean(scaled, axis=(1, 2), keepdims=True))
    return scaled, usable


def _fit(features: Array, labels: Array, weights: Array) -> Any:
    from sklearn.neural_network import MLPClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    perceptron = MLPClassifier((HIDDEN,), alpha=PENALTY, max_iter=EPOCHS, random_state=0)
    return make_pipeline(StandardScaler(), perceptron).fit(features, labels, mlpclassifier__sample_weight=weights)


def _classify(limits: Limits, perceptrons: dict[str, Any], coding: Coding, found: list[Array]) -> Json:
    (raw,), values, maps = found, np.array(coding.values, coding.dtype), {}
    tiles, usable = _scaled(raw.reshape(-1, *raw.shape[2:]), limits)
    for name, perceptron in perceptrons.items() if len(tiles) else ():
        scores = np.zeros((usable.size, values.size), np.float32)
        scores[np.ix_(usable, perceptron.classes_)] = perceptron.predict_proba(FEATURES[name](tiles))
        maps[name] = np.where(usable, values[scores.argmax(axis=1)], coding.nodata).reshape(raw.shape[:2])
        scores[~usable] = np.nan
        maps[f"{name}-scores"] = scores.T.reshape(-1, *raw.shape[:2])
    return maps
