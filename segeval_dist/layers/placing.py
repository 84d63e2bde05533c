"""Sources become layers on their image's grid."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from segeval_dist.blocks.labels import Samples
from segeval_dist.errors import InputError
from segeval_dist.kernels.jit import Array
from segeval_dist.layers.datums import transformation_facts
from segeval_dist.layers.geo import PIXELS, TOLERANCE, Georef, crs_name, lattice, same_crs
from segeval_dist.layers.grid import Grid
from segeval_dist.layers.layer import Layer
from segeval_dist.layers.legend import OpenLegend
from segeval_dist.layers.raster_layer import RasterLayer
from segeval_dist.layers.rasters.raster import Raster
from segeval_dist.layers.rasters.warped import WarpedRaster
from segeval_dist.layers.sources import Gridded, RasterSource, Source, TiledSource, VectorSource
from segeval_dist.layers.tiled_layer import PlacedTiles, TiledAmounts, TiledLayer
from segeval_dist.layers.vectors.point_layer import PointLayer
from segeval_dist.layers.vectors.polygon_layer import PolygonLayer
from segeval_dist.values import counted
from segeval_dist.window import Window

MakeLayer = Callable[..., RasterLayer]

# PROJ chooses an operation by place, so it is asked at about this many places of a layer.
_PLACES_ASKED = 64


def place(source: Source, grid: Grid) -> Layer:
    """A layer of classes, grades, zones or links."""
    if isinstance(source, VectorSource):
        return place_polygons(source, grid)
    if isinstance(source, RasterSource):
        return place_raster(source, grid)
    assert source.meanings is not None
    meanings, (tiles, about) = source.meanings, _place_tiles(source, grid, RasterLayer)
    palette = None if meanings.codes is None else meanings.palette
    return TiledLayer(source.name, tiles, palette, meanings.blank, meanings.subject == "grade", about)


def place_amounts(source: Gridded, grid: Grid, make: MakeLayer, is_probability: bool = False) -> RasterLayer:
    """The sonar or a probability map. `make` gives the kind of layer."""
    if isinstance(source, RasterSource):
        return place_raster(source, grid, make)
    first = source.tiles[0].raster
    for other in (tile.raster for tile in source.tiles):
        if other.bands != first.bands or (other.dtype.kind == "f") != (first.dtype.kind == "f"):
            raise InputError(
                f"{_form_text(other)}, but {_form_text(first)}, so their values may not mean the same. Save all the "
                "tiles alike, or declare the scale of those with whole numbers in their files."
            )
    tiles, about = _place_tiles(source, grid, make)
    extent = reduce(Window.hull, (Window(*bounds) for bounds in tiles.bounds.tolist()))
    dtype = np.result_type(*{tile.raster.dtype for tile in source.tiles})
    half = {"f": 0.5, "b": 1}.get(dtype.kind, 128)
    joined = TiledAmounts(
        name=source.name,
        shape=extent.shape,
        dtype=dtype,
        bands=first.bands,
        fill=np.nan,
        tiles=tiles,
        corner=(extent.top, extent.left),
        threshold=half if is_probability else None,
        about=about,
    )
    return make(source.name, joined, OpenLegend(0, (), None), joined.corner, 1, about["placement"])


def _form_text(raster: Raster) -> str:
    return f"{raster.name} has {counted(raster.bands or 1, 'band')} of {raster.dtype}"


def place_raster(source: RasterSource, grid: Grid, make: MakeLayer = RasterLayer) -> RasterLayer:
    layer = on_grid(source, grid, make)
    remarks = _raster_remarks(source, grid, layer.placement)
    return replace(layer, remarks=remarks) if remarks else layer


def on_grid(source: RasterSource, grid: Grid, make: MakeLayer = RasterLayer) -> RasterLayer:
    """Without the checks and the remarks that a user's layer gets."""
    top, left, _, _ = grid.extent
    if spot := grid.locate(source):
        corner = spot.corner[0] - top, spot.corner[1] - left
        return make(source.name, source.raster, source.legend, corner, spot.scale, spot.placement)
    assert source.georef and grid.georef
    warped = WarpedRaster.onto(source.raster, source.georef, grid.georef.shifted(top, left), grid.extent.shape)
    return make(source.name, warped, source.legend, (0, 0), 1, "warped")


