"""Checkpoints: what is reused, what is not, and that the result is always the fresh one."""

import os
import shutil
import time
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import shapely
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st

from segeval_dist import Campaign, InputError, RunError
from segeval_dist.blocks import frontier
from segeval_dist.engine import regions
from segeval_dist.engine.checkpoints import Checkpoints
from segeval_dist.engine.local import Inline
from segeval_dist.engine.plan import make_plan
from segeval_dist.engine.steps import reduce_images, tally_images
from segeval_dist.layers.stores.local import LocalStore
from segeval_dist.layers.stores.s3 import S3Store
from tests.support import formats
from tests.support.helpers import assert_close, halves, patches, random_map, scores_only, write_zarr

CLASSES = {1: "a", 2: "b", 3: "c"}


def kept_in(folder):
    checkpoints = Checkpoints.at(LocalStore(str(folder / "kept")))
    checkpoints.prepare()
    return checkpoints


def evaluate(keys, checkpoints=None, block=16):
    plan = make_plan(Campaign(**keys), block, checkpoints).sketched()
    return reduce_images(plan, tally_images(Inline(), plan)).judged()


def reusing(keys, checkpoints, block=16):
    """The result, once it is seen to be the fresh one."""
    result, fresh = evaluate(keys, checkpoints, block), evaluate(keys, None, block)
    assert_close(scores_only(result), scores_only(fresh))
    assert result["run"]["blocks"] == fresh["run"]["blocks"] >= result["run"]["blocks_reused"]
    return result["run"]


def image_in(folder, name, seed=0, shape=(128, 128)):
    rng = np.random.default_rng(seed)
    model, expert = (write_zarr(folder / f"{name}-{kind}.zarr", patches(rng, shape, 3, 9), (32, 32)) for kind in "me")
    return {"predictions": {"cnn": model}, "experts": {"x": expert}}


@pytest.fixture
def survey(tmp_path):
    """16 chunks, each one patch of 4 blocks."""
    return {"classes": CLASSES, "tile": 8, "images": {"one": image_in(tmp_path, "one")}}, kept_in(tmp_path)


@pytest.fixture
def reads(monkeypatch):
    """The chunks that are read."""
    found, request = [], LocalStore.request

    def watched(store, span, stack):
        found.append(f"{Path(store.root).name}/{span.file.key}")
        return request(store, span, stack)

    monkeypatch.setattr(LocalStore, "request", watched)
    return found


class EditedSurvey:
    def __init__(self, rng, folder):
        self.rng, self.folder, self.arrays, self.labels = rng, folder, [], []
        self.keys = {"classes": dict(CLASSES), "tile": 4, "measures": "all", "intervals": False, "images": {}}
        self.models, self.shapes = ["m"], {}
        self.add_image()

    def store(self, pixels, holds_classes=True):
        path = write_zarr(self.folder / f"{len(self.arrays)}.zarr", pixels, (16, 16))
        self.arrays.append(path)
        layer = {"path": path}
        self.labels += [layer] * holds_classes
        return layer

    def expert(self, shape):
        labels = random_map(self.rng, shape)
        layer = self.store(labels)
        layer |= {"grades": self.store(random_map(self.rng, shape), False), "default_grade": "sure", "background": None}
        return layer

    def add_image(self):
        name, shape = f"image {len(self.shapes)}", tuple(self.rng.integers(17, 45, 2).tolist())
        self.shapes[name] = shape
        self.keys["images"][name] = {
            "sonar": self.store(patches(self.rng, shape, 200, 2), False) | {"nodata": 0},
            "predictions": {model: self.store(random_map(self.rng, shape)) for model in self.models},
            "experts": {expert: self.expert(shape) for expert in "xy"[: self.rng.integers(1, 3)]},
        }

    def add_model(self):
        self.models.append(model := f"model {len(self.arrays)}")
        for name, image in self.keys["images"].items():
            image["predictions"][model] = self.store(random_map(self.rng, self.shapes[name]))

    def add_expert(self):
        self.keys["images"]["image 0"]["experts"]["z"] = self.expert(self.shapes["image 0"])

    def paint(self):
        """With 0 over a whole chunk, its file goes."""
        array = zarr.open_array(self.rng.choice(self.arrays), mode="r+")
        top, left = (
            self.rng.integers(array.shape) // 16 * 16 if self.rng.random() < 0.5 else self.rng.integers(17, size=2)
        )
        array[top : top + self.rng.choice([1, 5, 16]), left : left + 16] = self.rng.integers(4)

    def change_legend(self):
        layer = self.labels[self.rng.integers(len(self.labels))]
        layer["classes"] = {code: self.rng.choice(["a", "b", "c", None]) for code in CLASSES}

    def change_default_grade(self):
        self.keys["images"]["image 0"]["experts"]["x"]["default_grade"] = self.rng.choice(["not sure", "sure"])

    def change_setting(self):
        choices = {
            "tile": [2, 4, 8],
            "unclassified": ["error", "ignore"],
            "regions": ["labels", "connected"],
            "intervals": [True, False],
            "dist": ["euclidean", "chebyshev"],
            "grades": [{"sure": 1, "so-so": weight, "not sure": 0.1} for weight in (0.5, 0.2)],
            "measures": ["all", ["boundary"], ["confusion", "experts"]],
            "classes": [CLASSES, {3: "c", 2: "b", 1: "a"}, {1: "b", 2: "a", 3: "c"}],
        }
        key = self.rng.choice(list(choices))
        self.keys[str(key)] = choices[key][self.rng.integers(len(choices[key]))]

    def edit(self):
        edits = [self.paint] * 5 + [self.change_setting] * 3 + [self.change_legend, self.change_default_grade]
        self.rng.choice([*edits, self.add_image, self.add_model, self.add_expert])()


