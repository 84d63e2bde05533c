"""A map in many files scores as the whole map."""

import numpy as np
import pytest
import rasterio
from affine import Affine
from hypothesis import given, settings
from hypothesis import strategies as st

from segeval_dist import Campaign, InputError, evaluate
from tests.support.formats import (
    NORTH_UP,
    geotiff,
    picture,
    random_pieces,
    tiles,
    with_categories,
    with_side_file,
)
from tests.support.helpers import assert_close, halves, patches, write_campaign

CLASSES = {1: "a", 2: "b", 3: "c"}


def pair(model, expert, block=None, sonar=None, **keys):
    image = {"predictions": {"m": model}, "experts": {"e": expert}, "sonar": sonar}
    return evaluate(Campaign(**{"classes": CLASSES} | keys, images={"i": image}), block=block).to_dict()


def layer_facts(result, name="m"):
    return next(layer for layer in result["run"]["inputs"]["i"]["layers"] if layer["name"] == name)


def test_4096_tiles_score_as_the_whole_map(tmp_path):
    rng = np.random.default_rng(0)
    model, expert = patches(rng, (512, 512), 4, 5) - 1, geotiff(tmp_path / "e.tif", patches(rng, (512, 512), 3, 13))
    whole = pair(geotiff(tmp_path / "m.tif", model, nodata=0), expert)["models"]
    folder = tiles(tmp_path / "tiles", model, 8, nodata=0)
    for block in (None, 96):
        result = pair(folder, expert, block)
        assert_close(result["models"], whole)
        assert layer_facts(result)["files"] == 4096


@pytest.mark.parametrize("options", [{}, {"bigtiff": "yes", "endianness": "big"}])
@pytest.mark.parametrize("anchor", ["Area", "Point"])
def test_tiles_that_are_alike_but_for_one_thing(tmp_path, anchor, options):
    scene, paths = patches(np.random.default_rng(1), (20, 120), 3, 4), [tmp_path / f"m/{at}.tif" for at in range(6)]
    (tmp_path / "m").mkdir()
    for at, path in enumerate(paths):
        pixels, transform = scene[:, 20 * at : 20 * at + 20], NORTH_UP @ Affine.translation(20 * at, 0)
        stored = pixels * 2 if at in (3, 4) else pixels
        geotiff(path, stored, transform, nodata=0, **options)
        with rasterio.open(path, "r+") as file:
            file.update_tags(AREA_OR_POINT=anchor)
            file.scales = [0.5 if at == 4 else 1]
            if at == 5:
                file.write_mask(True)
    with_side_file(paths[3], "<Scale>0.5</Scale>")
    result = pair(tmp_path / "m", geotiff(tmp_path / "e.tif", scene))
    assert result["models"]["m"]["scores"]["accuracy"] == 1 and layer_facts(result)["placement"] == "aligned"


@settings(max_examples=15)
@given(seed=st.integers(0, 2**32))
def test_overlapping_tiles_against_whole_arrays(tmp_path_factory, seed):
    rng, folder, shape = np.random.default_rng(seed), tmp_path_factory.mktemp("tiles"), (60, 70)
    placed = random_pieces(rng, folder / "m", shape)
    disputed = placed.max(axis=0) > np.where(placed, placed, 9).min(axis=0)
    joined = geotiff(folder / "m.tif", placed.max(axis=0) * ~disputed, nodata=0)
    labels = patches(rng, shape, 4, 11) - 1
    other = geotiff(folder / "e.tif", labels, nodata=0)
    keys = {"block": int(rng.integers(8, 70)), "tile": 4, "sonar": other, "grid": "sonar", "intervals": False}
    keys["classes"] = CLASSES if rng.random() < 0.7 else None
    as_model, as_expert = (
        pair(folder / "m", other, **keys),
        pair(other, {"path": folder / "m", "background": None}, **keys),
    )
    assert_close(as_model["models"], pair(joined, other, **keys)["models"])
    assert_close(as_expert["models"], pair(other, {"path": joined, "background": None}, **keys)["models"])
    assert layer_facts(as_model)["overlapping_pixels"] == (disputed & (labels > 0)).sum()
    assert layer_facts(as_expert, "e")["overlapping_pixels"] == disputed.sum()


