import json

import numpy as np
import pytest
import rasterio
import SimpleITK
import zarr
from PIL import Image
from pyds import MassFunction

from segeval_dist.cli import main
from tests.support.formats import NORTH_UP, geotiff
from tests.support.helpers import halves, patches, shared, write_campaign, write_zarr

CLASSES = {5: "a", 2: "b", 9: "c"}
CODES = np.array([0, *CLASSES], np.uint8)


def consensus(folder, experts, method, classes=CLASSES, ending="zarr", **image):
    campaign = write_campaign(folder, classes=classes, images={"i": {"experts": experts, **image}})
    assert main(["consensus", str(campaign), "--method", method, "--format", ending, "--out", str(folder / "out")]) == 0
    if ending == "zarr":
        return [zarr.open_array(folder / f"out/i/{kind}.zarr", mode="r")[:] for kind in ("consensus", "confidence")]
    return None


@pytest.mark.parametrize("method", ["evidence", "vote"])
def test_each_pixel_and_its_ties(tmp_path, method):
    labels, grades = np.random.default_rng(0).integers([[[[0]]], [[[1]]]], 4, (2, 3, 12, 20))
    experts = {
        str(at): {
            "path": write_zarr(tmp_path / f"{at}.zarr", CODES[labels[at]]),
            "grades": write_zarr(tmp_path / f"g{at}.zarr", grades[at]),
        }
        for at in range(3)
    }
    found, confidence = consensus(tmp_path, experts, method)
    for place in np.ndindex(found.shape):
        said = [
            ("abc"[label - 1], 1 - grade / 6 - 1 / 6)
            for label, grade in zip(labels[:, *place], grades[:, *place], strict=True)
            if label
        ]
        if not said:
            assert found[place] == 0 and np.isnan(confidence[place])
            continue
        combined = (
            MassFunction({"abc": 1})
            .combine_conjunctive([MassFunction({name: w, "abc": 1 - w}) for name, w in said])
            .pignistic()
        )
        votes = [sum(w for name, w in said if name == own) / sum(w for _, w in said) for own in "abc"]
        shares = np.round(votes if method == "vote" else [combined[name] for name in "abc"], 9)
        assert (found[place], confidence[place]) == (CODES[shares.argmax() + 1], pytest.approx(shares.max(), rel=1e-6))


def check_against_simpleitk(folder, maps, experts, classes):
    """`maps` hold the classes' places, from 0."""
    found, _ = consensus(folder, experts, "staple", classes)
    staple = SimpleITK.MultiLabelSTAPLEImageFilter()
    staple.SetTerminationUpdateThreshold(1e-7)
    theirs = SimpleITK.GetArrayFromImage(staple.Execute([SimpleITK.GetImageFromArray(own) for own in maps]))
    np.testing.assert_array_equal(found, np.array(list(classes))[theirs])
    reliability = json.loads((folder / "out/consensus.json").read_text())["reliability"]
    for at, name in enumerate(experts):
        expected = np.reshape(staple.GetConfusionMatrix(at), (-1, len(classes)))[: len(classes)].T
        np.testing.assert_allclose(reliability[name], expected, atol=2e-3)


def test_staple_agrees_with_simpleitk(tmp_path):
    rng = np.random.default_rng(0)
    truth = patches(rng, (90, 120), 3, 15)
    maps = [
        np.where(rng.random(truth.shape) < error, patches(rng, truth.shape, 3, 1), truth)
        for error in (0.05, 0.2, 0.3, 0.6)
    ]
    experts = {str(at): write_zarr(tmp_path / f"{at}.zarr", CODES[own]) for at, own in enumerate(maps)}
    check_against_simpleitk(tmp_path, [own - 1 for own in maps], experts, CLASSES)


@pytest.mark.parametrize("cell", ["B01", "B02", "B03", "B04", "B05"])
def test_staple_agrees_with_simpleitk_on_five_real_experts(tmp_path, cell):
    files = [shared("bubil") / f"ExpertsAnnotations/Person{number}_ImageJ/seg_{cell}.png" for number in range(1, 6)]
    maps = [(np.asarray(Image.open(file).convert("L")) > 0).astype(np.uint8) for file in files]
    check_against_simpleitk(
        tmp_path, maps, {file.parent.name: str(file) for file in files}, {0: "cell", 255: "background"}
    )


@pytest.mark.parametrize("method", ["evidence", "vote", "staple"])
def test_a_geotiff_of_several_blocks_serves_as_an_expert(tmp_path, score, method):
    truth = patches(np.random.default_rng(0), (2300, 2100), 3, 70)
    parts = {"upper": truth * (np.arange(2300) < 1500)[:, None], "lower": truth * (np.arange(2300) > 1000)[:, None]}
    experts = {name: geotiff(tmp_path / f"{name}.tif", CODES[own], nodata=0) for name, own in parts.items()}
    consensus(tmp_path, experts, method, ending="geotiff", predictions={"m": geotiff(tmp_path / "m.tif", CODES[truth])})
    with rasterio.open(tmp_path / "out/i/consensus.tif") as file:
        assert file.transform == NORTH_UP
        np.testing.assert_array_equal(file.read(1), CODES[truth])
    assert score(tmp_path / "out/campaign.yaml")["models"]["m"]["by_expert"]["consensus"]["scores"]["accuracy"] == 1


def test_a_prediction_keeps_its_place_where_the_experts_extended_the_grid(tmp_path, score):
    whole, above = (
        write_zarr(tmp_path / name, CODES[halves(50, shape)]) for name, shape in [("a", (100, 100)), ("b", (20, 100))]
    )
    consensus(tmp_path, {"a": whole, "b": {"path": above, "offset": [-10, 0]}}, "vote", predictions={"m": whole})
    assert score(tmp_path / "out/campaign.yaml")["models"]["m"]["confusion"]["pixels"][0] == [5000, 0, 0, 500]
