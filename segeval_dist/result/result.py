"""What `evaluate` returns."""

import json
import os
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from segeval_dist.errors import GateFailed, InputError, suggest
from segeval_dist.result.digest import summarise
from segeval_dist.result.evidence import loss_sentences
from segeval_dist.result.exhibits import Exhibits, Source
from segeval_dist.result.gate_words import failed, gate_verdict
from segeval_dist.result.tables import model_scores
from segeval_dist.summary import Summary
lazy from segeval_dist.result.outputs.folder import write_result

if TYPE_CHECKING:
    from segeval_dist.result.report.pages import Plot


class Result:
    """The scores of a campaign. `str(result)` is the summary that the command prints."""

    def __init__(self, document: dict[str, Any], source: Source | Exhibits | None = None) -> None:
        self._document, self._source = document, source

    def to_dict(self) -> dict[str, Any]:
        """The content of `result.json`."""
        return dict(json.loads(self.to_json()))

    def to_json(self) -> str:
        return json.dumps(self._document, allow_nan=False)

    def to_frame(self) -> Any:
        """A pandas table with one score a row. Image, expert and class are missing where it covers them all."""
        import pandas

        rows = (row[:3] + row[4:7] for row in model_scores(self._document) if row[3] is None)
        return pandas.DataFrame(rows, columns=["model", "image", "expert", "class", "score", "value"])

    def write(self, folder: str | os.PathLike[str], maps: str | None = None) -> None:
        """Write the result, its report and its tables, in place of the outputs of any earlier run.

        `maps` is `cog` or `zarr`, for maps that a GIS opens. A reader sees an old file or a new one, never a part.
        """
        inputs = set() if self._source is None or isinstance(self._source, Exhibits) else self._source.input_paths()
        draw_maps = None if maps is None else partial(self._draw, maps)
        write_result(Path(folder), self._document, self._exhibits, inputs, draw_maps)

    def _draw(self, kind: str, folder: Path) -> None:
        if self._source is None or isinstance(self._source, Exhibits):
            raise InputError("This result does not know its layers. For maps, evaluate again with `pictures=True`.")
        self._source.write_maps(folder, kind)

    def check_gates(self) -> None:
        """Raise `GateFailed` if any has."""
        gates = self._document.get("gates", ())
        if failures := failed(gates):
            raise GateFailed("\n".join([*loss_sentences(self._document), *gate_verdict(gates)]), failures, self)

    def plot_scores(self) -> Plot:
        """Each model's scores with their intervals, beside the human ceiling."""
        return self._plot("scores", None, Exhibits())

    def plot_confusion(self, model: str | None = None) -> Plot:
        """The confusion matrix and the commonest mistakes, of one model or of each."""
        return self._plot("confusion", model, Exhibits())

    def plot_classes(self, model: str | None = None) -> Plot:
        return self._plot("classes", model, Exhibits())

    def plot_errors(self, model: str | None = None) -> Plot:
        """An overview of each image's errors."""
        return self._plot("errors", model, self._exhibits)

    def plot_places(self, model: str | None = None) -> Plot:
        """Crops of the worst places."""
        return self._plot("places", model, self._exhibits)

    @property
    def summary(self) -> Summary:
        return summarise(self._document)

    def __repr__(self) -> str:
        return self.summary.text()

    def _repr_html_(self) -> str:
        return self.summary.html()

    def __reduce__(self) -> tuple[Any, ...]:
        # Without the way back to the layers, which may hold arrays and a connection.
        return Result, (
            self._document,
            self._source if isinstance(self._source, Exhibits) else vars(self).get("_exhibits"),
        )

    @cached_property
    def _exhibits(self) -> Exhibits:
        source = self._source or Exhibits()
        return source if isinstance(source, Exhibits) else source.exhibits()

    def _plot(self, part: str, model: str | None, exhibits: Exhibits) -> Plot:
        from segeval_dist.result.report.pages import plot

        if model is not None and model not in self._document["models"]:
            raise InputError(f"There is no model '{model}'. {suggest(model, self._document['models'])}")
        return plot(self._document, exhibits, part, model)
