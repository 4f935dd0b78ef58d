"""What the five conjugate priors share."""

from typing import ClassVar, Self

from quadric.saved import Record, Saved


class Prior(Saved):
    """A prior is saved as the parameters of its constructor, whose names are public."""

    _saved_as: ClassVar[tuple[str, ...]]
    """The record's type, and then its fields."""

    def saved(self) -> Record:
        """The record that a file or a pickle holds."""
        kind, *fields = self._saved_as
        return {"type": kind} | {field: getattr(self, field) for field in fields}

    @classmethod
    def restored(cls, record: Record) -> Self:
        """The inverse of `saved`."""
        return cls(**{field: record[field] for field in cls._saved_as[1:]})
