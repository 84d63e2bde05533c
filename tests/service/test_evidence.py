"""Nights on which data are lost, and nights that only look so."""

import json
import os
import shutil
from dataclasses import dataclass

import jsonschema
import numpy as np
import pytest
import shapely
from affine import Affine

from segeval_dist import InputError, Result, evaluate
from segeval_dist.result.schema import result_schema
from tests.support.formats import NORTH_UP, geotiff, on_grid, vector
from tests.support.helpers import halves, patches, write_campaign, write_zarr

TRUTH = np.tile(halves(10, (40, 20)), 2)
DROP = {"accuracy": {"max_drop": 0.01}}


def flipped(rows, labels=TRUTH):
    """Wrong in these rows."""
    wrong = labels.copy()
    wrong[rows] = 3 - wrong[rows]
    return wrong


def blanked(rows, labels=TRUTH):
    gaps = labels.copy()
    gaps[rows] = 0
    return gaps


@dataclass
class Survey:
    """Lines whose files a pattern finds. Each layer has a folder."""

    folder: object

    def save(self, layer, line, pixels):
        (self.folder / layer).mkdir(exist_ok=True)
        np.save(self.folder / layer / f"{line}.npy", pixels)

    def campaign(self, models=("cnn",), experts=("anna",), written_out=None, **keys):
        def layers(names):
            return {name: {"path": f"{name.partition('_')[0]}/{{image}}.npy", "nodata": 0} for name in names}

        images = {"each": {"predictions": layers(models), "experts": layers(experts)}} | (written_out or {})
        keys = {"name": "bay", "classes": {1: "rock", 2: "sand"}, "gates": DROP, "intervals": False} | keys
        return write_campaign(self.folder, **keys, images=images)


@pytest.fixture
def survey(tmp_path):
    survey = Survey(tmp_path)
    for line in ("north", "south"):
        for layer, pixels in (("cnn", TRUTH), ("anna", TRUTH), ("strict", flipped(np.s_[:20]))):
            survey.save(layer, line, pixels)
    return survey


def lost(result):
    return [tuple(filter(None, loss.values())) for loss in result["run"]["evidence"]["lost"]]


def changed(result):
    return [tuple(filter(None, change.values())) for change in result["run"]["evidence"]["changed"]]


def passed(result):
    return all(gate["passed"] for gate in result["gates"])


def zarr_campaign(folder, classes, **keys):
    images = {"line": {"predictions": {"cnn": "cnn.zarr"}, "experts": {"anna": "anna.zarr"}}}
    return write_campaign(folder, name="bay", classes=classes, gates=DROP, images=images, **keys)


def lose_southern_chunks(store):
    for row in ("2", "3"):
        shutil.rmtree(store / "c" / row)


@pytest.mark.parametrize("first_code", [1, 0], ids=["fill is no class", "fill is a class"])
def test_of_three_nights_only_the_half_copied_one_fails(history, run, command, tmp_path, first_code):
    campaign = zarr_campaign(tmp_path, {first_code: "rock", first_code + 1: "sand"})

    def copy_whole():
        write_zarr(tmp_path / "anna.zarr", TRUTH - 1 + first_code, (10, 20), fill_value=0)
        write_zarr(tmp_path / "cnn.zarr", flipped(np.s_[30:]) - 1 + first_code, (10, 20), fill_value=0)

    copy_whole()
    first = run(campaign)
    lose_southern_chunks(tmp_path / "anna.zarr")
    lose_southern_chunks(tmp_path / "cnn.zarr")
    second = run(campaign, out=str(tmp_path / "out"))
    copy_whole()
    third = run(campaign)
    assert [night["gates"][0]["value"] for night in (first, second, third)] == [0.75, 1, 0.75]
    assert [own.state for own in history.runs()] == ["passed", "gate_failed", "passed"]
    assert lost(second)[-1] == ("labels", "line", "anna", 0.5) and third["gates"][0]["baseline"]["run"] == 1
    jsonschema.validate(second, result_schema())
    assert Result(second).summary.verdicts[0].startswith("Evidence is lost")
    assert "The expert 'anna' has lost labels: 50% in line." in Result(second).summary.verdicts[1:3]
    assert "Run 2 had lost evidence" in command("diff", 1, 2).stdout
    report = (tmp_path / "out/report.html").read_text()
    assert report.index("has lost labels: 50% in line") < report.index("<h2>Verdict")
    assert "lost labels" in history.run(2).error and "gate failed (evidence lost)" in command("history").stdout


