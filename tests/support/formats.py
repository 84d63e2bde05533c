"""Writers for the formats that layers come in, each with the library that users would use."""

from pathlib import Path

import numpy as np
import pyogrio.raw
import rasterio
import shapely
import xarray
from affine import Affine
from PIL import Image
from pyproj import CRS, Transformer

from tests.support.helpers import patches

UTM = "EPSG:32630"
NORTH_UP = Affine(0.5, 0, 400_000, 0, -0.5, 5_300_000)


def quick_gdal():
    """The tests set AWS keys, for which rasterio would start a slow boto3 session with each file."""
    return rasterio.Env(session=rasterio.session.DummySession())


def geotiff(path, pixels, transform=NORTH_UP, crs=UTM, driver="GTiff", colours=None, mask=None, **options):
    bands = np.asarray(pixels).reshape(-1, *np.shape(pixels)[-2:])
    declared = {key: options.pop(key) for key in ("scales", "offsets", "descriptions") if key in options}
    profile = {"count": len(bands), "height": bands.shape[1], "width": bands.shape[2], "dtype": bands.dtype}
    with (
        quick_gdal(),
        rasterio.open(path, "w", driver=driver, crs=crs, transform=transform, **profile, **options) as file,
    ):
        if colours:
            file.write_colormap(1, colours)
        file.write(bands)
        for key, value in declared.items():
            setattr(file, key, value)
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


def tiles(folder, pixels, side, transform=NORTH_UP, margin=0, **options):
    """A map as GeoTIFFs of this side, each of which reaches `margin` pixels into the next."""
    folder.mkdir(parents=True, exist_ok=True)
    for row in range(0, pixels.shape[-2], side):
        for column in range(0, pixels.shape[-1], side):
            part = pixels[..., row : row + side + margin, column : column + side + margin]
            geotiff(folder / f"map-{row}-{column}.tif", part, transform @ Affine.translation(column, row), **options)
    return str(folder)


def with_categories(path, names):
    """As GDAL keeps the names of a raster's values from 0 on."""
    items = "".join(f"<Category>{name}</Category>" for name in names)
    return with_side_file(path, f"<CategoryNames>{items}</CategoryNames>")


def with_side_file(path, band):
    text = f'<PAMDataset><PAMRasterBand band="1">{band}</PAMRasterBand></PAMDataset>'
    Path(f"{path}.aux.xml").write_text(text, encoding="utf-8")
    return str(path)


def attribute_table(**columns):
    """As GDAL's XML. A column called Value holds the values, and any other is text."""
    about = (f"<Name>{name}</Name><Type>{0 if name == 'Value' else 2}</Type><Usage>0</Usage>" for name in columns)
    fields = "".join(f'<FieldDefn index="{at}">{field}</FieldDefn>' for at, field in enumerate(about))
    cells = ("".join(f"<F>{cell}</F>" for cell in row) for row in zip(*columns.values(), strict=True))
    rows = "".join(f'<Row index="{at}">{row}</Row>' for at, row in enumerate(cells))
    return f"<GDALRasterAttributeTable>{fields}{rows}</GDALRasterAttributeTable>"


def table(path, options=None, layer=None, **columns):
    """A file without shapes, such as a workbook."""
    arrays = [np.array(values, object if isinstance(values[0], str) else None) for values in columns.values()]
    pyogrio.raw.write(str(path), None, arrays, list(columns), layer=layer, **options or {})
    return str(path)


def in_degrees(shapes, crs=UTM):
    convert = Transformer.from_crs(crs, 4326, always_xy=True).transform
    return [shapely.transform(shape, convert, interleaved=False) for shape in shapes]


def data_array(pixels, transform=NORTH_UP, crs=UTM, dims=("y", "x"), **attributes):
    height, width = (pixels.shape[dims.index(axis)] for axis in "yx")
    coordinates = {
        "x": transform.c + transform.a * (np.arange(width) + 0.5),
        "y": transform.f + transform.e * (np.arange(height) + 0.5),
        "spatial_ref": xarray.Variable((), 0, CRS(crs).to_cf()),
    }
    return xarray.DataArray(pixels, coordinates, dims, attrs={"grid_mapping": "spatial_ref"} | attributes)


def random_pieces(rng, folder, shape, change=lambda pixels: pixels):
    """Overlapping tiles with holes and a few pixels that disagree; and each as it lies on the grid."""
    folder.mkdir()
    scene, placed = patches(rng, shape, 3, 6), []
    for number in range(rng.integers(2, 7)):
        top, left = rng.integers(np.subtract(shape, 5))
        part = np.s_[top : top + rng.integers(5, 50), left : left + rng.integers(5, 50)]
        pixels = np.where(rng.random(shape) < 0.05, rng.integers(0, 4, shape), scene * (patches(rng, shape, 4, 9) > 1))
        placed.append(np.zeros(shape, "u1"))
        placed[-1][part] = pixels[part]
        transform = NORTH_UP @ Affine.translation(left, top)
        geotiff(folder / f"{number}.tif", change(placed[-1][part]), transform, nodata=0)
    return np.array(placed)
