"""The JSON Schema of a result, with each score as its family describes it."""

from typing import Any

from segeval_dist.measures import FAMILIES
from segeval_dist.measures.family import Score
from segeval_dist.result.scoring import FORMAT

Json = dict[str, Any]

_TEXT = {"type": "string"}
_COUNT = {"type": "integer", "minimum": 0}
_AMOUNT = {"type": "number", "minimum": 0}


def result_schema() -> Json:
    section = {"$ref": "#/$defs/section"}
    model = section | _record(by_image=_by_name(section), by_expert=_by_name(section))
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "segeval result",
        **_record(format={"const": FORMAT}, campaign=_TEXT, classes=_list(_TEXT), models=_by_name(model), run=_run()),
        "$defs": {"section": _section()},
    }


def _section() -> Json:
    scores = [score for family in FAMILIES.values() for score in family.scores]
    overall, per_class = (
        {
            "type": "object",
            "properties": {score.key: _score(score) for score in scores if score.per_class is wanted},
        }
        for wanted in (False, True)
    )
    section = _record(scores=overall, per_class=_by_name(per_class))
    section["properties"]["confusion"] = {
        "description": "Rows are the experts' classes. Columns are the model's, then the unclassified.",
        **_record(weighted=_list(_list(_AMOUNT)), pixels=_list(_list(_COUNT))),
    }
    return section


def _score(score: Score) -> Json:
    bounds = {"minimum": score.low, "maximum": score.high}
    return {"description": score.meaning, "type": ["number", "null"]} | {
        name: bound for name, bound in bounds.items() if bound is not None
    }


def _run() -> Json:
    layer = _record(role=_TEXT, name=_TEXT, path=_TEXT, placement=_TEXT)
    return _record(
        version=_TEXT,
        seconds=_AMOUNT,
        blocks=_COUNT,
        settings=_record(
            measures=_list(_TEXT),
            grades=_by_name(_AMOUNT),
            tile=_COUNT,
            unclassified=_TEXT,
            image_weights=_TEXT,
        ),
        inputs=_by_name(_record(shape=_list(_COUNT), block=_list(_COUNT), layers=_list(layer))),
        measures_left_out=_by_name(_TEXT),
        unlabelled_images=_list(_TEXT),
    )


def _record(**properties: Json) -> Json:
    """Further keys are allowed: a later release may add some without a new format."""
    return {"type": "object", "required": list(properties), "properties": properties}


def _by_name(value: Json) -> Json:
    return {"type": "object", "additionalProperties": value}


def _list(item: Json) -> Json:
    return {"type": "array", "items": item}
