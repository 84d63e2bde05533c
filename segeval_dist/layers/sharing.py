"""Labels that several images share. Each counts wherever a model classifies it, and else as unclassified just once.

An image's **own ground** is the rectangle that its predictions cover. Two rules follow from the above:

- Outside its own ground, an image keeps only the labels that no other image has a better claim to.
- Within it, a label that a model leaves unclassified is not held against the model if it classifies that label in
  another image, or if an earlier image already counts it.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from segeval_dist.blocks.block import LayerKey, Role
from segeval_dist.blocks.labels import Labels, numbered
from segeval_dist.campaign import Campaign
from segeval_dist.kernels.jit import Array
from segeval_dist.kernels.runs import decode
from segeval_dist.layers.geo import PICTURE, Georef, covering, lattice
from segeval_dist.layers.grid import Grid
from segeval_dist.layers.image import Image
from segeval_dist.layers.layer import AdjustedLayer, Layer, Readers
from segeval_dist.layers.legend import FixedLegend
from segeval_dist.layers.opening import PlacedImage
from segeval_dist.layers.placing import bounds_on, on_grid, points_on
from segeval_dist.layers.rasters.raster import Pixels, Raster, Reader
from segeval_dist.layers.sources import RasterSource, VectorSource
from segeval_dist.layers.strays import extents_of, far_features, refuse_far
from segeval_dist.layers.tiled_layer import PlacedTiles, TiledLayer
from segeval_dist.layers.vectors.point_layer import PointLayer
from segeval_dist.window import Window

_CLAIMED = FixedLegend(0, {0: 0, 1: 1}, numbered(0, 1), "class")


@dataclass(frozen=True, kw_only=True)
class ClaimRaster(Raster):
    """A rectangle of another image's grid. It is 1 where all the `layers` have a class, so throughout without any."""

    layers: tuple[Layer, ...]
    corner: tuple[int, int]

    def reader(self, window: Window, stack: ExitStack) -> Reader:
        readers = [layer.reader(window.shifted(*self.corner), stack) for layer in self.layers]

        def read(part: Window) -> Pixels:
            claimed = np.broadcast_to(np.True_, part.shape)
            for layer, read_layer in zip(self.layers, readers, strict=True):
                claimed = claimed & (decode(layer.labels(read_layer(part.shifted(*self.corner))).runs) != 0)
            return Pixels(claimed.view(np.uint8))

        return read

    def cut(self, window: Window) -> Self:
        return replace(self, layers=tuple(layer.cut(window.shifted(*self.corner)) for layer in self.layers))


@dataclass(frozen=True)
class CededLayer(AdjustedLayer):
    """An expert's layer, without the labels outside the image's own ground that other images have."""

    claims: Layer
    own_ground: Window

    def cut(self, window: Window) -> Self:
        return replace(self, drawn=self.drawn.cut(window), claims=self.claims.cut(window))

    def reader_beside(self, window: Window, stack: ExitStack, others: Readers) -> Callable[[Window], Labels]:
        read_drawn, read_claims = self.drawn.reader_beside(window, stack, others), self.claims.reader(window, stack)

        def read(block: Window) -> Labels:
            drawn: Labels = read_drawn(block)
            if drawn.is_blank or block.overlap(self.own_ground) == block:
                return drawn
            ceded = read_claims(block).outside(Labels.rectangle(block.shape, self.own_ground.within(block)))
            return replace(drawn.outside(ceded), disputed=drawn.disputed and drawn.disputed.outside(ceded))

        return read


