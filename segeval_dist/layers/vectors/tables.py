"""Points in a CSV file."""

import re
from collections.abc import Sequence

import numpy as np

from segeval_dist.errors import InputError
from segeval_dist.layers.sheets import read_sheet
from segeval_dist.layers.vectors.features import Features
from segeval_dist.values import folded

X_NAMES = ("x", "easting", "east", "lon", "long", "longitude", "lng")
Y_NAMES = ("y", "northing", "north", "lat", "latitude")

_PLAIN = re.compile(r"(?:-?\d++(?:\.\d++)?+\|)*+", re.ASCII)
# By decimal mark. The other mark may stand between thousands.
_OTHER_MARK = {".": ",", ",": "."}
_NUMBER = {
    mark: re.compile(rf"[+-]?(?=.?\d)(\d*|[1-9]\d{{0,2}}([{other}]\d{{3}})+)([{mark}]\d*)?([eE][+-]?\d{{1,2}})?")
    for mark, other in _OTHER_MARK.items()
}


def read_points(name: str, content: bytes, encoding: str | None, x: str | None, y: str | None) -> Features:
    def is_header(cells: list[str]) -> bool:
        return bool(_columns(cells, x, X_NAMES) and _columns(cells, y, Y_NAMES))

    sheet = read_sheet(name, content, encoding, is_header, "Save it as UTF-8, or name its `encoding`, such as cp1252")
    if sheet is None:
        raise InputError(
            f"{name}: no header row has the columns '{x or 'x'}' and '{y or 'y'}'"
            f"{'' if x else ', easting and northing, or longitude and latitude'}. Name the columns with `x` and `y`."
        )
    (delimiter, names, rows), axes = sheet, _columns(sheet.names, x, X_NAMES) + _columns(sheet.names, y, Y_NAMES)
    if len(axes) > 2:
        choices = ", ".join(names[at] for at in sorted(axes))
        raise InputError(f"{name}: it has several columns of coordinates ({choices}). Choose with `x` and `y`.")
    fields = {field: [cells[at] for _, cells in rows] for at, field in enumerate(names) if field and at not in axes}
    placed = [at for at, (_, cells) in enumerate(rows) if cells[axes[0]] or cells[axes[1]]]
    cells = [(rows[at][0], rows[at][1][column]) for at in placed for column in axes]
    coordinates = np.array(_numbers(name, cells, delimiter), np.float64).reshape(-1, 2)
    lines = [line for line, _ in rows]
    return Features(name, None, True, coordinates, np.array(placed, np.intp), fields, lines, "line")


def _columns(cells: list[str], given: str | None, usual: Sequence[str]) -> list[int]:
    if given is not None:
        return [at for at, cell in enumerate(cells) if folded(cell) == folded(given)]
    # A unit may follow, as in "Easting (m)".
    return [at for at, cell in enumerate(cells) if re.sub(r"\s*[(\[].*", "", cell).lower() in usual]


def _numbers(name: str, cells: list[tuple[int, str]], delimiter: str) -> list[float]:
    """The decimal mark is the file's: one cell that can be read only one way settles those such as 1,234."""
    if delimiter == "," and _PLAIN.fullmatch("".join(f"{text}|" for _, text in cells)):
        return [float(text) for _, text in cells]
    texts = [re.sub(r"[\s'\u2019]", "", text).replace("\u2212", "-") for _, text in cells]
    readings = [{mark: value for mark in ".," if (value := _read(text, mark)) is not None} for text in texts]
    marks = {next(iter(reading)) for reading in readings if len(reading) == 1}
    if not marks and delimiter == "," and not any("," in text for text in texts):
        marks = {"."}
    numbers: list[float] = []
    for (line, text), reading in zip(cells, readings, strict=True):
        values = {reading[mark] for mark in marks & set(reading) or reading}
        if len(values) > 1:
            raise InputError(
                f"{name}, line {line}: '{text}' may have a decimal mark or a thousands separator, and no other "
                "coordinate says which. Save the coordinates with 2 or 4 decimals and no thousands separator."
            )
        if not values:
            raise InputError(
                f"{name}, line {line}: '{text}' is not a coordinate. Write a decimal number, or remove the row."
            )
        numbers += values
    return numbers


def _read(text: str, mark: str) -> float | None:
    return float(text.replace(_OTHER_MARK[mark], "").replace(mark, ".")) if _NUMBER[mark].fullmatch(text) else None
