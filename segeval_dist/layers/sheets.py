"""Tables as spreadsheets and people save them."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from segeval_dist.errors import InputError
from segeval_dist.values import folded

# The header is looked for in this many rows, as a title may stand above it.
HEADER_ROWS = 50

Row = tuple[int, list[str]]  # with its line


class Sheet(NamedTuple):
    delimiter: str
    names: list[str]
    rows: list[Row]  # each as wide as the header


def read_sheet(
    name: str, content: bytes, encoding: str | None, is_header: Callable[[list[str]], bool], mend: str
) -> Sheet | None:
    """None if no row is the header. `mend` says what to do about text in another encoding."""
    try:
        text = content.decode(encoding or "utf-8").removeprefix("\ufeff")
        for delimiter in ",;\t|":
            for line, cells in islice(_rows(text[: 1 << 16], delimiter, strict=False), HEADER_ROWS):
                if is_header(cells):
                    return _below(name, _rows(text, delimiter), delimiter, line, cells)
    except (UnicodeError, LookupError) as error:
        raise InputError(f"{name}: its text cannot be read ({error}). {mend}.") from None
    except csv.Error as error:
        raise InputError(f"{name}: a quote is misplaced or never closed ({error}). Save it as CSV again.") from None
    return None


def sheet_of(name: str, rows: list[Row], is_header: Callable[[list[str]], bool]) -> Sheet | None:
    """From the rows of a workbook's sheet. None if no row is the header."""
    rows = [(line, cells) for line, cells in rows if _has_content(cells)]
    for line, cells in rows[:HEADER_ROWS]:
        if is_header(cells):
            return _below(name, rows, "", line, cells)
    return None


def _has_content(cells: list[str]) -> bool:
    """Blank rows and comments have none."""
    return any(cells) and not (cells[0].startswith("#") and not any(cells[1:]))


def _below(name: str, all_rows: Iterable[Row], delimiter: str, header: int, names: list[str]) -> Sheet:
    named, rows = [folded(cell) for cell in names if cell], []
    if len(set(named)) < len(named):
        raise InputError(f"{name}, line {header}: two columns are named '{max(named, key=named.count)}'. Rename one.")
    for line, cells in all_rows:
        if line > header and any(cells[len(names) :]):
            mend = f"Put quotes around any cell that holds '{delimiter}'"
            raise InputError(f"{name}, line {line}: it has more cells than the header. {mend}.")
        if line > header and (padded := (cells + [""] * len(names))[: len(names)]) != names:
            rows.append((line, padded))
    return Sheet(delimiter, names, rows)


def _rows(text: str, delimiter: str, strict: bool = True) -> Iterator[Row]:
    # Spaces after a closing quote are harmless, but the strict reader refuses them.
    text = re.sub(rf'" +(?=[{delimiter}\r\n]|$)', '"', text)
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True, strict=strict)
    for row in reader:
        cells = [cell.strip() for cell in row]
        if _has_content(cells):
            yield reader.line_num, cells