@dataclass(frozen=True)
class _Sharer:
    """One of the images that share an expert's file."""

    image: Image
    georef: Georef  # of the image. Without coordinates, it places the image on the shared file's pixels
    own_ground: Window
    # Its expert's layer, where that is not the same in every image. It then claims only what it has labelled.
    labels: Layer | None

    @property
    def whole(self) -> Window:
        return Window.of(self.image.shape)

    def claim(self, window: Window, model: Layer | None = None) -> RasterSource:
        name, corner = f"the image '{self.image.name}'", (window.top, window.left)
        layers = tuple(layer for layer in (model, self.labels) if layer is not None)
        raster = ClaimRaster(name=name, shape=window.shape, dtype=np.dtype(np.uint8), layers=layers, corner=corner)
        georef = self.georef.shifted(*corner)
        return RasterSource(name=name, shape=window.shape, georef=georef, offset=None, raster=raster, legend=_CLAIMED)

    def layer_of(self, claims: Sequence[RasterSource]) -> Layer:
        """Other images' claims, on this one's grid."""
        grid = Grid.of(self.image.name, self.image.shape, self.georef, tile=1)
        layers = [on_grid(claim, grid) for claim in claims]
        bounds = [bounds_on(grid, claim, layer) for claim, layer in zip(claims, layers, strict=True)]
        return TiledLayer("other images", PlacedTiles.of(layers, bounds), _CLAIMED.palette, 0, True, {})


def share_labels(campaign: Campaign, placed: Sequence[PlacedImage]) -> list[Image]:
    """The campaign's images, in which each shared label counts as this module says."""
    images = {one.image.name: one.image for one in placed}
    for expert, group in _groups(campaign, placed):
        specs = [campaign.images[one.image.name].present_experts[expert] for one in group]
        # A background is filled in only where each image has data.
        labels_differ = any(spec.background for spec in specs) or len(set(map(campaign.identity, specs))) > 1
        sharers = [sharer for one in group if (sharer := _sharer(one, images[one.image.name], expert, labels_differ))]
        # Images with a CRS and images without one cannot be laid over each other.
        for has_crs in (True, False):
            alike = [sharer for sharer in sharers if (sharer.georef.crs is not None) == has_crs]
            images |= {image.name: image for image in _settle(alike, expert)}
        if group[0].image.gives_points(expert):
            _count_points_left_out(campaign, expert, group, images)
    return list(images.values())


def _groups(campaign: Campaign, placed: Sequence[PlacedImage]) -> Iterator[tuple[str, list[PlacedImage]]]:
    """Each expert, with images that share their labels. Maps that are marked `shared` may be cut into several files."""
    uses = [
        (one, expert, spec)
        for one in placed
        for expert, spec in campaign.images[one.image.name].present_experts.items()
        if campaign.is_shared(spec)
    ]
    marked = {
        (expert, campaign.identity(spec))
        for one, expert, spec in uses
        if spec.shared and one.image.georef and not one.image.gives_points(expert)
    }
    groups: dict[tuple[str, Hashable], list[PlacedImage]] = defaultdict(list)
    for one, expert, spec in uses:
        identity = campaign.identity(spec)
        groups[expert, None if (expert, identity) in marked else identity].append(one)
    return ((expert, group) for (expert, _), group in groups.items())


def _sharer(placed: PlacedImage, image: Image, expert: str, labels_differ: bool) -> _Sharer | None:
    """None for an image that is a picture of its own, whatever mask it is scored against."""
    grid, source = placed.grid, placed.sources[LayerKey(Role.EXPERT, expert)]
    georef = image.georef
    if georef is None:
        if isinstance(source, VectorSource) or not any(getattr(one, "offset", None) for one in placed.sources.values()):
            return None
        top, left = source.offset or (0, 0)
        georef = PICTURE.shifted(grid.extent.top - top, grid.extent.left - left)
    own_ground = grid.own_ground(placed.sources).overlap(grid.extent).within(grid.extent)
    labels = placed.image.layers[LayerKey(Role.EXPERT, expert)] if labels_differ else None
    return _Sharer(image, georef.centred(image.shape), own_ground, labels)


