import json
import os

import jsonschema
import numpy as np
import pytest

from segeval_dist import Campaign, InputError, RunError, evaluate
from segeval_dist.measures import SCORES
from segeval_dist.result.files import check_writable
from segeval_dist.result.schema import result_schema
from tests.support.helpers import ROOT, halves

MARKUP = "<b>[red]a|b[/red]</b> :smile: *x*"


@pytest.fixture(scope="module")
def result(client):
    images = {
        "one": {
            "predictions": {"cnn": halves(51), "gmm": None},
            "experts": {"a": halves(50), MARKUP: halves(52)},
        },
        "two": {"predictions": {"cnn": halves(0), "gmm": halves(9)}, "experts": {"a": halves(0)}, "sonar": halves(7)},
        "new": {"predictions": {"cnn": halves(3)}},
    }
    return evaluate(Campaign(classes={1: "rock", 2: MARKUP, 3: "unused"}, measures="all", images=images), client=client)


def test_the_file_is_strict_json_and_follows_its_schema(result, tmp_path):
    result.write(tmp_path / "out")
    document = json.loads((tmp_path / "out/result.json").read_text(), parse_constant=pytest.fail)
    schema = json.loads((tmp_path / "out/result.schema.json").read_text())
    assert document == result.to_dict()
    jsonschema.validate(document, schema)
    document["models"]["cnn"]["by_image"]["one"]["scores"]["wdc"] = 1.5
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(document, schema)


def test_the_published_schema_is_current():
    assert json.loads((ROOT / "docs/result.schema.json").read_text()) == result_schema()


def test_the_result_holds_exactly_the_catalogues_scores(result):
    model = result.to_dict()["models"]["cnn"]
    assert {*model["scores"], *model["per_class"]["rock"], *(set(result.to_dict()["experts"]) & set(SCORES))} == set(
        SCORES
    )


def test_experts_and_images_appear_only_where_there_are_labels(result):
    document = result.to_dict()
    assert list(document["models"]["cnn"]["by_image"]) == ["one", "two"]
    assert np.sum(document["models"]["cnn"]["by_expert"][MARKUP]["confusion"]["pixels"]) == 10_000
    assert document["models"]["gmm"]["by_image"]["one"]["scores"]["coverage"] == 0
    assert document["run"]["unlabelled_images"] == ["new"]


def test_a_failed_write_leaves_the_earlier_result_whole(result, tmp_path, monkeypatch):
    (tmp_path / "result.json").write_text("earlier")

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(RunError, match="No space"):
        result.write(tmp_path)
    assert {file.name: file.read_text() for file in tmp_path.glob("[!.]*")} == {"result.json": "earlier"}


def test_an_output_folder_below_a_file_is_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="cannot write"):
        check_writable(tmp_path / "file" / "out")


def test_the_summary(result):
    text = str(result)
    assert "wdc ↑   fd ↓" in text
    assert all(word in text for word in ("coverage", "gcr", "% of each expert class", "(none)", "new."))
    assert "peak" not in text


def test_names_stay_text(result):
    assert MARKUP in str(result)
    assert "<b>" not in result._repr_html_() and "&lt;b&gt;" in result._repr_html_()
    assert not any(mark in result.summary.markdown() for mark in ("<b>", "a|b", "*x*", "[red]"))


def test_the_frame_has_one_score_a_row(result):
    frame = result.to_frame()
    chosen = frame.query("model == 'cnn' and image == 'one' and `class` == 'rock' and score == 'gcr'")
    assert chosen["value"].tolist() == [
        result.to_dict()["models"]["cnn"]["by_image"]["one"]["per_class"]["rock"]["gcr"]
    ]
    assert not frame.duplicated(["model", "image", "expert", "class", "score"]).any()
