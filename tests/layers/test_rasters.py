"""What goes wrong with pictures and GeoTIFFs."""

from pathlib import Path

import numpy as np
import pandas
import pytest
import rasterio.shutil
import xarray
from PIL import Image, ImageDraw
from rasterio.control import GroundControlPoint

from segeval_dist import Campaign, InputError, RunError
from segeval_dist.engine.plan import make_plan
from segeval_dist.engine.regions import tally_patch
from tests.support.formats import data_array, geotiff, picture
from tests.support.helpers import halves, patches, write_zarr

RED, GREEN, BLACK = (255, 0, 0), (0, 255, 0), (0, 0, 0)


def pixels(result):
    return result["confusion"]["pixels"]


def test_zero_as_a_real_class(tmp_path, score_pair):
    path = geotiff(tmp_path / "a.tif", halves(30) - 1, nodata=255)
    assert pixels(score_pair(path, path, classes={0: "sand", 1: "rock"})) == [[3000, 0, 0], [0, 7000, 0]]


def test_declared_nodata_that_is_also_a_class_must_be_settled(tmp_path, score_pair):
    path, classes = geotiff(tmp_path / "a.tif", halves(30) - 1, nodata=0), {0: "sand", 1: "rock"}
    with pytest.raises(InputError, match=r"declares 0 as nodata.*`nodata: 0`.*`nodata: \[\]`"):
        score_pair(path, path, classes=classes)
    for nodata, counted in [(0, 7000), ([], 10_000)]:
        layer = {"path": path, "nodata": nodata}
        assert np.trace(pixels(score_pair(layer, layer, classes=classes))) == counted


def test_a_transparent_background_can_be_a_class(tmp_path, score_pair):
    layer = {"path": picture(tmp_path / "a.png", halves(30) - 1, [BLACK, RED], transparency=0), "nodata": []}
    assert np.trace(pixels(score_pair(layer, layer, classes={0: "sea", 1: "wreck"}))) == 10_000


@pytest.mark.parametrize(("count", "dtype"), [(40, "u1"), (255, "u1"), (700, "u2")])
def test_many_classes(tmp_path, score_pair, count, dtype):
    drawn, predicted = np.random.default_rng(0).integers(1, count + 1, (2, 80, 90)).astype(dtype)
    layers = geotiff(tmp_path / "p.tif", predicted), picture(tmp_path / "e.png", drawn)
    result = score_pair(*layers, classes={code: f"c{code}" for code in range(1, count + 1)}, block=64)
    expected = np.zeros((count, count + 1), int)
    np.add.at(expected, (drawn - 1, predicted - 1), 1)
    assert pixels(result) == expected.tolist()


@pytest.mark.parametrize("white", [1, 255])
@pytest.mark.parametrize("name", ["a.png", "a.tif", "inverted.tif"])
def test_one_bit_masks(tmp_path, score_pair, name, white):
    options = {"tiffinfo": {262: 0}} if name.startswith("inverted") else {}
    path = picture(tmp_path / name, halves(30) == 2, **options)
    grey = ((np.asarray(Image.open(path).convert("L")) if white == 255 or not options else halves(30) == 1) > 0) * white
    assert score_pair(path, grey, classes={0: "off", white: "on"})["scores"]["accuracy"] == 1


def test_a_palette_whose_colours_differ_between_files_is_read_by_index(tmp_path, score_pair):
    first = picture(tmp_path / "a.png", halves(30), [BLACK, RED, GREEN])
    second = picture(tmp_path / "b.png", halves(30), [BLACK, (9, 9, 200), (200, 200, 9)])
    assert score_pair(first, second)["scores"]["accuracy"] == 1


def test_one_colour_at_different_indices_is_an_error_until_the_legend_gives_colours(tmp_path, score_pair):
    first = picture(tmp_path / "a.png", halves(30), [BLACK, RED, GREEN])
    second = picture(tmp_path / "b.png", 3 - halves(30), [BLACK, GREEN, RED])
    with pytest.raises(InputError, match=r"'#00ff00' at index 1 .* at 2\. Write the legend by colour"):
        score_pair(first, second)
    assert score_pair(first, second, classes={"#ff0000": "rock", "#00ff00": "sand"})["scores"]["accuracy"] == 1


def test_colours_are_the_classes_found(tmp_path, score):
    path = picture(tmp_path / "a.png", np.array([BLACK, BLACK, RED], np.uint8)[halves(30)])
    assert score(images={"i": {"predictions": {"m": path}, "experts": {"e": path}}})["classes"] == ["0", "#ff0000"]


def test_values_outside_the_legend_are_listed_with_their_counts(tmp_path, score_pair):
    wrong = halves(50)
    wrong[:2], wrong[99, :7] = 8, 200
    with pytest.raises(InputError, match=r"a.tif: the value .*: 8 \(200\), 200 \(7\)\.$"):
        score_pair(geotiff(tmp_path / "a.tif", wrong), halves(50), block=32)