def test_tiles_of_probabilities_and_of_the_sonar(tmp_path):
    rng, shape = np.random.default_rng(1), (60, 70)
    chances = np.float32([0, 0.1, 0.3, 0.9])
    placed = random_pieces(rng, tmp_path / "p", shape, chances.take)
    disputed = (placed == 3).any(axis=0) & np.isin(placed, (1, 2)).any(axis=0)
    first = np.take_along_axis(placed, (placed > 0).argmax(axis=0)[None], 0)[0]
    expert, sonar = geotiff(tmp_path / "e.tif", patches(rng, shape, 2, 9)), rng.integers(1, 255, shape, "u1")
    keys = {"classes": {1: "a", 2: "b"}, "measures": ["confusion", "emeasure", "homogeneity"], "block": 32}
    joined = {"path": geotiff(tmp_path / "p.tif", chances[first * ~disputed], nodata=0), "probability": "a"}
    result = pair(joined | {"path": tmp_path / "p"}, expert, sonar=tiles(tmp_path / "s", sonar, 25, margin=2), **keys)
    assert_close(result["models"], pair(joined, expert, sonar=sonar, **keys)["models"])
    assert layer_facts(result)["overlapping_pixels"] == disputed.sum() > 0


def test_each_tile_keeps_its_own_nodata_names_and_lattice(tmp_path):
    (folder := tmp_path / "m").mkdir()
    truth = patches(np.random.default_rng(0), (40, 90), 3, 10)
    geotiff(folder / "1.tif", np.where(np.arange(40) < 30, truth[:, :40], 255).astype("u1"), nodata=255)
    with_categories(geotiff(folder / "2.tif", 4 - truth[:, 30:60], NORTH_UP @ Affine.translation(30, 0)), "_cba")
    fine = NORTH_UP @ Affine.translation(60.1, 0.1) @ Affine.scale(1 / 3)
    geotiff(folder / "3.tif", truth[:, 60:].repeat(3, 0).repeat(3, 1).astype("f4"), fine)
    with_categories(folder / "1.tif", "_abc"), with_categories(folder / "3.tif", "_abc")
    assert pair(folder, geotiff(tmp_path / "e.tif", truth))["models"]["m"]["scores"]["accuracy"] == 1


def test_tiles_of_each_image_and_of_grades(tmp_path, score):
    truth = patches(np.random.default_rng(0), (40, 60), 3, 10)
    for name in ("x_1", "y_2"):
        tiles(tmp_path / "maps" / name, truth, 25)
        tiles(tmp_path / "grades" / name, truth * 0 + 3, 30, margin=4)
        geotiff(tmp_path / f"{name}_left.tif", truth[:, :30])
        geotiff(tmp_path / f"{name}_right.tif", truth[:, 30:], NORTH_UP @ Affine.translation(30, 0))
    expert = {"path": tmp_path / "{image}_*t.tif", "grades": tmp_path / "grades/{image}"}
    image = {"predictions": {"m": tmp_path / "maps/{image}/*.tif"}, "experts": {"e": expert}}
    by_image = score(classes=CLASSES, tile=1, images={"each": image})["models"]["m"]["by_image"]
    assert {name: np.trace(part["confusion"]["weighted"]) for name, part in by_image.items()} == pytest.approx(
        {"x_1": 800, "y_2": 800}
    )


def test_a_tile_that_changes_outdates_only_its_own_checkpoints(tmp_path, run):
    truth = patches(np.random.default_rng(0), (256, 256), 3, 10)
    tiles(tmp_path / "m", truth, 64, margin=1)
    geotiff(tmp_path / "e.tif", truth, tiled=True, blockxsize=64, blockysize=64)
    campaign = write_campaign(
        tmp_path, classes=CLASSES, images={"i": {"predictions": {"m": "m"}, "experts": {"e": "e.tif"}}}
    )
    run(campaign, block=64)
    geotiff(tmp_path / "m/map-0-0.tif", truth[:65, :65] % 3 + 1)
    for reused in (12, 16):
        result = run(campaign, block=64)
        assert (result["run"]["blocks_reused"], layer_facts(result)["overlapping_pixels"]) == (reused, 129)


