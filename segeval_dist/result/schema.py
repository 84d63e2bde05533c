"""The JSON Schema of a result, with each score as its family describes it."""

from segeval_dist.campaign.operation import RULES
from segeval_dist.measures import FAMILIES
from segeval_dist.measures.family import Score
from segeval_dist.result.scoring import FORMAT
from segeval_dist.values import Json

_TEXT = {"type": "string"}
_COUNT = {"type": "integer", "minimum": 0}
_AMOUNT = {"type": "number", "minimum": 0}
_MAYBE = {"type": ["number", "null"]}
_MAYBE_TEXT = {"type": ["string", "null"]}
_INTERVAL = {"type": ["array", "null"], "items": {"type": "number"}, "minItems": 2, "maxItems": 2}


def result_schema() -> Json:
    section = {"$ref": "#/$defs/section"}
    model: Json = section | _record(by_image=_by_name(section), by_expert=_by_name(section))
    model["properties"] |= {
        "by_zone": _by_name(section),
        "intervals": _by_name(_INTERVAL),
        "per_class_intervals": _by_name(_by_name(_INTERVAL)),
        "interval_notes": _by_name(_TEXT),
    }
    schema: Json = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "segeval result",
        **_record(format={"const": FORMAT}, campaign=_TEXT, classes=_list(_TEXT), models=_by_name(model), run=_run()),
        "$defs": {"section": _section()},
    }
    schema["properties"] |= {"experts": _experts(), **_trust(), "gates": _list(_gate())}
    return schema


def _experts() -> Json:
    scores = {score.key: _score(score) for score in FAMILIES["experts"].scores}
    matrices = _record(weighted=_list(_list(_AMOUNT)), pixels=_list(_list(_COUNT)))
    agreement = {key: scores[key] for key in ("expert_agreement", "expert_kappa")}
    beside = _record(scores=_by_name(_MAYBE), models=_by_name(_by_name(_MAYBE)))
    return _record(
        **scores | {"auto_conflict": _by_name(scores["auto_conflict"])},
        pairs=_list(_record(a=_TEXT, b=_TEXT, **agreement, confusion=matrices)),
        class_agreement=_by_name(_MAYBE),
        disputed_classes=_list(_record(classes=_list(_TEXT), share=_AMOUNT)),
        disputed_places=_list(_record(image=_TEXT, row=_COUNT, column=_COUNT, size=_COUNT, disagreement=_AMOUNT)),
        ceiling={"anyOf": [{"type": "null"}, {"allOf": [beside, _record(by_expert=_by_name(beside))]}]},
    )


def _trust() -> Json:
    outcome = _record(scores=_by_name(_by_name(_MAYBE)), ranking=_by_name(_list(_TEXT)))
    return {
        "comparisons": _list(_record(a=_TEXT, b=_TEXT, score=_TEXT, difference=_MAYBE, interval=_INTERVAL, p=_MAYBE)),
        "resampling": _record(unit={"enum": ["cells", "images"]}, units=_COUNT, draws=_COUNT, seed=_COUNT),
        "sensitivity": _record(grades=_by_name(outcome), tiles=_by_name(outcome)),
    }


def _gate() -> Json:
    names = dict.fromkeys(("model", "class", "expert"), _MAYBE_TEXT)
    rule, passed = {"enum": list(RULES)}, {"type": ["boolean", "null"]}
    gate = _record(score=_TEXT, **names, rule=rule, limit={"type": "number"}, value=_MAYBE, passed=passed)
    baseline = _record(run=_COUNT, images=_COUNT, then=_MAYBE, now=_MAYBE, drop=_MAYBE)
    gate["properties"]["baseline"] = {"anyOf": [{"type": "null"}, baseline]}
    gate["properties"] |= {"only_for_lost_evidence": {"const": True}, "unreadable_runs": _list(_COUNT)}
    return gate


def _evidence() -> Json:
    names = dict.fromkeys(("image", "expert", "model"), _MAYBE_TEXT)
    findings = _list(_record(kind=_TEXT, **names, share=_MAYBE))
    last = {"type": ["integer", "null"]}
    return _record(last_baseline=last, lost=findings, changed=findings, unreadable_runs=_list(_COUNT))


def _section() -> Json:
    scores = [score for family in FAMILIES.values() if family.of_models for score in family.scores]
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
    layer["properties"] |= {"version": _TEXT, "transformations": _list(_record(name=_TEXT, accuracy=_MAYBE))}
    layer["properties"] |= {"labelled": _COUNT, "fill_class": _TEXT, "stored_chunks": _COUNT, "absent_chunks": _COUNT}
    run = _record(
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
    run["properties"] |= {
        "blocks_reused": _COUNT,
        "id": _COUNT,
        "experts_without_files": _list(_TEXT),
        "evidence": _evidence(),
    }
    return run


def _record(**properties: Json) -> Json:
    """Further keys are allowed: a later release may add some without a new format."""
    return {"type": "object", "required": list(properties), "properties": properties}


def _by_name(value: Json) -> Json:
    return {"type": "object", "additionalProperties": value}


def _list(item: Json) -> Json:
    return {"type": "array", "items": item}
