"""Distance, partition, E-measure and homogeneity against the plain whole-array implementation, at any block size."""

from collections import Counter
from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
import pytest
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st

from segeval_dist import InputError
from segeval_dist.blocks import frontier
from segeval_dist.layers.rasters.zarr_chunks import Chunks
from segeval_dist.measures.partition import SCORES as PARTITION_SCORES
from tests.support import reference_regions as plain
from tests.support.formats import NORTH_UP, data_array
from tests.support.helpers import assert_close, halves, patches, random_map, write_zarr
from tests.support.reference import Case, mean, scored_labels

CLASSES = {1: "a", 2: "b", 3: "c"}
seeds = st.integers(0, 2**32)


def layer(pixels):
    return {"path": pixels, "nodata": 0}


def random_cases(rng, largest=45):
    """One model, and one or two experts on one or two images."""
    cases = {}
    for image in ["one", "two"][: rng.integers(1, 3)]:
        shape = tuple(rng.integers(1, largest, 2).tolist())
        prediction = random_map(rng, shape)
        for expert in ["x", "y"][: rng.integers(1, 3)]:
            cases[image, expert] = Case(image, prediction, random_map(rng, shape) * (rng.random() > 0.1), None)
    cases["one", "x"].labels[0, 0] = 1
    return cases


def images_of(cases, prediction=lambda case: layer(case.prediction), expert=lambda case: layer(case.labels)):
    images = {}
    for (image, name), case in cases.items():
        images.setdefault(image, {"predictions": {"m": prediction(case)}, "experts": {}})["experts"][name] = expert(
            case
        )
    return images


def any_block(rng):
    return {"tile": 1, "block": [None, *range(4, 24)][rng.integers(21)]}


@given(seed=seeds)
def test_distance(score, seed):
    rng = np.random.default_rng(seed)
    cases, ignore, tolerance = random_cases(rng), rng.random() < 0.3, float(rng.choice([0, 1.5, 2]))
    with ExitStack() as stack:
        if rng.random() < 0.5:  # send far points the long way
            stack.enter_context(patch.object(frontier, "FAR", 2))
            stack.enter_context(patch.object(frontier, "_too_many", lambda far, frame: frame.far_allowance and far))
        keys = {"unclassified": "ignore" if ignore else "error", "tolerance": tolerance, **any_block(rng)}
        result = score(classes=CLASSES, measures=["boundary", "distance"], images=images_of(cases), **keys)["models"][
            "m"
        ]
    assert_close(result["scores"], plain.distance(list(cases.values()), ignore, tolerance))
    assert_close(
        result["by_expert"]["x"]["scores"],
        plain.distance([c for key, c in cases.items() if key[1] == "x"], ignore, tolerance),
    )


@given(seed=seeds)
def test_partition(score, seed):
    rng = np.random.default_rng(seed)
    cases, ignore, connected, equal = random_cases(rng), *(rng.random(3) < [0.3, 0.5, 0.3])
    links = {
        id(case): {
            key: random_map(rng, case.labels.shape) for key in ("must_link", "cannot_link") if rng.random() < 0.3
        }
        for case in cases.values()
    }
    # Half the time as sparse 64-bit ids, in the same order.
    ids = np.array([0, 7, 2**40, 2**64 - 5] if rng.random() < 0.5 else [0, 1, 2, 3], np.uint64)
    images = images_of(
        cases,
        lambda case: layer(ids[case.prediction]),
        lambda case: layer(ids[case.labels]) | {key: layer(marks) for key, marks in links[id(case)].items()},
    )
    keys = {"unclassified": "ignore" if ignore else "error", "regions": "connected" if connected else "labels"}
    keys |= {"image_weights": "equal" if equal else "labelled", "classes": CLASSES if ids[1] == 1 else None}
    result = score(measures="partition", images=images, **keys, **any_block(rng))["models"]["m"]
    values = [
        plain.partition_of(
            case.prediction,
            scored_labels(case, ignore),
            connected,
            **{key: marks * (case.prediction > 0) if ignore else marks for key, marks in links[id(case)].items()},
        )
        for case in cases.values()
    ]
    nulls = dict.fromkeys(own.key for own in PARTITION_SCORES)
    assert_close(result["scores"], nulls | plain.averaged(list(cases.values()), values, equal))


