import json
import os

import numpy as np
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage, stats

from segeval_dist import Campaign, InputError, RunError, evaluate
from segeval_dist.engine.runners import open_runner
from segeval_dist.lab.merging import hierarchy, merge
from segeval_dist.lab.merging.features import BOXES, DEFAULT_CNN, GLIDE, HALO, Filters, Lacunarity, _download
from segeval_dist.lab.merging.hierarchy import COMPARISONS, MEASURES, Segment
from segeval_dist.lab.survey import CLASSES, Scene
from segeval_dist.window import Window
from tests.support.helpers import assert_close, patches, random_map, write_campaign, write_zarr


@settings(max_examples=max(settings().max_examples // 15, 1))
@given(seed=st.integers(0, 2**32))
def test_scores_along_a_merge_equal_fresh_ones(tmp_path_factory, seed):

    rng, folder, shape = np.random.default_rng(seed), tmp_path_factory.mktemp("merge"), (50, 70)
    superpixels = patches(rng, shape, 9, 15).astype(np.int32) * 1000 - 1000
    np.save(folder / "line.npy", superpixels)
    experts = {name: {"path": random_map(rng, shape), "nodata": 0} for name in "ab"}
    experts["b"] |= {
        link: {"path": patches(rng, shape, 4, 9) - 1, "nodata": 0} for link in ("must_link", "cannot_link")
    }
    keys = {"unclassified": str(rng.choice(["error", "ignore"])), "measures": "partition"}
    image = {"sonar": rng.random(shape) + patches(rng, shape, 3, 20), "experts": experts}
    campaign = Campaign(**keys, classes={1: "a", 2: "b", 3: "c"}, images={"line": image})
    request = merge.Request(
        comparisons=[str(rng.choice(list(COMPARISONS)))], superpixels=str(folder / "{image}.npy"), nodata=["0"]
    )
    report = merge.merge(campaign, request, folder / "out", lambda: open_runner(0, None, None))
    (curve,), segments = report["images"]["line"]["curves"], zarr.open_array(folder / "out/line/superpixels.zarr")[:]
    assert curve["segments"][-1] == 1 and ((segments == 0) == (superpixels == 0)).all()
    for step, pair in enumerate([None, *curve["merges"]]):
        segments = segments if pair is None else np.where(segments == pair[1], pair[0], segments)
        layers = {"predictions": {"m": {"path": segments, "nodata": 0}}, "experts": experts}
        fresh = evaluate(Campaign(**keys, images={"line": layers})).to_dict()["models"]["m"]["scores"]
        assert_close(fresh, {key: curve["scores"][key][step] for key in MEASURES})


def merged(folder, request, regions="labels", **image):
    campaign = Campaign(classes={1: "a", 2: "b"}, regions=regions, images={"line": image})
    return merge.merge(campaign, request, folder / "out", lambda: open_runner(0, None, None))["images"]["line"]


def test_connected_regions_split_the_experts_classes(tmp_path):
    stripes = np.repeat([[1, 2, 3]], 10, 1).repeat(10, 0)
    np.save(tmp_path / "line.npy", stripes)
    request = merge.Request(comparisons=["euclidean"], superpixels=str(tmp_path / "line.npy"))
    found = merged(tmp_path, request, "connected", sonar=stripes / 3, experts={"a": 2 - stripes % 2})
    assert found["curves"][0]["scores"]["rand"][0] == 1


def test_a_tiny_image_that_an_expert_extends_and_a_blank_one(tmp_path):
    ones, request = np.ones((5, 5), np.uint8), merge.Request(comparisons=["euclidean"])
    experts = {"a": ones, "b": {"path": ones, "offset": [-1, -2]}}
    found = merged(tmp_path, request, sonar=np.random.default_rng(0).random((5, 5)), experts=experts)
    assert found["offset"] == [-1, -2] and 2 <= found["superpixels"] < 10
    with pytest.raises(InputError, match="no value on the grid"):
        merged(tmp_path / "blank", request, sonar=ones * np.nan, experts=experts)


@pytest.mark.parametrize("comparison", COMPARISONS)
def test_the_most_similar_neighbours_go_first_and_islands_last(comparison):
    histograms = (
        np.eye(32, dtype=int)[[[0], [9], [10], [0], [0]]] * 10 + np.eye(32, dtype=int)[[[1], [10], [9], [1], [1]]]
    )
    done = list(hierarchy.merges(np.full(5, 11), histograms, np.array([[0, 1], [1, 2], [2, 3]]), comparison))
    assert done[0] == (1, 2) and done[-1] == (0, 4) and len(done) == 4


def test_the_comparisons_against_scipy():
    counts, bins = np.random.default_rng(0).integers(50, size=(2, 3, 32)), np.arange(32)
    first, second, deviations = Segment(10, counts[0]), Segment(30, counts[1]), np.array([1, 2, 4])
    moved = sum(
        stats.wasserstein_distance(bins, bins, a, b) / own for a, b, own in zip(*counts, deviations, strict=True)
    )
    assert hierarchy.earth_movers(first, second, deviations) == pytest.approx(moved * 7.5)
    shares = counts / counts.sum(axis=2, keepdims=True)
    told = stats.entropy(shares.mean(axis=0), base=2, axis=1) - stats.entropy(shares, base=2, axis=2).mean(axis=0)
    assert hierarchy.mutual_information(first, second, deviations) == pytest.approx(told.sum())
    assert hierarchy.euclidean(first, second, deviations) == pytest.approx(
        np.linalg.norm((shares[0] - shares[1]) @ bins / deviations)
    )


def test_lacunarity_is_that_of_gliding_boxes():
    pixels = np.random.default_rng(0).random((2 * HALO + 1,) * 2) ** 3
    for box, feature in zip(BOXES, Lacunarity().of(pixels)[:, 0, 0], strict=False):
        corners = HALO - GLIDE // 2 - box // 2 + np.arange(GLIDE)
        masses = np.array([pixels[top : top + box, left : left + box].sum() for top in corners for left in corners])
        assert 1 / (1 - feature**2) == pytest.approx(np.mean(masses**2) / masses.mean() ** 2)


@pytest.fixture(scope="module")
def weights():
    try:
        return _download(DEFAULT_CNN)
    except RunError as error:
        (pytest.fail if "SEGEVAL_TEST_ALL" in os.environ else pytest.skip)(str(error))


def test_the_cnns_responses_with_real_weights(weights, tmp_path):
    from safetensors.numpy import load_file

    tensors, pixels = load_file(weights), np.random.default_rng(0).random((2 * HALO + 9,) * 2)
    colours = [(pixels - mean) / deviation for mean, deviation in ((0.485, 0.229), (0.456, 0.224), (0.406, 0.225))]
    convolved = np.array([sum(map(ndimage.correlate, colours, own, strict=True)) for own in tensors["conv1.weight"]]).T
    normalised = (convolved - tensors["bn1.running_mean"]) / np.sqrt(tensors["bn1.running_var"] + 1e-5)
    expected = np.maximum(normalised * tensors["bn1.weight"] + tensors["bn1.bias"], 0).T[:, HALO:-HALO:2, HALO:-HALO:2]
    assert expected.any(axis=(1, 2)).sum() > 30
    np.testing.assert_allclose(Filters.load(weights).responses(pixels), expected, atol=1e-3)
    (tmp_path / "other.safetensors").write_text("not weights")
    with pytest.raises(InputError, match="not a ResNet's weights"):
        Filters.load(str(tmp_path / "other.safetensors"))


def test_the_command_finds_the_seabeds_patches_whatever_the_parts(weights, tmp_path, command, score, monkeypatch):
    scene = Scene(4, Window.of((250, 330)), patch_size=170)
    labels, sonar = (
        write_zarr(tmp_path / f"{at}.zarr", own, (128, 128))
        for at, own in enumerate((scene.expert(0)[0], scene.sonar(330)))
    )
    campaign = write_campaign(
        tmp_path, classes=CLASSES, images={"line": {"sonar": {"path": sonar, "nodata": []}, "experts": {"a": labels}}}
    )
    reports = []
    for part in (1024, 100):
        monkeypatch.setattr(merge, "PART", part)
        done = command("merge", campaign, "--features", "lacunarity", "cnn", "--out", out := tmp_path / str(part))
        assert done.returncode == 0, done.stderr
        reports.append(json.loads((out / "merge.json").read_text()))
    image = reports[0]["images"]["line"]
    assert reports[0] == reports[1] and len(reports[0]["mean_wl_rand"]) == 6 and 30 <= image["superpixels"] < 45
    assert all(max(own["scores"]["adjusted_rand"]) > own["scores"]["adjusted_rand"][0] + 0.2 for own in image["curves"])
    assert image["chosen"]["gce"]["segments"] == 1 and (out / "curves.html").exists()
    layers = {"predictions": {"m": out / "line/covering.zarr"}, "experts": {"a": {"path": labels, "nodata": 0}}}
    assert_close(
        score(measures="partition", images={"line": layers})["models"]["m"]["scores"]["covering"],
        image["chosen"]["covering"]["score"],
    )
