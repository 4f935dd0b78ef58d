"""Replacing a file so that a crash, a full disk or a second writer loses nothing."""

import io
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NoReturn

from quadric.errors import InputError

AnyPath = str | os.PathLike[str]

_DRAFT = ".quadric.tmp"


@contextmanager
def replacing(path: AnyPath) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` if the block ends without an exception.

    An existing file keeps its permissions, and a symbolic link keeps pointing at it. A device or
    a pipe cannot be replaced, so it is written to. An `OSError` in doing so names `path`.
    """
    if _is_stream(path):
        with _Stream(io.FileIO(path, "a")) as stream:
            yield stream
        return

    final = Path(os.path.realpath(path))
    # The name is cut so that the draft of a very long name is still a legal one.
    draft = final.with_name(f".{final.name[:40]}.{os.urandom(6).hex()}{_DRAFT}")
    _remove_abandoned_drafts(final.parent)
    try:
        with _created_and_locked(draft) as file:
            with suppress(FileNotFoundError):
                draft.chmod(stat.S_IMODE(final.stat().st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
            if sys.platform == "win32":  # where an open file cannot be renamed
                file.close()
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


def refuse_shared_stream(output: AnyPath) -> None:
    """Raise if a model written to `output` would have other bytes before or after it."""
    if not (_is_stream(output) and os.path.exists(output)) or os.path.samefile(output, os.devnull):
        return
    target, shared = os.stat(output), os.path.isfile(output) and os.path.getsize(output) > 0
    for printed_to in (1, 2):
        with suppress(OSError):  # it may be closed
            shared |= os.path.samestat(target, os.fstat(printed_to))
    if shared:
        raise InputError(
            f"{output}: the model would be mixed with other output, and could not be opened.\n"
            "Give -o the name of a file."
        )


class _Stream(io.BufferedWriter):
    """Appends, and says so: a zip writer that thinks it can go back spoils its archive."""

    def seekable(self) -> bool:
        return False

    def tell(self) -> NoReturn:
        raise io.UnsupportedOperation("tell")


@contextmanager
def _created_and_locked(draft: Path) -> Iterator[BinaryIO]:
    """A new file, whose lock tells other writers that it is in use. Death releases a lock."""
    while True:
        with open(draft, "xb") as file:
            _lock(file, writing=True)
            if draft.exists():  # or else a rival found it in the moment before it was locked
                yield file
                return


def _remove_abandoned_drafts(folder: Path) -> None:
    """Remove what killed writers have left in a folder."""
    with suppress(OSError):
        for draft in [folder / name for name in os.listdir(folder) if name.endswith(_DRAFT)]:
            if draft.is_file():
                with suppress(OSError), open(draft, "rb") as file:
                    # The name may have passed to a new file since this one was opened.
                    if _lock(file, writing=False) and os.path.samestat(
                        os.fstat(file.fileno()), draft.stat()
                    ):
                        draft.unlink()


def _lock(file: BinaryIO, writing: bool) -> bool:
    """Whether the file could be locked. Only its writer waits. Some file systems have no locks."""
    with suppress(OSError, ImportError):
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX if writing else fcntl.LOCK_SH | fcntl.LOCK_NB)
        return True
    return False


def _is_stream(path: AnyPath) -> bool:
    """Whether `path` is something other than a file of its own, such as /dev/stdout."""
    # Standard output may be redirected to a regular file, which the shell still has open.
    if os.path.abspath(path).startswith(
        ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")
    ):
        return True
    return os.path.exists(path) and not os.path.isfile(path)
