"""What a worker does with its partitions, whichever engine runs it."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce
from operator import add
from typing import Any

from quadric.errors import InputError
from quadric.moments.statistics import Summary


def total(results: Iterable[Any]) -> Any:
    """The sum of consecutive results, ready to send: with no rows but the default model's."""
    result = reduce(add, results)
    if not isinstance(result, Summary) or result.sample is None:
        return result
    return replace(result, sample=result.sample.settled if result.settings.kind == "auto" else None)


@contextmanager
def within(partition: int, first_row: int = 0) -> Iterator[None]:
    """Name the partition in errors about a batch that starts at its row `first_row`."""
    try:
        yield
    except InputError as error:
        message = re.sub(r"^Row (\d+)", lambda row: f"Row {int(row[1]) + first_row}", str(error))
        raise InputError(f"Partition {partition}: {message}") from None
