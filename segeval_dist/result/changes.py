"""What changed between two results."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from segeval_dist.measures import SCORES
from segeval_dist.result.gates import ROUNDING
from segeval_dist.summary import Summary, Table
from segeval_dist.values import Json

MOST_ROWS = 40


def changes(before: Json, after: Json, settings: tuple[Json, Json]) -> Json:
    """`settings` are each run's campaign as data."""
    keys = [{key: value for key, value in own.items() if key != "images"} for own in settings]
    versions = [{"version": own["run"]["version"]} for own in (before, after)]
    given = [
        own | result["run"]["settings"] | v for own, result, v in zip(keys, (before, after), versions, strict=True)
    ]
    inputs = [_layer_versions(own) for own in (before, after)]
    return {
        "scores": [
            {"model": model, "image": image, "class": name, "score": key, "before": then, "after": now}
            | movement(key, then, now)
            for (model, image, name, key), then, now in _differing(dict(_scores(before)), dict(_scores(after)))
            if then is None or now is None or abs(now - then) > ROUNDING * max(abs(then), 1)
        ],
        "inputs": [
            {"image": image, "role": role, "name": name, "change": _kind(then, now)}
            for (image, role, name), then, now in _differing(*inputs)
        ],
        "settings": [{"key": key, "before": then, "after": now} for key, then, now in _differing(*given)],
    }


def _differing(before: Mapping[Any, Any], after: Mapping[Any, Any]) -> Iterator[tuple[Any, Any, Any]]:
    return ((key, before.get(key), after.get(key)) for key in {**after, **before} if before.get(key) != after.get(key))


def _scores(result: Json) -> Iterator[tuple[tuple[str | None, ...], float | None]]:
    for key, value in result.get("experts", {}).items():
        if isinstance(value, float):
            yield (None, None, None, key), value
    for model, section in result["models"].items():
        for name, scores in [(None, section["scores"]), *section["per_class"].items()]:
            yield from (((model, None, name, key), value) for key, value in scores.items())
        for image, own in section["by_image"].items():
            yield from (((model, image, None, key), value) for key, value in own["scores"].items())


def _layer_versions(result: Json) -> dict[tuple[str, str, str], str]:
    return {
        (image, layer["role"], layer["name"]): layer.get("version", "")
        for image, facts in result["run"]["inputs"].items()
        for layer in facts["layers"]
    }


def movement(key: str, then: float | None, now: float | None) -> Json:
    if then is None or now is None:
        return {"difference": None, "better": None}
    best = SCORES[key].best if key in SCORES else None
    return {"difference": now - then, "better": None if best is None else abs(now - best) < abs(then - best)}


def _kind(then: str | None, now: str | None) -> str:
    return "added" if then is None else "removed" if now is None else "changed"


def summarise_changes(heading: str, found: Json, warnings: Sequence[str]) -> Summary:
    shown = [own for own in found["scores"] if _is_in_summary(own["score"]) or own["model"] is None]
    tables = [
        _score_table("Scores", "", [own for own in shown if not own["class"] and not own["image"]]),
        _score_table("By class, the largest changes first", "class", [own for own in shown if own["class"]]),
        _score_table("By image, the largest changes first", "image", [own for own in shown if own["image"]]),
        Table("Inputs", ["image", "role", "name", ""], [list(own.values()) for own in found["inputs"]]),
        Table("Settings", ["key", "before", "after"], [list(map(_text, own.values())) for own in found["settings"]]),
    ]
    is_cut = any(len(table.rows) > MOST_ROWS for table in tables) or len(shown) < len(found["scores"])
    verdicts = [f"No {noun} changed." for noun, key in (("score", "scores"), ("input", "inputs")) if not found[key]]
    tables = [table._replace(rows=table.rows[:MOST_ROWS]) for table in tables if table.rows]
    return Summary(heading, [*warnings, *verdicts], tables, ["--json gives every change."] * is_cut)


def _is_in_summary(key: str) -> bool:
    """A score that this version no longer has is shown, as its going is a change that users should see."""
    return key not in SCORES or SCORES[key].in_summary


def _score_table(title: str, part: str, entries: list[Json]) -> Table:
    if part:
        entries = sorted((own for own in entries if own["difference"]), key=lambda own: -abs(own["difference"]))
    names = [name for name in ("model", part, "score") if name]
    rows = [
        [
            *(own[name] or "(experts)" for name in names),
            *("-" if own[key] is None else f"{own[key]:.4f}" for key in ("before", "after")),
            "" if own["difference"] is None else f"{own['difference']:+.2g}",
            {True: "better", False: "worse", None: ""}[own["better"]],
        ]
        for own in entries
    ]
    return Table(title, [*names, "before", "after", "change", ""], rows)


def _text(value: object) -> str:
    return "-" if value is None else str(value)
