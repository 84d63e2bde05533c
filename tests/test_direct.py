"""One-line calls: the worked values, and agreement with other libraries."""

from fractions import Fraction
from math import comb

import numpy as np
import py_sod_metrics
import pytest
from scipy import ndimage
from skimage import measure
from skimage import metrics as image_metrics
from sklearn import metrics

from segeval_dist import InputError, score
from segeval_dist.measures import SCORES
from segeval_dist.measures.partition_scores import Table, weak_pairs
from tests.support.helpers import halves, patches
from tests.support.reference import edges


def digits(text):
    return np.array(list(map(int, text)))


def test_worked_partition_values():
    segments, must_link, cannot_link = map(digits, ("11222233", "11100222", "11110222"))
    assert score("wl_rand", segments, must_link, nodata=0, must_link=must_link, cannot_link=cannot_link) == 2 / 3
    tables = (Table(links[links > 0], segments[links > 0], None) for links in (must_link, cannot_link))
    counted = [np.unique(np.array(table[:2]), axis=1, return_counts=True) for table in tables]
    assert weak_pairs(*(Table(*cells, counts) for cells, counts in counted)) == (2, 10, 4, 2)
    scores = score("partition", segments, digits("11112222"))
    assert [scores[key] for key in ("rand", "vi", "gce", "vinet")] == pytest.approx(
        [0.571429, 1.5, 0.25, 0.5], abs=1e-6
    )


def test_worked_e_measures():
    truth = np.zeros((4, 4), int)
    truth[:2, :2] = 1
    found = [score("e_measure", own, truth)[1] for own in (truth, np.roll(truth, 1, axis=1), truth * 0)]
    assert found == pytest.approx([1, 0.76, 0.25])
    assert score("e_measure", 1 - truth, truth)[1] == 0


@pytest.mark.parametrize(
    ("column", "row", "colours", "expected"),
    [
        (200, 0, [(0, 0, 0), (51, 0, 204), (204, 102, 0)], (1.1323e-16, 0.6, 0.35)),
        (200, 0, [(0, 0, 0), (204, 102, 0), (203, 101, 0)], (1.1323e-16, 0.002614, 0.499346)),
        (200, 106, [(21, 250, 0), (23, 250, 0), (51, 50, 54)], (2.1677e-16, 0.196373, 0.462273)),
        (128, 128, [(20, 20, 20), (22, 20, 20), (250, 250, 250)], (8.1226e-16, 0.677029, 0.387309)),
    ],
)
def test_ouattaras_table_2(column, row, colours, expected):
    regions = np.full((256, 256), 2)
    regions[:row, :column], regions[row:, :column] = 0, 1
    scores = score("homogeneity", regions, np.array(colours, np.uint8)[regions])
    assert scores["levine_nazif"] == 1
    assert scores["borsotti"] == pytest.approx(expected[0], rel=1e-4, abs=0)
    assert (scores["zeboudj"], scores["rosenberger"]) == pytest.approx(expected[1:], abs=1e-6)


