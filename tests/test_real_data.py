"""Other people's files, scored as they are. Their sources and known answers are in that folder's README."""

import json
import re

import numpy as np
import pytest
import rasterio
import zarr
from PIL import Image

from segeval_dist import InputError
from tests.support.helpers import ROOT, shared


def matrix(section):
    return np.array(section["confusion"]["pixels"])


def test_nnsss_gives_its_authors_matrix(score):
    folder = shared("nnsss")
    image = {
        "sonar": folder / "sonar/{image}.png",
        "predictions": {"cnn": {"path": folder / "cnn/{image}.png", "offset": [0, 0]}},
        "experts": {"authors": folder / "labels/{image}.png"},
    }
    result = score(classes={127: "rock", 0: "other", 255: "ripple"}, unclassified="ignore", images={"each": image})
    strips = result["models"]["cnn"]["by_image"]
    assert len(strips) == 10
    held_out = matrix(strips["TRAN08"]) + matrix(strips["TRAN09"])
    assert held_out[:, :3].tolist() == [[119551, 11901, 852], [12486, 231107, 785], [2826, 12094, 23730]]


def test_gval_gives_the_exactly_warped_counts(score_pair):
    folder = shared("gval")
    candidate = {"path": folder / "candidate_map_two_class_categorical.tif", "classes": {1: "dry", 2: "flooded"}}
    result = score_pair(candidate, folder / "benchmark_map_two_class_categorical.tif", classes={0: "dry", 2: "flooded"})
    counts = matrix(result)
    np.testing.assert_allclose(counts[:, :2], [[10_345_011, 512_598], [639_515, 2_473_117]], atol=20, rtol=0)
    assert counts[:, 2].sum() == pytest.approx(1000, abs=20)


SUBSTRATES = dict(enumerate(["Bedrock", "Boulder", "Cobble", "Pebble", "Gravel", "Sand", "Silt/Clay", "Other"], 1))


def test_cuyahoga_points_against_polygons(score_pair):
    path = shared("cuyahoga") / "cuyahoga.gpkg"
    polygons = {"path": path, "layer": "sonar_polygons", "field": "substrate"}
    points = {"path": path, "layer": "ground_truth_points", "field": "domSub"}
    counts = matrix(score_pair(polygons, points, classes=SUBSTRATES, unclassified="ignore", grid={"resolution": 0.25}))
    assert counts.trace() == 76 and counts.sum() in (181, 182)


def test_nlcd_two_legends_and_two_names_for_one_crs(score):
    folder = shared("nlcd")
    groups = dict(
        enumerate(["water", "developed", "barren", "forest", "shrubland", "herbaceous", "cultivated", "wetlands"], 1)
    )
    fine = {11: 1, 21: 2, 22: 2, 23: 2, 31: 3, 41: 4, 42: 4, 43: 4, 52: 5, 71: 6, 81: 7, 82: 7, 90: 8, 95: 8}
    detailed = {"path": folder / "nlcd2011.tif", "classes": {code: groups[group] for code, group in fine.items()}}
    result = score(
        classes=groups, images={"i": {"predictions": {"m": detailed}, "experts": {"e": folder / "nlcd.tif"}}}
    )
    with rasterio.open(folder / "nlcd.tif") as drawn, rasterio.open(folder / "nlcd2011.tif") as predicted:
        expected = np.zeros((8, 9), int)
        np.add.at(expected, (drawn.read(1) - 1, np.vectorize(fine.get)(predicted.read(1)) - 1), 1)
    assert matrix(result["models"]["m"]).tolist() == expected.tolist()
    assert {layer["placement"] for layer in result["run"]["inputs"]["i"]["layers"]} == {"aligned"}


def test_bubil_in_mixed_png_modes(score):
    folder = shared("bubil")
    experts = {path.name: {"path": path / "seg_{image}.png"} for path in (folder / "ExpertsAnnotations").iterdir()}
    keys = {"classes": {0: "cell", 255: "background"}}
    keys["images"] = {"each": {"predictions": {"gold": folder / "GoldStandard/seg_{image}.png"}, "experts": experts}}
    with pytest.raises(InputError, match=r"Person5_Amira/seg_B04.png: the value 24 .*: 24 \(1\)\.$"):
        score(**keys)
    experts["Person5_Amira"]["classes"] = {0: "cell", 24: "cell", 255: "background"}
    by_expert = score(**keys)["models"]["gold"]["by_expert"]
    assert by_expert["Person2_Amira"]["scores"]["accuracy"] == by_expert["Person2_ImageJ"]["scores"]["wdc"] == 1

    def cells(owner):
        return np.concatenate(
            [np.asarray(Image.open(file).convert("L")).ravel() < 128 for file in sorted(owner.glob("*.png"))]
        )

    gold = cells(folder / "GoldStandard")
    for name, section in by_expert.items():
        assert matrix(section).trace() == (cells(folder / "ExpertsAnnotations" / name) == gold).sum()


