"""One scene in every format gives one result, as the expert and as the model, locally and on S3."""

import json
from pathlib import Path

import dask.array
import numpy as np
import pytest
import rasterio.shutil
import shapely
import xarray
import zarr
from affine import Affine
from pyproj import Transformer

from tests.support import reference
from tests.support.formats import NORTH_UP, UTM, data_array, geotiff, outlines, picture, vector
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
    check(score, tmp_path, layer | {"path": f"{bucket.upload(folder)}/{Path(layer['path']).name}"})


def test_a_dask_array_persisted_on_the_cluster(score, client, tmp_path):
    check(score, tmp_path, {"path": client.persist(dask.array.from_array(scene(0), 40) + 0), "nodata": 0})
