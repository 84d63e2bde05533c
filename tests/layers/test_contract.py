"""One scene in every format gives one result, as the expert and as the model, locally and on S3."""

import json
import shutil
import zipfile

import dask.array
import numpy as np
import pyarrow.parquet
import pyogrio.raw
import pytest
import rasterio.shutil
import shapely
import xarray
import zarr
from affine import Affine
from pyproj import CRS, Transformer

from tests.support import reference
from tests.support.formats import (
    NORTH_UP,
    UTM,
    attribute_table,
    data_array,
    geotiff,
    in_degrees,
    outlines,
    picture,
    table,
    tiles,
    vector,
    with_categories,
    with_side_file,
)
from tests.support.helpers import assert_close, patches, write_zarr

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SHAPE = (70, 90)
CLASSES = {1: "rock", 2: "sand", 3: "vase épaisse"}
COLOURS = np.array([[0, 0, 0], [200, 30, 30], [240, 220, 120], [90, 90, 90]], np.uint8)
BY_COLOUR = {"#c81e1e": "rock", "240, 220, 120": "sand", "#5A5A5A": "vase épaisse"}
WRITERS = {}


def writer(function):
    """Each takes a folder and a map with 0 for no class, and returns the layer."""
    WRITERS[function.__name__] = function
    return function


@writer
def zarr_array(folder, pixels):
    return {"path": write_zarr(folder / "a.zarr", pixels)}


@writer
def xarray_zarr_3(folder, pixels):
    floats = data_array(np.where(pixels, pixels.astype("f4"), -9999))
    dataset = xarray.Dataset({"depth": floats * 0.5, "substrate": floats})
    dataset.to_zarr(
        folder / "a.zarr", zarr_format=3, encoding={"substrate": {"_FillValue": -9999.0, "chunks": (20, 30)}}
    )
    return {"path": folder / "a.zarr", "variable": "substrate"}


@writer
def xarray_zarr_2_south_up_x_first(folder, pixels):
    turned = data_array(np.stack([pixels * 0, pixels]), dims=("time", "y", "x"))[:, ::-1].transpose("x", "time", "y")
    turned.to_dataset(name="map").to_zarr(folder / "a.zarr", zarr_format=2, encoding={"map": {"_FillValue": 0}})
    return {"path": folder / "a.zarr", "plane": {"time": 1}}


@writer
def ome_zarr(folder, pixels):
    root = zarr.open_group(folder / "a.zarr", mode="w")
    level = root.create_group("labels", attributes={"ome": {"labels": ["cells"]}}).create_group("cells")
    pyramid = {"axes": [{"name": name} for name in "czyx"], "datasets": [{"path": "0"}, {"path": "1"}]}
    level.attrs["ome"] = {"multiscales": [pyramid]}
    volume = np.stack([pixels * 0, pixels * 0, pixels])[None]
    level.create_array("0", data=volume, chunks=(1, 1, 32, 32), shards=(1, 2, 64, 64))
    level.create_array("1", data=volume[..., ::2, ::2])
    return {"path": folder / "a.zarr", "plane": 2}


@writer
def zarr_scores(folder, pixels):
    scores = np.stack([(pixels == code) * 0.6 + (pixels > 0) * 0.1 for code in CLASSES], axis=-1).astype("f2")
    return {"path": write_zarr(folder / "a.zarr", scores, (32, 32, 2)), "scores": True}


@writer
def geotiff_strips(folder, pixels):
    return {"path": geotiff(folder / "a.tif", pixels, nodata=0, compress="lzw")}


@writer
def geotiff_nodata_255(folder, pixels):
    return {"path": geotiff(folder / "a.tif", np.where(pixels, pixels, 255).astype("u1"), nodata=255)}


@writer
def cog_nodata_minus_9999(folder, pixels):
    return {"path": geotiff(folder / "a.tif", np.where(pixels, pixels.astype("i4"), -9999), driver="COG", nodata=-9999)}


