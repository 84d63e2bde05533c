"""The rules against an independent library of evidence theory, and the command on maps."""

from functools import reduce

import numpy as np
import pytest
import shapely
import zarr
from hypothesis import given
from hypothesis import strategies as st
from pyds import MassFunction

from segeval_dist.lab.fusion.rules import ALPHA, Distance, Neighbours, Probabilistic, Vote
from segeval_dist.measures.masses import conjoin
from tests.support import formats
from tests.support.helpers import halves, patches, write_campaign, write_zarr

seeds = st.integers(0, 2**32)
CLASSES = {1: "rock", 2: "sand", 3: "mud", 4: "weed"}


def assert_combines(belief, sources, classes):
    vacuous = MassFunction({frozenset(range(classes)): 1.0})
    combined = reduce(lambda a, b: a.combine_conjunctive(b, normalization=False), sources, vacuous)
    assert belief.conflict[0] == pytest.approx(combined[frozenset()], abs=1e-12)
    shares = combined.normalize().pignistic()
    np.testing.assert_allclose(belief.shares[0], [shares[frozenset([own])] for own in range(classes)], atol=1e-10)


@given(seed=seeds)
def test_probabilistic_fusion_equals_the_library(seed):
    rng = np.random.default_rng(seed)
    classes, count = int(rng.integers(2, 7)), int(rng.integers(1, 5))
    matrices = (
        rng.random((count, classes, classes)) * (rng.random((count, classes, classes)) < 0.8) + np.eye(classes) / 9
    )
    answers, frame, sources = rng.integers(-1, classes, count), frozenset(range(classes)), []
    for matrix, answer in zip(matrices, answers, strict=True):
        likelihoods = matrix / matrix.sum(axis=1, keepdims=True)
        for own in range(classes) if answer >= 0 else ():
            odds = likelihoods[own, answer] / likelihoods.max()
            masses = {frozenset([own]): ALPHA * odds / (1 + odds), frame - {own}: ALPHA / (1 + odds), frame: 1 - ALPHA}
            sources.append(MassFunction(masses))
    assert_combines(Probabilistic.of(matrices).believe(answers[None]), sources, classes)


@given(seed=seeds)
def test_distance_fusion_equals_the_library(seed):
    rng = np.random.default_rng(seed)
    classes, neighbours = int(rng.integers(2, 5)), int(rng.integers(1, 6))
    labels, sources, rules, queries = np.arange(16) % classes, [], [], []
    for width in rng.integers(1, 4, rng.integers(1, 4)):
        vectors, query = rng.random((16, width)), rng.random(width) if rng.random() < 0.8 else np.full(width, np.nan)
        rules.append(Neighbours.of(vectors, labels, classes, neighbours))
        queries.append(query[None])
        distances = np.linalg.norm(vectors - query, axis=1)
        for at in distances.argsort()[:neighbours] if query[0] == query[0] else ():
            own = vectors[labels == labels[at]]
            spread = np.linalg.norm(own[:, None] - own, axis=2).sum() / (len(own) * (len(own) - 1))
            mass = ALPHA * np.exp(-(distances[at] ** 2) / spread)
            sources.append(MassFunction({frozenset([labels[at]]): mass, frozenset(range(classes)): 1 - mass}))
    assert_combines(Distance(tuple(rules)).believe(queries), sources, classes)


def test_the_worked_values():
    rule = Neighbours.of(np.array([[0.0], [1], [3], [5]]), np.array([0, 0, 1, 1]), 2, 3)
    classes, frame, _ = Distance((rule,)).combine([np.array([[2.0]])])
    assert [*classes[0], *frame] == pytest.approx([0.193040, 0.464974, 0.341986], abs=1e-6)
    combined = conjoin([np.array([0.6, 0]), np.array([0.3, 0.2])])
    assert [combined.conflict, *combined.pignistic()] == pytest.approx([0.12, 0.795455, 0.204545], abs=1e-6)


def test_three_hundred_classes_neither_blow_up_nor_underflow():
    matrices = np.eye(300) + np.random.default_rng(0).random((8, 300, 300)) / 300
    belief = Probabilistic.of(matrices).believe(np.array([[7] * 5 + [9, 11, -1]]))
    assert belief.shares.argmax() == 7 and belief.shares.sum() == pytest.approx(1)


