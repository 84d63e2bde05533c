"""The cells of a workbook that GDAL gives as empty, though people see something in them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple
from xml.etree import ElementTree

from segeval_dist.errors import InputError
from segeval_dist.layers.request import Request
from segeval_dist.layers.sheets import Sheet
from segeval_dist.layers.stores.archive import ArchiveStore

# It is neither a class nor a coordinate, so it comes to be quoted in an error if its column is used.
UNCALCULATED = "a formula with no saved result; open the workbook in a spreadsheet and save it"
_ODS_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_XLSX_ID = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}id"


class Merged(NamedTuple):
    """Cells of one column that show the value of the first."""

    column: int  # from 0
    first_line: int
    last_line: int


@dataclass
class HiddenCells:
    merged: list[Merged] = field(default_factory=list)
    uncalculated: list[tuple[int, int]] = field(default_factory=list)  # by line and column


def fill_hidden_cells(request: Request, title: str, sheet: Sheet) -> None:
    """Write what people see into the rows of the sheet with this title."""
    archive = ArchiveStore.of(request.store, request.file)
    try:
        hidden = _in_ods(archive, title) if request.ending == ".ods" else _in_xlsx(archive, title)
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"{request.name}: it cannot be read as a workbook ({error}). Save it again.") from None
    rows, width = dict(sheet.rows), len(sheet.names)
    for line, column in hidden.uncalculated:
        if line in rows and column < width:
            rows[line][column] = UNCALCULATED
    for column, first_line, last_line in hidden.merged:
        if first_line in rows and column < width:
            for line in rows.keys() & range(first_line + 1, min(last_line, sheet.rows[-1][0]) + 1):
                rows[line][column] = rows[first_line][column]


def _in_xlsx(archive: ArchiveStore, title: str) -> HiddenCells:
    sheets = _parsed(archive, "xl/workbook.xml").iterfind("{*}sheets/*")
    link = {sheet.get("name"): sheet.get(_XLSX_ID) for sheet in sheets}[title]
    target = {entry.get("Id"): entry.get("Target", "") for entry in _parsed(archive, "xl/_rels/workbook.xml.rels")}[
        link
    ]
    content, hidden = _parsed(archive, target[1:] if target.startswith("/") else f"xl/{target}"), HiddenCells()
    for merged in content.iterfind("{*}mergeCells/*"):
        corners = merged.get("ref", "").split(":")
        (first_line, column), (last_line, _) = _place(corners[0]), _place(corners[-1])
        hidden.merged.append(Merged(column, first_line, last_line))
    for cell in content.iterfind("{*}sheetData/*/{*}c[{*}f]"):
        # A formula whose result is empty text has the type "str".
        if not cell.findtext("{*}v") and cell.get("t") != "str":
            hidden.uncalculated.append(_place(cell.get("r", "")))
    return hidden


def _place(reference: str) -> tuple[int, int]:
    """The line and the column of a cell such as AB12."""
    letters, line = re.findall(r"([A-Z]+)(\d+)", reference)[0]
    return int(line), sum((ord(letter) - ord("A") + 1) * 26**at for at, letter in enumerate(reversed(letters))) - 1


def _in_ods(archive: ArchiveStore, title: str) -> HiddenCells:
    tables = _parsed(archive, "content.xml").iter(f"{_ODS_TABLE}table")
    table, hidden = {table.get(f"{_ODS_TABLE}name"): table for table in tables}[title], HiddenCells()
    for row_number, row in _numbered(table.iter(f"{_ODS_TABLE}table-row"), "number-rows-repeated"):
        for column, cell in _numbered(iter(row), "number-columns-repeated"):
            if (lines := int(cell.get(f"{_ODS_TABLE}number-rows-spanned", 1))) > 1:
                hidden.merged.append(Merged(column, row_number + 1, row_number + lines))
    return hidden


def _numbered(elements: Iterator[ElementTree.Element], repeats: str) -> Iterator[tuple[int, ElementTree.Element]]:
    """From 0, where one element may stand for several."""
    number = 0
    for element in elements:
        yield number, element
        number += int(element.get(_ODS_TABLE + repeats, 1))


def _parsed(archive: ArchiveStore, key: str) -> ElementTree.Element:
    return ElementTree.fromstring(archive.document(key) or b"")
