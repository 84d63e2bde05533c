"""Intervals, comparisons, sensitivity and zones."""

import numpy as np
import pytest
from shapely import box

from segeval_dist import Campaign, evaluate
from segeval_dist.measures import SCORES
from segeval_dist.measures.draws import Draws, Resampled
from segeval_dist.result.intervals import compare
from tests.support import reference
from tests.support.formats import data_array, on_grid, vector
from tests.support.helpers import assert_close, halves, patches

CLASSES = {1: "a", 2: "b", 3: "c"}


def image(seed, shape=(520, 560), **errors):
    rng = np.random.default_rng(seed)
    labels = patches(rng, shape, 3, 24)
    models = {
        name: np.where(patches(rng, shape, 100, 10) <= error, patches(rng, shape, 3, 10), np.roll(labels, 1, 0))
        for name, error in (errors or {"good": 10, "twin": 10, "bad": 40}).items()
    }
    return {"predictions": models, "experts": {"e": {"path": labels, "grades": patches(rng, shape, 3, 7)}}}


def test_intervals_hold_their_scores_and_do_not_depend_on_blocks(score):
    keys = {"classes": CLASSES, "measures": ["confusion", "boundary", "distance"], "images": {"i": image(0)}}
    result = score(**keys)
    assert_close(score(**keys, block=100), {key: value for key, value in result.items() if key != "run"})
    model = result["models"]["good"]
    assert result["resampling"]["unit"] == "cells"
    assert set(model["interval_notes"]) == {"hausdorff"}
    for key, interval in model["intervals"].items():
        if interval and key not in ("coverage", "hd95"):
            assert interval[0] < model["scores"][key] < interval[1] or key == "quantity_disagreement"
    low, high = model["per_class_intervals"]["b"]["gcr"]
    assert low < model["per_class"]["b"]["gcr"] < high < low + 0.1


def test_a_draw_that_takes_each_unit_once_gives_the_scores_themselves(score, monkeypatch):
    images = {str(seed): image(seed, (130, 150), m=20) for seed in range(8)}
    for own in images.values():
        own["sonar"] = own["experts"]["e"]["grades"]
        own["predictions"]["m"] = {"path": own["predictions"]["m"] * (own["sonar"] < 3), "nodata": 0}
        own["predictions"]["p"] = {"path": own["sonar"] / 3, "probability": "a"}
    monkeypatch.setattr("segeval_dist.measures.draws._draw", lambda units: np.ones((3, units)))
    monkeypatch.setattr("segeval_dist.result.intervals._interval", lambda drawn, _: drawn.values[:2].tolist())
    for rule in ("error", "ignore"):
        for model in score(classes=CLASSES, measures="all", unclassified=rule, images=images)["models"].values():
            checked = {key: interval for key, interval in model["intervals"].items() if interval and key != "hd95"}
            assert checked == {key: pytest.approx([model["scores"][key]] * 2, rel=1e-9, abs=1e-12) for key in checked}
            assert {"kappa", "wdc", "assd", "boundary_f", "rand", "mean_e_measure", "zeboudj"} <= set(checked)
            for name, intervals in model["per_class_intervals"].items():
                found = {key: own[0] for key, own in intervals.items() if own}
                assert found == pytest.approx({key: model["per_class"][name][key] for key in found})


def test_many_images_are_resampled_whole(score):
    result = score(
        classes=CLASSES,
        measures=["confusion", "partition"],
        images={str(n): image(n, (130, 130), m=20) for n in range(20)},
    )
    assert (result["resampling"]["unit"], result["resampling"]["units"]) == ("images", 20)
    low, high = result["models"]["m"]["intervals"]["adjusted_rand"]
    assert low < result["models"]["m"]["scores"]["adjusted_rand"] < high


def test_too_little_data_gives_null_with_the_reason(score, score_pair):
    model = score_pair(halves(51), halves(50), measures=["confusion", "partition"])
    assert model["intervals"]["accuracy"] is model["intervals"]["rand"] is None
    assert (
        "1.0 independent cells" in model["interval_notes"]["accuracy"]
        and "1.0 images" in model["interval_notes"]["rand"]
    )
    rare = image(0, m=10)
    rare["experts"]["e"]["path"][:30, :30] = 4
    model = score(classes=CLASSES | {4: "wreck"}, images={"i": rare})["models"]["m"]
    assert model["per_class_intervals"]["wreck"]["gcr"] is None is not model["per_class_intervals"]["a"]["gcr"]
    assert "wreck/gcr" in model["interval_notes"]
    assert "intervals" not in score_pair(halves(51), halves(50), intervals=False)


