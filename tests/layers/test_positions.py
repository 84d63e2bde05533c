"""Every layer lies where it should: across 180°, between datums, and whichever way its file counts."""

import zipfile

import numpy as np
import openpyxl
import pytest
import shapely
import xarray
import zarr
from affine import Affine
from PIL import Image
from pyproj import CRS, Geod, Transformer
from shapely import Point, box

from segeval_dist import Campaign, InputError, evaluate
from tests.support.formats import NORTH_UP, UTM, data_array, geotiff, in_degrees, on_grid, picture, table, tiles, vector
from tests.support.helpers import halves, patches

CLASSES = {1: "rock", 2: "sand"}
DEGREES = "EPSG:4326"


def run(model, expert, sonar=None, **keys):
    image = {"predictions": {"m": model}, "experts": {"e": expert}, "sonar": sonar}
    return evaluate(Campaign(classes=CLASSES, images={"i": image}, **keys))


def right_of(result):
    """The pixels that are right, and all that are labelled."""
    pixels = np.array(result.to_dict()["models"]["m"]["confusion"]["pixels"])
    return pixels.trace(), pixels.sum()


def facts(result, name):
    return next(layer for layer in result.to_dict()["run"]["inputs"]["i"]["layers"] if layer["name"] == name)


def wrapped(longitudes, start=-180):
    return (np.asarray(longitudes) - start) % 360 + start


# The middle of the map, and where the expert's longitudes start.
SEAMS = [(180, -180), (-180, -180), (-180, 0), (0, 0), (360, -180), (350, -180), (-10, 0)]


@pytest.mark.parametrize(("middle", "start"), SEAMS)
@pytest.mark.parametrize("kind", ["points", "polygons", "raster"])
def test_either_convention_for_longitude(tmp_path, middle, start, kind):
    transform = Affine(0.001, 0, middle - 0.05, 0, -0.001, -17)
    model = geotiff(tmp_path / "m.tif", halves(30), transform, DEGREES)
    if kind == "raster":
        moved = Affine.translation(wrapped(transform.c, start) - transform.c, 0) @ transform
        assert right_of(run(model, geotiff(tmp_path / "e.tif", halves(30), moved, DEGREES))) == (10_000, 10_000)
        return
    shapes = [box(0, 0, 30, 100), box(30, 0, 100, 100)] if kind == "polygons" else [Point(9, 9), Point(90.5, 9)]
    shapes = [
        shapely.transform(on_grid(shape, transform), lambda x, y: (wrapped(x, start), y), interleaved=False)
        for shape in shapes
    ]
    count = 10_000 if kind == "polygons" else 2
    expert = vector(tmp_path / "e.gpkg", shapes, DEGREES, c=[1, 2])
    assert right_of(run(model, expert)) == (count, count)
    if kind == "polygons":
        assert right_of(run(model, expert, grid={"crs": DEGREES, "resolution": 0.001})) == (count, count)


@pytest.mark.parametrize("crs", ["EPSG:32760", "EPSG:3857"])
def test_a_projected_map_across_180(tmp_path, crs):
    x, y = map(round, Transformer.from_crs(4326, crs, always_xy=True).transform(180, -17))
    transform = Affine(10, 0, x - 500, 0, -10, y)
    projected = geotiff(tmp_path / "m.tif", halves(30), transform, crs)
    shapes = [on_grid(shape, transform) for shape in (box(0, 0, 30, 100), box(30, 0, 100, 100))]
    assert right_of(run(projected, vector(tmp_path / "e.gpkg", in_degrees(shapes, crs), DEGREES, c=[1, 2]))) == (
        1e4,
        1e4,
    )
    north_and_south = geotiff(tmp_path / "d.tif", halves(50).T, Affine(0.001, 0, 179.95, 0, -0.001, -16.95), DEGREES)
    all_sand = geotiff(tmp_path / "e.tif", halves(0), transform @ Affine.translation(0, 9), crs)
    assert right_of(run(north_and_south, {"path": all_sand, "background": None})) == (1e4, 1e4)


