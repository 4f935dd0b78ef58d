"""Which columns are which: finding them by name, and telling features from the rest."""

import re
from collections import Counter
from collections.abc import Sequence

from quadric.errors import InputError, listed, suggestion
from quadric.tables.arrays import texts
from quadric.tables.cells import Spelling, looks_numeric
from quadric.tables.header import reads_as_data
from quadric.tables.sources import Options, Source
from quadric.text import printable, quoted, tidy

_TEXT = "not numbers"
_NO_VALUES = "no values"
_ROW_NUMBERS = "row numbers, which can give away the class; --features can ask for them"

_IDENTIFIER = re.compile(
    r"(?i:index|idx|row[ _.]?(names?|num(ber)?|no|id)?|(.*[ _.])?id|no\.?|nr\.?|#)|.*[a-z]I[dD]"
)
# What pandas, readr and Arrow call an index that had no name.
_ONCE_UNNAMED = re.compile(r"Unnamed: 0(\.\d+)?|\.\.\.1|__index_level_\d+__")
_NO_HEADER = "the first row holds numbers, not column names.\nAdd a row of names above it."


def choose(sources: Sequence[Source], options: Options, notes: list[str]) -> list[str]:
    """The features: those asked for, or else the numeric columns that have no other role."""
    first, spelling, roles = sources[0], options.spelling, options.roles
    features, ignore = options.features, options.ignore
    if not any(source.sample for source in sources):
        raise InputError(f"{first.name}: there are no rows below the header.")
    for name, count in Counter([*roles, *(features or ())]).items():
        if count > 1:
            raise InputError(
                f"The column {quoted(name)} is named twice.\n"
                "A column is either one feature, the target or the weight."
            )
    ignored = set()
    for name, places in zip(ignore, _find(first, ignore), strict=True):
        if not places and not any(_find(source, [name])[0] for source in sources):
            raise _no_such_column(first, name)
        ignored.update(places)

    if features is None:
        taken = ignored.union(positions(first, roles))
        chosen = _numeric_columns(sources, spelling, taken, notes)
        _note_other_columns(sources, ignore, notes)
    else:
        asked = dict(zip(positions(first, features), features, strict=True))
        asked = {i: name for i, name in asked.items() if i not in ignored}
        values = _first_values(sources, spelling, list(asked))
        if empty := [printable(name) for i, name in asked.items() if not values[i]]:
            notes.append(f"There are no values in {listed(empty)}.")
        chosen = list(asked.values())
    if not chosen:
        known = listed(map(printable, column_names(first)))
        raise InputError(
            f"{first.name}: no column of numbers is left to use as a feature.\n"
            f"The columns are {known}; --features can ask for any of them."
        )
    return chosen


def column_names(source: Source) -> list[str]:
    """The header, in which a column without a name is called after its position."""
    return [name or f"column{i}" for i, name in enumerate(source.header, 1)]


def _find(source: Source, wanted: Sequence[str]) -> list[list[int]]:
    """The positions of the columns with each name, or failing that, in another letter case."""
    exact: dict[str, list[int]] = {}
    folded: dict[str, list[int]] = {}
    names, asked = column_names(source), set(map(tidy, wanted))
    for i, name in enumerate(names):
        exact.setdefault(name, []).append(i)
        if name not in asked:
            folded.setdefault(name.casefold(), []).append(i)
    return [exact.get(name) or folded.pop(name.casefold(), []) for name in map(tidy, wanted)]


def positions(source: Source, wanted: Sequence[str]) -> list[int]:
    """The position of the one column with each name."""
    found = _find(source, wanted)
    for name, places in zip(wanted, found, strict=True):
        if not places:
            raise _no_such_column(source, name)
        if len(places) > 1:
            raise InputError(
                f"{source.name}: columns {places[0] + 1} and {places[1] + 1} are both called "
                f"{quoted(name)}.\nRename one of them."
            )
    return [places[0] for places in found]


