"""Any window of a layer as a small array, with one value for each square of `step` pixels. Steps are powers of 2."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from segeval_dist.blocks.block import SONAR, LayerKey, Role
from segeval_dist.blocks.labels import NONE, Amounts, Samples
from segeval_dist.campaign import Campaign
from segeval_dist.errors import InputError
from segeval_dist.kernels.jit import Array
from segeval_dist.kernels.runs import Runs, codes_at, decode
from segeval_dist.layers.dense_layer import DenseLayer, ProbabilityLayer
from segeval_dist.layers.image import Image
from segeval_dist.layers.layer import Layer
from segeval_dist.layers.opener import Opener
from segeval_dist.layers.opening import open_image
from segeval_dist.layers.sharing import share_labels
from segeval_dist.layers.vectors.point_layer import PointLayer
from segeval_dist.window import Shape, Window

PART = 2048
# Speckle is averaged over up to this many pixels along each side of a square.
AVERAGED = 4
POINT_RADIUS = 3


def open_for_viewing(campaign: Campaign, name: str, opener: Opener, scored: Collection[str] = ()) -> Image:
    """With the sonar if it fits the grid, which scoring may not have asked of it.

    The `scored` images are opened too if it shares labels, as they decide which of those are its own.
    """
    try:
        placed = open_image(campaign, name, opener, with_sonar=True)
    except InputError:
        placed = open_image(campaign, name, opener, with_sonar=False)
    image = placed.image
    if scored and campaign.shares_labels(name):
        sharing = filter(campaign.shares_labels, scored)
        everyone = [placed if other == name else open_image(campaign, other, opener, False) for other in sharing]
        image = next(found for found in share_labels(campaign, everyone) if found.name == name)
    if isinstance(sonar := image.layers.get(SONAR), DenseLayer):
        # Whether a fill value is a reading makes no difference to the eye.
        image.layers[SONAR] = replace(sonar, legend=replace(sonar.legend, doubtful_fill=None))
    return image


def with_sonar(image: Image, campaign: Campaign, opener: Opener) -> Image:
    """The layers that were scored, and the sonar."""
    if image.has_sonar or campaign.images[image.name].sonar is None:
        return image
    again = open_for_viewing(campaign, image.name, opener)
    fits = again.has_sonar and (again.shape, again.georef) == (image.shape, image.georef)
    return replace(image, layers=image.layers | {SONAR: again.layers[SONAR]}) if fits else image


def sampled_shape(window: Window, step: int) -> Shape:
    return Window.of(window.shape).coarsened((step, step)).shape


def is_sonar(layer: Layer) -> bool:
    return isinstance(layer, DenseLayer) and not isinstance(layer, ProbabilityLayer)


def blank(layer: Layer, shape: Shape) -> Array:
    return np.full(shape, np.nan, np.float32) if is_sonar(layer) else np.full(shape, NONE)


def sample(layer: Layer, window: Window, step: int) -> Array:
    """Labels as in a palette; or the sonar's mean over its bands, with NaN where it has none."""
    if isinstance(layer, PointLayer):
        return discs(layer.samples, layer.samples.values, window, step)
    values = blank(layer, sampled_shape(window, step))
    with ExitStack() as stack:
        read = layer.reader(window, stack)
        for part, place in parts_of(window, step, (PART, PART)):
            found = read(part)
            if is_sonar(layer):
                values[place] = averaged(found, step)
            else:
                labels = layer.labels(found)
                values[place] = labels.palette[_codes(labels.runs, part.shape, step)]
    return values


