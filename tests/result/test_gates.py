"""Gates without a history: their rules, their targets and their mistakes."""

import json

import jsonschema
import pytest

from segeval_dist import Campaign, GateFailed, InputError, evaluate
from segeval_dist.result.schema import result_schema
from tests.support.helpers import halves, write_lines


def outcomes(gates, **keys):
    layers = {"predictions": {"good": halves(50), "poor": halves(70)}, "experts": {"a": halves(50), "b": halves(50)}}
    keys = {"classes": {1: "rock", 2: "sand"}, "images": {"line": layers}} | keys
    result = evaluate(Campaign(gates=gates, **keys)).to_dict()
    jsonschema.validate(result, result_schema())
    return [(gate["model"] or gate["expert"], gate["class"], gate["passed"]) for gate in result["gates"]]


def test_each_model_and_class_is_judged():
    assert outcomes({"accuracy": {"min": 0.9}}) == [("good", None, True), ("poor", None, False)]
    assert outcomes({"accuracy": {"min": 0.8, "max": 0.8, "models": "poor"}}) == [("poor", None, True)] * 2
    assert outcomes({"gcr": {"min": 0.7, "models": ["poor"]}}) == [("poor", "rock", True), ("poor", "sand", False)]
    several = [{"classes": "sand", "max": 0.3}, {"classes": "rock", "max": 0.1, "models": "poor"}]
    assert outcomes({"ecr": several}) == [("good", "sand", True), ("poor", "sand", True), ("poor", "rock", False)]


def test_the_experts_scores():
    gates = {"alpha": {"min": 0.9}, "auto_conflict": {"max": 0}}
    assert outcomes(gates, measures="experts") == [(None, None, True), ("a", None, False), ("b", None, False)]


@pytest.mark.parametrize("rule", ["min", "max", "max_drop"])
def test_a_gate_on_a_null_score_fails(rule):
    classes = {1: "rock", 2: "sand", 3: "mud"}
    assert outcomes({"gcr": {rule: 0, "classes": "mud", "models": "good"}}, classes=classes) == [("good", "mud", False)]
    assert outcomes({"zeboudj": {rule: 0, "models": "good"}}, measures="all") == [("good", None, False)]


@pytest.mark.parametrize(
    ("gates", "message"),
    [
        ({"mean_gcrr": {"min": 0.5}}, "Did you mean 'mean_gcr'"),
        ({"mean_gcr": 0.5}, "needs its rule"),
        ({"mean_gcr": None}, "needs its rule"),
        ({"mean_gcr": []}, "must not be empty"),
        ({"mean_gcr": {"models": "good"}}, "needs `min`"),
        ({"mean_gcr": {"minimum": 0.5}}, "unknown key"),
        ({"mean_gcr": {"min": "0,5"}}, "decimal point"),
        ({"mean_gcr": {"min": "nan"}}, "finite"),
        ({"mean_gcr": {"min": 0.9, "max": 0.5}}, "no score could pass"),
        ({"mean_gcr": {"max_drop": 2}}, "not as 60"),
        ({"mean_gcr": {"max_drop": -0.1}}, "too small"),
        ({"mean_gcr": {"min": 0.5, "classes": "rock"}}, "not per class"),
        ({"gcr": {"min": 0.5, "classes": "rok"}}, "Did you mean 'rock'"),
        ({"gcr": {"min": 0.5, "models": "god"}}, "Did you mean 'good'"),
        ({"hd95": {"max": 5}}, "Add `distance`"),
        ({"wdc_peak": {"min": 0.5}}, "cannot be gated"),
    ],
)
def test_mistakes(gates, message):
    with pytest.raises(InputError, match=message):
        outcomes(gates)


def test_evaluate_exits_3_after_writing_the_result(tmp_path, command):
    campaign = write_lines(tmp_path, {"line": 10}, gates={"accuracy": {"min": 0.90004, "max_drop": 0}})
    done = command("evaluate", campaign, "--out", tmp_path / "out")
    assert done.returncode == 3 and "only `segeval run` checks it" in done.stdout
    assert "accuracy of cnn is 0.90000, and must be at least 0.90004." in done.stderr
    assert [gate["passed"] for gate in json.loads((tmp_path / "out/result.json").read_text())["gates"]] == [False, None]
    with pytest.raises(GateFailed, match="1 of 1 gate failed"):
        evaluate(campaign).check_gates()
