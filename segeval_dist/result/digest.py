"""What the summary of a result says."""

from collections.abc import Iterator
from typing import Any

from segeval_dist.measures import FAMILIES
from segeval_dist.measures.family import Score
from segeval_dist.result.input_notes import input_notes
from segeval_dist.result.verdicts import verdicts
from segeval_dist.summary import Summary, Table
from segeval_dist.values import counted, rate_text

MAX_MATRIX_CLASSES = 12
MAX_ROWS = 30
# Scores that fit side by side in a terminal.
MAX_COLUMNS = 8


def summarise(document: dict[str, Any]) -> Summary:
    models, run = document["models"], document["run"]
    heading = f"{document['campaign']}: {scope_of(document)} in {run['seconds']:.1f} s"
    if reused := run.get("blocks_reused"):
        heading += f", with {reused:,} of {counted(run['blocks'], 'block')} reused"
    tables = list(_scores_tables("Scores (↑ higher is better, ↓ lower is better)", "model", models))
    tables += _experts_tables(document["experts"]) if "experts" in document else []
    for name, model in models.items():
        tables += _model_tables(name, model, document["classes"])
    notes = [*notes_of(document), "`segeval measures` says what each score means."]
    return Summary(heading, list(verdicts(document)), tables, notes)


def scope_of(document: dict[str, Any]) -> str:
    images = document["run"]["inputs"].values()
    experts = {layer["name"] for image in images for layer in image["layers"] if layer["role"] == "expert"}
    counts = counted(len(images), "image"), counted(len(experts), "expert"), counted(len(document["models"]), "model")
    return f"{', '.join(counts)}, {sum(image['shape'][0] * image['shape'][1] for image in images) / 1e6:,.1f} Mpx"


def notes_of(document: dict[str, Any]) -> list[str]:
    run = document["run"]
    notes = [f"Left out {name}: {reason}." for name, reason in run["measures_left_out"].items()]
    return [*notes, *input_notes(run)]


def _experts_tables(experts: dict[str, Any]) -> Iterator[Table]:
    if ceiling := experts["ceiling"]:
        rows = {"(experts)": ceiling} | {name: {"scores": scores} for name, scores in ceiling["models"].items()}
        yield from _scores_tables(
            "The human ceiling: experts against each other, and models on the same pixels", "", rows
        )
        yield from _scores_tables("Each expert against the others", "expert", ceiling["by_expert"])
    if pairs := experts["pairs"][:MAX_ROWS]:
        cells = [[f"{p['a']}, {p['b']}", rate_text(p["expert_agreement"]), rate_text(p["expert_kappa"])] for p in pairs]
        yield Table("Experts, in pairs", ["pair", "agreement ↑", "kappa ↑"], cells)


def _model_tables(name: str, model: dict[str, Any], classes: list[str]) -> Iterator[Table]:
    if model["per_class"]:
        rates = {name: {"scores": scores} for name, scores in model["per_class"].items()}
        yield from _scores_tables(f"{name}: by class", "class", rates)
    if "confusion" in model and len(classes) <= MAX_MATRIX_CLASSES:
        matrix = model["confusion"]["weighted"]
        columns = [*classes, "(none)"] if any(row[-1] for row in matrix) else classes
        rows = [
            [drawn, *(_percent(cell, sum(row)) for cell in row[: len(columns)])]
            for drawn, row in zip(classes, matrix, strict=True)
        ]
        yield Table(f"{name}: % of each expert class (rows) given to each model class", ["", *columns], rows)
    for part in ("zone", "expert", "image"):
        if len(model.get(f"by_{part}", ())) > (part != "zone"):
            yield from _scores_tables(f"{name}: by {part}", part, model[f"by_{part}"])


def _scores_tables(title: str, subject: str, sections: dict[str, Any]) -> Iterator[Table]:
    """A family's scores stay in one table, and those that are null throughout are dropped with it."""
    if not sections:
        return
    if len(sections) > MAX_ROWS:
        title += f" (the first {MAX_ROWS} of {len(sections):,}; the result file has all)"
    rows = {name: section["scores"] for name, section in list(sections.items())[:MAX_ROWS]}
    groups: list[list[Score]] = [[]]
    for family in FAMILIES.values():
        shown = [score for score in family.scores if score.in_summary and score.key in next(iter(rows.values()))]
        if any(scores[score.key] is not None for score in shown for scores in rows.values()):
            if len(groups[-1]) + len(shown) > MAX_COLUMNS:
                groups.append([])
            groups[-1] += shown
    for at, group in enumerate(filter(None, groups)):
        header = [f"{score.key} {'↓' if score.lower_is_better else '↑'}" for score in group]
        cells = []
        for name, scores in rows.items():
            cells.append([name, *(rate_text(scores[score.key]) for score in group)])
            if any(intervals := [sections[name].get("intervals", {}).get(score.key) for score in group]):
                for label, end in (("  95% from", 0), ("  to", 1)):
                    cells.append([label, *(rate_text(interval and interval[end]) for interval in intervals)])
        yield Table(title if not at else "", [subject, *header], cells)


def _percent(part: float, whole: float) -> str:
    return f"{100 * part / whole:.1f}" if part else "·"