def test_hundreds_of_clashing_neighbours_do_not_underflow():
    vectors = np.append(np.zeros(100), [1, 1])[:, None]
    rule = Neighbours.of(vectors, np.append(np.arange(100) % 20 < 11, [0, 1]), 2, 100)
    assert Distance((rule,) * 8).believe([np.zeros((1, 1))] * 8).shares[0] == pytest.approx([0, 1])


def test_a_vote_counts_only_answers():
    belief = Vote(3).believe(np.array([[2, 2, 0, -1, -1]]))
    assert [*belief.shares[0], *belief.conflict] == pytest.approx([1 / 3, 0, 2 / 3, 1 / 3])


def four_classifiers(folder, seed, shape=(200, 300)):
    """Right 80, 70, 60 and 30% of the time. The last is always wrong in the same way."""
    rng = np.random.default_rng(seed)
    labels, maps = patches(rng, shape, 4, 20), {}
    for right in (80, 70, 60, 30):
        step = rng.integers(1, 4, shape) if right > 30 else 1
        answers = np.where(rng.random(shape) < right / 100, labels, (labels - 1 + step) % 4 + 1).astype(np.uint8)
        answers[:2] = 0
        maps[f"right {right}"] = write_zarr(folder / f"{seed}-{right}.zarr", answers, (64, 64))
    return {"predictions": maps, "experts": {"a": write_zarr(folder / f"{seed}.zarr", labels, (64, 64))}}


def test_fusion_beats_the_best_of_four_on_another_image(tmp_path, command, score):
    images = {"train": four_classifiers(tmp_path, 1), "test": four_classifiers(tmp_path, 2)}
    campaign, out = write_campaign(tmp_path, classes=CLASSES, unclassified="ignore", images=images), tmp_path / "out"
    assert command("fuse", campaign, "--method", "probabilistic", "--train", "train", "--out", out).returncode == 0
    result = score(out / "campaign.yaml")
    accuracies = {name: model["scores"]["accuracy"] for name, model in result["models"].items()}
    assert list(result["run"]["inputs"]) == ["test"] and accuracies.pop("fused") >= max(accuracies.values()) + 0.08
    classes, probability, conflict = (
        zarr.open_array(out / f"test/fused{own}.zarr")[:] for own in ("", "-probability", "-conflict")
    )
    assert not classes[:2].any() and np.isnan(probability[:2]).all() and classes[2:].all()
    is_right = classes == zarr.open_array(images["test"]["experts"]["a"])[:]
    assert (
        probability[2:][is_right[2:]].mean() > probability[2:][~is_right[2:]].mean() + 0.1
        and 0 < conflict[2:].min() < 1
    )


def test_training_takes_the_chosen_expert_and_its_certainty(tmp_path, command):
    """The model says rock everywhere. That means sand, unless the expert is only unsure of the sand."""
    said = np.ones((10, 10), np.uint8)
    said[:, [0, 1, 2, 9]] = 2
    labels, grades = halves(5, (10, 10)), np.ones((10, 10), np.uint8)
    grades[:, 5:9] = 3
    grades[:, :3] = 3
    for name, array in (("said", said), ("labels", labels), ("grades", grades)):
        np.save(tmp_path / f"{name}.npy", array)
    experts = {"plain": "labels.npy", "graded": {"path": "labels.npy", "grades": "grades.npy"}}
    images = {
        "train": {"predictions": {"m": "said.npy"}, "experts": experts},
        "new": {"predictions": {"m": "said.npy"}},
    }
    campaign = write_campaign(
        tmp_path, classes={1: "rock", 2: "sand"}, grades={"a": 1, "b": 0.5, "c": 0.01}, images=images
    )
    for expert, expected in (("plain", 2), ("graded", 1)):
        options = "--train", "train", "--expert", expert, "--out", tmp_path / expert
        assert command("fuse", campaign, "--method", "probabilistic", *options).returncode == 0
        assert zarr.open_array(tmp_path / expert / "new/fused.zarr")[0, 4] == expected


