"""The report as a file, and its parts as plots for a notebook."""

import base64
import os
import shlex
from functools import cache
from pathlib import Path

from jinja2 import BaseLoader, Environment, PackageLoader, StrictUndefined

from segeval_dist import colours
from segeval_dist.measures import FAMILY_OF, SCORES
from segeval_dist.result.exhibits import LISTED_IMAGES, Exhibits
from segeval_dist.result.report.content import Report
from segeval_dist.result.verdicts import SIGNIFICANT
from segeval_dist.values import Json, counted, rate_text

TEMPLATES = PackageLoader("segeval_dist.result.report")


class Plot:
    """A notebook shows it."""

    def __init__(self, html: str) -> None:
        self._html = html

    def save(self, path: str | os.PathLike[str]) -> None:
        """As a page of its own."""
        Path(path).write_text(f'<!doctype html><meta charset="utf-8">{self._html}', encoding="utf-8")

    def _repr_html_(self) -> str:
        return self._html


def report_file(document: Json, exhibits: Exhibits) -> str:
    return _environment().get_template("file.html").render(report=_embedding(document, exhibits))


def plot(document: Json, exhibits: Exhibits, part: str, model: str | None) -> Plot:
    models = list(document["models"]) if model is None else [model]
    template = _environment().get_template("plot.html")
    return Plot(template.render(report=_embedding(document, exhibits), part=part, models=models))


def make_environment(loader: BaseLoader) -> Environment:
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.globals |= {"SCORES": SCORES, "FAMILY_OF": FAMILY_OF, "colours": colours}
    environment.globals |= {"SIGNIFICANT": SIGNIFICANT, "LISTED_IMAGES": LISTED_IMAGES}
    environment.filters |= {"rate": rate_text, "percent": _percent, "counted": counted, "quoted": shlex.quote}
    environment.filters |= {"plain": lambda text: text.replace("`", ""), "grouped": "{:,}".format}
    return environment


@cache
def _environment() -> Environment:
    return make_environment(TEMPLATES)


def _embedding(document: Json, exhibits: Exhibits) -> Report:
    def embedded(digest: str) -> str:
        return f"data:image/png;base64,{base64.b64encode(exhibits.contents[digest]).decode()}"

    return Report(document, exhibits.index, embedded)


def _percent(share: float) -> str:
    """Neither 0 nor 100 unless it is exactly that."""
    return (
        "<0.1"
        if 0 < share < 0.0005
        else ">99.9"
        if 0.9995 <= share < 1
        else f"{100 * share:.1f}".replace("100.0", "100")
    )
