import struct

import numpy as np
import pyogrio.raw
import pytest
import rasterio.shutil
import shapely
from affine import Affine
from hypothesis import given, settings
from hypothesis import strategies as st
from pyproj import Transformer
from shapely import Point, Polygon, box

from segeval_dist import InputError
from tests.support import reference
from tests.support.formats import NORTH_UP, UTM, data_array, geotiff, on_grid, vector
from tests.support.helpers import assert_close, halves, patches, write_zarr

CLASSES = {1: "rock", 2: "sand", 3: "épave"}
GRADES = ["sure", "moderately sure", "not sure"]


@pytest.fixture
def run(score, tmp_path):
    """Scores an expert against a map of rock that turns to sand at column 50."""

    def scored(expert, prediction=None, block=32, **keys):
        expert = {"background": None} | (expert if isinstance(expert, dict) else {"path": expert})
        image = {
            "predictions": {"m": data_array(halves(50)) if prediction is None else prediction},
            "experts": {"e": expert},
        }
        result = score(**{"classes": CLASSES} | keys, images={"i": image}, block=block)
        return result["models"]["m"], result["run"]["inputs"]["i"]["layers"][0]

    return scored


@pytest.fixture
def drawn(tmp_path):
    """A file of shapes that are given in columns and rows."""
    return lambda shapes, name="e.gpkg", **fields: vector(
        tmp_path / name, [shape and on_grid(shape) for shape in shapes], **fields
    )


def pixels(section):
    return section["confusion"]["pixels"]


@settings(max_examples=25)
@given(seed=st.integers(0, 2**32))
def test_random_polygons_against_shapelys_point_in_polygon(score, tmp_path_factory, seed):
    rng = np.random.default_rng(seed)
    shapes = []
    for centre in rng.uniform(0, 80, (rng.integers(1, 9), 2)):
        angles = (np.arange(9) + rng.random(9)) * 2 * np.pi / 9
        star = Polygon(centre + rng.uniform(5, 40, (9, 1)) * np.column_stack([np.cos(angles), np.sin(angles)]))
        shapes.append((star - Point(centre).buffer(rng.uniform(0, 9))) if rng.random() < 0.5 else star.reverse())
    codes, grades = rng.integers(1, 4, (2, len(shapes)))
    rows, columns = np.indices((80, 80)) + 0.5
    inside = np.array([shapely.contains_xy(shape, columns, rows) for shape in shapes])
    highest, lowest = (inside * codes[:, None, None]).max(axis=0), np.where(inside, codes[:, None, None], 9).min(axis=0)
    labels, prediction = highest * (highest == lowest), patches(rng, (80, 80), 3, 9)
    case = reference.Case("i", prediction, labels, (inside * grades[:, None, None]).max(axis=0))
    path = vector(
        tmp_path_factory.mktemp("v") / "e.gpkg",
        list(map(on_grid, shapes)),
        c=codes.tolist(),
        g=[GRADES[g - 1] for g in grades],
    )
    image = {
        "predictions": {"m": data_array(prediction)},
        "experts": {"e": {"path": path, "field": "c", "grades": {"field": "g"}, "background": None}},
    }
    result = score(classes=CLASSES, tile=4, grid="m", images={"i": image}, block=int(rng.integers(8, 90)))
    assert_close(result["models"]["m"], reference.section([case], list(CLASSES.values()), tile=4))
    assert result["run"]["inputs"]["i"]["layers"][0]["overlapping_pixels"] == (highest > lowest).sum()


def test_edges_through_pixel_centres_leave_no_gap_and_no_overlap(run, drawn):
    shapes = [box(0, 0, 50.5, 20.5), box(50.5, 0, 100, 20.5), Polygon([(0, 20.5), (100, 20.5), (0, 120.5)])]
    shapes.append(Polygon([(100, 20.5), (100, 120.5), (0, 120.5)]))
    section, facts = run(drawn(shapes, c=[1, 2, 3, 1]))
    assert (np.sum(pixels(section)), facts["overlapping_pixels"]) == (100 * 120, 0)


