"""A result at a glance: a few tables, for a terminal, a notebook or Prefect."""

import html
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from segeval_dist.measures import FAMILIES
from segeval_dist.measures.family import Score
from segeval_dist.values import counted

MAX_MATRIX_CLASSES = 12
MAX_ROWS = 30
# Scores that fit side by side in a terminal.
MAX_COLUMNS = 8
_COUNTED = {
    "overlapping_pixels": "Pixels without a class because polygons of different classes overlap",
    "repaired": "Invalid polygons repaired",
    "features_left_out": "Features without a class or a shape",
    "outside_grid": "Points outside the grid",
}


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


@dataclass(frozen=True)
class Summary:
    heading: str
    tables: list[Table]
    notes: list[str]

    @classmethod
    def of(cls, document: dict[str, Any]) -> Self:
        models, run = document["models"], document["run"]
        experts = len({expert for model in models.values() for expert in model["by_expert"]})
        pixels = sum(image["shape"][0] * image["shape"][1] for image in run["inputs"].values())
        counts = ", ".join(
            [counted(len(run["inputs"]), "image"), counted(experts, "expert"), counted(len(models), "model")]
        )
        heading = f"{document['campaign']}: {counts}, {pixels / 1e6:,.1f} Mpx in {run['seconds']:.1f} s"
        tables = list(_scores_tables("Scores (↑ higher is better, ↓ lower is better)", "model", models))
        for name, model in models.items():
            tables += _model_tables(name, model, document["classes"])
        notes = ["`segeval measures` says what each score means."]
        notes += [f"Left out {name}: {reason}." for name, reason in run["measures_left_out"].items()]
        notes += _input_notes(run["inputs"])
        if run["unlabelled_images"]:
            notes.append(f"No expert has labelled {_some(run['unlabelled_images'])}.")
        return cls(heading, tables, notes)

    def text(self) -> str:
        from rich import box
        from rich.console import Console
        from rich.table import Table as RichTable

        page = io.StringIO()
        # So wide that no number is ever cut short to fit.
        console = Console(file=page, width=10_000, markup=False, emoji=False, color_system=None, force_jupyter=False)
        console.print(self.heading)
        for title, header, rows in self.tables:
            table = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
            for index, name in enumerate(header):
                table.add_column(name, justify="right" if index else "left")
            for row in rows:
                table.add_row(*row)
            console.print(f"\n{title}" if title else "", table)
        console.print("\n" + "\n".join(self.notes), width=100)
        return "\n".join(line.rstrip() for line in page.getvalue().splitlines())

    def html(self) -> str:
        def tag(name: str, text: str) -> str:
            return f"<{name}>{html.escape(text)}</{name}>"

        parts = [tag("h4", self.heading)]
        for title, header, rows in self.tables:
            lines = [
                [tag("th", cell) for cell in header],
                *([tag("td", cell) for cell in row] for row in rows),
            ]
            parts += [
                tag("p", title),
                "<table>",
                *(f"<tr>{''.join(line)}</tr>" for line in lines),
                "</table>",
            ]
        return "\n".join([*parts, *(tag("p", note) for note in self.notes)])

    def markdown(self) -> str:
        def line(cells: list[str]) -> str:
            return f"| {' | '.join(map(_plain_markdown, cells))} |"

        parts = [f"# {_plain_markdown(self.heading)}"]
        for title, header, rows in self.tables:
            rule = "|---|" + "---:|" * (len(header) - 1)
            parts += [
                f"## {_plain_markdown(title)}" if title else "",
                "\n".join([line(header), rule, *map(line, rows)]),
            ]
        return "\n\n".join([*parts, *map(_plain_markdown, self.notes)])


def _input_notes(images: dict[str, Any]) -> Iterator[str]:
    layers = [layer for image in images.values() for layer in image["layers"]]
    if warped := [layer["name"] for layer in layers if layer["placement"] in ("warped", "enlarged")]:
        yield f"Brought to the grid by nearest neighbour: {_some(list(dict.fromkeys(warped)))}."
    for key, what in _COUNTED.items():
        counts = Counter[str]()
        for layer in layers:
            counts[layer["name"]] += layer.get(key, 0) if layer["role"] in ("expert", "prediction") else 0
        if counts := +counts:
            yield f"{what}: {_some([f'{count:,} in {name}' for name, count in counts.items()])}."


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
    for part in ("expert", "image"):
        if len(model[f"by_{part}"]) > 1:
            yield from _scores_tables(f"{name}: by {part}", part, model[f"by_{part}"])


def _scores_tables(title: str, subject: str, sections: dict[str, Any]) -> Iterator[Table]:
    """A family's scores stay in one table, and those that are null throughout are dropped with it."""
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
        header = [f"{score.key} {'↓' if score.best == score.low else '↑'}" for score in group]
        cells = [[name, *(_rate(scores[score.key]) for score in group)] for name, scores in rows.items()]
        yield Table(title if not at else "", [subject, *header], cells)


def _rate(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}" if abs(value) < 1e4 else f"{value:.3g}"


def _percent(part: float, whole: float) -> str:
    return f"{100 * part / whole:.1f}" if part else "·"


def _some(names: list[str], most: int = 10) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def _plain_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~#!@]|:(?=/)|(?<=www)\.", lambda found: f"&#{ord(found[0])};", text)
