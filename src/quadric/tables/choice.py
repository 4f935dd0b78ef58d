"""Choosing the features, the categories among them, the group and the ID column."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from quadric.data.levels import JUDGED_ROWS, names_rows
from quadric.errors import InputError, listed
from quadric.lazy import cached
from quadric.tables.arrays import texts
from quadric.tables.cells import looks_numeric
from quadric.tables.columns import (
    column_names,
    find,
    in_every,
    no_such_column,
    positions,
    with_items,
)
from quadric.tables.kinds import Kind, kind_of, sounds_like_id
from quadric.tables.options import Options
from quadric.tables.sources import Notes, Source
from quadric.tables.specimens import may_name_specimens, names_specimens
from quadric.text import printable, quoted, tidy

_LONGEST_ID = 60


class Choice:
    """The parts that the first file's columns play.

    Attributes:
        features: Their names.
        categories: The positions among them of the categories.
        only_words: Those categories that were judged so on rows without a number.
        group: The name of the column whose values are held out whole, if there is one.
        identifier: The column whose values name the rows, if one does.
    """

    def __init__(self, sources: Sequence[Source], options: Options, notes: Notes) -> None:
        self._sources, self._options, self._notes = sources, options, notes
        self._first, self._names = sources[0], column_names(sources[0])
        self._sampled = list(zip(*self._first.sample, strict=True))
        self._values: dict[int, Sequence[str]] = {}
        self._hashes: dict[int, np.ndarray] = {}
        self._kinds: dict[int, Kind] = {}
        asked = None if options.features is None else with_items(self._first, options.features)
        _check_named_once([*options.roles, *(asked or ())])
        self._roles = dict(zip(options.roles, positions(self._first, options.roles), strict=True))
        self._categorical = positions(self._first, with_items(self._first, options.categorical))
        ignored = self._ignored()
        named = dict(zip(positions(self._first, asked or ()), asked or (), strict=True))
        named = {at: name for at, name in named.items() if at not in ignored}
        taken = {*self._roles.values(), *named, *self._categorical}
        self._spare = [at for at in range(len(self._names)) if at not in taken]

        group = self._found_group() if options.find_group and not options.group else None
        self.group = options.group if group is None else self._names[group]
        chosen = self._usable(ignored | {group}) if asked is None else self._as_asked(named)
        self._check(chosen)
        self.features = list(chosen.values())
        if options.categories is None:
            self.categories = [i for i, at in enumerate(chosen) if self._is_category(at)]
        else:
            self.categories = sorted(options.categories)
        self.only_words = {i for i, at in enumerate(chosen) if self._has_only_words(at)}
        self.identifier = self._identifier()

    def _identifier(self) -> str | None:
        features = set(self.features)
        unused = (at for at in self._spare if self._names[at] not in features)
        found = [*filter(self._names_each_row, unused)]
        found.sort(key=lambda at: not sounds_like_id(self._names[at]))
        return next(iter(in_every(self._sources, [self._names[at] for at in found])), None)

    def _names_each_row(self, at: int) -> bool:
        cells = self._sampled[at]
        if len({*cells} - {""}) < len(cells) or max(map(len, cells)) > _LONGEST_ID:
            return False
        kind = kind_of(self._first.header[at], at, cells, ())
        enough = sounds_like_id(self._names[at]) or names_rows(len(cells), len(cells))
        return kind is Kind.ROW_NUMBERS or (kind is Kind.TEXT and enough)

    def _ignored(self) -> set[int | None]:
        names = with_items(self._first, self._options.ignore)
        found = find(self._first, names)
        for name, places in zip(names, found, strict=True):
            if not places and not any(find(source, [name])[0] for source in self._sources):
                raise no_such_column(self._first, name)
        return {at for places in found for at in places}

    def _as_asked(self, named: dict[int, str]) -> dict[int, str]:
        self._read_first_values(list(named))
        if empty := [printable(name) for at, name in named.items() if not self._values[at]]:
            self._notes.add(f"There are no values in {listed(empty)}.")
        return named

    def _usable(self, passed_over: set[int | None]) -> dict[int, str]:
        """The columns of numbers and categories that have no other part. Notes name the rest."""
        first = self._first
        judged = [at for at in self._spare if at not in passed_over]
        self._read_first_values(judged)
        # A separator at the end of each row makes a column that nobody means.
        judged = [at for at in judged if first.header[at] or self._values[at]]
        kinds = {at: self._kind(at) for at in judged}
        if self._options.numbers_only:
            kinds |= {at: Kind.TEXT for at in judged if kinds[at] in (Kind.DATES, Kind.AMOUNTS)}
            usable = {Kind.NUMBERS}
        else:
            text = [at for at in judged if kinds[at] is Kind.TEXT]
            kinds |= dict.fromkeys(self._naming_rows(text), Kind.NAMES)
            usable = {Kind.NUMBERS, Kind.TEXT}
        for kind in dict.fromkeys(kind for kind in kinds.values() if kind not in usable):
            names = (printable(self._names[at]) for at in judged if kinds[at] is kind)
            self._notes.add(f"Left out {listed(names, most=20)}: {kind.value}.")
        self._note_later_columns()
        chosen = {at for at in judged if kinds[at] in usable}
        chosen |= {*self._categorical} - {*self._roles.values()} - passed_over
        return {at: self._names[at] for at in sorted(chosen)}

    def _check(self, chosen: dict[int, str]) -> None:
        if idle := [self._names[at] for at in self._categorical if at not in chosen]:
            raise InputError(
                f"--categorical names {quoted(idle[0])}, which is not a feature.\n"
                "Leave it out there, or make it a feature."
            )
        if not chosen:
            what = "column of numbers" if self._options.numbers_only else "column"
            why = " ".join(note for note in self._notes if note.startswith("Left out"))
            known = f"The columns are {listed(map(printable, self._names))}."
            problem = f"{self._first.name}: no {what} is left to use as a feature."
            raise InputError(f"{problem}\n{why or known}")

    def _note_later_columns(self) -> None:
        known = {name.casefold() for name in ["", *self._first.header, *self._options.ignore]}
        names = (name for source in self._sources for name in source.header)
        if others := dict.fromkeys(name for name in names if name.casefold() not in known):
            left_out = listed(map(printable, others))
            self._notes.add(f"Left out {left_out}: not in {self._first.name}.")

    def _is_category(self, at: int) -> bool:
        if at in self._categorical:
            return True
        return not self._options.numbers_only and self._kind(at) is Kind.TEXT

    def _has_only_words(self, at: int) -> bool:
        judged = self._kinds.get(at) is Kind.TEXT and at not in self._first.declared
        return judged and not any(map(looks_numeric, self._values[at]))

    def _kind(self, at: int) -> Kind:
        if at not in self._kinds:
            values = self._values[at]
            kind = kind_of(self._first.header[at], at, values, self._labels)
            declared = values and at in self._first.declared and not self._options.numbers_only
            self._kinds[at] = Kind.TEXT if declared else kind
        return self._kinds[at]

    @cached
    def _labels(self) -> Sequence[str]:
        target = self._options.target
        return () if target is None else self._sampled[self._roles[target]]

    def _naming_rows(self, text: list[int]) -> list[int]:
        """Those of the columns that hold names, IDs or free text.

        Thousands of levels also look all distinct in the first rows, so doubt takes more rows.
        """

        def are_names(at: int, distinct: int, cells: int, rows: int) -> bool:
            remarks = 0 < distinct == cells < rows / 2
            named = sounds_like_id(self._names[at]) and distinct >= 0.9 * cells > 0
            return names_rows(distinct, cells) or remarks or named

        rows, values = len(self._first.sample), self._values
        doubtful = [at for at in text if are_names(at, len({*values[at]}), len(values[at]), rows)]
        self._read_further(doubtful)
        filled = {at: self._hashes[at][self._hashes[at] != 0] for at in doubtful}
        return [
            at
            for at, cells in filled.items()
            if are_names(at, len(np.unique(cells)), len(cells), len(self._hashes[at]))
        ]

    def _found_group(self) -> int | None:
        usual = in_every(self._sources, [*filter(None, [self._options.usual_group])])
        spare = (at for at in positions(self._first, usual) if at in self._spare)
        return next(spare, None) if usual else self._evident_group()

    def _evident_group(self) -> int | None:
        """The column that names specimens, if one does: of several, that with the fewest."""
        if self._options.target is None:
            return None
        target, header = self._roles[self._options.target], self._first.header
        candidates = [*filter(self._may_name_specimens, self._spare)]
        shared = set(in_every(self._sources, [self._names[at] for at in candidates]))
        candidates = [at for at in candidates if self._names[at] in shared]
        self._read_further([*candidates, target] if candidates else [])
        hashes = self._hashes
        found = [at for at in candidates if names_specimens(header[at], hashes[at], hashes[target])]
        if not found:
            return None
        group = min(found, key=lambda at: (not sounds_like_id(header[at]), len({*hashes[at]})))
        self._notes.add(
            f"{quoted(self._names[group])} names specimens of several rows each, so they are held "
            "out whole, and it is no feature. --group none turns this off."
        )
        return group

    def _may_name_specimens(self, at: int) -> bool:
        if not (values := self._first_values(at)):
            return False
        is_text = not looks_numeric(values[0]) and self._kind(at) is Kind.TEXT
        return may_name_specimens(self._first.header[at], values, is_text)

    def _first_values(self, at: int) -> Sequence[str]:
        if at not in self._values:
            self._values[at] = self._options.spelling.without_gaps(self._sampled[at])
        return self._values[at]

    def _read_first_values(self, wanted: list[int]) -> None:
        """Find some values of each of these columns, however far down they start."""
        values, without_gaps = self._values, self._options.spelling.without_gaps
        empty = [at for at in wanted if not self._first_values(at)]
        for _, columns in self._scan(empty):
            for at, column in columns.items():
                values[at] = values[at] or without_gaps([*map(tidy, texts(column)[0])])[:10]
            if all(values[at] for at in empty):
                break

    def _read_further(self, wanted: list[int]) -> None:
        """Keep a hash of each cell of these columns' first `JUDGED_ROWS` rows, and 0 for a gap."""
        pieces: dict[int, list[np.ndarray]] = {at: [] for at in wanted if at not in self._hashes}
        rows, is_gap = 0, self._options.spelling.is_no_level
        for filled, columns in self._scan(list(pieces)):
            for at, column in columns.items():
                distinct, indices = texts(column)
                hashes = [0 if is_gap(text) else hash(text) for text in map(str.strip, distinct)]
                pieces[at].append(np.array(hashes)[indices[filled]])
            if (rows := rows + len(filled)) >= JUDGED_ROWS:
                break
        self._hashes |= {at: np.concatenate(each)[:JUDGED_ROWS] for at, each in pieces.items()}

    def _scan(self, wanted: list[int]) -> Iterator[tuple[np.ndarray, dict[int, pa.Array]]]:
        """Which rows are filled, and some of the first file's columns, through all the files."""
        for source in self._sources if wanted else ():
            found = find(source, [self._names[at] for at in wanted])
            there = {at: places[0] for at, places in zip(wanted, found, strict=True) if places}
            there = {at: at for at in wanted} if source is self._first else there
            for part in source.parts([], [*there.values()]) if there else ():
                yield part.filled, dict(zip(there, part.others, strict=True))


def _check_named_once(names: list[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(
                f"The column {quoted(name)} is named twice.\n"
                "A column is either one feature, the target, the weight or the group."
            )
