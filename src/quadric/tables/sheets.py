"""A spreadsheet, copied to CSV so that its cells are read by the same rules."""

import csv
import posixpath
import re
from collections.abc import Iterable, Iterator
from functools import reduce
from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZipFile

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from quadric.errors import InputError, listed, suggestion
from quadric.tables.options import Options
from quadric.tables.sources import Notes
from quadric.text import printable, quoted, tidy

# A formula whose value is text may have an empty one, and then says t="str".
_UNCOMPUTED = re.compile(
    rb'<c r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>/]*>\s*'
    rb"<f\b[^>]*(?:/>|>[^<]*</f>)\s*(?:<v ?/>|<v></v>|</c>)"
)
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

_Range = tuple[tuple[int, int], tuple[int, int]]  # the row and column of its first and last cell


def sheet_to_csv(
    name: str, path: Path, options: Options, copy: Path, notes: Notes
) -> tuple[str, int]:
    """Write the sheet asked for, or else the likeliest, to `copy` row for row.

    Returns its name, and the position of its first column that is not empty.
    """
    is_ods = path.suffix.lower() == ".ods"
    try:
        with CalamineWorkbook.from_path(path) as book:
            titles = _candidates(name, book, options.sheet)
            sheets = (book.get_sheet_by_name(each, load_merged_cells=not is_ods) for each in titles)
            filled = (each for each in sheets if each.height)
            chosen = max(filled, key=lambda each: _promise(each, options.wanted), default=None)
    except CalamineError as error:
        cause = printable(str(error))
        raise InputError(f"{name}: this is not a readable spreadsheet: {cause}.") from error
    if chosen is None:
        raise InputError(f"{name}: the sheet is empty.")

    rows = _rows(chosen, _merged_in_ods(path, chosen.name) if is_ods else chosen.merged_cell_ranges)
    with copy.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_ALL).writerows(rows)
    if others := listed(printable(title) for title in titles if title != chosen.name):
        read = f"read the sheet {quoted(chosen.name)}, not {others}"
        notes.add(f"{name}: {read}. Choose with --sheet.")
    return chosen.name, _first_column(chosen)


def uncomputed_cells(path: Path, sheet: str) -> dict[int, str]:
    """For each column of an XLSX sheet that has formulas without stored values, the first one.

    The library gives such cells as empty, so this looks at the sheet's XML.
    """
    with ZipFile(path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return {}
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        [entry] = (each for each in book.iterfind("*/{*}sheet") if each.get("name") == sheet)
        [link] = (value for key, value in entry.items() if key.endswith("}id"))
        [target] = (each.attrib["Target"] for each in links if each.get("Id") == link)
        cells = _UNCOMPUTED.findall(archive.read(posixpath.join("/xl", target)[1:]))
    return {_position(column): (column + row).decode() for column, row in reversed(cells)}


def _merged_in_ods(path: Path, sheet: str) -> Iterator[_Range]:
    """The library does not report this format's merged cells, so this looks at its XML."""
    with ZipFile(path) as archive:
        content = archive.read("content.xml")
    if b"number-rows-spanned" not in content:
        return

    def number(element: ElementTree.Element, name: str) -> int:
        return int(element.get(f"{_ODS}number-{name}", 1))

    tables = ElementTree.fromstring(content).iter(f"{_ODS}table")
    table, top = next(each for each in tables if each.get(f"{_ODS}name") == sheet), 0
    for row in table.iter(f"{_ODS}table-row"):
        left = 0
        for cell in row:
            if (height := number(cell, "rows-spanned")) > 1:
                yield (top, left), (top + height - 1, left + number(cell, "columns-spanned") - 1)
            left += number(cell, "columns-repeated")
        top += number(row, "rows-repeated")


def _position(letters: bytes) -> int:
    return reduce(lambda number, letter: 26 * number + letter - ord("@"), letters, 0) - 1


def _candidates(name: str, book: CalamineWorkbook, sheet: str | None) -> list[str]:
    if sheet is None:
        return [e.name for e in book.sheets_metadata if e.visible == SheetVisibleEnum.Visible]
    if sheet not in book.sheet_names:
        known = suggestion(sheet, map(printable, book.sheet_names))
        raise InputError(f"{name}: there is no sheet {quoted(sheet)}.\n{known}")
    return [sheet]


def _promise(sheet: CalamineSheet, wanted: set[str]) -> tuple[int, bool]:
    """How many `wanted` names the top of a sheet has, and whether it has numbers."""
    cells = {cell for row in sheet.to_python(nrows=100) for cell in row}
    texts = {tidy(str(_as_shown(cell))).casefold() for cell in cells}
    return len(wanted & texts), any(isinstance(cell, float | int) for cell in cells)


def _rows(sheet: CalamineSheet, merged: Iterable[_Range]) -> Iterator[list[object]]:
    """The rows, with a cell that is merged down over several of them repeated in each."""
    rows = sheet.to_python(skip_empty_area=False)
    for (top, column), (bottom, last_column) in merged:
        if column == last_column < len(rows[0]):
            for row in rows[top + 1 : bottom + 1]:
                row[column] = rows[top][column]
    return ([*map(_as_shown, row[_first_column(sheet) :])] for row in rows)


def _first_column(sheet: CalamineSheet) -> int:
    return sheet.start[1] if sheet.start else 0


def _as_shown(cell: object) -> object:
    """Spreadsheets store the label 1 as 1.0."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell
