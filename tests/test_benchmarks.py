"""The benchmarks still run and still agree with their baselines. Nothing here is timed."""

from dataclasses import replace

import pytest
import zarr

from benchmarks import coverage, families, formats, lab, main_job, reuse, variants
from benchmarks.surveys import survey


@pytest.mark.parametrize("kind", ["usual", "tuned"])
def test_the_dask_scripts_compute_the_same_scores(tmp_path, kind):
    campaign = survey(tmp_path, 600, chunk=300)
    ours, theirs = main_job.product(campaign), main_job.script(kind, campaign)
    assert theirs["accuracy"] == pytest.approx(ours["accuracy"], rel=1e-9)
    assert (theirs["wdc"], theirs["fd"]) == pytest.approx((ours["wdc"], ours["fd"]), abs=0.01)


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    return tmp_path_factory.mktemp("scenes")


@pytest.mark.parametrize("title", ["100 images of 1024²", "200 classes", "per tile", "1% labelled", "codec: gzip"])
def test_the_tuned_script_scores_other_surveys_alike(scenes, title):
    variant = variants.VARIANTS[title]
    campaign = variants.write(scenes, replace(variant, side=320, images=min(variant.images, 2)), scene_side=400)
    theirs = main_job.script("tuned", campaign, variant.kind == "1% labelled")
    assert theirs["accuracy"] == pytest.approx(main_job.product(campaign)["accuracy"], rel=1e-9)


@pytest.mark.parametrize("name", [name for name in formats.FORMATS if name != "4,096 tiles"])
def test_each_formats_script_computes_the_same_accuracy(tmp_path, name):
    """The row of 16 tiles runs the same code as that of 4,096."""
    layers = formats.files(tmp_path, 300, name)
    assert formats.product(name, *layers) == pytest.approx(formats.script(name, *layers), abs=2e-3)


@pytest.mark.parametrize("name", families.CONTESTS)
def test_each_familys_libraries_compute_the_same_scores(tmp_path, name):
    contest, folder = families.CONTESTS[name], families.write_maps(tmp_path, 600)
    ours = families.run(contest, None, folder, 2)
    for library in contest.libraries:
        theirs = families.run(contest, library, folder, 2)
        assert theirs == pytest.approx({key: ours[key] for key in theirs}, rel=1e-4)


def test_the_coverage_simulation_runs():
    surveys = [coverage.simulate(2, 320, seed) for seed in range(4)]
    covered, width = coverage.coverage_of(surveys, "accuracy", coverage.true_values(surveys)["accuracy"])
    assert covered >= 0.5 and width > 0.5


def test_an_edited_chunk_leaves_the_others_reused(tmp_path):
    campaign = survey(tmp_path, 600, chunk=100)
    reuse.with_checkpoints(campaign, tmp_path / "kept", block=32)
    reuse.edit_one_chunk(campaign, 1)
    run = reuse.with_checkpoints(campaign, tmp_path / "kept", block=32)["run"]
    assert 0.8 < run["blocks_reused"] / run["blocks"] < 1


def test_fusion_and_its_floor_write_the_same_maps(tmp_path):
    lab.product(campaign := lab.fusion_campaign(tmp_path, 600, tmp_path))
    lab.copying(campaign)
    for name in lab.OUTPUTS:
        fused, copied = (zarr.open_array(path)[:] for path in (tmp_path / f"out/mosaic/{name}.zarr", tmp_path / name))
        assert (fused == copied).all()
