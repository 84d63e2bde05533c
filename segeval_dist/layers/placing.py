"""Sources become layers on their image's grid."""

from collections.abc import Callable
from typing import Any

import numpy as np

from segeval_dist.blocks.labels import Samples
from segeval_dist.errors import InputError
from segeval_dist.kernels.jit import Array
from segeval_dist.layers.geo import crs_name
from segeval_dist.layers.grid import Grid
from segeval_dist.layers.raster_layer import RasterLayer
from segeval_dist.layers.rasters.warped import WarpedRaster
from segeval_dist.layers.sources import RasterSource, VectorSource
from segeval_dist.layers.vectors.point_layer import PointLayer
from segeval_dist.layers.vectors.polygon_layer import PolygonLayer
from segeval_dist.window import Window


def place_raster(source: RasterSource, grid: Grid, make: Callable[..., RasterLayer] = RasterLayer) -> RasterLayer:
    top, left, _, _ = grid.extent
    if spot := grid.locate(source):
        corner = spot.corner[0] - top, spot.corner[1] - left
        return make(source.name, source.raster, source.legend, corner, spot.scale, spot.placement)
    assert source.georef and grid.georef
    warped = WarpedRaster.onto(source.raster, source.georef, grid.georef.shifted(top, left), grid.extent.shape)
    return make(source.name, warped, source.legend, (0, 0), 1, "warped")


def place_polygons(source: VectorSource, grid: Grid, labels: VectorSource | None = None) -> PolygonLayer:
    """`labels` are the classes of the same features, if this is a field of grades."""
    codes = source.codes if labels is None else _grades_of(labels, source)
    edges, owners = grid.project(source, codes > 0)
    about = _about(source, "polygons") | {"repaired": source.features.repaired}
    layer = PolygonLayer.of(
        edges - np.tile(grid.extent[:2], 2),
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
    pixels, owners = grid.project(source, source.codes > 0)
    rows, columns = (np.floor(pixels).astype(np.int64) - grid.extent[:2]).T
    graded = np.full(owners.size, grades) if isinstance(grades, int) else _grades_of(source, grades)[owners]
    about = _about(source, "points")
    samples = Samples(rows, columns, source.palette[source.codes[owners]], graded.astype(np.int64))
    layer = PointLayer(source.name, samples, about).cut(Window.of(grid.extent.shape))
    about["outside_grid"] = owners.size - layer.samples.rows.size
    return layer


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


def _about(source: VectorSource, kind: str) -> dict[str, Any]:
    features = source.features
    used = np.intersect1d(np.flatnonzero(source.codes), features.owners).size
    return {
        "path": source.name,
        "crs": source.crs and crs_name(source.crs),
        "placement": kind,
        "features": used,
        "features_left_out": len(features.numbers) - used,
    }
