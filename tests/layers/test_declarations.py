"""What a file declares about its values is honoured, and what it leaves in doubt is refused."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest
import rasterio.shutil
import zarr
from shapely import box

import segeval_dist
from segeval_dist import InputError
from tests.support.formats import data_array, geotiff, on_grid, picture, vector, with_categories
from tests.support.helpers import ROOT, halves, patches, write_zarr

CLASSES = {1: "rock", 2: "sand", 3: "mud"}
TRUTH = np.repeat(np.uint8([1, 2, 3]), 20)[None].repeat(40, 0)
BINARY = {"classes": {1: "rock", 2: "sand"}}


@pytest.fixture
def accuracy(score_pair):
    return lambda model, expert=TRUTH, **keys: score_pair(model, expert, **{"classes": CLASSES} | keys)["scores"][
        "accuracy"
    ]


@pytest.fixture
def named(tmp_path):
    return lambda names, pixels=TRUTH, name="m.tif": with_categories(geotiff(tmp_path / name, pixels), ["", *names])


def test_a_layers_own_legend_wins_over_its_names(accuracy, named):
    path = named(["mud", "sand", "rock"])
    assert (accuracy(path), accuracy({"path": path, "classes": CLASSES})) == (pytest.approx(1 / 3), 1)


@pytest.mark.parametrize("names", [["roche", "sable", "vase"], ["Rock", "Sandy seabed", "Muddy"], ["rock", "", ""]])
def test_names_that_do_not_contradict_the_codes_leave_them_to_decide(accuracy, named, names):
    assert accuracy(named(names)) == 1


@pytest.mark.parametrize(
    "names", [["sand", "rock", "silt"], ["rock", "sand", "gravel"], ["Rocky", "Muddy", "Sandy"], ["mud", "rock", "?"]]
)
def test_a_name_that_is_no_class_is_refused_where_its_code_cannot_be_trusted(accuracy, named, names):
    with pytest.raises(InputError, match=r"m\.tif: the value [23] .* is named '.*' by the file"):
        accuracy(named(names))


@pytest.mark.parametrize("classes", [None, {1: "a", 2: "b", 3: "c"}])
def test_two_files_that_code_one_name_differently(accuracy, named, classes):
    expert, model = named(["rock", "sand", "mud"], name="e.tif"), named(["mud", "sand", "rock"], 4 - TRUTH)
    with pytest.raises(InputError, match=r"1 = rock, 2 = sand.*1 = mud.*`classes: \{1: rock, 2: sand, 3: mud\}`"):
        accuracy(model, expert, classes=classes)
    assert accuracy(model, expert) == 1


def test_bands_that_are_named_in_part(accuracy, tmp_path):
    scores = np.stack([code == TRUTH for code in (2, 1, 3)]).astype("f4")
    layer = {"path": geotiff(tmp_path / "m.tif", scores, descriptions=["sand", "rock", "fines"]), "scores": True}
    with pytest.raises(InputError, match="bands are named 'sand', 'rock', 'fines'"):
        accuracy(layer)
    assert accuracy(layer | {"classes": {1: "sand", 2: "rock", 3: "mud"}}) == 1
    with pytest.raises(InputError, match="probability of 'rock' is named 'sand'"):
        accuracy({"path": layer["path"], "band": 1, "probability": "rock"})


def percent(high=50, low=49):
    return np.where(halves(50) == 1, high, low).astype("u1")


@pytest.mark.parametrize(
    "make",
    [
        lambda path: {"path": geotiff(path / "p.tif", percent(), scales=[np.float32(0.01)])},
        lambda path: {"path": geotiff(path / "p.tif", percent(255, 127), scales=[np.float32(1 / 255)])},
        lambda path: {"path": geotiff(path / "p.tif", percent(0, 1), scales=[-0.01], offsets=[0.5])},
        lambda path: {"path": write_zarr(path / "p.zarr", percent(), attributes={"scale_factor": 0.01})},
        lambda path: {"path": write_zarr(path / "p.zarr", percent(1, 0), attributes={"dtype": "bool"}), "nodata": []},
        lambda path: {"path": write_zarr(path / "p.zarr", percent(1, 0) > 0, fill_value=False)},
        lambda _: {"path": data_array(percent(), scale_factor=0.01)},
        lambda _: {"path": percent(), "scale": 0.01},
        lambda _: {"path": percent(1, 0), "scale": 1},
        lambda _: {"path": percent(1, 0) > 0},
        lambda _: {"path": percent().astype("u2") * 100, "scale": "1/10000"},
        lambda _: {"path": percent(128, 3)},
    ],
)
def test_the_scale_of_a_probability(accuracy, tmp_path, make):
    assert accuracy(make(tmp_path) | {"probability": "rock"}, halves(50), **BINARY) == 1


def test_nodata_names_the_stored_number(score_pair):
    stored = percent()
    stored[:10] = 255
    layer = {"path": stored, "probability": "rock", "scale": 0.01, "nodata": 255}
    assert score_pair(layer, halves(50), **BINARY)["scores"]["coverage"] == 0.9


def test_whole_numbers_need_a_scale_unless_one_in_the_campaign_passes_100(score):
    def run(*others, stored):
        images = {"a": {"predictions": {"m": {"path": stored, "probability": "rock", "nodata": 255}}}}
        images["a"]["experts"] = {"e": halves(50)}
        for number, path in enumerate(others):
            images[f"unlabelled-{number}"] = {"predictions": {"m": {"path": path, "probability": "rock"}}}
        return score(**BINARY, images=images)["models"]["m"]["scores"]["accuracy"]

    for stored in (percent(100, 0), percent(1, 0), percent(100, 255)):
        with pytest.raises(InputError, match=r"the highest is (100|1),.*`scale: 0\.01`"):
            run(stored=stored)
    assert run(percent(101), stored=percent(100, 0)) == run(stored=percent(0, 0)) == 0.5
    with pytest.raises(InputError, match=r"`scale=0\.01`"):
        segeval_dist.score("accuracy", percent(), halves(50) == 1, probability=True)
    assert segeval_dist.score("accuracy", percent(), halves(50) == 1, probability=True, scale=0.01) == 1


@pytest.mark.parametrize("whole", [1, 100, 255])
@pytest.mark.parametrize("used", [3, 4])
@pytest.mark.parametrize("kind", ["array", "a.tif", "a.png"])
def test_four_bands_of_scores_are_not_a_picture(accuracy, tmp_path, whole, used, kind):
    labels = patches(np.random.default_rng(0), (40, 60), used, 9) - 1
    path = np.eye(4, dtype="u1")[labels] * whole
    if kind != "array":
        path = geotiff(tmp_path / kind, np.moveaxis(path, -1, 0), driver="PNG" if kind == "a.png" else "GTiff")
    with pytest.raises(InputError, match=r"four bands.*`scores: true`"):
        accuracy(path, labels, classes=None)
    assert accuracy({"path": path, "scores": True}, labels, classes=None) == 1


def test_one_of_four_bands_keeps_the_pixels_where_the_fourth_is_0(score_pair, tmp_path):
    softmax = np.stack([(halves(50) == code) * 255 for code in (1, 2, 3, 4)]).astype("u1")
    layer = {"path": geotiff(tmp_path / "p.tif", softmax), "band": 1, "probability": "rock"}
    assert score_pair(layer, halves(50), **BINARY)["scores"]["accuracy"] == 1


def test_a_true_alpha_band_still_masks(score_pair, tmp_path):
    alpha = np.where(np.arange(100)[:, None] < 25, 0, halves(0) * 0 + 255).astype("u1")
    path = geotiff(tmp_path / "m.tif", [halves(50)] * 3 + [alpha])
    for layer in (path, {"path": path, "band": 1}):
        assert score_pair(layer, halves(50))["scores"]["coverage"] == 0.75


def strips(tmp_path, name, codes):
    return vector(tmp_path / name, [on_grid(box(20 * at, 0, 20 * at + 20, 40)) for at in range(3)], sediment=codes)


def test_codes_that_differ_only_by_case(accuracy, tmp_path):
    expert, model = strips(tmp_path, "e.gpkg", ["r", "mS", "MS"]), strips(tmp_path, "m.gpkg", ["R", "MS", "mS"])
    keys = {"classes": {1: "R", 2: "mS", 3: "MS"}, "grid": {"resolution": 0.5}}
    assert accuracy(model, expert, **keys) == pytest.approx(1 / 3)
    assert accuracy({"path": model, "classes": {"R": "R", "MS": "mS", "mS": "MS"}}, expert, **keys) == 1
    with pytest.raises(InputError, match="'MS' and 'mS' differ only by case"):
        accuracy(model, expert, **keys | {"classes": {1: "R", 2: "mS"}})
    with pytest.raises(InputError, match="'ms' is the name or code of more than one class"):
        accuracy(strips(tmp_path, "lower.gpkg", ["R", "R", "ms"]), expert, **keys)


def test_a_word_matches_in_any_case(accuracy, tmp_path):
    expert = strips(tmp_path, "e.gpkg", ["mud", "Mud", "MUD"])
    assert accuracy(data_array(TRUTH), expert) == pytest.approx(1 / 3)


@pytest.mark.parametrize("side", ["model", "expert"])
def test_without_classes_a_declared_nodata_that_the_other_side_uses(accuracy, tmp_path, side):
    layers = {"model": {"path": halves(60) - 1}, "expert": {"path": halves(50) - 1}}
    layers[side]["path"] = geotiff(tmp_path / "a.tif", layers[side]["path"], nodata=0)
    with pytest.raises(InputError, match=r"a\.tif declares 0 as nodata.*`nodata: \[\]`"):
        accuracy(**layers, classes=None)
    layers[side]["nodata"] = []
    assert accuracy(**layers, classes=None) == 0.9


def test_region_ids_may_start_at_another_layers_nodata(score_pair, tmp_path):
    expert = geotiff(tmp_path / "e.tif", halves(50), nodata=0)
    assert score_pair(halves(50) - 1, expert, classes=None, measures="partition")["scores"]["vinet"] == 0


@pytest.mark.parametrize("step", [-1, 1])
def test_without_classes_codes_shifted_by_one(accuracy, step):
    truth = patches(np.random.default_rng(0), (60, 60), 6, 5)
    # It has not found the last class, so the sets of codes alone do not show the shift.
    for model in (truth, np.where(truth == (6 if step < 0 else 1), 3, truth)):
        with pytest.raises(InputError, match=rf"shifted by one(.|\n)*{3 + step}: class 3"):
            accuracy(model.astype(int) + step, truth, classes=None)


def test_a_model_with_one_class_more_and_one_fewer_is_not_shifted(accuracy):
    truth = np.repeat(np.uint8([1, 2, 3, 4]), 10)[None].repeat(10, 0)
    assert accuracy(np.where(truth == 4, 0, truth), truth, classes=None) == 0.75


@pytest.mark.parametrize("classes", [None, CLASSES])
@pytest.mark.parametrize("dtype", ["f4", "u1"])
def test_a_continuous_image_given_as_a_map(accuracy, tmp_path, classes, dtype):
    backscatter = np.random.default_rng(0).uniform(0, 200, TRUTH.shape).astype(dtype)
    with pytest.raises(InputError, match=r"m\.tif: .*continuous image.*`sonar`.*`probability`"):
        accuracy(geotiff(tmp_path / "m.tif", backscatter), classes=classes)


def test_gdal_keeps_a_zarr_arrays_nodata_as_its_fill_value(accuracy, tmp_path):
    zarr.create_array(tmp_path / "m.zarr", data=TRUTH, fill_value=1, attributes={"_CRS": {"wkt": "EPSG:32630"}})
    with pytest.raises(InputError, match="declares 1 as nodata, but it is also a class"):
        accuracy(tmp_path / "m.zarr")


def test_the_mask_of_one_class_holds_two_values(accuracy, tmp_path):
    soft = picture(tmp_path / "rock.png", (TRUTH == 1) * np.arange(60, dtype="u1"))
    with pytest.raises(InputError, match=r"rock\.png: the value 1 .*`scores: true`"):
        accuracy({"path": {"rock": soft}})


def test_a_files_background_may_have_any_name_in_the_campaign(accuracy, named):
    assert accuracy(named(["rock", "sand", "Background"])) == 1


def test_names_of_clusters_do_not_matter_to_a_partition(score_pair, named):
    first, second = named(["a", "b", "c"]), named(["c", "b", "a"], name="e.tif")
    assert score_pair(first, second, classes=None, measures="partition")["scores"]["vinet"] == 0


SCORES = np.float32([code == TRUTH for code in (3, 1, 2)])


@pytest.mark.parametrize(
    "names", [("class_3", "class_1", "class_2"), ("prob3", "prob1", "prob2"), ("mudProb", "rockProb", "sandProb")]
)
def test_bands_that_are_named_by_code_or_without_a_space(accuracy, tmp_path, names):
    path = geotiff(tmp_path / "m.tif", SCORES, descriptions=names)
    assert accuracy({"path": path, "scores": True}) == 1
    if "Prob" not in names[0]:
        assert accuracy({"path": path, "scores": True}, classes=None) == 1


def test_numbers_that_only_count_the_bands(accuracy, tmp_path):
    in_order = {3: "mud", 1: "rock", 2: "sand"}
    counted = data_array(SCORES, dims=("band", "y", "x")).assign_coords(band=[1, 2, 3])
    from_0 = geotiff(tmp_path / "m.tif", SCORES, descriptions=("class_0", "class_1", "class_2"))
    for path in (counted, from_0):
        assert accuracy({"path": path, "scores": True}, classes=in_order) == 1
    shuffled = geotiff(tmp_path / "n.tif", SCORES, descriptions=("class_2", "class_0", "class_1"))
    with pytest.raises(InputError, match="its bands are named"):
        accuracy({"path": shuffled, "scores": True})


@pytest.mark.filterwarnings("ignore:Consolidated", "ignore::zarr.errors.UnstableSpecificationWarning")
@pytest.mark.parametrize("ending", [".nc", ".zarr"])
@pytest.mark.parametrize("way", ["codes", "coordinate", "variable"])
def test_the_classes_along_an_arrays_axis(accuracy, tmp_path, ending, way):
    data, names = data_array(SCORES, dims=("class", "y", "x")).to_dataset(name="m"), ("class", ["mud", "rock", "sand"])
    data = {
        "codes": data.assign_coords({"class": [3, 1, 2]}),
        "coordinate": data.assign_coords({"class": [1, 2, 3], "substrate": names}),
        "variable": data.assign(class_name=names),
    }[way]
    (data.to_netcdf if ending == ".nc" else data.to_zarr)(tmp_path / f"m{ending}")
    assert accuracy({"path": tmp_path / f"m{ending}", "scores": True}) == 1


def test_flags_of_one_bit_each(accuracy):
    assert accuracy(data_array(np.uint8([0, 2, 4, 1])[TRUTH], flag_masks=[1, 2, 4], flag_meanings="mud rock sand")) == 1


def geopackage_with_a_domain(folder):
    shapes = [on_grid(box(left, 0, left + 20, 40)) for left in (0, 20, 40)]
    with closing(sqlite3.connect(vector(folder / "e.gpkg", shapes, layer="seabed", substrate=[2, 3, 1]))) as database:
        database.executescript("""
            CREATE TABLE gpkg_data_columns (
                table_name, column_name, name, title, description, mime_type, constraint_name
            );
            CREATE TABLE gpkg_data_column_constraints (
                constraint_name, constraint_type, value, min, min_is_inclusive, max, max_is_inclusive, description
            );
            INSERT INTO gpkg_data_columns (table_name, column_name, constraint_name)
            VALUES ('seabed', 'substrate', 'kinds');
            INSERT INTO gpkg_data_column_constraints (constraint_name, constraint_type, value, description)
            VALUES ('kinds', 'enum', '1', 'Mud'), ('kinds', 'enum', '2', 'Rock'), ('kinds', 'enum', '3', 'Sand');
        """)
    return folder / "e.gpkg"


@pytest.mark.parametrize("kind", ["GeoPackage", "geodatabase"])
def test_a_field_with_named_codes(accuracy, tmp_path, kind):
    """The geodatabase is the same three rectangles, written by GDAL 3.13, as pyogrio cannot write a domain."""
    path = geopackage_with_a_domain(tmp_path) if kind == "GeoPackage" else ROOT / "tests/fixtures/coded-values.gdb.zip"
    assert accuracy(data_array(TRUTH), path) == 1
    assert accuracy(data_array(TRUTH), {"path": path, "classes": CLASSES}) == 0
    with pytest.raises(InputError, match="1 = Mud"):
        accuracy(data_array(TRUTH), path, classes={1: "rock", 2: "sand", 3: "gravel"})


def test_only_names_of_classes_excuse_a_renumbered_palette(accuracy, tmp_path):
    colours = np.uint8([[0, 0, 0], [200, 0, 0], [0, 200, 0], [0, 0, 200]])
    expert, model = (
        picture(tmp_path / "e.png", TRUTH, colours),
        picture(tmp_path / "m.png", 4 - TRUTH, colours[[0, 3, 2, 1]]),
    )
    assert accuracy(with_categories(model, ["", "mud", "sand", "rock"]), expert) == 1
    with pytest.raises(InputError, match="of its palette"):
        accuracy(with_categories(model, ["", "vase", "sable", "roche"]), expert)


def test_masks_that_are_painted_on_a_transparent_ground(accuracy, tmp_path):
    brushes = {"rock": (0, 0, 0, 255), "sand": (255, 0, 0, 255), "mud": (0, 0, 0, 128)}
    masks = {
        name: picture(tmp_path / f"{name}.png", (code == TRUTH)[..., None] * np.uint8(brushes[name]))
        for code, name in CLASSES.items()
    }
    assert accuracy({"path": masks}) == 1


@pytest.mark.parametrize("side", [1, -1])
def test_masks_that_are_black_on_white(accuracy, tmp_path, side):
    masks = {name: picture(tmp_path / f"{name}.png", (code != TRUTH) * np.uint8(255)) for code, name in CLASSES.items()}
    with pytest.raises(InputError, match=r"rock\.png.*invert any that is black on white"):
        accuracy(*[{"path": masks}, TRUTH][::side])


def test_scores_that_gdal_has_copied_from_netcdf(accuracy, tmp_path):
    data_array(SCORES, dims=("class", "y", "x")).assign_coords({"class": np.int32([3, 1, 2])}).to_dataset(
        name="m"
    ).to_netcdf(tmp_path / "m.nc")
    rasterio.shutil.copy(tmp_path / "m.nc", tmp_path / "m.tif", driver="GTiff")
    assert accuracy({"path": tmp_path / "m.tif", "scores": True}) == 1
