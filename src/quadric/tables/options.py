"""What the caller says about reading a table."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from quadric.errors import InputError
from quadric.lazy import cached
from quadric.tables.cells import Spelling
from quadric.text import quoted, tidy

NAME_THE_ENCODING = "Save it as UTF-8, or name its encoding, such as --encoding cp1252 or utf-16."


@dataclass(frozen=True)
class Options:
    """The command's options of these names, and what a saved model fixes.

    Attributes:
        features: The features, or None for every column that can be one, other than `ignore`.
        categorical: Columns that are categories whatever they hold.
        numbers_only: Whether other columns of text are left out.
        categories: The positions of the features that a model takes as categories, if it is known.
        find_group: Whether a column that evidently names specimens stands in for no `group`.
        usual_group: The column to find first, if every file has it.
        header: Whether the first row holds names, or None to judge.
    """

    target: str | None = None
    weight: str | None = None
    group: str | None = None
    features: Sequence[str] | None = None
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    numbers_only: bool = False
    categories: Collection[int] | None = None
    find_group: bool = False
    usual_group: str | None = None
    missing: Sequence[str] = ()
    header: bool | None = None
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        if (mark := self.separator) is not None and (len(mark.encode()) != 1 or mark in '"\r\n'):
            raise InputError(f"The separator is one character, or \\t, not {quoted(mark)}.")
        try:
            b"\n".decode(self.encoding or "utf-8", "ignore")
        except LookupError as error:
            problem = f'There is no encoding "{self.encoding}".'
            raise InputError(f"{problem}\n{NAME_THE_ENCODING}") from error

    @cached
    def spelling(self) -> Spelling:
        """How cells are spelled. Columns that were asked for as numbers may hold true and false."""
        fixed = self.features is not None and (self.numbers_only or self.categories is not None)
        return Spelling(tuple(map(tidy, self.missing)), self.decimal, truth=fixed)

    @cached
    def roles(self) -> list[str]:
        """The columns that are used, but not as features."""
        return [name for name in (self.weight, self.target, self.group) if name is not None]

    @cached
    def wanted(self) -> set[str]:
        """The names that should be in the header, in lower case."""
        names = (*self.roles, *(self.features or ()), *self.ignore, *self.categorical)
        return {tidy(name).casefold() for name in names}