def test_file_order_never_decides(run, drawn):
    shapes, codes = [box(0, 0, 60, 10), box(40, 0, 100, 10), box(0, 0, 10, 10)], [1, 2, 1]
    for name, step in [("a.gpkg", 1), ("b.gpkg", -1)]:
        section, facts = run(drawn(shapes[::step], name, c=codes[::step]))
        assert (pixels(section)[:2], facts["overlapping_pixels"]) == ([[400, 0, 0, 0], [0, 400, 0, 0]], 200)


def test_invalid_empty_and_unclassed_features(run, drawn):
    bow_tie = Polygon([(0, 0), (40, 20), (40, 0), (0, 20)])
    section, facts = run(drawn([bow_tie, Polygon(), None, box(60, 0, 70, 10)], c=["rock", "sand", "sand", None]))
    assert pixels(section)[:2] == [[400, 0, 0, 0], [0, 0, 0, 0]]
    assert (facts["repaired"], facts["features"], facts["features_left_out"]) == (1, 1, 3)


def test_a_long_edge_follows_its_bend_into_another_crs(run, tmp_path):
    to_degrees = Transformer.from_crs(UTM, 4326, always_xy=True).transform
    rows, columns = np.indices((100, 100)) + 0.5
    longitudes, latitudes = to_degrees(*NORTH_UP @ (columns, rows))
    parallel = box(longitudes[0, 0] - 1, latitudes[50, 50] + 1e-7, longitudes[0, 0] + 1, 49)
    section, _ = run(vector(tmp_path / "e.gpkg", [parallel], "EPSG:4326", c=[1]), grid="m")
    assert np.sum(pixels(section)) == shapely.contains_xy(parallel, longitudes, latitudes).sum() > 4000


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
@pytest.mark.parametrize("down", [1, -1])
def test_polygons_drawn_on_a_picture_without_coordinates(run, tmp_path, down):
    path = vector(tmp_path / "e.gpkg", [box(40, 0, 70, 10 * down)], None, c=[1])
    assert pixels(run(path, halves(50))[0])[0] == [100, 200, 0, 0]


def test_a_shapefile_in_a_legacy_encoding(run, drawn, tmp_path):
    classes = {1: "скала", 2: "песок"}
    path = drawn([box(0, 0, 10, 10)], "e.shp", options={"encoding": "cp1251"}, c=["Скала"])
    assert pixels(run(path, classes=classes)[0])[0][0] == 100
    (tmp_path / "e.cpg").unlink()
    with pytest.raises(InputError, match="`encoding`"):
        run(path, classes=classes)
    assert pixels(run({"path": path, "encoding": "cp1251"}, classes=classes)[0])[0][0] == 100


def test_blocks_that_no_polygon_touches_are_not_read(run, drawn, tmp_path):
    data_array(halves(50)).to_dataset(name="m").to_zarr(
        tmp_path / "p.zarr", encoding={"m": {"chunks": (32, 32)}}, consolidated=False
    )
    (tmp_path / "p.zarr/m/c/1/1").write_bytes(b"torn")
    assert (
        run(drawn([box(0, 0, 30, 30), box(70, 70, 90, 90)], c=[1, 2]), tmp_path / "p.zarr")[0]["scores"]["accuracy"]
        == 1
    )


def test_polygons_on_both_sides_need_a_resolution(run, drawn):
    expert, model = drawn([box(0, 0, 10, 10)], c=[1]), drawn([box(0, 0, 4, 10)], "m.gpkg", c=[1])
    with pytest.raises(InputError, match="resolution"):
        run(expert, model)
    assert pixels(run(expert, model, grid={"resolution": 0.25})[0])[0] == [160, 0, 0, 240]


