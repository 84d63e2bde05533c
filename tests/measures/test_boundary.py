import numpy as np
import pytest

from tests.support.helpers import halves

KEYS = ("wdc", "fd", "wdc_peak", "fd_peak")


def with_false_patch():
    prediction = halves(51)
    prediction[10:20, 5:15] = 2
    return prediction


@pytest.mark.parametrize("block", [None, 10])
@pytest.mark.parametrize(
    ("prediction", "grade", "expected"),
    [
        (halves(50), "sure", (1, 0, 1.069913, 0)),
        (halves(51), "sure", (0.928603, 0.416219, 1.069913, 0.776870)),
        (halves(53), "sure", (0.513417, 0.770655, 1.069913, 0.776870)),
        (halves(60), "sure", (0.000607, 0.776870, 1.069913, 0.776870)),
        (halves(50).T, "sure", (0.253578, 0.776781, 0.584511, 0.767792)),
        (with_false_patch(), "sure", (0.916076, 0.698352, 1.055480, 0.351015)),
        (halves(51), "not sure", (0.981652, 0.270563, 1.200937, 0.950213)),
    ],
)
def test_worked_values(score_pair, prediction, grade, expected, block):
    scores = score_pair(prediction, {"path": halves(50), "default_grade": grade}, tile=10, block=block)["scores"]
    assert [scores[key] for key in KEYS] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("predicted", "drawn", "expected"),
    [(50, 0, (None, 1, None, None)), (0, 0, (None, 0, None, None)), (0, 50, (0, 0, 0, 0))],
)
def test_a_side_without_any_boundary(score_pair, predicted, drawn, expected):
    scores = score_pair(halves(predicted), halves(drawn), block=32)["scores"]
    assert tuple(scores[key] for key in KEYS) == expected


def test_the_rim_of_a_hole_is_not_a_boundary(score_pair):
    holed = halves(50)
    holed[20:40, 10:30] = 0
    scores = score_pair({"path": holed[::-1], "nodata": 0}, {"path": holed, "nodata": 0}, block=32)["scores"]
    assert (scores["wdc"], scores["fd"]) == (1, 0)


def test_boundary_grades_override_the_pixels_grades(score_pair):
    edges = np.zeros((100, 100), np.uint8)
    edges[:, 49] = 3
    scores = score_pair(halves(51), {"path": halves(50), "boundary_grades": edges})["scores"]
    assert scores["wdc"] == pytest.approx(0.981652, abs=1e-6)
