"""Layers with coordinates."""

from contextlib import ExitStack

import numpy as np
import pytest
from affine import Affine
from pyproj import CRS, Transformer

from segeval_dist import Campaign, InputError, evaluate
from segeval_dist.campaign import LayerSpec
from segeval_dist.layers.geo import Georef
from segeval_dist.layers.rasters import warped
from segeval_dist.layers.rasters.arrays import open_array
from segeval_dist.window import Window
from tests.support import reference
from tests.support.formats import NORTH_UP, UTM, data_array, geotiff
from tests.support.helpers import assert_close, halves, patches

MAP = patches(np.random.default_rng(0), (100, 100), 3, 6)


@pytest.fixture
def run(score, tmp_path):
    """Scores a prediction against MAP on the usual grid. Returns the model's section and the image's facts."""

    def scored(prediction, expert=None, **keys):
        expert = geotiff(tmp_path / "expert.tif", MAP) if expert is None else expert
        image = {"predictions": {"m": prediction}, "experts": {"e": expert}} | keys
        result = score(classes={1: "a", 2: "b", 3: "c"}, images={"i": image}, block=32)
        return result["models"]["m"], result["run"]["inputs"]["i"]

    return scored


def expected(prediction, labels=MAP):
    return reference.section([reference.Case("i", prediction, labels, np.ones(labels.shape, int))], "abc")


WARPS = {
    "the next UTM zone": (Affine(3, 0, 720_000, 0, -3, 5_300_000), UTM, Affine(2, 0, 270_700, 0, -2, 5_300_300), 32631),
    "degrees, from Albers": (
        Affine(1e-4, 0, -97.76, 0, -1e-4, 30.1),
        4326,
        Affine(10, 0, -169_400, 0, -10, 781_200),
        5070,
    ),
    "cells of 5 km": (Affine(5000, 0, -5e5, 0, -5000, 7e6), UTM, Affine(0.05, 0, -30, 0, -0.05, 70), 4326),
    "around the pole": (Affine(4000, 0, -6e5, 0, -4000, 6e5), 3413, Affine(0.5, 0, -180, 0, -0.02, 90), 4326),
    "across the date line": (Affine(900, 0, 6e5, 0, -900, 2e5), 32660, Affine(0.5, 0, -180, 0, -0.01, 4), 4326),
    "beyond the globe": (
        Affine(9e4, 0, -1.3e7, 0, -9e4, 1.3e7),
        "+proj=ortho",
        Affine(0.5, 0, -180, 0, -0.3, 90),
        4326,
    ),
    "rotated": (NORTH_UP, UTM, NORTH_UP @ Affine.rotation(-21.3) @ Affine.scale(0.7), UTM),
}


@pytest.mark.parametrize("case", WARPS)
def test_warping_takes_the_cell_under_each_exactly_transformed_centre(case, monkeypatch):
    monkeypatch.setattr(warped, "MOST_SOURCE_PIXELS", 5000)
    grid, grid_crs, own, own_crs = WARPS[case]
    ids, whole = np.arange(600 * 720).reshape(600, 720), Window.of((300, 330))
    georefs = (Georef(transform[:6], CRS(crs).to_wkt()) for transform, crs in [(own, own_crs), (grid, grid_crs)])
    raster = warped.WarpedRaster.onto(open_array("ids", LayerSpec(path=ids)), *georefs, whole.shape)

    def read(size):
        parts = [[raster.cut(part).reader(part, ExitStack())(part) for part in row] for row in whole.split(size)]
        return np.block([[np.where(valid, values, -1) for values, valid, _ in row] for row in parts])

    rows, columns = np.indices(whole.shape) + 0.5
    with np.errstate(invalid="ignore"):
        x, y = ~own @ Transformer.from_crs(grid_crs, own_crs, always_xy=True).transform(*grid @ (columns, rows))
        inside = (x >= 0) & (x < 720) & (y >= 0) & (y < 600)
        exact = np.where(inside, np.floor(y) * 720 + np.floor(x), -1)
        doubtful = (np.abs(x - np.rint(x)) < 1e-4) | (np.abs(y - np.rint(y)) < 1e-4)
    assert inside.mean() > 0.15 and doubtful.mean() < 0.02
    found = read(whole.shape)
    np.testing.assert_array_equal(found[~doubtful], exact[~doubtful])
    np.testing.assert_array_equal(read((97, 61)), found)


def test_a_half_pixel_shift_is_warped_the_same_way_up_or_down(run, tmp_path):
    shifted = NORTH_UP @ Affine.translation(0.5, 0.5)
    south_up = shifted @ Affine.translation(0, 100) @ Affine.scale(1, -1)
    for layer in (geotiff(tmp_path / "a.tif", MAP, shifted), geotiff(tmp_path / "b.tif", MAP[::-1], south_up)):
        section, facts = run(layer)
        assert_close(section, expected(MAP))
        assert facts["layers"][-1]["placement"] == "warped"


def test_a_south_up_grid(run, tmp_path):
    south_up = NORTH_UP @ Affine.translation(0, 100) @ Affine.scale(1, -1)
    section, _ = run(geotiff(tmp_path / "p.tif", MAP.T), geotiff(tmp_path / "e.tif", MAP[::-1], south_up))
    assert_close(section, expected(MAP.T[::-1], MAP[::-1]))