def test_points_count_one_pixel_each_and_have_no_boundary(run, drawn):
    places = [(10.2, 10.2), (10.7, 10.7), (49.5, 70), (50.5, 70), (130, 5)]
    path = drawn(list(map(Point, places)), c=["rock", "rock", "rock", "sand", "sand"], g=[1, 3, 2, 2, 1])
    section, _ = run({"path": path, "field": "c", "grades": {"field": "g"}})
    assert pixels(section)[:2] == [[3, 0, 0, 0], [0, 1, 0, 1]]
    assert section["confusion"]["weighted"][0][0] == pytest.approx((2 / 3 + 1 / 3 + 1 / 2) / 32**2)
    scores = section["scores"]
    assert (scores["accuracy_mixed"], scores["accuracy_homogeneous"]) == (1, pytest.approx(1 / (1 + 2 / 3)))
    assert scores["wdc"] is scores["fd"] is None
    section, facts = run({"path": path, "field": "c"}, grid="m")
    assert (np.sum(pixels(section)), facts["outside_grid"]) == (4, 1)
    assert run({"path": path, "field": "c"}, unclassified="ignore")[0]["scores"]["coverage"] == 0.8


def test_points_leave_another_experts_boundary_scores_alone(score, drawn):
    experts = {"mask": data_array(halves(50)), "grabs": drawn([Point(50.5, 9), Point(51.5, 9)], c=[1, 2])}
    result = score(classes=CLASSES, images={"i": {"predictions": {"m": data_array(halves(51))}, "experts": experts}})
    assert result["models"]["m"]["scores"]["fd"] == pytest.approx(0.416219, abs=1e-6)


@pytest.mark.parametrize(
    ("fields", "keys", "message"),
    [
        ({"c": ["rock", "Grit", "grit"]}, {}, r"first in feature 2: 'Grit' \(1\), 'grit' \(1\)"),
        ({"c": [1, 1, 1], "d": [1, 1, 1]}, {}, "`field`. Its fields are: c, d"),
        ({"class": [1, 1, 1]}, {"field": "clas"}, "Did you mean 'class'"),
        ({"c": [1, 1, 1]}, {"layer": "f"}, "`layer`"),
        (
            {"c": [1, 1, 1], "g": ["sure", None, "sure"]},
            {"field": "c", "grades": {"field": "g"}},
            "feature 2 has a class but no grade",
        ),
        ({"c": [1, 1, 1], "g": ["high"] * 3}, {"field": "c", "grades": {"field": "g"}}, "'high'.*Give each a grade"),
        ({"c": [1, 1, 1]}, {"crs": "EPSG:4326"}, "cannot be placed"),
    ],
)
def test_mistakes(run, drawn, fields, keys, message):
    with pytest.raises(InputError, match=message):
        run({"path": drawn([box(0, 0, 9, 9)] * 3, **fields)} | keys)


def test_other_things_that_cannot_be_scored(run, drawn, tmp_path):
    points = drawn([Point(3, 3)], "points.gpkg", c=[1])
    (tmp_path / "torn.gpkg").write_bytes(b"SQLite")
    for expert, prediction, message in [
        (drawn([shapely.LineString([(0, 0), (9, 9)])], c=[1]), None, "lines"),
        (geotiff(tmp_path / "e.tif", halves(5)), points, "must be a map"),
        (points, write_zarr(tmp_path / "p.zarr", halves(5)), "`crs: pixels`"),
        (tmp_path / "torn.gpkg", None, "cannot be read"),
    ]:
        with pytest.raises(InputError, match=message):
            run(expert, prediction)


CLEAN = "x,y,class\n400010.25,5299990.75,rock\n400040.5,5299960.125,sand\n400012.0,5299970.0,épave\n"
SAVED = {
    "clean": CLEAN,
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "semicolons, decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "title and blank rows": "Grabs, 2027,,\n,,\n\n" + CLEAN.replace("rock\n", "rock\n,,\n\n") + ",,\n",
    "spaces, case and units": CLEAN.replace("x,y,class", "Easting (m) , NORTHING [m], Class").replace(
        ",rock", ', "ROCK " '
    ),
    "thousands": CLEAN.replace(",", ";").replace("400", "400 ").replace("5299", "5,299,"),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "a row without a class": CLEAN + "400001,5299999,\n",
    "header again": CLEAN + "x,y,class\n",
    "decomposed accent": CLEAN.replace("é", "e\u0301"),
}


