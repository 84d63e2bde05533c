"""A result as tidy tables."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from segeval_dist.values import Json

UNCLASSIFIED = "(unclassified)"
_SCOPE = ("model", "image", "expert", "zone")
SCORE_COLUMNS = (*_SCOPE, "class", "score", "value", "low", "high")
CONFUSION_COLUMNS = (*_SCOPE, "expert_class", "model_class", "weighted", "pixels")
_NUMBERS = {"value": "float64", "low": "float64", "high": "float64", "weighted": "float64", "pixels": "int64"}
# A spreadsheet would take it for a formula, unless it is just a number.
_FORMULA = re.compile(r"\s*(?![+-]\d+(\.\d+)?$)[=+\-@]")

Row = tuple[Any, ...]


def table_files(document: Json) -> dict[str, bytes]:
    files = {
        "matrices.csv": csv_bytes(["model", "expert_class", *document["classes"], UNCLASSIFIED], _matrices(document))
    }
    for name, columns, rows in (
        ("scores", SCORE_COLUMNS, [*model_scores(document), *_expert_scores(document.get("experts", {}))]),
        ("confusion", CONFUSION_COLUMNS, list(_confusions(document))),
    ):
        files |= {f"{name}.csv": csv_bytes(columns, rows), f"{name}.parquet": _parquet(columns, rows)}
    return files


def model_scores(document: Json) -> Iterator[Row]:
    for scope, section in _sections(document):
        intervals = {None: section.get("intervals", {}), **section.get("per_class_intervals", {})}
        for name, scores in [(None, section["scores"]), *section["per_class"].items()]:
            own = intervals.get(name, {})
            yield from ((*scope, name, key, value, *(own.get(key) or (None, None))) for key, value in scores.items())


def csv_bytes(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> bytes:
    guarded: dict[str, str] = {}

    def guard(text: str) -> str:
        if text not in guarded:
            guarded[text] = "'" * bool(_FORMULA.match(text)) + text
        return guarded[text]

    lines = ([guard(cell) if type(cell) is str else cell for cell in row] for row in (columns, *rows))
    csv.writer(file := io.StringIO()).writerows(lines)
    # Excel takes a file for UTF-8 only if it starts with the mark.
    return file.getvalue().encode("utf-8-sig")


def _sections(document: Json) -> Iterator[tuple[Row, Json]]:
    for model, overall in document["models"].items():
        yield (model, None, None, None), overall
        for part in _SCOPE[1:]:
            for name, section in overall.get(f"by_{part}", {}).items():
                yield (model, *(name if own == part else None for own in _SCOPE[1:])), section


def _expert_scores(experts: Json) -> Iterator[Row]:
    for key in ("conflict", "alpha", "expert_agreement", "expert_kappa") if experts else ():
        yield None, None, None, None, None, key, experts[key], None, None
    for expert, value in experts.get("auto_conflict", {}).items():
        yield None, None, expert, None, None, "auto_conflict", value, None, None


def _confusions(document: Json) -> Iterator[Row]:
    """Only the cells that hold something, as many classes and images would make millions."""
    names = [*document["classes"], UNCLASSIFIED]
    for scope, section in _sections(document):
        matrices = section.get("confusion", {"weighted": (), "pixels": ()})
        for drawn, weighted, pixels in zip(names, matrices["weighted"], matrices["pixels"], strict=False):
            yield from ((*scope, drawn, *cell) for cell in zip(names, weighted, pixels, strict=True) if cell[-1])


def _matrices(document: Json) -> Iterator[Row]:
    for model, section in document["models"].items():
        rows = section.get("confusion", {}).get("weighted", ())
        yield from ((model, name, *row) for name, row in zip(document["classes"], rows, strict=False))


def _parquet(columns: Sequence[str], rows: Sequence[Row]) -> bytes:
    import pyarrow
    import pyarrow.parquet

    values = zip(*rows, strict=True) if rows else [()] * len(columns)
    arrays = [pyarrow.array(own, _NUMBERS.get(name, "string")) for name, own in zip(columns, values, strict=True)]
    pyarrow.parquet.write_table(pyarrow.table(arrays, list(columns)), file := io.BytesIO())
    return file.getvalue()
