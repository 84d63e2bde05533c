"""The dashboard in a browser, and its map's tiles."""

import io
import shutil

import httpx
import numpy as np
import pytest
import zarr
from affine import Affine
from PIL import Image
from scipy import ndimage

from segeval_dist import InputError, colours
from segeval_dist.history import Database
from segeval_dist.history.writing import begin
from segeval_dist.layers.stores.local import LocalStore
from tests.support.formats import NORTH_UP, geotiff
from tests.support.helpers import patches, write_campaign, write_zarr
from tests.support.odd_names import CAMPAIGN, CLASSES, EXPERT, IMAGE, MODEL, layers, write_survey
from tests.support.servers import browsing, eventually, serving

# Where on the page a point of a Bokeh figure is.
ON_PAGE = """([name, x, y]) => {
    const plot = Bokeh.documents[0].get_model_by_name(name), view = Bokeh.index.get_one(plot);
    const box = view.canvas_view.el.getBoundingClientRect();
    return [box.left + view.frame.x_scale.compute(x), box.top + view.frame.y_scale.compute(y)];
}"""


def colour_on_map(page, row, column):
    x, y = page.evaluate(ON_PAGE, ["map", column + 0.5, -row - 0.5])
    return Image.open(io.BytesIO(page.screenshot())).convert("RGB").getpixel((int(x), int(y)))


def test_from_the_trend_to_a_click_on_the_map(run, tmp_path):
    gates = {"mean_gcr": {"min": 0.6, "max_drop": 0.01}}
    with serving() as address, browsing() as page:
        page.goto(address)
        assert "segeval demo" in page.inner_text(".empty")
        run(write_survey(tmp_path, 1, gates=gates))
        result, arrays = run(write_survey(tmp_path, 2, gates=gates)), layers(2)
        page.reload()
        assert "gate failed" in page.inner_text(".card")
        page.get_by_role("link", name=CAMPAIGN).click()
        page.wait_for_selector("#trend[data-ready]")
        points, lines, limits = (
            page.evaluate("(name) => ({...Bokeh.documents[0].get_model_by_name(name).data})", name)
            for name in ("points", "lines", "limits")
        )
        model = result["models"][MODEL]
        expected = [model["scores"]["mean_gcr"], *model["intervals"]["mean_gcr"]]
        assert [points[key][1] for key in ("value", "low", "high")] == pytest.approx(expected, abs=1e-6)
        assert lines["values"][1][0] == pytest.approx(points["value"][0] - 0.01, abs=1e-5) and limits["value"] == [0.6]
        page.mouse.click(*page.evaluate(ON_PAGE, ["trend", points["when"][1], points["value"][1]]))
        page.wait_for_url("**/runs/2")
        assert page.inner_text("h1") == CAMPAIGN
        page.locator(".matrix").first.locator("tbody tr").nth(1).locator("td a").first.click()
        page.wait_for_selector("#picked table")
        assert (
            page.inner_text("aside h3") == f"{CLASSES[2]} taken for {CLASSES[1]}"
            and page.input_value("select") == IMAGE
        )
        assert page.locator("#picked tr").first.locator("td").all_inner_texts()[:2] == [f"Model: {MODEL}", CLASSES[1]]
        assert CLASSES[2] in page.inner_text("#picked")
        # Each layer lies where the image has it, after panning and zooming too.
        page.click("#whole")
        page.mouse.move(500, 400)
        page.mouse.down()
        page.mouse.move(540, 370, steps=4)
        page.mouse.up()
        page.mouse.wheel(0, -100)
        page.check("[name=errors] >> nth=0")
        page.get_by_label(f"Expert: {EXPERT}").check()
        page.fill("#opacity", "1")
        for code in CLASSES:
            row, column = inside(arrays["first"], code)
            eventually(
                lambda at=(row, column), own=code: colour_on_map(page, *at) == colours.rgb(colours.CLASSES[own - 1]), 20
            )
        page.mouse.click(*page.evaluate(ON_PAGE, ["map", column + 0.5, -row - 0.5]))
        page.wait_for_selector(f"#picked :text('Row {row}, column {column}')")
        grade = ["sure", "moderately sure", "not sure"][arrays["grades"][row, column] - 1]
        assert page.locator("#picked tr").nth(2).locator("td").all_inner_texts() == [
            f"Expert: {EXPERT}",
            CLASSES[3],
            grade,
        ]
        page.select_option("select", "plain")
        page.wait_for_selector("aside :text('Give the image a')")
        page.get_by_role("link", name=CAMPAIGN).click()
        page.click("text=Compare A with B")
        assert f"{IMAGE}: prediction {MODEL} was changed" in page.inner_text("main") and "worse" in page.inner_text(
            "table"
        )
        page.select_option("[name=model_b]", "copy")
        page.wait_for_selector("table :text('better')")