@writer
def geotiff_nan(folder, pixels):
    return {"path": geotiff(folder / "a.tif", np.where(pixels, pixels, np.nan).astype("f4"))}


@writer
def geotiff_lowest_float(folder, pixels):
    lowest = np.finfo("f4").min
    return {"path": geotiff(folder / "a.tif", np.where(pixels, pixels, lowest).astype("f4"), nodata=lowest)}


@writer
def geotiff_masked(folder, pixels):
    return {"path": geotiff(folder / "a.tif", np.where(pixels, pixels, 77).astype("u1"), mask=pixels > 0)}


@writer
def geotiff_second_band(folder, pixels):
    return {"path": geotiff(folder / "a.tif", [pixels * 0 + 9, pixels], nodata=0), "band": 2}


@writer
def geotiff_scores(folder, pixels):
    logits = np.stack([np.where(pixels, (pixels == code) - 3.0, -9999) for code in CLASSES]).astype("f4")
    return {"path": geotiff(folder / "a.tif", logits, nodata=-9999), "scores": True}


@writer
def geotiff_south_up(folder, pixels):
    transform = NORTH_UP @ Affine.translation(0, len(pixels)) @ Affine.scale(1, -1)
    return {"path": geotiff(folder / "a.tif", pixels[::-1], transform, nodata=0)}


@writer
def geotiff_finer_and_wider(folder, pixels):
    fine = np.pad(pixels.repeat(3, 0).repeat(3, 1), 7)
    return {
        "path": geotiff(folder / "a.tif", fine, NORTH_UP @ Affine.scale(1 / 3) @ Affine.translation(-7, -7), nodata=0)
    }


@writer
def geotiff_in_degrees(folder, pixels):
    west, north = Transformer.from_crs(UTM, 4326, always_xy=True).transform(NORTH_UP.c - 2, NORTH_UP.f + 2)
    transform = Affine(1.5e-6, 0, west, 0, -1e-6, north)
    rows, columns = np.indices((400, 500)) + 0.5
    x, y = Transformer.from_crs(4326, UTM, always_xy=True).transform(*transform @ (columns, rows))
    columns, rows = np.floor(~NORTH_UP @ (x, y)).astype(int)
    sampled = np.pad(pixels, 50)[rows + 50, columns + 50]
    return {"path": geotiff(folder / "a.tif", sampled, transform, "EPSG:4326", nodata=0)}


@writer
def vrt(folder, pixels):
    rasterio.shutil.copy(geotiff(folder / "source.tif", pixels, nodata=0), folder / "a.vrt", driver="VRT")
    return {"path": folder / "a.vrt"}


@writer
def png_grey(folder, pixels):
    return {"path": picture(folder / "a.png", pixels), "nodata": 0}


@writer
def png_with_world_file(folder, pixels):
    (folder / "a.pgw").write_text("0.5\n0\n0\n-0.5\n399997.75\n5300002.25\n")
    return {"path": picture(folder / "a.png", np.pad(pixels, 5)), "nodata": 0, "crs": UTM}


@writer
def png_with_side_file(folder, pixels):
    transform = NORTH_UP @ Affine.translation(-5, -5)
    return {"path": geotiff(folder / "a.png", np.pad(pixels, 5), transform, driver="PNG", nodata=0)}


@writer
def geotiff_with_mask_file(folder, pixels):
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False):
        layer = geotiff_masked(folder, pixels)
    assert (folder / "a.tif.msk").exists()
    return layer


@writer
def png_16_bit(folder, pixels):
    legend = {code * 1000: name for code, name in CLASSES.items()}
    return {"path": picture(folder / "a.png", pixels.astype("u2") * 1000), "classes": legend, "nodata": 0}


@writer
def png_palette_by_index(folder, pixels):
    return {"path": picture(folder / "a.png", pixels, COLOURS, transparency=0)}