@given(seed=seeds)
def test_e_measure_by_class(score, seed):
    rng = np.random.default_rng(seed)
    cases = random_cases(rng)
    result = score(classes=CLASSES, measures="emeasure", images=images_of(cases), **any_block(rng))["models"]["m"]
    expected = plain.averaged(list(cases.values()), [plain.e_measures(c.prediction, c.labels) for c in cases.values()])
    assert_close(result["per_class"], {name: {"e_measure": expected.get(code)} for code, name in CLASSES.items()})
    assert_close(result["scores"], {"mean_e_measure": mean(expected.values()), "e_max": None})


@given(seed=seeds)
def test_probability_maps(score, seed):
    rng = np.random.default_rng(seed)
    cases, ignore, maps = random_cases(rng, 30), rng.random() < 0.3, {}
    for case in cases.values():
        values = (0.5 * (case.prediction == 2) + rng.uniform(0.1, 0.4, case.labels.shape)) * rng.choice([1, 1, 1, 0])
        values = [(values * 255).astype("u1"), values.astype("f4"), values, values * 0 + 0.3][rng.integers(4)]
        maps.setdefault(case.image, np.ma.masked_array(values, case.prediction == 0))
    images = images_of(cases, lambda case: {"path": maps[case.image], "probability": "b"})
    keys = {"unclassified": "ignore" if ignore else "error", **any_block(rng)}
    result = score(classes=CLASSES, measures="emeasure", images=images, **keys)["models"]["m"]["scores"]
    values = []
    for case in cases.values():
        own, seen = maps[case.image], scored_labels(case, ignore) > 0
        flat = own.astype(float).filled(np.nan)[seen] / (255 if own.dtype == np.uint8 else 1)
        values.append(plain.map_scores(flat, case.labels[seen] == 2) if seen.any() else (0, {}))
    expected = plain.averaged(list(cases.values()), values)
    if (curve := expected.pop("curve", None)) is not None:
        assert_close(result, expected | {"e_mean": curve.mean(), "e_max": curve.max()})
    else:
        assert result["e_mean"] is result["mae"] is None


@given(seed=seeds)
def test_homogeneity(score, seed):
    rng = np.random.default_rng(seed)
    ignore, connected = rng.random(2) < [0.3, 0.5]
    dist, order = [("manhattan", 1), ("euclidean", 2), ("chebyshev", np.inf)][rng.integers(3)]
    images, cases, values = {}, [], []
    for name in ["one", "two"][: rng.integers(1, 3)]:
        shape, bands = tuple(rng.integers(5, 26, 2).tolist()), int(rng.integers(1, 4))
        prediction, present = random_map(rng, shape), random_map(rng, shape) > 0
        prediction[0, 0] = present[0, 0] = 1
        image = (
            40 * patches(rng, shape, 3, 6)[..., None]
            + rng.random((*shape, bands)) * rng.choice([0, 9, 130], 4)[prediction, None]
        )
        image = image.astype(rng.choice(["u1", "u1", "i2", "f4", "f8"]))
        sonar = np.ma.masked_array(image, np.broadcast_to(~present[..., None], image.shape))
        images[name] = {"sonar": sonar, "predictions": {"m": layer(prediction)}}
        domain = present & (prediction > 0) if ignore else present
        cases.append(Case(name, None, None, None))
        values.append(
            plain.homogeneity(image, plain.parts(prediction, domain) if connected else prediction, domain, order)
        )
    keys = {"unclassified": "ignore" if ignore else "error", "regions": "connected" if connected else "labels"}
    result = score(measures="homogeneity", dist=dist, images=images, **keys, **any_block(rng))
    assert_close(result["models"]["m"]["scores"], plain.averaged(cases, values))