def test_folders_that_are_not_one_map(tmp_path):
    expert = geotiff(tmp_path / "e.tif", halves(50))
    (folder := tmp_path / "m").mkdir()

    def refused(path, message):
        with pytest.raises(InputError, match=message):
            pair(path, expert)

    refused(folder, "this folder holds no map.*It is empty")
    refused(folder / "*.tif", "no file matches it")
    picture(folder / "1.png", halves(5)), picture(folder / "2.png", halves(5))
    refused(folder, r"1\.png has no coordinates.*\{image\}")
    geotiff(folder / "3.tif", halves(5))
    refused(folder, "several formats.*glob")
    geotiff(tmp_path / "tile.tif", halves(5))
    refused(tmp_path / "*.tif", r"its tiles include .*e\.tif, which is the expert 'e'")


def test_masks_of_classes_that_overlap_or_are_missing(tmp_path, score):
    for name, columns in {"1-a": np.s_[:60], "1-b": np.s_[50:], "2-b": np.s_[:]}.items():
        mask = np.zeros((100, 100), "u1")
        mask[:, columns] = 255
        picture(tmp_path / f"{name}.png", mask)
    expert = {"path": {name: tmp_path / f"{{image}}-{name}.png" for name in "ab"}}
    result = score(classes=CLASSES, images={"each": {"predictions": {"m": halves(50)}, "experts": {"e": expert}}})
    assert result["models"]["m"]["confusion"]["pixels"][:2] == [[5000, 0, 0, 0], [5000, 9000, 0, 0]]
    assert result["run"]["inputs"]["1"]["layers"][0]["overlapping_pixels"] == 1000


def test_class_names_on_only_some_tiles(tmp_path):
    folder, expert = tiles(tmp_path / "m", 3 - halves(50), 50), geotiff(tmp_path / "e.tif", halves(50))
    with_categories(tmp_path / "m/map-0-0.tif", ["", "b", "a"])
    with pytest.raises(InputError, match=r"map-0-0\.tif names its classes in another order.*map-0-50\.tif names none"):
        pair(folder, expert)
    assert pair({"path": folder, "classes": {1: "b", 2: "a"}}, expert)["models"]["m"]["scores"]["accuracy"] == 1


def test_a_folder_with_more_tiles_below_it(tmp_path):
    folder, expert = tiles(tmp_path / "m", halves(50), 50), geotiff(tmp_path / "e.tif", halves(50))
    (tmp_path / "m/late").mkdir()
    (tmp_path / "m/map-0-0.tif").rename(tmp_path / "m/late/map-0-0.tif")
    with pytest.raises(InputError, match=r"its folder 'late' holds such maps too.*m/\*\*/\*\.tif"):
        pair(folder, expert)
    assert pair(f"{folder}/**/*.tif", expert)["models"]["m"]["scores"]["accuracy"] == 1


def test_a_vrt_that_takes_in_the_experts_file(tmp_path):
    geotiff(tmp_path / "m.tif", halves(20)), geotiff(tmp_path / "e.tif", halves(50))
    source = '<SimpleSource><SourceFilename relativeToVRT="1">{}</SourceFilename></SimpleSource>'
    band = f'<VRTRasterBand dataType="Byte">{source.format("m.tif")}{source.format("e.tif")}</VRTRasterBand>'
    (tmp_path / "all.vrt").write_text(f'<VRTDataset rasterXSize="100" rasterYSize="100">{band}</VRTDataset>')
    with pytest.raises(InputError, match=r"all\.vrt: its tiles include .*e\.tif, which is the expert 'e'"):
        pair(tmp_path / "all.vrt", tmp_path / "e.tif")
