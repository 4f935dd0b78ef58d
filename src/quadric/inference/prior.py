"""What the five conjugate priors share."""

from dataclasses import KW_ONLY, InitVar, dataclass
from typing import Any, ClassVar, Self

import numpy as np

from quadric.moments.missing import NOTHING_MISSING, MissingInformation
from quadric.saved import Record, Saved


class Prior(Saved):
    """A prior is saved as the parameters of its constructor, whose names are public."""

    _saved_as: ClassVar[tuple[str, ...]]
    """The record's type, and then its fields."""

    def saved(self) -> Record:
        """The record that a file or a pickle holds."""
        kind, *fields = self._saved_as
        return {"type": kind} | {name: getattr(self, name) for name in fields}

    @classmethod
    def restored(cls, record: Record, **more: Any) -> Self:
        """The inverse of `saved`."""
        return cls(**{name: record[name] for name in cls._saved_as[1:]}, **more)


@dataclass(frozen=True, eq=False, repr=False)
class PriorWithGaps(Prior):
    """A prior that notes what gaps have withheld from the rows behind it."""

    _: KW_ONLY
    withheld: InitVar[MissingInformation] = NOTHING_MISSING

    @property
    def missing(self) -> MissingInformation:
        """It is no parameter of the prior's law, and so no field."""
        return vars(self)["withheld"]

    def saved(self) -> Record:
        """The record that a file or a pickle holds."""
        return super().saved() | {"missing": self.missing.saved()}

    @classmethod
    def restored(cls, record: Record, **more: Any) -> Self:
        """The inverse of `saved`."""
        missing = MissingInformation.restored(record.get("missing"), np.size(record["mean"]))
        return super().restored(record, withheld=missing)