@pytest.mark.parametrize("unclassified", ["ignore", "error"])
def test_a_blank_map_is_a_loss(survey, night, unclassified):
    campaign = survey.campaign(unclassified=unclassified, gates={"accuracy": {"min": 0.1}})
    night(campaign)
    survey.save("cnn", "south", TRUTH * 0)
    result = night(campaign)
    assert lost(result) == [("classified", "south", "anna", "cnn", 1)] and not passed(result)
    assert "1 of 1 gate failed, as evidence is lost." in str(Result(result))


def test_an_empty_folder_names_its_expert_until_the_baseline_is_reset(survey, night, command):
    campaign = survey.campaign(experts=("anna", "strict"))
    night(campaign)
    shutil.rmtree(survey.folder / "strict")
    (survey.folder / "strict").mkdir()
    for _ in range(2):
        assert "The files of the expert 'strict' are gone for north, south." in str(Result(night(campaign)))
    assert "The expert 'strict' has no file for any image." in str(evaluate(campaign))
    command("reset-baseline", "bay")
    assert passed(night(campaign))


def test_the_files_of_a_line_or_of_an_unlabelled_map_are_missed(survey, night):
    survey.save("cnn", "unlabelled", TRUTH)
    survey.save("old", "unlabelled", TRUTH)
    for line in ("north", "south"):
        survey.save("old", line, TRUTH)
    night(campaign := survey.campaign(models=("cnn", "old")))
    for file in (*survey.folder.glob("*/south.npy"), survey.folder / "old/unlabelled.npy"):
        file.unlink()
    assert lost(night(campaign)) == [("image_files", "south"), ("model_files", "unlabelled", "old")]


def test_a_gated_model_may_not_be_renamed_but_another_may_go(survey, night):
    night(survey.campaign(models=("cnn", "cnn_old"), gates={"accuracy": {"max_drop": 0.01, "models": "cnn"}}))
    result = night(survey.campaign())
    assert passed(result) and changed(result) == [("model_taken_out", "cnn_old")]
    result = night(survey.campaign(models=["cnn_v2"]))
    assert lost(result) == [("gated_model", "cnn")] and not passed(result)


def test_a_slow_loss_fails_once_it_passes_five_percent(survey, night):
    campaign, outcomes = survey.campaign(), []
    for rows in (0, 1, 2, 3, 2):
        survey.save("anna", "north", blanked(np.s_[:rows]))
        outcomes.append(passed(night(campaign)))
    assert outcomes == [True, True, True, False, True]


def test_without_gates_a_loss_is_said_and_is_no_baseline(survey, night, history):
    night(survey.campaign(gates={}))
    survey.save("anna", "north", blanked(np.s_[:20]))
    assert lost(night(survey.campaign(gates={}))) == lost(night(survey.campaign(gates={}))) != []
    assert [(own.state, own.caveat) for own in history.runs(limit=1)] == [("passed", "evidence lost")]
    assert [own.id for own in history.baselines("bay")] == [1]


@pytest.mark.parametrize("half_copied", [["anna"], ["cnn"], ["anna", "cnn"]])
def test_a_line_that_arrives_half_copied_is_no_drop_once_whole(survey, night, half_copied):
    campaign = survey.campaign(unclassified="ignore")
    night(campaign)
    whole = {"anna": TRUTH, "cnn": flipped(np.s_[20:30])}
    for layer, pixels in whole.items():
        survey.save(layer, "new", blanked(np.s_[20:], pixels) if layer in half_copied else pixels)
    assert passed(night(campaign))
    for layer, pixels in whole.items():
        survey.save(layer, "new", pixels)
    result = night(campaign)
    assert passed(result) and changed(result) == [("grown", "new")]
    survey.save("cnn", "new", flipped(np.s_[18:40]))
    assert night(campaign)["gates"][0]["baseline"] == pytest.approx(
        {"run": 3, "images": 3, "then": 11 / 12, "now": 49 / 60, "drop": 0.1}
    )


