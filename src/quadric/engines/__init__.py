"""Dask and Spark as sources of batches. The core does the rest."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needing(extra: str, *packages: str) -> Iterator[None]:
    """Turn a failure to import one of the extra's packages into the command that installs them."""
    try:
        yield
    except ImportError as error:
        # Dask reports a missing dependency as an error of its own.
        causes = (getattr(each, "name", None) or "" for each in (error, error.__cause__))
        if not (missing := [name for name in causes if name.partition(".")[0] in packages]):
            raise
        raise ModuleNotFoundError(
            f"quadric.{extra} needs {missing[0].partition('.')[0]}. "
            f'In a clone of quadric, run: pip install ".[{extra}]"',
            name=missing[0],
        ) from None
