"""From the rasters of a folder, a glob or a file for each class to one source."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from segeval_dist.campaign import LayerSpec
from segeval_dist.errors import InputError, shape_text
from segeval_dist.layers.geo import Georef, same_crs
from segeval_dist.layers.grid import Grid
from segeval_dist.layers.legend import FixedLegend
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
    if opened.classes is None:
        _refuse_lost_names(tiles)
    if opened.classes and not any(tile.georef for tile in tiles):
        _refuse_other_shapes(tiles)
        shape, georef = tiles[0].shape, None
    else:
        finest = _finest(opened.name, tiles)
        assert finest.georef is not None
        extent = _extent(finest, finest.georef, tiles)
        if finest.georef.is_periodic:
            # The tiles of a survey across 180° are brought together. Those of a much wider map stay as written.
            as_written = _extent(finest, replace(finest.georef, middle=None), tiles)
            extent = extent if 2 * extent.area < as_written.area else as_written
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


def _extent(first: RasterSource, georef: Georef, tiles: tuple[RasterSource, ...]) -> Window:
    """The window that covers all tiles, in the cells of the `first` as `georef` places them."""
    return reduce(Window.hull, map(Grid.of(first.name, first.shape, georef, tile=1).footprint, tiles))


def _refuse_lost_names(tiles: tuple[RasterSource, ...]) -> None:
    """Where one tile's class names overrule the campaign's codes, a tile without names could follow either."""
    bare = next((tile for tile in tiles if not tile.raster.value_names), None)
    if bare is None or not isinstance(bare.legend, FixedLegend):
        return
    for tile in (tile for tile in tiles if tile.raster.value_names and isinstance(tile.legend, FixedLegend)):
        for value in tile.raster.value_names[0]:
            labels = {source.legend.label_of(value, source.raster.dtype) for source in (tile, bare)}
            if len(labels - {None}) > 1:
                raise InputError(
                    f"{tile.name} names its classes in another order than the campaign, but the tile {bare.name} names "
                    "none. Give the layer its own `classes`, or copy the missing side files."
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
