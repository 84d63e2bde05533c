"""A result at a glance: a few tables, for a terminal, a notebook or Prefect."""

import html
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from segeval_dist.measures import SCORES
from segeval_dist.values import counted

HEADLINE = ("mean_gcr", "mean_ecr", "accuracy", "mean_iou", "kappa", "wdc", "fd", "coverage")
CLASS_RATES = ("gcr", "ecr", "precision", "iou")
MAX_MATRIX_CLASSES = 12
MAX_ROWS = 30
GLOSSARY = {
    "gcr": "share of the class found",
    "ecr": "misses and false alarms",
    "wdc": "experts' boundary found",
    "fd": "false boundary",
    "coverage": "labelled pixels with a prediction",
}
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
        experts = len(next(iter(models.values()))["by_expert"])
        pixels = sum(image["shape"][0] * image["shape"][1] for image in run["inputs"].values())
        counts = ", ".join(
            [counted(len(run["inputs"]), "image"), counted(experts, "expert"), counted(len(models), "model")]
        )
        heading = f"{document['campaign']}: {counts}, {pixels / 1e6:,.1f} Mpx in {run['seconds']:.1f} s"
        tables = [_scores_table("Scores (↑ higher is better, ↓ lower is better)", "model", models)]
        for name, model in models.items():
            tables += _model_tables(name, model, document["classes"])
        shown = {key.rstrip(" ↑↓") for table in tables for key in table.header}
        notes = ["; ".join(f"{key}: {meaning}" for key, meaning in GLOSSARY.items() if key in shown) + "."]
        notes += _input_notes(run["inputs"])
        if run["unlabelled_images"]:
            notes.append(f"Left out, as no expert has labelled them: {_some(run['unlabelled_images'])}.")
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
            console.print(f"\n{title}", table)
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
            parts += [f"## {_plain_markdown(title)}", "\n".join([line(header), rule, *map(line, rows)])]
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
        yield _scores_table(f"{name}: by class", "class", rates, CLASS_RATES)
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
            yield _scores_table(f"{name}: by {part}", part, model[f"by_{part}"])


def _scores_table(title: str, subject: str, sections: dict[str, Any], keys: tuple[str, ...] = HEADLINE) -> Table:
    shown = [key for key in keys if key in next(iter(sections.values()))["scores"]]
    header = [f"{key} {'↓' if SCORES[key].best == SCORES[key].low else '↑'}" for key in shown]
    rows = [[name, *(_rate(section["scores"][key]) for key in shown)] for name, section in sections.items()]
    if len(rows) > MAX_ROWS:
        title += f" (the first {MAX_ROWS} of {len(rows):,}; the result file has all)"
    return Table(title, [subject, *header], rows[:MAX_ROWS])


def _rate(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def _percent(part: float, whole: float) -> str:
    return f"{100 * part / whole:.1f}" if part else "·"


def _some(names: list[str], most: int = 10) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def _plain_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~#!@]|:(?=/)|(?<=www)\.", lambda found: f"&#{ord(found[0])};", text)
