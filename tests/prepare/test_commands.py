"""`init`, `check` and `convert`."""

from pathlib import Path

import numpy as np
import pytest
import yaml
import zarr
from affine import Affine
from shapely import Point, box

from segeval_dist.cli import main
from tests.support.formats import NORTH_UP, UTM, geotiff, on_grid, picture, vector
from tests.support.helpers import assert_close, halves, patches, write_campaign, write_zarr


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        code = main(line.split())
        shown = capsys.readouterr()
        assert code == status, shown.err
        return shown.out + shown.err

    return run


def polygons(name="drawn.gpkg", **fields):
    shapes = [on_grid(shape) for shape in (box(0, 0, 50, 40), box(50, -5, 90, 40), box(45, 35, 60, 60))]
    return vector(name, shapes, **{"substrate": ["Rock", "sand", "Sand"], "note": ["a", "b", "c"]} | fields)


def test_init_pairs_folders_into_a_campaign_that_scores(command, score):
    for name in ("01", "02"):
        for folder, file in [("masks", f"mask_{name}.png"), ("unet", f"{name}-out.png"), ("sonar", f"{name}.png")]:
            Path("survey", folder).mkdir(parents=True, exist_ok=True)
            picture(Path("survey", folder, file), halves(int(name) * 10))
    assert "Read it through" in command("init survey")
    result = score("campaign.yaml")
    assert (list(result["run"]["inputs"]), result["models"]["unet"]["scores"]["accuracy"]) == (["01", "02"], 1)
    assert "already exists" in command("init survey", 2)


def test_init_marks_what_it_cannot_know(command, score):
    polygons(confidence=["high", "low", "high"])
    geotiff("cnn.tif", halves(50) * 10)
    assert "'?' is not" in command("init --expert drawn.gpkg --prediction cnn.tif --out new/c.yaml")
    draft = yaml.safe_load(Path("new/c.yaml").read_text())
    model, expert = draft["images"]["image"]["predictions"]["cnn"], draft["images"]["image"]["experts"]["drawn"]
    assert (draft["classes"], model["classes"]) == ({1: "Rock", 2: "sand"}, {10: "?", 20: "?"})
    assert (expert["field"], expert["grades"]) == (
        "substrate",
        {"field": "confidence", "classes": {"high": "?", "low": "?"}},
    )
    model["classes"], expert["grades"]["classes"] = {10: "Rock", 20: "sand"}, {"high": "sure", "low": "not sure"}
    assert score(write_campaign(Path("new"), **draft))["models"]["cnn"]["scores"]["accuracy"] > 0.8


def test_init_gives_grades_to_their_expert_and_notes_a_fill_value(command):
    for name in ("cnn", "expert-a", "expert-b"):
        write_zarr(f"{name}.zarr", np.pad(halves(50), 4))
    write_zarr("expert-b-grades.zarr", np.pad(halves(9), 4))
    assert "0 is a fill value" in command("init")
    draft = yaml.safe_load(Path("campaign.yaml").read_text())
    assert list(draft["classes"]) == [1, 2]
    assert draft["images"]["image"]["experts"]["expert-b"]["grades"] == "expert-b-grades.zarr"


def mixed_campaign(folder):
    rng = np.random.default_rng(0)
    geotiff("cnn.tif", patches(rng, (70, 60), 3, 4) - 1, NORTH_UP @ Affine.scale(1.7), nodata=0)
    geotiff("sonar.tif", rng.random((100, 100), "f4"))
    picture("mask.png", np.array([[0, 0, 0], [255, 0, 0], [0, 0, 255]], "u1")[halves(40)])
    polygons(g=[1, None, 3])
    vector("grabs.gpkg", [on_grid(Point(5, 5)), on_grid(Point(70, 5))], c=["rock", "rock"])
    experts = {
        "../a": {
            "path": "drawn.gpkg",
            "field": "substrate",
            "grades": {"field": "g"},
            "default_grade": "moderately sure",
        },
        "b": {"path": "mask.png", "classes": {"red": "rock", "blue": "sand"}},
        "c": "grabs.gpkg",
    }
    predictions = {"cnn": {"path": "cnn.tif", "classes": {1: "rock", 2: "sand"}}, "absent": None}
    images = {
        "line/1": {"sonar": "sonar.tif", "predictions": predictions, "experts": experts},
        "new": {"predictions": predictions},
    }
    return write_campaign(folder, classes={0: "rock", 300: "sand"}, tile=8, images=images)


