"""Weka's ARFF, copied to CSV line for line so that its cells are read by the same rules."""

import re
from pathlib import Path

from quadric.errors import InputError
from quadric.tables.streams import Stream

_QUOTED = r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(?P<nominal>\{{)?", re.I)
_UNLIKE_CSV = re.compile(rf"(?<![^,\s])(?:{_QUOTED}|\?(?![^,\s]))")


def arff_to_csv(name: str, stream: Stream, copy: Path) -> set[int]:
    """Write the table to `copy`. Returns the positions of the nominal attributes."""
    text = copy.with_suffix(".text")
    with text.open("wb") as file:
        file.writelines(stream.chunks(1 << 20))
    attributes: list[re.Match[str]] = []
    with text.open(encoding="utf-8") as lines, copy.open("w", encoding="utf-8") as file:
        for line in map(str.strip, lines):
            if line.lower().startswith("@data"):
                file.write(",".join(_as_csv(each[1]) for each in attributes) + "\n")
                break
            attributes += filter(None, [_ATTRIBUTE.match(line)])
            file.write("\n")
        for line in map(str.strip, lines):
            if line.startswith("{"):
                raise InputError(f"{name}: this ARFF file is sparse.\nSave it as CSV.")
            file.write("\n" if line.startswith("%") else f"{_as_csv(line)}\n")
    if not attributes:
        raise InputError(f"{name}: there is no @attribute line.\nIf it is CSV, end its name so.")
    return {at for at, each in enumerate(attributes) if each["nominal"]}


def _as_csv(cells: str) -> str:
    """With CSV's quotes for ARFF's, and nothing for its gap, "?"."""

    def cell(found: re.Match[str]) -> str:
        text = re.sub(r"\\(.)", r"\1", found[1] or found[2] or "")
        return '"' + text.replace('"', '""') + '"'

    return _UNLIKE_CSV.sub(cell, cells) if re.search("['\"?]", cells) else cells
