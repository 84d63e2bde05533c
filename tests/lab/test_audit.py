import json
from contextlib import nullcontext

import numpy as np
import pytest
from PIL import Image

from segeval_dist import Campaign, InputError
from segeval_dist.engine.local import Inline
from segeval_dist.engine.plan import make_plan
from segeval_dist.lab.audit.audit import audit
from segeval_dist.lab.audit.decoys import with_decoys, with_reference_of
from segeval_dist.lab.audit.rankings import read_rankings
from segeval_dist.views.sampling import sample
from segeval_dist.window import Window
from tests.support.helpers import halves, patches, write_campaign

CLASSES = {1: "sand", 2: "rock"}


def pixels_of(image):
    return {key.name: sample(layer, Window.of(image.shape), 1) + 1 for key, layer in image.layers.items()}


def test_the_decoys():
    shapes, rng = {"wide": (40, 200), "tall": (91, 33)}, np.random.default_rng(0)
    labels = {name: patches(rng, shape, 2, 7) for name, shape in shapes.items()}
    images = {name: {"predictions": {"m": own}, "experts": {"e": own}} for name, own in labels.items()}
    wide, tall = (job.image for job in make_plan(Campaign(classes=CLASSES, images=images)).jobs.values())
    maps = pixels_of(with_decoys(wide, 0, [0, 1]))
    assert np.mean(maps["generic"] == 2) == pytest.approx(np.pi / 16, abs=0.005) and maps["generic"][20, 55] == 2
    assert np.mean(maps["noise"] == 2) == pytest.approx(0.5, abs=0.02) and set(maps) == {"generic", "noise", "e"}
    stretched = Image.fromarray(labels["tall"]).resize((200, 40), Image.Resampling.NEAREST)
    np.testing.assert_array_equal(pixels_of(with_reference_of(wide, tall, 3))["e"], stretched)


@pytest.fixture
def campaign(tmp_path):
    """Rock is rare and off centre. One model is near, one far off, and one finds no rock at all."""
    images = {}
    for name, top in (("north", 2), ("south", 60)):
        labels = np.ones((80, 80), np.uint8)
        labels[top : top + 15, 2:17] = 2
        maps = {
            "labels": labels,
            "near": np.roll(labels, 2, 1),
            "far": np.roll(labels, 9, 1),
            "blind": halves(99, (80, 80)),
        }
        for kind, pixels in maps.items():
            np.save(tmp_path / f"{name}-{kind}.npy", pixels)
        images[name] = {
            "predictions": {own: f"{name}-{own}.npy" for own in list(maps)[1:]},
            "experts": {"a": f"{name}-labels.npy"},
        }
    return write_campaign(tmp_path, classes=CLASSES, images=images)


def test_the_meta_measures(campaign, command, tmp_path):
    rows = [
        "image,model,application,people",
        "north,near,1,3",
        "north,far,2,2",
        "north,blind,3,1",
        ",near,1,",
        ",blind,2,",
    ]
    (tmp_path / "ranks.csv").write_text("\n".join(rows))
    scores = json.loads(command("audit", campaign, "--rankings", tmp_path / "ranks.csv", "--json").stdout)["scores"]
    assert scores["mean_gcr"] == {"application": 1, "people": -1, "generic": 0, "noise": 0, "swapped": 0}
    # Finding no rock is more often right than finding it in the wrong place.
    assert scores["accuracy"]["application"] == pytest.approx((0.5 + 1) / 2)
    # Noise has a boundary near every true one.
    assert scores["boundary_recall"]["noise"] == 1 and scores["boundary_precision"]["noise"] == 0
    assert scores["coverage"]["application"] == 0 and "wdc_peak" not in scores
    text = command("audit", campaign, "--measures", "confusion").stdout
    assert "Left out application" in text and "Left out people" in text and "hd95" not in text


def test_a_model_that_fits_the_other_image_rises_when_they_are_swapped(tmp_path, command):
    for name, column in (("a", 20), ("b", 70)):
        np.save(tmp_path / f"{name}.npy", halves(column))
        np.save(tmp_path / f"{name}-soft.npy", halves(column) / 2 - 0.3)
    images = {
        own: {
            "predictions": {"right": {"path": f"{own}-soft.npy", "probability": "rock"}, "mixed up": f"{other}.npy"},
            "experts": {"e": f"{own}.npy"},
        }
        for own, other in ("ab", "ba")
    }
    scores = json.loads(command("audit", write_campaign(tmp_path, classes=CLASSES, images=images), "--json").stdout)[
        "scores"
    ]
    assert scores["accuracy"]["swapped"] == 0.5 and scores["mae"] | {"people": 0, "application": 0} == dict.fromkeys(
        scores["mae"], 0
    )


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        (
            "\ufeffRanks of May\r\n\r\nModel ; People\r\nA;1,0\r\n\r\n b ;2,5\r\n",
            {"people": {None: {"a": 1, "b": 2.5}}},
        ),
        ("model,score\na,1", "no header row"),
        ("model,people\na,1\nc,2", "line 3: the campaign has no scored model 'c'"),
        ("model,people\na,0.93\nb,0.8", "is not a rank"),
        ("model,people\na,1\na,2", "another rank"),
        ("model,people\na,1", "ranks no model above another"),
    ],
)
def test_rankings_as_people_save_them(tmp_path, text, outcome):
    (tmp_path / "ranks.csv").write_text(text)
    if isinstance(outcome, dict):
        assert read_rankings(tmp_path / "ranks.csv", ["line"], ["a", "b"]) == outcome
    else:
        with pytest.raises(InputError, match=outcome):
            read_rankings(tmp_path / "ranks.csv", ["line"], ["a", "b"])


def test_the_generic_map_does_not_depend_on_the_measures_asked_for(campaign, tmp_path):
    campaign = Campaign.load(campaign).model_copy(update={"classes": dict(reversed(CLASSES.items()))})
    few, every = (audit(campaign, own, None, lambda: nullcontext(Inline()))["scores"] for own in (["emeasure"], []))
    assert "accuracy" not in few and few == {key: every[key] for key in few}
