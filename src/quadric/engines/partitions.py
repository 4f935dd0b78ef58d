"""What a worker does with its partitions, whichever engine runs it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce
from operator import add
from typing import Any

from quadric.errors import InputError
from quadric.moments.statistics import Statistics


def total(results: Iterable[Any]) -> Any:
    """The sum of consecutive results, ready to send: with any sample cut back to size."""
    result = reduce(add, results)
    if not isinstance(result, Statistics):
        return result
    return replace(result, sample=result.sample.settled)


@contextmanager
def within(partition: int) -> Iterator[None]:
    """Name the partition in errors."""
    try:
        yield
    except InputError as error:
        raise InputError(f"Partition {partition}: {error}") from None