@pytest.fixture(params=[(120, 170), (2100, 2300)], scope="module")
def maps(request):
    rng = np.random.default_rng(0)
    labels = patches(rng, request.param, 5, request.param[0] // 8)
    return np.where(patches(rng, request.param, 4, 17) == 1, patches(rng, request.param, 6, 11), labels), labels


@pytest.mark.parametrize("regions", ["labels", "connected"])
def test_partition_agrees_with_scikit_learn_and_scikit_image(maps, regions):
    ours = score("partition", *maps, regions=regions)
    predicted, drawn = (measure.label(own, connectivity=1) if regions == "connected" else own for own in maps)
    assert ours["rand"] == pytest.approx(metrics.rand_score(drawn.ravel(), predicted.ravel()), rel=1e-12)
    assert ours["adjusted_rand"] == pytest.approx(
        metrics.adjusted_rand_score(drawn.ravel(), predicted.ravel()), rel=1e-12
    )
    assert [ours["vi_split"], ours["vi_merge"]] == pytest.approx(
        image_metrics.variation_of_information(drawn, predicted), rel=1e-8
    )


def test_distances_agree_with_scipy_and_scikit_image(maps):
    ours = score("distance", *maps)
    predicted, drawn = (np.logical_or(*edges(own)) for own in maps)
    forward, backward = (
        ndimage.distance_transform_edt(~drawn)[predicted],
        ndimage.distance_transform_edt(~predicted)[drawn],
    )
    assert ours["hausdorff"] == image_metrics.hausdorff_distance(predicted, drawn)
    expected = [
        max(np.percentile(forward, 95), np.percentile(backward, 95)),
        np.append(forward, backward).mean(),
        (backward <= 2).mean(),
    ]
    assert [ours["hd95"], ours["assd"], ours["boundary_recall"]] == pytest.approx(expected, rel=1e-12)


def test_e_measure_agrees_with_pysodmetrics_but_for_its_divisor(maps):
    truth = (maps[1] == 1).astype(np.uint8) * 255
    chances = (ndimage.uniform_filter((maps[0] == 1) * 200.0, 9) + 20.5).astype(np.uint8)
    theirs, error = py_sod_metrics.Emeasure(), py_sod_metrics.MAE()
    theirs.step(chances, truth), error.step(chances, truth)
    found, scale = theirs.get_results()["em"], (truth.size - 1) / truth.size
    ours = score("emeasure", chances, truth, probability=True)
    expected = [
        found["adp"] * scale,
        found["curve"].mean() * scale,
        found["curve"].max() * scale,
        error.get_results()["mae"],
    ]
    assert [ours[key] for key in ("e_adaptive", "e_mean", "e_max", "mae")] == pytest.approx(expected, rel=1e-9)
    assert score("mae", chances / 255, truth) == pytest.approx(ours["mae"], rel=1e-12)


def test_rand_beyond_2_to_the_32_pixels_is_exact():
    side, cut, other_cut = 70_000, 41_234, 20_001
    columns = np.arange(side)
    labels, prediction = (np.broadcast_to((columns >= at).astype(np.uint8), (side, side)) for at in (cut, other_cut))
    assert side**2 > 2**32

    def pairs(*widths):
        return sum(comb(width * side, 2) for width in widths)

    wrong = (
        pairs(cut, side - cut) + pairs(other_cut, side - other_cut) - 2 * pairs(other_cut, cut - other_cut, side - cut)
    )
    assert score("rand", prediction, labels) == float(1 - Fraction(wrong, pairs(side)))


@pytest.mark.parametrize("key", SCORES)
def test_every_score_can_be_called(key):
    value = score(key, halves(51) - 1, halves(50) - 1)
    assert (value is None) == key.endswith("_m")
    assert isinstance(value, dict) == (SCORES[key].per_class or key == "auto_conflict")


def test_grades_weights_and_nodata():
    assert score("wdc", halves(51), halves(50), grades=np.full((100, 100), 3)) == pytest.approx(0.981652, abs=1e-6)
    assert score("accuracy", [[1, 2, 2, 2]], [[1, 1, 2, 9]], grades=[[1, 2, 1, 0]], weights=[1, 0.5], nodata=9) == 0.8


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("rnd", halves(1), halves(1)), {}, "Did you mean 'rand'"),
        (("rand", halves(1), halves(1, (9, 9))), {}, "9 × 9"),
        (("rand", halves(1), halves(1)), {"region": "connected"}, "Did you mean 'regions'"),
        (("rand", halves(1) / 4, halves(1)), {}, "not a whole number"),
        (("rand", np.ones((2, 2, 2)), halves(1)), {}, "rows and columns"),
    ],
)
def test_mistakes(arguments, options, message):
    with pytest.raises(InputError, match=message):
        score(*arguments, **options)