def _settle(sharers: list[_Sharer], expert: str) -> Iterator[Image]:
    if len(sharers) < 2:
        return
    grids = _bounds(sharers, [sharer.whole for sharer in sharers])
    grounds = _bounds(sharers, [sharer.own_ground for sharer in sharers])
    for at, sharer in enumerate(sharers):
        image, key = sharer.image, LayerKey(Role.EXPERT, expert)
        if sharer.own_ground != sharer.whole:
            claims = [sharers[other].claim(sharers[other].own_ground) for other in _meeting(grounds, grids[at], at)]
            claims += [sharers[other].claim(sharers[other].whole) for other in _meeting(grids[:at], grids[at], at)]
            if claims:
                ceded = _ceded(image.layers[key], sharer.layer_of(claims), sharer.own_ground)
                image = replace(image, layers=image.layers | {key: ceded})
        elsewhere = dict(image.elsewhere)
        neighbours = _meeting(grounds, grounds[at], at)
        for model in image.models if neighbours else ():
            claims = []
            for other in neighbours:
                layer = sharers[other].image.layers.get(LayerKey(Role.MODEL, model))
                if other < at or layer is not None:
                    claims.append(sharers[other].claim(sharers[other].own_ground, None if other < at else layer))
            elsewhere[LayerKey(Role.ELSEWHERE, model, expert)] = sharer.layer_of(claims)
        yield replace(image, elsewhere=elsewhere)


def _bounds(sharers: list[_Sharer], windows: list[Window]) -> Array:
    """A window of each image, in the pixels of the first."""
    frame = sharers[0].georef
    bounds = np.zeros((len(sharers), 4))
    for at, (sharer, window) in enumerate(zip(sharers, windows, strict=True)):
        if window.area:
            bounds[at] = covering(*sharer.georef.onto(frame, *lattice(window, 4)))
    return bounds


def _meeting(all_bounds: Array, bounds: Array, itself: int) -> list[int]:
    starts, ends = np.maximum(all_bounds[:, :2], bounds[:2]), np.minimum(all_bounds[:, 2:], bounds[2:])
    return [at for at in np.flatnonzero((starts < ends).all(axis=1)).tolist() if at != itself]


def _ceded(layer: Layer, claims: Layer, own_ground: Window) -> Layer:
    if not isinstance(layer, PointLayer):
        return CededLayer(layer.name, layer, claims, own_ground)
    rows, columns, _, _ = layer.samples
    is_kept = own_ground.holds(rows, columns)
    with ExitStack() as stack:
        for at in np.flatnonzero(~is_kept).tolist():
            pixel = Window.of((1, 1)).shifted(int(rows[at]), int(columns[at]))
            is_kept[at] = claims.reader(pixel, stack)(pixel).is_blank
    return replace(layer, samples=layer.samples.where(is_kept))


def _count_points_left_out(campaign: Campaign, expert: str, group: list[PlacedImage], images: dict[str, Image]) -> None:
    """A point of a shared file is left out only if it is on no image's grid. The first image's facts count those."""
    key = LayerKey(Role.EXPERT, expert)
    source = group[0].sources[key]
    assert isinstance(source, VectorSource)
    extents = extents_of(found for one in group for found in one.maps)
    far = far_features(source, extents)
    if not any(campaign.images[one.image.name].present_experts[expert].shared for one in group):
        refuse_far(source, far, extents)
    on_a_grid = np.concatenate([far, *(points_on(one.grid, source)[1] for one in group)])
    owners = source.features.owners
    outside = int(np.count_nonzero((source.codes[owners] > 0) & ~np.isin(owners, on_a_grid)))
    for one in group:
        image, is_first = images[one.image.name], one is group[0]
        layer = image.layers[key]
        assert isinstance(layer, PointLayer)
        counts = {"outside_grid": outside if is_first else 0, "far_from_maps": far.size if is_first else 0}
        counts["beyond_maps"] = layer.count_outside(one.map_windows)
        images[image.name] = replace(image, layers=image.layers | {key: replace(layer, about=layer.about | counts)})
