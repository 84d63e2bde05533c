"""Legends, nodata, grades and places on the grid."""

import numpy as np
import pytest

from segeval_dist import InputError
from tests.support.helpers import halves, write_zarr

ROW = np.array([[0, 1, 1, 2]], np.uint8)


def pixels(result):
    return result["confusion"]["pixels"]


def test_the_fill_value_is_nodata_unless_it_is_a_class(tmp_path, score_pair):
    path = write_zarr(tmp_path / "a.zarr", ROW)
    assert pixels(score_pair(path, path, classes={1: "a", 2: "b"})) == [[2, 0, 0], [0, 1, 0]]
    assert np.trace(pixels(score_pair(path, path, classes={0: "z", 1: "a", 2: "b"}))) == 4


def test_unwritten_chunks_of_a_class_are_counted(tmp_path, score_pair):
    path = write_zarr(tmp_path / "a.zarr", np.zeros((100, 100), np.uint8))
    assert pixels(score_pair(path, path, classes={0: "sand"}, block=32)) == [[10_000, 0]]


def test_a_layers_own_legend_merges_and_leaves_out(score_pair):
    prediction = {"path": np.array([[7, 8, 9, 5]]), "classes": {7: "a", 8: "a", 9: "b", 5: None}}
    result = score_pair(prediction, np.array([[1, 1, 2, 2]]))
    assert pixels(result)[:2] == [[2, 0, 0, 0], [0, 1, 0, 1]]
    assert (result["scores"]["wdc"], result["scores"]["fd"]) == (1, 0)


def test_a_value_outside_the_legend_is_reported_with_its_position(tmp_path, score_pair):
    wrong = halves(50)
    wrong[70, 41] = 9
    path = write_zarr(tmp_path / "wrong.zarr", wrong)
    with pytest.raises(InputError, match=r"wrong.zarr: the value 9 at row 70, column 41 .*`nodata: 9`"):
        score_pair(path, halves(50), block=32)


def test_zero_is_never_assumed_to_be_nodata(score_pair):
    with pytest.raises(InputError, match="`nodata: 0`"):
        score_pair(ROW + 1, ROW)


def test_without_classes_the_values_found_are_the_classes(score):
    image = {
        "predictions": {"m": np.array([[-5, 300, 300, 7]])},
        "experts": {"e": np.array([[-5, -5, 300, 300]])},
    }
    result = score(images={"i": image})
    assert result["classes"] == ["-5", "7", "300"]
    assert pixels(result["models"]["m"]) == [[1, 0, 1, 0], [0, 0, 0, 0], [0, 1, 1, 0]]


def test_without_classes_a_fill_value_that_occurs_must_be_settled(tmp_path, score_pair):
    path = write_zarr(tmp_path / "a.zarr", ROW)
    with pytest.raises(InputError, match=r"`nodata: 0`.*`nodata: \[\]`"):
        score_pair(path, path, classes=None)
    for nodata, counted in [(0, 3), ([], 4)]:
        layer = {"path": path, "nodata": nodata}
        assert np.trace(pixels(score_pair(layer, layer, classes=None))) == counted


def test_without_classes_different_codes_are_refused_with_a_legend(score_pair):
    with pytest.raises(InputError, match=r"classes: \{0: class 1, 1: class 2\}"):
        score_pair(np.array([[0, 1]]), np.array([[0, 255]]), classes=None)


def test_region_ids_have_boundaries_but_no_confusion_matrix(score_pair):
    regions = np.arange(1, 1601).reshape(40, 40) * 2**40
    assert score_pair(regions + 1, regions, classes=None, measures="boundary", block=32)["scores"]["wdc"] == 1
    with pytest.raises(InputError, match="more than 1000"):
        score_pair(regions, regions, classes=None)


def test_a_labelled_pixel_without_a_grade(tmp_path, score_pair):
    grades = np.ones((100, 100), np.uint8)
    grades[66, 3] = 0
    expert = {"path": halves(50), "grades": write_zarr(tmp_path / "grades.zarr", grades)}
    with pytest.raises(InputError, match=r"grades.zarr: the pixel at row 66, column 3 .*`default_grade`"):
        score_pair(halves(50), expert, block=32)
    weighted = score_pair(halves(50), expert | {"default_grade": "not sure"}, tile=1)["confusion"]["weighted"]
    assert np.sum(weighted) == pytest.approx(9999 * 2 / 3 + 1 / 3)


def test_any_number_of_grades_with_a_legend_of_their_own(score_pair):
    grades = {"path": np.array([[10, 20, 20, 50]]), "classes": {10: "g1", 20: "g2", 50: "g5"}}
    ones = np.ones((1, 4), int)
    result = score_pair(ones, {"path": ones, "grades": grades}, tile=1, grades={f"g{n}": 1 / n for n in range(1, 6)})
    assert result["confusion"]["weighted"][0][0] == pytest.approx(1 + 2 / 2 + 1 / 5)


def test_shapes_that_differ_are_both_given(score_pair):
    with pytest.raises(InputError, match=r"100 × 99.*100 × 100.*offset"):
        score_pair(halves(50, (100, 99)), halves(50))


def test_a_prediction_may_hang_over_the_grid_but_not_miss_it(score_pair):
    assert pixels(score_pair({"path": halves(60, (120, 120)), "offset": [-10, -10]}, halves(50)))[0][0] == 5000
    with pytest.raises(InputError, match="does not overlap"):
        score_pair({"path": halves(50), "offset": [100, 0]}, halves(50))


def test_an_expert_at_an_offset_sits_on_the_predictions_grid(score_pair):
    result = score_pair(halves(50), {"path": halves(5, (10, 10)), "offset": [30, 45]})
    assert pixels(result)[:2] == [[50, 0, 0, 0], [0, 50, 0, 0]]


def test_the_grid_grows_to_cover_every_expert(score):
    experts = {"a": halves(50), "b": {"path": halves(5, (10, 10)), "offset": [-4, 45]}}
    result = score(classes={1: "a", 2: "b"}, images={"i": {"predictions": {"m": halves(50)}, "experts": experts}})
    assert pixels(result["models"]["m"]["by_expert"]["b"]) == [[30, 0, 20], [0, 30, 20]]
    assert result["models"]["m"]["by_expert"]["a"]["scores"]["accuracy"] == 1


def test_a_wrong_path_is_named_and_not_created(tmp_path, score_pair):
    with pytest.raises(InputError, match=r"typo.zarr: there is no such"):
        score_pair(tmp_path / "typo.zarr", halves(50))
    assert not list(tmp_path.iterdir())


def test_nothing_labelled_is_an_error(tmp_path, score_pair):
    with pytest.raises(InputError, match="nothing to score"):
        score_pair(halves(50), write_zarr(tmp_path / "a.zarr", np.zeros((100, 100), np.uint8)))


def test_predictions_are_not_read_where_nobody_has_labelled(tmp_path, score_pair):
    labels = halves(50)
    labels[64:] = 0
    prediction = write_zarr(tmp_path / "p.zarr", halves(50), (32, 32))
    (tmp_path / "p.zarr/c/2/1").write_bytes(b"torn")
    assert score_pair(prediction, write_zarr(tmp_path / "e.zarr", labels), block=32)["scores"]["accuracy"] == 1
