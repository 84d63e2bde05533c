"""Writers for the formats that layers come in, each with the library that users would use."""

import numpy as np
import pyogrio.raw
import rasterio
import shapely
import xarray
from affine import Affine
from PIL import Image
from pyproj import CRS

UTM = "EPSG:32630"
NORTH_UP = Affine(0.5, 0, 400_000, 0, -0.5, 5_300_000)


def geotiff(path, pixels, transform=NORTH_UP, crs=UTM, driver="GTiff", colours=None, mask=None, **options):
    bands = np.asarray(pixels).reshape(-1, *np.shape(pixels)[-2:])
    profile = {"count": len(bands), "height": bands.shape[1], "width": bands.shape[2], "dtype": bands.dtype}
    with rasterio.open(path, "w", driver=driver, crs=crs, transform=transform, **profile, **options) as file:
        if colours:
            file.write_colormap(1, colours)
        file.write(bands)
        if mask is not None:
            file.write_mask(mask)
    return str(path)


def picture(path, pixels, palette=None, **options):
    image = Image.fromarray(pixels)
    if palette is not None:
        image.putpalette(np.asarray(palette, np.uint8).tobytes())
    image.save(path, **options)
    return str(path)


def vector(path, shapes, crs=UTM, layer=None, options=None, **fields):
    columns = [
        np.array(values, None if all(isinstance(v, int | float) for v in values) else object)
        for values in fields.values()
    ]
    kind = (
        "Point"
        if len(shapes) and all(shape is not None and shape.geom_type == "Point" for shape in shapes)
        else "Unknown"
    )
    wkb = shapely.to_wkb(np.array(shapes, object))
    pyogrio.raw.write(str(path), wkb, columns, list(fields), crs=crs, layer=layer, geometry_type=kind, **options or {})
    return str(path)


def on_grid(shape, transform=NORTH_UP):
    """A shape given in columns and rows, in the grid's coordinates."""
    return shapely.affinity.affine_transform(shape, transform.to_shapely())


def outlines(pixels, transform=NORTH_UP):
    """The polygons of a map's regions other than 0, and their values."""
    from rasterio.features import shapes

    found = list(shapes(pixels.astype(np.int32), pixels > 0, transform=transform))
    return [shapely.geometry.shape(shape) for shape, _ in found], [int(value) for _, value in found]


def data_array(pixels, transform=NORTH_UP, crs=UTM, dims=("y", "x"), **attributes):
    height, width = (pixels.shape[dims.index(axis)] for axis in "yx")
    coordinates = {
        "x": transform.c + transform.a * (np.arange(width) + 0.5),
        "y": transform.f + transform.e * (np.arange(height) + 0.5),
        "spatial_ref": xarray.Variable((), 0, CRS(crs).to_cf()),
    }
    return xarray.DataArray(pixels, coordinates, dims, attrs={"grid_mapping": "spatial_ref"} | attributes)
