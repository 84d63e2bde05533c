"""What `init` drafts from what the files declare, and from how they lie."""

from pathlib import Path

import numpy as np
import pytest
import yaml
from affine import Affine
from shapely import Point, box

from tests.support.formats import NORTH_UP, geotiff, on_grid, picture, tiles, vector, with_categories
from tests.support.helpers import ROOT, patches

TRUTH = patches(np.random.default_rng(0), (60, 80), 3, 9)


@pytest.fixture
def init(command, tmp_path, monkeypatch):
    """Gives the draft's classes, its one image, and its text."""
    monkeypatch.chdir(tmp_path)

    def draft(line):
        done = command("init", *line.split())
        assert done.returncode == 0, done.stderr
        keys = yaml.safe_load(Path("campaign.yaml").read_text())
        (image,) = keys["images"].values()
        return keys.get("classes"), image, done.stdout

    return draft


@pytest.fixture
def accuracy(score):
    return lambda: next(iter(score("campaign.yaml")["models"].values()))["scores"]["accuracy"]


def test_category_names_and_band_names(init, accuracy):
    with_categories(geotiff("e.tif", TRUTH), ["", "rock", "sand", "mud"])
    with_categories(geotiff("m.tif", 4 - TRUTH), ["", "mud", "Sand", "rock"])
    geotiff(
        "s.tif", np.stack([code == TRUTH for code in (2, 3, 1)]).astype("f4"), descriptions=["sand", "p_mud", "rock"]
    )
    geotiff("plain.tif", TRUTH)
    classes, image, text = init("--expert e.tif --prediction s.tif --prediction m.tif --prediction plain.tif")
    assert classes == {1: "rock", 2: "sand", 3: "mud"} and "one class: 'sand' and 'Sand'" in text
    assert image["predictions"] == {"s": {"path": "s.tif", "scores": True}, "m": "m.tif", "plain": "plain.tif"}
    assert accuracy() == 1


def test_codes_that_differ_only_by_case(init):
    shapes = [on_grid(box(at, 0, at + 1, 1)) for at in range(3)]
    vector("e.gpkg", shapes, sediment=["R", "mS", "MS"]), vector("m.gpkg", shapes, sediment=["r", "MS", "MS"])
    assert sorted(init("--expert e.gpkg --prediction m.gpkg")[0].values()) == ["MS", "R", "mS"]


def test_codes_shifted_by_one(init):
    picture("e.png", TRUTH), picture("m.png", TRUTH - 1)
    classes, image, text = init("--expert e.png --prediction m.png")
    assert (list(classes), image["predictions"]["m"]["classes"]) == ([1, 2, 3], dict.fromkeys(range(3), "?"))
    assert "shifted by one" in text


def test_one_hot_arrays_of_four_classes(init, accuracy):
    np.save("e.npy", np.eye(4, dtype="u1")[TRUTH]), np.save("m.npy", np.eye(4, dtype="u1")[TRUTH % 3])
    assert len(init("--expert e.npy --prediction m.npy")[0]) == 4
    assert accuracy() == pytest.approx(np.mean(TRUTH < 3))


@pytest.mark.parametrize(("top", "keys"), [(1.0, {}), (255, {}), (100, {"scale": "?"})])
def test_a_folder_of_probabilities(init, top, keys):
    Path("masks").mkdir(), Path("soft").mkdir()
    for name in "abc":
        np.save(f"masks/{name}.npy", TRUTH % 2)
        np.save(f"soft/{name}.npy", (np.random.default_rng(0).random(TRUTH.shape) * top).astype(type(top)))
    classes, image, _ = init("--expert masks --prediction soft")
    assert (list(classes), image["predictions"]["soft"]) == (
        [0, 1],
        {"path": "soft/{image}.npy", "probability": "?"} | keys,
    )


@pytest.mark.parametrize("margin", [0, 5])
def test_tiles_are_one_layer(init, accuracy, margin):
    tiles(Path("cnn"), TRUTH, 25, margin=margin), geotiff("e.tif", TRUTH)
    assert init("--expert e.tif --prediction cnn")[1]["predictions"] == {"cnn": "cnn/*.tif"}
    assert accuracy() == 1