def test_polygons_on_the_far_side_of_the_globe_stay_there(tmp_path):
    model = geotiff(tmp_path / "m.tif", halves(50), Affine(0.001, 0, 10, 0, -0.001, 0.05), DEGREES)
    shapes = [box(-171, -1, -169, 1), box(10, -0.05, 10.05, 0.05), box(10.05, -0.05, 10.1, 0.05)]
    expert = {"path": vector(tmp_path / "e.gpkg", shapes, DEGREES, c=[2, 1, 2]), "shared": True}
    assert right_of(run(model, expert)) == (10_000, 10_000)


VAGUE = CRS("+proj=utm +zone=30 +ellps=intl +units=m").to_wkt()


def in_ed50(tmp_path, crs):
    transform = NORTH_UP @ Affine.scale(20)
    move = Transformer.from_crs(UTM, 23030, always_xy=True).transform
    shapes = [on_grid(shape, transform) for shape in (box(0, 0, 50, 100), box(50, 0, 100, 100))]
    moved = [shapely.transform(shape, move, interleaved=False) for shape in shapes]
    return geotiff(tmp_path / "m.tif", halves(50), transform), vector(tmp_path / "e.gpkg", moved, crs, c=[1, 2])


def test_a_datum_shift_that_is_only_a_guess(tmp_path):
    model, expert = in_ed50(tmp_path, VAGUE)
    with pytest.raises(InputError, match=r"e\.gpkg: PROJ knows no shift.*`crs`.*`datum_shift: none`"):
        run(model, expert)
    mended = run(model, {"path": expert, "crs": "EPSG:23030"})
    (step,) = facts(mended, "e")["transformations"]
    assert right_of(mended) == (10_000, 10_000) and "ED50 to WGS 84" in step["name"] and 0 < step["accuracy"] <= 10
    assert f"accurate to {step['accuracy']:g} m: e" in " ".join(str(mended).split())
    accepted = run(model, {"path": expert, "datum_shift": "none"})
    assert right_of(accepted)[0] < 9000 and facts(accepted, "e")["transformations"][0]["accuracy"] is None


def test_a_known_shift_is_refused_beyond_its_area(tmp_path):
    def at(longitude):
        old, new = (
            Transformer.from_crs(4326, crs, always_xy=True).transform(longitude, 52.7) for crs in (27700, 32631)
        )
        model = geotiff(tmp_path / "m.tif", halves(50), Affine(20, 0, old[0], 0, -20, old[1]), "EPSG:27700")
        return run(model, geotiff(tmp_path / "e.tif", halves(50), Affine(20, 0, new[0], 0, -20, new[1]), "EPSG:32631"))

    assert "OSGB36 to WGS 84" in facts(at(1.5), "m")["transformations"][0]["name"]
    with pytest.raises(InputError, match=r"m\.tif: PROJ knows no shift"):
        at(2.5)


@pytest.mark.parametrize(("crs", "columns"), [("+proj=utm +zone=30 +ellps=GRS80", 7), (VAGUE, 0)])
def test_a_guess_is_harmless_on_todays_ellipsoids_or_on_the_same_cells(tmp_path, crs, columns):
    model = geotiff(
        tmp_path / "m.tif", halves(50 + columns, (100, 100 + columns)), NORTH_UP @ Affine.translation(-columns, 0), crs
    )
    assert right_of(run(model, geotiff(tmp_path / "e.tif", halves(50)))) == (10_000, 10_000)


@pytest.mark.parametrize("crs", ["EPSG:32631", "EPSG:3395", "EPSG:3857"])
def test_metres_are_on_the_ground(tmp_path, crs):
    convert = Transformer.from_crs(4326, crs, always_xy=True).transform
    (x, y), (east, _) = convert(3, 60), convert(*Geod(ellps="WGS84").fwd(3, 60, 90, 100)[:2])
    transform = Affine((east - x) / 10, 0, x, 0, (x - east) / 10, y)
    maps = (geotiff(tmp_path / f"{column}.tif", halves(column), transform, crs) for column in (40, 50))
    assert run(*maps, measures="distance").to_dict()["models"]["m"]["scores"]["hausdorff_m"] == pytest.approx(100, 1e-3)


def test_a_map_whose_scale_varies_has_no_metres(tmp_path):
    transform = Affine(10_000, 0, 0, 0, -10_000, 9e6)
    maps = (geotiff(tmp_path / f"{column}.tif", halves(column), transform, "EPSG:3857") for column in (40, 50))
    assert run(*maps, measures="distance").to_dict()["models"]["m"]["scores"]["hausdorff_m"] is None


