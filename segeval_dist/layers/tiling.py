"""From the rasters of a folder, a glob or a file for each class to one source."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from segeval_dist.campaign import LayerSpec
from segeval_dist.errors import InputError, shape_text
from segeval_dist.layers.geo import same_crs
from segeval_dist.layers.grid import Grid
from segeval_dist.layers.legends import Meanings
from segeval_dist.layers.opener import Tiles
from segeval_dist.layers.sources import RasterSource, TiledSource
from segeval_dist.window import Window


def tiled_source(opened: Tiles, spec: LayerSpec, meanings: Meanings | None) -> TiledSource:
    # A blank in one tile must give way to another's data, so the layer's own blank is applied after they are joined.
    of_tiles = meanings and replace(meanings, blank=0)
    classes: Sequence[str | None] = [None] * len(opened.rasters) if opened.classes is None else opened.classes
    tiles = tuple(
        RasterSource.of(raster, spec, of_tiles, name) for raster, name in zip(opened.rasters, classes, strict=True)
    )
    if opened.classes and not any(tile.georef for tile in tiles):
        _refuse_other_shapes(tiles)
        shape, georef = tiles[0].shape, None
    else:
        finest = _finest(opened.name, tiles)
        assert finest.georef is not None
        grid = Grid.of(finest.name, finest.shape, finest.georef, tile=1)
        extent = reduce(Window.hull, map(grid.footprint, tiles))
        shape, georef = extent.shape, finest.georef.shifted(extent.top, extent.left).centred(extent.shape)
    return TiledSource(
        name=opened.name,
        shape=shape,
        georef=georef,
        offset=spec.offset,
        accepts_any_datum=spec.datum_shift == "none",
        tiles=tiles,
        meanings=meanings,
        store=opened.store if opened.store and opened.store.is_remote else None,
        is_by_class=opened.classes is not None,
    )


def _finest(name: str, tiles: tuple[RasterSource, ...]) -> RasterSource:
    """Of those in the first one's CRS, as sizes in other units cannot be compared."""
    sizes = {}
    for at, tile in enumerate(tiles):
        if tile.georef is None:
            raise InputError(
                f"{name}: {tile.name} has no coordinates, so it cannot be placed among the other tiles. If each file "
                "is an image of its own, write a pattern, as in 'maps/{image}.png'."
            )
        if same_crs(tile.crs, tiles[0].crs):
            sizes[at] = round(min(tile.georef.cell), 12)
    return tiles[min(sizes, key=lambda at: sizes[at])]


def _refuse_other_shapes(masks: tuple[RasterSource, ...]) -> None:
    for mask in masks:
        if mask.shape != masks[0].shape:
            raise InputError(
                f"{mask.name}: its shape is {shape_text(mask.shape)}, but that of {masks[0].name} is "
                f"{shape_text(masks[0].shape)}. Give the masks of all classes one shape."
            )