@writer
def png_palette_by_colour(folder, pixels):
    return {"path": picture(folder / "a.png", 3 - pixels, COLOURS[::-1]), "classes": BY_COLOUR, "nodata": "black"}


@writer
def png_rgb(folder, pixels):
    return {"path": picture(folder / "a.png", COLOURS[pixels]), "classes": BY_COLOUR | {"#000": None}}


@writer
def png_rgba(folder, pixels):
    return {"path": picture(folder / "a.png", np.dstack([COLOURS[pixels], pixels * 60])), "classes": BY_COLOUR}


@writer
def png_grey_saved_as_rgb(folder, pixels):
    return {"path": picture(folder / "a.png", np.dstack([pixels] * 3)), "nodata": 0}


@writer
def png_grey_and_alpha(folder, pixels):
    return {"path": picture(folder / "a.png", np.dstack([pixels, pixels * 60]))}


@writer
def tiff_palette(folder, pixels):
    return {"path": picture(folder / "a.tiff", pixels, COLOURS, compression="tiff_lzw"), "nodata": 0}


@writer
def tiff_rgba(folder, pixels):
    return {"path": picture(folder / "a.tif", np.dstack([COLOURS[pixels], pixels * 60])), "classes": BY_COLOUR}


@writer
def npy(folder, pixels):
    np.save(folder / "a.npy", pixels.astype(">i8")[..., None])
    return {"path": folder / "a.npy", "nodata": 0}


@writer
def npy_by_column(folder, pixels):
    np.save(folder / "a.npy", np.asfortranarray(np.stack([pixels * 0, pixels]), float))
    return {"path": folder / "a.npy", "nodata": 0, "plane": 1}


@writer
def npy_scores(folder, pixels):
    np.save(folder / "a.npy", np.stack([(pixels == code) * 200 for code in CLASSES]).astype("u1"))
    return {"path": folder / "a.npy", "scores": True}


@writer
def geopackage(folder, pixels):
    shapes, values = outlines(pixels)
    vector(folder / "a.gpkg", shapes[:1], layer="notes", note=["x"])
    names = [f" {CLASSES[value].upper()} " for value in values]
    return {
        "path": vector(folder / "a.gpkg", shapes, layer="bed", n=values, kind=names),
        "layer": "bed",
        "field": "Kind",
    }


@writer
def shapefile(folder, pixels):
    shapes, values = outlines(pixels)
    return {"path": vector(folder / "a.shp", shapes, substrate_=values), "field": "substrate_class"}


