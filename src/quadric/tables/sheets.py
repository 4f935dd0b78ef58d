"""A spreadsheet, copied to CSV so that its cells are read by the same rules."""

import csv
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from quadric.errors import InputError, listed, suggestion
from quadric.tables.sources import Options
from quadric.text import printable, quoted, tidy


def sheet_to_csv(name: str, path: Path, options: Options, copy: Path) -> list[str]:
    """Write the sheet asked for, or else the likeliest, to `copy` row for row. Returns notes."""
    sheet, wanted = options.sheet, options.wanted
    try:
        with CalamineWorkbook.from_path(path) as book:
            titles = book.sheet_names
            if sheet is not None and sheet not in titles:
                known = suggestion(sheet, map(printable, titles))
                raise InputError(f"{name}: there is no sheet {quoted(sheet)}.\n{known}")
            sheets = (
                book.get_sheet_by_name(title, load_merged_cells=False)
                for title in (titles if sheet is None else [sheet])
            )
            filled = (each for each in sheets if each.height)
            chosen = max(filled, key=lambda each: _promise(each, wanted), default=None)
    except CalamineError as error:
        cause = printable(str(error))
        raise InputError(f"{name}: this is not a readable spreadsheet: {cause}.") from error
    if chosen is None:
        raise InputError(f"{name}: the sheet is empty.")

    with copy.open("w", encoding="utf-8", newline="") as file:
        rows = ([_as_shown(cell) for cell in row] for row in chosen.iter_rows())
        csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_ALL).writerows(rows)
    if sheet is not None or len(titles) == 1:
        return []
    others = listed(printable(title) for title in titles if title != chosen.name)
    return [f"{name}: read the sheet {quoted(chosen.name)}, not {others}. Choose with --sheet."]


def _promise(sheet: CalamineSheet, wanted: set[str]) -> tuple[int, bool]:
    """How many `wanted` names the top of a sheet has, and whether it has numbers."""
    cells = {cell for row in sheet.to_python(nrows=100) for cell in row}
    texts = {tidy(str(_as_shown(cell))).casefold() for cell in cells}
    return len(wanted & texts), any(isinstance(cell, float | int) for cell in cells)


def _as_shown(cell: object) -> object:
    """Spreadsheets store the label 1 as 1.0."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell
