"""Something at a glance: a few sentences and tables, for a terminal, a notebook or Prefect."""

import html
import io
import re
from dataclasses import dataclass
from typing import NamedTuple


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


@dataclass(frozen=True)
class Summary:
    heading: str
    verdicts: list[str]
    tables: list[Table]
    notes: list[str]

    def text(self) -> str:
        from rich import box
        from rich.console import Console
        from rich.table import Table as RichTable

        page = io.StringIO()
        # So wide that no number is ever cut short to fit.
        console = Console(file=page, width=10_000, markup=False, emoji=False, color_system=None, force_jupyter=False)
        console.print(self.heading)
        if self.verdicts:
            console.print("\n" + "\n".join(self.verdicts), width=100)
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

        parts = [tag("h4", self.heading), *(tag("p", verdict) for verdict in self.verdicts)]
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

        parts = [f"# {_plain_markdown(self.heading)}", *map(_plain_markdown, self.verdicts)]
        for title, header, rows in self.tables:
            rule = "|---|" + "---:|" * (len(header) - 1)
            parts += [
                f"## {_plain_markdown(title)}" if title else "",
                "\n".join([line(header), rule, *map(line, rows)]),
            ]
        return "\n\n".join([*parts, *map(_plain_markdown, self.notes)])


def _plain_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~#!@]|:(?=/)|(?<=www)\.", lambda found: f"&#{ord(found[0])};", text)
