"""Coordinates as people type them: with decimal commas, in degrees and minutes, or with hemisphere letters."""

import re
from typing import NamedTuple

import numpy as np

from segeval_dist.errors import InputError
from segeval_dist.kernels.jit import Array

Cell = tuple[int, str]  # with its line

_PLAIN = re.compile(r"(?:-?\d++(?:\.\d++)?+\|)*+", re.ASCII)
# By decimal mark. The other mark may stand between thousands.
_OTHER_MARK = {".": ",", ",": "."}
_NUMBER = {
    mark: re.compile(rf"[+-]?(?=.?\d)(\d*|[1-9]\d{{0,2}}([{other}]\d{{3}})+)([{mark}]\d*)?([eE][+-]?\d{{1,2}})?")
    for mark, other in _OTHER_MARK.items()
}
_LETTER_FIRST = re.compile(r"(?P<letter>[NSEW])\s*(?P<rest>.*\d.*)", re.IGNORECASE)
_LETTER_LAST = re.compile(r"(?P<rest>.*\d.*?)\s*(?P<letter>[NSEW])", re.IGNORECASE)
# Degrees, minutes and seconds. Word processors turn the quotes into others, and people type º or ˚ for °.
_DECIMAL = r"\d+(?:[.,]\d*)?"
_QUOTES = "'\u2032\u2019\u2018\u00b4`"
_ANGLE = re.compile(
    rf"(?P<sign>[+-]?)\s*(?P<degrees>{_DECIMAL})\s*(?:[°º\u02da:d-]|deg)?"
    rf"(?:\s*(?<!\d)(?P<minutes>{_DECIMAL})\s*(?:[{_QUOTES}:m-]|min)?"
    rf"(?:\s*(?<!\d)(?P<seconds>{_DECIMAL})\s*(?:[\"\u2033\u201d\u201c]|[{_QUOTES}]{{2}}|sec)?)?)?"
)
# As a GPS receiver logs them (NMEA): 4750.1234 is 47° 50.1234'. No angle has so many digits.
_RUN_TOGETHER = re.compile(r"(\d{2,3})(\d\d[.,]\d+)")
_MOST_CHARACTERS = 60


class _Angle(NamedTuple):
    degrees: float
    letter: str  # the hemisphere, or ""


def read_coordinates(name: str, cells: list[Cell], in_degrees: bool, has_decimal_points: bool) -> Array:
    """Rows of x and y, from cells that hold each in turn.

    `has_decimal_points` says that a point is the decimal mark unless some cell shows otherwise.
    """
    points = _points(name, cells, in_degrees, has_decimal_points)
    if in_degrees and len(points) and (np.abs(points).max(axis=1) > 360).all():
        raise InputError(
            f"{name}: its coordinates, such as {cells[0][1]} and {cells[1][1]}, are too large for degrees. If they are "
            "degrees and minutes run together, as a GPS logs them, add each one's hemisphere, as in 4750.12 N. If they "
            "are metres, give their projected `crs`."
        )
    return points


def _points(name: str, cells: list[Cell], in_degrees: bool, has_decimal_points: bool) -> Array:
    if has_decimal_points and _PLAIN.fullmatch("".join(f"{text}|" for _, text in cells)):
        return np.array([float(text) for _, text in cells]).reshape(-1, 2)
    cells = [(line, text.replace("\u2212", "-").replace("\u2013", "-")) for line, text in cells]
    if not in_degrees:
        return np.array(_lengths(name, cells, has_decimal_points)).reshape(-1, 2)
    angles = [_angle(name, line, text) for line, text in cells]
    points = []
    for (line, _), x, y in zip(cells[::2], angles[::2], angles[1::2], strict=True):
        # The letters say which is the latitude, whatever the columns are called.
        if x.letter in ("N", "S") or y.letter in ("E", "W"):
            x, y = y, x
        if x.letter in ("N", "S") or y.letter in ("E", "W"):
            raise InputError(f"{name}, line {line}: one coordinate needs N or S, and the other E or W. Correct them.")
        points.append((x.degrees, y.degrees))
    return np.array(points).reshape(-1, 2)


def _angle(name: str, line: int, text: str) -> _Angle:
    if len(text) > _MOST_CHARACTERS:
        raise _not_a_coordinate(name, line, text[:_MOST_CHARACTERS])
    # In 47d50m07s, the last letter stands for seconds and not for south.
    rest, letter = re.sub(r"(m\s*[\d.,]+)s", r'\1"', text), ""
    if found := _LETTER_FIRST.fullmatch(rest) or _LETTER_LAST.fullmatch(rest):
        rest, letter = found["rest"], found["letter"].upper()
    if letter and (found := _RUN_TOGETHER.fullmatch(rest)):
        rest = " ".join(found.groups())
    if (parts := _ANGLE.fullmatch(rest)) is None:
        plain = _read(rest.replace(",", "."), ".")
        if plain is None or letter:
            raise _not_a_coordinate(name, line, text)
        return _Angle(plain, "")
    given = [float(part.replace(",", ".")) for part in parts.group("degrees", "minutes", "seconds") if part]
    if any(part > 60 for part in given[1:]) or any(part % 1 for part in given[:-1]):
        raise InputError(
            f"{name}, line {line}: '{text}' is not an angle. Minutes and seconds go up to 60, and only the last part "
            "may have decimals. Correct it."
        )
    if parts["sign"] == "-" and letter in ("N", "E"):
        raise InputError(f"{name}, line {line}: '{text}' has both a minus sign and the letter {letter}. Keep one.")
    size = sum(part / 60**place for place, part in enumerate(given))
    return _Angle(-size if parts["sign"] == "-" or letter in ("S", "W") else size, letter)


def _lengths(name: str, cells: list[Cell], has_decimal_points: bool) -> list[float]:
    """The decimal mark is the file's: one cell that can be read only one way settles those such as 1,234."""
    # A unit or a direction may follow, as in 400010 mE.
    texts = [re.sub(r"[\s'\u2019]|m?[EN]$|m$", "", text) for _, text in cells]
    readings = [{mark: value for mark in ".," if (value := _read(text, mark)) is not None} for text in texts]
    marks = {next(iter(reading)) for reading in readings if len(reading) == 1}
    if not marks and has_decimal_points and not any("," in text for text in texts):
        marks = {"."}
    numbers: list[float] = []
    for (line, text), reading in zip(cells, readings, strict=True):
        values = {reading[mark] for mark in marks & set(reading) or reading}
        if len(values) > 1:
            raise InputError(
                f"{name}, line {line}: '{text}' may have a decimal mark or a thousands separator, and no other "
                "coordinate says which. Save the coordinates with 2 or 4 decimals and no thousands separator."
            )
        if not values and re.search(r"[°º]|\d\s*[SW]$", text):
            raise InputError(
                f"{name}, line {line}: '{text}' is in degrees. Give the layer a `crs` that is too, such as EPSG:4326."
            )
        if not values:
            raise _not_a_coordinate(name, line, text)
        numbers += values
    return numbers


def _read(text: str, mark: str) -> float | None:
    return float(text.replace(_OTHER_MARK[mark], "").replace(mark, ".")) if _NUMBER[mark].fullmatch(text) else None


def _not_a_coordinate(name: str, line: int, text: str) -> InputError:
    return InputError(f"{name}, line {line}: '{text}' is not a coordinate. Write a decimal number, or remove the row.")