def test_a_fraction_is_not_a_class(score_pair):
    for classes in (None, {1: "a", 2: "b"}):
        with pytest.raises(InputError, match=r"the value 1\.5 at row 0, column 1"):
            score_pair(np.array([[1, 1.5]]), np.array([[1, 2]]), classes=classes)


@pytest.mark.parametrize("classes", [None, {0: "sea", 255: "wreck"}])
@pytest.mark.parametrize("method", [Image.Resampling.BOX, Image.Resampling.LANCZOS])
def test_an_anti_aliased_mask_is_refused(tmp_path, score_pair, classes, method):
    large = Image.new("L", (400, 400))
    ImageDraw.Draw(large).ellipse((50, 70, 330, 300), fill=255)
    large.resize((100, 100), method).save(tmp_path / "a.png")
    with pytest.raises(InputError, match="anti-aliased"):
        score_pair((halves(50) - 1) * 255, tmp_path / "a.png", classes=classes)


@pytest.mark.parametrize("size", [1, 2, 4, 10])
def test_speckle_and_many_small_regions_are_not_taken_for_anti_aliasing(tmp_path, score_pair, size):
    path = picture(tmp_path / "a.png", patches(np.random.default_rng(0), (100, 100), 60, size))
    assert score_pair(path, path, classes=None)["scores"]["accuracy"] == 1


@pytest.mark.parametrize(
    ("name", "options"), [("a.jpg", {}), ("a.png", {"format": "JPEG"}), ("a.tif", {"compression": "jpeg"})]
)
def test_a_jpeg_mask_is_refused_but_a_jpeg_sonar_is_not(tmp_path, score, score_pair, name, options):
    path = picture(tmp_path / name, halves(48), **options)
    with pytest.raises(InputError, match="compressed as JPEG"):
        score_pair(halves(48), path)
    assert score(images={"i": {"sonar": path, "predictions": {"m": halves(4)}, "experts": {"e": halves(4)}}})


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_an_exif_rotated_mask_is_refused(tmp_path, score_pair, name):
    for orientation in (1, 6):
        tags = Image.Exif()
        tags[274] = orientation
        path = picture(tmp_path / name, halves(48), exif=tags)
        if orientation == 1:
            assert score_pair(halves(48), path)["scores"]["accuracy"] == 1
    with pytest.raises(InputError, match=r"EXIF orientation \(6\)"):
        score_pair(halves(48), path)


def test_scores_take_the_first_highest_band_and_no_class_where_there_is_no_score(score_pair):
    scores = np.array(
        [[[0.5, 0, np.nan, np.nan, -1, -7]], [[0.5, 0, np.nan, 0.1, 0, 0]], [[0.2, 0, np.nan, 0.3, -2, 0]]]
    )
    layer = {"path": data_array(scores, dims=("class", "y", "x")), "scores": True, "nodata": -7}
    assert pixels(score_pair(layer, np.ones((1, 6), int)))[0] == [1, 1, 1, 3]
    with pytest.raises(InputError, match="3 bands of scores for 2 classes"):
        score_pair(layer, np.ones((1, 6), int), classes={1: "a", 2: "b"})


@pytest.mark.parametrize("name", ["a.tif", "a.png", "a.npy"])
@pytest.mark.parametrize("keep", [0, 0.7])
def test_a_torn_file(tmp_path, score_pair, name, keep):
    noise, path = patches(np.random.default_rng(0), (100, 100), 3, 1), tmp_path / name
    {".tif": geotiff, ".png": picture, ".npy": np.save}[path.suffix](path, noise)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * keep)])
    with pytest.raises(InputError, match=name):
        score_pair(path, noise)


@pytest.mark.parametrize("remote", [False, True])
def test_a_vrt_whose_source_is_gone_is_not_scored_as_empty(tmp_path, score_pair, bucket, remote):
    rasterio.shutil.copy(geotiff(tmp_path / "source.tif", halves(5), nodata=0), tmp_path / "a.vrt", driver="VRT")
    (tmp_path / "source.tif").unlink()
    with pytest.raises(InputError, match=r"source\.tif"):
        score_pair(bucket.upload(tmp_path / "a.vrt") if remote else tmp_path / "a.vrt", halves(5))


@pytest.mark.parametrize("remote", [False, True])
@pytest.mark.parametrize("name", ["a.tif", "a.npy"])
def test_a_file_rewritten_during_the_run_fails_it(tmp_path, bucket, name, remote):
    def write(column):
        (geotiff if name == "a.tif" else np.save)(tmp_path / name, halves(column))
        return bucket.upload(tmp_path / name) if remote else tmp_path / name

    job = make_plan(Campaign(images={"i": {"predictions": {"m": write(5)}, "experts": {"e": halves(5)}}})).jobs["i"]
    write(6)
    with pytest.raises(RunError, match="deleted or rewritten"):
        tally_patch(job, job.window)


