import json
import subprocess
import sys

import pytest

from segeval_dist.cli import main
from tests.support.helpers import halves, segeval, write_campaign, write_zarr


@pytest.fixture
def survey(tmp_path):
    for name, column in [("cnn", 51), ("a", 50), ("b", 52)]:
        write_zarr(tmp_path / f"{name}.zarr", halves(column))
    image = {"predictions": {"cnn": "cnn.zarr"}, "experts": {"a": "a.zarr"}}
    return write_campaign(tmp_path, classes={1: "rock", 2: "sand"}, images={"line": image})


def test_help_imports_nothing_heavy():
    shown = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "segeval_dist", "--help"], capture_output=True, text=True
    )
    assert "evaluate" in shown.stdout
    assert not any(name in shown.stderr for name in ("numpy", "dask", "prefect", "pydantic"))


def test_evaluate_prints_a_summary_and_stores_nothing_else(survey, tmp_path):
    done = segeval("evaluate", survey, "--out", tmp_path / "out", SEGEVAL_HOME=str(tmp_path / "home"))
    assert (done.returncode, done.stderr) == (0, "")
    assert "0.929" in done.stdout
    assert json.loads((tmp_path / "out/result.json").read_text())["classes"] == ["rock", "sand"]
    assert not (tmp_path / "home").exists()


def test_evaluate_without_a_campaign_file(survey, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    layers = "--prediction cnn.zarr --expert a.zarr --expert b.zarr"
    assert main(f"evaluate {layers} --nodata 0 --json --workers 1 --block 32".split()) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["classes"] == ["1", "2"]
    assert list(result["models"]["cnn"]["by_expert"]) == ["a", "b"]
    assert result["models"]["cnn"]["scores"]["wdc"] == pytest.approx(0.928603, abs=1e-6)


def test_bad_input_found_on_a_worker_exits_2_with_one_line(survey, tmp_path):
    (tmp_path / "cnn.zarr/c/1/1").write_bytes(b"torn")
    done = segeval("evaluate", survey, "--out", tmp_path / "out")
    assert (done.returncode, done.stdout) == (2, "")
    assert "cnn.zarr/c/1/1: this chunk is torn" in done.stderr and done.stderr.count("\n") == 1
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("evaluate nowhere.yaml", "nowhere.yaml: No such file"),
        ("run nowhere.yaml", "nowhere.yaml: No such file"),
        ("evaluate", "either a campaign file"),
        ("evaluate campaign.yaml --expert a.zarr", "either a campaign file"),
        ("evaluate campaign.yaml --block 0", "block side"),
        ("evaluate campaign.yaml --workers 0", "at least 1"),
        ("evaluate campaign.yaml --out campaign.yaml", "cannot write"),
        ("evaluate --prediction cnn.zarr --expert a.zarr --nodata x", "'x' is not a number"),
        ("demo .", "would overwrite"),
    ],
)
def test_bad_arguments_exit_2(survey, tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    assert main(arguments.split()) == 2
    assert message in capsys.readouterr().err


def test_measures_lists_the_catalogue(capsys):
    assert main(["measures", "distance"]) == 0
    assert "hd95" in (shown := capsys.readouterr().out) and "kappa" not in shown
    assert main(["measures", "--json"]) == 0
    entries = {entry["key"]: entry for entry in json.loads(capsys.readouterr().out)}
    assert (entries["vi"]["range"], entries["vi"]["best"], entries["vi"]["combined"]) == ([0, None], 0, "averaged")
    assert all(entry["source"] and entry["meaning"] for entry in entries.values())


def test_a_map_and_its_sonar_are_scored_without_an_expert(survey, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["evaluate", "--prediction", "cnn.zarr", "--sonar", "cnn.zarr"]) == 0
    assert "zeboudj" in (shown := capsys.readouterr().out) and "0 experts" in shown
