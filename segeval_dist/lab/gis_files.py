"""A synthetic line as a GIS user would have it: polygons in a GeoPackage, and a coarser GeoTIFF."""

from pathlib import Path

import numpy as np
import pyogrio.raw
import rasterio
import shapely
from affine import Affine
from rasterio.features import shapes

from segeval_dist.lab.survey import CLASSES, Scene

CRS, CELL = "EPSG:32630", 0.25
# The simulated expert is less sure of patches smaller than these, in square metres.
_SMALL_PATCHES = {"low": 60, "medium": 600, "high": np.inf}


def write_gis_files(folder: Path, scene: Scene) -> None:
    folder.mkdir()
    transform = Affine(CELL, 0, 380_000, 0, -CELL, 5_350_000)
    outlines, codes = zip(*shapes(scene.expert(0)[0], transform=transform), strict=True)
    polygons = [shapely.geometry.shape(outline) for outline in outlines]
    fields = {
        "substrate": [CLASSES[int(code)].title() for code in codes],
        "confidence": [next(word for word, area in _SMALL_PATCHES.items() if p.area < area) for p in polygons],
    }
    columns = [np.array(values, object) for values in fields.values()]
    wkb = shapely.to_wkb(polygons)
    pyogrio.raw.write(str(folder / "drawn.gpkg"), wkb, columns, list(fields), crs=CRS, geometry_type="Polygon")
    coarse = scene.model(0, 1.3)[1::2, 1::2] * 10
    profile = {"height": coarse.shape[0], "width": coarse.shape[1], "count": 1, "dtype": "uint8", "nodata": 0}
    coarser = Affine(2 * CELL, 0, transform.c, 0, -2 * CELL, transform.f)
    with rasterio.open(folder / "cnn.tif", "w", driver="COG", crs=CRS, transform=coarser, **profile) as file:
        file.write(coarse, 1)