def _no_such_column(source: Source, name: str) -> InputError:
    """The error for a name that is not in the header."""
    problem = f"{source.name}: there is no column {quoted(name)}"
    if reads_as_data(source.header):
        return InputError(f"{problem}, and {_NO_HEADER}")
    if len(source.header) == 1 and name in source.header[0]:
        return InputError(f"{problem}: the rows were not split into cells.\nGive --separator.")
    return InputError(f"{problem}.\n{suggestion(name, map(printable, column_names(source)))}")


def _numeric_columns(
    sources: Sequence[Source], spelling: Spelling, taken: set[int], notes: list[str]
) -> list[str]:
    first, names = sources[0], column_names(sources[0])
    # A separator at the end of each row makes a column that nobody means.
    unused = [i for i in range(len(names)) if i not in taken]
    unused = [i for i in unused if first.header[i] or any(row[i] for row in first.sample)]
    by_reason: dict[str | None, list[str]] = {}
    for i, values in _first_values(sources, spelling, unused).items():
        by_reason.setdefault(_why_not_a_feature(first.header[i], i, values), []).append(names[i])
    chosen = by_reason.pop(None, [])

    # Wavelengths make a header of numbers too, but then a target with a name vouches for it.
    vouched_for = any(not looks_numeric(names[i]) for i in taken)
    if not vouched_for and all(map(looks_numeric, chosen)) and reads_as_data(chosen):
        raise InputError(f"{first.name}: {_NO_HEADER}")
    for reason, left_out in by_reason.items():
        notes.append(f"Left out {listed(map(printable, left_out), most=20)}: {reason}.")
    return chosen


def _first_values(
    sources: Sequence[Source], spelling: Spelling, wanted: list[int]
) -> dict[int, list[str]]:
    """Some values of each of the first file's `wanted` columns, however far down they start."""
    first, names = sources[0], column_names(sources[0])
    values = {i: [row[i] for row in first.sample if not spelling.is_gap(row[i])] for i in wanted}
    for source in sources:
        empty = [i for i in wanted if not values[i]]
        found = zip(empty, _find(source, [names[i] for i in empty]), strict=True)
        sought = {i: places[0] for i, places in found if places}
        for part in source.parts([], list(sought.values())) if sought else ():
            for i, column in zip(sought, part.others, strict=True):
                cells = map(tidy, texts(column)[0])
                values[i] = values[i] or [cell for cell in cells if not spelling.is_gap(cell)][:10]
            if all(values[i] for i in sought):
                break
    return values


def _note_other_columns(sources: Sequence[Source], ignore: Sequence[str], notes: list[str]) -> None:
    known = {name.casefold() for name in ["", *sources[0].header, *ignore]}
    others = {name: 0 for each in sources for name in each.header if name.casefold() not in known}
    if others:
        notes.append(f"Left out {listed(map(printable, others))}: not in {sources[0].name}.")


def _why_not_a_feature(heading: str, position: int, values: Sequence[str]) -> str | None:
    """Why to leave out a column, given its first `values` without the gaps, or None to keep it."""
    if not values:
        return _NO_VALUES
    numbers = [value for value in values if looks_numeric(value)]
    words = set(values).difference(numbers)
    # A few words among numbers are mistakes, which reading reports; many make it text.
    mostly_numbers = 2 * len(numbers) >= len(values) or len(set(numbers)) > len(words)
    if not mostly_numbers or len(words) > max(5, len(values) // 10):
        return _TEXT
    return _ROW_NUMBERS if _numbers_rows(heading, position, numbers) else None


def _numbers_rows(heading: str, position: int, values: Sequence[str]) -> bool:
    if not all(re.fullmatch(r"\d{1,30}(\.0)?", value) for value in values):
        return False
    if (position == 0 and not heading) or _ONCE_UNNAMED.fullmatch(heading):
        return True
    whole = [int(value.removesuffix(".0")) for value in values]
    if _IDENTIFIER.fullmatch(heading):
        return len(set(whole)) >= 0.9 * len(whole)
    # Under any other name only a long count from 0 or 1 will do: years and doses also increase.
    counts_up = whole == list(range(whole[0], whole[0] + len(whole)))
    return counts_up and whole[0] <= 1 and len(whole) >= 20
