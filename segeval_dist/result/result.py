"""What `evaluate` returns."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from segeval_dist.errors import GateFailed
from segeval_dist.result.digest import summarise
from segeval_dist.result.files import write_files
from segeval_dist.result.gate_words import failed, gate_verdict
from segeval_dist.result.schema import result_schema
from segeval_dist.summary import Summary


class Result:
    """The scores of a campaign. `str(result)` is the summary that the command prints."""

    def __init__(self, document: dict[str, Any]) -> None:
        self._document = document

    def to_dict(self) -> dict[str, Any]:
        """The content of `result.json`."""
        return dict(json.loads(self.to_json()))

    def to_json(self) -> str:
        return json.dumps(self._document, allow_nan=False)

    def to_frame(self) -> Any:
        """A pandas table with one score a row. Image, expert and class are missing where it covers them all."""
        import pandas

        return pandas.DataFrame(self._rows(), columns=["model", "image", "expert", "class", "score", "value"])

    def write(self, folder: str | os.PathLike[str]) -> None:
        """Write `result.json` and its schema. A reader sees the old file or the new one, never a part."""
        schema = json.dumps(result_schema(), indent=2)
        write_files(Path(folder), {"result.schema.json": schema, "result.json": self.to_json()})

    def check_gates(self) -> None:
        """Raise `GateFailed` if any has."""
        gates = self._document.get("gates", ())
        if failures := failed(gates):
            raise GateFailed("\n".join(gate_verdict(gates)), failures, self)

    @property
    def summary(self) -> Summary:
        return summarise(self._document)

    def __repr__(self) -> str:
        return self.summary.text()

    def _repr_html_(self) -> str:
        return self.summary.html()

    def _rows(self) -> Iterator[tuple[Any, ...]]:
        for model, overall in self._document["models"].items():
            sections = [(None, None, overall)]
            sections += [(image, None, section) for image, section in overall["by_image"].items()]
            sections += [(None, expert, section) for expert, section in overall["by_expert"].items()]
            for image, expert, section in sections:
                for name, scores in [(None, section["scores"]), *section["per_class"].items()]:
                    yield from ((model, image, expert, name, key, value) for key, value in scores.items())