def bounds_on(grid: Grid, source: RasterSource, layer: RasterLayer) -> Window:
    """The pixels of the image that a placed raster may cover."""
    if layer.placement == "warped":
        top, left, bottom, right = grid.footprint(source).within(grid.extent)
        return Window(top - 1, left - 1, bottom + 1, right + 1)
    return Window.of((source.shape[0] * layer.scale, source.shape[1] * layer.scale)).shifted(*layer.corner)


def _place_tiles(source: TiledSource, grid: Grid, make: MakeLayer) -> tuple[PlacedTiles, dict[str, Any]]:
    """With what the result records about them."""
    layers = [on_grid(tile, grid, make) for tile in source.tiles]
    bounds = [bounds_on(grid, tile, layer) for tile, layer in zip(source.tiles, layers, strict=True)]
    placements = {layer.placement for layer in layers}
    about: dict[str, Any] = {"path": source.name, "shape": list(source.shape), "files": len(layers)}
    about |= source.georef.facts() if source.georef else {}
    about["placement"] = next((kind for kind in ("warped", "enlarged") if kind in placements), layers[0].placement)
    # One tile of each CRS and placement stands for its like, over the extent of them all.
    examples = {(tile.crs, layer.placement): tile for tile, layer in zip(source.tiles, layers, strict=True)}
    extent, transformations = reduce(Window.hull, bounds), list[Any]()
    for (_, placement), tile in examples.items():
        about |= _raster_remarks(tile, grid, placement, extent)
        transformations += [step for step in about.pop("transformations", ()) if step not in transformations]
    about |= {"transformations": transformations} if transformations else {}
    return PlacedTiles.of(layers, bounds, source.store), about


def _raster_remarks(source: RasterSource, grid: Grid, placement: str, bounds: Window | None = None) -> dict[str, Any]:
    """How its CRS is transformed, and whether it lies half a cell off the grid."""
    if not (source.georef and grid.georef):
        return {}
    if same_crs(source.crs, grid.georef.crs):
        return {"half_cell_shift": True} if placement == "warped" and _is_half_off(source.georef, grid.georef) else {}
    footprint = grid.footprint(source) if bounds is None else bounds.shifted(*grid.extent[:2])
    has_very_same_cells = placement == "aligned" and footprint[:2] == (0, 0)
    if has_very_same_cells or not (shared := footprint.overlap(grid.extent)).area:
        return {}
    assert source.crs and grid.georef.crs
    x, y = grid.georef.to_world(*lattice(shared, round(_PLACES_ASKED**0.5)))
    is_accepted = source.accepts_any_datum or grid.accepts_any_datum
    return transformation_facts(source.name, grid.georef.crs, source.crs, x, y, is_accepted, grid.source)


def _is_half_off(georef: Georef, grid: Georef) -> bool:
    """Whether cells of the grid's size have their edges through the grid's centres, along either axis."""
    positions = np.array(georef.onto(grid, np.array([0.0, 1.0]), np.array([0.0, 1.0])))
    has_same_size = np.abs(np.abs(positions[:, 1] - positions[:, 0]) - 1).max() < TOLERANCE
    return bool(has_same_size and (np.abs(positions[:, 0] % 1 - 0.5) < TOLERANCE).any())