@pytest.mark.parametrize(
    ("make", "keys", "message"),
    [
        (lambda path: geotiff(path / "a.tif", [halves(5)] * 2), {}, "2 bands.*`band: 1`"),
        (lambda path: geotiff(path / "a.tif", halves(5)), {"band": 3}, "no band 3"),
        (lambda path: geotiff(path / "a.tif", halves(5)), {"field": "x"}, "`field` does not apply"),
        (lambda path: geotiff(path / "a.tif", halves(5)), {"classes": {"grit": "a"}}, "not a number or a colour"),
        (lambda path: write_zarr(path / "a.zarr", [halves(5)] * 2, (1, 50, 50)), {}, r"`plane: \{0: 0\}`"),
        (lambda path: write_zarr(path / "a.zarr", [halves(5)] * 2, (1, 50, 50)), {"plane": 2}, "no plane 2"),
        (lambda path: Path(write_zarr(path / "g/x", halves(5))).parent, {}, "this folder holds no map"),
        (lambda _: data_array(halves(5)).to_dataset(name="a").assign(b=lambda d: d.a), {}, "`variable`.*a, b"),
        (lambda _: data_array(halves(5), scale_factor=0.1), {}, "not a whole number once the file's scale"),
        (lambda _: data_array(halves(5)).assign_coords(x=np.arange(100) ** 2), {}, "not evenly spaced"),
        (lambda _: "https://example.invalid/a.tif", {}, "https:// is not"),
    ],
)
def test_what_must_be_said_is_asked_for(tmp_path, score_pair, make, keys, message):
    with pytest.raises(InputError, match=message):
        score_pair({"path": make(tmp_path)} | keys, halves(5))


def test_a_torn_png_is_never_decoded_as_noise(tmp_path, score_pair):
    path = Path(picture(tmp_path / "a.png", patches(np.random.default_rng(0), (3000, 600), 2, 20)))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match="torn"):
        score_pair(path, {"path": halves(5, (500, 600)), "offset": [2500, 0]}, block=512)


def test_nodata_that_may_be_the_winning_score(tmp_path, score_pair):
    layer = {"path": geotiff(tmp_path / "a.tif", np.array([[[20]], [[255]], [[0]]], "u1"), nodata=255), "scores": True}
    with pytest.raises(InputError, match="may be a score"):
        score_pair(layer, np.array([[2]]))
    assert score_pair(layer | {"nodata": []}, np.array([[2]]))["scores"]["accuracy"] == 1


def test_declared_nodata_that_is_a_class_by_colour_or_in_xarrays_zarr_2(tmp_path, score_pair):
    palette = geotiff(tmp_path / "a.tif", halves(30), colours={1: RED, 2: GREEN}, nodata=1)
    data_array(halves(30)).to_dataset(name="c").to_zarr(
        tmp_path / "a.zarr", zarr_format=2, encoding={"c": {"_FillValue": 1}}
    )
    for layer in ({"path": palette, "classes": {"red": "a", "lime": "b"}}, {"path": tmp_path / "a.zarr"}):
        with pytest.raises(InputError, match="but it is also a class"):
            score_pair(layer, halves(30))
        assert score_pair(layer | {"nodata": []}, halves(30))["scores"]["accuracy"] == 1


def test_files_that_would_be_misread_are_refused(tmp_path, score_pair):
    page = Image.fromarray(halves(5))
    page.save(tmp_path / "pages.tif", save_all=True, append_images=[page])
    corners = [GroundControlPoint(row, column, column, -row) for row in (0, 99) for column in (0, 99)]
    curved = xarray.DataArray(halves(5), {"lon": (("y", "x"), halves(5))}, ("y", "x"), "c")
    curved.to_zarr(tmp_path / "curved.zarr", consolidated=False)
    rounded = data_array(halves(5)).drop_vars("spatial_ref")
    for layer, message in [
        (tmp_path / "pages.tif", "2 pages"),
        (geotiff(tmp_path / "gcps.tif", halves(5), None, gcps=corners), "control points"),
        (geotiff(tmp_path / "lerc.tif", halves(5), compress="lerc", max_z_error=1), "lossy"),
        (curved, "two-dimensional"),
        ({"path": tmp_path / "curved.zarr", "variable": "c"}, "two-dimensional"),
        (rounded.assign_coords(y=rounded.y.astype("f4")), "64-bit coordinates"),
        (pandas.DataFrame(halves(5)), "not a dense array"),
        (halves(5).astype("f2") * 9, "not in the legend"),
    ]:
        with pytest.raises(InputError, match=message):
            score_pair(layer, halves(5))