def test_a_half_copied_store_whose_fill_is_a_class_is_no_baseline_for_the_whole(night, tmp_path):
    campaign = zarr_campaign(tmp_path, {0: "rock", 1: "sand"})
    for is_whole in (False, True):
        for name, pixels in (("anna", TRUTH), ("cnn", flipped(np.s_[30:]))):
            write_zarr(tmp_path / f"{name}.zarr", pixels - 1, (10, 20), fill_value=0)
            if not is_whole:
                lose_southern_chunks(tmp_path / f"{name}.zarr")
        result = night(campaign)
    assert passed(result) and changed(result) == [("grown", "line")]
    assert "No gate failed, but 1 of 1 gate had no earlier run to compare with" in str(Result(result))


def test_new_labels_do_not_hide_a_ruined_model(survey, night):
    survey.save("anna", "north", blanked(np.s_[:5]))
    night(survey.campaign())
    survey.save("anna", "north", TRUTH)
    survey.save("cnn", "north", flipped(np.s_[:20]))
    assert night(survey.campaign())["gates"][0]["baseline"]["drop"] > 0.2


def test_new_labels_do_not_hide_the_loss_of_a_rare_class(survey, night):
    rare = np.full((40, 40), 2, np.uint8)
    rare[20:22, :2] = 1
    campaign = survey.campaign(gates={"iou": {"max_drop": 0.1}})
    for labels, predicted in ((blanked(np.s_[:5], rare), rare), (rare, rare * 0 + 2)):
        survey.save("anna", "north", labels)
        survey.save("cnn", "north", predicted)
        result = night(campaign)
    assert result["gates"][0]["baseline"]["images"] == 2 and result["gates"][0]["baseline"]["drop"] > 0


def test_a_new_chunk_of_labels_does_not_hide_a_ruined_model(night, tmp_path):
    campaign, labels = zarr_campaign(tmp_path, {0: "rock", 1: "sand"}), TRUTH - 1
    for predicted in (labels.copy(), 1 - labels):
        write_zarr(tmp_path / "anna.zarr", labels, (10, 10), fill_value=0)
        write_zarr(tmp_path / "cnn.zarr", predicted)
        result, labels[0, 0] = night(campaign), 1
    assert result["gates"][0]["baseline"]["drop"] > 0.9


def test_chunks_that_leave_a_map_are_a_loss_but_a_better_model_may_store_fewer(night, tmp_path):
    campaign, labels = zarr_campaign(tmp_path, {0: "rock", 1: "sand"}), blanked(np.s_[20:], TRUTH - 1)
    write_zarr(tmp_path / "anna.zarr", labels, fill_value=0)
    write_zarr(tmp_path / "cnn.zarr", TRUTH - 1, (10, 20), fill_value=0)
    shutil.copytree(tmp_path / "cnn.zarr", tmp_path / "whole")
    results = []
    for _ in range(2):
        lose_southern_chunks(tmp_path / "cnn.zarr")
        results.append(night(campaign))
        shutil.copytree(tmp_path / "whole", tmp_path / "cnn.zarr", dirs_exist_ok=True)
        results.append(night(campaign))
    assert [passed(result) for result in results] == [True, True, False, True]
    assert lost(results[2]) == [("model_chunks", "line", "cnn", 0.5)]
    for predicted, is_good in ((labels, True), (TRUTH - 1, False)):
        write_zarr(tmp_path / "cnn.zarr", predicted, (10, 20), fill_value=0)
        assert (passed(result := night(campaign)), lost(result)) == (is_good, [])
    write_zarr(tmp_path / "cnn.zarr", labels * 0, (10, 20), fill_value=0)
    assert lost(night(campaign)) == []


@pytest.mark.parametrize("loss", ["inner chunks", "all of a class", "a new format"])
def test_other_ways_to_lose_labels_to_the_fill_value(night, tmp_path, loss):
    campaign, labels = zarr_campaign(tmp_path, {0: "rock", 1: "sand"}), TRUTH - 1
    write_zarr(tmp_path / "cnn.zarr", labels)
    layout = {"shards": (40, 40)} if loss == "inner chunks" else {"config": {"write_empty_chunks": True}}
    write_zarr(tmp_path / "anna.zarr", labels, (10, 20), fill_value=255 if loss == "a new format" else 0, **layout)
    night(campaign)
    first_row = 0 if loss == "all of a class" else 20
    write_zarr(tmp_path / "anna.zarr", blanked(np.s_[first_row:], labels), (10, 20), fill_value=0, **layout)
    assert lost(night(campaign)) == [("labels", "line", "anna", 1 - first_row / 40)]