def test_distances_in_metres_need_square_cells_on_a_projected_grid(score_pair):
    def scores(**place):
        layers = (data_array(halves(column), **place) for column in (54, 50))
        return score_pair(*layers, measures="distance")["scores"]

    assert (scores()["hausdorff"], scores()["hausdorff_m"], scores()["assd_m"]) == (4, 2, 2)
    assert scores(crs="EPSG:2263", transform=Affine(0.5, 0, 1e6, 0, -0.5, 2e5))["hd95_m"] == pytest.approx(
        2 * 1200 / 3937
    )
    assert scores(transform=NORTH_UP @ NORTH_UP.scale(1, 1.02))["hausdorff_m"] is None
    assert scores(transform=NORTH_UP.scale(1e-5), crs="EPSG:4326")["hausdorff_m"] is None


def test_a_probability_map_also_gives_classes(score_pair):
    layer, classes = {"path": (halves(51) - 1) * 0.4 + 0.3, "probability": "wreck"}, {1: "sea", 2: "wreck"}
    assert score_pair(layer, halves(50), classes=classes)["scores"]["accuracy"] == 0.99
    with pytest.raises(InputError, match=r"the value 1\.3 at row 0, column 0 is not a probability"):
        score_pair(layer | {"path": layer["path"] + 1}, halves(50), classes=classes)


def test_more_families_read_no_chunk_again_unless_a_formula_needs_it(score, tmp_path, monkeypatch):
    rng, decoded, decode = np.random.default_rng(0), Counter(), Chunks.decode

    def counting(self, chunk, *arguments, **options):
        decoded[self.store.root.rpartition("/")[2], chunk] += 1
        return decode(self, chunk, *arguments, **options)

    monkeypatch.setattr(Chunks, "decode", counting)
    model, expert, sonar, chances = (
        write_zarr(tmp_path / name, patches(rng, (200, 200), 3, 9) * (80 if name == "p" else 1), (64, 64))
        for name in "mesp"
    )
    models = {"m": model, "p": {"path": chances, "probability": "a", "nodata": []}}
    keys = {
        "classes": CLASSES,
        "block": 64,
        "images": {"i": {"sonar": sonar, "predictions": models, "experts": {"e": expert}}},
    }
    score(measures=["confusion", "boundary", "distance", "partition", "emeasure"], **keys)
    assert (set(decoded.values()), {name for name, _ in decoded}) == ({1}, set("mep"))
    decoded.clear()
    score(measures="all", **keys)
    assert (set(decoded.values()), {name for name, _ in decoded}) == ({2}, set("mesp"))


def test_what_the_inputs_cannot_support_is_an_error_or_left_out(score):
    regions = np.arange(1, 1601).reshape(40, 40)
    labelled, bare = (
        {"predictions": {"m": regions}, "experts": {"e": regions}},
        {"predictions": {"m": regions}, "sonar": regions},
    )
    for image, measures, message in [
        (labelled, "homogeneity", "needs a `sonar`"),
        (bare, ["homogeneity", "partition"], "needs an expert"),
        (bare, "confusion", "no image has an expert"),
    ]:
        with pytest.raises(InputError, match=message):
            score(measures=measures, images={"i": image})
    run = score(measures="all", images={"i": labelled})["run"]
    assert run["settings"]["measures"] == ["boundary", "distance", "partition"]
    assert set(run["measures_left_out"]) == {"confusion", "emeasure", "homogeneity", "experts"}
    sections = score(measures="all", images={"i": labelled, "new": bare})["models"]["m"]["by_image"]
    assert [(own["scores"]["rand"], own["scores"]["levine_nazif"]) for own in sections.values()] == [
        (1, None),
        (None, 1),
    ]


def test_zero_in_weak_labels_or_a_sonars_fill_value_must_be_settled(score, score_pair, tmp_path):
    with pytest.raises(InputError, match="`nodata: 0`"):
        score_pair(halves(5), {"path": halves(5), "must_link": halves(5) - 1}, measures="partition")
    image = {"predictions": {"m": halves(5)}, "sonar": write_zarr(tmp_path / "s.zarr", halves(5) - 1)}
    with pytest.raises(InputError, match="may be a reading"):
        score(measures="homogeneity", images={"i": image})
