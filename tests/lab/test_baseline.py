import numpy as np
import pytest
import zarr

from benchmarks import texture_libraries
from segeval_dist import Campaign
from segeval_dist.engine.local import Inline
from segeval_dist.engine.plan import make_plan
from segeval_dist.lab import examples, extras
from segeval_dist.lab.baseline.texture import FEATURES
from segeval_dist.lab.survey import CLASSES, Scene
from segeval_dist.window import Window
from tests.support import formats
from tests.support.helpers import halves, write_campaign, write_zarr


@pytest.mark.parametrize("side", [8, 21, 32])
@pytest.mark.parametrize("name", FEATURES)
def test_features_agree_with_scikit_image_and_pywavelets(name, side):
    sonar = Scene(1, Window.of((side, 6 * side)), patch_size=30).sonar(200) / np.float32(255)
    tiles = np.array([*np.split(sonar, 6, axis=1), np.full((side, side), 1, np.float32)])
    expected = [texture_libraries.FEATURES[name](tile.astype(np.float64)) for tile in tiles]
    np.testing.assert_allclose(FEATURES[name](tiles), expected, rtol=2e-4, atol=2e-5)


def test_examples_weigh_by_certainty_and_do_not_depend_on_the_reading(monkeypatch):
    expert = {"path": halves(20, (64, 64)), "grades": np.full((64, 64), 2, np.uint8)}
    campaign = Campaign(
        classes={1: "a", 2: "b"}, images={"line": {"predictions": {"m": None}, "experts": {"e": expert}}}
    )
    images = [make_plan(campaign).jobs["line"].image]
    drawn = examples.draw(Inline(), images, campaign.rules, 16, 100)
    by_place = dict(zip(map(tuple, drawn.places[:, 1:].tolist()), drawn.masses.tolist(), strict=True))
    assert len(by_place) == 16 and (by_place[3, 0], by_place[3, 1]) == ([0.5, 0], [0.125, 0.375])
    monkeypatch.setattr(examples, "MOST_MASSES", 8)
    np.testing.assert_array_equal(examples.draw(Inline(), images, campaign.rules, 16, 5).places, drawn.places[:5])


def survey(folder, **keys):
    images = {}
    for seed, (name, shape) in enumerate([("train", (512, 512)), ("test", (250, 300))]):
        scene = Scene(seed, Window.of(shape), patch_size=110)
        (labels, grades), sonar = scene.expert(0), scene.sonar(shape[1]) / 255 * 40 - 40
        sonar[:40, :40] = np.nan
        expert = {"path": write_zarr(folder / f"{name}.zarr", labels, (200, 200))}
        expert["grades"] = write_zarr(folder / f"{name}-grades.zarr", grades, (200, 200))
        images[name] = {"sonar": formats.geotiff(folder / f"{name}.tif", sonar), "experts": {"a": expert}}
    return write_campaign(folder, **{"classes": CLASSES, "tile": 16, "images": images} | keys)


def test_each_classifier_maps_another_image(tmp_path, command, score):
    out = tmp_path / "out"
    assert command("baseline", survey(tmp_path), "--train", "train", "--out", out).returncode == 0
    result = score(out / "campaign.yaml")
    assert list(result["run"]["inputs"]) == ["test"] and list(result["models"]) == list(FEATURES)
    # Chance is one in seven.
    assert min(model["scores"]["mean_gcr"] for model in result["models"].values()) > 0.5
    classes, scores = (zarr.open_array(out / f"test/gabor{own}.zarr")[:] for own in ("", "-scores"))
    assert classes.shape == (16, 19) and not classes[:2, :2].any() and classes[3:].all()
    np.testing.assert_array_equal(scores[:, 3:].argmax(axis=0) + 1, classes[3:])
    np.testing.assert_allclose(scores[:, 3:].sum(axis=0), 1, rtol=1e-5)


def test_what_it_needs(tmp_path, command, monkeypatch):
    def refusal(**keys):
        return command("baseline", survey(tmp_path, **keys), "--train", "train", "--out", tmp_path / "out").stderr

    assert "a `tile` of 8 to 256" in refusal(tile=4) and "need the campaign's `classes`" in refusal(classes=None)
    monkeypatch.setattr(extras, "find_spec", lambda _: None)
    assert "pip install '.[lab]'" in refusal()