def test_a_renamed_expert_is_known_by_the_files(survey, night):
    night(survey.campaign())
    survey.save("cnn", "south", flipped(np.s_[:4]))
    result = night(survey.campaign(experts=["anna_berg"]))
    assert changed(result) == [] and result["gates"][0]["baseline"]["drop"] == pytest.approx(0.05)
    survey.save("anna", "north", blanked(np.s_[:10]))
    assert lost(night(survey.campaign(experts=["anna_berg"]))) == [("labels", "north", "anna_berg", 0.25)]


def test_lines_that_a_move_left_behind_are_missed(survey, night):
    for layer in ("cnn", "anna"):
        survey.save(layer, "n", TRUTH)
    night(campaign := survey.campaign())
    (survey.folder / "new").mkdir()
    for layer in ("cnn", "anna"):
        survey.save(f"new/{layer}", "north", TRUTH)
    campaign.write_text(campaign.read_text().replace("path: ", "path: new/"))
    assert lost(night(campaign)) == [("image_files", "n"), ("image_files", "south")]


def test_a_rechunked_store_passes_unless_it_has_lost_labels_too(night, tmp_path):
    campaign, labels = zarr_campaign(tmp_path, {0: "rock", 1: "sand"}), TRUTH - 1
    write_zarr(tmp_path / "cnn.zarr", labels)
    results = []
    for chunks, keeps_empty in (((40, 40), False), ((10, 10), True), ((10, 10), False), ((10, 5), False)):
        write_zarr(tmp_path / "anna.zarr", labels, chunks, fill_value=0, config={"write_empty_chunks": keeps_empty})
        results.append(night(campaign))
    assert all(map(passed, results)) and changed(results[-1]) == [("rechunked", "line", "anna")]
    assert results[-1]["gates"][0]["baseline"] is not None
    labels[0, 15] = 0
    for keeps_empty, pixels in ((True, TRUTH - 1), (False, TRUTH - 1), (False, labels)):
        write_zarr(tmp_path / "anna.zarr", pixels, (10, 5), fill_value=0, config={"write_empty_chunks": keeps_empty})
        assert passed(night(campaign))
    labels = TRUTH - 1
    write_zarr(tmp_path / "anna.zarr", labels, (10, 20), fill_value=0)
    lose_southern_chunks(tmp_path / "anna.zarr")
    assert lost(night(campaign)) == [("labels", "line", "anna", 0.5)]


def test_what_the_user_takes_out_is_reported_once_and_hides_no_drop(survey, night):
    night(survey.campaign(experts=("anna", "strict")))
    # Against the strict expert alone the model scores far less than before, though it is no worse.
    result = night(survey.campaign(experts=["strict"], written_out={"south": {}}))
    assert passed(result) and result["gates"][0]["baseline"]["drop"] == 0
    assert changed(result) == [("expert_taken_out", "north", "anna"), ("image_taken_out", "south")]
    survey.save("cnn", "north", flipped(np.s_[20:22]))
    result = night(survey.campaign(experts=["strict"], written_out={"south": {}}))
    assert not passed(result) and lost(result) == changed(result) == []


def test_an_image_that_is_no_longer_written_out_is_no_loss(survey, night):
    survey.save("spare", "extra", TRUTH)
    extra = {"predictions": {"cnn": "spare/extra.npy"}, "experts": {"anna": "spare/extra.npy"}}
    night(survey.campaign(written_out={"extra": extra}))
    result = night(survey.campaign())
    assert passed(result) and changed(result) == [("image_taken_out", "extra")]


def test_experts_without_a_model_are_counted_too(survey, night):
    campaign = survey.campaign(models=(), experts=("anna", "strict"), measures="experts", gates={"alpha": {"min": -1}})
    night(campaign)
    survey.save("strict", "north", blanked(np.s_[:10]))
    assert lost(night(campaign, block=32)) == [("labels", "north", "strict", 0.25)]


