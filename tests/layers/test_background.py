"""Experts who draw only the targets."""

import numpy as np
import pytest
from affine import Affine
from shapely import Point, box

from segeval_dist import InputError
from tests.support.formats import NORTH_UP, UTM, data_array, geotiff, on_grid, tiles, vector
from tests.support.helpers import assert_close, patches, write_campaign

CLASSES = {1: "seabed", 2: "wreck", 3: "boulder"}
EVERYWHERE = np.full((100, 100), 2, "u1")


@pytest.fixture
def wrecks(tmp_path):
    return vector(tmp_path / "e.gpkg", [on_grid(box(10, 10, 30, 30))], label=["wreck"], grade=["not sure"])


def labelled(section):
    return np.sum(section["confusion"]["pixels"], axis=1).tolist()


def test_one_class_and_a_blank_rest_must_be_explained(score_pair, wrecks):
    expert, model = {"path": wrecks, "field": "label"}, data_array(EVERYWHERE)
    with pytest.raises(
        InputError, match=r"e\.gpkg: .*only the class 'wreck'.*`background: seabed`.*`background: null`"
    ):
        score_pair(model, expert, classes=CLASSES)
    for background, iou in (("seabed", 0.04), (None, 1)):
        assert (
            score_pair(model, expert | {"background": background}, classes=CLASSES)["per_class"]["wreck"]["iou"] == iou
        )
    assert "wdc" in score_pair(model, expert, classes=CLASSES, measures="boundary")["scores"]


def test_one_class_is_no_error_where_nothing_mapped_is_blank(score_pair):
    swath = {"path": np.pad(EVERYWHERE, 5), "nodata": 0}
    assert score_pair(swath, swath, classes=CLASSES)["scores"]["accuracy"] == 1


def test_the_background_stops_where_there_is_no_data(score, wrecks):
    left, top, sonar = EVERYWHERE.copy(), EVERYWHERE.copy(), np.ones((100, 100), "f4")
    left[:, 50:], top[50:], sonar[80:] = 0, 0, np.nan
    image = {
        "predictions": {name: {"path": data_array(own), "nodata": 0} for name, own in (("l", left), ("t", top))},
        "experts": {"e": {"path": wrecks, "field": "label", "background": "seabed"}},
    }
    for keys, seabed in (({}, 7500 - 400), ({"sonar": data_array(sonar)}, 8000 - 400)):
        for model in score(classes=CLASSES, images={"i": image | keys}, block=32)["models"].values():
            assert labelled(model) == [seabed, 400, 0]


def test_the_background_leaves_out_what_the_expert_left_out(score_pair, tmp_path):
    shapes = [on_grid(box(left, 0, left + 10, 10)) for left in (0, 5, 30, 50)]
    path = vector(tmp_path / "e.gpkg", shapes, label=["wreck", "boulder", "unsure", None])
    legend = {"wreck": "wreck", "boulder": "boulder", "unsure": None}
    section = score_pair(
        data_array(EVERYWHERE), {"path": path, "classes": legend, "background": "seabed"}, classes=CLASSES
    )
    assert labelled(section) == [10_000 - 350, 50, 50]


@pytest.mark.parametrize("is_tiled", [False, True])
def test_a_rasters_nodata_is_blank_but_its_null_is_not(score_pair, tmp_path, is_tiled):
    rng = np.random.default_rng(0)
    drawn, model = patches(rng, (100, 100), 3, 9) - 1, data_array(patches(rng, (100, 100), 3, 7))
    path = tiles(tmp_path / "e", drawn, 30, nodata=0) if is_tiled else geotiff(tmp_path / "e.tif", drawn, nodata=0)
    expert = {"path": path, "classes": {1: "wreck", 2: None}, "background": "seabed"}
    filled = {"path": np.uint8([1, 2, 0])[drawn], "nodata": 0}
    assert_close(score_pair(model, expert, classes=CLASSES, block=32), score_pair(model, filled, classes=CLASSES))


@pytest.mark.parametrize(("keys", "weight"), [({}, 2 / 3), ({"default_grade": "moderately sure"}, 1 / 2)])
def test_the_grade_of_the_background(score_pair, wrecks, keys, weight):
    expert = {"path": wrecks, "field": "label", "grades": {"field": "grade"}, "background": "seabed"} | keys
    weighted = score_pair(data_array(EVERYWHERE), expert, classes=CLASSES, tile=1)["confusion"]["weighted"]
    assert (weighted[0][1], weighted[1][1]) == pytest.approx((9600 * weight, 400 / 3))


def test_an_image_without_a_target_is_all_background(score_pair, tmp_path):
    empty = {"path": vector(tmp_path / "e.gpkg", [], label=[]), "background": "seabed"}
    assert labelled(score_pair(data_array(EVERYWHERE), empty, classes=CLASSES)) == [10_000, 0, 0]


def test_points_have_no_background(score_pair, tmp_path):
    points = vector(tmp_path / "e.gpkg", [on_grid(Point(5, 5))], label=["wreck"])
    assert score_pair(data_array(EVERYWHERE), points, classes=CLASSES)["scores"]["accuracy"] == 1
    with pytest.raises(InputError, match="Remove `background`"):
        score_pair(data_array(EVERYWHERE), {"path": points, "background": "seabed"}, classes=CLASSES)


@pytest.mark.parametrize("name", ["convert", "consensus"])
@pytest.mark.parametrize("background", ["seabed", None])
def test_written_campaigns_keep_the_background(command, score, tmp_path, wrecks, name, background):
    expert = {"path": wrecks, "field": "label", "grades": {"field": "grade"}, "background": background}
    image = {"predictions": {"m": geotiff(tmp_path / "m.tif", EVERYWHERE)}, "experts": {"e": expert}}
    campaign = write_campaign(tmp_path, classes=CLASSES, images={"i": image})
    assert command(name, campaign, "--out", tmp_path / "new").returncode == 0
    assert labelled(score(tmp_path / "new/campaign.yaml")["models"]["m"]) == labelled(score(campaign)["models"]["m"])


@pytest.mark.parametrize("kind", ["chip", "resolution"])
def test_the_background_reaches_beyond_what_was_drawn(score_pair, tmp_path, wrecks, kind):
    expert, keys = {"path": wrecks, "field": "label"}, {"classes": CLASSES, "grid": {"crs": UTM, "resolution": 0.5}}
    if kind == "chip":
        expert = {"path": geotiff(tmp_path / "e.tif", EVERYWHERE[:20, :20], NORTH_UP @ Affine.translation(10, 10))}
        keys = {"classes": CLASSES}
    with pytest.raises(InputError, match="only the class 'wreck'"):
        score_pair(data_array(EVERYWHERE), expert, **keys)
    assert labelled(score_pair(data_array(EVERYWHERE), expert | {"background": "seabed"}, **keys)) == [9600, 400, 0]


@pytest.mark.parametrize("keys", [{}, {"background": "seabed"}])
def test_a_background_that_the_legend_leaves_out(score_pair, keys):
    mask = {"path": np.pad(EVERYWHERE[:20, :20], 40), "classes": {0: None, 2: "wreck"}}
    with pytest.raises(InputError, match="give 0 that class in the layer's `classes`"):
        score_pair(EVERYWHERE, mask | keys, classes=CLASSES)
