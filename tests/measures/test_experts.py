"""Agreement between experts, and the human ceiling."""

from itertools import combinations

import krippendorff
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyds import MassFunction
from sklearn.metrics import cohen_kappa_score

from segeval_dist import InputError
from segeval_dist.measures.masses import conjoin
from tests.support import reference
from tests.support.formats import data_array
from tests.support.helpers import assert_close, halves, patches, random_map
from tests.support.reference_regions import distance

CLASSES = {1: "a", 2: "b", 3: "c"}
WEIGHTS = np.array([0, *reference.WEIGHTS])


def test_worked_values():
    first, second = np.array([0.6, 0]), np.array([0.3, 0.2])
    combined = conjoin([first, second])
    assert [combined.conflict, *combined.classes, combined.frame] == pytest.approx([0.12, 0.6, 0.08, 0.2])
    assert combined.pignistic() == pytest.approx([0.795455, 0.204545], abs=1e-6)
    assert conjoin([second] * 3).conflict == pytest.approx(0.27)
    theirs = MassFunction({"a": 0.6, "ab": 0.4}).combine_conjunctive(
        MassFunction({"a": 0.3, "b": 0.2, "ab": 0.5}), False
    )
    assert (combined.conflict, combined.pignistic()[0]) == pytest.approx(
        (theirs[()], theirs.normalize().pignistic()["a"])
    )


def conflict_by_pyds(panel, tile):
    """The mean over the tiles in which each of the panel labelled something."""
    found, (height, width) = [], panel[0][0].shape
    for top in range(0, height, tile):
        for left in range(0, width, tile):
            cuts = [[own[top : top + tile, left : left + tile] for own in expert] for expert in panel]
            if all(labels.any() for labels, _ in cuts):
                masses = [
                    {name: (WEIGHTS[grades] * (labels == code)).mean() for code, name in CLASSES.items()}
                    for labels, grades in cuts
                ]
                first, *others = (MassFunction(own | {"abc": 1 - sum(own.values())}) for own in masses)
                found.append(first.combine_conjunctive(others, normalization=False)[()])
    return reference.mean(found)


def random_panel(rng, count):
    shape = tuple(rng.integers(2, 40, 2).tolist())
    panel = {f"e{at}": (random_map(rng, shape), patches(rng, shape, 3, 4)) for at in range(count)}
    panel["e0"][0][0, 0] = 1
    return panel, {name: {"path": labels, "nodata": 0, "grades": grades} for name, (labels, grades) in panel.items()}


@settings(max_examples=30)
@given(seed=st.integers(0, 2**32), count=st.sampled_from([2, 3, 4, 10]))
def test_against_other_libraries_at_any_block_size(score, seed, count):
    rng = np.random.default_rng(seed)
    (panel, experts), tile = random_panel(rng, count), int(rng.choice([3, 8]))
    keys = {"classes": CLASSES, "tile": tile, "measures": "experts", "images": {"i": {"experts": experts}}}
    result = score(**keys, block=int(rng.integers(12, 30)))["experts"]
    assert_close(result, score(**keys)["experts"])
    assert_close(result["conflict"], conflict_by_pyds(list(panel.values()), tile))
    assert_close(result["auto_conflict"]["e0"], conflict_by_pyds([panel["e0"]] * 3, tile))
    table = np.array([np.where(labels, labels, np.nan).ravel() for labels, _ in panel.values()])
    if len(np.unique(table[:, (table == table).sum(axis=0) > 1])) > 2 and result["alpha"] != 1:
        assert result["alpha"] == pytest.approx(krippendorff.alpha(table, level_of_measurement="nominal"), abs=1e-10)
    pairs = {(pair["a"], pair["b"]): pair for pair in result["pairs"]}
    for a, b in combinations(panel, 2):
        both = (panel[a][0] > 0) & (panel[b][0] > 0)
        assert ((a, b) in pairs) == both.any()
        first, second, weights = (
            panel[a][0][both],
            panel[b][0][both],
            WEIGHTS[np.maximum(panel[a][1], panel[b][1])[both]],
        )
        if (first != second).any():
            assert pairs[a, b]["expert_kappa"] == pytest.approx(
                cohen_kappa_score(first, second, sample_weight=weights), abs=1e-10
            )
            assert pairs[a, b]["expert_agreement"] == pytest.approx(np.average(first == second, weights=weights))


@settings(max_examples=30)
@given(seed=st.integers(0, 2**32))
def test_the_ceiling_scores_experts_as_models_on_the_same_pixels(score, seed):
    rng = np.random.default_rng(seed)
    (panel, experts), ignore = random_panel(rng, 3), rng.random() < 0.3
    prediction = random_map(rng, panel["e0"][0].shape)
    prediction[0, 0] = panel["e1"][0][0, 0] = 2
    image = {"predictions": {"m": {"path": prediction, "nodata": 0}}, "experts": experts}
    keys = {
        "measures": ["confusion", "boundary", "distance", "experts"],
        "unclassified": "ignore" if ignore else "error",
    }
    ceiling = score(classes=CLASSES, tile=4, images={"i": image}, block=int(rng.integers(8, 40)), **keys)["experts"][
        "ceiling"
    ]

    def expected(stand_ins, model):
        cases = []
        for name in stand_ins:
            shared = (panel[name][0] > 0) & ((prediction > 0) | (not ignore))
            own = panel[name][0] if model is None else model
            cases += [
                reference.Case("i", own, labels * shared, grades)
                for other, (labels, grades) in panel.items()
                if other != name
            ]
        return reference.section(cases, "abc", tile=4)["scores"] | distance(cases)

    assert_close(ceiling, {"scores": expected(panel, None), "models": {"m": expected(panel, prediction)}})
    assert_close(
        ceiling["by_expert"]["e1"], {"scores": expected(["e1"], None), "models": {"m": expected(["e1"], prediction)}}
    )


def test_one_expert_and_experts_who_share_no_pixel(score):
    left, right = ({"path": halves(25) * (halves(50) == side), "nodata": 0} for side in (1, 2))
    for experts in ({"a": left}, {"a": left, "b": right}):
        image = {"predictions": {"m": halves(25)}, "experts": experts}
        result = score(classes=CLASSES, tile=10, measures="all", images={"i": image})["experts"]
        assert [result[key] for key in ("conflict", "alpha", "expert_kappa", "ceiling")] == [None] * 4
        assert (result["pairs"], result["disputed_places"]) == ([], []) and result["auto_conflict"]["a"] > 0


def test_where_and_on_what_they_differ(score):
    other = halves(50)
    other[32:64, 64:96], other[:4, :8] = 3, 2
    result = score(
        classes=CLASSES, measures="experts", images={"i": {"experts": {"x": data_array(halves(50)), "y": other}}}
    )["experts"]
    assert [entry["classes"] for entry in result["disputed_classes"]] == [["b", "c"], ["a", "b"]]
    worst, second = result["disputed_places"]
    assert worst == {"image": "i", "row": 32, "column": 64, "size": 32, "disagreement": 1, "x": 400_040, "y": 5_299_976}
    assert (second["disagreement"], result["class_agreement"]["c"]) == (1 / 32, 0)


def test_other_families_need_a_model(score):
    with pytest.raises(InputError, match="`measures: experts`"):
        score(images={"i": {"experts": {"e": halves(5)}}})