def inside(labels, code):
    """A pixel well within a class, near the middle."""
    depth = ndimage.distance_transform_edt(labels == code)[60:200, 120:330]
    return tuple(int(at) for at in np.add(np.unravel_index(depth.argmax(), depth.shape), (60, 120)))


def test_runs_without_a_result_say_what_to_do(run, tmp_path):
    with pytest.raises(InputError):
        run(write_survey(tmp_path, tile=0))
    begin(Database(), tmp_path / "campaign.yaml", CAMPAIGN).note(progress=0.42, settings=b"{}", inputs=b"{}")
    with serving() as address, httpx.Client(base_url=address, headers={"Accept": "text/html"}) as browser:
        assert "0 is too small" in browser.get("/runs/1").text and "segeval run " in browser.get("/runs/1").text
        running = browser.get("/runs/2").text
        assert (
            'value="0.42"' in running and 'http-equiv="refresh"' in running and "running, 42%" in browser.get("/").text
        )
        assert "No run has a result yet" in browser.get("/campaign", params={"name": CAMPAIGN}).text
        for path in ("/runs/3", "/runs/1/map", "/compare?a=1&b=2", "/campaign?name=x", "/pictures/00.png"):
            refused = browser.get(path)
            assert refused.status_code == 404 and "All campaigns" in refused.text


def test_tiles_of_a_large_image_at_every_zoom(run, tmp_path, monkeypatch, command):
    shape = (2100, 2500)
    labels = patches(np.random.default_rng(0), shape, 3, 70)
    model, sonar = np.roll(labels, 20, 1), (labels * 50).astype(np.float32)
    paths = {
        name: write_zarr(tmp_path / f"{name}.zarr", own, (512, 512))
        for name, own in (("e", labels), ("m", model), ("s", sonar))
    }
    image = {"sonar": paths["s"], "predictions": {"m": paths["m"]}, "experts": {"e": paths["e"]}}
    campaign = write_campaign(tmp_path, classes={1: "a", 2: "b", 3: "c"}, images={"line": image})
    run(campaign, out=str(tmp_path / "out"))
    with monkeypatch.context() as patched:
        patched.setattr(LocalStore, "read", None)  # an unchanged run draws and scores without reading a chunk
        run(campaign)
    assert command("show", 1, "--out", tmp_path / "again").returncode == 0
    assert (tmp_path / "again/report.html").read_text() == (tmp_path / "out/report.html").read_text()
    with serving() as address, httpx.Client(base_url=f"{address}/runs/2") as api:

        def tile(zoom, x, y, **query):
            answer = api.get(f"/tiles/{zoom}/{x}/{y}.png", params={"image": "line"} | query)
            return (
                np.array(Image.open(io.BytesIO(answer.content)).convert("RGBA"))
                if answer.is_success
                else answer.status_code
            )

        palette = np.array([(0, 0, 0, 0), *((*colours.rgb(own), 255) for own in colours.CLASSES)])
        for zoom, x, y in [(0, 0, 0), (1, 1, 0), (2, 1, 1), (4, 9, 8), (7, 30, 11)]:
            rows, columns = (((at * 256 + np.arange(256) + 0.5) * 2.0 ** (4 - zoom)).astype(int) for at in (y, x))
            drawn, predicted = (np.pad(own, ((0, 2100), (0, 1700)))[np.ix_(rows, columns)] for own in (labels, model))
            # The squares that the image's edge cuts are left out.
            whole = np.ix_(*(abs(own - side) > 16 for own, side in zip((rows, columns), shape, strict=True)))
            np.testing.assert_array_equal(tile(zoom, x, y, layer="expert", name="e")[whole], palette[drawn][whole])
            np.testing.assert_array_equal(
                tile(zoom, x, y, layer="errors", name="m")[whole][..., 3] > 0, (drawn != predicted)[whole]
            )
            mistake = tile(zoom, x, y, layer="errors", name="m", drawn=0, predicted=2)[..., 3] > 0
            np.testing.assert_array_equal(mistake[whole], ((drawn == 1) & (predicted == 3))[whole])
            assert np.mean(tile(zoom, x, y, layer="sonar")[..., 0] == np.array([0, 1, 128, 255])[drawn]) > 0.75
        assert not tile(2, -1, 7, layer="sonar").any() and not tile(2, 0, 0, layer="prediction", name="../x").any()
        assert (tile(0, 0, 0, layer="sonar", image=paths["s"]), tile(40, 0, 0, layer="sonar")) == (404, 404)
        assert api.get("/pixel", params={"image": "line", "row": -1, "column": 0}).json()["layers"] == []
        assert "may have changed" not in api.get("/map").text
        zarr.open_array(paths["e"], mode="r+")[:256, :256] = 2
        assert (tile(4, 0, 0, layer="expert", name="e") == palette[2]).all()
        assert "may have changed: expert" in api.get("/map").text
        shutil.rmtree(paths["m"])
        assert "m.zarr: there is no such file" in api.get("/map").text


