"""From a path that the user gave to sources of the right format."""

import shutil
import sys
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from tempfile import mkdtemp
from typing import IO
from urllib.parse import unquote
from zipfile import ZipFile

from quadric.errors import InputError, listed
from quadric.tables.arff import arff_to_csv
from quadric.tables.columnar import FeatherSource, ParquetSource
from quadric.tables.csv_source import CsvSource, SheetSource
from quadric.tables.options import Options
from quadric.tables.sources import Notes, Source, explaining
from quadric.tables.streams import PACKINGS, Stream
from quadric.text import printable

PARQUET = (".parquet", ".pq")
FEATHER = (".feather", ".arrow", ".ipc")
SHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_TABLES = (*PARQUET, *FEATHER, *SHEETS, ".csv", ".tsv", ".data", ".arff")


def files_of(given: str) -> list[tuple[str, dict[str, str]]]:
    """A path, or a folder's Parquet files, each with the columns that `key=value` folders give."""
    if given == "-" or not Path(given).is_dir():
        return [(given, {})]
    found = []
    for path in sorted(Path(given).rglob("*")):
        steps = path.relative_to(given).parts
        hidden = any(step.startswith((".", "_")) for step in steps)
        if path.suffix.lower() in PARQUET and path.is_file() and not hidden:
            found.append((str(path), _partition(steps[:-1])))
    if not found:
        problem = f"{printable(given)}: this is a folder without Parquet files."
        raise InputError(f"{problem}\nName the files in it.")
    return found


def _partition(folders: tuple[str, ...]) -> dict[str, str]:
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder)
    return {unquote(key): unquote(text.replace(_NO_PARTITION, "")) for key, text in pairs}


def open_source(
    given: str, constants: dict[str, str], options: Options, scratch: str, notes: Notes
) -> Source:
    """Open a file, or standard input for "-". Copies that are needed go in the folder `scratch`."""
    name, path = "standard input" if given == "-" else printable(given), Path(given)
    if given != "-" and not path.exists():
        raise InputError(f"{name}: there is no such file.")
    with explaining(name):
        # Rows are read more than once, which a pipe does not allow.
        if given == "-" or not path.is_file():
            with nullcontext(sys.stdin.buffer) if given == "-" else open(given, "rb") as pipe:
                path = _copied(pipe, path, scratch)
        if path.suffix.lower() == ".zip":
            path = _unzipped(name, path, scratch)
        if path.stat().st_size == 0:
            raise InputError(f"{name}: the file is empty.")
        if path.suffix.lower() in PARQUET:
            return ParquetSource(name, path, options, constants)
        if path.suffix.lower() in FEATHER:
            return FeatherSource(name, path, options, constants)
        if path.suffix.lower() in SHEETS:
            return _open_sheet(name, path, options, _new_file(scratch, "sheet.csv"), notes)
        if inner_ending(path) == ".arff":
            return _open_arff(name, path, options, _new_file(scratch, "arff.csv"), notes)
        return CsvSource(name, path, options, notes)


def inner_ending(path: Path) -> str:
    """The ending of a name in lower case, before that of any compression."""
    return (Path(path.stem) if path.suffix.lower() in PACKINGS else path).suffix.lower()


def _open_sheet(name: str, path: Path, options: Options, copy: Path, notes: Notes) -> Source:
    from quadric.tables.sheets import sheet_to_csv, uncomputed_cells

    sheet, first_column = sheet_to_csv(name, path, options, copy, notes)
    source = SheetSource(name, copy, replace(options, separator=",", encoding=None), notes)
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        cells = uncomputed_cells(path, sheet).items()
        source.uncomputed = {column - first_column: cell for column, cell in cells}
    return source


def _open_arff(name: str, path: Path, options: Options, copy: Path, notes: Notes) -> Source:
    nominal = arff_to_csv(name, Stream(name, path, options.encoding), copy)
    plain = replace(options, separator=",", decimal=".", encoding=None, header=True)
    source = CsvSource(name, copy, plain, notes)
    source.declared = nominal
    return source


def _unzipped(name: str, path: Path, scratch: str) -> Path:
    """A copy of the one table in an archive."""
    with ZipFile(path) as archive:
        files = [each.filename for each in archive.infolist() if not each.is_dir()]
        files = [each for each in files if not Path(each).name.startswith(".")]
        tables = [each for each in files if inner_ending(Path(each)) in _TABLES] or files
        if len(tables) != 1:
            held = listed(map(printable, tables)) or "nothing"
            raise InputError(f"{name}: this holds {held}, not one table.\nUnpack it first.")
        try:
            member = archive.open(tables[0])
        except RuntimeError as error:  # a password, or an unknown kind of compression
            raise InputError(f"{name}: this cannot be unpacked here.\nUnpack it first.") from error
        with member:
            return _copied(member, Path(tables[0]), scratch)


def _copied(file: IO[bytes], like: Path, scratch: str) -> Path:
    copy = _new_file(scratch, "piped" + "".join(like.suffixes[-2:]))
    with copy.open("wb") as spool:
        shutil.copyfileobj(file, spool, 1 << 20)
    return copy


def _new_file(scratch: str, name: str) -> Path:
    return Path(mkdtemp(dir=scratch), name)