@writer
def geojson_in_degrees(folder, pixels):
    shapes, values = outlines(pixels)
    to_degrees = Transformer.from_crs(UTM, 4326, always_xy=True).transform
    features = [
        {
            "type": "Feature",
            "properties": {"code": f"C{value}"},
            "geometry": shapely.transform(shape, to_degrees, interleaved=False).__geo_interface__,
        }
        for shape, value in zip(shapes, values, strict=True)
    ]
    (folder / "a.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return {"path": folder / "a.geojson", "classes": {f"c{code}": name for code, name in CLASSES.items()}}


# The same classes in another order of codes, which only the file's own names explain.
RECODED = np.array([0, 3, 1, 2], np.uint8)
RECODED_NAMES = {1: "Sand", 2: "vase épaisse", 3: "rock"}


def one_hot(pixels, order=(1, 2, 3)):
    return np.stack([pixels == code for code in order]).astype("u1")


@writer
def geotiff_category_names(folder, pixels):
    path = geotiff(folder / "a.tif", RECODED[pixels], nodata=0)
    return {"path": with_categories(path, ["none", *RECODED_NAMES.values()])}


@writer
def geotiff_attribute_table(folder, pixels):
    columns = {"Value": list(RECODED_NAMES), "Source": "abc", "Substrate": list(RECODED_NAMES.values())}
    return {"path": with_side_file(geotiff(folder / "a.tif", RECODED[pixels], nodata=0), attribute_table(**columns))}


@writer
def tiff_with_its_attribute_table_inside(folder, pixels):
    inner = attribute_table(Value=list(RECODED_NAMES), Class=["sand", "vase &#233;paisse", "rock"])
    item = (
        f'<GDALMetadata><Item name="DEFAULT_RASTER_ATTRIBUTE_TABLE" sample="0" role="rat">{inner}</Item></GDALMetadata>'
    )
    return {"path": picture(folder / "a.tif", RECODED[pixels], tiffinfo={42112: item}), "nodata": 0}


@writer
def geotiff_from_arcgis(folder, pixels):
    options = {"driver": "ESRI Shapefile", "encoding": "utf-8"}
    table(folder / "a.tif.vat.dbf", options, Value=[1, 2, 3], Count=[9, 9, 9], Class_name=list(RECODED_NAMES.values()))
    return {"path": geotiff(folder / "a.tif", RECODED[pixels], nodata=0)}


@writer
def erdas_imagine(folder, pixels):
    path = geotiff_attribute_table(folder, pixels)["path"]
    rasterio.shutil.copy(path, folder / "b.img", driver="HFA")
    return {"path": folder / "b.img"}


@writer
def envi_with_class_names(folder, pixels):
    rasterio.shutil.copy(geotiff_category_names(folder, pixels)["path"], folder / "b.dat", driver="ENVI")
    return {"path": folder / "b.dat"}


@writer
def geotiff_named_bands(folder, pixels):
    names = "prob_sand", "P(vase épaisse)", "Rock"
    return {"path": geotiff(folder / "a.tif", one_hot(pixels, (2, 3, 1)) / 2, descriptions=names), "scores": True}


@writer
def geotiff_packed(folder, pixels):
    stored = np.where(pixels, pixels * 10 - 10, 255).astype("u1")
    return {"path": geotiff(folder / "a.tif", stored, nodata=255, scales=[np.float32(0.1)], offsets=[1])}


@writer
def geotiff_scores_with_a_scale_each(folder, pixels):
    scores = (one_hot(pixels) * 8 + (pixels > 0)) * np.array([1000, 10, 1])[:, None, None]
    return {"path": geotiff(folder / "a.tif", scores.astype("u2"), scales=[1e-4, 0.01, 0.1]), "scores": True}


@writer
def geotiff_first_of_four_bands(folder, pixels):
    return {"path": geotiff(folder / "a.tif", [pixels, pixels, pixels * 0, pixels[::-1]]), "band": 1, "nodata": 0}


@writer
def tiff_placed_by_mapinfo(folder, pixels):
    padded, transform = np.pad(pixels, 5), NORTH_UP @ Affine.translation(-5, -5)
    corners = [(0, 0), (50, 0), (0, 40), (50, 40)]
    points = ",\n".join('({},{}) ({},{}) Label "p"'.format(*transform @ corner, *corner) for corner in corners)
    system = 'CoordSys Earth Projection 8, 104, "m", -3, 0, 0.9996, 500000, 0'
    (folder / "a.tab").write_text(f'!table\nDefinition Table\nFile "a.tif"\nType "RASTER"\n{points}\n{system}\n')
    return {"path": picture(folder / "a.tif", padded), "nodata": 0}


@writer
def ascii_grid_named_txt(folder, pixels):
    transform = NORTH_UP @ Affine.translation(-5, -5)
    return {"path": geotiff(folder / "a.txt", np.pad(pixels, 5), transform, driver="AAIGrid", nodata=0)}


@writer
def geopackage_raster(folder, pixels):
    source = geotiff(folder / "source.tif", pixels, nodata=0)
    vector(folder / "a.gpkg", outlines(pixels)[0][:1], layer="notes", note=["x"])
    rasterio.shutil.copy(source, folder / "a.gpkg", driver="GPKG", RASTER_TABLE="bed", APPEND_SUBDATASET="YES")
    return {"path": folder / "a.gpkg", "layer": "bed"}


@writer
def netcdf_4_south_up_with_flags(folder, pixels):
    flags = {"flag_values": [1, 2, 3], "flag_meanings": "sand vase_épaisse rock"}
    substrate = data_array(RECODED[pixels], **flags)[::-1]
    encoding = {"substrate": {"_FillValue": 0, "zlib": True, "chunksizes": (16, 20)}}
    xarray.Dataset({"depth": substrate * 0.5, "substrate": substrate}).to_netcdf(folder / "a.nc", encoding=encoding)
    return {"path": folder / "a.nc", "variable": "substrate"}


@writer
def netcdf_classic_packed_x_first_without_a_crs(folder, pixels):
    bare = data_array(np.where(pixels, pixels, np.nan)).drop_vars("spatial_ref").drop_attrs().transpose("x", "y")
    encoding = {"map": {"dtype": "i2", "scale_factor": 2 / 65000, "add_offset": 2, "_FillValue": -32768}}
    bare.to_dataset(name="map").to_netcdf(folder / "a.grd", engine="scipy", encoding=encoding)
    return {"path": folder / "a.grd"}


@writer
def netcdf_scores_by_name(folder, pixels):
    scores = data_array(one_hot(pixels, (2, 3, 1)) * 0.5, dims=("class", "y", "x"))
    scores.assign_coords({"class": list(RECODED_NAMES.values())}).to_dataset(name="p").to_netcdf(folder / "a.nc")
    return {"path": folder / "a.nc", "scores": True}


@writer
def netcdf_from_gdal(folder, pixels):
    stored = np.where(pixels, pixels + 200, 255).astype("u1")
    rasterio.shutil.copy(geotiff(folder / "source.tif", stored, nodata=255), folder / "a.nc", driver="netCDF")
    return {"path": folder / "a.nc", "classes": {200 + code: name for code, name in CLASSES.items()}}


@writer
def netcdf_from_gdal_without_coordinates(folder, pixels):
    rasterio.shutil.copy(picture(folder / "source.png", pixels), folder / "a.nc", driver="netCDF")
    return {"path": folder / "a.nc", "nodata": 0}


@writer
def zarr_with_a_valid_range(folder, pixels):
    stored = np.where(pixels, pixels + 199, 7).astype("u1").view("i1")
    attributes = {"_Unsigned": "true", "valid_range": [-56, -54], "add_offset": -199}
    return {"path": write_zarr(folder / "a.zarr", stored, attributes=attributes)}


@writer
def zarr_scores_by_name(folder, pixels):
    scores = data_array(one_hot(pixels, (2, 3, 1)) * 0.5, dims=("class", "y", "x"))
    scores.assign_coords({"class": list(RECODED_NAMES.values())}).to_dataset(name="p").to_zarr(folder / "a.zarr")
    return {"path": folder / "a.zarr", "scores": True}


@writer
def geozarr_pyramid_by_nodes(folder, pixels):
    transform = NORTH_UP @ Affine.translation(-4.5, -4.5)
    layout = [{"asset": "0", "spatial:transform": list(transform[:6])}, {"asset": "1", "derived_from": "0"}]
    attributes = {"proj:code": UTM, "spatial:registration": "node", "multiscales": {"layout": layout}}
    root = zarr.create_group(folder / "a.zarr", attributes=attributes)
    root.create_group("0").create_array("map", data=np.pad(pixels, 5))
    return {"path": folder / "a.zarr"}


@writer
def geozarr_by_its_bounding_box(folder, pixels):
    padded = np.pad(pixels, 5)
    box = rasterio.transform.array_bounds(*padded.shape, NORTH_UP @ Affine.translation(-5, -5))
    zarr.create_group(folder / "a.zarr", attributes={"proj:code": UTM, "spatial:bbox": box}).create_array(
        "m", data=padded
    )
    return {"path": folder / "a.zarr"}


@writer
def zarr_in_a_zip(folder, pixels):
    with zarr.storage.ZipStore(folder / "a.zarr.zip", mode="w") as store:
        zarr.create_array(store, data=pixels, chunks=(16, 16), shards=(32, 48))
    return {"path": folder / "a.zarr.zip"}


@writer
def zarr_folder_zipped(folder, pixels):
    xarray_zarr_3(folder, pixels)
    return {"path": shutil.make_archive(folder / "b", "zip", folder, "a.zarr"), "variable": "substrate"}


@writer
def npz(folder, pixels):
    np.savez(folder / "a.npz", depth=pixels * 0.5, map=pixels, year=2027)
    return {"path": folder / "a.npz", "variable": "map", "nodata": 0}


@writer
def npz_compressed_with_class_names(folder, pixels):
    np.savez_compressed(
        folder / "a.npz", label=np.dstack(one_hot(pixels, (2, 3, 1))), classes=[*RECODED_NAMES.values()]
    )
    return {"path": folder / "a.npz"}


@writer
def folder_of_tiles(folder, pixels):
    return {"path": tiles(folder / "tiles", pixels, 25, margin=3, nodata=0)}


@writer
def glob_of_tiles_of_scores(folder, pixels):
    tiles(folder / "tiles/2027", one_hot(pixels) * 0.5, 40, margin=3)
    return {"path": folder / "tiles/**/map-*.TIF", "scores": True}


@writer
def a_mask_for_each_class(folder, pixels):
    masks = {name: (pixels == code).astype("u1") * (1, 255, 7)[code - 1] for code, name in CLASSES.items()}
    return {"path": {name: picture(folder / f"{name}.png", mask) for name, mask in masks.items()}}


@writer
def scores_in_a_file_for_each_class(folder, pixels):
    files = {CLASSES[code]: geotiff(folder / f"{code}.tif", (pixels == code) * 0.7) for code in (3, 1, 2)}
    return {"path": files, "scores": True}


@writer
def polygons_in_a_file_for_each_class(folder, pixels):
    shapes = {name: outlines((pixels == code).astype("u1"))[0] for code, name in CLASSES.items()}
    return {"path": {name: vector(folder / f"{name}.gpkg", found) for name, found in shapes.items()}}


@writer
def folder_of_shapefiles(folder, pixels):
    (folder / "parts").mkdir()
    shapes, values = outlines(pixels)
    for start in (0, 1):
        vector(folder / f"parts/{start}.shp", shapes[start::2], code=values[start::2])
    return {"path": folder / "parts"}


@writer
def file_geodatabase(folder, pixels):
    shapes, values = outlines(pixels)
    wkb, names = shapely.to_wkb(shapes), np.array([CLASSES[value] for value in values], object)
    options = {"driver": "OpenFileGDB", "geometry_type": "Polygon", "CREATE_SHAPE_AREA_AND_LENGTH_FIELDS": "YES"}
    pyogrio.raw.write(folder / "a.gdb", wkb, [names], ["substrate"], crs=UTM, **options)
    return {"path": folder / "a.gdb"}


@writer
def kml(folder, pixels):
    shapes, values = outlines(pixels)
    names = [CLASSES[value] for value in values]
    return {"path": vector(folder / "a.kml", in_degrees(shapes), "EPSG:4326", options={"driver": "KML"}, Name=names)}


@writer
def kmz(folder, pixels):
    with zipfile.ZipFile(folder / "b.kmz", "w") as archive:
        archive.write(kml(folder, pixels)["path"], "doc.kml")
    return {"path": folder / "b.kmz"}


def geoparquet(folder, values, geometry, **about):
    geo = {"version": "1.1.0", "primary_column": "shape", "columns": {"shape": about}}
    columns = pyarrow.table({"code": values, "shape": geometry}).replace_schema_metadata({"geo": json.dumps(geo)})
    pyarrow.parquet.write_table(columns, folder / "a.parquet")
    return {"path": folder / "a.parquet"}


@writer
def geoparquet_of_wkb_in_degrees(folder, pixels):
    shapes, values = outlines(pixels)
    return geoparquet(folder, values, [shape.wkb for shape in in_degrees(shapes)], encoding="WKB")


@writer
def geoparquet_of_geoarrow(folder, pixels):
    shapes, values = outlines(pixels)
    rings = [[[{"x": x, "y": y} for x, y in ring.coords] for ring in shapely.get_rings(shape)] for shape in shapes]
    return geoparquet(folder, [*values, 1], [*rings, None], encoding="polygon", crs=CRS(UTM).to_json_dict())


ON_DISK = list(WRITERS)


@writer
def numpy_masked(folder, pixels):
    return {"path": np.ma.masked_array(np.where(pixels, pixels, 99), pixels == 0)}


@writer
def numpy_rgba(folder, pixels):
    return {"path": np.dstack([COLOURS[pixels], pixels]), "classes": BY_COLOUR}


@writer
def dask_array(folder, pixels):
    return {"path": dask.array.from_array(pixels + 1, (25, 40)) - 1, "nodata": 0}


@writer
def zarr_object(folder, pixels):
    return {"path": zarr.open_array(write_zarr(folder / "a.zarr", pixels), mode="r")}


@writer
def zarr_in_memory(folder, pixels):
    return {"path": zarr.create_array({}, data=pixels, chunks=(30, 30))}


@writer
def xarray_padded(folder, pixels):
    return {"path": data_array(np.pad(pixels, 4), NORTH_UP @ Affine.translation(-4, -4), _FillValue=0)}


@writer
def xarray_dataset_on_dask(folder, pixels):
    xarray_zarr_3(folder, pixels)
    return {"path": xarray.open_zarr(folder / "a.zarr"), "variable": "substrate"}


def scene(seed):
    rng = np.random.default_rng(seed)
    return patches(rng, SHAPE, 3, 7) * (patches(rng, SHAPE, 5, 11) > 1)


def check(score, tmp_path, layer):
    own, other = scene(0), {"path": geotiff(tmp_path / "other.tif", scene(1), nodata=0)}
    images = {
        name: {"predictions": {"m": prediction}, "experts": {"e": expert}, "sonar": other["path"], "grid": "sonar"}
        for name, (prediction, expert) in {"as model": (layer, other), "as expert": (other, layer)}.items()
    }
    result = score(classes=CLASSES, tile=8, images=images, block=32)["models"]["m"]["by_image"]
    for name, maps in {"as model": (own, scene(1)), "as expert": (scene(1), own)}.items():
        case = reference.Case(name, *maps, np.ones(SHAPE, int))
        assert_close(result[name], reference.section([case], list(CLASSES.values()), tile=8))


@pytest.mark.parametrize("name", WRITERS)
def test_every_format(score, tmp_path, name):
    check(score, tmp_path, WRITERS[name](tmp_path, scene(0)))


@pytest.mark.parametrize("name", ON_DISK)
def test_every_format_on_s3(score, tmp_path, bucket, name):
    (folder := tmp_path / "layers").mkdir()
    layer = WRITERS[name](folder, scene(0))
    root = bucket.upload(folder)

    def moved(path):
        return (
            {key: moved(file) for key, file in path.items()}
            if isinstance(path, dict)
            else str(path).replace(str(folder), root)
        )

    check(score, tmp_path, layer | {"path": moved(layer["path"])})


def test_a_dask_array_persisted_on_the_cluster(score, client, tmp_path):
    check(score, tmp_path, {"path": client.persist(dask.array.from_array(scene(0), 40) + 0), "nodata": 0})