def test_points_are_all_shown_and_judged_where_they_lie(run, tmp_path):
    labels, rng = patches(np.random.default_rng(0), (2100, 2100), 3, 3), np.random.default_rng(1)
    rows, columns = (np.indices((5, 5)).reshape(2, -1) * 400 + rng.integers(100, 200, (2, 25))).tolist()
    values = labels[rows, columns]
    values[7] = values[7] % 3 + 1
    lines = [f"{column + 0.5},{row + 0.5},{value}" for row, column, value in zip(rows, columns, values, strict=True)]
    (tmp_path / "grabs.csv").write_text("\n".join(["x,y,kind", *lines]))
    image = {"predictions": {"m": write_zarr(tmp_path / "m.zarr", labels, (512, 512))}, "experts": {"e": "grabs.csv"}}
    run(write_campaign(tmp_path, classes={1: "a", 2: "b", 3: "c"}, images={"line": image}))
    with serving() as address:
        for query, count in (("layer=expert&name=e", 25), ("layer=errors&name=m", 1)):
            tile = Image.open(io.BytesIO(httpx.get(f"{address}/runs/1/tiles/0/0/0.png?image=line&{query}").content))
            assert ndimage.label(np.array(tile.convert("RGBA"))[..., 3])[1] == count
        said = httpx.get(f"{address}/runs/1/pixel?image=line&row={rows[7] + 2}&column={columns[7]}&reach=3").json()
        assert (said["layers"][1]["class"], said["layers"][1]["grade"]) == ("abc"[values[7] - 1], "sure")


def test_labels_that_another_image_scores_are_no_mistake(run, tmp_path):
    labels = patches(np.random.default_rng(0), (200, 256), 3, 9)
    expert, top = geotiff(tmp_path / "e.tif", labels), labels[:150].copy()
    top[90:] = 0
    maps = {
        "top": geotiff(tmp_path / "top.tif", top, nodata=0),
        "low": geotiff(tmp_path / "low.tif", labels[100:], NORTH_UP @ Affine.translation(0, 100)),
    }
    images = {name: {"predictions": {"m": path}, "experts": {"e": expert}} for name, path in maps.items()}
    run(write_campaign(tmp_path, classes={1: "a", 2: "b", 3: "c"}, images=images))
    with serving() as address, httpx.Client(base_url=f"{address}/runs/1") as api:
        answer = api.get("/tiles/0/0/0.png", params={"image": "top", "layer": "errors", "name": "m"})
        is_marked = np.array(Image.open(io.BytesIO(answer.content)).convert("RGBA"))[..., 3] > 0
        assert np.flatnonzero(is_marked.any(axis=1)).tolist() == list(range(90, 100))
        assert "may have changed" not in api.get("/map", params={"image": "top"}).text
