"""Points in a CSV file, as spreadsheets and people save them."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from segeval_dist.errors import InputError
from segeval_dist.layers.vectors.features import Features
from segeval_dist.values import folded

X_NAMES = ("x", "easting", "east", "lon", "long", "longitude", "lng")
Y_NAMES = ("y", "northing", "north", "lat", "latitude")
# The header is looked for in this many rows, as a title may stand above it.
HEADER_ROWS = 50

_PLAIN = re.compile(r"(?:-?\d++(?:\.\d++)?+\|)*+", re.ASCII)
# By decimal mark. The other mark may stand between thousands.
_OTHER_MARK = {".": ",", ",": "."}
_NUMBER = {
    mark: re.compile(rf"[+-]?(?=.?\d)(\d*|[1-9]\d{{0,2}}([{other}]\d{{3}})+)([{mark}]\d*)?([eE][+-]?\d{{1,2}})?")
    for mark, other in _OTHER_MARK.items()
}

Row = tuple[int, list[str]]  # with its line


class Header(NamedTuple):
    delimiter: str
    line: int
    names: list[str]
    x: int
    y: int


def read_points(name: str, content: bytes, encoding: str | None, x: str | None, y: str | None) -> Features:
    try:
        text = content.decode(encoding or "utf-8").removeprefix("\ufeff")
        header = _find_header(name, text, x, y)
        rows = [
            (line, _padded(name, header, line, cells))
            for line, cells in _rows(text, header.delimiter)
            if line > header.line
        ]
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{name}: its text cannot be read ({error}). Save it as UTF-8, or name its `encoding`, such as cp1252."
        ) from None
    except csv.Error as error:
        raise InputError(f"{name}: a quote is misplaced or never closed ({error}). Save it as CSV again.") from None
    rows = [(line, cells) for line, cells in rows if cells != header.names]
    fields = {
        field: [cells[at] for _, cells in rows]
        for at, field in enumerate(header.names)
        if field and at not in (header.x, header.y)
    }
    placed = [at for at, (_, cells) in enumerate(rows) if cells[header.x] or cells[header.y]]
    cells = [(rows[at][0], rows[at][1][column]) for at in placed for column in (header.x, header.y)]
    coordinates = np.array(_numbers(name, cells, header.delimiter), np.float64).reshape(-1, 2)
    return Features(
        name, None, True, coordinates, np.array(placed, np.intp), fields, [line for line, _ in rows], "line"
    )


def _rows(text: str, delimiter: str, strict: bool = True) -> Iterator[Row]:
    # Spaces after a closing quote are harmless, but the strict reader refuses them.
    text = re.sub(rf'" +(?=[{delimiter}\r\n]|$)', '"', text)
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True, strict=strict)
    for row in reader:
        cells = [cell.strip() for cell in row]
        if any(cells) and not (cells[0].startswith("#") and not any(cells[1:])):
            yield reader.line_num, cells


def _find_header(name: str, text: str, x: str | None, y: str | None) -> Header:
    for delimiter in ",;\t|":
        for line, cells in islice(_rows(text[: 1 << 16], delimiter, strict=False), HEADER_ROWS):
            across, down = _columns(cells, x, X_NAMES), _columns(cells, y, Y_NAMES)
            if not (across and down):
                continue
            named = [folded(cell) for cell in cells if cell]
            if len(set(named)) < len(named):
                raise InputError(
                    f"{name}, line {line}: two columns are named '{max(named, key=named.count)}'. Rename one."
                )
            if len(across) > 1 or len(down) > 1:
                choices = ", ".join(cells[at] for at in sorted(across + down))
                raise InputError(f"{name}: it has several columns of coordinates ({choices}). Choose with `x` and `y`.")
            return Header(delimiter, line, cells, across[0], down[0])
    raise InputError(
        f"{name}: no header row has the columns '{x or 'x'}' and '{y or 'y'}'"
        f"{'' if x else ', easting and northing, or longitude and latitude'}. Name the columns with `x` and `y`."
    )


def _columns(cells: list[str], given: str | None, usual: Sequence[str]) -> list[int]:
    if given is not None:
        return [at for at, cell in enumerate(cells) if folded(cell) == folded(given)]
    # A unit may follow, as in "Easting (m)".
    return [at for at, cell in enumerate(cells) if re.sub(r"\s*[(\[].*", "", cell).lower() in usual]


def _padded(name: str, header: Header, line: int, cells: list[str]) -> list[str]:
    width = len(header.names)
    if any(cells[width:]):
        raise InputError(
            f"{name}, line {line}: it has more cells than the header. Put quotes around any cell that holds "
            f"'{header.delimiter}'."
        )
    return (cells + [""] * width)[:width]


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
