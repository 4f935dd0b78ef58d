"""Finding a file's columns by name."""

from collections.abc import Sequence

from quadric.errors import InputError, suggestion
from quadric.tables.sources import Source
from quadric.text import printable, quoted, tidy


def column_names(source: Source) -> list[str]:
    """The header, in which a column without a name is called after its position."""
    return [name or f"column{i}" for i, name in enumerate(source.header, 1)]


def with_items(source: Source, names: Sequence[str]) -> list[str]:
    """`names`, with the name `v` of a column of lists replaced by `v[0]`, `v[1]` and so on."""
    items: dict[str, list[str]] = {}
    for name in source.header:
        if name.endswith("]"):
            items.setdefault(name.rpartition("[")[0], []).append(name)
    known = set(source.header)
    return [each for n in names for each in ([n] if n in known else items.get(n, [n]))]


def find(source: Source, wanted: Sequence[str]) -> list[list[int]]:
    """The positions of the columns with each name, or failing that, in another letter case."""
    wanted = [*map(tidy, wanted)]
    exact: dict[str, list[int]] = {name: [] for name in wanted}
    folded: dict[str, list[int]] = {}
    for at, name in enumerate(column_names(source) if wanted else ()):
        if name in exact:
            exact[name].append(at)
        else:
            folded.setdefault(name.casefold(), []).append(at)
    return [exact[name] or folded.pop(name.casefold(), []) for name in wanted]


def positions(source: Source, wanted: Sequence[str]) -> list[int]:
    """The position of the one column with each name."""
    found = find(source, wanted)
    for name, places in zip(wanted, found, strict=True):
        if not places:
            raise no_such_column(source, name)
        if len(places) > 1:
            raise InputError(
                f"{source.name}: columns {places[0] + 1} and {places[1] + 1} are both called "
                f"{quoted(name)}.\nRename one of them."
            )
    return [places[0] for places in found]


def in_every(sources: Sequence[Source], names: Sequence[str]) -> list[str]:
    """Those of `names` that name one column in each file."""
    for source in sources:
        found = zip(names, find(source, names), strict=True)
        names = [name for name, places in found if len(places) == 1]
    return list(names)


def no_such_column(source: Source, name: str) -> InputError:
    """The error for a name that is not in the header."""
    problem = f"{source.name}: there is no column {quoted(name)}"
    if not source.has_header:
        return InputError(
            f"{problem}, since the first row is data.\nThe columns are called column1 to "
            f"{source.header[-1]}. If that row holds their names, give --header."
        )
    if len(source.header) == 1 and name in source.header[0]:
        return InputError(f"{problem}: the rows were not split into cells.\nGive --separator.")
    return InputError(f"{problem}.\n{suggestion(name, map(printable, column_names(source)))}")