SCENE = patches(np.random.default_rng(0), (100, 100), 2, 7)


def test_a_south_up_netcdf_beside_layers_without_coordinates(tmp_path):
    data_array(SCENE)[::-1].to_dataset(name="m").to_netcdf(tmp_path / "m.nc")
    assert right_of(run(tmp_path / "m.nc", picture(tmp_path / "e.png", SCENE))) == (10_000, 10_000)
    with pytest.raises(InputError, match=r"either way up.*`crs: pixels`"):
        run(tmp_path / "m.nc", SCENE[::-1])
    assert right_of(run({"path": tmp_path / "m.nc", "crs": "pixels"}, SCENE[::-1])) == (10_000, 10_000)


@pytest.mark.parametrize("coordinates", [{}, {"y": np.arange(100), "x": np.arange(100)}])
def test_a_netcdf_that_only_counts_its_rows_is_read_as_stored(tmp_path, coordinates):
    xarray.DataArray(SCENE, coordinates, ("y", "x"), "m").to_netcdf(tmp_path / "m.nc")
    assert right_of(run(tmp_path / "m.nc", picture(tmp_path / "e.png", SCENE))) == (10_000, 10_000)


def test_coordinates_in_kilometres_or_packed(tmp_path):
    array = data_array(SCENE)
    array = array.assign_coords(y=("y", array.y.data / 1000, {"units": "km"}))
    encoding = {"x": {"dtype": "i4", "scale_factor": 0.25, "add_offset": 4e5, "_FillValue": None}}
    array.to_dataset(name="m").to_netcdf(tmp_path / "m.nc", encoding=encoding)
    result = run(tmp_path / "m.nc", geotiff(tmp_path / "e.tif", SCENE))
    assert (right_of(result), facts(result, "m")["placement"]) == ((10_000, 10_000), "aligned")


@pytest.mark.parametrize("engine", ["scipy", "netcdf4"])
def test_a_torn_netcdf(tmp_path, engine):
    xarray.DataArray(SCENE.astype("i2"), dims=("y", "x"), name="m").to_netcdf(path := tmp_path / "m.nc", engine=engine)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match=r"m\.nc: (the file is cut short|it cannot be read as NetCDF)"):
        run(path, SCENE)


@pytest.mark.parametrize("where", ["level", "pyramid"])
def test_the_translation_of_an_ome_pyramid(tmp_path, where):
    def pyramid(name, pixels, columns):
        steps = {place: [{"type": "scale", "scale": [2, 2]}] for place in ("level", "pyramid")}
        steps[where].append({"type": "translation", "translation": [0, columns * (2 if where == "level" else 4)]})
        level = {"path": "scale0/image", "coordinateTransformations": steps["level"]}
        about = {"axes": ["y", "x"], "datasets": [level], "coordinateTransformations": steps["pyramid"]}
        zarr.create_group(tmp_path / name, attributes={"ome": {"multiscales": [about]}}).create_array(
            level["path"], data=pixels
        )
        return tmp_path / name

    assert right_of(run(pyramid("m.zarr", np.roll(SCENE, -8, 1), 8), pyramid("e.zarr", SCENE, 0))) == (9200, 10_000)


def test_a_geozarr_level_that_states_only_its_scale(tmp_path):
    layout = [{"asset": "0"}, {"asset": "1", "derived_from": "0", "transform": {"scale": [2, 2]}}]
    fine = list((NORTH_UP @ Affine.scale(0.5))[:6])
    attributes = {"proj:code": UTM, "spatial:transform": fine, "multiscales": {"layout": layout}}
    zarr.create_group(tmp_path / "m.zarr", attributes=attributes).create_array("1", data=SCENE)
    assert right_of(run(tmp_path / "m.zarr/1", geotiff(tmp_path / "e.tif", SCENE))) == (10_000, 10_000)


@pytest.mark.parametrize("name", ["sonar.jpg", "sonar.webp", "sonar.tif"])
def test_a_rotated_sonar_picture(tmp_path, name):
    (exif := Image.Exif())[274] = 3
    with pytest.raises(InputError, match=rf"{name}: its EXIF orientation \(3\)"):
        run(SCENE, SCENE, picture(tmp_path / name, SCENE * 60, exif=exif))