def test_polygons_that_a_background_would_replace_are_missed(night, tmp_path):
    wrecks = [on_grid(shapely.box(at, 2, at + 4, 6)) for at in (2, 10)]
    geotiff(tmp_path / "cnn.tif", TRUTH)
    expert = {"path": "wrecks.gpkg", "background": "sand"}
    images = {"line": {"predictions": {"cnn": "cnn.tif"}, "experts": {"anna": expert}}}
    campaign = write_campaign(tmp_path, classes={1: "rock", 2: "sand"}, gates=DROP, images=images)
    for count in (2, 1):
        vector(tmp_path / "wrecks.gpkg", wrecks[:count], seabed=["rock"] * count)
        result = night(campaign)
    assert lost(result) == [("labels", "line", "anna", 0.5)]


def test_a_coarser_grid_is_no_loss_but_lost_points_are(night, tmp_path):
    vector(tmp_path / "areas.gpkg", [on_grid(shapely.box(0, 0, 10, 40))], seabed=["rock"])
    points = [on_grid(shapely.Point(12.5, row + 0.5)) for row in range(0, 40, 4)]
    images = {"line": {"predictions": {"cnn": "cnn.tif"}, "experts": {"areas": "areas.gpkg", "grabs": "grabs.gpkg"}}}
    campaign, losses = write_campaign(tmp_path, classes={1: "rock", 2: "sand"}, gates=DROP, images=images), []
    for step, count in ((1, 10), (2, 10), (1, 9)):
        geotiff(tmp_path / "cnn.tif", TRUTH[::step, ::step], NORTH_UP @ Affine.scale(step))
        vector(tmp_path / "grabs.gpkg", points[:count], seabed=["sand"] * count)
        losses.append(lost(night(campaign)))
    assert losses == [[], [], [("labels", "line", "grabs", 0.1)]]


def test_shared_labels_that_a_new_line_takes_over_are_no_loss(night, tmp_path):
    def label(width):
        geotiff(tmp_path / "labels.tif", halves(20, (200, 40)).T * (np.arange(200) < width), nodata=0)

    label(200)
    (tmp_path / "cnn").mkdir()
    images = {"each": {"predictions": {"cnn": "cnn/{image}.tif"}, "experts": {"anna": "labels.tif"}}}
    campaign = write_campaign(tmp_path, classes={1: "rock", 2: "sand"}, gates=DROP, images=images)
    for line, column in (("b", 0), ("c", 40), ("a", 80), ("d", 100), ("d", 100)):
        geotiff(tmp_path / f"cnn/{line}.tif", halves(20, (40, 40)).T, NORTH_UP @ Affine.translation(column, 0))
        assert lost(night(campaign)) == []
    label(150)
    assert {loss[0] for loss in lost(night(campaign))} == {"labels"}


def test_a_lost_sonar_and_a_blank_map_fail_a_gate_that_needs_no_expert(night, tmp_path):
    survey = Survey(tmp_path)
    for line in ("north", "south", "west"):
        survey.save("cnn", line, TRUTH)
        survey.save("sonar", line, TRUTH * 50 + np.arange(40, dtype=np.uint8))
    images = {"each": {"sonar": "sonar/{image}.npy", "predictions": {"cnn": {"path": "cnn/{image}.npy", "nodata": 0}}}}
    keys = {"measures": "all", "unclassified": "ignore", "gates": {"zeboudj": {"max_drop": 0.1}}}
    night(campaign := write_campaign(tmp_path, **keys, images=images))
    (tmp_path / "sonar/north.npy").unlink()
    survey.save("cnn", "south", TRUTH * 0)
    assert lost(night(campaign)) == [("sonar_files", "north"), ("classified_sonar", "south", "cnn", 1)]


def test_evaluate_says_how_much_is_labelled_and_which_chunks_are_absent(tmp_path):
    write_zarr(tmp_path / "cnn.zarr", TRUTH - 1, (20, 20), fill_value=0)
    write_zarr(tmp_path / "anna.zarr", TRUTH - 1, (5, 15), shards=(10, 30), fill_value=0)
    lose_southern_chunks(tmp_path / "anna.zarr")
    notes = evaluate(zarr_campaign(tmp_path, {0: "rock", 1: "sand"})).summary.notes
    assert "Chunks of anna that are not stored, and so count as rock: 12 of 24 in line." in notes
    write_zarr(tmp_path / "cnn.zarr", TRUTH)
    write_zarr(tmp_path / "anna.zarr", blanked(np.s_[10:]), fill_value=0)
    notes = evaluate(zarr_campaign(tmp_path, {1: "rock", 2: "sand"}), block=32).summary.notes
    assert notes[0] == "Labelled by anna: 25% of line." and "Chunks" not in " ".join(notes)