def test_the_summary_says_who_is_better(client):
    result = evaluate(Campaign(classes=CLASSES, images={"i": image(0)}), client=client)
    text = " ".join(str(result).split())
    assert "good is better than bad on mean_gcr" in text and "cannot tell good from twin" in text and "95% from" in text
    (entry,) = (c for c in result.to_dict()["comparisons"] if (c["a"], c["b"], c["score"]) == ("good", "bad", "fd"))
    assert entry["interval"][0] < entry["difference"] < entry["interval"][1] < 0 and entry["p"] < 0.001


def test_p_values_are_adjusted_for_the_number_of_pairs():
    noise = np.random.default_rng(0).normal(0, 0.01, (3, 2000))
    sections = {
        name: {"scores": {"kappa": value}, "intervals": {"kappa": None}}
        for name, value in zip("abc", (0.5, 0.54, 0.52), strict=True)
    }
    draws = {
        name: {"kappa": Resampled(own + sections[name]["scores"]["kappa"], 30)}
        for name, own in zip("abc", noise, strict=True)
    }
    (alone,) = compare({name: sections[name] for name in "ab"}, draws)
    assert compare(sections, draws)[0]["p"] == pytest.approx(3 * alone["p"])


def test_what_is_kept_for_intervals_does_not_grow_with_the_mosaic():
    from segeval_dist.engine.plan import make_plan

    for side in (2000, 2_000_000):
        pixels = np.broadcast_to(np.uint8(1), (side, side))
        cells = (
            make_plan(Campaign(images={"i": {"predictions": {"m": pixels}, "experts": {"e": pixels}}}))
            .jobs["i"]
            .rules.cells
        )
        assert cells.total == 144 and Draws.of({"i": (cells, np.ones(144))}).units == 16


def test_sensitivity_equals_scoring_afresh(score):
    keys = {"classes": CLASSES, "measures": "confusion", "images": {"i": image(1, (150, 170))}}
    found = score(**keys, block=50, sensitivity={"grades": {"mine": [1, 0.5, 0.1]}, "tiles": [8, 48]})["sensitivity"]
    changes = {
        ("grades", "equal"): {"grades": dict.fromkeys("xyz", 1)},
        ("grades", "mine"): {"grades": {"x": 1, "y": 0.5, "z": 0.1}},
        ("tiles", "8"): {"tile": 8},
        ("tiles", "48"): {"tile": 48},
    }
    for (kind, name), change in changes.items():
        assert_close(
            found[kind][name]["scores"],
            {model: own["scores"] for model, own in score(**keys, **change)["models"].items()},
        )
        assert found[kind][name]["ranking"]["mean_ecr"][-1] == "bad"
    assert SCORES["mean_ecr"].best == 0


def test_a_ranking_that_hangs_on_the_weights_is_reported(client):
    labels, grades = np.ones((1, 10), int), np.array([[1] * 4 + [3] * 6])
    models = {"x": (grades == 3) + labels, "y": (grades == 1) + labels}
    campaign = Campaign(
        classes=CLASSES, images={"i": {"predictions": models, "experts": {"e": {"path": labels, "grades": grades}}}}
    )
    assert "changes with the grades' weights: equal." in str(evaluate(campaign, client=client))


@pytest.mark.parametrize("kind", ["raster", "polygons"])
def test_zones_break_the_confusion_scores_down(score, tmp_path, kind):
    own, zones = image(2, (100, 100), m=30), halves(40) * (halves(90) == 1)
    prediction, (labels, grades) = own["predictions"]["m"], own["experts"]["e"].values()
    own["predictions"]["m"], own["zones"] = (
        data_array(prediction),
        {"path": zones, "classes": {1: "shallow", 2: "deep", 0: None}},
    )
    if kind == "polygons":
        own["zones"] = vector(
            tmp_path / "z.gpkg", [on_grid(box(0, 0, 40, 100)), on_grid(box(40, 0, 90, 100))], site=["shallow", "deep"]
        )
    by_zone = score(classes=CLASSES, tile=1, images={"i": own}, block=32)["models"]["m"]["by_zone"]
    cases = {
        name: reference.Case("i", prediction, labels * (zones == code), grades)
        for code, name in [(1, "shallow"), (2, "deep")]
    }
    assert set(by_zone) == set(cases)
    assert_close(by_zone, {name: reference.confusion([case], "abc", tile=1) for name, case in cases.items()})


def test_many_classes_are_counted_in_several_goes(score_pair, monkeypatch):
    own = image(3, (200, 200), m=30)
    whole = score_pair(own["predictions"]["m"], own["experts"]["e"])
    monkeypatch.setattr("segeval_dist.measures.overlap.MOST_COUNTERS", 70)
    monkeypatch.setattr("segeval_dist.measures.overlap.LOOSE_ROWS", 5)
    assert_close(score_pair(own["predictions"]["m"], own["experts"]["e"]), whole)
