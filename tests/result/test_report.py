"""The report, the tables and the plots."""

import base64
import csv
import gc
import io
import json
import pickle
import re
import weakref

import numpy as np
import pandas
import pytest
from PIL import Image

from segeval_dist import Campaign, InputError, Result, colours, evaluate
from tests.support.helpers import ROOT, halves, patches
from tests.support.odd_names import CAMPAIGN, CLASSES, EXPERT, IMAGE, MODEL, layers, write_survey
from tests.support.servers import browsing


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    evaluate(write_survey(folder, gates={"accuracy": {"min": 0.95}}), pictures=True).write(folder / "out")
    return folder / "out"


def test_the_report_in_a_browser(out):
    result, arrays = json.loads((out / "result.json").read_text()), layers()
    model = result["models"][MODEL]
    with browsing() as page:
        page.goto((out / "report.html").as_uri())
        assert page.inner_text("h1") == CAMPAIGN and "a gate failed" in page.inner_text("header")
        numbers = [
            model["scores"]["mean_gcr"],
            *model["intervals"]["mean_gcr"],
            result["experts"]["ceiling"]["scores"]["mean_gcr"],
        ]
        assert all(f"{number:.3f}" in page.inner_text("#verdict .card") for number in numbers)
        row = model["confusion"]["weighted"][1]
        cells = page.locator(".matrix").first.locator("tbody tr").nth(1).locator("th, td").all_inner_texts()
        assert cells == [CLASSES[2], *(f"{100 * own / sum(row):.1f}" if own else "·" for own in row)]
        assert "Mean of gcr" in page.get_attribute("#verdict abbr", "title")
        for first in (IMAGE, "plain"):
            page.click("#by-image th:has-text('mean_gcr')")
            assert page.inner_text("#by-image tbody td") == first
        assert page.evaluate("[...document.images].every((own) => own.naturalWidth > 0)")
        place = page.locator("#places .place").first
        assert place.locator("figcaption").all_inner_texts()[:4] == [
            "Sonar",
            f"Expert: {EXPERT}",
            "Expert: second",
            f"Model: {MODEL}",
        ]
        row, column, x, y = map(
            float, re.search(r"row (\d+), column (\d+) · x (\S+), y (\S+) EPSG:32630", place.inner_text()).groups()
        )
        assert (x, y) == (400_000 + column / 2 + 0.25, round(5_300_000 - row / 2 - 0.25, 2))
        drawn = base64.b64decode(place.locator("img").nth(1).get_attribute("src").partition(",")[2])
        palette = np.array([(0, 0, 0), *map(colours.rgb, colours.CLASSES)])
        expected = arrays["first"][int(row) - 96 : int(row) + 96, int(column) - 96 : int(column) + 96]
        np.testing.assert_array_equal(
            Image.open(io.BytesIO(drawn)).convert("RGBA").split()[0], palette[expected][..., 0]
        )
        page.set_viewport_size({"width": 380, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == 380
        assert page.pdf().startswith(b"%PDF")


def test_the_tables_hold_the_result(out):
    result = json.loads((out / "result.json").read_text())
    model, scores, cells = (
        result["models"][MODEL],
        *(pandas.read_parquet(out / f"{own}.parquet") for own in ("scores", "confusion")),
    )
    overall = scores[(scores.model == MODEL) & scores.image.isna() & scores.expert.isna()]
    (row,) = overall[(overall["class"] == CLASSES[1]) & (overall.score == "iou")].itertuples()
    assert [row.value, row.low, row.high] == [
        model["per_class"][CLASSES[1]]["iou"],
        *model["per_class_intervals"][CLASSES[1]]["iou"],
    ]
    assert scores[scores.score == "alpha"].value.item() == result["experts"]["alpha"]
    assert cells[(cells.model == MODEL) & (cells.expert == EXPERT)].pixels.sum() == np.sum(
        model["by_expert"][EXPERT]["confusion"]["pixels"]
    )
    for name, table in (("scores", scores), ("confusion", cells)):
        typed = pandas.read_csv(out / f"{name}.csv")
        np.testing.assert_allclose(typed.iloc[:, -2:], table.iloc[:, -2:])
    for path in out.glob("*.csv"):
        with path.open(encoding="utf-8-sig") as file:
            rows = list(csv.reader(file))
        assert not any(cell.startswith(("=", "@")) for row in rows for cell in row)
        if path.name == "matrices.csv":
            assert rows[0] == ["model", "expert_class", "'=1+1", CLASSES[2], CLASSES[3], "(unclassified)"]
            assert rows[1] == [f"'{MODEL}", "'=1+1", *map(str, model["confusion"]["weighted"][0])]


def test_plots_need_no_foresight_and_are_those_of_the_report(out, tmp_path):
    result, report = evaluate(out.parent / "campaign.yaml"), (out / "report.html").read_text()
    for plot in (result.plot_errors(MODEL), result.plot_places()):
        pictures = re.findall('src="(data:[^"]+)"', plot._repr_html_())
        assert pictures and all(picture in report for picture in pictures)
    for plot in (result.plot_scores(), result.plot_confusion(), result.plot_classes("copy")):
        assert "copy" in plot._repr_html_() and "<img" not in plot._repr_html_()
    pickle.loads(pickle.dumps(result)).plot_errors().save(tmp_path / "errors.html")
    assert "data:image/png" in (tmp_path / "errors.html").read_text()
    with pytest.raises(InputError, match="Did you mean 'copy'"):
        result.plot_confusion("cpy")


def test_layers_that_are_gone_cost_only_the_pictures(tmp_path):
    result = evaluate(write_survey(tmp_path))
    (tmp_path / "model.tif").unlink()
    result.write(tmp_path / "out")
    assert "The pictures could not be made" in (tmp_path / "out/report.html").read_text()
    assert json.loads((tmp_path / "out/result.json").read_text()) == result.to_dict()


NOISE = patches(np.random.default_rng(0), (100, 100), 60, 3)
PAIR = {"predictions": {"m": halves(50)}, "experts": {"a": halves(45)}}


@pytest.mark.parametrize(
    ("keys", "image", "says"),
    [
        ({}, PAIR | {"predictions": {"m": halves(45)}}, "There is no error to show"),
        ({}, PAIR | {"sonar": np.ones((7, 7))}, "most often 2 taken for 1"),
        ({}, PAIR | {"sonar": np.full((3, 100, 100), np.nan), "zones": halves(20)}, "By zone"),
        ({}, {"predictions": {"m": NOISE}, "experts": {"a": NOISE.T}}, "Without the 36 classes"),
        ({"classes": {1: "a", 2: "b"}}, PAIR | {"predictions": {"m": None}}, "taken for (unclassified)"),
        ({"classes": {1: "a", 2: "b"}, "unclassified": "ignore"}, PAIR | {"predictions": {"m": None}}, "no labelled"),
        ({"measures": "partition"}, PAIR, "Errors are found by class"),
        ({"measures": "emeasure"}, PAIR, "most often 2 taken for 1"),
        ({"measures": "distance", "classes": {1: "a", 2: "b"}}, PAIR, "There is no confusion matrix"),
        ({"measures": "homogeneity"}, {"predictions": {"m": halves(50)}, "sonar": NOISE}, "zeboudj"),
        ({"measures": "experts"}, {"experts": {"a": halves(45), "b": halves(50)}}, "Where they differ most"),
        (
            {"measures": "all", "intervals": False},
            {"predictions": {"m": NOISE * np.arange(100)}, "experts": {"a": NOISE}},
            "region ids",
        ),
    ],
)
def test_every_kind_of_campaign_has_a_report(tmp_path, keys, image, says):
    evaluate(Campaign(**keys, images={"line": image}), pictures=True).write(tmp_path)
    text = (tmp_path / "report.html").read_text()
    assert says in text and "could not be made" not in text


def test_a_result_does_not_keep_arrays_alive_unless_asked(tmp_path):
    array = weakref.ref(labels := halves(45))
    result = evaluate(Campaign(images={"line": PAIR | {"experts": {"a": labels}}}))
    del labels
    gc.collect()
    assert array() is None and "pictures=True" in result.plot_errors()._repr_html_()


def test_a_released_result_has_a_report(tmp_path):
    Result(json.loads((ROOT / "tests/fixtures/result-0.1.0.json").read_text())).write(tmp_path)
    assert "This result has no pictures" in (tmp_path / "report.html").read_text()