def test_checkpoints_keep_the_counts(survey, run):
    survey.save("cnn", "north", blanked(np.s_[:4]))
    for line in ("north", "south"):
        survey.save("new", line, TRUTH)
    first, second = run(survey.campaign(), block=32), run(survey.campaign(models=("cnn", "new")), block=32)
    assert second["run"]["blocks_reused"] and lost(second) == changed(second) == []
    assert [result["run"]["inputs"]["north"]["layers"][0]["labelled"] for result in (first, second)] == [1600] * 2


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEGEVAL_TEST_EXAMPLES", 60)) // 10))
def test_a_campaign_that_is_spoilt_at_random_passes_exactly_while_nothing_is_lost(night, tmp_path, seed):
    rng, survey, lines = np.random.default_rng(seed), Survey(tmp_path), ["north", "south", "west"]
    whole = {(layer, line): patches(rng, (40, 40), 2, 8) for layer in ("cnn", "anna", "strict") for line in lines}
    files, model, most = dict(whole), "cnn", {}
    settings = {"unclassified": str(rng.choice(["ignore", "error"])), "gates": {"accuracy": {"min": 0}}}

    def spoil():
        nonlocal model
        layer, line = key = list(whole)[rng.integers(len(whole))]
        action = rng.choice(["blank", "delete", "truncate", "rename", "restore"], p=[0.45, 0.05, 0.15, 0.05, 0.3])
        if action == "restore":
            model = "cnn"
            files.update({other: pixels for other, pixels in whole.items() if other[1] == line})
        elif action == "rename" and layer == "cnn":
            model = "cnn_v2"
        elif action in ("delete", "rename") and key in files:
            pixels = files.pop(key)
            files.update({(layer, f"{line}-old"): pixels, ("cnn", f"{line}-old"): pixels} if action == "rename" else {})
        elif action == "truncate" and key in files:
            files[key] = blanked(np.s_[np.count_nonzero(files[key].any(axis=1)) - rng.integers(1, 3) :], files[key])
        elif key in files:
            files[key] = files[key] * (rng.random((40, 40)) > rng.choice([0.02, 0.03, 0.04, 1], p=[0.3] * 3 + [0.1]))

    def amounts():
        """As the docs define them, from the arrays."""
        found = {("model", model): 1} | {("file", *key): 1 for key in files}
        for (layer, line), pixels in files.items():
            if layer != "cnn":
                found["labelled", layer, line] = np.count_nonzero(pixels)
                found["classified", layer, line] = np.count_nonzero(pixels * files.get(("cnn", line), 0))
        return found

    for _ in range(16):
        for file in tmp_path.glob("*/*.npy"):
            file.unlink()
        for (layer, line), pixels in files.items():
            survey.save(layer, line, pixels)
        now = amounts()
        is_lost = any(20 * now.get(key, 0) < 19 * amount for key, amount in most.items())
        try:
            result = night(survey.campaign([model], ("anna", "strict"), **settings))
        except InputError:
            assert is_lost
        else:
            assert passed(result) != is_lost, json.dumps(result["run"]["evidence"])
        if not is_lost:
            most = {key: max(amount, most.get(key, 0)) for key, amount in now.items()}
        spoil()
        spoil()


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEGEVAL_TEST_EXAMPLES", 60)) // 30))
def test_a_store_that_loses_chunks_at_random_passes_exactly_while_it_has_95_percent(night, tmp_path, seed):
    rng = np.random.default_rng(seed)
    labels, campaign = rng.integers(2, size=(50, 47), dtype=np.uint8), zarr_campaign(tmp_path, {0: "rock", 1: "sand"})
    campaign.write_text(campaign.read_text().replace("max_drop: 0.01", "min: 0"))
    write_zarr(tmp_path / "cnn.zarr", labels)
    is_stored = np.ones(labels.shape, bool)
    for _ in range(12):
        write_zarr(tmp_path / "anna.zarr", labels * is_stored, (8, 8), fill_value=0)
        assert passed(night(campaign)) == (is_stored.mean() >= 0.95)
        top, left = 8 * rng.integers([7, 6])
        is_stored[top : top + 8, left : left + 8] = False
        is_stored |= rng.random() < 0.2