@pytest.mark.parametrize(("shift", "second"), [(30, TRUTH[:, 30:] % 3 + 1), (30.3, TRUTH[:, 30:]), (0, TRUTH[:, :50])])
def test_survey_lines_stay_images(init, shift, second):
    Path("cnn").mkdir()
    geotiff("cnn/1.tif", TRUTH[:, :50]), geotiff("cnn/2.tif", second, NORTH_UP @ Affine.translation(shift, 0))
    assert init(f"--expert {geotiff('e.tif', TRUTH)} --prediction cnn")[1]["predictions"] == {"cnn": "cnn/{image}.tif"}


def test_tiles_that_pair_with_masks_stay_images(init, accuracy):
    tiles(Path("cnn"), TRUTH, 60), Path("masks").mkdir()
    picture("masks/map-0-0.png", TRUTH[:, :60]), picture("masks/map-0-60.png", TRUTH[:, 60:])
    assert init("--expert masks --prediction cnn")[1]["predictions"] == {"cnn": "cnn/{image}.tif"}
    assert accuracy() == 1


@pytest.mark.parametrize("line", ["--expert survey.gpkg --prediction survey.gpkg", "survey.gpkg ./survey.gpkg", "."])
def test_no_layer_is_both_model_and_expert(init, line):
    vector("survey.gpkg", [on_grid(box(0, 0, 9, 9)), on_grid(box(9, 0, 19, 9))], layer="drawn", kind=["rock", "sand"])
    vector("survey.gpkg", [on_grid(Point(5, 5)), on_grid(Point(15, 5))], layer="grabs", kind=["rock", "sand"])
    _, image, _ = init(line)
    assert (list(image["predictions"]), list(image["experts"])) == (["drawn"], ["grabs"])


def test_one_file_alone_is_no_campaign(command, tmp_path):
    path = geotiff(tmp_path / "a.tif", TRUTH)
    done = command("init", "--expert", path, "--prediction", path, "--out", tmp_path / "c.yaml")
    assert done.returncode == 2 and "it is also the expert" in done.stderr


def test_an_expert_of_one_class_is_asked_for_the_background(init):
    vector("e.gpkg", [on_grid(box(0, 0, 9, 9))], label=["wreck"]), geotiff("m.tif", TRUTH)
    assert init("--expert e.gpkg --prediction m.tif")[1]["experts"]["e"]["background"] == "?"


def test_a_folder_of_lines_side_by_side(init, accuracy):
    Path("survey").mkdir()
    for line, top in (("L1", 0), ("L10", 25)):
        for kind in ("mask", "cnn", "forest"):
            geotiff(f"survey/{line}_{kind}.tif", TRUTH[top : top + 35], NORTH_UP @ Affine.translation(0.5 * top, top))
    _, image, _ = init("survey")
    assert image["predictions"] == {kind: f"survey/{{image}}_{kind}.tif" for kind in ("cnn", "forest")}
    assert accuracy() == 1


def test_numbered_experts_and_models_are_not_images(init):
    for name in ("expert_1", "expert_2", "model_1", "model_2"):
        geotiff(f"{name}.tif", TRUTH)
    assert list(init(".")[1]["experts"]) == ["expert_1", "expert_2"]


def test_the_names_of_a_fields_codes(init):
    classes, _, _ = init(f"--expert {ROOT}/tests/fixtures/coded-values.gdb.zip --prediction {geotiff('m.tif', TRUTH)}")
    assert sorted(classes.values()) == ["Mud", "Rock", "Sand"]


def test_tiles_in_one_folder_with_the_labels(init, accuracy):
    tiles(Path("survey"), TRUTH, 30), geotiff("survey/labels.tif", TRUTH)
    assert init("survey")[1]["predictions"] == {"map": "survey/map-*.tif"}
    assert accuracy() == 1