def test_maps_by_tile_on_a_real_grid_with_one_file_of_polygons(tmp_path, command, score):
    labels, images = patches(np.random.default_rng(0), (96, 160), 2, 32), {}
    for name, shift in (("train", 0), ("test", 1000)):
        transform, rng = formats.NORTH_UP @ formats.Affine.translation(shift, 0), np.random.default_rng(shift)
        tiles = np.stack([labels[4::8, 4::8] == code for code in (1, 2)]) + rng.normal(0, 0.5, (3, 2, 12, 20))
        maps = [
            formats.geotiff(tmp_path / f"{name}-{at}.tif", own, transform @ formats.Affine.scale(8))
            for at, own in enumerate(tiles)
        ]
        sonar = formats.geotiff(tmp_path / f"{name}.tif", labels, transform)
        predictions = {f"m{at}": {"path": path, "scores": True} for at, path in enumerate(maps)}
        images[name] = {"sonar": sonar, "predictions": predictions, "experts": {"a": "labels.gpkg"}}
    shapes, values = formats.outlines(labels)
    formats.vector(
        tmp_path / "labels.gpkg", [*shapes, *(shapely.affinity.translate(own, 500) for own in shapes)], kind=values * 2
    )
    campaign = write_campaign(tmp_path, classes={1: "rock", 2: "sand"}, tile=8, images=images)
    options = "--method", "distance", "vote", "probabilistic", "--train", "train", "--out", tmp_path / "out"
    assert command("fuse", campaign, *options).returncode == 0
    models = score(tmp_path / "out/campaign.yaml")["models"]
    assert zarr.open_array(tmp_path / "out/test/fused-distance.zarr").shape == (12, 20)
    assert {model["scores"]["coverage"] for model in models.values()} == {1}
    assert models["fused-distance"]["scores"]["accuracy"] > max(
        models[f"m{at}"]["scores"]["accuracy"] for at in range(3)
    )


def test_distance_takes_scores_as_the_scorer_does(tmp_path, command):
    labels = halves(5, (10, 10))
    with np.errstate(divide="ignore"):
        scores = np.log(np.stack([labels == 1, labels == 2]).astype(np.float32))
    swapped = scores[::-1].copy()
    swapped[:, 0] = 0
    arrays = {"labels": labels, "scores": scores, "swapped": swapped, "bytes": (scores == 0).astype(np.uint8)}
    for name, array in arrays.items():
        np.save(tmp_path / f"{name}.npy", array)

    def fused(name, **keys):
        images = {
            "train": {"predictions": {"m": {"path": "scores.npy", "scores": True}}, "experts": {"a": "labels.npy"}},
            "new": {"predictions": {"m": {"path": f"{name}.npy", "scores": True, **keys}}},
        }
        campaign = write_campaign(tmp_path, classes={1: "rock", 2: "sand"}, images=images)
        return command("fuse", campaign, "--method", "distance", "--train", "train", "--out", tmp_path / name)

    assert fused("swapped", classes={1: "sand", 2: "rock"}).returncode == 0
    classes = zarr.open_array(tmp_path / "swapped/new/fused.zarr")[:]
    assert not classes[0].any() and (classes[1:] == labels[1:]).all()
    assert "in one form" in fused("bytes").stderr


def test_a_grid_that_the_experts_extend(tmp_path, command, score):
    for name, array in (("labels", halves(5, (10, 10))), ("map", halves(8, (13, 13)))):
        np.save(tmp_path / f"{name}.npy", array)
    experts = {"a": "labels.npy", "b": {"path": "map.npy", "offset": [-3, -3]}}
    images = {"line": {"predictions": {"m": experts["b"]}, "experts": experts}}
    campaign = write_campaign(tmp_path, classes={1: "rock", 2: "sand"}, images=images)
    assert command("fuse", campaign, "--method", "vote", "--out", tmp_path / "out").returncode == 0
    assert score(tmp_path / "out/campaign.yaml")["models"]["fused"]["scores"]["accuracy"] == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--method probabilistic", "Name the images"),
        ("--method vote --train trian", "Did you mean 'train'"),
        ("--method vote --train train test", "none is left"),
        ("--method vote --train train --expert b", "no training image's expert 'b'"),
        ("--method vote --model x", "no model 'x'"),
        ("--method distance --train train", "needs a model's numeric outputs"),
    ],
)
def test_mistakes_leave_nothing_behind(tmp_path, command, options, message):
    images = {name: four_classifiers(tmp_path, seed, (20, 20)) for seed, name in enumerate(["train", "test"])}
    done = command(
        "fuse", write_campaign(tmp_path, classes=CLASSES, images=images), *options.split(), "--out", tmp_path / "out"
    )
    assert done.returncode == 2 and message in done.stderr and not list(tmp_path.glob("*out*"))