@pytest.mark.parametrize(("shift", "is_reported"), [((0.5, 0.5), True), ((-0.5, 3), True), ((0.3, 0.3), False)])
def test_a_shift_of_half_a_cell_is_reported(shift, is_reported):
    result = run(data_array(SCENE, NORTH_UP @ Affine.translation(*shift)), data_array(SCENE))
    assert (
        ("Half a cell off the grid" in str(result)) == facts(result, "m").get("half_cell_shift", False) == is_reported
    )


# Two grabs on the map, of which the second lies where the model is wrong.
GRABS = [point.coords[0] for point in in_degrees([on_grid(Point(10.5, 10.5)), on_grid(Point(80.5, 10.5))])]
MAP = data_array(halves(50))


def grabs(tmp_path, rows, header="lon,lat,class", **keys):
    (tmp_path / "grabs.csv").write_text(
        "\n".join([header, *(",".join([*map(str, row), "rock"]) for row in rows)]), encoding="utf-8"
    )
    return {"path": tmp_path / "grabs.csv", "crs": DEGREES} | keys


def test_points_far_from_every_map(tmp_path):
    (x, y), near = GRABS[0], (GRABS[0][0] + 0.01, GRABS[0][1])
    rows = [(0, 0), *GRABS, (-x, y), (x, 95), near]
    with pytest.raises(InputError, match=r"grabs\.csv, lines 2, 5, 6: 3 points over 100 km.*`shared: true`"):
        run(MAP, grabs(tmp_path, rows))
    shared = run(MAP, grabs(tmp_path, rows, shared=True))
    assert (right_of(shared), facts(shared, "e")["far_from_maps"], facts(shared, "e")["outside_grid"]) == ((1, 2), 3, 1)
    nearer = run(MAP, grabs(tmp_path, [*GRABS, near]))
    assert right_of(nearer) == (1, 3) and "beyond every model's map, which are unclassified: 1 in e" in str(nearer)


@pytest.mark.parametrize(("kilometres", "is_far"), [(99, False), (101, True)])
def test_far_is_100_km_on_the_ground(tmp_path, kilometres, is_far):
    model = data_array(halves(50), Affine(1000, 0, 0, 0, -1000, 8.4e6), "EPSG:3857")
    (inside, edge) = (point.coords[0] for point in in_degrees([Point(500, 8.39e6), Point(0, 8.39e6)], "EPSG:3857"))
    layer = grabs(tmp_path, [inside, Geod(ellps="WGS84").fwd(*edge, 270, kilometres * 1000)[:2]])
    if is_far:
        with pytest.raises(InputError, match="line 3: 1 point over 100 km"):
            run(model, layer)
    else:
        assert right_of(run(model, layer)) == (1, 2)


def test_a_point_is_far_only_from_all_the_images_that_share_it(tmp_path, score):
    moved = Affine.translation(0, 500_000) @ NORTH_UP
    other = in_degrees([on_grid(Point(5, 5), moved)])[0].coords[0]

    def scored(rows):
        maps = {"south": MAP, "north": data_array(halves(50), moved)}
        return score(
            classes=CLASSES,
            images={
                name: {"predictions": {"m": own}, "experts": {"e": grabs(tmp_path, rows)}} for name, own in maps.items()
            },
        )

    assert scored([*GRABS, other])["models"]["m"]["confusion"]["pixels"][0] == [2, 1, 0]
    with pytest.raises(InputError, match="line 5: 1 point over 100 km"):
        scored([*GRABS, other, (0, 0)])


@pytest.mark.parametrize("shared", [False, True])
def test_swapped_axes(tmp_path, shared):
    layer = grabs(tmp_path, [row[::-1] for row in GRABS], "x,y,class", shared=shared)
    with pytest.raises(InputError, match=r"swapped. Write `x: y` and `y: x`"):
        run(MAP, layer)
    assert right_of(run(MAP, layer | {"x": "y", "y": "x"})) == (1, 2)


def test_polygons_with_swapped_axes(tmp_path):
    shapes = [shapely.transform(shape, lambda xy: xy[:, ::-1]) for shape in in_degrees([on_grid(box(5, 5, 20, 20))])]
    with pytest.raises(InputError, match=r"swapped. Export it again"):
        run(MAP, vector(tmp_path / "e.gpkg", shapes, DEGREES, c=[1]))


