"""What quadric raises and warns with."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """A mistake in the caller's data or arguments. The message gives the place and the cause."""


class QuadricWarning(UserWarning):
    """Something that the caller should know about a result that is still usable."""


def listed(names: Iterable[object], most: int = 6) -> str:
    """Names for a message: quoted, and cut short when there are many."""
    quoted = [f'"{name}"' for name in names]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def suggestion(name: object, known: Iterable[object]) -> str:
    """A sentence offering the nearest of the `known` names, or else listing them."""
    from difflib import get_close_matches

    by_folded = {str(each).casefold(): each for each in known}
    close = get_close_matches(str(name).casefold(), by_folded, n=1)
    if close:
        return f'Did you mean "{by_folded[close[0]]}"?'
    return f"There are {listed(by_folded.values())}."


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