def test_check_shows_grids_values_nodata_overlap_and_size(command, tmp_path):
    mixed_campaign(tmp_path)
    shown = command("check campaign.yaml")
    for part in [
        "line/1: a grid of 105 × 100 cells of 0.5 × 0.5 in EPSG:32630",
        "70 × 60 cells of 0.85 × 0.85",
        "'#0000ff' = sand (6,000), '#ff0000' = rock (4,000)",
        "nodata:  0 (",
        "covers 95% of the grid (warped)",
        "25 pixels where classes overlap",
        "sand (2), rock (1)",
        "new: no expert",
        "in 1 block.",
        "No problem found",
    ]:
        assert part in shown


def test_check_counts_unwritten_chunks_without_reading_them(command, tmp_path):
    zarr.create_array("a.zarr", shape=(10**5, 10**5), chunks=(2048, 2048), dtype="u1")[:10, :10] = 1
    write_campaign(
        tmp_path, classes={1: "a"}, images={"i": {"predictions": {"m": "a.zarr"}, "experts": {"e": "a.zarr"}}}
    )
    assert "0 (9,999,999,900)" in command("check campaign.yaml")


def test_check_reports_every_problem(command, tmp_path):
    picture("narrow.png", halves(5, (100, 90)))
    picture("stray.png", halves(5) * 7)
    picture("good.png", halves(5))
    images = {
        name: {"predictions": {"m": f"{name}.png"}, "experts": {"e": "good.png"}}
        for name in ("narrow", "stray", "gone")
    }
    write_campaign(tmp_path, classes={1: "a", 2: "b"}, images=images)
    shown = command("check campaign.yaml", 2)
    assert all(part in shown for part in ("100 × 90", "14 (9,500), 7 (500)", "gone.png: there is no such file"))


def test_a_converted_campaign_gives_the_same_result(command, score, tmp_path):
    before = score(mixed_campaign(tmp_path))
    command("convert campaign.yaml --out zarr")
    after = score("zarr/campaign.yaml")
    assert_close(after["models"], before["models"])
    assert after["run"]["unlabelled_images"] == ["new"]
    assert {layer["placement"] for layer in after["run"]["inputs"]["line/1"]["layers"]} == {"aligned", "points"}
    arrays = [zarr.open_array(path, mode="r") for path in Path("zarr").glob("*/*.zarr")]
    assert len(arrays) == 5
    assert {(array.shape, type(array.compressors[-1]).__name__) for array in arrays} == {((105, 100), "Crc32cCodec")}
    assert "already exists" in command("convert campaign.yaml --out zarr", 2)
    command("convert campaign.yaml --only cnn --out one")
    assert [path.name for path in Path("one").glob("*/*")] == ["prediction-cnn.zarr"]


def test_converting_one_file(command):
    geotiff("cnn.tif", halves(50) - 1)
    assert "1: Rock\n2: sand" in command(f"convert {polygons()} --field substrate --grid cnn.tif --out e.zarr")
    written = zarr.open_array("e.zarr", mode="r")
    assert (written.shape, written[0, 49], written[0, 50], written[99, 99]) == ((100, 100), 1, 2, 0)
    assert written.attrs["spatial:transform"] == list(NORTH_UP[:6])
    command(f"convert cnn.tif --resolution 1 --grid-crs {UTM} --out p.zarr")
    np.testing.assert_array_equal(zarr.open_array("p.zarr", mode="r"), halves(25, (50, 50)) - 1)


def test_a_large_layer_is_converted_chunk_by_chunk(command):
    pixels = patches(np.random.default_rng(0), (4200, 2100), 4, 90) - 1
    command(f"convert {geotiff('big.tif', pixels, nodata=0, compress='deflate')} --out big.zarr")
    written = zarr.open_array("big.zarr", mode="r")
    assert (written.chunks, written.dtype) == ((2048, 2048), np.uint8)
    np.testing.assert_array_equal(written, pixels)


def test_a_failed_conversion_leaves_nothing(command, tmp_path):
    np.save("half.npy", halves(5) / 2)
    assert "0.5" in command("convert half.npy --out half.zarr", 2)
    assert [path.name for path in tmp_path.iterdir()] == ["half.npy"]
