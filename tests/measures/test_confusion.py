import numpy as np
import pytest
from PIL import Image
from sklearn import metrics

from tests.support.helpers import patches, shared, write_zarr


def maps_with(matrix):
    """A prediction and labels whose matrix of counts this is."""
    drawn, predicted = (index.ravel().repeat(np.ravel(matrix))[None] + 1 for index in np.indices(np.shape(matrix)))
    return predicted, drawn


def test_a_tile_adds_its_area_shares_times_the_certainty(score_pair):
    labels = np.repeat([1, 3], [50, 206]).reshape(16, 16)
    weighted = score_pair(np.array([[1]]), labels, tile=16)["confusion"]["weighted"]
    np.testing.assert_allclose(weighted, [[0.130208, 0, 0, 0], [0, 0, 0, 0], [0.536458, 0, 0, 0]], atol=1e-6)


def test_worked_matrix(score_pair):
    result = score_pair(*maps_with([[8, 2, 0], [1, 6, 3], [0, 0, 10]]))
    assert [rates["gcr"] for rates in result["per_class"].values()] == pytest.approx([0.8, 0.6, 1])
    assert [rates["ecr"] for rates in result["per_class"].values()] == pytest.approx([0.125, 0.25, 0.075])
    assert result["scores"]["kappa"] == pytest.approx(0.7)
    assert result["scores"]["mean_iou"] == pytest.approx(0.665501, abs=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_agrees_with_scikit_learn(score_pair, seed):
    rng = np.random.default_rng(seed)
    labels, grades = patches(rng, (150, 210), 3, 9), patches(rng, (150, 210), 3, 5)
    prediction = np.where(rng.random(labels.shape) < 0.7, labels, patches(rng, labels.shape, 4, 4) - 1)
    result = score_pair({"path": prediction, "nodata": 0}, {"path": labels, "grades": grades}, block=64)
    truth = {
        "y_true": labels.ravel(),
        "sample_weight": np.array([0, 2 / 3, 1 / 2, 1 / 3])[grades.ravel()] / 32**2,
    }
    both = truth | {"y_pred": prediction.ravel()}
    matrix = metrics.confusion_matrix(**both, labels=[1, 2, 3, 0])[:3]
    np.testing.assert_allclose(result["confusion"]["weighted"], matrix, rtol=1e-11)
    by_class = {"labels": [1, 2, 3], "average": "macro"}
    expected = {
        "accuracy": metrics.accuracy_score(**both),
        "kappa": metrics.cohen_kappa_score(labels.ravel(), prediction.ravel(), sample_weight=truth["sample_weight"]),
        "mcc": metrics.matthews_corrcoef(**both),
        "mean_gcr": metrics.recall_score(**both, **by_class),
        "mean_iou": metrics.jaccard_score(**both, **by_class),
        "mean_dice": metrics.f1_score(**both, **by_class),
    }
    assert {key: result["scores"][key] for key in expected} == pytest.approx(expected, rel=1e-11)


@pytest.mark.parametrize("classes", [1, 3])
def test_a_perfect_prediction_gets_exactly_the_best_values(score_pair, classes):
    from segeval_dist.measures import SCORES

    rng = np.random.default_rng(1)
    labels = patches(rng, (90, 70), classes, 7)
    expert = {"path": labels, "grades": patches(rng, labels.shape, 3, 3)}
    scores = score_pair(labels, expert, block=32, measures="all")["scores"]
    defined = {key: value for key, value in scores.items() if value is not None and not key.endswith("_peak")}
    assert defined == {key: SCORES[key].best for key in defined}
    assert {"kappa", "mcc", "fd", "mean_ecr", "hd95", "boundary_f", "adjusted_rand", "vi", "mean_e_measure"} <= set(
        defined
    )


def test_a_miss_is_the_worst_value_and_an_unused_class_is_null(score_pair):
    result = score_pair(*maps_with([[0, 5, 0], [0, 0, 0], [0, 0, 0]]))
    assert result["per_class"] == {
        "a": {"gcr": 0, "ecr": 0.5, "precision": 0, "iou": 0, "dice": 0},
        "b": {"gcr": None, "ecr": None, "precision": 0, "iou": 0, "dice": 0},
        "c": dict.fromkeys(["gcr", "ecr", "precision", "iou", "dice"]),
    }
    assert result["scores"]["mcc"] == result["scores"]["kappa"] == 0


@pytest.mark.parametrize(("rule", "accuracy", "unclassified"), [("error", 0.25, 3), ("ignore", 1, 0)])
def test_unclassified_pixels(score_pair, rule, accuracy, unclassified):
    result = score_pair({"path": np.array([[1, 0, 0, 0]]), "nodata": 0}, np.ones((1, 4), int), unclassified=rule)
    assert result["scores"]["accuracy"] == accuracy
    assert result["confusion"]["pixels"][0] == [1, 0, 0, unclassified]
    assert result["scores"]["coverage"] == 0.25


def test_real_side_scan_strips_give_their_authors_matrix(score, tmp_path):
    def stored(kind, strip):
        pixels = np.asarray(Image.open(shared("nnsss") / kind / f"{strip}.png").convert("L"))
        return write_zarr(tmp_path / f"{kind}-{strip}.zarr", pixels, (64, 500))

    images = {
        strip: {
            "predictions": {"cnn": {"path": stored("cnn", strip), "offset": [0, 0]}},
            "experts": {"authors": stored("labels", strip)},
        }
        for strip in ("TRAN08", "TRAN09")
    }
    result = score(classes={127: "rock", 0: "other", 255: "ripple"}, unclassified="ignore", images=images)
    matrix = [row[:3] for row in result["models"]["cnn"]["confusion"]["pixels"]]
    assert matrix == [[119551, 11901, 852], [12486, 231107, 785], [2826, 12094, 23730]]