def place_polygons(source: VectorSource, grid: Grid, labels: VectorSource | None = None) -> PolygonLayer:
    """`labels` are the classes of the same features, if this is a field of grades."""
    codes = source.codes if labels is None else _grades_of(labels, source)
    edges, owners = grid.project(source, codes > 0)
    edges = edges - np.tile(grid.extent[:2], 2)
    about = _about(source, "polygons", grid, edges[:, :2], owners) | {"repaired": source.features.repaired}
    layer = PolygonLayer.of(
        edges,
        owners,
        codes,
        name=source.name,
        palette=source.palette,
        blank=source.meanings.blank,
        takes_highest=source.meanings.subject == "grade",
        about=about,
    )
    if not layer.takes_highest:
        about["overlapping_pixels"] = layer.overlapping_pixels(grid.extent.shape)
    return layer


def place_points(source: VectorSource, grid: Grid, grades: VectorSource | int) -> PointLayer:
    features = source.features
    unplaced = np.setdiff1d(np.flatnonzero(source.codes), features.owners)
    if unplaced.size and features.noun == "line":
        raise InputError(
            f"{source.name}, line {features.numbers[unplaced[0]]}: it has a class but no coordinates. Add them, or "
            "remove the row."
        )
    pixels, owners = points_on(grid, source)
    graded = np.full(owners.size, grades) if isinstance(grades, int) else _grades_of(source, grades)[owners]
    about = _about(source, "points", grid, pixels, owners)
    rows, columns = pixels.T.copy()
    about["outside_grid"] = int(np.count_nonzero(source.codes[features.owners])) - owners.size
    samples = Samples(rows, columns, source.palette[source.codes[owners]], graded.astype(np.int64))
    return PointLayer(source.name, samples, about)


def points_on(grid: Grid, source: VectorSource) -> tuple[Array, Array]:
    """The row and column in the image of each point that is on its grid, and the feature of each."""
    pixels, owners = grid.project(source, source.codes > 0)
    pixels = np.floor(pixels) - grid.extent[:2]
    is_inside = ((pixels >= 0) & (pixels < grid.extent.shape)).all(axis=1)
    return pixels[is_inside].astype(np.int64), owners[is_inside]


def _grades_of(labels: VectorSource, grades: VectorSource) -> Array:
    """The grade of each feature that has a class."""
    features = labels.features
    codes = np.where(grades.codes, grades.codes, grades.meanings.blank) * (labels.codes > 0)
    ungraded = np.intersect1d(np.flatnonzero((labels.codes > 0) & (codes == 0)), features.owners)
    if ungraded.size:
        raise InputError(
            f"{labels.name}: {features.noun} {features.numbers[ungraded[0]]} has a class but no grade "
            f"({ungraded.size:,} in all). Grade each, or give the expert a `default_grade`."
        )
    return np.asarray(codes, np.int32)


def _about(source: VectorSource, kind: str, grid: Grid, pixels: Array, owners: Array) -> dict[str, Any]:
    """`pixels` are its points or its corners in the image, and `owners` their features."""
    features = source.features
    used = np.intersect1d(np.flatnonzero(source.codes), features.owners).size
    about = {
        "path": source.name,
        "crs": source.crs and crs_name(source.crs),
        "placement": kind,
        "features": used,
        "features_left_out": len(features.numbers) - used,
    }
    target = grid.georef and grid.georef.crs
    if not target or not source.crs or source.crs == PIXELS or same_crs(source.crs, target) or not len(owners):
        return about
    # A shared file's other features may lie where PROJ knows no shift. A polygon may also hold the whole grid.
    is_inside = ((pixels >= 0) & (pixels <= grid.extent.shape)).all(axis=1)
    positions = features.coordinates[np.isin(features.owners, owners[is_inside] if is_inside.any() else owners), :2]
    extremes = [*positions.argmin(axis=0), *positions.argmax(axis=0)]
    x, y = np.vstack([positions[extremes], positions[:: len(positions) // _PLACES_ASKED + 1]]).T
    is_accepted = source.accepts_any_datum or grid.accepts_any_datum
    return about | transformation_facts(source.name, source.crs, target, x, y, is_accepted, grid.source)
