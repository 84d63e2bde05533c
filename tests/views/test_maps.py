"""Maps for a GIS, read back by the libraries that a GIS is made of."""

import csv
import json
import sqlite3
from contextlib import closing
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
import pyogrio.raw
import pytest
import rasterio
import shapely
import xarray
from affine import Affine

from segeval_dist import Campaign, InputError, colours, evaluate
from segeval_dist.values import file_name
from tests.support import formats
from tests.support.helpers import halves, patches
from tests.support.odd_names import CLASSES, EXPERT, IMAGE, MODEL, SHAPE, layers, write_survey


def opened(path):
    return rasterio.open(path if path.suffix == ".tif" else f'ZARR:"{path}":/0/map')


def read(path, scale=1):
    with opened(path) as file:
        assert file.crs == formats.UTM and file.transform.almost_equals(formats.NORTH_UP @ Affine.scale(scale))
        return file.read(1)


@pytest.mark.parametrize(("kind", "ending", "unclassified"), [("cog", ".tif", "error"), ("zarr", ".zarr", "ignore")])
def test_maps_give_the_results_counts_on_the_inputs_grid(tmp_path, command, kind, ending, unclassified):
    campaign, out = write_survey(tmp_path, unclassified=unclassified, tile=16), tmp_path / "out"
    assert command("evaluate", campaign, "--out", out, "--maps", kind, "--block", 100).returncode == 0
    result = json.loads((out / "result.json").read_text())
    (image,) = (path for path in (out / "maps").iterdir() if unquote(path.name) == IMAGE)
    assert "é" in image.name and not any(path.name[0] in "=@" for path in out.rglob("*"))
    own, confusion = image / file_name(MODEL), result["models"][MODEL]["by_image"][IMAGE]["confusion"]
    agreements = [read(own / f"agreement-{file_name(expert)}{ending}") for expert in (EXPERT, "second")]
    assert agreements[0].shape == SHAPE and not agreements[1][200:].any()
    assert np.bincount(np.ravel(agreements), minlength=13)[1:].reshape(3, 4).tolist() == confusion["pixels"]
    error, weight, weighted = (
        read(own / f"error{ending}", 16),
        read(own / f"weight{ending}", 16),
        np.array(confusion["weighted"]),
    )
    assert (np.nansum(weight), np.nansum(error * weight)) == pytest.approx(
        (weighted.sum(), weighted.sum() - weighted.trace()), rel=1e-5
    )
    assert np.nanmean(read(image / f"conflict{ending}", 16)) == pytest.approx(result["experts"]["conflict"], rel=1e-5)
    with (out / "maps/legend.csv").open(encoding="utf-8-sig") as file:
        assert list(csv.reader(file))[2] == ["2", "'=1+1", CLASSES[2], colours.ERROR]
    labels = [entry.get("label") for entry in ElementTree.parse(own / "agreement-second.qml").iter("paletteEntry")]
    assert labels[:2] == [CLASSES[1], f"{CLASSES[1]} taken for {CLASSES[2]}"]


def test_large_maps_have_levels_and_colours(tmp_path):
    labels = patches(np.random.default_rng(0), (1300, 2100), 2, 90)
    expert = formats.geotiff(tmp_path / "labels.tif", labels)
    layers = {"predictions": {"m": halves(900, labels.shape)}, "experts": {"e": expert}}
    result = evaluate(Campaign(classes={1: "rock", 2: "sand"}, images={"line": layers}), block=700, pictures=True)
    result.write(tmp_path, "cog")
    with rasterio.open(tmp_path / "maps/line/m/agreement-e.tif") as file:
        assert file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG" and file.overviews(1) == [2, 4, 8]
        assert [file.colormap(1)[code][:3] for code in (1, 2)] == [
            colours.rgb(own) for own in (colours.CLASSES[0], colours.ERROR)
        ]
        pixels = file.read(1)
    result.write(tmp_path, "zarr")
    assert not list(tmp_path.glob("maps/**/*.tif"))
    pyramid = tmp_path / "maps/line/m/agreement-e.zarr"
    with rasterio.open(pyramid.with_suffix(".vrt")) as file:
        assert (file.crs, file.transform, file.overviews(1)) == (formats.UTM, formats.NORTH_UP, [2, 4, 8])
        np.testing.assert_array_equal(file.read(1), pixels)
    for level in range(4):
        found = xarray.open_zarr(pyramid, group=str(level), mask_and_scale=False)["map"]
        np.testing.assert_array_equal(found, pixels[:: 1 << level, :: 1 << level])
        assert found.x[0] == formats.NORTH_UP.c + 0.25 * (1 << level)
    same = {"predictions": {"m": pyramid}, "experts": {"e": formats.geotiff(tmp_path / "same.tif", pixels)}}
    assert evaluate(Campaign(images={"line": same})).to_dict()["models"]["m"]["scores"]["accuracy"] == 1