@pytest.mark.parametrize("variant", SAVED)
def test_tables_as_people_save_them(run, tmp_path, variant):
    (tmp_path / "grabs.csv").write_bytes(SAVED[variant].encode())
    section, _ = run({"path": tmp_path / "grabs.csv", "crs": UTM, "field": "class"})
    assert pixels(section) == [[1, 0, 0, 0], [0, 1, 0, 0], [1, 0, 0, 0]]


def test_class_names_such_as_no_and_1(run, tmp_path):
    (tmp_path / "grabs.csv").write_text("col,row,seen\n10,10,no\n60,10,1\n")
    layer = {"path": tmp_path / "grabs.csv", "x": "col", "y": "row"}
    assert pixels(run(layer, halves(50) + 4, classes={5: "no", 6: "1"})[0]) == [[1, 0, 0], [0, 1, 0]]
    with pytest.raises(InputError, match="name or code of more than one"):
        run(layer, halves(50), classes={1: "no", 2: "1"})


@pytest.mark.parametrize(
    ("content", "keys", "message"),
    [
        (CLEAN.encode("cp1252"), {}, "name its `encoding`"),
        (CLEAN.encode(), {"crs": None}, "names no CRS"),
        (CLEAN.replace("x,y", "y,x").encode(), {}, "swapped. Write `x: y` and `y: x`"),
        (CLEAN.replace("x,y", "a,b").encode(), {}, "`x` and `y`"),
        (CLEAN.replace("class", "lon,lat").encode(), {}, "several columns"),
        (CLEAN.replace(".", ",").encode(), {}, "line 2: it has more cells"),
        (b"x;y;class\n400,010;5299990;rock\n", {}, "line 2: '400,010' may have"),
        (CLEAN.replace("400040.5", "n/a").encode(), {}, "line 3: 'n/a' is not a coordinate"),
        ((CLEAN + ",,rock\n").encode(), {}, "line 5: it has a class but no coordinates"),
        (CLEAN.replace("rock", '"rock').encode(), {}, "quote"),
    ],
)
def test_tables_that_are_ambiguous_or_wrong(run, tmp_path, content, keys, message):
    (tmp_path / "grabs.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        run({"path": tmp_path / "grabs.csv", "crs": UTM} | keys)


@pytest.mark.filterwarnings("ignore:Normalized")
def test_a_shapefiles_clashing_field_names_and_a_torn_one(run, drawn, tmp_path):
    path = drawn([box(0, 0, 9, 9), box(60, 0, 69, 9)], "e.shp", substrate_2019=[2, 2], substrate_2024=[1, 2])
    with pytest.raises(InputError, match="no field 'substrate_2024'"):
        run({"path": path, "field": "substrate_2024"})
    (tmp_path / "e.shp").write_bytes((tmp_path / "e.shp").read_bytes()[:-60])
    with pytest.raises(InputError, match="cut short"):
        run({"path": path, "field": "substrat_1"})


def test_codes_such_as_1_1_and_1_10_stay_apart(run, drawn):
    path = drawn([box(0, 0, 9, 9), box(60, 0, 69, 9)], c=["1.1", "1.10"])
    assert run(path, classes={1: "1.1", 2: "1.10"})[0]["scores"]["accuracy"] == 1


def test_one_file_of_polygons_serves_many_images(score, drawn):
    path = {"path": drawn([box(0, 0, 50, 10), box(100, 0, 150, 10)], c=[1, 1]), "background": None}
    maps = {str(at): data_array(halves(50), NORTH_UP @ Affine.translation(100 * at, 0)) for at in range(3)}
    result = score(
        classes=CLASSES,
        images={name: {"predictions": {"m": own}, "experts": {"e": path}} for name, own in maps.items()},
    )
    assert pixels(result["models"]["m"])[0] == [1000, 0, 0, 0]
    assert result["run"]["unlabelled_images"] == ["2"]


def wkb(kind, *parts):
    """Well-known binary that no library would write. A part is a ring of corners, or a shape's own bytes."""
    rings = (
        part
        if isinstance(part, bytes)
        else struct.pack("<I", len(part)) + np.array([NORTH_UP @ xy for xy in part]).tobytes()
        for part in parts
    )
    return struct.pack("<BII", 1, kind, len(parts)) + b"".join(rings)


SQUARE, DOT = [(50, 0), (60, 0), (60, 10), (50, 10), (50, 0)], (55, 5)


@pytest.mark.parametrize(
    "content",
    [
        wkb(3, SQUARE, [DOT]),
        wkb(3, SQUARE, [DOT, DOT]),
        wkb(6, wkb(3, [DOT, DOT]), wkb(3, SQUARE)),
        wkb(16, wkb(17, [*SQUARE[:3], SQUARE[0]]), wkb(17, [SQUARE[0], *SQUARE[2:]])),
    ],
)
@pytest.mark.filterwarnings("ignore:Registering non-standard")
def test_a_feature_with_a_degenerate_ring_is_repaired(run, tmp_path, content):
    shapes = np.array([on_grid(box(0, 0, 10, 10)).wkb, content], object)
    pyogrio.raw.write(tmp_path / "e.gpkg", shapes, [np.array([1, 2])], ["c"], crs=UTM, geometry_type="Unknown")
    section, facts = run(tmp_path / "e.gpkg")
    assert (pixels(section)[1], facts["repaired"], facts["features_left_out"]) == ([0, 100, 0, 0], 1, 0)


@pytest.mark.parametrize("name", ["!e.gpkg", "done!/e.gpkg", "a!b/e!.shp"])
def test_an_exclamation_mark_is_just_a_character(run, drawn, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    target = tmp_path / name
    target.parent.mkdir(exist_ok=True)
    drawn([box(0, 0, 10, 10)], "e.gpkg", c=[2])
    drawn([box(0, 0, 10, 10)], f"right{target.suffix}", c=[1])
    for file in tmp_path.glob("right.*"):
        file.rename(target.with_suffix(file.suffix))
    assert pixels(run(target)[0])[0] == [100, 0, 0, 0]


@pytest.mark.parametrize(
    ("name", "content", "advice"),
    [
        ("grabs.xls", b"\xd0\xcf\x11\xe0" * 9, "Save it as .xlsx"),
        ("labels.mat", b"MATLAB 5.0 MAT-file", "Save its map as .npy"),
        ("labels.docx", b"words", "Export it as a GeoTIFF"),
        ("labels.json", b'{"images": []}', "It reads JSON only if it is GeoJSON"),
    ],
)
def test_a_format_that_is_not_read_is_called_that(run, tmp_path, name, content, advice):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}: segeval does not read this format. {advice}"):
        run({"path": tmp_path / name, "field": "c"})


def test_a_geopackage_of_a_raster_and_polygons_needs_a_layer(run, drawn, tmp_path):
    path = drawn([box(0, 0, 10, 10)], c=[1])
    colours = geotiff(tmp_path / "picture.tif", [halves(50, (256, 256))] * 3)
    rasterio.shutil.copy(colours, path, driver="GPKG", RASTER_TABLE="photo", APPEND_SUBDATASET="YES")
    with pytest.raises(InputError, match=r"(?i)choose one of its layers with `layer`.*e, photo"):
        run(path, path)
    with pytest.raises(InputError, match="compressed as JPEG"):
        run({"path": path, "layer": "e"}, {"path": path, "layer": "photo"})
