"""Where batches come from. An array, a file and a cluster differ only in this."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from quadric.data.batch import Batch


class Source(Protocol):
    """Batches of rows, which can be gone through any number of times."""

    def fold(self, function: Callable[[Batch], Any], /) -> Any:
        """Apply `function` to each batch, and add up the results in order."""


@dataclass(frozen=True)
class Mapped:
    """A source whose batches each go through `change` first."""

    source: Source
    change: Callable[[Batch], Batch]

    def fold(self, function: Callable[[Batch], Any], /) -> Any:
        """Apply `function` to each changed batch, and add up the results in order."""
        return self.source.fold(partial(_after, self.change, function))


def _after(change: Callable[[Batch], Batch], function: Callable[[Batch], Any], batch: Batch) -> Any:
    return function(change(batch))