def test_an_expert_relabels_the_worst_places_and_keeps_the_work(tmp_path, score):
    result, path = evaluate(write_survey(tmp_path)), tmp_path / "out/maps/places.gpkg"
    result.write(tmp_path / "out", "cog")
    about, _, shapes, columns = pyogrio.raw.read(path)
    fields, names, arrays = dict(zip(about["fields"], columns, strict=True)), {**CLASSES, 0: "(unclassified)"}, layers()
    assert about["crs"] == formats.UTM and set(fields["image"]) == {IMAGE} and not any(fields["class"])
    for at in np.flatnonzero(fields["model"] == MODEL):
        shape = shapely.from_wkb(shapes[at])
        column, row = map(int, ~formats.NORTH_UP @ shape.point_on_surface().coords[0])
        assert fields["model_class"][at] == names[arrays["model"][row, column]] != fields["expert_class"][at]
        assert fields["expert_class"][at] in [names[arrays[own][row, column]] for own in ("first", "second")]
        assert shape.area == pytest.approx(fields["pixels"][at] / 4)
    with closing(sqlite3.connect(path)) as file, file:
        # A GIS supplies what the file's spatial index calls.
        for name in ("IsEmpty", "MinX", "MaxX", "MinY", "MaxY"):
            file.create_function(f"ST_{name}", 1, lambda _: 0)
        chosen = int(np.flatnonzero(fields["model_class"] != names[0])[0])
        file.execute(f"UPDATE [places {IMAGE}] SET class = model_class, grade = 'sure' WHERE fid = ?", [chosen + 1])
    relabelled = {"path": path, "field": "class", "grades": {"field": "grade"}, "background": None}
    image = {"predictions": {"m": {"path": tmp_path / "model.tif"}}, "experts": {"e": relabelled}}
    again = score(classes=CLASSES, images={"line": image})["models"]["m"]
    assert again["scores"]["accuracy"] == 1 and np.sum(again["confusion"]["pixels"]) == fields["pixels"][chosen]
    edited, project = path.read_bytes(), path.with_name("project.qgz")
    project.write_text("mine")
    for _ in range(2):
        result.write(tmp_path / "out", "cog")
    assert path.read_bytes() == edited and project.exists()
    assert sorted(own.name for own in path.parent.glob("*.gpkg")) == ["places-2.gpkg", "places.gpkg"]


def test_points_are_mapped_as_points(tmp_path):
    points = [formats.on_grid(shapely.Point(column + 0.5, 10.5)) for column in (5, 60, 70)]
    expert = formats.vector(tmp_path / "grabs.gpkg", points, kind=["rock", "rock", "sand"])
    layers = {"predictions": {"m": formats.geotiff(tmp_path / "m.tif", halves(50))}, "experts": {"grabs": expert}}
    evaluate(Campaign(classes={1: "rock", 2: "sand"}, images={"line": layers})).write(tmp_path, "cog")
    _, _, shapes, columns = pyogrio.raw.read(
        tmp_path / "maps/places.gpkg", layer="points EPSG:32630", columns=["model_class"]
    )
    assert list(shapely.from_wkb(shapes)) == points and list(columns[0]) == ["rock", "sand", "sand"]
    assert read(tmp_path / "maps/line/m/error.tif", 32)[0, :3].tolist() == [0, 1, 0]
    assert "rock taken for sand" in (tmp_path / "report.html").read_text()
    assert len(pyogrio.list_layers(tmp_path / "maps/places.gpkg")) == 1


def test_a_point_is_judged_at_its_own_pixel_on_a_huge_grid(tmp_path):
    corners = [(0, 0, 199_000, 199_000), (1001, 1001, 1002, 1002)]
    field, speck = (formats.on_grid(shapely.box(*own)) for own in corners)
    model = formats.vector(tmp_path / "m.gpkg", [field.difference(speck), speck], kind=[3, 2])
    points = [formats.on_grid(shapely.Point(at, at)) for at in (1001.5, 1001.5, 198_000)]
    layers = {
        "predictions": {"m": model},
        "experts": {"e": formats.vector(tmp_path / "e.gpkg", points, kind=[2, 1, 3])},
    }
    result = evaluate(
        Campaign(grid={"crs": formats.UTM, "resolution": 0.5}, measures="confusion", images={"line": layers})
    )
    assert "most often 1 taken for 2" in result.plot_places()._repr_html_()


def test_only_its_own_files_are_replaced(tmp_path):
    result = evaluate(
        Campaign(images={"line": {"predictions": {"m": halves(50)}, "experts": {"e": halves(40)}}}), pictures=True
    )
    (tmp_path / "maps/incoming").mkdir(parents=True)
    (mine := tmp_path / "maps/legend.csv").write_text("mine")
    with pytest.raises(InputError, match="would overwrite"):
        result.write(tmp_path, "cog")
    assert (
        sorted(own.name for own in mine.parent.iterdir()) == ["incoming", "legend.csv"] and mine.read_text() == "mine"
    )
    mine.unlink()
    result.write(tmp_path, "cog")
    (statistics := tmp_path / "maps/line/m/error.tif.aux.xml").write_text("<PAMDataset/>")
    result.write(tmp_path, "cog")
    assert (tmp_path / "maps/incoming").exists() and not statistics.exists()


def test_maps_that_cannot_be_made(tmp_path, command):
    assert "Give a folder with --out" in command("evaluate", write_survey(tmp_path), "--maps").stderr
    layers = {"predictions": {"m": halves(50)}, "experts": {"e": halves(40)}}
    result = evaluate(Campaign(measures="partition", images={"line": layers}), pictures=True)
    for kind, message in (("cog", "maps compare classes"), ("tiff", "not a format")):
        with pytest.raises(InputError, match=message):
            result.write(tmp_path, kind)
    assert (tmp_path / "result.json").exists()


def test_file_names_are_distinct_and_short_enough():
    names = ["a/b", "a%2Fb", "a_b", "..", "é" * 300, "é" * 301, "-a", " a"]
    assert len({file_name(name) for name in names}) == len(names)
    assert all(len(own.encode()) < 200 and "/" not in own and own[0] not in ".- " for own in map(file_name, names))