def parts(angle):
    return int(abs(angle)), abs(angle) % 1 * 60


STYLES = {
    "degrees and minutes": lambda angle, letter: "{}° {:.6f}' ".format(*parts(angle)) + letter,
    "with spaces": lambda angle, letter: "{} {} {:.6f}".format(letter, *parts(angle)),
    "signed": lambda angle, _: "{}{} {:.6f}".format("-" * (angle < 0), *parts(angle)),
    "with seconds": lambda angle, letter: (
        f"{parts(angle)[0]}º{int(parts(angle)[1])}\u2032{parts(angle)[1] % 1 * 60:.4f}\u2033{letter}"
    ),
    "with colons": lambda angle, letter: (
        f"{parts(angle)[0]}:{int(parts(angle)[1])}:{parts(angle)[1] % 1 * 60:.4f}{letter.lower()}"
    ),
    "with d, m and s": lambda angle, _: (
        f"{'-' * (angle < 0)}{parts(angle)[0]}d{int(parts(angle)[1])}m{parts(angle)[1] % 1 * 60:.4f}s"
    ),
    "with a hyphen": lambda angle, letter: "{}-{:.6f}".format(*parts(angle)) + letter,
    "decimal with a letter": lambda angle, letter: f"{abs(angle):012.8f}{letter}",
    "with a decimal comma": lambda angle, letter: f'"{abs(angle):.8f}° {letter}"'.replace(".", ","),
    "NMEA": lambda angle, letter: "{:0{digits}}{:09.6f}{}".format(*parts(angle), letter, digits=2 + (letter == "W")),
}


@pytest.mark.parametrize("style", STYLES)
def test_angles_as_people_write_them(tmp_path, style):
    rows = [(STYLES[style](x, "W"), STYLES[style](y, "N")) for x, y in GRABS]
    model = data_array(np.full((100, 100), 2, "u1"))
    model[10, [10, 80]] = 1
    assert right_of(run(model, grabs(tmp_path, rows))) == (2, 2)


@pytest.mark.parametrize(
    ("header", "row"),
    [("lon,EW,lat,NS,class", "{},W,{},N"), ("Longitude (°W),Latitude (°N),class", "{},{}"), ("y,x,class", "{}W,{}N")],
)
def test_hemispheres_in_a_column_in_the_header_or_against_it(tmp_path, header, row):
    rows = [row.format(-x, y).rsplit(",", 1) for x, y in GRABS]
    assert right_of(run(MAP, grabs(tmp_path, rows, header))) == (1, 2)


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("4° 75' W", "not an angle"),
        ("4.5° 10' W", "not an angle"),
        ("-4.3 E", "both a minus sign"),
        ("4.3 N", "needs N or S"),
    ],
)
def test_angles_that_cannot_be(tmp_path, cell, message):
    with pytest.raises(InputError, match=f"line 2: .*{message}"):
        run(MAP, grabs(tmp_path, [(cell, "47.8 N")]))


@pytest.mark.parametrize("name", ["grabs.xlsx", "grabs.ods"])
def test_points_in_a_workbook(tmp_path, name):
    (x, y), (other_x, other_y) = GRABS
    table(tmp_path / name, layer="notes", remark=["calm"])
    columns = {"Survey 2027": ["Longitude", str(x), f"{-other_x} W"], "b": ["Latitude", str(y), str(other_y)]}
    path = table(tmp_path / name, {"append": True}, "grabs", **columns, c=["substrate", "rock", "rock"])
    assert right_of(run(MAP, {"path": path, "crs": DEGREES})) == (1, 2)
    table(tmp_path / name, {"append": True}, "more", lon=[x, 0], lat=[y, 0], code=[1, 1])
    with pytest.raises(InputError, match=r"Choose one with `layer`.*grabs, more"):
        run(MAP, {"path": path, "crs": DEGREES})
    with pytest.raises(InputError, match="line 3: 1 point over 100 km"):
        run(MAP, {"path": path, "crs": DEGREES, "layer": "more"})


