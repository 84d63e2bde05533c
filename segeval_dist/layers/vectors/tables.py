"""Points in a CSV file or a workbook."""

import re
from collections.abc import Sequence
from functools import partial
from itertools import product

import numpy as np

from segeval_dist.campaign import LayerSpec
from segeval_dist.errors import InputError, suggest
from segeval_dist.layers.geo import is_in_degrees, stated_crs
from segeval_dist.layers.request import Request
from segeval_dist.layers.sheets import Sheet, read_sheet, sheet_of
from segeval_dist.layers.vectors.coordinates import read_coordinates
from segeval_dist.layers.vectors.features import Features
from segeval_dist.values import folded
lazy from segeval_dist.layers.vectors.hidden_cells import fill_hidden_cells
lazy from segeval_dist.layers.vectors.ogr import read_sheets

X_NAMES = ("x", "easting", "east", "lon", "long", "longitude", "lng")
Y_NAMES = ("y", "northing", "north", "lat", "latitude")
_HEMISPHERES = ("E", "W"), ("N", "S")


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
    title, sheet = sheets.popitem()
    fill_hidden_cells(request, title, sheet)
    return _points(name, sheet, spec, has_decimal_points=True)


def _points(name: str, sheet: Sheet, spec: LayerSpec, has_decimal_points: bool) -> Features:
    names, rows = sheet.names, sheet.rows
    axes = _columns(names, spec.x, X_NAMES) + _columns(names, spec.y, Y_NAMES)
    if len(axes) > 2:
        choices = ", ".join(names[at] for at in sorted(axes))
        raise InputError(f"{name}: it has several columns of coordinates ({choices}). Choose with `x` and `y`.")
    placed = [at for at, (_, cells) in enumerate(rows) if cells[axes[0]] or cells[axes[1]]]
    in_degrees = is_in_degrees(stated_crs(name, spec.crs))
    with_position = [rows[at][1] for at in placed]
    spans = _spans_of_angles(names, with_position, axes) if in_degrees else [slice(at, at + 1) for at in axes]
    texts = [[" ".join(filter(None, cells[span])) for cells in with_position] for span in spans]
    if in_degrees:
        texts = [_with_letter_of(names[column], cells) for column, cells in zip(axes, texts, strict=True)]
    not_fields = {column for span in spans for column in range(span.start, span.stop)}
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


def _spans_of_angles(names: list[str], rows: list[list[str]], axes: list[int]) -> list[slice]:
    """The columns that each coordinate takes, as its minutes, its seconds and its hemisphere may follow it."""
    ends = [column + 1 for column in axes]
    for axis, unit in product((0, 1), ("min", "sec")):
        is_named = ends[axis] < len(names) and unit in names[ends[axis]].lower()
        if is_named and all(re.fullmatch(r"-?\d+", cells[ends[axis] - 1]) for cells in rows):
            ends[axis] += 1
    # One column of such letters may hold classes, as S does for sand. So both coordinates must have one.
    have_letters = max(ends) < len(names) and all(
        cells[end].upper() in letters for cells in rows for end, letters in zip(ends, _HEMISPHERES, strict=True)
    )
    return [slice(column, end + have_letters) for column, end in zip(axes, ends, strict=True)]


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
    # A unit may follow, as in "Easting (m)" or "lat_deg".
    bare = [re.sub(r"\s*[(\[].*", "", cell).lower() for cell in cells]
    with_unit = [at for at, cell in enumerate(bare) if re.sub(r"[\s_]*(deg|degrees|dd)$", "", cell) in usual]
    return [at for at, cell in enumerate(bare) if cell in usual] or with_unit


def _no_header(name: str, spec: LayerSpec) -> InputError:
    others = "" if spec.x else ", easting and northing, or longitude and latitude"
    return InputError(
        f"{name}: no header row has the columns '{spec.x or 'x'}' and '{spec.y or 'y'}'{others}. Name the columns with "
        "`x` and `y`."
    )