def test_ome_zarr_planes_and_levels(score_pair):
    volume, plate = (
        shared("ome_zarr") / "6001240_labels_v0.5.zarr",
        shared("ome_zarr") / "plate_ones_mip.zarr/B/03/0/labels",
    )
    with pytest.raises(InputError, match=r"`plane: \{z: 0\}`"):
        score_pair(volume, volume, classes=None)
    planes = zarr.open_array(volume / "labels/0/0", mode="r")[0, 118:120]
    layers = ({"path": volume, "plane": {"z": z}, "nodata": 0} for z in (119, 118))
    assert matrix(score_pair(*layers, classes=None)).trace() == ((planes[0] == planes[1]) & (planes[0] > 0)).sum() > 0
    full, half = (zarr.open_array(plate / f"organoids/{level}", mode="r")[0] for level in (0, 1))
    result = score_pair(
        {"path": plate, "variable": "organoids/1", "nodata": []}, {"path": plate, "nodata": []}, classes=None
    )
    assert matrix(result).trace() == (full == half.repeat(2, 0).repeat(2, 1)).sum()


def test_the_worked_page_on_five_experts_gives_its_figures(score, tmp_path):
    page = (ROOT / "docs/experts.md").read_text()
    (tmp_path / "bubil").symlink_to(shared("bubil"))
    (tmp_path / "cells.yaml").write_text(page.split("```yaml\n")[1].partition("```")[0])
    experts = score(tmp_path / "cells.yaml")["experts"]
    kappas, ceiling = [pair["expert_kappa"] for pair in experts["pairs"]], experts["ceiling"]
    assert f"`alpha` of {experts['alpha']:.3f}" in page and f"from {min(kappas):.3f} to {max(kappas):.3f}" in page
    for scores in (ceiling["scores"], ceiling["models"]["gold"]):
        assert "| {mean_iou:.3f} | {wdc:.3f} | {fd:.3f} |".format(**scores) in page


def documented_nnsss(folder):
    text = (ROOT / "docs/fusion.md").read_text()
    for name in ("sonar", "labels", "cnn"):
        (folder / name).symlink_to(shared("nnsss") / name)
    (folder / "nnsss.yaml").write_text(re.findall(r"```yaml\n(.*?)```", text, re.DOTALL)[0])
    return text


def test_martins_protocol_on_nnsss_gives_the_documented_table(tmp_path, command, monkeypatch):
    text = documented_nnsss(tmp_path)
    monkeypatch.chdir(tmp_path)
    for line in re.findall(r"```sh\n(.*?)```", text, re.DOTALL)[-1].replace("\\\n", "").splitlines():
        assert command(*line.split()[1:]).returncode == 0
    result = json.loads((tmp_path / "results/result.json").read_text())
    assert list(result["run"]["inputs"]) == ["TRAN08", "TRAN09"] and len(result["models"]) == 8
    for name, model in result["models"].items():
        cells = re.search(rf"^\| {name} \|(.*)", text, re.MULTILINE)[1].split("|")
        # Training rounds differently from one processor to another.
        found = [model["scores"][key] for key in ("mean_gcr", "mean_iou", "accuracy")]
        assert found == pytest.approx([float(cells[at]) for at in (0, 2, 3)], abs=0.03), name


def test_the_audit_of_nnsss_gives_the_documented_table(tmp_path, command):
    documented_nnsss(tmp_path)
    scores = json.loads(command("audit", tmp_path / "nnsss.yaml", "--json").stdout)["scores"]
    rows = dict(
        re.findall(r"^\| `(\w+)` \| (\d+% \| \S+ \| \S+) ", (ROOT / "docs/choosing.md").read_text(), re.MULTILINE)
    )
    for key, own in scores.items():
        cells = ("-" if own[name] is None else f"{own[name]:.0%}" for name in ("generic", "noise", "swapped"))
        assert " | ".join(cells) in ([rows[key]] if key in rows else ["0% | 0% | 0%", "0% | 0% | -"]), key
