"""Replacing a file so that a crash, a full disk or a second writer loses nothing."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from quadric.errors import InputError

AnyPath = str | os.PathLike[str]


@contextmanager
def replacing(path: AnyPath) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` if the block ends without an exception.

    An existing file keeps its permissions, and a symbolic link keeps pointing at it. A device or
    a pipe cannot be replaced, so it is written to. An `OSError` in doing so names `path`.
    """
    if _is_stream(path):
        with open(path, "ab") as stream:
            yield stream
        return

    final = Path(os.path.realpath(path))
    # The name is cut so that the draft of a very long name is still a legal one.
    draft = final.with_name(f".{final.name[:40]}.{os.urandom(6).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            with suppress(FileNotFoundError):
                draft.chmod(stat.S_IMODE(final.stat().st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, final)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from error
        raise
    finally:
        with suppress(OSError):
            draft.unlink()


@contextmanager
def locked(path: AnyPath) -> Iterator[None]:
    """Wait until no other process holds `path`, and hold it for a read, a change and a write."""
    from filelock import FileLock

    # The lock is a sibling because `replacing` swaps the file itself for another.
    final = Path(os.path.realpath(path))
    # filelock would create a mistyped folder.
    final.parent.stat()
    with FileLock(final.with_name(f".{final.name[:40]}.lock")):
        yield


def refuse_overwriting(output: AnyPath, data: Iterable[AnyPath]) -> None:
    """Raise if `output` is one of the `data` files, under any name. "-" is standard input."""
    if not os.path.isfile(output):
        return
    for path in data:
        # A data file that cannot be looked at is for the reader to report.
        with suppress(OSError):
            if os.path.samestat(os.stat(output), os.stat(0 if path == "-" else path)):
                raise InputError(
                    f"{output}: the output would overwrite the data it is made from.\n"
                    "Choose another output path."
                )


def _is_stream(path: AnyPath) -> bool:
    """Whether `path` is something other than a file of its own, such as /dev/stdout."""
    # Standard output may be redirected to a regular file, which the shell still has open.
    if os.path.abspath(path).startswith(("/dev/stdout", "/dev/stderr", "/dev/fd/")):
        return True
    return os.path.exists(path) and not os.path.isfile(path)
