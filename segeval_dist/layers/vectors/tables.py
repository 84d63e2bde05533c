"""Points in a CSV file or a workbook."""

import re
from collections.abc import Sequence
from functools import partial

import numpy as np

from segeval_dist.campaign import LayerSpec
from segeval_dist.errors import InputError, suggest
from segeval_dist.layers.geo import is_in_degrees, stated_crs
from segeval_dist.layers.request import Request
from segeval_dist.layers.sheets import Sheet, read_sheet, sheet_of
from segeval_dist.layers.vectors.coordinates import read_coordinates
from segeval_dist.layers.vectors.features import Features
from segeval_dist.values import folded

X_NAMES = ("x", "easting", "east", "lon", "long", "longitude", "lng")
Y_NAMES = ("y", "northing", "north", "lat", "latitude")


def read_csv(request: Request) -> Features:
    name, spec = request.name, request.spec
    if spec.layer is not None:
        raise InputError(f"{name}: `layer` does not apply to a CSV file, which has one sheet. Remove it.")
    mend = "Save it as UTF-8, or name its `encoding`, such as cp1252"
    content = request.store.document(request.key) or b""
    sheet = read_sheet(name, content, spec.encoding, partial(_is_header, spec), mend)
    if sheet is None:
        raise _no_header(name, spec)
    return _points(name, sheet, spec, has_decimal_points=sheet.delimiter == ",")


def read_workbook(request: Request) -> Features:
    """`layer` names the sheet. It may be left out where only one has coordinates."""
    from segeval_dist.layers.vectors.ogr import read_sheets

    name, spec, rows_by_title = request.name, request.spec, read_sheets(request)
    if spec.layer is not None and spec.layer not in rows_by_title:
        raise InputError(f"{name}: `layer` names none of its sheets. {suggest(spec.layer, rows_by_title)}")
    sheets = {
        title: sheet
        for title, rows in rows_by_title.items()
        if spec.layer in (None, title) and (sheet := sheet_of(name, rows, partial(_is_header, spec)))
    }
    if not sheets:
        raise _no_header(name, spec)
    if len(sheets) > 1:
        raise InputError(f"{name}: several sheets have coordinates. Choose one with `layer`. {suggest('', sheets)}")
    return _points(name, sheets.popitem()[1], spec, has_decimal_points=True)


def _points(name: str, sheet: Sheet, spec: LayerSpec, has_decimal_points: bool) -> Features:
    names, rows = sheet.names, sheet.rows
    axes = _columns(names, spec.x, X_NAMES) + _columns(names, spec.y, Y_NAMES)
    if len(axes) > 2:
        choices = ", ".join(names[at] for at in sorted(axes))
        raise InputError(f"{name}: it has several columns of coordinates ({choices}). Choose with `x` and `y`.")
    placed = [at for at, (_, cells) in enumerate(rows) if cells[axes[0]] or cells[axes[1]]]
    texts = [[rows[at][1][column] for at in placed] for column in axes]
    in_degrees = is_in_degrees(stated_crs(name, spec.crs))
    not_fields = set(axes)
    if in_degrees and _have_letter_columns(sheet, axes, placed):
        texts = [[" ".join(rows[at][1][column : column + 2]) for at in placed] for column in axes]
        not_fields |= {column + 1 for column in axes}
    elif in_degrees:
        texts = [_with_letter_of(names[column], cells) for column, cells in zip(axes, texts, strict=True)]
    cells = [(rows[at][0], text) for at, *pair in zip(placed, *texts, strict=True) for text in pair]
    return Features(
        name=name,
        crs=None,
        is_points=True,
        coordinates=read_coordinates(name, cells, in_degrees, has_decimal_points),
        owners=np.array(placed, np.intp),
        fields={
            field: [cells[at] for _, cells in rows] for at, field in enumerate(names) if field and at not in not_fields
        },
        numbers=[line for line, _ in rows],
        noun="line",
        axes=(names[axes[0]], names[axes[1]]),
    )


def _have_letter_columns(sheet: Sheet, axes: list[int], placed: list[int]) -> bool:
    """Whether a column of hemispheres follows each coordinate, as in a GPS log."""
    return max(axes) + 1 < len(sheet.names) and all(
        sheet.rows[at][1][column + 1].upper() in letters
        for at in placed
        for column, letters in zip(axes, [("E", "W"), ("N", "S")], strict=True)
    )


def _with_letter_of(header: str, cells: list[str]) -> list[str]:
    """Under a header such as "Longitude (°W)", numbers without a sign lie in the west."""
    found = re.search(r"[(\[](?:[°º]|deg\w*)?\s*(S|W|south|west)\s*[)\]]", header, re.IGNORECASE)
    if found is None:
        return cells
    return [cell if re.search("[NSEW]", cell) else f"{cell} {found[1][0].upper()}" for cell in cells]


def _is_header(spec: LayerSpec, cells: list[str]) -> bool:
    return bool(_columns(cells, spec.x, X_NAMES) and _columns(cells, spec.y, Y_NAMES))


def _columns(cells: list[str], given: str | None, usual: Sequence[str]) -> list[int]:
    if given is not None:
        return [at for at, cell in enumerate(cells) if folded(cell) == folded(given)]
    # A unit may follow, as in "Easting (m)".
    return [at for at, cell in enumerate(cells) if re.sub(r"\s*[(\[].*", "", cell).lower() in usual]


def _no_header(name: str, spec: LayerSpec) -> InputError:
    others = "" if spec.x else ", easting and northing, or longitude and latitude"
    return InputError(
        f"{name}: no header row has the columns '{spec.x or 'x'}' and '{spec.y or 'y'}'{others}. Name the columns with "
        "`x` and `y`."
    )