@pytest.mark.parametrize(("shift", "placement"), [(0.0009, "aligned"), (0.002, "warped")])
def test_a_layer_aligned_to_a_thousandth_of_a_cell_is_not_resampled(run, tmp_path, shift, placement):
    same_by_another_name = "+proj=utm +zone=30 +ellps=WGS84"
    layer = geotiff(
        tmp_path / "a.tif", MAP[10:, 20:], NORTH_UP @ Affine.translation(20 + shift, 10), same_by_another_name
    )
    section, facts = run(layer)
    assert_close(section, expected(np.pad(MAP[10:, 20:], ((10, 0), (20, 0)))))
    assert facts["layers"][-1]["placement"] == placement


def test_a_coarser_layer_and_what_the_summary_says(tmp_path, client):
    layer = geotiff(tmp_path / "a.tif", MAP[:30, :30], NORTH_UP @ Affine.translation(-3, -1) @ Affine.scale(4))
    image = {"predictions": {"coarse": layer}, "experts": {"e": data_array(MAP)}}
    result = evaluate(Campaign(classes={1: "a", 2: "b", 3: "c"}, images={"i": image}), client=client, block=32)
    assert_close(result.to_dict()["models"]["coarse"], expected(MAP.repeat(4, 0).repeat(4, 1)[1:101, 3:103]))
    assert "nearest neighbour: coarse." in str(result)


def test_the_grid_grows_to_cover_every_expert_unless_it_is_named(score):
    experts = {
        "a": data_array(MAP[:40, 60:], NORTH_UP @ Affine.translation(60, 0)),
        "b": data_array(MAP[50:], NORTH_UP @ Affine.translation(0, 50)),
    }
    image = {"predictions": {"m": data_array(MAP[:90])}, "experts": experts}
    for grid, shape, unclassified in [(None, [100, 100], 1000), ("m", [90, 100], 0)]:
        result = score(images={"i": image}, grid=grid)
        assert (result["run"]["inputs"]["i"]["shape"], result["run"]["inputs"]["i"]["transform"]) == (
            shape,
            list(NORTH_UP[:6]),
        )
        assert np.sum(result["models"]["m"]["confusion"]["pixels"], axis=0)[-1] == unclassified


def test_a_grid_by_crs_and_resolution(run):
    section, facts = run(data_array(MAP.T), grid={"crs": 32630, "resolution": 0.25})
    assert (facts["shape"], facts["crs"]) == ([200, 200], UTM)
    assert_close(section, expected(MAP.T.repeat(2, 0).repeat(2, 1), MAP.repeat(2, 0).repeat(2, 1)))


def test_a_mask_without_coordinates_lies_on_the_sonar(run):
    shifted = data_array(MAP, NORTH_UP @ Affine.translation(5, 0))
    assert_close(run(shifted, MAP, sonar=data_array(MAP))[0], expected(np.pad(MAP, ((0, 0), (5, 0)))[:, :100]))


def test_a_mask_that_could_lie_on_either_of_two_layers(score):
    models = {"m": data_array(MAP), "n": data_array(MAP, NORTH_UP @ Affine.translation(5, 0))}
    with pytest.raises(InputError, match="could lie on"):
        score(images={"i": {"predictions": models, "experts": {"e": MAP}}})


def test_layers_that_do_not_overlap(run, tmp_path):
    for transform, crs in [(NORTH_UP @ Affine.translation(100, 0), UTM), (NORTH_UP, "EPSG:32631")]:
        with pytest.raises(InputError, match=r"a.tif: it does not overlap .*expert.tif"):
            run(geotiff(tmp_path / "a.tif", MAP, transform, crs))


def test_a_missing_crs_is_an_error_only_where_it_matters(run, tmp_path):
    assert run(geotiff(tmp_path / "a.tif", MAP, crs=None))[0]["scores"]["accuracy"] == 1
    shifted = geotiff(tmp_path / "b.tif", MAP[:, 7:], NORTH_UP @ Affine.translation(7, 0), crs=None)
    with pytest.raises(InputError, match=r"b.tif: it names no CRS, but .* EPSG:32630"):
        run(shifted)
    assert run({"path": shifted, "crs": UTM})[0]["scores"]["accuracy"] == 0.93


def test_crs_overrides_a_wrong_one(run, tmp_path):
    layer = {"path": geotiff(tmp_path / "a.tif", MAP, crs="EPSG:32631"), "crs": UTM}
    assert run(layer)[0]["scores"]["accuracy"] == 1


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"grid": "sonar"}, "names no layer"),
        ({"grid": {"crs": "EPSG:0", "resolution": 1}}, "not a known CRS"),
        ({"grid": {"resolution": 1e-9}}, "beyond the limits"),
        ({"grid": {"crs": UTM}}, "a CRS and a cell size"),
        ({"expert": halves(5), "grid": {"resolution": 1}}, "has no coordinates"),
        (
            {"expert": data_array(MAP, Affine(1e-5, 0, -4, 0, -1e-5, 48), 4326), "grid": {"resolution": 0.5}},
            "in degrees",
        ),
    ],
)
def test_a_wrong_grid(run, keys, message):
    with pytest.raises(InputError, match=message):
        run(data_array(MAP), **keys)


def test_a_named_grid_without_coordinates_does_not_hide_that_others_differ(run):
    with pytest.raises(InputError, match="could lie on"):
        run(data_array(MAP, NORTH_UP @ Affine.translation(9000, 0)), sonar=MAP, grid="sonar")