@pytest.mark.parametrize(("start", "west"), [(-180, 40), (-180, 175), (0, -5), (0, 175)])
@pytest.mark.parametrize("is_tiled", [False, True])
def test_polygons_on_a_map_of_the_whole_globe(tmp_path, start, west, is_tiled):
    globe, transform = np.repeat(np.uint8([1, 2]), 90)[:, None].repeat(360, 1), Affine(1, 0, start, 0, -1, 90)
    model = geotiff(tmp_path / "m.tif", globe, transform, DEGREES)
    if is_tiled:
        model = tiles(tmp_path / "m", globe, 90, transform, crs=DEGREES)
    shapes = [box(west, 0, west + 10, 10), box(west, -10, west + 10, 0)]
    assert right_of(run(model, vector(tmp_path / "e.gpkg", shapes, DEGREES, c=[1, 2]))) == (200, 200)


def test_merged_cells_and_formulas_in_a_workbook(tmp_path):
    book, layer = openpyxl.Workbook(), {"path": tmp_path / "grabs.xlsx", "crs": DEGREES, "field": "class"}
    sheet = book.create_sheet("grabs")
    for row in (["Survey"], [], ["lon", "lat", "class", "depth"], [*GRABS[0], "rock", "=1+1"], GRABS[1], GRABS[0]):
        for column, value in enumerate(row, 2):
            sheet.cell(sheet.max_row + (column == 2) + (value == "lon"), column, value)
    sheet.merge_cells(f"D{sheet.max_row - 2}:D{sheet.max_row - 1}")
    book.save(layer["path"])
    assert right_of(run(MAP, layer)) == (1, 2)
    sheet[f"D{sheet.max_row}"] = '="rock"'
    book.save(layer["path"])
    with pytest.raises(InputError, match=f"line {sheet.max_row}: .*a formula with no saved result"):
        run(MAP, layer)


def test_merged_cells_in_an_open_document(tmp_path):
    x, y = zip(*GRABS, strict=True)
    with zipfile.ZipFile(table(tmp_path / "a.ods", lon=x, lat=y, c=["rock", ""])) as plain:
        parts = {name: plain.read(name) for name in plain.namelist()}
    before, _, after = parts["content.xml"].partition(b"rock")
    cell = before.rindex(b"<table:table-cell") + len(b"<table:table-cell")
    parts["content.xml"] = before[:cell] + b' table:number-rows-spanned="2"' + before[cell:] + b"rock" + after
    with zipfile.ZipFile(tmp_path / "merged.ods", "w") as merged:
        for name, content in parts.items():
            merged.writestr(name, content)
    assert right_of(run(MAP, {"path": tmp_path / "merged.ods", "crs": DEGREES})) == (1, 2)


def test_degrees_and_minutes_in_columns_of_their_own(tmp_path):
    rows = [[int(-x), -x % 1 * 60, "W", int(y), y % 1 * 60, "N"] for x, y in GRABS]
    assert right_of(run(MAP, grabs(tmp_path, rows, "Lon deg,Lon min,EW,Lat deg,Lat min,NS,class"))) == (1, 2)


def test_coordinates_too_large_for_degrees(tmp_path):
    with pytest.raises(InputError, match=r"too large for degrees.*add each one's hemisphere"):
        run(MAP, grabs(tmp_path, [[420.2, 4750.7]], "lon,lat,class"))


def test_all_the_folders_of_a_kml_file_as_one_layer(tmp_path):
    def folder(name, shape):
        ring = " ".join(f"{x},{y}" for x, y in in_degrees([on_grid(shape)])[0].exterior.coords)
        outline = f"<outerBoundaryIs><LinearRing><coordinates>{ring}</coordinates></LinearRing></outerBoundaryIs>"
        return f"<Folder><name>{name}</name><Placemark><Polygon>{outline}</Polygon></Placemark></Folder>"

    folders = folder("rock", box(0, 0, 30, 100)) + folder("sand", box(30, 0, 100, 100))
    (path := tmp_path / "e.kml").write_text(
        f'<kml xmlns="http://www.opengis.net/kml/2.2"><Document>{folders}</Document></kml>'
    )
    with pytest.raises(InputError, match=r"write `layer: '\*'`"):
        run(data_array(halves(40)), path)
    assert right_of(run(data_array(halves(40)), {"path": path, "layer": "*"})) == (9000, 10_000)