def parts_of(window: Window, step: int, size: Shape) -> Iterator[tuple[Window, tuple[slice, slice]]]:
    """Parts of about this size, each with its place among the window's values."""
    for part in window.parts((-(-size[0] // step) * step, -(-size[1] // step) * step)):
        yield part, part.within(window).coarsened((step, step)).slices


def at_points(layer: Layer | None, points: Samples) -> Array:
    """A layer's labels at the very pixels of these points."""
    values, parts = np.full(points.rows.size, NONE), points.rows // PART << 32 | points.columns // PART
    for members in (np.flatnonzero(parts == part) for part in np.unique(parts)) if layer else ():
        rows, columns = points.rows[members], points.columns[members]
        window = Window(*map(int, (rows.min(), columns.min(), rows.max() + 1, columns.max() + 1)))
        with ExitStack() as stack:
            assert layer is not None
            labels = layer.labels(layer.reader(window, stack)(window))
        values[members] = labels.palette[codes_at(labels.runs, rows - window.top, columns - window.left)]
    return values


def scored_labels(image: Image, model: str, expert: str, pair: tuple[Array, Array], window: Window, step: int) -> Array:
    """Of a `pair` of sampled labels and predictions, the labels that no other image scores this model on."""
    (drawn, predicted), elsewhere = pair, image.elsewhere.get(LayerKey(Role.ELSEWHERE, model, expert))
    if elsewhere is None:
        return drawn
    return np.where((predicted == NONE) & (sample(elsewhere, window, step) != NONE), NONE, drawn)


def scored_points(image: Image, model: str, expert: str) -> tuple[Samples, Array]:
    """An expert's points that no other image scores this model on, and the model's label at each."""
    layer = image.layers[LayerKey(Role.EXPERT, expert)]
    assert isinstance(layer, PointLayer)
    predicted = at_points(image.layers.get(LayerKey(Role.MODEL, model)), layer.samples)
    elsewhere = at_points(image.elsewhere.get(LayerKey(Role.ELSEWHERE, model, expert)), layer.samples)
    is_scored = (predicted != NONE) | (elsewhere == NONE)
    return layer.samples.where(is_scored), predicted[is_scored]


def discs(points: Samples, values: Array, window: Window, step: int) -> Array:
    """Each point's value, large enough to see. Later points cover earlier ones."""
    height, width = sampled_shape(window, step)
    shown, offsets = np.full((height, width), NONE), np.indices((2 * POINT_RADIUS + 1,) * 2) - POINT_RADIUS
    down, across = offsets[:, np.hypot(*offsets) < POINT_RADIUS + 0.3]
    rows = ((points.rows - window.top) // step)[:, None] + down
    columns = ((points.columns - window.left) // step)[:, None] + across
    inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    shown[rows[inside], columns[inside]] = values[inside.nonzero()[0]]
    return shown


def point_pair(points: Samples, predicted: Array, window: Window, step: int) -> tuple[Array, Array]:
    """The discs of an expert's points and of a model's labels there, with the mistakes on top."""
    order = ((points.values != predicted) * (1 + (predicted != NONE))).argsort(kind="stable")
    points = points.where(order)
    return discs(points, points.values, window, step), discs(points, predicted[order], window, step)


def _codes(runs: Runs, shape: Shape, step: int) -> Array:
    if step == 1:
        return decode(runs)
    rows, columns = (np.minimum(np.arange(0, side, step) + step // 2, side - 1) for side in shape)
    return codes_at(runs, rows.repeat(columns.size), np.tile(columns, rows.size)).reshape(rows.size, columns.size)


def averaged(sonar: Amounts, step: int) -> Array:
    """Over the bands, and over each square."""
    stride, count = max(step // AVERAGED, 1), min(step, AVERAGED)
    values = sonar.values[:, ::stride, ::stride]
    values = np.pad(values, [(0, 0), *((0, -side % count) for side in values.shape[1:])], "edge")
    total = np.zeros((values.shape[1] // count, values.shape[2] // count), np.float32)
    with np.errstate(invalid="ignore", over="ignore"):
        for band, down, across in np.ndindex(len(values), count, count):
            total += values[band, down::count, across::count]
    if sonar.present.has_gaps:
        total[_codes(sonar.present.runs, sonar.values.shape[1:], step) == 0] = np.nan
    return total / np.float32(len(values) * count**2)