@settings(max_examples=max(settings().max_examples // 5, 1))
@given(seed=st.integers(0, 2**32))
def test_after_any_edits_the_result_is_the_fresh_one(tmp_path_factory, seed):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("survey")
    survey, checkpoints = EditedSurvey(rng, folder), kept_in(folder)
    # So that far boundaries, and the second reads that they take, occur in small images.
    with (
        patch.object(frontier, "FAR", 3),
        patch.object(frontier, "_too_many", lambda far, frame: frame.far_allowance and far > 5),
    ):
        evaluate(survey.keys, checkpoints, 8)
        for _ in range(4):
            survey.edit()
            # As after a kill, some are missing.
            for file in (folder / "kept").glob("*/*"):
                if rng.random() < 0.1:
                    file.unlink()
            reusing(survey.keys, checkpoints, 8)


def test_only_what_changed_is_read(survey, tmp_path, reads):
    keys, checkpoints = survey

    def rerun():
        reads.clear()
        run, chunks = evaluate(keys, checkpoints)["run"], sorted(reads)
        reusing(keys, checkpoints)
        return run["blocks_reused"], run["blocks"], chunks

    assert rerun()[:2] == (0, 64)
    assert rerun() == (64, 64, [])
    zarr.open_array(tmp_path / "one-e.zarr", mode="r+")[40:50, 70:80] = 1
    assert rerun() == (60, 64, ["one-e.zarr/c/1/2", "one-m.zarr/c/1/2"])
    keys["images"]["two"] = image_in(tmp_path, "two", 1, (32, 32))
    assert rerun() == (64, 68, ["two-e.zarr/c/0/0", "two-m.zarr/c/0/0"])
    for name, image in keys["images"].items():
        image["predictions"]["new"] = shutil.copytree(tmp_path / f"{name}-e.zarr", tmp_path / f"{name}-new.zarr")
    reused, _, chunks = rerun()
    assert reused == 34 and not any("-m.zarr" in chunk for chunk in chunks)


def test_a_far_boundary_that_moves_changes_blocks_that_did_not(tmp_path):
    shape = (32, 640)
    model = write_zarr(tmp_path / "m.zarr", halves(600, shape), (32, 32))
    expert = write_zarr(tmp_path / "e.zarr", halves(10, shape), (32, 32))
    keys = {"classes": CLASSES, "tile": 8, "measures": "distance"}
    keys["images"] = {"one": {"predictions": {"cnn": model}, "experts": {"x": expert}}}
    assert evaluate(keys, kept_in(tmp_path))["models"]["cnn"]["scores"]["hausdorff"] == 590
    zarr.open_array(expert, mode="r+")[:, :20] = 1
    result = evaluate(keys, kept_in(tmp_path))
    assert result["models"]["cnn"]["scores"]["hausdorff"] == 580 and result["run"]["blocks_reused"] == 76


def test_a_second_pass_goes_on_where_it_stopped(survey, tmp_path, monkeypatch):
    keys, checkpoints = survey
    keys["measures"], keys["images"]["one"]["sonar"] = "homogeneity", {"path": tmp_path / "one-e.zarr", "nodata": []}
    done, revisit = [], regions.revisit

    def failing_once(*arguments):
        done.append(arguments[1])
        if len(done) == 10:
            raise RunError("the store is gone")
        return revisit(*arguments)

    monkeypatch.setattr(regions, "revisit", failing_once)
    with pytest.raises(RunError):
        evaluate(keys, checkpoints)
    result = evaluate(keys, checkpoints)
    assert len(done) == 17
    assert_close(scores_only(result), scores_only(evaluate(keys)))


def test_a_file_whose_size_and_time_are_kept_is_not_taken_for_the_old_one(tmp_path):
    for name in ("model", "labels"):
        np.save(tmp_path / f"{name}.npy", halves(50))
    layers = {"predictions": {"cnn": tmp_path / "model.npy"}, "experts": {"x": tmp_path / "labels.npy"}}
    keys, before = {"classes": CLASSES, "images": {"one": layers}}, (tmp_path / "model.npy").stat()
    evaluate(keys, kept_in(tmp_path))
    np.save(tmp_path / "model.npy", halves(60))
    os.utime(tmp_path / "model.npy", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert evaluate(keys, kept_in(tmp_path))["models"]["cnn"]["scores"]["accuracy"] == 0.9


def vrt(path, source):
    size = '<SourceProperties RasterXSize="100" RasterYSize="100" DataType="Byte" BlockXSize="100" BlockYSize="1"/>'
    band = f'<SimpleSource><SourceFilename relativeToVRT="1">{source}</SourceFilename>{size}</SimpleSource>'
    path.write_text(
        f'<VRTDataset rasterXSize="100" rasterYSize="100"><VRTRasterBand dataType="Byte" band="1">{band}'
        "</VRTRasterBand></VRTDataset>"
    )


@pytest.mark.parametrize(("on_s3", "driver", "is_reused"), [(0, "GTiff", 1), (1, "GTiff", 1), (0, "ENVI", 0)])
def test_the_sources_of_nested_vrts_are_watched(tmp_path, request, on_s3, driver, is_reused):
    folder, source = tmp_path / "maps", "tile.tif" if driver == "GTiff" else "tile.bin"
    (folder / "parts").mkdir(parents=True)
    vrt(folder / "outer.vrt", "parts/inner.vrt")
    vrt(folder / "parts/inner.vrt", source)
    np.save(tmp_path / "labels.npy", halves(50))
    publish = request.getfixturevalue("bucket").upload if on_s3 else str
    for column in (50, 60):
        formats.geotiff(folder / "parts" / source, halves(column), driver=driver)
        layers = {"predictions": {"cnn": f"{publish(folder)}/outer.vrt"}, "experts": {"x": tmp_path / "labels.npy"}}
        keys = {"classes": CLASSES, "images": {"one": layers}}
        assert evaluate(keys, kept_in(tmp_path), None)["models"]["cnn"]["scores"]["accuracy"] == 1.5 - column / 100
        assert evaluate(keys, kept_in(tmp_path), None)["run"]["blocks_reused"] == is_reused


def test_a_neighbour_on_s3_is_no_part_of_a_files_version(tmp_path, bucket):
    model, expert = (bucket.upload(formats.geotiff(tmp_path / f"line.{own}.tif", halves(50))) for own in "me")
    keys = {"classes": CLASSES, "images": {"one": {"predictions": {"cnn": model}, "experts": {"x": expert}}}}
    evaluate(keys, kept_in(tmp_path), None)
    bucket.put("line.other.tif", b"")
    assert evaluate(keys, kept_in(tmp_path), None)["run"]["blocks_reused"] == 1
    bucket.put("line.m.tif.aux.xml", b"<PAMDataset/>")
    assert evaluate(keys, kept_in(tmp_path), None)["run"]["blocks_reused"] == 0


def test_a_new_polygon_outdates_only_the_patches_that_it_touches(tmp_path):
    shapes = [formats.on_grid(shapely.box(0, 0, 128, 60)), formats.on_grid(shapely.box(0, 60, 128, 120))]
    model = formats.geotiff(tmp_path / "m.tif", halves(70, (128, 128)), tiled=True, blockxsize=32, blockysize=32)
    layers = {"predictions": {"cnn": model}, "experts": {"x": tmp_path / "e.gpkg"}}
    keys = {"classes": CLASSES, "tile": 8, "images": {"one": layers}}
    formats.vector(tmp_path / "e.gpkg", shapes, kind=["a", "b"])
    evaluate(keys, kept_in(tmp_path))
    (tmp_path / "e.gpkg").unlink()
    formats.vector(tmp_path / "e.gpkg", [*shapes, formats.on_grid(shapely.box(2, 122, 9, 126))], kind=["a", "b", "c"])
    assert reusing(keys, kept_in(tmp_path))["blocks_reused"] == 60


@pytest.mark.parametrize("damage", ["cut", "flip", "empty", "swap"])
def test_damaged_checkpoints_are_computed_again(survey, tmp_path, damage):
    evaluate(*survey)
    files = sorted((tmp_path / "kept").glob("*/*"))
    contents = [file.read_bytes() for file in files]
    for file, own, other in zip(files, contents, contents[1:] + contents[:1], strict=True):
        flipped = own[:-9] + bytes([own[-9] ^ 1]) + own[-8:]
        file.write_bytes({"cut": own[:-1], "flip": flipped, "empty": b"", "swap": other}[damage])
    assert reusing(*survey)["blocks_reused"] == 0
    assert reusing(*survey)["blocks_reused"] == 64


def test_other_code_reuses_nothing(survey):
    keys, checkpoints = survey
    evaluate(keys, checkpoints)
    assert evaluate(keys, replace(checkpoints, libraries=("0",)))["run"]["blocks_reused"] == 0
    assert evaluate(keys, replace(checkpoints, code="another"))["run"]["blocks_reused"] == 0


def test_a_worker_without_the_folder_says_so_and_writes_nothing(survey, tmp_path):
    keys, checkpoints = survey
    shutil.rmtree(tmp_path / "kept")
    (region,) = tally_images(Inline(), make_plan(Campaign(**keys), 16, checkpoints))
    assert region.blocks == 64 and "has no such folder" in region.trouble and not (tmp_path / "kept").exists()


def test_a_chunk_written_after_it_was_read_is_noticed(survey, tmp_path):
    (job,) = make_plan(Campaign(**survey[0])).jobs.values()
    job.image.confirm()
    zarr.open_array(tmp_path / "one-m.zarr", mode="r+")[:32, 32:64] = 0
    with pytest.raises(RunError, match=r"one-m\.zarr/c/0/1 was deleted or rewritten"):
        job.image.confirm()


def test_checkpoints_on_s3(survey, tmp_path, bucket):
    keys, _ = survey
    keys["images"]["one"]["experts"]["x"] = bucket.upload(tmp_path / "one-e.zarr")
    access = Campaign(**keys).places.access_to("")
    checkpoints = Checkpoints.at(S3Store(f"s3://{bucket.name}/kept", access))
    checkpoints.prepare()
    evaluate(keys, checkpoints)
    # The whole layer is uploaded again, but only one chunk differs.
    zarr.open_array(tmp_path / "one-e.zarr", mode="r+")[0, :3] = [1, 2, 3]
    bucket.upload(tmp_path / "one-e.zarr")
    assert reusing(keys, checkpoints)["blocks_reused"] == 60
    assert checkpoints.prune(0)[::2] == (19, 0)
    assert reusing(keys, checkpoints)["blocks_reused"] == 0
    with pytest.raises(InputError, match=r"Checkpoints cannot be kept.*no such bucket"):
        Checkpoints.at(S3Store("s3://absent/kept", access)).prepare()


def test_prune_keeps_the_most_recently_used_and_touches_nothing_else(survey, tmp_path, command):
    folder = tmp_path / "kept"
    evaluate(*survey)
    foreign = [folder / "notes.txt", folder / "ab" / "labels.tally"]
    draft = folder / "ab" / f"{'a' * 64}.tally.{'b' * 32}"
    for file in (*foreign, draft):
        file.parent.mkdir(exist_ok=True)
        file.write_text("mine")
    for file in folder.rglob("*"):
        os.utime(file, (time.time() - 5 * 86400,) * 2)
    evaluate(*survey)
    assert "Removed 1 checkpoint " in command("prune", "--checkpoints", folder).stdout
    assert "Removed 16 checkpoints" in command("prune", "--checkpoints", folder, "--older-than", "4d").stdout
    assert evaluate(*survey)["run"]["blocks_reused"] == 64
    assert "and kept 1 " in command("prune", "--checkpoints", folder, "--max-size", "0.5 MB").stdout
    assert "and kept 0 " in command("prune", "--checkpoints", folder, "--max-size", "0").stdout
    assert all(file.exists() for file in foreign) and not draft.exists()
    for wrong in ("10", "1,5GB", "-1GB"):
        assert "is not a size" in command("prune", "--checkpoints", folder, f"--max-size={wrong}").stderr
